"""Handle termination signals as ``KeyboardInterrupt``, so that cleanup code runs."""

import contextlib
import signal
from collections.abc import Iterator


@contextlib.contextmanager
def interrupt_on_termination() -> Iterator[None]:
    """Raise ``KeyboardInterrupt`` on SIGTERM and SIGHUP, so that temporary files are removed."""
    with contextlib.ExitStack() as stack:
        for signal_name in ("SIGTERM", "SIGHUP"):
            # Windows has no SIGHUP, and nohup ignores it.
            signal_number = getattr(signal, signal_name, None)
            if signal_number and signal.getsignal(signal_number) is signal.SIG_DFL:
                signal.signal(signal_number, signal.default_int_handler)
                stack.callback(signal.signal, signal_number, signal.SIG_DFL)
        yield
