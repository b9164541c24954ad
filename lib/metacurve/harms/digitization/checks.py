"""Convert traces to survival curves, and reject readings that are not self-consistent."""

import re
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from metacurve.formatting import format_count
from metacurve.harms.digitization.ink import MIN_STRENGTH
from metacurve.harms.digitization.page import MANUAL_REMEDY, Box, create_error
from metacurve.harms.digitization.panel import Panel
from metacurve.harms.digitization.risk_table import RiskRow
from metacurve.harms.digitization.traces import Trace
from metacurve.harms.follow_up.curve_repair import Curve

MAX_CURVE_COUNT = 4
# The RMSE of survival that following the wrong line through a crossing may cause.
MAX_EXCHANGE_ERROR = 0.015
# The errors of position, relative to the text size.
POSITION_TOLERANCE = 0.3
END_TOLERANCE = 1.2
_UNSUITABLE_TITLE_PATTERN = re.compile(
    r"(?i)hazard|sensitivity|\b(ratio|log|mean|number|per 1[\d,]+)\b"
)


@dataclass(frozen=True)
class Tolerance:
    """The errors in ``time`` and ``survival`` of a point, and in the time of a curve's ``end``."""

    time: float
    survival: float
    end: float


def compute_tolerance(panel: Panel) -> Tolerance:
    time_size, survival_size = abs(np.array([panel.x.slope, panel.y.slope])) * panel.text_size
    return Tolerance(
        POSITION_TOLERANCE * time_size,
        POSITION_TOLERANCE * survival_size,
        END_TOLERANCE * time_size,
    )


def build_curve(panel: Panel, trace: Trace, start_value: float, is_exact: bool) -> Curve:
    """Convert ``trace``, which starts at ``start_value``, to a step function of survival.

    ``is_exact`` states whether the trace is a vector path rather than a row of pixels.
    """
    tolerance = compute_tolerance(panel)
    time = panel.x.convert_to_value(trace.points[:, 0])
    values = panel.y.convert_to_value(trace.points[:, 1])
    survival = values if start_value else 1 - values
    if (survival - np.minimum.accumulate(survival)).max() > tolerance.survival / 3:
        problem = "A line both rises and falls, so it is not a Kaplan–Meier curve."
        raise create_error(problem, "Use a Kaplan–Meier figure.")
    if trace.points[-1, 0] > panel.plot_area.right - POSITION_TOLERANCE * panel.text_size:
        raise create_error(
            f"A curve continues far beyond the last evenly spaced tick, at {panel.x.values[-1]:g}."
        )
    if panel.y.is_broken and values.min() < 1.2 * panel.y.values[0] - 0.2 * panel.y.values[1]:
        raise create_error(
            "A curve crosses a break in the y axis, whose ticks are not evenly spaced."
        )
    if is_exact:
        time, survival = time - time[0], survival + 1 - survival[0]
    else:
        # A small final drop is the last censoring mark, unless it reaches 0.
        is_final = time > time[-1] - tolerance.time
        final_drop = survival[is_final][0] - survival[-1]
        if final_drop < min(3 * tolerance.survival, survival[-1]):
            survival = np.where(is_final, survival[is_final][0], survival)
    time, survival = np.maximum(time, 0), np.minimum.accumulate(np.clip(survival, 0, 1))
    is_last = np.append(np.diff(time) > 1e-6 * time[-1], True) & (time > 0)
    step_time, step_survival = np.append(0, time[is_last]), np.append(1, survival[is_last])
    is_step = np.diff(step_survival, prepend=np.inf) < -1e-7
    is_step[-1] = True
    # With both corners of each step, linear interpolation gives the step function too.
    corners = np.column_stack(
        [step_time[is_step].repeat(2)[1:], step_survival[is_step].repeat(2)[:-1]]
    )
    corners = corners[np.append(True, np.diff(corners, axis=0).any(1))]
    return Curve(corners[:, 0], corners[:, 1], time, survival, ())


def require_probability_axis(panel: Panel, title: str, start_value: float) -> None:
    """Reject the y axis of ``panel`` if its ``title`` is unsuitable, or its unit is ambiguous.

    Curves with a ``start_value`` of 1 settle the unit.
    """
    if _UNSUITABLE_TITLE_PATTERN.search(title):
        raise create_error(
            f"The y axis, {title!r}, is not a probability of survival or of an event.",
            "Check that this is a Kaplan–Meier figure.",
        )
    scale = panel.y
    names_percent = scale.has_percent_sign or bool(re.search(r"(?i)%|per ?cent", title))
    # Single digits may be proportions whose decimal points are illegible.
    is_large_percentage = scale.is_percent and scale.values[-1] >= 0.1
    is_unit_certain = scale.is_given or names_percent == scale.is_percent or is_large_percentage
    if not (start_value or is_unit_certain):
        raise create_error(
            "The y axis is not clearly a proportion or a percentage.",
            "If it is either, give its first and last numbers as proportions with y_ticks=.",
            "y_ticks",
        )


def require_inset_match(outer: Panel, curves: list[Curve], start_value: float) -> None:
    """Require a line in the chart ``outer`` under each of the ``curves`` of its inset."""
    for curve in curves:
        times = np.linspace(0, curve.end, 40)
        values = curve.evaluate_at(times) if start_value else 1 - curve.evaluate_at(times)
        points = zip(outer.x.convert_to_pixel(times), outer.y.convert_to_pixel(values), strict=True)
        boxes = [Box(x, y, x, y).expand(POSITION_TOLERANCE * outer.text_size) for x, y in points]
        if np.mean([np.ptp(outer.page.darkness[box.slices]) > MIN_STRENGTH for box in boxes]) < 0.9:
            raise create_error(
                "The inset does not show the curves of the chart that contains it.",
                "To read that chart, give the first and last number on its y axis with y_ticks=.",
                "y_ticks",
            )


