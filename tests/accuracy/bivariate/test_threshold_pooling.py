import pandas as pd
import pytest

from metacurve import DataError, accuracy, datasets

TWO_BY_TWO_ROWS = [
    (40, 12, 9, 88),
    (18, 30, 2, 61),
    (55, 7, 25, 140),
    (9, 14, 5, 70),
    (70, 41, 6, 99),
]


@pytest.fixture(scope="module")
def fit():
    return accuracy.fit_bivariate(datasets.cage_like())


def test_at_matches_single_threshold_fit(fit):
    expected_fit, selected_fit = (
        accuracy.fit_bivariate(datasets.cage_like(thresholds=[2])),
        fit.at(2),
    )
    pd.testing.assert_frame_equal(selected_fit.params, expected_fit.params)
    assert (selected_fit.loglik, selected_fit.aic) == pytest.approx(
        (expected_fit.loglik, expected_fit.aic)
    )
    assert selected_fit.refit(interval="wald").summary().threshold.tolist() == [2]
    assert (selected_fit.likelihood, fit.likelihood) == ("counts", None)
    with pytest.raises(DataError, match="Choose from 1, 2, 3, 4"):
        fit.at(9)
    with pytest.raises(DataError, match="one threshold"):
        fit.at([1, 2])


def test_one_row_per_study_is_pooled_with_note(read_rows):
    data = read_rows(TWO_BY_TWO_ROWS, threshold=[3, 4, 3, 5, 3])
    pooled_fit = accuracy.fit_bivariate(data)
    pd.testing.assert_frame_equal(
        pooled_fit.params, accuracy.fit_bivariate(read_rows(TWO_BY_TWO_ROWS)).params
    )
    assert pooled_fit.note_codes[0] == "thresholds_pooled"
    assert "3 to 5" in pooled_fit.notes[0]
    assert accuracy.fit_bivariate(data, pool_thresholds=False).summary().studies.tolist() == [
        3,
        1,
        1,
    ]


def test_ambiguous_pooling_requires_explicit_option(read_rows, get_note):
    data = read_rows(
        [*TWO_BY_TWO_ROWS, (30, 5, 19, 95)], study=list("abcdea"), threshold=[3, 4, 3, 5, 3, 6]
    )
    with pytest.raises(DataError, match="pool_thresholds=True") as exception_info:
        accuracy.fit_bivariate(data)
    assert exception_info.value.faults[0].options == ("pool_thresholds",)
    pooled_fit = accuracy.fit_bivariate(data, pool_thresholds=True)
    assert pooled_fit.loglik == pytest.approx(
        accuracy.fit_bivariate(read_rows(TWO_BY_TWO_ROWS)).loglik
    )
    assert " 3," in get_note(pooled_fit, "nearest_threshold_selected").text


def test_pooling_rejects_tied_modal_thresholds(fit):
    with pytest.raises(DataError, match="thresholds=") as exception_info:
        fit.refit(pool_thresholds=True)
    assert exception_info.value.faults[0].options == ("pool_thresholds", "thresholds")


def test_non_monotonic_accuracy_creates_note(read_rows):
    rows = [(20, 30, 20, 70), (15, 10, 25, 90), (45, 20, 5, 80), (40, 9, 10, 91)]
    fit = accuracy.fit_bivariate(read_rows(rows, study=list("aabb"), threshold=[1, 2, 3, 4]))
    note_texts = [
        note.text for note in fit.structured_notes if note.code == "non_monotonic_accuracy"
    ]
    assert any(
        "sensitivity" in note_text and "at threshold 3 " in note_text for note_text in note_texts
    )
