import numpy as np
import pytest
from scipy import special

from metacurve import DataError
from metacurve.accuracy.generators import draw_counts
from metacurve.accuracy.ordinal import OrdinalModel, fit_batch
from metacurve.accuracy.ordinal.problem import build_problem
from metacurve.accuracy.ordinal.simulate import typical_data_sets


def simulate_misspecified_counts(seed):
    """Simulate the positives and totals of 2 to 13 studies that violate the ordinal model.

    Depending on ``seed``, sample sizes may be extreme, thresholds may be unreported and counts may
    be fractional.
    """
    rng = np.random.default_rng(seed)
    threshold_count, study_count = rng.choice([2, 3, 4, 8, 15]), rng.choice([2, 3, 5, 13])
    xi = -np.cumsum(rng.gamma(1, 5 / threshold_count, threshold_count))
    sd_threshold = rng.choice([0, 0.05, 0.5])
    xi = xi - xi.mean() - 1.5 + sd_threshold * rng.normal(size=(study_count, threshold_count))
    random_effects = rng.choice([0, 0.3, 2], (2, 1, 1)) * rng.normal(size=(2, study_count, 1))
    xi = -np.sort(-xi) + random_effects[0]
    eta = rng.uniform(0, 5) + random_effects[1] + rng.lognormal(0, 0.3, (study_count, 1)) * xi
    group_sizes = np.ceil(rng.choice([8, 40, 200, 5e4]) * rng.lognormal(0, 0.7, (study_count, 2)))
    counts = np.array(draw_counts(rng, np.stack([eta, xi], axis=1), group_sizes))
    sampling_weight = rng.choice([1, 0.31])
    is_reported = rng.random((study_count, 1, threshold_count)) < rng.choice([1, 0.6])
    counts *= sampling_weight * is_reported
    return counts[0, :, None], counts[1, :, None]


def test_misspecified_data_give_monotone_estimates_or_data_error():
    fitted_count = 0
    for seed in range(80):
        positives, totals = simulate_misspecified_counts(seed)
        result = fit_batch(positives[None], totals[None])
        if np.isnan(result.loglik[0]):
            with pytest.raises(DataError, match="Use fit_"):
                build_problem(positives, totals)
            continue
        fitted_count += 1
        is_reported = totals.any(axis=(0, 1, 2))
        proportions = special.expit(result.logits[0, is_reported])
        lower_limits, upper_limits = result.low[0, is_reported], result.high[0, is_reported]
        assert result.converged[0], seed
        assert (np.diff(proportions, axis=0) * [-1, 1] >= 0).all()
        assert (
            (lower_limits <= proportions)
            & (proportions <= upper_limits)
            & (lower_limits < upper_limits)
        ).all()
    assert fitted_count > 65


def test_result_is_independent_of_other_data_sets():
    positives, totals, _ = typical_data_sets(8, 8, seed=1, sd_threshold=0.03)
    totals[1, 1:] = 0
    positives[2, ..., 3] = positives[2, ..., 4]
    totals[3, 0, ..., 2:4] = totals[4, 1, ..., 5] = 0
    batch_result = fit_batch(positives, totals)
    assert batch_result.converged.tolist() == [True, False, *[True] * 6]
    for index in range(8):
        single_result = fit_batch(positives[index : index + 1], totals[index : index + 1])
        for field_name in ("logits", "se", "loglik"):
            np.testing.assert_array_equal(
                getattr(single_result, field_name)[0], getattr(batch_result, field_name)[index]
            )


def test_estimates_are_unbiased_with_nominal_coverage():
    positives, totals, true_logits = typical_data_sets(8, 200, seed=2)
    result = fit_batch(positives, totals)
    true_proportions = special.expit(true_logits)
    is_covered = (result.low < true_proportions) & (true_proportions < result.high)
    assert result.converged.all()
    assert result.logits.mean(axis=0) == pytest.approx(true_logits, abs=0.05)
    assert 0.92 < is_covered.mean() < 0.98
    assert result.heterogeneity[:, 2].mean() == pytest.approx(0.08, abs=0.01)


def test_estimates_converge_to_constrained_means_not_latent_means():
    model = OrdinalModel(xi=(-1, -1.05, -1.1, -1.6), sd_threshold=0.25, sd_study=0.2, sd_alpha=0.3)
    positives, totals = model.draw(np.random.default_rng(0), np.full((400, 2), 1000))
    result = fit_batch(positives[None], totals[None])
    assert np.abs(model.pooled_logits()[:, 1] + model.xi).max() > 0.15
    assert result.logits[0] == pytest.approx(model.pooled_logits(), abs=0.05)
    assert result.heterogeneity[0, :3] == pytest.approx([0.3, 0.2, 0.25], abs=0.03)


def test_large_studies_converge_with_random_slope():
    model = OrdinalModel.typical(12, sd_threshold=0.2, sd_log_slope=0.3)
    positives, totals = model.draw(np.random.default_rng(0), np.full((8, 2), 200_000))
    result = fit_batch(positives[None], totals[None], random_slope=True)
    assert result.converged.all()
    assert result.heterogeneity[0, 2] == pytest.approx(0.2, abs=0.05)


def test_large_studies_converge_with_zero_sd_threshold():
    model = OrdinalModel(xi=(1, 0.998, 0.3, -0.5, -0.503, -1.5, -3), sd_threshold=0, sd_alpha=1.5)
    rng = np.random.default_rng(0)
    data_sets = [model.draw(rng, np.full((5, 2), 1_000_000)) for _ in range(6)]
    result = fit_batch(*np.stack(data_sets, axis=1))
    assert result.converged.all()
    assert result.heterogeneity[:, 2].max() < 0.001


def test_fit_converges_at_maximum_threshold_count():
    positives, totals, true_logits = typical_data_sets(100, 1, seed=1, studies=6, sd_threshold=0.02)
    result = fit_batch(positives, totals)
    assert result.converged.all()
    assert (np.abs(result.logits - true_logits)[0, :90] < 4 * result.se[0, :90]).all()
