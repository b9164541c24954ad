"""Each study's likelihood factors as arrays, padded to a common width for stacking."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from metacurve.accuracy.data.counts import DISEASED, NON_DISEASED
from metacurve.accuracy.ordinal.factors import FactorCounts
from metacurve.accuracy.ordinal.parameters import ParameterLayout
from metacurve.accuracy.ordinal.scores import ScoreCounts
from metacurve.numerics.arrays import Bools, Floats, Ints


class FactorArrays(NamedTuple):
    """The factors of each study, followed by those of an empty study, whose integral is P(ordered).

    The logit factors come first, then the gaps between adjacent thresholds, then the *spans*,
    which are gaps across thresholds that a study does not report.

    Attributes
    ----------
    counts_above, counts_below, diseased_counts, non_diseased_counts : ndarray
        The fields of :class:`FactorCounts`.
    minuend_rows, subtrahend_rows : ndarray of int, shape (studies + 1, factors)
        A factor's argument is the difference of these two rows of
        ``ParameterLayout.logit_projection``, plus its covariate effects.
    covariates : ndarray, shape (studies + 1, logit factors, effects)
        The covariate values of each logit factor.
    initial_logits : ndarray, shape (studies + 1, logit factors)
        An initial estimate of the argument of each logit factor.
    """

    counts_above: Floats
    counts_below: Floats
    diseased_counts: Floats
    non_diseased_counts: Floats
    minuend_rows: Ints
    subtrahend_rows: Ints
    covariates: Floats
    initial_logits: Floats

    @property
    def counts(self) -> FactorCounts:
        return FactorCounts(
            self.counts_above, self.counts_below, self.diseased_counts, self.non_diseased_counts
        )

    def map_arrays(self, function: Callable[[np.ndarray], np.ndarray]) -> FactorArrays:
        """Return a copy with ``function`` applied to every field."""
        return FactorArrays._make(map(function, self))


def build_factor_arrays(
    layout: ParameterLayout, score_counts: ScoreCounts, design: Floats, study_logits: Floats
) -> FactorArrays:
    """Build the factor arrays of one data set.

    Parameters
    ----------
    layout : ParameterLayout
        The model's dimensions and parameter indices.
    score_counts : ScoreCounts
        The patient counts by test score.
    design : ndarray, shape (studies, strata, terms)
        The covariate design matrix.
    study_logits : ndarray, shape (studies, 2, K)
        Initial estimates of each study's logits.
    """
    threshold_count = layout.threshold_count
    counts_above, counts_below, logit_rows, stratum_indices = _collect_logit_factors(score_counts)
    gap_counts, start_indices, end_indices = _collect_gap_factors(score_counts)
    study_indices = np.arange(score_counts.study_count)[:, None]
    design_rows = design[study_indices, stratum_indices]
    is_diseased = (logit_rows < threshold_count)[:, :, None]
    covariates = [
        (design_rows * is_diseased)[..., : layout.sensitivity_term_count],
        (design_rows * ~is_diseased)[..., : layout.specificity_term_count],
    ]
    zero_rows = np.full_like(logit_rows, 2 * threshold_count)
    study_arrays = FactorArrays(
        counts_above=counts_above,
        counts_below=counts_below,
        diseased_counts=gap_counts[DISEASED],
        non_diseased_counts=gap_counts[NON_DISEASED],
        minuend_rows=np.concatenate([logit_rows, threshold_count + start_indices], axis=1),
        subtrahend_rows=np.concatenate([zero_rows, threshold_count + end_indices], axis=1),
        covariates=np.concatenate(covariates, axis=2),
        initial_logits=study_logits.reshape(score_counts.study_count, -1)[
            study_indices, logit_rows
        ],
    )
    factor_arrays = study_arrays.map_arrays(lambda array: np.concatenate([array, array[:1]]))
    for counts in factor_arrays.counts:
        counts[-1] = 0
    return factor_arrays


def _collect_logit_factors(score_counts: ScoreCounts) -> tuple[Floats, Floats, Ints, Ints]:
    """Extract four arrays of shape (studies, logit factors) from ``score_counts``.

    They are each factor's count above its threshold, count below it, row of ``logit_projection``
    and stratum index. Factors with no patients are omitted except as padding, because a stratum may
    have a single patient.
    """
    stratum_width = 2 * score_counts.threshold_count
    counts_above = score_counts.counts_above.reshape(score_counts.study_count, -1)
    counts_below = score_counts.counts_below.reshape(score_counts.study_count, -1)
    column_indices = _compact_columns(counts_above + counts_below > 0, width_multiple=stratum_width)
    factor_selection = np.arange(score_counts.study_count)[:, None], column_indices
    return (
        counts_above[factor_selection],
        counts_below[factor_selection],
        column_indices % stratum_width,
        column_indices // stratum_width,
    )


def _collect_gap_factors(score_counts: ScoreCounts) -> tuple[Floats, Ints, Ints]:
    """Return the patient counts and the start and end threshold indices of each gap and span.

    The counts, from ``score_counts``, have shape (2, studies, factors), with the diseased group
    first. Each array of indices has shape (studies, factors).
    """
    threshold_count, next_indices = score_counts.threshold_count, score_counts.next_reported_indices
    threshold_indices = np.arange(threshold_count)
    is_adjacent = next_indices == threshold_indices + 1
    gap_counts = (score_counts.counts_above * is_adjacent)[..., :-1].sum(axis=1).swapaxes(0, 1)
    gap_starts = np.broadcast_to(
        threshold_indices[:-1], (score_counts.study_count, threshold_count - 1)
    )
    is_span = (score_counts.counts_above > 0) & ~is_adjacent & (next_indices < threshold_count)
    if not is_span.any():
        return gap_counts, gap_starts, gap_starts + 1

    study_indices, _, group_indices, start_indices = np.nonzero(is_span)
    span_keys, span_indices = np.unique(
        start_indices * threshold_count + next_indices[is_span], return_inverse=True
    )
    span_counts = np.zeros((2, score_counts.study_count, len(span_keys)))
    np.add.at(
        span_counts,
        (group_indices, study_indices, span_indices),
        score_counts.counts_above[is_span],
    )
    column_indices = _compact_columns(span_counts.sum(axis=0) > 0, width_multiple=1)
    span_counts = np.take_along_axis(span_counts, column_indices[None], axis=2)
    span_starts, span_ends = np.divmod(span_keys[column_indices], threshold_count)
    return (
        np.concatenate([gap_counts, span_counts], axis=2),
        np.concatenate([gap_starts, span_starts], axis=1),
        np.concatenate([gap_starts + 1, span_ends], axis=1),
    )


def _compact_columns(is_selected: Bools, width_multiple: int) -> Ints:
    """Return each row's column indices where ``is_selected`` is True, in increasing order.

    Unselected indices pad the rows to a common width that is a multiple of ``width_multiple``.
    """
    padded_width = -(-is_selected.sum(axis=1).max() // width_multiple) * width_multiple
    return np.argsort(~is_selected, axis=1, kind="stable")[:, :padded_width]
