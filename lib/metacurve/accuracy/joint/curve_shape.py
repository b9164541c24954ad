"""Split the sampling error of one outcome's estimates over thresholds into location and shape.

Any leading axes index separate curves. An estimate whose gradient is zero is ignored.
"""

import numpy as np

from metacurve.numerics.arrays import Floats

RANK_TOLERANCE = 1e-5
"""The ratio to the largest standard error below which a linear combination is treated as fixed."""
TINY = 1e-300


def build_whitening_matrix(gradient: Floats, covariance: Floats) -> Floats:
    """Build the (Q, K) matrix W for which WᵀW is the precision of K estimates, in O(K Q²) time.

    ``gradient`` (K, Q) is that of the estimates, and ``covariance`` is that of the Q parameters.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    return np.linalg.pinv(gradient @ (eigenvectors * np.sqrt(eigenvalues.clip(0))), RANK_TOLERANCE)


def compute_location_weights(whitening_matrix: Floats) -> Floats:
    """Compute the (K,) weights of the mean of the estimates that has the least variance.

    That mean is uncorrelated with each estimate's difference from it, which is the curve's shape.
    """
    weights = np.vecmat(whitening_matrix.sum(axis=-1), whitening_matrix)
    return weights / np.maximum(weights.sum(axis=-1, keepdims=True), TINY)


def compute_slope_precision(predictors: Floats, whitening_matrix: Floats) -> Floats:
    """Compute the precision of a factor that scales the K ``predictors`` about their mean.

    It is 0 if the predictors are all equal.
    """
    locations = np.vecdot(compute_location_weights(whitening_matrix), predictors)
    information = (np.matvec(whitening_matrix, predictors - locations[..., None]) ** 2).sum(axis=-1)
    return np.where(information > RANK_TOLERANCE**2, information, 0)
