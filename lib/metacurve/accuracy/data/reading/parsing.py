"""Parse and validate the columns that are common to several layouts."""

import numpy as np
import pandas as pd

from metacurve.accuracy.data.missing_codes import report_missing_codes
from metacurve.accuracy.data.patient_cells import MIN_ROWS_TO_QUOTE, format_row_numbers
from metacurve.accuracy.data.records import Records
from metacurve.errors import DataError, Fault
from metacurve.formatting import format_list
from metacurve.notes import Note, Severity
from metacurve.numerics.arrays import Bools, Floats, Ints
from metacurve.tables import Table
from metacurve.tables.count_cells import CountCells, parse_count_cells

MAX_PATIENT_COUNT = 1e9


def parse_patient_counts(table: Table, column_name: str, *, required: bool = True) -> CountCells:
    """Parse ``column_name`` as aggregate counts, and add a fault to ``table`` for invalid cells.

    If ``required`` is True, a missing value is also a fault.
    """
    header, cells = (
        table.get_header(column_name),
        parse_count_cells(table, column_name, required=required),
    )
    if "%" in header and np.isnan([cells.totals, cells.percentages]).all():
        problem = f"Column {header!r} contains percentages."
        table.faults.append(Fault(problem, "Give numbers of patients.", table.name))
    validate_count_limit(table, column_name, cells.counts)
    return cells


def validate_count_limit(table: Table, column_name: str, counts: Floats) -> None:
    """Add a fault to ``table`` for each of ``counts`` that exceeds ``MAX_PATIENT_COUNT``.

    ``counts`` has shape (rows,), and was parsed from the column ``column_name``.
    """
    problem = f"{table.get_header(column_name)} is more than {MAX_PATIENT_COUNT:,.0f} patients."
    table.add_faults(counts > MAX_PATIENT_COUNT, problem, "Correct it.")


def find_missing_cells(table: Table, *column_names: str) -> Bools:
    """Return the mask of rows in which every one of ``column_names`` is absent or missing."""
    is_missing = np.ones(len(table), dtype=bool)
    for column_name in table.headers.keys() & column_names:
        values, is_invalid = table.get_column(column_name).parse_numbers(table.decimal_mark)
        is_missing &= np.isnan(values) & ~is_invalid
    return is_missing


def parse_test_indices(table: Table) -> Ints:
    """Parse the ``test`` column of ``table`` as integer codes, or return zeros if it is absent."""
    if "test" not in table:
        return np.zeros(len(table), dtype=np.int8)
    return table.parse_labels("test").codes


def report_incomplete_rows(table: Table, study_labels: pd.Categorical, is_complete: Bools) -> None:
    """Add a warning to ``table`` that the rows where ``is_complete`` is False are excluded.

    It names their ``study_labels``, but gives row numbers for a study with no complete row and
    fewer than ``MIN_ROWS_TO_QUOTE`` rows. Raise ``DataError`` if no row is complete.
    """
    if not is_complete.any():
        problem = "No row has both a score and a disease status."
        raise DataError(Fault(problem, "Check that the correct columns were read.", table.name))
    if not is_complete.all():
        incomplete_counts, complete_counts = (
            np.bincount(study_labels.codes[mask], minlength=len(study_labels.categories))
            for mask in (~is_complete, is_complete)
        )
        is_quotable = (complete_counts > 0) | (incomplete_counts >= MIN_ROWS_TO_QUOTE)
        affected_studies = tuple(study_labels.categories[is_quotable & (incomplete_counts > 0)])
        has_rare_label = ~is_quotable[study_labels.codes]
        source_phrases = [format_row_numbers(table, has_rare_label)] if has_rare_label.any() else []
        text = (
            f"Excluded {(~is_complete).sum():,} of {len(table):,} rows, which have no score or no "
            "disease status, from "
            f"{format_list(source_phrases + ['these studies'] * bool(affected_studies))}."
        )
        table.add_note(Note("incomplete_rows", Severity.WARNING, text, affected_studies))


def validate_scores(records: Records) -> None:
    """Reject suspected missing-value codes in ``records.values``, and note an outlying maximum."""
    table, scores = records.table, records.values
    if report_missing_codes(
        table, "score", scores, lambda code: scores[records.value_index] == code
    ):
        table.raise_if_faulty()
    elif len(scores) > 4 and scores[-1] - scores[-2] > 2 * (scores[-2] - scores[0]):
        row_numbers_text = format_row_numbers(table, records.value_index == len(scores) - 1)
        text = f"The highest score, in {row_numbers_text}, is far above the others."
        table.add_note(Note("outlying_score", Severity.INFO, text))
