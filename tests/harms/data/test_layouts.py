"""Equivalent layouts of the same trials give the same follow-up."""

import math

import numpy as np
import pandas as pd
import pytest

from metacurve import DataError, harms
from metacurve.notes import Severity


def read_tables(tables, time_unit="months", **overrides):
    return harms.read(**tables | overrides, time_unit=time_unit)


def assert_same_follow_up(data, tables):
    pd.testing.assert_frame_equal(data.follow_up(), read_tables(tables).follow_up())


def get_note(data, code):
    [note] = [note for note in data.structured_notes if note.code == code]
    return note


def test_numbers_at_risk_determine_censoring_rate_and_mean(tables):
    data = read_tables(tables)
    table = data.follow_up()
    assert list(table) == ["study", "arm", "mean_follow_up", "censoring_rate", "source"]
    assert list(table["censoring_rate"]) == pytest.approx([0.02] * 4, abs=2e-4)
    total_hazard_rates = np.array([0.05, 0.1, 0.06, 0.08]) + 0.02
    assert list(table["mean_follow_up"]) == pytest.approx(
        -np.expm1(-30 * total_hazard_rates) / total_hazard_rates, rel=0.015
    )
    assert data.notes == ()


def test_read_is_invariant_to_row_order_case_and_percentages(tables):
    shuffled_tables = {
        table_name: table.sample(frac=1, random_state=0) for table_name, table in tables.items()
    }
    shuffled_tables["curves"]["arm"] = shuffled_tables["curves"]["arm"].str.upper()
    shuffled_tables["curves"]["survival"] *= 100
    data = read_tables(shuffled_tables)
    assert_same_follow_up(data, tables)
    assert get_note(data, "curve_in_percent").subjects == ("A", "B")


def test_read_finds_three_tables_in_one_workbook(tables, tmp_path):
    with pd.ExcelWriter(tmp_path / "review.xlsx") as workbook:
        for table_name, sheet_name in [
            ("curves", "Curves"),
            ("arms", "Arms"),
            ("at_risk", "At risk"),
        ]:
            tables[table_name].to_excel(workbook, sheet_name=sheet_name, index=False)
    assert_same_follow_up(harms.read(tmp_path / "review.xlsx", time_unit="months"), tables)


def test_curve_file_is_relative_to_arms_table(tables, tmp_path):
    (tmp_path / "raw").mkdir()
    curves = [
        curve[["time", "survival"]] for _, curve in tables["curves"].groupby(["study", "arm"])
    ]
    curves[0].to_csv(tmp_path / "raw/a1.csv", header=False, index=False)
    columns_in_years = {"Time (years)": curves[1]["time"] / 12, "S": curves[1]["survival"]}
    pd.DataFrame(columns_in_years).to_csv(tmp_path / "raw/a2.csv", index=False)
    two_curve_csv = pd.DataFrame(np.hstack(curves[2:]), columns=list("XYXY")).to_csv(index=False)
    (tmp_path / "b.csv").write_text(f"drug,,Dataset 2,\n{two_curve_csv}")
    tables["arms"].assign(
        curve_file=["raw/a1.csv", "raw\\a2.csv", "b.csv", "b.csv"],
        curve_name=[None, None, None, "Dataset 2"],
    ).to_csv(tmp_path / "arms.csv", index=False)
    assert_same_follow_up(read_tables(tables, arms=tmp_path / "arms.csv", curves=None), tables)


def test_read_converts_time_units_per_study(tables):
    mixed_unit_tables = {table_name: table.copy() for table_name, table in tables.items()}
    mixed_unit_tables["arms"]["time_unit"] = ["Months", None, "yr", "yr"]
    for table_name in ("curves", "at_risk"):
        mixed_unit_tables[table_name]["time"] /= np.where(
            mixed_unit_tables[table_name]["study"] == "B", 12, 1
        )
    data = read_tables(mixed_unit_tables)
    assert_same_follow_up(data, tables)
    note = get_note(data, "time_unit_converted")
    assert note.subjects == ("B",)
    assert note.text.index("years") < note.text.index("months")
    assert read_tables(mixed_unit_tables, time_unit=None).time_unit == "years"


