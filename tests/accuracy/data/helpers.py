"""Builders of small accuracy tables, and an assertion that compares two data sets."""

import pandas as pd

from metacurve import datasets

TABLE_COLUMNS = ["study", "threshold", "tp", "fp", "fn", "tn"]


def assert_tables_equal(actual, expected):
    pd.testing.assert_frame_equal(actual.table()[TABLE_COLUMNS], expected.table()[TABLE_COLUMNS])


def build_tables(*overrides):
    """Build a frame of three 2×2 tables, and apply each (row index, cells) pair in ``overrides``.

    The cells are a mapping of column name to new value.
    """
    frame = pd.DataFrame(
        [["A", 1, 45, 30, 5, 70], ["A", 2, 40, 10, 10, 90], ["B", 1, 18, 9, 2, 41]],
        columns=TABLE_COLUMNS,
        dtype=object,
    )
    for row_index, cells in overrides:
        frame.loc[row_index, list(cells)] = list(cells.values())
    return frame


def build_patients(**columns):
    frame = pd.read_csv(datasets.path("phq9_like.csv")).groupby("study").head(40)
    return frame.reset_index(drop=True).assign(**columns)


def replace_first_cell(column_name, value):
    """Build patient rows whose first row has ``value`` in ``column_name``."""
    return build_patients(
        **{
            column_name: lambda frame: (
                frame[column_name].astype(object).mask(frame.index == 0, value)
            )
        }
    )


def build_cumulative_counts():
    rows = datasets.cage_like().table()
    return pd.DataFrame(
        {"id": rows.study, "score": rows.threshold, "diseased": rows.tp, "healthy": rows.fp}
    )


def build_tables_with_total(label, total_multiplier=1):
    rows = build_tables().drop(columns="threshold").assign(study=["A", "B", "C"])
    rows.loc[3] = [label, *(total_multiplier * rows.iloc[:, 1:].sum())]
    return rows
