"""Maximum likelihood estimates from arrays of counts, with the fallbacks for sparse data."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from metacurve.accuracy.bivariate.compression import compress_arms
from metacurve.accuracy.bivariate.estimability import determine_estimability
from metacurve.accuracy.bivariate.model import ModelSpecification
from metacurve.accuracy.bivariate.nested.problems import NestedProblemBatch
from metacurve.accuracy.bivariate.optimization import (
    BivariateOptimum,
    FreeParameterMask,
    apply_newton_step,
    compute_between_covariance,
    maximize_likelihood,
)
from metacurve.accuracy.bivariate.problems import LAPLACE_NODE_COUNT, ProblemBatch
from metacurve.accuracy.bivariate.study_counts import StudyCounts
from metacurve.accuracy.options import Integration
from metacurve.numerics.arrays import Bools, Floats, Ints
from metacurve.numerics.covariance import inflate_to_sandwich
from metacurve.numerics.inference import (
    compute_clopper_pearson_limits,
    compute_degrees_of_freedom,
    compute_log_binomial_coefficient,
)

MIN_STUDIES_FOR_VARIANCE = 2
MIN_STUDIES_FOR_CORRELATION = 3

SCORE_NODE_COUNT = 21
"""The number of quadrature nodes per dimension for the scores of the sandwich estimate.

