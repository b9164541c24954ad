import pytest

from metacurve import DataError
from metacurve.tables import list_sheet_names
from tests.tables.helpers import read_rows


def test_sheet_is_detected_or_selected_by_name(write_workbook):
    rows = [[], [None, "study", "dose", "n"], [None, "A", 2.5, "40"], [None, 2003, 1, "#DIV/0!"]]
    path = write_workbook(notes=[["Read me"]], first=rows[:3])
    assert list_sheet_names(path) == ["notes", "first"]
    assert read_rows(path) == [("A", 2.5, 40)]
    path = write_workbook(first=rows[:3], second=rows)
    with pytest.raises(DataError, match="sheet="):
        read_rows(path)
    with pytest.raises(DataError, match="sheet 'second', row 4, study '2003': n is '#DIV/0!'"):
        read_rows(path, sheet="Second")


def test_vertically_merged_header_is_matched(write_workbook):
    rows = [["Study", "Results"], [None, "Dose", "N"], ["A", 1, 2]]
    assert read_rows(write_workbook(data=rows)) == [("A", 1, 2)]
