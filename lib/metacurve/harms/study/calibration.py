"""A simulation study of the default hazard ratio and the default risk. Times are in months."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from metacurve.harms.posterior.arms import Arms
from metacurve.harms.posterior.headline import list_candidate_times, select_headline_time
from metacurve.harms.posterior.onset import sample_shapes
from metacurve.harms.posterior.ratios import sample_ratios
from metacurve.harms.posterior.risks import derive_risks, sample_risks
from metacurve.harms.study.trials import SimulatedTrials, draw_event_counts, simulate_trials
from metacurve.numerics.arrays import Floats
from metacurve.simulation.checkpoint import Arrays
from metacurve.simulation.study import Study
from metacurve.validation import require_choice

QUANTITIES = ("hazard ratio", "control risk", "treated risk", "treated risk from its own arms")
"""The middle two are those of ``estimate_risks``, and the last that of ``fit_incidence``."""
CUMULATIVE_HAZARDS = frozendict(
    early=lambda time: (time / 12) ** 0.5,
    constant=lambda time: time / 12,
    late=lambda time: (time / 12) ** 1.5,
    plateau=lambda time: np.minimum(time / 3, 1),
)
"""The true shapes, each scaled to 1 at one year. The plateau is outside the fitted family."""
TIME_STEP = 6.0
NEW_TRIAL_COUNT = 20


@dataclass(frozen=True)
class CalibrationScenario:
    """A review of two-arm trials, with the true risk of its adverse event.

    Attributes
    ----------
    trials : int
        The number of trials.
    hazard : {"early", "constant", "late", "plateau"}
        A Weibull shape of 0.5, 1 or 1.5, or a constant hazard that ends after 3 months.
    risk_at_one_year : float
        The control's net risk in a typical trial.
    survival_ratio : float
        The ratio of median progression-free survival, treated to control.
    sd : float
        The between-trial SD of the control's log hazard, and independently of the log ratio.
    hazard_ratio : float
        The ratio in a typical trial.
    """

    trials: int = 10
    hazard: str = "constant"
    risk_at_one_year: float = 0.2
    survival_ratio: float = 1.0
    sd: float = 0.0
    hazard_ratio: float = 2.0

    def __post_init__(self) -> None:
        require_choice("hazard", self.hazard, CUMULATIVE_HAZARDS)

    def draw_hazards(self, trial_count: int, rng: np.random.Generator) -> Floats:
        """Draw the one-year cumulative hazards (trials, 2) of the treated and the control arms."""
        baselines, ratios = rng.lognormal(0, self.sd, (2, trial_count))
        return self.typical_hazards * np.column_stack([baselines * ratios, baselines])

    @property
    def typical_hazards(self) -> Floats:
        return -np.log1p(-self.risk_at_one_year) * np.array([self.hazard_ratio, 1])


def simulate_arms(
    scenario: CalibrationScenario, rng: np.random.Generator
) -> tuple[SimulatedTrials, Arms]:
    """Simulate the patients of ``scenario``, and reduce them to what a paper prints."""
    trials = simulate_trials(scenario.trials, scenario.survival_ratio, rng)
    exposures = CUMULATIVE_HAZARDS[scenario.hazard](trials.follow_up_times)
    hazards = scenario.draw_hazards(scenario.trials, rng)
    missing_values = np.full(trials.sizes.size, np.nan)
    return trials, Arms(
        events=draw_event_counts(hazards[..., None] * exposures, rng).ravel(),
        max_events=missing_values,
        patients=trials.sizes.ravel(),
        median_onsets=missing_values,
        trial_indices=np.arange(scenario.trials).repeat(2),
        treatment_indices=np.tile([1, 0], scenario.trials),
        follow_ups=np.array(trials.follow_ups),
        follow_up_log_sds=np.zeros(trials.sizes.size),
    )


def _compute_true_values(
    scenario: CalibrationScenario, trials: SimulatedTrials, hazards: Floats, time: float
) -> Floats:
    """Compute the ``QUANTITIES`` (rows, 4) at ``time``, for the one-year ``hazards`` (rows, 2)."""
    edges = time * np.linspace(0, 1, 201) ** 2
    survival = np.exp(-trials.progression_rates[..., None] * (edges[1:] + edges[:-1]) / 2)
    survival = np.average(survival, axis=0, weights=trials.sizes[:, 0])
    net_risks = -np.expm1(-hazards[..., None] * CUMULATIVE_HAZARDS[scenario.hazard](edges))
    treated_risks, control_risks = np.vecdot(np.diff(net_risks), survival).T
    ratios = hazards[:, 0] / hazards[:, 1]
    return np.column_stack([ratios, control_risks, treated_risks, treated_risks])


def _run_replicate(scenario: CalibrationScenario, rng: np.random.Generator) -> Arrays:
    """Analyse one simulated review as ``review`` does. Each array has an element per quantity."""
    trials, arms = simulate_arms(scenario, rng)
    while not arms.events.any():
        trials, arms = simulate_arms(scenario, rng)
    design = arms.is_treated[:, None].astype(float)
    ratios = sample_ratios(arms, design, sample_shapes(arms))
    risks = derive_risks(ratios)
    time = select_headline_time(risks, list_candidate_times(arms, TIME_STEP))
    own_risks = sample_risks(
        arms.select(arms.is_treated),
        design=np.empty((scenario.trials, 0)),
        level_design=np.empty((1, 0)),
        membership=np.ones((scenario.trials, 1)),
        random_effects=None,
    )

    def summarize_quantities(*, prediction: bool) -> Floats:
        summaries = [ratios.compute_ratios(np.eye(1), prediction=prediction)]
        for posterior in risks, own_risks:
            draws = posterior.compute_risks(
                np.array([time]), "cumulative_incidence", prediction=prediction
            )
            summaries.append(posterior.draws.summarize(draws[..., 0]))
        return np.hstack(summaries)

    estimate, low, high = summarize_quantities(prediction=False)
    _, prediction_low, prediction_high = summarize_quantities(prediction=True)
    hazards = np.vstack([scenario.typical_hazards, scenario.draw_hazards(NEW_TRIAL_COUNT, rng)])
    truth, new_values = np.split(_compute_true_values(scenario, trials, hazards, time), [1])
    return {
        "relative_estimate": estimate / truth[0],
        "is_covered": (low <= truth[0]) & (truth[0] <= high),
        "width": high / low,
        "predicted": ((prediction_low <= new_values) & (new_values <= prediction_high)).mean(
            axis=0
        ),
        "converged": np.array([item.draws.converged for item in (ratios, risks, risks, own_risks)]),
    }


def _run_experiment(scenario: CalibrationScenario, generators: list[np.random.Generator]) -> Arrays:
    results = [_run_replicate(scenario, rng) for rng in generators]
    return {name: np.array([result[name] for result in results]) for name in results[0]}


def _measure_performance(scenario: CalibrationScenario, results: Arrays) -> pd.DataFrame:
    """Tabulate a row per quantity. ``median_width`` is the upper limit over the lower."""
    coverage = results["is_covered"].mean(axis=0)
    return pd.DataFrame(
        {
            "quantity": QUANTITIES,
            "replicates": len(results["is_covered"]),
            "median_relative_estimate": np.median(results["relative_estimate"], axis=0),
            "coverage": coverage,
            "coverage_mcse": np.sqrt(coverage * (1 - coverage) / len(results["is_covered"])),
            "median_width": np.median(results["width"], axis=0),
            "prediction_coverage": results["predicted"].mean(axis=0),
            "convergence": results["converged"].mean(axis=0),
        }
    )


calibration_study = Study(
    "harms_calibration",
    tuple(
        CalibrationScenario(*values)
        for values in product((3, 10, 30), CUMULATIVE_HAZARDS, (0.01, 0.2), (1.0, 2.0), (0.0, 0.6))
    ),
    _run_experiment,
    _measure_performance,
)
