"""Profile-likelihood confidence limits for a batch of P independent problems with Q parameters."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from metacurve.numerics.arrays import Bools, Floats, Ints
from metacurve.numerics.optimize import Objective, maximize

_MAX_RESIDUAL = 0.02
"""A search has converged if the profile log-likelihood ends within this value of the cutoff."""


@dataclass(frozen=True)
class ProfileLimits:
    """The point at which each profile log-likelihood crosses its cutoff.

    Attributes
    ----------
    limit : ndarray, shape (P,)
        The value of the first parameter at the crossing. It is infinite if the profile exceeds the
        cutoff at the parameter's bound. It is also infinite, with ``converged`` False, if the
        search stops more than ``10 * _MAX_RESIDUAL`` above the cutoff.
    x : ndarray, shape (P, Q)
        The final iterate, with the nuisance parameters at their conditional maximum.
    converged : ndarray of bool, shape (P,)
        Whether each problem met the convergence criterion.
    """

    limit: Floats
    x: Floats
    converged: Bools


def find_profile_limits(
    objective: Objective,
    start: Floats,
    cutoff: Floats,
    side: Floats,
    *,
    lower: ArrayLike,
    upper: ArrayLike,
    tolerance: float = 1e-4,
    max_steps: int = 60,
    max_inner_steps: int = 20,
) -> ProfileLimits:
    """Find the value of the first parameter at which the profile log-likelihood is ``cutoff``.

    The search follows the local conditional maximum nearest to ``start``. For a multimodal
    likelihood, start from each mode and take the most extreme limit.

    Parameters
    ----------
    objective : Objective
        The function that returns values, gradients and Hessians.
    start : ndarray, shape (P, Q)
        The initial points, whose first parameter may be beyond the requested limit but not beyond
        the opposite limit. They are scaled as for :func:`~metacurve.numerics.optimize.maximize`.
    cutoff : ndarray, shape (P,)
        The log-likelihood level at the limit, not its difference from the maximum.
    side : ndarray, shape (P,)
        −1 for a lower limit and +1 for an upper limit.
    lower, upper : array_like, broadcastable to (P, Q)
        The bounds of the parameters.
    tolerance : float
        The tolerance of each maximization over the nuisance parameters. The root search stops when
        the profile is within ``10 * tolerance`` of ``cutoff``.
    max_steps, max_inner_steps : int
        The iteration limits of the root search and of each maximization.
    """
    lower_bounds, upper_bounds = (
        np.broadcast_to(np.asarray(bounds, float), start.shape) for bounds in (lower, upper)
    )
    search_bound = np.where(side > 0, upper_bounds[:, 0], lower_bounds[:, 0])

    def evaluate_profile(points: Floats, batch_indices: Ints) -> tuple[Floats, ...]:
        """Maximize over the nuisance parameters, with the first fixed at ``points[:, 0]``.

        ``batch_indices`` gives the problem of each row of ``points``. Return the maximizer, the
        profile's excess over ``cutoff``, its slope in the direction ``side``, its curvature, and
        the derivative of the maximizer with respect to the first parameter.
        """
        fixed_lower_bounds = lower_bounds[batch_indices]
        fixed_upper_bounds = upper_bounds[batch_indices]
        fixed_lower_bounds[:, 0] = fixed_upper_bounds[:, 0] = points[:, 0]
        optimum = maximize(
            lambda x, inner_indices: objective(x, batch_indices[inner_indices]),
            points,
            lower=fixed_lower_bounds,
            upper=fixed_upper_bounds,
            tolerance=tolerance,
            noise=10 * tolerance,
            max_iterations=max_inner_steps,
        )
        tangent = (optimum.compute_covariance() * optimum.hessian[:, None, 0]).sum(axis=2)
        tangent[:, 0] = 1
        curvature = (tangent * optimum.hessian[:, 0]).sum(axis=1)
        # The tangent is ill-conditioned where the likelihood is nearly flat, so it is clipped.
        slope_correction = (np.clip(tangent, -30, 30) * optimum.gradient * optimum.free).sum(axis=1)
        slope = (optimum.gradient[:, 0] + slope_correction) * side[batch_indices]
        return optimum.x, optimum.value - cutoff[batch_indices], slope, curvature, tangent

    batch_indices = np.arange(len(start))
    state_arrays = x, loglik_excess, slope, curvature, tangent = evaluate_profile(
        start, batch_indices
    )
    trust_radius = np.ones(len(x))
    for _ in range(max_steps):
        is_unbounded = (loglik_excess > 0) & (side * (x[:, 0] - search_bound) >= 0)
        batch_indices = np.flatnonzero(
            (np.abs(loglik_excess) > 10 * tolerance) & ~is_unbounded & (trust_radius > 1e-9)
        )
        if not batch_indices.size:
            break
        step = np.clip(
            _compute_root_step(loglik_excess, slope, curvature), -trust_radius, trust_radius
        )[batch_indices]
        displacement = np.clip(
            tangent[batch_indices] * (step * side[batch_indices])[:, None], -1, 1
        )
        displacement[:, 0] = step * side[batch_indices]
        proposed_state = evaluate_profile(x[batch_indices] + displacement, batch_indices)
        # A step that crosses the cutoff without halving the absolute excess is rejected, since it
        # may have reached another local maximum.
        is_same_side = np.sign(proposed_state[1]) == np.sign(loglik_excess[batch_indices])
        is_accepted = is_same_side | (
            np.abs(proposed_state[1]) < 0.5 * np.abs(loglik_excess[batch_indices])
        )
        trust_radius[batch_indices] = np.abs(step) * np.where(is_accepted, 2.0, 0.4)
        for state_array, proposed_array in zip(state_arrays, proposed_state, strict=True):
            state_array[batch_indices[is_accepted]] = proposed_array[is_accepted]

    is_unbounded = (loglik_excess > 0) & (side * (x[:, 0] - search_bound) >= 0)
    is_at_cutoff = np.abs(loglik_excess) <= _MAX_RESIDUAL
    root_step = np.clip(_compute_root_step(loglik_excess, slope, curvature), -0.05, 0.05)
    final_step = np.where(is_at_cutoff, root_step, 0.0)
    # A search that stalls well above the cutoff gives an infinite limit, not a narrow interval.
    is_infinite = loglik_excess > np.where(is_unbounded, 0, 10 * _MAX_RESIDUAL)
    limit = np.where(is_infinite, side * np.inf, x[:, 0] + side * final_step)
    return ProfileLimits(limit, x, is_unbounded | is_at_cutoff)


def _compute_root_step(loglik_excess: Floats, slope: Floats, curvature: Floats) -> Floats:
    """Compute the step at which the quadratic model of ``loglik_excess`` is zero.

    ``slope`` and ``curvature`` are its first and second derivatives in the search direction. A
    positive ``curvature`` is treated as zero. Where the model does not decrease in the search
    direction, the step is very large, and the caller clips it.
    """
    discriminant_root = np.sqrt(
        np.maximum(slope**2 - 2 * np.minimum(curvature, 0) * loglik_excess, 0)
    )
    return 2 * loglik_excess / np.maximum(discriminant_root - slope, 1e-12)
