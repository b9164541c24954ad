"""Measure the error of the estimated follow-up, in arms with individual patient data.

    python -m benchmarks.validation.follow_up PATIENTS.csv

The file has one row per patient: figure_id (the trial), arm, time, event and unit. Each arm is
reduced to the summaries that a paper reports, one source at a time, and read with ``harms.read``.
"""

import math
import sys

import numpy as np
import pandas as pd
from scipy import optimize

from metacurve import harms
from metacurve.harms.data.reading.units import get_conversion_factor
from metacurve.harms.follow_up.censoring import ExponentialCensoring
from metacurve.harms.follow_up.kaplan_meier import compute_kaplan_meier, count_at_risk
from metacurve.harms.quadrature import compute_point_masses

WEIBULL_SHAPES = (0.5, 1.0, 1.5)
EVENT_PROPORTION = 0.2
"""The proportion of each arm with the hypothetical adverse event."""


def compute_reverse_median(patients: pd.DataFrame) -> float:
    """Compute the reverse Kaplan–Meier median follow-up of ``patients``."""
    times, censoring_survival = compute_kaplan_meier(patients["time"], 1 - patients["event"])
    return times[censoring_survival <= 0.5][0]


def build_reported_tables(patients: pd.DataFrame) -> list[pd.DataFrame]:
    """Summarize the rows of ``patients`` as the arms, curves and at-risk tables of ``harms.read``.

    The numbers at risk are at 1/7, 2/7, …, 6/7 of each arm's last observed time.
    """
    arms, curves, at_risk = [], [], []
    for (study, arm), arm_patients in patients.groupby(["figure_id", "arm"]):
        labels = {"study": study, "arm": arm}
        trial_patients = patients[patients["figure_id"] == study]
        medians = {
            "observed": trial_patients["time"].median(),
            "reverse_km": compute_reverse_median(trial_patients),
        }
        arms.append(
            labels | medians | {"n": len(arm_patients), "time_unit": arm_patients["unit"].iloc[0]}
        )
        times, survival = compute_kaplan_meier(arm_patients["time"], arm_patients["event"])
        curves.append(pd.DataFrame(labels | {"time": times, "survival": survival}))
        risk_times = times[-1] * np.arange(1, 7) / 7
        counts = count_at_risk(times, risk_times)
        at_risk.append(pd.DataFrame(labels | {"time": risk_times, "at_risk": counts}))
    return [pd.DataFrame(arms).assign(events=0), pd.concat(curves), pd.concat(at_risk)]


def read_curve_datasets(patients: pd.DataFrame, time_unit: str) -> dict[str, harms.HarmsData]:
    """Read the curves of ``patients`` with each source of the censoring estimate."""
    arms, curves, at_risk = build_reported_tables(patients)
    datasets = {
        method: harms.read(arms, curves, at_risk, time_unit=time_unit, censoring=method)
        for method in ("interpolated", "constant_rate")
    }
    for median_type in ("observed", "reverse_km"):
        arms_with_median = arms.assign(
            median_follow_up=arms[median_type], median_follow_up_type=median_type
        )
        datasets[median_type] = harms.read(arms_with_median, curves, time_unit=time_unit)
    return datasets


def compute_relative_errors(patients: pd.DataFrame) -> pd.DataFrame:
    """Tabulate the relative error of the estimated mean follow-up of each arm in ``patients``.

    The result has one row per arm and one column per source of the censoring estimate.
    """
    datasets = read_curve_datasets(patients, "months")
    means_by_source = {
        source: {(arm.study, arm.name): arm.follow_up.mean() for arm in data.records}
        for source, data in datasets.items()
    }
    means_by_source["reverse_km at a constant rate"] = {
        (arm.study, arm.name): harms.FollowUp.from_curve(
            arm.curve.time,
            arm.curve.survival,
            ExponentialCensoring(math.log(2) / arm.median_follow_up),
        ).mean()
        for arm in datasets["reverse_km"].records
    }
    time_in_months = patients["time"] * patients["unit"].map(
        lambda unit: get_conversion_factor(unit, "months")
    )
    true_means = time_in_months.groupby([patients["figure_id"], patients["arm"]]).mean()
    return pd.DataFrame(means_by_source).div(true_means.rename_axis([None, None]), axis=0) - 1


def compute_event_probability(
    times: np.ndarray, masses: np.ndarray, log_rate: float, shape: float
) -> float:
    """Compute the probability of a Weibull event within follow-up of ``masses`` at ``times``."""
    return -masses @ np.expm1(-((math.exp(log_rate) * times) ** shape))


def solve_log_rate(times: np.ndarray, masses: np.ndarray, shape: float) -> float:
    """Solve for the Weibull log rate that gives ``EVENT_PROPORTION`` under this follow-up."""
    return optimize.brentq(
        lambda x: compute_event_probability(times, masses, x, shape) - EVENT_PROPORTION, -20, 10
    )


