import zipfile

import pytest

from metacurve import DataError
from metacurve.tables import limits
from tests.tables.helpers import read_rows


def test_oversized_file_is_rejected_before_reading(tmp_path):
    path = tmp_path / "huge.csv"
    with path.open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1_000_000)
    with pytest.raises(DataError, match="limit is 500 MB"):
        read_rows(path)


def test_workbook_limit_applies_to_uncompressed_size(write_workbook, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    path = write_workbook(data=[["study"]])
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", " " * 200_000)
    with pytest.raises(DataError, match="limit is"):
        read_rows(path)


@pytest.mark.parametrize("row_count", [1001, 5000])
def test_row_count_over_limit_is_rejected(write_file, monkeypatch, row_count):
    monkeypatch.setattr(limits, "MAX_ROWS", 1000)
    assert len(read_rows(write_file("study,dose,n\n" + "A,1,2\n" * 1000))) == 1000
    with pytest.raises(DataError, match="limit of 1,000 rows"):
        read_rows(write_file("study,dose,n\n" + "A,1,2\n" * row_count))
