import numpy as np
import pandas as pd
import pytest
from scipy import special

from metacurve import DataError, accuracy, datasets

TWO_BY_TWO_ROWS = [
    *[(40, 12, 9, 88), (18, 30, 2, 61), (55, 7, 25, 140), (9, 14, 5, 70), (70, 41, 6, 99)],
    *[(22, 9, 14, 75), (31, 25, 4, 90), (12, 3, 11, 66), (48, 16, 9, 51)],
]
SETTING_LABELS = list("aaaaabbbb")
SEPARATED_ROWS = [*TWO_BY_TWO_ROWS[:5], *[(tp, fp, 0, tn) for tp, fp, _, tn in TWO_BY_TWO_ROWS[5:]]]


def test_paired_tests_share_study_random_effects(compute_grid_loglik):
    data = datasets.two_tests_like()
    fit, table = accuracy.fit_bivariate(data, covariates="test", covariance="shared"), data.table()
    estimates = fit.params.estimate.to_numpy()
    mean_logits = estimates[:2] + np.outer(table.test == "B", estimates[2:4])
    rows = table[["tp", "fp", "fn", "tn"]].to_numpy()
    assert fit.loglik == pytest.approx(
        compute_grid_loglik(rows, mean_logits, *estimates[4:], table.study), abs=1e-3
    )
    assert (fit.pooled().df == 14).all()


def test_fit_recovers_patient_level_covariate_effect():
    rng = np.random.default_rng(5)
    study_indices, is_diseased, age = (
        rng.integers(8, size=3000),
        rng.random(3000) < 0.5,
        rng.integers(20, 80, 3000),
    )
    logits = (
        np.where(is_diseased, 1 + 0.03 * (age - 50), -1.5)
        + rng.normal(0, 0.5, (8, 2))[study_indices, 1 * is_diseased]
    )
    score = 1 * (rng.random(3000) < special.expit(logits))
    patient_table = pd.DataFrame(
        {"study": study_indices, "disease": is_diseased, "age": age, "score": score}
    )
    params = accuracy.fit_bivariate(accuracy.read(patient_table), covariates="age").params
    slope_rows = params[params.parameter.str.endswith("age")]
    assert (abs(slope_rows.estimate - [0.03, 0]) < 3 * slope_rows.se).all()
    assert (slope_rows.se < 0.005).all()


def test_separate_covariances_match_subgroup_fits(read_rows):
    fit = accuracy.fit_bivariate(
        read_rows(TWO_BY_TWO_ROWS, setting=SETTING_LABELS),
        covariates="setting",
        covariance="separate",
    )
    subgroup_fits = [
        accuracy.fit_bivariate(read_rows(rows))
        for rows in (TWO_BY_TWO_ROWS[:5], TWO_BY_TWO_ROWS[5:])
    ]
    assert fit.loglik == pytest.approx(
        sum(subgroup_fit.loglik for subgroup_fit in subgroup_fits), abs=1e-3
    )
    assert fit.n_parameters == 10
    for level_index, subgroup_fit in enumerate(subgroup_fits):
        assert fit.pooled().limits[level_index] == pytest.approx(
            subgroup_fit.pooled().limits[0], abs=1e-3
        )
        assert fit.pooled().between_covariance[level_index] == pytest.approx(
            subgroup_fit.pooled().between_covariance[0], abs=1e-3
        )
    assert fit.params.parameter.iloc[-1] == "correlation: setting: b"


def test_separate_covariances_require_categorical_covariate(read_rows):
    data = read_rows(TWO_BY_TWO_ROWS, age=np.arange(9) * 3.5)
    for covariates in (None, "age"):
        with pytest.raises(DataError, match="categorical") as exception_info:
            accuracy.fit_bivariate(data, covariates=covariates, covariance="separate")
        assert exception_info.value.faults[0].options == ("covariance", "covariates")


