"""Rules for integrating the event probability over each arm's follow-up distribution.

A *coarse* rule has a few dozen nodes, and a *full* rule includes every step of the curve.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from metacurve.harms.copula_integration import (
    FINE_RESOLUTION,
    SEARCH_RESOLUTION,
    build_coarse_path,
    build_full_path,
)
from metacurve.harms.follow_up import FollowUp
from metacurve.harms.quadrature import build_independent_rule, compute_point_masses
from metacurve.numerics.arrays import Floats, Ints, set_read_only


class IntegrationRule(NamedTuple):
    """The nodes of several follow-up distributions, padded to a common length.

    Attributes
    ----------
    log_times : ndarray, shape (follow-ups, nodes)
        The log times at which to evaluate the cumulative incidence F.
    values : ndarray, shape (follow-ups, nodes)
        The quadrature weights under independence, or under a copula the follow-up CDF V.
    node_counts : ndarray of int, shape (follow-ups,)
        The number of nodes before the padding.
    """

    log_times: Floats
    values: Floats
    node_counts: Ints


class RuleCache:
    """The integration rules of a sequence of follow-up distributions, each built on first use."""

    def __init__(self, follow_ups: Sequence[FollowUp]) -> None:
        self.follow_ups = tuple(follow_ups)
        self.mean_follow_ups = set_read_only(
            np.array([follow_up.mean() for follow_up in follow_ups])
        )
        self._rules: dict[tuple[bool, bool, bool], IntegrationRule] = {}

    def get_rule(
        self, *, has_copula: bool, use_full_rule: bool, use_fine_grid: bool = False
    ) -> IntegrationRule:
        """Return a read-only integration rule.

        Parameters
        ----------
        has_copula : bool
            Whether the rule is for a copula.
        use_full_rule : bool
            Whether to return the full rule instead of the coarse one.
        use_fine_grid : bool
            Whether a copula's full rule uses ``FINE_RESOLUTION`` instead of ``SEARCH_RESOLUTION``.
        """
        cache_key = has_copula, use_full_rule, use_fine_grid and has_copula
        if cache_key not in self._rules:
            self._rules[cache_key] = set_read_only(self._build_rule(*cache_key))
        return self._rules[cache_key]

    def _build_rule(
        self, has_copula: bool, use_full_rule: bool, use_fine_grid: bool
    ) -> IntegrationRule:
        if has_copula and use_full_rule:
            resolution = FINE_RESOLUTION if use_fine_grid else SEARCH_RESOLUTION
            nodes = [build_full_path(follow_up, resolution) for follow_up in self.follow_ups]
        elif has_copula:
            nodes = list(map(build_coarse_path, self.follow_ups))
        elif use_full_rule:
            nodes = list(map(compute_point_masses, self.follow_ups))
        else:
            nodes = list(zip(*build_independent_rule(self.follow_ups), strict=True))
        return _stack_nodes(nodes, fill_value=float(has_copula))


def _stack_nodes(nodes: list[tuple[Floats, Floats]], fill_value: float) -> IntegrationRule:
    """Stack the (times, values) pairs in ``nodes`` into a rule with rows of equal length.

    Times are padded with the row's last time, and values with ``fill_value``.
    """
    node_counts = np.array([times.size for times, _ in nodes])
    shape = node_counts.size, node_counts.max()
    rule = IntegrationRule(np.empty(shape), np.full(shape, fill_value), node_counts)
    for row, (times, values) in enumerate(nodes):
        rule.log_times[row] = np.log(times[-1])
        rule.log_times[row, : times.size] = np.log(times)
        rule.values[row, : times.size] = values
    return rule
