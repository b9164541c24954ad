"""Coverage and type I errors of the hazard ratio, in reviews simulated at the patient level.

Each patient has an exponential time to the event, and a uniform follow-up time whose maximum
depends on the treatment. The random effects apply to every arm of a trial except the first, unlike
in the fitted model. All rates are percentages.

Usage: python -m benchmarks.validation.hazard_ratio_networks [REPLICATES]
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

from metacurve import harms
from metacurve.harms.hazard_ratio.batch import fit_batch
from metacurve.harms.hazard_ratio.comparisons import list_direct_pairs, split_node
from metacurve.harms.hazard_ratio.design import Design, build_design
from metacurve.harms.hazard_ratio.heterogeneity import run_heterogeneity_test
from metacurve.numerics.inference import compute_t_limits
from metacurve.numerics.quadrature import get_legendre_rule

TRUE_LOG_HAZARD_RATIOS = np.array([0.0, 0.5, -0.3, 0.2])
MAX_FOLLOW_UP_MONTHS = np.array([12.0, 18.0, 15.0, 24.0])
NETWORK = ("AB", "AB", "AB", "AC", "AC", "BC", "BC", "BD", "BD", "CD", "CD", "ABC", "BCD")
PATIENTS_PER_ARM = 400


def simulate_reviews(
    trials: tuple[str, ...],
    baseline_hazard: float,
    between_trial_sd: float,
    replicate_count: int,
    seed: int = 0,
) -> Design:
    """Simulate ``replicate_count`` reviews, and return them as the batch of one ``Design``.

    Each string in ``trials`` has one treatment letter per arm, and "A" is the control.
    ``baseline_hazard`` is the median monthly control hazard, and ``between_trial_sd`` is the SD of
    the log hazard ratios across trials.
    """
    rng = np.random.default_rng(seed)
    arm_rows = [
        (f"Trial {trial_index}", arm)
        for trial_index, trial_arms in enumerate(trials)
        for arm in trial_arms
    ]
    arm_table = pd.DataFrame(arm_rows, columns=["study", "arm"])
    data = harms.read(
        arm_table.assign(n=PATIENTS_PER_ARM, events=1, duration=1), time_unit="months"
    )
    design = build_design(data, control="A", outcome=None, covariates=[], shape=1.0)
    batch = design.requested_batch
    treatment_ids = batch.treatment_ids[0]
    events = np.empty((replicate_count, *treatment_ids.shape))
    for replicate_events in events:
        deviations = rng.normal(0, between_trial_sd / np.sqrt(2), treatment_ids.shape)
        log_hazards = (
            rng.normal(np.log(baseline_hazard), 0.5, (len(trials), 1))
            + TRUE_LOG_HAZARD_RATIOS[treatment_ids]
        )
        log_hazards += deviations - deviations[:, :1]
        patient_array_shape = PATIENTS_PER_ARM, *treatment_ids.shape
        event_times = rng.exponential(np.exp(-log_hazards), patient_array_shape)
        replicate_events[:] = (
            event_times < rng.uniform(0, MAX_FOLLOW_UP_MONTHS[treatment_ids], patient_array_shape)
        ).sum(0)
    nodes, weights = get_legendre_rule(3)
    times = MAX_FOLLOW_UP_MONTHS[batch.treatment_ids, None] * nodes
    events *= batch.patients > 0
    weights = np.broadcast_to(weights, times.shape)
    return replace(design, batch=replace(batch, events=events, times=times, weights=weights))


def measure_coverage(
    design: Design, between_trial_sd: float, *, random_effects: bool
) -> dict[str, float]:
    """Fit ``design.batch``, and return the convergence rate, maximum absolute bias and coverage.

    Rates are percentages. With ``random_effects``, the result also has the coverage of the
    prediction intervals, for new trials drawn with the true ``between_trial_sd``.
    """
    fits = fit_batch(design.batch, random_effects=random_effects)
    true_log_ratios = TRUE_LOG_HAZARD_RATIOS[1 : len(design.nodes)]
    log_ratios, se = fits.compute_log_ratios(design.contrasts)
    _, low, high = np.log(fits.compute_ratios(design.contrasts))
    measures = {
        "converged": 100 * fits.converged.mean(),
        "bias": np.abs(np.mean(log_ratios - true_log_ratios, axis=0)).max(),
        "coverage": 100 * np.mean((low < true_log_ratios) & (true_log_ratios < high)),
    }
    if random_effects:
        new_trial_log_ratios = np.random.default_rng(1).normal(
            true_log_ratios, between_trial_sd, (50, *log_ratios.shape)
        )
        unreduced_df_limits = compute_t_limits(
            log_ratios, np.hypot(se, fits.sigma), fits.df[:, None]
        )
        for measure_name, (low, high) in {
            "prediction": np.log(fits.compute_ratios(design.contrasts, prediction=True)[1:]),
            "prediction_unreduced_df": np.moveaxis(unreduced_df_limits, -1, 0),
        }.items():
            measures[measure_name] = 100 * np.mean(
                (low < new_trial_log_ratios) & (new_trial_log_ratios < high)
            )
    return measures


def measure_node_splitting(design: Design, *, random_effects: bool) -> dict[str, float]:
    """Measure the percentage of node-splitting tests in ``design`` that reject at the 5% level.

    ``split_error`` is the rate per comparison, and ``network_error`` is the familywise rate with
    the Bonferroni correction. ``random_effects`` is passed to ``fit_batch``.
    """
    node_splits = filter(None, (split_node(design, pair) for pair in list_direct_pairs(design)))
    p_values = np.hstack(
        [
            fit_batch(batch, random_effects=random_effects).compute_p_values(contrasts[2:])
            for batch, contrasts in node_splits
        ]
    )
    return {
        "split_error": 100 * np.mean(p_values < 0.05),
        "network_error": 100 * np.mean((p_values < 0.05 / p_values.shape[1]).any(axis=1)),
    }


def measure_heterogeneity_test(design: Design) -> float:
    """Return the percentage of data sets in ``design`` with a significant heterogeneity test."""
    batch = design.batch
    heterogeneity_tests = (
        run_heterogeneity_test(replace(design, batch=replace(batch, events=events[None])), beta)
        for events, beta in zip(batch.events, fit_batch(batch).beta, strict=True)
    )
    return 100 * np.mean([test.is_significant for test in heterogeneity_tests])


def main(replicate_count: int) -> None:
    pairwise_rows, network_rows = [], []
    for trial_count in 3, 5, 10, 20:
        for between_trial_sd in 0.2, 0.5:
            design = simulate_reviews(
                ("AB",) * trial_count, 0.01, between_trial_sd, replicate_count
            )
            measures = measure_coverage(design, between_trial_sd, random_effects=True)
            pairwise_rows.append({"trials": trial_count, "sd": between_trial_sd} | measures)
    print(pd.DataFrame(pairwise_rows).round(2).to_string(index=False), flush=True)
    for baseline_hazard, between_trial_sd, random_effects in (
        (0.001, 0, False),
        (0.02, 0, False),
        (0.02, 0.3, True),
    ):
        design = simulate_reviews(NETWORK, baseline_hazard, between_trial_sd, replicate_count)
        network_rows.append(
            {"hazard": baseline_hazard, "sd": between_trial_sd, "random_effects": random_effects}
            | measure_coverage(design, between_trial_sd, random_effects=random_effects)
            | measure_node_splitting(design, random_effects=random_effects)
            | {"heterogeneous": measure_heterogeneity_test(design)}
        )
    print(pd.DataFrame(network_rows).round(2).to_string(index=False))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
