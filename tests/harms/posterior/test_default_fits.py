import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from metacurve import DataError, datasets, harms
from metacurve.harms.posterior.arms import Arms
from tests.harms.networks import build_arms, compute_glm_ratio, simulate_network

RISK_COLUMNS = ["risk", "risk_low", "risk_high"]
RATIO_COLUMNS = ["estimate", "low", "high"]


def read_single_arms(events, size=100, **columns):
    table = pd.DataFrame({"study": range(len(events)), "arm": "drug", "n": size, "events": events})
    return harms.read(table.assign(**{"duration": 12} | columns), time_unit="months")


def fit_ratios(arms, control="A", **options):
    return harms.fit_hazard_ratio(harms.read(arms, time_unit="months"), control=control, **options)


def test_three_counts_do_not_select_an_extreme_shape():
    data = read_single_arms([30, 45, 62], 300, duration=[11, 12, 13])
    assert harms.fit_incidence(data, distribution="weibull").summary(6)["risk"].item() < 0.01
    row = harms.fit_incidence(data).summary(6).iloc[0]
    assert row.risk > 0.07 and row.risk_high > 0.15


@pytest.mark.parametrize(
    ("studies", "random_effects"),
    [([0, 0, 1, 1, 2, 2, 3, 3], None), ([0] * 8, None), (range(8), False)],
    ids=["doses of four trials", "doses of one trial", "common effect"],
)
@pytest.mark.parametrize("durations", [(7, 8), (8, 7)])
def test_unmodeled_differences_between_arms_do_not_select_a_shape(
    studies, random_effects, durations
):
    """The hazard is constant, and twice as high in every second arm."""
    durations, hazards = np.tile(durations, 4), np.tile([0.01, 0.02], 4)
    data = read_single_arms(
        np.round(-1000 * np.expm1(-hazards * durations)),
        1000,
        study=studies,
        arm=range(8),
        treatment="drug",
        duration=durations,
    )
    row = harms.fit_incidence(data, random_effects=random_effects).summary(3).iloc[0]
    expected = -np.expm1(-3 * hazards).mean()
    assert row.risk_low < expected < row.risk_high
    merged_arm = read_single_arms([data.arms()["events"].sum()], 8000, duration=7.5)
    assert row.risk == pytest.approx(harms.fit_incidence(merged_arm).summary(3).risk[0], rel=0.05)


def test_average_risk_matches_the_patients_of_heterogeneous_trials():
    log_hazards = np.log(0.05) + stats.norm.ppf((np.arange(20) + 0.5) / 20)
    events = np.round(-500 * np.expm1(-np.exp(log_hazards)))
    review = harms.review(read_single_arms(events, 500), times=12)
    estimates = review.summary().set_index("measure")["estimate"]
    assert estimates["cumulative_incidence"] == pytest.approx(np.median(events) / 500, rel=0.05)
    assert estimates["average_cumulative_incidence"] == pytest.approx(events.mean() / 500, rel=0.05)
    assert "average_risk" in [note.code for note in review.structured_answer[0]]
    homogeneous_review = harms.review(read_single_arms([25] * 20, 500))
    assert "average_risk" not in [note.code for note in homogeneous_review.structured_answer[0]]


@pytest.mark.parametrize("seed", range(6))
def test_risks_are_ordered_and_do_not_depend_on_row_order_or_time_unit(seed):
    rng = np.random.default_rng(seed)
    trial_count = rng.integers(1, 8)
    sizes, medians = rng.integers(20, 500, trial_count), rng.uniform(3, 15, trial_count)
    events = rng.binomial(
        sizes, rng.choice([0.004, 0.05, 0.5]) * rng.uniform(0.5, 1.5, trial_count)
    )
    table = pd.DataFrame({"study": range(trial_count), "arm": "drug", "n": sizes, "events": events})
    fit = harms.fit_incidence(harms.read(table.assign(median_pfs=medians), time_unit="months"))
    times = np.array([1, 6, 12, 24])
    net_risks, incidences = (
        fit.summary(times, estimand=estimand)[RISK_COLUMNS].to_numpy()
        for estimand in ("net_risk", "cumulative_incidence")
    )
    assert fit.converged and (incidences <= net_risks).all() and (np.diff(net_risks.T) >= 0).all()
    assert (incidences[:, 1] <= incidences[:, 0]).all() and (
        incidences[:, 0] < incidences[:, 2]
    ).all()
    reversed_data = harms.read(table.assign(median_pfs=medians / 12)[::-1], time_unit="years")
    actual = harms.fit_incidence(reversed_data).summary(times / 12)[RISK_COLUMNS]
    np.testing.assert_allclose(actual, net_risks, rtol=1e-4)


