"""Test that 2×2 tables are derived from group sizes and two counts, fractions or rates."""

from decimal import ROUND_HALF_UP, Decimal

import numpy as np
import pandas as pd
import pytest

from metacurve import DataError, accuracy

CELL_COLUMNS = ["tp", "fp", "fn", "tn"]
EXPECTED_TABLES = [[21, 9, 4, 51], [33, 5, 7, 45], [18, 14, 0, 56]]
GROUP_SIZES = {"diseased": [25, 40, 18], "healthy": [60, 50, 70]}
COUNTS_BY_CELL = dict(zip(CELL_COLUMNS, zip(*EXPECTED_TABLES, strict=True), strict=True))


def read_columns(columns, **options):
    frame = pd.DataFrame({header: list(cells) for header, cells in columns.items()})
    return accuracy.read(frame.assign(study=list("ABC")[: len(frame)]), **options)


@pytest.mark.parametrize(
    "columns",
    [
        GROUP_SIZES | {"tp": COUNTS_BY_CELL["tp"], "tn": COUNTS_BY_CELL["tn"]},
        GROUP_SIZES | {"tp": COUNTS_BY_CELL["tp"], "fp": COUNTS_BY_CELL["fp"]},
        GROUP_SIZES | {"fn": COUNTS_BY_CELL["fn"], "fp": COUNTS_BY_CELL["fp"]},
        GROUP_SIZES | {"sensitivity": [0.84, 0.825, 1], "specificity": [0.85, 0.9, 0.8]},
        GROUP_SIZES | {"Se": np.float32([0.84, 0.825, 1]), "Sp": np.float32([0.85, 0.9, 0.8])},
        GROUP_SIZES | {"sens": ["8.4E+01", "8.25E+01", "1E+02"], "spec": [85, 90, 80]},
        GROUP_SIZES | {"sens": ["84.0", "83.0", "100.0"], "spec": ["85.0", "90.0", "80.0"]},
        GROUP_SIZES | {"Sens (%)": [84, 83, 100], "Spec (%)": [85, 90, 80]},
        GROUP_SIZES | {"Sens": ["84%", "82,5 %", "1"], "Spec": [85, 90, 80]},
        GROUP_SIZES | {"Sens (95% CI)": ["84 (64–95)", "83 [67, 93]", "100"], "Spec": [85, 90, 80]},
        GROUP_SIZES | {"sens": [84, 83, 100], "spec": [85, 90, 80], "score": [5, 6, 7]},
        GROUP_SIZES | {"sens": [84, None, 100], "spec": [85, 90, 80], "tp": [None, 33, None]},
        GROUP_SIZES | {"TP, n (%)": ["21 (84)", "33 (82.5)", "18"], "tn": ["51 (85%)", "45", "56"]},
        {"cases": [25, 40, 18], "N": [85, 90, 88], "sens": [84, 83, 100], "spec": [85, 90, 80]},
        {"tp": ["21/25", "33/40", "18/18"], "tn": ["51/60", "45 of 50", "56/70 (80%)"]},
        {"sens": ["21/25", "83% (33/40)", "18/18"], "spec": ["51/60", "45/50", "56/70"]},
        COUNTS_BY_CELL | {"tp": ["21/25", "33 (37%)", "18 (56%)"]},
        COUNTS_BY_CELL | {"n": ["85", "90 patients", "?"], "SE": [0.3, 0.2, 0.4]},
    ],
)
def test_columns_give_the_four_cells(columns):
    data = read_columns(columns)
    assert data.table()[CELL_COLUMNS].to_numpy().tolist() == EXPECTED_TABLES
    assert "derived_column_mismatch" not in data.note_codes


