"""The network of direct comparisons between tests, or between the levels of any covariate."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from metacurve.accuracy.data.counts import Counts
from metacurve.formatting import format_value
from metacurve.numerics.arrays import Ints


@dataclass(frozen=True)
class Network:
    """A graph of T tests, with an edge between two tests that a study compares directly.

    Attributes
    ----------
    labels : tuple of str
        The name of each test.
    study_counts : ndarray of int, shape (T, T)
        The number of studies that evaluate both tests or, on the diagonal, each test.
    """

    labels: tuple[str, ...]
    study_counts: Ints

    @classmethod
    def from_counts(cls, counts: Counts, covariate: str = "test") -> Self:
        """Build the network of the categorical ``covariate`` of ``counts``."""
        level_labels = np.array([format_value(value) for value in counts.design.levels[covariate]])
        labels = tuple(dict.fromkeys(level_labels.tolist()))
        has_test = counts.design.membership.any(axis=1) @ (level_labels[:, None] == labels)
        return cls(labels, has_test.T.astype(int) @ has_test)

    def find_best_connected(self) -> str:
        """Find the label of the test that has the most neighbours.

        Ties are broken by the total study count of its edges, then by the order of ``labels``.
        """
        edge_study_counts = self.study_counts - np.diag(self.study_counts.diagonal())
        return self.labels[
            np.lexsort((-edge_study_counts.sum(axis=1), -(edge_study_counts > 0).sum(axis=1)))[0]
        ]


def count_tests(counts: Counts) -> int:
    """Count the levels of the covariate ``test`` in ``counts``, or return 0 if it is absent."""
    levels = counts.design.levels
    return levels["test"].nunique() if "test" in levels else 0
