import pytest

from metacurve import harms
from metacurve.harms.study.experiments import FITTED_COPULAS, draw_batch, fit_constant_hazard
from metacurve.simulation.runner import create_generators


@pytest.mark.parametrize("copula", FITTED_COPULAS)
def test_replicate_is_independent_of_its_batch(copula):
    scenario = harms.Scenario(hazard=0.002, copula="clayton", kendall_tau=0.5)
    batch_results, single_result = (
        fit_constant_hazard(
            draw_batch(scenario, create_generators(scenario, indices, seed=0)), copula
        )[1]
        for indices in (range(6), [4])
    )
    for result_name, values in single_result.items():
        assert batch_results[result_name][4] == values[0]


def test_true_copula_has_nominal_coverage_in_the_stored_study():
    stored_table = harms.simulation_study.stored()
    coverage = stored_table.loc[stored_table["model"] == stored_table["copula"], "coverage"]
    assert len(coverage) == 42
    assert 0.93 <= coverage.mean() <= 0.975
    assert coverage.min() >= 0.905
