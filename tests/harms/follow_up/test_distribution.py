import numpy as np
import pytest

from metacurve import DataError
from metacurve.harms.follow_up.censoring import (
    ExponentialCensoring,
)
from metacurve.harms.follow_up.distribution import FollowUp


def test_follow_up_matches_simulated_patients():
    rng = np.random.default_rng(1)
    event_times = rng.choice([2, 5, 9.5, np.inf], 400_000, p=[0.1, 0.1, 0.1, 0.7])
    follow_up_times = np.minimum(
        np.minimum(event_times + 1, rng.exponential(1 / 0.08, event_times.size)), 10
    )
    follow_up = FollowUp.from_curve(
        [2, 5, 9.5, 10], [0.9, 0.8, 0.7, 0.7], ExponentialCensoring(0.08), extra=1
    )
    times = np.array([0, 2.9, 3, 6, 9.9, 10])
    assert follow_up.mean() == pytest.approx(follow_up_times.mean(), rel=0.003)
    assert follow_up.mean(until=5) == pytest.approx(
        np.minimum(follow_up_times, 5).mean(), rel=0.003
    )
    assert follow_up.at_risk(times) == pytest.approx(
        (follow_up_times > times[:, None]).mean(1), abs=0.003
    )
    assert (list(follow_up.times), list(follow_up.levels)) == ([3, 6, 10], [0.9, 0.8, 0])


def test_extra_follow_up_extends_end_when_curve_reaches_zero():
    follow_up = FollowUp.from_curve([0, 2, 2, 4, 9], [1, 0.75, 0.5, 0, 0], extra=1)
    assert (follow_up.mean(), follow_up.end) == (4, 5)


def test_end_extends_observation_beyond_curve():
    assert FollowUp.from_curve([0, 2], [1, 0.5], end=6).mean() == 4


@pytest.mark.parametrize(
    ("times", "survival"), [([0, 2], [100, 50]), ([2, 1], [1, 0.5]), ([1, 2], [0.5, 0.6]), ([], [])]
)
def test_from_curve_rejects_invalid_curve(times, survival):
    with pytest.raises(DataError, match="read_curve"):
        FollowUp.from_curve(times, survival)


def test_is_fixed_requires_single_time_without_censoring():
    assert FollowUp.fixed(6).is_fixed
    assert FollowUp.fixed(6).mean() == 6
    assert not FollowUp.from_curve([6], [1], ExponentialCensoring(0.08)).is_fixed
