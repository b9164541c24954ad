import numpy as np
import pytest
from scipy import special

from metacurve.numerics.expectation_propagation import (
    Sites,
    TiltedMoments,
    compute_pairwise_correction,
    run_expectation_propagation,
)

GRID_STEP = 0.002


class PositiveIndicatorFactors:
    """Factors equal to 1 for a positive argument and 0 otherwise, with midpoint-rule moments."""

    max_site_precision = np.inf
    negligible_precision = 1.0

    def compute_tilted_moments(self, marginals):
        mean, variance, site_slope, site_precision = marginals
        offsets = np.arange(GRID_STEP / 2, 12, GRID_STEP)[:, None, None] - mean
        log_integrand = -site_slope * offsets - 0.5 * (1 / variance - site_precision) * offsets**2
        weights = special.softmax(log_integrand, axis=0)
        mean_offset = (weights * offsets).sum(axis=0)
        second_moment, third_moment, fourth_moment = (
            (weights * (offsets - mean_offset) ** power).sum(axis=0) for power in (2, 3, 4)
        )
        log_normalizer = special.logsumexp(log_integrand, axis=0)
        log_normalizer += np.log(GRID_STEP / np.sqrt(2 * np.pi * variance))
        return TiltedMoments(
            log_normalizer,
            mean_offset,
            second_moment,
            third_moment,
            fourth_moment - 3 * second_moment**2,
        )


def approximate_orthant(prior_mean, projection):
    """Run expectation propagation for y ~ N(``prior_mean``, I), given ``projection @ y > 0``.

    ``prior_mean`` has shape (problems, dimension), and ``projection`` has shape (problems,
    constraints, dimension).
    """
    problem_count, dimension = prior_mean.shape
    sites = Sites(*np.zeros((2, *projection.shape[:2])))
    covariance = np.broadcast_to(np.eye(dimension), (problem_count, dimension, dimension))
    return run_expectation_propagation(
        prior_mean,
        covariance,
        projection,
        PositiveIndicatorFactors(),
        sites,
        np.full(problem_count, 1e-7),
    )


def test_single_factor_matches_truncated_normal():
    mean = np.array([[-1.0], [0.5]])
    posterior = approximate_orthant(mean, np.ones((2, 1, 1)))
    inverse_mills_ratio = np.exp(-(mean**2) / 2) / np.sqrt(2 * np.pi) / special.ndtr(mean)
    assert posterior.log_integral == pytest.approx(special.log_ndtr(mean[:, 0]), abs=1e-5)
    assert posterior.prior_mean_gradient == pytest.approx(inverse_mills_ratio, abs=1e-5)
    assert posterior.mean == pytest.approx(mean + inverse_mills_ratio, abs=1e-5)


def test_pairwise_correction_reduces_error_in_order_probability():
    projection = -np.diff(np.eye(6), axis=0)[None]
    posterior = approximate_orthant(np.zeros((1, 6)), projection)
    # Six exchangeable variables are in order with probability 1 / 6!.
    error = posterior.log_integral[0] + np.log(720)
    (correction,) = compute_pairwise_correction(
        projection @ posterior.covariance @ projection.mT,
        posterior.tilted_moments.third_cumulant,
        posterior.tilted_moments.fourth_cumulant,
    )
    assert abs(error) < 0.1
    assert abs(error + correction) < 0.5 * abs(error)


def test_nan_problem_does_not_affect_other_problems():
    projection = np.array([[[1.0, 0.5], [0.0, 1.0]]] * 2)
    with np.errstate(invalid="ignore"):
        batch_posterior = approximate_orthant(np.array([[0.3, -0.2], [np.nan, 0]]), projection)
    expected = approximate_orthant(np.array([[0.3, -0.2]]), projection[:1])
    assert batch_posterior.log_integral[0] == expected.log_integral[0]
    assert np.isnan(batch_posterior.log_integral[1])
