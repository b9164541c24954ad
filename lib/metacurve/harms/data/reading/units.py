"""Parse time units, and convert between them."""

import re
from collections import Counter
from collections.abc import Iterable

from metacurve.errors import DataError, Fault
from metacurve.formatting import format_quoted_list
from metacurve.validation import require_choice

DAYS_PER_UNIT = frozendict(days=1.0, weeks=7.0, months=365.25 / 12, years=365.25)
_ABBREVIATIONS_BY_UNIT = frozendict(
    days=("d",),
    weeks=("w", "wk", "wks"),
    months=("m", "mo", "mos", "mth", "mths"),
    years=("y", "yr", "yrs"),
)
UNIT_BY_ALIAS = frozendict(
    (alias, unit)
    for unit, abbreviations in _ABBREVIATIONS_BY_UNIT.items()
    for alias in (unit, unit.removesuffix("s"), *abbreviations)
)
_SURVIVAL_UNITS = frozenset({"%", "percent", "proportion"})
MISSING_UNIT_FAULT = Fault(
    "The time unit is not stated.",
    "Give time_unit= (days, weeks, months or years), or a time_unit column in the arms table.",
    options=("time_unit",),
)


def parse_unit_option(time_unit: object) -> str | None:
    """Return the canonical name of ``time_unit``, or None if it is None.

    Raise ``DataError`` if the unit is unknown.
    """
    if time_unit is None:
        return None
    unit = UNIT_BY_ALIAS.get(str(time_unit).strip().casefold())
    require_choice("time_unit", unit or time_unit, DAYS_PER_UNIT)
    return unit


def parse_header_unit(header: str) -> str | None:
    """Return the unit if ``header`` states exactly one, as ``Time (years)`` does, else None."""
    words = re.findall(r"[^\W\d_]{2,}", header.casefold())
    units = {UNIT_BY_ALIAS[word] for word in words if word in UNIT_BY_ALIAS}
    return units.pop() if len(units) == 1 else None


def resolve_curve_unit(time_header: str, unit_cells: Iterable[str]) -> str | None:
    """Return the time unit stated in a curve file's ``time_header`` or ``unit_cells``, or None.

    Raises
    ------
    DataError
        If the file states several units, or one that is unknown.
    """
    cell_texts = {cell.casefold().strip(" .()[]") for cell in unit_cells} - _SURVIVAL_UNITS
    units = {UNIT_BY_ALIAS.get(text) or parse_header_unit(text) or text for text in cell_texts}
    units |= set(filter(None, [parse_header_unit(time_header)]))
    if len(units) > 1 or not units <= DAYS_PER_UNIT.keys():
        problem = f"Its time unit is stated as {format_quoted_list(sorted(units))}."
        raise DataError(Fault(problem, "State one of days, weeks, months or years."))
    return next(iter(units), None)


def find_most_common_unit(units: Iterable[str | None]) -> str:
    """Return the mode of ``units``, or ``""`` if all are None. In a tie, prefer the longer unit."""
    unit_counts = Counter(filter(None, units))
    return max(unit_counts, key=lambda unit: (unit_counts[unit], DAYS_PER_UNIT[unit]), default="")


def get_conversion_factor(source_unit: str, target_unit: str) -> float:
    """Return the factor that converts times in ``source_unit`` to ``target_unit``."""
    return DAYS_PER_UNIT[source_unit] / DAYS_PER_UNIT[target_unit]
