"""Compare event probabilities with adaptive integration and with simulated patients."""

from math import expm1

import numpy as np
import pytest
from scipy import stats

from metacurve import DataError, harms
from metacurve.harms.copula_integration import (
    build_coarse_path,
    build_full_path,
    integrate_along_path,
)
from metacurve.harms.copulas import COPULAS
from metacurve.harms.follow_up.censoring import ExponentialCensoring
from metacurve.harms.follow_up.distribution import FollowUp
from tests.harms.reference_integrals import (
    COPULA_TAU_PAIRS,
    FOLLOW_UPS,
    create_weibull_cdf,
    integrate_adaptively,
)


def sample_copula(copula_name, psi, sample_size, rng):
    """Draw (u, v) pairs, shape (2, ``sample_size``), from ``copula_name`` with parameter ``psi``.

    Marshall and Olkin's frailty method is used, which is independent of the library's joint and
    conditional distribution functions.
    """
    if copula_name == "clayton":
        return (
            1 + rng.exponential(size=(2, sample_size)) / rng.gamma(1 / psi, size=sample_size)
        ) ** (-1 / psi)
    if copula_name == "frank":
        generator_values = rng.exponential(size=(2, sample_size)) / rng.logseries(
            -expm1(-psi), sample_size
        )
        return -np.log1p(np.exp(-generator_values) * expm1(-psi)) / psi
    stability_index, angle = 1 / psi, rng.uniform(0, np.pi, sample_size)
    stable_frailty = (
        np.sin((1 - stability_index) * angle) / rng.exponential(size=sample_size)
    ) ** (psi - 1)
    stable_frailty *= np.sin(stability_index * angle) / np.sin(angle) ** psi
    return np.exp(-((rng.exponential(size=(2, sample_size)) / stable_frailty) ** stability_index))


@pytest.mark.parametrize("follow_up", FOLLOW_UPS.values(), ids=FOLLOW_UPS)
@pytest.mark.parametrize(("copula_name", "tau"), COPULA_TAU_PAIRS)
def test_event_probability_matches_adaptive_integration(follow_up, copula_name, tau):
    psi = float(COPULAS[copula_name].compute_parameter(tau))
    for cdf in (create_weibull_cdf(0.002, 0.7), create_weibull_cdf(0.05, 1.3)):
        actual = harms.event_probability(follow_up, cdf, copula=copula_name, kendall_tau=tau)
        assert actual == pytest.approx(
            integrate_adaptively(follow_up, cdf, copula_name, psi), abs=1e-6
        )


@pytest.mark.parametrize("copula_name", COPULAS)
def test_event_probability_matches_simulated_patients(copula_name):
    sample_size, cdf = 200_000, create_weibull_cdf(0.03, 1)
    u, v = sample_copula(
        copula_name,
        float(COPULAS[copula_name].compute_parameter(0.5)),
        sample_size,
        np.random.default_rng(1),
    )
    assert stats.kendalltau(u[:20_000], v[:20_000]).statistic == pytest.approx(0.5, abs=0.012)
    for follow_up in FOLLOW_UPS.values():
        grid = np.union1d(np.linspace(0, follow_up.end, 20_001), follow_up.times)
        follow_up_times = grid[np.searchsorted(1 - follow_up.at_risk(grid), v)]
        probability = harms.event_probability(follow_up, cdf, copula=copula_name, kendall_tau=0.5)
        assert np.mean(u <= cdf(follow_up_times)) == pytest.approx(
            probability, abs=4 * np.sqrt(probability * (1 - probability) / sample_size)
        )


@pytest.mark.parametrize("copula_name", COPULAS)
@pytest.mark.parametrize("tau", [0.0, 1e-12, 1e-7])
@pytest.mark.parametrize("rate", [1e-9, 0.02, 50])
def test_event_probability_is_stable_near_independence_and_in_tails(copula_name, tau, rate):
    follow_up, cdf = FOLLOW_UPS["censored"], create_weibull_cdf(rate, 1)
    actual = harms.event_probability(follow_up, cdf, copula=copula_name, kendall_tau=tau)
    assert actual == pytest.approx(harms.event_probability(follow_up, cdf), rel=1e-5)


