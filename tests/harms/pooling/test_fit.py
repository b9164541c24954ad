import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.genmod.families import Poisson
from statsmodels.stats.contingency_tables import Table2x2

from metacurve import DataError, harms

METAFOR_CASES = json.loads(Path(__file__).with_name("metafor.json").read_text())
ESTIMATOR_OPTIONS = [
    ("mantel_haenszel", "risk_ratio"),
    ("mantel_haenszel", "odds_ratio"),
    ("mantel_haenszel", "risk_difference"),
    ("mantel_haenszel", "rate_ratio"),
    ("peto", "odds_ratio"),
    ("poisson", "rate_ratio"),
]


def build_arms(treated_events, control_events, n=(200, 100), duration=(12, 6)):
    rows = [
        (f"Study {trial_index}", arm, arm_size + 10 * trial_index, events, arm_duration)
        for trial_index, event_counts in enumerate(zip(treated_events, control_events, strict=True))
        for arm, arm_size, events, arm_duration in zip(
            ["drug", "control"], n, event_counts, duration, strict=True
        )
    ]
    return pd.DataFrame(rows, columns=["study", "arm", "n", "events", "duration"])


def compute_pooled_interval(arms, **options):
    result = harms.pool(harms.read(arms, time_unit="months"), **options)
    return result.summary().loc[0, ["estimate", "low", "high"]].to_numpy(float)


@pytest.mark.parametrize(
    ("method", "measure", "expected", "tolerance"),
    [
        ("peto", "odds_ratio", [1.4283, 1.0309, 1.9788], 1e-4),
        ("mantel_haenszel", "risk_ratio", [1.4214, 1.0289, 1.9637], 1e-4),
        ("mantel_haenszel", "odds_ratio", [1.4269, 1.0294, 1.9780], 1e-4),
        ("mantel_haenszel", "risk_difference", [0.002044, 0.000179, 0.003910], 1e-6),
    ],
)
def test_rosiglitazone_matches_reference_values(reference, method, measure, expected, tolerance):
    arms_path = reference / "harms" / "rosiglitazone.csv"
    summary = harms.pool(harms.read(arms_path), method=method, measure=measure).summary()
    assert list(summary.loc[0, ["estimate", "low", "high"]]) == pytest.approx(
        expected, abs=tolerance
    )


@pytest.mark.parametrize(("method", "measure"), ESTIMATOR_OPTIONS)
def test_single_trial_pooled_interval_equals_trial_interval(method, measure):
    result = harms.pool(
        harms.read(build_arms([30], [7]), time_unit="months"), method=method, measure=measure
    )
    columns = ["estimate", "low", "high"]
    np.testing.assert_allclose(result.summary()[columns], result.by_study()[columns], rtol=1e-7)


def test_poisson_matches_glm_with_trial_intercepts():
    arms = build_arms([9, 0, 14, 3, 0], [2, 1, 3, 0, 0])
    arms["duration"] += np.arange(10)
    informative_arms = arms[:8].assign(drug=lambda rows: (rows.arm == "drug") * 1.0)
    exposure = informative_arms.n * informative_arms.duration
    glm = smf.glm(
        "events ~ study + drug", informative_arms, family=Poisson(), exposure=exposure
    ).fit()
    expected = np.exp([glm.params["drug"], *glm.conf_int().loc["drug"]])
    assert compute_pooled_interval(arms, method="poisson") == pytest.approx(expected, rel=1e-5)


def test_poisson_solves_score_equation_with_unbalanced_person_time():
    arms = build_arms([0, 0, 1], [0, 1, 0]).assign(
        n=[50, 5, 50, 1, 1, 2000], duration=[1, 60, 12, 1, 1, 6]
    )
    # With one event in each group, the estimate is the inverse geometric mean person-time ratio.
    assert compute_pooled_interval(arms, method="poisson")[0] == pytest.approx(
        (600 / 12000) ** -0.5
    )


@pytest.mark.parametrize(
    ("treated_events", "arm_sizes", "expects_note"),
    [(6, (100, 100), False), (60, (100, 100), True), (20, (400, 100), True)],
)
def test_peto_bias_note_requires_extreme_ratio_or_unbalanced_arms(
    treated_events, arm_sizes, expects_note
):
    result = harms.pool(
        harms.read(build_arms([treated_events], [5], n=arm_sizes), time_unit="months"),
        method="peto",
    )
    assert ("peto_bias" in result.note_codes) == expects_note


@pytest.mark.parametrize(("method", "measure"), ESTIMATOR_OPTIONS)
def test_shared_control_is_counted_once(method, measure):
    merged_arms = build_arms([8, 5], [2, 3]).assign(treatment=lambda arms: arms.arm)
    dose_arms = merged_arms.loc[[0, 0]].assign(arm=["low", "high"], n=100, events=[3, 5])
    split_arms = pd.concat([dose_arms, merged_arms[1:]])
    options = {"method": method, "measure": measure}
    assert compute_pooled_interval(split_arms, **options) == pytest.approx(
        compute_pooled_interval(merged_arms, **options)
    )


