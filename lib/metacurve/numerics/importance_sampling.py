"""Adaptive multiple importance sampling of a posterior with up to a few dozen parameters.

Each round draws scrambled Sobol' points from a mixture of multivariate t distributions, fitted to
the weighted draws so far. Every draw is weighted against the average of all rounds' proposals, so
no density evaluation is discarded. Shapes use R draws, Q parameters and C mixture components.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from metacurve.numerics.arrays import Floats
from metacurve.numerics.progress import count_iterations
from metacurve.numerics.sobol import iterate_sobol_blocks

ROUND_SIZE = 1024
MIN_ROUND_COUNT = 3
MAX_DRAWS_PER_EFFECTIVE_DRAW = 24
MAX_ADAPTATION_COUNT = 12
SUFFICIENT_EFFICIENCY = 0.65
"""The effective sample size per draw above which the proposal is not adapted."""
MIN_PROPOSAL_DF = 5
MAX_COMPONENT_COUNT = 4
EM_ITERATION_COUNT = 4
EFFECTIVE_DRAWS_PER_PARAMETER = 20
"""The effective sample size per parameter that the fit of one mixture component requires."""


@dataclass(frozen=True)
class WeightedDraws:
    """An importance sample.

    Attributes
    ----------
    values : ndarray, shape (R, Q)
        The draws.
    weights : ndarray, shape (R,)
        Their positive weights, which sum to 1.
    effective_size : float
        Kish's effective sample size, ``1 / sum(weights**2)``.
    """

    values: Floats
    weights: Floats
    effective_size: float


def sample_posterior(
    log_density: Callable[[Floats], Floats],
    mode: Floats,
    covariance: Floats,
    *,
    seed: int,
    min_effective_size: float = 2000,
) -> WeightedDraws:
    """Draw an importance sample from an unnormalized density on unconstrained parameters.

    Parameters
    ----------
    log_density : callable
        Maps at most ``ROUND_SIZE`` draws, shape (R, Q), to their (R,) log-densities. The proposal
        has heavy tails, so extreme values occur. A result that is not finite gives a weight of 0.
    mode : ndarray, shape (Q,)
        The centre of the first proposal. It may be approximate.
    covariance : ndarray, shape (Q, Q)
        The positive definite scale matrix of the first proposal.
    seed : int
        The seed of the scramble. Equal seeds give equal draws.
    min_effective_size : float
        The effective sample size at which sampling stops.

    Returns
    -------
    WeightedDraws
        The caller must check ``effective_size``. It is below ``min_effective_size`` if
        ``MAX_DRAWS_PER_EFFECTIVE_DRAW`` times that many draws did not suffice.

    Raises
    ------
    ValueError
        If ``log_density`` is not finite at any draw of the first round.
    """
    parameter_count = len(mode)
    max_round_count = int(MAX_DRAWS_PER_EFFECTIVE_DRAW * min_effective_size / ROUND_SIZE)
    sobol_blocks = iterate_sobol_blocks(parameter_count + 1, ROUND_SIZE, seed)
    proposal = _StudentMixture(np.ones(1), mode[None], np.linalg.cholesky(covariance)[None])
    round_counts: Counter[_StudentMixture] = Counter()
    values, log_targets, log_proposals = np.empty((0, parameter_count)), np.empty(0), np.empty(0)
    for round_index in count_iterations(max(max_round_count, MIN_ROUND_COUNT), "Sampling"):
        new_values = proposal.transform_uniforms(next(sobol_blocks))
        new_log_targets = log_density(new_values)
        is_finite = np.isfinite(new_log_targets)
        if not (round_index or is_finite.any()):
            raise ValueError("log_density is not finite at any draw around mode.")
        new_values = new_values[is_finite]
        round_counts[proposal] += 1
        new_log_proposals = [
            np.log(round_count) + item.compute_log_density(new_values)
            for item, round_count in round_counts.items()
        ]
        log_proposals = np.r_[
            np.logaddexp(log_proposals, proposal.compute_log_density(values)),
            np.logaddexp.reduce(new_log_proposals),
        ]
        values = np.concatenate([values, new_values])
        log_targets = np.r_[log_targets, new_log_targets[is_finite]]
        weights = special.softmax(log_targets - log_proposals)
        effective_size = _compute_effective_size(weights)
        if round_index + 1 >= MIN_ROUND_COUNT and effective_size >= min_effective_size:
            break
        is_efficient = round_index > 0 and effective_size > SUFFICIENT_EFFICIENCY * len(values)
        if round_index < MAX_ADAPTATION_COUNT and not is_efficient:
            proposal = _fit_proposal(values, log_targets - log_proposals, round_index + 1)
    return WeightedDraws(values[weights > 0], weights[weights > 0], effective_size)


def compute_weighted_quantiles(values: Floats, weights: Floats, probabilities: ArrayLike) -> Floats:
    """Compute quantiles over axis 0, by inverting the weighted empirical distribution function.

    Parameters
    ----------
    values : ndarray, shape (R, ...)
        The draws of each quantity. They may be infinite.
    weights : ndarray, shape (R,)
        The non-negative weight of each draw.
    probabilities : array_like, shape (P,), or a scalar
        The probabilities of the quantiles.

    Returns
    -------
    ndarray, shape (P, ...), or (...) for a scalar
        The quantiles are on the first axis, as in ``numpy.quantile``. NaN if a draw is NaN.
    """
    return np.quantile(
        values, np.asarray(probabilities), axis=0, weights=weights, method="inverted_cdf"
    )


@dataclass(frozen=True, eq=False)
class _StudentMixture:
    """A mixture of t distributions: (C,) probabilities, (C, Q) means and (C, Q, Q) scale roots."""

    probabilities: Floats
    means: Floats
    cholesky: Floats

    @property
    def df(self) -> int:
        # With fixed df, the radial mismatch with a normal target would grow with the dimension.
        return max(MIN_PROPOSAL_DF, self.means.shape[1])

    def transform_uniforms(self, uniforms: Floats) -> Floats:
        """Map (R, Q + 1) ``uniforms`` to (R, Q) draws, through each conditional t distribution.

        Within a component, the first parameters then depend on only the first coordinates. That
        halves the variance of their quantiles, compared with a normal vector and a common radius.
        """
        component_indices = np.searchsorted(np.cumsum(self.probabilities[:-1]), uniforms[:, 0])
        conditional_df = self.df + np.arange(self.means.shape[1])
        ratios = special.stdtrit(conditional_df, uniforms[:, 1:]) / np.sqrt(conditional_df)
        # A coordinate is its ratio times the root of df plus the squares of those before it.
        growth = 1 + ratios**2
        standardized = ratios * np.sqrt(self.df * growth.cumprod(axis=1) / growth)
        offsets = np.matvec(self.cholesky[component_indices], standardized)
        return self.means[component_indices] + offsets

    def compute_log_density(self, values: Floats) -> Floats:
        """Compute the (R,) log-densities of ``values``, up to a constant that depends on Q only."""
        return np.logaddexp.reduce(self.compute_component_log_densities(values))

    def compute_component_log_densities(self, values: Floats) -> Floats:
        """Compute the (C, R) joint log-densities of each component and the (R, Q) ``values``."""
        standardized = np.linalg.inv(self.cholesky) @ (values.T - self.means[..., None])
        log_kernels = np.log1p(np.einsum("cqr,cqr->cr", standardized, standardized) / self.df)
        log_determinants = np.log(np.einsum("cqq->cq", self.cholesky)).sum(axis=1)
        log_constants = np.log(self.probabilities) - log_determinants
        return log_constants[:, None] - (self.df + values.shape[1]) / 2 * log_kernels


def _fit_proposal(values: Floats, log_weights: Floats, max_component_count: int) -> _StudentMixture:
    """Fit a mixture of at most ``max_component_count`` components to weighted (R, Q) ``values``.

    ``log_weights`` are tempered until their effective sample size supports one component.
    """
    required_size = min(EFFECTIVE_DRAWS_PER_PARAMETER * values.shape[1], len(values) / 4)
    while _compute_effective_size(weights := special.softmax(log_weights)) < required_size:
        log_weights = 0.7 * log_weights
    supported_count = int(_compute_effective_size(weights) / required_size)
    component_count = min(supported_count, max_component_count, MAX_COMPONENT_COUNT)
    mixture = _match_moments(values, weights[None], np.zeros((values.shape[1],) * 2))
    if component_count == 1:
        return mixture
    # The components start as slices across the direction of skewness, which is a funnel's axis.
    root = mixture.cholesky[0]
    standardized = (values - mixture.means) @ np.linalg.inv(root).T
    projections = standardized @ ((weights * np.vecdot(standardized, standardized)) @ standardized)
    slice_edges = compute_weighted_quantiles(
        projections, weights, np.arange(1, component_count) / component_count
    )
    responsibilities = np.eye(component_count)[:, np.searchsorted(slice_edges, projections)]
    for _ in range(EM_ITERATION_COUNT):
        mixture = _match_moments(values, weights * responsibilities, root @ root.T)
        responsibilities = special.softmax(mixture.compute_component_log_densities(values), axis=0)
    return mixture


def _match_moments(values: Floats, weights: Floats, prior_covariance: Floats) -> _StudentMixture:
    """Create a component from the moments of (R, Q) ``values`` under each row of (C, R) weights.

    ``prior_covariance`` is added with a weight of 1%, so that no component collapses.
    """
    probabilities = np.maximum(weights.sum(axis=1), np.finfo(float).eps)
    weights = weights / probabilities[:, None]
    means = weights @ values
    deviations = values.T - means[..., None]
    covariance = (deviations * weights[:, None]) @ deviations.mT + 0.01 * prior_covariance
    return _StudentMixture(probabilities, means, np.linalg.cholesky(covariance))


def _compute_effective_size(weights: Floats) -> float:
    return float(1 / (weights @ weights))
