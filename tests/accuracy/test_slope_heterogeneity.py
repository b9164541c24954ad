import numpy as np
import pytest
from scipy.special import logit

from benchmarks.validation.slope_heterogeneity import FIT_FUNCTIONS, draw_data, estimate_coverage
from metacurve.accuracy import slope_heterogeneity

MODEL_COVARIANCE = np.array([[2.0, 0.5, 0.8], [0.5, 1.0, 0.1], [0.8, 0.1, 3.0]])
SLOPE_CONTRAST_MATRIX = np.eye(3)[:2]


def draw_influence(scale):
    rng = np.random.default_rng(0)
    return scale * rng.multivariate_normal(np.zeros(3), MODEL_COVARIANCE / 60, 60)


def test_slopes_take_the_sandwich_variance_and_conditional_variances_are_unchanged():
    influence = draw_influence(3)
    covariance, is_adjusted = slope_heterogeneity.adjust_for_slope_heterogeneity(
        MODEL_COVARIANCE, influence, SLOPE_CONTRAST_MATRIX
    )
    assert is_adjusted
    assert covariance[:2] == pytest.approx((influence.T @ influence)[:2] * 60 / 59)
    assert np.linalg.inv(covariance)[2, 2] == pytest.approx(np.linalg.inv(MODEL_COVARIANCE)[2, 2])


@pytest.mark.parametrize("scale", [0, 0.3, 1, np.nan])
def test_covariance_is_unchanged_without_significant_heterogeneity(scale):
    covariance, is_adjusted = slope_heterogeneity.adjust_for_slope_heterogeneity(
        MODEL_COVARIANCE, draw_influence(scale), SLOPE_CONTRAST_MATRIX
    )
    assert not is_adjusted
    assert (covariance == MODEL_COVARIANCE).all()


@pytest.mark.parametrize("model_name", FIT_FUNCTIONS)
def test_standard_errors_at_extreme_thresholds_approximate_the_jackknife(model_name):
    fit = FIT_FUNCTIONS[model_name](draw_data(np.random.default_rng(1), 0.25, study_count=40))
    leave_one_out_table = fit.leave_one_out([-1, 3]).summary()
    logits_by_threshold = logit(leave_one_out_table[["sensitivity", "specificity"]]).groupby(
        leave_one_out_table.threshold
    )
    jackknife_se = logits_by_threshold.std(ddof=0).to_numpy() * np.sqrt(39)
    assert fit.pooled([-1, 3]).se[0] == pytest.approx(jackknife_se, rel=0.2)
    assert slope_heterogeneity.SLOPE_HETEROGENEITY_NOTE in fit.structured_notes
    assert slope_heterogeneity.SLOPE_HETEROGENEITY_METHOD in fit.methods()


def test_adjustment_has_adequate_coverage_power_and_type_i_error_rate():
    coverage, adjustment_rate = estimate_coverage("distributional", 0.2, 80)
    assert coverage.min() > 0.8 and adjustment_rate > 0.9
    assert estimate_coverage("distributional", 0, 40)[1] < 0.2