def test_read_takes_time_unit_from_table_or_header(tables):
    curves_in_years = tables["curves"].assign(time=tables["curves"]["time"] / 12)
    assert_same_follow_up(
        read_tables(tables, curves=curves_in_years.assign(time_unit="years")), tables
    )
    assert_same_follow_up(
        read_tables(tables, curves=curves_in_years.rename(columns={"time": "Time (years)"})), tables
    )
    data_from_days = read_tables(
        tables, arms=tables["arms"].assign(**{"Extra follow-up (days)": 365.25 / 12})
    )
    assert_same_follow_up(
        data_from_days, tables | {"arms": tables["arms"].assign(extra_follow_up=1)}
    )


def test_columns_and_where_apply_to_all_tables(tables):
    renamed_tables = {
        table_name: table.rename(columns={"study": "Paper"}) for table_name, table in tables.items()
    }
    renamed_tables["arms"] = renamed_tables["arms"].rename(columns={"events": "strokes"})
    renamed_tables["arms"]["tumour"] = ["lung", "lung", "breast", "breast"]
    columns = {"study": "Paper", "events": "strokes"}
    data = read_tables(renamed_tables, columns=columns, where={"tumour": "lung"})
    pd.testing.assert_frame_equal(
        data.follow_up(), read_tables(tables).subset(studies=["A"]).follow_up()
    )
    assert "single_study" in data.note_codes
    assert data.covariates == ("tumour",)


def test_efficacy_size_can_differ_from_safety_size(tables):
    at_risk_after_start = tables["at_risk"].query("time > 0")
    smaller_arms = tables["arms"].assign(n=950)
    assert_same_follow_up(read_tables(tables, arms=smaller_arms), tables)
    assert_same_follow_up(
        read_tables(tables, arms=smaller_arms.assign(n_efficacy=1000), at_risk=at_risk_after_start),
        tables,
    )
    assert (
        "efficacy_size_assumed"
        in read_tables(tables, arms=smaller_arms, at_risk=at_risk_after_start).note_codes
    )


def test_read_accepts_percent_sign_in_survival(tables):
    percentages = tables["curves"]["survival"].map("{:.9%}".format)
    assert_same_follow_up(
        read_tables(tables, curves=tables["curves"].assign(survival=percentages)), tables
    )


@pytest.mark.parametrize(("median", "expects_warning"), [(3, True), (20, False), (87, True)])
def test_read_warns_of_implausible_median(tables, median, expects_warning):
    arms = tables["arms"].assign(median_follow_up=median, median_follow_up_type="reverse_km")
    data = read_tables(tables, arms=arms, at_risk=None)
    assert ("implausible_median_follow_up" in data.note_codes) == expects_warning


def test_observed_median_is_median_of_pooled_follow_up(tables):
    arms = tables["arms"].assign(median_follow_up=7, median_follow_up_type="observed")
    data = read_tables(tables, arms=arms, at_risk=None)
    drug_follow_up, placebo_follow_up = data.arms()["follow_up"][:2]
    assert (drug_follow_up.at_risk(7) + placebo_follow_up.at_risk(7)) / 2 == pytest.approx(0.5)
    assert "censoring_from_median" in data.note_codes


def test_survival_below_half_at_observed_median_implies_no_censoring(tables):
    arms = tables["arms"].assign(median_follow_up=10.5, median_follow_up_type="observed")
    assert (
        list(read_tables(tables, arms=arms, at_risk=None).follow_up()["censoring_rate"]) == [0] * 4
    )


@pytest.mark.parametrize("median", [14, 20, 45])
def test_reverse_median_is_median_of_censoring(tables, median):
    data = read_tables(tables, arms=tables["arms"].assign(median_follow_up=median), at_risk=None)
    censoring = data.arms()["follow_up"][0].censoring
    assert censoring.compute_survival(median) == pytest.approx(0.5)
    assert censoring.rate == pytest.approx(math.log(2) / median)
    assert censoring.compute_survival(29.9) > 0
    assert "reverse_median_assumed" in data.note_codes


def test_trial_without_follow_up_retains_counts(tables):
    data = read_tables(tables, at_risk=tables["at_risk"].query("study == 'A' or arm == 'drug'"))
    assert list(data.follow_up()["study"]) == ["A", "A"]
    assert list(data.arms()["events"]) == [12] * 4
    assert list(data.arms()["follow_up"][2:]) == [None, None]
    note = get_note(data, "follow_up_unknown")
    assert (note.severity, note.subjects) == (Severity.WARNING, ("B",))
    assert "follow_up_unknown" not in data.subset(studies=["A"]).note_codes


