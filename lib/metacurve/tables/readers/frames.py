"""Read Parquet files, R data files, pandas DataFrames and Arrow-compatible tables."""

import bz2
import gzip
import lzma
import warnings
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import pandas as pd
lazy import pyarrow
lazy import rdata
lazy from pyarrow import parquet

from metacurve.errors import DataError, Fault
from metacurve.tables import limits
from metacurve.tables.headers import ColumnSchema
from metacurve.tables.readers.files import InputFile, translate_read_errors
from metacurve.tables.readers.sheet import Sheet
from metacurve.tables.readers.sheet_selection import detect_sheet_index, get_sheet_index

R_SUFFIXES = (".rds", ".rda", ".rdata")
DECOMPRESSORS: Mapping[bytes, Any] = frozendict(
    {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}
)


def is_dataframe(source: object) -> bool:
    """Test whether ``source`` is a pandas DataFrame or implements the Arrow stream protocol."""
    return isinstance(source, pd.DataFrame) or hasattr(source, "__arrow_c_stream__")


def convert_to_pandas(source: Any, source_name: str) -> pd.DataFrame:
    """Convert ``source``, for which ``is_dataframe`` is True, to a pandas DataFrame.

    ``source_name`` identifies it in errors.
    """
    if isinstance(source, pd.DataFrame):
        return source
    _require_pyarrow(source_name)
    with translate_read_errors(source_name):
        arrow_table = pyarrow.table(source)
        limits.validate_shape(arrow_table.num_rows, arrow_table.num_columns, source_name)
        return arrow_table.to_pandas()


def read_parquet_file(file: InputFile) -> Sheet:
    """Read a Parquet ``file``, after validating the shape and size in its metadata."""
    _require_pyarrow(file.name)
    reader = parquet.ParquetFile(pyarrow.BufferReader(file.content))
    metadata = reader.metadata
    limits.validate_shape(metadata.num_rows, metadata.num_columns, file.name)
    row_groups = map(metadata.row_group, range(metadata.num_row_groups))
    limits.validate_file_size(sum(group.total_byte_size for group in row_groups), file.name)
    return Sheet.from_frame(file.name, reader.read(use_threads=False).to_pandas(use_threads=False))


def read_r_file(file: InputFile, schema: ColumnSchema, sheet_name: str | None) -> Sheet:
    """Read the data frame ``sheet_name`` from the R data ``file``.

    If ``sheet_name`` is ``None``, select the data frame whose column names match ``schema``.
    """
    content = file.content
    if open_compressed := DECOMPRESSORS.get(content[:2]):
        # rdata would decompress without a limit.
        content = open_compressed(file.open_stream()).read(limits.MAX_BYTES + 1)
        limits.validate_file_size(len(content), file.name)
    # rdata warns about each class that it converts as its base class, such as a tibble.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        parsed_data = rdata.parser.parse_data(content)
        r_object = rdata.conversion.convert(parsed_data, default_encoding=file.encoding)
    objects_by_name = r_object if isinstance(r_object, dict) else {"data": r_object}
    frames_by_name = {
        str(object_name): named_object
        for object_name, named_object in objects_by_name.items()
        if isinstance(named_object, pd.DataFrame)
    }
    if not frames_by_name:
        raise DataError(Fault("It has no data frame.", "Save the table as one.", file.name))
    frame_names = list(frames_by_name)
    if sheet_name and isinstance(r_object, dict):
        frame_index = get_sheet_index(sheet_name, frame_names, file.name)
    else:
        match_counts = [
            schema.find_header_row([list(frame)])[1] for frame in frames_by_name.values()
        ]
        frame_index = detect_sheet_index(match_counts, frame_names, file.name)
    return Sheet.from_frame(file.name, frames_by_name[frame_names[frame_index]])


def _require_pyarrow(source_name: str) -> None:
    if find_spec("pyarrow") is None:
        remedy = "Install it with: pip install pyarrow"
        raise DataError(Fault("Reading it needs the package pyarrow.", remedy, source_name))
