import numpy as np
import pytest

from metacurve.accuracy.summaries.curves import PiecewiseLinearCurve


def test_piecewise_curve_omits_missing_points_and_sorts_by_specificity():
    points = np.array([[0.7, 0.8], [np.nan, np.nan], [0.9, 0.5]])
    curve = PiecewiseLinearCurve.from_points(points, points[None])
    assert curve.compute_area(0, 1)[0] == pytest.approx(0.2 * 0.35 + 0.3 * 0.8 + 0.5 * 0.95)
    assert curve.compute_area(0.35, 0.5)[0] == pytest.approx(0.15 * 0.85)
    assert (curve.min_rate, curve.max_rate) == pytest.approx((0.2, 0.5))


def test_percentile_limits_from_100_draws_have_nominal_mean_coverage():
    rng = np.random.default_rng(6)
    coverages = []
    for _ in range(300):
        points = np.full((101, 2, 2), [[1, 0.2], [0.5, 0.5]])
        points[1:, 1, 0] = rng.random(100)
        coverages.append(
            np.ptp(
                PiecewiseLinearCurve.from_points(points[0], points[1:]).compute_sensitivity(0.5)[1]
            )
        )
    assert np.mean(coverages) == pytest.approx(0.95, abs=0.005)
