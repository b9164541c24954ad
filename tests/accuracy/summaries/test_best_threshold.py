import numpy as np
import pandas as pd
import pytest
from scipy import stats

from metacurve import DataError, accuracy, datasets


@pytest.mark.parametrize("sensitivity_weight", [0.2, 0.5, 0.8])
def test_best_threshold_maximizes_the_weighted_youden_index(model_fit, sensitivity_weight):
    result = model_fit.best_threshold(sensitivity_weight=sensitivity_weight, replicates=100)
    best_row = result.summary().iloc[0]
    table = model_fit.summary(model_fit.get_candidate_thresholds())
    youden = (
        2 * (sensitivity_weight * table.sensitivity + (1 - sensitivity_weight) * table.specificity)
        - 1
    )
    column_name = "youden" if sensitivity_weight == 0.5 else "weighted_youden"
    assert (best_row.threshold, best_row[column_name]) == pytest.approx(
        (table.threshold[youden.idxmax()], youden.max())
    )
    assert best_row.threshold_low <= best_row.threshold <= best_row.threshold_high
    assert result.candidates().share.sum() == pytest.approx(1)


def test_selection_frequency_of_two_thresholds_matches_the_normal_probability():
    fit = accuracy.fit_ordinal(datasets.phq9_like(thresholds=[9, 10]), interval="wald")
    pooled = fit.estimates()
    proportions = pooled.proportions.ravel()
    signs = np.array([1, 1, -1, -1])
    gradient = signs * proportions * (1 - proportions)
    se = np.sqrt(gradient @ pooled.covariance.reshape(4, 4) @ gradient)
    result = fit.best_threshold(replicates=20_000)
    assert result.candidates().share[0] == pytest.approx(
        stats.norm.cdf(signs @ proportions / se), abs=0.02
    )
    assert "best_threshold_at_endpoint" in result.note_codes


def test_best_threshold_is_equivariant_under_scale_reversal():
    table = pd.read_csv(datasets.path("cage_like.csv"))
    original_row = accuracy.fit_ordinal(accuracy.read(table)).best_threshold().summary().iloc[0]
    reversed_data = accuracy.read(table.assign(score=4 - table.score), positive="at_or_below")
    best_row = accuracy.fit_ordinal(reversed_data).best_threshold().summary().iloc[0]
    assert (best_row.threshold_low, best_row.threshold_high) == (
        4 - original_row.threshold_high,
        4 - original_row.threshold_low,
    )
    assert best_row.youden == pytest.approx(original_row.youden)


@pytest.mark.parametrize(
    "options", [{"sensitivity_weight": 1}, {"replicates": 5}, {"replicates": 1e3}, {"seed": -1}]
)
def test_best_threshold_rejects_invalid_options(model_fit, options):
    with pytest.raises(DataError, match=next(iter(options))) as error:
        model_fit.best_threshold(**options)
    assert error.value.faults[0].options == tuple(options)


def test_best_threshold_requires_two_thresholds(single_threshold_fit):
    with pytest.raises(DataError, match="two or more thresholds"):
        single_threshold_fit.best_threshold()


def test_youden_limits_match_the_delta_method():
    fit = accuracy.fit_ordinal(datasets.cage_like())
    best_row = fit.best_threshold(sensitivity_weight=0.3).summary().iloc[0]
    pooled = fit.pooled(best_row.threshold)
    proportions = pooled.proportions[0, 0]
    gradient = [0.6, 1.4] * proportions * (1 - proportions)
    se = np.sqrt(gradient @ pooled.covariance.reshape(2, 2) @ gradient)
    expected = stats.t.interval(0.95, 10 - 1, proportions @ [0.6, 1.4] - 1, se)
    assert (best_row.weighted_youden_low, best_row.weighted_youden_high) == pytest.approx(expected)


def test_best_threshold_limits_are_the_quantiles_of_the_selected_thresholds():
    result = accuracy.fit_distributional(datasets.biomarker_like()).best_threshold()
    candidates, best_row = result.candidates(), result.summary().iloc[0]
    expected = np.quantile(
        candidates.threshold, [0.025, 0.975], weights=candidates.share, method="inverted_cdf"
    )
    assert [best_row.threshold_low, best_row.threshold_high] == pytest.approx(expected)
