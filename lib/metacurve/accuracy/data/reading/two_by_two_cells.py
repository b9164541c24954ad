"""Parse the four cells of each 2×2 table, and derive absent ones from group sizes and rates."""

from typing import NamedTuple

import numpy as np

from metacurve.accuracy.data.reading.layouts import CELL_COLUMNS, GROUP_COLUMNS, GroupColumns
from metacurve.accuracy.data.reading.parsing import find_missing_cells, parse_patient_counts
from metacurve.accuracy.data.reading.rates import Rates, parse_rates, recover_counts
from metacurve.errors import Fault
from metacurve.formatting import format_list, format_quoted_list
from metacurve.notes import Note, Severity
from metacurve.numerics.arrays import Bools, Floats
from metacurve.tables import Table
from metacurve.tables.count_cells import CountCells, validate_percentages

SIZE_COLUMNS = ("diseased", "healthy", "total")
SAME_RESULT_CELLS = frozendict(tp="fp", fp="tp", fn="tn", tn="fn")


class _ReportedColumns(NamedTuple):
    """The reported cells, sizes and rates by canonical name. An absent column has NaN values."""

    cells: dict[str, CountCells]
    sizes: dict[str, Floats]
    rates: dict[str, Rates]


def parse_cells(table: Table) -> Floats:
    """Parse or derive ``tp``, ``fp``, ``fn`` and ``tn``, as an array of shape (rows, 4).

    Faults and notes are added to ``table``.
    """
    cells = {
        column_name: _parse_optional_counts(table, column_name) for column_name in CELL_COLUMNS
    }
    counts = {column_name: cells[column_name].counts for column_name in CELL_COLUMNS}
    is_incomplete = np.isnan(list(counts.values())).any(axis=0)
    # An invalid size or rate is a fault only in a row that needs it.
    if is_incomplete.any():
        _parse_sizes_and_rates(table.take_rows(is_incomplete))
    reported_columns = _ReportedColumns(cells, *_parse_sizes_and_rates(table.clear_diagnostics()))
    if is_incomplete.any():
        _reject_common_denominators(table, reported_columns)
        for group, other_group in (GROUP_COLUMNS, GROUP_COLUMNS[::-1]):
            counts |= _derive_group_counts(table, reported_columns, group, other_group)
        derived_names = [
            column_name for column_name in CELL_COLUMNS if np.isnan(cells[column_name].counts).any()
        ]
        text = f"The group sizes were used to derive {format_list(derived_names)}, where not given."
        table.add_note(Note("derived_counts", Severity.INFO, text))
    for group in GROUP_COLUMNS:
        for column_name in (group.correct_column, group.incorrect_column):
            _validate_denominators(table, column_name, cells[column_name], counts, group)
    _compare_reported_columns(table, reported_columns, counts)
    return np.column_stack([counts[column_name] for column_name in CELL_COLUMNS])


def _parse_optional_counts(table: Table, column_name: str) -> CountCells:
    if column_name not in table:
        return CountCells(*np.full((4, len(table)), np.nan))
    return parse_patient_counts(table, column_name, required=False)


def _parse_sizes_and_rates(table: Table) -> tuple[dict[str, Floats], dict[str, Rates]]:
    sizes_by_column = {
        column_name: _parse_optional_counts(table, column_name).counts
        for column_name in SIZE_COLUMNS
    }
    return sizes_by_column, {
        group.rate_column: parse_rates(table, group.rate_column) for group in GROUP_COLUMNS
    }


def _coalesce(*arrays: Floats) -> Floats:
    """Return, for each row, the first non-NaN value among ``arrays``."""
    stacked_arrays = np.array(arrays)
    return stacked_arrays[
        np.isnan(stacked_arrays).argmin(axis=0), np.arange(stacked_arrays.shape[1])
    ]


