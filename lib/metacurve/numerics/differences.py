"""Gradients and Hessians by central differences, from one vectorized function evaluation."""

from functools import cache

import numpy as np

from metacurve.numerics.arrays import Floats, Ints, set_read_only

STEP_SIZE = 2e-4


@cache
def get_stencil(parameter_count: int) -> Floats:
    """Return the central-difference offsets, shape (1 + Q + Q², Q), for Q = ``parameter_count``."""
    unit_vectors = np.eye(parameter_count)
    first_indices, second_indices = np.triu_indices(parameter_count, 1)
    forward_directions = np.concatenate(
        [unit_vectors, unit_vectors[first_indices] + unit_vectors[second_indices]]
    )
    return set_read_only(
        STEP_SIZE
        * np.concatenate([np.zeros((1, parameter_count)), forward_directions, -forward_directions])
    )


def compute_derivatives(values: Floats, parameter_count: int) -> tuple[Floats, Floats, Floats]:
    """Compute a function's value, gradient and Hessian by central differences.

    The last axis of ``values`` contains the function values at the offsets
    ``get_stencil(parameter_count)``. For Q = ``parameter_count``, the results have shapes (...),
    (..., Q) and (..., Q, Q).
    """
    direction_count = values.shape[-1] // 2
    center_value = values[..., :1]
    forward_values = values[..., 1 : direction_count + 1]
    backward_values = values[..., direction_count + 1 :]
    curvatures = ((forward_values - center_value) + (backward_values - center_value)) / STEP_SIZE**2
    hessian_diagonal = curvatures[..., :parameter_count]
    pair_curvatures = curvatures[..., _get_pair_indices(parameter_count)]
    hessian = (
        pair_curvatures - hessian_diagonal[..., :, None] - hessian_diagonal[..., None, :]
    ) / 2
    hessian[..., range(parameter_count), range(parameter_count)] = hessian_diagonal
    return (
        center_value[..., 0],
        (forward_values[..., :parameter_count] - backward_values[..., :parameter_count])
        / (2 * STEP_SIZE),
        hessian,
    )


@cache
def _get_pair_indices(parameter_count: int) -> Ints:
    """Return the index of the stencil direction that perturbs each pair of parameters.

    The result is symmetric, with ``parameter_count`` rows and columns. Its diagonal is zero.
    """
    pair_indices = np.zeros((parameter_count, parameter_count), dtype=int)
    pair_indices[np.triu_indices(parameter_count, 1)] = np.arange(
        parameter_count, parameter_count * (parameter_count + 1) // 2
    )
    return pair_indices + pair_indices.T
