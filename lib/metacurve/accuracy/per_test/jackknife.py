"""The cluster-robust covariance of separately fitted tests, by a one-step jackknife over studies.

A study that evaluates two tests moves both estimates, so the sum over studies of the products of
its two influences estimates their covariance. It makes no assumption on how the difference between
tests varies among studies. Each influence is divided by 1 − leverage (the CR3 estimator), so for N
large paired studies the variance is N / (N − 1) times that of the paired t test.
"""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np
from scipy import linalg

from metacurve.accuracy.joint.curve_shape import build_whitening_matrix, compute_location_weights
from metacurve.accuracy.joint.fit import JointFit
from metacurve.accuracy.per_test.components import Component
from metacurve.accuracy.per_test.pooling import iterate_estimates
from metacurve.accuracy.pooled import Pooled
from metacurve.numerics.arrays import Floats

MAX_LEVERAGE = 0.99


def compute_robust_estimates(
    independent_estimates: Pooled, components: Sequence[Component], study_count: int
) -> Pooled:
    """Replace the covariance of ``independent_estimates``, the combination of ``components``.

    The first ``study_count`` parameters of the result are the studies' independent errors. The
    others add the model-based variance of the shape of each curve, divided by the number of studies
    at the threshold: a sandwich estimate omits that fraction, and all of it for one study.
    """
    shape = independent_estimates.logits.shape
    study_gradient = np.zeros((*shape, study_count))
    shape_gradients, shape_covariances = [], []
    for component, cells, pooled in iterate_estimates(components, independent_estimates.thresholds):
        leverage = _compute_leverage(component.fit)
        influence = np.zeros((*pooled.logits.shape, study_count))
        influence[..., component.study_indices] = (
            pooled.gradient @ component.fit.parameter_influence.T / (1 - leverage)
        )
        study_gradient[cells] = influence
        shape_gradient = np.zeros((*shape, pooled.gradient.shape[-1]))
        shape_gradient[cells] = _compute_shape_gradient(component.fit, pooled) / np.sqrt(
            np.maximum(pooled.study_counts, 1)[..., None, None]
        )
        shape_gradients.append(shape_gradient)
        shape_covariances.append(pooled.parameter_covariance)
    values: dict[str, Any] = {
        item.name: getattr(independent_estimates, item.name) for item in fields(Pooled)
    }
    values.update(
        posterior=None,
        gradient=np.concatenate([study_gradient, *shape_gradients], axis=-1),
        parameter_covariance=linalg.block_diag(np.eye(study_count), *shape_covariances),
    )
    return Pooled(**values)


def _compute_leverage(fit: JointFit) -> Floats:
    """Approximate each study's leverage on each outcome of ``fit``, shape (2, studies).

    It is the hat value in a random-effects regression on the study-level covariates, in which a
    study has the binomial information of its most informative threshold.
    """
    counts, design = fit.fitted_counts(), fit.fitted_counts().design
    proportions = (counts.positives.sum(axis=(0, 1)) + 0.5) / (counts.totals.sum(axis=(0, 1)) + 1)
    information = (counts.totals.sum(axis=1) * proportions * (1 - proportions)).max(axis=-1).T
    between_variances = np.median(
        np.einsum("lkoo->olk", fit.estimates().between_covariance), (1, 2)
    )
    weights = information / (1 + information * between_variances[:, None])
    rows = np.insert(design.matrix[:, 0, ~design.is_patient_level], 0, 1, axis=1)
    weighted_rows = np.sqrt(weights)[..., None] * rows
    return np.minimum(np.vecdot(weighted_rows, np.linalg.pinv(weighted_rows).mT), MAX_LEVERAGE)


def _compute_shape_gradient(fit: JointFit, pooled: Pooled) -> Floats:
    """Subtract the gradient of each curve's location in ``fit`` from ``pooled.gradient``."""
    fitted = fit.estimates()
    gradient = np.where(np.isfinite(fitted.logits)[..., None], fitted.gradient, 0).swapaxes(1, 2)
    weights = compute_location_weights(
        build_whitening_matrix(gradient, fitted.parameter_covariance)
    )
    return pooled.gradient - np.vecmat(weights, gradient)[:, None]
