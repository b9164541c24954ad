"""Multinomial cells: the counts between each study's consecutive reported thresholds."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import special

from metacurve.numerics.arrays import Floats, Ints

COUNT_TOLERANCE = 1e-9
"""The largest weighted count that is treated as zero, to allow for rounding error."""


@dataclass(frozen=True)
class Cells:
    """The C non-empty cells of U multinomial samples, sorted by sample.

    A sample is one disease group in one stratum of one study.

    Attributes
    ----------
    low, high : ndarray, shape (C,)
        The endpoints of each cell on the model's scale. Infinite where it is unbounded.
    counts : ndarray, shape (C,)
        The number of participants in each cell.
    sample_index : ndarray of int, shape (C,)
        The sample of each cell.
    study_index, stratum_index, group_index : ndarray of int, shape (U,)
        The study, stratum and disease group of each sample.
    log_coefficient : ndarray, shape (U,)
        The logarithm of each sample's multinomial coefficient.
    """

    low: Floats
    high: Floats
    counts: Floats
    sample_index: Ints
    study_index: Ints
    stratum_index: Ints
    group_index: Ints
    log_coefficient: Floats

    def iterate_blocks(self, block_size: int) -> Iterator[tuple[Cells, slice]]:
        """Yield each block of about ``block_size`` cells, with the slice of its samples.

        A block contains all the cells of each of its studies.
        """
        study_index = self.study_index[self.sample_index]
        block_index = np.searchsorted(study_index, study_index) // block_size
        boundaries = np.flatnonzero(np.diff(block_index, prepend=-1, append=-1))
        for start, stop in pairwise(boundaries):
            sample_slice = slice(self.sample_index[start], self.sample_index[stop - 1] + 1)
            block = Cells(
                low=self.low[start:stop],
                high=self.high[start:stop],
                counts=self.counts[start:stop],
                sample_index=self.sample_index[start:stop] - sample_slice.start,
                study_index=self.study_index[sample_slice],
                stratum_index=self.stratum_index[sample_slice],
                group_index=self.group_index[sample_slice],
                log_coefficient=self.log_coefficient[sample_slice],
            )
            yield block, sample_slice


def build_cells(positives: Floats, totals: Floats, cutpoints: Floats) -> Cells:
    """Convert the cumulative counts ``positives`` to multinomial cells by differencing.

    Parameters
    ----------
    positives, totals : ndarray, shape (studies, strata, 2, K)
        The number of positive results and the number tested. Where a sample's total differs between
        thresholds, the maximum is used.
    cutpoints : ndarray, shape (K,)
        The thresholds on the model's scale, ordered from most lenient to strictest. They may
        increase or decrease.
    """
    threshold_count, sample_sizes = len(cutpoints), totals.max(axis=-1).ravel()
    is_endpoint = np.column_stack([totals.reshape(-1, threshold_count) > 0, sample_sizes > 0])
    sample_index, end_index = np.nonzero(is_endpoint)
    is_first_cell = np.roll(end_index == threshold_count, 1)
    positives_at_end = np.where(
        end_index < threshold_count,
        positives.reshape(-1, threshold_count)[
            sample_index, np.minimum(end_index, threshold_count - 1)
        ],
        0.0,
    )
    positives_at_start = np.where(
        is_first_cell, sample_sizes[sample_index], np.roll(positives_at_end, 1)
    )
    counts = positives_at_start - positives_at_end

    strictest_cutpoint = np.inf if cutpoints[-1] > cutpoints[0] else -np.inf
    end_cutpoint = np.append(cutpoints, strictest_cutpoint)[end_index]
    start_cutpoint = np.where(is_first_cell, -strictest_cutpoint, np.roll(end_cutpoint, 1))
    low, high = np.minimum(start_cutpoint, end_cutpoint), np.maximum(start_cutpoint, end_cutpoint)
    # A cell that spans the whole scale has probability 1 under any parameters.
    is_informative = (counts > COUNT_TOLERANCE) & ((low > -np.inf) | (high < np.inf))
    low, high, counts = low[is_informative], high[is_informative], counts[is_informative]

    flat_sample_indices, sample_index = np.unique(sample_index[is_informative], return_inverse=True)
    log_coefficient = special.gammaln(np.bincount(sample_index, counts) + 1)
    log_coefficient -= np.bincount(sample_index, special.gammaln(counts + 1))
    study_index, stratum_index, group_index = np.unravel_index(
        flat_sample_indices, totals.shape[:3]
    )
    return Cells(
        low, high, counts, sample_index, study_index, stratum_index, group_index, log_coefficient
    )
