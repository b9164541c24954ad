"""Convert a risk table as printed under a figure, with one column per time, to one row per time."""

import re
from dataclasses import replace

import numpy as np

from metacurve.errors import DataError, Fault
from metacurve.harms.data.reading.units import UNIT_BY_ALIAS, parse_header_unit
from metacurve.tables import Table, normalize_name
from metacurve.tables.column import Column
from metacurve.tables.values import format_cell, parse_number

_TIME_HEADER_PATTERN = re.compile(r"(\D*?)(\d+(?:[.,]\d+)?)(\D*)")
# R's read.csv prefixes a numeric header with X.
_TIME_AFFIXES = frozenset({"", "x", "t", "time", "n", "atrisk", "nrisk", *UNIT_BY_ALIAS})
# Some journals print the number censored in brackets.
_BRACKETED_COUNT_PATTERN = re.compile(r"(?<=\d) ?[(\[]\d+[)\]]$")


def stack_time_columns(table: Table) -> Table:
    """Stack the columns of ``table`` whose headers are times into ``time`` and ``at_risk``.

    Return ``table`` unchanged if it has a ``time`` column, or if fewer than two headers are times.
    """
    if "time" in table:
        return table
    candidate_headers = [
        header
        for header in table.columns
        if re.search(r"\d", header) and header != table.headers.get("study")
    ]
    times = [_parse_header_time(header) for header in candidate_headers]
    if np.isfinite(times).sum() < 2:
        return table
    for header, time in zip(candidate_headers, times, strict=True):
        if np.isnan(time):
            problem = f"The header {header!r} is not a time, or repeats another."
            raise DataError(Fault(problem, "Write each time once, as 6 or Month 6.", table.name))
    time_units = set(map(_parse_time_header_unit, candidate_headers)) - {None}
    if len(time_units) > 1:
        raise DataError(Fault("The headers have several time units.", "Use one unit.", table.name))

    tiled_table = table.take_rows(np.tile(np.arange(len(table)), len(times)))
    count_cells = [
        _BRACKETED_COUNT_PATTERN.sub("", format_cell(cell)) if isinstance(cell, str) else cell
        for header in candidate_headers
        for cell in table.columns[header].cells.tolist()
    ]
    stacked_columns = {
        "time": Column(
            f"time ({time_units.pop()})" if time_units else "time", np.repeat(times, len(table))
        ),
        "at_risk": Column("The number at risk", np.array(count_cells, dtype=object)),
    }
    return replace(
        tiled_table,
        columns={
            **tiled_table.columns,
            **{column.header: column for column in stacked_columns.values()},
        },
        headers={
            **table.headers,
            **{column_name: column.header for column_name, column in stacked_columns.items()},
        },
        alternative_headers={**table.alternative_headers, "at_risk": []},
    )


def _parse_header_time(header: str) -> float:
    """Extract the time from a ``header`` such as ``Month 6``, or return NaN if it has none."""
    match = _TIME_HEADER_PATTERN.fullmatch(header)
    if match and {normalize_name(match[1]), normalize_name(match[3])} <= _TIME_AFFIXES:
        return parse_number(match[2])
    return np.nan


def _parse_time_header_unit(header: str) -> str | None:
    """Return the time unit in a ``header`` such as ``Month 6`` or ``6m``, or None."""
    return UNIT_BY_ALIAS.get(normalize_name(re.sub(r"\d", "", header))) or parse_header_unit(header)
