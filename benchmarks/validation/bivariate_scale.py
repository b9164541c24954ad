"""Measure the CPU time and peak memory of a bivariate fit and summary, up to the largest inputs.

python -m benchmarks.validation.bivariate_scale [STUDIESxTHRESHOLDS ...]
"""

import sys
import time
import tracemalloc

import numpy as np

from metacurve import accuracy
from metacurve.accuracy.generators import draw_counts


def simulate_dataset(study_count, threshold_count):
    rng = np.random.default_rng(6)
    threshold_offsets = np.linspace(2, -2, threshold_count + 2)[1:-1]
    logits = rng.normal([1.5, -1.5], 0.6, (study_count, 2))[..., None] + threshold_offsets
    count_arrays = draw_counts(rng, logits, rng.integers([20, 60], [200, 800], (study_count, 2)))
    return accuracy.from_arrays(*count_arrays, np.arange(threshold_count) + 1)


if __name__ == "__main__":
    accuracy.fit_bivariate(simulate_dataset(5, 1)).summary()
    for size_label in sys.argv[1:] or [
        "100x1",
        "1000x1",
        "5000x1",
        "13x100",
        "13x1000",
        "200x1000",
    ]:
        data = simulate_dataset(*map(int, size_label.split("x")))
        tracemalloc.start()
        start_time = time.process_time()
        fit = accuracy.fit_bivariate(data)
        fit.summary()
        cpu_seconds, peak_bytes = (
            time.process_time() - start_time,
            tracemalloc.get_traced_memory()[1],
        )
        tracemalloc.stop()
        print(
            f"{size_label:>10}: {cpu_seconds:7.3f} s, {peak_bytes / 1e6:4.0f} MB, "
            f"converged {fit.converged}"
        )
