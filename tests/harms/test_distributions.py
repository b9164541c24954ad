import numpy as np
import pytest

from metacurve.harms.distributions import DISTRIBUTIONS


@pytest.mark.parametrize("distribution", DISTRIBUTIONS.values(), ids=DISTRIBUTIONS)
def test_hazard_inverses_round_trip(distribution):
    z = np.array([-60, -9, -3, -0.5, 0, 0.7, 3, 40.0])
    recovered_z = distribution.invert_log_cumulative_hazard(
        distribution.compute_log_cumulative_hazard(z)
    )
    assert recovered_z == pytest.approx(z, abs=1e-8)
    assert distribution.invert_log_hazard(distribution.compute_log_hazard(z)) == pytest.approx(
        z, abs=1e-8
    )
