"""Extract the curves of one grid, whether in adjacent columns, stacked blocks or long format."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd

from metacurve.errors import DataError, Fault
from metacurve.harms.follow_up.curves.columns import find_curve_columns, is_row_number_sequence
from metacurve.harms.follow_up.curves.headers import (
    AT_RISK_ALIASES,
    build_label_key,
    has_time_word,
    is_generic_survival_header,
    is_generic_time_header,
    remove_role_affix,
)
from metacurve.harms.follow_up.curves.raw_curve import RawCurve
from metacurve.numerics.arrays import Bools, Floats, Ints
from metacurve.tables import Grid, normalize_name
from metacurve.tables.values import MISSING_NUMBER_TOKENS

_LABEL_HEADERS = frozenset({"study", "trial", "arm", "group", "treatment", "strata", "curve"})
_UNIT_HEADERS = frozenset({"timeunit", "timeunits", "unit", "units"})
_UNIT_CELL_PATTERN = re.compile(
    r"(?i)[(\[].*[)\]]|[-–%n]?|(day|week|month|year)s?|percent|proportion"
)
_AT_RISK_HEADERS = frozenset(map(normalize_name, ("at_risk", *AT_RISK_ALIASES)))


@dataclass(frozen=True)
class _Block:
    """Consecutive rows of points, and the ``titles``, ``headers`` and ``units`` rows above them."""

    titles: list[str]
    headers: list[str]
    units: list[str]
    cells: np.ndarray
    numbers: Floats
    row_numbers: Ints

    def take_rows(self, row_indices: Ints) -> Self:
        return replace(
            self,
            cells=self.cells[row_indices],
            numbers=self.numbers[row_indices],
            row_numbers=self.row_numbers[row_indices],
        )

    def find_columns(self, normalized_headers: frozenset[str]) -> list[int]:
        return [
            column_index
            for column_index, header in enumerate(self.headers)
            if normalize_name(header) in normalized_headers
        ]


def extract_curves(grid: Grid) -> list[RawCurve]:
    """Extract every curve of ``grid``, or raise ``DataError`` if its layout is ambiguous."""
    return [curve for block in _split_blocks(grid) for curve in _extract_block_curves(block)]


def _split_blocks(grid: Grid) -> Iterator[_Block]:
    """Split ``grid`` into blocks at each header row. Engauge writes one header row per curve."""
    is_number = np.isfinite(grid.numbers)
    is_header = _find_header_rows(grid.cells, is_number)
    is_number[is_header] = False  # Curve names may be numbers, such as doses.
    for row_index in np.flatnonzero(is_header[1:]).tolist():
        if set(map(normalize_name, grid.cells[row_index + 1])) - {""} == {"x", "y"}:
            # A name is followed by a blank cell, or by itself if the two cells are merged.
            cell_pairs = zip(grid.cells[row_index, ::2], grid.cells[row_index, 1::2], strict=False)
            is_number[row_index] &= any(
                right_cell not in ("", left_cell) for left_cell, right_cell in cell_pairs
            )
    is_number[grid.row_numbers == 0] = False  # These are the headers of a DataFrame.
    point_rows = np.flatnonzero(is_number.sum(1) >= 2)
    if not point_rows.size:
        return
    has_number = np.append(is_number.any(1), False)
    block_boundaries = np.flatnonzero(np.diff(np.cumsum(is_header)[point_rows])) + 1
    previous_stop = 0
    for start_point_index, stop_point_index in pairwise(
        [0, *block_boundaries.tolist(), len(point_rows)]
    ):
        start_row, stop_row = point_rows[start_point_index], point_rows[stop_point_index - 1] + 1
        # An adjacent row with one number is a malformed point, which must be reported, not skipped.
        start_row -= has_number[start_row - 1]
        stop_row += has_number[stop_row] and not normalize_name(grid.cells[stop_row, 0]).startswith(
            "total"
        )
        header_rows = _split_header_rows(grid.cells[previous_stop:start_row])
        row_slice, previous_stop = slice(start_row, stop_row), int(stop_row)
        yield _Block(
            *header_rows,
            grid.cells[row_slice],
            grid.numbers[row_slice],
            grid.row_numbers[row_slice],
        )


def _split_header_rows(cells: np.ndarray) -> tuple[list[str], list[str], list[str]]:
    """Return (titles, headers, units) from the last rows of ``cells``. An absent row is blank."""
    blank_row = [""] * cells.shape[1]
    first_row, second_row, third_row = ([blank_row] * 3 + cells.tolist())[-3:]
    is_second_row_header = sum(map(bool, second_row)) > 1 and any(map(has_time_word, second_row))
    if is_second_row_header and all(map(_UNIT_CELL_PATTERN.fullmatch, third_row)):
        return first_row, second_row, third_row
    return second_row, third_row, blank_row


def _find_header_rows(cells: np.ndarray, is_number: Bools) -> Bools:
    """Return a mask of the rows of ``cells`` with a generic time header directly above a number.

    ``is_number`` is the mask of the numeric cells, in the shape of ``cells``.
    """
    row_indices, column_indices = np.nonzero(~is_number[:-1] & is_number[1:])
    is_header = np.zeros(len(cells), dtype=bool)
    for row_index, cell_text in zip(
        row_indices.tolist(), cells[row_indices, column_indices], strict=True
    ):
        is_header[row_index] |= bool(cell_text) and is_generic_time_header(cell_text)
    return is_header


def _extract_block_curves(block: _Block) -> Iterator[RawCurve]:
    numeric_columns = np.flatnonzero(np.isfinite(block.numbers).sum(0) >= 2).tolist()
    _reject_split_decimals(block, numeric_columns)
    has_row_names = len(numeric_columns) > 2 and is_row_number_sequence(block.numbers[:, 0])
    if has_row_names and has_time_word(block.headers[0]) and not block.headers[numeric_columns[-1]]:
        # R writes no header for its row names, so the other headers are shifted left.
        block = replace(block, headers=["", *block.headers[:-1]])
    risk_columns = _find_risk_columns(block, numeric_columns)
    label_columns = _find_label_columns(block, numeric_columns) if len(block.headers) > 2 else []
    numeric_columns = [
        column_index
        for column_index in numeric_columns
        if column_index not in (*risk_columns, *label_columns)
    ]
    value_columns_by_time = find_curve_columns(block.headers, block.numbers, numeric_columns)
    curve_count = sum(map(len, value_columns_by_time.values()))
    if risk_columns and curve_count > 1:
        problem = "The numbers at risk are beside several curves, so their arm is unknown."
        raise DataError(Fault(problem, "Move them to the at_risk table."))
    for group_label, group_block in _group_rows_by_label(block, label_columns):
        for time_column, value_columns in value_columns_by_time.items():
            for column_index in value_columns:
                curve = _build_raw_curve(
                    group_block, time_column, column_index, value_columns, risk_columns
                )
                if group_label:
                    suffix = f" {curve.display_name}" if curve_count > 1 else ""
                    curve = replace(curve, label=group_label + suffix)
                yield curve


def _reject_split_decimals(block: _Block, numeric_columns: list[int]) -> None:
    """Raise ``DataError`` if rows of ``block``, such as ``2,5,0,9``, were split at decimal commas.

    This is inferred if ``numeric_columns`` hold only integers, and number at least four and at
    least two more than the non-blank headers.
    """
    header_count = max(sum(map(bool, block.headers)), 2)
    if len(numeric_columns) >= header_count + 2 and all(
        cell.lstrip("-").isdigit() for cell in block.cells[:, numeric_columns].flat if cell
    ):
        problem = "The numbers seem to have decimal commas, with commas between the columns too."
        raise DataError(Fault(problem, "Export with decimal points, or with ; between columns."))


def _find_risk_columns(block: _Block, numeric_columns: list[int]) -> list[int]:
    """Return the indices of the ``trisk`` and at-risk columns of ``block``, or ``[]`` if absent.

    In this layout, used by Stata's ipdfc, their rows are independent of the curve's rows. Also
    return ``[]`` if no other of the ``numeric_columns`` has a time header.
    """
    time_columns = block.find_columns(frozenset({"trisk"}))
    risk_columns = time_columns[:1] + block.find_columns(_AT_RISK_HEADERS)[:1]
    has_other_times = any(
        has_time_word(block.headers[column_index])
        for column_index in numeric_columns
        if column_index not in time_columns
    )
    return risk_columns if len(risk_columns) == 2 and has_other_times else []


def _find_label_columns(block: _Block, numeric_columns: list[int]) -> list[int]:
    """Return the indices of the columns of ``block`` that hold each row's curve label.

    A column in ``numeric_columns`` is excluded if it follows a time header and no header is a
    generic survival header. For example, ``Treatment`` in ``x,Treatment,Control`` holds survival
    values.
    """
    headers = block.headers
    has_survival_column = any(header and is_generic_survival_header(header) for header in headers)
    return [
        column_index
        for column_index in block.find_columns(_LABEL_HEADERS)
        if column_index not in numeric_columns
        or has_survival_column
        or not any(map(has_time_word, headers[:column_index]))
    ]


def _group_rows_by_label(block: _Block, label_columns: list[int]) -> Iterator[tuple[str, _Block]]:
    """Yield (label, sub-block) for each distinct label in the ``label_columns`` of ``block``.

    Blank labels are forward-filled. If ``label_columns`` is empty, yield ``("", block)``.
    """
    if not label_columns:
        yield "", block
        return
    label_table = pd.DataFrame(block.cells[:, label_columns])
    label_table = label_table.mask(label_table == "").ffill().fillna("")
    is_varying = label_table.nunique() > 1
    label_table = label_table.loc[:, is_varying] if is_varying.any() else label_table.iloc[:, -1:]
    row_labels = pd.Series(
        [" ".join(label_cells) for label_cells in label_table.to_numpy().tolist()]
    )
    for row_indices in row_labels.groupby(
        row_labels.map(build_label_key), sort=False
    ).indices.values():
        yield row_labels[row_indices[0]], block.take_rows(row_indices)


def _build_raw_curve(
    block: _Block,
    time_column: int,
    survival_column: int,
    value_columns: list[int],
    risk_columns: list[int],
) -> RawCurve:
    """Build a ``RawCurve`` from the ``time_column`` and ``survival_column`` of ``block``.

    ``value_columns`` are all the survival columns that share ``time_column``. ``risk_columns`` are
    the (time, count) columns of the numbers at risk, or empty. Faults are stored on the result
    instead of being raised.
    """
    header = block.headers[survival_column]
    candidate_names = [remove_role_affix(header), block.titles[survival_column]]
    if len(value_columns) == 1:
        candidate_names.append(block.titles[time_column])
    time_units = {
        unit
        for unit_column in block.find_columns(_UNIT_HEADERS)
        for unit in block.cells[:, unit_column]
    }
    curve = RawCurve(
        label=next(
            (
                candidate_name
                for candidate_name in candidate_names
                if not is_generic_survival_header(candidate_name)
            ),
            "",
        ),
        aliases=(header, *candidate_names),
        time_header=" ".join([block.headers[time_column], block.units[time_column]]),
        unit_cells=frozenset(filter(None, time_units)),
    )
    # With a shared time column, a value may be blank in a row where another curve has a point.
    has_point = np.isfinite(block.numbers[:, value_columns]).any(1)
    try:
        return replace(
            curve,
            points=_extract_pairs(
                block, [time_column, survival_column], has_point, "a survival value"
            ),
            at_risk=_extract_at_risk(block, risk_columns) if risk_columns else curve.at_risk,
        )
    except DataError as error:
        return replace(curve, faults=error.faults)


def _extract_pairs(
    block: _Block, column_indices: list[int], can_be_blank: Bools, value_description: str
) -> Floats:
    """Return the complete rows of the (time, value) ``column_indices`` of ``block``.

    The result has shape (pairs, 2). A row with a missing value is skipped if its time is also
    missing or the row mask ``can_be_blank`` is True. Any other incomplete row raises ``DataError``,
    whose message calls the value ``value_description``.
    """
    is_complete = np.isfinite(block.numbers[:, column_indices]).all(1)
    for row_index in np.flatnonzero(~is_complete).tolist():
        time_cell, value_cell = block.cells[row_index, column_indices]
        if value_cell.casefold() not in MISSING_NUMBER_TOKENS or not (
            can_be_blank[row_index] or time_cell.casefold() in MISSING_NUMBER_TOKENS
        ):
            problem = (
                f"Row {block.row_numbers[row_index]} contains {time_cell!r} and "
                f"{value_cell!r}, not a time and {value_description}."
            )
            remedy = "Correct or delete it, and put curves side by side or in separate files."
            raise DataError(Fault(problem, remedy))
    return block.numbers[is_complete][:, column_indices]


def _extract_at_risk(block: _Block, risk_columns: list[int]) -> Floats:
    can_be_blank = np.ones(len(block.cells), dtype=bool)
    at_risk = np.unique(
        _extract_pairs(block, risk_columns, can_be_blank, "a number at risk"), axis=0
    )
    risk_counts = at_risk[:, 1]
    is_valid = (at_risk >= 0).all() and (risk_counts % 1 == 0).all() and (risk_counts[:1] > 0).all()
    if not is_valid or (np.diff(risk_counts) > 0).any():
        time_header, count_header = (block.headers[column_index] for column_index in risk_columns)
        problem = f"{time_header} and {count_header} are not a table of numbers at risk."
        remedy = "Give one whole number for each time from 0, none above the previous one."
        raise DataError(Fault(problem, remedy))
    return at_risk
