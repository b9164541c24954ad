"""Parse counts that share a cell with their total or percentage: ``12/80`` and ``12 (15%)``."""

import re
from dataclasses import dataclass, replace

import numpy as np

from metacurve.numerics.arrays import Floats
from metacurve.tables.column import Column
from metacurve.tables.table import Table
from metacurve.tables.values import format_cell

_NUMBER_PATTERN = r"[0-9]+(?:[.,' ’][0-9]+)*"
_COUNT_PATTERN = rf"(?P<count>{_NUMBER_PATTERN})"
_FRACTION_PATTERN = rf"{_COUNT_PATTERN} ?(?:[/⁄]|of|out of) ?(?P<total>{_NUMBER_PATTERN})"
_PERCENTAGE_PATTERN = r"(?:(?P<percentage>[0-9]+(?:[.,·][0-9]+)?)|< ?[0-9.,·]+)"
_UNAMBIGUOUS_PATTERNS = (
    _FRACTION_PATTERN,
    rf"{_FRACTION_PATTERN} ?[(\[]{_PERCENTAGE_PATTERN} ?%?[)\]]",
    rf"{_PERCENTAGE_PATTERN} ?%? ?[(\[]{_FRACTION_PATTERN}[)\]]",
    rf"{_COUNT_PATTERN} ?[(\[]{_PERCENTAGE_PATTERN} ?%[)\]]",
    rf"{_PERCENTAGE_PATTERN} ?% ?[(\[]{_COUNT_PATTERN}[)\]]",
)
_PATTERNS_BY_HEADER = frozendict(
    {
        r"[(\[] ?% ?[)\]]": rf"{_COUNT_PATTERN} ?[(\[]{_PERCENTAGE_PATTERN}[)\]]",
        r"% ?[(\[] ?(n|no\.?) ?[)\]]": rf"{_PERCENTAGE_PATTERN} ?[(\[]{_COUNT_PATTERN}[)\]]",
    }
)
"""The patterns of cells such as ``12 (15)``, by header pattern, such as ``n (%)`` or ``% (n)``."""


@dataclass(frozen=True)
class CountCells:
    """The count, total and percentage parsed from each cell. Each array has shape (rows,).

    Attributes
    ----------
    counts : numpy.ndarray
        The count, or NaN where a cell is missing or invalid.
    totals : numpy.ndarray
        The denominator of a cell such as ``12/80``, and NaN elsewhere.
    percentages : numpy.ndarray
        The percentage, from 0 to 100, of a cell such as ``12 (15%)``, and NaN elsewhere.
    resolutions : numpy.ndarray
        The place value of each percentage's last digit, such as 0.1 for ``15.0%``.
    """

    counts: Floats
    totals: Floats
    percentages: Floats
    resolutions: Floats


def parse_count_cells(table: Table, name: str, *, required: bool = True) -> CountCells:
    """Parse cells such as ``12``, ``12/80``, ``12 (15%)``, ``12/80 (15%)`` and ``15% (12/80)``.

    Adds a fault to ``table`` for each cell that is invalid or negative, or whose count exceeds its
    total or contradicts its percentage of that total.

    Parameters
    ----------
    table : Table
        The table that contains the column, and to which faults are added.
    name : str
        A canonical name or a header.
    required : bool
        Whether a missing value is a fault.

    Returns
    -------
    CountCells
    """
    column = table.get_column(name)
    if column.is_numeric:
        counts = table.parse_numbers(name, required=required, minimum=0)
        return CountCells(counts, *np.full((3, len(table)), np.nan))
    codes, uniques = column.factorization
    cell_parts = _split_cells(uniques, column.header)

    def parse_part(part_cells: list[object], is_required: bool) -> Floats:
        part_column = Column(column.header, np.array(part_cells, dtype=object)[codes])
        part_table = replace(table, columns={**table.columns, column.header: part_column})
        return part_table.parse_numbers(name, required=is_required, minimum=0)

    raw_counts = [part.get("count", cell) for part, cell in zip(cell_parts, uniques, strict=True)]
    percentage_texts = [re.sub("[,·]", ".", part.get("percentage") or "nan") for part in cell_parts]
    parsed_cells = CountCells(
        counts=parse_part(raw_counts, required),
        totals=parse_part([part.get("total") for part in cell_parts], False),
        percentages=np.array([float(text) for text in percentage_texts])[codes],
        resolutions=np.array([0.1 ** len(text.partition(".")[2]) for text in percentage_texts])[
            codes
        ],
    )
    table.add_faults(
        parsed_cells.counts > parsed_cells.totals,
        lambda index: f"{column.header} is {column.get_text(index)!r}, which exceeds its total.",
        "Write the count before the total.",
    )
    validate_percentages(table, name, parsed_cells, parsed_cells.totals)
    return parsed_cells


def validate_percentages(table: Table, name: str, cells: CountCells, totals: Floats) -> None:
    """Add a fault for each percentage that differs from ``100 * cells.counts / totals``.

    A difference smaller than ``cells.resolutions`` is accepted, to allow rounding or truncation.

    Parameters
    ----------
    table : Table
        The table that contains the column, and to which faults are added.
    name : str
        The column that ``cells`` were parsed from.
    cells : CountCells
        The result of ``parse_count_cells``.
    totals : numpy.ndarray, shape (rows,)
        The denominators. A row with NaN or 0 is not checked.
    """
    expected_percentages = 100 * cells.counts / np.where(totals > 0, totals, np.nan)
    column = table.get_column(name)
    table.add_faults(
        np.abs(expected_percentages - cells.percentages) >= cells.resolutions * (1 - 1e-9),
        lambda index: (
            f"{column.header} is {column.get_text(index)!r}, but {cells.counts[index]:g} of "
            f"{totals[index]:g} is {expected_percentages[index]:.2f}%."
        ),
        "Correct the count or the total. If the percentage has another denominator, delete it.",
    )


def _split_cells(cells: list[object], header: str) -> list[dict[str, str]]:
    """Split each of ``cells`` into a dictionary of ``count``, ``total`` and ``percentage`` text.

    ``header`` selects additional patterns from ``_PATTERNS_BY_HEADER``. A cell that matches no
    pattern gives ``{}``.
    """
    patterns = [
        *map(re.compile, _UNAMBIGUOUS_PATTERNS),
        *(
            re.compile(cell_pattern)
            for header_pattern, cell_pattern in _PATTERNS_BY_HEADER.items()
            if re.search(header_pattern, header, re.IGNORECASE)
        ),
    ]
    cell_parts = []
    for text in map(format_cell, cells):
        match = next(filter(None, (pattern.fullmatch(text) for pattern in patterns)), None)
        cell_parts.append(match.groupdict() if match else {})
    return cell_parts