The sampling error of that estimate dominates its quadrature error.
"""

BOUNDARY_TOLERANCE = 2e-3
"""A Cholesky entry or study-by-test SD of at most this absolute value is set to zero."""


@dataclass(frozen=True, kw_only=True)
class Estimates:
    """The maximum likelihood estimates of P problems.

    Attributes
    ----------
    logits, df : ndarray, shape (P, L, 2)
        The pooled logits and their degrees of freedom.
    bias : ndarray, shape (P, L, 2)
        The estimated bias of the weighted fit's logits that is due to sampling weights.
    count_divisors : ndarray, shape (P, N, 2)
        The design effects by which the counts were divided to remove that bias, and otherwise 1.
    gradient : ndarray, shape (P, L, 2, Q)
        The derivatives of ``logits`` with respect to ``x``. Zero where a logit is not finite.
    between_covariance : ndarray, shape (P, L, 2, 2)
        The covariance of one test's true logits, including any study-by-test variances.
    exact_limits : ndarray, shape (P, L, 2, 2)
        Clopper–Pearson limits, or NaN where the t or Wald interval applies.
    study_counts : ndarray of int, shape (P, L)
        The number of studies that contribute to each level.
    loglik, parameter_counts, converged, node_counts : ndarray, shape (P,)
        The maximum log-likelihood, the number of estimated parameters, the convergence status, and
        the number of quadrature nodes per dimension.
    x : ndarray, shape (P, Q)
        The parameters, in the order of ``ProblemBatch``.
    x_covariance : ndarray, shape (P, Q, Q)
        The covariance of ``x``. With sampling weights, it includes the squared bias.
    influence : ndarray, shape (P, N, Q), or (P, 0, Q) without the sandwich estimate
        Each study's score times the inverse information.
    is_swapped : ndarray of bool, shape (P, G)
        Whether specificity is the first outcome of the Cholesky factor.
    has_coefficient, has_variance, has_correlation : ndarray of bool
        The parameters that were estimated, with shapes (P, 2, T), (P, L, 2) and (P, L).
    has_test_variance : ndarray of bool, shape (P, 2), or (P, 0) unless the model is nested
        Whether each outcome's study-by-test variance was estimated.
    """

    logits: Floats
    df: Floats
    bias: Floats
    count_divisors: Floats
    gradient: Floats
    between_covariance: Floats
    exact_limits: Floats
    study_counts: Ints
    loglik: Floats
    parameter_counts: Ints
    converged: Bools
    node_counts: Ints
    x: Floats
    x_covariance: Floats
    influence: Floats
    is_swapped: Bools
    has_coefficient: Bools
    has_variance: Bools
    has_correlation: Bools
    has_test_variance: Bools


def compute_estimates(
    model: ModelSpecification,
    successes: Floats,
    totals: Floats,
    multiplicities: Floats,
    *,
    is_bootstrap: bool = False,
    use_sandwich: bool = False,
) -> Estimates:
    """Fit ``model`` to each of P problems by maximum likelihood.

    Parameters
    ----------
    model : ModelSpecification
        The design and the options.
    successes, totals : ndarray, shape (P, N, S, 2)
        The numbers of correctly classified patients and of all patients.
    multiplicities : ndarray, shape (P, N)
        The frequency weight of each study.
    is_bootstrap : bool
        Whether the problems are bootstrap resamples, which use one start and, for quadrature, only
        ``BOOTSTRAP_NODE_COUNTS``.
    use_sandwich : bool
        Whether to inflate the covariance to the sandwich estimate where that is larger.

    Returns
    -------
    Estimates
    """
    estimability = [
        determine_estimability(model, outcome, successes[..., outcome], totals[..., outcome])
        for outcome in (0, 1)
    ]
    is_included = totals > 0
    for outcome in (0, 1):
        is_included[..., outcome] &= estimability[outcome].is_included
    has_outcome = np.einsum("piso,isg->pigo", is_included, model.group_membership)
    is_in_group = has_outcome.any(axis=3)
    outcome_study_counts = np.einsum("pigo,pi->pgo", has_outcome, multiplicities)
    paired_study_counts = np.einsum("pig,pi->pg", has_outcome.all(axis=3), multiplicities)
    has_variance = (outcome_study_counts >= MIN_STUDIES_FOR_VARIANCE) & model.has_random_effect
    free_mask = FreeParameterMask(
        coefficients=np.array([result.is_free for result in estimability]).swapaxes(0, 1),
        variances=has_variance,
        correlation=(paired_study_counts >= MIN_STUDIES_FOR_CORRELATION)
        & (model.random_effects == "correlated"),
        test_variances=_find_free_test_variances(model, totals * is_included, has_variance),
    )
    problems = build_problems(
        model, successes * is_included, totals * is_included, multiplicities, is_in_group
    )

    optimum = maximize_likelihood(
        problems, free_mask, integration=model.integration, is_bootstrap=is_bootstrap
    )
    x_covariance = optimum.compute_covariance()
    optimum = apply_newton_step(optimum, x_covariance, max_step=0.02)
    influence = x_covariance[:, :0]
    if use_sandwich and totals.shape[1] > 1:
        study_scores = _compute_study_scores(problems, optimum, is_in_group, model.integration)
        influence = study_scores @ x_covariance
        x_covariance = inflate_to_sandwich(x_covariance, study_scores)
    x = optimum.x
    scale_parameters = x[:, 2 * model.term_count :]
    scale_parameters *= np.abs(scale_parameters) > BOUNDARY_TOLERANCE

    group_indices = model.level_group_indices
    is_in_level = np.einsum("pis,isl->pil", totals.any(axis=3), model.level_membership) > 0
    study_counts = np.einsum("pil,pi->pl", is_in_level, multiplicities).astype(int)
    has_logit = np.array([result.has_logit for result in estimability]).transpose(1, 2, 0)
    gradient = compute_logit_gradient(model, x.shape[1], has_logit)
    logits = np.where(has_logit, (gradient * x[:, None, None]).sum(axis=3), np.nan)
    logits, exact_limits = _apply_exact_limits(
        model,
        successes,
        totals,
        logits,
        is_single_study=outcome_study_counts[:, group_indices] <= 1,
        is_reported=study_counts > 0,
    )
    log_binomial_coefficients = compute_log_binomial_coefficient(successes, totals).sum(axis=(2, 3))
    coefficient_counts = estimability[0].rank + estimability[1].rank
    covariance_parameter_counts = free_mask.variances.sum(axis=(1, 2))
    covariance_parameter_counts += free_mask.correlation.sum(axis=1)
    covariance_parameter_counts += free_mask.test_variances.sum(axis=1)
    has_coefficient = np.array([result.has_coefficient for result in estimability])
    return Estimates(
        logits=logits,
        df=_compute_level_df(
            model, outcome_study_counts, (free_mask.coefficients & model.is_study_level).sum(axis=2)
        ),
        bias=np.zeros(logits.shape),
        count_divisors=np.ones((*multiplicities.shape, 2)),
        gradient=gradient,
        between_covariance=compute_total_covariance(model, x, optimum.is_swapped)[:, group_indices],
        exact_limits=exact_limits,
        study_counts=study_counts,
        loglik=optimum.value + (log_binomial_coefficients * multiplicities).sum(axis=1),
        parameter_counts=(coefficient_counts + covariance_parameter_counts).astype(int),
        converged=optimum.converged,
        node_counts=optimum.node_counts,
        x=x,
        x_covariance=x_covariance,
        influence=influence,
        is_swapped=optimum.is_swapped,
        has_coefficient=has_coefficient.swapaxes(0, 1),
        has_variance=free_mask.variances[:, group_indices],
        has_correlation=free_mask.correlation[:, group_indices],
        has_test_variance=free_mask.test_variances,
    )


def compute_total_covariance(model: ModelSpecification, x: Floats, is_swapped: Bools) -> Floats:
    """Compute the (..., G, 2, 2) covariance of the sum of the study and study-by-test effects.

    ``x`` (..., Q) holds the parameters of ``model``. ``is_swapped`` (..., G) is true where
    specificity is the first outcome of the Cholesky factor.
    """
    covariance = compute_between_covariance(x, is_swapped)
    for outcome, tau_index in enumerate(model.tau_indices):
        covariance[..., outcome, outcome] += x[..., tau_index, None] ** 2
    return covariance


def _find_free_test_variances(
    model: ModelSpecification, totals: Floats, has_variance: Bools
) -> Bools:
    """Flag the outcomes whose study-by-test SD is identifiable.

    An outcome needs an estimated between-study variance in ``has_variance`` (P, G, 2), and a study
    with two or more non-empty arms in ``totals`` (P, N, S, 2). The result has shape (P, 2) if
    ``model`` is nested, and otherwise (P, 0).
    """
    if not model.arm_layout:
        return np.zeros((len(totals), 0), dtype=bool)
    arm_counts = model.arm_layout.gather_counts(totals).any(axis=3).sum(axis=2)
    return (arm_counts > 1).any(axis=1) & has_variance[:, 0]


def build_problems(
    model: ModelSpecification,
    successes: Floats,
    totals: Floats,
    multiplicities: Floats,
    is_in_group: Bools,
) -> ProblemBatch:
    """Build a batch with one likelihood term for each true element of (P, N, G) ``is_in_group``.

    ``successes`` and ``totals`` have shape (P, N, S, 2), and ``multiplicities`` (P, N) holds each
    study's frequency weight. The result is a ``NestedProblemBatch`` if ``model`` is nested.
    """
    problem_indices, study_indices, group_indices = np.nonzero(is_in_group)
    design, group_membership, arm_layout = model.design, model.group_membership, model.arm_layout
    if arm_layout:
        design = arm_layout.gather_design(design).reshape(len(design), -1, model.term_count)
        group_membership = arm_layout.is_present.reshape(len(design), -1, 1)
        successes, totals = (
            arm_layout.gather_counts(counts).reshape(*counts.shape[:2], -1, 2)
            for counts in (successes, totals)
        )
    arm_count = arm_layout.is_present.shape[1] if arm_layout else 1
    # Each pair of a study and a covariance group is one likelihood term, with its own strata.
    term_studies, term_groups = np.nonzero(is_in_group.any(axis=0))
    term_indices = is_in_group.any(axis=0).cumsum().reshape(is_in_group.shape[1:]) - 1
    stratum_mask = group_membership[term_studies, :, term_groups][..., None]
    successes, totals = (counts[:, term_studies] * stratum_mask for counts in (successes, totals))
    design = design[term_studies]
    successes, totals, flat_design = (
        array[problem_indices, term_indices[study_indices, group_indices]]
        for array in compress_arms(successes, totals, design, arm_count)
        or (successes, totals, np.broadcast_to(design, (len(totals), *design.shape)))
    )
    studies = StudyCounts(
        successes.transpose(1, 2, 0).copy(), totals.transpose(1, 2, 0).copy(), flat_design.T.copy()
    )
    is_swapped = np.zeros((len(is_in_group), model.group_count), dtype=bool)
    batch_fields = (
        studies,
        problem_indices,
        group_indices,
        multiplicities[problem_indices, study_indices],
        is_swapped,
    )
    if arm_layout:
        return NestedProblemBatch(*batch_fields, arm_count=arm_count)
    return ProblemBatch(*batch_fields)


def _compute_study_scores(
    problems: ProblemBatch, optimum: BivariateOptimum, is_in_group: Bools, integration: Integration
) -> Floats:
    """Compute each study's score at ``optimum``, summed over covariance groups, shape (P, N, Q).

    ``is_in_group`` (P, N, G) flags the likelihood terms in ``problems``. Quadrature uses
    ``SCORE_NODE_COUNT`` nodes per dimension, unless ``integration`` is ``"laplace"``.
    """
    node_count = LAPLACE_NODE_COUNT if integration == "laplace" else SCORE_NODE_COUNT
    problems = problems.reorder_outcomes(optimum.is_swapped)
    scores = np.zeros((*is_in_group.shape, optimum.x.shape[1]))
    scores[is_in_group] = problems.compute_scores(optimum.x, node_count)
    return scores.sum(axis=2)


def compute_logit_gradient(
    model: ModelSpecification, parameter_count: int, has_logit: Bools
) -> Floats:
    """Compute the (P, L, 2, Q) derivatives of the levels' logits, for Q = ``parameter_count``.

    They are zero where ``has_logit`` (P, L, 2) is false.
    """
    selection_matrix = np.eye(2 * model.term_count, parameter_count).reshape(
        2, model.term_count, -1
    )
    return (model.level_design @ selection_matrix).swapaxes(0, 1) * has_logit[..., None]


def _compute_level_df(
    model: ModelSpecification, study_counts: Floats, coefficient_counts: Ints
) -> Floats:
    """Compute the degrees of freedom of each level's logits, shape (P, L, 2).

    ``study_counts`` has shape (P, G, 2), and ``coefficient_counts`` has shape (P, 2). The result is
    infinite for Wald intervals, and where no variance is estimated.
    """
    # With separate covariances, a level's mean does not depend on the other groups' studies or
    # terms. An outcome without covariates has one mean, and uses the largest group.
    other_group_counts = (study_counts > 0).sum(axis=1, keepdims=True) - 1
    coefficient_counts = np.maximum(coefficient_counts[:, None] - other_group_counts, 1)
    study_counts = np.where(
        model.has_covariates, study_counts, study_counts.max(axis=1, keepdims=True)
    )
    df = compute_degrees_of_freedom(study_counts, coefficient_counts, model.interval_method)
    return np.where((study_counts > 1) & model.has_random_effect, df, np.inf)[
        :, model.level_group_indices
    ]


def _apply_exact_limits(
    model: ModelSpecification,
    successes: Floats,
    totals: Floats,
    logits: Floats,
    *,
    is_single_study: Bools,
    is_reported: Bools,
) -> tuple[Floats, Floats]:
    """Return the updated (P, L, 2) ``logits``, and their (P, L, 2, 2) Clopper–Pearson limits.

    A level takes its observed logit and exact limits, from ``successes`` and ``totals``, if it is
    at 0% or 100%, or if ``is_single_study`` (P, L, 2) is true and ``model`` fits that study
    exactly. All other limits are NaN. A logit is NaN where ``is_reported`` (P, L) is false.
    """
    exact_limits = np.full((*logits.shape, 2), np.nan)
    if is_single_study.any() or np.isnan(logits).any():
        membership = np.where(model.has_covariates, model.level_membership[..., None], 1.0)
        level_successes, level_totals = (
            np.einsum("piso,islo->plo", counts, membership) for counts in (successes, totals)
        )
        with np.errstate(invalid="ignore"):
            observed_logits = special.logit(level_successes / level_totals)
            is_saturated = is_single_study & (np.abs(logits - observed_logits) < 1e-2)
        is_separated = np.isnan(logits) & np.isinf(observed_logits)
        is_exact = (is_saturated | is_separated) & is_reported[..., None]
        logits = np.where(is_exact, observed_logits, logits)
        exact_limits[is_exact] = np.column_stack(
            compute_clopper_pearson_limits(level_successes[is_exact], level_totals[is_exact])
        )
    return np.where(is_reported[..., None], logits, np.nan), exact_limits
