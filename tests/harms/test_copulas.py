from math import expm1

import numpy as np
import pytest
from scipy import integrate

from metacurve.harms.copulas import COPULAS
from tests.harms.reference_integrals import (
    COPULA_TAU_PAIRS,
    compute_reference_cdf,
    compute_reference_conditional,
)


@pytest.mark.parametrize(("copula_name", "tau"), COPULA_TAU_PAIRS)
def test_copula_cdf_and_conditional_match_closed_forms(copula_name, tau):
    copula_family = COPULAS[copula_name]
    psi = copula_family.compute_parameter(tau)
    for u, v in np.random.default_rng(2).uniform(0.02, 0.98, (10, 2)):
        assert copula_family.compute_cdf(u, v, psi) == pytest.approx(
            compute_reference_cdf(copula_name, u, v, psi), abs=1e-10
        )
        expected = compute_reference_conditional(copula_name, u, v, psi)
        assert copula_family.compute_conditional_cdf(u, v, psi) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("tau", [-0.9, 0.01, 0.2, 0.5, 0.9])
def test_frank_parameter_matches_debye_formula(tau):
    psi = float(COPULAS["frank"].compute_parameter(tau))
    debye_function_value = integrate.quad(lambda t: t / expm1(t), 0, psi, epsabs=1e-13)[0] / psi
    assert 1 - 4 / psi * (1 - debye_function_value) == pytest.approx(tau, abs=1e-9)