def _find_group_sizes(reported_columns: _ReportedColumns, group: GroupColumns) -> Floats:
    correct_cells, incorrect_cells = (
        reported_columns.cells[group.correct_column],
        reported_columns.cells[group.incorrect_column],
    )
    return _coalesce(
        correct_cells.counts + incorrect_cells.counts,
        reported_columns.sizes[group.size_column],
        correct_cells.totals,
        incorrect_cells.totals,
        reported_columns.rates[group.rate_column].totals,
    )


def _reject_common_denominators(table: Table, reported_columns: _ReportedColumns) -> None:
    """Add a fault to ``table`` if the fractions of both disease groups share a denominator.

    The denominators in ``reported_columns`` must be equal in every row that has both, and may then
    count all patients or all test positives. There is no fault if ``table`` has both group size
    columns.
    """
    diseased_denominators, non_diseased_denominators = (
        _coalesce(
            reported_columns.cells[group.correct_column].totals,
            reported_columns.cells[group.incorrect_column].totals,
        )
        for group in GROUP_COLUMNS
    )
    has_size_columns = all(group.size_column in table for group in GROUP_COLUMNS)
    differences = diseased_denominators - non_diseased_denominators
    differences = differences[~np.isnan(differences)]
    if differences.size and not differences.any() and not has_size_columns:
        problem = "In every row with fractions, both disease groups are out of the same total."
        remedy = "Give the size of each group in the columns diseased and healthy."
        table.faults.append(Fault(problem, remedy, table.name))


def _derive_group_counts(
    table: Table, reported_columns: _ReportedColumns, group: GroupColumns, other_group: GroupColumns
) -> dict[str, Floats]:
    """Return the two cell counts of ``group`` by canonical name, each with shape (rows,).

    Missing counts are derived from the sizes and rates in ``reported_columns``. A missing group
    size is the total minus the size of ``other_group``. Faults are added to ``table``.
    """
    sizes_from_total = reported_columns.sizes["total"] - _find_group_sizes(
        reported_columns, other_group
    )
    group_sizes = _coalesce(_find_group_sizes(reported_columns, group), sizes_from_total)
    incorrect_counts, rates = (
        reported_columns.cells[group.incorrect_column].counts,
        reported_columns.rates[group.rate_column],
    )
    correct_counts = _coalesce(
        reported_columns.cells[group.correct_column].counts,
        group_sizes - incorrect_counts,
        np.where(rates.totals == group_sizes, rates.counts, np.nan),
        np.where(group_sizes == 0, 0, np.nan),
    )
    needs_recovery = np.isnan(correct_counts) & (group_sizes > 0)
    table.add_faults(
        needs_recovery & np.isfinite(rates.totals),
        lambda row_index: (
            f"{table.get_header(group.rate_column)} is out of {rates.totals[row_index]:g}, but the "
            f"{group.label} group has {group_sizes[row_index]:g} patients."
        ),
        "Correct the counts.",
    )
    needs_recovery &= np.isnan(rates.totals)
    other_rates = reported_columns.rates[other_group.rate_column]
    correct_counts = _coalesce(
        correct_counts,
        recover_counts(table, group.rate_column, rates, other_rates, group_sizes, needs_recovery),
    )
    is_derived = np.isnan(reported_columns.cells[group.correct_column].counts + incorrect_counts)
    incorrect_counts = _coalesce(incorrect_counts, group_sizes - correct_counts)
    table.add_faults(
        is_derived
        & ((group_sizes < 0) | (correct_counts > group_sizes) | (incorrect_counts > group_sizes)),
        lambda row_index: (
            f"The counts exceed the size of the {group.label} group, {group_sizes[row_index]:g}."
        ),
        "Check the counts and the group sizes.",
    )
    is_underivable = np.isnan(group_sizes) | find_missing_cells(table, *group.result_columns)
    _report_missing_counts(table, group, is_underivable)
    return {group.correct_column: correct_counts, group.incorrect_column: incorrect_counts}


