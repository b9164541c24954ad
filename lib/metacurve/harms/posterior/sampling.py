"""Draw the shape, the between-trial SD and the coefficients from their posterior.

1. For each candidate SD, expectation propagation replaces each arm's likelihood by a Gaussian site.
   The candidates are refined until they resolve the SD's posterior.
2. With those sites, the mixed model has a closed form for every pair of a shape and an SD. These
   pairs form the components of a proposal distribution.
3. Each draw is weighted by the ratio of the exact likelihoods to the sites, which restores the
   skewness that rare events and censored counts cause. The ratio is integrated arm by arm, which is
   exact if each trial has one arm, and a first-order correction otherwise.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from metacurve.harms.posterior.arms import Arms, Link
from metacurve.harms.posterior.mixed_model import Variances, solve_mixed_model
from metacurve.harms.posterior.sites import fit_sites, integrate_site_errors
from metacurve.numerics.arrays import Floats, Ints, set_read_only
from metacurve.numerics.batching import CACHE_CHUNK_SIZE, iterate_chunks
from metacurve.numerics.expectation_propagation import Sites
from metacurve.numerics.importance_sampling import compute_weighted_quantiles
from metacurve.numerics.inference import TAIL_PROBABILITY
from metacurve.numerics.sobol import iterate_sobol_blocks

DRAW_COUNT = 2048
MIN_EFFECTIVE_SIZE = 100
SD_PRIOR_SCALE = 0.7
SD_PRIOR_DF = 4
MAX_SD = 3.5
SD_CANDIDATE_COUNT = 12
MAX_SD_CANDIDATE_PROBABILITY = 0.45
MAX_REFINEMENT_COUNT = 5
_WEIGHT_NODE_COUNT = 4
_CENSORED_NODE_COUNT = 9
_NEGLIGIBLE_PROBABILITY = 1e-4
_MAX_OFFSET_CHANGE = 0.3
_MIN_PROPOSAL_DF = 6


@dataclass(frozen=True, kw_only=True)
class MixedModelProblem:
    """A mixed model of the arms' log hazards, as in :mod:`mixed_model`.

    Attributes
    ----------
    arms : Arms
        The counts and trials.
    link : Link
        The link of ``arms`` under each of S equally probable shapes.
    design : ndarray, shape (K, A)
        The transposed design matrix.
    offsets : ndarray broadcastable to (S, A), or float
        The known part of the log hazard.
    build_variances : callable
        Maps the candidate SDs, shape (C, 1), to the model's ``Variances``.
    random_effects : bool
        Whether the SD has its half-t prior, instead of being 0.
    updates_shape : bool
        Whether the counts reweight the shapes. Otherwise the shapes stay equally probable.
    """

    arms: Arms
    link: Link
    design: Floats
    offsets: Floats | float
    build_variances: Callable[[Floats], Variances]
    random_effects: bool
    updates_shape: bool


class DrawSource(NamedTuple):
    """The arrays of a ``MixedModelProblem`` and its proposal that give each draw's likelihood.

    ``offsets`` and ``slopes`` have a row per shape, and ``sites`` and ``variances`` a row per
    candidate SD. ``sd_indices`` (R,) and ``coefficients`` (R, K) are the untransformed draws.
    """

    arms: Arms
    design: Floats
    offsets: Floats
    slopes: Floats
    sites: Sites
    variances: Variances
    sd_indices: Ints
    coefficients: Floats
    updates_shape: bool


@dataclass(frozen=True, kw_only=True)
class Draws:
    """R weighted draws from a posterior.

    Attributes
    ----------
    shape_indices : ndarray of int, shape (R,)
        The shape of each draw. Unless the counts reweight the shapes, it is the same for every
        problem, so that the draws of two problems can be paired.
    sds, coefficients : ndarray, shapes (R,) and (R, K)
        The between-trial SD and β.
    weights : ndarray, shape (R,)
        The importance weights, which sum to 1.
    new_trial_effects, auxiliary_deviates : ndarray, shape (R,)
        Independent standard normal deviates, for prediction and for a further source of error.
    coefficients_by_shape : ndarray, shape (S, K)
        The approximate posterior mean of β given each shape.
    source : DrawSource
        The model that they were drawn from, for reweighting.
    is_widened : bool
        Whether limits must also hold under the earliest and the latest quarter of the shapes. If no
        amount of counts identifies the shape, a credible interval covers too rarely under those.
    """

    shape_indices: Ints
    sds: Floats
    coefficients: Floats
    weights: Floats
    new_trial_effects: Floats
    auxiliary_deviates: Floats
    coefficients_by_shape: Floats
    source: DrawSource
    is_widened: bool = False

    @property
    def converged(self) -> bool:
        """Whether Kish's effective sample size is at least ``MIN_EFFECTIVE_SIZE``."""
        return bool(self.weights @ self.weights * MIN_EFFECTIVE_SIZE <= 1)

    def compute_sd(self, values: Floats) -> Floats:
        """Compute the posterior SD of ``values`` (R, ...), with shape (...)."""
        deviations = values - np.tensordot(self.weights, values, axes=1)
        return np.sqrt(np.tensordot(self.weights, deviations**2, axes=1))

    def tabulate_parameters(self, values_by_name: Mapping[str, Floats]) -> pd.DataFrame:
        """Tabulate the median and SD of each parameter's R draws, as in ``Fit.params``."""
        values = np.column_stack(list(values_by_name.values()))
        columns = {"estimate": self.summarize(values)[0], "se": self.compute_sd(values)}
        return pd.DataFrame({"parameter": list(values_by_name), **columns})

    def summarize(self, values: Floats) -> Floats:
        """Compute the median and the 95% limits of ``values`` (R, ...), with shape (3, ...)."""
        probabilities = 0.5, TAIL_PROBABILITY, 1 - TAIL_PROBABILITY
        quantiles = np.array(
            [
                compute_weighted_quantiles(values[rows], self.weights[rows], probabilities)
                for rows in self.list_subsets()
            ]
        )
        return np.array([quantiles[0, 0], quantiles[:, 1].min(axis=0), quantiles[:, 2].max(axis=0)])

    def list_subsets(self) -> list[slice]:
        """List all the draws, which are ordered by shape, and the subsets that widen limits."""
        quarter_size = len(self.weights) // 4
        return [slice(None)] + [slice(quarter_size), slice(-quarter_size, None)] * self.is_widened


