"""Convert the optimizer's parameters to the units of the transformed score."""

from typing import NamedTuple

import numpy as np

from metacurve.accuracy.distributional.likelihood import (
    CHOLESKY,
    COEFFICIENTS,
    LOCATION,
    LOG_SLOPE,
)
from metacurve.accuracy.distributional.problem import Problem
from metacurve.accuracy.effects import get_effect_labels
from metacurve.numerics.arrays import Floats
from metacurve.numerics.covariance import decompose_covariance

GROUP_SUFFIXES = ("diseased", "healthy")
CHOLESKY_BASIS = np.eye(4)[[0, 2, 3]].reshape(3, 2, 2)
"""The derivative of the Cholesky factor L with respect to each entry of its lower triangle."""


class ReportedParameters(NamedTuple):
    """The R rows of the parameter table.

    Attributes
    ----------
    names : list of str
        The parameter name of each table row.
    values : ndarray, shape (R,)
        The parameter estimates.
    jacobian : ndarray, shape (R, Q)
        The derivatives with respect to the optimizer's parameters. NaN for a value on a boundary.
    """

    names: list[str]
    values: Floats
    jacobian: Floats


def compute_between_covariance(x: Floats) -> tuple[Floats, Floats]:
    """Compute the between-study covariance L Lᵀ of the standardized locations from ``x``.

    The second result, shape (3, 2, 2), is its derivative with respect to each entry of the lower
    triangle of L.
    """
    cholesky_factor = (x[CHOLESKY, None, None] * CHOLESKY_BASIS).sum(axis=0)
    half_derivatives = CHOLESKY_BASIS @ cholesky_factor.T
    return cholesky_factor @ cholesky_factor.T, half_derivatives + half_derivatives.mT


def compute_reported_parameters(problem: Problem, x: Floats) -> ReportedParameters:
    """Convert the optimizer's parameters ``x`` to the rows of the parameter table.

    The rows are the locations, scales, between-study SDs, correlation and covariate effects.
    ``problem`` supplies the standardization and the covariate labels.
    """
    threshold_mean, threshold_sd = problem.standardization
    effect_groups, term_names, term_scales = get_effect_labels(
        problem.counts.design, problem.acts_on
    )
    variance_components, cholesky_jacobian = decompose_covariance(*compute_between_covariance(x))
    identity = np.eye(len(x))
    component_jacobian = cholesky_jacobian @ identity[CHOLESKY]

    # Every parameter but the correlation is a standardized value times its group's scale.
    standardized_values = np.concatenate(
        [x[LOCATION], [1, 1], variance_components[:2], x[COEFFICIENTS] / term_scales]
    )
    standardized_jacobian = np.vstack(
        [
            identity[LOCATION],
            np.zeros((2, len(x))),
            component_jacobian[:2],
            identity[COEFFICIENTS] / term_scales[:, None],
        ]
    )
    group_index = np.concatenate([[0, 1] * 3, effect_groups])
    scales = threshold_sd * np.exp(-x[LOG_SLOPE])[group_index]
    parameter_values = standardized_values * scales
    jacobian = standardized_jacobian * scales[:, None]
    jacobian -= parameter_values[:, None] * identity[LOG_SLOPE][group_index]
    parameter_values[:2] += threshold_mean

    parameter_names = [
        f"{prefix}_{suffix}" for prefix in ("location", "scale", "sd") for suffix in GROUP_SUFFIXES
    ]
    effect_names = [
        f"location_{GROUP_SUFFIXES[disease_group]}: {term_name}"
        for disease_group, term_name in zip(effect_groups, term_names, strict=True)
    ]
    return ReportedParameters(
        names=[*parameter_names, "correlation", *effect_names],
        values=np.insert(parameter_values, len(parameter_names), variance_components[2]),
        jacobian=np.insert(jacobian, len(parameter_names), component_jacobian[2], axis=0),
    )
