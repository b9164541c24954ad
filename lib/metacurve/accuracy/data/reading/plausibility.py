"""Check the plausibility of a whole dataset's counts, study names and disease groups."""

from collections import defaultdict

import numpy as np

from metacurve.accuracy.data.counts import DISEASED, NON_DISEASED
from metacurve.accuracy.data.factorization import combine_codes
from metacurve.accuracy.data.records import Records
from metacurve.accuracy.data.validation import GROUP_NAMES
from metacurve.errors import DataError, Fault
from metacurve.formatting import format_quoted_list
from metacurve.notes import Note, Severity
from metacurve.numerics.arrays import Floats
from metacurve.tables.values import normalize_name

MONOTONE_STEPS_FOR_NOTE, MONOTONE_STEPS_FOR_ERROR = 6, 20
"""The minimum numbers of monotone steps between adjacent scores that suggest cumulative counts."""


def remove_empty_records(records: Records) -> Records:
    """Remove from ``records`` the rows with no patients, and any study that has no other rows."""
    if records.patient_counts.all():
        return records
    is_nonempty = records.patient_counts > 0
    if records.layout != "patients":
        is_nonempty = is_nonempty.reshape(-1, 2).any(axis=1).repeat(2)
    if not is_nonempty.any():
        raise DataError(Fault("Every count is zero.", "Fill them in.", records.table.name))
    nonempty_records = records.take_rows(is_nonempty)
    affected_studies = (
        set(records.list_studies(~is_nonempty))
        if records.layout == "2x2"
        else set(records.studies) - set(nonempty_records.studies)
    )
    if affected_studies:
        text = "Excluded rows with no patients, from these studies."
        note = Note("empty_rows", Severity.INFO, text, tuple(sorted(affected_studies)))
        records.table.add_note(note)
    return nonempty_records


def detect_misentered_counts(records: Records) -> Note | None:
    """Detect proportions, percentages or cumulative counts entered as counts in ``records``.

    Raise ``DataError`` for proportions, or for cumulative counts with at least
    ``MONOTONE_STEPS_FOR_ERROR`` monotone steps. Return a warning for weaker evidence, and otherwise
    ``None``.
    """
    if records.positives is not None:
        if np.allclose(records.patient_counts, 1, atol=0.02) and (records.positives % 1).any():
            problem = "tp + fn and fp + tn are always 1, so these are proportions."
            raise DataError(Fault(problem, "Give numbers of patients.", records.table.name))
        if len(records.studies) > 2 and np.allclose(records.patient_counts, 100, atol=0.2):
            text = "Every group has 100 patients. If these are percentages, give counts instead."
            return Note("possible_percentages", Severity.WARNING, text)
    return _check_cumulative_counts(records) if records.layout == "scores" else None


def check_duplicate_studies(
    studies: tuple[str, ...], positives: Floats, totals: Floats
) -> Note | None:
    """Return a warning if several ``studies`` have identical counts, and otherwise ``None``.

    ``positives`` and ``totals`` have shape (studies, 2, thresholds).
    """
    studies_by_counts = defaultdict(list)
    for study, study_positives, study_totals in zip(studies, positives, totals, strict=True):
        studies_by_counts[study_positives.tobytes(), study_totals.tobytes()].append(study)
    duplicate_studies = tuple(
        *matching_studies
        for matching_studies in studies_by_counts.values()
        if len(matching_studies) > 1
    )
    text = "Check that no study was entered twice, since these have identical counts."
    return (
        Note("identical_counts", Severity.WARNING, text, duplicate_studies)
        if duplicate_studies
        else None
    )


def check_study_names(studies: tuple[str, ...]) -> Note | None:
    """Return a warning if several ``studies`` have the same non-numeric normalized name."""
    spellings_by_key = defaultdict(list)
    for study in studies:
        spellings_by_key[normalize_name(study)].append(study)
    similar_names = [
        *spellings
        for key, spellings in spellings_by_key.items()
        if len(spellings) > 1 and not key.isdigit()
    ]
    text = f"{format_quoted_list(similar_names)} count as different studies. Check their spelling."
    return Note("similar_study_names", Severity.WARNING, text) if similar_names else None


def check_disease_groups(records: Records, totals: Floats) -> list[Note]:
    """Return a note for each disease group that is absent from some of ``records.studies``.

    ``totals`` contains the patient counts, with shape (studies, 2, thresholds). Raise ``DataError``
    if a group is absent from every study.
    """
    notes = []
    for group_index, estimable_measure, note_code in [
        (DISEASED, "specificity", "no_diseased_patients"),
        (NON_DISEASED, "sensitivity", "no_non_diseased_patients"),
    ]:
        group_name = GROUP_NAMES[group_index]
        study_indices = np.flatnonzero(~totals[:, group_index].any(axis=-1))
        if len(study_indices) == len(records.studies):
            problem = f"There are no {group_name} patients in any study."
            remedy = "Both groups are needed. Check the columns and their coding."
            raise DataError(Fault(problem, remedy, records.table.name))
        if len(study_indices):
            text = f"Studies with no {group_name} patients inform only {estimable_measure}."
            studies = tuple(records.studies[study_index] for study_index in study_indices)
            notes.append(Note(note_code, Severity.INFO, text, studies))
    return notes


def check_study_count(studies: tuple[str, ...]) -> Note | None:
    """Return a warning if ``studies`` has exactly one element, and otherwise ``None``."""
    text = "There is only one study, so between-study heterogeneity cannot be estimated."
    return Note("single_study", Severity.WARNING, text) if len(studies) == 1 else None


def _check_cumulative_counts(records: Records) -> Note | None:
    curve_index = combine_codes(records.study_index, records.test_index, records.group_index)
    sort_order = np.lexsort((records.value_index, curve_index))
    differences = np.diff(records.patient_counts[sort_order])[np.diff(curve_index[sort_order]) == 0]
    if (differences > 0).any() == (differences < 0).any():
        return None
    problem = (
        f"The counts only {'increase' if differences.sum() > 0 else 'decrease'} with the score, in "
        "both groups of every study. They must be the numbers of patients with exactly each "
        "score, not cumulative counts."
    )
    if np.count_nonzero(differences) >= MONOTONE_STEPS_FOR_ERROR:
        raise DataError(Fault(problem, "Or give 2×2 counts instead.", records.table.name))
    if len(differences) < MONOTONE_STEPS_FOR_NOTE:
        return None
    return Note("possible_cumulative_counts", Severity.WARNING, problem)
