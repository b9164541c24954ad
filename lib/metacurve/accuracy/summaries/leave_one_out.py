"""The pooled logits without each study: by refitting, or in a large review by one Newton step."""

import contextlib
from functools import partial

import numpy as np

from metacurve.accuracy.data.counts import Counts
from metacurve.accuracy.fit_interface import FitInterface
from metacurve.accuracy.pooled import THRESHOLD_RELATIVE_TOLERANCE, Pooled
from metacurve.accuracy.summaries.refits import refit_without_study
from metacurve.errors import DataError
from metacurve.numerics.arrays import Floats, Ints
from metacurve.numerics.batching import MEMORY_CHUNK_SIZE, iterate_chunks
from metacurve.numerics.progress import track_progress
from metacurve.numerics.refitting import refit_until_accurate

MIN_APPROXIMATED_STUDY_COUNT = 100
MAX_STANDARDIZED_ERROR = 0.004
"""The error of the approximation, in standard errors, at which refitting stops."""
MAX_APPROXIMATED_PROPORTION = 0.05
"""The proportion of the patients at any estimate above which a study is always refitted."""
FIRST_ROUND_SIZES = {100: 24, 400: 6}
"""The refits in the first round at two study counts. Errors are larger with fewer studies."""


def compute_leave_one_out_logits(fit: FitInterface, pooled: Pooled) -> Floats:
    """Compute the logits (studies, L, K, 2) of ``pooled`` when ``fit`` omits each study.

    From ``MIN_APPROXIMATED_STUDY_COUNT`` studies, only those that need it are refitted.
    """
    counts = fit.fitted_counts()
    study_count = len(counts.studies)
    is_large = study_count >= MIN_APPROXIMATED_STUDY_COUNT and fit.converged
    if is_large and (influence := fit.compute_logit_influence(pooled)) is not None:
        logits = _approximate_logits(fit, pooled, influence * study_count / (study_count - 1))
    else:
        logits = _refit_logits(fit, pooled, np.arange(study_count))
    is_member = counts.design.membership.any(axis=1)
    logits[is_member & (is_member.sum(axis=0) == 1)] = np.nan
    return logits


def _approximate_logits(fit: FitInterface, pooled: Pooled, influence: Floats) -> Floats:
    """Subtract each study's ``influence`` from the logits, and refit where that is inaccurate.

    The error grows with a study's influence and leverage. Studies are refitted in rounds, starting
    from the largest expected error, until the approximation was within
    ``MAX_STANDARDIZED_ERROR`` for an entire round.
    """
    logits = pooled.logits - influence
    se = np.maximum(np.nan_to_num(pooled.se), 1e-12)
    proportions = _compute_patient_proportions(fit.fitted_counts())
    # An estimate of 0% or 100% stays there, unless the study has all of its patients.
    shifts = np.where(np.isfinite(logits), np.abs(influence) / se, 0).max(axis=(1, 2, 3))
    # The error is about the product of the first-order change and a leverage.
    risks = np.where(
        proportions > MAX_APPROXIMATED_PROPORTION, np.inf, shifts * (proportions + shifts**2)
    )
    round_size = np.interp(len(risks), list(FIRST_ROUND_SIZES), list(FIRST_ROUND_SIZES.values()))
    refit = partial(_refit_logits, fit, pooled)
    refit_until_accurate(logits, refit, risks, MAX_STANDARDIZED_ERROR * se, int(round_size))
    return logits


def _compute_patient_proportions(counts: Counts) -> Floats:
    """Compute each study's largest proportion of the patients at a level, outcome and threshold."""
    totals = np.einsum("nsok,nsl->nlok", counts.totals, counts.design.membership)
    return (totals / np.maximum(totals.sum(axis=0), 1e-300)).max(axis=(1, 2, 3))


def _refit_logits(fit: FitInterface, pooled: Pooled, study_indices: Ints) -> Floats:
    """Refit ``fit`` without each of ``study_indices``, and return the logits of ``pooled``."""
    logits = _compute_batched_logits(fit, pooled, study_indices)
    if logits is not None:
        return logits
    studies = [fit.fitted_counts().studies[study_index] for study_index in study_indices]
    return np.stack(
        [
            _compute_logits_without(fit, study, pooled)
            for study in track_progress(studies, "Leave one out", unit="study")
        ]
    )


def _compute_batched_logits(
    fit: FitInterface, pooled: Pooled, study_indices: Ints
) -> Floats | None:
    """Compute the logits without each of ``study_indices`` by ``fit.refit_counts``.

    Return ``None`` if ``fit`` has no batched refit, or ``pooled`` has a threshold that was not
    fitted.
    """
    is_match = np.isclose(
        pooled.thresholds[:, None],
        fit.estimates().thresholds,
        rtol=THRESHOLD_RELATIVE_TOLERANCE,
        atol=0,
        equal_nan=True,
    )
    if not is_match.any(axis=1).all():
        return None
    counts = fit.fitted_counts()
    chunks = list(iterate_chunks(len(study_indices), counts.totals.size, MEMORY_CHUNK_SIZE))
    logit_chunks = []
    for chunk in track_progress(chunks, "Leave one out", unit="batch"):
        is_included = study_indices[chunk, None] != np.arange(len(counts.studies))
        is_included = is_included[:, :, None, None, None]
        logits = fit.refit_counts(counts.positives * is_included, counts.totals * is_included)
        if logits is None:
            return None
        logit_chunks.append(logits[:, :, is_match.argmax(axis=1)])
    return np.concatenate(logit_chunks)


def _compute_logits_without(fit: FitInterface, study: str, pooled: Pooled) -> Floats:
    """Refit ``fit`` without ``study``, and return its logits at the thresholds of ``pooled``.

    The result has shape (L, K, 2). It is NaN where the refit fails or has no estimate.
    """
    logits = np.full(pooled.logits.shape, np.nan)
    try:
        reduced_fit = refit_without_study(fit, study)
    except DataError:
        return logits
    if not reduced_fit.converged:
        return logits
    if np.array_equal(reduced_fit.estimates().thresholds, pooled.thresholds, equal_nan=True):
        return reduced_fit.estimates().logits
    for threshold_index, threshold in enumerate(pooled.thresholds):
        with contextlib.suppress(DataError):
            logits[:, threshold_index] = reduced_fit.estimates(threshold).logits[:, 0]
    return logits
