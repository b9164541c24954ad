"""Maximize each problem's likelihood, with multiple starts and quadrature refinement."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from metacurve.accuracy.bivariate.initialization import (
    ALTERNATIVE_STARTS,
    StartingValues,
    build_alternative_starts,
    compute_moment_start,
)
from metacurve.accuracy.bivariate.problems import LAPLACE_NODE_COUNT, ProblemBatch
from metacurve.accuracy.options import Integration
from metacurve.numerics.arrays import Bools, Floats, Ints
from metacurve.numerics.batching import concatenate_batches, put_rows, take_rows
from metacurve.numerics.optimize import Optimum, maximize, select_best_starts
from metacurve.numerics.quadrature import refine_quadrature

QUADRATURE_NODE_COUNTS = (5, 8, 13, 21, 34, 55, 89, 144)
"""The node counts per dimension of successive quadrature rules. Louis' identity needs 5 or more."""

BOOTSTRAP_NODE_COUNTS = QUADRATURE_NODE_COUNTS[:3]
"""The node counts for bootstrap resamples, whose Monte Carlo error dominates quadrature error."""

NESTED_NODE_COUNTS = QUADRATURE_NODE_COUNTS[:6]
"""The node counts for the nested model, whose memory use is cubic in the node count."""

LAPLACE_NODE_COUNTS = (LAPLACE_NODE_COUNT,) * 4
"""The node count of each Laplace pass, which restarts the optimizer from the previous optimum."""

MAX_QUADRATURE_DISCREPANCY = 3e-3
"""The largest difference between successive rules' maximum log-likelihoods at convergence."""

NESTED_TOLERANCE = 2e-5
"""The predicted increase in a nested model's log-likelihood at convergence.

The final Newton step obtains that increase without another evaluation of the likelihood.
"""

MAX_SD = 10.0
"""The bound on the absolute value of each Cholesky entry and study-by-test SD.

If every study is at 0% or 100%, the likelihood increases monotonically with the SD.
"""

MAX_MULTISTART_STUDY_COUNT = 8
MAX_QUICK_COUNT_SIZE = 1000
"""The number of counts up to which a fit is too quick to need a progress counter."""


@dataclass(frozen=True)
class BivariateOptimum(Optimum):
    """The optimum of each problem, with its quadrature node count and its outcome order.

    Attributes
    ----------
    node_counts : ndarray of int, shape (P,)
        The number of quadrature nodes per dimension.
    is_swapped : ndarray of bool, shape (P, G)
        Whether specificity is the first outcome of the Cholesky factor.
    """

    node_counts: Ints
    is_swapped: Bools


@dataclass(frozen=True)
class FreeParameterMask:
    """The parameters that each problem estimates. The others are fixed at zero.

    Attributes
    ----------
    coefficients : ndarray of bool, shape (P, 2, T)
        The regression coefficients of each outcome.
    variances : ndarray of bool, shape (P, G, 2)
        The between-study variances.
    correlation : ndarray of bool, shape (P, G)
        The between-study correlation.
    test_variances : ndarray of bool, shape (P, 2)
        The study-by-test variances. The shape is (P, 0) unless the model is nested.
    """

    coefficients: Bools
    variances: Bools
    correlation: Bools
    test_variances: Bools

    def select_problems(self, problem_indices: Ints) -> FreeParameterMask:
        """Select the problems at ``problem_indices``, which must be strictly increasing."""
        return (
            self
            if len(problem_indices) == len(self.variances)
            else take_rows(self, problem_indices)
        )

    @cached_property
    def bounds(self) -> Floats:
        """The maximum absolute value of each parameter, shape (P, Q)."""
        variance_count = self.variances.sum(axis=2)
        cholesky_bounds = MAX_SD * np.array(
            [variance_count > 0, self.correlation, variance_count > 1]
        )
        return _pack_parameters(
            np.where(self.coefficients, np.inf, 0.0), MAX_SD * self.test_variances, cholesky_bounds
        )


