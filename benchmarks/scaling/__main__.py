"""Run the rows whose name contains PATTERN: ``python -m benchmarks.scaling [PATTERN]``.

With no pattern, every row runs and the book's tables in book/benchmarks are rewritten.
"""

import math
import signal
import sys
import tempfile
import time
from functools import partial

import matplotlib.pyplot as plt
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.harness import (
    format_significant,
    measure_command_seconds,
    measure_peak_megabytes,
    write_table,
)
from benchmarks.scaling import accuracy, commands, harms
from benchmarks.scaling.operations import INPUT_DIRECTORY, TEMPORARY_DIRECTORY

COLUMNS_BY_TABLE = {
    "functions": ["ms", "ms, tenfold", "MB, tenfold"],
    "commands": ["Seconds", "Seconds, tenfold"],
    "large": ["ms", "MB"],
    "start_up": ["Seconds"],
}
MAX_CALL_COUNT = 3
REPETITION_SECONDS = 0.15
"""The CPU time, including that of creating the inputs, after which a call is not repeated."""
TIMEOUT_SECONDS = 10
"""The elapsed time at which a call is interrupted, so that it cannot delay the other rows.

A timer of CPU time would round ``time.process_time`` to the kernel's tick.
"""
MAX_TRACED_MILLISECONDS = 500
"""The time above which a function's memory is not measured, which takes another, slower call."""


def raise_timeout(signal_number, frame):
    raise TimeoutError


def measure_milliseconds(create_input, operation):
    """Measure the minimum CPU time of ``operation``, each time on a new ``create_input()``.

    The result is infinite after ``TIMEOUT_SECONDS``.
    """
    cpu_seconds, deadline = [], time.process_time() + REPETITION_SECONDS
    while len(cpu_seconds) < MAX_CALL_COUNT and time.process_time() < deadline:
        operation_input, start_time = create_input(), time.process_time()
        signal.setitimer(signal.ITIMER_REAL, TIMEOUT_SECONDS)
        try:
            result = operation(operation_input)
        except TimeoutError:
            return math.inf
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        cpu_seconds.append(time.process_time() - start_time)
    assert getattr(result, "converged", True) is not False
    return 1000 * min(cpu_seconds)


def measure_large_problem(create_input, operation, max_traced_milliseconds=1000 * TIMEOUT_SECONDS):
    """Return the CPU milliseconds and the peak megabytes of ``operation``.

    The memory is NaN if the time exceeds ``max_traced_milliseconds``.
    """
    milliseconds = measure_milliseconds(create_input, operation)
    if milliseconds > max_traced_milliseconds:
        return milliseconds, math.nan
    return milliseconds, measure_peak_megabytes(partial(operation, create_input()))


def measure_function(create_input, operation, max_traced_milliseconds):
    """Return a row of the table ``functions``. The arguments are as for a large problem."""
    # The first call also imports modules.
    milliseconds = min(measure_milliseconds(partial(create_input, 1), operation) for _ in range(2))
    return milliseconds, *measure_large_problem(
        partial(create_input, 10), operation, max_traced_milliseconds
    )


def time_command(command, *arguments):
    """Return the CPU seconds of ``command`` with ``arguments``, then a new output directory."""
    output_directory = tempfile.mkdtemp(dir=INPUT_DIRECTORY)
    return measure_command_seconds(
        "-m", "metacurve", *command.split(), *arguments, output_directory
    )


def measure_file_command(command, list_arguments):
    return [time_command(command, *list_arguments(factor), "--out") for factor in (1, 10)]


def measure_fixed_size_command(command, arguments):
    return time_command(command, *arguments), math.nan


def measure_start_up(arguments):
    return [min(measure_command_seconds(*arguments) for _ in range(MAX_CALL_COUNT))]


def iterate_rows():
    """Yield each row's table name, its own name, and a function that measures its columns."""
    for subject_name, subject in {"accuracy": accuracy, "harms": harms}.items():
        for name, row in (subject.COMPUTATIONS | subject.PRESENTATIONS).items():
            # Tracing allocations makes Matplotlib several times slower.
            max_traced_milliseconds = MAX_TRACED_MILLISECONDS * (name in subject.COMPUTATIONS)
            measure = partial(measure_function, *row, max_traced_milliseconds)
            yield "functions", f"{subject_name}: {name}", measure
    for name, list_arguments in commands.FILE_COMMANDS.items():
        yield "commands", f"metacurve {name}", partial(measure_file_command, name, list_arguments)
    for name, arguments in commands.FIXED_SIZE_COMMANDS.items():
        yield "commands", f"metacurve {name}", partial(measure_fixed_size_command, name, arguments)
    for name, row in (accuracy.LARGE_PROBLEMS | harms.LARGE_PROBLEMS).items():
        yield "large", name, partial(measure_large_problem, *row)
    for name, arguments in commands.START_UP_COMMANDS.items():
        yield "start_up", name, partial(measure_start_up, arguments)


def format_cell(value):
    if math.isinf(value):
        return f"over {1000 * TIMEOUT_SECONDS:,}"
    return "" if math.isnan(value) else format_significant(value)


def main(pattern=""):
    signal.signal(signal.SIGALRM, raise_timeout)
    tables = {table_name: [] for table_name in COLUMNS_BY_TABLE}
    for table_name, row_name, measure in iterate_rows():
        if pattern in row_name:
            cells = [format_cell(value) for value in measure()]
            print(f"{row_name:48}", *(f"{cell:>9}" for cell in cells), flush=True)
            tables[table_name].append([row_name, *cells])
    if not pattern:
        for table_name, rows in tables.items():
            write_table(
                pd.DataFrame(rows, columns=["Work", *COLUMNS_BY_TABLE[table_name]]), table_name
            )


if __name__ == "__main__":
    plt.switch_backend("agg")
    with threadpool_limits(1), TEMPORARY_DIRECTORY:
        main(*sys.argv[1:])
