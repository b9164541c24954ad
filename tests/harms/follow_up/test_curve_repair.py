import numpy as np
import pytest

from metacurve import DataError
from metacurve.harms.follow_up.curve_repair import MAX_POINT_COUNT, repair_curve


@pytest.mark.parametrize("outlier", [(0, 0), (5.5, 0.05), (15.5, 0.95), (30, 1)])
def test_repair_removes_outlier_without_changing_other_points(outlier):
    time = np.arange(21.0)
    curve = repair_curve(np.append(time, outlier[0]), np.append(0.92**time, outlier[1]))
    assert curve.survival == pytest.approx(0.92**time)
    assert "curve_outliers_removed" in [repair.code for repair in curve.repairs]


def test_repair_enforces_point_limit():
    with pytest.raises(DataError, match="limit is 200,000"):
        repair_curve(np.arange(MAX_POINT_COUNT + 1.0), np.ones(MAX_POINT_COUNT + 1))


def test_repair_gives_survival_curve_or_data_error_for_random_points():
    rng = np.random.default_rng(4)
    repaired_count = 0
    for _ in range(600):
        point_count = rng.integers(1, 40)
        time = rng.uniform(-0.5, 20, point_count).round(rng.integers(0, 3))
        noise = rng.normal(0, rng.choice([0, 0.01, 0.3]), point_count)
        values = (np.exp(-rng.uniform(-0.02, 0.3) * time) + noise) * rng.choice([1, 100])
        try:
            curve = repair_curve(time, values)
        except DataError:
            continue
        repaired_count += 1
        assert (curve.time[0], curve.survival[0]) == (0, 1)
        assert (curve.time[1:] > 0).all() and (np.diff(curve.time) >= 0).all()
        assert (np.diff(curve.survival) <= 0).all() and curve.survival[-1] >= 0
        order = rng.permutation(point_count)
        assert list(repair_curve(time[order], values[order]).survival) == list(curve.survival)
    assert repaired_count > 200
