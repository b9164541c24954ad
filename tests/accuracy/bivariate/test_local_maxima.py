import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from metacurve import accuracy


def test_dominant_study_does_not_leave_the_fit_at_a_local_maximum():
    """A local maximum, 2.9 lower, has a logit sensitivity of 3.86 and a correlation of −1."""
    diseased = np.array([2000] + [20] * 29)
    false_negatives = np.zeros(30, dtype=int)
    false_negatives[[0, 3, 4, 8, 24, 27, 28]] = 62, 4, 3, 3, 1, 1, 1
    false_positives = np.array(
        [
            [128, 2, 1, 4, 20, 32, 2, 12, 0, 5, 1, 25, 10, 4, 6],
            [52, 0, 5, 12, 2, 17, 14, 10, 4, 4, 0, 31, 15, 1, 25],
        ]
    ).ravel()
    table = pd.DataFrame({"study": range(30), "fn": false_negatives, "fp": false_positives})
    table = table.assign(tp=diseased - false_negatives, tn=3 * diseased - false_positives)
    fit = accuracy.fit_bivariate(accuracy.read(table), interval="t")

    step = 0.04
    grid = np.arange(-6, 14, step)
    covariance = np.outer([1.73, 1.64], [1.73, 1.64]) * [[1, -0.32], [-0.32, 1]]
    points = np.stack(np.meshgrid(grid, grid, indexing="ij"), axis=-1)
    masses = stats.multivariate_normal.pdf(points, [4.96, 2.21], covariance) * step**2
    sensitivity_terms, specificity_terms = (
        stats.binom.pmf(errors[:, None], totals[:, None], special.expit(-grid))
        for errors, totals in ((false_negatives, diseased), (false_positives, 3 * diseased))
    )
    expected = np.log(np.vecdot(sensitivity_terms @ masses, specificity_terms)).sum()
    assert fit.loglik == pytest.approx(expected, abs=0.01)
