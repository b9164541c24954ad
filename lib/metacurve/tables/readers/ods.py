"""Read OpenDocument spreadsheets with odfdo."""

import re
from functools import partial
from typing import Any

lazy import odfdo

from metacurve.tables import limits
from metacurve.tables.footnote_marks import convert_to_superscript
from metacurve.tables.readers.files import InputFile
from metacurve.tables.readers.worksheet import UNSAVED_FORMULA, MergedRange, SheetEntry, Worksheet

SUPERSCRIPT_POSITION_PATTERN = re.compile(r"super|[1-9]")
"""Matches the prefix of a ``style:text-position`` value that raises text above the baseline."""


def list_sheets(file: InputFile) -> list[SheetEntry]:
    """List the visible and hidden sheets of the OpenDocument spreadsheet ``file``."""
    file.open_archive().close()
    content: Any = odfdo.Document(file.open_stream()).content
    hidden_styles = {
        properties.parent.get_attribute("style:name")
        for properties in content.get_elements("//style:table-properties[@table:display='false']")
    }
    superscript_styles = {
        properties.parent.get_attribute("style:name")
        for properties in content.get_elements("//style:text-properties[@style:text-position]")
        if SUPERSCRIPT_POSITION_PATTERN.match(properties.get_attribute("style:text-position"))
    }
    for span in content.get_elements("//text:span"):
        if span.style in superscript_styles:
            span.text = convert_to_superscript(span.text)
    return [
        SheetEntry(table.name, table.style in hidden_styles, partial(_load_sheet, table))
        for table in content.get_elements("//office:spreadsheet/table:table")
    ]


def _load_sheet(table_element: Any, worksheet: Worksheet, max_rows: int) -> None:
    column_start = 0
    for column in table_element.get_elements(".//table:table-column"):
        column_stop = min(column_start + (column.repeated or 1), limits.MAX_COLUMNS)
        if _is_hidden(column):
            worksheet.hidden_column_indices.update(range(column_start, column_stop))
        column_start = column_stop
    row_number = 1
    for row in table_element.get_elements(".//table:table-row"):
        cells = _read_row(row, row_number, worksheet)
        repeat_count = row.repeated or 1
        if cells:
            limits.validate_shape(
                len(worksheet.rows) + repeat_count - 1, len(cells), worksheet.name
            )
            for offset in range(repeat_count):
                worksheet.add_row(row_number + offset, cells, is_hidden=_is_hidden(row))
                if len(worksheet.rows) >= max_rows:
                    return
        row_number += repeat_count


def _is_hidden(row_or_column: Any) -> bool:
    return row_or_column.get_attribute("table:visibility") in ("collapse", "filter")


def _read_row(row: Any, row_number: int, worksheet: Worksheet) -> list[object]:
    """Return the cell values of the XML element ``row``, with repeated cells expanded.

    Merged ranges that start in this row, at ``row_number``, are added to ``worksheet``.
    """
    cells: list[object] = []
    column_start = 0
    for cell in row.children:
        column_stop = column_start + (
            cell.get_attribute_integer("table:number-columns-repeated") or 1
        )
        if cell.tag == "table:table-cell" and (value := _read_cell(cell)) != "":
            limits.validate_shape(1, column_stop, worksheet.name)
            cells += [None] * (column_start - len(cells)) + [value] * (column_stop - column_start)
            row_span = cell.get_attribute_integer("table:number-rows-spanned") or 1
            column_span = cell.get_attribute_integer("table:number-columns-spanned") or 1
            if row_span * column_span > 1:
                row_numbers, column_indices = (
                    range(row_number, row_number + row_span),
                    range(column_start, column_start + column_span),
                )
                worksheet.merged_ranges.append(MergedRange(row_numbers, column_indices))
        column_start = column_stop
    return cells


def _read_cell(cell: Any) -> object:
    value_type = cell.type
    if value_type in ("float", "percentage", "currency"):
        return float(cell.get_attribute("office:value"))
    if value_type in ("date", "boolean"):
        return cell.value
    # The other children of a cell are comments and drawings.
    paragraphs = [child.inner_text for child in cell.children if child.tag == "text:p"]
    if cell.formula and value_type is None and not paragraphs:
        return UNSAVED_FORMULA
    return "\n".join(paragraphs) or cell.get_attribute_string("office:string-value") or ""
