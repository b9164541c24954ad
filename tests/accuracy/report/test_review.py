import numpy as np
import pandas as pd
import pytest
from scipy import special

from metacurve import DataError, accuracy, datasets


def test_review_applies_the_threshold_prevalence_and_interval_options():
    review = accuracy.review(
        datasets.biomarker_like(), report_threshold=33, prevalence=0.02, interval="wald"
    )
    assert "At the threshold 33 (higher results are positive), pooled" in review.answer()[0]
    row = review.results["grade_table"].summary().query("threshold == 33").iloc[0]
    assert row.tp_low == pytest.approx(20 * review.fit.summary(33).sensitivity_low[0])
    assert 33 in review.summary().threshold.to_numpy()
    revman_values = review.for_revman()["revman"][0].set_index("parameter").estimate
    assert special.expit(revman_values[["E(logitSe)", "E(logitSp)"]].to_numpy()) == pytest.approx(
        review.fit.summary(33)[["sensitivity", "specificity"]].to_numpy()[0]
    )
    assert "hsroc" not in review.for_revman()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "two_stage"}, "beside the others"),
        ({"model": "ordinal", "pool_thresholds": True}, "bivariate"),
        ({"report_threshold": 9}, "threshold 9"),
        ({"prevalence": 20}, "between 0 and 1"),
        ({"reference": "A"}, "covariates="),
        ({"covariates": "setting", "reference": "A"}, "inpatient"),
    ],
)
def test_review_rejects_invalid_options(options, message):
    with pytest.raises(DataError, match=message):
        accuracy.review(datasets.cage_like(), **options)


def test_study_table_sums_over_a_patient_level_covariate():
    data = datasets.phq9_like(thresholds=[10])
    table = accuracy.review(data, covariates="age").studies()
    columns = ["tp", "fp", "fn", "tn"]
    np.testing.assert_allclose(table[columns], data.table()[columns])


@pytest.mark.parametrize(
    "rows",
    [
        [(20, 5, 5, 40)],
        [(20, 5, 5, 40), (30, 2, 4, 50)],
        [(20, 0, 0, 40), (30, 0, 0, 50), (9, 0, 0, 12)],
        [(20, 5, 5, 40), (0, 4, 0, 50), (9, 3, 2, 12), (15, 0, 6, 0)],
    ],
)
def test_report_on_sparse_data_contains_no_nan(rows):
    table = pd.DataFrame(rows, columns=["tp", "fp", "fn", "tn"]).assign(study=range(len(rows)))
    review = accuracy.review(accuracy.read(table))
    tables = [accuracy.readable(result.summary()).to_csv() for result in review.results.values()]
    assert "nan" not in " ".join([*review.answer(), *tables]).lower()


@pytest.mark.parametrize(
    ("file_name", "options", "expected_model", "expected_proportions"),
    [
        ("telomerase.csv", {}, "bivariate", (0.767, 0.912)),
        ("iqcode.csv", {}, "bivariate", (0.908, 0.664)),
        ("ascus.csv", {}, "bivariate", (0.924, 0.641)),
        ("catheter.txt", {"rows_are_studies": True}, "bivariate", (0.862, 0.871)),
        ("hba1c.csv", {}, "distributional", (0.645, 0.898)),
    ],
)
def test_answer_matches_the_published_estimates(
    reference, file_name, options, expected_model, expected_proportions
):
    data = accuracy.read(reference / "accuracy" / file_name, **options)
    review = accuracy.review(data, covariance="shared")
    assert review.fit.model == expected_model
    assert all(f"is {proportion:.1%}" in review.answer()[0] for proportion in expected_proportions)


def test_study_table_retains_thresholds_when_the_fit_pools_over_them():
    table = datasets.cage_like().table()
    table = table[table.threshold == 1 + table.study.factorize()[0] % 3]
    review = accuracy.review(accuracy.read(table))
    assert review.studies().threshold.tolist() == table.threshold.tolist()
    texts = [text.get_text() for text in accuracy.plot_forest(review.fit).texts]
    assert "Threshold" in texts and "Pooled" in texts


def test_review_includes_the_notes_of_the_fit():
    rows = [(20, 0, 5, 40), (31, 0, 9, 55), (12, 0, 8, 30)]
    table = pd.DataFrame(rows, columns=["tp", "fp", "fn", "tn"]).assign(study=range(3))
    review = accuracy.review(accuracy.read(table))
    assert "complete_separation" in review.note_codes
    assert set(review.fit.structured_notes) <= set(review.structured_notes)


@pytest.mark.parametrize("interval", ["auto", "t"])
def test_revman_caption_states_when_the_report_has_other_intervals(interval):
    table = pd.DataFrame(
        {"study": ["A", "B"], "tp": [40, 25], "fn": [10, 3], "fp": [12, 20], "tn": [88, 60]}
    )
    _, caption = accuracy.review(accuracy.read(table), interval=interval).for_revman()["revman"]
    assert ("do not reproduce" in caption) == (interval == "auto")


def test_revman_table_has_no_standard_error_for_a_sensitivity_of_one():
    table = pd.DataFrame({"study": list("ABC"), "tp": 9, "fn": 0, "fp": [0, 2, 3], "tn": 30})
    values = accuracy.review(accuracy.read(table)).for_revman()["revman"][0].set_index("parameter")
    assert np.isnan(values.estimate["SE(E(logitSe))"]) and values.estimate["SE(E(logitSp))"] > 0
