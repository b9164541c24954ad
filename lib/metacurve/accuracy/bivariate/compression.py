"""Replace the many strata of a continuous patient-level covariate by a Gaussian quadrature rule.

A study's conditional log-likelihood is Σ yη − Σ n log(1 + exp η) over its strata, where η is linear
in the covariate x. The first sum depends only on Σy and Σyx. The second is the integral of a smooth
function over the study's distribution of x, for which a rule with m nodes is exact to degree
2m − 1. So m artificial strata have nearly the same likelihood, although their successes may be
outside [0, totals]. Shapes use P problems, N studies, S strata and T terms.
"""

import numpy as np
from scipy import special

from metacurve.accuracy.bivariate.study_counts import OutcomeCounts
from metacurve.numerics.arrays import Floats

NODE_COUNTS = (4, 6, 10, 16, 24)
MIN_STRATA_PER_NODE = 4
MAX_LOGLIK_ERROR = 1e-3
"""The maximum sum over a problem's studies of the absolute error in the log-likelihood."""
PILOT_ITERATION_COUNT = 12
PSEUDO_COUNT = 1e-3
"""The successes and failures added to each study, which keep its pilot intercept finite."""
TINY = 1e-300


def compress_arms(
    successes: Floats, totals: Floats, design: Floats, arm_count: int
) -> tuple[Floats, Floats, Floats] | None:
    """Apply ``compress_strata`` to both outcomes of each of a study's ``arm_count`` arms.

    ``successes`` and ``totals`` have shape (P, N, S, 2), and ``design`` (N, S, T), with the strata
    in order of arm. Return the same three arrays with fewer strata and an axis P on ``design``, or
    ``None`` unless both outcomes can be compressed.
    """
    problem_count, study_count = totals.shape[:2]
    arm_shape = problem_count, study_count * arm_count, design.shape[1] // arm_count
    outcome_arrays = []
    for outcome, is_outcome in enumerate(np.eye(2)):
        counts = compress_strata(
            successes[..., outcome].reshape(arm_shape),
            totals[..., outcome].reshape(arm_shape),
            design.reshape(*arm_shape[1:], design.shape[2]),
        )
        if counts is None:
            return None
        outcome_arrays.append(
            (
                counts.successes[..., None] * is_outcome,
                counts.totals[..., None] * is_outcome,
                counts.design,
            )
        )
    successes, totals, design = (
        np.concatenate(pair, axis=2).reshape(problem_count, study_count, -1, pair[0].shape[-1])
        for pair in zip(*outcome_arrays, strict=True)
    )
    return successes, totals, design


def compress_strata(successes: Floats, totals: Floats, design: Floats) -> OutcomeCounts | None:
    """Compress one outcome's (P, N, S) ``successes`` and ``totals``, and the (N, S, T) ``design``.

    The rule is the smallest of ``NODE_COUNTS`` whose error is within ``MAX_LOGLIK_ERROR`` at a
    slope one standard error beyond a pilot estimate. Return ``None`` if there is no such rule with
    ``MIN_STRATA_PER_NODE``, or unless exactly one term varies within studies.
    """
    node_counts = [count for count in NODE_COUNTS if count * MIN_STRATA_PER_NODE <= design.shape[1]]
    if not node_counts:
        return None
    has_data = totals.any(axis=0)
    study_rows = design[np.arange(len(design)), has_data.argmax(axis=1)]
    offsets = (design - study_rows[:, None]) * has_data[..., None]
    is_varying = offsets.any(axis=(0, 1))
    if is_varying.sum() != 1:
        return None
    # Strata without data are omitted. Patient rows have the same totals at every threshold.
    order = np.argsort(~has_data, axis=1, stable=True)[:, : has_data.sum(axis=1).max()]
    x = np.take_along_axis(offsets[..., is_varying.argmax()], order, axis=1)
    successes, totals = (np.take_along_axis(array, order[None], 2) for array in (successes, totals))
    totals = totals[:1] if (totals == totals[0]).all() else totals
    sizes = totals.sum(axis=2, keepdims=True) + TINY
    means = np.vecdot(totals, x)[..., None] / sizes
    x = x - means
    proportions = successes.sum(axis=2, keepdims=True) / sizes
    linear_slopes = np.vecdot(successes, x) / (np.vecdot(totals, x * x) + 1e-12)

    for node_count in node_counts:
        nodes, weights = compute_gaussian_rule(x, totals / sizes, node_count)
        node_totals = weights * sizes
        node_successes = node_totals * (proportions + linear_slopes[..., None] * nodes)
        intercepts, slopes = _fit_pilot_model(node_successes, node_totals, nodes)
        if np.isnan(slopes).any():
            continue
        errors = np.vecdot(totals, np.logaddexp(0, intercepts + slopes * x))
        errors -= np.vecdot(node_totals, np.logaddexp(0, intercepts + slopes * nodes))
        if (np.abs(errors).sum(axis=1) <= MAX_LOGLIK_ERROR).all():
            node_design = study_rows[:, None] + (means + nodes)[..., None] * is_varying
            return OutcomeCounts(
                node_successes,
                np.broadcast_to(node_totals, node_successes.shape),
                np.broadcast_to(node_design, (*node_successes.shape, len(is_varying))),
            )
    return None


