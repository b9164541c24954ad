"""The default interval: posterior limits where the between-study SD is poorly determined.

A t interval treats the estimated SD as nearly known. That fails with few studies, one dominant
study or accuracy near 100%, all of which reduce the *effective* number of studies. The limits move
linearly from the posterior's to the t limits as that number increases.
"""

from functools import partial

import numpy as np
from scipy import special

from metacurve.accuracy.bivariate.binomial_limits import (
    compute_binomial_limits,
    extend_tails,
    select_level_rows,
)
from metacurve.accuracy.bivariate.compression import compress_strata
from metacurve.accuracy.bivariate.estimation import MIN_STUDIES_FOR_VARIANCE, Estimates
from metacurve.accuracy.bivariate.marginal_posterior import (
    LINE_CELL_COUNT,
    SD_NODE_COUNT,
    compute_marginal_quantiles,
)
from metacurve.accuracy.bivariate.model import ModelSpecification
from metacurve.accuracy.bivariate.prior_basis import build_prior_basis, find_spanned_rows
from metacurve.accuracy.bivariate.study_counts import OutcomeCounts
from metacurve.accuracy.posterior_summary import (
    NEW_STUDY,
    POOLED,
    QUANTILE_PROBABILITIES,
    PosteriorSummary,
)
from metacurve.numerics.arrays import Bools, Floats, Ints
from metacurve.numerics.batching import MEMORY_CHUNK_SIZE, iterate_chunks
from metacurve.numerics.progress import track_progress

EFFECTIVE_STUDY_RANGE = (6, 12)
"""The effective numbers of studies per coefficient at which the posterior's weight is 1 and 0."""

MIN_PLAUSIBLE_SD = 0.1
"""The between-study SD at which a study's dominance is assessed."""

MAX_EXACT_STRATUM_COUNT = 8
"""The stratum count above which a precise logit's conditional posterior is treated as normal."""

LARGE_REVIEW_FACTOR = 16
"""The multiple of ``EFFECTIVE_STUDY_RANGE`` at which even an SD estimated as 0 is precise."""


def compute_auto_posterior(
    model: ModelSpecification, successes: Floats, totals: Floats, estimates: Estimates
) -> PosteriorSummary:
    """Compute the posterior limits of ``estimates`` and their weights, with problems as thresholds.

    ``successes`` and ``totals`` have shape (P, N, S, 2). A posterior that only a prediction needs
    is computed on first use.
    """
    effective_counts = np.empty((*estimates.logits.shape, 2))
    for outcome, group_index in np.ndindex(2, model.group_count):
        is_in_group = model.group_membership[..., group_index]
        level_indices = np.flatnonzero(model.level_group_indices == group_index)
        effective_counts[:, level_indices, outcome] = count_effective_studies(
            successes[..., outcome] * is_in_group,
            totals[..., outcome] * is_in_group,
            estimates.between_covariance[:, level_indices[0], outcome, outcome],
        )[:, None]
    counts_per_coefficient = effective_counts / _count_study_level_coefficients(model)[:, None]
    weights = np.interp(counts_per_coefficient, EFFECTIVE_STUDY_RANGE, (1, 0))
    weights = np.maximum(weights, np.isinf(estimates.logits)[..., None])
    weights *= (_find_marginal_levels(model, totals) & ~np.isnan(estimates.logits))[..., None]

    compute_quantiles = partial(_compute_level_quantiles, model, successes, totals, estimates)
    is_required = weights > 0
    return PosteriorSummary(
        weights=weights.swapaxes(0, 1),
        effective_counts=effective_counts.swapaxes(0, 1),
        quantiles=compute_quantiles(is_required[..., POOLED]),
        draws=np.empty((model.level_count, len(totals), 2, 0)),
        compute_deferred_quantiles=partial(
            compute_quantiles, is_required[..., NEW_STUDY] & ~is_required[..., POOLED]
        ),
    )


