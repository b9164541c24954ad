import numpy as np
import pytest
from scipy import stats
from scipy.stats import qmc

from metacurve.numerics.importance_sampling import compute_weighted_quantiles, sample_posterior
from metacurve.numerics.sobol import iterate_sobol_blocks

PROBABILITIES = np.array([0.025, 0.5, 0.975])


def compute_funnel_log_density(values):
    log_sd, means = values[:, 0], values[:, 1:]
    return stats.norm.logpdf(log_sd) + stats.norm.logpdf(means.T, scale=np.exp(log_sd)).sum(axis=0)


def compute_quantiles(draws):
    return compute_weighted_quantiles(draws.values, draws.weights, PROBABILITIES)


def test_sobol_blocks_are_stratified_and_as_uniform_as_scipys():
    blocks = iterate_sobol_blocks(7, 1024, seed=1)
    expected_discrepancy = qmc.discrepancy(qmc.Sobol(7, rng=1).random(1024))
    for block in (next(blocks), next(blocks)):
        assert (np.arange(1024) == np.sort((block * 1024).astype(int), axis=0).T).all()
        assert qmc.discrepancy(block) < 2 * expected_discrepancy


@pytest.mark.parametrize("parameter_count", [1, 5, 25])
def test_correlated_normal_is_recovered_from_a_poor_start(parameter_count):
    target = stats.multivariate_normal(np.ones(parameter_count), 0.5 + np.eye(parameter_count) / 2)
    draws = sample_posterior(
        target.logpdf,
        np.zeros(parameter_count),
        2 * np.eye(parameter_count),
        seed=0,
        min_effective_size=8000,
    )
    assert draws.effective_size >= 8000
    assert draws.weights.sum() == pytest.approx(1)
    assert np.abs(compute_quantiles(draws).T - 1 - stats.norm.ppf(PROBABILITIES)).max() < 0.15


@pytest.mark.parametrize("seed", range(3))
def test_skewed_density_has_the_exact_quantiles(seed):
    target = stats.loggamma(0.3)
    draws = sample_posterior(
        lambda values: target.logpdf(values.clip(max=100)).sum(axis=1),
        np.full(4, np.log(0.3)),
        np.eye(4) / 0.3,
        seed=seed,
    )
    assert draws.effective_size >= 2000
    assert np.abs(target.cdf(compute_quantiles(draws)).T - PROBABILITIES).max() < 0.02


def test_funnel_reaches_the_requested_effective_size():
    draws = sample_posterior(
        compute_funnel_log_density,
        np.array([-2.0, 0, 0]),
        np.diag([1, 0.02, 0.02]),
        seed=0,
        min_effective_size=4000,
    )
    assert draws.effective_size >= 4000
    assert compute_quantiles(draws)[:, 0] == pytest.approx(stats.norm.ppf(PROBABILITIES), abs=0.1)


def test_seed_determines_the_draws():
    first, repeated, other = (
        sample_posterior(compute_funnel_log_density, np.zeros(2), np.eye(2), seed=seed)
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first.values, repeated.values)
    assert np.array_equal(first.weights, repeated.weights)
    assert not np.array_equal(first.values[:10], other.values[:10])


def test_draws_without_a_finite_density_are_dropped():
    draws = sample_posterior(
        lambda values: np.where(values[:, 0] > 0, -values[:, 0], np.nan),
        np.ones(1),
        np.eye(1),
        seed=0,
    )
    assert compute_quantiles(draws)[:, 0] == pytest.approx(-np.log1p(-PROBABILITIES), abs=0.05)
    with pytest.raises(ValueError, match="not finite at any draw"):
        sample_posterior(lambda values: values[:, 0] * np.nan, np.ones(1), np.eye(1), seed=0)


def test_effective_size_reveals_an_intractable_density():
    draws = sample_posterior(
        lambda values: 50 * np.cos(40 * values).sum(axis=1) - (values**2).sum(axis=1),
        np.zeros(4),
        np.eye(4),
        seed=0,
        min_effective_size=200,
    )
    assert draws.effective_size < 200


def test_weighted_quantiles_equal_those_of_repeated_values():
    rng = np.random.default_rng(0)
    values, repeat_counts = rng.normal(size=(50, 3, 2)), rng.integers(0, 5, 50)
    expected = np.quantile(
        values.repeat(repeat_counts, axis=0), PROBABILITIES, axis=0, method="inverted_cdf"
    )
    assert np.array_equal(
        compute_weighted_quantiles(values, repeat_counts, PROBABILITIES), expected
    )
