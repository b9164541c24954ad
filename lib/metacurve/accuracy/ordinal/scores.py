"""Convert the cumulative counts of one data set to multinomial counts by test score."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from metacurve.numerics.arrays import Bools, Floats, Ints

MAX_THRESHOLDS = 100
ALL_POSITIVE, ALL_NEGATIVE, UNREPORTED = -1, -2, -3
"""The sentinel values in ``threshold_indices`` of thresholds that have no parameter."""
ROUNDING_TOLERANCE = 1e-7
"""The largest difference between proportions that is treated as rounding error."""


@dataclass(frozen=True)
class ScoreCounts:
    """The counts of the studies that have data, at the K distinct, estimable thresholds.

    Attributes
    ----------
    is_included : ndarray of bool, shape (input studies,)
        Whether each input study has data.
    threshold_indices : ndarray of int, shape (input thresholds,)
        The index of each input threshold among the K, or ``ALL_POSITIVE``, ``ALL_NEGATIVE`` or
        ``UNREPORTED``.
    is_reported : ndarray of bool, shape (studies, strata, 2, K)
        Whether each threshold is reported for each disease group and stratum.
    positives : ndarray, shape (studies, strata, 2, K)
        The number of positive results.
    group_sizes : ndarray, shape (studies, strata, 2, 1)
        The number of patients in each disease group.
    counts_above, counts_below : ndarray, shape (studies, strata, 2, K)
        The number of patients between a reported threshold and the next stricter one, and between
        it and the next more lenient one.
    next_reported_indices : ndarray of int, shape (studies, strata, 2, K)
        The index of the next stricter threshold that is reported, or K if there is none.
    """

    is_included: Bools
    threshold_indices: Ints
    is_reported: Bools
    positives: Floats
    group_sizes: Floats
    counts_above: Floats
    counts_below: Floats
    next_reported_indices: Ints

    @property
    def study_count(self) -> int:
        return len(self.positives)

    @property
    def threshold_count(self) -> int:
        return self.positives.shape[-1]

    @property
    def representative_indices(self) -> Ints:
        """The index of the first input threshold that maps to each of the K thresholds."""
        threshold_indices, first_occurrences = np.unique(self.threshold_indices, return_index=True)
        return first_occurrences[threshold_indices >= 0]

    @property
    def log_multinomial_coefficient(self) -> float:
        """The sum of the log multinomial coefficients of all groups."""
        lowest_category_counts = self.group_sizes[..., 0] - self.counts_above.sum(axis=-1)
        log_denominator = (
            special.gammaln(self.counts_above + 1).sum()
            + special.gammaln(lowest_category_counts + 1).sum()
        )
        return float(special.gammaln(self.group_sizes + 1).sum() - log_denominator)


def tabulate_scores(positives: Floats, totals: Floats) -> ScoreCounts:
    """Count the patients between consecutive reported thresholds.

    ``positives`` and ``totals`` have shape (studies, strata, 2, thresholds).
    """
    is_included = totals.sum(axis=(1, 2, 3)) > 0
    positives, totals = positives[is_included], totals[is_included]
    is_reported = totals > 0
    # Where a study's total differs between thresholds, its proportions are preserved.
    proportions = _compute_proportions(positives, totals, is_reported)
    proportions = np.minimum.accumulate(proportions, axis=-1)
    threshold_indices, distinct_indices = _find_distinct_thresholds(proportions, is_reported)
    is_reported = is_reported[..., distinct_indices]
    proportions = proportions[..., distinct_indices]
    group_sizes = totals.max(axis=-1, keepdims=True) * is_reported.any(axis=-1, keepdims=True)

    next_indices = _find_next_reported_indices(is_reported)
    ones_column = np.ones_like(group_sizes)
    padded_proportions = np.concatenate([ones_column, proportions, 0 * ones_column], axis=-1)
    proportions_above = proportions - np.take_along_axis(
        padded_proportions, next_indices + 1, axis=-1
    )
    proportions_below = padded_proportions[..., :-2] - proportions
    counts_above, counts_below = (
        proportion * (is_reported & (proportion > ROUNDING_TOLERANCE)) * group_sizes
        for proportion in (proportions_above, proportions_below)
    )
    return ScoreCounts(
        is_included=is_included,
        threshold_indices=threshold_indices,
        is_reported=is_reported,
        positives=proportions * group_sizes * is_reported,
        group_sizes=group_sizes,
        counts_above=counts_above,
        counts_below=counts_below,
        next_reported_indices=next_indices,
    )


def _compute_proportions(positives: Floats, totals: Floats, is_reported: Bools) -> Floats:
    """Compute ``positives / totals``, or 1 where ``is_reported`` is False.

    A proportion within ``ROUNDING_TOLERANCE`` of 0 or 1 is rounded to that value.
    """
    proportions = np.divide(positives, totals, out=np.ones(totals.shape), where=is_reported)
    is_one, is_nonzero = proportions > 1 - ROUNDING_TOLERANCE, proportions > ROUNDING_TOLERANCE
    return np.where(is_one, 1.0, proportions * is_nonzero)


def _find_distinct_thresholds(proportions: Floats, is_reported: Bools) -> tuple[Ints, Ints]:
    """Return ``ScoreCounts.threshold_indices``, and the input index of each distinct threshold.

    ``proportions`` holds the proportions of positive results, and ``is_reported`` flags those with
    data; both have shape (studies, strata, 2, input thresholds). Adjacent estimable thresholds are
    merged if the same groups report them and all their proportions are within
    ``ROUNDING_TOLERANCE``.
    """
    group_axes = (0, 1, 2)
    has_data = is_reported.any(axis=group_axes)
    has_negatives = np.logical_or.accumulate((is_reported & (proportions < 1)).any(axis=group_axes))
    has_positives = (is_reported * proportions).sum(axis=group_axes) > 0
    has_positives = np.logical_or.accumulate(has_positives[::-1])[::-1]
    finite_indices = np.flatnonzero(has_data & has_negatives & has_positives)
    masked_proportions = np.where(is_reported, proportions, -1)[..., finite_indices]
    is_distinct = np.ones(len(finite_indices), dtype=bool)
    is_distinct[1:] = (np.abs(np.diff(masked_proportions)) > ROUNDING_TOLERANCE).any(
        axis=group_axes
    )
    threshold_indices = np.where(
        has_data, np.where(has_negatives, ALL_NEGATIVE, ALL_POSITIVE), UNREPORTED
    )
    threshold_indices[finite_indices] = np.cumsum(is_distinct) - 1
    return threshold_indices, finite_indices[is_distinct]


def _find_next_reported_indices(is_reported: Bools) -> Ints:
    """Find, for each threshold, the index of the next stricter one that is reported.

    The K thresholds are on the last axis of ``is_reported``. The result has the same shape, and is
    K where no stricter threshold is reported.
    """
    threshold_count = is_reported.shape[-1]
    reported_indices = np.where(is_reported, np.arange(threshold_count), threshold_count)
    next_indices = np.full_like(reported_indices, threshold_count)
    next_indices[..., :-1] = np.minimum.accumulate(reported_indices[..., :0:-1], axis=-1)[..., ::-1]
    return next_indices
