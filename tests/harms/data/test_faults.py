"""Invalid input raises one error that states each cause and its location."""

import numpy as np
import pandas as pd
import pytest

from metacurve import DataError, harms


@pytest.mark.parametrize(
    ("columns", "message_pattern"),
    [
        ({"events": [-1, 2, 3, 4]}, "study 'A'.*negative"),
        ({"events": [1, 2, 3, 1001]}, "study 'B'.*more events"),
        ({"events": [1.5, 2, 3, 4]}, "whole number"),
        ({"n": [None, 1000, 1000, 1000]}, "no number of patients"),
        ({"n": 0, "events": 0}, "less than 1"),
        ({"arm": ["drug", "Drug", "drug", "placebo"]}, "duplicate"),
        ({"arm": ["drug", "control", "drug", "placebo"]}, "'placebo' is not.*'control', 'drug'"),
        ({"study": ["A", "A", "C", "C"]}, "study 'B'.*not in the arms table"),
        ({"extra_follow_up": 31}, "longer than the curve"),
        ({"extra_follow_up": 1, "endpoint": "Overall survival"}, "overall survival"),
        ({"extra_follow_up": 1, "endpoint": "OS (primary)"}, "overall survival"),
        ({"duration": 12}, "both a curve and a fixed duration"),
        ({"duration": 0}, "duration is 0"),
        ({"time_unit": "cycles"}, "days, weeks, months, years"),
        ({"median_follow_up_type": "mean"}, "observed, reverse_km"),
        ({"curve_file": "a.csv"}, "curves table has this arm too"),
        ({"duration (days)": 3, "time_unit": "months"}, "disagrees with the header"),
    ],
)
def test_read_rejects_invalid_arms_column(tables, columns, message_pattern):
    with pytest.raises(DataError, match=message_pattern):
        harms.read(**tables | {"arms": tables["arms"].assign(**columns)}, time_unit="months")


@pytest.mark.parametrize(
    ("options", "message_pattern"),
    [
        ({"time_unit": None}, "time unit is not stated"),
        ({"time_unit": "cycles"}, "'days', 'weeks'"),
        ({"outcome": "stroke"}, "column named outcome"),
        ({"columns": {"events": "strokes"}}, "matches no table"),
        ({"where": {"tumour": "lung"}}, "not a column"),
        ({"arms": pd.DataFrame({"study": ["A"], "arm": ["drug"], "n": [3]})}, "no column 'events'"),
    ],
)
def test_read_rejects_invalid_option(tables, options, message_pattern):
    with pytest.raises(DataError, match=message_pattern) as exc_info:
        harms.read(**tables | {"time_unit": "months"} | options)
    assert set(options) - {"arms"} <= set(exc_info.value.faults[0].options)


@pytest.mark.parametrize(
    ("median_type", "median", "message_pattern"),
    [
        (None, 7, "ambiguous"),
        ("observed", 25, "cannot have been"),
        ("observed", 7 / 12, "same time unit"),
        ("reverse_km", 20 / 12, "same time unit"),
    ],
)
def test_read_rejects_ambiguous_or_inconsistent_median(
    tables, median_type, median, message_pattern
):
    arms = tables["arms"].assign(median_follow_up=median, median_follow_up_type=median_type)
    with pytest.raises(DataError, match=message_pattern):
        harms.read(arms, tables["curves"], time_unit="months")


@pytest.mark.parametrize("time_factor", [1 / 30.4, 1 / 12, 1 / 4.35, 4.35, 12, 30.4])
def test_read_rejects_time_unit_mismatch_between_curve_and_at_risk(tables, time_factor):
    tables["curves"]["time"] *= time_factor
    with pytest.raises(DataError, match="study 'A': In arm .*same time unit"):
        harms.read(**tables, time_unit="months")


def test_read_rejects_increasing_and_duplicate_numbers_at_risk(tables):
    tables["at_risk"].loc[2, "at_risk"] = 900
    tables["at_risk"].loc[8, "time"] = 12
    with pytest.raises(DataError, match="(?s)'drug' increases.*duplicate: arm 'placebo'"):
        harms.read(**tables, time_unit="months")


