import numpy as np
import pandas as pd
import pyreadstat
import pytest

from metacurve import DataError, accuracy, datasets
from tests.accuracy.data.helpers import (
    TABLE_COLUMNS,
    assert_tables_equal,
    build_patients,
    build_tables,
    build_tables_with_total,
    replace_first_cell,
)


def test_three_layouts_give_identical_tables(patients):
    data = accuracy.read(patients)
    frequencies = patients.groupby(["study", "score", "disease"]).size()
    counts_by_score = frequencies.unstack(fill_value=0).set_axis(["healthy", "diseased"], axis=1)
    frames = [frequencies.rename("count").reset_index(), counts_by_score, data.table()]
    for frame, layout in zip(frames, ["patients", "scores", "2x2"], strict=True):
        assert accuracy.read(frame).layout == layout
        assert_tables_equal(accuracy.read(frame.sample(frac=1, random_state=1)), data)


@pytest.mark.parametrize(
    "headers",
    [
        ["tpos", "fpos", "fneg", "tneg"],
        ["true_pos", "false_pos", "false_neg", "true_neg"],
        ["True positive", "False positive", "False negative", "True negative"],
        ["True positives", "False positives", "False negatives", "True negatives"],
    ],
)
def test_each_header_alias_maps_to_its_cell(headers):
    rows = [[20, 7, 3, 40], [31, 9, 5, 55]]
    table = accuracy.read(pd.DataFrame(rows, columns=headers).assign(study=["A", "B"])).table()
    assert table[["tp", "fp", "fn", "tn"]].to_numpy().tolist() == rows


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (("No", "YES"), {}),
        ((False, True), {}),
        (("-", "+"), {}),
        (("no depression", "depression"), {}),
        ((2, 1), {"diseased": 1}),
        (("well", "ill"), {"diseased": "Ill"}),
    ],
)
def test_disease_codings_give_identical_tables(patients, labels, options):
    recoded_patients = patients.assign(disease=[labels[status] for status in patients.disease])
    assert_tables_equal(accuracy.read(recoded_patients, **options), accuracy.read(patients))


def test_sampling_weights_are_rescaled_to_group_sizes():
    rows = pd.DataFrame(
        {"study": "A", "score": [0, 1, 1, 0, 1], "disease": [1, 1, 1, 0, 0], "w": [4, 1, 1, 9, 1]}
    )
    data = accuracy.read(rows, columns={"sampling_weight": "w"})
    assert data.weighted
    np.testing.assert_allclose(data.table()[TABLE_COLUMNS[2:]], [[1, 0.2, 2, 1.8]])


@pytest.mark.parametrize("suffix", ["sav", "dta", "xpt"])
def test_statistical_files_apply_value_labels_and_missing_codes(patients, tmp_path, suffix):
    coded_patients = patients[["study", "score", "disease", "age"]].astype({"score": object})
    first_index, path = patients.index[0], str(tmp_path / f"patients.{suffix}")
    if suffix == "xpt":
        coded_patients.loc[first_index, "score"] = np.nan
        pyreadstat.write_xport(coded_patients.astype({"score": float}), path)
    else:
        study_by_code = dict(enumerate(patients.study.unique(), 1))
        coded_patients = coded_patients.assign(
            study=pd.factorize(coded_patients.study)[0] + 1, disease=2 - coded_patients.disease
        )
        value_labels = {
            "study": study_by_code,
            "disease": {1: "Yes", 2: "No"},
            "age": {18: "18 or under"},
        }
        coded_patients.loc[first_index, "score"] = 999 if suffix == "sav" else "a"
        if suffix == "sav":
            missing_options = {"missing_ranges": {"score": [999]}}
        else:
            missing_options = {"missing_user_values": {"score": ["a"]}}
        getattr(pyreadstat, f"write_{suffix}")(
            coded_patients, path, variable_value_labels=value_labels, **missing_options
        )
    data = accuracy.read(path)
    assert_tables_equal(data, accuracy.read(patients.drop(first_index)))
    assert data.note_codes[0] == "incomplete_rows"
    assert " 1 of " in data.notes[0]
    assert data.counts("age").design.terms == ("age",)


