import numpy as np
import pandas as pd

from metacurve import accuracy, datasets


def test_leave_one_out_matches_a_fit_to_the_subset(model_fit):
    table = model_fit.leave_one_out().summary().query("study == 'Study 06'")
    other_studies = [study for study in model_fit.data.studies if study != "Study 06"]
    subset_summary = model_fit.refit(model_fit.data.subset(studies=other_studies)).summary()
    columns = ["threshold", "sensitivity", "specificity"]
    np.testing.assert_allclose(table[columns], subset_summary[columns], atol=2e-4)
    expected_change = subset_summary.sensitivity - model_fit.summary().sensitivity
    np.testing.assert_allclose(table.sensitivity_change, expected_change, atol=2e-4)


def test_sequential_refits_match_batched_refits():
    fit = accuracy.fit_distributional(datasets.cage_like())
    sequential_table = (
        fit.leave_one_out([2, 2.5]).summary().query("threshold == 2").reset_index(drop=True)
    )
    pd.testing.assert_frame_equal(sequential_table, fit.leave_one_out(2).summary(), atol=1e-3)


def test_outlier_has_the_maximum_influence_and_missing_results_are_noted(fit_2x2_rows):
    rows = [(40 + i, 10, 10, 90 + i) for i in range(7)] + [(10, 10, 40, 90)]
    table = fit_2x2_rows(rows).leave_one_out().summary()
    assert table.study[table["shift"].idxmax()] == "7"
    result = fit_2x2_rows(rows, {"setting": list("aaaaaaab")}, covariates="setting").leave_one_out()
    assert result.summary().query("study == '7'").setting.tolist() == ["a"]
    assert result.note_codes[-1] == "influence_incomplete"
    assert " 7:" in result.notes[-1]


def test_shift_is_the_change_relative_to_the_limit_on_the_same_side(single_threshold_fit):
    pooled_row, table = (
        single_threshold_fit.summary().iloc[0],
        single_threshold_fit.leave_one_out().summary(),
    )
    # The ratio is negative for the limit on the opposite side, so the maximum ignores it.
    ratios = [
        (table[measure] - pooled_row[measure])
        / (pooled_row[f"{measure}_{side}"] - pooled_row[measure])
        for measure in ("sensitivity", "specificity")
        for side in ("low", "high")
    ]
    assert len(table) == 13
    np.testing.assert_allclose(table["shift"], np.max(ratios, axis=0))
