"""Data sets for the tests of the two-stage model."""

from functools import cache

import numpy as np
import pandas as pd

from metacurve import accuracy
from metacurve.accuracy.ordinal.simulate import typical_data_sets


def simulate_data(threshold_count=4, study_count=13):
    (positives,), (totals,), _ = typical_data_sets(threshold_count, 1, 0, studies=study_count)
    return accuracy.from_arrays(positives, totals, np.arange(1, threshold_count + 1))


def simulate_incomplete_counts(threshold_count, seed, study_count=13):
    """Simulate positives and totals of shape (1, ``study_count``, 1, 2, ``threshold_count``).

    Each threshold after the first is unreported (zero) in a study with probability 0.25.
    """
    positives, totals, _ = typical_data_sets(threshold_count, 1, seed, studies=study_count)
    is_reported = np.random.default_rng(seed).random((1, study_count, 1, 1, threshold_count)) > 0.25
    is_reported[..., 0] = True
    return positives * is_reported, totals * is_reported


@cache
def simulate_patient_data():
    """Simulate patient rows with two covariate effects.

    Logit sensitivity increases by 0.03 per year of age, and logit specificity is 0.6 lower in
    males.
    """
    rng = np.random.default_rng(4)
    study_index = np.arange(14).repeat(900)
    is_diseased, is_male = rng.random((2, len(study_index))) < 0.5
    age = rng.integers(20, 80, len(study_index))
    location = np.where(is_diseased, 1 + 0.03 * (age - 50), -1.5 + 0.6 * is_male)
    location += rng.normal(0, 0.3, (14, 2))[study_index, is_diseased * 1]
    score = np.digitize(location + rng.logistic(size=len(study_index)), [-0.7, 0, 0.7])
    columns = {"study": study_index, "score": score, "disease": is_diseased * 1, "age": age}
    return accuracy.read(pd.DataFrame(columns | {"sex": np.where(is_male, "m", "f")}))


def read_rows(*count_rows):
    return accuracy.read(
        pd.DataFrame(count_rows, columns=["study", "threshold", "tp", "fn", "fp", "tn"])
    )
