"""Integration over follow-up that depends on the event, which is informative censoring.

The event probability is the line integral ∫ h(u, v) dv along the path (u, v) = (F(t), V(t)) in the
unit square. For an Archimedean copula, h dv = dC · dφ(v) / d(φ(u) + φ(v)). A short segment of the
path therefore contributes its increment of C times the fraction of that increment due to v. At a
jump of V the fraction is 1, which gives C(F, V) − C(F, V−) exactly. Between jumps the error is of
second order, and is removed by Richardson extrapolation from the path through every second vertex.
"""

from collections.abc import Callable
from functools import cache
from types import EllipsisType

import numpy as np
from scipy import special

from metacurve.errors import DataError
from metacurve.harms.copulas import MIN_PROBABILITY, Copula, resolve_copula
from metacurve.harms.follow_up import FollowUp
from metacurve.harms.options import CopulaName
from metacurve.harms.quadrature import compute_point_masses, find_breakpoints, merge_small_steps
from metacurve.numerics.arrays import Floats, set_read_only
from metacurve.validation import validate_options

type IntegrationPath = tuple[Floats, Floats]
"""The times and the values of V at an odd number of vertices."""
type RowSelection = list[int] | slice | EllipsisType

FINE_RESOLUTION = 320
"""The resolution that keeps the error under 1e-6, even at the maximum Kendall's τ."""
SEARCH_RESOLUTION = 40
_PILOT_GRID = special.expit(np.linspace(-24, 24, 385))

# A coarse path's vertices are equally spaced in asinh(logit(V) / 2). A rare event's probability
# depends on the lower tail of V under positive dependence, and on the upper tail under negative.
_COARSE_CELL_COUNT = 24
_SAMPLES_PER_CELL = 64
_COARSE_GRID_RANGE = (-2.2, 2.1)


@validate_options
def event_probability(
    follow_up: FollowUp,
    cdf: Callable[[Floats], Floats],
    *,
    copula: CopulaName = "independence",
    kendall_tau: float = 0.0,
) -> float:
    """Compute the probability that a patient has the adverse event before follow-up ends.

    Parameters
    ----------
    follow_up : FollowUp
        One arm's follow-up, as in the ``follow_up`` column of ``data.arms()``.
    cdf : callable
        The cumulative incidence F, as a function of an array of times.
    copula : {"independence", "clayton", "gumbel", "frank"}
        The copula of the time to the event and the follow-up time.
    kendall_tau : float
        Kendall's τ between those two times.

    Returns
    -------
    float

    Raises
    ------
    DataError
        If ``follow_up`` is missing, ``cdf`` does not return probabilities, or ``kendall_tau`` is
        outside the copula's range.
    """
    copula_family = resolve_copula(copula, kendall_tau)
    if not isinstance(follow_up, FollowUp):
        raise DataError("Give one arm's follow_up from data.arms(). An arm may have none.")
    if copula_family is None:
        times, masses = compute_point_masses(follow_up)
        return float(masses @ _evaluate_cdf(cdf, times))
    psi = copula_family.compute_parameter(kendall_tau)
    times, v = build_full_path(follow_up)
    return float(integrate_along_path(copula_family, _evaluate_cdf(cdf, times), v, psi))


def integrate_along_path(
    copula: Copula, u: Floats, v: Floats, psi: Floats, psi_rows: RowSelection = ...
) -> Floats:
    """Integrate h(u, v) dv along a path.

    Parameters
    ----------
    copula : Copula
        The copula family.
    u, v : ndarray, shape (..., vertices)
        F and V at an odd number of vertices.
    psi : ndarray
        The copula's parameter, which broadcasts with ``v``.
    psi_rows : list of int or slice, optional
        The row of ``psi`` for each row of ``u``, so that φ(v) is evaluated once per distinct ψ.

    Returns
    -------
    ndarray, shape (...)
        The event probabilities.
    """
    phi_u = copula.evaluate_generator(np.maximum(u, MIN_PROBABILITY), psi[psi_rows])
    phi_v = copula.evaluate_generator(v, psi)
    joint_cdf = copula.invert_generator(phi_u + phi_v[psi_rows], psi[psi_rows])

    def sum_segments(stride: int) -> Floats:
        start_slice, end_slice = np.s_[..., :-stride:stride], np.s_[..., stride::stride]
        delta_phi_v = (np.abs(phi_v[start_slice] - phi_v[end_slice]) + 1e-300)[psi_rows]
        v_fraction = delta_phi_v / (np.abs(phi_u[start_slice] - phi_u[end_slice]) + delta_phi_v)
        integral = np.einsum("...k,...k", joint_cdf[end_slice] - joint_cdf[start_slice], v_fraction)
        return np.maximum(integral, 1e-200)

    fine_integral, coarse_integral = sum_segments(1), sum_segments(2)
    # Extrapolating on the log scale keeps a small probability positive.
    return np.minimum(
        fine_integral * np.cbrt(fine_integral / np.maximum(coarse_integral, fine_integral / 2)), 1.0
    )