def test_error_lists_faults_of_all_three_files(tables, tmp_path):
    tables["arms"].loc[1, "events"] = -2
    tables["curves"].loc[tables["curves"]["study"] == "B", "survival"] *= -1
    tables["at_risk"].loc[0, "at_risk"] = 99.5
    for table_name, table in tables.items():
        table.to_csv(tmp_path / f"{table_name}.csv", index=False)
    with pytest.raises(DataError) as exc_info:
        harms.read(*(tmp_path / f"{table_name}.csv" for table_name in tables), time_unit="months")
    locations = {(fault.file, fault.row, fault.study) for fault in exc_info.value.faults}
    assert locations >= {("arms.csv", 3, "A"), ("curves.csv", 244, "B"), ("at_risk.csv", 2, "A")}


def test_read_rejects_duration_that_differs_between_outcomes(tables):
    arm_tables = [
        tables["arms"].assign(outcome=outcome_name, duration=len(outcome_name))
        for outcome_name in ("rash", "stroke")
    ]
    with pytest.raises(DataError, match="duration differs"):
        harms.read(pd.concat(arm_tables), time_unit="months")


def test_read_enforces_study_limit():
    arms = pd.DataFrame({"study": range(5001), "arm": "drug", "n": 9, "events": 1})
    with pytest.raises(DataError, match="limit is 5,000"):
        harms.read(arms, time_unit="months")


def test_curve_file_fault_keeps_remedy_and_options(tables, tmp_path):
    path = tmp_path / "both.csv"
    path.write_text("time,low,high\n0,1,1\n1,0.9,0.8\n2,0.7,0.6")
    with pytest.raises(DataError) as exc_info:
        harms.read(tables["arms"][:1].assign(curve_file=str(path)), time_unit="months")
    [fault] = exc_info.value.faults
    assert (fault.study, fault.options) == ("A", ("name",))
    assert "both.csv" in fault.problem
    assert "curve_name" in fault.remedy


def read_reference_arm(path, time_step, risk_counts):
    labels = {"study": "A", "arm": "radiotherapy"}
    arms = pd.DataFrame([labels | {"n": risk_counts[0], "events": 1, "curve_file": str(path)}])
    at_risk = pd.DataFrame(
        labels | {"time": time_step * np.arange(len(risk_counts)), "at_risk": risk_counts}
    )
    return harms.read(arms, at_risk=at_risk, time_unit="months")


@pytest.mark.parametrize(
    ("file_name", "time_step", "risk_counts"),
    [
        ("bonner_digitizeit.csv", 10, [213, 122, 80, 51, 30, 10]),
        ("bonner_scanit.txt", 10, [213, 122, 80, 51, 30, 10]),
        ("impower150_tcic3.csv", 4, [50, 44, 36, 34, 31, 29, 27, 25, 22, 13, 4, 2, 1, 0]),
        ("swog1801.xlsx", 6, [154, 96, 69, 46, 25, 17, 1]),
    ],
)
def test_reference_curves_agree_with_numbers_at_risk(reference, file_name, time_step, risk_counts):
    mean_follow_up = read_reference_arm(
        reference / "curves" / file_name, time_step, risk_counts
    ).follow_up()["mean_follow_up"][0]
    assert mean_follow_up == pytest.approx(
        np.trapezoid([*risk_counts, 0], dx=time_step) / risk_counts[0], rel=0.1
    )


@pytest.mark.parametrize("file_name", ["bonner_digitizeit.csv", "bonner_scanit.txt"])
def test_read_rejects_numbers_at_risk_of_other_arm(reference, file_name):
    with pytest.raises(DataError, match="'radiotherapy', 143 are at risk at time 10"):
        read_reference_arm(reference / "curves" / file_name, 10, [211, 143, 101, 66, 35, 9])
