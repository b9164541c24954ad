import numpy as np
import pytest
from scipy import stats

from metacurve import simulation


def test_measures_match_closed_forms_and_count_failures():
    estimate = np.array([1.0, 2.0, 6.0, 100.0, np.nan])
    row = simulation.performance(
        estimate,
        2.0,
        converged=[True, True, True, False, True],
        se=np.array([1.0, 1.0, 5.0, 9.0, 9.0]),
        low=estimate - 1,
        high=estimate + 2,
    ).iloc[0]
    expected = {"failed": 2, "convergence": 0.6, "bias": 1, "median": 2, "mse": 17 / 3}
    expected |= {"empirical_se": 7**0.5, "model_se": 3, "coverage": 2 / 3, "width": 3}
    assert row[list(expected)].to_dict() == pytest.approx(expected)


def test_monte_carlo_errors_match_the_sd_over_repeated_studies():
    samples = np.random.default_rng(1).normal(size=(200, 600, 10))
    estimate, se = samples.mean(axis=2), samples.std(axis=2, ddof=1) / 10**0.5
    performance_table = simulation.performance(
        estimate, 0, se=se, low=estimate - se, high=estimate + se
    )
    for measure in ["bias", "empirical_se", "mse", "model_se", "coverage", "width"]:
        assert performance_table[f"{measure}_mcse"].mean() == pytest.approx(
            performance_table[measure].std(), rel=0.1
        )


def test_all_replicates_failing_gives_nan_measures():
    row = simulation.performance(np.ones(4), 1.0, converged=False).iloc[0]
    assert (row.failed, row.convergence) == (4, 0)
    assert np.isnan(row.bias)


def test_aic_choice_excludes_failed_fits():
    aic = np.array([[1.0, 2.0], [1.0, 2.0], [np.nan, 5.0], [1.0, 2.0]])
    converged = [[True, True], [False, True], [True, True], [False, False]]
    assert simulation.aic_choice(aic, converged=converged).aic_choice.tolist() == [0.25, 0.5]


def test_quartiles_and_monte_carlo_errors_match_their_closed_forms():
    estimate, se = np.array([0.0, 1, 2, 4, 8]), np.array([1.0, 2, 2, 3, 1])
    row = simulation.performance(estimate, 2, se=se, low=estimate - se, high=estimate + se).iloc[0]
    expected = {
        "q1": 1,
        "median": 2,
        "q3": 4,
        "bias_mcse": stats.sem(estimate),
        "empirical_se_mcse": stats.tstd(estimate) / np.sqrt(2 * 4),
        "mse_mcse": stats.sem((estimate - 2) ** 2),
        "model_se_mcse": stats.sem(se**2) / (2 * np.sqrt(19 / 5)),
        # The first interval is below the true value, and the last is above it.
        "coverage": 0.6,
        "coverage_mcse": np.sqrt(0.6 * 0.4 / 5),
        "width_mcse": stats.sem(2 * se),
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected)
