"""Build accuracy data from arrays of simulated counts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from metacurve.accuracy.data import AccuracyData
from metacurve.accuracy.data.reading.count_rows import build_paired_records
from metacurve.accuracy.data.validation import validate_roc_curves
from metacurve.errors import DataError
from metacurve.notes import merge_notes
from metacurve.tables import Table
from metacurve.validation import validate_options


@validate_options
def from_arrays(
    positives: ArrayLike,
    totals: ArrayLike,
    thresholds: ArrayLike | None = None,
    *,
    studies: Sequence[str] | None = None,
) -> AccuracyData:
    """Build accuracy data from simulated counts. Unlike :func:`read`, retain every threshold.

    Parameters
    ----------
    positives : array_like
        The numbers of positive results, with shape (studies, 2, thresholds) or
        (studies, 1, 2, thresholds). The diseased group is first, and the non-diseased second.
    totals : array_like
        The numbers of patients tested, broadcastable with ``positives``. A total of zero in both
        groups marks a threshold that a study did not report.
    thresholds : array_like, optional
        Increasing values. A score at or above a threshold is positive. By default 1, 2, 3 and so
        on.
    studies : sequence of str, optional
        The names of the studies. By default ``Study 01``, ``Study 02`` and so on.

    Returns
    -------
    AccuracyData

    Raises
    ------
    DataError
        If the shapes disagree, or the counts are impossible.
    """
    positives, totals = np.broadcast_arrays(np.asarray(positives, float), np.asarray(totals, float))
    if positives.ndim not in (3, 4) or positives.shape[1:-1] not in [(2,), (1, 2)]:
        raise DataError(f"Counts must have shape (studies, 2, thresholds), not {positives.shape}.")
    is_valid = (positives >= 0) & (positives <= totals) & np.isfinite(totals)
    if not is_valid.all() or not totals.any():
        raise DataError("Positives must lie between zero and their totals, which cannot all be 0.")
    study_count, threshold_count = len(positives), positives.shape[-1]
    threshold_values = (
        np.arange(1.0, threshold_count + 1)
        if thresholds is None
        else np.array(thresholds, float, ndmin=1)
    )
    if studies is None:
        studies = [f"Study {number:02}" for number in range(1, study_count + 1)]
    is_increasing = (
        threshold_values.shape == (threshold_count,) and (np.diff(threshold_values) > 0).all()
    )
    if not is_increasing or len(set(studies)) != study_count:
        raise DataError(
            f"Give {threshold_count} increasing thresholds and {study_count} different study names."
        )
    row_positives, row_totals = (
        array.reshape(study_count, 2, threshold_count).swapaxes(1, 2).reshape(-1, 2).copy()
        for array in (positives, totals)
    )
    study_index = np.arange(study_count).repeat(threshold_count)
    study_labels = pd.Categorical.from_codes(study_index, list(studies))
    table = Table("the arrays", {}, {}, np.arange(1, len(study_index) + 1))
    records = build_paired_records(
        "2x2",
        table,
        study_labels,
        np.tile(threshold_values, study_count),
        row_totals,
        row_positives,
    ).take_rows(row_totals.any(axis=1).repeat(2))
    note = validate_roc_curves(records, records.study_index, "at_or_above")
    return AccuracyData(
        structured_notes=merge_notes(note),
        positive="at_or_above",
        thresholds=records.values,
        _records=records,
    )
