"""Refit the pooled logits to bootstrap resamples of the studies, or to other batches of counts."""

import numpy as np

from metacurve.accuracy.bivariate.batch import estimate_batch
from metacurve.accuracy.bivariate.estimation import MIN_STUDIES_FOR_CORRELATION
from metacurve.accuracy.bivariate.model import ModelSpecification
from metacurve.accuracy.data.counts import Counts
from metacurve.numerics.arrays import Floats


def run_bootstrap(
    model: ModelSpecification, counts: Counts, replicate_count: int, seed: int
) -> Floats | None:
    """Refit ``model`` to ``replicate_count`` resamples of the studies in ``counts``.

    ``seed`` seeds the resampling. Return logits of shape (``replicate_count``, L, K, 2), or
    ``None`` if fewer than ``MIN_STUDIES_FOR_CORRELATION`` studies have data.
    """
    study_indices = np.flatnonzero(counts.totals.any(axis=(1, 2, 3)))
    study_count = len(study_indices)
    if study_count < MIN_STUDIES_FOR_CORRELATION:
        return None
    # Studies are sorted by their data, so that the resamples do not depend on their labels.
    sort_key_arrays = (counts.positives, counts.totals, counts.design.matrix)
    study_order = sorted(
        study_indices,
        key=lambda study: [sort_key_array[study].tobytes() for sort_key_array in sort_key_arrays],
    )
    multiplicities = np.zeros((replicate_count, len(counts.studies)))
    multiplicities[:, study_order] = np.random.default_rng(seed).multinomial(
        study_count, np.full(study_count, 1 / study_count), replicate_count
    )
    batch_shape = (replicate_count, *counts.totals.shape)
    positives, totals = (
        np.broadcast_to(array, batch_shape) for array in (counts.positives, counts.totals)
    )
    return estimate_logits(model, positives, totals, multiplicities)


def estimate_logits(
    model: ModelSpecification,
    positives: Floats,
    totals: Floats,
    multiplicities: Floats | None = None,
) -> Floats:
    """Fit ``model`` to B data sets, and return the pooled logits, shape (B, L, K, 2).

    ``positives`` and ``totals`` have shape (B, N, S, 2, K). A logit is NaN if its fit did not
    converge. ``multiplicities`` (B, N) gives each study's frequency in a bootstrap resample, and
    selects the single-start optimization of ``estimate_batch``.
    """
    field_names = ("logits", "converged")
    field_arrays = estimate_batch(
        model, positives, totals, field_names, multiplicities=multiplicities
    )
    return np.where(
        field_arrays["converged"][..., None, None], field_arrays["logits"], np.nan
    ).swapaxes(1, 2)
