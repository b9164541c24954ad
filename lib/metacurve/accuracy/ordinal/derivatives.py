"""The gradient and Hessian of each study's log integral, from its converged sites.

At a fixed point of expectation propagation the gradient equals that of the Gaussian approximation.
The Hessian is that of the approximation plus terms in the skewness and kurtosis of each tilted
distribution, so it needs no further sweeps. All derivatives are with respect to the Q natural
parameters, for P studies with F factors of D latent variables.
"""

from typing import NamedTuple

import numpy as np

from metacurve.accuracy.ordinal.factors import StudyFactors
from metacurve.accuracy.ordinal.parameters import INTERCEPT, MIDDLE_XI, ParameterLayout
from metacurve.numerics.arrays import Bools, Floats
from metacurve.numerics.expectation_propagation import GaussianApproximation


class Derivatives(NamedTuple):
    """The derivatives of each study's log integral and posterior mean.

    Attributes
    ----------
    gradient : ndarray, shape (P, Q)
        The gradient of the log integral.
    hessian : ndarray, shape (P, Q, Q)
        The Hessian with respect to the Q parameters.
    mean_jacobian : ndarray, shape (P, D, Q)
        The derivative of the posterior mean of y.
    """

    gradient: Floats
    hessian: Floats
    mean_jacobian: Floats


class _LogBetaScore(NamedTuple):
    """The score of log β in each factor, approximated by a quadratic in e.

    The quadratic is a constant + ``linear_coefficient`` · e − ``quadratic_coefficient`` · e², where
    e is the argument minus its mean. ``first_derivative`` and ``second_derivative`` are each
    study's posterior expectations of the derivatives in log β.
    """

    linear_coefficient: Floats
    quadratic_coefficient: Floats
    first_derivative: Floats
    second_derivative: Floats


def compute_derivatives(
    layout: ParameterLayout,
    projection: Floats,
    is_scaled: Bools,
    factors: StudyFactors,
    posterior: GaussianApproximation,
    is_coupled: Bools,
) -> Derivatives:
    """Differentiate each study's log integral at the fixed point of expectation propagation.

    Parameters
    ----------
    layout : ParameterLayout
        The model's dimensions and parameter indices.
    projection : ndarray, shape (P, F, D)
        The coefficients of each factor's argument.
    is_scaled : ndarray of bool, shape (P, F)
        Whether β multiplies the argument.
    factors : StudyFactors
        The exact factors of each study's likelihood.
    posterior : GaussianApproximation
        The converged expectation propagation result.
    is_coupled : ndarray of bool, shape (P,)
        Whether the order constraints interact so strongly that the study's gap sites must be
        differentiated jointly.

    Returns
    -------
    Derivatives
    """
    study_count, dimension = len(projection), layout.dimension
    gap_slice = layout.gap_slice
    component_slice = layout.component_slice
    log_beta_index = layout.log_beta_index
    scaled_indicator = is_scaled.astype(float)
    log_beta_score = _compute_log_beta_score(scaled_indicator, factors, posterior)
    tilt_rate = factors.tilt_rate[:, : layout.threshold_count - 1]
    gap_indices = np.arange(gap_slice.start, gap_slice.stop)
    covariance_basis, prior_mean_gradient = layout.covariance_basis, posterior.prior_mean_gradient

    # Each parameter perturbs the prior mean, the gradient in y of the log factors, or both.
    prior_terms, factor_terms = np.zeros((2, study_count, dimension, log_beta_index + 1))
    prior_terms[:, :, :dimension] = np.eye(dimension)
    prior_terms[:, :, component_slice] = np.matvec(
        covariance_basis, prior_mean_gradient[:, None]
    ).mT
    factor_terms[:, gap_indices, gap_indices] = tilt_rate**2
    factor_terms[:, :, log_beta_index] = np.matvec(projection.mT, log_beta_score.linear_coefficient)
    mean_jacobian = posterior.prior_mean_jacobian @ prior_terms
    mean_jacobian += posterior.covariance @ factor_terms
    hessian = factor_terms.mT @ mean_jacobian
    hessian += prior_terms.mT @ (factor_terms - posterior.total_site_precision @ mean_jacobian)

    marginal_precision = posterior.prior_mean_jacobian.mT @ posterior.total_site_precision
    information = marginal_precision[:, None] @ covariance_basis
    gradient = np.vecmat(prior_mean_gradient, prior_terms)
    gradient[:, component_slice] = 0.5 * (
        gradient[:, component_slice] - np.einsum("nkii->nk", information)
    )
    gradient[:, gap_slice] += posterior.mean[:, gap_slice] * tilt_rate**2
    gradient[:, log_beta_index] = log_beta_score.first_derivative
    flat_information = information.reshape(study_count, 4, -1)
    flat_information_transpose = information.transpose(0, 3, 2, 1).reshape(study_count, -1, 4)
    hessian[:, component_slice, component_slice] += (
        0.5 * flat_information @ flat_information_transpose
    )
    hessian[:, gap_indices, gap_indices] -= 2 * posterior.mean[:, gap_slice] * tilt_rate**3

    cross_covariance = projection @ posterior.covariance
    variance_jacobian = _differentiate_variances(
        layout, projection, cross_covariance, log_beta_score, posterior
    )
    variance_terms = np.vecmat(-log_beta_score.quadratic_coefficient, variance_jacobian)
    hessian[:, log_beta_index, dimension:] += variance_terms
    hessian[:, component_slice, log_beta_index] += variance_terms[:, :4]
    hessian[:, log_beta_index, log_beta_index] += log_beta_score.second_derivative

    marginals, tilted_moments = posterior.marginals, posterior.tilted_moments
    argument_jacobian = projection @ mean_jacobian
    argument_jacobian[:, :, log_beta_index] += scaled_indicator * marginals.mean
    variance_jacobian[:, :, 4] += 2 * scaled_indicator * marginals.variance
    argument_moments = _ArgumentMoments(
        projection=projection,
        cross_covariance=cross_covariance,
        mean_jacobian=argument_jacobian,
        variance_jacobian=variance_jacobian,
        variance=marginals.variance,
        third_cumulant=tilted_moments.third_cumulant,
        fourth_cumulant=tilted_moments.fourth_cumulant,
    )
    _add_cumulant_terms(hessian, mean_jacobian, argument_moments)
    if is_coupled.any():
        coupled_gaps = np.s_[np.flatnonzero(is_coupled), factors.logit_factor_count :]
        hessian_terms, jacobian_terms = _compute_coupling_terms(
            _ArgumentMoments._make(array[coupled_gaps] for array in argument_moments)
        )
        hessian[is_coupled] += hessian_terms
        mean_jacobian[is_coupled] += jacobian_terms
    return Derivatives(gradient, hessian, mean_jacobian)


