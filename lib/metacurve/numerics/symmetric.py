"""Invert and pack stacks of symmetric matrices."""

from functools import cache

import numpy as np
from scipy.linalg import lapack

from metacurve.numerics.arrays import Floats, Ints, set_read_only

MIN_CHOLESKY_SIZE = 24


def invert_positive_definite(matrices: Floats) -> tuple[Floats, Floats]:
    """Return the inverses and log determinants of positive definite ``matrices`` (..., n, n).

    From n = ``MIN_CHOLESKY_SIZE``, a loop over Cholesky factors is faster than ``np.linalg.inv``.
    """
    size = matrices.shape[-1]
    if size < MIN_CHOLESKY_SIZE:
        return np.linalg.inv(matrices), np.linalg.slogdet(matrices)[1]
    triangles = np.ascontiguousarray(np.linalg.cholesky(matrices))
    log_determinants = 2 * np.log(np.linalg.diagonal(triangles)).sum(axis=-1)
    for triangle in triangles.reshape(-1, size, size):
        triangle.T[:] = lapack.dpotri(triangle.T, overwrite_c=True)[0]
    return np.where(np.tri(size, dtype=bool), triangles, triangles.mT), log_determinants


@cache
def get_triangle_indices(size: int) -> tuple[Ints, Ints]:
    """Return the flat indices of an upper triangle, and each matrix entry's index among them."""
    rows, columns = np.triu_indices(size)
    unpacking_indices = np.empty((size, size), dtype=int)
    unpacking_indices[rows, columns] = unpacking_indices[columns, rows] = np.arange(len(rows))
    return set_read_only((rows * size + columns, unpacking_indices))