@pytest.mark.parametrize(
    ("label", "total_multiplier"), [("Total (3 studies)", 1), ("Gesamt", 1), ("Mean", 1 / 3)]
)
def test_total_or_mean_row_is_skipped(label, total_multiplier):
    data = accuracy.read(build_tables_with_total(label, total_multiplier))
    assert data.studies == ("A", "B", "C")
    assert data.note_codes[0] in ("skipped_totals", "skipped_averages")
    assert data.notes[0].endswith("not data: row 4.")


def test_encoding_and_hidden_rows_are_passed_to_the_reader(tmp_path):
    rows = build_tables().replace({"study": {"A": "Ёж"}})
    rows.to_csv(tmp_path / "data.csv", index=False, encoding="koi8_r")
    assert accuracy.read(tmp_path / "data.csv", encoding="koi8_r").studies == ("B", "Ёж")
    with pd.ExcelWriter(tmp_path / "data.xlsx", engine="openpyxl") as writer:
        rows.to_excel(writer, index=False)
        writer.book.active.row_dimensions[4].hidden = True
    assert accuracy.read(tmp_path / "data.xlsx", hidden_rows="exclude").studies == ("Ёж",)


def test_identical_labels_with_different_years_are_separate_studies():
    assert accuracy.read(build_tables().assign(year=[2001, 2005, 2001])).studies == (
        "A 2001",
        "A 2005",
        "B",
    )
    assert accuracy.read(build_tables().assign(year=[2001, None, 2001])).studies == ("A", "B")
    rows_with_recruitment_year = build_patients(year=lambda rows: 2000 + rows.index % 3)
    assert (
        accuracy.read(rows_with_recruitment_year).studies == accuracy.read(build_patients()).studies
    )


def test_empty_missing_list_retains_999_as_score():
    table = accuracy.read(replace_first_cell("score", 999), missing=[], thresholds=999).table()
    assert (table.tp + table.fp).sum() == 1


def test_frequency_table_excludes_declared_missing_score():
    rows = pd.read_csv(datasets.path("cage_like.csv"))
    rows_with_missing_code = pd.concat([rows, rows.iloc[:1].assign(score=99)])
    with pytest.raises(DataError, match="code for missing"):
        accuracy.read(rows_with_missing_code)
    data = accuracy.read(rows_with_missing_code, missing=99)
    assert data.table().equals(accuracy.read(rows).table())
    assert data.note_codes[0] == "incomplete_rows"
    assert "1 of 51 rows" in data.notes[0]


def test_threshold_with_inequality_sign_matching_positive_is_parsed():
    assert accuracy.read(build_tables((0, {"threshold": "≥ 1"}))).thresholds.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("file_name", "options", "study_count", "threshold_count"),
    [
        ("anticcp.csv", {}, 37, 1),
        ("ascus.csv", {"where": {"test": "HC2"}}, 10, 1),
        ("auditc.csv", {}, 14, 1),
        ("catheter.txt", {"rows_are_studies": True}, 33, 1),
        ("dementia.csv", {}, 14, 1),
        ("feno.csv", {}, 29, 53),
        ("hba1c.csv", {}, 38, 26),
        ("iqcode.csv", {}, 13, 4),
        ("phq9_patients_synthetic.csv", {"columns": {"sampling_weight": "weight"}}, 13, 27),
        ("phq9_published.csv", {}, 45, 27),
        ("schuetz.csv", {"where": {"test": "CT"}}, 89, 1),
        ("telomerase.csv", {}, 10, 1),
    ],
)
def test_reference_files_have_expected_shape(
    reference, file_name, options, study_count, threshold_count
):
    path = reference / "accuracy" / file_name
    assert accuracy.read(path, **options).counts().totals.shape == (
        study_count,
        1,
        2,
        threshold_count,
    )
    if options:
        with pytest.raises(DataError, match=f"{next(iter(options))}="):
            accuracy.read(path).counts()
