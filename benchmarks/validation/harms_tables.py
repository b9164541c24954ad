"""Check that valid tables are accepted, and that corrupted ones give a result or a DataError.

python -m benchmarks.validation.harms_tables REPLICATES
"""

import sys
from collections import Counter

import numpy as np
import pandas as pd

from metacurve import DataError, harms
from metacurve.harms.follow_up.kaplan_meier import compute_kaplan_meier, count_at_risk

CORRUPT_VALUES = [
    None,
    "",
    "NR",
    "x",
    -1,
    0,
    0.5,
    1e-300,
    999,
    1e300,
    np.inf,
    True,
    "1,234",
    "OS",
    "drug",
]


def simulate_valid_tables(rng: np.random.Generator) -> list[pd.DataFrame]:
    """Simulate the arms, curves and at-risk tables of 1 to 3 trials, with digitization noise."""
    arm_rows, curve_tables, at_risk_tables = [], [], []
    for study_index in range(rng.integers(1, 4)):
        closing_time, dropout_rate, event_probability = (
            rng.uniform(18, 60),
            rng.uniform(1e-4, 0.04),
            rng.random() ** 3,
        )
        for arm_name in ("drug", "control"):
            patient_count = int(np.exp(rng.uniform(np.log(20), np.log(800))))
            event_time = np.exp(rng.uniform(1.5, 5)) * rng.weibull(
                rng.uniform(0.7, 1.6), patient_count
            )
            censoring_time = np.minimum(
                closing_time * rng.uniform(0.4, 1, patient_count),
                rng.exponential(1 / dropout_rate, patient_count),
            )
            times, survival = compute_kaplan_meier(
                np.minimum(event_time, censoring_time), event_time < censoring_time
            )
            labels = {"study": f"Study {study_index}", "arm": arm_name}
            arm_rows.append(
                labels
                | {
                    "n": patient_count,
                    "events": rng.binomial(patient_count, event_probability),
                    "extra_follow_up": 1,
                }
            )
            noisy_times = np.append(0, times) + rng.normal(0, 0.002 * times[-1], patient_count + 1)
            noisy_survival = np.append(1, survival) + rng.normal(0, 0.003, patient_count + 1)
            curve_tables.append(
                pd.DataFrame(labels | {"time": noisy_times, "survival": noisy_survival})
            )
            risk_times = np.arange(0, closing_time, rng.choice([2, 3, 6]))[: rng.integers(3, 12)]
            risk_counts = count_at_risk(times, risk_times)
            at_risk_tables.append(
                pd.DataFrame(labels | {"time": risk_times, "at_risk": risk_counts})
            )
    return [pd.DataFrame(arm_rows), pd.concat(curve_tables), pd.concat(at_risk_tables)]


def simulate_corrupted_tables(rng: np.random.Generator) -> list[pd.DataFrame]:
    """Simulate valid tables, and apply one or two random corruptions.

    A corruption overwrites a cell or a column with one of ``CORRUPT_VALUES``, truncates a table
    (and may duplicate its last row), or deletes a column.
    """
    tables = [table.astype(object) for table in simulate_valid_tables(rng)]
    optional_columns = [
        "duration",
        "median_follow_up",
        "n_efficacy",
        "outcome",
        "treatment",
        "endpoint",
    ]
    tables[0][rng.choice(optional_columns)] = None
    for _ in range(rng.integers(1, 3)):
        table_index = rng.choice([0, 0, 1, 2])
        table, corrupt_value = (
            tables[table_index],
            CORRUPT_VALUES[rng.integers(len(CORRUPT_VALUES))],
        )
        row_index, column_index, uniform_variate = (
            rng.integers(len(table)),
            rng.integers(table.shape[1]),
            rng.random(),
        )
        if uniform_variate < 0.55:
            table.iloc[row_index, column_index] = corrupt_value
        elif uniform_variate < 0.75:
            table.iloc[:, column_index] = corrupt_value
        elif uniform_variate < 0.95:
            tables[table_index] = table.iloc[
                [*range(row_index + 1), *[row_index] * (uniform_variate < 0.8)]
            ].copy()
        else:
            tables[table_index] = table.drop(columns=table.columns[column_index])
    return tables


def classify_tables(tables: list[pd.DataFrame], *, fit: bool) -> str:
    """Return ``"rejected"`` if ``tables`` raise ``DataError``, and otherwise ``"valid"``.

    With ``fit``, also run ``harms.review``. An invalid result raises ``AssertionError``, and any
    other exception propagates.
    """
    try:
        data = harms.read(*tables, time_unit="months")
        assert all(0 < mean < np.inf for mean in data.follow_up()["mean_follow_up"])
        assert data.title in repr(data)
        if fit:
            review = harms.review(data)
            low, estimate, high = review.summary()[["low", "estimate", "high"]].to_numpy().T
            assert ((low <= estimate + 1e-9) & (estimate <= high + 1e-9)).all(), review
            assert "nan" not in " ".join(review.answer()), review
    except DataError:
        return "rejected"
    return "valid"


def count_statuses(simulate_tables, replicate_count: int, *, fit: bool) -> Counter[str]:
    """Count the results of ``classify_tables`` on ``replicate_count`` seeded sets of tables.

    ``simulate_tables(rng)`` generates each set, and ``fit`` is passed to ``classify_tables``.
    """
    rngs = map(np.random.default_rng, range(replicate_count))
    return Counter(classify_tables(simulate_tables(rng), fit=fit) for rng in rngs)


if __name__ == "__main__":
    replicate_count = int(sys.argv[1])
    print("valid, read:", count_statuses(simulate_valid_tables, replicate_count, fit=False))
    print(
        "valid, read and reviewed:",
        count_statuses(simulate_valid_tables, replicate_count // 20, fit=True),
    )
    print("corrupted, read:", count_statuses(simulate_corrupted_tables, replicate_count, fit=False))
    print(
        "corrupted, read and reviewed:",
        count_statuses(simulate_corrupted_tables, replicate_count // 20, fit=True),
    )
