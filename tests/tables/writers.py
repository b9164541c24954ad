"""Write a sheet, with its layout, in each workbook format."""

import io
import zipfile
from dataclasses import dataclass
from typing import NamedTuple
from xml.sax.saxutils import escape

import openpyxl
import xlwt
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.utils import get_column_letter

ODS_MEDIA_TYPE = "application/vnd.oasis.opendocument.spreadsheet"
ODS_NAMESPACES = " ".join(
    f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{prefix}:1.0"'
    for prefix in ["office", "table", "text", "style"]
)
ODS_STYLES = """
<style:style style:name="mark" style:family="text">
<style:text-properties style:text-position="33% 58%"/></style:style>
<style:style style:name="hidden" style:family="table">
<style:table-properties table:display="false"/></style:style>
"""


class MarkedText(NamedTuple):
    """Text followed by a run with superscript formatting."""

    text: str
    mark: str


@dataclass
class SheetSpec:
    """The rows and layout of a sheet to write.

    Indices start at 0. A merged range is (first row, last row, first column, last column).
    """

    rows: list
    title: str = "data"
    hidden_rows: tuple = ()
    hidden_columns: tuple = ()
    merged_ranges: tuple = ()
    is_hidden: bool = False


def write_xlsx(*sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for sheet in sheets:
        worksheet = workbook.create_sheet(sheet.title)
        worksheet.sheet_state = "hidden" if sheet.is_hidden else "visible"
        for row in sheet.rows:
            worksheet.append([_convert_xlsx_cell(cell) for cell in row])
        for index in sheet.hidden_rows:
            worksheet.row_dimensions[index + 1].hidden = True
        for index in sheet.hidden_columns:
            worksheet.column_dimensions[get_column_letter(index + 1)].hidden = True
        for first_row, last_row, first_column, last_column in sheet.merged_ranges:
            worksheet.merge_cells(
                None, first_row + 1, first_column + 1, last_row + 1, last_column + 1
            )
    return _save_workbook(workbook)


def write_strict_xlsx(*sheets):
    return replace_in_archive(
        write_xlsx(*sheets),
        *(
            (f"schemas.openxmlformats.org/{namespace}/2006/", f"purl.oclc.org/ooxml/{namespace}/")
            for namespace in ["spreadsheetml", "officeDocument"]
        ),
        ("<workbook ", '<workbook conformance="strict" '),
    )


def write_xls(*sheets):
    workbook = xlwt.Workbook()
    for sheet in sheets:
        worksheet = workbook.add_sheet(sheet.title, cell_overwrite_ok=True)
        worksheet.visibility = int(sheet.is_hidden)
        for row_index, row in enumerate(sheet.rows):
            for index, cell in enumerate(row):
                if isinstance(cell, MarkedText):
                    runs = [cell.text, (cell.mark, xlwt.easyfont("escapement superscript"))]
                    worksheet.write_rich_text(row_index, index, runs)
                elif cell is not None:
                    worksheet.write(row_index, index, cell)
        for index in sheet.hidden_rows:
            worksheet.row(index).hidden = True
        for index in sheet.hidden_columns:
            worksheet.col(index).hidden = True
        for merged_range in sheet.merged_ranges:
            worksheet.merge(*merged_range)
    return _save_workbook(workbook)


def write_ods(*sheets):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("mimetype", ODS_MEDIA_TYPE)
        archive.writestr(
            "content.xml",
            f"<office:document-content {ODS_NAMESPACES}>"
            f"<office:automatic-styles>{ODS_STYLES}</office:automatic-styles>"
            f"<office:body><office:spreadsheet>{''.join(map(_format_ods_table, sheets))}"
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return stream.getvalue()


WORKBOOK_WRITERS = [write_xlsx, write_strict_xlsx, write_xls, write_ods]


def replace_in_archive(content, *replacements):
    """Apply the (old, new) text ``replacements`` to every member of the ZIP file ``content``."""
    stream = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(content)) as input_archive,
        zipfile.ZipFile(stream, "w") as output_archive,
    ):
        for member_name in input_archive.namelist():
            text = input_archive.read(member_name).decode()
            for old_text, new_text in replacements:
                text = text.replace(old_text, new_text)
            output_archive.writestr(member_name, text)
    return stream.getvalue()


def _save_workbook(workbook):
    stream = io.BytesIO()
    workbook.save(stream)
    return stream.getvalue()


def _convert_xlsx_cell(cell):
    if isinstance(cell, MarkedText):
        return CellRichText(cell.text, TextBlock(InlineFont(vertAlign="superscript"), cell.mark))
    return cell


def _format_ods_table(sheet):
    span_attributes = {
        (row_index, column_index): f'table:number-rows-spanned="{last_row - row_index + 1}" '
        f'table:number-columns-spanned="{last_column - column_index + 1}"'
        for row_index, last_row, column_index, last_column in sheet.merged_ranges
    }
    visibility = {True: "collapse", False: "visible"}
    column_elements = [
        f'<table:table-column table:visibility="{visibility[index in sheet.hidden_columns]}"/>'
        for index in range(max(map(len, sheet.rows)))
    ]
    row_elements = [
        f'<table:table-row table:visibility="{visibility[row_index in sheet.hidden_rows]}">'
        + "".join(
            _format_ods_cell(cell, span_attributes.get((row_index, column_index), ""))
            for column_index, cell in enumerate(row)
        )
        + '<table:table-cell table:number-columns-repeated="16000"/></table:table-row>'
        for row_index, row in enumerate(sheet.rows)
    ]
    return (
        f'<table:table table:name="{sheet.title}" '
        f'table:style-name="{"hidden" if sheet.is_hidden else "default"}">'
        f"{''.join(column_elements + row_elements)}"
        '<table:table-row table:number-rows-repeated="1000000"><table:table-cell/>'
        "</table:table-row></table:table>"
    )


def _format_ods_cell(cell, attributes):
    if cell is None:
        return "<table:table-cell/>"
    if isinstance(cell, int | float):
        return f'<table:table-cell {attributes} office:value-type="float" office:value="{cell}"/>'
    if isinstance(cell, MarkedText):
        text = f'{cell.text}<text:span text:style-name="mark">{cell.mark}</text:span>'
    elif cell.startswith("="):
        return f'<table:table-cell table:formula="of:{cell}"/>'
    else:
        text = escape(cell)
    return (
        f'<table:table-cell {attributes} office:value-type="string">'
        "<office:annotation><text:p>7</text:p></office:annotation>"
        f"<text:p>{text}</text:p></table:table-cell>"
    )
