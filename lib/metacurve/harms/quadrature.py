"""Quadrature over follow-up that is independent of the event: p = Σ weight · F(time)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from metacurve.harms.follow_up import FollowUp
from metacurve.numerics.arrays import Floats
from metacurve.numerics.batching import CACHE_CHUNK_SIZE, iterate_chunks
from metacurve.numerics.quadrature import get_legendre_rule

# In the fourth root of time, a Weibull's t^κ is smooth enough at 0 for polynomial approximation.
_TIME_EXPONENT = 4
_PANEL_EDGES = np.linspace(0, 1, 65) ** _TIME_EXPONENT
_NODES_PER_PANEL = 4
_MERGED_STEP_COUNT = 2000


def build_independent_rule(
    follow_ups: Sequence[FollowUp], node_count: int = 24
) -> tuple[Floats, Floats]:
    """Build the Gaussian quadrature rule of each arm's follow-up distribution.

    The steps of the curve are part of the weight function, so ``node_count`` does not depend on
    their number.

    Parameters
    ----------
    follow_ups : sequence of FollowUp
        The follow-up distribution of each arm.
    node_count : int
        The number of nodes per arm. If every follow-up is fixed, there is only one.

    Returns
    -------
    times, weights : ndarray, shape (arms, nodes)
        The event probability is ``(weights * F(times)).sum(-1)``. Each arm's weights are
        non-negative and sum to 1.
    """
    end_times = np.array([[follow_up.end] for follow_up in follow_ups])
    if all(follow_up.is_fixed for follow_up in follow_ups):
        return end_times, np.ones_like(end_times)
    mean_step_count = sum(follow_up.times.size for follow_up in follow_ups) // len(follow_ups)
    masses_per_arm = (_NODES_PER_PANEL + 1) * (mean_step_count + _PANEL_EDGES.size)
    rules = [
        _compute_gaussian_rules(follow_ups[chunk], node_count)
        for chunk in iterate_chunks(len(follow_ups), masses_per_arm, CACHE_CHUNK_SIZE)
    ]
    nodes, weights = map(np.concatenate, zip(*rules, strict=True))
    return end_times * np.clip(nodes, 1e-4, 1.0) ** _TIME_EXPONENT, weights


def compute_point_masses(follow_up: FollowUp) -> tuple[Floats, Floats]:
    """Discretize ``follow_up`` into times and probability masses.

    The times are the jumps of its distribution function and Gauss–Legendre nodes between them.
    """
    follow_up = merge_small_steps(follow_up)
    censoring = follow_up.censoring
    left_limits = np.concatenate([[1.0], follow_up.levels[:-1]])
    jump_masses = (left_limits - follow_up.levels) * censoring.compute_survival(follow_up.times)
    if censoring.compute_survival(follow_up.end) == 1:
        return follow_up.times, jump_masses

    edges = find_breakpoints(follow_up, _PANEL_EDGES * follow_up.end)
    panel_levels = left_limits[np.searchsorted(follow_up.times, edges[1:])]
    nodes, weights = get_legendre_rule(_NODES_PER_PANEL)
    widths = np.diff(edges)[:, None]
    times = edges[:-1, None] + widths * nodes
    masses = (panel_levels[:, None] * widths * weights) * censoring.compute_density(times)
    return np.append(follow_up.times, times), np.append(jump_masses, masses)


def find_breakpoints(follow_up: FollowUp, extra_times: Floats) -> Floats:
    """Return the sorted union of the breakpoints of ``follow_up`` and ``extra_times``.

    Times are clipped to ``follow_up.end``.
    """
    times = np.concatenate([follow_up.times, follow_up.censoring.breakpoints, extra_times])
    return np.unique(np.minimum(times, follow_up.end))


def merge_small_steps(follow_up: FollowUp) -> FollowUp:
    """Merge small adjacent steps of ``follow_up`` at their weighted mean time.

    This bounds the cost of a dense curve. One with at most ``2 * _MERGED_STEP_COUNT`` steps is
    returned unchanged.
    """
    times, levels = follow_up.times, follow_up.levels
    if times.size <= 2 * _MERGED_STEP_COUNT:
        return follow_up
    step_sizes = -np.diff(levels, prepend=1.0)
    bin_indices = np.floor(_MERGED_STEP_COUNT / 2 * (np.sqrt(1 - levels) + times / follow_up.end))
    follows_large_step = np.append(0, step_sizes[:-1]) > 1e-3
    is_group_start = (np.diff(bin_indices, prepend=-1) > 0) | follows_large_step
    is_group_start[-1] = True
    group_starts = np.flatnonzero(is_group_start)
    mean_times = np.add.reduceat(step_sizes * times, group_starts)
    mean_times /= np.add.reduceat(step_sizes, group_starts)
    mean_times[-1] = follow_up.end
    return replace(follow_up, times=mean_times, levels=levels[np.append(group_starts[1:] - 1, -1)])


def _compute_gaussian_rules(
    follow_ups: Sequence[FollowUp], node_count: int
) -> tuple[Floats, Floats]:
    """Compute a Gaussian quadrature rule for each of ``follow_ups`` by Lanczos iteration.

    Return the nodes and the weights, each of shape (arms, ``node_count``). The nodes are on the
    scale (t / ``follow_up.end``)^(1 / ``_TIME_EXPONENT``).
    """
    times, masses = zip(*map(compute_point_masses, follow_ups), strict=True)
    point_counts = [arm_times.size for arm_times in times]
    arm_offsets = np.cumsum([0, *point_counts[:-1]])
    end_times = np.repeat([follow_up.end for follow_up in follow_ups], point_counts)
    support_points = (np.concatenate(times) / end_times) ** (1 / _TIME_EXPONENT)
    lanczos_vector = np.sqrt(
        np.concatenate([arm_masses / arm_masses.sum() for arm_masses in masses])
    )
    previous_term = np.zeros_like(lanczos_vector)
    jacobi_matrix = np.zeros((len(point_counts), node_count + 1, node_count))
    for node_index in range(node_count):
        residual = support_points * lanczos_vector - previous_term
        jacobi_matrix[:, node_index, node_index] = np.add.reduceat(
            residual * lanczos_vector, arm_offsets
        )
        residual -= jacobi_matrix[:, node_index, node_index].repeat(point_counts) * lanczos_vector
        residual_norm = np.sqrt(np.add.reduceat(residual * residual, arm_offsets))
        # With fewer support points than nodes the iteration terminates, and the rest get weight 0.
        jacobi_matrix[:, node_index + 1, node_index] = residual_norm * (residual_norm > 1e-12)
        previous_term = (
            jacobi_matrix[:, node_index + 1, node_index].repeat(point_counts) * lanczos_vector
        )
        lanczos_vector = residual * (
            1 / np.where(residual_norm > 1e-12, residual_norm, np.inf)
        ).repeat(point_counts)
    nodes, eigenvectors = np.linalg.eigh(jacobi_matrix[:, :node_count])
    return nodes, eigenvectors[:, 0, :] ** 2
