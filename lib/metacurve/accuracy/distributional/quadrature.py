"""Adaptive quadrature over two standard normals, centred and scaled to each study's posterior."""

from functools import cache

import numpy as np

from metacurve.numerics.arrays import Floats, set_read_only
from metacurve.numerics.quadrature import get_hermite_rule

MAX_HERMITE_NODE_COUNT = 11


def build_adaptive_rule(
    mode: Floats, cholesky_factor: Floats, node_count: int
) -> tuple[Floats, Floats]:
    """Translate the product quadrature rule to ``mode``, and scale it by ``cholesky_factor``.

    Parameters
    ----------
    mode : ndarray, shape (..., 2)
        The posterior mode.
    cholesky_factor : ndarray, shape (..., 2, 2)
        The lower Cholesky factor of the covariance.
    node_count : int
        The number n of nodes per dimension.

    Returns
    -------
    nodes : ndarray, shape (..., 2, n²)
        The adapted nodes, whose first coordinate is constant within each block of n consecutive
        nodes.
    log_weights : ndarray, shape (..., n²)
        The log quadrature weights, which include the standard normal density.
    """
    grid, log_weights = _get_product_rule(node_count)
    adapted_nodes = mode[..., None] + cholesky_factor @ grid
    log_determinant = np.log(cholesky_factor[..., 0, :1] * cholesky_factor[..., 1, 1:])
    return adapted_nodes, log_weights + log_determinant - (
        adapted_nodes[..., 0, :] ** 2 + adapted_nodes[..., 1, :] ** 2
    ) / 2


def compute_cholesky_of_inverse(precision: Floats) -> Floats:
    """Compute the lower Cholesky factor of the inverse of each 2×2 matrix in ``precision``.

    NaN entries propagate to the result without raising an exception.
    """
    second_precision = precision[..., 1, 1]
    multiplier = precision[..., 0, 1] / second_precision
    cholesky_factor = np.zeros_like(precision)
    cholesky_factor[..., 0, 0] = (precision[..., 0, 0] - multiplier * precision[..., 0, 1]) ** -0.5
    cholesky_factor[..., 1, 0] = -multiplier * cholesky_factor[..., 0, 0]
    cholesky_factor[..., 1, 1] = second_precision**-0.5
    return cholesky_factor


@cache
def _get_product_rule(node_count: int) -> tuple[Floats, Floats]:
    """Return the read-only nodes and log weights of a ``node_count``² product rule.

    The weighted sum approximates the integral over the plane, divided by 2π. The rule is
    Gauss–Hermite up to ``MAX_HERMITE_NODE_COUNT`` nodes, and sinh-transformed trapezoidal above.
    """
    if node_count <= MAX_HERMITE_NODE_COUNT:
        nodes, weights = get_hermite_rule(node_count)
        log_weights = np.log(weights) + nodes**2 / 2
    else:
        # Where a whole group lies on one side of its thresholds, the posterior is almost
        # truncated. The spacing of n Gauss–Hermite nodes decreases only as 1/√n, and that of this
        # trapezoidal rule as 1/n.
        grid, spacing = np.linspace(-2.3, 2.3, node_count, retstep=True)
        nodes = 2 * np.sinh(grid)
        log_weights = np.log(2 * np.cosh(grid) * spacing / np.sqrt(2 * np.pi))
    node_pairs = np.stack([nodes.repeat(node_count), np.tile(nodes, node_count)])
    return set_read_only((node_pairs, np.add.outer(log_weights, log_weights).ravel()))
