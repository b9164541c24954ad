import numpy as np
import pytest
from scipy import special

from benchmarks.limits.accuracy import simulate_patients
from metacurve import accuracy
from metacurve.accuracy.bivariate import compression
from metacurve.accuracy.bivariate.study_counts import compute_combined_logits


@pytest.mark.parametrize("value_count", [1, 3, 200])
def test_gaussian_rule_has_the_moments_of_the_distribution(value_count):
    rng = np.random.default_rng(1)
    x, probabilities = rng.lognormal(0, 0.5, value_count), rng.dirichlet(np.ones(value_count))
    nodes, weights = compression.compute_gaussian_rule(x, probabilities, 6)
    powers = np.arange(12)[:, None]
    np.testing.assert_allclose(nodes**powers @ weights, x**powers @ probabilities, rtol=1e-8)


def add_outlier(patients):
    return patients.assign(age=patients.age.where(patients.index != 5, 400))


def add_strong_effect(patients):
    return patients.assign(score=(patients.score + (patients.age - 50) // 4).clip(0, 20))


def add_rare_errors_in_the_oldest(patients):
    age_ranks = patients.age.where(patients.disease == 0).rank(ascending=False)
    nondiseased_scores = 20 * age_ranks.isin([2, 5, 20])
    return patients.assign(score=patients.score.where(patients.disease == 1, nondiseased_scores))


def add_skewness(patients):
    return patients.assign(age=np.exp((patients.age - 50) / 10))


@pytest.mark.parametrize(
    ("modify_patients", "covariates", "covariance"),
    [
        (add_outlier, ["age"], None),
        (add_strong_effect, ["age"], None),
        (add_rare_errors_in_the_oldest, ["age"], None),
        (add_skewness, ["age", "setting"], None),
        (lambda patients: patients, ["age", "sex"], None),
        (lambda patients: patients, ["age", "sex"], "separate"),
    ],
)
def test_compression_does_not_change_the_fit(modify_patients, covariates, covariance, monkeypatch):
    patients = modify_patients(simulate_patients(720, 4, seed=2))
    patients["setting"] = np.where(patients.study % 2, "ward", "clinic")
    patients["sex"] = np.where(patients.index % 2, "female", "male")
    data = accuracy.read(patients, thresholds=[10])
    rule_sizes, compute_rule = [], compression.compute_gaussian_rule
    monkeypatch.setattr(
        compression,
        "compute_gaussian_rule",
        lambda *arguments: rule_sizes.append(arguments[-1]) or compute_rule(*arguments),
    )
    fit = accuracy.fit_bivariate(data, covariates=covariates, covariance=covariance)
    assert rule_sizes
    monkeypatch.setattr(compression, "NODE_COUNTS", ())
    expected_fit = fit.refit()
    actual, expected = fit.estimates(), expected_fit.estimates()
    assert fit.loglik == pytest.approx(expected_fit.loglik, abs=5e-3)
    np.testing.assert_allclose((actual.logits - expected.logits) / expected.se, 0, atol=0.01)
    np.testing.assert_allclose(actual.se, expected.se, rtol=0.01)
    np.testing.assert_allclose(actual.limits, expected.limits, atol=1e-3)


def test_separation_by_a_continuous_covariate_is_detected():
    patients = simulate_patients(600, 3, seed=3)
    is_diseased = patients.disease == 1
    patients.loc[is_diseased, "score"] = 20 * (patients.age[is_diseased] > 45)
    fit = accuracy.fit_bivariate(accuracy.read(patients, thresholds=[10]), covariates="age")
    slopes = fit.params[fit.params.parameter.str.contains("age")].estimate
    assert np.isfinite(slopes).tolist() == [False, True]


def test_starting_values_do_not_depend_on_the_strata():
    successes = 1.0 * (np.random.default_rng(0).random((200, 2, 3)) < 0.95)
    logits, precision = compute_combined_logits(successes, np.ones(successes.shape))
    proportions = successes.mean(axis=0)
    assert special.expit(logits[0]) == pytest.approx(proportions, abs=0.003)
    assert precision.sum(axis=0) == pytest.approx(200 * proportions * (1 - proportions), rel=0.1)
