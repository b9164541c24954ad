"""Local maximization of an incidence likelihood, which can have ridges and nonsmooth regions."""

from typing import NamedTuple

import numpy as np

from metacurve.harms.incidence.likelihood import Likelihood
from metacurve.numerics.arrays import Bools, Floats, Ints
from metacurve.numerics.batching import put_rows
from metacurve.numerics.differences import STEP_SIZE, get_stencil
from metacurve.numerics.optimize import Optimum, maximize


class _NewtonSettings(NamedTuple):
    """The options of ``maximize`` that depend on the smoothness of the likelihood."""

    tolerance: float
    noise: float
    max_iterations: int


_SMOOTH_SETTINGS = _NewtonSettings(tolerance=1e-7, noise=1e-8, max_iterations=60)
_CONCAVE_SETTINGS = _SMOOTH_SETTINGS._replace(tolerance=1e-12)
_RIDGE_SETTINGS = _SMOOTH_SETTINGS._replace(tolerance=2e-3)
"""On a flat, curved ridge, finite differences cannot resolve an increase below this tolerance."""
_NONSMOOTH_SETTINGS = _NewtonSettings(tolerance=5e-4, noise=5e-3, max_iterations=25)
_NONSMOOTH_FULL_RULE_SETTINGS = _NewtonSettings(tolerance=0.02, noise=0.01, max_iterations=3)
"""The search under the full rule starts near the optimum, so it needs few iterations.

``noise`` is the variation in the objective that each step of a survival curve causes.
"""
_PATTERN_RADII = (0.003, 0.015, 0.06, 0.25)
_FULL_RULE_PATTERN_RADII = (0.06,)
_MAX_PATTERN_ITERATIONS = 20


def maximize_likelihood(
    likelihood: Likelihood,
    start: Floats,
    dataset_indices: Ints,
    is_fixed: Bools | bool = False,
    min_tolerance: float = 0.0,
) -> Optimum:
    """Maximize by Newton's method, then by pattern search where a nonsmooth problem stalls.

    Parameters
    ----------
    likelihood : Likelihood
        The objective function.
    start : ndarray, shape (problems, parameters)
        The starting values.
    dataset_indices : ndarray of int, shape (problems,)
        The data set of each problem.
    is_fixed : bool or ndarray of bool, broadcastable to ``start``
        The parameters that keep their starting values.
    min_tolerance : float
        A lower bound on the convergence tolerance of Newton's method.

    Returns
    -------
    Optimum
        The local maximum of each problem.
    """
    model = likelihood.model
    lower_bounds, upper_bounds = (np.where(is_fixed, start, bound) for bound in model.bounds)
    is_concave = model.parameter_count == model.coefficient_count and model.copula is None
    smooth_settings = _CONCAVE_SETTINGS if is_concave else _SMOOTH_SETTINGS
    nonsmooth_settings = (
        _NONSMOOTH_FULL_RULE_SETTINGS if likelihood.use_full_rule else _NONSMOOTH_SETTINGS
    )
    optimum = _initialize_optimum(start)

    def run_newton(is_selected: Bools, settings: _NewtonSettings) -> None:
        problem_indices = np.flatnonzero(is_selected)
        if problem_indices.size:
            newton_optimum = maximize(
                lambda x, active_indices: likelihood(
                    x, dataset_indices[problem_indices[active_indices]], x.shape[1]
                ),
                optimum.x[problem_indices],
                lower=lower_bounds[problem_indices],
                upper=upper_bounds[problem_indices],
                tolerance=max(min_tolerance, settings.tolerance),
                noise=settings.noise,
                max_iterations=settings.max_iterations,
                progress_label="Fit" if likelihood.use_full_rule or model.random_effects else None,
            )
            put_rows(optimum, problem_indices, newton_optimum)

    # The nonsmooth region needs a looser tolerance, and the iterates can enter or leave it.
    is_pending = np.ones(len(start), dtype=bool)
    for is_nonsmooth in (True, False, True):
        is_selected = is_pending & (model.is_nonsmooth(optimum.x) == is_nonsmooth)
        run_newton(is_selected, nonsmooth_settings if is_nonsmooth else smooth_settings)
        is_pending[is_selected] = model.is_nonsmooth(optimum.x[is_selected]) != is_nonsmooth
    run_newton(~optimum.converged & ~model.is_nonsmooth(optimum.x), _RIDGE_SETTINGS)
    is_stalled = ~optimum.converged & model.is_nonsmooth(optimum.x) & np.isfinite(optimum.value)
    _run_pattern_search(
        likelihood,
        optimum,
        np.flatnonzero(is_stalled),
        dataset_indices,
        (lower_bounds, upper_bounds),
        nonsmooth_settings.tolerance,
    )
    return optimum


def _initialize_optimum(start: Floats) -> Optimum:
    problem_count, parameter_count = start.shape
    return Optimum(
        x=start.copy(),
        value=np.zeros(problem_count),
        gradient=np.zeros_like(start),
        hessian=np.zeros((problem_count, parameter_count, parameter_count)),
        free=np.zeros(start.shape, dtype=bool),
        converged=np.zeros(problem_count, dtype=bool),
    )


def _run_pattern_search(
    likelihood: Likelihood,
    optimum: Optimum,
    rows: Ints,
    dataset_indices: Ints,
    bounds: tuple[Floats, Floats],
    tolerance: float,
) -> None:
    """Maximize ``likelihood`` by pattern search, updating ``rows`` of ``optimum`` in place.

    ``dataset_indices`` and the lower and upper ``bounds`` have a row per problem of ``optimum``. A
    problem converges when no neighboring point improves its value by more than ``tolerance``,
    within ``_MAX_PATTERN_ITERATIONS`` iterations. Derivatives cannot confirm a maximum at a
    non-differentiable point.
    """
    parameter_count = optimum.x.shape[1]
    directions = get_stencil(parameter_count)[1:] / STEP_SIZE
    radii = _FULL_RULE_PATTERN_RADII if likelihood.use_full_rule else _PATTERN_RADII
    offsets = np.concatenate([radius * directions for radius in radii])
    for _ in range(_MAX_PATTERN_ITERATIONS):
        if not rows.size:
            break
        points = np.clip(optimum.x[rows, None] + offsets, *(bound[rows, None] for bound in bounds))
        objective_values = likelihood.compute_objective_value(
            points.reshape(-1, parameter_count), dataset_indices[rows].repeat(len(offsets))
        ).reshape(rows.size, -1)
        is_improved = objective_values.max(axis=1) > optimum.value[rows] + tolerance
        optimum.converged[rows[~is_improved]] = True
        rows, best_indices = rows[is_improved], objective_values.argmax(axis=1)[is_improved]
        optimum.x[rows] = points[is_improved, best_indices]
        optimum.value[rows] = objective_values[is_improved, best_indices]
