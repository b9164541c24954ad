"""Distinguish totals and subtotals from studies, by their sums and their labels.

Neither is sufficient: a trial may be named TOTAL, and a study may equal a sum by chance.
"""

import re
from collections.abc import Iterable

import numpy as np

from metacurve.formatting import format_ranges
from metacurve.notes import Note, Severity
from metacurve.numerics.arrays import Bools, Floats, Ints
from metacurve.tables import limits
from metacurve.tables.column import Column
from metacurve.tables.row_sums import RELATIVE_TOLERANCE, find_row_sums
from metacurve.tables.table import Table
from metacurve.tables.values import format_cell

TOTAL_LABEL_PATTERN = re.compile(
    r"((grand|sub)[ -]?)?(totals?|sum|overall|all|pooled|combined)( studies| trials)?:?( ?\(.*\))?"
    r"|sub-?total\b.*|.* (sub-?)?total:?",
    re.I,
)
TOTAL_WORD_PATTERN = re.compile(r".*\b((sub)?totals?|sum|overall|all|pooled|combined)\b.*", re.I)
CATEGORY_TOTAL_PATTERN = re.compile(r"(sub-?)?total:?|sum|overall|all", re.I)
"""Matches a total's label in a category column. It omits "combined", which may name an arm."""
CITATION_PATTERN = re.compile(r"[^\W\d]\D*(19|20)\d\d[a-z]?\)?|.*\bet al\b.*")

MAX_SEARCHED_ROWS = 20_000
"""A longer table of patient rows is searched only if it has a total's label."""
AGGREGATE_NAMES = ("tp", "fp", "fn", "tn", "healthy", "n")
"""The canonical columns that are absent or blank in patient rows."""
MAX_SEARCHED_COLUMNS = 16
MAX_NESTING_DEPTH = 3
MIN_UNLABELED_MATCHES = 4
MIN_COUNT_PRODUCT, MIN_UNLABELED_PRODUCT = 30, 1000
"""Minimum products of the matched counts, since small counts often equal a sum by chance."""
STALE_TOTAL_TOLERANCE = 0.2
"""The maximum relative difference from the sum at which a labeled row is an outdated total."""


def find_total_rows(table: Table, filter_names: Iterable[str] = ()) -> Bools:
    """Return the mask of the rows of ``table`` that are totals or subtotals.

    Ambiguous rows are not selected, and add a fault or a note to ``table``. ``filter_names`` are
    the keys of ``where``, as in ``remove_non_data_rows``.
    """
    is_total = np.zeros(len(table), dtype=bool)
    label_column = _get_label_column(table)
    has_total_label = match_labels(label_column, TOTAL_LABEL_PATTERN)
    last_row_texts = [column.get_text(-1) for column in table.columns.values()]
    if TOTAL_LABEL_PATTERN.fullmatch(next(filter(None, last_row_texts))):
        has_total_label[-1] = True
        is_total[-1] = not label_column.get_text(-1)
    if len(table) > MAX_SEARCHED_ROWS and not (has_total_label.any() or _is_aggregate(table)):
        return is_total
    counts = _parse_counts(table, label_column)
    if counts.shape[1] < 2:
        return is_total
    filtered_headers = set(map(table.find_header, filter_names))
    is_ambiguous = is_total.copy()
    for _ in range(MAX_NESTING_DEPTH):
        row_indices = np.flatnonzero(~is_total)
        is_new_total, is_ambiguous[row_indices] = _classify_rows(
            table.take_rows(row_indices), counts[row_indices], filtered_headers
        )
        is_total[row_indices] = is_new_total
        if not is_new_total.any() or is_total.all():
            break
    if has_total_label[-1] and not is_total[-1]:
        is_total[-1] = _is_incomplete_total(table, counts, ~has_total_label & ~is_total)
    _report_labeled_rows(table, counts, has_total_label & ~is_total, is_total)
    if (is_ambiguous := is_ambiguous & ~is_total).any():
        note_text = (
            f"{table.name}: a study's counts equal the sum of adjacent rows "
            f"(rows: {format_ranges(table.row_numbers[is_ambiguous])}). "
            "If it is a total, delete it."
        )
        table.add_note(Note("study_equals_sum", Severity.WARNING, note_text))
    return is_total


def match_labels(column: Column, pattern: re.Pattern[str]) -> Bools:
    """Return the mask of the rows of ``column`` whose label fully matches ``pattern``.

    No row matches if ``column`` is numeric, or has more than ``2 * MAX_STUDIES`` unique values, as
    patient identifiers may.
    """
    if not column.is_numeric:
        codes, labels = column.factorization
        if len(labels) <= 2 * limits.MAX_STUDIES:
            is_match = [pattern.fullmatch(format_cell(label)) is not None for label in labels]
            if any(is_match):
                return np.array(is_match)[codes]
    return np.zeros(len(column.cells), dtype=bool)


