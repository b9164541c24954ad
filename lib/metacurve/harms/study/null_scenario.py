"""A simulation study of the null scenario: a drug prolongs follow-up and has no adverse effect."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from metacurve.harms.hazard_ratio.batch import SENSITIVITY_SHAPES, Batch, fit_batch
from metacurve.harms.pooling.estimation import ContingencyTables, estimate_pooled_effect
from metacurve.harms.quadrature import build_independent_rule
from metacurve.harms.study.trials import draw_event_counts, simulate_trials
from metacurve.numerics.arrays import Floats
from metacurve.numerics.inference import compute_t_limits
from metacurve.simulation.checkpoint import Arrays
from metacurve.simulation.measures import performance
from metacurve.simulation.study import Study

METHOD_LABELS = (
    "crude risk ratio",
    "hazard ratio at a constant hazard",
    "hazard ratio at any shape",
)
LOG_BASELINE_SD = 0.5


@dataclass(frozen=True)
class HarmlessDrug:
    """A null scenario of two-arm trials whose arms have the same Weibull hazard of the event.

    Attributes
    ----------
    shape : float
        The Weibull shape of the hazard.
    survival_ratio : float
        The ratio of median progression-free survival, treated to control. Progression ends
        follow-up.
    risk_at_one_year : float
        The one-year risk in a trial with the median baseline hazard.
    trials : int
        The number of trials.
    """

    shape: float = 1.0
    survival_ratio: float = 2.0
    risk_at_one_year: float = 0.1
    trials: int = 13


def _simulate_counts(scenario: HarmlessDrug, rng: np.random.Generator) -> tuple[Floats, ...]:
    """Simulate the patients of ``scenario``, and aggregate them by arm.

    For T trials, return the event and patient counts (T, 2), and the nodes and weights (T, 2, N) of
    the quadrature over follow-up. The treated arm is first.
    """
    trials = simulate_trials(scenario.trials, scenario.survival_ratio, rng, "constant_rate")
    frailties = rng.lognormal(0, LOG_BASELINE_SD, (scenario.trials, 1, 1))
    one_year_hazards = -np.log1p(-scenario.risk_at_one_year) * frailties
    cumulative_hazards = one_year_hazards * (trials.follow_up_times / 12) ** scenario.shape
    nodes, weights = (
        rule_array.reshape(*trials.sizes.shape, -1)
        for rule_array in build_independent_rule(trials.follow_ups)
    )
    return draw_event_counts(cumulative_hazards, rng), trials.sizes, nodes, weights


def _estimate_log_ratios(
    events: Floats, patients: Floats, times: Floats, weights: Floats
) -> Arrays:
    """Estimate the log ratio and its 95% limits by each method in ``METHOD_LABELS``.

    The arguments are the arrays from :func:`_simulate_counts`. The result maps ``estimate``,
    ``low``, ``high`` and ``converged`` to arrays with an element per method.
    """
    tables = ContingencyTables(events.T, patients.T)
    crude_estimate = estimate_pooled_effect(tables, "mantel_haenszel", "risk_ratio")
    crude_low, crude_high = compute_t_limits(crude_estimate.value, np.sqrt(crude_estimate.variance))
    design = np.tile([[1.0], [0.0]], (1, len(events), 1, 1))
    batch_arrays = events[None], patients[None], times[None], weights[None]
    treatment_ids = design[..., 0].astype(int)
    fits = fit_batch(Batch(*batch_arrays, design, treatment_ids, shape=SENSITIVITY_SHAPES))
    estimate, low, high = np.log(fits.compute_ratios(np.ones((1, 1)))[..., 0])
    constant_hazard_index = SENSITIVITY_SHAPES.tolist().index(1)
    return {
        "estimate": np.array(
            [crude_estimate.value, estimate[constant_hazard_index], estimate[constant_hazard_index]]
        ),
        "low": np.array([crude_low, low[constant_hazard_index], low.min()]),
        "high": np.array([crude_high, high[constant_hazard_index], high.max()]),
        "converged": np.array([True, fits.converged[constant_hazard_index], fits.converged.all()]),
    }


def _run_experiment(scenario: HarmlessDrug, generators: list[np.random.Generator]) -> Arrays:
    results = [_estimate_log_ratios(*_simulate_counts(scenario, rng)) for rng in generators]
    return {
        array_name: np.array([result[array_name] for result in results])
        for array_name in results[0]
    }


def _measure_performance(scenario: HarmlessDrug, results: Arrays) -> pd.DataFrame:
    """Tabulate the performance measures of ``results``, with a row per method.

    ``alarms`` and ``reassurances`` are the type I error rates for a ratio above 1 and below 1.
    """
    table = performance(truth=0.0, **results)
    table.insert(0, "method", METHOD_LABELS)
    return table.assign(
        alarms=(results["low"] > 0).mean(axis=0), reassurances=(results["high"] < 0).mean(axis=0)
    )


harmless_drug_study = Study(
    "harmless_drug",
    tuple(HarmlessDrug(shape=shape) for shape in (0.5, 1.0, 1.5)),
    _run_experiment,
    _measure_performance,
)
