"""Test the parsing of threshold cells that have units or are blank."""

import numpy as np
import pandas as pd
import pytest

from metacurve import DataError, accuracy


def build_rows(thresholds, header="cutoff"):
    cells = {
        "tp": [21, 33, 18, 25],
        "fp": [9, 5, 14, 3],
        "fn": [4, 7, 2, 9],
        "tn": [51, 45, 56, 70],
    }
    return pd.DataFrame({"study": list("ABCD"), header: thresholds, **cells})


@pytest.mark.parametrize(
    "unit", ["U/mL", "µg/l", "%", "mm", "°C", "mL/min/1.73m²", "x10^9/L", "/mm3", "(ng/ml)"]
)
def test_common_unit_is_removed(unit):
    data = accuracy.read(build_rows([f"20 {unit}", f"≥7,5{unit}", f"0,5 {unit}", f">= 9 {unit}"]))
    assert data.table().threshold.tolist() == [20, 7.5, 0.5, 9]
    assert not data.notes


def test_spellings_of_one_unit_agree_and_a_bare_number_is_noted():
    data = accuracy.read(build_rows(["20 µg/L", "10 ug/l", "15 mcg / L", 5]))
    assert data.table().threshold.tolist() == [20, 10, 15, 5]
    assert data.note_codes == ("threshold_unit_assumed",)


def test_column_of_units_is_checked_unless_it_is_the_unit_of_analysis():
    rows = build_rows([2, 3, 4, 5])
    assert not accuracy.read(rows.assign(unit=["lesion", "patient"] * 2)).notes
    for header in ("Unit", "Cut-off units"):
        with pytest.raises(DataError, match="different units"):
            accuracy.read(rows.assign(**{header: ["mg/L", "mg/dL"] * 2}))


def test_each_test_may_have_its_own_unit():
    rows = build_rows(["20 mm", "10 mm", "1 mg/L", "2 mg/L"]).assign(
        test=["US", "US", "CRP", "CRP"]
    )
    assert accuracy.read(rows).table().threshold.tolist() == [20, 10, 1, 2]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("cutoff", ["2 mg/L", "2 mg/L", "3 mg/dL", "4 mg/L"]),
        ("cutoff", ["2%", "3%", 0.02, "4%"]),
        ("Cutoff (mg/L)", [2, 2, "3 g/L", 4]),
    ],
)
def test_different_units_are_rejected(header, cells):
    with pytest.raises(DataError, match="different units"):
        accuracy.read(build_rows(cells, header))


@pytest.mark.parametrize(
    "cell",
    [
        "1O",
        "2k",
        "6 points max",
        "9/10",
        "10 or less",
        "5 to 10",
        "10-20 mm",
        "1:40",
        "<5 mm",
        "5 mm x 3",
        "high",
    ],
)
def test_other_text_is_not_parsed_as_a_unit(cell):
    with pytest.raises(DataError) as exception_info:
        accuracy.read(build_rows([2, 3, cell, 4]))
    assert [fault.row for fault in exception_info.value.faults] == [3]


def test_study_with_blank_threshold_is_pooled_with_the_others():
    rows = build_rows([20, "NR", 15, 10])
    data = accuracy.read(rows)
    assert [(note.code, note.subjects) for note in data.structured_notes] == [
        ("blank_threshold", ("B",))
    ]
    expected = accuracy.read(rows.drop(columns="cutoff"))
    np.testing.assert_array_equal(data.counts().positives, expected.counts().positives)
    assert data.counts("threshold").studies == ("A", "C", "D")


def test_selection_of_thresholds_excludes_blank_ones():
    data = accuracy.read(build_rows([20, None, 15, 20]), thresholds=20)
    assert data.studies == ("A", "D")
    assert "blank_threshold_excluded" in data.note_codes
