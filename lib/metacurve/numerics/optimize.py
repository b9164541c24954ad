"""A trust-region Newton method for a batch of independent maximization problems.

SciPy's optimizers solve one problem per call. Here one NumPy operation advances all P problems,
each of which has Q parameters.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from metacurve.numerics.arrays import Bools, Floats, Ints
from metacurve.numerics.batching import take_rows
from metacurve.numerics.progress import count_iterations

type Objective = Callable[[Floats, Ints], tuple[Floats, Floats, Floats]]
"""A function from points (M, Q) and problem indices (M,) to values, gradients and Hessians."""

MIN_TRUST_RADIUS = 1e-9


@dataclass(frozen=True)
class Optimum:
    """The final iterate of each problem.

    Attributes
    ----------
    x, gradient : ndarray, shape (P, Q)
        The parameters, and the objective's gradient there.
    value : ndarray, shape (P,)
        The objective's value at ``x``.
    hessian : ndarray, shape (P, Q, Q)
        The Hessian with respect to the Q parameters.
    free : ndarray of bool, shape (P, Q)
        False for a parameter that is fixed or has an active bound.
    converged : ndarray of bool, shape (P,)
        Whether each problem met the convergence criterion.
    """

    x: Floats
    value: Floats
    gradient: Floats
    hessian: Floats
    free: Bools
    converged: Bools

    def compute_covariance(self) -> Floats:
        """Compute the inverse information (P, Q, Q), with zeros for non-``free`` parameters."""
        return invert_information(self.hessian, self.free)

    def extrapolate_x(self) -> Floats:
        """Return ``x`` after one more Newton step for each converged problem.

        The step uses the stored derivatives, with curvatures below 1 raised to 1.
        """
        inverse_information = invert_information(self.hessian, self.free, min_curvature=1.0)
        step = (inverse_information @ self.gradient[..., None])[..., 0]
        return np.where(self.converged[:, None], self.x + step, self.x)


def maximize(
    objective: Objective,
    start: Floats,
    *,
    lower: ArrayLike = -np.inf,
    upper: ArrayLike = np.inf,
    tolerance: float = 1e-9,
    noise: float = 1e-9,
    radius: float = 1.0,
    max_iterations: int = 200,
    progress_label: str | None = None,
) -> Optimum:
    """Maximize each problem within bounds. No problem's iterates depend on the others.

    Parameters
    ----------
    objective : Objective
        The function that returns values, gradients and Hessians.
    start : ndarray, shape (P, Q)
        The initial points, with each parameter scaled so that its plausible changes are of order 1.
    lower, upper : array_like, broadcastable to (P, Q)
        The bounds. Equal bounds fix a parameter.
    tolerance : float
        A problem has converged when its quadratic model predicts an increase of less than
        ``tolerance`` from any step whose maximum norm, in the Hessian's eigenbasis, is at most 1. A
        saddle point fails this test, and a flat ridge passes it.
    noise : float
        The permitted discrepancy between the value and its derivatives, such as quadrature error.
    radius : float
        The initial trust radius.
    max_iterations : int
        The maximum number of trust-region iterations.
    progress_label : str, optional
        The label of a counter of iterations, for an objective that can be slow.
    """
    lower_bounds = np.full(start.shape, lower, dtype=float)
    upper_bounds = np.full(start.shape, upper, dtype=float)
    x = np.minimum(np.maximum(start, lower_bounds), upper_bounds, order="C")
    # In C order, sums over a batch and over a copy of some of its rows are bitwise identical.
    value, gradient, hessian = (
        np.array(array, float, order="C") for array in objective(x, np.arange(len(x)))
    )
    optimum = Optimum(x, value, gradient, hessian, np.empty(x.shape, bool), np.zeros(len(x), bool))
    radii = np.full(len(x), radius, dtype=float)
    active = _ActiveProblems(
        np.arange(len(x)), x, value, gradient, hessian, lower_bounds, upper_bounds, radii
    )
    active = active.retain(_is_finite(value, gradient, hessian), optimum)

    for _ in count_iterations(max_iterations, progress_label):
        is_free = _find_free_parameters(active.x, active.gradient, active.lower, active.upper)
        curvature, eigenvectors = np.linalg.eigh(_restrict_to_free(-active.hessian, is_free))
        eigenvectors *= is_free[:, :, None]
        slope = np.vecmat(active.gradient, eigenvectors)
        unit_step = _solve_subproblem(slope, curvature, 1.0)
        unit_increase = unit_step * (slope - 0.5 * curvature * unit_step)
        optimum.converged[active.indices] = is_converged = unit_increase.sum(axis=1) < tolerance
        is_continuing = ~is_converged & (active.radii > MIN_TRUST_RADIUS)
        if not np.count_nonzero(is_continuing):
            break

        # Flat directions are omitted: they add no increase, and degrade the step on a curved ridge.
        components = _solve_subproblem(slope, curvature, active.radii[:, None])
        components *= (curvature > tolerance) | (unit_increase > tolerance / x.shape[1])
        step, step_norm = np.matvec(eigenvectors, components), np.abs(components).max(axis=1)
        active = active.retain(is_continuing, optimum)
        active.try_step(objective, step[is_continuing], step_norm[is_continuing], noise)

    active.store(optimum)
    optimum.free[:] = _find_free_parameters(x, gradient, lower_bounds, upper_bounds)
    return optimum


@dataclass(slots=True)
class _ActiveProblems:
    """The ``indices``, iterates, bounds and trust ``radii`` of the unfinished problems."""

    indices: Ints
    x: Floats
    value: Floats
    gradient: Floats
    hessian: Floats
    lower: Floats
    upper: Floats
    radii: Floats

    def try_step(self, objective: Objective, step: Floats, step_norm: Floats, noise: float) -> None:
        """Evaluate ``objective`` after ``step``, move where it increases, and update ``radii``."""
        x = np.minimum(np.maximum(self.x + step, self.lower), self.upper)
        step = x - self.x
        predicted_increase = np.vecdot(self.gradient + 0.5 * np.matvec(self.hessian, step), step)
        value, gradient, hessian = objective(x, self.indices)
        actual_increase = np.where(
            _is_finite(value, gradient, hessian), value - self.value + noise, -np.inf
        )
        is_accepted = np.minimum(predicted_increase, actual_increase) > 0
        self.radii = np.where(
            is_accepted & (actual_increase > 0.25 * predicted_increase),
            np.maximum(self.radii, 2 * step_norm * (actual_increase > 0.75 * predicted_increase)),
            0.25 * step_norm,
        )
        rows = slice(None) if np.count_nonzero(is_accepted) == len(x) else is_accepted
        self.x[rows], self.value[rows] = x[rows], value[rows]
        self.gradient[rows], self.hessian[rows] = gradient[rows], hessian[rows]

    def retain(self, is_retained: Bools, optimum: Optimum) -> _ActiveProblems:
        """Select the problems where ``is_retained``. The others' iterates are in ``optimum``."""
        if np.count_nonzero(is_retained) == len(is_retained):
            return self
        self.store(optimum)
        return take_rows(self, is_retained)

    def store(self, optimum: Optimum) -> None:
        """Copy the iterates to ``optimum``, unless they still are its arrays."""
        if self.x is not optimum.x:
            optimum.x[self.indices], optimum.value[self.indices] = self.x, self.value
            optimum.gradient[self.indices] = self.gradient
            optimum.hessian[self.indices] = self.hessian


