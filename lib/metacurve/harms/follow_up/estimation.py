"""Estimate each arm's follow-up distribution from the data that its trial reports."""

import math
from dataclasses import replace

from metacurve.errors import DataError, Fault
from metacurve.harms.follow_up import validation
from metacurve.harms.follow_up.approximation import approximate_follow_up
from metacurve.harms.follow_up.arm import (
    AT_RISK,
    DURATION,
    NO_SOURCE,
    OBSERVED_MEDIAN,
    REVERSE_MEDIAN,
    Arm,
)
from metacurve.harms.follow_up.censoring import (
    MIN_SURVIVAL_AT_OBSERVED_MEDIAN,
    Censoring,
    ExponentialCensoring,
    build_reverse_median_censoring,
    fit_censoring_rate,
    interpolate_censoring,
    smooth_censoring,
)
from metacurve.harms.follow_up.curve_repair import TIME_TOLERANCE, Curve
from metacurve.harms.follow_up.distribution import FollowUp
from metacurve.harms.follow_up.patient_rows import MIN_GROUP_SIZE
from metacurve.harms.options import CensoringMethod
from metacurve.notes import Note, Severity

# A larger residual in a proportion at risk shows that administrative censoring dominates.
MAX_CONSTANT_RATE_RESIDUAL = 0.12
MEDIAN_CENSORING_LOG_SDS = frozendict({OBSERVED_MEDIAN: 0.065, REVERSE_MEDIAN: 0.046})
"""The root-mean-square error in the log time scale, from ``benchmarks.validation.follow_up``."""


def estimate_trial_follow_up(
    arms: list[Arm], method: CensoringMethod | None
) -> tuple[list[Arm], list[Note]]:
    """Estimate the follow-up distribution of every arm of one trial.

    Parameters
    ----------
    arms : list of Arm
        The arms of the trial, with their reported data.
    method : {"interpolated", "constant_rate", None}
        The estimator of censoring from numbers at risk. None selects each arm's default.

    Returns
    -------
    arms : list of Arm
        Copies with ``follow_up`` and ``source`` set, except for the excluded arms.
    notes : list of Note
        The exclusions, and a warning if two curves are identical.

    Raises
    ------
    DataError
        If the data of any arm are inconsistent. It has a fault for each such arm.
    """
    estimated_arms = []
    faults: list[Fault] = []
    for arm in arms:
        try:
            arm_method = arm.resolve_censoring_method(method)
            estimated_arms.append(_estimate_arm_follow_up(arm, arms, arm_method))
        except DataError as error:
            faults += error.faults
    if faults:
        raise DataError(*faults)

    incomplete_arms = [arm for arm in estimated_arms if arm.follow_up is None]
    complete_arm_count = len(arms) - len(incomplete_arms)
    # A single arm would enter one treatment's estimate with no counterpart in the other's.
    is_trial_excluded = bool(incomplete_arms) and complete_arm_count < 2
    notes = [
        _create_exclusion_note(
            arm,
            arm.study if is_trial_excluded else arm.label,
            affects_all_arms=not complete_arm_count,
        )
        for arm in incomplete_arms
    ]
    if _has_identical_curves(arms):
        note_text = "Two arms have identical curves, which hides any difference in their follow-up."
        notes.append(Note("identical_curves", Severity.WARNING, note_text, (arms[0].study,)))
    if is_trial_excluded:
        return [replace(arm, follow_up=None, source=NO_SOURCE) for arm in arms], notes
    return estimated_arms, notes


def _estimate_arm_follow_up(arm: Arm, trial_arms: list[Arm], method: CensoringMethod) -> Arm:
    """Return a copy of ``arm`` with ``follow_up`` and ``source`` set, or ``arm`` if not estimable.

    A follow-up from patient rows is retained. With a curve, censoring is estimated from the numbers
    at risk by ``method``, or otherwise from the median follow-up and the curves of ``trial_arms``,
    which are all the trial's arms. Failing those, ``arm.duration`` or an approximation is used.
    """
    if arm.follow_up is not None:
        return arm
    curve = arm.curve
    if curve is None:
        if arm.duration is None or arm.has_mean_time:
            return approximate_follow_up(arm)
        return replace(arm, follow_up=FollowUp.fixed(arm.duration), source=DURATION)
    validation.require_consistent_protocol(arm, curve)
    if (arm.risk_times > 0).any():
        censoring, source = _estimate_censoring_from_at_risk(arm, curve, method), AT_RISK
    elif arm.median_follow_up is not None:
        censoring, source = _estimate_censoring_from_median(arm, arm.median_follow_up, trial_arms)
        validation.require_uncensored_at_end(arm, curve, censoring)
    else:
        return approximate_follow_up(arm)
    follow_up = FollowUp.from_curve(
        curve.time,
        curve.survival,
        censoring,
        extra=arm.extra_follow_up or 0.0,
        end=float(arm.risk_times[arm.risk_counts > 0].max(initial=0.0)),
    )
    log_sd = MEDIAN_CENSORING_LOG_SDS.get(source, 0.0)
    return replace(arm, follow_up=follow_up, source=source, follow_up_log_sd=log_sd)


