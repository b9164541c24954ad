"""The posterior without each trial, by reweighting the draws and refitting influential trials.

Dividing each draw's weight by a trial's likelihood, with that trial's random effects integrated
out, gives the posterior without it. The cost is linear in the number of trials.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from metacurve.harms.posterior.arms import Arms
from metacurve.harms.posterior.mixed_model import Variances, solve_mixed_model
from metacurve.harms.posterior.sampling import Draws
from metacurve.harms.posterior.sites import NODE_COUNT, integrate_site_errors
from metacurve.numerics.arrays import Bools, Floats, Ints
from metacurve.numerics.batching import CACHE_CHUNK_SIZE, iterate_chunks
from metacurve.numerics.expectation_propagation import Sites
from metacurve.numerics.inference import NORMAL_QUANTILE
from metacurve.numerics.progress import track_progress
from metacurve.numerics.refitting import refit_until_accurate

MIN_REWEIGHTED_TRIAL_COUNT = 50
FIRST_ROUND_SIZE = 4
MAX_STANDARDIZED_ERRORS = (0.05, 0.3, 0.3)
"""The accepted errors of a median and its limits, in posterior SDs. A refit has similar noise."""
MAX_LOGLIK_VARIANCE = 0.2
"""A trial whose log-likelihood has a larger posterior variance is always refitted."""


def summarize_without_each_trial(
    arms: Arms,
    draws: Draws,
    summarize: Callable[[Draws, Bools], Floats],
    refit: Callable[[int], Floats],
    is_essential: Bools,
) -> Floats:
    """Compute the medians and 95% limits of L quantities without each of T trials.

    Parameters
    ----------
    arms : Arms
        The arms of all the trials.
    draws : Draws
        The draws of the fit to ``arms``.
    summarize : callable
        Computes the summary (3, L), on a log scale, from reweighted draws and a mask (A,) of the
        retained arms.
    refit : callable
        Computes the same summary by a new fit without the trial at an index.
    is_essential : ndarray of bool, shape (T,)
        The trials that must be refitted, because a quantity may not be estimable without them.

    Returns
    -------
    ndarray, shape (T, 3, L)
    """

    def refit_trials(trial_indices: Ints) -> Floats:
        return np.array([*map(refit, track_progress(trial_indices, "Refits", unit="fit"))])

    if arms.trial_count < MIN_REWEIGHTED_TRIAL_COUNT or is_essential.all() or not draws.converged:
        return refit_trials(np.arange(arms.trial_count))
    _, low, high = full_summary = summarize(draws, np.ones(len(arms.patients), dtype=bool))
    summaries = np.tile(full_summary, (arms.trial_count, 1, 1))
    priorities = np.full(arms.trial_count, np.inf)
    logliks = _compute_trial_logliks(draws, arms.trial_count)
    for trial_index in track_progress(np.flatnonzero(~is_essential), "Reweighting", unit="trial"):
        is_retained = arms.trial_indices != trial_index
        variance = draws.compute_sd(logliks[trial_index]) ** 2
        if variance < MAX_LOGLIK_VARIANCE and _has_same_model(arms, is_retained):
            weights = draws.weights * special.softmax(-logliks[trial_index])
            if not draws.source.updates_shape:
                weights /= np.bincount(draws.shape_indices, weights)[draws.shape_indices]
            reweighted_draws = replace(draws, weights=weights / weights.sum())
            summaries[trial_index] = summarize(reweighted_draws, is_retained)
            priorities[trial_index] = variance
    tolerances = np.outer(MAX_STANDARDIZED_ERRORS, (high - low) / (2 * NORMAL_QUANTILE))
    refit_until_accurate(summaries, refit_trials, priorities, tolerances, FIRST_ROUND_SIZE)
    return summaries


def _has_same_model(arms: Arms, is_retained: Bools) -> bool:
    """Test whether the ``arms`` that are retained have the shapes and the terms of the full fit."""

    def describe_model(arms: Arms) -> tuple[object, ...]:
        has_control = arms.sum_by_trial(1.0 * ~arms.is_treated).all()
        return arms.has_equal_follow_up, has_control, arms.has_onset.sum()

    return describe_model(arms.select(is_retained)) == describe_model(arms)


def _compute_trial_logliks(draws: Draws, trial_count: int) -> Floats:
    """Compute each trial's marginal log-likelihood at each of ``draws``, with shape (T, R).

    It is the Gaussian integral under the sites, corrected arm by arm as the draws' weights are. It
    is 0 for a trial that the sampler did not use, and has mean 0 at each shape if those are fixed.
    """
    source, shape_indices = draws.source, draws.shape_indices
    arms, sd_indices = source.arms, source.sd_indices
    logliks = np.zeros((trial_count, len(shape_indices)))
    means, variances = np.empty((2, len(shape_indices), len(arms.patients)))
    trial_variances, treatment_variances, arm_variances = (
        np.broadcast_to(array, source.sites.precision.shape) for array in source.variances[:3]
    )
    trial_indices = arms.trial_indices[arms.trial_starts]
    for trial_index in track_progress(trial_indices, "Likelihoods", unit="trial"):
        is_member = arms.trial_indices == trial_index
        shape_rows, sd_rows = (np.ix_(rows, is_member) for rows in (shape_indices, sd_indices))
        posterior = solve_mixed_model(
            arms.select(is_member),
            source.design[:0, is_member],
            source.offsets[shape_rows] + source.coefficients @ source.design[:, is_member],
            source.slopes[shape_rows],
            Sites(*(array[sd_rows] for array in source.sites)),
            Variances(
                trial_variances[sd_rows],
                treatment_variances[sd_indices, :1],
                arm_variances[sd_rows],
                np.empty(0),
            ),
        )
        logliks[trial_index] = posterior.log_evidence
        means[:, is_member], _, variances[:, is_member] = posterior.condition_arms()
    for chunk in iterate_chunks(len(shape_indices), len(arms.patients), CACHE_CHUNK_SIZE):
        sites = Sites(*(array[sd_indices[chunk]] for array in source.sites))
        errors = integrate_site_errors(arms, sites, means[chunk], variances[chunk], NODE_COUNT)
        np.add.at(logliks[:, chunk], arms.trial_indices, errors.log_integrals.T)
    if not source.updates_shape:
        by_shape = logliks.reshape(trial_count, len(source.slopes), -1)
        by_shape -= by_shape.mean(axis=2, keepdims=True)
    return logliks
