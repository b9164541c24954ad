"""Record TMB's fit of the published ordinal model: ``python -m benchmarks.pins.ordinal``."""

import json

from benchmarks.harness import BENCHMARK_DIRECTORY
from benchmarks.peers.ordinal import run_tmb, simulate_dense_data_set

OUTPUT_PATH = BENCHMARK_DIRECTORY.parent / "tests" / "accuracy" / "ordinal" / "tmb.json"

if __name__ == "__main__":
    positives, totals = simulate_dense_data_set(8, seed=1)
    (tmb_fit,) = run_tmb(positives, totals, is_timed=False)["fits"]
    counts = {"positives": positives[0].tolist(), "sizes": totals[0, ..., :1].tolist()}
    OUTPUT_PATH.write_text(json.dumps(counts | tmb_fit) + "\n")