def select_best_starts(problem_indices: Ints, values: Floats) -> Ints:
    """Select the best of several local maximizations of each problem.

    Parameters
    ----------
    problem_indices : ndarray of int, shape (M,)
        The problem of each maximization, in any order.
    values : ndarray, shape (M,)
        The objective value of each maximization. NaN ranks lowest, and the first of equal values is
        selected.

    Returns
    -------
    ndarray of int
        An index into ``values`` for each distinct problem, in increasing order of problem.
    """
    sort_order = np.lexsort((-values, problem_indices))
    return sort_order[np.flatnonzero(np.diff(problem_indices[sort_order], prepend=-1))]


def invert_information(hessian: Floats, is_free: Bools, min_curvature: float = 1e-10) -> Floats:
    """Invert ``-hessian`` over the parameters where ``is_free`` is True. Other entries are zero.

    Eigenvalues are clipped below at ``min_curvature``, so a flat direction inflates the variance of
    the quantities that depend on it and of no others. A non-finite Hessian gives NaN.
    """
    is_finite = np.isfinite(hessian).all(axis=(-2, -1), keepdims=True)
    information = _restrict_to_free(np.where(is_finite, -hessian, 0.0), is_free)
    curvature, eigenvectors = np.linalg.eigh(information)
    scaled_eigenvectors = eigenvectors / np.maximum(curvature, min_curvature)[..., None, :]
    inverse = (
        scaled_eigenvectors
        @ eigenvectors.swapaxes(-1, -2)
        * (is_free[..., :, None] & is_free[..., None, :])
    )
    return np.where(is_finite, inverse, np.nan)


def _solve_subproblem(slope: Floats, curvature: Floats, radius: Floats | float) -> Floats:
    """Return the step that maximizes the quadratic model within ±``radius`` on each eigenvector.

    ``slope`` and ``curvature`` are the gradient and the negative Hessian in the eigenbasis.
    """
    is_interior = np.abs(slope) < curvature * radius
    return np.divide(slope, curvature, out=np.copysign(radius, slope), where=is_interior)


def _find_free_parameters(
    x: Floats, gradient: Floats, lower_bounds: Floats, upper_bounds: Floats
) -> Bools:
    is_interior = (lower_bounds < x) & (x < upper_bounds)
    if np.count_nonzero(is_interior) == x.size:
        return is_interior
    return ~(
        ((x <= lower_bounds) & (gradient < 0))
        | ((x >= upper_bounds) & (gradient > 0))
        | (lower_bounds == upper_bounds)
    )


def _restrict_to_free(matrix: Floats, is_free: Bools) -> Floats:
    """Replace the rows and columns of ``matrix`` where ``is_free`` is False by the identity's."""
    if np.count_nonzero(is_free) == is_free.size:
        return matrix
    return np.where(
        is_free[..., :, None] & is_free[..., None, :], matrix, np.eye(is_free.shape[-1])
    )


def _is_finite(value: Floats, gradient: Floats, hessian: Floats) -> Bools:
    return np.isfinite(value + gradient.sum(axis=1) + hessian.sum(axis=(1, 2)))