class _ArgumentMoments(NamedTuple):
    """The moments of the factors' arguments and their derivatives, with leading axes (P, F).

    ``cross_covariance`` is the covariance of each argument with the latent vector y.
    ``variance_jacobian`` has columns only for the four variance components and log β.
    """

    projection: Floats
    cross_covariance: Floats
    mean_jacobian: Floats
    variance_jacobian: Floats
    variance: Floats
    third_cumulant: Floats
    fourth_cumulant: Floats


def _add_cumulant_terms(
    hessian: Floats, mean_jacobian: Floats, argument_moments: _ArgumentMoments
) -> None:
    """Add each site's skewness and kurtosis terms to ``hessian`` and ``mean_jacobian`` in place.

    The terms use the third and fourth cumulants in ``argument_moments``.
    """
    variance = argument_moments.variance
    variance_columns = slice(-argument_moments.variance_jacobian.shape[2], None)
    scaled_jacobian = argument_moments.variance_jacobian * (0.5 / variance**2)[:, :, None]
    skewness_terms = scaled_jacobian * (argument_moments.third_cumulant / variance)[:, :, None]
    kurtosis_terms = scaled_jacobian * argument_moments.fourth_cumulant[:, :, None]
    cross_terms = argument_moments.mean_jacobian.mT @ skewness_terms
    hessian[:, :, variance_columns] += cross_terms
    hessian[:, variance_columns, :] += cross_terms.mT
    hessian[:, variance_columns, variance_columns] += scaled_jacobian.mT @ kurtosis_terms
    mean_jacobian[:, :, variance_columns] += argument_moments.cross_covariance.mT @ skewness_terms


