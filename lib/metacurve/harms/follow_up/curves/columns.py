"""Pair each column of survival values with its column of times."""

import numpy as np

from metacurve.errors import DataError, Fault
from metacurve.harms.follow_up.curve_repair import MIN_INITIAL_SURVIVAL, SURVIVAL_TOLERANCE
from metacurve.harms.follow_up.curves.headers import (
    has_survival_word,
    has_time_word,
    is_auxiliary_header,
    is_generic_survival_header,
    is_generic_time_header,
    split_words,
)
from metacurve.numerics.arrays import Floats


def find_curve_columns(
    headers: list[str], numbers: Floats, column_indices: list[int]
) -> dict[int, list[int]]:
    """Map the index of each time column to the indices of its survival columns.

    Parameters
    ----------
    headers : list of str
        The header of every column, which may be blank.
    numbers : ndarray, shape (rows, columns)
        The numeric value of each cell, or NaN if it has none.
    column_indices : list of int
        The indices of the candidate columns.

    Returns
    -------
    dict
        The survival column indices by time column index. It is empty if fewer than two columns
        remain after excluding auxiliary ones, such as numbers at risk.

    Raises
    ------
    DataError
        If the roles of the columns are ambiguous.
    """
    if len(column_indices) > 2 and _has_row_index_column(headers, numbers, column_indices):
        column_indices = column_indices[1:]
    column_indices = [
        column_index
        for column_index in column_indices
        if not is_auxiliary_header(headers[column_index])
    ]
    if len(column_indices) < 2:
        return {}
    time_columns = _find_time_columns(headers, numbers, column_indices)
    if not time_columns and len(column_indices) == 2:
        first_column, second_column = column_indices
        if has_survival_word(headers[first_column]) and not has_survival_word(
            headers[second_column]
        ):
            return {second_column: [first_column]}
        _require_time_first(numbers[:, first_column], numbers[:, second_column])
        return {first_column: [second_column]}

    value_columns_by_time: dict[int, list[int]] = {
        column_index: [] for column_index in time_columns
    }
    for column_index in column_indices:
        if time_columns and column_index not in time_columns:
            preceding_time_columns = [
                time_column_index
                for time_column_index in time_columns
                if time_column_index < column_index
            ]
            value_columns_by_time[max(preceding_time_columns, default=time_columns[0])].append(
                column_index
            )
    if not value_columns_by_time or not all(value_columns_by_time.values()):
        problem = (
            f"The file has {len(column_indices)} columns of numbers, so the curve is ambiguous."
        )
        raise DataError(Fault(problem, "Name the curve's columns time and survival."))
    return {
        time_column: _remove_unrelated_columns(headers, numbers, time_column, candidate_columns)
        for time_column, candidate_columns in value_columns_by_time.items()
    }


def is_row_number_sequence(values: Floats) -> bool:
    """Test whether ``values`` are consecutive integers that start at 0 or 1."""
    return bool(values[0] in (0, 1) and (np.diff(values) == 1).all())


def _has_row_index_column(headers: list[str], numbers: Floats, column_indices: list[int]) -> bool:
    """Test whether column ``column_indices[0]`` of ``numbers`` holds row numbers, not times.

    The values must be consecutive integers from 0 or 1, and the column's entry in ``headers`` must
    not denote time.
    """
    first_header, second_header = headers[column_indices[0]], headers[column_indices[1]]
    # R's read.csv gives the header X to the row names that write.csv wrote.
    is_time = has_time_word(first_header) and not (
        first_header == "X" and "time" in split_words(second_header)
    )
    return not is_time and is_row_number_sequence(numbers[:, column_indices[0]])


def _find_time_columns(headers: list[str], numbers: Floats, column_indices: list[int]) -> list[int]:
    """Return the elements of ``column_indices`` whose entry in ``headers`` denotes time.

    An ambiguous header, such as ``T-DM1``, is classified by its position and by the covariance of
    its column of ``numbers`` with the next candidate column.
    """
    time_columns: list[int] = []
    for column_index, next_column in zip(column_indices, [*column_indices[1:], None], strict=True):
        header = headers[column_index]
        if not has_time_word(header):
            continue
        if column_index == column_indices[0] or "time" in split_words(header):
            is_time = True
        elif not time_columns:
            is_time = is_generic_time_header(header)
        else:
            # Two survival columns that share their times have a positive covariance.
            is_time = header == headers[time_columns[0]] or (
                next_column is not None
                and column_index - 1 not in time_columns
                and _has_nonpositive_covariance(numbers[:, column_index], numbers[:, next_column])
            )
        if is_time:
            time_columns.append(column_index)
    return time_columns


def _remove_unrelated_columns(
    headers: list[str], numbers: Floats, time_column: int, column_indices: list[int]
) -> list[int]:
    """Return the ``column_indices`` of ``numbers`` that are plausible survival curves.

    ``time_column`` is the index of their time column. Columns are removed only if exactly one has a
    generic entry in ``headers``, such as ``survival``. That column is always retained.
    """
    generic_columns = [
        column_index
        for column_index in column_indices
        if headers[column_index] and is_generic_survival_header(headers[column_index])
    ]
    if len(generic_columns) != 1:
        return column_indices
    return [
        column_index
        for column_index in column_indices
        if column_index in generic_columns
        or _is_plausible_curve(numbers[:, time_column], numbers[:, column_index])
    ]


def _is_plausible_curve(time: Floats, values: Floats) -> bool:
    """Test whether ``values`` have the range of a survival curve and decrease with ``time``."""
    max_value = np.nanmax(values)
    is_in_range = any(
        MIN_INITIAL_SURVIVAL <= max_value / scale <= 1 + SURVIVAL_TOLERANCE for scale in (1, 100)
    )
    return bool(
        is_in_range and np.nanmin(values) < max_value and _has_nonpositive_covariance(time, values)
    )


def _has_nonpositive_covariance(time: Floats, values: Floats) -> bool:
    """Test whether the covariance of ``time`` and ``values``, over finite pairs, is at most 0."""
    is_complete = np.isfinite(time) & np.isfinite(values)
    with np.errstate(over="ignore", invalid="ignore"):
        return bool(
            is_complete.sum() > 1 and np.cov(time[is_complete], values[is_complete])[0, 1] <= 0
        )


def _require_time_first(first_values: Floats, second_values: Floats) -> None:
    """Raise ``DataError`` if ``first_values`` appear to be survival and ``second_values`` time.

    A curve with swapped axes also decreases, so no later check would detect it.
    """
    if (
        _has_survival_scale(first_values)
        and not _has_survival_scale(second_values)
        and first_values[0] > first_values[-1]
    ):
        problem = "Survival seems to come before time."
        raise DataError(Fault(problem, "Name the columns time and survival."))


def _has_survival_scale(values: Floats) -> bool:
    """Test whether the maximum of ``values`` is within 2% of 1 or of 100."""
    return bool(np.isclose(np.nanmax(values), [1, 100], rtol=0.02).any())
