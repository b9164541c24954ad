"""Expectation propagation (EP) for integrals of a normal density times log-concave factors.

Each factor depends on one linear combination of the normal variables, its *argument*, and is
approximated by a Gaussian *site*. Removing a site from the approximation gives its *cavity*
distribution, and the cavity times the exact factor is the *tilted* distribution. A sweep updates
all sites in parallel, so that each argument's marginal matches its tilted mean and variance.

The first axis of every array indexes P independent problems, each with F factors of D variables.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from metacurve.numerics.arrays import Floats

MAX_SWEEPS = 80
UNDAMPED_SWEEP_COUNT = 6
DAMPING_FACTOR = 0.6
ROUNDING_TOLERANCE = 1e-10
"""A change in site precision below this fraction of the marginal precision is treated as zero."""


class Sites(NamedTuple):
    """The natural parameters of the sites exp(precision_mean · a − precision · a² / 2).

    Attributes
    ----------
    precision, precision_mean : ndarray, shape (P, F)
        The precision of each site, and the product of its precision and its mean.
    """

    precision: Floats
    precision_mean: Floats


class Marginals(NamedTuple):
    """The marginal distribution of each argument under the Gaussian approximation.

    Attributes
    ----------
    mean, variance : ndarray, shape (P, F)
        The marginal moments of each argument.
    site_slope, site_precision : ndarray, shape (P, F)
        The first derivative of the log site at ``mean``, and its negative second derivative.
    """

    mean: Floats
    variance: Floats
    site_slope: Floats
    site_precision: Floats


class TiltedMoments(NamedTuple):
    """The moments of each argument's tilted distribution.

    Attributes
    ----------
    log_normalizer : ndarray, shape (P, F)
        The log of the marginal expectation of factor / site, with the site scaled to equal 1 at
        the marginal mean.
    mean_offset : ndarray, shape (P, F)
        The tilted mean minus the marginal mean.
    variance, third_cumulant, fourth_cumulant : ndarray, shape (P, F)
        The second, third and fourth cumulants of the tilted distribution.
    """

    log_normalizer: Floats
    mean_offset: Floats
    variance: Floats
    third_cumulant: Floats
    fourth_cumulant: Floats


class Factors(Protocol):
    """The interface of the exact factors that expectation propagation approximates.

    Attributes
    ----------
    max_site_precision : ndarray, shape (P, F)
        An upper bound on the curvature of each log factor.
    negligible_precision : ndarray, shape (P, F)
        The site precision below which errors in a site have a negligible effect.
    """

    max_site_precision: Floats
    negligible_precision: Floats

    def compute_tilted_moments(self, marginals: Marginals) -> TiltedMoments:
        """Compute the moments of ``marginals`` with each site replaced by its exact factor."""


@dataclass(frozen=True)
class GaussianApproximation:
    """The EP approximation to the posterior distribution and to its normalizing constant.

    Attributes
    ----------
    log_integral : ndarray, shape (P,)
        The log normalizing constant. NaN where the sweeps did not converge.
    mean : ndarray, shape (P, D)
        The approximate posterior mean.
    covariance : ndarray, shape (P, D, D)
        The approximate posterior covariance.
    total_site_precision : ndarray, shape (P, D, D)
        The posterior precision matrix minus the prior's.
    prior_mean_jacobian : ndarray, shape (P, D, D)
        The derivative of ``mean`` with respect to the prior mean.
    prior_mean_gradient : ndarray, shape (P, D)
        The derivative of ``log_integral`` with respect to the prior mean.
    marginals : Marginals
        The marginal distribution of each argument.
    tilted_moments : TiltedMoments
        The moments of each argument's tilted distribution.
    sites : Sites
        The last moment-matched sites, which are a warm start for a similar problem.
    """

    log_integral: Floats
    mean: Floats
    covariance: Floats
    total_site_precision: Floats
    prior_mean_jacobian: Floats
    prior_mean_gradient: Floats
    marginals: Marginals
    tilted_moments: TiltedMoments
    sites: Sites


def run_expectation_propagation(
    prior_mean: Floats,
    prior_covariance: Floats,
    projection: Floats,
    factors: Factors,
    sites: Sites,
    tolerance: Floats,
) -> GaussianApproximation:
    """Approximate the expectation of a product of factors of ``projection @ y`` by parallel EP.

    Parameters
    ----------
    prior_mean : ndarray, shape (P, D)
        The mean of the normal vector y.
    prior_covariance : ndarray, shape (P, D, D)
        The covariance of y. It may be singular, provided that every argument has a positive
        variance.
    projection : ndarray, shape (P, F, D)
        The coefficients of each factor's argument.
    factors : Factors
        The exact factors.
    sites : Sites
        The initial sites.
    tolerance : ndarray, shape (P,)
        A problem has converged when no site changes by more than this, relative to its precision.

    Returns
    -------
    GaussianApproximation
        The result of each problem, which does not depend on the other problems.
    """
    transposed_projection = np.ascontiguousarray(projection.mT)
    identity = np.eye(prior_mean.shape[1])
    prior_argument = np.matvec(projection, prior_mean)
    for sweep_index in range(MAX_SWEEPS):
        total_site_precision = (transposed_projection * sites.precision[:, None, :]) @ projection
        precision_ratio = identity + prior_covariance @ total_site_precision
        prior_mean_jacobian = _invert_matrices(precision_ratio)
        covariance = prior_mean_jacobian @ prior_covariance
        cross_covariance = projection @ covariance
        site_gradient = np.matvec(
            transposed_projection, sites.precision_mean - sites.precision * prior_argument
        )
        argument_mean = prior_argument + np.matvec(cross_covariance, site_gradient)
        marginals = Marginals(
            mean=argument_mean,
            variance=np.vecdot(cross_covariance, projection),
            site_slope=sites.precision_mean - sites.precision * argument_mean,
            site_precision=sites.precision,
        )
        tilted_moments = factors.compute_tilted_moments(marginals)
        matched_sites, squared_change = _match_moments(marginals, tilted_moments, factors)
        is_unconverged = squared_change > tolerance**2
        if not is_unconverged.any():
            break
        # Undamped parallel updates can oscillate where the prior is diffuse.
        damping = 1.0 if sweep_index < UNDAMPED_SWEEP_COUNT else DAMPING_FACTOR
        step_size = is_unconverged[:, None] * damping
        sites = Sites._make(
            current_parameter + step_size * (matched_parameter - current_parameter)
            for current_parameter, matched_parameter in zip(sites, matched_sites, strict=True)
        )

    prior_mean_gradient = np.vecmat(site_gradient, prior_mean_jacobian)
    mean_offset = np.matvec(covariance, site_gradient)
    log_determinant = np.linalg.slogdet(precision_ratio)[1]
    quadratic_form = np.vecdot(prior_mean_gradient, mean_offset)
    log_integral = tilted_moments.log_normalizer.sum(axis=1) - 0.5 * (
        log_determinant + quadratic_form
    )
    log_integral[is_unconverged] = np.nan
    return GaussianApproximation(
        log_integral=log_integral,
        mean=prior_mean + mean_offset,
        covariance=covariance,
        total_site_precision=total_site_precision,
        prior_mean_jacobian=prior_mean_jacobian,
        prior_mean_gradient=prior_mean_gradient,
        marginals=marginals,
        tilted_moments=tilted_moments,
        sites=matched_sites,
    )


def compute_pairwise_correction(
    covariance: Floats, third_cumulant: Floats, fourth_cumulant: Floats
) -> Floats:
    """Compute the leading term of the cumulant expansion of the error at an EP fixed point.

    The term comes from pairs of factors whose tilted distributions are both far from normal.

    Parameters
    ----------
    covariance : ndarray, shape (P, N, N)
        The posterior covariance of the arguments of N factors.
    third_cumulant, fourth_cumulant : ndarray, shape (P, N)
        The cumulants of those arguments' tilted distributions.

    Returns
    -------
    ndarray, shape (P,)
        The term to add to ``log_integral``.
    """
    variance = np.diagonal(covariance, axis1=1, axis2=2)
    cross_covariances = covariance * (1 - np.eye(variance.shape[1]))
    cubed_covariances = cross_covariances * cross_covariances * cross_covariances
    scaled_third_cumulant = third_cumulant / variance**3
    scaled_fourth_cumulant = fourth_cumulant / variance**4
    third_order_term = np.vecdot(
        scaled_third_cumulant, np.matvec(cubed_covariances, scaled_third_cumulant)
    )
    fourth_order_term = np.vecdot(
        scaled_fourth_cumulant,
        np.matvec(cubed_covariances * cross_covariances, scaled_fourth_cumulant),
    )
    return third_order_term / 12 + fourth_order_term / 48


def _invert_matrices(matrices: Floats) -> Floats:
    """Invert each matrix in ``matrices``. The inverse of a singular matrix is filled with NaN."""
    try:
        return np.linalg.inv(matrices)
    except np.linalg.LinAlgError:
        is_invertible = (np.linalg.slogdet(matrices)[1] > -np.inf)[:, None, None]
        inverse = np.linalg.inv(np.where(is_invertible, matrices, np.eye(matrices.shape[1])))
        return np.where(is_invertible, inverse, np.nan)


def _match_moments(
    marginals: Marginals, tilted_moments: TiltedMoments, factors: Factors
) -> tuple[Sites, Floats]:
    """Compute the sites under which ``marginals`` would have the tilted mean and variance.

    ``tilted_moments`` supplies those moments, and ``factors`` bounds the site precisions. The
    second result, shape (P,), is each problem's maximum squared relative change in a site.
    """
    marginal_precision = 1 / marginals.variance
    # Far from the fixed point a quadrature rule can degenerate to one node, so growth is capped.
    precision_increase = np.minimum(
        1 / tilted_moments.variance - marginal_precision, 3 * marginal_precision
    )
    precision = np.minimum(
        np.maximum(marginals.site_precision + precision_increase, 0), factors.max_site_precision
    )
    precision_change = precision - marginals.site_precision
    slope_change = tilted_moments.mean_offset * (marginal_precision + precision_change)
    precision_change *= np.abs(precision_change) > ROUNDING_TOLERANCE * marginal_precision
    precision_scale = precision + factors.negligible_precision
    squared_change = (
        slope_change * slope_change + precision_change * precision_change / precision_scale
    ) / precision_scale
    precision_mean = marginals.site_slope + slope_change + precision * marginals.mean
    return Sites(precision, precision_mean), squared_change.max(axis=1)
