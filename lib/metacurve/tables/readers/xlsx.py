"""Read Office Open XML workbooks with openpyxl."""

import io
import re
import warnings
import zipfile
from functools import partial
from typing import Any

lazy import openpyxl
lazy from openpyxl.cell.rich_text import CellRichText
lazy from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser

from metacurve.tables import limits
from metacurve.tables.footnote_marks import convert_to_superscript
from metacurve.tables.readers.files import InputFile
from metacurve.tables.readers.worksheet import UNSAVED_FORMULA, MergedRange, SheetEntry, Worksheet

STRICT_NAMESPACE = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")
TRANSITIONAL_NAMESPACE = rb"http://schemas.openxmlformats.org/\1/2006/"
TRUE_VALUES = ("1", "true")


def list_sheets(file: InputFile) -> list[SheetEntry]:
    """List the visible and hidden sheets of ``file``, a Transitional or Strict OOXML workbook."""
    with file.open_archive() as archive:
        workbook_xml = b"".join(
            archive.read(member_name)
            for member_name in archive.namelist()
            if member_name.endswith("workbook.xml")
        )
        strict_match = STRICT_NAMESPACE.search(workbook_xml)
        stream = _convert_to_transitional(archive) if strict_match else file.open_stream()
    # openpyxl warns about unsupported styles and extensions, which do not affect the values.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True, rich_text=True)
    is_uncalculated = re.search(rb'fullCalcOnLoad="(1|true)"', workbook_xml) is not None
    return [
        SheetEntry(
            sheet.title,
            sheet.sheet_state != "visible",
            partial(_load_sheet, sheet, is_uncalculated),
        )
        for sheet in workbook.worksheets
    ]


def _convert_to_transitional(archive: zipfile.ZipFile) -> io.BytesIO:
    """Copy ``archive`` with Transitional namespaces, as openpyxl finds no sheets in Strict ones."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as output_archive:
        for member_name in archive.namelist():
            output_archive.writestr(
                member_name, STRICT_NAMESPACE.sub(TRANSITIONAL_NAMESPACE, archive.read(member_name))
            )
    return stream


def _load_sheet(sheet: Any, is_uncalculated: bool, worksheet: Worksheet, max_rows: int) -> None:
    # openpyxl's public streaming interface omits hidden rows and merged cells, and its other
    # interface holds every cell of every sheet in memory. Their shared parser does neither.
    class Parser(WorkSheetParser):
        def parse_cell(self, element: Any) -> dict[str, Any]:
            cell = super().parse_cell(element)
            if element.find(FORMULA_TAG) is not None:
                # XlsxWriter saves 0 as every result, and requests a calculation on loading.
                saved_value = element.findtext(VALUE_TAG)
                is_value_absent = not saved_value and element.get("t") != "str"
                if is_value_absent or (is_uncalculated and saved_value == "0"):
                    cell["value"] = UNSAVED_FORMULA
            return cell

    workbook = sheet.parent
    with (
        sheet._get_source() as source,
        warnings.catch_warnings(action="ignore", category=UserWarning),
    ):
        parser = Parser(
            source,
            sheet._shared_strings,
            data_only=True,
            epoch=workbook.epoch,
            date_formats=workbook._date_formats,
            rich_text=True,
        )
        for row_number, cells in parser.parse():
            value_by_column = {
                cell["column"]: cell["value"] for cell in cells if cell["value"] is not None
            }
            row = (
                _flatten_rich_text(value_by_column.get(column + 1))
                for column in range(max(value_by_column, default=0))
            )
            attributes = parser.row_dimensions.pop(str(row_number), {})
            is_hidden = attributes.get("hidden") in TRUE_VALUES or attributes.get("ht") == "0"
            worksheet.add_row(row_number, row, is_hidden=is_hidden)
            if len(worksheet.rows) >= max_rows:
                return
    for column in parser.column_dimensions.values():
        if column.get("hidden") in TRUE_VALUES:
            stop = min(int(column["max"]), limits.MAX_COLUMNS)
            worksheet.hidden_column_indices.update(range(int(column["min"]) - 1, stop))
    worksheet.merged_ranges = [
        MergedRange(range(cell.min_row, cell.max_row + 1), range(cell.min_col - 1, cell.max_col))
        for cell in (parser.merged_cells.mergeCell if parser.merged_cells else ())
    ]


def _flatten_rich_text(value: object) -> object:
    if not isinstance(value, CellRichText):
        return value
    return "".join(
        convert_to_superscript(text_run.text)
        if not isinstance(text_run, str) and text_run.font.vertAlign == "superscript"
        else str(text_run)
        for text_run in value
    )
