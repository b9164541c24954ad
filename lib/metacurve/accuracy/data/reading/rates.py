"""Parse a column of sensitivities or specificities, and recover their numerators."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from metacurve.numerics.arrays import Bools, Floats
from metacurve.tables import Table
from metacurve.tables.count_cells import parse_count_cells
from metacurve.tables.values import format_cell

PERCENT_SIGN_OR_INTERVAL_PATTERN = r"%|[(\[].*\d%? ?([-–—;,]|to) ?\.?\d.*[)\]]"
FRACTION_PATTERN = re.compile(r"\d ?(/|⁄|of|out of) ?\d")
MAX_RESOLUTION = 0.01
"""The largest assumed rounding unit of a proportion, so that 0.8 is read as 0.80."""
SINGLE_PRECISION_ERROR = 1e-7


@dataclass(frozen=True)
class Rates:
    """The reported sensitivities or specificities. Each array has shape (rows,).

    Attributes
    ----------
    proportions : numpy.ndarray
        From 0 to 1, and NaN where a cell is missing or invalid.
    resolutions, nonzero_resolutions : numpy.ndarray
        The place value of each proportion's last digit, with and without trailing zeros, and at
        most ``MAX_RESOLUTION``.
    counts, totals : numpy.ndarray
        The numerator and denominator of a cell such as ``40/50``, and NaN elsewhere.
    """

    proportions: Floats
    resolutions: Floats
    nonzero_resolutions: Floats
    counts: Floats
    totals: Floats


def parse_rates(table: Table, column_name: str) -> Rates:
    """Parse cells such as ``0.8``, ``80``, ``80% (66–90)`` and ``40/50`` in ``column_name``.

    If the column is absent, every array of the result is NaN.
    """
    rates = Rates(*np.full((5, len(table)), np.nan))
    if column_name not in table:
        return rates
    column = table.get_column(column_name)
    cell_texts = [_format_rate(cell) for cell in column.cells]
    is_fraction = np.array(
        [FRACTION_PATTERN.search(text) is not None for text in cell_texts], dtype=bool
    )
    fractions = parse_count_cells(table.take_rows(is_fraction), column_name)
    rates.counts[is_fraction], rates.totals[is_fraction] = fractions.counts, fractions.totals

    reported_values = np.full(len(table), np.nan)
    reported_values[~is_fraction] = table.take_rows(~is_fraction).parse_numbers(
        column_name, required=False, minimum=0, ignore=PERCENT_SIGN_OR_INTERVAL_PATTERN
    )
    has_percent_sign = np.array(
        [re.match(r"[^(\[]*%", text) is not None for text in cell_texts], dtype=bool
    )
    divisors = np.where(has_percent_sign | (reported_values[~has_percent_sign] > 1).any(), 100, 1)
    is_ambiguous = (
        ~has_percent_sign & (divisors == 100) & (reported_values > 0) & (reported_values <= 1)
    )
    table.add_faults(
        is_ambiguous,
        lambda row_index: f"{column.header} is {reported_values[row_index]:g}, among percentages.",
        "Write every row as a percentage, with a % sign where it is 1 or less.",
    )
    table.add_faults(reported_values > 100, f"{column.header} is more than 100%.", "Correct it.")
    rates.proportions[:] = np.where(
        is_ambiguous | (reported_values > 100), np.nan, reported_values / divisors
    )
    rates.proportions[is_fraction] = fractions.counts / np.maximum(fractions.totals, 1)
    decimal_values = [_extract_decimal(text) for text in cell_texts]
    rates.resolutions[:] = np.where(
        np.isnan(reported_values), np.nan, _compute_resolutions(decimal_values, divisors)
    )
    rates.nonzero_resolutions[:] = _compute_resolutions(
        map(Decimal.normalize, decimal_values), divisors
    )
    return rates


def recover_counts(
    table: Table,
    column_name: str,
    rates: Rates,
    other_rates: Rates,
    totals: Floats,
    needs_recovery: Bools,
) -> Floats:
    """Find the unique count that rounds to each rate. Add a fault if there are none or several.

    Parameters
    ----------
    table : Table
        The user's table, which collects the notes and faults.
    column_name : {"sensitivity", "specificity"}
        The canonical name of the column of ``rates``.
    rates, other_rates : Rates
        The rates to convert, and those of the other disease group. Both are assumed to have the
        same precision, so 84 in a row with 91.3 is read as 84.0 if a count rounds to 84.0.
    totals : numpy.ndarray, shape (rows,)
        The size of the disease group.
    needs_recovery : numpy.ndarray of bool, shape (rows,)
        The rows in which no other column determines the count.

    Returns
    -------
    numpy.ndarray, shape (rows,)
        NaN where the count is not needed or not determined.
    """

    def compute_bounds(resolutions: Floats) -> Floats:
        tolerances = resolutions / 2 + SINGLE_PRECISION_ERROR
        min_counts = np.ceil(np.maximum(rates.proportions - tolerances, 0) * totals)
        return np.array(
            [min_counts, np.floor(np.minimum(rates.proportions + tolerances, 1) * totals)]
        )

    count_bounds = compute_bounds(np.fmin(rates.resolutions, other_rates.resolutions))
    # If no count matches, ignore trailing zeros, since software may have padded 84 to 84.0.
    min_counts, max_counts = np.where(
        count_bounds[0] <= count_bounds[1], count_bounds, compute_bounds(rates.nonzero_resolutions)
    )

    def format_problem(row_index: int) -> str:
        rate_text = _format_rate(table.get_column(column_name).cells[row_index])
        count_range_text = (
            f"any count from {min_counts[row_index]:.0f} to {max_counts[row_index]:.0f}"
            if min_counts[row_index] < max_counts[row_index]
            else "no count"
        )
        return (
            f"{table.get_header(column_name)} is {rate_text}, which fits {count_range_text} of "
            f"{totals[row_index]:g}."
        )

    cell_name = "tp" if column_name == "sensitivity" else "tn"
    table.add_faults(
        needs_recovery & (min_counts < max_counts),
        format_problem,
        f"Give more decimals, or give this row's count in a column {cell_name!r}.",
    )
    table.add_faults(
        needs_recovery & (min_counts > max_counts),
        format_problem,
        "Check it and the size of the group.",
    )
    return np.where(needs_recovery & (min_counts == max_counts), min_counts, np.nan)


def _format_rate(cell: object) -> str:
    """Format ``cell``, rounding a float to 7 significant digits to remove ``float32`` error."""
    return f"{cell:.7g}" if isinstance(cell, float | np.floating) else format_cell(cell)


def _extract_decimal(text: str) -> Decimal:
    """Return the leading number of ``text`` with its trailing zeros, or 0 if there is none."""
    match = re.match(r"\d*[.,]?\d+([eE][+-]?\d{1,2})?", text)
    return Decimal(match[0].replace(",", ".") if match else 0)


def _compute_resolutions(numbers: Iterable[Decimal], divisors: np.ndarray) -> Floats:
    """Compute the place value of the last digit of each of ``numbers``, divided by ``divisors``.

    A divisor is 100 for a percentage and 1 for a proportion. The result is at most
    ``MAX_RESOLUTION``.
    """
    last_digit_units = np.array([10.0 ** int(number.as_tuple().exponent) for number in numbers])
    return np.minimum(last_digit_units / divisors, MAX_RESOLUTION)