@pytest.mark.parametrize(
    ("setting_labels", "separated_level"), [(SETTING_LABELS, 1), (list("bbbbbaaaa"), 0)]
)
def test_level_without_false_negatives_has_exact_limit(
    setting_labels, separated_level, read_rows, compute_grid_loglik, get_note
):
    fit = accuracy.fit_bivariate(
        read_rows(SEPARATED_ROWS, setting=setting_labels), covariates="setting"
    )
    summary_row, pooled = fit.summary().iloc[separated_level], fit.pooled()
    assert fit.converged
    assert (summary_row.sensitivity, summary_row.sensitivity_low) == pytest.approx(
        (1, 0.025 ** (1 / 113))
    )
    assert np.isnan(fit.params.estimate[2])
    assert fit.params.estimate[0] == pytest.approx(pooled.logits[0, 0, 0])
    note_text = get_note(fit, "complete_separation").text
    assert "false negatives" in note_text
    assert f"setting = {setting_labels[-1]}" in note_text
    mean_logits = np.minimum(pooled.logits[:, 0], 25)[
        [int(setting_label == "b") for setting_label in setting_labels]
    ]
    assert fit.loglik == pytest.approx(
        compute_grid_loglik(SEPARATED_ROWS, mean_logits, *fit.params.estimate[4:]), abs=1e-3
    )


def test_separation_by_continuous_covariate_gives_nan(read_rows, get_note):
    rows = [TWO_BY_TWO_ROWS[0], *[(tp, fp, 0, tn) for tp, fp, _, tn in TWO_BY_TWO_ROWS[1:]]]
    fit = accuracy.fit_bivariate(read_rows(rows, age=40 + np.arange(9) * 3.5), covariates="age")
    assert fit.converged
    assert fit.summary().sensitivity.isna().all()
    assert fit.summary().specificity.notna().all()
    assert "sensitivity" in get_note(fit, "outcome_not_estimable").text


def test_level_unreported_at_threshold_has_no_estimate(read_rows, get_note):
    stricter_rows = [(tp - 3, fp - 2, fn + 3, tn + 2) for tp, fp, fn, tn in TWO_BY_TWO_ROWS[5:]]
    data = read_rows(
        TWO_BY_TWO_ROWS + stricter_rows,
        study=[*range(9), *range(5, 9)],
        setting=SETTING_LABELS + SETTING_LABELS[5:],
        threshold=[1] * 9 + [2] * 4,
    )
    fit = accuracy.fit_bivariate(data, covariates="setting")
    assert fit.summary()[["setting", "threshold"]].to_numpy().tolist() == [
        ["a", 1],
        ["b", 1],
        ["b", 2],
    ]
    assert "setting = a at threshold 2" in get_note(fit, "level_not_estimable").text
    subgroup_pooled = accuracy.fit_bivariate(read_rows(stricter_rows)).pooled()
    assert fit.pooled().limits[1, 1] == pytest.approx(subgroup_pooled.limits[0, 0], abs=1e-3)
    assert fit.at(2).params.estimate[:4].isna().all()


def test_fit_rejects_saturated_and_collinear_covariates(read_rows):
    with pytest.raises(DataError, match="too few"):
        accuracy.fit_bivariate(
            read_rows(TWO_BY_TWO_ROWS[:2], setting=["a", "b"]), covariates="setting"
        )
    with pytest.raises(DataError, match="collinear"):
        accuracy.fit_bivariate(
            read_rows(TWO_BY_TWO_ROWS, one=SETTING_LABELS, two=SETTING_LABELS),
            covariates=["one", "two"],
        )


def test_heterogeneous_covariate_effect_creates_note(get_note):
    table = datasets.two_tests_like().table()
    is_outlier = (table.test == "B") & table.study.isin(["Study 01", "Study 02", "Study 03"])
    perturbed_table = table.assign(fp=table.fp + 120 * is_outlier, tn=table.tn - 120 * is_outlier)
    homogeneous_fit, heterogeneous_fit = (
        accuracy.fit_bivariate(accuracy.read(input_table), covariates="test", covariance="shared")
        for input_table in (table, perturbed_table)
    )
    assert "heterogeneous_covariate_effect" not in homogeneous_fit.note_codes
    note_text = get_note(heterogeneous_fit, "heterogeneous_covariate_effect").text
    assert "specificity" in note_text
    assert "sensitivity" not in note_text


def test_zero_study_sd_is_noted_beside_a_positive_study_by_test_sd():
    rows = [
        (f"Study {index}", test, 100 + sign * offset, 40, 100 - sign * offset, 160)
        for index, offset in enumerate([-40, 40, -25, 25, -10, 10])
        for test, sign in [("A", 1), ("B", -1)]
    ]
    table = pd.DataFrame(rows, columns=["study", "test", "tp", "fp", "fn", "tn"])
    fit = accuracy.fit_bivariate(accuracy.read(table), covariates="test")
    assert fit.pooled().between_covariance[0, 0, 0, 0] > 0.1
    assert fit.params.set_index("parameter").loc["sd_sensitivity", "estimate"] == 0
    assert fit.note_codes.count("zero_variance") == 2
