"""Measure the coverage of the ordinal and distributional models under slope heterogeneity.

``python -m benchmarks.validation.slope_heterogeneity [REPLICATES]``
"""

import sys
from functools import partial

import numpy as np
from scipy.special import expit

from metacurve import accuracy
from metacurve.accuracy.generators import draw_counts
from metacurve.accuracy.slope_heterogeneity import SLOPE_HETEROGENEITY_NOTE
from metacurve.numerics.arrays import Floats

THRESHOLDS = np.linspace(-1, 3, 11)
LOCATIONS, SCALES = np.array([1.6, 0]), np.array([0.7, 0.5])
BETWEEN_STUDY_COVARIANCE = [[0.3, 0.15], [0.15, 0.2]]
TRUE_ACCURACY = expit((LOCATIONS - THRESHOLDS[:, None]) / SCALES * [1, -1])
FIT_FUNCTIONS = {
    "ordinal": accuracy.fit_ordinal,
    "distributional": partial(accuracy.fit_distributional, transform="identity"),
}


def draw_data(
    rng: np.random.Generator, sd_log_scale: float, study_count: int = 25
) -> accuracy.AccuracyData:
    """Draw ``study_count`` studies of logistic scores whose log scale has SD ``sd_log_scale``.

    Each study reports a random subset of the thresholds, and the first reports all.
    """
    locations = rng.multivariate_normal(LOCATIONS, BETWEEN_STUDY_COVARIANCE, study_count)
    z = 0.8 * rng.normal(size=(study_count, 1)) + 0.6 * rng.normal(size=(study_count, 2))
    slopes = np.exp(sd_log_scale * z - sd_log_scale**2 / 2) / SCALES
    sample_sizes = np.round([60, 300] * rng.lognormal(0, 0.8, (study_count, 1))) + 5
    counts = draw_counts(rng, (locations[..., None] - THRESHOLDS) * slopes[..., None], sample_sizes)
    is_reported = rng.random((study_count, len(THRESHOLDS))) < rng.choice(
        [0, 0.3, 0.9], (study_count, 1)
    )
    is_reported[np.arange(study_count), rng.integers(3, 8, study_count)] = is_reported[0] = True
    positives, totals = ((array * is_reported[:, None])[:, None] for array in counts)
    return accuracy.from_arrays(positives, totals, THRESHOLDS)


def estimate_coverage(
    model_name: str, sd_log_scale: float, replicate_count: int
) -> tuple[Floats, float]:
    """Fit the model ``model_name`` to ``replicate_count`` data sets drawn with ``sd_log_scale``.

    Return the coverage of sensitivity and specificity, with shape (thresholds, 2), and the
    proportion of fits that have ``SLOPE_HETEROGENEITY_NOTE``.
    """
    rng = np.random.default_rng(2)
    fits = [FIT_FUNCTIONS[model_name](draw_data(rng, sd_log_scale)) for _ in range(replicate_count)]
    low, high = np.moveaxis([fit.pooled().limits[0] for fit in fits], -1, 0)
    adjustment_rate = np.mean([SLOPE_HETEROGENEITY_NOTE in fit.structured_notes for fit in fits])
    return np.mean((low < TRUE_ACCURACY) & (high > TRUE_ACCURACY), axis=0), float(adjustment_rate)


def main(replicate_count: int = 400) -> None:
    for model_name in FIT_FUNCTIONS:
        for sd_log_scale in (0, 0.1, 0.2):
            coverage, adjustment_rate = estimate_coverage(model_name, sd_log_scale, replicate_count)
            print(
                f"{model_name}, SD of the log scale {sd_log_scale}: "
                f"{adjustment_rate:.0%} adjusted; coverage "
                f"{coverage.mean():.1%} on average, minimum {coverage.min():.1%}"
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
