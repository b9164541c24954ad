"""Read files and DataFrames as tables, for the ``accuracy`` and ``harms`` packages."""

from metacurve.options import HiddenRows
from metacurve.tables.headers import STUDY_ALIASES
from metacurve.tables.options import Source
from metacurve.tables.readers.grid import Grid, read_grid
from metacurve.tables.readers.workbook import list_sheet_names
from metacurve.tables.reading import read_table
from metacurve.tables.table import Table
from metacurve.tables.values import normalize_name

__all__ = [
    "STUDY_ALIASES",
    "Grid",
    "HiddenRows",
    "Source",
    "Table",
    "list_sheet_names",
    "normalize_name",
    "read_grid",
    "read_table",
]
