from itertools import combinations

import numpy as np
import pytest
from numpy.polynomial import hermite_e

from metacurve.numerics.expectation_propagation import compute_pairwise_correction


@pytest.mark.parametrize(
    ("skewness", "excess_kurtosis"),
    [([0.6, -0.3, 0.4], [0, 0, 0]), ([0, 0, 0], [0.5, 0.8, -0.2])],
    ids=["third_order", "fourth_order"],
)
def test_pairwise_correction_matches_quadrature(skewness, excess_kurtosis):
    """The correction is the sum of E[(r_i − 1)(r_j − 1)] over pairs of factors i and j.

    Here r is the ratio of the tilted density to the marginal density. For a Gram–Charlier density,
    r is a polynomial, so Gauss–Hermite quadrature is exact.
    """
    correlation = np.array([[1, -0.6, 0.3], [-0.6, 1, 0.4], [0.3, 0.4, 1]])
    nodes, weights = hermite_e.hermegauss(8)
    weights /= weights.sum()

    def compute_ratio_minus_one(index, z):
        return hermite_e.hermeval(z, [0, 0, 0, skewness[index] / 6, excess_kurtosis[index] / 24])

    expected = 0.0
    for i, j in combinations(range(3), 2):
        z = correlation[i, j] * nodes[:, None] + np.sqrt(1 - correlation[i, j] ** 2) * nodes
        integrand = compute_ratio_minus_one(i, nodes[:, None]) * compute_ratio_minus_one(j, z)
        expected += weights @ integrand @ weights

    sd = np.array([[0.5, 1.5, 2.0]])
    actual = compute_pairwise_correction(
        (correlation * sd * sd.T)[None], sd**3 * skewness, sd**4 * excess_kurtosis
    )
    assert actual == pytest.approx([expected], rel=1e-9)
