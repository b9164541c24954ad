"""A synthetic review of bevacizumab, simulated from patients and reduced to published summaries.

It has the dimensions of a published meta-analysis (Zuo et al. 2014): 17 trials of 12,917 patients,
12 with efficacy curves, and a rare outcome. Every trial's values are simulated.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from metacurve.harms.follow_up.kaplan_meier import compute_kaplan_meier, count_at_risk
from metacurve.numerics.arrays import Bools, Floats

# With this seed the rare counts resemble the published ones: 2/247 against 1/233 in the first
# trial, no event in most control arms, and a Mantel–Haenszel risk ratio near 3.3.
SEED = 284
DROP_OUT_RATE = 0.005
AT_RISK_INTERVAL = 6


@dataclass(frozen=True)
class AdverseEvent:
    """An adverse event with cumulative hazard (rate·t)^shape under control, t in months."""

    rate: float
    shape: float
    hazard_ratio: float

    def compute_rate(self, treatment: str) -> float:
        """Compute the Weibull rate under ``treatment``."""
        return self.rate * (1 if treatment == "control" else self.hazard_ratio ** (1 / self.shape))

    def compute_risk(self, treatment: str, time: float) -> float:
        """Compute the true net risk under ``treatment`` at ``time``, in months."""
        return -math.expm1(-((self.compute_rate(treatment) * time) ** self.shape))


@dataclass(frozen=True)
class Trial:
    """The design of one trial.

    ``sizes`` and the ``medians`` of the efficacy endpoint list the control arm first. Accrual is
    uniform, so administrative censoring occurs ``censoring_range[0]`` to ``censoring_range[1]``
    months after randomization. ``doses`` are in mg/kg per week.

    ``follow_up_source`` is the follow-up information that the trial reports. Adverse events are
    recorded until ``extra_follow_up`` months after the efficacy event, or until censoring.
    """

    tumour: str
    sizes: tuple[int, ...]
    medians: tuple[float, ...]
    doses: tuple[float, ...]
    censoring_range: tuple[float, float]
    follow_up_source: Literal["at_risk", "reverse_km", "observed", "curve only", "no curve"]
    endpoint: str = "PFS"
    extra_follow_up: float = 1.0


ADVERSE_EVENTS = {
    "cerebrovascular": AdverseEvent(rate=0.00025, shape=1.0, hazard_ratio=2.6),
    "hypertension": AdverseEvent(rate=0.0015, shape=0.7, hazard_ratio=3.5),
}
TRIALS = (
    Trial("ovarian", (233, 247), (8.4, 12.4), (5,), (14, 40), "at_risk"),
    Trial("colorectal", (397, 393), (15.6, 20.0), (2.5,), (16, 40), "at_risk", "OS", 0),
    Trial("breast", (231, 252, 247), (8.2, 9.0, 10.1), (2.5, 5), (12, 32), "at_risk"),
    Trial("renal", (304, 337), (5.4, 10.2), (5,), (10, 26), "at_risk"),
    Trial("lung", (327, 330, 329), (6.1, 6.7, 6.5), (2.5, 5), (7, 22), "at_risk"),
    Trial("ovarian", (753, 764), (17.0, 19.0), (2.5,), (18, 44), "at_risk"),
    Trial("lung", (440, 427), (10.3, 12.3), (5,), (12, 42), "reverse_km", "OS", 0),
    Trial("colorectal", (35, 33), (5.2, 9.0), (2.5,), (9, 22), "at_risk"),
    Trial("breast", (346, 365), (5.9, 11.8), (5,), (16, 46), "reverse_km"),
    Trial("colorectal", (104, 100), (4.0, 6.0), (2.5,), (6, 20), "observed"),
    Trial("lung", (32, 34), (4.2, 7.4), (5,), (10, 24), "curve only"),
    Trial("colorectal", (675, 694), (8.0, 9.4), (2.5,), (12, 30), "at_risk"),
    Trial("colorectal", (285, 287), (4.7, 7.3), (5,), (14, 36), "no curve"),
    Trial("breast", (215, 229), (4.2, 6.0), (5,), (8, 22), "no curve"),
    Trial("renal", (347, 362), (5.2, 8.5), (5,), (14, 38), "no curve"),
    Trial("ovarian", (601, 608), (10.3, 14.1), (5,), (8, 36), "no curve"),
    Trial("breast", (763, 791), (6.5, 8.8), (5,), (8, 28), "no curve"),
)


@dataclass(frozen=True)
class _Patients:
    """One arm's efficacy times and event indicators, and its adverse-event follow-up times."""

    study: str
    arm: str
    treatment: str
    dose: float
    time: Floats
    event: Bools
    follow_up: Floats


