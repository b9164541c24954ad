"""Omit each trial in turn from a maximum likelihood fit, in nearly linear time."""

from dataclasses import replace
from functools import partial

import numpy as np

from metacurve.harms import leave_one_out
from metacurve.harms.hazard_ratio.batch import Batch, correct_network_covariance, fit_batch
from metacurve.harms.hazard_ratio.estimation import (
    Estimates,
    compute_null_projection,
    compute_within_trial_design,
    is_estimable,
)
from metacurve.harms.hazard_ratio.likelihood import compute_loadings, compute_profile_loglik
from metacurve.harms.hazard_ratio.penalty import compute_jeffreys_penalty
from metacurve.numerics.arrays import Bools, Floats, Ints
from metacurve.numerics.batching import put_rows, take_rows
from metacurve.numerics.refitting import refit_until_accurate


def fit_without_each_trial(
    batch: Batch, estimates: Estimates, contrasts: Floats, *, penalize: bool
) -> Estimates:
    """Fit the model of ``estimates`` once for each element of ``batch.omitted_index``.

    ``batch`` omits each of its T trials in order, and row 0 of ``estimates`` is the fit to all.
    An approximated row is accurate for ``contrasts`` (L, K) and their confidence limits.
    ``penalize`` is as for :func:`fit_batch`.
    """
    fit = partial(fit_batch, random_effects=bool(estimates.sigma.size), penalize=penalize)
    is_regular = estimates.converged[0] and estimates.is_penalized[0] == penalize
    is_regular = is_regular and np.allclose(estimates.null_projection[0], 0)
    if len(batch) < leave_one_out.MIN_APPROXIMATED_TRIAL_COUNT or not is_regular:
        return fit(batch)
    refits, priorities = _approximate_estimates(batch, estimates, penalize=penalize)

    def compute_log_limits(estimates: Estimates) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(estimates.compute_ratios(contrasts)).swapaxes(0, 1)

    def refit(trial_indices: Ints) -> Floats:
        exact_fits = fit(replace(batch, omitted_index=trial_indices))
        put_rows(refits, trial_indices, exact_fits)
        return compute_log_limits(exact_fits)

    tolerances = (
        leave_one_out.MAX_STANDARDIZED_ERROR * estimates.compute_log_ratios(contrasts)[1][0]
    )
    refit_until_accurate(
        compute_log_limits(refits), refit, priorities, tolerances, leave_one_out.FIRST_ROUND_SIZE
    )
    return refits


def find_essential_trials(batch: Batch, contrasts: Floats) -> Bools:
    """Test whether any of ``contrasts`` (L, K) may be inestimable without each trial of ``batch``.

    That requires a total leverage of at least 1 in the within-trial design of its one dataset,
    unless a contrast is inestimable from all the trials.
    """
    trials = batch.build_trials(np.zeros(1, int))
    design = compute_within_trial_design(trials)
    rows = design.reshape(-1, design.shape[2])
    leverages = np.vecdot(rows, np.linalg.pinv(rows).T).reshape(len(design), -1).sum(axis=1)
    return (leverages > 0.99) | ~is_estimable(
        contrasts, compute_null_projection(trials, 1)[0]
    ).all()


def _approximate_estimates(
    batch: Batch, estimates: Estimates, *, penalize: bool
) -> tuple[Estimates, Floats]:
    """Approximate :func:`fit_without_each_trial`, and return each row's priority for a refit.

    Only the coefficients, their covariance and the degrees of freedom are updated.
    """
    trial_count, coefficient_count = len(batch), estimates.beta.shape[1]
    full_batch = replace(batch, omitted_index=np.array([-1]))
    trials, loadings = full_batch.build_trials(np.array([0])), None
    if estimates.sigma.size:
        loadings = compute_loadings(trials, fit_batch(full_batch, penalize=penalize).beta)

    def differentiate_terms(parameters: Floats) -> tuple[Floats, Floats]:
        beta, sigma = np.hsplit(np.tile(parameters, (trial_count, 1)), [coefficient_count])
        _, gradients, hessians = compute_profile_loglik(trials, beta, sigma, loadings)
        if penalize:
            _, gradient, hessian = compute_jeffreys_penalty(
                trials, beta, estimates.null_projection[:1]
            )
            padding = 0, sigma.shape[1]
            gradients = np.vstack([gradients, np.pad(gradient, [(0, 0), padding])])
            hessians = np.vstack([hessians, np.pad(hessian, [(0, 0), padding, padding])])
        return gradients, hessians

    parameters, covariances, priorities = leave_one_out.approximate_refits(
        differentiate_terms, np.append(estimates.beta[0], estimates.sigma[0]), trial_count
    )
    refits = replace(
        take_rows(estimates, np.zeros(trial_count, dtype=int)),
        beta=parameters[:, :coefficient_count],
        covariance=covariances[:, :coefficient_count, :coefficient_count],
        df=estimates.df[0] - trials.contrast_counts,
    )
    return correct_network_covariance(batch, refits), priorities
