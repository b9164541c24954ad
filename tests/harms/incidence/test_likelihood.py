import numpy as np
import pytest

from metacurve import harms
from metacurve.harms.copula_integration import build_full_path, integrate_along_path
from metacurve.harms.incidence.group import Group
from metacurve.harms.incidence.likelihood import Likelihood
from metacurve.harms.incidence.parametric_fit import build_model
from metacurve.harms.study.example_data import simulate_review
from metacurve.numerics.differences import get_stencil


@pytest.fixture(scope="module")
def group():
    return Group.from_data(harms.read(**simulate_review()[0]), "bevacizumab", "hypertension")


@pytest.mark.parametrize("copula", ["clayton", "gumbel", "frank"])
@pytest.mark.parametrize("distribution", ["exponential", "lognormal"])
@pytest.mark.parametrize("has_random_effects", [False, True])
def test_deduplicated_probabilities_match_per_arm_integration(
    group, copula, distribution, has_random_effects
):
    model, batch = build_model(group, distribution, copula, None), group.batch
    rng = np.random.default_rng(0)
    parameters = model.unpack_parameters(
        rng.uniform(0.1, 0.5, (2, 1, model.parameter_count))
        + 100 * get_stencil(model.parameter_count)
    )
    shape = 2, group.arm_count, parameters.location.shape[1]
    effects = rng.normal(size=shape) if has_random_effects else np.zeros(shape)
    actual = Likelihood(model, batch, use_full_rule=True, use_fine_grid=True).compute_probabilities(
        parameters, np.zeros(2, int), effects if has_random_effects else None
    )
    for arm_index, follow_up in enumerate(batch.rules.follow_ups):
        times, follow_up_cdf = build_full_path(follow_up)
        z = parameters.location[..., None] + parameters.shape[..., None] * (
            np.log(times) - batch.log_reference
        )
        u = model.distribution.compute_cdf(z, effects[:, arm_index, :, None])
        psi = model.copula.compute_parameter(parameters.kendall_tau)[..., None]
        assert actual[:, arm_index] == pytest.approx(
            integrate_along_path(model.copula, u, follow_up_cdf, psi), rel=1e-9
        )
