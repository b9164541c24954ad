import pickle

import numpy as np
import pytest
from scipy import special, stats

from benchmarks.validation import lack_of_fit, ordinal_weights
from benchmarks.validation.joint_calibration import FIT_FUNCTIONS, SCENARIOS, Scenario
from metacurve import accuracy
from metacurve.accuracy.generators import draw_counts
from metacurve.accuracy.joint.study_curves import Link, summarize_studies

each_model = pytest.mark.parametrize("fit_model", FIT_FUNCTIONS.values())


def get_prediction_limits(fit):
    return fit.prediction().summary().filter(regex="_low|_high").to_numpy().reshape(-1, 2, 2)


def summarize_counts(successes, totals, predictors):
    anchors = np.full(len(totals), predictors[1])
    predictors = np.broadcast_to(predictors, totals.shape)
    return summarize_studies(
        successes[:, None], totals[:, None], predictors[:, None], anchors, Link()
    )


def test_a_study_that_reports_only_the_anchor_keeps_its_counts():
    successes = np.array([0.0, 3, 17, 20])
    is_anchor = np.array([0, 1, 0])
    studies = summarize_counts(
        np.outer(successes, is_anchor), np.outer([20.0] * 4, is_anchor), np.array([2.0, 1, 0])
    )
    assert studies.successes == pytest.approx(successes, abs=1e-4)
    assert studies.totals == pytest.approx(20, abs=1e-4)
    assert studies.shape_scores == pytest.approx(0, abs=1e-6)


def test_slope_is_centered_by_the_random_effects_weights():
    # The large study reports x = 1, and the three small studies report x = −1.
    predictors = np.broadcast_to([1.0, 0, -1], (4, 1, 3))
    totals = np.array([[[1e6, 0, 0]]] + [[[0, 0, 1e3]]] * 3)
    arguments = totals * special.expit(predictors), totals, predictors, np.zeros(4), Link()
    assert summarize_studies(*arguments).centers[0] == pytest.approx(1, abs=0.01)
    assert summarize_studies(*arguments, 1.0).centers[0] == pytest.approx(-0.5, abs=0.01)


def test_shape_scores_of_small_studies_have_mean_zero_and_the_stated_variance():
    rng, predictors = np.random.default_rng(0), np.array([3, 1.8, 1.1, 0.6])
    counts = draw_counts(rng, predictors + rng.uniform(-1, 1, (20_000, 1)), np.full(20_000, 20))
    studies = summarize_counts(*counts, predictors)
    scores, information = studies.shape_scores[:, 0], studies.shape_information[:, 0, 0]
    assert scores.sum() / information.sum() == pytest.approx(0, abs=0.01)
    assert (scores**2).sum() / information.sum() == pytest.approx(1, abs=0.05)


@each_model
@pytest.mark.parametrize("scenario_name", ["2 studies", "one dominant study", "5 studies, SD 0"])
def test_limits_are_nested_around_the_maximum_likelihood_estimate(fit_model, scenario_name):
    fit = fit_model(SCENARIOS[scenario_name].draw_data(np.random.default_rng(1)))
    pooled, prediction = fit.estimates(), get_prediction_limits(fit)
    assert np.array_equal(pooled.logits, fit.refit(interval="t").estimates().logits)
    values = np.dstack([prediction[..., 0], pooled.limits[0, ..., 0], pooled.proportions[0]])
    values = np.dstack([values, pooled.limits[0, ..., 1], prediction[..., 1]])
    assert (np.diff(values) >= -1e-12).all()
    assert "posterior" in pickle.loads(pickle.dumps(fit)).methods()


@each_model
def test_large_studies_have_the_bivariate_models_limits(fit_model):
    data = Scenario((20_000,) * 3, 0.5).draw_data(np.random.default_rng(2))
    # The prior applies at each outcome's anchor: the strictest and the most lenient threshold.
    anchors = np.s_[0, [-1, 0], [0, 1]]
    expected = accuracy.fit_bivariate(data).estimates().limits[anchors]
    assert fit_model(data).estimates().limits[anchors] == pytest.approx(expected, abs=0.005)


@each_model
def test_many_similar_studies_have_nearly_the_t_limits(fit_model):
    fit = fit_model(Scenario((100,) * 20, 0.7).draw_data(np.random.default_rng(3)))
    auto_width, t_width = (
        np.diff(item.estimates().limits) for item in (fit, fit.refit(interval="t"))
    )
    assert auto_width == pytest.approx(t_width, rel=0.1)


@each_model
def test_misses_in_one_study_give_an_informative_lower_limit(fit_model):
    totals = np.zeros((8, 2, 4)) + np.array([[66], [200]])
    positives = totals * [[1, 1, 1, 1], [0.6, 0.4, 0.2, 0.1]]
    positives[0, 0] = [65, 64, 63, 63]
    assert fit_model(accuracy.from_arrays(positives, totals)).summary().sensitivity_low.min() > 0.9


