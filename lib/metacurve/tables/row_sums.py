"""Find the rows whose numbers are the sums of adjacent rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from metacurve.numerics.arrays import Bools, Floats, Ints

RELATIVE_TOLERANCE = 1e-9


class RowSums(NamedTuple):
    """For each row, the run of adjacent rows whose sums it equals in the most columns.

    Attributes
    ----------
    is_match : numpy.ndarray of bool, shape (rows, columns)
        Whether a cell equals the sum of the run.
    run_length : numpy.ndarray, shape (rows,)
        The number of rows in the run.
    is_whole_block : numpy.ndarray of bool, shape (rows,)
        Whether the run extends to the edge of its group or to another such sum.
    is_at_edge : numpy.ndarray of bool, shape (rows,)
        Whether the row is the last of its group (the first, if the run follows the row).
    """

    is_match: Bools
    run_length: Ints
    is_whole_block: Bools
    is_at_edge: Bools


def find_row_sums(values: Floats, groupings: Sequence[Ints], is_groupable: Bools) -> RowSums:
    """Find, for each row of ``values``, the run of adjacent rows whose column sums match it best.

    ``values`` has shape (rows, columns), and is non-negative or NaN. Each array of ``groupings``
    assigns a group code to each row, and a run precedes or follows its row within one group.
    Where ``is_groupable`` is False, only ``groupings[0]`` is used.
    """
    search_results = []
    for group_codes in groupings:
        ascending_order = np.argsort(group_codes, kind="stable")
        for row_order in (ascending_order, ascending_order[::-1]):
            inverse_order = np.argsort(row_order)
            search_results.append(
                [
                    array[inverse_order]
                    for array in _search_preceding_rows(values[row_order], group_codes[row_order])
                ]
            )
    stacked_results = RowSums._make(map(np.stack, zip(*search_results, strict=True)))
    scores = 4 * _score_runs(stacked_results.is_match, stacked_results.run_length, values)
    scores += 2 * stacked_results.is_whole_block + stacked_results.is_at_edge
    scores[2:, ~is_groupable] = -1
    best_indices = np.argmax(scores, axis=0)
    return RowSums._make(array[best_indices, np.arange(len(values))] for array in stacked_results)


def _search_preceding_rows(values: Floats, group_codes: Ints) -> RowSums:
    row_indices = np.arange(len(values))
    is_group_start = np.append(True, group_codes[1:] != group_codes[:-1])
    group_starts = np.maximum.accumulate(row_indices * is_group_start)
    prefix_sums = np.vstack([np.zeros(values.shape[1]), np.nancumsum(values, axis=0)])[:-1]
    # The run from row j to row i - 1 sums to row i if prefix_sums[j] equals target_sums[i].
    target_sums = prefix_sums - values
    tolerances = RELATIVE_TOLERANCE * prefix_sums[-1]
    is_best_match, best_starts = np.zeros(values.shape, dtype=bool), row_indices.copy()
    best_scores = np.zeros(len(values), dtype=int)
    for column_index, tolerance in enumerate(tolerances):
        run_starts = np.searchsorted(
            prefix_sums[:, column_index], target_sums[:, column_index] - tolerance
        )
        run_starts = np.clip(run_starts, group_starts, row_indices)
        is_match = (np.abs(prefix_sums[run_starts] - target_sums) <= tolerances) & (
            run_starts < row_indices
        )[:, None]
        scores = _score_runs(is_match, row_indices - run_starts, values)
        is_better = scores > best_scores
        best_scores[is_better], best_starts[is_better] = scores[is_better], run_starts[is_better]
        is_best_match[is_better] = is_match[is_better]
    is_whole_block = np.zeros(len(values), dtype=bool)
    for row_index in np.flatnonzero(best_scores >= 2):
        run_start = best_starts[row_index]
        is_whole_block[row_index] = (
            run_start == group_starts[row_index] or is_whole_block[run_start - 1]
        )
    return RowSums(
        is_best_match, row_indices - best_starts, is_whole_block, np.roll(is_group_start, -1)
    )


def _score_runs(is_match: Bools, run_length: Ints, values: Floats) -> Ints:
    """Score each row by the number of its positive ``values`` that equal the sum of its run.

    ``is_match`` (..., rows, columns) marks the equal cells, and ``run_length`` (..., rows) is the
    number of rows summed. A run of length 1 scores 0 unless it matches in every non-NaN column.
    """
    is_copy = (is_match | np.isnan(values)).all(axis=-1)
    return (is_match & (values > 0)).sum(axis=-1) * ((run_length > 1) | is_copy)
