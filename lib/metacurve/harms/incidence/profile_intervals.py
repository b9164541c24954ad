"""Profile-likelihood confidence intervals and prediction intervals for the risk and the hazard.

The *cutoff* is the decrease of the profile log-likelihood from its maximum at a confidence limit.
``find_profile_limits`` takes the absolute level instead, which is the maximum minus the cutoff.
"""

from functools import partial

import numpy as np

from metacurve.harms.incidence.estimation import Estimates
from metacurve.harms.incidence.likelihood import Likelihood
from metacurve.harms.incidence.parameters import Model
from metacurve.harms.incidence.targets import Targets, estimate_targets, find_boundary_side
from metacurve.numerics.arrays import Bools, Floats, Ints
from metacurve.numerics.batching import iterate_chunks, take_rows
from metacurve.numerics.differences import compute_derivatives, get_stencil
from metacurve.numerics.inference import (
    NORMAL_QUANTILE,
    TAIL_PROBABILITY,
    compute_critical_value,
    compute_degrees_of_freedom,
    compute_prediction_df,
)
from metacurve.numerics.optimize import select_best_starts
from metacurve.numerics.profile import ProfileLimits, find_profile_limits
from metacurve.numerics.progress import track_progress

# A limit beyond these bounds is reported as a risk of 0 or 1, or as a hazard of 0 or infinity.
_MIN_TARGET = -25.0
_MAX_LOG_CUMULATIVE_HAZARD = 3.5
_MAX_LOG_HAZARD = 10.0

_EXACT_CUTOFF = -np.log(TAIL_PROBABILITY)
_MAX_QUADRATURE_DISCREPANCY = 3.0
_REFINEMENT_CHUNK_SIZE = 2**11
"""The integrals per iteration in one step of the progress bar, which takes about a second."""
MAX_GRID_STARTS = 3
"""The number of grid points, besides the estimate, from which a multimodal search starts."""


def compute_profile_cutoff(estimates: Estimates) -> Floats:
    """Compute each data set's cutoff for a 95% interval.

    With no events, the likelihood is the probability of observing none, so the exact limit is
    where it equals 2.5%. The same applies if every patient had the event. With random effects, the
    cutoff is the one that gives Student's t interval for normal data.
    """
    cutoff = np.full(len(estimates.theta), NORMAL_QUANTILE**2 / 2)
    if estimates.model.random_effects:
        cutoff = compute_t_cutoff(estimates.model, estimates.batch.trial_counts)
    return np.where(estimates.has_zero_risk | estimates.has_unit_risk, _EXACT_CUTOFF, cutoff)


def compute_t_cutoff(model: Model, trial_counts: Ints | int) -> Floats:
    """Compute the cutoff of a random-effects ``model`` for each of ``trial_counts``."""
    df = _compute_trial_df(model, trial_counts)
    return trial_counts / 2 * np.log1p(compute_critical_value(df) ** 2 / df)


def compute_cutoff_increment(
    estimates: Estimates, theta: Floats, dataset_indices: Ints, cutoff: Floats
) -> Floats:
    """Compute the correction to add to ``cutoff`` (problems,) at each point of ``theta``.

    ``theta`` has shape (problems, points, parameters), and ``dataset_indices`` gives each problem's
    data set. The result has shape (problems, points), and is 0 if ``estimates`` has no cutoff
    correction.
    """
    correction = estimates.cutoff_correction
    if correction is None:
        return np.zeros(theta.shape[:2])
    cutoff_increment = correction.compute_increment(theta[..., -1], dataset_indices, cutoff)
    return cutoff_increment * ~estimates.has_zero_risk[dataset_indices, None]


def compute_confidence_interval(
    estimates: Estimates, targets: Targets
) -> tuple[Floats, Floats, Bools]:
    """Compute the 95% profile-likelihood interval of each of ``targets`` under ``estimates``.

    Returns
    -------
    low, high : ndarray, shape (targets,)
        The confidence limits, on the log scale of ``targets``.
    converged : ndarray of bool, shape (targets,)
        Whether the searches for both limits converged.
    """
    target_indices, side = np.tile(np.arange(len(targets)), 2), np.repeat([-1.0, 1.0], len(targets))
    limits, converged = compute_confidence_limits(estimates, targets[target_indices], side)
    low, high = limits.reshape(2, -1)
    return low, high, np.logical_and(*converged.reshape(2, -1))


