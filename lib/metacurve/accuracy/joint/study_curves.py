"""Reduce each study's counts to its deviations from the pooled curve, in location and in shape.

For one outcome, a patient is classified correctly at threshold k with probability
F(z_k + u + s₁ x_k + s₂ x_k² + s₃ x_k³), where z is the pooled linear predictor and x is z minus its
value at an anchor threshold. The counts between a study's thresholds are multinomial. The location
u, the slope s₁ and the curvature (s₂, s₃) assume nothing on the variation between studies.

Every array may have further leading axes, which the shapes below omit.
"""

from typing import NamedTuple

import numpy as np

from metacurve.accuracy.joint.curve_shape import TINY
from metacurve.numerics.arrays import Floats

ITERATION_COUNT = 5
MAX_STEP = 1.5
CURVATURE_STEP = 1e-3
MAX_LOGIT = 18.0
MIN_GAP = 1e-3
"""The minimum decrease in the predictor between thresholds, so that no cell has probability 0."""


class Link:
    """An increasing map between each outcome's linear predictor and its logit: here, the identity.

    The first axis of an argument indexes the outcomes.
    """

    def compute_logits(self, predictors: Floats) -> tuple[Floats, Floats]:
        """Compute the logits of ``predictors``, and their derivatives."""
        return predictors, np.ones_like(predictors)

    def compute_predictors(self, logits: Floats) -> Floats:
        """Compute the predictors of ``logits``."""
        return logits


class StudyCurves(NamedTuple):
    """The deviations of N studies from one outcome's pooled curve.

    Attributes
    ----------
    successes, totals : ndarray, shape (N,)
        The binomial counts at the anchor that have each study's score and information on u.
    shape_scores, shape_information : ndarray, shapes (N, 3) and (N, 3, 3)
        The efficient scores and information on s, at s = 0. Both are 0 for a single threshold.
    centers : ndarray, shape (3,)
        The constants whose subtraction makes the powers of x orthogonal to the pooled location.
    """

    successes: Floats
    totals: Floats
    shape_scores: Floats
    shape_information: Floats
    centers: Floats


def summarize_studies(
    successes: Floats,
    totals: Floats,
    predictors: Floats,
    anchors: Floats,
    link: Link,
    between_variance: Floats | float = 0.0,
) -> StudyCurves:
    """Estimate each study's location by Fisher scoring, and summarize its likelihood there.

    Parameters
    ----------
    successes, totals : ndarray, shape (N, strata, K)
        The numbers classified correctly and tested, in order of decreasing accuracy.
    predictors : ndarray, shape (N, strata, K)
        The pooled linear predictors. A threshold is ignored where its predictor is not finite.
    anchors : ndarray, shape (N,)
        Each study's pooled predictor at the threshold to which its binomial counts refer.
    link : Link
        The model's link.
    between_variance : float or ndarray, shape (1,)
        The variance of u between studies, which determines their weights in the pooled location.
    """
    cell_counts, predictors, fixed_probabilities = _build_cells(successes, totals, predictors)
    group_sizes, is_free = cell_counts.sum(axis=-1, keepdims=True), np.isnan(fixed_probabilities)

    def evaluate_curves(locations: Floats) -> tuple[Floats, Floats]:
        """Compute the cumulative probabilities at ``locations`` (N,), and their derivatives."""
        logits, derivatives = link.compute_logits(predictors + locations[..., None, None])
        probabilities = np.where(is_free, _compute_probabilities(logits), fixed_probabilities)
        return probabilities, probabilities * (1 - probabilities) * derivatives

    locations = np.zeros(anchors.shape)
    for _ in range(ITERATION_COUNT):
        probabilities, densities = evaluate_curves(locations)
        gradients, log_gradients = _differentiate_cells(probabilities, densities)
        score = np.einsum("...jc,...jc->...", log_gradients, cell_counts)
        information = np.einsum("...jc,...jc->...", log_gradients, group_sizes * gradients)
        locations += np.minimum(np.maximum(score / (information + TINY), -MAX_STEP), MAX_STEP)
    probabilities, densities = evaluate_curves(locations)
    curvature = (evaluate_curves(locations + CURVATURE_STEP)[1] - densities) / CURVATURE_STEP
    # The derivatives with respect to u and s come first. The last column of the information is
    # the covariance of each score with p″ / p, where p″ is a cell's second derivative in u.
    slope_terms = densities * compute_powers(predictors - anchors[..., None, None])
    gradients, log_gradients = _differentiate_cells(
        probabilities, np.concatenate([densities[None], slope_terms, curvature[None]])
    )
    scores = np.einsum("a...jc,...jc->...a", log_gradients[:-1], cell_counts)
    information = np.einsum("a...jc,b...jc->...ab", log_gradients[:-1], group_sizes * gradients)

    logits, derivatives = link.compute_logits(anchors + locations)
    probabilities = _compute_probabilities(logits)
    binomial_totals = information[..., 0, 0] / (
        probabilities * (1 - probabilities) * derivatives**2
    )
    binomial_successes = binomial_totals * probabilities + scores[..., 0] / derivatives
    location_information = information[..., 0, :1] + TINY
    study_centers = information[..., 1:, 0] / location_information
    efficient_information = (
        information[..., 1:, 1:] - study_centers[..., None] * information[..., :1, 1:]
    )
    # Estimating u biases the other scores in every study. The 1 in the denominator makes this
    # first-order correction vanish in a study with no information.
    score_bias = -efficient_information[..., -1] / (2 * location_information + 1)
    weights = 1 / (1 / location_information[..., 0] + between_variance)
    return StudyCurves(
        successes=binomial_successes.clip(0, binomial_totals),
        totals=binomial_totals,
        shape_scores=scores[..., 1:] - study_centers * scores[..., :1] - score_bias,
        shape_information=efficient_information[..., :-1],
        centers=np.vecmat(weights / weights.sum(axis=-1, keepdims=True), study_centers),
    )


