"""Compare the default risks with the patients' own, and their intervals with a constant hazard's.

Run ``python -m benchmarks.validation.patient_truth DIRECTORY``, where ``DIRECTORY`` has the files
``cdisc_terms_patients.csv`` and ``mgus2_patients.csv``. The coverage of the patients' own estimates
is in ``tests/harms/posterior/test_patient_truth.py``.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from metacurve import harms
from tests.harms.patient_truth import compute_patient_risks, read_printed_tables

MODELS = {
    "default": {},
    "default, common effect": {"random_effects": False},
    "constant, common effect": {"distribution": "exponential"},
    "constant, random effects": {"distribution": "exponential", "random_effects": True},
}


def compute_widths(data, treatment, outcome):
    """Compute each model's upper limit over its lower, for the headline cumulative incidence."""
    options = {"treatment": treatment, "outcome": outcome}
    time = harms.fit_incidence(data, **options).headline_time
    tables = {
        label: harms.fit_incidence(data, **options, **model_options).summary(
            time, estimand="cumulative_incidence"
        )
        for label, model_options in MODELS.items()
    }
    return {
        label: (table["risk_high"] / table["risk_low"]).item() for label, table in tables.items()
    }


def compute_relative_risks(data, patients, treatment, outcome):
    """Divide the typical and the average headline risk by the Aalen–Johansen estimate."""
    fit = harms.fit_incidence(data, treatment=treatment, outcome=outcome)
    posterior, times = fit.posterior, np.array([fit.headline_time])
    rows = patients.query("treatment == @treatment and outcome == @outcome")
    truth = compute_patient_risks(rows, times, "cumulative_incidence").item()
    estimators = {"typical": posterior.compute_risks, "average": posterior.compute_average_risks}
    return {
        label: posterior.draws.summarize(estimator(times, "cumulative_incidence"))[0].item() / truth
        for label, estimator in estimators.items()
    }


def main(directory):
    for name, time_unit, treatment in (
        ("cdisc_terms", "days", "xanomeline"),
        ("mgus2", "months", "mgus"),
    ):
        patients = pd.read_csv(directory / f"{name}_patients.csv")
        patients["outcome"] = patients.get("outcome", name)
        data = read_printed_tables(patients, time_unit)
        relative_risks = pd.DataFrame(
            [compute_relative_risks(data, patients, treatment, item) for item in data.outcomes]
        )
        print(name, relative_risks.agg(["min", "median", "max"]).round(2), sep="\n")
        widths = pd.DataFrame(
            [compute_widths(data, treatment, outcome) for outcome in data.outcomes]
        )
        for numerator, denominator in (
            ("default", "constant, common effect"),
            ("default", "constant, random effects"),
            ("default, common effect", "constant, common effect"),
        ):
            ratios = widths[numerator] / widths[denominator]
            summary = f"median {ratios.median():.2f}, maximum {ratios.max():.2f}"
            print(f"{name}: {numerator} / {denominator}: {summary}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
