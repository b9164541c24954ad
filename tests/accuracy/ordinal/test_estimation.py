import numpy as np
import pytest

from benchmarks.validation.ordinal_convergence import compute_multistart_ranges
from metacurve.accuracy.ordinal import estimation
from metacurve.accuracy.ordinal.problem import build_problem
from metacurve.accuracy.ordinal.simulate import typical_data_sets


def test_restart_escapes_local_maximum_at_zero_sd_threshold(monkeypatch):
    positives = np.array(
        [
            [[26, 25, 23, 23, 22, 22, 22, 22], [28, 23, 16, 15, 14, 14, 14, 13]],
            [[9, 8, 7, 6, 6, 6, 6, 6], [29, 29, 24, 23, 17, 14, 14, 14]],
            [[5, 5, 5, 5, 5, 5, 5, 5], [125, 118, 117, 115, 111, 97, 90, 87]],
        ],
        dtype=float,
    )[:, None]
    group_sizes = np.array([[30, 87], [13, 72], [5, 158]], dtype=float)
    problem = build_problem(positives, group_sizes[:, None, :, None].repeat(8, axis=-1))
    (restarted_estimate,) = estimation.solve_problems([problem])
    monkeypatch.setattr(estimation, "MAX_RESTART_STUDY_COUNT", 0)
    (single_start_estimate,) = estimation.solve_problems([problem])
    assert single_start_estimate.converged and single_start_estimate.sd_threshold == 0
    assert restarted_estimate.loglik > single_start_estimate.loglik + 1
    assert restarted_estimate.sd_threshold > 0.1


def test_random_starts_converge_to_same_optimum():
    positives, totals, _ = typical_data_sets(8, 1, seed=3, studies=13)
    loglik_range, proportion_range = compute_multistart_ranges(positives[0], totals[0])
    assert loglik_range < 1e-3
    assert proportion_range < 1e-3


@pytest.mark.parametrize("sd_threshold", [0.05, 0.1])
def test_initial_sd_threshold_is_near_the_true_value_on_average(sd_threshold):
    positives, totals, _ = typical_data_sets(12, 8, 20, studies=60, sd_threshold=sd_threshold)
    initial_variances = [
        problem.variance_scale * np.expm1(problem.start[problem.layout.threshold_variance_index])
        for problem in map(build_problem, positives, totals, strict=True)
    ]
    assert np.sqrt(initial_variances).mean() == pytest.approx(sd_threshold, rel=0.2)