def maximize_likelihood(
    problems: ProblemBatch,
    free_mask: FreeParameterMask,
    *,
    integration: Integration,
    is_bootstrap: bool = False,
) -> BivariateOptimum:
    """Maximize each problem's likelihood, from multiple starts where it may be multimodal.

    Parameters
    ----------
    problems : ProblemBatch
        The P problems to fit.
    free_mask : FreeParameterMask
        The parameters to estimate.
    integration : {"quadrature", "laplace"}
        The method of integration over the random effects.
    is_bootstrap : bool
        Whether the problems are bootstrap resamples, which use one start and, for quadrature, only
        ``BOOTSTRAP_NODE_COUNTS`` and, unless nested, single precision.

    Returns
    -------
    BivariateOptimum
    """
    is_nested = free_mask.test_variances.size > 0
    coarse_node_count, *node_counts = get_node_counts(
        integration, is_bootstrap=is_bootstrap, is_nested=is_nested
    )
    if is_bootstrap and integration == "quadrature" and not is_nested:
        problems = replace(problems, studies=problems.studies.reduce_precision())
    starting_values = compute_moment_start(problems)
    coarse_optimum = run_coarse_optimization(
        problems, free_mask, starting_values, coarse_node_count
    )
    optimum = refine_optimum(problems, free_mask, coarse_optimum, node_counts)
    if is_bootstrap:
        return optimum
    problem_indices = np.flatnonzero(_needs_multistart(problems, free_mask, optimum))
    if not len(problem_indices):
        return optimum

    multistart_optimum = _run_multistart(
        problems.select_problems(problem_indices),
        free_mask.select_problems(problem_indices),
        starting_values.means[problem_indices],
        coarse_node_count,
    )
    needs_refinement = (
        multistart_optimum.value > coarse_optimum.value[problem_indices] + 1e-3
    ) | ~optimum.converged[problem_indices]
    if needs_refinement.any():
        problem_indices = problem_indices[needs_refinement]
        multistart_optimum = refine_optimum(
            problems.select_problems(problem_indices),
            free_mask.select_problems(problem_indices),
            take_rows(multistart_optimum, needs_refinement),
            node_counts,
        )
        tolerance = np.where(optimum.converged[problem_indices], 0, MAX_QUADRATURE_DISCREPANCY)
        is_better = multistart_optimum.converged & (
            multistart_optimum.value + tolerance > optimum.value[problem_indices]
        )
        put_rows(optimum, problem_indices[is_better], take_rows(multistart_optimum, is_better))
    return optimum


def get_node_counts(
    integration: Integration, *, is_bootstrap: bool = False, is_nested: bool = False
) -> tuple[int, ...]:
    """Return the node count of the coarse optimization, then those of the refinement passes.

    If ``integration`` is ``"quadrature"``, ``is_bootstrap`` selects ``BOOTSTRAP_NODE_COUNTS``, or
    else ``is_nested`` selects ``NESTED_NODE_COUNTS``. Laplace's approximation uses
    ``LAPLACE_NODE_COUNTS``, preceded by one quadrature pass if ``is_nested`` is true.
    """
    if integration == "laplace":
        # In a nested model, the finite-difference Hessian costs more than the coarsest quadrature.
        coarse_node_counts = QUADRATURE_NODE_COUNTS[:1] if is_nested else ()
        return (*coarse_node_counts, *LAPLACE_NODE_COUNTS)
    if is_bootstrap:
        return BOOTSTRAP_NODE_COUNTS
    return NESTED_NODE_COUNTS if is_nested else QUADRATURE_NODE_COUNTS


def run_coarse_optimization(
    problems: ProblemBatch,
    free_mask: FreeParameterMask,
    starting_values: StartingValues,
    node_count: int,
) -> BivariateOptimum:
    """Maximize the likelihoods of ``problems`` approximately, from ``starting_values``.

    ``free_mask`` selects the parameters to estimate, and quadrature uses ``node_count`` nodes per
    dimension. The result is a starting point for ``refine_optimum``.
    """
    sd = starting_values.sd * free_mask.variances
    correlation = starting_values.correlation * free_mask.correlation
    max_sd, min_sd = sd.max(axis=2), sd.min(axis=2)
    cholesky = np.array([max_sd, min_sd * correlation, min_sd * np.sqrt(1 - correlation**2)])
    coefficients = problems.compute_initial_coefficients(
        starting_values.means, free_mask.coefficients
    )
    optimum = _run_optimizer(
        problems.reorder_outcomes(sd[..., 1] > sd[..., 0]),
        free_mask,
        _pack_parameters(
            coefficients, problems.initial_test_sd * free_mask.test_variances, cholesky
        ),
        node_count,
        tolerance=4e-3,
        noise=1e-2,
        max_iterations=15,
    )
    return apply_newton_step(optimum, optimum.compute_covariance(), max_step=0.2)


