"""Regenerate the metafor reference values for the tests: python -m benchmarks.pins.pooling."""

import json
from pathlib import Path

import numpy as np

from benchmarks.harness import run_r

OUTPUT_PATH = Path(__file__).parents[2] / "tests" / "harms" / "pooling" / "metafor.json"
TRIAL_COUNT = 12

# The risk in the control arms, and the exclusive upper bound on the arm size.
RISK_AND_SIZE_BOUND_BY_CASE = {
    "zero event cells": (0.003, 400),
    "common events": (0.15, 400),
    "zero non-event cells": (0.6, 8),
}


def simulate_trials(seed: int, control_risk: float, size_bound: int) -> dict[str, list[int]]:
    """Simulate ``TRIAL_COUNT`` two-arm trials with a risk of 1.5 × ``control_risk`` if treated.

    Arm sizes are below ``size_bound``. The result maps ``y`` (events), ``n`` (size) and ``d``
    (duration), suffixed with 1 (treated) or 0 (control), to lists with one value per trial.
    """
    rng = np.random.default_rng(seed)
    arm_sizes = rng.integers(3, size_bound, (2, TRIAL_COUNT))
    durations = rng.integers(3, 24, (2, TRIAL_COUNT))
    events = rng.binomial(arm_sizes, [[1.5 * control_risk], [control_risk]])
    columns = np.concatenate([events, arm_sizes, durations]).tolist()
    return dict(zip(("y1", "y0", "n1", "n0", "d1", "d0"), columns, strict=True))


def main() -> None:
    trials_by_case = {
        case_name: simulate_trials(seed, *RISK_AND_SIZE_BOUND_BY_CASE[case_name])
        for seed, case_name in enumerate(RISK_AND_SIZE_BOUND_BY_CASE)
    }
    metafor_results = run_r(Path(__file__).with_suffix(".R"), trials_by_case)
    json_lines = (
        f"{json.dumps(case_name)}: "
        f"{json.dumps({'trials': trials, 'expected': metafor_results[case_name]})}"
        for case_name, trials in trials_by_case.items()
    )
    OUTPUT_PATH.write_text("{\n" + ",\n".join(json_lines) + "\n}\n")


if __name__ == "__main__":
    main()
