"""Estimate the two-stage model for a batch of data sets."""

from dataclasses import dataclass

import numpy as np

from metacurve.accuracy.two_stage.covariance_structures import (
    CovarianceStructure,
    create_covariance_structure,
)
from metacurve.accuracy.two_stage.initialization import refine_start
from metacurve.accuracy.two_stage.likelihood import Likelihood
from metacurve.accuracy.two_stage.options import Covariance, Method, Within
from metacurve.accuracy.two_stage.stage_one import StageOne, compute_stage_one
from metacurve.numerics.arrays import Bools, Floats, Ints
from metacurve.numerics.batching import MEMORY_CHUNK_SIZE, concatenate_batches, iterate_chunks
from metacurve.numerics.optimize import maximize
from metacurve.numerics.progress import track_progress

ESTIMABILITY_TOLERANCE = 1e-6
MIN_SUBSAMPLED_STUDY_COUNT = 500
"""The study count from which a fit starts at the estimates of every ``SUBSAMPLE_STEP``-th study.

That halves the number of iterations over all studies.
"""
SUBSAMPLE_STEP = 16


@dataclass(frozen=True)
class Estimates:
    """The estimates of B fits, each with P mean coefficients and Q between-study parameters.

    Attributes
    ----------
    coefficients : ndarray, shape (B, P)
        The estimated coefficients of the mean logits.
    covariance : ndarray, shape (B, P, P)
        The sampling covariance of ``coefficients``.
    scores : ndarray, shape (B, studies, P)
        The gradient of each study's log-likelihood with respect to ``coefficients``.
    null_projection : ndarray, shape (B, P, P)
        The projection onto the combinations of ``coefficients`` that are not estimable.
    x : ndarray, shape (B, Q)
        The parameters of the between-study covariance structure.
    x_covariance : ndarray, shape (B, Q, Q)
        The sampling covariance of ``x``.
    loglik, converged : ndarray, shape (B,)
        The maximized log-likelihood of each fit, and whether its optimizer converged.
    """

    coefficients: Floats
    covariance: Floats
    scores: Floats
    null_projection: Floats
    x: Floats
    x_covariance: Floats
    loglik: Floats
    converged: Bools

    def compute_linear_combinations(self, combination_weights: Floats) -> Floats:
        """Multiply ``combination_weights``, shape (..., P), by each fit's ``coefficients``.

        The result has shape (B, ...), and is NaN for a combination that is not estimable.
        """
        weight_matrix = combination_weights.reshape(-1, combination_weights.shape[-1])
        is_estimable = (
            np.abs(weight_matrix @ self.null_projection).max(axis=-1) < ESTIMABILITY_TOLERANCE
        )
        combination_values = np.where(
            is_estimable, (weight_matrix @ self.coefficients[..., None])[..., 0], np.nan
        )
        return combination_values.reshape(-1, *combination_weights.shape[:-1])


def estimate_parameters(
    positives: Floats,
    totals: Floats,
    basis: Floats,
    *,
    covariance: Covariance,
    method: Method,
    within: Within,
    effects: Floats | None = None,
    pool_index: Ints | None = None,
) -> Estimates:
    """Compute the observed logits, and maximize their profile likelihood.

    Parameters
    ----------
    positives, totals : ndarray, shape (B, studies, strata, 2, K)
        The number of positive results and the number tested, the diseased group first.
    basis, effects : ndarray
        The columns of the design matrix, as for ``Likelihood``.
    covariance, method, within : str
        As for ``fit_two_stage``.
    pool_index : ndarray of int, shape (studies, strata), optional
        As for ``compute_stage_one``.

    Returns
    -------
    Estimates
    """
    structure = create_covariance_structure(covariance, totals.shape[-1])
    # The Hessian needs two arrays with an entry for each count, logit and parameter.
    item_size = 4 * totals[0].size * totals.shape[-1] * len(structure.initial_x)
    chunk_estimates = []
    chunks = list(iterate_chunks(len(totals), item_size, MEMORY_CHUNK_SIZE))
    for chunk in track_progress(chunks, "Two-stage fits", unit="batch"):
        stage_one = compute_stage_one(positives[chunk], totals[chunk], within, pool_index)
        chunk_estimates.append(_maximize_likelihood(stage_one, basis, structure, method, effects))
    return concatenate_batches(chunk_estimates)


def _maximize_likelihood(
    stage_one: StageOne,
    basis: Floats,
    structure: CovarianceStructure,
    method: Method,
    effects: Floats | None,
) -> Estimates:
    """Maximize the ``Likelihood`` that has these arguments."""
    batch_size, study_count = stage_one.logits.shape[:2]
    batch_indices, initial_x = np.arange(batch_size), np.tile(structure.initial_x, (batch_size, 1))
    is_large = study_count >= MIN_SUBSAMPLED_STUDY_COUNT
    if is_large:
        subsample = np.s_[::SUBSAMPLE_STEP]
        subsample_effects = None if effects is None else effects[subsample]
        subsample_estimates = _maximize_likelihood(
            stage_one.select_studies(subsample), basis, structure, method, subsample_effects
        )
        initial_x = np.where(
            subsample_estimates.converged[:, None], subsample_estimates.x, initial_x
        )
    likelihood = Likelihood(stage_one, basis, structure, method, effects)
    optimum = maximize(
        likelihood,
        refine_start(likelihood, initial_x),
        lower=-structure.bound,
        upper=structure.bound,
        tolerance=1e-3 if is_large else 1e-8,
        noise=1e-7,
        radius=0.25,
        progress_label="Two-stage fit",
    )
    # A large fit takes its last Newton step without evaluating the derivatives again.
    x = optimum.extrapolate_x().clip(-structure.bound, structure.bound) if is_large else optimum.x
    gls_solution = likelihood.solve_gls(x, batch_indices)
    return Estimates(
        coefficients=gls_solution.coefficients[..., 0],
        covariance=gls_solution.covariance,
        scores=likelihood.compute_scores(gls_solution),
        null_projection=likelihood.null_projection,
        x=x,
        x_covariance=optimum.compute_covariance(),
        loglik=gls_solution.loglik,
        converged=optimum.converged,
    )
