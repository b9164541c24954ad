import numpy as np
import pytest
from scipy import stats

from metacurve import DataError
from metacurve.accuracy.ordinal import OrdinalModel


def test_gap_between_two_thresholds_is_truncated_normal():
    model = OrdinalModel(xi=(-1.0, -1.1), sd_threshold=0.2)
    sd = 0.2 * np.sqrt(2)
    gap = np.diff(model.pooled_logits()[:, 1])[0]
    assert model.chance_ordered == pytest.approx(stats.norm.cdf(0.1 / sd), abs=1e-5)
    assert gap == pytest.approx(stats.truncnorm.mean(-0.1 / sd, np.inf, 0.1, sd), abs=1e-5)


def test_pooled_logits_match_sample_means():
    model = OrdinalModel(xi=(0, -0.05, -0.4, -0.4), sd_threshold=0.2, sd_log_slope=0.3)
    logits = model.draw_logits(np.random.default_rng(0), 40_000)
    assert (np.diff(logits) <= 0).all()
    assert pytest.approx(model.pooled_logits(), abs=0.012) == logits.mean(axis=0).T * [1, -1]


@pytest.mark.parametrize(
    ("parameters", "message_pattern"),
    [
        ({"xi": (0.0,) * 12}, "too few to simulate"),
        ({"xi": (0.0, -1.0), "sd_study": -1}, "cannot be negative"),
        ({"xi": (0.0, -1.0), "correlation_alpha_study": 2}, "between -1 and 1"),
    ],
)
def test_model_rejects_invalid_parameters(parameters, message_pattern):
    with pytest.raises(DataError, match=message_pattern):
        OrdinalModel(**parameters).draw(np.random.default_rng(0), np.full((3, 2), 10))


@pytest.mark.parametrize("sd_threshold", [0, 0.1])
def test_pooled_logits_rejects_xi_far_out_of_order(sd_threshold):
    with pytest.raises(DataError, match="so far out of order"):
        OrdinalModel(xi=(0, 1.5, -1), sd_threshold=sd_threshold).pooled_logits()
