"""Column names of the arms, curves and at-risk tables, and parsers for their values."""

from collections.abc import Mapping

import numpy as np

from metacurve.harms.data.reading.units import UNIT_BY_ALIAS, parse_header_unit
from metacurve.harms.follow_up.arm import MEDIAN_SOURCES
from metacurve.harms.follow_up.curves import AT_RISK_ALIASES, SURVIVAL_ALIASES, TIME_ALIASES
from metacurve.numerics.arrays import Floats
from metacurve.tables import STUDY_ALIASES, Table, normalize_name

MAX_PATIENT_COUNT = 10**9
# No realistic time is outside this range, in any unit from days to years.
MIN_TIME, MAX_TIME = 1e-6, 1e6

# The range, confidence interval or SD that a paper prints after a median or a mean.
_INTERVAL_PATTERN = (
    r"(?i)\s*([(\[]([-–—\d\s.,·;:%+]|to|ci|iqr|range|sd|n[er])*[)\]]|±\s*[\d.,]+)\s*$"
)
_ARM_ALIASES = ("group", "arm_name", "study_arm", "treatment_arm", "treatment_group")
_TIME_UNIT_ALIASES = ("unit", "units", "time_units")
ARMS_COLUMNS = {
    "study": (*STUDY_ALIASES, "study_or_subgroup", "slab"),
    "arm": _ARM_ALIASES,
    "n": ("n_safety", "total", "patients", "participants", "sample_size", "ni"),
    "events": (
        *("event", "n_events", "adverse_events", "cases", "xi", "r"),
        *("n/N", "events/n", "events/total"),
    ),
    "treatment": ("trt", "treat", "intervention"),
    "outcome": ("adverse_event",),
    "endpoint": ("efficacy_endpoint",),
    "time_unit": _TIME_UNIT_ALIASES,
    "n_efficacy": ("n_itt", "n_randomised", "n_randomized"),
    "extra_follow_up": (),
    "median_follow_up": ("median_fu", "mft"),
    "median_follow_up_type": ("median_type",),
    "duration": ("study_duration", "trial_duration"),
    "patient_years": (
        *(
            f"{prefix}{subject}_{unit}{suffix}"
            for subject in ("patient", "person")
            for unit in ("years", "months", "weeks", "days")
            for prefix, suffix in (("", ""), ("total_", ""), ("", "_at_risk"))
        ),
        *("py", "pys", "pyrs", "pyears", "pye", "pyar", "pt_years", "pt_yrs", "patient_yrs"),
        *("person_yrs", "subject_years", "participant_years", "exposure_patient_years"),
        *("patient_years_of_exposure", "patient_years_of_follow_up", "person_years_of_follow_up"),
    ),
    "mean_follow_up": (
        *("mean_fu", "average_follow_up", "follow_up_mean", "mean_follow_up_time"),
        *("mean_duration_of_follow_up", "mean_exposure", "mean_duration_of_exposure"),
        *("mean_treatment_duration", "mean_duration_of_treatment"),
    ),
    "median_treatment_duration": (
        *("median_duration_of_treatment", "median_time_on_treatment", "median_dot"),
        *("median_duration_of_therapy", "median_exposure", "median_duration_of_exposure"),
    ),
    "median_pfs": ("mpfs", "pfs_median", "median_progression_free_survival"),
    "median_survival": ("median_survival_time", "survival_median"),
    "median_os": ("os_median", "median_overall_survival"),
    "median_onset": (
        *("median_time_to_onset", "median_onset_time", "onset_median"),
        *("median_time_to_first_onset", "time_to_onset_median"),
    ),
    "reporting_threshold": (
        *("report_threshold", "reporting_cutoff", "frequency_threshold", "reporting_limit"),
        *("reporting_threshold_percent", "reporting_threshold_pct"),
    ),
    "curve_file": (),
    "curve_name": (),
}
TIME_COLUMNS = (
    *("extra_follow_up", "median_follow_up", "duration", "mean_follow_up"),
    *MEDIAN_SOURCES,
)
"""The columns of the arms table that have one time per arm, each named as a field of ``Arm``."""
PATIENTS_COLUMNS = {
    **{name: ARMS_COLUMNS[name] for name in ("study", "arm", "treatment", "outcome", "time_unit")},
    "time": ("time_to_event", "event_time", "tte", "aval", "days", "weeks", "months", "years"),
    "event": ("events", "status", "cause", "event_indicator"),
    "patient": ("patient_id", "subject", "subject_id", "subjid", "usubjid", "participant_id"),
}
_SERIES_COLUMNS = {
    "study": STUDY_ALIASES,
    "arm": (*_ARM_ALIASES, "treatment", "trt", "treat", "intervention"),
    "time": TIME_ALIASES,
    "time_unit": _TIME_UNIT_ALIASES,
}
CURVES_COLUMNS = _SERIES_COLUMNS | {"survival": SURVIVAL_ALIASES}
AT_RISK_COLUMNS = _SERIES_COLUMNS | {"at_risk": AT_RISK_ALIASES, "censoring_method": ()}


