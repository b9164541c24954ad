"""Confidence limits and between-study covariances of each model, against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from metacurve import accuracy, datasets
from metacurve.accuracy import bivariate, ordinal, two_stage
from metacurve.accuracy.ordinal.simulate import typical_data_sets


def get_estimates(fit):
    return fit.params.set_index("parameter").estimate


@pytest.mark.parametrize("model_package", [bivariate, ordinal, two_stage])
@pytest.mark.parametrize("interval_method", ["t", "wald"])
def test_batch_limits_use_the_quantile_for_the_studies_present(model_package, interval_method):
    positives, totals, _ = typical_data_sets(4, 2, seed=3, studies=7)
    positives[1, 5:] = totals[1, 5:] = 0
    batch_result = model_package.fit_batch(positives, totals, interval=interval_method)
    df = np.array([7 - 1, 5 - 1])[:, None, None] if interval_method == "t" else np.inf
    margins = stats.t.ppf(0.975, df) * batch_result.se
    assert batch_result.low == pytest.approx(expit(batch_result.logits - margins))
    assert batch_result.high == pytest.approx(expit(batch_result.logits + margins))


@pytest.mark.parametrize(
    ("model_package", "fit_model"),
    [
        (bivariate, accuracy.fit_bivariate),
        (ordinal, accuracy.fit_ordinal),
        (two_stage, accuracy.fit_two_stage),
    ],
)
def test_batch_standard_errors_match_the_single_fit(model_package, fit_model):
    positives, totals, _ = typical_data_sets(4, 1, seed=3, studies=7)
    batch_result = model_package.fit_batch(positives, totals)
    pooled = fit_model(accuracy.from_arrays(positives[0], totals[0])).pooled()
    assert batch_result.logits == pytest.approx(pooled.logits)
    assert batch_result.se == pytest.approx(pooled.se)


def test_bivariate_batch_uses_clopper_pearson_limits_for_one_study():
    positives, totals = np.array([[16.0, 6.0], [20.0, 40.0]]).reshape(2, 1, 1, 1, 2, 1)
    batch_result = bivariate.fit_batch(positives, totals)
    for outcome_index, (correct_count, group_size) in enumerate([(16, 20), (34, 40)]):
        expected = stats.binomtest(correct_count, group_size).proportion_ci()
        assert (
            batch_result.low[0, 0, outcome_index],
            batch_result.high[0, 0, outcome_index],
        ) == pytest.approx(expected)


@pytest.mark.parametrize("sd_log_slope", [0, 0.3])
def test_ordinal_between_study_covariance_follows_from_the_parameters(sd_log_slope):
    # Gaps of 10 sd_threshold make the effect of the order constraint negligible.
    model = ordinal.OrdinalModel(
        xi=(0, -1, -2, -3), beta=1.5, sd_threshold=0.1, sd_log_slope=sd_log_slope
    )
    counts = model.draw(np.random.default_rng(0), np.full((12, 2), 5000))
    fit = accuracy.fit_ordinal(accuracy.from_arrays(*counts), random_slope=sd_log_slope > 0)
    estimates = get_estimates(fit)
    beta, slope_sd = estimates["beta"], estimates.get("sd_log_slope", 0)
    assert slope_sd == pytest.approx(sd_log_slope, rel=0.5)
    xi_variance = estimates["sd_study"] ** 2 + estimates["sd_threshold"] ** 2
    covariance = (
        estimates["correlation_alpha_study"] * estimates["sd_alpha"] * estimates["sd_study"]
    )
    slope_variance = beta**2 * (np.exp(slope_sd**2) - 1)
    eta_variance = estimates["sd_alpha"] ** 2 + 2 * beta * covariance + beta**2 * xi_variance
    eta_variance += slope_variance * (estimates["xi"].to_numpy() ** 2 + xi_variance)
    between_covariance = fit.pooled().between_covariance[0]
    assert between_covariance[:, 0, 0] == pytest.approx(eta_variance, rel=1e-3)
    assert between_covariance[:, 0, 1] == pytest.approx(-covariance - beta * xi_variance, rel=1e-3)
    assert between_covariance[:, 1, 1] == pytest.approx(xi_variance, rel=1e-3)


def test_ordinal_sd_errors_match_normal_theory_when_sampling_error_is_negligible():
    study_count, threshold_count = 30, 4
    model = ordinal.OrdinalModel(xi=(0, -1, -2, -3), sd_threshold=0.1)
    counts = model.draw(np.random.default_rng(0), np.full((study_count, 2), 1_000_000))
    params = accuracy.fit_ordinal(accuracy.from_arrays(*counts)).params.set_index("parameter")
    for parameter_name, df in [
        ("sd_threshold", study_count * (threshold_count - 1)),
        ("sd_study", study_count),
        ("sd_alpha", study_count),
    ]:
        assert params.se[parameter_name] == pytest.approx(
            params.estimate[parameter_name] / np.sqrt(2 * df), rel=0.03
        )


def test_distributional_between_study_covariance_follows_from_the_parameters():
    fit = accuracy.fit_distributional(datasets.cage_like(), family="logistic")
    estimates = get_estimates(fit)
    # A higher location raises logit sensitivity and lowers logit specificity, by 1 / scale.
    slopes = np.array([1 / estimates.scale_diseased, -1 / estimates.scale_healthy])
    signed_sds = slopes * [estimates.sd_diseased, estimates.sd_healthy]
    correlation = np.array([[1, estimates.correlation], [estimates.correlation, 1]])
    expected = np.outer(signed_sds, signed_sds) * correlation
    assert fit.pooled().between_covariance[0] == pytest.approx(np.broadcast_to(expected, (4, 2, 2)))


def test_two_stage_between_study_covariance_follows_from_the_parameters():
    fit = accuracy.fit_two_stage(datasets.cage_like())
    estimates = get_estimates(fit)
    between_study_sds = [estimates.sd_sensitivity, estimates.sd_specificity]
    pair_covariance = np.outer(between_study_sds, between_study_sds) * [
        [1, estimates.correlation],
        [estimates.correlation, 1],
    ]
    lags = np.abs(np.subtract.outer(np.arange(4), np.arange(4)))
    expected = np.kron(pair_covariance, estimates.threshold_correlation**lags)
    assert fit.between_covariance().to_numpy() == pytest.approx(expected)
    assert fit.pooled().between_covariance[0] == pytest.approx(
        np.broadcast_to(pair_covariance, (4, 2, 2))
    )


@pytest.mark.parametrize("family", ["logistic", "normal", "extreme_value"])
def test_distributional_logit_gradient_matches_finite_differences(family):
    fit = accuracy.fit_distributional(datasets.cage_like(), family=family)

    def compute_logits(step):
        return replace(fit, solution=replace(fit.solution, x=fit.solution.x + step)).pooled().logits

    steps = 1e-6 * np.eye(fit.solution.x.shape[1])
    expected = (
        np.stack([compute_logits(step) - compute_logits(-step) for step in steps], axis=-1) / 2e-6
    )
    assert fit.pooled().gradient == pytest.approx(expected, abs=1e-6)


def test_two_stage_autocorrelation_error_matches_the_ar1_fisher_information():
    study_count, threshold_count, group_size = 100, 4, 1e7
    lags = np.abs(np.subtract.outer(np.arange(threshold_count), np.arange(threshold_count)))
    noise = np.random.default_rng(0).multivariate_normal(
        np.zeros(threshold_count), 0.04 * 0.4**lags, (study_count, 2)
    )
    logits = noise + np.array([[3], [1]]) - 1.5 * np.arange(threshold_count)
    data = accuracy.from_arrays(np.round(group_size * expit(logits)), group_size)
    params = accuracy.fit_two_stage(data, method="ml").params.set_index("parameter")
    rho, se = params.loc["threshold_correlation", ["estimate", "se"]]
    # The information in one AR(1) series, with its variance profiled out.
    step_count = threshold_count - 1
    information = step_count * (1 + rho**2 - 2 * rho**2 * step_count / threshold_count)
    information /= (1 - rho**2) ** 2
    assert rho == pytest.approx(0.4, abs=3 * se)
    assert se == pytest.approx((2 * study_count * information) ** -0.5, rel=0.05)
