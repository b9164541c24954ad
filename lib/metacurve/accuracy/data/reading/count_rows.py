"""Parse the two layouts of aggregate counts: 2×2 tables, and frequencies by score."""

from dataclasses import replace

import numpy as np
import pandas as pd

from metacurve.accuracy.data.counts import DISEASED, NON_DISEASED
from metacurve.accuracy.data.factorization import (
    combine_codes,
    factorize_values,
    has_variation_within,
)
from metacurve.accuracy.data.reading.layouts import list_covariates
from metacurve.accuracy.data.reading.parsing import (
    parse_patient_counts,
    parse_test_indices,
    report_incomplete_rows,
    validate_scores,
)
from metacurve.accuracy.data.reading.threshold_column import parse_threshold_column
from metacurve.accuracy.data.reading.two_by_two_cells import parse_cells
from metacurve.accuracy.data.records import Layout, Records
from metacurve.accuracy.data.thresholds import round_scores
from metacurve.accuracy.options import Positive
from metacurve.formatting import format_quoted_list
from metacurve.notes import Note, Severity
from metacurve.numerics.arrays import Bools, Floats
from metacurve.tables import Table
from metacurve.tables.column import Column
from metacurve.tables.values import build_natural_sort_key


def parse_two_by_two_rows(
    table: Table, positivity_rule: Positive, rows_are_studies: bool, has_requested_thresholds: bool
) -> Records:
    """Parse the 2×2 table in each row of ``table`` into records.

    Any inequality sign in a threshold must match ``positivity_rule``. If ``rows_are_studies`` is
    True, each row gets a unique study label.

    If only some thresholds are blank, those rows are excluded when ``has_requested_thresholds`` is
    True. Otherwise all thresholds are discarded, and the studies are pooled.
    """
    cells, thresholds = parse_cells(table), parse_threshold_column(table, positivity_rule)
    study_labels = (
        _assign_unique_labels(table, cells) if rows_are_studies else table.parse_labels("study")
    )
    if "threshold" in table:
        threshold_column = Column(table.get_header("threshold"), round_scores(thresholds))
        table = replace(table, columns={**table.columns, threshold_column.header: threshold_column})
    positives, totals = cells[:, :2], cells[:, :2] + cells[:, 2:]
    records = build_paired_records("2x2", table, study_labels, thresholds, totals, positives)
    is_blank = np.isnan(records.values)[records.value_index]
    if is_blank.all() or not is_blank.any():
        return records
    if has_requested_thresholds:
        text = "Excluded rows with no threshold, from these studies."
        excluded_studies = records.list_studies(is_blank)
        table.add_note(Note("blank_threshold_excluded", Severity.WARNING, text, excluded_studies))
        return records.take_rows(~is_blank)
    return _pool_thresholds(records, is_blank)


def parse_score_rows(table: Table) -> Records:
    """Parse ``table``, whose rows count the diseased and non-diseased patients at each score."""
    frequencies = np.column_stack(
        [parse_patient_counts(table, column_name).counts for column_name in ("diseased", "healthy")]
    )
    study_labels = table.parse_labels("study")
    # A blank score is a fault, unless `missing` was given for the score column.
    is_required = not table.get_column("score").has_declared_missing_codes
    scores = table.parse_numbers("score", required=is_required)
    records = build_paired_records("scores", table, study_labels, scores, frequencies)
    report_incomplete_rows(table, study_labels, np.isfinite(scores))
    records = records.take_rows(np.isfinite(scores).repeat(2))
    validate_scores(records)
    return records


def build_paired_records(
    layout: Layout,
    table: Table,
    study_labels: pd.Categorical,
    scores_or_thresholds: Floats,
    patient_counts: Floats,
    positives: Floats | None = None,
) -> Records:
    """Build two adjacent records from each row of ``table``, with the diseased group first.

    ``study_labels`` and ``scores_or_thresholds`` have shape (rows,), and ``patient_counts`` and
    ``positives`` have shape (rows, 2). ``positives`` is given only if ``layout`` is ``"2x2"``.
    """
    test_index = parse_test_indices(table)
    table.raise_if_faulty()
    row_index = np.arange(len(table)).repeat(2)
    unique_values, value_index = factorize_values(round_scores(scores_or_thresholds))
    return Records(
        layout=layout,
        table=table.take_rows(row_index),
        covariates=list_covariates(table),
        studies=tuple(study_labels.categories),
        study_index=study_labels.codes[row_index].astype(np.intp),
        test_index=test_index[row_index],
        group_index=np.tile([DISEASED, NON_DISEASED], len(table)),
        values=unique_values,
        value_index=value_index[row_index],
        patient_counts=patient_counts.ravel(),
        positives=None if positives is None else positives.ravel(),
    )


def _pool_thresholds(records: Records, is_blank: Bools) -> Records:
    """Return ``records`` without thresholds, and note the studies that ``is_blank`` selects.

    Raise ``DataError`` if a study reports more than one threshold for a test.
    """
    table = records.table
    sample_index = combine_codes(records.study_index, records.test_index)
    if has_variation_within(sample_index, records.value_index):
        table.add_faults(
            is_blank & (records.group_index == DISEASED),
            f"{table.get_header('threshold')} is missing, and some studies report several.",
            "Fill it in, delete the row, or choose the thresholds to analyse with thresholds=. "
            "To pool studies without their thresholds, use columns={'threshold': None}.",
            options=("thresholds", "columns"),
        )
        table.raise_if_faulty()
    text = "All studies are pooled regardless of their thresholds, since these report none."
    table.add_note(Note("blank_threshold", Severity.WARNING, text, records.list_studies(is_blank)))
    return records.remove_values()


def _assign_unique_labels(table: Table, cells: Floats) -> pd.Categorical:
    """Return a unique study label for each row of ``table``.

    Duplicate labels are numbered in the sort order of ``cells``, the 2×2 counts of shape (rows, 4),
    so that row order has no effect.
    """
    table.validate_study_count(len(table))
    original_labels = pd.Series(
        table.parse_labels("study") if "study" in table else ["Study"] * len(table)
    )
    original_labels = original_labels.astype(object).fillna("").iloc[np.lexsort(cells.T)]
    is_duplicate = original_labels.duplicated(keep=False)
    suffixes = (original_labels.groupby(original_labels).cumcount() + 1).astype(str)
    unique_labels = original_labels.mask(
        is_duplicate, original_labels + " (" + suffixes + ")"
    ).sort_index()
    while unique_labels.duplicated().any():
        unique_labels = unique_labels.mask(unique_labels.duplicated(), unique_labels + "′")
    if "study" in table and is_duplicate.any():
        text = (
            f"Rows of {format_quoted_list(sorted(set(original_labels[is_duplicate])))} count as "
            "separate studies. If they describe the same patients, the intervals are too narrow."
        )
        table.add_note(Note("rows_as_separate_studies", Severity.WARNING, text))
    return pd.Categorical(unique_labels, sorted(unique_labels, key=build_natural_sort_key))
