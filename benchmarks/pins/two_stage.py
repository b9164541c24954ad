"""Regenerate the tests' expected values from metafor: python -m benchmarks.pins.two_stage."""

import json
from pathlib import Path

import numpy as np

from benchmarks.harness import run_r
from benchmarks.peers.two_stage import R_SCRIPT, build_metafor_case
from metacurve import accuracy
from metacurve.accuracy.ordinal.simulate import typical_data_sets

OUTPUT_PATH = Path(__file__).parents[2] / "tests" / "accuracy" / "two_stage" / "metafor.json"

# The number of thresholds, the proportion of them that are unreported, and the options of the fit.
SETTINGS_BY_CASE = {
    "compound symmetry": (8, 0.0, {"covariance": "compound_symmetry"}),
    "compound symmetry, 27 thresholds": (27, 0.0, {"covariance": "compound_symmetry"}),
    "compound symmetry, ML, gaps": (5, 0.3, {"covariance": "compound_symmetry", "method": "ml"}),
    "compound symmetry, observed": (
        4,
        0.2,
        {"covariance": "compound_symmetry", "within": "observed"},
    ),
    "unstructured": (2, 0.0, {"covariance": "unstructured"}),
    "unstructured, ML, gaps": (2, 0.2, {"covariance": "unstructured", "method": "ml"}),
}


def main() -> None:
    expected_by_case, metafor_cases = {}, {}
    for seed, (case_name, (threshold_count, missing_proportion, options)) in enumerate(
        SETTINGS_BY_CASE.items()
    ):
        (positives,), (totals,), _ = typical_data_sets(threshold_count, 1, seed)
        uniform_draws = np.random.default_rng(seed).random((len(totals), 1, 1, threshold_count))
        is_reported = uniform_draws >= missing_proportion
        is_reported[..., 0] |= ~is_reported.any(axis=-1)
        counts = (np.array([positives, totals]) * is_reported)[:, :, 0].astype(int)
        data = accuracy.from_arrays(*counts, np.arange(1, threshold_count + 1))
        metafor_cases[case_name] = build_metafor_case(
            accuracy.fit_two_stage(data, **options), sparse=True
        )
        expected_by_case[case_name] = {"options": options, "counts": counts.tolist()}
    for case_name, metafor_result in run_r(R_SCRIPT, metafor_cases).items():
        for field_name in "means", "se", "loglik":
            expected_by_case[case_name][field_name] = np.round(
                metafor_result[field_name], 6
            ).tolist()
        expected_by_case[case_name]["between"] = np.round(metafor_result["between"], 6)[
            :4, :4
        ].tolist()
    json_lines = (
        f"{json.dumps(case_name)}: {json.dumps(expected_values, separators=',:')}"
        for case_name, expected_values in expected_by_case.items()
    )
    OUTPUT_PATH.write_text("{\n" + ",\n".join(json_lines) + "\n}\n")


if __name__ == "__main__":
    main()
