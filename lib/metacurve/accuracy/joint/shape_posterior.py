"""The error in the shape of a fitted curve, from slope heterogeneity and from lack of fit.

The first axis of every array indexes the two outcomes.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from metacurve.accuracy.joint.curve_shape import TINY
from metacurve.accuracy.joint.study_curves import StudyCurves, compute_powers
from metacurve.numerics.arrays import Floats

SLOPE_SD_PRIOR_SCALE = 0.2
"""The scale of the half-normal prior on the between-study SD of the relative slope."""
SLOPE_SD_NODES = np.linspace(0.005, 0.995, 100)
MIN_INFORMATION = 1.0
"""The total information below which a slope or a curvature term is not estimated."""
LACK_OF_FIT_RANGE = (1.5, 3.0)
"""The χ² per degree of freedom at which the curvature has a weight of 0 and of 1."""


@dataclass(frozen=True)
class ShapePosterior:
    """The difference between the studies' mean curve and the fitted curve, apart from location.

    Attributes
    ----------
    centers : ndarray, shape (2, 3)
        As in ``StudyCurves``.
    slope_mean : ndarray, shape (2,)
        The posterior mean of the studies' average deviation from the fitted slope.
    slope_variances : ndarray, shape (2, 2)
        The variance to add to that of the fitted slope, for the mean and for a new study.
    curvature_coefficients : ndarray, shape (2, 3)
        The coefficients of a cubic in x that is orthogonal to the location and the slope.
    """

    centers: Floats
    slope_mean: Floats
    slope_variances: Floats
    curvature_coefficients: Floats

    def compute_errors(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """Evaluate the errors at ``x`` (2, L, K), the fitted predictors minus that of the anchor.

        Return the shift due to the mean slope, the variances due to the slope on a last axis of
        length 2, and the lack of fit.
        """
        terms = compute_powers(x) - self.centers.T[..., None, None]
        return (
            self.slope_mean[:, None, None] * terms[0],
            self.slope_variances[:, None, None] * terms[0, ..., None] ** 2,
            np.einsum("polk,op->olk", terms, self.curvature_coefficients),
        )


def compute_shape_posterior(studies: StudyCurves, model_precision: Floats) -> ShapePosterior:
    """Integrate a normal random-effects model of the slopes of ``studies`` over its SD.

    ``model_precision`` (2,) is the fitted model's precision of the relative slope. Any excess over
    that of the studies' own slopes comes from comparisons between studies, and is added as an
    observation of 0.
    """
    scores, information = studies.shape_scores[..., 0], studies.shape_information[..., 0, 0].clip(0)
    total_information = information.sum(axis=1)
    is_estimable = (model_precision > 0) & (total_information >= MIN_INFORMATION)
    model_precision = np.where(is_estimable, model_precision, MIN_INFORMATION)
    shrinkage = 1 / (1 + SLOPE_SD_NODES[:, None] ** 2 * information[:, None])
    precision = np.matvec(shrinkage, information)
    precision += np.maximum(model_precision - total_information, 0)[:, None]
    means = np.matvec(shrinkage, scores) / precision
    deviance = np.log(precision) - np.log(shrinkage).sum(axis=2)
    deviance -= SLOPE_SD_NODES**2 * np.matvec(shrinkage, scores**2) + precision * means**2
    masses = special.softmax(-(deviance + (SLOPE_SD_NODES / SLOPE_SD_PRIOR_SCALE) ** 2) / 2, axis=1)
    mean = np.vecdot(masses, means)
    variance = np.vecdot(masses, 1 / precision + (means - mean[:, None]) ** 2)
    excess_variance = np.maximum(variance - 1 / model_precision, 0)
    slope_variances = excess_variance[:, None] + np.outer(masses @ SLOPE_SD_NODES**2, [0, 1])
    return ShapePosterior(
        studies.centers,
        mean * is_estimable,
        slope_variances * is_estimable[:, None],
        _estimate_curvature(studies) * is_estimable[:, None],
    )


def _estimate_curvature(studies: StudyCurves) -> Floats:
    """Estimate the curvature common to ``studies``, given each one's own location and slope.

    The estimate is shrunk by its quasi-likelihood χ², and is 0 unless that shows a lack of fit.
    """
    cross_information = studies.shape_information[..., 0, 1:]
    slope_information = studies.shape_information[..., 0, :1].clip(0)
    projections = cross_information / np.maximum(slope_information, 1e-6)
    scores = studies.shape_scores[..., 1:] - projections * studies.shape_scores[..., :1]
    information = (
        studies.shape_information[..., 1:, 1:]
        - projections[..., None, :] * cross_information[..., None]
    )
    eigenvalues, eigenvectors = np.linalg.eigh(information.sum(axis=1))
    is_estimable = eigenvalues > MIN_INFORMATION
    root = eigenvectors / np.sqrt(np.where(is_estimable, eigenvalues, np.inf))[:, None]
    standardized_scores = np.vecmat(scores.sum(axis=1), root)
    coefficients = np.matvec(root, standardized_scores)
    residuals = (scores - np.matvec(information, coefficients[:, None])) @ root
    study_count = scores.shape[1]
    expected_statistic = np.maximum(
        (residuals**2).sum(axis=(1, 2)) * study_count / (study_count - 1),
        np.maximum(is_estimable.sum(axis=1), 1),
    )
    statistic = np.vecdot(standardized_scores, standardized_scores)
    coefficients *= np.interp(statistic / expected_statistic, LACK_OF_FIT_RANGE, (0, 1))[:, None]
    slope_coefficients = -np.matvec(cross_information, coefficients) / (
        slope_information.sum(axis=1) + TINY
    )
    return np.hstack([slope_coefficients.sum(axis=1, keepdims=True), coefficients])
