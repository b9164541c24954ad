"""Read Stata, SPSS and SAS data files."""

from dataclasses import replace

lazy import pyreadstat

from metacurve.tables import limits
from metacurve.tables.column import Column
from metacurve.tables.readers.files import InputFile
from metacurve.tables.readers.sheet import Sheet
from metacurve.tables.values import format_cell

READER_NAMES = frozendict(
    {
        ".dta": "read_dta",
        ".sav": "read_sav",
        ".zsav": "read_sav",
        ".por": "read_por",
        ".sas7bdat": "read_sas7bdat",
        ".xpt": "read_xport",
    }
)
"""The pyreadstat function for each file suffix."""


def read_statistical_file(file: InputFile) -> Sheet:
    """Read the table and value labels of a Stata, SPSS or SAS ``file``.

    pyreadstat converts declared missing-value codes to NaN.
    """
    read_file = getattr(pyreadstat, READER_NAMES[file.suffix])
    encoding_options = {"encoding": file.encoding} if file.encoding else {}
    _, metadata = read_file(file.open_stream(), metadataonly=True, **encoding_options)
    limits.validate_shape(metadata.number_rows or 0, metadata.number_columns, file.name)
    frame, metadata = read_file(
        file.open_stream(), row_limit=limits.MAX_ROWS + 1, **encoding_options
    )
    dtypes = {
        variable_name: "float32"
        for variable_name, variable_type in metadata.readstat_variable_types.items()
        if variable_type == "float"
        and frame[variable_name].dtype == float  # A date is stored as a float too.
    }
    sheet = Sheet.from_frame(file.name, frame.astype(dtypes))
    columns = [
        _attach_value_labels(column, metadata.variable_value_labels.get(variable_name, {}))
        for column, variable_name in zip(sheet.columns, frame.columns, strict=True)
    ]
    return replace(sheet, columns=columns)


def _attach_value_labels(column: Column, value_labels: dict[object, str]) -> Column:
    """Attach ``value_labels`` to ``column``, and make it categorical if they cover every value."""
    if value_labels and all(value in value_labels for value in column.factorization.uniques[:-1]):
        column = replace(column, level_order=tuple(map(format_cell, value_labels.values())))
    return replace(column, value_labels=value_labels)
