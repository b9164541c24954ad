"""An approximate profile likelihood on a grid of the shape and the dependence.

The likelihood can be flat or bimodal in these two parameters, so the grid supplies multiple
starting points both for the maximization and for the confidence limits.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from metacurve.harms.incidence.likelihood import Likelihood
from metacurve.harms.incidence.parameters import MAX_SHAPE, transform_tau
from metacurve.numerics.arrays import Bools, Floats, Ints
from metacurve.numerics.optimize import maximize

_GRID_LOG_SHAPES = np.log([MAX_SHAPE, 2.5, 1, 2.5, MAX_SHAPE]) * [-1, -1, 1, 1, 1]
"""The ends equal the bounds exactly, since Newton's method can stall just inside a bound."""
_GRID_TAUS = np.array([-0.9, -0.7, -0.45, -0.2, 0, 0.2, 0.45, 0.7, 0.9])
_INITIAL_SD = 0.4
_OBJECTIVE_TOLERANCE = 0.02
_TIE_BREAK_WEIGHT = 0.002
"""Where the likelihood is flat, this L1 penalty favors the point nearest to κ = 1 and τ = 0."""
_MAX_PEAK_DEFICIT = 1.5
_MAX_PEAKS = 3


@dataclass(frozen=True)
class GridProfile:
    """The conditional maximum at each point of the grid.

    Attributes
    ----------
    theta : ndarray, shape (data sets, points, parameters)
        The parameter vector of each conditional maximum.
    value, location_se : ndarray, shape (data sets, points)
        The objective, and the conditional standard error of the location.
    is_peak : ndarray of bool, shape (data sets, points)
        The local maxima from which to start the maximization.
    origin_index : int
        The point with κ = 1 and τ = 0.
    ridge : ndarray, shape (data sets, values of τ, parameters)
        If τ is estimated, the conditional maximum at each of its values.
    """

    theta: Floats
    value: Floats
    location_se: Floats
    is_peak: Bools
    origin_index: int
    ridge: Floats


def run_grid_search(likelihood: Likelihood) -> GridProfile:
    """Maximize ``likelihood`` at each grid value of κ and τ, and flag the highest peaks."""
    model, dataset_count = likelihood.model, len(likelihood.batch.events)
    grid_axes = [_GRID_LOG_SHAPES] * model.distribution.has_shape
    if model.copula is not None and model.estimates_tau:
        grid_axes.append(transform_tau(_GRID_TAUS[model.copula.min_tau <= _GRID_TAUS]))
    grid = np.array(list(itertools.product(*grid_axes)))
    theta: Floats = np.zeros((dataset_count, len(grid), model.parameter_count))
    theta[..., model.regular_count :] = grid
    location = _compute_initial_location(likelihood, *_flatten_grid(theta))
    theta[..., 0] = location.reshape(dataset_count, -1)
    theta[..., model.coefficient_count : model.regular_count] = _INITIAL_SD
    theta, objective_values, se = _maximize_conditionally(likelihood, theta, model.regular_count)
    tie_penalty = _TIE_BREAK_WEIGHT * np.abs(grid).sum(axis=1)
    origin_index = int(tie_penalty.argmin())
    if len(grid_axes) < 2:
        return GridProfile(
            theta,
            objective_values,
            se,
            _find_peaks(objective_values - tie_penalty),
            origin_index,
            theta,
        )

    # The ridge can lie between two grid shapes, so the shape is optimized from the best at each τ.
    tau_axis = grid_axes[1]
    shape_indices = (
        (objective_values - tie_penalty).reshape(dataset_count, -1, tau_axis.size).argmax(axis=1)
    )
    point_indices = shape_indices * tau_axis.size + np.arange(tau_axis.size)
    starts = np.take_along_axis(theta, point_indices[..., None], axis=1)
    ridge, ridge_objective_values, ridge_se = _maximize_conditionally(
        likelihood, starts, model.parameter_count - 1
    )
    is_ridge_peak = _find_peaks(ridge_objective_values - _TIE_BREAK_WEIGHT * np.abs(tau_axis))
    return GridProfile(
        theta=np.hstack([theta, ridge]),
        value=np.hstack([objective_values, ridge_objective_values]),
        location_se=np.hstack([se, ridge_se]),
        is_peak=np.hstack([np.zeros(objective_values.shape, dtype=bool), is_ridge_peak]),
        origin_index=origin_index,
        ridge=ridge,
    )


def _flatten_grid(theta: Floats) -> tuple[Floats, Ints]:
    """Flatten the first two axes of ``theta`` (data sets, points, parameters).

    Return the parameter vectors, one per row, and the data set index of each row.
    """
    return theta.reshape(-1, theta.shape[2]), np.repeat(np.arange(len(theta)), theta.shape[1])


