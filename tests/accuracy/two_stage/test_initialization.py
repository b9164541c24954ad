import numpy as np
import pytest

from metacurve.accuracy.two_stage import initialization
from metacurve.accuracy.two_stage.batch import fit_batch
from metacurve.accuracy.two_stage.covariance_structures import create_covariance_structure
from metacurve.accuracy.two_stage.likelihood import Likelihood
from metacurve.accuracy.two_stage.stage_one import compute_stage_one
from tests.accuracy.two_stage.examples import simulate_incomplete_counts

THRESHOLD_COUNT = 6


def build_likelihood(counts, covariance):
    basis = np.eye(2 * THRESHOLD_COUNT).reshape(2, THRESHOLD_COUNT, -1)
    structure = create_covariance_structure(covariance, THRESHOLD_COUNT)
    return Likelihood(compute_stage_one(*counts, "pooled"), basis, structure, "reml")


@pytest.mark.parametrize("covariance", ["ar1", "compound_symmetry"])
def test_refined_start_is_near_the_maximum_of_newtons_method_alone(covariance, monkeypatch):
    data_sets = [simulate_incomplete_counts(THRESHOLD_COUNT, seed) for seed in range(8)]
    counts = np.concatenate(data_sets, axis=1)
    likelihood, batch_indices = build_likelihood(counts, covariance), np.arange(len(data_sets))
    initial_x = np.tile(likelihood.structure.initial_x, (len(data_sets), 1))
    refined_x = initialization.refine_start(likelihood, initial_x)
    actual = fit_batch(*counts, covariance=covariance)
    monkeypatch.setattr(initialization, "MIN_STUDY_COUNT", np.inf)
    expected = fit_batch(*counts, covariance=covariance)
    assert (expected.loglik - likelihood(initial_x, batch_indices)[0] > 3).all()
    assert (expected.loglik - likelihood(refined_x, batch_indices)[0] < 0.1).all()
    np.testing.assert_allclose(actual.loglik, expected.loglik, atol=1e-7)
    np.testing.assert_allclose(actual.logits, expected.logits, atol=1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("initial_x", [[0, 0, 0.5, 0.3], [-5, 3, 1e-9, -1.5], [0.5, 0, 0.5, 0]])
def test_start_on_a_boundary_does_not_lower_the_likelihood(initial_x):
    likelihood = build_likelihood(simulate_incomplete_counts(THRESHOLD_COUNT, 0), "ar1")
    initial_x, batch_indices = np.array([initial_x], dtype=float), np.arange(1)
    refined_x = initialization.refine_start(likelihood, initial_x)
    assert likelihood(refined_x, batch_indices)[0] >= likelihood(initial_x, batch_indices)[0]
