import pandas as pd

from metacurve.tables import read_table
from tests.tables.helpers import ALIASES, read_rows


def test_labels_that_differ_in_case_are_merged_with_note():
    table = read_table(pd.DataFrame({"study": ["ER+", "er+ ", "ER+", "ER-", "Na", "NA"]}), ALIASES)
    labels = table.parse_labels("study", required=False)
    assert labels.value_counts().to_dict() == {"ER+": 3, "ER-": 1, "Na": 1}
    assert table.notes[0].code == "merged_labels"
    assert "'ER+' and 'er+'" in table.notes[0].text


def test_column_decimal_mark_overrides_file_decimal_mark(write_file):
    content = 'study,dose,n,age\nA,"2,5",7,40.5\nB,"1,250",8,41.5\n'
    assert read_rows(write_file(content)) == [("A", 2.5, 7), ("B", 1.25, 8)]


def test_fault_in_many_rows_is_stated_once_with_its_rows(write_file):
    table = read_table(write_file("study,dose,n\nA,1,2\n" + "B,1,\n" * 40), ALIASES)
    table.parse_numbers("n")
    (fault,) = table.faults
    assert fault.row == 3
    assert fault.problem == "n is missing. 39 more rows have such a fault: 4–42."


def test_date_in_column_of_numbers_is_named_as_cause():
    table = read_table(pd.DataFrame({"n": [4, pd.Timestamp("2020-03-12")]}), ALIASES)
    table.parse_numbers("n")
    assert "is a date" in table.faults[0].problem
