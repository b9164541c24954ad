"""Gaussian quadrature rules, and maximization under successively finer rules."""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np
from scipy import special

from metacurve.numerics.arrays import Floats, Ints, set_read_only
from metacurve.numerics.batching import put_rows, take_rows
from metacurve.numerics.optimize import Optimum


@cache
def get_hermite_rule(node_count: int) -> tuple[Floats, Floats]:
    """Return ``node_count`` read-only Gauss–Hermite nodes and weights for a standard normal."""
    nodes, weights = special.roots_hermitenorm(node_count)
    return set_read_only((nodes, weights / weights.sum()))


@cache
def get_legendre_rule(node_count: int) -> tuple[Floats, Floats]:
    """Return ``node_count`` read-only Gauss–Legendre nodes and weights for the interval [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(node_count)
    return set_read_only(((nodes + 1) / 2, weights / 2))


def refine_quadrature[T: Optimum](
    initial_optimum: T, node_counts: Iterable[int], maximize_with_rule: Callable[[T, Ints, int], T]
) -> tuple[T, Ints]:
    """Maximize each of P problems under finer rules from ``node_counts`` until it converges.

    Parameters
    ----------
    initial_optimum : Optimum
        The starting point of every problem. It is not modified.
    node_counts : iterable of int
        The number of nodes of each rule, in order.
    maximize_with_rule : callable
        ``maximize_with_rule(previous, batch_indices, node_count)`` maximizes the problems
        ``batch_indices`` from their ``previous`` optimum. It sets ``converged`` only where the new
        optimum agrees with ``previous``.

    Returns
    -------
    optimum : Optimum
        The result of each problem's last rule.
    final_node_counts : ndarray of int, shape (P,)
        The number of nodes of that rule.
    """
    batch_indices = np.arange(len(initial_optimum.x))
    optimum = take_rows(initial_optimum, batch_indices)
    final_node_counts = np.zeros(len(batch_indices), dtype=int)
    for node_count in node_counts:
        refined_optimum = maximize_with_rule(
            take_rows(optimum, batch_indices), batch_indices, node_count
        )
        put_rows(optimum, batch_indices, refined_optimum)
        final_node_counts[batch_indices] = node_count
        batch_indices = batch_indices[~refined_optimum.converged]
        if not batch_indices.size:
            break
    return optimum, final_node_counts
