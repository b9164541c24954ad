"""Measure the coverage of the two-stage and distributional intervals under sampling weights.

Each study verifies every patient with a score of at least 20, and a fraction of the rest. Coverage
is averaged over the thresholds, with its minimum in parentheses.

python -m benchmarks.validation.weighted_scores [REPLICATES]
"""

import sys

import numpy as np
import pandas as pd

from metacurve import accuracy

THRESHOLDS = np.array([10.0, 15, 20, 25, 30, 40])
LOCATIONS, SCALES, SDS = np.array([[3.6, 2.8], [0.45, 0.35], [0.25, 0.2]])
TRUE_ACCURACY = 1 / (1 + np.exp((np.log(THRESHOLDS)[:, None] - LOCATIONS) / SCALES * [1, -1]))


def simulate_dataset(
    rng: np.random.Generator, sampling_fraction: float, study_count: int = 13
) -> accuracy.AccuracyData:
    sample_sizes = rng.integers([40, 150], [200, 700], (study_count, 2))
    study_indices, group_indices = np.divmod(
        np.arange(sample_sizes.size).repeat(sample_sizes.ravel()), 2
    )
    locations = rng.normal(LOCATIONS, SDS, sample_sizes.shape)[study_indices, group_indices]
    score = np.exp(rng.logistic(locations, SCALES[group_indices]))
    sampling_probability = np.where(score >= 20, 1, sampling_fraction)
    patients = pd.DataFrame(
        {
            "study": study_indices,
            "score": score,
            "disease": 1 - group_indices,
            "sampling_weight": 1 / sampling_probability,
        }
    )
    return accuracy.read(
        patients[rng.random(len(study_indices)) < sampling_probability], thresholds=THRESHOLDS
    )


def main(replicate_count: int) -> None:
    for sampling_fraction in 0.99, 0.5, 0.2:
        generators = np.random.default_rng(1).spawn(replicate_count)
        datasets = [simulate_dataset(rng, sampling_fraction) for rng in generators]
        for fit_model in accuracy.fit_two_stage, accuracy.fit_distributional:
            estimates = [fit_model(data).pooled() for data in datasets]
            low, high = np.moveaxis([estimate.limits[0] for estimate in estimates], -1, 0)
            coverages = ((low < TRUE_ACCURACY) & (high > TRUE_ACCURACY)).mean(axis=0).T
            errors = [estimate.proportions[0] - TRUE_ACCURACY for estimate in estimates]
            summaries = (
                f"{coverage.mean():.1%} ({coverage.min():.1%}), maximum bias {abs(bias).max():.3f}"
                for coverage, bias in zip(coverages, np.mean(errors, axis=0).T, strict=True)
            )
            print(
                f"{sampling_fraction:.0%} verified, {fit_model.__name__}:",
                "; ".join(summaries),
                flush=True,
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 400)
