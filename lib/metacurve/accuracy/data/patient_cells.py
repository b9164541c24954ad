"""Parse the cells of patient rows, and report faults without quoting the cells' text."""

import numpy as np

from metacurve.formatting import format_list
from metacurve.numerics.arrays import Bools, Floats
from metacurve.tables import Table
from metacurve.tables.values import is_ambiguous_number

MIN_ROWS_TO_QUOTE = 5
"""The minimum frequency of a quoted label. A rarer one may be free text about one patient."""


def parse_patient_numbers(
    table: Table, column_name: str, ignore_pattern: str | None = None
) -> Floats:
    """Parse ``column_name`` as numbers, with NaN for a missing or invalid cell.

    Each invalid cell adds a fault to ``table`` that does not quote the cell.

    ``ignore_pattern`` is a regular expression for text to remove from a cell before parsing.
    """
    column = table.get_column(column_name)
    values, is_invalid = column.parse_numbers(table.decimal_mark, ignore_pattern)

    def format_problem(row_index: int) -> str:
        if is_ambiguous_number(column.get_text(row_index)):
            return (
                f"{column.header} could have a decimal mark or a thousands separator. Write "
                "thousands without a separator, or add another decimal digit."
            )
        return f"{column.header} is not a number. Write the number alone."

    table.add_faults(is_invalid, format_problem)
    return values


def format_row_numbers(table: Table, mask: Bools) -> str:
    """Format the source row numbers that ``mask`` selects in ``table``, as in ``rows 3 and 7``."""
    row_numbers = np.unique(table.row_numbers[mask])
    return f"{'row' if len(row_numbers) == 1 else 'rows'} {format_list(row_numbers.tolist())}"