def parse_strings(table: Table, column_name: str) -> list[str | None]:
    """Return the label in each row of ``column_name``, or None if the cell is blank or absent."""
    if column_name not in table:
        return [None] * len(table)
    labels = table.parse_labels(column_name, required=False)
    label_by_code = [*labels.categories, None]
    return [label_by_code[code] for code in labels.codes.tolist()]


def parse_choices(
    table: Table, column_name: str, choice_by_alias: Mapping[str, str]
) -> list[str | None]:
    """Map each label in ``column_name`` through ``choice_by_alias``, with None for a blank.

    An unknown label also gives None, and is recorded as a fault on ``table``.
    """
    labels = parse_strings(table, column_name)
    choice_by_label = {
        label: choice_by_alias.get(normalize_name(label))
        for label in set(labels)
        if label is not None
    }
    table.add_faults(
        np.array([label is not None and choice_by_label[label] is None for label in labels], bool),
        lambda row_index: f"{column_name} cannot be {labels[row_index]!r}.",
        f"Choose from {', '.join(dict.fromkeys(choice_by_alias.values()))}.",
    )
    return [None if label is None else choice_by_label[label] for label in labels]


def parse_time_units(table: Table, *time_columns: str) -> list[str | None]:
    """Return each row's canonical ``time_unit`` in ``table``, or None if it is blank.

    Record a fault for each row whose unit differs from the unit in the header of one of
    ``time_columns``, unless the row is blank in that column.
    """
    row_units = parse_choices(table, "time_unit", UNIT_BY_ALIAS)
    for column_name in (
        column_name for column_name in time_columns if column_name in table and "time_unit" in table
    ):
        if header_unit := parse_header_unit(table.get_header(column_name)):
            is_conflicting = np.array([unit not in (None, header_unit) for unit in row_units])
            table.add_faults(
                is_conflicting & ~table.get_column(column_name).find_blank_rows(),
                f"time_unit disagrees with the header {table.get_header(column_name)!r}.",
                "Remove the unit from the header, or correct time_unit.",
            )
    return row_units


def parse_counts(table: Table, column_name: str, *, minimum: int = 0) -> Floats:
    """Parse ``column_name`` as integers ≥ ``minimum``, with NaN for a blank or absent column."""
    if column_name not in table:
        return np.full(len(table), np.nan)
    return round_counts(
        table, column_name, table.parse_numbers(column_name, required=False, minimum=minimum)
    )


def round_counts(table: Table, column_name: str, counts: Floats) -> Floats:
    """Round ``counts``, which has one value per row of the column ``column_name``.

    Record a fault on ``table`` for each value that is fractional or above ``MAX_PATIENT_COUNT``.
    """
    table.add_faults(
        (abs(counts - counts.round()) > 1e-6) | (counts > MAX_PATIENT_COUNT),
        lambda row_index: f"{table.get_header(column_name)} is {counts[row_index]:g}.",
        "Give a whole number of patients, not a percentage or a rate.",
    )
    return counts.round()


def parse_durations(table: Table, column_name: str, *, allow_zero: bool = False) -> Floats:
    """Parse ``column_name`` as durations, with NaN for a blank cell or an absent column.

    Record a fault for a value that is negative, above ``MAX_TIME`` or, unless ``allow_zero``, below
    ``MIN_TIME``. An interval after a median or a mean, as in ``6.9 (5.8–8.1)``, is ignored.
    """
    if column_name not in table:
        return np.full(len(table), np.nan)
    ignored_pattern = _INTERVAL_PATTERN if column_name.startswith(("median", "mean")) else None
    durations = table.parse_numbers(column_name, required=False, minimum=0, ignore=ignored_pattern)
    is_too_short = (durations >= 0) & (durations < MIN_TIME) & (not allow_zero)
    table.add_faults(
        is_too_short | (durations > MAX_TIME),
        lambda row_index: f"{table.get_header(column_name)} is {durations[row_index]:g}.",
        "Give a length of time, or leave the cell empty if it is not known.",
    )
    return durations