def _report_missing_counts(table: Table, group: GroupColumns, is_underivable: Bools) -> None:
    cell_names = [
        column_name for column_name in CELL_COLUMNS if column_name in group.result_columns
    ]
    missing_mask_by_header = {
        table.get_header(column_name): find_missing_cells(table, column_name)
        for column_name in cell_names
    }

    def format_problem(row_index: int) -> str:
        missing_headers = [
            header for header, mask in missing_mask_by_header.items() if mask[row_index]
        ]
        return (
            f"{format_list(missing_headers)} {'is' if len(missing_headers) == 1 else 'are'} "
            "missing."
        )

    table.add_faults(
        is_underivable & np.any(list(missing_mask_by_header.values()), axis=0),
        format_problem,
        "Give the count, or the group's size with its other count or its rate, or delete the row.",
    )


def _validate_denominators(
    table: Table,
    column_name: str,
    cells: CountCells,
    counts: dict[str, Floats],
    group: GroupColumns,
) -> None:
    """Add a fault to ``table`` where a denominator or percentage in ``cells`` is inconsistent.

    ``cells`` were parsed from ``column_name``, a cell of the disease group ``group``. Each value
    must refer to the row margin, column margin or grand total of ``counts``, which maps the four
    cell names to arrays of shape (rows,).
    """
    if np.isnan([cells.totals, cells.percentages]).all():
        return
    margins = np.array(
        [
            counts[group.correct_column] + counts[group.incorrect_column],
            counts[column_name] + counts[SAME_RESULT_CELLS[column_name]],
            np.sum(list(counts.values()), axis=0),
        ]
    )
    table.add_faults(
        (np.abs(margins - cells.totals) > 0.5).all(axis=0),
        lambda row_index: (
            f"{table.get_header(column_name)} is out of {cells.totals[row_index]:g}, but the "
            f"{group.label} group has {margins[0, row_index]:g} patients."
        ),
        "Correct the counts.",
    )
    percentage_errors = np.abs(100 * cells.counts / np.maximum(margins, 1) - cells.percentages)
    nearest_margins = margins[percentage_errors.argmin(axis=0), np.arange(len(table))]
    validate_percentages(table, column_name, cells, nearest_margins)


def _compare_reported_columns(
    table: Table, reported_columns: _ReportedColumns, counts: dict[str, Floats]
) -> None:
    """Add a warning to ``table`` where ``reported_columns`` disagree with the 2×2 ``counts``.

    A size disagrees if it differs by at least 1 patient, and a rate if it differs by at least 1
    percentage point, as when FP and FN are swapped.
    """
    table_totals = np.sum(list(counts.values()), axis=0)
    comparisons = [("total", "tp + fp + fn + tn", table_totals, reported_columns.sizes["total"])]
    for group in GROUP_COLUMNS:
        formula = " + ".join(
            column_name for column_name in CELL_COLUMNS if column_name in group.result_columns
        )
        group_sizes = counts[group.correct_column] + counts[group.incorrect_column]
        percentages = (
            100 * counts[group.correct_column] / np.where(group_sizes > 0, group_sizes, np.nan)
        )
        comparisons += [
            (group.size_column, formula, group_sizes, reported_columns.sizes[group.size_column]),
            (
                group.rate_column,
                f"100 × {group.correct_column} / ({formula})",
                percentages,
                100 * reported_columns.rates[group.rate_column].proportions,
            ),
        ]
    for column_name, formula, computed_values, reported_values in comparisons:
        if len(row_indices := np.flatnonzero(np.abs(reported_values - computed_values) >= 1)):
            mismatch_text = format_list(
                f"row {table.row_numbers[row_index]} ({_format_study(table, row_index)}"
                f"{round(computed_values[row_index], 1):g}, not "
                f"{round(reported_values[row_index], 1):g})"
                for row_index in row_indices.tolist()
            )
            text = (
                f"{formula} is not {table.get_header(column_name)!r} in {mismatch_text}. The four "
                "counts are used."
            )
            table.add_note(Note("derived_column_mismatch", Severity.WARNING, text))


def _format_study(table: Table, row_index: int) -> str:
    if "study" not in table:
        return ""
    return f"{format_quoted_list([table.get_column('study').get_text(row_index)])}: "
