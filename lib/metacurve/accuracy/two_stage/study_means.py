"""Reduce each study's strata to one precision-weighted mean, which is all that depends on Σ."""

from dataclasses import dataclass

import numpy as np

from metacurve.accuracy.two_stage.stage_one import StageOne
from metacurve.numerics.arrays import Bools, Floats
from metacurve.numerics.batching import MEMORY_CHUNK_SIZE, iterate_chunks
from metacurve.numerics.progress import track_progress
from metacurve.numerics.symmetric import invert_positive_definite


@dataclass(frozen=True)
class StudyMeans:
    """The means of [E y] in N studies: C covariate columns E, then the observed logits y.

    Attributes
    ----------
    means : ndarray, shape (B, N, 2K, C + 1)
        The precision-weighted means over strata, which are zero at unreported thresholds.
    covariance : ndarray, shape (B, N, 2, K, K)
        The within-study covariance of each disease group's mean logits. An unreported threshold
        has the row of the identity matrix.
    is_reported : ndarray of bool, shape (B, N, 2K)
        Whether any stratum reports the threshold.
    cross_products : ndarray, shape (B, N, C + 1, C + 1)
        The precision-weighted cross products of the strata's deviations from ``means``.
    log_determinant : ndarray, shape (B,)
        The log determinant of the covariance of all observed logits, minus that of ``covariance``.
    """

    means: Floats
    covariance: Floats
    is_reported: Bools
    cross_products: Floats
    log_determinant: Floats


def compute_study_means(stage_one: StageOne, effect_columns: Floats) -> StudyMeans:
    """Average the logits of ``stage_one`` and their ``effect_columns`` over each study's strata.

    ``effect_columns`` has the shape of the logits, with a last axis of C columns.
    """
    batch_size, study_count, stratum_count, _, threshold_count = stage_one.logits.shape
    columns = np.concatenate([effect_columns, stage_one.logits[..., None]], axis=-1)
    is_reported, column_count = stage_one.is_reported.any(axis=2), columns.shape[-1]
    means = np.empty((*is_reported.shape, column_count))
    covariance = np.empty((*is_reported.shape, threshold_count))
    cross_products = np.empty((batch_size, study_count, column_count, column_count))
    log_determinant = np.zeros(batch_size)
    item_size = 2 * stratum_count * threshold_count**2
    chunks = list(iterate_chunks(study_count, item_size, MEMORY_CHUNK_SIZE))
    for chunk in track_progress(chunks, "Study means", unit="batch"):
        precision, stratum_log_determinants = stage_one.select_studies(chunk).compute_precision()
        study_precision = precision.sum(axis=2)
        study_precision += np.eye(threshold_count) * ~is_reported[:, chunk, ..., None]
        covariance[:, chunk], study_log_determinants = invert_positive_definite(study_precision)
        means[:, chunk] = covariance[:, chunk] @ (precision @ columns[:, chunk]).sum(axis=2)
        deviations = columns[:, chunk] - means[:, chunk, None]
        cross_products[:, chunk] = (deviations.mT @ precision @ deviations).sum(axis=(2, 3))
        log_determinant += (stratum_log_determinants.sum(axis=2) + study_log_determinants).sum(
            axis=(1, 2)
        )
    return StudyMeans(
        means.reshape(batch_size, study_count, -1, column_count),
        covariance,
        is_reported.reshape(batch_size, study_count, -1),
        cross_products,
        log_determinant,
    )
