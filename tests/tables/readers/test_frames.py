import datetime
import io
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow
import pytest
import rdata

from metacurve import DataError
from metacurve.tables import limits, list_sheet_names, read_table
from metacurve.tables.readers import frames
from tests.tables.helpers import ALIASES, VALID_CSV, read_rows

TWO_STUDY_FRAME = pd.DataFrame({"study": ["A", "B"], "dose": [5.7, 2.0], "n": [3, 4]}).astype(
    {"study": object}
)
EXPECTED_ROWS = [("A", 5.7, 3), ("B", 2, 4)]


def test_arrow_table_is_read_with_its_category_order():
    study_labels = pd.Categorical(TWO_STUDY_FRAME.study, ["B", "A"])
    arrow_table = pyarrow.table(
        TWO_STUDY_FRAME.astype({"dose": "float32"}).assign(study=study_labels)
    )
    assert read_rows(arrow_table) == EXPECTED_ROWS
    assert list(read_table(arrow_table, ALIASES).parse_labels("study").categories) == ["B", "A"]


def test_missing_pyarrow_error_names_install_command(monkeypatch):
    source = io.BytesIO(TWO_STUDY_FRAME.to_parquet())
    monkeypatch.setattr(frames, "find_spec", lambda module_name: None)
    with pytest.raises(DataError, match="pip install pyarrow"):
        read_rows(source)


def test_r_data_frame_is_detected_or_selected_by_name(tmp_path):
    path = tmp_path / "review.RData"
    rdata.write_rda(
        path, {"other": pd.DataFrame({"x": [1]}), "seed": 1.0, "first": TWO_STUDY_FRAME}
    )
    assert read_rows(path) == EXPECTED_ROWS
    rdata.write_rda(path, {"first": TWO_STUDY_FRAME, "second": TWO_STUDY_FRAME.assign(n=9)})
    with pytest.raises(DataError, match="sheet="):
        read_rows(path)
    assert read_rows(path, sheet="second")[0] == ("A", 5.7, 9)
    rdata.write_rda(path, {"seed": 1.0})
    with pytest.raises(DataError, match="no data frame"):
        read_rows(path)


@pytest.mark.parametrize("compression", ["gzip", "bzip2", "xz"])
def test_r_file_limit_applies_to_uncompressed_size(tmp_path, monkeypatch, compression):
    path = tmp_path / "data.rds"
    rdata.write_rds(path, pd.DataFrame({"n": np.zeros(20_000)}), compression=compression)
    monkeypatch.setattr(limits, "MAX_BYTES", 100_000)
    with pytest.raises(DataError, match="too large"):
        read_rows(path)


def test_stata_date_stored_as_float_is_read(tmp_path):
    stream = io.BytesIO()
    TWO_STUDY_FRAME.assign(day=np.float32(366)).to_stata(stream, write_index=False, version=118)
    prefix, _, suffix = stream.getvalue().rpartition(b"%9.0g")
    source = io.BytesIO(prefix + b"%td\0\0" + suffix)
    assert read_rows(source) == EXPECTED_ROWS
    assert read_table(source, ALIASES).columns["day"].cells[0] == datetime.date(1961, 1, 1)


def test_file_objects_can_be_read_repeatedly(write_file):
    path = write_file(VALID_CSV)
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, VALID_CSV.encode())
    os.close(write_descriptor)
    with path.open("rb") as binary_file, open(read_descriptor, "rb") as pipe:
        for source in (binary_file, pipe, io.StringIO(VALID_CSV)):
            assert list_sheet_names(source) == []
            assert read_rows(source) == read_rows(source) == read_rows(path)
        assert read_table(binary_file, ALIASES).name == "data.csv"


def test_format_libraries_are_imported_lazily():
    script = "import sys, metacurve.tables; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"chardet", "odfdo", "openpyxl", "pyreadstat", "rdata", "xlrd"} & set(module_names)
