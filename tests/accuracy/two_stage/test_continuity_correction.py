import numpy as np
import pytest
from scipy import stats

from metacurve.accuracy.generators import draw_counts
from metacurve.accuracy.two_stage import fit_batch
from metacurve.accuracy.two_stage.continuity_correction import (
    compute_expected_logit,
    compute_stratification_bias,
)


@pytest.mark.parametrize("sample_size", [0, 1, 7, 300, 1_000_000])
@pytest.mark.parametrize("probability", [1e-6, 0.3, 0.97])
def test_expected_logit_matches_binomial_sum(sample_size, probability):
    success_counts = np.arange(sample_size + 1)
    expected = stats.binom.pmf(success_counts, sample_size, probability) @ np.log(
        (success_counts + 0.5) / (sample_size - success_counts + 0.5)
    )
    assert compute_expected_logit(
        np.array([sample_size]), np.array([probability])
    ) == pytest.approx(expected, abs=1e-4)


def test_stratification_bias_is_zero_for_single_stratum():
    totals = np.array([12.0, 0]).reshape(1, 1, 2, 1, 1)
    bias = compute_stratification_bias(0.75 * totals, totals, np.full(totals.shape, 0.9))
    assert bias[0, 0, 0] == pytest.approx(0, abs=1e-12)


def test_random_stratification_preserves_pooled_logits():
    rng = np.random.default_rng(0)
    logits = np.array([[2.5, 1.5], [-1.5, -2.5]]) + rng.normal(0, 0.5, (200, 2, 1))
    strata = [draw_counts(rng, logits, np.full((200, 2), 10)) for _ in range(6)]
    stratified_counts = np.stack(strata, axis=2)[:, None]
    unstratified_result = fit_batch(*stratified_counts.sum(axis=3, keepdims=True))
    assert fit_batch(*stratified_counts).logits == pytest.approx(
        unstratified_result.logits, abs=0.08
    )