def test_estimands_are_equal_with_fixed_durations():
    fit = harms.fit_incidence(read_single_arms([5, 9, 12], duration=[6, 12, 18]))
    pd.testing.assert_frame_equal(fit.summary(estimand="cumulative_incidence"), fit.summary())


def test_cumulative_incidence_of_a_constant_hazard_has_its_closed_form():
    data = read_single_arms([20, 25], duration=np.nan, median_treatment_duration=6)
    fit = harms.fit_incidence(data, distribution="exponential")
    times, rate = np.linspace(0, 12, 4001), fit.params["estimate"][0]
    follow_up = data.records[0].follow_up
    survival = follow_up.at_risk(times) / follow_up.censoring.compute_survival(times)
    expected = np.trapezoid(survival * rate * np.exp(-rate * times), times)
    actual = fit.summary(12, estimand="cumulative_incidence")["risk"].item()
    assert actual == pytest.approx(expected, rel=0.005)


def test_cumulative_incidence_under_a_copula_is_rejected():
    fit = harms.fit_incidence(
        datasets.bevacizumab_like(), treatment="control", copula="frank", kendall_tau=0.2
    )
    with pytest.raises(DataError) as error:
        fit.summary(estimand="cumulative_incidence")
    assert "estimand" in error.value.faults[0].options


@pytest.mark.parametrize("events", [0, 100])
def test_constant_outcome_has_a_limit_at_least_as_wide_as_the_exact_one(events):
    row = harms.fit_incidence(read_single_arms([events] * 3)).summary(12).iloc[0]
    assert row.risk == events / 100
    margin = row.risk_high if events == 0 else 1 - row.risk_low
    assert 0.97 < margin / (1 - 0.025 ** (1 / 300)) < 1.4


def test_one_trial_has_no_random_effects_and_approximate_follow_up_widens_its_limits():
    exact_fit = harms.fit_incidence(read_single_arms([2000], 20000))
    approximate_fit = harms.fit_incidence(
        read_single_arms([2000], 20000, duration=np.nan, median_pfs=12)
    )
    assert not exact_fit.random_effects and "prediction_low" not in exact_fit.summary()
    log_rate_sds = [
        fit.params.se[0] / fit.params.estimate[0] for fit in (exact_fit, approximate_fit)
    ]
    assert log_rate_sds[0] == pytest.approx(2000**-0.5, rel=0.1) and log_rate_sds[1] > 0.15


def test_covariate_levels_and_leave_one_out_match_separate_fits():
    data = read_single_arms([50, 55, 200, 190, 52], 1000, site=list("aabba"))
    fit = harms.fit_incidence(data, covariates="site", random_effects=False)
    np.testing.assert_allclose(fit.summary(12)["risk"], [157 / 3000, 390 / 2000], rtol=0.01)
    np.testing.assert_allclose(fit.fitted()["expected"].sum(), 547, rtol=0.01)
    refits = harms.fit_incidence(data).leave_one_out(12).set_index("omitted")
    expected = harms.fit_incidence(data.subset(studies=data.studies[1:])).summary(12)
    np.testing.assert_allclose(
        refits[RISK_COLUMNS].iloc[0], expected[RISK_COLUMNS].iloc[0], rtol=0.01
    )


def test_hazard_is_the_derivative_of_the_cumulative_hazard():
    posterior = harms.fit_incidence(read_single_arms([5, 9, 12])).posterior
    cumulative_hazards = -np.log1p(-posterior.compute_risks(np.array([2.999, 3.001]), "net_risk"))
    hazards = posterior.compute_hazards(np.array([3.0]))
    np.testing.assert_allclose(np.diff(cumulative_hazards) / 0.002, hazards, rtol=1e-4, atol=1e-10)


