"""Stack the columns of tests that share a row, such as ``tp1 … tn1 tp2 … tn2``."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from metacurve.accuracy.data.reading.layouts import (
    CELL_COLUMNS,
    COLUMN_ALIASES,
    GROUP_COLUMNS,
    OPTIONAL_COLUMNS,
)
from metacurve.accuracy.data.reading.parsing import find_missing_cells
from metacurve.errors import DataError, Fault
from metacurve.formatting import format_quoted_list
from metacurve.notes import Note, Severity
from metacurve.numerics.arrays import Bools
from metacurve.tables import Table, normalize_name
from metacurve.tables.column import Column
from metacurve.tables.values import format_cell

type HeaderSets = dict[str, dict[str, str]]
"""A mapping from each normalized test label to that test's headers, by canonical name."""

NAME_BY_ALIAS = frozendict(
    (normalize_name(alias), column_name)
    for column_name in (*CELL_COLUMNS, *OPTIONAL_COLUMNS["2x2"])
    for alias in (column_name, *COLUMN_ALIASES[column_name])
    if column_name != "study" and not alias.endswith("1")
)
RESULT_COLUMNS = (*CELL_COLUMNS, "sensitivity", "specificity")
COUNT_ANNOTATION_PATTERN = re.compile(r"[(\[][^(\[]*%.*?[)\]]|%|\bn ?/ ?n\b", re.IGNORECASE)
TOKEN_PATTERN = re.compile(r"[^\W\d_]+|\d+")


def stack_paired_tests(table: Table, overridden_names: set[str]) -> Table:
    """Reshape ``table`` to a row for each test, if its rows have several tests' results.

    ``table`` is returned unchanged if they do not, or if any of ``RESULT_COLUMNS`` is in
    ``overridden_names``, the normalized keys of the ``columns`` option.
    """
    header_sets, label_by_key = _find_header_sets(table)
    if len(label_by_key) < 2 or "" in label_by_key or overridden_names & set(RESULT_COLUMNS):
        _report_unread_counts(table, header_sets)
        return table
    test_header_sets = [header_sets[label_key] for label_key in label_by_key]
    _assign_test_headers(table, test_header_sets, label_by_key, overridden_names)
    stacked_names = {
        column_name
        for headers in test_header_sets
        for column_name in headers
        if column_name not in overridden_names
    }
    stacked_names |= {"test"} & test_header_sets[0].keys()
    stacked_table = table.take_rows(np.arange(len(table)).repeat(len(test_header_sets)))
    source_headers = {
        headers.get(column_name) for headers in test_header_sets for column_name in stacked_names
    }
    columns = {
        header: column
        for header, column in stacked_table.columns.items()
        if header not in source_headers
    }
    headers = {
        column_name: header for column_name, header in table.headers.items() if header in columns
    }
    for column_name in sorted(stacked_names):
        column = _stack_columns(
            table,
            [
                test_headers.get(column_name, headers.get(column_name))
                for test_headers in test_header_sets
            ],
        )
        columns[column.header], headers[column_name] = column, column.header
    if "test" not in stacked_names:
        header = "test" if "test" not in columns else "test (from headers)"
        test_labels = np.tile(np.array(list(label_by_key.values()), dtype=object), len(table))
        columns[header], headers["test"] = Column(header, test_labels), header
    alternative_headers = {
        column_name: other_headers
        for column_name, other_headers in table.alternative_headers.items()
        if column_name not in stacked_names
    }
    stacked_table = replace(
        stacked_table, columns=columns, headers=headers, alternative_headers=alternative_headers
    )
    text = (
        f"Each row was read as {len(test_header_sets)} tests, from "
        f"{format_quoted_list(label_by_key.values())}."
    )
    table.add_note(Note("paired_tests", Severity.INFO, text))
    stacked_table = stacked_table.take_rows(
        ~_find_unreported_tests(stacked_table, len(test_header_sets))
    )
    return (
        _remove_repeated_comparators(stacked_table, stacked_names)
        if "test" in stacked_names
        else stacked_table
    )


def _find_header_sets(table: Table) -> tuple[HeaderSets, dict[str, str]]:
    """Group the headers of ``table`` by normalized test label.

    Return the groups, and a mapping from normalized to original label for the tests that have
    result columns for both disease groups.
    """
    header_sets: HeaderSets = defaultdict(dict)
    label_by_key: dict[str, str] = {}
    for header in table.columns:
        for column_name, label in _split_header(header):
            label_key = "" if normalize_name(label) in ("n", "no") else normalize_name(label)
            header_sets[label_key].setdefault(column_name, header)
            label_by_key.setdefault(label_key, label)
    return header_sets, {
        label_key: label
        for label_key, label in label_by_key.items()
        if all(header_sets[label_key].keys() & group.result_columns for group in GROUP_COLUMNS)
    }


def _split_header(header: str) -> Iterator[tuple[str, str]]:
    """Yield each (canonical name, test label) pair in ``header``, as in ``("tp", "1")``.

    The label may be a prefix or a suffix.
    """
    bare_header = COUNT_ANNOTATION_PATTERN.sub("", header)
    for token in TOKEN_PATTERN.finditer(bare_header):
        start, end = token.span()
        for alias, label in [
            (bare_header[:end], bare_header[end:]),
            (bare_header[start:], bare_header[:start]),
        ]:
            if column_name := NAME_BY_ALIAS.get(normalize_name(alias)):
                yield column_name, label.strip(" _.,:-–()[]")
                if column_name == "threshold":  # The header may end with a unit or a sign.
                    yield column_name, re.sub(r"[(\[].*", "", label).strip(" _.,:-–")


