"""Detect numbers such as 999 that are probably missing-value codes."""

from collections.abc import Callable

import numpy as np

from metacurve.accuracy.data.patient_cells import format_row_numbers
from metacurve.notes import Note, Severity
from metacurve.numerics.arrays import Bools, Floats
from metacurve.tables import Table

POSITIVE_MISSING_CODES = (
    *(9, 77, 88, 97, 98, 99, 666, 777, 888, 997, 998, 999),
    *(8888, 9998, 9999, 99999, 999999),
)
NEGATIVE_MISSING_CODES = (-1, -7, -8, -9, *(-code for code in POSITIVE_MISSING_CODES))


def report_missing_codes(
    table: Table, column_name: str, unique_values: Floats, match_rows: Callable[[float], Bools]
) -> bool:
    """Add a fault for each suspected missing-value code in a column.

    If the ``missing`` option was given for the column, add a note instead.

    Parameters
    ----------
    table : Table
        The user's table, which collects the notes and faults.
    column_name : str
        The name of the column.
    unique_values : numpy.ndarray
        The column's unique values, in increasing order.
    match_rows : callable
        A function that takes a value, and returns the mask of rows that have it.

    Returns
    -------
    bool
        Whether any value is a suspected code.
    """
    column, suspected_codes = table.get_column(column_name), _find_suspected_codes(unique_values)
    for code in suspected_codes:
        if column.has_declared_missing_codes:
            row_numbers_text = format_row_numbers(table, match_rows(code))
            text = (
                f"In {row_numbers_text}, {column.header} is treated as valid, though it is an "
                "outlier."
            )
            table.add_note(Note("suspected_missing_code", Severity.WARNING, text))
        else:
            table.add_faults(
                match_rows(code),
                f"{column.header} is {code:g}, which looks like a code for missing.",
                f"If it is, read with {_format_missing_option(column_name, f'[{code:g}]')}. "
                f"If it is a valid value, read with {_format_missing_option(column_name, '[]')}.",
                options=("missing",),
            )
    return len(suspected_codes) > 0


def _format_missing_option(column_name: str, codes_text: str) -> str:
    return (
        f"missing={codes_text}"
        if column_name == "score"
        else f"missing={{{column_name!r}: {codes_text}}}"
    )


def _find_suspected_codes(unique_values: Floats) -> Floats:
    """Return the outliers in sorted ``unique_values`` that are conventional missing-value codes.

    The candidates are ``POSITIVE_MISSING_CODES`` and ``NEGATIVE_MISSING_CODES``.
    """
    if not len(unique_values) or (
        unique_values[-1] not in POSITIVE_MISSING_CODES
        and unique_values[0] not in NEGATIVE_MISSING_CODES
    ):
        return unique_values[:0]
    is_code = np.isin(unique_values, POSITIVE_MISSING_CODES + NEGATIVE_MISSING_CODES)
    ordinary_values = unique_values[~is_code]
    if len(ordinary_values) < 2:
        return unique_values[:0]
    min_distance = max(
        0.5 * (ordinary_values[-1] - ordinary_values[0]), 3 * np.median(np.diff(ordinary_values))
    )
    # With five or more ordinary values, all non-negative, every negative code is an outlier.
    lower_bound = (
        -0.5
        if ordinary_values[0] >= 0 and len(ordinary_values) > 4
        else ordinary_values[0] - min_distance
    )
    return unique_values[
        is_code
        & ((unique_values > ordinary_values[-1] + min_distance) | (unique_values < lower_bound))
    ]