def test_common_effect_network_matches_a_cloglog_regression():
    arms = simulate_network(1).assign(duration=12)
    table = fit_ratios(arms, random_effects=False).summary().set_index("treatment")
    for treatment, row in table.iterrows():
        np.testing.assert_allclose(
            row[RATIO_COLUMNS], compute_glm_ratio(arms, treatment, "A"), rtol=0.02
        )


def test_choice_of_control_changes_no_ratio_in_a_sparse_network():
    arms = build_arms([{"A": 2, "B": 9}, {"B": 3, "C": 14}, {"A": 1, "B": 5}, {"B": 2, "C": 8}])
    ratios = [
        harms.build_league_table(fit_ratios(arms, control))
        .summary()
        .set_index(["treatment", "comparator"])
        for control in "AC"
    ]
    differences = np.log(ratios[0][RATIO_COLUMNS] / ratios[1][RATIO_COLUMNS])
    assert differences["estimate"].abs().max() < 0.05 and differences.abs().max(axis=None) < 0.2


def test_rare_events_do_not_bias_the_ratio_when_only_the_treated_arm_varies():
    rng, log_ratios = np.random.default_rng(0), []
    for _ in range(6):
        hazards = 0.004 * np.column_stack([np.ones(100), 3 * rng.lognormal(0, 0.8, 100)])
        events = rng.binomial(300, -np.expm1(-hazards))
        arms = build_arms([dict(zip("AB", counts, strict=True)) for counts in events], n=300)
        log_ratios.append(np.log(fit_ratios(arms).summary()["estimate"].item()))
    # The ratio of the total counts is 3·exp(0.32) = 4.1.
    assert np.exp(np.mean(log_ratios)) == pytest.approx(3, rel=0.12)


def test_derived_risks_agree_with_the_ratio_and_with_the_counts():
    arms = build_arms([{"A": 0, "B": count} for count in (18, 22, 20, 19, 21)])
    table = harms.estimate_risks(fit_ratios(arms)).summary().set_index("treatment")
    assert table.risk["B"] == pytest.approx(0.02, rel=0.1) and table.risk_high["B"] < 0.045
    assert table.excess["B"] == table.risk["B"] - table.risk["A"]

    fit = harms.fit_hazard_ratio(datasets.bevacizumab_like("hypertension"))
    control_hazard, treated_hazard = -np.log1p(
        -harms.estimate_risks(fit).summary(estimand="net_risk")["risk"]
    )
    assert treated_hazard / control_hazard == pytest.approx(
        fit.summary()["estimate"].item(), rel=0.1
    )


def test_competing_event_of_a_network_is_standardized_to_all_trials():
    """C and B have equal hazards and equal survival, but C was tested in longer-lived patients."""
    arms = build_arms([{"A": 100, "B": 100}] * 3 + [{"B": 300, "C": 300}] * 3).drop(
        columns="duration"
    )
    fit = fit_ratios(arms.assign(median_pfs=[4] * 6 + [16] * 6))
    risks = harms.estimate_risks(fit).summary(12)["risk"]
    assert risks.max() / risks.min() < 1.05


def test_default_fits_survive_pickling_and_have_contrasts_and_plots():
    data = datasets.bevacizumab_like("hypertension")
    treated, control = (harms.fit_incidence(data, treatment=name) for name in data.treatments)
    pd.testing.assert_frame_equal(
        pickle.loads(pickle.dumps(treated)).summary(12), treated.summary(12)
    )
    row = harms.risk_ratio(treated, control, times=12).summary().iloc[0]
    assert row.estimate == pytest.approx(treated.summary(12).risk[0] / control.summary(12).risk[0])
    assert row.low < 0.8 * row.estimate and row.high > 1.2 * row.estimate
    weibull_fit = harms.fit_incidence(data, treatment="control", distribution="weibull")
    assert (
        "constant_hazard_substituted"
        in harms.risk_difference(treated, weibull_fit, times=12).note_codes
    )
    risks = harms.estimate_risks(harms.fit_hazard_ratio(data))
    assert harms.plot_incidence(treated).get_ylabel() == "Net risk"
    assert harms.plot_incidence(risks).get_ylabel() == "Cumulative incidence"
    plt.close("all")


