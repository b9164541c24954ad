"""Select round thresholds for a continuous result, to avoid disclosing individual scores."""

import itertools
import math
from decimal import Decimal

import numpy as np

from metacurve.accuracy.data.records import Records, get_direction, is_inclusive
from metacurve.accuracy.data.suppression import MIN_PATIENT_COUNT, count_sampled_patients
from metacurve.accuracy.options import Positive
from metacurve.errors import DataError, Fault
from metacurve.formatting import format_count
from metacurve.notes import Note, Severity
from metacurve.numerics.arrays import Floats

MAX_ROUND_THRESHOLDS = 40
MIN_BIN_MASS = 1 / (MAX_ROUND_THRESHOLDS + 1)
SCORES_DISCRETIZED = "scores_discretized"


def compute_round_thresholds(
    records: Records, positivity_rule: Positive, required_threshold: float | None = None
) -> Floats:
    """Compute thresholds by recursively splitting the scores in ``records`` at round numbers.

    Unless ``required_threshold`` bounds it, each bin has at least ``MIN_PATIENT_COUNT`` patients
    over all studies, and a probability mass of at least ``MIN_BIN_MASS``. Each threshold is
    selected from an interval that spans at least ``MIN_PATIENT_COUNT`` patients, so its digits do
    not disclose an individual score.

    Parameters
    ----------
    records : Records
        Patient rows or counts by score.
    positivity_rule : {"at_or_above", "above", "at_or_below", "below"}
        The side of a threshold on which a score is a positive result.
    required_threshold : float, optional
        The first split point. It is ignored unless there are scores on both sides of it.

    Returns
    -------
    numpy.ndarray
        At most ``MAX_ROUND_THRESHOLDS`` thresholds plus ``required_threshold``, in increasing
        order.

    Raises
    ------
    DataError
        If no threshold satisfies ``MIN_PATIENT_COUNT`` and ``MIN_BIN_MASS``.
    """
    scores = records.values
    cumulative_counts, cumulative_mass = _compute_cumulative_distribution(records)
    # Each constraint has cumulative sums, and the minimum sizes of a bin and of a search interval.
    constraints = [
        (cumulative_counts, MIN_PATIENT_COUNT, MIN_PATIENT_COUNT),
        (cumulative_mass, MIN_BIN_MASS, MIN_BIN_MASS / 4),
    ]
    is_tie_above = is_inclusive(positivity_rule) == (get_direction(positivity_rule) > 0)

    def split_at(threshold: float, start_index: int, stop_index: int) -> list[float]:
        split_index = int(np.searchsorted(scores, threshold, "left" if is_tie_above else "right"))
        if not start_index < split_index < stop_index:
            return partition_bin(start_index, stop_index)
        return [
            *partition_bin(start_index, split_index),
            threshold,
            *partition_bin(split_index, stop_index),
        ]

    def partition_bin(start_index: int, stop_index: int) -> list[float]:
        """List the thresholds that partition ``scores[start_index:stop_index]``."""
        min_split_index = max(
            cumulative_sums.searchsorted(cumulative_sums[start_index] + min_size)
            for cumulative_sums, min_size, _ in constraints
        )
        split_stop = min(
            cumulative_sums.searchsorted(cumulative_sums[stop_index] - min_size, "right")
            for cumulative_sums, min_size, _ in constraints
        )
        if min_split_index >= split_stop or any(
            cumulative_sums[split_stop] - cumulative_sums[min_split_index - 1] < min_size
            for cumulative_sums, _, min_size in constraints
        ):
            return []
        threshold = _find_roundest_number(
            scores[min_split_index - 1], scores[split_stop - 1], is_tie_above
        )
        return split_at(threshold, start_index, stop_index)

    thresholds = (
        partition_bin(0, len(scores))
        if required_threshold is None
        else split_at(required_threshold, 0, len(scores))
    )
    if not thresholds:
        problem = (
            f"The result is continuous, and with {cumulative_counts[-1]:,.0f} patients a default "
            "threshold would disclose individual results."
        )
        remedy = "Choose thresholds with thresholds=."
        raise DataError(Fault(problem, remedy, records.table.name, options=("thresholds",)))
    return np.array(thresholds)


def create_discretization_note(threshold_count: int) -> Note:
    """Create the note that a continuous result was discretized at ``threshold_count`` values."""
    text = (
        "The result is continuous, so patients were counted at "
        f"{format_count(threshold_count, 'round threshold')}: counts at every value would disclose "
        "individual results. For other thresholds, name them."
    )
    return Note(SCORES_DISCRETIZED, Severity.INFO, text)


def _compute_cumulative_distribution(records: Records) -> tuple[Floats, Floats]:
    """Compute the patient count and the probability mass below each of ``records.values``.

    Each array has one more element than ``records.values``, and the last is the total. The two
    disease groups have equal mass, so that the thresholds also span the diseased patients' scores
    at a low prevalence.
    """
    value_count = len(records.values)
    flat_index = 2 * records.value_index.astype(np.intp) + records.group_index
    frequencies = np.bincount(flat_index, count_sampled_patients(records), 2 * value_count)
    cumulative_counts = np.zeros((value_count + 1, 2))
    np.cumsum(frequencies.reshape(-1, 2), axis=0, out=cumulative_counts[1:])
    cumulative_mass = cumulative_counts @ (1 / np.maximum(cumulative_counts[-1], 1))
    return cumulative_counts @ np.ones(2), cumulative_mass / cumulative_mass[-1]


def _find_roundest_number(
    lower_bound: float, upper_bound: float, includes_upper_bound: bool
) -> float:
    """Find the roundest number between ``lower_bound`` and ``upper_bound``.

    It is the median multiple of the largest step, 10^k or 5 × 10^k, that has a multiple in the
    interval. The interval is (``lower_bound``, ``upper_bound``] if ``includes_upper_bound``, and
    otherwise [``lower_bound``, ``upper_bound``).
    """
    lower_decimal, upper_decimal = Decimal(str(lower_bound)), Decimal(str(upper_bound))
    exponents = itertools.count(max(abs(lower_decimal), abs(upper_decimal)).adjusted() + 1, -1)
    steps = (Decimal(digit).scaleb(exponent) for exponent in exponents for digit in (5, 1))
    while True:
        step = next(steps)
        multipliers = (
            range(math.floor(lower_decimal / step) + 1, math.floor(upper_decimal / step) + 1)
            if includes_upper_bound
            else range(math.ceil(lower_decimal / step), math.ceil(upper_decimal / step))
        )
        if multipliers:
            return float(multipliers[len(multipliers) // 2] * step)
