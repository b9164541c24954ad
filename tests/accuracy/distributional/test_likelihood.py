from functools import partial

import numpy as np
import pytest

from metacurve.accuracy.distributional.families import FAMILIES
from metacurve.accuracy.distributional.likelihood import Likelihood
from metacurve.accuracy.distributional.simulate import ScoreModel
from tests.accuracy.distributional.examples import fit_simulated_data


@pytest.mark.parametrize("family", FAMILIES)
def test_derivatives_match_finite_differences(family):
    fit = fit_simulated_data(ScoreModel(family), 8)
    cells, rng = fit.problem.cells, np.random.default_rng(0)
    covariates = rng.normal(size=(len(cells.group_index), 2))
    study_weights = np.tile(np.arange(8.0) % 3, (9, 1))
    likelihood = Likelihood(cells, covariates, FAMILIES[family], study_weights, np.zeros((8, 2)))
    objective = partial(likelihood, node_count=41)
    x = np.append(fit.solution.x[0], [0, 0]) + rng.normal(0, 0.1, (1, 9))
    steps, batch_indices = 1e-4 * np.eye(9), np.arange(9)
    objective(x + 0 * steps, batch_indices)  # Gives every row the same posterior modes.
    _, gradient, hessian = objective(x, batch_indices[:1])
    forward_evaluation = objective(x + steps, batch_indices)
    backward_evaluation = objective(x - steps, batch_indices)
    assert gradient[0] == pytest.approx(
        (forward_evaluation[0] - backward_evaluation[0]) / 2e-4, abs=1e-3
    )
    assert hessian[0] == pytest.approx(
        (forward_evaluation[1] - backward_evaluation[1]) / 2e-4, abs=1e-2
    )