def simulate_review(seed: int = SEED) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """Simulate the example review with the random ``seed``.

    Return a dict of the tables ``arms``, ``curves`` and ``at_risk``, and a dict of the true values:
    each arm's mean follow-up and each outcome's parameters.
    """
    rng = np.random.default_rng(seed)
    rows_by_table: dict[str, list[dict[str, Any]]] = {"arms": [], "curves": [], "at_risk": []}
    mean_follow_up: dict[str, dict[str, float]] = {}
    for trial_number, trial in enumerate(TRIALS, 1):
        study = f"Study {trial_number:02}"
        arms = [_simulate_patients(rng, study, trial, arm) for arm in range(len(trial.sizes))]
        mean_follow_up[study] = {arm.arm: round(float(arm.follow_up.mean()), 3) for arm in arms}
        for arm in arms:
            rows_by_table["arms"] += _build_arm_rows(
                rng, trial, arm, _compute_median_follow_up(trial, arms)
            )
            rows_by_table["curves"] += (
                _build_curve_rows(arm) if trial.follow_up_source != "no curve" else []
            )
            rows_by_table["at_risk"] += (
                _build_at_risk_rows(arm) if trial.follow_up_source == "at_risk" else []
            )
    truth = {"seed": seed, "time_unit": "months", "mean_follow_up": mean_follow_up}
    tables = {
        table_name: pd.DataFrame(table_rows) for table_name, table_rows in rows_by_table.items()
    }
    return tables, truth | {
        "outcomes": {
            outcome: _build_truth(adverse_event)
            for outcome, adverse_event in ADVERSE_EVENTS.items()
        }
    }


def simulate_digitization(curve: pd.DataFrame, seed: int = SEED) -> pd.DataFrame:
    """Simulate a digitizer export of ``curve``, with one outlier and noise drawn with ``seed``.

    ``curve`` has the columns ``time`` and ``survival``. The result has the time in ``x`` and the
    survival percentage in ``y``.
    """
    rng = np.random.default_rng(seed)
    corners = np.repeat(curve["time"].to_numpy(), 2)[1:], np.repeat(curve["survival"], 2)[:-1] * 100
    cumulative_length = np.append(
        0, np.hypot(np.diff(corners[0]) * 2, np.diff(corners[1])).cumsum()
    )
    arc_lengths = np.linspace(0, cumulative_length[-1], 160)
    time = np.interp(arc_lengths, cumulative_length, corners[0]) + rng.normal(
        -0.05, 0.12, arc_lengths.size
    )
    survival_percent = np.interp(arc_lengths, cumulative_length, corners[1]) + rng.normal(
        0, 0.45, arc_lengths.size
    )
    outlier = 0.6 * time.max(), 80.0
    return pd.DataFrame(
        {"x": np.append(time, outlier[0]), "y": np.append(survival_percent, outlier[1])}
    ).round(4)