def _compute_coupling_terms(argument_moments: _ArgumentMoments) -> tuple[Floats, Floats]:
    """Compute the terms of the Hessian and the mean Jacobian from interactions between sites.

    The results have shapes (P, Q, Q) and (P, D, Q). A perturbation is a pair of coefficients, of s
    and of s² − 1, for each standardized argument s in ``argument_moments``. A site's cumulants
    determine its direct response to a perturbation, and the correlations between arguments
    propagate that response to the other sites.
    """
    site_count = argument_moments.variance.shape[1]
    sd = np.sqrt(argument_moments.variance)[:, :, None]
    skewness = argument_moments.third_cumulant[:, :, None] / sd**3
    kurtosis = argument_moments.fourth_cumulant[:, :, None] / sd**4
    covariance = argument_moments.cross_covariance @ argument_moments.projection.mT
    correlation = covariance / (sd * sd.mT) - np.eye(site_count)
    squared_correlation = correlation * correlation
    linear_perturbation = argument_moments.mean_jacobian / sd
    quadratic_perturbation = np.zeros_like(argument_moments.mean_jacobian)
    variance_jacobian = argument_moments.variance_jacobian
    quadratic_perturbation[:, :, -variance_jacobian.shape[2] :] = variance_jacobian / (2 * sd * sd)
    direct_response = np.hstack(
        [
            skewness * quadratic_perturbation,
            (skewness * linear_perturbation + kurtosis * quadratic_perturbation) / 2,
        ]
    )
    coupling_matrix = np.block(
        [
            [np.zeros_like(correlation), skewness * squared_correlation],
            [skewness * correlation / 2, kurtosis * squared_correlation / 2],
        ]
    )
    total_response = np.linalg.solve(np.eye(2 * site_count) - coupling_matrix, direct_response)
    indirect_response = total_response - direct_response
    return (
        np.hstack([linear_perturbation, 2 * quadratic_perturbation]).mT @ indirect_response,
        argument_moments.cross_covariance.mT @ (indirect_response[:, :site_count] / sd),
    )


def _differentiate_variances(
    layout: ParameterLayout,
    projection: Floats,
    cross_covariance: Floats,
    log_beta_score: _LogBetaScore,
    posterior: GaussianApproximation,
) -> Floats:
    """Differentiate each argument's variance with respect to the variance components and log β.

    ``projection`` holds each argument's coefficients in y, and ``cross_covariance`` its posterior
    covariance with y; both have shape (P, F, D). ``log_beta_score`` gives the dependence of the
    site precisions on log β. The result has shape (P, F, 5).
    """
    loadings = projection @ posterior.prior_mean_jacobian
    intercept_loading, xi_loading = loadings[..., INTERCEPT], loadings[..., MIDDLE_XI]
    half_precision_derivative = (
        projection.mT * log_beta_score.quadratic_coefficient[:, None, :]
    ) @ projection
    derivatives = [
        intercept_loading * intercept_loading,
        2 * intercept_loading * xi_loading,
        xi_loading * xi_loading,
        np.vecdot(loadings @ layout.covariance_basis[3], loadings),
        -2 * np.vecdot(cross_covariance @ half_precision_derivative, cross_covariance),
    ]
    return np.stack(derivatives, axis=2)


def _compute_log_beta_score(
    scaled_indicator: Floats, factors: StudyFactors, posterior: GaussianApproximation
) -> _LogBetaScore:
    mean, variance, site_slope, site_precision = posterior.marginals
    quadratic_coefficient = scaled_indicator * site_precision
    linear_coefficient = scaled_indicator * site_slope - quadratic_coefficient * mean
    first_derivative = scaled_indicator * site_slope * mean - quadratic_coefficient * variance
    second_derivative = linear_coefficient * mean - 2 * quadratic_coefficient * variance

    # In a gap factor, each diseased patient's score is x / (exp(x) − 1) at x = β · gap. That is so
    # nearly quadratic that a second-order Taylor expansion gives its expectation.
    gap_selection = np.s_[:, factors.logit_factor_count :]
    diseased_counts = factors.counts.diseased_counts
    half_x = np.maximum(0.5 * factors.beta * mean[gap_selection], 1e-5)
    coth = 1 / np.tanh(half_x)
    csch_squared = coth * coth - 1
    linear_coefficient[gap_selection] = (
        diseased_counts * 0.5 * factors.beta * (coth - half_x * csch_squared - 1)
    )
    quadratic_coefficient[gap_selection] = (
        diseased_counts * 0.25 * factors.beta**2 * csch_squared * (1 - half_x * coth)
    )
    variance_term = quadratic_coefficient[gap_selection] * variance[gap_selection]
    first_derivative[gap_selection] = diseased_counts * half_x * (coth - 1) - variance_term
    second_derivative[gap_selection] = (
        linear_coefficient[gap_selection] * mean[gap_selection] - 2 * variance_term
    )
    return _LogBetaScore(
        linear_coefficient,
        quadratic_coefficient,
        first_derivative.sum(axis=1),
        second_derivative.sum(axis=1),
    )
