"""Read the tables that have a time series for each arm: curves and numbers at risk."""

from collections.abc import Iterator

import numpy as np

from metacurve.errors import DataError, Fault
from metacurve.harms.data.reading.arm_index import ArmIndex, ArmKey, build_arm_key
from metacurve.harms.data.reading.columns import MAX_TIME, parse_counts, parse_time_units
from metacurve.harms.data.reading.sources import record_faults
from metacurve.harms.data.reading.units import MISSING_UNIT_FAULT, parse_header_unit
from metacurve.harms.follow_up.curve_repair import Curve, repair_curve
from metacurve.numerics.arrays import Bools, Floats, Ints
from metacurve.tables import Table


def read_curves(table: Table, arm_index: ArmIndex) -> dict[ArmKey, Curve]:
    """Read and repair each arm's curve in ``table``, with times in ``arm_index.time_unit``.

    An invalid curve is omitted from the result and recorded as a fault on ``table``.
    """
    table.require_columns("study", "arm", "time", "survival")
    times, survival = _parse_times(table), table.parse_numbers("survival", ignore="%")
    curves = {}
    for arm_key, row_indices, time_factor in _group_rows_by_arm(
        table, arm_index, np.isfinite(times + survival)
    ):
        try:
            curves[arm_key] = repair_curve(times[row_indices], survival[row_indices]).scale_time(
                time_factor
            )
        except DataError as error:
            _, arm_name = arm_index.names[arm_key]
            record_faults(table, row_indices[:1], *error.faults, prefix=f"Arm {arm_name!r}: ")
    return curves


def read_at_risk(table: Table, arm_index: ArmIndex) -> dict[ArmKey, tuple[Floats, Floats]]:
    """Map each arm in ``table`` to its (times, numbers at risk), sorted by time.

    Times are converted to ``arm_index.time_unit``. Rows with a blank count are skipped, and faults
    are recorded on ``table``.
    """
    table.require_columns("study", "arm", "time", "at_risk")
    times, risk_counts = _parse_times(table, minimum=0), parse_counts(table, "at_risk")
    table.add_faults(
        (times == 0) & (risk_counts == 0), "No patient is at risk at time 0.", "Correct the count."
    )
    at_risk = {}
    for arm_key, row_indices, time_factor in _group_rows_by_arm(
        table, arm_index, np.isfinite(times + risk_counts)
    ):
        row_indices = row_indices[np.argsort(times[row_indices], kind="stable")]
        is_duplicate = np.diff(times[row_indices]) == 0
        _, arm_name = arm_index.names[arm_key]
        table.add_faults(
            row_indices[1:][is_duplicate],
            f"This row is a duplicate: arm {arm_name!r} has this time on an earlier row.",
            "Keep one of them.",
        )
        table.add_faults(
            row_indices[1:][~is_duplicate & (np.diff(risk_counts[row_indices]) > 0)],
            f"The number at risk in arm {arm_name!r} increases here.",
            "It can only decrease with time: check the count, its time and its arm.",
        )
        at_risk[arm_key] = times[row_indices] * time_factor, risk_counts[row_indices]
    return at_risk


def _parse_times(table: Table, minimum: float | None = None) -> Floats:
    """Parse the ``time`` column of ``table``, recording a fault for each time below ``minimum``.

    A time whose magnitude exceeds ``MAX_TIME`` is also a fault, and is returned as NaN.
    """
    times = table.parse_numbers("time", minimum=minimum)
    is_too_large = abs(times) > MAX_TIME
    table.add_faults(is_too_large, "This time is too large.", "Give the time since randomisation.")
    return np.where(is_too_large, np.nan, times)


def _group_rows_by_arm(
    table: Table, arm_index: ArmIndex, is_valid: Bools
) -> Iterator[tuple[ArmKey, Ints, float]]:
    """Yield (arm key, row indices, time factor) for each arm in ``table``.

    Only rows where ``is_valid`` is True are included. The factor converts their times to
    ``arm_index.time_unit``. An arm is skipped if it is not in ``arm_index.names`` or has no time
    unit.
    """
    study_labels, arm_labels = table.parse_labels("study"), table.parse_labels("arm")
    row_units = parse_time_units(table, "time") if "time_unit" in table else None
    valid_row_indices = np.flatnonzero(is_valid & ~study_labels.isna() & ~arm_labels.isna())
    if not valid_row_indices.size:
        return
    arm_codes = (study_labels.codes.astype(int) * len(arm_labels.categories) + arm_labels.codes)[
        valid_row_indices
    ]
    sort_order = np.argsort(arm_codes, kind="stable")
    for row_indices in np.split(
        valid_row_indices[sort_order], np.flatnonzero(np.diff(arm_codes[sort_order])) + 1
    ):
        arm_key = build_arm_key(study_labels[row_indices[0]], arm_labels[row_indices[0]])
        if arm_key not in arm_index.names:
            if arm_key not in arm_index.unfiltered_keys:
                fault = _create_unknown_arm_fault(arm_key, arm_labels[row_indices[0]], arm_index)
                record_faults(table, row_indices[:1], fault)
            continue
        arm_units = (
            {row_units[row_index] for row_index in row_indices.tolist()} - {None}
            if row_units
            else set()
        )
        if len(arm_units) > 1:
            table.add_faults(
                row_indices[:1], "This arm's rows have several time units.", "Use one unit per arm."
            )
        unit = arm_units.pop() if arm_units else parse_header_unit(table.get_header("time"))
        if unit is None and arm_key not in arm_index.units:
            record_faults(table, row_indices[:1], MISSING_UNIT_FAULT)
        else:
            yield arm_key, row_indices, arm_index.resolve_time_factor(arm_key, unit)


def _create_unknown_arm_fault(arm_key: ArmKey, arm_name: str, arm_index: ArmIndex) -> Fault:
    valid_names = [
        repr(valid_name)
        for (study_key, _), (_, valid_name) in arm_index.names.items()
        if study_key == arm_key[0]
    ]
    problem = (
        f"Arm {arm_name!r} is not in the arms table, which has {', '.join(valid_names)}."
        if valid_names
        else f"This study, with its arm {arm_name!r}, is not in the arms table."
    )
    return Fault(problem, "Spell it the same way in every table.")
