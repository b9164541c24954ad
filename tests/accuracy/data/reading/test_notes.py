import pandas as pd
import pytest

from metacurve import accuracy, datasets
from tests.accuracy.data.helpers import (
    build_cumulative_counts,
    build_patients,
    build_tables,
    replace_first_cell,
)


def get_note(data, note_code):
    [note] = [note for note in data.structured_notes if note.code == note_code]
    return note


@pytest.mark.parametrize(
    ("build_source", "options", "note_code", "expected_values"),
    [
        (lambda: build_tables().iloc[:2], {}, "single_study", []),
        (
            lambda: build_tables().assign(diseased=[50, 50, 27]),
            {},
            "derived_column_mismatch",
            ["tp + fn", "'diseased'", "row 3"],
        ),
        (
            lambda: build_tables().assign(n=[150, 150, 77]),
            {},
            "derived_column_mismatch",
            ["tp + fp + fn + tn", "'n'", "row 3"],
        ),
        (
            lambda: build_tables().assign(sensitivity=[0.9, 0.7, 0.9]),
            {},
            "derived_column_mismatch",
            ["'sensitivity'", "in row 2 ('A': 80, not 70)."],
        ),
        (
            lambda: build_tables().assign(specificity=["70%", "90%", "28%"]),
            {},
            "derived_column_mismatch",
            ["'specificity'", "in row 3 ('B': 82, not 28)."],
        ),
        (lambda: build_tables((1, {"study": "A_"})), {}, "similar_study_names", ["'A' and 'A_'"]),
        (
            lambda: replace_first_cell("score", 888),
            {"missing": [999]},
            "suspected_missing_code",
            ["In row 1,"],
        ),
        (lambda: build_cumulative_counts().head(4), {}, "possible_cumulative_counts", []),
        (
            lambda: build_tables().iloc[1:].rename(columns={"threshold": "Cut off used"}),
            {},
            "unmatched_threshold_column",
            ["'Cut off used'"],
        ),
        (
            lambda: replace_first_cell("disease", 9),
            {"diseased": 1, "missing": []},
            "multiple_non_diseased_labels",
            ["'9'"],
        ),
        (build_tables, {"rows_are_studies": True}, "rows_as_separate_studies", ["'A'"]),
        (lambda: replace_first_cell("score", None), {}, "incomplete_rows", [" 1 of 520 "]),
        (
            lambda: replace_first_cell("score", 999),
            {"missing": [999]},
            "incomplete_rows",
            [" 1 of 520 "],
        ),
        (lambda: replace_first_cell("score", 270), {}, "outlying_score", ["in row 1,"]),
        (build_patients, {"thresholds": [10, 40]}, "threshold_all_negative", ["40"]),
    ],
)
def test_recoverable_condition_gives_note_with_values(
    build_source, options, note_code, expected_values
):
    note = get_note(accuracy.read(build_source(), **options), note_code)
    for value in expected_values:
        assert value in note.text


@pytest.mark.parametrize(
    ("build_source", "options", "note_code", "expected_studies"),
    [
        (lambda: build_tables((1, {"fn": 11})), {}, "inconsistent_totals", ("A",)),
        (lambda: build_tables((2, {"tp": 0, "fn": 0})), {}, "no_diseased_patients", ("B",)),
        (
            lambda: build_tables().iloc[[0, 0, 2]].assign(study=list("ABC"), threshold=1),
            {},
            "identical_counts",
            ("A", "B"),
        ),
        (build_tables, {"thresholds": 2}, "no_selected_threshold", ("B",)),
    ],
)
def test_note_lists_affected_studies(build_source, options, note_code, expected_studies):
    assert (
        get_note(accuracy.read(build_source(), **options), note_code).subjects == expected_studies
    )


def test_study_with_reversed_coding_is_listed_in_note():
    rows = pd.read_csv(datasets.path("phq9_like.csv"))
    rows.loc[rows.study == "Study 04", "disease"] ^= 1
    assert get_note(accuracy.read(rows), "reversed_study").subjects == ("Study 04",)
