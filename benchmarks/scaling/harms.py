"""The inputs and the operations of the rows for ``metacurve.harms``."""

import pickle
from functools import cache, partial
from operator import methodcaller

import numpy as np
import pandas as pd

from benchmarks.scaling.operations import (
    INPUT_DIRECTORY,
    count_replicates,
    replicate_example,
    wrap_study,
    wrap_with_rendering,
    wrap_with_summary,
)
from benchmarks.validation.figures import drawing
from benchmarks.validation.figures.styles import Style
from benchmarks.validation.figures.trials import describe_figure
from metacurve import harms
from metacurve.harms.study.trials import draw_event_counts, simulate_trials

TREATMENT_OPTIONS = {"treatment": "bevacizumab"}


@cache
def write_trial_files(copy_count):
    paths = []
    for table_name in ("arms", "curves", "at_risk"):
        paths.append(INPUT_DIRECTORY / f"{table_name}_{copy_count}.csv")
        table = replicate_example(f"bevacizumab_like_{table_name}.csv", copy_count)
        table.to_csv(paths[-1], index=False)
    return paths


@cache
def write_curve_file(size_factor):
    rng, point_count = np.random.default_rng(5), 2000 * size_factor
    times = np.sort(rng.uniform(0, 40, point_count))
    survival = 100 * np.exp(-times / 15) + rng.normal(0, 0.1, point_count)
    np.savetxt(
        path := INPUT_DIRECTORY / f"curve_{point_count}.csv", np.c_[times, survival], "%.5f", ","
    )
    return path


@cache
def write_figure_file(size_factor, suffix="pdf"):
    """Draw a Kaplan–Meier figure, with patients and pixels in proportion to ``size_factor``."""
    rng, arms = np.random.default_rng(5), {}
    for name, scale in {"Placebo": 12, "Drug": 24}.items():
        event_times = rng.exponential(scale, 200 * size_factor)
        censoring_times = rng.uniform(15, 35, len(event_times))
        arms[name] = np.minimum(event_times, censoring_times), event_times < censoring_times
    style = Style(name="scaling", engine="matplotlib", colors=("#0072B2", "#D55E00"), font="dejavu")
    figure = describe_figure(style, arms, f"figure_{size_factor}.{suffix}")
    figure["dpi"] = round(150 * size_factor**0.5)
    return drawing.save_figure(drawing.draw_figure(figure), figure, INPUT_DIRECTORY)


@cache
def serialize_trials(size_factor):
    return pickle.dumps(harms.read(*write_trial_files(size_factor), outcome="hypertension"))


def load_trials(size_factor):
    """Return a new data set, with no cached arrays, without reading its files again."""
    return pickle.loads(serialize_trials(size_factor))


def simulate_outcomes(outcome_count=100, trial_count=20):
    """Simulate the counts of many outcomes in two-arm trials that have Kaplan–Meier curves."""
    rng = np.random.default_rng(9)
    trials = simulate_trials(trial_count, 1.5, rng)
    hazards, arms, curves = np.geomspace(2e-4, 0.03, outcome_count), [], []
    for arm_index, follow_up in enumerate(trials.follow_ups):
        study, arm = divmod(arm_index, 2)
        labels = {"study": study, "arm": ("drug", "control")[arm]}
        counts = draw_event_counts(hazards[:, None] * trials.follow_up_times[study, arm], rng)
        arm_rows = pd.DataFrame(labels | {"outcome": range(outcome_count), "events": counts})
        arms.append(arm_rows.assign(n=trials.sizes[study, arm]))
        curve = {"time": follow_up.times[:-1], "survival": follow_up.levels[:-1]}
        curves.append(pd.DataFrame(labels | curve))
    arms = pd.concat(arms).assign(median_follow_up=24, median_follow_up_type="reverse_km")
    return harms.read(arms, pd.concat(curves), time_unit="months")


def create_incidence_fit(size_factor):
    return harms.fit_incidence(
        load_trials(size_factor), distribution="weibull", **TREATMENT_OPTIONS
    )


def create_incidence_fits(size_factor):
    data = load_trials(size_factor)
    return [harms.fit_incidence(data, treatment=treatment) for treatment in data.treatments]


def create_hazard_ratio_fit(size_factor):
    return harms.fit_hazard_ratio(load_trials(size_factor))


def create_network_fit(size_factor):
    data = harms.read(replicate_example("drug_network.csv", size_factor), time_unit="years")
    return harms.fit_hazard_ratio(data, control="placebo")


def create_follow_up(size_factor):
    step_count = 200 * size_factor
    return harms.FollowUp(np.linspace(0.1, 40, step_count), np.linspace(0.99, 0, step_count))


@cache
def create_review(size_factor):
    return harms.review(load_trials(size_factor))


def simulate_safety_table(size_factor):
    return simulate_outcomes(2 * size_factor, 10)


