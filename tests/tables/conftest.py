import openpyxl
import pytest


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes ``content`` (text or bytes) to a file and returns its path."""

    def write_content(content, file_name="data.csv"):
        path = tmp_path / file_name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_content


@pytest.fixture
def write_workbook(tmp_path):
    """Return a function that writes a temporary XLSX workbook and returns its path.

    Each keyword argument is a sheet title, and its value is that sheet's rows.
    """

    def write_sheets(**rows_by_title):
        workbook = openpyxl.Workbook()
        workbook.remove(workbook.active)
        for title, rows in rows_by_title.items():
            worksheet = workbook.create_sheet(title)
            for row in rows:
                worksheet.append(row)
        path = tmp_path / "data.xlsx"
        workbook.save(path)
        return path

    return write_sheets