@pytest.mark.parametrize(("copula_name", "tau"), COPULA_TAU_PAIRS)
def test_path_integral_increases_from_0_to_1_with_hazard(copula_name, tau):
    times, follow_up_cdf = build_full_path(FOLLOW_UPS["censored"])
    u = create_weibull_cdf(np.geomspace(1e-14, 1e6, 60)[:, None], 1)(times)
    probability = integrate_along_path(
        COPULAS[copula_name], u, follow_up_cdf, COPULAS[copula_name].compute_parameter(tau)
    )
    assert probability[0] < 1e-11
    assert probability[-1] == pytest.approx(1, abs=1e-6)
    assert (np.diff(probability) > -1e-9).all()


def test_dense_curve_has_bounded_path_size_and_accurate_integral():
    times = np.linspace(0, 30, 100_001)[1:]
    survival = np.exp(-0.05 * times) * np.where(times < 10, 1, 0.8)
    dense_follow_up = FollowUp.from_curve(times, survival, ExponentialCensoring(0.02))
    assert build_full_path(dense_follow_up)[0].size < 12_000
    copula_family, cdf = COPULAS["frank"], create_weibull_cdf(0.03, 1)
    psi = copula_family.compute_parameter(0.5)
    u, v = cdf(dense_follow_up.times), 1 - dense_follow_up.at_risk(dense_follow_up.times)
    expected = (
        copula_family.compute_cdf(u, v, psi)
        - copula_family.compute_cdf(u, np.append(0, v[:-1]), psi)
    ).sum()
    actual = harms.event_probability(dense_follow_up, cdf, copula="frank", kendall_tau=0.5)
    assert actual == pytest.approx(expected, abs=2e-6)
    expected_under_independence = u @ np.diff(v, prepend=0)
    assert harms.event_probability(dense_follow_up, cdf) == pytest.approx(
        expected_under_independence, abs=2e-6
    )
    coarse_times, coarse_v = build_coarse_path(dense_follow_up)
    assert integrate_along_path(copula_family, cdf(coarse_times), coarse_v, psi) == pytest.approx(
        actual, rel=0.01
    )


@pytest.mark.parametrize(
    "options",
    [
        {"kendall_tau": 0.3},
        {"copula": "gumbel", "kendall_tau": -0.1},
        {"copula": "frank", "kendall_tau": 0.95},
        {"copula": "frank", "kendall_tau": "0.5"},
        {"copula": "clayton", "kendall_tau": np.nan},
    ],
)
def test_event_probability_rejects_invalid_kendall_tau(options):
    with pytest.raises(DataError, match="kendall_tau"):
        harms.event_probability(FOLLOW_UPS["fixed"], create_weibull_cdf(0.01, 1), **options)


@pytest.mark.parametrize("cdf", [0.3, lambda t: 0.3, lambda t: t, lambda t: t * np.nan])
@pytest.mark.parametrize("copula", ["independence", "gumbel"])
def test_event_probability_rejects_invalid_cdf(cdf, copula):
    with pytest.raises(DataError, match="from 0 to 1"):
        harms.event_probability(harms.FollowUp.fixed(3), cdf, copula=copula)


def test_event_probability_rejects_missing_follow_up():
    with pytest.raises(DataError, match="follow_up"):
        harms.event_probability(None, np.tanh)


def test_path_keeps_its_pairs_of_segments_between_adjacent_floats():
    times = np.array([3.0, np.nextafter(3.0, 4), 8.0])
    follow_up = FollowUp.from_curve(times, [0.7, 0.5, 0.2], ExponentialCensoring(0.05))
    cdf, psi = create_weibull_cdf(0.05, 1), float(COPULAS["frank"].compute_parameter(0.5))
    assert build_full_path(follow_up)[0].size % 2 == 1
    assert harms.event_probability(
        follow_up, cdf, copula="frank", kendall_tau=0.5
    ) == pytest.approx(integrate_adaptively(follow_up, cdf, "frank", psi), abs=1e-6)
