"""Extend posterior limits to the exact binomial limits of the studies' combined counts.

With about a dozen errors or fewer in all, the posterior limit towards 50% is the tighter one, and
excludes the truth in up to 9% of reviews instead of 2.5%.
"""

import numpy as np
from scipy import special

from metacurve.accuracy.bivariate.estimability import RANK_TOLERANCE
from metacurve.accuracy.posterior_summary import INTERVAL_QUANTILES, POOLED
from metacurve.numerics.arrays import Bools, Floats
from metacurve.numerics.inference import compute_clopper_pearson_limits


def select_level_rows(design_rows: Floats, is_in_level: Bools) -> Bools:
    """Flag the (M, T) ``design_rows`` whose counts each of L levels combines, shape (M, L).

    They are those of ``is_in_level`` (M, L) if the level has its own intercept, and otherwise all.
    """
    if design_rows.shape[1] == 1:
        return np.ones(is_in_level.shape, dtype=bool)
    residuals = is_in_level - design_rows @ np.linalg.lstsq(design_rows, 1.0 * is_in_level)[0]
    has_intercept = (np.abs(residuals) < RANK_TOLERANCE).all(axis=0) & is_in_level.any(axis=0)
    return is_in_level | ~has_intercept


def compute_binomial_limits(successes: Floats, totals: Floats, logits: Floats) -> Floats:
    """Compute the logits (..., 2) of the exact limit of ``successes / totals`` towards 50%.

    The other limit is NaN. Heterogeneity moves the estimated ``logits`` away from the combined
    proportion, so a limit is at most twice the exact margin from them.
    """
    lower, upper = special.logit(compute_clopper_pearson_limits(successes, totals))
    with np.errstate(invalid="ignore"):
        observed = special.logit(successes / totals)
        lower = np.where(observed > 0, np.maximum(lower, logits - 2 * (observed - lower)), np.nan)
        upper = np.where(observed < 0, np.minimum(upper, logits + 2 * (upper - observed)), np.nan)
    return np.stack([lower, upper], axis=-1)


def extend_tails(quantiles: Floats, limits: Floats) -> None:
    """Shift the tails of (..., 2, 5) ``quantiles`` in place, to any finite (..., 2) ``limits``.

    An entire tail of both targets moves with the pooled logit's 95% limit. Otherwise the prediction
    limit and the region would be truncated at the confidence limit.
    """
    shifts = limits - quantiles[..., POOLED, INTERVAL_QUANTILES][..., ::2]
    shifts = np.where(np.isfinite(shifts), shifts, 0)[..., None, :]
    quantiles[..., :2] += np.minimum(shifts[..., :1], 0)
    quantiles[..., 3:] += np.maximum(shifts[..., 1:], 0)