def _report_unread_counts(table: Table, header_sets: HeaderSets) -> None:
    for headers in header_sets.values():
        unread_headers = [
            headers[column_name]
            for column_name in CELL_COLUMNS
            if headers.get(column_name) in table.extra_headers
        ]
        if len(unread_headers) > 1:
            text = (
                f"{format_quoted_list(unread_headers)} were not read as counts. If they are "
                "another test, give every test its own labelled columns, as in tp1 to tn1 and tp2 "
                "to tn2."
            )
            table.add_note(Note("unread_counts", Severity.WARNING, text))


def _assign_test_headers(
    table: Table,
    test_header_sets: list[dict[str, str]],
    label_by_key: dict[str, str],
    overridden_names: set[str],
) -> None:
    """Set ``"test"`` in each of ``test_header_sets`` to the header of its test-name column.

    Examples are metadta's ``index`` and ``comparator``. ``label_by_key`` has the tests' normalized
    labels as keys, and ``overridden_names`` has the normalized keys of the ``columns`` option.
    Raise ``DataError`` if it is ambiguous whether a column of ``table`` contains test names.
    """
    if all("test" in headers for headers in test_header_sets) and "test" not in overridden_names:
        return
    for headers in test_header_sets:
        headers.pop("test", None)
    candidate_groups = _find_test_name_columns(table, list(label_by_key))
    if "test" in overridden_names and "test" not in table:
        return
    index_header = table.headers.get("test") or table.find_header("index")
    selected_group = next(
        (header_group for header_group in candidate_groups if index_header in header_group), None
    )
    if selected_group:
        for headers, header in zip(test_header_sets, selected_group, strict=True):
            headers["test"] = header
    elif candidate_groups or "test" in table:
        candidate_headers = candidate_groups[0] if candidate_groups else [table.get_header("test")]
        problem = (
            f"Each row has several tests, and {format_quoted_list(candidate_headers)} may name "
            "them."
        )
        remedy = "If not, use columns={'test': None}. " + (
            f"If so, use columns={{'test': {candidate_headers[0]!r}}}."
            if candidate_groups
            else "If so, give each test such a column, as in test1 and test2."
        )
        raise DataError(Fault(problem, remedy, table.name, options=("columns",)))


def _find_test_name_columns(table: Table, label_keys: list[str]) -> list[list[str]]:
    """List the groups of headers in ``table`` whose columns may contain test names.

    Each group has one header for each normalized test label in ``label_keys``, as in ``["hpv1",
    "hpv2"]`` for ``["1", "2"]``.
    """
    text_headers = {
        normalize_name(header): header
        for header, column in table.columns.items()
        if (column.value_labels or not column.is_numeric)
        and not any(normalize_name(label) in label_keys for _, label in _split_header(header))
    } | {
        normalize_name(header): header
        for header in table.columns
        if any(column_name == "test" for column_name, _ in _split_header(header))
    }
    header_prefixes = [
        column_name.removesuffix(label_keys[0])
        for column_name in text_headers
        if column_name.endswith(label_keys[0])
    ]
    header_groups = [[prefix + label_key for label_key in label_keys] for prefix in header_prefixes]
    if set(label_keys) == {"1", "2"}:
        header_groups += [
            [{"1": "index", "2": "comparator"}[label_key] + suffix for label_key in label_keys]
            for suffix in ("", "test")
        ]
    return [
        [text_headers[column_name] for column_name in header_group]
        for header_group in header_groups
        if set(header_group) <= text_headers.keys()
    ]


def _stack_columns(table: Table, headers: list[str | None]) -> Column:
    """Interleave the columns of ``table`` named in ``headers`` into one column, row by row.

    A header of ``None`` contributes missing values.
    """
    cells = np.full((len(table), len(headers)), None, dtype=object)
    for test_index, header in enumerate(headers):
        if header:
            column = table.columns[header]
            cells[:, test_index] = [column.value_labels.get(cell, cell) for cell in column.cells]
    return Column("/".join(filter(None, headers)), cells.ravel())


def _find_unreported_tests(stacked_table: Table, test_count: int) -> Bools:
    """Return the mask of rows that have no results, though their source row has some.

    ``stacked_table`` has ``test_count`` consecutive rows for each source row.
    """
    is_unreported = find_missing_cells(stacked_table, *RESULT_COLUMNS)
    return is_unreported & ~is_unreported.reshape(-1, test_count).all(axis=1).repeat(test_count)


def _remove_repeated_comparators(stacked_table: Table, stacked_names: set[str]) -> Table:
    """Drop the duplicate rows of ``stacked_table``, comparing ``study`` and ``stacked_names``.

    They occur when a study repeats its comparator in the row of each index test.
    """
    if "study" not in stacked_table:
        return stacked_table
    cells_by_column = {
        column_name: map(format_cell, stacked_table.get_column(column_name).cells)
        for column_name in ("study", *stacked_names)
    }
    is_repeated = pd.DataFrame(
        {column_name: list(cells) for column_name, cells in cells_by_column.items()}
    ).duplicated()
    if is_repeated.any():
        text = "A test whose results are repeated in several rows of a study was counted once."
        stacked_table.add_note(Note("repeated_comparator", Severity.INFO, text))
    return stacked_table.take_rows(~is_repeated.to_numpy())
