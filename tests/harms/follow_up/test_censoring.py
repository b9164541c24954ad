import numpy as np
import pytest
from scipy.integrate import quad
from scipy.interpolate import PchipInterpolator

from metacurve.harms.follow_up.censoring import (
    ExponentialCensoring,
    LinearCensoring,
    build_reverse_median_censoring,
    fit_censoring_rate,
    interpolate_censoring,
    smooth_censoring,
)

CENSORING_DISTRIBUTIONS = [
    ExponentialCensoring(0),
    ExponentialCensoring(0.08),
    LinearCensoring.from_uniform(3, 11),
    LinearCensoring((1, 5, 9), (0.9, 0.9, 0.3), 0.1),
]


@pytest.mark.parametrize("censoring", CENSORING_DISTRIBUTIONS)
@pytest.mark.parametrize("time", [0.0, 2.0, 7.0, 20.0])
def test_censoring_matches_numerical_integration(censoring, time):
    breakpoints = [point for point in censoring.breakpoints if point < time]

    def integrate_to_time(integrand):
        return quad(integrand, 0, time, points=breakpoints or None)[0]

    assert censoring.integrate_survival(time) == pytest.approx(
        integrate_to_time(censoring.compute_survival)
    )
    assert censoring.compute_survival(time) == pytest.approx(
        1 - integrate_to_time(censoring.compute_density)
    )


def test_uniform_censoring_rate_has_same_median():
    assert ExponentialCensoring(LinearCensoring.from_uniform(3, 11).rate).compute_survival(
        7
    ) == pytest.approx(0.5)


def test_censoring_rate_minimizes_squares_independently_of_batch():
    rng = np.random.default_rng(3)
    times = np.sort(rng.uniform(1, 30, (200, 3)))
    survival = np.exp(-rng.uniform(0, 0.1, (200, 1)) * times)
    proportion_at_risk = (
        rng.binomial(40, survival * np.exp(-rng.uniform(0, 0.1, (200, 1)) * times)) / 40
    )

    def sum_squared_residuals(rate):
        return ((proportion_at_risk - survival * np.exp(-rate[..., None] * times)) ** 2).sum(-1)

    rate = fit_censoring_rate(times, survival, proportion_at_risk)
    assert (
        sum_squared_residuals(rate)
        <= sum_squared_residuals(np.linspace(0, 0.5, 2001)[:, None]).min(0) + 1e-9
    ).all()
    assert fit_censoring_rate(times[7], survival[7], proportion_at_risk[7]) == rate[7]


def test_censoring_rate_is_exact_without_noise_and_non_negative():
    times, survival = np.array([6.0, 12, 18]), np.array([0.8, 0.5, 0.3])
    exact_proportions = survival * np.exp(-0.03 * times)
    assert fit_censoring_rate(times, survival, exact_proportions) == pytest.approx(0.03, rel=1e-10)
    assert fit_censoring_rate(times, survival, survival + 0.01) == 0
    assert fit_censoring_rate(times, 0 * survival, 0 * survival) == 0


def test_late_reverse_median_gives_uniform_censoring():
    censoring = build_reverse_median_censoring(20, 30)
    assert censoring.compute_survival([5, 10, 15, 20, 25, 30]) == pytest.approx(
        [1, 1, 0.75, 0.5, 0.25, 0]
    )


@pytest.mark.parametrize(
    ("last_proportion", "expected_survival"), [(0.3, [0.6, 0.45, 0.3]), (0, [0.45, 0.225, 0])]
)
def test_censoring_is_extrapolated_from_last_positive_number_at_risk(
    last_proportion, expected_survival
):
    times, survival = np.array([0.0, 10, 20]), np.array([1, 0.8, 0.5])
    censoring = interpolate_censoring(
        times, survival, np.array([1, 0.72, last_proportion]), end=30, rate=0.02
    )
    assert censoring.compute_survival([10, 20, 25, 30]) == pytest.approx([0.9, *expected_survival])


@pytest.mark.parametrize("seed", range(10))
def test_smoothed_censoring_is_monotone_and_retains_its_vertices(seed):
    rng = np.random.default_rng(seed)
    times = rng.uniform(0.1, 9, seed % 5 + 1).cumsum()
    levels = np.sort(rng.choice([0, 1, *rng.random(4)], times.size))[::-1]
    censoring = smooth_censoring(LinearCensoring(tuple(times), tuple(levels), 0.1))
    np.testing.assert_allclose(censoring.compute_survival(times), levels, atol=1e-12)
    assert (censoring.compute_density(np.linspace(0, times[-1], 200)) >= 0).all()


@pytest.mark.parametrize("seed", range(5))
def test_smoothed_censoring_matches_scipy_between_interior_vertices(seed):
    rng = np.random.default_rng(seed)
    times, levels = rng.uniform(0.1, 9, 6).cumsum(), np.sort(rng.random(6).round(1))[::-1]
    censoring = smooth_censoring(LinearCensoring(tuple(times), tuple(levels), 0.1))
    interior_times = [time for time in censoring.breakpoints if times[0] <= time <= times[-2]]
    expected = PchipInterpolator([0, *times], [1, *levels])(interior_times)
    np.testing.assert_allclose(censoring.compute_survival(interior_times), expected, atol=1e-12)


def test_empty_risk_set_after_the_last_event_implies_no_censoring():
    times, survival = np.array([0.0, 10, 20]), np.array([1, 0.4, 0])
    censoring = interpolate_censoring(times, survival, survival, end=18, rate=0)
    assert censoring.compute_survival(18) == 1


def test_smoothing_halves_the_error_under_administrative_censoring():
    times, errors = np.arange(0, 37, 6.0), []
    for min_time in np.linspace(7, 28, 20):
        expected = LinearCensoring.from_uniform(min_time, 36)
        linear = interpolate_censoring(
            times, np.ones(times.size), expected.compute_survival(times), end=36, rate=0
        )
        errors.append(
            [
                abs(censoring.integrate_survival(36) - expected.integrate_survival(36))
                for censoring in (linear, smooth_censoring(linear))
            ]
        )
    linear_error, smoothed_error = np.mean(errors, axis=0)
    assert smoothed_error < linear_error / 2