def remove_confidence_limits(traces: list[Trace], arm_count: int | None) -> list[Trace]:
    """Remove the dashed confidence limits from ``traces``.

    ``arm_count`` is the number of arms in the legend or the table, or None if there is neither.
    """
    solid = [trace for trace in traces if trace.style.is_solid]
    dashed = [trace for trace in traces if not trace.style.is_solid]
    if len(traces) == arm_count or len(solid) != (arm_count or len(solid)):
        return traces
    is_bracketed = [
        any(_are_limits(trace, *pair) for pair in combinations(dashed, 2)) for trace in solid
    ]
    return solid if solid and all(is_bracketed) and len(dashed) == 2 * len(solid) else traces


def _are_limits(trace: Trace, first: Trace, second: Trace) -> bool:
    """Test whether ``first`` and ``second`` look alike and lie on opposite sides of ``trace``."""
    x = np.linspace(trace.points[0, 0], min(line.points[-1, 0] for line in (trace, first, second)))
    above, below = (line.evaluate(x) - trace.evaluate(x) for line in (first, second))
    return bool(
        first.style.compute_mismatch(second.style) < 2
        and trace.style.compute_color_distance(first.style.chroma) < 1
        and (above * below < 0).mean() > 0.7
        and 0.4 < abs(above).mean() / abs(below).mean() < 2.5
    )


def require_curve_count(traces: list[Trace], arm_count: int | None, has_table: bool) -> None:
    """Require 1 to ``MAX_CURVE_COUNT`` ``traces``, and ``arm_count`` if it is known.

    That count is from the numbers at risk if ``has_table`` is true, and otherwise from the legend.
    """
    if not traces:
        raise create_error(
            "No curve falls from 100%, or rises from 0, at time 0.",
            "Check that this is a Kaplan–Meier figure.",
        )
    count_text = format_count(len(traces), "curve")
    if len(traces) > MAX_CURVE_COUNT:
        raise create_error(f"The figure has {count_text}. The limit is {MAX_CURVE_COUNT}.")
    if arm_count not in (None, len(traces)):
        problem = f"{count_text} could be separated, but the "
        if not has_table:
            raise create_error(f"{problem}legend has {arm_count} entries.")
        raise create_error(
            f"{problem}numbers at risk have {format_count(arm_count or 0, 'row')}.",
            f"{MANUAL_REMEDY} If the rows are not one for each curve, give at_risk=False.",
            "at_risk",
        )


def require_separable(panel: Panel, traces: list[Trace]) -> None:
    """Reject two raster ``traces`` that meet after diverging, if they could be exchanged there."""
    for first, second in combinations(traces, 2):
        are_dashed = not (first.style.is_solid or second.style.is_solid)
        is_same_color = first.style.compute_color_distance(second.style.chroma) < 0.6
        if not is_same_color or not (
            are_dashed or first.style.compute_mismatch(second.style) < 1.5
        ):
            continue
        x = np.arange(first.points[0, 0], max(first.points[-1, 0], second.points[-1, 0]))
        distances = abs(first.evaluate(x) - second.evaluate(x))
        is_contact = distances < 0.4 * panel.text_size
        is_contact &= x < min(first.points[-1, 0], second.points[-1, 0])
        # An exchange at a contact corrupts the part before it or the part after it.
        squared_errors = np.cumsum((distances * panel.y.slope) ** 2) / x.size
        exchange_errors = np.minimum(squared_errors, squared_errors[-1] - squared_errors) ** 0.5
        if exchange_errors[is_contact].max(initial=0) > MAX_EXCHANGE_ERROR:
            raise create_error("Two curves of similar color and line style touch or cross.")


def find_contradiction(
    row: RiskRow, curve: Curve, curves: list[Curve], tolerance: Tolerance
) -> str | None:
    """Describe the first number of ``row`` that is impossible under ``curve``, or return None.

    The flat end of ``curve`` may be hidden by another of the figure's ``curves``.
    """
    latest_end = max(
        other.time[other.survival > curve.survival[-1] - tolerance.survival].max()
        for other in curves
        if abs(other.evaluate_at(curve.end + tolerance.time) - curve.survival[-1])
        < tolerance.survival
    )
    is_legible = np.isfinite(row.counts)
    times, counts = row.times[is_legible], row.counts[is_legible]
    highest = curve.evaluate_before(times - tolerance.time) + tolerance.survival
    lowest = np.where(times > 0, curve.evaluate_at(times + tolerance.time) - tolerance.survival, 1)
    for index, (time, count) in enumerate(zip(times, counts, strict=True)):
        # Censoring only removes patients, so the risk set shrinks at least as fast as survival.
        ratios = highest[index] / np.maximum(lowest[:index], highest[index])
        max_count = (counts[:index] * ratios).min(initial=np.inf)
        if count > max_count + 0.5:
            return f"{count:g} are at risk at time {time:g}, where at most {max_count:.0f} can be"
        is_beyond_end = count and time > latest_end + tolerance.end
        if is_beyond_end or (not count and time < curve.end - tolerance.end):
            return f"{count:g} are at risk at time {time:g}, but the curve ends at {curve.end:.3g}"
    return None