@each_model
def test_a_variance_of_zero_does_not_collapse_the_intervals(fit_model):
    totals = np.array([100_000, 20, 20, 20, 20])[:, None, None] * np.ones((2, 3))
    positives = totals * [[0.95, 0.9, 0.8], [0.4, 0.2, 0.1]]
    fit = fit_model(accuracy.from_arrays(positives, totals))
    low, high = get_prediction_limits(fit)[1, 0]
    assert low < 0.85 < 0.93 < high
    area = fit.area().summary().iloc[1]
    assert area.area_high - area.area_low > 0.03


@each_model
def test_prediction_intervals_allow_for_slope_heterogeneity(fit_model):
    rng, predictors = np.random.default_rng(4), np.linspace(2.5, -2.5, 5)
    slopes = 1 + 0.25 * special.ndtri((np.arange(20) + 0.5) / 20)
    logits = slopes[:, None, None] * predictors + np.array([[0.5], [-0.5]])
    data = accuracy.from_arrays(
        *draw_counts(rng, logits, np.full((20, 2), 2000)), np.exp(-predictors)
    )
    low, high = special.logit(get_prediction_limits(fit_model(data))[0, 0])
    assert ((low < logits[:, 0, 0]) & (logits[:, 0, 0] < high)).sum() >= 18


def test_two_stage_limits_correct_a_slope_that_zero_cells_flatten():
    scenario = Scenario((40,) * 100, 0.7, 0.98)
    fit = accuracy.fit_two_stage(scenario.draw_data(np.random.default_rng(8)))
    auto_limit, t_limit = (
        item.summary().sensitivity_high[0] for item in (fit, fit.refit(interval="t"))
    )
    assert t_limit < special.expit(scenario.true_logits[0, 0]) < auto_limit


def test_limits_extend_towards_the_truth_under_a_wrong_family():
    fit = accuracy.fit_distributional(lack_of_fit.draw_data(np.random.default_rng(5), "Weibull"))
    truth = special.expit(lack_of_fit.compute_logits("Weibull", lack_of_fit.LOCATIONS)[0, 0])
    assert (
        fit.summary().sensitivity_low[0]
        < truth
        < fit.refit(interval="t").summary().sensitivity_low[0]
    )


@pytest.mark.parametrize("fit_model", [accuracy.fit_ordinal, accuracy.fit_two_stage])
def test_design_effects_reduce_the_bias_of_sampling_weights(fit_model):
    data = ordinal_weights.draw_data(np.random.default_rng(6), 60, 0.1, study_count=300)
    fit = fit_model(data)
    effective_bias, weighted_bias = (
        (item.estimates().proportions[0] - ordinal_weights.TRUE_ACCURACY)[2, 0]
        for item in (fit, fit.refit(use_design_effects=False))
    )
    assert abs(effective_bias) < 0.02 < weighted_bias
    assert "effective_counts" in fit.note_codes
    assert np.array_equal(fit.fitted_counts().totals, data.counts().totals)


@each_model
def test_weighted_refits_apply_the_design_effects_once(fit_model):
    data = ordinal_weights.draw_data(np.random.default_rng(7), 200, 0.3, study_count=6)
    row = fit_model(data).leave_one_out(3).summary().iloc[0]
    expected = fit_model(data.subset(studies=data.studies[1:])).summary(3).sensitivity.item()
    assert row.sensitivity == pytest.approx(expected, abs=0.003)


@pytest.mark.parametrize("fit_model", [accuracy.fit_two_stage, accuracy.fit_distributional])
@pytest.mark.parametrize("has_missing_group", [False, True])
def test_exchanging_the_outcomes_exchanges_their_limits(fit_model, has_missing_group):
    counts = SCENARIOS["6 studies, gaps"].draw_data(np.random.default_rng(3)).counts()
    positives, totals = counts.positives.copy(), counts.totals.copy()
    if has_missing_group:
        positives[1, :, 0] = totals[1, :, 0] = 0
    mirrored_arrays = (array[:, :, ::-1, ::-1] for array in (totals - positives, totals))
    fit = fit_model(accuracy.from_arrays(positives, totals, counts.thresholds))
    mirrored_fit = fit_model(accuracy.from_arrays(*mirrored_arrays, 1 / counts.thresholds[::-1]))
    expected = fit.estimates().limits[:, ::-1, ::-1]
    assert mirrored_fit.estimates().limits == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("fit_model", [accuracy.fit_ordinal, accuracy.fit_distributional])
def test_limit_with_few_errors_is_no_tighter_than_the_exact_one(fit_model):
    positives = np.zeros((13, 1, 2, 2))
    positives[:, 0, 0] = np.array([50, 40]) + np.arange(13)[:, None] % 5
    positives[:4, 0, 1, 0], positives[:2, 0, 1, 1] = 1, 1
    totals = np.broadcast_to(np.array([[60.0], [300.0]]), positives.shape)
    row = fit_model(accuracy.from_arrays(positives, totals, [1, 2])).summary().iloc[0]
    expected = stats.binomtest(4, 3900).proportion_ci().high
    assert 1 - row.specificity_low == pytest.approx(expected, rel=0.03)
