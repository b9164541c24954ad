"""Posterior quantiles of one outcome's logits, by deterministic integration.

Each outcome of the bivariate model is marginally a random-intercept logistic model. Its SD is
integrated on a grid. Given the SD, a level's logit is integrated along the line of the other
coefficients' conditional modes, which is exact without covariates or with one categorical
study-level covariate. Shapes use M pairs of a problem and an SD, and J SDs.
"""

from collections.abc import Iterator
from functools import cache
from itertools import starmap
from typing import NamedTuple

import numpy as np
from scipy import special

from metacurve.accuracy.bivariate.likelihood import (
    Derivatives,
    compute_odds,
    get_quadrature_rule,
    sum_rows,
)
from metacurve.accuracy.bivariate.mode_search import NewtonStep, search_mode
from metacurve.accuracy.bivariate.optimization import MAX_SD
from metacurve.accuracy.bivariate.study_counts import OutcomeCounts, compute_empirical_logits
from metacurve.accuracy.posterior_summary import QUANTILE_PROBABILITIES
from metacurve.numerics.arrays import Floats, Ints
from metacurve.numerics.batching import CACHE_CHUNK_SIZE, iterate_chunks
from metacurve.numerics.optimize import maximize

LOGIT_PRIOR_SD = 5.0
SD_PRIOR_SCALE = 1.0
"""The scale of the between-study SD's half-Cauchy prior, which is truncated at ``MAX_SD``."""

SD_NODE_COUNT = 20
SD_GRID_SCALE = 0.2
"""The SD below which the grid is nearly uniform. Above it, the grid is nearly geometric."""

EFFECT_NODE_COUNT = 11
EFFECT_MODE_TOLERANCE = 0.15
"""The squared distance from a study effect's mode, in posterior SDs, at which its search stops."""
COEFFICIENT_TOLERANCE = 0.01
"""The predicted increase in the log posterior below which one more Newton step finds the mode."""

LINE_NODES = (-8.0, -3.6, -1.9, -0.7, 0.7, 1.9, 3.6, 8.0)
"""The distances from the mode, in standard errors, at which the log posterior is evaluated."""
LINE_CELL_COUNT = 48

MAX_NORMAL_SE = 0.2
"""The standard error at an SD of 0 below which a logit's conditional posterior is nearly normal.

It corresponds to 25 misclassified patients, and to an error of at most 0.04 in a limit's logit.
"""


def compute_marginal_quantiles(
    counts: OutcomeCounts, level_design: Floats, *, has_many_strata: bool = False
) -> Floats:
    """Compute the quantiles of the logits at the rows of ``level_design`` (L, T).

    The coefficients have independent normal priors with mean 0 and ``LOGIT_PRIOR_SD``. The result
    has shape (P, L, 2, 5): the pooled logit and then a new study's, at ``QUANTILE_PROBABILITIES``.
    With ``has_many_strata``, a conditional posterior within ``MAX_NORMAL_SE`` is treated as normal.
    """
    problem_count = len(counts.totals)
    sd_nodes, log_prior_masses = _get_sd_grid()
    problem_indices = np.arange(problem_count).repeat(SD_NODE_COUNT)
    sds = np.tile(sd_nodes, problem_count)
    optimum = maximize(
        lambda x, rows: _differentiate_log_posterior(counts, problem_indices[rows], sds[rows], x),
        _compute_initial_coefficients(counts, sd_nodes),
        tolerance=COEFFICIENT_TOLERANCE,
        noise=0.1,
        radius=3,
        max_iterations=30,
    )
    covariance = np.linalg.inv(-optimum.hessian)
    newton_step = np.matvec(covariance, optimum.gradient)
    mode = optimum.x + newton_step
    log_maximum = optimum.value + np.vecdot(newton_step, optimum.gradient) / 2
    log_masses = log_maximum + np.linalg.slogdet(covariance).logabsdet / 2
    sd_masses = special.softmax(log_masses.reshape(-1, SD_NODE_COUNT) + log_prior_masses, axis=1)

    line_nodes = np.array(LINE_NODES)
    level_quantiles = []
    for level_row in level_design:
        se = np.sqrt(covariance @ level_row @ level_row)
        # The normal approximation is kept for an SD with negligible posterior mass, and where it
        # is accurate and the alternative is slow.
        needs_line = sd_masses > 1e-4
        if has_many_strata:
            needs_line &= se[::SD_NODE_COUNT, None] > MAX_NORMAL_SE
        deviance_ratios = np.ones((len(sds), len(line_nodes)))
        if (rows := np.flatnonzero(needs_line)).size:
            directions = covariance[rows] @ level_row / se[rows, None]
            line_points = mode[rows, None] + line_nodes[:, None] * directions[:, None]
            line_rows = rows.repeat(len(line_nodes))
            line_values = _compute_log_posterior(
                counts,
                problem_indices[line_rows],
                sds[line_rows],
                line_points.reshape(len(line_rows), -1),
            ).reshape(len(rows), -1)
            deviance_ratios[rows] = 2 * (log_maximum[rows, None] - line_values) / line_nodes**2
        level_quantiles.append(
            _integrate_lines(mode @ level_row, se, deviance_ratios, sds, sd_masses)
        )
    return np.stack(level_quantiles, axis=1)


