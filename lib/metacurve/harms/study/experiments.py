"""The experiments of the two simulation studies, and their performance measures.

Checkpoints store the arrays that an experiment returns, so their keys and shapes must not change.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from metacurve.harms.copulas import COPULAS
from metacurve.harms.distributions import DISTRIBUTIONS
from metacurve.harms.incidence.data import Batch
from metacurve.harms.incidence.estimation import Estimates, estimate_parameters
from metacurve.harms.incidence.integration import RuleCache
from metacurve.harms.incidence.parameters import Model
from metacurve.harms.incidence.profile_intervals import compute_confidence_interval
from metacurve.harms.incidence.targets import Targets, build_targets, estimate_targets
from metacurve.harms.study.design import AT_RISK_TIMES, Review, ReviewDesign, Scenario
from metacurve.numerics.inference import compute_t_limits
from metacurve.simulation.checkpoint import Arrays
from metacurve.simulation.measures import aic_choice, performance
from metacurve.simulation.study import Study

FITTED_COPULAS = ("independence", *COPULAS)
TRUE_DEPENDENCES = (
    ("independence", 0.0),
    *((copula_name, tau) for copula_name in COPULAS for tau in (0.2, 0.5)),
)
SCENARIOS = tuple(
    Scenario(
        trials=trial_count, size_range=size_range, hazard=hazard, copula=copula, kendall_tau=tau
    )
    for trial_count, size_range in ((13, None), (30, (50, 500)))
    for copula, tau in TRUE_DEPENDENCES
    for hazard in (0.002, 0.01, 0.05)
)


def draw_batch(scenario: Scenario, generators: Sequence[np.random.Generator]) -> Batch:
    """Simulate a review of ``scenario`` with each of ``generators``, as one data set of a batch.

    The batch contains only event counts, arm sizes and reconstructed follow-up.
    """
    follow_ups, events, patients = [], [], []
    for rng in generators:
        review = Review(scenario, rng)
        follow_ups += review.follow_ups()
        events.append(review.events(scenario, rng))
        patients.append(review.sizes)
    return Batch(
        rules=RuleCache(follow_ups),
        follow_up_indices=np.arange(len(follow_ups)).reshape(len(generators), -1),
        events=np.array(events),
        patients=np.array(patients, dtype=float),
        design=np.empty((scenario.trials, 0)),
        trial_indices=np.arange(scenario.trials),
    )


def fit_constant_hazard(batch: Batch, copula: str) -> tuple[Estimates, Arrays]:
    """Fit the exponential model under ``copula`` to each review in ``batch``.

    Return the ``Estimates`` and a dict of arrays with an element per review: the hazard
    ``estimate``, its ``se`` and limits ``low`` and ``high``, ``tau``, ``aic`` and ``converged``.
    """
    model = Model(DISTRIBUTIONS["exponential"], COPULAS.get(copula))
    estimates = estimate_parameters(model, batch, refine=False)
    targets = _build_hazard_targets(estimates)
    hazard = np.exp(estimate_targets(estimates, targets))
    low, high, limits_converged = compute_confidence_interval(estimates, targets)
    return estimates, {
        "estimate": hazard,
        "se": hazard * np.sqrt(estimates.covariance[:, 0, 0]),
        "low": np.exp(low),
        "high": np.exp(high),
        "tau": model.unpack_parameters(estimates.theta).kendall_tau,
        "aic": 2 * model.parameter_count - 2 * estimates.loglik,
        "converged": estimates.converged & limits_converged,
    }


def _build_hazard_targets(estimates: Estimates) -> Targets:
    return build_targets(estimates, np.ones(1), np.empty((1, 0)), is_hazard=True)


def _run_incidence_experiment(scenario: Scenario, generators: list[np.random.Generator]) -> Arrays:
    batch = draw_batch(scenario, generators)
    estimates, results = zip(
        *(fit_constant_hazard(batch, copula) for copula in FITTED_COPULAS), strict=True
    )
    true_model_fit = estimates[FITTED_COPULAS.index(scenario.copula)]
    unadjusted_estimates = replace(
        true_model_fit, model=replace(true_model_fit.model, is_adjusted=False)
    )
    low, high, _ = compute_confidence_interval(
        unadjusted_estimates, _build_hazard_targets(unadjusted_estimates)
    )
    return {
        result_name: np.column_stack([result[result_name] for result in results])
        for result_name in results[0]
    } | {
        "unadjusted covers": (low <= np.log(scenario.hazard)) & (np.log(scenario.hazard) <= high),
        "proportion": batch.events.sum(axis=1) / batch.patients.sum(axis=1),
    }


def _measure_incidence_performance(scenario: Scenario, results: Arrays) -> pd.DataFrame:
    hazard, se, low, high = (
        results[result_name] for result_name in ("estimate", "se", "low", "high")
    )
    true_hazard, converged = scenario.hazard, results["converged"]
    wald_low, wald_high = np.moveaxis(compute_t_limits(hazard, se), -1, 0)
    wald_performance = performance(
        hazard, true_hazard, converged=converged, low=wald_low, high=wald_high
    )
    selected_indices = np.where(converged, results["aic"], np.inf).argmin(axis=1)
    selected_hazard = hazard[np.arange(len(hazard)), selected_indices]
    with np.errstate(divide="ignore"):
        limit_ratio = high / low
    table = performance(hazard, true_hazard, converged=converged, se=se, low=low, high=high)
    table.insert(0, "model", FITTED_COPULAS)
    return table.join(aic_choice(results["aic"], converged=converged)).assign(
        wald_coverage=wald_performance["coverage"],
        wald_coverage_mcse=wald_performance["coverage_mcse"],
        unadjusted_coverage=np.where(
            table["model"] == scenario.copula, results["unadjusted covers"].mean(), np.nan
        ),
        fold_width=np.quantile(limit_ratio, 0.5, axis=0, method="lower"),
        median_tau=np.median(results["tau"], axis=0),
        winner_twofold_off=np.mean(
            (selected_hazard > 2 * true_hazard) | (selected_hazard < true_hazard / 2)
        ),
        proportion=results["proportion"].mean(),
        no_events=np.mean(results["proportion"] == 0),
    )


def _run_censoring_experiment(
    design: ReviewDesign, generators: list[np.random.Generator]
) -> Arrays:
    candidate_times = np.tile(np.arange(2.0, 16.0), (design.trials, 1))
    fixed_time_rates, random_time_rates = [], []
    for rng in generators:
        review = Review(design, rng)
        random_times = rng.permuted(candidate_times, axis=1)[:, :2]
        fixed_time_rates.append(review.estimate_censoring_rates(AT_RISK_TIMES))
        random_time_rates.append(review.estimate_censoring_rates(random_times))
    return {
        "6, 12 and 18": np.array(fixed_time_rates),
        "two at random": np.array(random_time_rates),
    }


def _measure_censoring_performance(design: ReviewDesign, results: Arrays) -> pd.DataFrame:
    sample_sizes = np.nan if design.size_range else np.resize(design.sizes, design.trials)
    labels = {"trial": np.arange(1, design.trials + 1), "n": sample_sizes}
    _, true_rates = design.rates()
    return pd.concat(
        pd.DataFrame({"months": schedule_label, **labels}).join(performance(rates, true_rates))
        for schedule_label, rates in sorted(results.items())
    )


simulation_study = Study(
    "harms", SCENARIOS, _run_incidence_experiment, _measure_incidence_performance
)
"""A constant hazard, estimated under independence and under each copula in 42 scenarios.

The table has a row for each scenario and fitted ``model``, with the standard performance measures
and these columns:

``unadjusted_coverage``
    The coverage of the true model with ``interval="unadjusted"``.
``fold_width``
    The median ratio of the upper confidence limit to the lower.
``median_tau``
    The median estimate of Kendall's τ.
``winner_twofold_off``
    The proportion of reviews in which the model with the lowest AIC has more than a twofold error.
``proportion``
    The mean proportion of patients with an event.
``no_events``
    The proportion of reviews with no events.

The fits are those of :func:`fit_incidence` without its last step, which refines a copula fit by
integrating over every step of the curves.
"""

censoring_study = Study(
    "censoring", (ReviewDesign(),), _run_censoring_experiment, _measure_censoring_performance
)
"""Each trial's censoring rate, from numbers at risk at 6, 12 and 18 months or two random times."""
