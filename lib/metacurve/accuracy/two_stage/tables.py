"""The tables of a two-stage fit: its parameters, observed logits and covariance matrices."""

import numpy as np
import pandas as pd

from metacurve.accuracy.pooled import OUTCOMES
from metacurve.accuracy.two_stage.means import OUTCOME_SIGNS
from metacurve.accuracy.two_stage.problem import Problem
from metacurve.accuracy.two_stage.solution import Solution
from metacurve.numerics.covariance import compute_standard_errors


def build_parameter_table(solution: Solution) -> pd.DataFrame:
    """Tabulate the mean coefficients and then the between-study parameters of ``solution``."""
    problem, estimates = solution.problem, solution.estimates
    labels = problem.mean_model.label_coefficients(problem.counts.design)
    conversion_matrix = np.diag(labels.unit_factors)
    coefficients = estimates.compute_linear_combinations(conversion_matrix)[0]
    coefficient_se = compute_standard_errors(conversion_matrix, estimates.covariance[0])
    between_parameters = solution.compute_between_study_parameters()
    between_se = compute_standard_errors(between_parameters.jacobian, estimates.x_covariance[0])
    return pd.DataFrame(
        {
            "parameter": labels.names + between_parameters.names,
            "threshold": np.append(labels.thresholds, between_parameters.thresholds),
            "estimate": np.append(coefficients, between_parameters.values),
            "se": np.append(np.where(np.isnan(coefficients), np.nan, coefficient_se), between_se),
        }
    )


def build_stage_one_table(problem: Problem) -> pd.DataFrame:
    """Tabulate each observed logit of ``problem`` with its standard error and covariate values."""
    stage_one, counts, design = problem.stage_one, problem.counts, problem.counts.design
    is_reported = stage_one.is_reported[0]
    study_index, stratum_index, group_index, threshold_index = np.nonzero(is_reported)
    key_columns = {"study": np.array(counts.studies, dtype=object)[study_index]}
    if counts.totals.shape[1] > 1:
        key_columns["stratum"] = stratum_index + 1
    logit_columns = {
        "outcome": np.array(OUTCOMES, dtype=object)[group_index],
        "threshold": counts.thresholds[threshold_index],
        "logit": stage_one.logits[0][is_reported] * OUTCOME_SIGNS[group_index],
        "se": np.sqrt(stage_one.compute_variances()[0][is_reported]),
    }
    covariate_values = design.matrix[study_index, stratum_index] * design.scale + design.center
    for term_name, term_values in zip(design.terms, covariate_values.T, strict=True):
        is_name_conflict = term_name in logit_columns | key_columns
        key_columns[f"{term_name} (covariate)" if is_name_conflict else term_name] = term_values
    return pd.DataFrame(key_columns | logit_columns)


def build_within_covariance_table(problem: Problem, study_index: int) -> pd.DataFrame:
    """Tabulate the delta-method covariance of the observed logits of study ``study_index``."""
    stage_one = problem.stage_one
    is_reported = stage_one.is_reported[0, study_index]
    stratum_index, group_index, threshold_index = np.nonzero(is_reported)
    proportions = stage_one.proportions[0, study_index][is_reported]
    sample_sizes = stage_one.sample_sizes[0, study_index, stratum_index, group_index]
    sample_index = 2 * stratum_index + group_index
    is_same_sample = sample_index[:, None] == sample_index
    covariance = is_same_sample / (
        sample_sizes
        * np.maximum.outer(proportions, proportions)
        * (1 - np.minimum.outer(proportions, proportions))
    )
    index_levels = {"stratum": stratum_index + 1} if len(is_reported) > 1 else {}
    index_levels |= {
        "outcome": np.take(OUTCOMES, group_index),
        "threshold": problem.counts.thresholds[threshold_index],
    }
    labels = pd.MultiIndex.from_arrays(list(index_levels.values()), names=list(index_levels))
    return pd.DataFrame(covariance, index=labels, columns=labels)


def build_between_covariance_table(solution: Solution) -> pd.DataFrame:
    """Tabulate the between-study covariance of the logit sensitivities and specificities."""
    thresholds = solution.problem.counts.thresholds
    labels = pd.MultiIndex.from_product([OUTCOMES, thresholds], names=["outcome", "threshold"])
    signs = OUTCOME_SIGNS.repeat(len(thresholds))
    covariance = solution.between_covariance * np.outer(signs, signs)
    return pd.DataFrame(covariance, index=labels, columns=labels)