def test_multiple_outcomes_require_selection_and_blank_events_are_nan(tables):
    stroke_arms = tables["arms"].assign(outcome="stroke", events=[3, None, 0, 1])
    two_outcome_arms = pd.concat([stroke_arms, tables["arms"].assign(outcome="rash")[1:]])
    data = read_tables(tables, arms=two_outcome_arms)
    with pytest.raises(DataError, match="'rash', 'stroke'.*outcome="):
        data.arms()
    np.testing.assert_array_equal(data.arms("Stroke")["events"], [3, np.nan, 0, 1])
    np.testing.assert_array_equal(data.arms("rash")["events"], [np.nan, 12, 12, 12])
    [note] = data.select_notes("stroke")
    assert (note.code, note.subjects) == ("events_unreported", ("A (placebo)",))
    assert data.notes_for("stroke") == (str(note),)
    assert "events: rash" in repr(data)
    stroke_data = read_tables(tables, arms=two_outcome_arms, outcome="stroke")
    assert (stroke_data.arms()["events"][0], stroke_data.arms("rash")["events"][1]) == (3, 12)


def test_read_accepts_shared_treatment_and_fixed_durations():
    arms = pd.DataFrame({"arm": ["low", "high", "placebo"], "treatment": ["drug", "drug", None]})
    data = harms.read(arms.assign(study=1, n=50, events=2, duration=26), time_unit="weeks")
    assert data.treatments == ("drug", "placebo")
    assert all(follow_up.is_fixed and follow_up.end == 26 for follow_up in data.arms()["follow_up"])


def test_arms_returns_copy(tables):
    data = read_tables(tables, arms=tables["arms"].assign(source="registry"))
    arms = data.arms()
    arms.loc[0, "events"] = 99
    assert data.arms()["events"][0] == 12
    assert (arms["source"][0], arms["source_column"][0]) == ("numbers at risk", "registry")


def test_read_accepts_unmodified_rosiglitazone_file(reference):
    data = harms.read(reference / "harms/rosiglitazone.csv")
    assert (len(data.studies), data.time_unit, data.notes) == (42, "weeks", ())
    assert data.arms().groupby("treatment")["events"].sum().tolist() == [72, 86]


def test_treatment_spelling_is_unified_with_arm_names():
    arms = pd.DataFrame(
        {"study": [1, 1, 2], "arm": ["low", "high", "Drug"], "treatment": ["drug", "drug", None]}
    )
    data = harms.read(arms.assign(n=50, events=2), time_unit="weeks")
    assert data.treatments == ("drug",)
    assert "'drug' and 'Drug'" in get_note(data, "treatment_names_merged").text


def test_observed_median_weights_arms_by_size(tables):
    arms = tables["arms"].assign(
        n=[900, 100] * 2, median_follow_up=7, median_follow_up_type="observed"
    )
    drug_follow_up, placebo_follow_up = read_tables(tables, arms=arms, at_risk=None).arms()[
        "follow_up"
    ][:2]
    assert 0.9 * drug_follow_up.at_risk(7) + 0.1 * placebo_follow_up.at_risk(7) == pytest.approx(
        0.5
    )


def test_patient_count_is_stored_per_outcome(tables):
    stroke_arms = tables["arms"].assign(outcome="stroke", n=[900, 950, 1000, 980])
    data = read_tables(tables, arms=pd.concat([stroke_arms, tables["arms"].assign(outcome="rash")]))
    assert list(data.arms("stroke")["n"]) == [900, 950, 1000, 980]
    assert list(data.arms("rash")["n"]) == [1000] * 4


def test_blank_extra_follow_up_is_copied_within_trial(tables):
    data = read_tables(tables, arms=tables["arms"].assign(extra_follow_up=[1, None, None, 3]))
    assert_same_follow_up(
        data, tables | {"arms": tables["arms"].assign(extra_follow_up=[1, 1, 3, 3])}
    )
    note = get_note(data, "trial_value_copied")
    assert "extra_follow_up" in note.text
    assert note.subjects == ("A", "B")
