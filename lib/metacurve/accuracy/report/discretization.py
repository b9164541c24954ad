"""Detect a continuous test result, and subsample thresholds for display."""

import numpy as np

from metacurve.accuracy.data import AccuracyData
from metacurve.accuracy.data.thresholds import MIN_PATIENTS_PER_VALUE
from metacurve.accuracy.ordinal.scores import MAX_THRESHOLDS
from metacurve.numerics.arrays import Floats

MAX_DISPLAYED_THRESHOLDS = 40


def subsample_thresholds(thresholds: Floats) -> Floats:
    """Select up to ``MAX_DISPLAYED_THRESHOLDS`` of ``thresholds``, at evenly spaced indices.

    The first and the last threshold are always included.
    """
    indices = np.linspace(0, len(thresholds) - 1, MAX_DISPLAYED_THRESHOLDS).round().astype(int)
    return thresholds[np.unique(indices)]


def has_continuous_result(data: AccuracyData) -> bool:
    """Return whether the index test in ``data`` has a continuous result.

    The result is continuous if ``data`` is discretized or has more than ``MAX_THRESHOLDS``
    thresholds. Patient rows are also continuous if they have more than ``MAX_DISPLAYED_THRESHOLDS``
    thresholds and fewer than ``MIN_PATIENTS_PER_VALUE`` patients per threshold.
    """
    threshold_count = len(data.thresholds)
    if data.is_discretized or threshold_count > MAX_THRESHOLDS:
        return True
    if data.layout != "patients" or threshold_count <= MAX_DISPLAYED_THRESHOLDS:
        return False
    patient_count = data.table()[["tp", "fp", "fn", "tn"]].to_numpy().sum() / threshold_count
    return patient_count < MIN_PATIENTS_PER_VALUE * threshold_count
