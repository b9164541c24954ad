"""Split a batch into chunks, and index dataclasses whose arrays share a batch axis."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from metacurve.numerics.arrays import Bools, Ints

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

CACHE_CHUNK_SIZE = 2**15
"""The maximum element count of an inner loop's arrays, so that they fit in the CPU cache."""
MEMORY_CHUNK_SIZE = 2**19
"""The maximum element count of an outer loop's arrays, which bounds the peak memory."""


def iterate_chunks(item_count: int, item_size: int, chunk_size: int) -> Iterator[slice]:
    """Partition ``range(item_count)`` into consecutive slices.

    Parameters
    ----------
    item_count : int
        The number of items.
    item_size : int
        The number of array elements that one item needs.
    chunk_size : int
        The maximum number of elements per slice. A slice has at least one item.
    """
    items_per_chunk = max(1, chunk_size // max(1, item_size))
    for start_index in range(0, item_count, items_per_chunk):
        yield slice(start_index, min(start_index + items_per_chunk, item_count))


def take_rows[T: DataclassInstance](batch: T, row_selection: Ints | Bools) -> T:
    """Return a copy of ``batch`` with every array indexed by ``row_selection``."""
    return type(batch)(
        **{
            field_name: getattr(batch, field_name)[row_selection]
            for field_name in batch.__dataclass_fields__
        }
    )


def put_rows[T: DataclassInstance](batch: T, row_selection: Ints | Bools, replacement: T) -> None:
    """Assign the arrays of ``replacement`` to ``row_selection`` of the arrays in ``batch``."""
    for field_name in batch.__dataclass_fields__:
        getattr(batch, field_name)[row_selection] = getattr(replacement, field_name)


def concatenate_batches[T: DataclassInstance](batches: Iterable[T]) -> T:
    """Concatenate the arrays of one or more ``batches`` along the first axis."""
    first_batch, *other_batches = batches
    if not other_batches:
        return first_batch
    concatenated_arrays = {
        field_name: np.concatenate(
            [getattr(batch, field_name) for batch in (first_batch, *other_batches)]
        )
        for field_name in first_batch.__dataclass_fields__
    }
    return type(first_batch)(**concatenated_arrays)
