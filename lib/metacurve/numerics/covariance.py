"""Derive standard deviations, correlations and standard errors from covariance matrices."""

import numpy as np

from metacurve.numerics.arrays import Floats

MIN_SD = 1e-3
"""An SD of a logit or standardized score below this value is treated as exactly 0."""
MAX_CORRELATION = 0.9999
"""A correlation whose magnitude exceeds this value is treated as exactly ±1."""


def decompose_covariance(covariance: Floats, derivatives: Floats) -> tuple[Floats, Floats]:
    """Convert 2×2 covariance matrices to two standard deviations and a correlation.

    Parameters
    ----------
    covariance : ndarray, shape (..., 2, 2)
        The covariance matrices.
    derivatives : ndarray, shape (..., Q, 2, 2)
        The derivatives of ``covariance`` with respect to Q parameters.

    Returns
    -------
    values : ndarray, shape (..., 3)
        The two standard deviations, then the correlation. A standard deviation below ``MIN_SD`` is
        set to 0, and the correlation is then NaN.
    jacobian : ndarray, shape (..., 3, Q)
        The derivatives of ``values`` with respect to the Q parameters. The row of a value on a
        boundary is NaN, because the delta method is invalid there.
    """
    sds = np.sqrt(np.einsum("...oo->...o", covariance))
    interior_sds = np.where(sds < MIN_SD, np.nan, sds)
    log_sd_jacobian = np.einsum("...qoo->...oq", derivatives) / (2 * interior_sds[..., None] ** 2)
    sd_product = interior_sds.prod(axis=-1, keepdims=True)
    correlation = covariance[..., 0, 1:] / sd_product
    correlation_gradient = derivatives[..., 0, 1] / sd_product
    correlation_gradient = correlation_gradient - correlation * log_sd_jacobian.sum(axis=-2)
    is_on_boundary = np.abs(correlation) > MAX_CORRELATION
    values = [
        np.nan_to_num(interior_sds),
        np.where(is_on_boundary, np.sign(correlation), correlation),
    ]
    jacobian_rows = [
        interior_sds[..., None] * log_sd_jacobian,
        np.where(is_on_boundary, np.nan, correlation_gradient)[..., None, :],
    ]
    return np.concatenate(values, axis=-1), np.concatenate(jacobian_rows, axis=-2)


def compute_standard_errors(jacobian: Floats, covariance: Floats) -> Floats:
    """Compute delta-method standard errors, one for each row of ``jacobian``.

    ``jacobian`` (..., R, Q) contains the gradients of R quantities, and ``covariance`` is that of
    the Q parameters. The result has shape (..., R).
    """
    return np.sqrt(np.maximum(((jacobian @ covariance) * jacobian).sum(axis=-1), 0))


def inflate_to_sandwich(covariance: Floats, scores: Floats) -> Floats:
    """Rescale ``covariance`` so that each variance is at least its sandwich estimate.

    With few clusters the sandwich estimate alone can be far too small, or singular.

    Parameters
    ----------
    covariance : ndarray, shape (..., Q, Q)
        The model-based covariance, whose correlations are retained.
    scores : ndarray, shape (..., clusters, Q)
        The gradient of each cluster's log-likelihood.
    """
    cluster_count = scores.shape[-2]
    sandwich_variances = (
        ((scores @ covariance) ** 2).sum(axis=-2) * cluster_count / (cluster_count - 1)
    )
    variances = np.einsum("...pp->...p", covariance)
    inflation_factors = np.sqrt(
        np.maximum(sandwich_variances / np.where(variances > 0, variances, np.inf), 1)
    )
    return covariance * inflation_factors[..., None] * inflation_factors[..., None, :]