def _maximize_conditionally(
    likelihood: Likelihood, initial_theta: Floats, free_count: int
) -> tuple[Floats, Floats, Floats]:
    """Maximize ``likelihood`` approximately over the first ``free_count`` parameters.

    ``initial_theta`` (data sets, points, parameters) holds the starting values and the fixed
    parameters. Return the parameter vectors in that shape, and the objective values and standard
    errors of the location, each of shape (data sets, points).
    """
    theta, dataset_indices = _flatten_grid(initial_theta)

    def evaluate_objective(x: Floats, problem_indices: Ints) -> tuple[Floats, Floats, Floats]:
        points = np.hstack([x, theta[problem_indices, free_count:]])
        return likelihood(points, dataset_indices[problem_indices], free_count)

    lower_bounds, upper_bounds = (bound[:free_count] for bound in likelihood.model.bounds)
    optimum = maximize(
        evaluate_objective,
        theta[:, :free_count],
        lower=lower_bounds,
        upper=upper_bounds,
        tolerance=_OBJECTIVE_TOLERANCE,
        max_iterations=4 if free_count == 1 else 10,
    )
    gradient, covariance = optimum.gradient, optimum.compute_covariance()
    predicted_increase = 0.5 * np.einsum("mi,mij,mj->m", gradient, covariance, gradient)
    objective_values = optimum.value + np.clip(predicted_increase, 0, _OBJECTIVE_TOLERANCE)
    return (
        np.hstack([optimum.x, theta[:, free_count:]]).reshape(initial_theta.shape),
        np.nan_to_num(objective_values, nan=-np.inf).reshape(initial_theta.shape[:2]),
        np.sqrt(covariance[:, 0, 0]).reshape(initial_theta.shape[:2]),
    )


def _compute_initial_location(
    likelihood: Likelihood, theta: Floats, dataset_indices: Ints
) -> Floats:
    """Solve approximately for the location at which expected and observed events are equal.

    The secant method gives one location per row of ``theta``, with its other parameters fixed.
    ``dataset_indices`` gives each row's data set in ``likelihood.batch``.
    """
    batch, distribution = likelihood.batch, likelihood.model.distribution
    patients = batch.patients[dataset_indices]
    patient_count, event_count = patients.sum(axis=1), batch.events[dataset_indices].sum(axis=1)
    observed_cloglog = np.log(-np.log1p(-(event_count + 0.25) / (patient_count + 0.5)))
    parameters = likelihood.model.unpack_parameters(theta[:, None])

    def compute_residual(log_hazard: Floats) -> Floats:
        location = distribution.invert_log_cumulative_hazard(log_hazard)[:, None]
        candidate_parameters = parameters._replace(location=location)
        risk = likelihood.compute_probabilities(candidate_parameters, dataset_indices)[..., 0]
        return np.log(-np.log1p(-(patients * risk).sum(axis=1) / patient_count)) - observed_cloglog

    # Under strong positive dependence, events are observed only if their hazard approaches that
    # of the end of follow-up.
    positive_tau = np.maximum(parameters.kendall_tau[:, 0], 0)
    log_hazard = observed_cloglog * (1 - 0.8 * positive_tau)
    residual, slope = compute_residual(log_hazard), 1.0 + 2 * positive_tau
    for _ in range(3 if distribution.has_shape else 1):
        step = np.clip(-residual / slope, -8, 8) + 1e-6
        log_hazard, previous_residual = log_hazard + step, residual
        residual = compute_residual(log_hazard)
        slope = np.clip((residual - previous_residual) / np.where(step == 0, 1, step), 0.1, 20)
    return distribution.invert_log_cumulative_hazard(log_hazard - np.clip(residual / slope, -8, 8))


def _find_peaks(objective_values: Floats) -> Bools:
    """Flag at most ``_MAX_PEAKS`` local maxima in each row of ``objective_values``.

    Each is within ``_MAX_PEAK_DEFICIT`` of the row's global maximum.
    """
    peak_values = objective_values.copy()
    peak_values[:, 1:][objective_values[:, 1:] <= objective_values[:, :-1]] = -np.inf
    peak_values[:, :-1][objective_values[:, :-1] < objective_values[:, 1:]] = -np.inf
    peak_ranks = np.argsort(np.argsort(-peak_values, axis=1, kind="stable"), axis=1)
    is_near_maximum = peak_values > peak_values.max(axis=1, keepdims=True) - _MAX_PEAK_DEFICIT
    return (peak_ranks == 0) | (is_near_maximum & (peak_ranks < _MAX_PEAKS))
