"""Validate that the rows of one sample are consistent across its thresholds or scores."""

from typing import NoReturn

import numpy as np

from metacurve.accuracy.data.counts import DISEASED
from metacurve.accuracy.data.factorization import (
    combine_codes,
    encode_series,
    find_duplicate_codes,
    find_representative_rows,
    has_variation_within,
)
from metacurve.accuracy.data.records import Records, get_direction
from metacurve.accuracy.options import Positive
from metacurve.errors import DataError, Fault
from metacurve.formatting import format_quoted_list
from metacurve.notes import Note, Severity
from metacurve.numerics.arrays import Bools, Floats, Ints
from metacurve.tables import Table

GROUP_NAMES = ("diseased", "non-diseased")
POSITIVE_CELL_NAMES = ("tp", "fp")
ROUNDING_TOLERANCE = 1e-6
TOTAL_RELATIVE_TOLERANCE = 0.05
"""The relative variation allowed in a group's total across thresholds, or one patient if more."""


def find_duplicate_records(records: Records, sample_index: Ints) -> Bools:
    """Return the mask of ``records`` that share a sample, disease group and score or threshold.

    ``sample_index`` gives each record's sample. Patient rows are never duplicates.
    """
    if records.layout == "patients":
        return np.zeros(len(sample_index), dtype=bool)
    return find_duplicate_codes(
        combine_codes(sample_index, 2 * records.value_index + records.group_index)
    )


def find_distinguishing_covariates(records: Records, sample_index: Ints) -> list[str]:
    """List the covariates that differ between duplicate ``records`` of a sample.

    ``sample_index`` gives each record's sample. Return an empty list if duplicates remain after
    stratification by every covariate.
    """
    table = records.table.clear_diagnostics()
    codes_by_name = {
        covariate_name: encode_series(table.parse_covariate(covariate_name))
        for covariate_name in records.covariates
    }
    if find_duplicate_records(records, combine_codes(sample_index, *codes_by_name.values())).any():
        return []
    cell_index = combine_codes(sample_index, records.value_index)
    return [
        covariate_name
        for covariate_name, codes in codes_by_name.items()
        if has_variation_within(cell_index, codes)
    ]


def reject_duplicate_records(
    table: Table, records: Records, is_duplicate: Bools, distinguishing_covariates: list[str]
) -> NoReturn:
    """Raise ``DataError`` for the ``records`` that ``is_duplicate`` selects.

    The row faults are added to ``table``, and the remedy suggests stratifying by
    ``distinguishing_covariates``.
    """
    has_values = not np.isnan(records.values).all()
    remedies = ["Delete a row that was entered twice."]
    option_names: list[str] = []
    if distinguishing_covariates:
        remedies.append(
            "If they are different tests or subgroups of one study, pass covariates= with the "
            f"column that distinguishes them ({format_quoted_list(distinguishing_covariates)}), "
            "or choose rows with where=."
        )
        option_names += ["covariates", "where"]
    if distinguishing_covariates and not has_values:
        remedies.append("If a column has thresholds, name it with columns={'threshold': ...}.")
        option_names.append("columns")
    if records.layout == "2x2":
        remedies.append("If they are separate samples, use read(..., rows_are_studies=True).")
        option_names.append("rows_are_studies")
    value_name = "score" if records.layout == "scores" else "threshold"
    location_phrase = f" at this {value_name}" if has_values else ""
    table.add_faults(
        is_duplicate & (records.group_index == DISEASED),
        f"The study has more than one row{location_phrase}.",
    )
    summary_fault = Fault(
        "Repeated rows cannot be pooled.", " ".join(remedies), options=tuple(option_names)
    )
    raise DataError(summary_fault, *table.faults)


