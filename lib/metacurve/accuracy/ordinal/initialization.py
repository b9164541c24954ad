"""Starting values from the empirical logits."""

from typing import NamedTuple

import numpy as np
from scipy import special

from metacurve.accuracy.data.counts import DISEASED, NON_DISEASED
from metacurve.accuracy.ordinal.parameters import INTERCEPT, MIDDLE_XI, ParameterLayout
from metacurve.accuracy.ordinal.scores import ScoreCounts
from metacurve.numerics.arrays import Floats

DEFAULT_GAP = 0.3
MIN_INITIAL_VARIANCE = 0.02
INITIAL_SD_LOG_SLOPE = 0.1
MIN_MOMENT_THRESHOLD_COUNT = 9
"""The threshold count from which σ_δ² starts at a moment estimate, which saves two iterations.

A start affects the fifth decimal of an estimate, which the stored study of 8 thresholds records.
"""
MIN_VARIANCE_Z = 3.0
MAX_RELATIVE_SD = 0.5
"""The maximum ratio of the initial σ_δ to the mean gap."""


class InitialValues(NamedTuple):
    """The starting values of one data set.

    Attributes
    ----------
    working_parameters : ndarray, shape (Q,)
        The working parameters.
    variance_scale : float
        Approximately the minimum σ_δ² that one study can detect.
    study_logits : ndarray, shape (studies, 2, K)
        The smoothed logits of each study.
    """

    working_parameters: Floats
    variance_scale: float
    study_logits: Floats


def compute_initial_values(layout: ParameterLayout, score_counts: ScoreCounts) -> InitialValues:
    """Compute starting values from the pooled gaps and the empirical logits of ``score_counts``."""
    positives = score_counts.positives.sum(axis=1)
    totals = (score_counts.group_sizes * score_counts.is_reported).sum(axis=1)
    gaps, beta = _estimate_pooled_gaps(score_counts)
    centered_xi = layout.logit_projection[: layout.threshold_count, layout.gap_slice] @ gaps
    slopes = np.array([beta, 1.0])[:, None]
    logits, weights = _compute_empirical_logits(positives, totals)
    weights *= totals > 0
    offsets = np.vecdot(weights, logits / slopes - centered_xi) / (weights.sum(axis=2) + 1e-9)
    has_data = totals.any(axis=2)
    mean_offsets = (offsets * has_data).sum(axis=0) / has_data.sum(axis=0)

    # A gap g that contains n patients is estimated with a variance of about g² / n.
    gap_counts = score_counts.counts_above[..., :-1].sum(axis=(1, 2))
    information = (gap_counts / np.maximum(gaps, 0.02) ** 2).sum()
    variance_scale = (gap_counts > 0).sum() / (2 * information)
    # With very large studies, the misfit of too small a σ_δ would distort the other parameters.
    study_logits = slopes * (offsets[:, :, None] + centered_xi)
    threshold_variance = max(
        (0.03 * gaps.mean()) ** 2,
        _estimate_threshold_variance(positives, totals, study_logits, gaps),
    )
    working_variance = max(0.2, np.log1p(threshold_variance / variance_scale))

    working_parameters = np.zeros(layout.parameter_count)
    working_parameters[INTERCEPT] = mean_offsets[DISEASED] - mean_offsets[NON_DISEASED]
    working_parameters[MIDDLE_XI] = mean_offsets[NON_DISEASED]
    working_parameters[layout.gap_slice] = np.log(gaps)
    cholesky_entries = _estimate_cholesky_factor((offsets - mean_offsets) * has_data)
    working_parameters[layout.component_slice] = *cholesky_entries, working_variance
    working_parameters[layout.log_beta_index] = np.log(beta)
    working_parameters[layout.log_beta_index + 1 :] = INITIAL_SD_LOG_SLOPE
    return InitialValues(working_parameters, variance_scale, study_logits)


