"""Convergence, bias and coverage of the two-stage model where the ordinal model is true.

python -m benchmarks.validation.two_stage [REPLICATES]
"""

import sys
import time

import numpy as np
from scipy.special import expit

from metacurve.accuracy.ordinal.simulate import typical_data_sets
from metacurve.accuracy.two_stage import fit_batch


def main(replicate_count: int) -> None:
    print("studies  thresholds  converged  sensitivity     bias  coverage    ms/fit")
    for study_count, threshold_count in (13, 4), (13, 8), (13, 27), (5, 8):
        *counts, true_logits = typical_data_sets(
            threshold_count, replicate_count, seed=threshold_count, studies=study_count
        )
        start_time = time.process_time()
        batch_fit = fit_batch(*counts)
        cpu_ms_per_fit = 1000 * (time.process_time() - start_time) / replicate_count
        sensitivity_index = np.s_[..., threshold_count // 2, 0]
        true_sensitivity = expit(true_logits[sensitivity_index])
        bias = expit(batch_fit.logits[sensitivity_index]).mean() - true_sensitivity
        coverage = np.mean(
            (batch_fit.low[sensitivity_index] < true_sensitivity)
            & (true_sensitivity < batch_fit.high[sensitivity_index])
        )
        print(
            f"{study_count:7}  {threshold_count:10}  {batch_fit.converged.mean():9.1%}  "
            f"{true_sensitivity:11.3f}  {bias:7.4f}  {coverage:8.1%}  {cpu_ms_per_fit:8.1f}"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
