"""Regenerate the tests' expected values from lme4: ``python -m benchmarks.pins.bivariate``."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.harness import BENCHMARK_DIRECTORY, run_r

PIN_PATH = BENCHMARK_DIRECTORY.parent / "tests" / "accuracy" / "bivariate" / "lme4.json"


def simulate_table() -> pd.DataFrame:
    """Simulate sixteen studies of test A, ten of which also report test B."""
    rng = np.random.default_rng(11)
    study_index, test_index = np.r_[:16, :10], np.repeat([0, 1], [16, 10])
    age = rng.integers(35, 75, 16)
    random_effects = rng.multivariate_normal([1.8, 1.4], [[0.6, -0.25], [-0.25, 0.5]], 16)
    logits = (random_effects + np.outer(age - 55, [0.02, -0.01]))[study_index] + np.outer(
        test_index, [-0.6, 0.4]
    )
    totals = rng.integers([15, 40], [120, 400], (16, 2))[study_index]
    successes = rng.binomial(totals, special.expit(logits))
    (tp, tn), (fn, fp) = successes.T, (totals - successes).T
    study_names = [f"Study {index + 1:02}" for index in study_index]
    label_columns = {
        "study": study_names,
        "test": np.array(["A", "B"])[test_index],
        "age": age[study_index],
    }
    return pd.DataFrame(label_columns | {"tp": tp, "fp": fp, "fn": fn, "tn": tn})


if __name__ == "__main__":
    table = simulate_table()
    coded_table = table.assign(test=1 * (table.test == "B"), age=table.age - table.age[:16].mean())
    long_table = pd.concat(
        [
            coded_table.assign(outcome="se", successes=table.tp, failures=table.fn),
            coded_table.assign(outcome="sp", successes=table.tn, failures=table.fp),
        ]
    )
    lme4_results = run_r(Path(__file__).with_suffix(".R"), long_table.to_dict("list"))
    json_entries = {"data": table.to_dict("list")} | lme4_results
    json_lines = ",\n".join(
        f' "{entry_name}": {json.dumps(entry_value)}'
        for entry_name, entry_value in json_entries.items()
    )
    PIN_PATH.write_text(f"{{\n{json_lines}\n}}\n", encoding="utf-8")
