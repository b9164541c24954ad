"""Exclude imported modules from garbage collection, since they live until the process exits."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def freeze_imports() -> Iterator[None]:
    """Collect nothing in the block, and omit all objects that exist at its end from collections.

    The block should only import modules: any cycle that it leaves is never freed.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
