"""Bias and coverage of incidence fits to reviews that are simulated at the patient level.

Usage: python -m benchmarks.validation.incidence_coverage [REPLICATES]
"""

import sys

import numpy as np

from metacurve.harms.distributions import DISTRIBUTIONS
from metacurve.harms.follow_up.censoring import ExponentialCensoring, fit_censoring_rate
from metacurve.harms.follow_up.distribution import FollowUp
from metacurve.harms.follow_up.kaplan_meier import (
    compute_kaplan_meier,
    count_at_risk,
    evaluate_survival_before,
)
from metacurve.harms.incidence.data import Batch
from metacurve.harms.incidence.estimation import estimate_parameters
from metacurve.harms.incidence.integration import RuleCache
from metacurve.harms.incidence.parameters import Model
from metacurve.harms.incidence.profile_intervals import (
    compute_confidence_interval,
    compute_prediction_interval,
)
from metacurve.harms.incidence.targets import build_targets, estimate_targets

HAZARD, TRIAL_COUNT, PATIENT_COUNT = 0.01, 13, 200
AT_RISK_TIMES = np.array([6.0, 12.0, 18.0])


def simulate_immature_reviews(replicate_count, seed=0):
    """Simulate a batch of ``replicate_count`` reviews whose trials have immature survival curves.

    Each trial ends at 20–30 months, when 50–75% of its patients are progression-free.
    """
    rng = np.random.default_rng(seed)
    arm_count = replicate_count * TRIAL_COUNT
    shape = arm_count, PATIENT_COUNT
    progression_times = rng.exponential(rng.uniform(45, 70, (arm_count, 1)), shape)
    censoring_times = np.minimum(rng.exponential(50, shape), rng.uniform(20, 30, (arm_count, 1)))
    times, survival = compute_kaplan_meier(
        np.minimum(progression_times, censoring_times), progression_times <= censoring_times
    )
    censoring_rates = fit_censoring_rate(
        AT_RISK_TIMES,
        evaluate_survival_before(times, survival, AT_RISK_TIMES),
        count_at_risk(times, AT_RISK_TIMES) / PATIENT_COUNT,
    )
    follow_ups = [
        FollowUp.from_curve(arm_times, arm_survival, ExponentialCensoring(rate), extra=1)
        for arm_times, arm_survival, rate in zip(times, survival, censoring_rates, strict=True)
    ]
    has_event = rng.exponential(1 / HAZARD, shape) <= np.minimum(
        progression_times + 1, censoring_times
    )
    follow_up_indices = np.arange(arm_count).reshape(-1, TRIAL_COUNT)
    return _build_batch(follow_ups, follow_up_indices, has_event.sum(axis=1))


def simulate_heterogeneous_reviews(replicate_count, sd, seed=0):
    """Simulate a batch of ``replicate_count`` reviews of fixed-duration trials.

    ``sd`` is the between-trial SD of the log hazard.
    """
    rng, durations = np.random.default_rng(seed), np.linspace(6, 30, TRIAL_COUNT)
    hazards = HAZARD * np.exp(rng.normal(0, sd, (replicate_count, TRIAL_COUNT)))
    follow_up_indices = np.tile(np.arange(TRIAL_COUNT), (replicate_count, 1))
    events = rng.binomial(PATIENT_COUNT, -np.expm1(-hazards * durations))
    return _build_batch(list(map(FollowUp.fixed, durations)), follow_up_indices, events)


def _build_batch(follow_ups, follow_up_indices, events):
    return Batch(
        rules=RuleCache(follow_ups),
        follow_up_indices=follow_up_indices,
        events=events.reshape(follow_up_indices.shape).astype(float),
        patients=np.full(follow_up_indices.shape, float(PATIENT_COUNT)),
        design=np.empty((TRIAL_COUNT, 0)),
        trial_indices=np.arange(TRIAL_COUNT),
    )


def measure_performance(batch, sd=None):
    """Fit ``batch``, and measure convergence and the hazard's median bias and coverage.

    If the true between-trial ``sd`` is given, random effects are fitted, and the coverage of the
    prediction interval is also measured.
    """
    model = Model(DISTRIBUTIONS["exponential"], random_effects=sd is not None)
    estimates = estimate_parameters(model, batch)
    targets = build_targets(estimates, np.ones(1), np.empty((1, 0)))
    low, high, limits_converged = compute_confidence_interval(estimates, targets)
    measures = {
        "converged": np.mean(estimates.converged & limits_converged),
        "median bias": np.median(np.exp(estimate_targets(estimates, targets))) / HAZARD - 1,
        "coverage": np.mean((low <= np.log(HAZARD)) & (np.log(HAZARD) <= high)),
    }
    if sd is not None:
        new_log_hazard = np.log(HAZARD) + np.random.default_rng(1).normal(0, sd, len(targets))
        low, high = compute_prediction_interval(estimates, targets, low, high)
        is_covered = (low <= new_log_hazard) & (new_log_hazard <= high)
        measures["prediction coverage"] = np.mean(is_covered)
        measures["median sd"] = np.median(np.abs(estimates.theta[:, 1]))
    return {measure_name: round(float(value), 4) for measure_name, value in measures.items()}


def main(replicate_count=1000):
    print("Immature curves:", measure_performance(simulate_immature_reviews(replicate_count)))
    for sd in (0.0, 0.2, 0.5, 1.0):
        batch = simulate_heterogeneous_reviews(replicate_count, sd)
        print(f"Random effects, SD {sd}:", measure_performance(batch, sd))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