def refine_optimum(
    problems: ProblemBatch,
    free_mask: FreeParameterMask,
    coarse_optimum: BivariateOptimum,
    node_counts: list[int],
) -> BivariateOptimum:
    """Refine ``coarse_optimum`` with each of ``node_counts`` in turn, until each problem converges.

    Convergence requires successive maximum log-likelihoods to differ by at most
    ``MAX_QUADRATURE_DISCREPANCY``, except at the last pass of a bootstrap or Laplace sequence.
    ``free_mask`` selects the parameters of ``problems`` to estimate.
    """
    # Only the full sequence of quadrature rules requires agreement at its last rule.
    is_full_sequence = node_counts[-1] > BOOTSTRAP_NODE_COUNTS[-1]

    def maximize_with_rule(
        previous_optimum: BivariateOptimum, problem_indices: Ints, node_count: int
    ) -> BivariateOptimum:
        x, is_swapped = _pivot_cholesky(previous_optimum.x, previous_optimum.is_swapped)
        noise, max_iterations = (1e-8, 50) if node_count == LAPLACE_NODE_COUNT else (1e-3, 15)
        refined_optimum = _run_optimizer(
            problems.select_problems(problem_indices).reorder_outcomes(is_swapped),
            free_mask.select_problems(problem_indices),
            x,
            node_count,
            tolerance=NESTED_TOLERANCE if free_mask.test_variances.size else 1e-6,
            noise=noise,
            max_iterations=max_iterations,
        )
        if is_full_sequence or node_count != node_counts[-1]:
            loglik_discrepancy = np.abs(refined_optimum.value - previous_optimum.value)
            refined_optimum.converged[loglik_discrepancy > MAX_QUADRATURE_DISCREPANCY] = False
        return refined_optimum

    return refine_quadrature(coarse_optimum, node_counts, maximize_with_rule)[0]


def apply_newton_step(
    optimum: BivariateOptimum, covariance: Floats, *, max_step: float
) -> BivariateOptimum:
    """Extrapolate ``optimum`` by one Newton step, without evaluating the likelihood.

    ``covariance`` (P, Q, Q) is the inverse of the negative Hessian. A step whose maximum norm
    reaches ``max_step`` indicates near-zero curvature, and is skipped.
    """
    step = (covariance * optimum.gradient[:, None]).sum(axis=2)
    step = np.where(np.abs(step).max(axis=1, keepdims=True) < max_step, step, 0)
    predicted_increase = (step * optimum.gradient).sum(axis=1) / 2
    return replace(optimum, x=optimum.x + step, value=optimum.value + predicted_increase)


def compute_between_covariance(x: Floats, is_swapped: Bools) -> Floats:
    """Compute the between-study covariance of the two logits, shape (..., G, 2, 2).

    The last 3 G entries of ``x`` (..., Q) are the Cholesky entries. ``is_swapped`` (..., G) is true
    where specificity is the factor's first outcome. In the result, sensitivity is always first.
    """
    cholesky = x[..., -3 * is_swapped.shape[-1] :]
    l11, l21, l22 = cholesky[..., 0::3], cholesky[..., 1::3], cholesky[..., 2::3]
    first_variance, second_variance = l11 * l11, l21 * l21 + l22 * l22
    covariance = np.empty((*first_variance.shape, 2, 2), dtype=x.dtype)
    covariance[..., 0, 0] = np.where(is_swapped, second_variance, first_variance)
    covariance[..., 1, 1] = np.where(is_swapped, first_variance, second_variance)
    covariance[..., 0, 1] = covariance[..., 1, 0] = l11 * l21
    return covariance


def _needs_multistart(
    problems: ProblemBatch, free_mask: FreeParameterMask, optimum: BivariateOptimum
) -> Bools:
    """Flag the ``problems`` whose ``optimum`` did not converge or may be only a local maximum.

    A local maximum is suspected if an SD that ``free_mask`` estimates is below 0.05 or above 3, if
    its covariance group has at most ``MAX_MULTISTART_STUDY_COUNT`` studies, or if one study has
    most of that group's diseased or non-diseased patients.
    """
    study_counts = np.bincount(
        problems.flat_group_indices, problems.multiplicities, optimum.is_swapped.size
    ).reshape(*optimum.is_swapped.shape, 1)
    variances = compute_between_covariance(optimum.x, optimum.is_swapped).diagonal(axis1=2, axis2=3)
    patient_counts = problems.studies.totals.sum(axis=0)
    group_totals = problems.sum_by_group(patient_counts)[:, problems.flat_group_indices]
    is_dominant = (2 * patient_counts > group_totals).any(axis=0)
    has_dominant_study = np.zeros(optimum.is_swapped.size, dtype=bool)
    has_dominant_study[problems.flat_group_indices[is_dominant]] = True
    may_be_multimodal = has_dominant_study.reshape(study_counts.shape) | (
        (study_counts <= MAX_MULTISTART_STUDY_COUNT) | (variances < 0.05**2) | (variances > 3**2)
    )
    return (may_be_multimodal & free_mask.variances).any(axis=(1, 2)) | ~optimum.converged


