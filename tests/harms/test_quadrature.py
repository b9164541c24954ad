import numpy as np
import pytest

from metacurve.harms.quadrature import build_independent_rule
from tests.harms.reference_integrals import FOLLOW_UPS, create_weibull_cdf, integrate_adaptively


@pytest.mark.parametrize("shape", [0.5, 1, 1.5])
@pytest.mark.parametrize("rate", [1e-6, 0.01, 1])
def test_independent_rule_matches_adaptive_integration(shape, rate):
    cdf = create_weibull_cdf(rate, shape)
    times, weights = build_independent_rule(list(FOLLOW_UPS.values()))
    assert times.shape == (len(FOLLOW_UPS), 24)
    expected = [integrate_adaptively(follow_up, cdf) for follow_up in FOLLOW_UPS.values()]
    assert (weights * cdf(times)).sum(axis=1) == pytest.approx(expected, rel=1e-6, abs=1e-9)


def test_independent_rule_does_not_depend_on_other_arms():
    batch_rule = build_independent_rule(list(FOLLOW_UPS.values()))
    single_rule = build_independent_rule([FOLLOW_UPS["censored"]])
    assert np.array_equal(np.array(batch_rule)[:, 3], np.array(single_rule)[:, 0])
