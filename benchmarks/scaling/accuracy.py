"""The inputs and the operations of the rows for ``metacurve.accuracy``."""

from functools import cache, partial
from operator import methodcaller

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.scaling.operations import (
    INPUT_DIRECTORY,
    count_replicates,
    replicate_example,
    wrap_study,
    wrap_with_rendering,
    wrap_with_summary,
)
from metacurve import accuracy
from metacurve.accuracy.distributional.simulate import ScoreModel
from metacurve.accuracy.ordinal.simulate import typical_data_sets

EXCLUSIONS = {"ward": {"setting": ["ward"]}}


def simulate_arrays(study_count, threshold_count=8):
    (positives,), (totals,), _ = typical_data_sets(
        threshold_count,
        1,
        seed=5,
        studies=study_count,
        sd_threshold=min(0.08, 1.5 / threshold_count),
    )
    return positives, totals, np.arange(threshold_count) + 1


@cache
def write_scores_file(study_count, threshold_count=8):
    table = accuracy.from_arrays(*simulate_arrays(study_count, threshold_count)).table()
    table["setting"] = np.array(["clinic", "ward"])[pd.factorize(table["study"])[0] % 2]
    table.to_csv(
        path := INPUT_DIRECTORY / f"scores_{study_count}_{threshold_count}.csv", index=False
    )
    return path


def load_scores(size_factor):
    return accuracy.read(write_scores_file(13 * size_factor))


def simulate_marker(study_count):
    model = ScoreModel()
    return accuracy.from_arrays(
        *model.draw_counts(np.random.default_rng(5), study_count), model.thresholds
    )


def load_one_threshold(size_factor):
    return accuracy.read(write_scores_file(13 * size_factor), thresholds=[4])


def simulate_imperfect_reference(size_factor):
    """Simulate 2×2 tables against a reference with sensitivity 0.85 and specificity 0.95."""
    rng, study_count = np.random.default_rng(5), 13 * size_factor
    prevalence = rng.uniform(0.15, 0.5, study_count)
    # The rows are the positive and negative results, and the columns are the two true classes.
    index_positive = special.expit(rng.normal([1.5, -2], 0.5, (study_count, 2)))
    index_results = np.stack([index_positive, 1 - index_positive], axis=1)
    reference_results = np.array([[0.85, 0.05], [0.15, 0.95]])
    class_probabilities = np.stack([prevalence, 1 - prevalence], axis=1)[:, None]
    probabilities = (index_results * class_probabilities) @ reference_results.T
    counts = rng.multinomial(300, probabilities.reshape(-1, 4))
    table = pd.DataFrame(counts, columns=["tp", "fp", "fn", "tn"])
    return accuracy.read(table.assign(study=range(study_count)))


def load_network(size_factor):
    return accuracy.read(replicate_example("network_like.csv", size_factor))


def load_ratings(size_factor):
    return accuracy.read(replicate_example("quadas_like.csv", size_factor))


def load_coded_ratings(size_factor):
    table = replicate_example("quadas_like.csv", size_factor)
    return accuracy.read(table.replace({"low": "1", "unclear": "2", "high": "3"}))


def create_network_fit(size_factor):
    return accuracy.fit_bivariate(load_network(size_factor), covariates="test")


def create_bivariate_fit(size_factor):
    return accuracy.fit_bivariate(load_scores(size_factor))


def create_ordinal_fit(size_factor):
    return accuracy.fit_ordinal(load_scores(size_factor))


@cache
def create_latent_class_fit(size_factor):
    return accuracy.fit_latent_class(simulate_imperfect_reference(size_factor))


@cache
def create_review(size_factor):
    return accuracy.review(load_scores(size_factor))


