"""Each study's log-likelihood and derivatives, by adaptive quadrature.

A study's two random effects are ``L z``, where ``z`` is standard normal and ``L`` is the Cholesky
factor of their covariance. The study's Q parameters are, in order: the first outcome's
coefficients, L11, the second outcome's coefficients, L21 and L22. Studies are on the last axis of
every array, so that NumPy's inner loops are long. Binomial coefficients are omitted.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from metacurve.accuracy.bivariate.mode_search import NewtonStep, search_mode
from metacurve.accuracy.bivariate.study_counts import StudyCounts
from metacurve.numerics.arrays import Floats
from metacurve.numerics.quadrature import get_hermite_rule

type Derivatives = tuple[Floats, Floats, Floats]
"""Values, gradients and Hessians. For studies, their shapes are (U,), (Q, U) and (Q, Q, U)."""

MAX_HERMITE_NODES = 30
MAX_LOGITS = frozendict({np.float64: 350.0, np.float32: 44.0})
"""The cap on a logit in each precision, at which the product of two odds is finite."""
IDENTITY = np.eye(2, dtype=np.float32)[..., None]


class EffectPosterior(NamedTuple):
    """The posterior of each study's random effects, on a grid of n × n nodes.

    Attributes
    ----------
    loglik, normalizer : ndarray, shape (U,)
        The log-likelihood, and the sum of ``weights``.
    weights : ndarray, shape (n, n, U)
        The unnormalized posterior probabilities.
    z : tuple of ndarray, shapes (n, U) and (n, n, U)
        The two standardized effects.
    denominators : tuple of ndarray, shapes (S, n, U) and (S, n, n, U)
        One plus the conditional odds of success, for each outcome.
    """

    loglik: Floats
    weights: Floats
    normalizer: Floats
    z: tuple[Floats, Floats]
    denominators: tuple[Floats, Floats]


def compute_quadrature_loglik(
    studies: StudyCounts, parameters: Floats, node_count: int
) -> Derivatives:
    """Integrate each study's likelihood by adaptive quadrature, centred on its posterior mode.

    The gradient is the posterior mean of the complete-data score, and Louis' identity gives the
    Hessian from the same nodes.

    Parameters
    ----------
    studies : StudyCounts
        The counts and the design matrix of U studies.
    parameters : ndarray, shape (Q, U)
        The parameter vector of each study.
    node_count : int
        The number of nodes in each of the two dimensions.

    Returns
    -------
    Derivatives
    """
    posterior = integrate_study_effects(studies, parameters, node_count)
    return posterior.loglik, *_compute_louis_derivatives(studies, posterior)


def integrate_study_effects(
    studies: StudyCounts, parameters: Floats, node_count: int, *, tolerance: float = 1e-2
) -> EffectPosterior:
    """Compute the integrals of ``compute_quadrature_loglik``, without derivatives.

    ``tolerance`` is that of the search for the mode. The results have the precision of the inputs.
    """
    fixed_logits, cholesky = unpack_parameters(studies, parameters)
    mode, curvature = find_mode(studies, fixed_logits, cholesky, tolerance=tolerance)
    nodes, log_weights = get_quadrature_rule(node_count, parameters.dtype)
    z1, z2_centers, z2_offsets, grid_determinant = build_adaptive_grid(mode, curvature, nodes)
    z2 = z2_centers[:, None] + z2_offsets
    # The second logit is a row term plus a column term, so its odds need 2n exponentials, not n².
    row_logits = fixed_logits[:, :, None] + cholesky[:, 0, None] * z1
    row_logits[:, 1] += cholesky[1, 1] * z2_centers
    column_logits = cholesky[1, 1] * z2_offsets
    row_odds, column_odds = compute_odds(row_logits), compute_odds(column_logits)
    denominators1, denominators2 = row_odds[:, 0] + 1, row_odds[:, 1, :, None] * column_odds
    denominators2 += 1

    successes, totals = studies.successes[:, :, None], studies.totals[:, :, None]
    row_logits *= successes
    row_terms = sum_rows(row_logits[:, 0] + row_logits[:, 1] - totals[:, 0] * np.log(denominators1))
    log_partitions = np.log(denominators2)
    log_partitions *= totals[:, 1, None]
    log_integrand = z2 * z2
    log_integrand *= -0.5
    log_integrand -= sum_rows(log_partitions)
    log_integrand += sum_rows(successes[:, 1]) * column_logits + log_weights
    log_integrand += (row_terms - 0.5 * z1 * z1 + log_weights)[:, None]
    log_maximum = log_integrand.max(axis=(0, 1))
    log_integrand -= log_maximum
    weights = np.exp(log_integrand, out=log_integrand)
    normalizer = weights.sum(axis=(0, 1))
    loglik = log_maximum + np.log(normalizer * grid_determinant)
    return EffectPosterior(loglik, weights, normalizer, (z1, z2), (denominators1, denominators2))


def build_adaptive_grid(
    mode: Floats, curvature: Floats, nodes: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Centre the (n, 1) ``nodes`` on each study's (2, U) ``mode``, and scale them to its posterior.

    ``curvature`` (2, 2, U) is the negative Hessian of the log posterior. Return the grid ``z1``,
    then the centres and the offsets whose outer sum is the grid ``z2``, all of shape (n, U), and
    the (U,) Jacobian determinant.
    """
    # With a triangular grid, the first outcome varies along one axis only.
    cross_curvature, curvature2 = curvature[1]
    scale1, scale2 = np.sqrt(curvature2 / compute_determinant(curvature)), 1 / np.sqrt(curvature2)
    offset1 = nodes * scale1
    z2_centers = mode[1] - offset1 * (cross_curvature / curvature2)
    return mode[0] + offset1, z2_centers, nodes * scale2, scale1 * scale2


