"""Fit the distributional model to a batch of data sets, for simulation."""

from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from metacurve.accuracy.batch import BatchResult
from metacurve.accuracy.data.arrays import from_arrays
from metacurve.accuracy.distributional.fit import DistributionalFit, fit_distributional
from metacurve.accuracy.distributional.options import FamilyName, Transform
from metacurve.accuracy.options import Interval
from metacurve.errors import DataError
from metacurve.numerics.arrays import Floats
from metacurve.numerics.progress import track_progress
from metacurve.validation import parse_numbers, validate_options


@validate_options
def fit_batch(
    positives: Floats,
    totals: Floats,
    thresholds: ArrayLike,
    *,
    family: FamilyName = "logistic",
    transform: Transform = "log",
    interval: Interval = "auto",
) -> BatchResult:
    """Apply ``fit_distributional`` to each of B data sets.

    The data sets differ in their multinomial cells, so they are fitted sequentially.

    Parameters
    ----------
    positives, totals : ndarray, shape (B, studies, 1, 2, K) or (B, studies, 2, K)
        The number of positive results and the number tested, the diseased group first. A total of
        zero marks a threshold that a study did not report.
    thresholds : array_like, shape (K,)
        The thresholds in increasing order. High scores are positive.
    family, transform, interval : str
        As for ``fit_distributional``.

    Returns
    -------
    BatchResult
        The limits are computed on the family's link scale. A threshold outside a data set's fitted
        range has NaN estimates. A data set that the model rejects has NaN throughout, and
        ``converged`` is false.

    Raises
    ------
    DataError
        If the counts or the thresholds are invalid, as for ``from_arrays``.
    """
    positives, totals = np.broadcast_arrays(positives, totals)
    thresholds = parse_numbers("thresholds", thresholds)
    batch_size = len(totals)
    logits, se, df = np.full((3, batch_size, len(thresholds), 2), np.nan)
    limits = np.full((*logits.shape, 2), np.nan)
    loglik, converged = np.full(batch_size, np.nan), np.zeros(batch_size, dtype=bool)

    for data_set_index in track_progress(range(batch_size), "Distributional fits", unit="fit"):
        if not (positives[data_set_index].any() or totals[data_set_index].any()):
            continue
        data = from_arrays(positives[data_set_index], totals[data_set_index], thresholds)
        try:
            fit = cast(
                DistributionalFit,
                fit_distributional(data, family=family, transform=transform, interval=interval),
            )
        except DataError:
            continue
        fitted_thresholds = fit.problem.fitted_thresholds
        is_in_range = (fitted_thresholds[0] <= thresholds) & (thresholds <= fitted_thresholds[-1])
        pooled = fit.pooled(thresholds[is_in_range])
        logits[data_set_index, is_in_range], se[data_set_index, is_in_range] = (
            pooled.logits[0],
            pooled.se[0],
        )
        limits[data_set_index, is_in_range], df[data_set_index] = pooled.limits[0], fit.df
        loglik[data_set_index], converged[data_set_index] = fit.loglik, fit.converged

    return BatchResult(
        logits=logits, se=se, df=df, exact_limits=limits, loglik=loglik, converged=converged
    )