@pytest.mark.parametrize(
    ("columns", "message_pattern"),
    [
        ({"diseased": [250], "sens": [84]}, "any count from 209 to 211 of 250"),
        ({"diseased": [20], "sens": [83]}, "no count of 20"),
        ({"diseased": [20], "sens": [120]}, "more than 100%"),
        ({"diseased": [20], "sens": [">90"]}, "not a number"),
        ({"diseased": [100, 100], "sens": [1, 85]}, "among percentages"),
        ({"diseased": [20, None], "sens": [85, 85]}, "tp and fn are missing"),
        ({"diseased": [20], "tp": [21]}, "exceed the size of the diseased group"),
        ({"diseased": [20], "fn": [21]}, "exceed the size of the diseased group"),
        ({"n": [40], "sens": [80]}, "exceed the size of the diseased group"),
        ({"diseased": [20], "tp": ["17/25"]}, "out of 25, but the diseased group has 20"),
        ({"diseased": [20], "sens": ["17/25"]}, "out of 25, but the diseased group has 20"),
        ({"diseased": [20], "tp": ["17 (58%)"]}, "17 of "),
        ({"diseased": [100], "TP (%)": [85]}, "contains percentages"),
    ],
)
def test_undetermined_or_contradictory_counts_are_rejected(columns, message_pattern):
    with pytest.raises(DataError, match=message_pattern) as exception_info:
        accuracy.read(pd.DataFrame(columns | {"study": "A", "healthy": 50, "spec": 90}))
    assert len(exception_info.value.faults) == 1


@pytest.mark.parametrize(
    ("columns", "message_pattern"),
    [
        ({"tp": ["21/30", "33/38"], "fp": ["9/30", "5/38"]}, "out of the same total"),
        (
            {"tp": ["21/30", 33], "fp": ["9/30", 5], "fn": [None, 4], "tn": [None, 60]},
            "out of the same total",
        ),
        ({"sens": [80], "spec": [90], "Total (cases)": [50], "healthy": [20]}, "match no layout"),
        ({"sens": [80], "1-spec": [10], "cases": [50], "controls": [20]}, "match no layout"),
    ],
)
def test_columns_with_another_possible_meaning_are_rejected(columns, message_pattern):
    with pytest.raises(DataError, match=message_pattern):
        read_columns(columns)


def test_rate_has_the_precision_of_the_other_rate_in_its_row():
    columns = {"diseased": [250, 62], "healthy": [300, 300], "sens": [84, 84], "spec": [91.3, 91.3]}
    assert read_columns(columns).table().tp.tolist() == [210, 52]


def test_recovery_agrees_with_enumeration():
    rng, recovery_flags = np.random.default_rng(0), []
    for _ in range(60):
        group_size, rounding_unit = int(rng.integers(5, 400)), Decimal(rng.choice(["1", "0.1"]))
        percentages = [
            (Decimal(100 * true_positive_count) / group_size).quantize(rounding_unit, ROUND_HALF_UP)
            for true_positive_count in range(group_size + 1)
        ]
        true_positive_count = int(rng.integers(group_size // 2, group_size + 1))
        columns = {
            "diseased": [group_size],
            "sens": [f"{percentages[true_positive_count]}%"],
            "fp": [5],
            "tn": [45],
        }
        try:
            assert read_columns(columns).table().tp.tolist() == [true_positive_count]
            assert percentages.count(percentages[true_positive_count]) == 1
            recovery_flags.append(True)
        except DataError as error:
            assert group_size >= 100 / rounding_unit
            assert "any count from" in str(error)
            recovery_flags.append(False)
    assert 20 < sum(recovery_flags) < 55


def test_reported_rate_is_checked_under_its_abbreviation():
    data = read_columns(COUNTS_BY_CELL | {"Sens": [84, 83, 20], "Spec": ["85%", "90%", "80%"]})
    [note] = [note for note in data.structured_notes if note.code == "derived_column_mismatch"]
    assert "row 3 ('C': 100, not 20)" in note.text
    assert data.covariates == ("Sens", "Spec")


def test_frequency_table_with_rates_remains_a_frequency_table():
    columns = {"score": [0, 1, 2], "diseased": [1, 9, 6], "healthy": [8, 9, 1]}
    frame = pd.DataFrame(columns).assign(study="A", sens=[100, 94, 38], spec=[0, 44, 94])
    assert accuracy.read(frame).table().tp.tolist() == [15, 6]
