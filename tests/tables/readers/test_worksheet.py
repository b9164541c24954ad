import io

import pytest

from metacurve import DataError
from metacurve.tables import limits, list_sheet_names, read_grid, read_table
from tests.tables.helpers import ALIASES, read_rows
from tests.tables.writers import (
    WORKBOOK_WRITERS,
    MarkedText,
    SheetSpec,
    replace_in_archive,
    write_ods,
    write_xlsx,
)

HEADER_ROW = ["study", "dose", "n"]


@pytest.fixture(params=WORKBOOK_WRITERS)
def open_workbook(request):
    """Return a function that writes ``sheets`` to a ``BytesIO``, using ``request.param``.

    The fixture is parametrized over ``WORKBOOK_WRITERS``.
    """
    return lambda *sheets: io.BytesIO(request.param(*sheets))


def test_merged_cell_applies_to_each_of_its_rows(open_workbook):
    rows = [["Title"], HEADER_ROW, ["A", 1, 40], [None, 2, None], ["B", 3, 50], [], ["A footnote"]]
    merged_ranges = [(0, 0, 0, 2), (2, 3, 0, 0), (2, 3, 2, 2), (4, 5, 0, 0), (6, 6, 0, 2)]
    source = open_workbook(SheetSpec(rows, merged_ranges=merged_ranges))
    assert read_rows(source) == [("A", 1, 40), ("A", 2, 40), ("B", 3, 50)]


def test_number_merged_across_columns_is_rejected(open_workbook):
    source = open_workbook(SheetSpec([HEADER_ROW, ["A", 1, None]], merged_ranges=[(1, 1, 1, 2)]))
    with pytest.raises(DataError, match="row 2: A number is merged"):
        read_rows(source)


def test_superscript_run_is_not_read_as_digit(open_workbook):
    header = ["study", MarkedText("dose", "a"), "n"]
    rows = [header, ["A", MarkedText("2.5", "b"), MarkedText("40", "1,2")]]
    source = open_workbook(SheetSpec(rows))
    assert read_rows(source) == [("A", 2.5, 40)]
    assert [note.code for note in read_table(source, ALIASES).notes] == [
        "ignored_footnote_marks"
    ] * 2


def test_hidden_rows_need_option(open_workbook):
    rows = [HEADER_ROW, ["A", 1, 2], ["B", 3, 4], [], ["C", 5, 7]]
    source = open_workbook(SheetSpec(rows, hidden_rows=(2, 3)))
    for read_source in (read_rows, read_grid):
        with pytest.raises(
            DataError, match=r"1 hidden or filtered-out row \(3\)"
        ) as exception_info:
            read_source(source)
        assert exception_info.value.faults[0].options == ("hidden_rows",)
    assert read_rows(source, hidden_rows="exclude") == [("A", 1, 2), ("C", 5, 7)]
    assert len(read_rows(source, hidden_rows="include")) == 3
    assert read_grid(source, hidden_rows="exclude").row_numbers.tolist() == [1, 2, 5]
    with pytest.raises(DataError, match="hidden_rows must be"):
        read_rows(source, hidden_rows=True)


def test_hidden_column_is_read_unless_visible_column_supersedes_it(open_workbook):
    rows = [[*HEADER_ROW, "n (corrected)"], ["A", 1, 2, 3]]
    assert read_rows(open_workbook(SheetSpec(rows, hidden_columns=(1, 2)))) == [("A", 1, 3)]


def test_hidden_sheet_is_read_only_by_name(open_workbook):
    source = open_workbook(
        SheetSpec([HEADER_ROW, ["A", 1, 2]], "old", is_hidden=True),
        SheetSpec([HEADER_ROW, ["A", 3, 4]], "new"),
    )
    assert list_sheet_names(source) == ["new"]
    assert read_rows(source) == [("A", 3, 4)]
    assert read_rows(source, sheet="old") == [("A", 1, 2)]
    assert read_grid(source).numbers[1, 1:].tolist() == [3, 4]
    assert read_grid(source, sheet="old").numbers[1, 1:].tolist() == [1, 2]


def test_row_count_over_limit_is_rejected(open_workbook, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 10)
    with pytest.raises(DataError, match="limit of 10 rows"):
        read_rows(open_workbook(SheetSpec([HEADER_ROW, *[["A", 1, 2]] * 11])))


@pytest.mark.parametrize("write_sheets", [write_xlsx, write_ods])
def test_formula_without_saved_value_is_rejected(write_sheets):
    with pytest.raises(DataError, match="row 2: It has formulas without saved values"):
        read_rows(io.BytesIO(write_sheets(SheetSpec([HEADER_ROW, ["A", 1, "=1-1"]]))))


def test_formula_result_of_zero_is_read_only_if_workbook_was_calculated():
    content = write_xlsx(SheetSpec([HEADER_ROW, ["A", 1, "=1-1"]]))
    content = replace_in_archive(
        content, *((tag, "<v>0</v>") for tag in ["<v></v>", "<v/>", "<v />"])
    )
    with pytest.raises(DataError, match="without saved values"):
        read_rows(io.BytesIO(content))
    calculated_content = replace_in_archive(content, ('fullCalcOnLoad="1"', ""))
    assert read_rows(io.BytesIO(calculated_content)) == [("A", 1, 0)]


def test_repeated_ods_cells_and_rows_are_expanded_within_limit():
    content = write_ods(SheetSpec([HEADER_ROW, ["A", 5]], hidden_rows=(1,)))
    content = replace_in_archive(content, ('"5"', '"5" table:number-columns-repeated="2"'))

    def repeat_row(repeat_count):
        replacement = 'table:visibility="collapse"', f'table:number-rows-repeated="{repeat_count}"'
        return io.BytesIO(replace_in_archive(content, replacement))

    assert read_rows(repeat_row(2)) == [("A", 5, 5)] * 2
    with pytest.raises(DataError, match="limit of 10,000,000 rows"):
        read_rows(repeat_row(10**9))
