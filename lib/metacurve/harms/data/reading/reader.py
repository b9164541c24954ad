"""Combine the arms, curves, numbers at risk and patient rows into a validated dataset."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from metacurve.errors import DataError, Fault
from metacurve.harms.data.dataset import HarmsData
from metacurve.harms.data.reading.arms import ParsedArms, read_arms
from metacurve.harms.data.reading.columns import parse_strings
from metacurve.harms.data.reading.follow_up_columns import create_unused_columns_note
from metacurve.harms.data.reading.records import build_arm_index, build_records
from metacurve.harms.data.reading.sources import (
    FileOptions,
    open_tables,
)
from metacurve.harms.data.reading.units import (
    get_conversion_factor,
    parse_unit_option,
)
from metacurve.harms.follow_up.arm import Arm
from metacurve.harms.follow_up.diagnostics import diagnose_follow_up
from metacurve.harms.follow_up.estimation import estimate_trial_follow_up
from metacurve.harms.follow_up.validation import check_median_onset
from metacurve.harms.options import CensoringMethod
from metacurve.notes import Note, merge_notes
from metacurve.numerics.arrays import set_read_only
from metacurve.tables import HiddenRows, Source, Table
from metacurve.validation import validate_options


@validate_options
def read(
    arms: Source,
    curves: Source | None = None,
    at_risk: Source | None = None,
    *,
    patients: Source | None = None,
    time_unit: str | None = None,
    outcome: str | None = None,
    columns: Mapping[str, str] | None = None,
    where: Mapping[str, Any] | None = None,
    encoding: str | None = None,
    hidden_rows: HiddenRows | None = None,
    censoring: CensoringMethod | None = None,
) -> HarmsData:
    """Read and validate adverse-event counts, and estimate each arm's follow-up.

    An arm's follow-up is estimated from its patient rows, from its efficacy curve with numbers at
    risk or a median follow-up, or from a fixed ``duration``. It is approximated from patient-years,
    a mean follow-up or a median survival. A trial with none of these is excluded, with a note, from
    the models that need follow-up, but is included where counts alone are pooled.

    Parameters
    ----------
    arms : path-like or pandas.DataFrame
        The columns ``study``, ``arm``, ``n`` and ``events``, and optionally ``treatment``,
        ``outcome``, ``endpoint``, ``time_unit``, ``n_efficacy``, ``extra_follow_up``,
        ``median_follow_up``, ``median_follow_up_type``, ``duration``, ``patient_years``,
        ``mean_follow_up``, ``median_survival`` (or ``median_pfs``, ``median_os`` or
        ``median_treatment_duration``), ``median_onset``, ``reporting_threshold``, ``curve_file``
        and ``curve_name``. An ``events`` cell may be a bound, such as ``<16`` or ``<5%``. Other
        columns become candidate covariates. A workbook may contain every table, in sheets named
        arms, curves, at_risk and patients. The arms of a trial may also share a row, under headers
        such as ``event.e``, ``n.e``, ``event.c`` and ``n.c``.
    curves : path-like or pandas.DataFrame, optional
        The digitised curves: ``study``, ``arm``, ``time`` and ``survival``.
    at_risk : path-like or pandas.DataFrame, optional
        The numbers at risk: ``study``, ``arm``, ``time`` and ``at_risk``, or a wide table with
        one column for each time.
    patients : path-like or pandas.DataFrame, optional
        A row for each patient of further trials: ``study``, ``arm``, ``time`` and ``event``, which
        is 1 for the adverse event, 0 for censoring and 2 for a competing event. ``arms`` may also
        consist of such rows, or include them.
    time_unit : {"days", "weeks", "months", "years"}, optional
        The unit of the results, and of every row without a ``time_unit``. No unit is assumed, so
        this option or that column is required unless the data are counts alone.
    outcome : str, optional
        The default outcome of a fit, if the file has several.
    columns : mapping, optional
        The file's header for each standard column name, such as ``{"events": "strokes"}``.
    where : mapping, optional
        A filter on the rows of the arms and the patients, such as ``{"tumour": "lung"}``.
    encoding : str, optional
        The encoding of every text file, such as ``"cp1251"``. By default it is detected.
    hidden_rows : {"include", "exclude"}, optional
        Whether to read a workbook's hidden rows. By default they are an error.
    censoring : {"interpolated", "constant_rate"}, optional
        The estimator of censoring from numbers at risk. ``"interpolated"`` is a monotone cubic
        through their ratios to the curve, or uses a vector figure's censoring marks. It is the
        default for a figure, and for an ``at_risk`` table from :func:`digitize_figure`. Otherwise
        the default is the source paper's least-squares rate, unless that fits badly.

    Returns
    -------
    HarmsData

    Raises
    ------
    DataError
        If the input is invalid. It lists every fault, with its file, row, study and remedy.
    """
    requested_unit = parse_unit_option(time_unit)
    file_options = FileOptions(encoding=encoding, hidden_rows=hidden_rows)
    tables = open_tables(arms, curves, at_risk, patients, columns, where, file_options)
    parsed_arms = read_arms(tables.arms)
    arm_index = build_arm_index(tables, parsed_arms, requested_unit)
    records, parsed_arms = build_records(tables, parsed_arms, arm_index, file_options)
    censoring = censoring or _find_censoring_method(at_risk, tables.at_risk)
    records, trial_notes = _estimate_follow_up(records, censoring)
    _require_plausible_onsets(records, parsed_arms)
    data = HarmsData(
        time_unit=arm_index.time_unit,
        outcomes=parsed_arms.outcomes,
        outcome=parsed_arms.outcomes[0] if len(parsed_arms.outcomes) == 1 else None,
        provenance=tables.arms.provenance,
        records=set_read_only(tuple(records)),
        _labels=parsed_arms.labels,
        _patient_counts=parsed_arms.patient_counts,
        _event_counts=parsed_arms.event_counts,
        _max_event_counts=parsed_arms.max_event_counts,
        _median_onsets=parsed_arms.median_onsets,
        _person_times=parsed_arms.person_times,
        _common_notes=merge_notes(
            *(note for table in tables.list_tables() for note in table.notes),
            *parsed_arms.notes,
            *trial_notes,
            create_unused_columns_note(
                (tables.arms, *tables.patients),
                lacks_follow_up=not all(arm.follow_up for arm in records),
            ),
            *_diagnose_arms(records, censoring, arm_index.time_unit),
            *arm_index.conversion_notes,
        ),
    )
    return data if outcome is None else replace(data, outcome=data.chosen_outcome(outcome))


def _find_censoring_method(source: Source | None, table: Table | None) -> CensoringMethod | None:
    """Find the method that the at-risk ``table`` from ``source`` names, as a digitized one does.

    A data frame names it in ``attrs``, and a file in a column.
    """
    methods = [] if table is None else parse_strings(table, "censoring_method")
    methods.append(getattr(source, "attrs", {}).get("censoring_method"))
    return "interpolated" if "interpolated" in methods else None


def _require_plausible_onsets(records: list[Arm], parsed_arms: ParsedArms) -> None:
    """Raise one ``DataError`` for the median onsets in ``parsed_arms`` that ``records`` exclude."""
    onsets = parsed_arms.median_onsets
    errors = (
        check_median_onset(records[row], onsets[row, column], parsed_arms.event_counts[row, column])
        for row, column in np.argwhere(~np.isnan(onsets))
    )
    if faults := [fault for error in errors if error for fault in error.faults]:
        raise DataError(*faults)


def _diagnose_arms(
    records: list[Arm], method: CensoringMethod | None, time_unit: str
) -> list[Note]:
    if not time_unit:
        return []
    six_months = get_conversion_factor("years", time_unit) / 2
    return [
        note
        for arm in records
        for note in diagnose_follow_up(
            arm, arm.resolve_censoring_method(method), six_months=six_months
        )
    ]


def _estimate_follow_up(
    records: list[Arm], method: CensoringMethod | None
) -> tuple[list[Arm], list[Note]]:
    """Estimate the follow-up of ``records`` trial by trial, and return (updated records, notes).

    Raise one ``DataError`` that contains the faults of all trials.
    """
    estimated_records, notes = [], []
    faults: list[Fault] = []
    for _, trial_records in groupby(records, lambda record: record.study):
        try:
            trial_arms, trial_notes = estimate_trial_follow_up(list(trial_records), method)
        except DataError as error:
            faults += error.faults
        else:
            estimated_records += trial_arms
            notes += trial_notes
    if faults:
        raise DataError(*faults)
    return estimated_records, notes
