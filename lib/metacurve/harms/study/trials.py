"""Simulate the patients of two-arm trials in which progression ends follow-up, in months."""

from dataclasses import dataclass

import numpy as np

from metacurve.harms.follow_up import FollowUp
from metacurve.harms.follow_up.censoring import (
    Censoring,
    ExponentialCensoring,
    fit_censoring_rate,
    interpolate_censoring,
    smooth_censoring,
)
from metacurve.harms.follow_up.kaplan_meier import (
    compute_kaplan_meier,
    count_at_risk,
    evaluate_survival_before,
)
from metacurve.harms.options import CensoringMethod
from metacurve.numerics.arrays import Floats

AT_RISK_MONTHS = np.array([6.0, 12.0, 18.0])
MIN_ARM_SIZE, MAX_ARM_SIZE = 100, 400
CONTROL_MEDIAN_RANGE = 4.0, 12.0
CENSORING_RATE = 0.02
MAX_FOLLOW_UP_MONTHS = 36.0


@dataclass(frozen=True)
class SimulatedTrials:
    """T trials, each with its treated arm first.

    Attributes
    ----------
    sizes, progression_rates : ndarray, shape (T, 2)
        The number of patients in each arm, and their true hazard of progression.
    follow_up_times : ndarray, shape (T, 2, MAX_ARM_SIZE)
        Each patient's follow-up, padded with 0.
    follow_ups : list of FollowUp
        Each arm's follow-up as reconstructed from its curve and numbers at risk, trial by trial.
    """

    sizes: Floats
    progression_rates: Floats
    follow_up_times: Floats
    follow_ups: list[FollowUp]


def simulate_trials(
    trial_count: int,
    survival_ratio: float,
    rng: np.random.Generator,
    censoring: CensoringMethod = "interpolated",
) -> SimulatedTrials:
    """Simulate trials whose drug multiplies the time to progression by ``survival_ratio``.

    ``censoring`` is the estimator of censoring from the numbers at risk, as for ``harms.read``.
    """
    trial_shape, patient_shape = (trial_count, 1, 1), (trial_count, 2, MAX_ARM_SIZE)
    arm_sizes = rng.integers(MIN_ARM_SIZE, MAX_ARM_SIZE, size=trial_shape, endpoint=True)
    is_enrolled = np.arange(MAX_ARM_SIZE) < arm_sizes
    medians = rng.uniform(*CONTROL_MEDIAN_RANGE, trial_shape) * [[survival_ratio], [1]]
    progression_times = rng.exponential(medians / np.log(2), patient_shape)
    censoring_times = np.minimum(
        rng.exponential(1 / CENSORING_RATE, patient_shape), MAX_FOLLOW_UP_MONTHS
    )
    follow_up_times = np.minimum(progression_times, censoring_times) * is_enrolled
    has_progressed = (progression_times < censoring_times) & is_enrolled
    times, survival = compute_kaplan_meier(follow_up_times, has_progressed)
    printed_survival = evaluate_survival_before(times, survival, AT_RISK_MONTHS)
    proportions_at_risk = count_at_risk(times, AT_RISK_MONTHS) / arm_sizes
    censoring_rates = fit_censoring_rate(AT_RISK_MONTHS, printed_survival, proportions_at_risk)

    def estimate_censoring(arm_index: tuple[int, ...]) -> Censoring:
        rate = float(censoring_rates[arm_index])
        if censoring == "constant_rate":
            return ExponentialCensoring(rate)
        linear_censoring = interpolate_censoring(
            AT_RISK_MONTHS,
            printed_survival[arm_index],
            proportions_at_risk[arm_index],
            end=float(times[arm_index][-1]),
            rate=rate,
        )
        return smooth_censoring(linear_censoring)

    return SimulatedTrials(
        sizes=arm_sizes[..., 0] * np.ones(2),
        progression_rates=np.log(2) / medians[..., 0],
        follow_up_times=follow_up_times,
        follow_ups=[
            FollowUp.from_curve(
                times[arm_index], survival[arm_index], estimate_censoring(arm_index)
            )
            for arm_index in np.ndindex(censoring_rates.shape)
        ],
    )


def draw_event_counts(cumulative_hazards: Floats, rng: np.random.Generator) -> Floats:
    """Count the patients with an event, from their ``cumulative_hazards`` (..., patients)."""
    has_event = rng.exponential(size=cumulative_hazards.shape) < cumulative_hazards
    return has_event.sum(axis=-1, dtype=float)
