"""Performance measures of an estimator over replicates, with their Monte Carlo errors."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from metacurve.numerics.arrays import Bools, Floats


def performance(
    estimate: Floats,
    truth: ArrayLike,
    *,
    converged: ArrayLike = True,
    se: Floats | None = None,
    low: Floats | None = None,
    high: Floats | None = None,
) -> pd.DataFrame:
    """Compute the performance measures of an estimator.

    A replicate fails if it did not converge or has no estimate. Failures are counted in ``failed``
    and ``convergence``, and the other measures describe the remaining replicates.

    Parameters
    ----------
    estimate : ndarray, shape (replicates,) or (replicates, quantities)
        The estimates.
    truth : array_like, shape (quantities,)
        The true value of each quantity.
    converged : array_like of bool
        Whether each fit converged, with one flag per replicate, or per replicate and quantity.
    se : ndarray, optional
        Standard errors, shaped as ``estimate``. They add the column ``model_se``.
    low, high : ndarray, optional
        Confidence limits, shaped as ``estimate``. They add ``coverage`` and ``width``.

    Returns
    -------
    pandas.DataFrame
        A row per quantity. ``NAME_mcse`` is the Monte Carlo standard error of the column ``NAME``.
    """
    estimate = _reshape_by_quantity(estimate)
    is_successful = _reshape_by_quantity(converged).astype(bool) & ~np.isnan(estimate)
    true_values = np.broadcast_to(truth, estimate.shape[1:])
    rows = []
    # With fewer than two successes, or an infinite limit, a measure is NaN or infinite.
    with np.errstate(invalid="ignore", divide="ignore"):
        for quantity_index, (is_included, true_value) in enumerate(
            zip(is_successful.T, true_values, strict=True)
        ):
            row = {
                "truth": true_value,
                "replicates": len(is_included),
                "failed": int((~is_included).sum()),
            }
            row |= summarize_proportion("convergence", is_included) | _summarize_errors(
                estimate[is_included, quantity_index], true_value
            )
            if se is not None:
                row |= _summarize_model_se(_reshape_by_quantity(se)[is_included, quantity_index])
            if low is not None and high is not None:
                lower_limits, upper_limits = (
                    _reshape_by_quantity(low)[is_included, quantity_index],
                    _reshape_by_quantity(high)[is_included, quantity_index],
                )
                row |= summarize_proportion(
                    "coverage", (lower_limits <= true_value) & (true_value <= upper_limits)
                )
                row |= _summarize_mean("width", upper_limits - lower_limits)
            rows.append(row)
    return pd.DataFrame(rows)


def aic_choice(aic: Floats, *, converged: ArrayLike = True) -> pd.DataFrame:
    """Compute the proportion of replicates in which each model has the lowest AIC.

    Parameters
    ----------
    aic : ndarray, shape (replicates, models)
        The AIC of each fit.
    converged : array_like of bool, shape (replicates, models)
        Whether each fit converged. A model that did not converge is never selected.

    Returns
    -------
    pandas.DataFrame
        A row per model, with the columns ``aic_choice`` and ``aic_choice_mcse``.
    """
    is_eligible = np.asarray(converged, dtype=bool) & ~np.isnan(aic)
    best_model_indices = np.where(is_eligible, aic, np.inf).argmin(axis=1)
    is_selected = is_eligible & (best_model_indices[:, None] == np.arange(aic.shape[1]))
    return pd.DataFrame(
        [summarize_proportion("aic_choice", model_flags) for model_flags in is_selected.T]
    )


def _reshape_by_quantity(values: ArrayLike) -> Floats:
    array = np.atleast_1d(values)
    return array.reshape(len(array), -1)


def _summarize_errors(estimates: Floats, true_value: float) -> dict[str, float]:
    replicate_count = np.float64(len(estimates))
    bias_columns = _summarize_mean("bias", estimates - true_value)
    empirical_se = bias_columns["bias_mcse"] * np.sqrt(replicate_count)
    quartiles = np.quantile(estimates, [0.25, 0.5, 0.75]) if replicate_count else np.full(3, np.nan)
    return {
        **dict(zip(("q1", "median", "q3"), quartiles, strict=True)),
        **bias_columns,
        "empirical_se": empirical_se,
        "empirical_se_mcse": empirical_se / np.sqrt(2 * (replicate_count - 1)),
        **_summarize_mean("mse", (estimates - true_value) ** 2),
    }


def _summarize_model_se(standard_errors: Floats) -> dict[str, float]:
    variance, variance_mcse = _summarize_mean("variance", standard_errors**2).values()
    return {"model_se": np.sqrt(variance), "model_se_mcse": variance_mcse / (2 * np.sqrt(variance))}


def _summarize_mean(column_name: str, values: Floats) -> dict[str, float]:
    replicate_count = np.float64(len(values))
    mean = values.sum() / replicate_count
    return {
        column_name: mean,
        f"{column_name}_mcse": np.sqrt(
            ((values - mean) ** 2).sum() / (replicate_count * (replicate_count - 1))
        ),
    }


def summarize_proportion(name: str, successes: Bools) -> dict[str, float]:
    """Return the mean of ``successes`` as ``name``, and its Monte Carlo SE as ``name_mcse``."""
    replicate_count = np.float64(len(successes))
    proportion = successes.sum() / replicate_count if replicate_count else np.float64(np.nan)
    return {
        name: proportion,
        f"{name}_mcse": np.sqrt(proportion * (1 - proportion) / replicate_count),
    }
