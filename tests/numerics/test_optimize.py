import numpy as np
import pytest
from scipy import optimize

from metacurve.numerics.optimize import maximize, select_best_starts


def evaluate_negative_rosenbrock(x, batch_indices):
    rosenbrock_functions = (optimize.rosen, optimize.rosen_der, optimize.rosen_hess)
    return tuple(-np.array([function(point) for point in x]) for function in rosenbrock_functions)


def evaluate_ring(x, batch_indices):
    """Return the value, gradient and Hessian of −(‖x‖² − 1)² at each row of ``x`` (problems, 2).

    The function is maximal on the unit circle and has a local minimum at 0. ``batch_indices`` is
    unused.
    """
    squared_norm_excess = (x**2).sum(axis=1) - 1
    hessian = (
        -4 * squared_norm_excess[:, None, None] * np.eye(2) - 8 * x[:, :, None] * x[:, None, :]
    )
    return -(squared_norm_excess**2), -4 * squared_norm_excess[:, None] * x, hessian


def test_optimum_is_independent_of_the_batch():
    initial_points = np.random.default_rng(0).uniform(-3, 3, size=(30, 2))
    batch_optimum = maximize(evaluate_negative_rosenbrock, initial_points)
    assert batch_optimum.converged.all()
    np.testing.assert_allclose(batch_optimum.x, 1, atol=1e-3)
    np.testing.assert_array_equal(
        maximize(evaluate_negative_rosenbrock, initial_points[4:5]).x[0], batch_optimum.x[4]
    )


def test_escapes_a_stationary_point_and_converges_on_a_flat_ridge():
    optimum = maximize(evaluate_ring, np.array([[0.0, 0.0], [3.0, -2.0]]))
    assert optimum.converged.all()
    np.testing.assert_allclose(np.hypot(*optimum.x.T), 1, atol=1e-4)


def test_parameter_at_an_active_bound_has_zero_variance():
    optimum = maximize(evaluate_negative_rosenbrock, np.array([[-1.0, 2.0]]), upper=[0.5, np.inf])
    assert optimum.converged[0]
    assert optimum.x[0] == pytest.approx([0.5, 0.25], abs=1e-5)
    np.testing.assert_allclose(optimum.compute_covariance()[0], [[0, 0], [0, 1 / 200]])


def test_unbounded_or_undefined_objective_does_not_converge():
    def evaluate_unbounded(x, batch_indices):
        return x[:, 0], np.ones_like(x), np.zeros((len(x), 1, 1))

    def evaluate_undefined(x, batch_indices):
        return np.full(len(x), np.nan), np.zeros_like(x), -np.ones((len(x), 1, 1))

    assert not maximize(evaluate_unbounded, np.zeros((1, 1)), max_iterations=30).converged[0]
    assert not maximize(evaluate_undefined, np.zeros((1, 1))).converged[0]


def test_select_best_starts_ranks_nan_lowest_and_takes_the_first_tie():
    problem_indices = np.array([2, 0, 2, 0, 5, 2])
    values = np.array([1.0, np.nan, 3.0, -7.0, np.nan, 3.0])
    assert select_best_starts(problem_indices, values).tolist() == [3, 2, 4]
