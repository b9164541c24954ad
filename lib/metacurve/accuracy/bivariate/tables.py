"""Build tidy tables of the parameters of a bivariate fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from metacurve.accuracy.bivariate.estimation import Estimates
from metacurve.accuracy.bivariate.model import ModelSpecification
from metacurve.accuracy.bivariate.parameters import (
    COVARIANCE_PARAMETER_NAMES,
    REVMAN_PARAMETER_NAMES,
    compute_bivariate_parameters,
    extract_coefficients,
)
from metacurve.accuracy.data.counts import Counts
from metacurve.accuracy.effects import add_centering_column
from metacurve.accuracy.pooled import OUTCOMES, Pooled
from metacurve.accuracy.summaries.own_thresholds import has_own_thresholds
from metacurve.formatting import format_value
from metacurve.numerics.arrays import Floats, Ints
from metacurve.numerics.covariance import compute_standard_errors


def build_parameter_table(
    model: ModelSpecification, counts: Counts, estimates: Estimates, pooled: Pooled
) -> pd.DataFrame:
    """Tabulate the estimate and standard error of each parameter of ``model`` at each threshold.

    The rows of a threshold are the coefficients, each covariance group's SDs and correlation, and
    then any study-by-test SDs. Tests that are fitted on their own scales each have their own rows.
    """
    if has_own_thresholds(counts) and model.group_count == model.level_count:
        bivariate_parameters, jacobian = compute_bivariate_parameters(model, estimates)
        return build_level_table(
            pooled,
            [*(f"logit_{outcome}" for outcome in OUTCOMES), *COVARIANCE_PARAMETER_NAMES],
            estimate=bivariate_parameters,
            se=compute_standard_errors(jacobian, estimates.x_covariance[:, None]),
        )
    term_suffixes = ["", *(f": {term}" for term in counts.design.terms)]
    is_in_model = np.array(model.has_covariates)[:, None] | (np.arange(len(term_suffixes)) == 0)
    term_indices, outcome_indices = np.nonzero(is_in_model.T)
    parameter_names = [
        f"logit_{OUTCOMES[outcome]}{term_suffixes[term]}"
        for outcome, term in zip(outcome_indices, term_indices, strict=True)
    ]
    term_scales = np.r_[1, counts.design.scale][term_indices]
    estimate_blocks, se_blocks = (
        [array[:, outcome_indices, term_indices] / term_scales]
        for array in extract_coefficients(model, estimates)
    )

    # The study-by-test SDs have their own rows, so exclude them from the between-study SDs.
    bivariate_parameters, jacobian = compute_bivariate_parameters(
        replace(model, arm_layout=None), estimates
    )
    for group_index in dict.fromkeys(model.level_group_indices):
        level_indices = np.flatnonzero(model.level_group_indices == group_index)
        group_suffix = _format_group_suffix(pooled, level_indices) if model.group_count > 1 else ""
        parameter_names += [
            parameter_name + group_suffix for parameter_name in COVARIANCE_PARAMETER_NAMES
        ]
        estimate_blocks.append(bivariate_parameters[:, level_indices[0], 2:])
        se_blocks.append(
            compute_standard_errors(jacobian[:, level_indices[0], 2:], estimates.x_covariance)
        )

    parameter_names += [
        f"sd_{OUTCOMES[outcome]}_by_test" for outcome in range(len(model.tau_indices))
    ]
    tau = np.abs(estimates.x[:, model.tau_indices])
    tau_variances = estimates.x_covariance[:, model.tau_indices, model.tau_indices]
    estimate_blocks.append(tau)
    se_blocks.append(np.where(tau > 0, np.sqrt(tau_variances), np.nan))

    threshold_indices = np.arange(len(counts.thresholds)).repeat(len(parameter_names))
    table = pd.DataFrame(
        _build_threshold_column(pooled, threshold_indices)
        | {"parameter": parameter_names * len(counts.thresholds)}
        | {"estimate": np.hstack(estimate_blocks).ravel(), "se": np.hstack(se_blocks).ravel()}
    )
    return add_centering_column(table, counts.design)


def build_level_table(
    pooled: Pooled, parameter_names: Sequence[str], **columns: Floats
) -> pd.DataFrame:
    """Tabulate ``parameter_names`` at each level and threshold where ``pooled`` has an estimate.

    Each keyword in ``columns`` names a column, and has shape (K, L, ``len(parameter_names)``).
    """
    row_mask = pooled.is_estimated[..., None].repeat(len(parameter_names), axis=2)
    level_indices, threshold_indices, parameter_indices = np.nonzero(row_mask)
    return pooled.build_level_table(
        level_indices,
        _build_threshold_column(pooled, threshold_indices)
        | {"parameter": np.array(parameter_names, dtype=object)[parameter_indices]}
        | {
            column_name: column_values[threshold_indices, level_indices, parameter_indices]
            for column_name, column_values in columns.items()
        },
    )


def build_revman_table(pooled: Pooled) -> pd.DataFrame:
    """Tabulate the bivariate distribution of the logits in ``pooled``, as RevMan names it."""
    variances = np.einsum("lkoo->olk", pooled.between_covariance)
    covariances = pooled.between_covariance[..., 0, 1] + 0.0  # Converts −0.0 to 0.0.
    sd_products = np.sqrt(variances.prod(axis=0))
    values = [
        *np.moveaxis(pooled.logits, -1, 0),
        *variances,
        covariances,
        covariances / np.where(sd_products > 0, sd_products, 1),
        *np.moveaxis(np.where(pooled.se > 0, pooled.se, np.nan), -1, 0),
        pooled.pair_covariance[..., 0, 1],
        pooled.study_counts,
    ]
    return build_level_table(pooled, REVMAN_PARAMETER_NAMES, estimate=np.transpose(values))


def _build_threshold_column(pooled: Pooled, threshold_indices: Ints) -> dict[str, np.ndarray]:
    """Map ``"threshold"`` to the thresholds of ``pooled`` at ``threshold_indices``.

    Return an empty dict if every threshold of ``pooled`` is NaN.
    """
    return (
        {}
        if np.isnan(pooled.thresholds).all()
        else {"threshold": pooled.thresholds[threshold_indices]}
    )


def _format_group_suffix(pooled: Pooled, level_indices: Ints) -> str:
    """Format the covariates that are constant over ``level_indices``, as in ``": test: CT"``."""
    unique_values = {
        covariate_name: set(covariate_values[level_indices])
        for covariate_name, covariate_values in pooled.level_columns.items()
    }
    return ": " + ", ".join(
        f"{covariate_name}: {format_value(*covariate_values)}"
        for covariate_name, covariate_values in unique_values.items()
        if len(covariate_values) == 1
    )