def _is_aggregate(table: Table) -> bool:
    """Test whether one of ``AGGREGATE_NAMES`` is filled in most rows of ``table``."""
    return any(
        table.columns[table.headers[name]].find_blank_rows().mean() < 0.5
        for name in AGGREGATE_NAMES
        if name in table
    )


def _get_label_column(table: Table) -> Column:
    """Return the study column of ``table``, or its first column if it has no study column."""
    return table.get_column("study") if "study" in table else next(iter(table.columns.values()))


def _parse_counts(table: Table, label_column: Column) -> Floats:
    """Parse the non-negative, non-constant columns of ``table`` into an array (rows, columns).

    ``label_column`` is skipped if it is the study column, and parsing stops once there are
    ``MAX_SEARCHED_COLUMNS`` columns. ``12/80`` gives a column of counts and a column of totals, and
    ``12 (15%)`` gives only the count.
    """
    count_columns: list[Floats] = []
    for header in dict.fromkeys([*table.headers.values(), *table.columns]):
        column = table.columns[header]
        if column is label_column and "study" in table:
            continue
        for ignore_pattern in [r"[/(].*", *[r"^[^/]*/?|\(.*"] * ("/" in column.joined_text)]:
            values, _ = column.parse_numbers(table.decimal_mark, ignore_pattern)
            nonmissing_values = values[~np.isnan(values)]
            if len(nonmissing_values) and 0 <= nonmissing_values.min() < nonmissing_values.max():
                count_columns.append(values)
        if len(count_columns) >= MAX_SEARCHED_COLUMNS:
            break
    return np.column_stack(count_columns) if count_columns else np.empty((len(table), 0))


def _list_groupings(table: Table) -> list[Ints]:
    """List the partitions of the rows of ``table`` that may have subtotals, such as by arm.

    Each is an array of group codes with shape (rows,). The first puts all rows in one group.
    """
    groupings = [np.zeros(len(table), dtype=int)]
    label_column, label_codes = _get_label_column(table), []
    for column in list(table.columns.values())[:MAX_SEARCHED_COLUMNS]:
        codes = column.factorization.codes
        if 1 < len(np.unique(codes)) <= len(table) / 2:
            groupings.append(codes)
            if column is not label_column and column.parse_numbers(None)[1].any():
                label_codes.append(codes)
    if len(label_codes) > 1:
        groupings.append(np.unique(np.column_stack(label_codes), axis=0, return_inverse=True)[1])
    return groupings


def _classify_rows(
    table: Table, counts: Floats, filtered_headers: set[str | None]
) -> tuple[Bools, Bools]:
    """Return the mask of total rows, and the mask of rows that equal a sum but may be studies.

    ``counts`` (rows, columns) contains the numbers in ``table``. Labels in the columns
    ``filtered_headers``, other than the label column, do not identify a total.
    """
    label_column = _get_label_column(table)
    has_blank_label, has_total_word = (
        label_column.find_blank_rows(),
        match_labels(label_column, TOTAL_WORD_PATTERN),
    )
    # With many small groups, some row equals a sum by chance, so groups are searched only for
    # rows whose label is repeated, is blank or contains a word such as "total".
    has_repeated_label = _sum_by_label(np.ones(len(table)), label_column) > 1
    row_sums = find_row_sums(
        counts, _list_groupings(table), has_repeated_label | has_blank_label | has_total_word
    )
    match_counts = row_sums.is_match.sum(axis=1)
    positive_match_counts = (row_sums.is_match & (counts > 0)).sum(axis=1)
    log_products = np.log(np.where(row_sums.is_match, np.maximum(counts, 1), 1)).sum(axis=1)
    is_sum = (row_sums.is_whole_block | (positive_match_counts > 2)) & (
        log_products >= np.log(MIN_COUNT_PRODUCT)
    )
    is_block_sum = row_sums.is_whole_block & (row_sums.run_length > 1)
    is_total = np.zeros(len(table), dtype=bool)
    for column in table.columns.values():
        if column is label_column:
            has_total_label = has_total_word | (has_blank_label & is_block_sum)
        elif column.header not in filtered_headers:
            has_total_label = match_labels(column, CATEGORY_TOTAL_PATTERN)
        else:
            continue
        if (has_total_label & is_sum).any():
            # A study or a category is data unless most of its rows are sums.
            is_mostly_sums = _sum_by_label(is_sum, column) > _sum_by_label(~is_sum, column)
            is_total |= has_total_label & is_sum & is_mostly_sums

    is_improbable_sum = (
        (_sum_by_label(~(is_block_sum & is_sum), label_column) == 0)
        & (_sum_by_label(match_counts, label_column) >= MIN_UNLABELED_MATCHES)
        & (_sum_by_label(log_products, label_column) >= np.log(MIN_UNLABELED_PRODUCT))
    )
    # Matches of 0 and 1, which are frequent in patient rows, are weak evidence.
    has_strong_match = ((row_sums.is_match & (counts > 1)).sum(axis=1) >= 2) & (
        (match_counts >= MIN_UNLABELED_MATCHES) | (row_sums.run_length > 2)
    )
    is_unlabeled_candidate = (
        is_improbable_sum
        & (_sum_by_label(~has_strong_match, label_column) == 0)
        & ~match_labels(label_column, CITATION_PATTERN)
    )
    # An interior row is a subtotal only if the table has another total or candidate.
    has_other_totals = _sum_by_label(is_unlabeled_candidate, label_column) < np.count_nonzero(
        is_unlabeled_candidate | is_total
    )
    is_total |= is_unlabeled_candidate & (row_sums.is_at_edge | has_other_totals)
    is_partial_sum = (positive_match_counts >= MIN_UNLABELED_MATCHES) & (row_sums.run_length > 1)
    has_large_product = log_products >= np.log(MIN_UNLABELED_PRODUCT * len(table))
    is_small_total = is_block_sum & row_sums.is_at_edge & (match_counts >= MIN_UNLABELED_MATCHES)
    is_possible_total = is_small_total | (is_partial_sum & has_large_product)
    return is_total, is_improbable_sum | (is_possible_total & ~has_repeated_label)


