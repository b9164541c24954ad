import numpy as np
import pytest

from metacurve.numerics.covariance import inflate_to_sandwich


def test_sandwich_variance_of_a_mean_is_the_sample_variance_over_n():
    # The model assumes unit variance: too small for column 0 and too large for column 1.
    samples = np.random.default_rng(0).normal(size=(6, 2)) * [5, 0.1]
    covariance = inflate_to_sandwich(np.eye(2) / 6, samples - samples.mean(axis=0))
    assert covariance == pytest.approx(np.diag([samples[:, 0].var(ddof=1), 1]) / 6)
