"""The counts of many studies in the layout of the likelihood, with studies on the last axis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metacurve.numerics.arrays import Floats, Ints

MAX_SINGLE_PRECISION_SIZE = 20_000
"""The study size up to which single precision changes a log-likelihood by less than 0.01."""


@dataclass(frozen=True)
class StudyCounts:
    """The counts of U studies, each with S strata and two outcomes.

    Attributes
    ----------
    successes, totals : ndarray, shape (S, 2, U)
        The numbers of correctly classified patients and of all patients.
    design : ndarray, shape (T, S, U)
        The design matrix: an intercept, then the covariates.
    """

    successes: Floats
    totals: Floats
    design: Floats

    def select_studies(self, study_indices: Ints | slice) -> StudyCounts:
        """Select the studies at ``study_indices``.

        The arrays are views if ``study_indices`` is a slice, and otherwise contiguous copies.
        """
        arrays = (self.successes, self.totals, self.design)
        if isinstance(study_indices, slice):
            return StudyCounts(*(array[..., study_indices] for array in arrays))
        return StudyCounts(*(array.take(study_indices, axis=-1) for array in arrays))

    @cached_property
    def failures(self) -> Floats:
        """The numbers of misclassified patients, shape (S, 2, U)."""
        return self.totals - self.successes

    def reduce_precision(self) -> StudyCounts:
        """Convert to single precision, which is twice as fast, unless a study is too large."""
        if self.totals.sum(axis=(0, 1)).max(initial=0) > MAX_SINGLE_PRECISION_SIZE:
            return self
        arrays = (self.successes, self.totals, self.design)
        return StudyCounts(*(array.astype(np.float32) for array in arrays))

    @cached_property
    def empirical_logits(self) -> tuple[Floats, Floats]:
        """The result of ``compute_combined_logits``, for starting values only."""
        return compute_combined_logits(self.successes, self.totals)


@dataclass(frozen=True)
class OutcomeCounts:
    """One outcome of P problems: (P, N, S) ``successes`` and ``totals``; (P, N, S, T) design."""

    successes: Floats
    totals: Floats
    design: Floats


def compute_combined_logits(successes: Floats, totals: Floats) -> tuple[Floats, Floats]:
    """Compute the (1, ...) empirical logits of the strata on axis 0 combined, and precisions.

    Each stratum has its proportion of the precision, so the precisions have the shape of
    ``totals``. A small stratum's own empirical logit would be near 0, whatever the accuracy.
    """
    if len(totals) == 1:
        return compute_empirical_logits(successes, totals)
    combined_totals = totals.sum(axis=0)
    logits, precision = compute_empirical_logits(successes.sum(axis=0), combined_totals)
    return logits[None], totals * (precision / (combined_totals + 1e-30))


def compute_empirical_logits(successes: Floats, totals: Floats) -> tuple[Floats, Floats]:
    """Compute the logits of ``successes / totals``, and their precisions.

    Both add 0.5 to the successes and to the failures. A precision is 0 where ``totals`` is 0.
    """
    # Compressed strata may have successes outside this range.
    successes = np.minimum(np.maximum(successes, 0), totals)
    corrected_successes, corrected_failures = successes + 0.5, totals - successes + 0.5
    precisions = totals * corrected_successes * corrected_failures / (totals + 1) ** 2
    return np.log(corrected_successes / corrected_failures), precisions