@cache
def _get_sd_grid() -> tuple[Floats, Floats]:
    """Return the (J,) nodes of a midpoint rule for the SD, and their log prior masses."""
    fractions = (np.arange(SD_NODE_COUNT) + 0.5) / SD_NODE_COUNT
    sds = SD_GRID_SCALE * np.sinh(fractions * np.arcsinh(MAX_SD / SD_GRID_SCALE))
    return sds, np.log(np.hypot(sds, SD_GRID_SCALE) / (SD_PRIOR_SCALE**2 + sds**2))


def _compute_initial_coefficients(counts: OutcomeCounts, sd_nodes: Floats) -> Floats:
    """Regress the empirical logits on the design at each of ``sd_nodes``, with shape (M, T)."""
    logits, precision = compute_empirical_logits(counts.successes, counts.totals)
    study_weights = 1 / (1 + sd_nodes[:, None] ** 2 * precision.sum(axis=2)[:, None])
    weighted_design = (counts.design * precision[..., None]).mT
    information = np.einsum("pjn,pnab->pjab", study_weights, weighted_design @ counts.design)
    information += np.eye(counts.design.shape[-1]) / LOGIT_PRIOR_SD**2
    score = study_weights @ np.matvec(weighted_design, logits)
    return np.linalg.solve(information, score[..., None]).reshape(-1, score.shape[-1])


class _EffectPosterior(NamedTuple):
    """The posterior of M × N study effects on G nodes.

    Attributes
    ----------
    log_posterior : ndarray, shape (M,)
        The log posterior of the coefficients, after integration over the study effects.
    z, weights : ndarray, shape (G, M, N)
        The standardized effects, and their unnormalized posterior probabilities.
    normalizer : ndarray, shape (M, N)
        The sum of ``weights``.
    denominators : ndarray, shape (S, G, M, N)
        One plus the conditional odds that a patient is classified correctly.
    """

    log_posterior: Floats
    z: Floats
    weights: Floats
    normalizer: Floats
    denominators: Floats


def _iterate_chunks(
    counts: OutcomeCounts, problem_indices: Ints, sds: Floats, coefficients: Floats
) -> Iterator[tuple[OutcomeCounts, Floats, Floats]]:
    """Yield chunks of ``counts`` at ``problem_indices``, ``sds`` (M, 1) and ``coefficients``."""
    item_size = counts.totals[0].size * EFFECT_NODE_COUNT
    for chunk in iterate_chunks(len(sds), item_size, CACHE_CHUNK_SIZE):
        arrays = [array[problem_indices[chunk]] for array in vars(counts).values()]
        yield OutcomeCounts(*arrays), sds[chunk, None], coefficients[chunk]


def _compute_log_posterior(
    counts: OutcomeCounts, problem_indices: Ints, sds: Floats, coefficients: Floats
) -> Floats:
    """Compute the (M,) log posteriors of (M, T) ``coefficients``.

    Each row is conditional on its value in ``sds``, and uses the counts at ``problem_indices``.
    """
    chunks = _iterate_chunks(counts, problem_indices, sds, coefficients)
    return np.concatenate([_integrate_study_effects(*chunk).log_posterior for chunk in chunks])


def _differentiate_log_posterior(
    counts: OutcomeCounts, problem_indices: Ints, sds: Floats, coefficients: Floats
) -> Derivatives:
    """Compute the result of ``_compute_log_posterior``, with its gradients and Hessians."""
    chunks = _iterate_chunks(counts, problem_indices, sds, coefficients)
    values, gradients, hessians = zip(*starmap(_compute_derivatives, chunks), strict=True)
    return np.concatenate(values), np.concatenate(gradients), np.concatenate(hessians)