def validate_roc_curves(
    records: Records, sample_index: Ints, positivity_rule: Positive
) -> Note | None:
    """Raise ``DataError`` if a sample's 2×2 tables in ``records`` are inconsistent.

    ``sample_index`` gives each record's sample. Positives must not increase as the threshold
    becomes stricter under ``positivity_rule``, and totals must agree within
    ``TOTAL_RELATIVE_TOLERANCE`` or one patient. Return a note for smaller differences in totals,
    and otherwise ``None``.
    """
    if records.positives is None:
        return None
    table = records.table.clear_diagnostics()
    curve_index = combine_codes(sample_index, records.group_index)
    note = _validate_totals(table, records, curve_index)
    if not table.faults:
        _validate_monotonicity(table, records, records.positives, curve_index, positivity_rule)
    table.raise_if_faulty()
    return note


def create_direction_error(
    evidence: str, positivity_rule: Positive, table: Table, extra_remedy: str = ""
) -> DataError:
    """Create the error for data in ``table`` that contradict ``positivity_rule``.

    ``evidence`` is the clause that describes the contradiction, and ``extra_remedy`` is appended to
    the remedy.
    """
    if get_direction(positivity_rule) > 0:
        remedy = "If low scores mean disease, set positive= to 'at_or_below' or 'below'."
    else:
        remedy = "If high scores mean disease, set positive= to 'at_or_above' or 'above'."
    problem = f"{evidence}, under positive={positivity_rule!r}."
    return DataError(Fault(problem, f"{remedy} {extra_remedy}", table.name, options=("positive",)))


def _validate_totals(table: Table, records: Records, curve_index: Ints) -> Note | None:
    totals = records.patient_counts
    curve_maxima = np.zeros(int(curve_index.max()) + 1)
    np.maximum.at(curve_maxima, curve_index, totals)
    max_totals = curve_maxima[curve_index]
    deficits = max_totals - totals
    table.add_faults(
        deficits > np.maximum(1, TOTAL_RELATIVE_TOLERANCE * max_totals) + ROUNDING_TOLERANCE,
        lambda record_index: (
            f"It has {totals[record_index]:g} {GROUP_NAMES[records.group_index[record_index]]} "
            f"patients at this threshold but {max_totals[record_index]:g} at another."
        ),
        "Correct the counts. If these are different samples, give them different study names.",
    )
    affected_studies = records.list_studies(deficits >= 0.5)
    text = (
        "The counts are used as reported where the number of patients differs slightly between "
        "thresholds."
    )
    return (
        Note("inconsistent_totals", Severity.INFO, text, affected_studies)
        if affected_studies
        else None
    )


def _validate_monotonicity(
    table: Table, records: Records, positives: Floats, curve_index: Ints, positivity_rule: Positive
) -> None:
    sort_order = np.lexsort((get_direction(positivity_rule) * records.value_index, curve_index))
    lenient_index, strict_index = sort_order[:-1], sort_order[1:]
    is_same_curve = curve_index[lenient_index] == curve_index[strict_index]
    differences = np.where(is_same_curve, positives[strict_index] - positives[lenient_index], 0)
    is_increase, is_decrease = differences > ROUNDING_TOLERANCE, differences < -ROUNDING_TOLERANCE
    if is_increase.sum() > 1 and not is_decrease.any():
        evidence = "More patients test positive at stricter thresholds"
        raise create_direction_error(evidence, positivity_rule, table)
    previous_index = find_representative_rows(curve_index)[curve_index]
    previous_index[strict_index] = lenient_index
    thresholds = records.values[records.value_index]
    table.add_faults(
        strict_index[is_increase],
        lambda record_index: (
            f"{POSITIVE_CELL_NAMES[records.group_index[record_index]]} is "
            f"{positives[record_index]:g} at threshold {thresholds[record_index]:g}, but only "
            f"{positives[previous_index[record_index]]:g} at the more lenient "
            f"{thresholds[previous_index[record_index]]:g}."
        ),
        "Positives cannot increase as the threshold becomes stricter. Check the counts, and that "
        f"positive={positivity_rule!r} is correct.",
        options=("positive",),
    )
