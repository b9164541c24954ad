"""Select which counts from patient rows are suppressed in tables and figures. Fits use them all."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from metacurve.accuracy.data.counts import Counts
from metacurve.accuracy.data.factorization import (
    combine_codes,
    encode_series,
    find_representative_rows,
)
from metacurve.accuracy.data.records import Records
from metacurve.numerics.arrays import Bools, Floats

MIN_PATIENT_COUNT = 5
"""The minimum number of patients, over both disease groups, in a displayed subgroup or a bin."""


@dataclass(frozen=True, kw_only=True)
class PatientCounts(Counts):
    """Counts that were tabulated from patient rows, and so are subject to suppression.

    Attributes
    ----------
    suppressed_studies : tuple of frozenset of str
        For each row of ``design.levels``, the studies whose counts in that subgroup are suppressed.
    """

    suppressed_studies: tuple[frozenset[str], ...]


def mark_suppressed_counts(counts: Counts, unweighted_totals: Floats) -> PatientCounts:
    """Return ``counts`` with the studies to suppress in each subgroup.

    ``unweighted_totals`` is ``counts.totals`` without sampling weights.
    """
    design = counts.design
    patient_counts = np.einsum("isg,isl->il", unweighted_totals[..., 0], design.membership)
    categorical_levels = design.levels.drop(columns=list(design.terms), errors="ignore")
    # The levels of a subgroup differ only in continuous covariates, and have the same patients.
    subgroup_index = combine_codes(
        np.zeros(len(categorical_levels), dtype=int),
        *(encode_series(column) for _, column in categorical_levels.items()),
    )
    level_index = find_representative_rows(subgroup_index)
    # A study's tests have the same patients, so each test has its own totals.
    subgroup_tests = np.broadcast_to(categorical_levels.get("test", ""), len(categorical_levels))[
        level_index
    ]
    is_suppressed = np.zeros((len(patient_counts), len(level_index)), dtype=bool)
    for test in set(subgroup_tests):
        is_suppressed[:, subgroup_tests == test] = find_suppressed_cells(
            patient_counts[:, level_index[subgroup_tests == test]]
        )
    return PatientCounts(
        **vars(counts),
        suppressed_studies=tuple(
            frozenset(compress(counts.studies, mask)) for mask in is_suppressed.T[subgroup_index]
        ),
    )


def count_sampled_patients(records: Records) -> Floats:
    """Return the number of patients in each of ``records``, without sampling weights."""
    if records.weights is None:
        return records.patient_counts
    return (records.patient_counts / records.weights).round()


def find_suppressed_cells(cell_sizes: Floats) -> Bools:
    """Return the mask of ``cell_sizes`` to withhold by primary and complementary suppression.

    ``cell_sizes`` has shape (studies, subgroups). A non-empty cell with fewer than
    ``MIN_PATIENT_COUNT`` patients is suppressed. The smallest remaining cells are then suppressed,
    until subtraction from a study's total or the grand total gives only a sum over several cells,
    of at least ``MIN_PATIENT_COUNT`` patients.
    """
    is_suppressed = (cell_sizes > 0) & (cell_sizes < MIN_PATIENT_COUNT)
    while True:
        for study_index in np.flatnonzero(is_suppressed.any(axis=1)):
            study_cell_sizes, study_mask = cell_sizes[study_index], is_suppressed[study_index]
            while (
                cell_index := _find_complementary_cell(study_cell_sizes, study_mask)
            ) is not None:
                study_mask[cell_index] = True
        if (
            cell_index := _find_complementary_cell(cell_sizes.ravel(), is_suppressed.ravel())
        ) is None:
            return is_suppressed
        is_suppressed.flat[cell_index] = True


def _find_complementary_cell(cell_sizes: Floats, is_suppressed: Bools) -> int | None:
    """Return the index of the smallest positive ``cell_sizes`` element not in ``is_suppressed``.

    Return ``None`` if there is none, if no cell is suppressed, or if the suppressed cells are at
    least two and sum to at least ``MIN_PATIENT_COUNT``.
    """
    suppressed_sizes = cell_sizes[is_suppressed]
    is_protected = len(suppressed_sizes) > 1 and suppressed_sizes.sum() >= MIN_PATIENT_COUNT
    candidate_indices = np.flatnonzero((cell_sizes > 0) & ~is_suppressed)
    if is_protected or not len(suppressed_sizes) or not len(candidate_indices):
        return None
    return int(candidate_indices[cell_sizes[candidate_indices].argmin()])