def _sum_by_label(values: np.ndarray, column: Column) -> np.ndarray:
    """Sum ``values`` over the rows that have the same label in ``column`` as each row."""
    codes = column.factorization.codes.astype(int) + 1  # A missing label has the code −1.
    return np.bincount(codes, values)[codes]


def _is_incomplete_total(table: Table, counts: Floats, is_data: Bools) -> bool:
    """Test whether the last row of ``table`` is a total that is too incomplete to be a study.

    It lacks a label, such as the arm, that every ``is_data`` row has, and all its ``counts`` (rows,
    columns) are within ``STALE_TOTAL_TOLERANCE`` of those rows' sums. Add a warning if they differ.
    """
    lacks_label = any(
        not column.get_text(-1) and column.parse_numbers(table.decimal_mark)[1][is_data].all()
        for column in (table.columns[header] for header in table.headers.values())
    )
    is_filled = ~np.isnan(counts[-1])
    totals, sums = counts[-1, is_filled], np.nansum(counts[is_data], axis=0)[is_filled]
    is_close = is_filled.any() and np.allclose(totals, sums, rtol=STALE_TOTAL_TOLERANCE)
    if not (lacks_label and is_close and np.count_nonzero(is_data) >= 2):
        return False
    if not np.allclose(totals, sums, rtol=RELATIVE_TOLERANCE):
        note_text = (
            f"{table.name}: the total in row {table.row_numbers[-1]} differs from the sum of the "
            "other rows. Check their counts."
        )
        table.add_note(Note("inexact_total", Severity.WARNING, note_text))
    return True


def _report_labeled_rows(
    table: Table, counts: Floats, has_total_label: Bools, is_total: Bools
) -> None:
    """Add faults to ``table`` if the ``has_total_label`` rows are approximate totals.

    Their ``counts`` (rows, columns) are compared, within ``STALE_TOTAL_TOLERANCE``, with the sum of
    the rows in neither ``has_total_label`` nor ``is_total``. If they are not approximate totals,
    add a warning that they are analyzed as data.
    """
    if not has_total_label.any():
        return
    is_data = ~has_total_label & ~is_total
    block_codes = np.cumsum(~is_data) - ~is_data
    is_in_first_block = block_codes == block_codes[np.argmax(has_total_label)]
    for is_in_scope in (np.ones(len(table), dtype=bool), is_in_first_block):
        reported_totals, expected_totals = (
            np.nansum(counts[is_in_scope & mask], axis=0) for mask in (has_total_label, is_data)
        )
        is_close = (reported_totals > 0) & (
            np.abs(reported_totals - expected_totals) <= STALE_TOTAL_TOLERANCE * expected_totals
        )
        addend_count = np.count_nonzero(is_in_scope & is_data) / np.count_nonzero(
            is_in_scope & has_total_label
        )
        if addend_count >= 2 and np.count_nonzero(is_close) >= (2 if addend_count > 2 else 3):
            table.add_faults(
                is_in_scope & has_total_label,
                "It looks like a total, but differs from the sum of the other rows.",
                "Check the counts, then delete it. If it is a study, rename it.",
            )
            return
    note_text = (
        f"{table.name}: a row with the label of a total is analysed as data, since it is not the "
        f"sum of other rows (rows: {format_ranges(table.row_numbers[has_total_label])})."
    )
    table.add_note(Note("total_label_is_study", Severity.WARNING, note_text))