def _compute_louis_derivatives(
    studies: StudyCounts, posterior: EffectPosterior
) -> tuple[Floats, Floats]:
    """Compute the (Q, U) gradient and the (Q, Q, U) Hessian by Louis' identity.

    The Hessian is the ``posterior`` covariance of the complete-data score minus the posterior mean
    of the information. ``posterior.weights`` is overwritten.
    """
    term_count, stratum_count, study_count = studies.design.shape
    z, weights = posterior.z, np.divide(posterior.weights, posterior.normalizer, posterior.weights)
    node_count, block_size, row_weights = len(weights), term_count + 1, weights.sum(axis=1)
    block1, block2 = slice(block_size), slice(block_size, -1)
    logit_jacobian = np.empty((block_size, stratum_count, node_count, study_count), weights.dtype)
    logit_jacobian[:term_count], logit_jacobian[term_count] = studies.design[:, :, None], z[0]
    totals, failures = studies.totals[:, :, None], studies.failures[:, :, None]
    residuals1, information1 = _differentiate_binomial(
        posterior.denominators[0], failures[:, 0], totals[:, 0]
    )
    residuals2, weighted_information = _differentiate_binomial(
        posterior.denominators[1], failures[:, 1, None], totals[:, 1, None]
    )

    # The first outcome's score is constant along a row of the grid, so rows are summed first.
    score1 = np.einsum("siu,asiu->aiu", residuals1, logit_jacobian)
    score2 = np.empty((block_size + 1, *weights.shape), weights.dtype)
    np.einsum("siju,asiu->aiju", residuals2, logit_jacobian, out=score2[:-1])
    np.multiply(score2[0], z[1], out=score2[-1])
    weighted_score2 = score2 * weights
    row_scores = np.concatenate([score1 * row_weights, weighted_score2.sum(axis=2)])
    gradient = row_scores.sum(axis=1)
    hessian = np.empty((len(gradient), *gradient.shape), weights.dtype)
    np.einsum("aiu,biu->abu", score1, row_scores, out=hessian[block1])
    hessian[block_size:, block1] = hessian[block1, block_size:].swapaxes(0, 1)
    np.einsum("aiju,biju->abu", weighted_score2, score2, out=hessian[block_size:, block_size:])
    hessian -= gradient[:, None] * gradient

    weighted_information *= weights
    for block, marginal_information in (
        (block1, information1 * row_weights),
        (block2, weighted_information.sum(axis=2)),
    ):
        hessian[block, block] -= np.einsum(
            "asiu,bsiu->abu", logit_jacobian * marginal_information, logit_jacobian
        )
    weighted_information *= z[1]
    cross_information = np.einsum("siu,asiu->au", weighted_information.sum(axis=2), logit_jacobian)
    hessian[block2, -1] -= cross_information
    hessian[-1, block2] -= cross_information
    hessian[-1, -1] -= np.einsum("siju,iju->u", weighted_information, z[1])
    return gradient, hessian


def unpack_parameters(studies: StudyCounts, parameters: Floats) -> tuple[Floats, Floats]:
    """Return the fixed-effect logits (S, 2, U) and Cholesky factors (2, 2, U) of ``parameters``."""
    term_count = len(studies.design)
    outcome_blocks = parameters[:-1].reshape(2, term_count + 1, -1)
    cholesky = np.zeros((2, 2, parameters.shape[1]), parameters.dtype)
    cholesky[:, 0], cholesky[1, 1] = outcome_blocks[:, term_count], parameters[-1]
    return np.einsum("otu,tsu->sou", outcome_blocks[:, :term_count], studies.design), cholesky


