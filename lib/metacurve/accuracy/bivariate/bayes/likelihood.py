"""Each study's log-likelihood at many parameter draws, without derivatives."""

import numpy as np

from metacurve.accuracy.bivariate.likelihood import (
    build_adaptive_grid,
    compute_binomial_terms,
    get_quadrature_rule,
    integrate_study_effects,
    multiply_vectors,
)
from metacurve.accuracy.bivariate.model import ModelSpecification
from metacurve.accuracy.bivariate.nested.arms import ArmCounts
from metacurve.accuracy.bivariate.nested.posterior import LinearPredictor, find_mode
from metacurve.accuracy.bivariate.problems import LAPLACE_NODE_COUNT, ProblemBatch
from metacurve.numerics.arrays import Floats
from metacurve.numerics.batching import CACHE_CHUNK_SIZE, iterate_chunks

NODE_COUNT = 7
COARSE_NODE_COUNTS = (3, 4, 5)
MAX_LOGLIK_ERROR = 0.02
"""The range of a coarse rule's error over the posterior, which moves a limit by under 0.01 SD."""
NESTED_NODE_COUNT = 5
"""The quadrature nodes per study effect and per arm effect in a nested model."""
CHUNK_SIZE = 2 * CACHE_CHUNK_SIZE
"""The element count of a chunk's grid, which is usually in single precision."""


def select_node_count(model: ModelSpecification, problem: ProblemBatch, x: Floats) -> int | None:
    """Select the first of ``COARSE_NODE_COUNTS`` that is accurate at the (R, Q) points ``x``.

    Its log-likelihood must equal that of the default rule to within ``MAX_LOGLIK_ERROR``, apart
    from a constant. Otherwise the result is ``None``.
    """
    if model.arm_layout or model.integration == "laplace":
        return None
    logliks = compute_study_logliks(model, problem, x).sum(axis=1)
    for node_count in COARSE_NODE_COUNTS:
        errors = compute_study_logliks(model, problem, x, node_count).sum(axis=1) - logliks
        if np.ptp(errors) < MAX_LOGLIK_ERROR:
            return node_count
    return None


def compute_study_logliks(
    model: ModelSpecification, problem: ProblemBatch, x: Floats, node_count: int | None = None
) -> Floats:
    """Compute the (R, U) log-likelihoods of the studies of ``problem`` at (R, Q) draws ``x``.

    ``node_count`` replaces the default number of quadrature nodes per dimension.
    """
    node_count = node_count or (NESTED_NODE_COUNT if model.arm_layout else NODE_COUNT)
    studies, study_count = problem.studies, len(problem.group_indices)
    tolerance = 1e-2
    if model.integration == "laplace":
        node_count, tolerance = LAPLACE_NODE_COUNT, 1e-8
    else:
        studies = studies.reduce_precision()
    x = x.astype(studies.totals.dtype)
    item_size = studies.totals[:, 0].size * node_count**2
    logliks, tiled_studies = np.empty((len(x), study_count)), studies
    for chunk in iterate_chunks(len(x), item_size, CHUNK_SIZE):
        draw_count = chunk.stop - chunk.start
        if tiled_studies.totals.shape[-1] != draw_count * study_count:
            tiled_studies = studies.select_studies(np.tile(np.arange(study_count), draw_count))
        parameters = (
            problem.gather_parameters(x[chunk]).swapaxes(0, 1).reshape(-1, draw_count * study_count)
        )
        if model.arm_layout:
            arms = ArmCounts.from_studies(tiled_studies, model.arm_layout.is_present.shape[1])
            predictor = LinearPredictor.from_parameters(arms, parameters)
            values = _integrate_nested_effects(predictor, node_count, tolerance)
        else:
            values = integrate_study_effects(
                tiled_studies, parameters, node_count, tolerance=tolerance
            ).loglik
        logliks[chunk] = values.reshape(draw_count, study_count)
    return logliks


def _integrate_nested_effects(
    predictor: LinearPredictor, node_count: int, tolerance: float
) -> Floats:
    """Compute the (U,) log-likelihoods by nested quadrature, with modes within ``tolerance``."""
    arms, cholesky = predictor.arms, predictor.cholesky
    z_mode, e_mode, curvature = find_mode(predictor, tolerance=tolerance)
    nodes, log_weights = get_quadrature_rule(node_count, cholesky.dtype)
    z1, z2_centers, z2_offsets, grid_determinant = build_adaptive_grid(
        z_mode, curvature.schur_complement, nodes
    )
    z2 = z2_centers[:, None] + z2_offsets
    modal_effects = multiply_vectors(cholesky, z_mode)
    grid_effects = cholesky[0, 0] * z1[:, None], cholesky[1, 0] * z1[:, None] + cholesky[1, 1] * z2
    log_integrand = (log_weights - z1 * z1 / 2)[:, None] + log_weights - z2 * z2 / 2
    for outcome, study_effects in enumerate(grid_effects):
        effect_changes = arms.repeat_by_arm(study_effects - modal_effects[outcome])
        conditional_sd = curvature.diagonal[outcome] ** -0.5
        e = e_mode[outcome] + nodes * conditional_sd
        e = e[:, None, None] - curvature.shrinkage[outcome] * effect_changes
        offsets = arms.repeat_by_arm(study_effects) + predictor.tau[outcome] * e
        index = np.s_[:, outcome, None, None, None]
        log_densities = compute_binomial_terms(
            predictor.fixed_logits[index] + offsets, arms.successes[index], arms.totals[index]
        )[0]
        log_densities += (log_weights + np.log(conditional_sd))[:, None, None] - e * e / 2
        log_integrand += arms.sum_by_study(_sum_exponentials(log_densities))
    log_integrand = log_integrand.reshape(node_count**2, -1)
    return _sum_exponentials(log_integrand) + np.log(grid_determinant)


def _sum_exponentials(log_values: Floats) -> Floats:
    """Compute the log-sum-exp over axis 0, several times as fast as SciPy's general function."""
    if len(log_values) == 1:
        return log_values[0]
    log_maximum = log_values.max(axis=0)
    return log_maximum + np.log(np.exp(log_values - log_maximum).sum(axis=0))