def compute_powers(x: Floats) -> Floats:
    """Stack the powers of ``x`` from 1 to 3 on a new first axis."""
    return np.array([x, x * x, x * x * x])


def _build_cells(
    successes: Floats, totals: Floats, predictors: Floats
) -> tuple[Floats, Floats, Floats]:
    """Convert the first arguments of ``summarize_studies`` to C cells per stratum.

    Return the counts (N, strata, C), and the predictors and cumulative probabilities at the C + 1
    endpoints. A probability is NaN at a reported threshold, where it depends on the parameters.
    """
    is_reported = (totals > 0) & np.isfinite(predictors)
    group_sizes = (totals * is_reported).max(axis=-1, keepdims=True)
    # Each stratum's thresholds are packed to the left, between the two ends of the scale.
    report_counts = is_reported.sum(axis=-1, keepdims=True)
    endpoint_index = np.arange(report_counts.max() + 2)
    is_threshold = (endpoint_index > 0) & (endpoint_index <= report_counts)
    fixed_probabilities = np.where(is_threshold, np.nan, endpoint_index == 0)
    proportions, packed_predictors = fixed_probabilities.copy(), np.full(is_threshold.shape, np.inf)
    proportions[is_threshold] = successes[is_reported] / totals[is_reported]
    packed_predictors[is_threshold] = predictors[is_reported]
    gap_sums = MIN_GAP * endpoint_index
    packed_predictors = np.minimum.accumulate(packed_predictors + gap_sums, axis=-1) - gap_sums
    return (
        group_sizes * _difference_cells(np.minimum.accumulate(proportions, axis=-1)),
        np.where(is_threshold, packed_predictors, 0),
        fixed_probabilities,
    )


def _compute_probabilities(logits: Floats) -> Floats:
    return 1 / (1 + np.exp(-np.minimum(np.maximum(logits, -MAX_LOGIT), MAX_LOGIT)))


def _differentiate_cells(probabilities: Floats, derivatives: Floats) -> tuple[Floats, Floats]:
    """Compute the derivatives of the cells' probabilities, and of their logarithms.

    ``derivatives`` are those of the cumulative ``probabilities``.
    """
    gradients, cell_probabilities = _difference_cells(derivatives), _difference_cells(probabilities)
    return gradients, gradients / np.where(cell_probabilities > 0, cell_probabilities, np.inf)


def _difference_cells(cumulative_values: Floats) -> Floats:
    return cumulative_values[..., :-1] - cumulative_values[..., 1:]
