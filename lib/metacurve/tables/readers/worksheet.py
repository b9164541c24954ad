"""The cells and the layout of one sheet, in any workbook format."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from metacurve.errors import DataError, Fault
from metacurve.formatting import format_count, format_ranges
from metacurve.notes import Note, Severity
from metacurve.options import HiddenRows
from metacurve.tables import limits
from metacurve.tables.values import format_cell

UNSAVED_FORMULA = object()
"""The value of a formula cell whose result is not in the file."""


class MergedRange(NamedTuple):
    """A merged cell. Rows are numbered from 1, and columns are indexed from 0."""

    row_numbers: range
    column_indices: range


@dataclass
class Worksheet:
    """The non-blank rows of a sheet, by ascending row number, and their layout."""

    name: str
    rows: dict[int, list[object]] = field(default_factory=dict)
    hidden_row_numbers: set[int] = field(default_factory=set)
    hidden_column_indices: set[int] = field(default_factory=set)
    merged_ranges: list[MergedRange] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    def add_row(self, row_number: int, cells: Iterable[object], *, is_hidden: bool) -> None:
        """Store ``cells`` at ``row_number`` without trailing blanks, unless all are blank.

        If ``is_hidden`` is True, a stored row is also added to ``hidden_row_numbers``.
        """
        row = list(cells)
        while row and row[-1] in (None, ""):
            row.pop()
        if row:
            limits.validate_shape(len(self.rows), len(row), self.name)
            self.rows[row_number] = row
            if is_hidden:
                self.hidden_row_numbers.add(row_number)

    def fill_merged_cells(self, header_row_number: int = 0, headers: Sequence[str] = ()) -> None:
        """Copy the value of each merged range below ``header_row_number`` to its other cells.

        A value is copied horizontally only to columns with non-blank ``headers``. A number that is
        merged across such columns raises ``DataError``.
        """
        row_numbers = list(self.rows)
        for merged_rows, merged_columns in self.merged_ranges:
            first_row = self.rows.get(merged_rows.start, [])
            if merged_rows.start <= header_row_number or len(first_row) <= merged_columns.start:
                continue
            value = first_row[merged_columns.start]
            column_indices = [
                index for index in merged_columns[1:] if any(headers[index : index + 1])
            ]
            if column_indices and isinstance(value, int | float):
                problem = "A number is merged across columns, so it could be each one or their sum."
                remedy = "Unmerge it, and give each column its own value."
                raise DataError(Fault(problem, remedy, self.name, merged_rows.start))
            if sum(bool(format_cell(cell)) for cell in first_row) == 1:
                column_indices = []  # A heading or a footnote remains a single cell.
            start_index = bisect_left(row_numbers, merged_rows.start)
            for row_number in row_numbers[start_index : bisect_right(row_numbers, merged_rows[-1])]:
                row = self.rows[row_number]
                for index in [merged_columns.start, *column_indices]:
                    row.extend([None] * (index + 1 - len(row)))
                    row[index] = value

    def select_rows(self, hidden_rows: HiddenRows | None, header_row_number: int = 0) -> list[int]:
        """Return the row numbers after ``header_row_number``, filtered by ``hidden_rows``.

        Raises ``DataError`` if a row is hidden and ``hidden_rows`` is ``None``, or if a selected
        row has a formula without a saved value.
        """
        row_numbers = [row_number for row_number in self.rows if row_number > header_row_number]
        if hidden_row_numbers := sorted(self.hidden_row_numbers.intersection(row_numbers)):
            count_phrase = format_count(len(hidden_row_numbers), "hidden or filtered-out row")
            description = f"{count_phrase} ({format_ranges(hidden_row_numbers)})"
            if hidden_rows is None:
                remedy = 'Choose hidden_rows="include" or hidden_rows="exclude".'
                problem = f"It has {description}, which may or may not belong in the analysis."
                raise DataError(Fault(problem, remedy, self.name, options=("hidden_rows",)))
            note_text = f"{self.name}: {hidden_rows}d {description}."
            self.notes.append(Note(f"{hidden_rows}d_hidden_rows", Severity.INFO, note_text))
            if hidden_rows == "exclude":
                row_numbers = sorted(set(row_numbers) - self.hidden_row_numbers)
        if uncached_formula_rows := [
            row_number for row_number in row_numbers if UNSAVED_FORMULA in self.rows[row_number]
        ]:
            row_ranges = format_ranges(uncached_formula_rows)
            problem = f"It has formulas without saved values (rows: {row_ranges})."
            remedy = "Open it in Excel or LibreOffice, recalculate it and save it."
            raise DataError(Fault(problem, remedy, self.name, uncached_formula_rows[0]))
        return row_numbers


class SheetEntry(NamedTuple):
    """A sheet whose cells are not yet parsed.

    ``load(worksheet, max_rows)`` fills ``worksheet``, and may stop after ``max_rows`` rows.
    """

    title: str
    is_hidden: bool
    load: Callable[[Worksheet, int], None]
