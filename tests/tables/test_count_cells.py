"""Test the parsing of cells that contain a count with its total or percentage."""

import numpy as np
import pandas as pd
import pytest

from metacurve.tables import read_table
from metacurve.tables.count_cells import parse_count_cells, validate_percentages

NAN = np.nan


def read_count_table(cells, header="events"):
    frame = pd.DataFrame({"study": [f"S{index}" for index in range(len(cells))], header: cells})
    return read_table(frame, {"study": (), "events": ()})


@pytest.mark.parametrize(
    ("header", "cell", "expected"),
    [
        ("events", 12, (12, NAN, NAN)),
        ("events", "12", (12, NAN, NAN)),
        ("events", "12/80", (12, 80, NAN)),
        ("events", " 12 of 80 ", (12, 80, NAN)),
        ("events", "12 / 1 200", (12, 1200, NAN)),
        ("events", "12 (15%)", (12, NAN, 15)),
        ("events", "12 [14,8 %]", (12, NAN, 14.8)),
        ("events", "1 (<1%)", (1, NAN, NAN)),
        ("events", "15% (12)", (12, NAN, 15)),
        ("events", "12/80 (15.0)", (12, 80, 15)),
        ("events", "15% (12/80)", (12, 80, 15)),
        ("Events (%)", "12 (15)", (12, NAN, 15)),
        ("Events, % (n)", "15 (12)", (12, NAN, 15)),
    ],
)
def test_cell_is_split(header, cell, expected):
    table = read_count_table([cell], header)
    cells = parse_count_cells(table, header)
    np.testing.assert_equal((cells.counts[0], cells.totals[0], cells.percentages[0]), expected)
    assert not table.faults


@pytest.mark.parametrize(
    "cell", ["12 (15)", "15%", "80/12", "12/80 (25%)", "1/2/2020", "-3", "12/1,200", None]
)
def test_invalid_cell_is_a_fault(cell):
    table = read_count_table(["3/9", cell])
    parse_count_cells(table, "events")
    assert {fault.row for fault in table.faults} == {2}


def test_optional_cell_may_be_missing():
    table = read_count_table(["3/9", "NR", None])
    np.testing.assert_equal(
        parse_count_cells(table, "events", required=False).counts, [3, NAN, NAN]
    )
    assert not table.faults


def test_percentage_is_checked_to_its_last_digit():
    table = read_count_table(["2 (67%)", "2 (66%)", "2 (66.7%)", "2 (66.0%)", "2 (68%)", "2 (9%)"])
    cells = parse_count_cells(table, "events")
    validate_percentages(table, "events", cells, np.array([3, 3, 3, 3, 3, NAN]))
    assert [fault.row for fault in table.faults] == [4, 5]
