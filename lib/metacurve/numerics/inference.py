"""95% confidence limits, their degrees of freedom, and binomial coefficients."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from metacurve.numerics.arrays import Floats

TAIL_PROBABILITY = 0.025
NORMAL_QUANTILE = float(special.ndtri(1 - TAIL_PROBABILITY))


def compute_degrees_of_freedom(
    study_count: ArrayLike, coefficient_count: ArrayLike, interval_method: str
) -> Floats:
    """Compute ``study_count - coefficient_count``, with a minimum of 1.

    The result is infinite if ``interval_method`` is ``"wald"``.
    """
    df = np.asarray(study_count, dtype=float) - np.asarray(coefficient_count)
    return np.asarray(np.maximum(df, np.inf if interval_method == "wald" else 1))


def compute_prediction_df(df: Floats) -> Floats:
    """Compute the degrees of freedom of a prediction interval: ``df - 1``, with a minimum of 1."""
    return np.maximum(df - 1, 1)


def compute_critical_value(df: ArrayLike) -> Floats:
    """Compute the 97.5% quantile of Student's t with ``df`` degrees of freedom.

    For infinite ``df`` it is the standard normal quantile.
    """
    df = np.asarray(df, dtype=float)
    return np.where(np.isinf(df), NORMAL_QUANTILE, special.stdtrit(df, 1 - TAIL_PROBABILITY))


def compute_t_limits(estimate: ArrayLike, se: ArrayLike, df: ArrayLike = np.inf) -> Floats:
    """Compute the 95% limits ``estimate`` ± t × ``se``, where t has ``df`` degrees of freedom.

    The lower and upper limits are stacked on a new last axis.
    """
    with np.errstate(invalid="ignore"):
        margin = compute_critical_value(df) * np.asarray(se)
        return np.asarray(estimate)[..., None] + margin[..., None] * [-1, 1]


def compute_logit_limits(
    logits: ArrayLike, se: ArrayLike, df: ArrayLike, exact_limits: Floats | None = None
) -> Floats:
    """Compute limits for proportions from a t interval on the logit scale.

    Parameters
    ----------
    logits, se, df : array_like
        The estimates, their standard errors and degrees of freedom, broadcast together.
    exact_limits : ndarray, shape (..., 2), optional
        Limits that replace the t interval where they are not NaN.

    Returns
    -------
    ndarray, shape (..., 2)
        The lower and upper limits, as proportions.
    """
    limits = special.expit(compute_t_limits(logits, se, df))
    if exact_limits is None:
        return limits
    return np.where(np.isnan(exact_limits), limits, exact_limits)


def compute_clopper_pearson_limits(
    events: ArrayLike, sample_size: ArrayLike
) -> tuple[Floats, Floats]:
    """Compute the lower and upper exact 95% binomial limits of ``events / sample_size``.

    The counts may be fractional.
    """
    events = np.asarray(events, dtype=float)
    non_events = np.asarray(sample_size, dtype=float) - events
    lower_limit = special.betaincinv(events, non_events + 1, TAIL_PROBABILITY)
    upper_limit = special.betaincinv(events + 1, non_events, 1 - TAIL_PROBABILITY)
    return np.where(events > 0, lower_limit, 0.0), np.where(non_events > 0, upper_limit, 1.0)


def compute_log_binomial_coefficient(events: Floats, sample_size: Floats) -> Floats:
    """Compute the logarithm of ``sample_size`` choose ``events``. Counts may be fractional."""
    return (
        special.gammaln(sample_size + 1)
        - special.gammaln(events + 1)
        - special.gammaln(sample_size - events + 1)
    )
