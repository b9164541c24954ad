"""Degrees of freedom and variance corrections for contrasts under study-by-test effects.

Both derive from a linear mixed model for each outcome's empirical logits, in which the arms of a
study have the covariance σ² 11ᵀ + φ diag(τ² + sampling variance), at the estimates and φ = 1. The
degrees of freedom are Satterthwaite's for (σ², φ). The variance correction is one Fisher scoring
step from maximum likelihood to REML. For large paired studies of equal size, the corrections
reproduce the paired t test.
"""

import numpy as np

from metacurve.accuracy.bivariate.estimation import Estimates
from metacurve.accuracy.bivariate.model import ModelSpecification
from metacurve.accuracy.bivariate.nested.arms import ArmLayout
from metacurve.accuracy.bivariate.optimization import compute_between_covariance
from metacurve.accuracy.bivariate.study_counts import compute_empirical_logits
from metacurve.accuracy.data.counts import Counts
from metacurve.accuracy.fit_interface import SmallSampleCorrection
from metacurve.numerics.arrays import Floats
from metacurve.numerics.optimize import invert_information

RANK_TOLERANCE = 1e-10


def compute_correction(
    model: ModelSpecification,
    arm_layout: ArmLayout,
    counts: Counts,
    estimates: Estimates,
    contrasts: Floats,
) -> SmallSampleCorrection:
    """Compute the degrees of freedom, variance factor and rank of each of C sets of contrasts.

    ``contrasts`` (C, R, T − 1) has R rows per set, over the coefficients other than the intercept.
    ``estimates`` is the fit of the nested ``model`` to ``counts``, whose strata ``arm_layout``
    groups into arms. Each field of the result has shape (C, K, 2).
    """
    precision = compute_empirical_logits(counts.positives, counts.totals)[1]
    precision = arm_layout.gather_counts(np.moveaxis(precision, -1, 0))
    design = arm_layout.gather_design(model.design)
    study_covariance = compute_between_covariance(estimates.x, estimates.is_swapped)[:, 0]
    contrasts = np.insert(contrasts, 0, 0, axis=-1)[:, None]
    outcome_corrections = []
    for outcome in (0, 1):
        is_in_model = (np.arange(model.term_count) == 0) | model.has_covariates[outcome]
        covariance, precision_derivatives, information = _compute_reml_terms(
            design * is_in_model,
            precision[..., outcome],
            study_covariance[:, outcome, outcome],
            estimates.x[:, model.tau_indices[outcome]] ** 2,
        )
        # The mean relative derivative of a set of contrasts does not depend on their basis.
        contrast_cross_covariance = contrasts @ covariance
        contrast_weights = (
            contrast_cross_covariance.mT
            @ _invert_matrices(contrast_cross_covariance @ contrasts.mT)
            @ contrast_cross_covariance
        )
        rank = np.maximum((contrast_weights * _invert_matrices(covariance)).sum(axis=(2, 3)), 1)
        gradient = (
            np.einsum("ckab,kjab->ckj", contrast_weights, precision_derivatives) / rank[..., None]
        )
        scoring_step = np.matvec(invert_information(-information, np.ones(2, dtype=bool)), gradient)
        df = np.maximum(2 / np.maximum(np.vecdot(scoring_step, gradient), RANK_TOLERANCE), 1)
        reml_score = np.einsum("kab,kjab->kj", covariance, precision_derivatives) / 2
        # If φ is not identified, the step is unbounded. Clip to p / df for p coefficients.
        relative_increase = np.clip(np.vecdot(scoring_step, reml_score), 0, is_in_model.sum() / df)
        outcome_corrections.append([df, 1 + relative_increase, rank])
    df, variance_factor, rank = np.stack(outcome_corrections, axis=-1)
    return SmallSampleCorrection(df, variance_factor, rank)


def _compute_reml_terms(
    design: Floats, precision: Floats, study_variance: Floats, test_variance: Floats
) -> tuple[Floats, Floats, Floats]:
    """Compute one outcome's coefficient covariance and REML information at K thresholds.

    ``design`` has shape (N, J, M, T), and ``precision`` (K, N, J, M) is the sampling precision of
    the empirical logits. ``study_variance`` is σ² and ``test_variance`` is τ², each of shape (K,).

    Returns
    -------
    covariance : ndarray, shape (K, T, T)
        The covariance of the generalized least squares coefficients.
    derivatives : ndarray, shape (K, 2, T, T)
        The derivatives of minus the inverse of ``covariance``, with respect to σ² and φ.
    information : ndarray, shape (K, 2, 2)
        The expected REML information on σ² and φ.
    """
    arm_precision = precision.sum(axis=3)
    has_data = arm_precision > 0
    sampling_variance = 1 / np.where(has_data, arm_precision, 1)
    arm_design = np.einsum("knjm,njmt->knjt", precision, design) * sampling_variance[..., None]
    design_deviations = (design - arm_design[..., None, :]) * np.sqrt(precision)[..., None]
    design_deviations = design_deviations.reshape(len(precision), -1, design.shape[-1])

    identity = np.eye(design.shape[1])
    study_component = 1.0 * (has_data[..., None] & has_data[..., None, :])
    arm_component = (test_variance[:, None, None] + sampling_variance)[..., None] * identity
    arm_precision_matrix = np.linalg.inv(
        study_variance[:, None, None, None] * study_component + arm_component
    )
    arm_precision_matrix *= study_component
    covariance_components = np.stack([study_component, arm_component], axis=1)
    weighted_design = arm_precision_matrix @ arm_design
    covariance = _invert_matrices(
        (arm_design.mT @ weighted_design).sum(axis=1) + design_deviations.mT @ design_deviations
    )
    scaled_design = covariance_components @ weighted_design[:, None]
    derivatives = (weighted_design[:, None].mT @ scaled_design).sum(axis=2)
    weighted_components, relative_derivatives = (
        arm_precision_matrix[:, None] @ covariance_components,
        covariance[:, None] @ derivatives,
    )
    projected_design = arm_precision_matrix[:, None] @ scaled_design @ covariance[:, None, None]
    traces = (
        np.einsum("kinab,kjnba->kij", weighted_components, weighted_components)
        - 2 * np.einsum("kinat,kjnat->kij", scaled_design, projected_design)
        + np.einsum("kiab,kjba->kij", relative_derivatives, relative_derivatives)
    )
    return covariance, derivatives, traces / 2


def _invert_matrices(matrices: Floats) -> Floats:
    """Compute pseudo-inverses of symmetric ``matrices``, which are singular if a test is absent."""
    return np.linalg.pinv(matrices, rtol=RANK_TOLERANCE, hermitian=True)
