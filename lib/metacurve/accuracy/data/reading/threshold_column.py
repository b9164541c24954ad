"""Parse the thresholds of 2×2 tables, which may have an inequality sign and a unit."""

import re
import unicodedata
from dataclasses import replace

import numpy as np
import pandas as pd

from metacurve.accuracy.data.reading.parsing import parse_test_indices
from metacurve.accuracy.options import Positive
from metacurve.errors import Fault
from metacurve.formatting import format_quoted_list
from metacurve.notes import Note, Severity
from metacurve.numerics.arrays import Bools, Floats
from metacurve.tables import Table, normalize_name
from metacurve.tables.column import Column

INEQUALITY_PATTERNS = frozendict(at_or_above="≥|>=", above=">", at_or_below="≤|<=", below="<")
NUMBER_WITH_UNIT_PATTERN = re.compile(
    r"([^\w%°/]*\d[\d.,' ’]*?) ?\(?((?:[^\W\d]|[%°/×])[^,;<>≤≥()]*)\)?"
)
NON_UNIT_SUFFIX_PATTERN = re.compile(
    r"^([oil]+\d*|k|/ ?\d+)$| \d"
    r"|\b(or|and|to|less|more|above|below|over|under|plus|max|most|least|lower|higher)\b",
    re.IGNORECASE,
)
"""Suffixes that are not units: a mistyped digit, a multiplier, the /10 of 9/10, or a qualifier."""
UNIT_HEADER_PATTERN = re.compile(r"(cutoff|cutpoint|threshold)?units?")


def parse_threshold_column(table: Table, positivity_rule: Positive) -> Floats:
    """Parse the ``threshold`` column of ``table``, with NaN for a missing cell or absent column.

    An inequality sign that does not match ``positivity_rule`` adds a fault to ``table``.
    """
    if "threshold" not in table:
        return np.full(len(table), np.nan)
    column, expected_sign_pattern = (
        table.get_column("threshold"),
        INEQUALITY_PATTERNS[positivity_rule],
    )
    header_operators = re.findall("[<>]=?|[≤≥]", column.header)
    if not all(re.fullmatch(expected_sign_pattern, sign) for sign in header_operators):
        problem = (
            f"The sign in the header {column.header!r} is not that of positive={positivity_rule!r}."
        )
        remedy = "Set positive= to match it."
        table.faults.append(Fault(problem, remedy, table.name, options=("positive",)))
    sign_pattern = rf"^\s*({expected_sign_pattern})"
    _, is_invalid = column.parse_numbers(table.decimal_mark, sign_pattern)
    number_column, units = _split_units(column, is_invalid)
    thresholds, is_invalid = number_column.parse_numbers(table.decimal_mark, sign_pattern)
    table.add_faults(
        is_invalid,
        lambda row_index: f"{column.header} is {format_quoted_list([column.get_text(row_index)])}.",
        f"Give one number, with no sign but that of positive={positivity_rule!r}. "
        "To pool studies without their thresholds, use columns={'threshold': None}.",
        options=("positive", "columns"),
    )
    units = [
        cell_unit or column_unit
        for cell_unit, column_unit in zip(units, _read_unit_column(table), strict=True)
    ]
    if any(units):
        _validate_units(table, units, thresholds)
    return thresholds


def _split_units(column: Column, is_invalid: Bools) -> tuple[Column, list[str]]:
    """Split the cells of ``column`` that ``is_invalid`` selects into a number and a unit.

    Return the column without units, and each row's unit, which is ``""`` if none was found.
    """
    cells, units = np.array(column.cells, dtype=object), [""] * len(is_invalid)
    for row_index in np.flatnonzero(is_invalid).tolist():
        match = NUMBER_WITH_UNIT_PATTERN.fullmatch(column.get_text(row_index))
        if match and not NON_UNIT_SUFFIX_PATTERN.search(match[2]):
            cells[row_index], units[row_index] = match.groups()
    return replace(column, cells=cells), units


def _read_unit_column(table: Table) -> list[str]:
    """Return each row's threshold unit from the unit column of ``table``, or ``""`` if absent.

    Under the header ``Unit`` or ``Units``, only text with ``/`` is accepted, since text such as
    ``lesion`` is a unit of analysis.
    """
    for header in table.extra_headers:
        if match := UNIT_HEADER_PATTERN.fullmatch(normalize_name(header)):
            labels = pd.Series(table.columns[header].parse_labels()[0], dtype=object).fillna("")
            return [label if match[1] or "/" in label else "" for label in labels]
    return [""] * len(table)


def _validate_units(table: Table, units: list[str], thresholds: Floats) -> None:
    """Add a fault to ``table`` if the ``units`` of non-missing ``thresholds`` vary within a test.

    An empty unit defaults to the unit in the header. If it remains empty while other rows of the
    test have one unit, add a warning.
    """
    header, has_threshold = table.get_header("threshold"), np.isfinite(thresholds)
    header_match = re.search(r"[(\[][<>=≤≥, ]*(.*?)[)\]]", header)
    header_unit = header_match[1] if header_match else ""
    row_units = pd.Series([unit or header_unit for unit in units])[has_threshold]
    if "%" in units:  # A spreadsheet stores 2% as 0.02.
        row_units = row_units.mask(
            (row_units == "") & (thresholds[has_threshold] < 1), "proportion"
        )
    test_index = parse_test_indices(table)[has_threshold]
    for _, test_units in row_units.groupby(test_index):
        units_by_key = {_normalize_unit(unit): unit for unit in test_units if unit}
        if len(units_by_key) > 1:
            problem = f"{header} has different units: {format_quoted_list(units_by_key.values())}."
            remedy = (
                "Convert them to one unit. To pool studies without their thresholds, use "
                "columns={'threshold': None}."
            )
            table.faults.append(Fault(problem, remedy, table.name, options=("columns",)))
        elif units_by_key and (test_units == "").any():
            unit = format_quoted_list(units_by_key.values())
            text = f"In {header}, numbers without a unit are taken to be in {unit}."
            table.add_note(Note("threshold_unit_assumed", Severity.WARNING, text))


def _normalize_unit(unit: str) -> str:
    normalized_unit = re.sub(r"[\s.^*†‡§¶]", "", unicodedata.normalize("NFKC", unit).casefold())
    return normalized_unit.replace("μ", "u").replace("mcg", "ug").replace("×", "x")
