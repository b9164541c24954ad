"""Read Excel 97–2003 workbooks with xlrd."""

import io
from functools import partial
from itertools import pairwise
from typing import Any

lazy import xlrd

from metacurve.tables.footnote_marks import convert_to_superscript
from metacurve.tables.readers.files import InputFile
from metacurve.tables.readers.worksheet import MergedRange, SheetEntry, Worksheet

SUPERSCRIPT_ESCAPEMENT = 1


def list_sheets(file: InputFile) -> list[SheetEntry]:
    """List the visible and hidden sheets of the Excel 97–2003 workbook ``file``."""
    workbook = xlrd.open_workbook(
        file_contents=file.content, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )
    return [
        SheetEntry(sheet.name, bool(sheet.visibility), partial(_load_sheet, sheet))
        for sheet in workbook.sheets()
    ]


def _load_sheet(sheet: Any, worksheet: Worksheet, max_rows: int) -> None:
    for row_index in range(sheet.nrows):
        cells = (
            _read_cell(sheet, row_index, column_index)
            for column_index in range(sheet.row_len(row_index))
        )
        is_hidden = row_index in sheet.rowinfo_map and sheet.rowinfo_map[row_index].hidden
        worksheet.add_row(row_index + 1, cells, is_hidden=is_hidden)
        if len(worksheet.rows) >= max_rows:
            return
    worksheet.hidden_column_indices = {
        column_index for column_index, column in sheet.colinfo_map.items() if column.hidden
    }
    worksheet.merged_ranges = [
        MergedRange(range(row_start + 1, row_stop + 1), range(column_start, column_stop))
        for row_start, row_stop, column_start, column_stop in sheet.merged_cells
    ]


def _read_cell(sheet: Any, row_index: int, column_index: int) -> object:
    cell, workbook = sheet.cell(row_index, column_index), sheet.book
    if cell.ctype == xlrd.XL_CELL_DATE:
        return xlrd.xldate_as_datetime(cell.value, workbook.datemode)
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return xlrd.error_text_from_code[cell.value]
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return bool(cell.value)
    if rich_text_runs := sheet.rich_text_runlist_map.get((row_index, column_index)):
        return cell.value[: rich_text_runs[0][0]] + "".join(
            convert_to_superscript(cell.value[start:stop])
            if workbook.font_list[font_index].escapement == SUPERSCRIPT_ESCAPEMENT
            else cell.value[start:stop]
            for (start, font_index), (stop, _) in pairwise([*rich_text_runs, (None, None)])
        )
    return cell.value