def compute_prediction_interval(
    estimates: Estimates, targets: Targets, low: Floats, high: Floats
) -> tuple[Floats, Floats]:
    """Compute the lower and upper 95% t prediction limits of ``targets`` in a new trial.

    Each side uses the standard error implied by its confidence limit, ``low`` or ``high``. All
    limits have shape (targets,), and are on the log scale of ``targets``.
    """
    dataset_indices = targets.dataset_indices
    df = _compute_trial_df(estimates.model, estimates.batch.trial_counts[dataset_indices])
    # Maximum likelihood divides the between-trial variance by the number of trials, not by df.
    sd = estimates.model.unpack_parameters(estimates.theta[dataset_indices]).sd
    sd = sd * np.sqrt(estimates.batch.trial_counts[dataset_indices] / df)
    # A category with no events has no finite estimate, so its upper limit is the center.
    point_estimate = estimate_targets(estimates, targets)
    point_estimate = np.where(
        np.isneginf(point_estimate), np.minimum(high, _MAX_LOG_HAZARD), point_estimate
    )
    half_widths = np.array([point_estimate - low, high - point_estimate])
    se = half_widths / np.sqrt(2 * compute_profile_cutoff(estimates)[dataset_indices])
    margins = compute_critical_value(compute_prediction_df(df)) * np.hypot(sd, se)
    lower_margin, upper_margin = np.maximum(margins, half_widths)
    return point_estimate - lower_margin, point_estimate + upper_margin


def compute_confidence_limits(
    estimates: Estimates, targets: Targets, side: Floats, cutoff_fraction: Floats | float = 1.0
) -> tuple[Floats, Bools]:
    """Compute one profile-likelihood limit of each target.

    Parameters
    ----------
    estimates : Estimates
        The fit of each data set.
    targets : Targets
        The quantities whose limits to compute.
    side : ndarray, shape (targets,)
        −1 for a lower limit and +1 for an upper limit.
    cutoff_fraction : float or ndarray, shape (targets,)
        The fraction of the 95% cutoff at which to place the limit.

    Returns
    -------
    limits : ndarray, shape (targets,)
        The confidence limits, on the log scale of ``targets``.
    converged : ndarray of bool, shape (targets,)
        Whether each search converged.
    """
    exact_cutoff = _EXACT_CUTOFF * np.abs(find_boundary_side(estimates, targets))
    cutoff = compute_profile_cutoff(estimates)[targets.dataset_indices]
    cutoff = np.maximum(cutoff, exact_cutoff) * cutoff_fraction
    if estimates.model.distribution.has_shape:
        return _search_limits(estimates, targets, side, cutoff)

    # Under a constant hazard log time is an offset, so the reference time suffices for all times.
    deduplication_keys = np.column_stack([targets.dataset_indices, side, cutoff, targets.design])
    _, target_indices, inverse_indices = np.unique(
        deduplication_keys, axis=0, return_index=True, return_inverse=True
    )
    reference_targets = Targets(
        targets.dataset_indices[target_indices],
        np.zeros(target_indices.size),
        targets.design[target_indices],
        is_hazard=True,
    )
    limits, converged = _search_limits(
        estimates, reference_targets, side[target_indices], cutoff[target_indices]
    )
    return limits[inverse_indices] + targets.log_time, converged[inverse_indices]


def _compute_trial_df(model: Model, trial_counts: Ints | int) -> Floats:
    return compute_degrees_of_freedom(trial_counts, model.coefficient_count, "t")


def _search_limits(
    estimates: Estimates, targets: Targets, side: Floats, cutoff: Floats
) -> tuple[Floats, Bools]:
    """Return the profile limit of each of ``targets``, and whether its search converged.

    ``side`` is −1 for a lower limit and +1 for an upper limit, and ``cutoff`` is the decrease in
    log-likelihood at the limit. The search uses the coarse rule from several starts. If
    ``estimates.refined``, the most extreme limit is then refined with the full rule.
    """
    all_limits, all_converged = side * np.inf, np.ones(side.size, dtype=bool)
    active_rows = np.flatnonzero(find_boundary_side(estimates, targets) != side)
    if not active_rows.size:
        return all_limits, all_converged
    targets, side, cutoff = targets[active_rows], side[active_rows], cutoff[active_rows]

    search_result = _search_coarse_limits(estimates, targets, side, cutoff)
    if estimates.refined:
        _refine_limits(estimates, targets, side, cutoff, search_result)
    point_estimates = estimate_targets(estimates, targets)
    all_limits[active_rows] = side * np.maximum(side * search_result.limit, side * point_estimates)
    all_converged[active_rows] = search_result.converged
    return all_limits, all_converged


