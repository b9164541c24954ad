"""The covariance of the estimates, and the pooled accuracy and ROC curve that they imply."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from metacurve.accuracy.distributional.estimation import Estimates
from metacurve.accuracy.distributional.families import Family
from metacurve.accuracy.distributional.likelihood import LOG_SLOPE
from metacurve.accuracy.distributional.parameters import compute_between_covariance
from metacurve.accuracy.distributional.problem import Problem
from metacurve.accuracy.effects import SANDWICH_METHOD, SANDWICH_NOTE, find_informed_levels
from metacurve.accuracy.joint.pooled import PooledWithLimits
from metacurve.accuracy.joint.study_curves import Link
from metacurve.accuracy.pooled import Pooled, RocLine
from metacurve.accuracy.slope_heterogeneity import (
    SLOPE_HETEROGENEITY_METHOD,
    SLOPE_HETEROGENEITY_NOTE,
    adjust_for_slope_heterogeneity,
)
from metacurve.notes import Note
from metacurve.numerics.arrays import Floats, set_read_only
from metacurve.numerics.covariance import compute_standard_errors, inflate_to_sandwich
from metacurve.numerics.inference import compute_t_limits


class AdjustedCovariance(NamedTuple):
    """A covariance matrix, with the note and methods sentence that describe its adjustment."""

    matrix: Floats
    note: Note | None = None
    description: str = ""


@dataclass(frozen=True)
class FamilyLink(Link):
    """The link of ``family``, whose (2,) ``signs`` make the predictors increase with accuracy."""

    family: Family
    signs: Floats

    def compute_logits(self, predictors: Floats) -> tuple[Floats, Floats]:
        logits, derivatives = self.family.compute_logit_cdf(self._apply_signs(predictors))
        return self._apply_signs(logits), derivatives

    def compute_predictors(self, logits: Floats) -> Floats:
        probabilities = special.expit(self._apply_signs(logits))
        with np.errstate(divide="ignore"):
            return self._apply_signs(self.family.compute_quantile(probabilities))

    def _apply_signs(self, values: Floats) -> Floats:
        return (values.T * self.signs).T


def adjust_covariance(estimates: Estimates, *, is_weighted: bool) -> AdjustedCovariance:
    """Adjust the covariance of ``estimates``, a batch of one fit.

    Significant slope heterogeneity takes precedence. Otherwise, if ``is_weighted``, each standard
    error is the larger of the model-based and the sandwich estimate.
    """
    (covariance,), (study_gradients,) = estimates.covariance, estimates.scores
    log_slope_rows = np.eye(len(covariance))[LOG_SLOPE]
    adjusted_covariance, has_slope_heterogeneity = adjust_for_slope_heterogeneity(
        covariance, study_gradients @ covariance, log_slope_rows
    )
    if has_slope_heterogeneity:
        return AdjustedCovariance(
            adjusted_covariance, SLOPE_HETEROGENEITY_NOTE, SLOPE_HETEROGENEITY_METHOD
        )
    if is_weighted:
        sandwich_covariance = inflate_to_sandwich(covariance, study_gradients)
        return AdjustedCovariance(sandwich_covariance, SANDWICH_NOTE, SANDWICH_METHOD)
    return AdjustedCovariance(covariance)


def compute_pooled_accuracy(
    problem: Problem, estimates: Estimates, thresholds: Floats, df: Floats
) -> Pooled:
    """Compute the pooled logits of ``problem`` at ``thresholds``, with delta-method covariances.

    ``estimates`` is a batch of one fit. ``df``, shape (2,), contains the degrees of freedom for
    sensitivity and specificity.
    """
    x, design = estimates.x[0], problem.counts.design
    predictors, jacobian = problem.compute_linear_predictors(x, thresholds)
    logits, logit_derivatives = (
        unsigned_values * problem.signs
        for unsigned_values in problem.family.compute_logit_cdf(predictors)
    )
    is_informed = find_informed_levels(problem.counts, problem.acts_on)[:, None]
    limits = compute_link_limits(problem, estimates, thresholds, df)
    level_totals = design.membership * problem.counts.totals.sum(axis=(2, 3))[..., None]
    study_counts = level_totals.any(axis=1).sum(axis=0)
    return PooledWithLimits(
        levels=design.levels,
        thresholds=thresholds,
        study_counts=study_counts[:, None].repeat(len(thresholds), axis=1),
        logits=np.where(is_informed, logits, np.nan),
        gradient=logit_derivatives[..., None] * jacobian,
        parameter_covariance=estimates.covariance[0],
        between_covariance=compute_between_covariance(x)[0]
        * logit_derivatives[..., None]
        * logit_derivatives[..., None, :],
        df=np.broadcast_to(df, logits.shape),
        stored_limits=set_read_only(np.where(is_informed[..., None], limits, np.nan)),
    )


def compute_link_limits(
    problem: Problem,
    estimates: Estimates,
    thresholds: Floats,
    df: Floats,
    between_variances: Floats | float = 0.0,
) -> Floats:
    """Compute t limits on the link scale, where the estimates and the random effects are normal.

    Parameters
    ----------
    problem : Problem
        The data set and its model.
    estimates : Estimates
        A batch of one fit.
    thresholds : ndarray, shape (K,)
        The thresholds, in the units of the score.
    df : ndarray, shape (2,)
        The degrees of freedom for sensitivity and specificity.
    between_variances : ndarray, shape (2,), optional
        The variances of the random effects, for a prediction interval.

    Returns
    -------
    ndarray, shape (L, K, 2, 2)
        The lower and upper limits of sensitivity and specificity, as proportions.
    """
    predictors, jacobian = problem.compute_linear_predictors(estimates.x[0], thresholds)
    variances = compute_standard_errors(jacobian, estimates.covariance[0]) ** 2 + between_variances
    limits = compute_t_limits(predictors, np.sqrt(variances), df)
    logits = problem.family.compute_logit_cdf(limits)[0] * problem.signs[:, None]
    return np.sort(special.expit(logits), axis=-1)


def compute_roc_line(problem: Problem, estimates: Estimates) -> RocLine:
    """Compute the summary ROC line on the link scale from ``estimates``, a batch of one fit."""
    x = estimates.x[0]
    log_slope_contrast = np.subtract(*np.eye(len(x))[LOG_SLOPE])
    slope = np.exp(log_slope_contrast @ x)
    diseased_rows, non_diseased_rows = problem.direction * problem.location_design.swapaxes(0, 1)
    intercept_rows = diseased_rows - slope * non_diseased_rows
    slope_gradient = np.broadcast_to(slope * log_slope_contrast, intercept_rows.shape)
    intercept_gradient = intercept_rows - (non_diseased_rows @ x)[:, None] * slope_gradient
    jacobian = np.stack([intercept_gradient, slope_gradient], axis=1)
    return RocLine(
        f"the one that two {problem.distribution_name} distributions imply",
        np.column_stack([intercept_rows @ x, np.full(len(intercept_rows), slope)]),
        jacobian @ estimates.covariance[0] @ jacobian.mT,
        problem.apply_link,
        problem.apply_inverse_link,
    )
