"""Limits on the size of an input, which bound the memory used to read it."""

from metacurve.errors import DataError, Fault

MAX_BYTES = 500_000_000
MAX_ROWS = 10_000_000
MAX_COLUMNS = 16_384
MAX_CELLS = 250_000_000
MAX_LINE_BYTES = 1_000_000
MAX_STUDIES = 5_000


def validate_file_size(byte_count: int, file_name: str) -> None:
    """Raise ``DataError`` for ``file_name`` if ``byte_count`` exceeds ``MAX_BYTES``."""
    if byte_count > MAX_BYTES:
        problem = f"It is too large: the limit is {MAX_BYTES / 1e6:.0f} MB a file, uncompressed."
        raise DataError(Fault(problem, "Save only the columns that you need, as CSV.", file_name))


def validate_shape(
    row_count: int, column_count: int, file_name: str, max_rows: int | None = None
) -> None:
    """Raise ``DataError`` for ``file_name`` if its table exceeds a size limit.

    ``row_count`` is limited to ``max_rows`` (by default ``MAX_ROWS``), ``column_count`` to
    ``MAX_COLUMNS``, and their product to ``MAX_CELLS``.
    """
    for count, limit, unit in [
        (row_count, max_rows or MAX_ROWS, "rows"),
        (column_count, MAX_COLUMNS, "columns"),
        (row_count * column_count, MAX_CELLS, "cells"),
    ]:
        if count > limit:
            problem = f"It has more than the limit of {limit:,} {unit}."
            raise DataError(Fault(problem, "Remove or aggregate some of them.", file_name))