def _integrate_study_effects(
    counts: OutcomeCounts, sds: Floats, coefficients: Floats
) -> _EffectPosterior:
    """Integrate M likelihoods over the study effects, given ``coefficients`` and (M, 1) ``sds``."""
    fixed_logits = np.einsum("mnst,mt->smn", counts.design, coefficients, order="C")
    successes, totals = (
        array.transpose(2, 0, 1).copy() for array in (counts.successes, counts.totals)
    )
    mode, curvature = _find_effect_modes(fixed_logits, successes, totals, sds)
    nodes, log_weights = get_quadrature_rule(EFFECT_NODE_COUNT)
    scale = 1 / np.sqrt(curvature)
    z = mode + nodes[..., None] * scale
    # The odds factorize, so there is one exponential per stratum and one per node.
    effects = sds * z
    denominators = compute_odds(fixed_logits)[:, None] * compute_odds(effects)
    denominators += 1
    log_integrand = effects * sum_rows(successes) - 0.5 * z * z + log_weights[..., None]
    log_integrand -= np.einsum("sgmn,smn->gmn", np.log(denominators), totals)
    log_maximum = log_integrand.max(axis=0)
    log_integrand -= log_maximum
    weights = np.exp(log_integrand, out=log_integrand)
    normalizer = weights.sum(axis=0)
    logliks = log_maximum + np.log(normalizer * scale) + sum_rows(successes * fixed_logits)
    log_prior = -np.vecdot(coefficients, coefficients) / (2 * LOGIT_PRIOR_SD**2)
    return _EffectPosterior(logliks.sum(axis=1) + log_prior, z, weights, normalizer, denominators)


def _compute_derivatives(counts: OutcomeCounts, sds: Floats, coefficients: Floats) -> Derivatives:
    """Compute M log posteriors, their gradients and Hessians, given (M, 1) ``sds``."""
    log_posterior, z, weights, normalizer, denominators = _integrate_study_effects(
        counts, sds, coefficients
    )
    weights /= normalizer
    failure_probabilities = 1 / denominators
    mean_probabilities = np.einsum("sgmn,gmn->mns", failure_probabilities, weights)
    residual = counts.successes - counts.totals * (1 - mean_probabilities)
    failure_probabilities *= 1 - failure_probabilities
    information = counts.totals * np.einsum("sgmn,gmn->mns", failure_probabilities, weights)

    # Louis' identity cancels catastrophically in a large study. By parts, the information on a
    # study's mean logit is (1 − Var z) / SD², and contrasts within the study keep their own.
    weights *= z
    z_variance = (weights * z).sum(axis=0) - weights.sum(axis=0) ** 2
    mean_information = np.maximum(1 - z_variance, 0) / sds**2
    mean_rows = np.einsum("mns,mnst->mnt", information, counts.design)
    mean_rows /= np.maximum(information.sum(axis=2, keepdims=True), 1e-300)
    deviations = (counts.design - mean_rows[:, :, None]) * np.sqrt(information)[..., None]
    deviations = deviations.reshape(len(sds), -1, coefficients.shape[1])
    prior_precision = LOGIT_PRIOR_SD**-2
    return (
        log_posterior,
        np.einsum("mns,mnst->mt", residual, counts.design) - prior_precision * coefficients,
        -(mean_rows.mT * mean_information[:, None]) @ mean_rows
        - deviations.mT @ deviations
        - prior_precision * np.eye(coefficients.shape[1]),
    )


def _find_effect_modes(
    fixed_logits: Floats, successes: Floats, totals: Floats, sds: Floats
) -> tuple[Floats, Floats]:
    """Find the (M, N) modes of the standardized study effects, and the curvatures there.

    The first three arguments have shape (S, M, N), and ``sds`` has shape (M, 1).
    """
    empirical_logits, precision = compute_empirical_logits(successes, totals)
    z = sds * sum_rows(precision * (empirical_logits - fixed_logits))
    variances, odds, failures = sds**2, compute_odds(fixed_logits), sum_rows(totals - successes)
    z /= 1 + variances * sum_rows(precision)
    # The mode is between 0 and the gradient at 0, which corrects the start at a zero cell.
    gradient = sds * (sum_rows(totals / (1 + odds)) - failures)
    z = np.minimum(np.maximum(z, np.minimum(gradient, 0)), np.maximum(gradient, 0))

    def compute_step(z: Floats) -> NewtonStep[Floats]:
        denominators = 1 + odds * compute_odds(sds * z)
        expected_failures = totals / denominators
        curvature = 1 + variances * sum_rows(expected_failures - expected_failures / denominators)
        step = (sds * (sum_rows(expected_failures) - failures) - z) / curvature
        return NewtonStep(step, step * step * curvature, curvature)

    return search_mode(
        z, compute_step, lambda step: sds * np.abs(step), tolerance=EFFECT_MODE_TOLERANCE
    )


