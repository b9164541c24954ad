import numpy as np
import pytest

from benchmarks.validation.ordinal_likelihood import estimate_loglik
from metacurve.accuracy.ordinal import OrdinalModel, likelihood
from metacurve.accuracy.ordinal.estimation import build_likelihood, solve_problems
from metacurve.accuracy.ordinal.likelihood import PropagationSettings
from metacurve.accuracy.ordinal.problem import build_problem
from metacurve.accuracy.ordinal.simulate import typical_data_sets


def simulate_counts(threshold_count, **parameters):
    positives, totals, _ = typical_data_sets(threshold_count, 1, seed=3, studies=5, **parameters)
    return positives[0], totals[0]


def simulate_incomplete_fractional_counts():
    positives, totals = simulate_counts(6)
    is_reported = np.random.default_rng(0).random((5, 1, 1, 6)) < 0.65
    return 0.37 * positives * is_reported, 0.37 * totals * is_reported, None


def simulate_two_strata():
    # Equal seeds give the two strata of a study the same random effects.
    strata = [
        OrdinalModel.typical(4, alpha=alpha).draw(
            np.random.default_rng(1), np.full((5, 2), group_size)
        )
        for alpha, group_size in ((3.0, 60), (2.2, 90))
    ]
    design = np.broadcast_to([[0.0], [1.0]], (5, 2, 1))
    return *np.concatenate(strata, axis=2), design


DATA_FACTORIES = {
    "four_thresholds": lambda: (*simulate_counts(4, sd_threshold=0.1), None),
    "sparse": lambda: (*simulate_counts(27, sd_threshold=0.1), None),
    "coupled_gaps": lambda: (*simulate_counts(8, sd_threshold=0.3), None),
    "incomplete_fractional": simulate_incomplete_fractional_counts,
    "two_strata": simulate_two_strata,
    "random_slope": lambda: (*simulate_counts(8, sd_log_slope=0.4), None),
}


@pytest.mark.parametrize("case_name", DATA_FACTORIES)
def test_loglik_matches_importance_sampling(case_name):
    positives, totals, design = DATA_FACTORIES[case_name]()
    problem = build_problem(positives, totals, design, random_slope=case_name == "random_slope")
    (estimate,) = solve_problems([problem])
    expected, monte_carlo_se = estimate_loglik(estimate, positives, totals, 3000, design)
    assert estimate.converged
    assert monte_carlo_se < 0.05
    assert estimate.loglik == pytest.approx(expected, abs=0.12)


@pytest.mark.parametrize(
    "case_name", [case_name for case_name in DATA_FACTORIES if case_name != "sparse"]
)
def test_derivatives_match_central_differences(case_name):
    problem = build_problem(*DATA_FACTORIES[case_name](), random_slope=case_name == "random_slope")
    settings = PropagationSettings(min_tolerance=1e-6, max_tolerance=1e-6)
    objective, batch_indices = build_likelihood([problem], settings), np.array([0])
    point = problem.start[None] + 0.05
    point[:, problem.layout.threshold_variance_index] = 5 if case_name == "coupled_gaps" else 1
    objective(point, batch_indices)
    _, (gradient,), (hessian,) = objective(point, batch_indices)
    evaluations = [
        (objective(point + step, batch_indices), objective(point - step, batch_indices))
        for step in 1e-3 * np.eye(point.size)
    ]
    expected_gradient, expected_hessian = (
        np.array(
            [
                (forward_evaluation[derivative_order] - backward_evaluation[derivative_order])[0]
                / 2e-3
                for forward_evaluation, backward_evaluation in evaluations
            ]
        )
        for derivative_order in (0, 1)
    )
    scale = np.sqrt(np.abs(np.diag(expected_hessian)) + 1)
    assert np.abs((expected_gradient - gradient) / scale).max() < 0.002
    assert np.abs((expected_hessian - hessian) / np.outer(scale, scale)).max() < 0.03


def test_estimate_is_invariant_to_chunk_size(monkeypatch):
    problem = build_problem(*simulate_counts(8))
    (expected,) = solve_problems([problem])
    monkeypatch.setattr(likelihood, "PROJECTION_CHUNK_SIZE", 900)
    (chunked_estimate,) = solve_problems([problem])
    assert chunked_estimate.loglik == pytest.approx(expected.loglik, abs=1e-8)
    assert chunked_estimate.covariance == pytest.approx(expected.covariance, abs=1e-8)