# Each row: a function that makes the input for a size factor, and the operation that is timed.
# A name starts with the public function, or with "fit." for a method of a result.
COMPUTATIONS = {
    "read": (lambda size_factor: write_scores_file(13 * size_factor), accuracy.read),
    "from_arrays": (
        lambda size_factor: simulate_arrays(13 * size_factor),
        lambda arrays: accuracy.from_arrays(*arrays),
    ),
    "recode_quadas": (
        load_coded_ratings,
        partial(accuracy.recode_quadas, coding={1: "low", 2: "unclear", 3: "high"}),
    ),
    "tabulate_risk_of_bias": (load_ratings, accuracy.tabulate_risk_of_bias),
    "fit_bivariate": (load_scores, wrap_with_summary(accuracy.fit_bivariate)),
    "fit_bivariate, covariate": (
        load_scores,
        wrap_with_summary(accuracy.fit_bivariate, covariates="setting"),
    ),
    "fit_bivariate, Bayesian": (
        load_one_threshold,
        wrap_with_summary(accuracy.fit_bivariate, method="bayes"),
    ),
    "fit_bivariate, network": (
        load_network,
        wrap_with_summary(accuracy.fit_bivariate, covariates="test"),
    ),
    "rank_tests": (create_network_fit, wrap_with_summary(accuracy.rank_tests)),
    "fit_ordinal": (load_scores, wrap_with_summary(accuracy.fit_ordinal)),
    "fit_ordinal, covariate": (
        load_scores,
        wrap_with_summary(accuracy.fit_ordinal, covariates="setting"),
    ),
    "fit_ordinal, random slope": (
        load_scores,
        wrap_with_summary(accuracy.fit_ordinal, random_slope=True),
    ),
    "fit_two_stage": (load_scores, wrap_with_summary(accuracy.fit_two_stage)),
    "fit_distributional": (
        lambda size_factor: simulate_marker(13 * size_factor),
        wrap_with_summary(accuracy.fit_distributional),
    ),
    "fit_latent_class": (
        simulate_imperfect_reference,
        wrap_with_summary(accuracy.fit_latent_class),
    ),
    "compare_models": (load_scores, wrap_with_summary(accuracy.compare_models)),
    "fit.area, bivariate": (create_bivariate_fit, methodcaller("area")),
    "fit.area, ordinal": (create_ordinal_fit, methodcaller("area")),
    "fit.best_threshold": (create_ordinal_fit, methodcaller("best_threshold")),
    "fit.compare_tests": (create_network_fit, methodcaller("compare_tests", all_pairs=True)),
    "fit.grade_table": (create_ordinal_fit, methodcaller("grade_table", 0.1)),
    "fit.prediction": (create_bivariate_fit, methodcaller("prediction")),
    "fit.leave_one_out, bivariate": (create_bivariate_fit, methodcaller("leave_one_out")),
    "fit.leave_one_out, ordinal": (create_ordinal_fit, methodcaller("leave_one_out")),
    "compute_heterogeneity": (
        create_bivariate_fit,
        wrap_with_summary(accuracy.compute_heterogeneity),
    ),
    "compute_study_weights": (
        lambda size_factor: create_bivariate_fit(size_factor).at(4),
        wrap_with_summary(accuracy.compute_study_weights),
    ),
    "run_deeks_test": (load_one_threshold, wrap_with_summary(accuracy.run_deeks_test)),
    "run_sensitivity_analyses": (
        load_one_threshold,
        wrap_with_summary(accuracy.run_sensitivity_analyses, exclude=EXCLUSIONS),
    ),
    "build_summary_of_findings": (create_ordinal_fit, accuracy.build_summary_of_findings),
    "readable": (lambda size_factor: load_scores(size_factor).table(), accuracy.readable),
    "review": (load_scores, wrap_with_summary(accuracy.review)),
    "simulation_study": (count_replicates, wrap_study(accuracy.simulation_study)),
    "calibration_study": (count_replicates, wrap_study(accuracy.calibration_study)),
}
PRESENTATIONS = {
    "build_report": (create_review, accuracy.build_report),
    "plot_comparison": (
        lambda size_factor: accuracy.compare_models(load_scores(size_factor)),
        wrap_with_rendering(accuracy.plot_comparison),
    ),
    "plot_forest": (load_one_threshold, wrap_with_rendering(accuracy.plot_forest)),
    "plot_funnel": (load_one_threshold, wrap_with_rendering(accuracy.plot_funnel)),
    "plot_influence": (
        lambda size_factor: accuracy.fit_bivariate(load_one_threshold(size_factor)).leave_one_out(),
        wrap_with_rendering(accuracy.plot_influence),
    ),
    "plot_latent_class": (create_latent_class_fit, wrap_with_rendering(accuracy.plot_latent_class)),
    "plot_network": (load_network, wrap_with_rendering(accuracy.plot_network)),
    "plot_prior_posterior": (
        create_latent_class_fit,
        wrap_with_rendering(accuracy.plot_prior_posterior),
    ),
    "plot_risk_of_bias": (load_ratings, wrap_with_rendering(accuracy.plot_risk_of_bias)),
    "plot_sensitivity_analyses": (
        lambda size_factor: accuracy.run_sensitivity_analyses(
            load_one_threshold(size_factor), exclude=EXCLUSIONS
        ),
        wrap_with_rendering(accuracy.plot_sensitivity_analyses),
    ),
    "plot_sroc": (create_ordinal_fit, wrap_with_rendering(accuracy.plot_sroc)),
    "plot_study_rocs": (load_scores, wrap_with_rendering(accuracy.plot_study_rocs)),
    "plot_thresholds": (create_ordinal_fit, wrap_with_rendering(accuracy.plot_thresholds)),
}
LARGE_PROBLEMS = {
    "1,000 studies, fit_bivariate": (lambda: load_scores(77), accuracy.fit_bivariate),
    "1,000 studies, fit_ordinal": (lambda: load_scores(77), accuracy.fit_ordinal),
    "1,000 studies, fit_two_stage": (lambda: load_scores(77), accuracy.fit_two_stage),
    "1,000 studies, fit_distributional": (
        lambda: simulate_marker(1000),
        accuracy.fit_distributional,
    ),
    "100 thresholds, fit_ordinal": (
        lambda: accuracy.read(write_scores_file(13, 100)),
        accuracy.fit_ordinal,
    ),
}
