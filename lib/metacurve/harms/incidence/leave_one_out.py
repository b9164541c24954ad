"""Omit each trial in turn from a maximum likelihood incidence fit, in nearly linear time."""

import numpy as np
import pandas as pd

from metacurve.harms import leave_one_out
from metacurve.harms.incidence.estimation import Estimates, estimate_parameters
from metacurve.harms.incidence.group import Group
from metacurve.harms.incidence.profile_intervals import (
    MAX_GRID_STARTS,
    compute_confidence_interval,
    compute_profile_cutoff,
    compute_t_cutoff,
)
from metacurve.harms.incidence.tables import build_leave_one_out_table
from metacurve.harms.incidence.targets import (
    Targets,
    build_targets,
    convert_to_risk,
    estimate_targets,
)
from metacurve.numerics.arrays import Bools, Floats, Ints
from metacurve.numerics.batching import MEMORY_CHUNK_SIZE, iterate_chunks
from metacurve.numerics.differences import compute_derivatives, get_stencil
from metacurve.numerics.progress import track_progress
from metacurve.numerics.refitting import refit_until_accurate


def run_leave_one_out(group: Group, estimates: Estimates, times: Floats) -> pd.DataFrame:
    """Tabulate the risks at ``times`` when ``estimates.model`` omits each trial of ``group``."""
    trial_count, design = group.trial_count, group.coding.level_matrix
    converged = np.ones((trial_count, len(design) * len(times)), dtype=bool)

    def refit(trial_indices: Ints) -> Floats:
        log_hazards, converged[trial_indices] = _refit(estimates, trial_indices, times, design)
        return log_hazards

    if trial_count >= leave_one_out.MIN_APPROXIMATED_TRIAL_COUNT and _is_regular(estimates):
        targets = build_targets(estimates, times, design)
        log_hazards, priorities, se = _approximate_log_hazards(estimates, targets)
        tolerances = leave_one_out.MAX_STANDARDIZED_ERROR * se
        refit_until_accurate(
            log_hazards, refit, priorities, tolerances, leave_one_out.FIRST_ROUND_SIZE
        )
    else:
        log_hazards = refit(np.arange(trial_count))
    return build_leave_one_out_table(group, times, convert_to_risk(log_hazards), converged)


def _is_regular(estimates: Estimates) -> bool:
    """Test whether the likelihood is smooth, with one maximum in the interior of its range."""
    model, theta = estimates.model, estimates.theta[0]
    is_interior = (np.abs(theta) < model.bounds[1]).all() and not estimates.is_divergent[0]
    has_constant_outcome = estimates.has_zero_risk[0] or estimates.has_unit_risk[0]
    is_unimodal = not (model.estimates_tau or model.is_nonsmooth(theta))
    return bool(estimates.converged[0] and is_interior and is_unimodal and not has_constant_outcome)


def _refit(
    estimates: Estimates, trial_indices: Ints, times: Floats, design: Floats
) -> tuple[Floats, Bools]:
    """Refit ``estimates.model`` without each of ``trial_indices``.

    Return the log cumulative hazards and their limits (refits, 3, targets) for each row of
    ``design`` and each of ``times``, and whether each converged (refits, targets).
    """
    batch, results = estimates.batch, []
    # Each time has two limits, which are searched from the estimate and from the grid starts.
    element_count = 2 * (1 + MAX_GRID_STARTS) * times.size * batch.trial_indices.size
    chunks = list(iterate_chunks(len(trial_indices), element_count, MEMORY_CHUNK_SIZE))
    for chunk in track_progress(chunks, "Leave-one-out", unit="batch"):
        is_included = batch.trial_indices != trial_indices[chunk, None]
        refits = estimate_parameters(
            estimates.model,
            batch.replace_counts(batch.events * is_included, batch.patients * is_included),
        )
        targets = build_targets(refits, times, design)
        low, high, converged = compute_confidence_interval(refits, targets)
        is_unidentified = (
            refits.is_divergent[targets.dataset_indices] & np.isinf(low) & np.isinf(high)
        )
        estimate = np.where(is_unidentified, np.nan, estimate_targets(refits, targets))
        converged &= refits.converged[targets.dataset_indices]
        results.append([estimate, low, high, converged])
    *log_hazards, converged = (
        np.concatenate(column).reshape(len(trial_indices), -1)
        for column in zip(*results, strict=True)
    )
    return np.stack(log_hazards, axis=1), converged


def _approximate_log_hazards(
    estimates: Estimates, targets: Targets
) -> tuple[Floats, Floats, Floats]:
    """Approximate ``targets`` and their limits without each trial, with shape (trials, 3, targets).

    Each side of a profile interval keeps its ratio to that of the Wald interval. Also return each
    trial's priority for a refit, and the standard errors (targets,) of the full fit.
    """
    model, batch, likelihood = estimates.model, estimates.batch, estimates.build_final_likelihood()
    trial_count, parameter_count = batch.first_arm_indices.size, model.parameter_count

    def differentiate_terms(theta: Floats) -> tuple[Floats, Floats]:
        _, gradients, hessians = likelihood.evaluate_terms(
            theta[None], np.zeros(1, int), parameter_count
        )
        return gradients[0], hessians[0]

    def estimate_with_se(theta: Floats, covariances: Floats) -> tuple[Floats, Floats]:
        points = (theta[:, None] + get_stencil(parameter_count)).reshape(1, -1, parameter_count)
        stencil_values = targets.compute_values(model, points).reshape(len(targets), len(theta), -1)
        values, gradients, _ = compute_derivatives(stencil_values, parameter_count)
        return values.T, np.sqrt(np.vecdot(gradients, np.matvec(covariances, gradients))).T

    theta, covariances, priorities = leave_one_out.approximate_refits(
        differentiate_terms, estimates.theta[0], trial_count
    )
    # The step of a trial that must be refitted can be arbitrarily large.
    theta[np.isinf(priorities)] = estimates.theta
    full_estimate, full_se = estimate_with_se(estimates.theta, estimates.covariance)
    low, high, converged = compute_confidence_interval(estimates, targets)
    margins = np.vstack([full_estimate, low, high]) - full_estimate
    if model.random_effects:
        margins *= np.sqrt(
            compute_t_cutoff(model, trial_count - 1) / compute_profile_cutoff(estimates)
        )
    estimate, se = estimate_with_se(theta, covariances)
    return (
        estimate[:, None] + (se / full_se)[:, None] * margins,
        np.where(converged.all() and np.isfinite(margins).all(), priorities, np.inf),
        full_se[0],
    )
