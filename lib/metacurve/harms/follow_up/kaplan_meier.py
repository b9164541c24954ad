"""Compute the Kaplan–Meier curve and the numbers at risk from individual patient data.

Patients are on the last axis, after any batch axes. To store arms of different sizes in one array,
pad with a time of 0 and no event, which changes nothing after time 0.
"""

import numpy as np
from numpy.typing import ArrayLike

from metacurve.numerics.arrays import Floats, Ints


def compute_kaplan_meier(time: ArrayLike, event: ArrayLike) -> tuple[Floats, Floats]:
    """Compute the product-limit estimate of survival.

    Parameters
    ----------
    time, event : array_like, shape (..., patients)
        The observed times, and whether each is an event rather than a censoring.

    Returns
    -------
    times, survival : ndarray, shape (..., patients)
        The sorted times and the estimate just after each. Among tied times, events precede
        censorings and the last element has the value of the curve.
    """
    time, event = np.asarray(time, dtype=float), np.asarray(event, dtype=bool)
    sort_order = np.lexsort((~event, time), axis=-1)
    risk_counts = np.arange(time.shape[-1], 0, -1)
    survival = np.cumprod(1 - np.take_along_axis(event, sort_order, -1) / risk_counts, axis=-1)
    return np.take_along_axis(time, sort_order, -1), survival


def count_at_risk(time: ArrayLike, query_times: ArrayLike) -> Ints:
    """Count the patients whose ``time`` is at least each of ``query_times``.

    ``time`` has shape (..., patients). ``query_times`` and the result have shape (..., queries).
    """
    return (np.asarray(time)[..., None, :] >= np.asarray(query_times)[..., None]).sum(-1)


def evaluate_survival_before(
    times: ArrayLike, survival: ArrayLike, query_times: ArrayLike
) -> Floats:
    """Evaluate the left limit of the step curve (``times``, ``survival``) at ``query_times``.

    ``times`` and ``survival`` have shape (..., points), and the result has shape (..., queries).
    """
    is_earlier = np.asarray(times)[..., None, :] < np.asarray(query_times)[..., None]
    return np.where(is_earlier, np.asarray(survival)[..., None, :], 1.0).min(-1)
