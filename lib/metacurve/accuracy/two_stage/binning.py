"""Bin patient-level continuous covariates, since the logit of one patient is uninformative."""

from dataclasses import replace

import numpy as np

from metacurve.accuracy.data.counts import Counts
from metacurve.accuracy.two_stage.notes import create_binning_note
from metacurve.numerics.arrays import Floats

BIN_COUNT = 3


def bin_covariates(counts: Counts) -> Counts:
    """Bin covariate terms into within-study tertiles, and merge equal strata of ``counts``.

    A term is binned only in a study where it has more than ``BIN_COUNT`` distinct values.
    """
    design = counts.design
    if design.matrix.shape[1] <= BIN_COUNT:
        return counts
    stratum_sizes = counts.totals.max(axis=-1).sum(axis=-1)
    binned_matrix = design.matrix.copy()
    for study_matrix, study_stratum_sizes in zip(binned_matrix, stratum_sizes, strict=True):
        for term_values in study_matrix.T:
            term_values[study_stratum_sizes > 0] = _replace_with_bin_means(
                term_values[study_stratum_sizes > 0], study_stratum_sizes[study_stratum_sizes > 0]
            )
    is_binned = (binned_matrix != design.matrix).any(axis=(0, 1))
    if not is_binned.any():
        return counts

    study_index, stratum_index = np.nonzero(stratum_sizes)
    stratum_values = binned_matrix[study_index, stratum_index]
    stratum_keys, key_index = np.unique(
        np.column_stack([study_index, stratum_values]), axis=0, return_inverse=True
    )
    merged_index = key_index.ravel() - np.searchsorted(stratum_keys[:, 0], study_index)
    merged_shape = len(stratum_sizes), merged_index.max() + 1

    def merge_strata(stratum_array: Floats, reduction: np.ufunc) -> Floats:
        merged_values = np.zeros((*merged_shape, *stratum_array.shape[2:]))
        reduction.at(
            merged_values, (study_index, merged_index), stratum_array[study_index, stratum_index]
        )
        return merged_values

    merged_matrix = np.zeros((*merged_shape, binned_matrix.shape[-1]))
    merged_matrix[study_index, merged_index] = stratum_values
    membership = merge_strata(design.membership, np.maximum)
    return replace(
        counts,
        positives=merge_strata(counts.positives, np.add),
        totals=merge_strata(counts.totals, np.add),
        design=replace(design, matrix=merged_matrix, membership=membership),
        notes=(*counts.notes, create_binning_note(np.array(design.terms)[is_binned])),
    )


def _replace_with_bin_means(values: Floats, weights: Floats) -> Floats:
    """Replace each of ``values`` by the mean of its tertile, weighted by ``weights``.

    Tied values share a bin. ``values`` is returned unchanged if it has at most ``BIN_COUNT``
    distinct values.
    """
    distinct_values, value_index = np.unique(values, return_inverse=True)
    if len(distinct_values) <= BIN_COUNT:
        return values
    frequencies = np.bincount(value_index, weights)
    midranks = frequencies.cumsum() - frequencies / 2
    bin_index = (BIN_COUNT * midranks / frequencies.sum()).astype(int)[value_index]
    weighted_sums = np.bincount(bin_index, weights * values)
    return weighted_sums[bin_index] / np.bincount(bin_index, weights)[bin_index]