def _simulate_patients(
    rng: np.random.Generator, study: str, trial: Trial, arm_index: int
) -> _Patients:
    patient_count = trial.sizes[arm_index]
    efficacy_times = trial.medians[arm_index] * (
        rng.exponential(size=patient_count) / math.log(2)
    ) ** (1 / 1.3)
    censoring_times = np.minimum(
        rng.uniform(*trial.censoring_range, patient_count),
        rng.exponential(1 / DROP_OUT_RATE, patient_count),
    )
    treatment, dose = ("bevacizumab", trial.doses[arm_index - 1]) if arm_index else ("control", 0)
    return _Patients(
        study=study,
        arm=f"{treatment} {dose:g}" if arm_index and len(trial.doses) > 1 else treatment,
        treatment=treatment,
        dose=dose,
        time=np.minimum(efficacy_times, censoring_times),
        event=efficacy_times <= censoring_times,
        follow_up=np.minimum(efficacy_times + trial.extra_follow_up, censoring_times),
    )


def _compute_median_follow_up(trial: Trial, arms: list[_Patients]) -> float:
    time = np.concatenate([arm.time for arm in arms])
    if trial.follow_up_source == "observed":
        return round(float(np.median(time)), 1)
    if trial.follow_up_source == "reverse_km":
        times, censoring_survival = compute_kaplan_meier(
            time, ~np.concatenate([arm.event for arm in arms])
        )
        return round(float(times[np.argmax(censoring_survival <= 0.5)]), 1)
    return math.nan


def _build_arm_rows(
    rng: np.random.Generator, trial: Trial, arm: _Patients, median_follow_up: float
) -> list[dict[str, Any]]:
    rows = []
    for outcome, adverse_event in ADVERSE_EVENTS.items():
        onset_times = rng.weibull(adverse_event.shape, arm.time.size) / adverse_event.compute_rate(
            arm.treatment
        )
        row = {
            "study": arm.study,
            "arm": arm.arm,
            "treatment": arm.treatment,
            "outcome": outcome,
            "n": arm.time.size,
            "events": int((onset_times <= arm.follow_up).sum()),
            "endpoint": trial.endpoint,
            "extra_follow_up": trial.extra_follow_up or None,
            "median_follow_up": median_follow_up,
            "median_follow_up_type": None
            if math.isnan(median_follow_up)
            else trial.follow_up_source,
            "time_unit": "months",
            "tumour": trial.tumour,
            "dose": arm.dose,
        }
        rows.append(row)
    return rows


def _build_curve_rows(arm: _Patients) -> list[dict[str, Any]]:
    """Build rows for the first point, last point and steps of the Kaplan–Meier curve of ``arm``.

    Times are rounded to 0.1 month, and each step has the survival probability after it.
    """
    times, survival = compute_kaplan_meier(np.maximum(arm.time.round(1), 0.1), arm.event)
    steps = pd.Series(survival.round(4), times).groupby(level=0).last()
    points = steps[(steps != steps.shift(fill_value=1)) | (steps.index == times[-1])]
    arm_labels = {"study": arm.study, "arm": arm.arm}
    return [
        arm_labels | {"time": time, "survival": survival_probability}
        for time, survival_probability in [(0.0, 1.0), *points.items()]
    ]


def _build_at_risk_rows(arm: _Patients) -> list[dict[str, Any]]:
    times = np.arange(0, int(arm.time.max()) + 1, AT_RISK_INTERVAL)
    counts = count_at_risk(arm.time, times)
    arm_labels = {"study": arm.study, "arm": arm.arm}
    return [
        arm_labels | {"time": time, "at_risk": at_risk_count}
        for time, at_risk_count in zip(times, counts, strict=True)
    ]


def _build_truth(adverse_event: AdverseEvent) -> dict[str, Any]:
    treatments = ("bevacizumab", "control")
    return {
        "distribution": "exponential" if adverse_event.shape == 1 else "weibull",
        "copula": "independence",
        "shape": adverse_event.shape,
        "hazard_ratio": adverse_event.hazard_ratio,
        "rate": {treatment: adverse_event.compute_rate(treatment) for treatment in treatments},
        "risk_at_12_months": {
            treatment: adverse_event.compute_risk(treatment, 12) for treatment in treatments
        },
    }
