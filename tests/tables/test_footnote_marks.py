import numpy as np
import pandas as pd
import pytest

from metacurve import DataError
from metacurve.tables import read_grid, read_table
from tests.tables.helpers import ALIASES, read_rows


@pytest.mark.parametrize("mark", ["²", "¹²", "¹,³", "ᵃ", "*", " **", "†", "‡§", "⁽¹⁾"])
def test_mark_is_removed_from_number(write_file, mark):
    assert read_rows(write_file(f"study;dose;n\nA;2,5{mark};40{mark}\n")) == [("A", 2.5, 40)]


@pytest.mark.parametrize("cell", ["10³", "5×10⁻²", "²40", "4²0", "40₂", "40①", "40a"])
def test_power_or_misplaced_mark_is_rejected(write_file, cell):
    with pytest.raises(DataError, match="not a number"):
        read_rows(write_file(f"study,dose,n\nA,1,{cell}\n"))


def test_label_loses_mark_only_if_it_also_occurs_without_one():
    study_labels = ["Lee", "Lee†", "Kim¹", "Kim²", "CD4", "CD4⁺", "2003¹"]
    parsed_labels = read_table(pd.DataFrame({"study": study_labels}), ALIASES).parse_labels("study")
    assert list(parsed_labels) == ["Lee", "Lee", *study_labels[2:]]


def test_grid_does_not_read_mark_as_digit(write_file):
    np.testing.assert_equal(read_grid(write_file("0,50\n6,40²\n")).numbers[1], [6, np.nan])
