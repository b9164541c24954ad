"""Run tasks on local worker processes or on a Dask cluster."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator

import joblib
import psutil

from metacurve.errors import DataError

WORKER_TIMEOUT_SECONDS = 30


def run_locally[T](tasks: Iterable[Callable[[], T]], worker_count: int) -> Iterator[T]:
    """Run ``tasks`` on ``worker_count`` processes, and yield the results in order of completion.

    The workers exit if this process terminates.
    """
    executor = joblib.Parallel(
        n_jobs=worker_count,
        return_as="generator_unordered",
        batch_size=1,
        initializer=_exit_with_parent,
        initargs=(os.getpid(),),
    )
    return executor(joblib.delayed(task)() for task in tasks)


def run_on_cluster[T](tasks: Iterable[Callable[[], T]], scheduler: str) -> Iterator[T]:
    """Yield the results of ``tasks`` from the Dask ``scheduler``, in order of completion.

    joblib's Dask backend is unsuitable: it runs the tasks locally if the cluster has one thread.
    """
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise DataError(
            'A scheduler needs Dask. In the project directory, run: pip install ".[dask]"'
        ) from None
    try:
        client = Client(scheduler)
    except OSError as error:
        raise DataError(f"Cannot connect to a Dask scheduler at {scheduler!r}: {error}") from None
    with client:
        # The tasks are submitted first, since an adaptive cluster starts workers only on demand.
        completed_futures = as_completed([client.submit(task, pure=False) for task in tasks])
        try:
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            raise DataError(
                f"The Dask scheduler at {scheduler!r} had no worker within "
                f"{WORKER_TIMEOUT_SECONDS} seconds. Start one, and repeat the call."
            ) from None
        yield from (future.result() for future in completed_futures)


def _exit_with_parent(parent_pid: int) -> None:
    """Start a thread that terminates this worker when process ``parent_pid`` exits or is killed."""

    def wait_and_exit() -> None:
        try:
            psutil.Process(parent_pid).wait()
        finally:
            os._exit(1)

    threading.Thread(target=wait_and_exit, daemon=True).start()
