"""Measure the distributional model's convergence, coverage and CPU time.

The two-stage model is also timed.

python -m benchmarks.validation.distributional [REPLICATES]
"""

import sys

import numpy as np

from benchmarks.harness import measure_cpu_seconds
from metacurve import DataError, accuracy
from metacurve.accuracy.distributional.families import FAMILIES
from metacurve.accuracy.distributional.simulate import ScoreModel
from metacurve.accuracy.ordinal.simulate import typical_data_sets

THRESHOLDS = np.array([20.0, 25, 30])


def measure_performance(model: ScoreModel, study_count: int, replicate_count: int) -> str:
    """Fit ``replicate_count`` data sets of ``study_count`` studies drawn from ``model``.

    Return one line of text with the number of fits that raise ``DataError``, and the rates of
    convergence, coverage and lack-of-fit notes among the others.
    """
    true_accuracy, result_rows = model.compute_accuracy(THRESHOLDS), []
    for rng in np.random.default_rng(study_count).spawn(replicate_count):
        data = accuracy.from_arrays(*model.draw_counts(rng, study_count), model.thresholds)
        try:
            fit = accuracy.fit_distributional(data, family=model.family)
            low, high = np.moveaxis(fit.pooled(THRESHOLDS).limits[0], -1, 0)
        except DataError:
            continue
        coverage = ((low < true_accuracy) & (true_accuracy < high)).mean(axis=0)
        result_rows.append(
            [fit.converged, *coverage, "distributional_lack_of_fit" in fit.note_codes]
        )
    convergence_rate, *coverage, lack_of_fit_rate = np.mean(result_rows, axis=0)
    return (
        f"{model.family}, {study_count} studies: {replicate_count - len(result_rows)} rejected, "
        f"{convergence_rate:.1%} converged, coverage {coverage[0]:.1%} and {coverage[1]:.1%}, "
        f"lack of fit noted {lack_of_fit_rate:.1%}"
    )


def measure_fit_times(study_count: int) -> str:
    """Return one line of text with the CPU seconds of three fits to ``study_count`` studies.

    The fits are the distributional model, and the two-stage model at 8 and at 27 thresholds.
    """
    model, rng = ScoreModel(), np.random.default_rng(study_count)
    score_data = accuracy.from_arrays(*model.draw_counts(rng, study_count), model.thresholds)
    cpu_seconds = [
        measure_cpu_seconds(lambda: accuracy.fit_distributional(score_data).summary(), repeats=1)
    ]
    for threshold_count in 8, 27:
        (positives,), (totals,), _ = typical_data_sets(
            threshold_count, replicates=1, seed=study_count, studies=study_count
        )
        data = accuracy.from_arrays(positives, totals, np.arange(threshold_count))
        cpu_seconds.append(
            measure_cpu_seconds(lambda data=data: accuracy.fit_two_stage(data).summary(), repeats=1)
        )
    return (
        f"{study_count} studies: distributional {cpu_seconds[0]:.3f} s; "
        f"two-stage {cpu_seconds[1]:.3f} s at 8, {cpu_seconds[2]:.3f} s at 27"
    )


def main(replicate_count: int) -> None:
    for family in FAMILIES:
        for study_count in 6, 20:
            print(measure_performance(ScoreModel(family), study_count, replicate_count), flush=True)
    for study_count in 100, 1000:
        print(measure_fit_times(study_count))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 500)
