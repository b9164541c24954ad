"""A reversed subgroup raises the same error as a dataset of only that subgroup's rows."""

import pandas as pd
import pytest

from metacurve import DataError, accuracy


def build_reversed_tables(covariate_name):
    rows = pd.DataFrame(
        [["A", 21, 9, 4, 51], ["B", 33, 5, 7, 45]], columns=["study", "tp", "fp", "fn", "tn"]
    )
    reversed_rows = rows.rename(columns={"tp": "fn", "fn": "tp", "fp": "tn", "tn": "fp"})
    return pd.concat(
        [rows.assign(**{covariate_name: "x"}), reversed_rows.assign(**{covariate_name: "y"})]
    )


def assert_same_error(rows, covariate_name, level):
    with pytest.raises(DataError) as subgroup_error:
        accuracy.read(rows, where={covariate_name: level})
    with pytest.raises(DataError, match=f"where {covariate_name} is '{level}'") as stratified_error:
        accuracy.fit_bivariate(accuracy.read(rows), covariates=covariate_name)
    [expected], [actual] = subgroup_error.value.faults, stratified_error.value.faults
    assert (actual.remedy, actual.options) == (expected.remedy, expected.options)


@pytest.mark.parametrize("covariate_name", ["setting", "test"])
def test_reversed_subgroup_of_tables_is_rejected(covariate_name):
    assert_same_error(build_reversed_tables(covariate_name), covariate_name, "y")


def test_reversed_subgroup_of_patients_is_rejected(patients):
    rows = patients.reset_index(drop=True).assign(ward=lambda rows: rows.index % 3 // 2)
    assert_same_error(rows.assign(disease=rows.disease ^ rows.ward), "ward", 1)