def build_summary_tables(
    arm_patients: pd.DataFrame, median_follow_up: float, shape: float
) -> dict[str, pd.DataFrame]:
    """Build a one-arm input for each source that needs no curve, with times in the arm's unit.

    The patient-years and the patient rows stop at an adverse event of Weibull ``shape``, which
    ``EVENT_PROPORTION`` of ``arm_patients`` have. The patient-years are their expected value.
    ``median_follow_up`` is the trial's reverse Kaplan–Meier median.
    """
    follow_up, patient_count = arm_patients["time"].to_numpy(), len(arm_patients)
    rate = math.exp(solve_log_rate(follow_up, np.full(patient_count, 1 / patient_count), shape))
    onset_quantiles = (-np.log1p(-(np.arange(1000) + 0.5) / 1000)) ** (1 / shape) / rate
    time_at_risk = np.minimum(follow_up[:, None], onset_quantiles).mean(axis=1).sum()
    times, survival = compute_kaplan_meier(follow_up, arm_patients["event"])
    summaries = {
        "mean_follow_up": follow_up.mean(),
        "patient_years": time_at_risk
        * get_conversion_factor(arm_patients["unit"].iloc[0], "years"),
        "median_treatment_duration": np.median(follow_up),
    }
    if survival[-1] <= 0.5:
        summaries["median_survival"] = times[survival <= 0.5][0]
    labels = {"study": "trial", "arm": "arm"}
    counts = {"n": patient_count, "events": round(EVENT_PROPORTION * patient_count)}
    tables = {
        column_name: pd.DataFrame([labels | counts | {column_name: value}])
        for column_name, value in summaries.items()
    }
    if "median_survival" in tables:
        tables["and median_follow_up"] = tables["median_survival"].assign(
            median_follow_up=median_follow_up, median_follow_up_type="reverse_km"
        )
    onsets = np.random.default_rng(patient_count).choice(onset_quantiles, patient_count)
    causes = np.select(
        [onsets < follow_up, arm_patients["event"] == 1], ["event", "competing"], "censored"
    )
    patient_rows = labels | {"time": np.minimum(onsets, follow_up), "event": causes}
    return tables | {"patient rows": pd.DataFrame(patient_rows)}


def compute_summary_errors(patients: pd.DataFrame) -> pd.DataFrame:
    """Tabulate the errors of every source, by arm of ``patients`` and shape.

    ``mean_error`` is the relative error of the mean follow-up. ``log_scale_error`` is the log of
    the factor by which the estimated follow-up must be shortened to give the true probability of
    an adverse event of that Weibull shape. Its root mean square is ``Arm.follow_up_log_sd``.
    """
    rows = []
    datasets_by_unit = {unit: read_curve_datasets(patients, unit) for unit in set(patients["unit"])}
    for (study, arm), arm_patients in patients.groupby(["figure_id", "arm"]):
        true_times = arm_patients["time"].to_numpy()
        true_masses = np.full(true_times.size, 1 / true_times.size)
        median_follow_up = compute_reverse_median(patients[patients["figure_id"] == study])
        for shape in WEIBULL_SHAPES:
            true_log_rate = solve_log_rate(true_times, true_masses, shape)
            unit = arm_patients["unit"].iloc[0]
            tables = build_summary_tables(arm_patients, median_follow_up, shape)
            records = {
                source: harms.read(table, time_unit=unit).records[0]
                for source, table in tables.items()
            } | {
                f"curve, {source}": data.record(study, arm)
                for source, data in datasets_by_unit[unit].items()
            }
            for source, record in records.items():
                log_rate = solve_log_rate(*compute_point_masses(record.follow_up), shape)
                mean_error = record.follow_up.mean() / true_times.mean() - 1
                log_scale_error = true_log_rate - log_rate
                rows.append(
                    (source, study, arm, mean_error, log_scale_error, record.follow_up_log_sd)
                )
    columns = ["source", "study", "arm", "mean_error", "log_scale_error", "follow_up_log_sd"]
    return pd.DataFrame(rows, columns=columns)


def summarize_errors(errors: pd.DataFrame) -> pd.Series:
    """Summarize the rows of :func:`compute_summary_errors` for one source."""
    arm_errors = errors.groupby(["study", "arm"])["log_scale_error"].mean()
    return pd.Series(
        {
            "arms": len(arm_errors),
            "mean %": 100 * errors["mean_error"].mean(),
            "mean absolute %": 100 * errors["mean_error"].abs().mean(),
            "max absolute %": 100 * errors["mean_error"].abs().max(),
            "RMS log scale": math.sqrt((errors["log_scale_error"] ** 2).mean()),
            "SD within trial": math.sqrt(arm_errors.groupby("study").var().mean()),
            "follow_up_log_sd": errors["follow_up_log_sd"].mean(),
        }
    )


if __name__ == "__main__":
    all_patients = pd.read_csv(sys.argv[1])
    percent_errors = 100 * compute_relative_errors(all_patients)
    statistics = {
        "mean": percent_errors.mean(),
        "mean absolute": percent_errors.abs().mean(),
        "max absolute": percent_errors.abs().max(),
    }
    print(f"Error in mean follow-up (%), {len(percent_errors)} arms")
    print(pd.DataFrame(statistics).round(1))
    print("\nError of the log time scale")
    errors_by_source = compute_summary_errors(all_patients).groupby("source", sort=False)
    print(errors_by_source.apply(summarize_errors).round(3).to_string())
