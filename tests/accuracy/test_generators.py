import numpy as np
import pytest
from scipy.special import expit

from metacurve import DataError
from metacurve.accuracy import generators
from metacurve.accuracy.generators import THESIS_SCENARIOS, ThesisDesign


def test_sequential_sampler_and_truth_match_naive_rejection_sampling():
    design = ThesisDesign(
        threshold_correlation=0.75, outcome_correlation=0.75, variances=(0.25, 0.1)
    )
    rng = np.random.default_rng(1)
    sd = np.sqrt(design.variances)
    lags = np.abs(np.subtract.outer(range(8), range(8)))
    covariance = np.kron(np.outer(sd, sd) * [[1, 0.75], [0.75, 1]], 0.75**lags)
    mean = (design.nominal * [1, -1]).T.ravel()
    proposals = rng.multivariate_normal(mean, covariance, 200_000).reshape(-1, 2, 8)
    rejection_samples = proposals[(np.diff(proposals) < 0).all(axis=(1, 2))]
    sequential_samples = generators.draw_ordered_logits(rng, design, 20_000)
    np.testing.assert_allclose(
        sequential_samples.mean(axis=0), rejection_samples.mean(axis=0), atol=0.015
    )
    covariances = [
        np.cov(logits.reshape(-1, 16).T) for logits in (sequential_samples, rejection_samples)
    ]
    np.testing.assert_allclose(*covariances, atol=0.012)
    true_logits = generators.thesis_truth(design)
    np.testing.assert_allclose(true_logits, rejection_samples.mean(axis=0).T * [1, -1], atol=0.01)
    assert expit(true_logits[-1, 0]) < 0.53


def test_draw_counts_has_cumulative_multinomial_moments():
    logits = np.broadcast_to([2.0, 0.5, -1.0], (4000, 3))
    positives, totals = generators.draw_counts(np.random.default_rng(1), logits, np.full(4000, 50))
    lenient_probability, strict_probability = expit([2.0, -1.0])
    expected_covariance = 50 * strict_probability * (1 - lenient_probability)
    assert (totals == 50).all()
    assert (np.diff(positives) <= 0).all()
    np.testing.assert_allclose(positives.mean(axis=0), 50 * expit(logits[0]), atol=0.2)
    assert np.cov(positives.T)[0, 2] == pytest.approx(expected_covariance, abs=0.35)


def test_every_thesis_scenario_yields_positive_totals():
    assert len(set(THESIS_SCENARIOS)) == 16
    for design in THESIS_SCENARIOS:
        positives, totals = generators.simulate_thesis(np.random.default_rng(1), design)
        assert positives.shape == totals.shape == (13, 1, 2, 8)
        assert (totals >= 1).all()


def test_design_rejects_increasing_sensitivity():
    with pytest.raises(DataError, match="sensitivity must decrease") as error:
        ThesisDesign(sensitivity=[0.7, 0.8], specificity=[0.7, 0.8])
    assert [fault.options for fault in error.value.faults] == [("sensitivity", "specificity")]


def test_sampler_rejects_design_with_negligible_acceptance_rate():
    sensitivity = np.linspace(0.8, 0.79, 30)
    design = ThesisDesign(sensitivity=sensitivity, specificity=sensitivity[::-1])
    with pytest.raises(DataError, match="Almost no simulated study"):
        generators.simulate_thesis(np.random.default_rng(1), design)
