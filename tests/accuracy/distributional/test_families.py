import numpy as np
import pytest
from scipy import stats

from metacurve.accuracy.distributional.families import FAMILIES


@pytest.mark.parametrize(
    ("family_name", "distribution"),
    [("logistic", stats.logistic), ("normal", stats.norm), ("extreme_value", stats.gumbel_l)],
)
def test_family_matches_scipy_in_both_tails(family_name, distribution):
    family, low = FAMILIES[family_name], np.array([-35.0, -8, -0.3, 2, 5])
    high = low + 0.5
    expected_probability = np.where(
        low < 0,
        distribution.cdf(high) - distribution.cdf(low),
        distribution.sf(low) - distribution.sf(high),
    )
    expected_logit = distribution.logcdf(low) - distribution.logsf(low)
    interval_terms = family.evaluate_interval(low, np.array(0.5))
    assert interval_terms.log_probability == pytest.approx(np.log(expected_probability))
    assert interval_terms.high_ratio == pytest.approx(distribution.pdf(high) / expected_probability)
    assert family.compute_logit_cdf(low)[0] == pytest.approx(expected_logit)
    assert family.compute_quantile(distribution.cdf(low[:4])) == pytest.approx(low[:4])