@cache
def _get_line_grid() -> tuple[Floats, Floats, Floats]:
    """Return a line's cell edges and midpoints, and the interpolation matrix from ``LINE_NODES``.

    The interpolated function must be 0 at the mode.
    """
    edges = 2 * np.sinh(np.linspace(-1, 1, LINE_CELL_COUNT + 1) * np.arcsinh(LINE_NODES[-1] / 2))
    midpoints, mode_index = (edges[1:] + edges[:-1]) / 2, len(LINE_NODES) // 2
    knots = np.insert(LINE_NODES, mode_index, 0)
    basis = np.delete(np.eye(len(knots)), mode_index, axis=0)
    return edges, midpoints, np.array([np.interp(midpoints, knots, row) for row in basis])


def _integrate_lines(
    modes: Floats, se: Floats, deviance_ratios: Floats, sds: Floats, sd_masses: Floats
) -> Floats:
    """Mix the conditional posteriors of one logit over ``sds``, and return (P, 2, 5) quantiles.

    ``modes`` and ``se`` (M,) define the normal approximations, whose mixture weights are
    ``sd_masses`` (P, J). ``deviance_ratios`` is the exact deviance at each of ``LINE_NODES``,
    relative to that of the approximation. Its logarithm is nearly linear between the nodes.
    """
    edges, midpoints, interpolation_matrix = _get_line_grid()
    ratios = np.exp(np.log(np.maximum(deviance_ratios, 1e-2)) @ interpolation_matrix)
    cell_masses = np.exp(-ratios * midpoints**2 / 2) * np.diff(edges)
    cumulative_masses = np.cumulative_sum(cell_masses, axis=1, include_initial=True)
    probabilities = cumulative_masses / cumulative_masses[:, -1:]
    offsets = se[:, None] * edges
    medians = _interpolate_rows(probabilities, offsets, np.array([0.5]))

    # A new study's quantile adds the two distances from the median in quadrature.
    normal_scores = special.ndtri(probabilities.clip(1e-12, 1 - 1e-12))
    distances = offsets - medians
    new_study_offsets = medians + np.copysign(
        np.sqrt(distances**2 + (sds[:, None] * normal_scores) ** 2), distances
    )
    cell_masses = cell_masses.reshape(*sd_masses.shape, -1) * sd_masses[..., None]
    target_edges = modes[:, None] + np.array([offsets, new_study_offsets])
    target_edges = target_edges.reshape(2, *sd_masses.shape, -1)
    return _compute_mixture_quantiles(target_edges, cell_masses).swapaxes(0, 1)


def _compute_mixture_quantiles(edges: Floats, cell_masses: Floats) -> Floats:
    """Compute (2, P, 5) quantiles of the sum of J histograms, each with increasing ``edges``.

    ``cell_masses`` has shape (P, J, cells). ``edges`` has one more column, and an axis of targets.
    """
    densities = cell_masses / (edges[..., 1:] - edges[..., :-1])
    density_jumps = np.zeros(edges.shape)
    density_jumps[..., :-1] = densities
    density_jumps[..., 1:] -= densities
    rows = edges.reshape(2 * len(cell_masses), -1)
    sort_indices = rows.argsort(axis=1) + np.arange(0, rows.size, rows.shape[1])[:, None]
    rows, densities = edges.take(sort_indices), density_jumps.take(sort_indices).cumsum(axis=1)
    masses = np.zeros(rows.shape)
    (densities[:, :-1] * (rows[:, 1:] - rows[:, :-1])).cumsum(axis=1, out=masses[:, 1:])
    quantiles = _interpolate_rows(masses / masses[:, -1:], rows, np.array(QUANTILE_PROBABILITIES))
    return quantiles.reshape(2, len(cell_masses), -1)


def _interpolate_rows(x: Floats, y: Floats, queries: Floats) -> Floats:
    """Interpolate each row of ``y`` at ``queries``, which are inside its non-decreasing ``x``."""
    indices = (x[:, None] >= queries[:, None]).argmax(axis=2)
    indices += np.arange(0, x.size, x.shape[1])[:, None]
    x0, y0 = x.take(indices - 1), y.take(indices - 1)
    return y0 + (queries - x0) / (x.take(indices) - x0) * (y.take(indices) - y0)
