import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def tables():
    """Two trials with exponential curves, whose numbers at risk imply a censoring rate of 0.02."""
    arm_rows, curve_tables, at_risk_tables = [], [], []
    curve_times, risk_times = np.arange(0, 30.01, 0.25), np.arange(0, 25, 6)
    for study, arm, hazard_rate in [
        ("A", "drug", 0.05),
        ("A", "placebo", 0.1),
        ("B", "drug", 0.06),
        ("B", "placebo", 0.08),
    ]:
        labels = {"study": study, "arm": arm}
        arm_rows.append(labels | {"n": 1000, "events": 12})
        curve_tables.append(
            pd.DataFrame(
                labels | {"time": curve_times, "survival": np.exp(-hazard_rate * curve_times)}
            )
        )
        risk_counts = np.round(
            1000 * np.exp(-hazard_rate * np.maximum(risk_times - 0.25, 0) - 0.02 * risk_times)
        )
        at_risk_tables.append(pd.DataFrame(labels | {"time": risk_times, "at_risk": risk_counts}))
    return {
        "arms": pd.DataFrame(arm_rows),
        "curves": pd.concat(curve_tables, ignore_index=True),
        "at_risk": pd.concat(at_risk_tables, ignore_index=True),
    }