def compute_gaussian_rule(
    x: Floats, probabilities: Floats, node_count: int
) -> tuple[Floats, Floats]:
    """Compute the nodes and weights (..., ``node_count``) for discrete distributions (..., S).

    Lanczos' recurrence gives the Jacobi matrix, whose eigensystem is the rule (Golub–Welsch). If
    fewer than ``node_count`` values of ``x`` have positive ``probabilities``, the rule is exact and
    its remaining weights are 0.
    """
    vector, residual_term = np.sqrt(probabilities), np.zeros(())
    min_norm = 1e-7 * np.sqrt(np.vecdot(probabilities, x * x))
    jacobi_matrix = np.zeros((*x.shape[:-1], node_count + 1, node_count))
    for index in range(node_count):
        residual = x * vector - residual_term
        jacobi_matrix[..., index, index] = diagonal = np.vecdot(residual, vector)
        residual -= diagonal[..., None] * vector
        norm = np.sqrt(np.vecdot(residual, residual))
        jacobi_matrix[..., index + 1, index] = norm = norm * (norm > min_norm)
        residual_term = norm[..., None] * vector
        vector = residual / np.where(norm > 0, norm, np.inf)[..., None]
    nodes, eigenvectors = np.linalg.eigh(jacobi_matrix[..., :-1, :])
    return nodes, eigenvectors[..., 0, :] ** 2 * probabilities.any(axis=-1, keepdims=True)


def _fit_pilot_model(successes: Floats, totals: Floats, x: Floats) -> tuple[Floats, Floats]:
    """Fit a logistic regression on ``x`` with fixed study intercepts, by damped Newton steps.

    Return the intercepts (P, N, 1), and the slopes (P, 1, 1) after their magnitudes are increased
    by one standard error. A slope that did not converge is NaN, so its rule is rejected.
    """
    sizes = totals.sum(axis=2, keepdims=True) + TINY
    # Larger pseudo-counts would shrink the slope where errors are rare.
    pseudo_counts = PSEUDO_COUNT * totals / sizes
    successes, totals = successes + pseudo_counts, totals + 2 * pseudo_counts
    intercepts = special.logit(
        (successes.sum(axis=2, keepdims=True) + 1e-9) / (totals.sum(axis=2, keepdims=True) + 2e-9)
    )
    slopes = np.zeros((len(successes), 1, 1))
    for _ in range(PILOT_ITERATION_COUNT):
        probabilities = special.expit(intercepts + slopes * x)
        residuals = successes - totals * probabilities
        weights = totals * probabilities * (1 - probabilities)
        weight_sums = weights.sum(axis=2, keepdims=True) + 1e-9
        centers = np.vecdot(weights, x)[..., None] / weight_sums
        information = (weights * (x - centers) ** 2).sum(axis=(1, 2), keepdims=True) + 1e-9
        step = (residuals * (x - centers)).sum(axis=(1, 2), keepdims=True) / information
        slopes = slopes + step
        intercept_steps = residuals.sum(axis=2, keepdims=True) / weight_sums - centers * step
        intercepts += intercept_steps.clip(-2, 2)
    se = information**-0.5
    return intercepts, np.where(np.abs(step) < 0.1 * se, slopes + np.copysign(se, slopes), np.nan)