def _search_coarse_limits(
    estimates: Estimates, targets: Targets, side: Floats, cutoff: Floats
) -> ProfileLimits:
    """Search from each start with the coarse rule, and select each target's most extreme limit.

    The parameters are as for :func:`_search_limits`.
    """
    target_indices, starts = _select_starts(estimates, targets, side, cutoff)
    search_result = _trace_profile(
        estimates,
        targets[target_indices],
        starts,
        side[target_indices],
        cutoff[target_indices],
        use_full_rule=False,
    )
    signed_limit = side[target_indices] * search_result.limit + 1e-3 * search_result.converged
    if estimates.refined and _is_multimodal(estimates.model):
        # Each target's last start is the estimate, whose ridge is not a quadrature artifact.
        starts_at_estimate = np.diff(target_indices, append=-1) != 0
        is_valid = (
            _is_quadrature_accurate(estimates, targets[target_indices], search_result.x)
            | starts_at_estimate
        )
        signed_limit[~is_valid] = -np.inf
    return take_rows(search_result, select_best_starts(target_indices, signed_limit))


def _refine_limits(
    estimates: Estimates,
    targets: Targets,
    side: Floats,
    cutoff: Floats,
    search_result: ProfileLimits,
) -> None:
    """Update ``search_result`` in place with the full rule, where the coarse one is inaccurate.

    ``search_result`` has a row per target. The other parameters are as for :func:`_search_limits`.
    """
    model = estimates.model
    needs_full_rule = model.needs_full_rule(estimates.theta)[targets.dataset_indices]
    needs_full_rule |= model.needs_full_rule(search_result.x)
    target_indices = np.flatnonzero(needs_full_rule & np.isfinite(search_result.limit))
    element_count = estimates.batch.trial_indices.size * len(get_stencil(model.parameter_count))
    chunks = list(iterate_chunks(target_indices.size, element_count, _REFINEMENT_CHUNK_SIZE))
    for chunk in track_progress(chunks, "Confidence limits", unit="batch"):
        rows = target_indices[chunk]
        refined_result = _trace_profile(
            estimates,
            targets[rows],
            search_result.x[rows],
            side[rows],
            cutoff[rows],
            use_full_rule=True,
        )
        # A nonsmooth profile can cross the cutoff many times, so the outer of the limits is used.
        outer_limit = side[rows] * np.maximum(
            side[rows] * search_result.limit[rows], side[rows] * refined_result.x[:, 0]
        )
        is_reliable = refined_result.converged & ~model.is_nonsmooth(refined_result.x)
        search_result.limit[rows] = np.where(is_reliable, refined_result.limit, outer_limit)
        search_result.converged[rows] |= refined_result.converged


def _select_starts(
    estimates: Estimates, targets: Targets, side: Floats, cutoff: Floats
) -> tuple[Ints, Floats]:
    """Select the starting points with the most extreme Wald limits from the estimate and the grid.

    The parameters are as for :func:`_search_limits`. Return each start's index into ``targets``,
    and the starts (starts, parameters), in which the target's value replaces the location.
    """
    model, grid, dataset_indices = estimates.model, estimates.grid, targets.dataset_indices
    theta = np.hstack([estimates.theta[dataset_indices, None], grid.theta[dataset_indices]])
    objective_value = np.column_stack(
        [estimates.coarse_value[dataset_indices], grid.value[dataset_indices]]
    )
    estimate_se = grid.location_se[dataset_indices, grid.value[dataset_indices].argmax(axis=1)]
    se = np.column_stack([estimate_se, grid.location_se[dataset_indices]])
    cutoff_increment = compute_cutoff_increment(estimates, theta, dataset_indices, cutoff)
    margin_above_cutoff = (
        objective_value - objective_value[:, :1] + cutoff[:, None] + cutoff_increment
    )
    margin_above_cutoff = np.where(
        estimates.has_zero_risk[dataset_indices, None], 0.0, margin_above_cutoff
    )
    theta[..., 0] += side[:, None] * np.minimum(
        se * np.sqrt(2 * np.maximum(margin_above_cutoff, 0)), 1.0
    )
    theta[..., 0] = targets.compute_values(model, theta)

    signed_limit = np.where(margin_above_cutoff >= 0, side[:, None] * theta[..., 0], -np.inf)
    if _is_multimodal(model):
        grid_order = 1 + np.argsort(-signed_limit[:, 1:], axis=1, kind="stable")
        start_order = np.column_stack(
            [grid_order[:, :MAX_GRID_STARTS], np.zeros(len(targets), int)]
        )
    else:
        start_order = np.argsort(-signed_limit, axis=1, kind="stable")[:, :1]
    target_indices, ranks = np.nonzero(
        np.take_along_axis(margin_above_cutoff, start_order, axis=1) >= 0
    )
    return target_indices, theta[target_indices, start_order[target_indices, ranks]]


