import pytest

from metacurve import DataError
from tests.tables.helpers import VALID_CSV, read_rows


@pytest.mark.parametrize(
    ("content", "file_name", "message_pattern"),
    [
        ("", "a.csv", "empty"),
        ("\n \n", "a.csv", "empty"),
        ("study,dose,n\n", "a.csv", "no rows"),
        ("study;dose;n\nA;2;1.200\n", "a.csv", "row 2, study 'A': n is '1.200'.*thousands"),
        ("study,dose,n,N\nA,2,3,4\n", "a.csv", "More than one column could be n"),
        ("study,dose\nA,2\n", "a.csv", "no column 'n'"),
        ('study,dose,n,remark\nA,1,2,"see\nB,1,2,\n', "a.csv", "row 2: A quotation mark"),
        (VALID_CSV, "a.xlsx", "could not be read"),
        (VALID_CSV, "a.dta", "could not be read"),
        (VALID_CSV, "a.xlsb", "Save the table as xlsx"),
    ],
)
def test_invalid_file_raises_data_error_with_cause(write_file, content, file_name, message_pattern):
    with pytest.raises(DataError, match=message_pattern):
        read_rows(write_file(content, file_name))


def test_where_matches_text_and_numbers_and_rejects_unknown_value(write_file):
    path = write_file(VALID_CSV)
    assert read_rows(path, where={"Dose": "10.0"}) == read_rows(path, where={"study": "lee 2003"})
    assert len(read_rows(path, where={"n": [85, 1200]})) == 2
    with pytest.raises(DataError, match="no row has that value.*'Lee 2003'"):
        read_rows(path, where={"study": ["Lee 2003", "Muller"]})


def test_error_omits_directories(tmp_path):
    with pytest.raises(DataError) as exception_info:
        read_rows(tmp_path / "absent.csv")
    assert str(exception_info.value) == "absent.csv: There is no such file. Check the path."
