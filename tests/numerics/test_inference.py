import numpy as np
import pytest
from scipy import special, stats

from metacurve.numerics.inference import (
    compute_clopper_pearson_limits,
    compute_critical_value,
    compute_degrees_of_freedom,
    compute_logit_limits,
)


def test_critical_values_match_published_tables():
    assert compute_critical_value([1, 4, 12, np.inf]) == pytest.approx(
        [12.7062, 2.7764, 2.1788, 1.9600], abs=1e-4
    )


@pytest.mark.parametrize("events", [0, 1, 7, 19, 20])
def test_exact_binomial_limits_match_scipy(events):
    expected = stats.binomtest(events, 20).proportion_ci()
    assert np.array(compute_clopper_pearson_limits(events, 20)) == pytest.approx(np.array(expected))


def test_logit_limits_match_scipy_except_where_exact_limits_are_given():
    exact_limits = np.array([[np.nan, np.nan], [0.9, 1.0]])
    limits = compute_logit_limits([1.2, np.inf], [0.3, 0.0], 7, exact_limits)
    assert limits[0] == pytest.approx(special.expit(stats.t.interval(0.95, 7, 1.2, 0.3)))
    assert limits[1].tolist() == [0.9, 1.0]


def test_degrees_of_freedom_are_at_least_one_and_infinite_for_wald():
    assert compute_degrees_of_freedom([13, 2], [1, 3], "t").tolist() == [12, 1]
    assert compute_degrees_of_freedom([13, 2], [1, 3], "wald").tolist() == [np.inf, np.inf]
