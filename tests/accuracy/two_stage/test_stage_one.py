import numpy as np
import pytest

from metacurve import DataError, accuracy
from metacurve.accuracy.two_stage.stage_one import compute_pooled_proportions, compute_stage_one
from tests.accuracy.two_stage.examples import read_rows


def test_stage_one_applies_documented_continuity_corrections():
    data = read_rows(
        ("A", 1, 10, 0, 8, 12),
        ("A", 2, 6, 4, 2, 18),
        ("B", 1, 25, 5, 9, 31),
        ("B", 2, 20, 10, 3, 37),
    )
    pooled_fit = accuracy.fit_two_stage(data, within="pooled")
    odds = [10.5 / 0.5, 6.5 / 4.5, 12.5 / 8.5, 18.5 / 2.5]
    assert pooled_fit.stage_one().logit[:4].to_numpy() == pytest.approx(np.log(odds))
    lenient_proportion, strict_proportion = 36 / 41.5, 26.5 / 41.5
    assert pooled_fit.within_covariance("A").iloc[0, 1] == pytest.approx(
        1 / (10 * lenient_proportion * (1 - strict_proportion))
    )
    with pytest.raises(DataError, match="no study 'C'"):
        pooled_fit.within_covariance("C")

    observed_rows = accuracy.fit_two_stage(data, within="observed").stage_one()
    assert observed_rows.logit[:2].to_numpy() == pytest.approx(np.log([11 / 0.5, 6.5 / 5]))
    assert observed_rows.se[0] ** 2 == pytest.approx(1 / 11 + 1 / 0.5)


def test_within_covariance_matches_empirical_sampling_covariance():
    rng, sample_size, probabilities = np.random.default_rng(0), 5000, [0.1, 0.2, 0.4, 0.3]
    cell_counts = rng.multinomial(sample_size, probabilities, (20_000, 2))
    positives = sample_size - cell_counts.cumsum(axis=-1)[..., :-1]
    totals = np.full(positives.shape, float(sample_size))
    stage_one = compute_stage_one(positives[None, :, None], totals[None, :, None], "pooled")
    precision, _ = stage_one.compute_precision()
    expected = np.cov(stage_one.logits[0, :, 0, 0].T)
    assert np.linalg.inv(precision[0, 0, 0, 0]) == pytest.approx(expected, rel=0.1)


def test_pooled_proportions_are_consistent_with_unreported_thresholds():
    expected = np.array([0.9, 0.7, 0.4, 0.2])
    is_reported = np.array([[1, 0, 1, 0], [0, 1, 0, 1], [1, 1, 0, 0]], dtype=bool)[None, :, None]
    sample_sizes = np.full((1, 3, 1, 1), 1e5)
    positives = expected * sample_sizes * is_reported
    actual = compute_pooled_proportions(positives, is_reported, sample_sizes)
    assert actual[0, 0] == pytest.approx(expected, abs=0.002)
