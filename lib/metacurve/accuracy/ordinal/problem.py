"""The maximization problem of one data set: its parameter layout, factors and starting values."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from metacurve.accuracy.options import ActsOn
from metacurve.accuracy.ordinal.estimates import Estimate
from metacurve.accuracy.ordinal.factor_arrays import FactorArrays, build_factor_arrays
from metacurve.accuracy.ordinal.initialization import compute_initial_values
from metacurve.accuracy.ordinal.parameters import INTERCEPT, MIN_GAP, ParameterLayout
from metacurve.accuracy.ordinal.scores import ScoreCounts, tabulate_scores
from metacurve.accuracy.ordinal.validation import require_overlap, require_supported_dimensions
from metacurve.numerics.arrays import Floats


@dataclass(frozen=True)
class Problem:
    """The maximization problem of one data set.

    Attributes
    ----------
    layout : ParameterLayout
        The model's dimensions and parameter indices.
    scores : ScoreCounts
        The patient counts by test score.
    factor_arrays : FactorArrays
        The factors of each study.
    start : ndarray, shape (Q,)
        The initial working parameters.
    variance_scale : float
        Approximately the minimum σ_δ² that one study can detect.
    """

    layout: ParameterLayout
    scores: ScoreCounts
    factor_arrays: FactorArrays
    start: Floats
    variance_scale: float

    def replace_start(self, start: Floats, *, sd_threshold: float | None = None) -> Self:
        """Return a copy that starts at ``start``, with σ_δ set to ``sd_threshold`` if given."""
        if sd_threshold is not None:
            start = start.copy()
            working_variance = np.log1p(sd_threshold**2 / self.variance_scale)
            start[self.layout.threshold_variance_index] = working_variance
        return replace(self, start=start)

    def apply_warm_start(self, full_estimate: Estimate) -> Self:
        """Return a copy that starts at ``full_estimate``, the fit to a superset of the data.

        The problem is returned unchanged if that fit did not converge, or has no parameter for one
        of the problem's thresholds.
        """
        threshold_indices = full_estimate.scores.threshold_indices[
            self.scores.representative_indices
        ]
        if not full_estimate.converged or (threshold_indices < 0).any():
            return self
        xi = full_estimate.xi[threshold_indices]
        working_parameters = full_estimate.working_parameters
        log_gaps = np.log(np.maximum(-np.diff(xi), MIN_GAP))
        remaining_parameters = working_parameters[full_estimate.layout.effect_slice.start :]
        start = np.r_[
            working_parameters[INTERCEPT], xi[len(xi) // 2], log_gaps, remaining_parameters
        ]
        return self.replace_start(start, sd_threshold=full_estimate.sd_threshold)


def build_problem(
    positives: Floats,
    totals: Floats,
    design: Floats | None = None,
    acts_on: ActsOn = "both",
    random_slope: bool = False,
) -> Problem:
    """Validate the counts of one data set, and compute its factors and starting values.

    Parameters
    ----------
    positives, totals : ndarray, shape (studies, strata, 2, thresholds)
        The number of positive results and the number tested, the diseased group first.
    design : ndarray, shape (studies, strata, terms), optional
        The covariate terms.
    acts_on, random_slope
        As for :func:`fit_ordinal`.

    Returns
    -------
    Problem

    Raises
    ------
    DataError
        If the ordinal model has no estimate for these data.
    """
    require_supported_dimensions(totals)
    score_counts = tabulate_scores(positives, totals)
    require_overlap(score_counts)
    if design is None:
        design = np.zeros((*totals.shape[:2], 0))
    term_count = design.shape[-1]
    layout = ParameterLayout(
        threshold_count=score_counts.threshold_count,
        sensitivity_term_count=0 if acts_on == "specificity" else term_count,
        specificity_term_count=0 if acts_on == "sensitivity" else term_count,
        has_random_slope=random_slope,
    )
    initial_values = compute_initial_values(layout, score_counts)
    factor_arrays = build_factor_arrays(
        layout, score_counts, design[score_counts.is_included], initial_values.study_logits
    )
    return Problem(
        layout,
        score_counts,
        factor_arrays,
        initial_values.working_parameters,
        initial_values.variance_scale,
    )
