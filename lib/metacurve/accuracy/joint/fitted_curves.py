"""Both outcomes' fitted curves on the link scale, as linear functions of the design row.

The first axis of every array indexes the two outcomes. There are N studies, L covariate levels,
K thresholds, T terms including the intercept, and Q parameters.
"""

from typing import NamedTuple

import numpy as np

from metacurve.accuracy.data.counts import Counts
from metacurve.accuracy.joint.study_curves import Link, StudyCurves, summarize_studies
from metacurve.accuracy.pooled import SENSITIVITY, SPECIFICITY, Pooled
from metacurve.numerics.arrays import Bools, Floats


class Curves(NamedTuple):
    """The estimates of a ``Pooled`` on the link scale.

    Attributes
    ----------
    predictors, between_variances : ndarray, shape (2, L, K)
        The linear predictors, and their variances between studies.
    gradient : ndarray, shape (2, L, K, Q)
        The gradient of ``predictors``.
    """

    predictors: Floats
    between_variances: Floats
    gradient: Floats


class FittedCurves(NamedTuple):
    """The regression of the curves on the design, and each study's deviation from it.

    Attributes
    ----------
    coefficients : ndarray, shape (2, T, K)
        The coefficients of the predictors, which are 0 at a threshold with no finite estimate.
    gradient : ndarray, shape (2, T, K, Q)
        The gradient of ``coefficients``.
    study_rows, level_rows : ndarray, shapes (2, N, T) and (2, L, T)
        The design rows, in which only study-level terms vary.
    is_level_estimated : ndarray of bool, shape (2, L)
        Whether the level has any finite estimate.
    anchors : ndarray, shape (2, L)
        The predictor at the anchor, which is the threshold with the most information.
    anchor_variances : ndarray, shape (2,)
        The between-study variance of the logit at the anchor.
    studies : StudyCurves
        The studies' deviations.
    """

    coefficients: Floats
    gradient: Floats
    study_rows: Floats
    level_rows: Floats
    is_level_estimated: Bools
    anchors: Floats
    anchor_variances: Floats
    studies: StudyCurves


def convert_to_link_scale(pooled: Pooled, link: Link) -> Curves:
    """Convert the estimates in ``pooled`` to the scale of ``link``."""
    predictors = link.compute_predictors(pooled.logits.transpose(2, 0, 1))
    with np.errstate(invalid="ignore"):
        derivatives = link.compute_logits(predictors)[1]
    return Curves(
        predictors,
        np.einsum("lkoo->olk", pooled.between_covariance) / derivatives**2,
        pooled.gradient.transpose(2, 0, 1, 3) / derivatives[..., None],
    )


def regress_curves(
    counts: Counts, pooled: Pooled, link: Link, has_covariates: Bools
) -> FittedCurves:
    """Express ``pooled`` in the design of ``counts``, and compare each study with it.

    ``pooled`` has every fitted threshold, and is linear in the covariates on the scale of ``link``.
    ``has_covariates`` (2,) flags the outcomes on which they act.
    """
    curves = convert_to_link_scale(pooled, link)
    is_finite = np.isfinite(curves.predictors)
    is_level_estimated = is_finite.any(axis=2)
    is_threshold_estimated = (is_finite | ~is_level_estimated[..., None]).all(axis=1, keepdims=True)
    is_used = is_level_estimated[..., None] & is_threshold_estimated
    stratum_rows, level_rows = (
        _build_rows(matrix, has_covariates)
        for matrix in (counts.design.matrix, counts.design.level_matrix)
    )
    inverse_rows = np.linalg.pinv(level_rows * is_level_estimated[..., None])
    coefficients = inverse_rows @ np.where(is_used, curves.predictors, 0)
    gradient = combine_rows(inverse_rows, np.where(is_used[..., None], curves.gradient, 0))

    is_fitted = np.isin(counts.thresholds, pooled.thresholds) | np.isnan(counts.thresholds)
    successes, totals = (
        array[..., is_fitted].transpose(2, 0, 1, 3) * is_threshold_estimated[:, None]
        for array in (counts.positives, counts.totals)
    )
    successes[SPECIFICITY] = totals[SPECIFICITY] - successes[SPECIFICITY]
    study_rows, level_rows = _average_within_study_terms(stratum_rows, level_rows, totals)
    minority_counts = np.minimum(successes, totals - successes).sum(axis=(1, 2))
    anchor_indices = np.where(is_threshold_estimated[:, 0], minority_counts, -1).argmax(axis=1)
    outcome_indices = np.arange(2)
    anchor_coefficients = coefficients[outcome_indices, :, anchor_indices]
    link_variances = curves.between_variances[outcome_indices, 0, anchor_indices]
    studies = summarize_studies(
        _sort_by_accuracy(successes),
        _sort_by_accuracy(totals),
        _sort_by_accuracy(stratum_rows @ coefficients[:, None]),
        np.matvec(study_rows, anchor_coefficients),
        link,
        np.nan_to_num(link_variances)[:, None],
    )
    return FittedCurves(
        coefficients=coefficients,
        gradient=gradient,
        study_rows=study_rows,
        level_rows=level_rows,
        is_level_estimated=is_level_estimated,
        anchors=np.matvec(level_rows, anchor_coefficients),
        anchor_variances=pooled.between_covariance[
            0, anchor_indices, outcome_indices, outcome_indices
        ],
        studies=studies,
    )


def combine_rows(rows: Floats, gradient: Floats) -> Floats:
    """Multiply the matrices ``rows`` (2, M, T) by ``gradient`` (2, T, K, Q), for (2, M, K, Q)."""
    return (rows @ gradient.reshape(*gradient.shape[:2], -1)).reshape(2, -1, *gradient.shape[2:])


def _build_rows(matrix: Floats, has_covariates: Bools) -> Floats:
    """Prepend an intercept to ``matrix``, with the other terms 0 unless ``has_covariates``."""
    rows = np.ones((2, *matrix.shape[:-1], matrix.shape[-1] + 1))
    rows[..., 1:] = np.multiply.outer(has_covariates, matrix)
    return rows


def _sort_by_accuracy(values: Floats) -> Floats:
    """Reverse the thresholds of specificity in ``values``, so that both outcomes decrease."""
    return np.array([values[SENSITIVITY], values[SPECIFICITY, ..., ::-1]])


def _average_within_study_terms(
    stratum_rows: Floats, level_rows: Floats, totals: Floats
) -> tuple[Floats, Floats]:
    """Return a design row for each study and each level, in which only study-level terms vary.

    A term that varies among the (2, N, strata, T) ``stratum_rows`` of any study is replaced by its
    mean, weighted by ``totals``. Its effect is then part of the curve's shape.
    """
    if stratum_rows.shape[2] == 1:
        return stratum_rows[:, :, 0], level_rows
    sizes = totals.max(axis=-1, keepdims=True)
    study_rows = np.take_along_axis(stratum_rows, sizes.argmax(axis=2, keepdims=True), axis=2)
    is_within = ((stratum_rows != study_rows) & (sizes > 0)).any(axis=(1, 2))[:, None]
    means = ((sizes * stratum_rows).sum(axis=(1, 2)) / sizes.sum(axis=(1, 2)))[:, None]
    return np.where(is_within, means, study_rows[:, :, 0]), np.where(is_within, means, level_rows)
