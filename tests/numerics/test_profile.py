import numpy as np
import pytest
from scipy import optimize

from metacurve.numerics.differences import compute_derivatives, get_stencil
from metacurve.numerics.profile import find_profile_limits

LIMIT_SIDES = np.array([-1.0, 1.0])


def build_objective(function):
    def evaluate_objective(x, batch_indices):
        return compute_derivatives(function(x[:, None] + get_stencil(x.shape[1])), x.shape[1])

    return evaluate_objective


def test_differences_match_known_derivatives():
    x, y, z = (np.array([0.3, -0.2, 0.5]) + get_stencil(3)).T
    value, gradient, hessian = compute_derivatives(np.exp(x) * y + x * z**2, 3)
    exp_x = np.exp(0.3)
    assert value == pytest.approx(-0.2 * exp_x + 0.075)
    assert gradient == pytest.approx([-0.2 * exp_x + 0.25, exp_x, 0.3], abs=1e-7)
    assert hessian == pytest.approx(
        np.array([[-0.2 * exp_x, exp_x, 1], [exp_x, 0, 0], [1, 0, 0.6]]), abs=1e-6
    )


def test_limits_of_a_normal_mean_with_unknown_variance():
    sample_size = 4

    def compute_loglik(x):
        return (
            -sample_size * x[..., 1]
            - sample_size * (1 + x[..., 0] ** 2) * np.exp(-2 * x[..., 1]) / 2
        )

    cutoff = np.full(2, -sample_size / 2 - 1.92)
    result = find_profile_limits(
        build_objective(compute_loglik), np.zeros((2, 2)), cutoff, LIMIT_SIDES, lower=-50, upper=50
    )
    assert result.converged.all()
    assert result.limit == pytest.approx(
        LIMIT_SIDES * np.sqrt(np.expm1(2 * 1.92 / sample_size)), abs=1e-3
    )


@pytest.mark.parametrize("initial_value", [-20.0, -3.0, 4.0])
def test_plateau_limit_is_independent_of_the_start(initial_value):
    objective = build_objective(lambda x: -np.exp(x[..., 0]))
    initial_points = np.array([[min(initial_value, 0)], [initial_value]])
    result = find_profile_limits(
        objective, initial_points, np.full(2, -3.0), LIMIT_SIDES, lower=-25, upper=25
    )
    assert result.limit == pytest.approx([-np.inf, np.log(3)], abs=1e-5)


def test_search_follows_a_flat_ridge_to_the_nuisance_bound():
    def compute_loglik(x):
        return -50 * (x[..., 0] - np.sinh(x[..., 1])) ** 2

    bounds = {"lower": [-50, -1], "upper": [50, 2]}
    result = find_profile_limits(
        build_objective(compute_loglik), np.zeros((2, 2)), np.full(2, -2.0), LIMIT_SIDES, **bounds
    )
    half_width = optimize.brentq(lambda distance: 50 * distance**2 - 2, 0, 1)
    assert result.limit == pytest.approx(
        [np.sinh(-1) - half_width, np.sinh(2) + half_width], abs=1e-4
    )