@dataclass(frozen=True)
class _Proposal:
    """A mixture with a Gaussian component for each of S shapes and C candidate SDs.

    Attributes
    ----------
    sds : ndarray, shape (C,)
        The candidates.
    sites : Sites
        Each candidate's sites, shape (C, A).
    log_site_errors : ndarray, shape (C,)
        The log ratio of the exact likelihood to the sites that ``probabilities`` assumes.
    probabilities, means : ndarray, shapes (S, C) and (S, C, K)
        The probability of each component, and its mean of β.
    """

    sds: Floats
    sites: Sites
    log_site_errors: Floats
    probabilities: Floats
    means: Floats


def sample_problem(problem: MixedModelProblem, *, first_dimension: int = 0) -> Draws:
    """Draw ``DRAW_COUNT`` quasi-random points from the posterior of ``problem``.

    They use the K + 4 coordinates of a fixed Sobol' sequence that start at ``first_dimension``.
    The draws of two problems are independent, given the shape, if these ranges do not overlap.
    """
    proposal = _build_proposal(problem)
    sd_uniforms, deviates, log_weights, normal_deviates = _get_points(
        first_dimension, len(problem.design)
    )
    shape_probabilities = proposal.probabilities.sum(axis=1)
    shape_indices = np.searchsorted(
        shape_probabilities.cumsum(), (np.arange(DRAW_COUNT) + 0.5) / DRAW_COUNT
    )
    sd_probabilities = proposal.probabilities / shape_probabilities[:, None].clip(1e-300)
    sd_indices, sds = _draw_sds(proposal.sds, sd_probabilities[shape_indices], sd_uniforms)
    log_weights = log_weights - proposal.log_site_errors[sd_indices]
    coefficients = np.empty_like(deviates)
    # A censored count's likelihood is nearly a step function, which needs more nodes.
    node_count = _CENSORED_NODE_COUNT if problem.arms.is_censored.any() else _WEIGHT_NODE_COUNT
    offsets = problem.offsets - problem.link.log_hazard
    for chunk in iterate_chunks(DRAW_COUNT, offsets.shape[1], CACHE_CHUNK_SIZE):
        components, inverse = np.unique(
            shape_indices[chunk] * len(proposal.sds) + sd_indices[chunk], return_inverse=True
        )
        shape_rows, sd_rows = np.divmod(components, len(proposal.sds))
        sites = Sites(*(array[sd_rows] for array in proposal.sites))
        posterior = solve_mixed_model(
            problem.arms,
            problem.design,
            offsets[shape_rows],
            problem.link.slope[shape_rows],
            sites,
            problem.build_variances(proposal.sds[sd_rows, None]),
        )
        roots = np.linalg.cholesky(posterior.covariance)[inverse]
        coefficients[chunk] = posterior.mean[inverse] + np.matvec(roots, deviates[chunk])
        intercepts, loadings, arm_variances = posterior.condition_arms()
        arm_means = intercepts[inverse] + np.vecmat(coefficients[chunk], loadings[inverse])
        dtype = problem.arms.loglik_dtype
        log_weights[chunk] += integrate_site_errors(
            problem.arms,
            Sites(*(array.astype(dtype)[inverse] for array in sites)),
            arm_means.astype(dtype),
            arm_variances.astype(dtype)[inverse],
            node_count,
        ).log_integrals.sum(axis=-1, dtype=float)
    if not problem.updates_shape:
        # The shapes have equal numbers of consecutive draws, and keep equal total weights.
        log_weights = special.log_softmax(log_weights.reshape(len(offsets), -1), axis=1).ravel()
    return Draws(
        shape_indices=shape_indices,
        sds=sds,
        coefficients=coefficients,
        weights=special.softmax(log_weights),
        new_trial_effects=normal_deviates[0],
        auxiliary_deviates=normal_deviates[1],
        coefficients_by_shape=np.vecmat(sd_probabilities, proposal.means),
        source=DrawSource(
            problem.arms,
            problem.design,
            offsets,
            problem.link.slope,
            proposal.sites,
            problem.build_variances(proposal.sds[:, None]),
            sd_indices,
            coefficients,
            problem.updates_shape,
        ),
    )