def find_mode(
    studies: StudyCounts,
    fixed_logits: Floats,
    cholesky: Floats,
    *,
    tolerance: float,
    start: Floats | None = None,
) -> tuple[Floats, Floats]:
    """Find the (2, U) posterior mode of ``z``, and the (2, 2, U) negative Hessian there.

    The logits are ``fixed_logits + cholesky @ z``. ``tolerance`` is that of ``search_mode``. By
    default, ``start`` is the mode of a normal approximation to the empirical logits.
    """
    row_outer_products, failures = (
        cholesky[:, :, None] * cholesky[:, None],
        sum_rows(studies.failures),
    )
    cholesky_transpose = cholesky.swapaxes(0, 1)
    if start is None:
        empirical_logits, precision = studies.empirical_logits
        start = solve_systems(
            compute_curvature(row_outer_products, sum_rows(precision)),
            multiply_vectors(
                cholesky_transpose, sum_rows(precision * (empirical_logits - fixed_logits))
            ),
        )

    def compute_step(z: Floats) -> NewtonStep[Floats]:
        denominators = 1 + compute_odds(fixed_logits + multiply_vectors(cholesky, z))
        expected_failures = studies.totals / denominators
        curvature = compute_curvature(
            row_outer_products, sum_rows(expected_failures - expected_failures / denominators)
        )
        gradient = multiply_vectors(cholesky_transpose, sum_rows(expected_failures) - failures) - z
        step = solve_systems(curvature, gradient)
        return NewtonStep(step, sum_rows(step * gradient), curvature)

    def compute_max_logit_change(step: Floats) -> Floats:
        return np.maximum(*np.abs(multiply_vectors(cholesky, step)))

    return search_mode(start, compute_step, compute_max_logit_change, tolerance=tolerance)


def compute_binomial_terms(
    logits: Floats, successes: Floats, totals: Floats
) -> tuple[Floats, Floats, Floats]:
    """Compute the binomial log-density of ``successes`` out of ``totals``, and its derivatives.

    Return the log-density summed over the strata on axis 0, then each stratum's residual and
    information: the first and the negative second derivative in ``logits``. This is the innermost
    loop, so ``logits`` is overwritten.
    """
    denominator = compute_odds(logits)
    denominator += 1
    residual, information = _differentiate_binomial(denominator, totals - successes, totals)
    log_partition = np.log(denominator, out=denominator)
    log_partition *= totals
    logits *= successes
    logits -= log_partition
    return sum_rows(logits), residual, information


def compute_odds(logits: Floats) -> Floats:
    """Cap ``logits`` in place at ``MAX_LOGITS``, and return their exponentials."""
    return np.exp(np.minimum(logits, MAX_LOGITS[logits.dtype.type], out=logits))


def _differentiate_binomial(
    denominators: Floats, failures: Floats, totals: Floats
) -> tuple[Floats, Floats]:
    """Compute the residual and the information, given ``denominators`` of 1 + exp(logit)."""
    expected_failures = totals / denominators
    information = expected_failures / denominators
    np.subtract(expected_failures, information, out=information)
    return np.subtract(expected_failures, failures, out=expected_failures), information


def sum_rows(values: Floats) -> Floats:
    """Sum ``values`` over axis 0. One or two rows bypass NumPy's reduction, which is slower."""
    if len(values) > 2:
        return values.sum(axis=0)
    return values[0] if len(values) == 1 else values[0] + values[1]


def multiply_vectors(matrices: Floats, vectors: Floats) -> Floats:
    """Compute the products of (2, 2, U) ``matrices`` and (2, U) ``vectors``."""
    return matrices[:, 0] * vectors[0] + matrices[:, 1] * vectors[1]


def compute_curvature(row_outer_products: Floats, precision: Floats) -> Floats:
    """Compute I + Lᵀ diag(``precision``) L, shape (2, 2, U), for a (2, U) ``precision``.

    ``row_outer_products[i]`` (2, 2, U) is the outer product of row i of the Cholesky factor L with
    itself.
    """
    return IDENTITY + row_outer_products[0] * precision[0] + row_outer_products[1] * precision[1]


def compute_determinant(curvature: Floats) -> Floats:
    """Compute the determinant of each symmetric matrix in (2, 2, U) ``curvature``."""
    return curvature[0, 0] * curvature[1, 1] - curvature[0, 1] ** 2


def solve_systems(curvature: Floats, vectors: Floats) -> Floats:
    """Apply the inverse of each study's ``curvature`` to (..., 2, U) ``vectors``."""
    reversed_diagonal = curvature.reshape(4, -1)[::-3]
    adjugate_product = reversed_diagonal * vectors - curvature[0, 1] * vectors[..., ::-1, :]
    return adjugate_product / compute_determinant(curvature)


@cache
def get_quadrature_rule(node_count: int, dtype: DTypeLike = float) -> tuple[Floats, Floats]:
    """Return nodes and log-weights, each of shape (``node_count``, 1), for ∫ f(x) dx / √(2π).

    The rule is Gauss–Hermite up to ``MAX_HERMITE_NODES`` nodes, and otherwise the trapezium rule
    after a sinh substitution.
    """
    if node_count <= MAX_HERMITE_NODES:
        nodes, weights = get_hermite_rule(node_count)
        log_weights = np.log(weights) + nodes * nodes / 2
    else:
        # A zero cell under a large variance gives an integrand that is highly skewed.
        # Further Gauss–Hermite nodes would lie where it is negligible, so use the trapezium rule
        # after the substitution x = 3 sinh(uniform_nodes).
        uniform_nodes, spacing = np.linspace(-2.4, 2.4, node_count, retstep=True)
        nodes = 3 * np.sinh(uniform_nodes)
        log_weights = np.log(3 * np.cosh(uniform_nodes) * spacing / np.sqrt(2 * np.pi))
    return nodes[:, None].astype(dtype), log_weights[:, None].astype(dtype)
