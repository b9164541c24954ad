"""Measure the ordinal fit's convergence rate, sensitivity to starting values, bias and coverage.

``python -m benchmarks.validation.ordinal_convergence [DATA_SETS]``
"""

import sys
import time

import numpy as np
from scipy import special

from metacurve.accuracy.ordinal import fit_batch
from metacurve.accuracy.ordinal.estimation import solve_problems
from metacurve.accuracy.ordinal.problem import build_problem
from metacurve.accuracy.ordinal.simulate import typical_data_sets
from metacurve.numerics.arrays import Floats

START_COUNT = 20
MULTISTART_DATA_SET_COUNT = 10


def compute_multistart_ranges(positives: Floats, totals: Floats) -> tuple[float, float]:
    """Fit ``positives`` and ``totals`` from the default and ``START_COUNT`` random starting points.

    Return the range of the log-likelihood and the largest range of a pooled proportion. A random
    start adds normal noise with an SD of 0.5 to each working parameter.
    """
    problem = build_problem(positives, totals)
    noise = np.random.default_rng(0).normal(0, 0.5, (START_COUNT, problem.layout.parameter_count))
    estimates = solve_problems([problem, *map(problem.replace_start, problem.start + noise)])
    logliks = [estimate.loglik if estimate.converged else np.nan for estimate in estimates]
    logits = [estimate.compute_logits(np.zeros((1, 0)))[0] for estimate in estimates]
    return np.ptp(logliks), np.ptp(special.expit(logits), axis=0).max()


def main(data_set_count: int = 1000) -> None:
    for threshold_count, study_count in ((4, 13), (8, 13), (27, 13), (8, 5)):
        positives, totals, true_logits = typical_data_sets(
            threshold_count, data_set_count, seed=threshold_count, studies=study_count
        )
        start_time = time.process_time()
        batch_fit = fit_batch(positives, totals)
        milliseconds = 1000 * (time.process_time() - start_time) / data_set_count
        true_proportions = special.expit(true_logits)
        is_covered = (batch_fit.low <= true_proportions) & (true_proportions <= batch_fit.high)
        coverage = is_covered.mean(axis=0)
        increments = np.diff(special.expit(batch_fit.logits), axis=1) * [-1, 1]
        is_monotone = (increments >= 0).all(axis=(1, 2))
        data_sets = zip(positives[:MULTISTART_DATA_SET_COUNT], totals, strict=False)
        multistart_ranges = [compute_multistart_ranges(*data_set) for data_set in data_sets]
        loglik_range, proportion_range = np.max(multistart_ranges, axis=0)
        print(
            f"{threshold_count} thresholds, {study_count} studies: "
            f"{batch_fit.converged.mean():.1%} converged, {is_monotone.mean():.1%} monotone, "
            f"{milliseconds:.1f} ms per fit\n"
            f"  mean σ_δ {batch_fit.heterogeneity[:, 2].mean():.4f} for a true 0.08; coverage "
            f"{coverage.mean():.1%} ({coverage.min():.1%} to {coverage.max():.1%})\n"
            f"  {START_COUNT} random starts: log-likelihoods within {loglik_range:.1g}, "
            f"proportions within {proportion_range:.1g}",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