def _count_study_level_coefficients(model: ModelSpecification) -> Ints:
    """Count each outcome's coefficients that only differences between studies inform, shape (2,).

    The other covariance groups' means are excluded.
    """
    is_present = model.level_membership.any(axis=2)
    first_rows = model.design[np.arange(len(is_present)), is_present.argmax(axis=1)]
    within_rank = np.linalg.matrix_rank((model.design - first_rows[:, None])[is_present])
    coefficient_count = max(model.term_count - within_rank - model.group_count + 1, 1)
    return np.where(model.has_covariates, coefficient_count, 1)


def _find_marginal_levels(model: ModelSpecification, totals: Floats) -> Bools:
    """Flag the (P, L, 2) logits that their margin of ``model`` identifies, along with an SD.

    A margin is a covariance group or, in a nested model, one test. It has a single random effect.
    """
    margin_indices = model.level_margin_indices
    is_in_margin = model.level_membership @ (margin_indices[:, None] == margin_indices) > 0
    has_data = np.moveaxis(totals, 3, 1)[..., None, :] @ (1.0 * is_in_margin) > 0
    is_marginal = has_data[..., 0, :].sum(axis=2).mT >= MIN_STUDIES_FOR_VARIANCE
    margin_count = margin_indices.max() + 1
    if 1 < margin_count < model.level_count:
        # A test's own data do not identify a covariate level at which only other tests were used.
        for level_index, level_mask in enumerate(np.moveaxis(is_in_margin, 2, 0)):
            basis = build_prior_basis(model.design[level_mask])
            is_marginal[:, level_index] &= find_spanned_rows(
                basis, model.level_design[[level_index]]
            )
    # A mean that several margins have in common is not a parameter of any one of them.
    return (
        is_marginal
        & model.has_random_effect
        & (np.array(model.has_covariates) | (margin_count == 1))
    )


def _compute_level_quantiles(
    model: ModelSpecification,
    successes: Floats,
    totals: Floats,
    estimates: Estimates,
    is_required: Bools,
) -> Floats:
    """Compute the (L, P, 2, 2, 5) quantiles where ``is_required`` (P, L, 2). The others are NaN."""
    quantiles = np.full((*is_required.shape, 2, len(QUANTILE_PROBABILITIES)), np.nan)
    if not is_required.any():
        return quantiles.swapaxes(0, 1)
    # Outcomes with the same terms are integrated together, which halves NumPy's call overhead.
    for outcomes in [[0, 1]] if len(set(model.has_covariates)) == 1 else [[0], [1]]:
        term_mask = model.term_mask[outcomes[0]]
        is_required_level = is_required[..., outcomes].any(axis=(0, 2))
        for margin_index in sorted(set(model.level_margin_indices[is_required_level])):
            is_margin_level = model.level_margin_indices == margin_index
            is_in_margin = model.level_membership[..., is_margin_level].any(axis=2)
            design = model.design * term_mask
            level_indices = np.flatnonzero(is_margin_level & is_required_level)
            margin_quantiles = _compute_quantiles(
                np.concatenate([successes[..., outcome] * is_in_margin for outcome in outcomes]),
                np.concatenate([totals[..., outcome] * is_in_margin for outcome in outcomes]),
                design,
                build_prior_basis(design[is_in_margin]) * term_mask[:, None],
                model.level_design[level_indices],
                is_required[:, level_indices].any(axis=1).T[outcomes].ravel(),
            )
            for outcome, block in zip(
                outcomes, np.split(margin_quantiles, len(outcomes)), strict=True
            ):
                quantiles[:, level_indices, outcome] = block

    # At 0% or 100% the likelihood has no maximum, so the prior must not tighten the exact limit.
    level_successes, level_totals = _sum_by_level(model, successes, totals)
    binomial_limits = compute_binomial_limits(level_successes, level_totals, estimates.logits)
    exact_limits: Floats = special.logit(estimates.exact_limits)
    limits = np.where(np.isnan(exact_limits), binomial_limits, exact_limits)
    limits[np.isinf(limits)] = np.nan
    # Without an SD from the other levels, the quantiles are only clipped to the exact limit.
    extend_tails(quantiles, np.where(estimates.has_variance[..., None], limits, np.nan))
    quantiles[..., :2] = np.fmin(quantiles[..., :2], limits[..., None, :1])
    quantiles[..., 3:] = np.fmax(quantiles[..., 3:], limits[..., None, 1:])
    return np.where(is_required[..., None, None], quantiles, np.nan).swapaxes(0, 1)