@pytest.mark.parametrize(("method", "measure"), ESTIMATOR_OPTIONS)
@pytest.mark.parametrize("event_counts", [([4, 0, 6], [0, 0, 0]), ([0, 0, 0], [4, 0, 6])])
def test_zero_event_group_has_finite_limits(method, measure, event_counts):
    arms = build_arms(*event_counts, n=(100, 100), duration=(6, 6))
    estimate, low, high = compute_pooled_interval(arms, method=method, measure=measure)
    assert np.isfinite([low, high]).all() and low < estimate < high
    null_value = 0 if measure == "risk_difference" else 1
    assert low > null_value if event_counts[0][0] else high < null_value


def test_continuity_correction_adds_half_an_event_in_total():
    arms = build_arms([4, 0, 6], [0, 0, 0], n=(100, 100))
    assert compute_pooled_interval(arms)[0] == pytest.approx(10.5 / 0.5)
    notes = harms.pool(harms.read(arms, time_unit="months")).structured_notes
    assert [note.subjects for note in notes if note.code == "continuity_correction"] == [("drug",)]


def test_zero_events_give_a_risk_difference_and_reject_a_ratio():
    arms = build_arms([0, 0], [0, 0], n=(100, 100))
    _, low, high = compute_pooled_interval(arms, measure="risk_difference")
    assert -0.02 < low < -0.002 and 0.002 < high < 0.02
    with pytest.raises(DataError, match="not estimable"):
        compute_pooled_interval(arms)


def test_trial_selection_controls_inclusion_of_unknown_follow_up():
    arms = build_arms([8, 5, 30], [2, 3, 1])
    arms.loc[4:, "duration"] = np.nan
    assert compute_pooled_interval(arms, trials="with_follow_up") == pytest.approx(
        compute_pooled_interval(arms[:4])
    )
    assert compute_pooled_interval(arms) == pytest.approx(compute_pooled_interval(arms.fillna(1)))


def test_unsupported_measure_raises_fault_that_lists_valid_measures():
    with pytest.raises(DataError, match="'odds_ratio'") as error:
        compute_pooled_interval(build_arms([3], [1]), method="peto", measure="risk_ratio")
    assert error.value.faults[0].options == ("method", "measure")


@pytest.mark.parametrize(("method", "measure"), ESTIMATOR_OPTIONS)
@pytest.mark.parametrize("case_name", METAFOR_CASES)
def test_estimates_match_metafor(case_name, method, measure):
    trials = pd.DataFrame(METAFOR_CASES[case_name]["trials"]).reset_index(names="study")
    arms = pd.wide_to_long(trials, ["y", "n", "d"], "study", "arm").reset_index()
    arms = arms.rename(columns={"y": "events", "d": "duration"})
    arms["arm"] = np.where(arms.arm, "drug", "Control")
    expected = METAFOR_CASES[case_name]["expected"][f"{method} {measure}"]
    assert compute_pooled_interval(arms, method=method, measure=measure) == pytest.approx(
        expected, rel=1e-4
    )


@pytest.mark.parametrize(("method", "measure"), ESTIMATOR_OPTIONS)
def test_study_weights_match_closed_forms(method, measure):
    treated_events, control_events = np.array([30, 8, 14]), np.array([7, 12, 3])
    treated_sizes, control_sizes = np.array([200, 90, 400]), np.array([100, 150, 60])
    arms = build_arms(treated_events, control_events).assign(
        n=np.column_stack([treated_sizes, control_sizes]).ravel()
    )
    result = harms.pool(harms.read(arms, time_unit="months"), method=method, measure=measure)
    trial_sizes, treated_time, control_time = (
        treated_sizes + control_sizes,
        12 * treated_sizes,
        6 * control_sizes,
    )
    odds = result.summary().estimate[0] * treated_time / control_time
    expected_weights = {
        ("mantel_haenszel", "risk_ratio"): control_events * treated_sizes / trial_sizes,
        ("mantel_haenszel", "odds_ratio"): (treated_sizes - treated_events)
        * control_events
        / trial_sizes,
        ("mantel_haenszel", "risk_difference"): treated_sizes * control_sizes / trial_sizes,
        ("mantel_haenszel", "rate_ratio"): control_events
        * treated_time
        / (treated_time + control_time),
        ("peto", "odds_ratio"): stats.hypergeom.var(
            trial_sizes, treated_events + control_events, treated_sizes
        ),
        ("poisson", "rate_ratio"): (treated_events + control_events) * odds / (1 + odds) ** 2,
    }[method, measure]
    np.testing.assert_allclose(result.by_study().weight, expected_weights / expected_weights.sum())


@pytest.mark.parametrize("measure", ["risk_ratio", "odds_ratio"])
def test_only_a_study_with_a_zero_cell_has_a_continuity_correction(measure):
    data = harms.read(build_arms([9, 4, 0], [2, 0, 0]), time_unit="months")
    rows = harms.pool(data, measure=measure).by_study()[["estimate", "low", "high"]]
    statsmodels_attribute = measure.replace("_", "")
    for trial_index, cell_counts in enumerate([[[9, 191], [2, 98]], [[4.5, 206.5], [0.5, 110.5]]]):
        reference_table = Table2x2(cell_counts)
        expected = [
            getattr(reference_table, statsmodels_attribute),
            *getattr(reference_table, f"{statsmodels_attribute}_confint")(),
        ]
        assert list(rows.loc[trial_index]) == pytest.approx(expected)
    assert rows.loc[2].isna().all()