def _estimate_censoring_from_at_risk(arm: Arm, curve: Curve, method: CensoringMethod) -> Censoring:
    """Estimate censoring from the numbers at risk of ``arm``, given its efficacy ``curve``.

    The ``method`` "interpolated" joins ``curve.exact_at_risk`` if that is known, and otherwise
    smooths the printed numbers. "constant_rate" fits exponential censoring to the printed numbers,
    but joins them linearly if a residual exceeds both ``MAX_CONSTANT_RATE_RESIDUAL`` and three
    times the maximum standard error of a proportion at risk.
    """
    validation.require_at_risk_below_curve(arm, curve)
    risk_times, proportion_at_risk = arm.risk_times, arm.risk_counts / arm.size
    survival = curve.evaluate_before(risk_times)
    censoring_rate = float(fit_censoring_rate(risk_times, survival, proportion_at_risk))
    validation.require_matching_time_scales(arm, curve, censoring_rate)
    uses_marks = method == "interpolated" and curve.exact_at_risk.size > 0
    times, counts = curve.exact_at_risk.T if uses_marks else (risk_times, arm.risk_counts)
    linear_censoring = interpolate_censoring(
        times, curve.evaluate_before(times), counts / arm.size, end=curve.end, rate=censoring_rate
    )
    if method == "interpolated":
        return linear_censoring if uses_marks else smooth_censoring(linear_censoring)
    exponential_censoring = ExponentialCensoring(censoring_rate)
    max_residual = abs(
        proportion_at_risk - survival * exponential_censoring.compute_survival(risk_times)
    ).max()
    # The standard error of a proportion is at most 0.5 / √size.
    if max_residual <= max(MAX_CONSTANT_RATE_RESIDUAL, 3 * 0.5 / math.sqrt(arm.size)):
        return exponential_censoring
    return linear_censoring


def _estimate_censoring_from_median(
    arm: Arm, median: float, trial_arms: list[Arm]
) -> tuple[Censoring, str]:
    """Estimate the censoring distribution of ``arm`` from its ``median`` follow-up.

    The curves of the ``trial_arms`` that report the same ``median`` are pooled. Return
    (distribution, value for ``Arm.source``).
    """
    size_curve_pairs = [
        (other_arm.size, other_arm.curve)
        for other_arm in trial_arms
        if other_arm.curve and other_arm.median_follow_up == median
    ]
    pooled_survival = sum(
        efficacy_size * float(curve.evaluate_at(median))
        for efficacy_size, curve in size_curve_pairs
    )
    pooled_survival /= sum(efficacy_size for efficacy_size, _ in size_curve_pairs)
    end_time = max(curve.end for _, curve in size_curve_pairs)
    can_be_observed = pooled_survival >= MIN_SURVIVAL_AT_OBSERVED_MEDIAN

    if arm.median_follow_up_type == "observed":
        if not can_be_observed or median > end_time * (1 + TIME_TOLERANCE):
            raise arm.create_error(
                f"half the patients cannot have been followed for {median:g}: the curve is at "
                f"{pooled_survival:.2f} by then, and ends at {end_time:.3g}.",
                "Check the time unit, or set median_follow_up_type to reverse_km.",
            )
        censoring_rate = math.log(max(2 * pooled_survival, 1)) / median
        return ExponentialCensoring(censoring_rate), OBSERVED_MEDIAN
    if arm.median_follow_up_type is None and can_be_observed:
        raise arm.create_error(
            f"the type of the median follow-up of {median:g} is ambiguous.",
            "Set median_follow_up_type to observed (the median time to event or censoring) or to "
            "reverse_km (the median time to censoring, which most trials report).",
        )
    return build_reverse_median_censoring(median, end_time), REVERSE_MEDIAN


def _has_identical_curves(arms: list[Arm]) -> bool:
    serialized_curves = [
        arm.curve.time.tobytes() + arm.curve.survival.tobytes() for arm in arms if arm.curve
    ]
    return len(set(serialized_curves)) < len(serialized_curves)


def _create_exclusion_note(arm: Arm, subject: str, *, affects_all_arms: bool) -> Note:
    missing_data_text = (
        "neither a curve nor a fixed duration"
        if arm.curve is None
        else "neither numbers at risk nor a median follow-up"
    )
    if arm.has_patient_rows:
        missing_data_text = f"the times of fewer than {MIN_GROUP_SIZE} patients"
    scope_text = "" if affects_all_arms else " for one or more arms"
    note_text = (
        f"Follow-up is unknown, with {missing_data_text} given{scope_text}, so only analyses that "
        "ignore follow-up include the counts of these trials or arms."
    )
    return Note("follow_up_unknown", Severity.WARNING, note_text, (subject,))
