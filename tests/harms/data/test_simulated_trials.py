"""Compare follow-up estimated from a trial's report with its simulated patient data."""

import numpy as np
import pandas as pd
import pytest

from metacurve import harms
from metacurve.harms.follow_up.censoring import ExponentialCensoring
from metacurve.harms.follow_up.kaplan_meier import compute_kaplan_meier, count_at_risk

PATIENT_COUNT = 2000


def simulate_trial(
    median_event_time, censoring_range, risk_times, *, curve_end=np.inf, extra=1, **options
):
    """Simulate one arm, and return its ``HarmsData`` and its patients' true mean follow-up.

    Administrative censoring is uniform on ``censoring_range``. The data have the numbers at risk at
    ``risk_times`` and the survival curve up to ``curve_end``. Follow-up continues for ``extra``
    months after the efficacy event, unless it is censored. ``options`` are those of ``read``.
    """
    rng = np.random.default_rng(4)
    event_time = rng.exponential(median_event_time / np.log(2), PATIENT_COUNT)
    censoring_time = np.minimum(
        rng.uniform(*censoring_range, PATIENT_COUNT), rng.exponential(400, PATIENT_COUNT)
    )
    time, survival = compute_kaplan_meier(
        np.minimum(event_time, censoring_time), event_time <= censoring_time
    )
    labels = {"study": "A", "arm": "drug"}
    data = harms.read(
        pd.DataFrame([labels | {"n": PATIENT_COUNT, "events": 9, "extra_follow_up": extra}]),
        pd.DataFrame(labels | {"time": time, "survival": survival})[time <= curve_end],
        pd.DataFrame(labels | {"time": risk_times, "at_risk": count_at_risk(time, risk_times)}),
        time_unit="months",
        **options,
    )
    return data, np.minimum(event_time + extra, censoring_time).mean()


@pytest.mark.parametrize("method", ["interpolated", "constant_rate"])
@pytest.mark.parametrize("last_risk_time", [54, 60, 66])
@pytest.mark.parametrize("censoring_range", [(36, 60), (12, 60)])
def test_censoring_is_interpolated_under_administrative_censoring(
    censoring_range, last_risk_time, method
):
    """Assuming a constant censoring rate would underestimate the mean follow-up by 5–7% here."""
    data, true_mean = simulate_trial(
        120, censoring_range, np.arange(0, last_risk_time + 1, 6), censoring=method
    )
    assert data.follow_up()["mean_follow_up"][0] == pytest.approx(true_mean, rel=0.01)
    assert ("censoring_interpolated" in data.note_codes) == (method == "constant_rate")
    event_rate, copula_options = 1e-6, {"copula": "frank", "kendall_tau": 1e-6}
    for options in ({}, copula_options):
        risk = harms.event_probability(
            data.arms()["follow_up"][0], lambda t: event_rate * t, **options
        )
        assert risk == pytest.approx(event_rate * true_mean, rel=0.01)


@pytest.mark.parametrize(
    ("options", "tolerance"), [({"censoring": "interpolated"}, 0.005), ({}, 0.03)]
)
def test_mature_trial_has_no_follow_up_notes(options, tolerance):
    data, true_mean = simulate_trial(6, (12, 30), np.arange(0, 31, 6), **options)
    follow_up = data.records[0].follow_up
    assert follow_up.mean() == pytest.approx(true_mean, rel=tolerance)
    assert isinstance(follow_up.censoring, ExponentialCensoring) == (not options)
    assert set(data.note_codes) == {"curve_start_set", "single_study"}


@pytest.mark.parametrize(
    ("risk_times", "options", "expected_code"),
    [
        ([0, 6, 12, 18], {}, "censoring_extrapolated"),
        ([0, 12, 24, 36], {"curve_end": 36}, "follow_up_truncated"),
        ([0, 12, 24, 36, 48], {"extra": 28}, "long_extra_follow_up"),
    ],
)
def test_read_warns_of_biased_follow_up(risk_times, options, expected_code):
    data, _ = simulate_trial(120, (36, 60), risk_times, **options)
    assert expected_code in data.note_codes