def _run_multistart(
    problems: ProblemBatch, free_mask: FreeParameterMask, means: Floats, node_count: int
) -> BivariateOptimum:
    """Return each problem's best coarse optimum over the starts in ``ALTERNATIVE_STARTS``.

    Every start uses the (P, 2) mean logits ``means``, and ``node_count`` nodes per dimension.
    """
    # All starts run as one batch, so that a single fit incurs NumPy's call overhead only once.
    start_count = len(ALTERNATIVE_STARTS)
    optima = run_coarse_optimization(
        problems.tile_problems(start_count),
        concatenate_batches([free_mask] * start_count),
        build_alternative_starts(means, problems.is_swapped.shape[1]),
        node_count,
    )
    problem_indices = np.arange(len(optima.value)) % len(means)
    return take_rows(optima, select_best_starts(problem_indices, optima.value))


def _pivot_cholesky(x: Floats, is_swapped: Bools) -> tuple[Floats, Bools]:
    """Swap the outcomes of each Cholesky factor in ``x`` whose second SD exceeds 2 |L11|.

    Return the updated ``x`` and ``is_swapped``. At L11 = 0, only L21² + L22² is identifiable, so
    the Hessian is ill-conditioned near that value.
    """
    coefficient_count = x.shape[1] - 3 * is_swapped.shape[1]
    cholesky = x[:, coefficient_count:].reshape(len(x), -1, 3)
    second_sd = np.hypot(cholesky[..., 1], cholesky[..., 2])
    needs_swap = second_sd > 2 * np.abs(cholesky[..., 0])
    if not needs_swap.any():
        return x, is_swapped
    pivoted_cholesky, swapped_entries, pivot = (
        cholesky.copy(),
        cholesky[needs_swap],
        second_sd[needs_swap, None],
    )
    pivoted_cholesky[needs_swap] = np.hstack(
        [pivot, swapped_entries[:, :1] * swapped_entries[:, 1:] / pivot]
    )
    pivoted_x = np.hstack([x[:, :coefficient_count], pivoted_cholesky.reshape(len(x), -1)])
    return pivoted_x, is_swapped ^ needs_swap


def _pack_parameters(coefficients: Floats, tau: Floats, cholesky: Floats) -> Floats:
    """Concatenate the parameters of P problems into an array of shape (P, Q).

    ``coefficients`` has shape (P, 2, T), and ``cholesky`` has shape (3, P, G). ``tau`` holds the
    study-by-test SDs, with shape (P, 2) in a nested model and otherwise (P, 0).
    """
    parameter_blocks = coefficients, tau, cholesky.transpose(1, 2, 0)
    return np.concatenate([block.reshape(len(block), -1) for block in parameter_blocks], axis=1)


def _run_optimizer(
    problems: ProblemBatch,
    free_mask: FreeParameterMask,
    x: Floats,
    node_count: int,
    *,
    tolerance: float,
    noise: float,
    max_iterations: int,
) -> BivariateOptimum:
    """Maximize the likelihoods of ``problems`` from ``x``, within ± ``free_mask.bounds``.

    Quadrature uses ``node_count`` nodes per dimension. ``maximize`` receives ``max_iterations``,
    the convergence ``tolerance``, and ``noise``, the permitted error in the log-likelihood.
    """
    optimum = maximize(
        problems.create_objective(node_count),
        x,
        lower=-free_mask.bounds,
        upper=free_mask.bounds,
        tolerance=tolerance,
        noise=noise,
        max_iterations=max_iterations,
        progress_label="Bivariate fit"
        if problems.studies.totals.size > MAX_QUICK_COUNT_SIZE
        else None,
    )
    node_counts = np.full(len(x), node_count)
    return BivariateOptimum(
        **vars(optimum), node_counts=node_counts, is_swapped=problems.is_swapped
    )
