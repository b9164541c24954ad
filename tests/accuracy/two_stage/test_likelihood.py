import numpy as np
import pytest

from metacurve.accuracy.two_stage import likelihood
from metacurve.accuracy.two_stage.covariance_structures import create_covariance_structure
from metacurve.accuracy.two_stage.stage_one import compute_stage_one
from tests.accuracy.two_stage.examples import simulate_incomplete_counts


@pytest.mark.parametrize("method", ["ml", "reml"])
@pytest.mark.parametrize("covariance", ["ar1", "compound_symmetry", "unstructured"])
def test_derivatives_match_finite_differences(covariance, method, monkeypatch):
    monkeypatch.setattr(likelihood, "MEMORY_CHUNK_SIZE", 600)
    structure = create_covariance_structure(covariance, 3)
    stage_one = compute_stage_one(*simulate_incomplete_counts(3, seed=1), "pooled")
    objective = likelihood.Likelihood(stage_one, np.eye(6).reshape(2, 3, 6), structure, method)
    x = structure.initial_x + np.random.default_rng(0).normal(0, 0.1, (1, len(structure.initial_x)))
    steps, batch_indices = 1e-5 * np.eye(x.size), np.zeros(x.size, dtype=int)
    _, gradient, hessian = objective(x, batch_indices[:1])
    forward_evaluation = objective(x + steps, batch_indices)
    backward_evaluation = objective(x - steps, batch_indices)
    assert gradient[0] == pytest.approx(
        (forward_evaluation[0] - backward_evaluation[0]) / 2e-5, abs=1e-4
    )
    assert hessian[0] == pytest.approx(
        (forward_evaluation[1] - backward_evaluation[1]) / 2e-5, abs=1e-3
    )