def _draw_sds(candidates: Floats, probabilities: Floats, uniforms: Floats) -> tuple[Ints, Floats]:
    """Invert the distribution of the SD at ``uniforms`` (R, 1), for ``probabilities`` (R, C).

    Return the index of each draw's candidate, and its SD within that candidate's interval, so that
    the SD's quantiles are not confined to ``candidates``.
    """
    excesses = uniforms - probabilities.cumsum(axis=1) + probabilities
    positions = (excesses / probabilities.clip(1e-300)).clip(0, 1).sum(axis=1)
    roots = np.sqrt(candidates)
    step = np.ptp(roots) / max(len(roots) - 1, 1)
    return positions.astype(int).clip(max=len(roots) - 1), (
        roots[0] + (positions - 0.5) * step
    ) ** 2


def _build_proposal(problem: MixedModelProblem) -> _Proposal:
    """Fit each candidate SD's sites at its average shape, and refine the shapes and candidates.

    The candidates are the midpoints of equal intervals of √SD. They are refined until none has a
    probability above ``MAX_SD_CANDIDATE_PROBABILITY``.
    """
    offsets, slopes = problem.offsets - problem.link.log_hazard, problem.link.slope
    shape_weights = np.full((1, len(slopes)), 1 / len(slopes))
    edges = np.linspace(0, np.sqrt(MAX_SD), SD_CANDIDATE_COUNT + 1)
    for _ in range(MAX_REFINEMENT_COUNT):
        midpoints = (edges[1:] + edges[:-1]) / 2
        sds, log_priors = np.zeros(1), np.zeros(1)
        if problem.random_effects:
            sds = midpoints**2
            log_priors = np.log(midpoints) - (SD_PRIOR_DF + 1) / 2 * np.log1p(
                (sds / SD_PRIOR_SCALE) ** 2 / SD_PRIOR_DF
            )
        variances = problem.build_variances(sds[:, None])
        solve = partial(solve_mixed_model, problem.arms, problem.design, variances=variances)
        average_offsets = shape_weights @ offsets
        sites, log_site_errors = fit_sites(
            problem.arms, partial(solve, average_offsets, shape_weights @ slopes), len(sds)
        )
        log_probabilities = np.empty((len(slopes), len(sds)))
        means = np.empty((*log_probabilities.shape, len(problem.design)))
        for chunk in iterate_chunks(len(slopes), sites.precision.size, CACHE_CHUNK_SIZE // 2):
            posterior = solve(offsets[chunk, None], slopes[chunk, None], sites)
            log_probabilities[chunk], means[chunk] = posterior.log_evidence, posterior.mean
        probabilities = special.softmax(
            log_probabilities + log_site_errors + log_priors,
            axis=None if problem.updates_shape else 1,
        )
        probabilities /= probabilities.sum()
        sd_probabilities = probabilities.sum(axis=0)
        shape_weights = (probabilities.T + 1e-200) / (probabilities + 1e-200).sum(axis=0)[:, None]
        offset_changes = np.ptp(shape_weights @ offsets - average_offsets, axis=1)
        if len(sds) > 1 and sd_probabilities.max() > MAX_SD_CANDIDATE_PROBABILITY:
            first, last = np.flatnonzero(sd_probabilities > _NEGLIGIBLE_PROBABILITY)[[0, -1]]
            # A mode between two midpoints can extend into the neighbouring interval.
            low, high = np.interp([first - 0.5, last + 1.5], np.arange(len(edges)), edges)
            edges = np.linspace(low, high, SD_CANDIDATE_COUNT + 1)
            shape_weights = shape_weights[np.abs(edges[1:, None] - midpoints).argmin(axis=1)]
        elif sd_probabilities @ offset_changes < _MAX_OFFSET_CHANGE:
            break
    return _Proposal(sds, sites, log_site_errors, probabilities, means)


@cache
def _get_points(first_dimension: int, coefficient_count: int) -> tuple[Floats, ...]:
    """Return the fixed variates of the R draws of K = ``coefficient_count`` coefficients.

    They are uniforms (R, 1) for the SD, multivariate t deviates (R, K) for β, the log ratio (R,) of
    the normal density to the t density at those deviates, and two further normal deviates (2, R).
    """
    dimension = first_dimension + coefficient_count + 4
    uniforms = next(iterate_sobol_blocks(dimension, DRAW_COUNT, seed=0))[:, first_dimension:]
    # With fixed df, the radial mismatch with a normal target would grow with the dimension.
    df = max(_MIN_PROPOSAL_DF, coefficient_count)
    deviates = special.ndtri(uniforms[:, 1:-3]) * np.sqrt(
        df / special.chdtri(df, uniforms[:, -3:-2])
    )
    squared_norms = np.vecdot(deviates, deviates)
    log_ratios = (df + coefficient_count) / 2 * np.log1p(squared_norms / df) - squared_norms / 2
    return set_read_only((uniforms[:, :1], deviates, log_ratios, special.ndtri(uniforms[:, -2:].T)))