def test_covariate_effect_is_not_absorbed_by_the_regression_on_event_rates():
    trials = [{"A": 50, "B": count} for count in (35, 50, 70, 45, 55, 110, 150, 190, 130, 160)]
    arms = build_arms(trials).assign(dose=["low"] * 10 + ["high"] * 10)
    expected = fit_ratios(arms, covariates="dose", shape=1).summary()["estimate"]
    np.testing.assert_allclose(
        fit_ratios(arms, covariates="dose").summary()["estimate"], expected, rtol=0.06
    )


def test_control_with_only_censored_counts_can_be_just_below_its_threshold():
    fit = fit_ratios(build_arms([{"A": "<5%", "B": 16}] * 6, n=200))
    control_row = harms.estimate_risks(fit).summary().iloc[0]
    assert control_row.risk_low == 0 and control_row.risk_high > 0.035
    assert fit.summary()["low"].item() < 0.08 / 0.035 and "zero_event_group" in fit.note_codes


@pytest.mark.parametrize("events", [(0, 0, 0), (10, 45, 80), (100, 100, 99)])
def test_headline_time_of_a_fixed_duration_is_that_duration(events):
    assert harms.fit_incidence(read_single_arms(events)).headline_time == 12


def test_trial_without_events_does_not_change_the_ratio():
    arms = build_arms([{"A": 100, "B": 200}, {"A": 0, "B": 0}]).assign(n=[10000] * 2 + [10] * 2)
    np.testing.assert_allclose(
        fit_ratios(arms).summary()[RATIO_COLUMNS],
        fit_ratios(arms[:2]).summary()[RATIO_COLUMNS],
        rtol=1e-3,
    )


def test_single_arm_trials_and_a_saturated_arm_do_not_distort_the_control_risk():
    arms = build_arms([{"A": 30, "B": 50}] * 3 + [{"B": 2}] * 3, n=50)
    fit = fit_ratios(arms)
    row = harms.estimate_risks(fit).summary().iloc[0]
    assert row.risk == pytest.approx(0.6, abs=0.04) and row.risk_low > 0.3
    assert "zero_event_group" in fit.note_codes


@pytest.mark.parametrize(("onsets", "is_expected"), [((6, 0.5), True), ((3, 3.5), False)])
def test_onsets_that_differ_by_arm_give_each_treatment_its_own_risk(onsets, is_expected):
    arms = build_arms([{"A": 100, "B": 200}] * 4).assign(median_onset=onsets * 4)
    review = harms.review(harms.read(arms, time_unit="months"), control="A")
    assert ("nonproportional_hazards" in review.note_codes) == is_expected
    risk = review.risks.tabulate([onsets[0]], "net_risk")["risk"][0]
    assert risk == pytest.approx(0.05, rel=0.15)


def test_risks_are_not_derived_from_a_fixed_shape():
    with pytest.raises(DataError) as error:
        harms.estimate_risks(fit_ratios(simulate_network(1), shape=1))
    assert error.value.faults[0].options == ("shape",)


@pytest.mark.parametrize("size", [50, 5_000, 40_000, 50_000_000])
def test_single_precision_weights_match_double_precision(size, monkeypatch):
    data = read_single_arms(np.round(size * np.array([0.02, 0.3, 0.32, 0.9])), size)
    actual = harms.fit_incidence(data).posterior.draws.weights
    monkeypatch.setattr(Arms, "loglik_dtype", np.float64)
    assert np.abs(actual - harms.fit_incidence(data).posterior.draws.weights).sum() < 0.01


@pytest.mark.parametrize(("median_type", "log_sd"), [("observed", 0.065), ("reverse_km", 0.046)])
def test_limits_include_the_error_of_a_curve_with_only_a_median_follow_up(median_type, log_sd):
    labels, times = {"study": "A", "arm": "drug"}, np.linspace(0, 30, 200)
    arms = {"n": 10**6, "events": 20_000, "median_follow_up": 18}
    data = harms.read(
        pd.DataFrame([labels | arms | {"median_follow_up_type": median_type}]),
        pd.DataFrame(labels | {"time": times, "survival": np.exp(-times / 100)}),
        time_unit="months",
    )
    assert "follow_up_approximated" not in data.note_codes
    row = harms.fit_incidence(data).summary(data.follow_up()["mean_follow_up"]).iloc[0]
    assert np.log(row.risk_high / row.risk_low) > 0.95 * 2 * 1.96 * log_sd