def _estimate_threshold_variance(
    positives: Floats, totals: Floats, study_logits: Floats, gaps: Floats
) -> float:
    """Estimate σ_δ² from the overdispersion of the counts between adjacent thresholds.

    The first three arguments have shape (studies, 2, K). A count with mean e in a gap g has a
    variance of about e + 2σ_δ² e² / g². The result is 0 unless it exceeds ``MIN_VARIANCE_Z``
    standard errors, since there may otherwise be a higher maximum at 0.
    """
    if totals.shape[-1] < MIN_MOMENT_THRESHOLD_COUNT:
        return 0.0
    has_both_thresholds = (totals[..., :-1] > 0) & (totals[..., :-1] == totals[..., 1:])
    counts, expected_counts = (
        (-np.diff(values) * has_both_thresholds).sum(axis=1)
        for values in (positives, totals * special.expit(study_logits))
    )
    excess = (counts - expected_counts) ** 2 - expected_counts
    loadings = 2 * (expected_counts / gaps) ** 2

    def regress_excess(count_variances: Floats) -> tuple[float, float]:
        """Return the weighted least squares estimate, and its standard error."""
        weights = loadings / (2 * count_variances**2 + expected_counts + 1e-9)
        information = np.vdot(weights, loadings) + 1e-9
        return np.vdot(weights, excess) / information, information**-0.5

    variance, se = regress_excess(expected_counts)
    if variance < MIN_VARIANCE_Z * se:
        return 0.0
    variance, _ = regress_excess(expected_counts + variance * loadings)
    return min(variance, float(MAX_RELATIVE_SD * gaps.mean()) ** 2)


def _estimate_cholesky_factor(residuals: Floats) -> tuple[float, float, float]:
    """Estimate the Cholesky factor of the covariance of u / β and Δ.

    ``residuals`` (studies, 2) holds each study's deviations from the mean η / β and the mean ξ.
    Return the SD of u / β given Δ, its loading on the standardized Δ, and the SD of Δ.
    """
    random_effects = residuals.copy()
    random_effects[:, DISEASED] -= random_effects[:, NON_DISEASED]
    (intercept_variance, covariance), (_, study_variance) = (
        random_effects.T @ random_effects / len(random_effects)
    )
    sd_study = np.sqrt(max(0.85 * study_variance, MIN_INITIAL_VARIANCE))
    loading = 0.8 * covariance / sd_study
    conditional_sd = np.sqrt(max(0.75 * intercept_variance - loading**2, MIN_INITIAL_VARIANCE))
    return conditional_sd, loading, sd_study


def _estimate_pooled_gaps(score_counts: ScoreCounts) -> tuple[Floats, float]:
    """Return initial estimates of the K − 1 gaps between adjacent ξ, and of the slope β.

    Each gap is pooled over the studies in ``score_counts`` that report both of its thresholds, and
    is ``DEFAULT_GAP`` if there are none.
    """
    has_both_thresholds = score_counts.is_reported[..., :-1] & score_counts.is_reported[..., 1:]
    totals = (score_counts.group_sizes * has_both_thresholds).sum(axis=(0, 1))
    (lenient_logits, lenient_weights), (strict_logits, strict_weights) = (
        _compute_empirical_logits((positives * has_both_thresholds).sum(axis=(0, 1)), totals)
        for positives in (score_counts.positives[..., :-1], score_counts.positives[..., 1:])
    )
    gaps = lenient_logits - strict_logits
    weights = np.sqrt(lenient_weights * strict_weights) * (totals > 0)
    total_weights = weights.sum(axis=0)
    diseased_sum, non_diseased_sum = gaps @ (weights.prod(axis=0) / (total_weights + 1e-9)) + 0.5
    beta = float(np.clip(diseased_sum / non_diseased_sum, 0.2, 5))
    gaps[DISEASED] /= beta
    # Pooling attenuates the gaps slightly. A gap that no study reports is DEFAULT_GAP.
    pooled_gaps = (1.05 * (gaps * weights).sum(axis=0) + 0.01 * DEFAULT_GAP) / (
        total_weights + 0.01
    )
    return np.maximum(pooled_gaps, 1e-3), beta


def _compute_empirical_logits(positives: Floats, totals: Floats) -> tuple[Floats, Floats]:
    """Compute the logits of ``positives / totals``, and their inverse variances.

    Both add 0.5 to the positives and to the negatives.
    """
    successes, failures = positives + 0.5, totals - positives + 0.5
    return np.log(successes / failures), successes * failures / (totals + 1)