# The rows have the form of those in accuracy.py.
COMPUTATIONS = {
    "read": (write_trial_files, lambda files: harms.read(*files)),
    "read_curve": (write_curve_file, harms.read_curve),
    "digitize_figure, PDF": (write_figure_file, harms.digitize_figure),
    "digitize_figure, PNG": (partial(write_figure_file, suffix="png"), harms.digitize_figure),
    "choose_treatments": (load_trials, harms.choose_treatments),
    "event_probability": (
        create_follow_up,
        partial(
            harms.event_probability,
            cdf=lambda times: -np.expm1(-0.01 * times),
            copula="frank",
            kendall_tau=0.3,
        ),
    ),
    "fit_incidence": (load_trials, wrap_with_summary(harms.fit_incidence, **TREATMENT_OPTIONS)),
    "fit_incidence, copula": (
        load_trials,
        wrap_with_summary(harms.fit_incidence, copula="frank", **TREATMENT_OPTIONS),
    ),
    "fit_incidence, random effects": (
        load_trials,
        wrap_with_summary(
            harms.fit_incidence,
            distribution="exponential",
            random_effects=True,
            **TREATMENT_OPTIONS,
        ),
    ),
    "compare_models": (load_trials, wrap_with_summary(harms.compare_models, **TREATMENT_OPTIONS)),
    "vary_dependence": (load_trials, wrap_with_summary(harms.vary_dependence, **TREATMENT_OPTIONS)),
    "fit.goodness_of_fit": (create_incidence_fit, methodcaller("goodness_of_fit")),
    "fit.leave_one_out, incidence": (create_incidence_fit, methodcaller("leave_one_out")),
    "risk_ratio": (create_incidence_fits, lambda fits: harms.risk_ratio(*fits).summary()),
    "risk_difference": (create_incidence_fits, lambda fits: harms.risk_difference(*fits).summary()),
    "fit_hazard_ratio": (load_trials, wrap_with_summary(harms.fit_hazard_ratio)),
    "fit.leave_one_out, hazard ratio": (create_hazard_ratio_fit, methodcaller("leave_one_out")),
    "estimate_risks": (create_hazard_ratio_fit, wrap_with_summary(harms.estimate_risks)),
    "compute_heterogeneity": (create_hazard_ratio_fit, harms.compute_heterogeneity),
    "run_small_study_test": (
        create_hazard_ratio_fit,
        wrap_with_summary(harms.run_small_study_test),
    ),
    "build_league_table": (create_network_fit, harms.build_league_table),
    "check_inconsistency": (create_network_fit, harms.check_inconsistency),
    "pool": (load_trials, wrap_with_summary(harms.pool)),
    "pool_proportion": (load_trials, wrap_with_summary(harms.pool_proportion, **TREATMENT_OPTIONS)),
    "tabulate_outcomes": (load_trials, wrap_with_summary(harms.tabulate_outcomes)),
    "build_safety_profile": (simulate_safety_table, wrap_with_summary(harms.build_safety_profile)),
    "analyze_outcomes": (simulate_safety_table, wrap_with_summary(harms.analyze_outcomes)),
    "review": (load_trials, wrap_with_summary(harms.review)),
    "build_summary_of_findings": (create_review, harms.build_summary_of_findings),
    "simulation_study": (count_replicates, wrap_study(harms.simulation_study)),
    "calibration_study": (count_replicates, wrap_study(harms.calibration_study)),
    "censoring_study": (count_replicates, wrap_study(harms.censoring_study)),
    "harmless_drug_study": (count_replicates, wrap_study(harms.harmless_drug_study)),
}
PRESENTATIONS = {
    "build_report": (create_review, harms.build_report),
    "plot_arm": (
        load_trials,
        wrap_with_rendering(harms.plot_arm, study="Study 01 0", arm="bevacizumab"),
    ),
    "plot_contrast": (
        lambda size_factor: harms.risk_ratio(*create_incidence_fits(size_factor)),
        wrap_with_rendering(harms.plot_contrast),
    ),
    "plot_curve": (write_curve_file, wrap_with_rendering(harms.plot_curve)),
    "plot_dependence": (
        cache(
            lambda size_factor: harms.vary_dependence(load_trials(size_factor), **TREATMENT_OPTIONS)
        ),
        wrap_with_rendering(harms.plot_dependence),
    ),
    "plot_follow_up": (load_trials, wrap_with_rendering(harms.plot_follow_up)),
    "plot_forest": (
        lambda size_factor: harms.pool(load_trials(size_factor)),
        wrap_with_rendering(harms.plot_forest),
    ),
    "plot_funnel": (create_hazard_ratio_fit, wrap_with_rendering(harms.plot_funnel)),
    "plot_goodness_of_fit": (create_incidence_fit, wrap_with_rendering(harms.plot_goodness_of_fit)),
    "plot_hazard": (create_incidence_fits, wrap_with_rendering(harms.plot_hazard)),
    "plot_hazard_ratio": (create_hazard_ratio_fit, wrap_with_rendering(harms.plot_hazard_ratio)),
    "plot_incidence": (create_incidence_fits, wrap_with_rendering(harms.plot_incidence)),
    "plot_network": (create_network_fit, wrap_with_rendering(harms.plot_network)),
    "plot_proportions": (load_trials, wrap_with_rendering(harms.plot_proportions)),
    "plot_safety_profile": (
        cache(lambda size_factor: harms.build_safety_profile(simulate_safety_table(size_factor))),
        wrap_with_rendering(harms.plot_safety_profile),
    ),
}
LARGE_PROBLEMS = {
    "1,000 trials, fit_incidence": (
        lambda: load_trials(91),
        partial(harms.fit_incidence, **TREATMENT_OPTIONS),
    ),
    "1,000 trials, fit_hazard_ratio": (lambda: load_trials(91), harms.fit_hazard_ratio),
    "100 outcomes of 20 trials, build_safety_profile": (
        simulate_outcomes,
        harms.build_safety_profile,
    ),
}
