"""Notes on the assumptions and possible bias of an arm's estimated follow-up."""

from collections.abc import Iterator
from dataclasses import replace

from metacurve.formatting import format_list
from metacurve.harms.follow_up.arm import (
    AT_RISK,
    DURATION,
    MEAN,
    MEDIAN_SOURCES,
    OBSERVED_MEDIAN,
    PATIENT_ROWS,
    PERSON_TIME,
    REVERSE_MEDIAN,
    WITH_MEDIAN_SUFFIX,
    Arm,
)
from metacurve.harms.follow_up.censoring import LinearCensoring
from metacurve.harms.follow_up.curve_repair import TIME_TOLERANCE, Curve
from metacurve.harms.follow_up.distribution import FollowUp
from metacurve.harms.options import CensoringMethod
from metacurve.notes import Note, Severity

_CURVE_SOURCES = frozenset({AT_RISK, OBSERVED_MEDIAN, REVERSE_MEDIAN})


def diagnose_follow_up(arm: Arm, method: CensoringMethod, *, six_months: float) -> Iterator[Note]:
    """Yield the notes on the estimated follow-up of ``arm``.

    Parameters
    ----------
    arm : Arm
        An arm from ``estimate_trial_follow_up``. Its ``follow_up`` may be None.
    method : {"interpolated", "constant_rate"}
        The estimator of its censoring.
    six_months : float
        Six months in the arm's time unit. A longer extra follow-up suggests a wrong unit.

    Yields
    ------
    Note
        The subject is the trial for a note on the protocol or on a curve repair, and the arm for
        any other note.
    """
    if arm.source == DURATION and (
        arm.extra_follow_up or arm.median_follow_up or arm.risk_times.size
    ):
        yield Note(
            "duration_takes_precedence",
            Severity.INFO,
            "The duration is taken as every patient's whole follow-up, so no extra follow-up, "
            "median or number at risk was used.",
            (arm.study,),
        )
    for note in _diagnose_summaries(arm):
        yield replace(note, subjects=(arm.study,))
    if arm.curve is None:
        return
    if arm.follow_up is not None and arm.source in _CURVE_SOURCES:
        for note in _diagnose_protocol(arm, arm.curve, arm.follow_up, six_months):
            yield replace(note, subjects=(arm.study,))
        for note in _diagnose_curve(arm, arm.curve, arm.follow_up, method):
            yield replace(note, subjects=(arm.label,))
    for repair in arm.curve.repairs:
        note_text = f"In digitised curves, {repair.text[0].lower()}{repair.text[1:]}"
        yield Note(repair.code, repair.severity, note_text, (arm.study,))


def _is_approximated(arm: Arm) -> bool:
    """Test whether the follow-up of ``arm`` comes from a mean time or a median survival."""
    return arm.follow_up_log_sd > 0 and arm.source not in _CURVE_SOURCES


def _diagnose_summaries(arm: Arm) -> Iterator[Note]:
    """Yield the notes on the sources of follow-up of ``arm`` other than a curve and a duration."""
    if _is_approximated(arm):
        yield Note(
            "follow_up_approximated",
            Severity.INFO,
            f"Follow-up was approximated from the {arm.source}, which is a weaker source than a "
            "curve with numbers at risk.",
        )
    if _is_approximated(arm) and arm.median_column == "median_os" and not arm.has_mean_time:
        yield Note(
            "followed_until_death",
            Severity.WARNING,
            "Adverse events were assumed to be recorded until death, which understates the risks "
            "if recording stopped with treatment, so give a median treatment duration if possible.",
        )
    if arm.source == PERSON_TIME and arm.person_time_events:
        yield Note(
            "person_time_stops_at_event",
            Severity.INFO,
            "Patient-years were assumed to stop at each patient's first event, so if they cover "
            "the whole follow-up, divide them by n and give that mean instead.",
        )
    is_summary_source = arm.source in (PERSON_TIME, MEAN, PATIENT_ROWS) and not arm.duration
    if is_summary_source and arm.follow_up and arm.follow_up.times.size == 1:
        yield Note(
            "competing_event_unknown",
            Severity.INFO,
            "No competing event is described, so the cumulative incidence equals the net risk, "
            "and overstates the proportion with the event if many patients die or progress first.",
        )
    if unused_fields := _list_unused_fields(arm):
        yield Note(
            "follow_up_value_unused",
            Severity.INFO,
            f"The reported {format_list(unused_fields).replace('_', ' ')} did not inform "
            "follow-up, because another source takes precedence or a curve is needed.",
        )