def _is_multimodal(model: Model) -> bool:
    return model.distribution.has_shape and model.copula is not None


def _is_quadrature_accurate(estimates: Estimates, targets: Targets, x: Floats) -> Bools:
    """Test whether the full rule confirms the coarse rule's log-likelihood at each row of ``x``.

    ``x`` has a row per element of ``targets``, with the target's value replacing the location.
    Relative to the maximum, the coarse value must exceed the full one by less than
    ``_MAX_QUADRATURE_DISCREPANCY``. With a large shape and strong dependence, the coarse rule can
    have a spurious ridge.
    """
    model, dataset_indices = estimates.model, targets.dataset_indices
    transform = partial(targets.convert_to_theta, model)
    coarse_value, full_value = (
        Likelihood(model, estimates.batch, use_full_rule=use_full_rule).compute_objective_value(
            x, dataset_indices, transform
        )
        for use_full_rule in (False, True)
    )
    difference_at_estimate = (estimates.value - estimates.coarse_value)[dataset_indices]
    return full_value - coarse_value > difference_at_estimate - _MAX_QUADRATURE_DISCREPANCY


def _trace_profile(
    estimates: Estimates,
    targets: Targets,
    starts: Floats,
    side: Floats,
    cutoff: Floats,
    *,
    use_full_rule: bool,
) -> ProfileLimits:
    """Trace each target's profile likelihood from ``starts`` to the corrected ``cutoff``.

    ``starts`` has a row per target, with the target's value replacing the location. ``side`` is −1
    for a lower limit and +1 for an upper limit, and ``use_full_rule`` selects the integration rule.
    """
    model, likelihood = (
        estimates.model,
        Likelihood(estimates.model, estimates.batch, use_full_rule=use_full_rule),
    )

    def evaluate_objective(x: Floats, target_indices: Ints) -> tuple[Floats, Floats, Floats]:
        dataset_indices = targets.dataset_indices[target_indices]
        transform = partial(targets[target_indices].convert_to_theta, model)
        objective_value, gradient, hessian = likelihood(
            x, dataset_indices, model.parameter_count, transform
        )
        if estimates.cutoff_correction is not None:
            stencil_points = x[:, None, -1:] + get_stencil(1)
            cutoff_increment, slope, curvature = compute_derivatives(
                compute_cutoff_increment(
                    estimates, stencil_points, dataset_indices, cutoff[target_indices]
                ),
                1,
            )
            objective_value = objective_value + cutoff_increment
            gradient[:, -1:] += slope
            hessian[:, -1:, -1:] += np.minimum(curvature, 0)
        return objective_value, gradient, hessian

    max_value = (estimates.value if use_full_rule else estimates.coarse_value)[
        targets.dataset_indices
    ]
    lower_bounds, upper_bounds = (bound.copy() for bound in model.bounds)
    lower_bounds[0] = _MIN_TARGET
    upper_bounds[0] = _MAX_LOG_HAZARD if targets.is_hazard else _MAX_LOG_CUMULATIVE_HAZARD
    # The full rule starts near the solution, so further steps would only fit nonsmooth noise.
    step_limits = {"max_steps": 10, "max_inner_steps": 3} if use_full_rule else {}
    return find_profile_limits(
        evaluate_objective,
        starts,
        max_value - cutoff,
        side,
        lower=lower_bounds,
        upper=upper_bounds,
        **step_limits,
    )