def build_full_path(follow_up: FollowUp, resolution: int = FINE_RESOLUTION) -> IntegrationPath:
    """Build the times and V of a path through both corners of each jump of ``follow_up``.

    ``resolution`` sets the density of the vertices between the jumps.
    """
    follow_up = merge_small_steps(follow_up)
    edges = _build_segment_edges(follow_up, resolution)
    levels = np.append(1.0, follow_up.levels)
    left_limits = levels[np.searchsorted(follow_up.times, edges)]
    right_limits = levels[np.searchsorted(follow_up.times, edges, side="right")]
    midpoints = (np.append(edges[0], edges[:-1]) + edges) / 2

    # Each segment has a vertex at its midpoint and at its end. A jump there adds two more.
    has_jump = right_limits < left_limits
    is_vertex = np.column_stack([edges > edges[0], np.ones(edges.size, bool), has_jump, has_jump])
    times = np.column_stack([midpoints, edges, edges, edges])[is_vertex]
    survival = np.column_stack([left_limits, left_limits, right_limits, right_limits])[is_vertex]
    return times, np.maximum(
        1 - survival * follow_up.censoring.compute_survival(times), MIN_PROBABILITY
    )


def build_coarse_path(follow_up: FollowUp) -> IntegrationPath:
    """Build the times and V of a coarse path for ``follow_up``, for a fast grid search.

    Each vertex is a local mean of the full path, except at the final jump, which is preserved.
    """
    times, v = build_full_path(follow_up, SEARCH_RESOLUTION)
    # The last two vertices are the jump at the end of observation, which is not smoothed.
    v_before_end = v[-3]
    vertex_fractions, sample_fractions = _get_coarse_grid()
    sample_times = np.interp(v_before_end * sample_fractions, v[:-2], times[:-2])
    log_times = np.log(sample_times).mean(axis=1)
    # A cell's mean exceeds the value at its center by 1/24 of the second difference.
    log_times[1:-1] -= np.diff(log_times, 2) / 24
    coarse_times = np.minimum(np.maximum.accumulate(np.exp(log_times[:-1])), times[-1])
    coarse_v = np.maximum(v_before_end * vertex_fractions[:-1], MIN_PROBABILITY)
    return np.append(coarse_times, times[-3:]), np.append(coarse_v, v[-3:])


def _evaluate_cdf(cdf: Callable[[Floats], Floats], times: Floats) -> Floats:
    risks = np.asarray(cdf(times) if callable(cdf) else np.nan)
    if risks.shape != times.shape or not ((risks >= 0) & (risks <= 1)).all():
        raise DataError(
            "cdf must be a function that returns a risk from 0 to 1 for each of an array of times."
        )
    return risks


def _build_segment_edges(follow_up: FollowUp, resolution: int) -> Floats:
    """Return the sorted union of the positive breakpoints of ``follow_up`` and a time grid.

    The grid has at most ``2 * resolution`` points, and is densest near time 0 and where the
    censoring survival function G approaches 0. It is omitted if there is no censoring.
    """
    if follow_up.censoring.compute_survival(follow_up.end) == 1:
        return follow_up.times
    pilot_times = _PILOT_GRID * follow_up.end
    warped_time = _PILOT_GRID**0.25 + 1 - follow_up.censoring.compute_survival(pilot_times) ** 0.25
    grid = np.interp(np.arange(0, 2, 1 / resolution), warped_time, pilot_times)
    edges = find_breakpoints(follow_up, grid)
    return edges[edges > 0]


@cache
def _get_coarse_grid() -> tuple[Floats, Floats]:
    """Return V at the coarse vertices and at the sample points of each vertex's cell.

    Both are fractions of the range of V, with shapes (vertices,) and (vertices,
    ``_SAMPLES_PER_CELL``).
    """
    centers, cell_width = np.linspace(*_COARSE_GRID_RANGE, _COARSE_CELL_COUNT + 1, retstep=True)
    offsets = (np.arange(_SAMPLES_PER_CELL) + 0.5) / _SAMPLES_PER_CELL - 0.5
    samples = centers[:, None] + cell_width * offsets
    return set_read_only((special.expit(2 * np.sinh(centers)), special.expit(2 * np.sinh(samples))))