def _list_unused_fields(arm: Arm) -> list[str]:
    """List the columns that ``arm`` reports and that did not enter its follow-up.

    It omits the precedence of numbers at risk over a median follow-up, and that of a duration.
    """
    is_approximated = _is_approximated(arm)
    has_curve_or_duration = arm.source == DURATION or arm.source in _CURVE_SOURCES
    has_competing_event = is_approximated and not arm.duration and (arm.curve or arm.median_column)
    is_unused_by_column = {
        "patient_years": arm.person_time and arm.source != PERSON_TIME,
        "mean_follow_up": arm.mean_follow_up and arm.source != MEAN,
        "median_follow_up": (
            arm.median_follow_up
            and not (has_curve_or_duration or arm.source.endswith(WITH_MEDIAN_SUFFIX))
        ),
        "extra_follow_up": (
            arm.extra_follow_up
            and arm.follow_up
            and not (has_curve_or_duration or has_competing_event)
        ),
        **{
            name: getattr(arm, name) and not (is_approximated and name == arm.median_column)
            for name in MEDIAN_SOURCES
        },
    }
    return [column_name for column_name, is_unused in is_unused_by_column.items() if is_unused]


def _diagnose_protocol(
    arm: Arm, curve: Curve, follow_up: FollowUp, six_months: float
) -> Iterator[Note]:
    if arm.source != AT_RISK:
        yield Note(
            "censoring_from_median",
            Severity.INFO,
            f"Censoring was estimated from the {arm.source} follow-up, which is a weaker source "
            "than numbers at risk.",
        )
    if arm.source == REVERSE_MEDIAN and arm.median_follow_up_type is None:
        yield Note(
            "reverse_median_assumed",
            Severity.INFO,
            "The median follow-up was read as a reverse Kaplan–Meier median, since the curve there "
            "is too low for an observed one.",
        )
    is_median_too_long = (
        arm.source == REVERSE_MEDIAN and (arm.median_follow_up or 0) > 2 * curve.end
    )
    is_median_too_short = (
        arm.source != AT_RISK and follow_up.censoring.compute_survival(0.9 * curve.end) < 0.01
    )
    if is_median_too_long or is_median_too_short:
        yield Note(
            "implausible_median_follow_up",
            Severity.WARNING,
            "The median follow-up is far from what the curve's length suggests, so check that both "
            "use the same time unit.",
        )
    if arm.source == AT_RISK and arm.reported_efficacy_size is None:
        yield Note(
            "efficacy_size_assumed",
            Severity.INFO,
            "The curve was assumed to start with n patients, so if it does not, give the "
            "efficacy population's size or the number at risk at time 0.",
        )
    if (arm.extra_follow_up or 0) > six_months:
        yield Note(
            "long_extra_follow_up",
            Severity.WARNING,
            "The extra follow-up is over six months, so check that it is in the arm's time unit, "
            "or add its unit to the column's header, as in (days).",
        )


def _diagnose_curve(
    arm: Arm, curve: Curve, follow_up: FollowUp, method: CensoringMethod
) -> Iterator[Note]:
    if any(
        abs(patient_count / arm.size - 1) > 0.2
        for patient_count in (arm.n, arm.n_efficacy or arm.size)
    ):
        yield Note(
            "population_size_mismatch",
            Severity.WARNING,
            "The number of patients in the curve differs by over 20% from the arm's stated size, "
            "so check that the curve describes the safety population.",
        )
    if curve.compute_step_area_excess() > 0.1:
        yield Note(
            "sparse_curve",
            Severity.WARNING,
            "The curve has few points and was read as a step function, which overstates follow-up "
            "by over 10% unless each point is the lower corner of a step.",
        )
    if arm.source != AT_RISK:
        return
    last_risk_time, last_risk_count = arm.risk_times[-1], arm.risk_counts[-1]
    uses_marks = method == "interpolated" and curve.exact_at_risk.size > 0
    if uses_marks:
        text = "Censoring was taken from the figure's censoring marks."
        yield Note("censoring_from_marks", Severity.INFO, text)
    elif method == "constant_rate" and isinstance(follow_up.censoring, LinearCensoring):
        yield Note(
            "censoring_interpolated",
            Severity.INFO,
            "A constant censoring rate does not fit the numbers at risk, so censoring is "
            "interpolated between them.",
        )
    is_extrapolated = follow_up.mean(until=last_risk_time) < 0.8 * follow_up.mean()
    if is_extrapolated and not uses_marks:
        yield Note(
            "censoring_extrapolated",
            Severity.WARNING,
            "Over a fifth of the follow-up lies after the last number at risk, where censoring is "
            "extrapolated and often underestimated, so add any later numbers.",
        )
    if last_risk_time > (1 - TIME_TOLERANCE) * follow_up.end and last_risk_count > 0.1 * arm.size:
        yield Note(
            "follow_up_truncated",
            Severity.WARNING,
            "Over a tenth of the patients are still at risk where the figure ends, and their "
            "follow-up was assumed to stop there, which overstates the risks if it continued.",
        )
