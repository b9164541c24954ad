"""Transform the estimates to the bivariate, HSROC and RevMan parameterizations."""

import numpy as np

from metacurve.accuracy.bivariate.estimation import Estimates, compute_total_covariance
from metacurve.accuracy.bivariate.model import ModelSpecification
from metacurve.numerics.arrays import Floats
from metacurve.numerics.covariance import compute_standard_errors, decompose_covariance

COVARIANCE_PARAMETER_NAMES = ("sd_sensitivity", "sd_specificity", "correlation")
HSROC_PARAMETER_NAMES = ("Lambda", "Theta", "beta", "Var(accuracy)", "Var(threshold)")
REVMAN_PARAMETER_NAMES = (
    "E(logitSe)",
    "E(logitSp)",
    "Var(logitSe)",
    "Var(logitSp)",
    "Cov(logits)",
    "Corr(logits)",
    "SE(E(logitSe))",
    "SE(E(logitSp))",
    "Cov(Es)",
    "Studies",
)


def compute_bivariate_parameters(
    model: ModelSpecification, estimates: Estimates
) -> tuple[Floats, Floats]:
    """Compute each level's two mean logits, their two SDs and their correlation.

    Returns
    -------
    values : ndarray, shape (P, L, 5)
        The five parameters at each level. The SDs include any study-by-test variances.
    jacobian : ndarray, shape (P, L, 5, Q)
        The derivatives with respect to ``estimates.x``. NaN for a value with no standard error.
    """
    x, is_swapped = estimates.x[:, None], estimates.is_swapped[:, None]
    unit_steps = np.eye(x.shape[-1])
    # The covariance is quadratic in its Cholesky factor, so a central difference is exact.
    covariance_derivatives = (
        compute_total_covariance(model, x + unit_steps, is_swapped)
        - compute_total_covariance(model, x - unit_steps, is_swapped)
    ) / 2
    covariance_values, covariance_jacobian = decompose_covariance(
        compute_total_covariance(model, x, is_swapped)[:, 0, model.level_group_indices],
        covariance_derivatives.swapaxes(1, 2)[:, model.level_group_indices],
    )
    covariance_jacobian[~estimates.has_correlation, 2] = np.nan
    logit_jacobian = np.where(np.isfinite(estimates.logits)[..., None], estimates.gradient, np.nan)
    return (
        np.concatenate([estimates.logits, covariance_values], axis=2),
        np.concatenate([logit_jacobian, covariance_jacobian], axis=2),
    )


def extract_coefficients(model: ModelSpecification, estimates: Estimates) -> tuple[Floats, Floats]:
    """Extract the (P, 2, T) coefficients and their standard errors, NaN where not estimable.

    The intercept is infinite if the logit of the reference level is infinite.
    """
    has_coefficient, coefficient_count = estimates.has_coefficient, 2 * model.term_count
    coefficients = estimates.x[:, :coefficient_count].reshape(has_coefficient.shape)
    coefficients = np.where(has_coefficient, coefficients, np.nan)
    variances = np.einsum("pqq->pq", estimates.x_covariance)[:, :coefficient_count]
    se = np.sqrt(variances).reshape(has_coefficient.shape)
    reference_level_indices = np.flatnonzero(~model.level_design[:, 1:].any(axis=1))
    if len(reference_level_indices):
        # The reference level's logit is the intercept, which may be infinite.
        reference_logits = estimates.logits[:, reference_level_indices[0]]
        coefficients[..., 0] = np.where(
            np.isinf(reference_logits), reference_logits, coefficients[..., 0]
        )
    return coefficients, np.where(has_coefficient, se, np.nan)


def compute_hsroc_parameters(
    model: ModelSpecification, estimates: Estimates
) -> tuple[Floats, Floats]:
    """Compute the ``HSROC_PARAMETER_NAMES`` values and their standard errors, each (P, L, 5).

    Both are NaN where ``estimates`` has an SD of 0 or a logit that is not finite.
    """
    bivariate_parameters, jacobian = compute_bivariate_parameters(model, estimates)
    is_defined = np.isfinite(bivariate_parameters).all(axis=2, keepdims=True)
    bivariate_parameters = np.where(is_defined, bivariate_parameters, 1.0)
    # Complex-step differentiation has no cancellation error.
    hsroc_jacobian = (
        _convert_to_hsroc(bivariate_parameters[..., None, :] + 1e-30j * np.eye(5)).imag.mT * 1e30
    )
    se = compute_standard_errors(
        hsroc_jacobian @ np.nan_to_num(jacobian), estimates.x_covariance[:, None]
    )
    return (
        np.where(is_defined, _convert_to_hsroc(bivariate_parameters), np.nan),
        np.where(is_defined & (se > 0), se, np.nan),
    )


def _convert_to_hsroc(bivariate_parameters: np.ndarray) -> np.ndarray:
    """Convert (..., 5) ``bivariate_parameters`` to the (..., 5) ``HSROC_PARAMETER_NAMES`` values.

    The inputs are the two mean logits, their SDs and their correlation. The formulas are those of
    Harbord and colleagues (2007).
    """
    logit_sensitivity, logit_specificity, sd_sensitivity, sd_specificity, correlation = np.moveaxis(
        bivariate_parameters, -1, 0
    )
    sqrt_sd_ratio, sd_product = (
        np.sqrt(sd_specificity / sd_sensitivity),
        sd_sensitivity * sd_specificity,
    )
    hsroc_columns = [
        sqrt_sd_ratio * logit_sensitivity + logit_specificity / sqrt_sd_ratio,
        (sqrt_sd_ratio * logit_sensitivity - logit_specificity / sqrt_sd_ratio) / 2,
        2 * np.log(sqrt_sd_ratio),
        2 * sd_product * (1 + correlation),
        sd_product * (1 - correlation) / 2,
    ]
    return np.stack(hsroc_columns, axis=-1)