def _sum_by_level(model: ModelSpecification, successes: Floats, totals: Floats) -> Floats:
    """Sum (P, N, S, 2) ``successes`` and ``totals`` for each level, to shape (2, P, L, 2)."""
    is_present = model.level_membership.any(axis=2)
    is_selected = select_level_rows(
        model.design[is_present], model.level_membership[is_present] > 0
    )
    weights = 1.0 * (is_selected[..., None] | ~np.array(model.has_covariates))
    return np.einsum("cpmo,mlo->cplo", np.array([successes, totals])[:, :, is_present], weights)


def count_effective_studies(successes: Floats, totals: Floats, between_variances: Floats) -> Floats:
    """Compute the (P, 2) effective numbers of studies by target, from (P, N, S) counts.

    For the pooled logit it is Kish's, from the studies' inverse-variance weights. For a new study
    it is also at most the information on the logarithm of the estimated ``between_variances``
    (P,), in units of infinitely large studies.
    """
    # Strata are combined first, since a stratum of one patient has no variance of its own.
    successes, totals = successes.sum(axis=2), totals.sum(axis=2)
    information = successes * (totals - successes) / np.where(totals > 0, totals, 1)
    study_weights = information / (1 + MIN_PLAUSIBLE_SD**2 * information)
    kish_counts = study_weights.sum(axis=1) ** 2 / np.maximum(
        np.vecdot(study_weights, study_weights), 1e-300
    )
    reliabilities = 1 - 1 / (1 + between_variances[:, None] * information)
    effective_counts = np.empty((len(totals), 2))
    effective_counts[:, POOLED] = kish_counts
    effective_counts[:, NEW_STUDY] = np.clip(
        np.vecdot(reliabilities, reliabilities), kish_counts / LARGE_REVIEW_FACTOR, kish_counts
    )
    return effective_counts


def _compute_quantiles(
    successes: Floats,
    totals: Floats,
    design: Floats,
    basis: Floats,
    level_design: Floats,
    is_required: Bools,
) -> Floats:
    """Call ``compute_marginal_quantiles`` on chunks of the problems where ``is_required``.

    The counts have shape (P, N, S), and ``design`` (N, S, T). The prior applies to the coordinates
    in ``basis``. The result has shape (P, L, 2, 5), and is NaN for the other problems.
    """
    quantiles = np.full(
        (len(is_required), len(level_design), 2, len(QUANTILE_PROBABILITIES)), np.nan
    )
    required_indices = np.flatnonzero(is_required)
    item_size = max(
        SD_NODE_COUNT * 4 * LINE_CELL_COUNT, 4 * totals[0].size, SD_NODE_COUNT * totals.shape[1]
    )
    chunks = list(iterate_chunks(len(required_indices), item_size, MEMORY_CHUNK_SIZE))
    for chunk in track_progress(chunks, "Intervals", unit="batch"):
        problem_indices = required_indices[chunk]
        chunk_arrays = successes[problem_indices], totals[problem_indices]
        counts = compress_strata(*chunk_arrays, design) or OutcomeCounts(
            *chunk_arrays, np.broadcast_to(design, (len(problem_indices), *design.shape))
        )
        # At an extreme threshold most studies have no data, so omit them.
        has_data = counts.totals.any(axis=2)
        study_indices = np.argsort(~has_data, axis=1, stable=True)[:, : has_data.sum(axis=1).max()]
        selection = np.arange(len(problem_indices))[:, None], study_indices
        quantiles[problem_indices] = compute_marginal_quantiles(
            OutcomeCounts(
                counts.successes[selection],
                counts.totals[selection],
                counts.design[selection] @ basis,
            ),
            level_design @ basis,
            has_many_strata=totals.shape[2] > MAX_EXACT_STRATUM_COUNT,
        )
    return quantiles
