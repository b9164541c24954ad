"""Take the curves and their censoring marks from the paths of a vector file."""

from dataclasses import replace

import numpy as np

from metacurve.harms.digitization.page import Box, Stroke
from metacurve.harms.digitization.panel import Panel
from metacurve.harms.digitization.traces import SOLID_DASH_LENGTH, LineStyle, Trace, compute_chroma
from metacurve.numerics.arrays import Floats

# Tolerances are in pixels, of which there are at least four to a point.
JOIN_TOLERANCE = 0.3
MIN_STEP_FRACTION = 0.25


def find_vector_traces(panel: Panel, start_value: float) -> list[Trace]:
    """Return the step lines of ``panel`` that start at time 0 and ``start_value``, 1 or 0."""
    origin = np.array([panel.x.convert_to_pixel(0), panel.y.convert_to_pixel(start_value)])
    size = panel.text_size
    lines: list[Stroke] = []
    # The tick at the origin would be joined to a curve that has the same pen.
    strokes = [
        stroke
        for stroke in panel.page.strokes
        if stroke.width and stroke.box.left > origin[0] - 0.3 * size
    ]
    for stroke in _join_strokes(strokes):
        points = _clip_points(stroke.points, stroke.clip)
        if len(points) < 2 or (abs(points[0] - origin) > 0.3 * size).any():
            continue
        stroke = replace(stroke, points=points)
        if _is_step_line(stroke, panel) and not any(_is_duplicate(stroke, line) for line in lines):
            lines.append(stroke)
    traces = []
    for line in lines:
        absorption = 255 - np.array(line.color)
        is_dashed = any(line.dashes[1::2] or line.dashes)
        style = LineStyle(
            complex(compute_chroma(absorption)),
            float(np.linalg.norm(absorption)) * line.width,
            (line.dashes[0] + line.width / 2) / size if is_dashed else SOLID_DASH_LENGTH,
        )
        points = np.column_stack([np.maximum.accumulate(line.points[:, 0]), line.points[:, 1]])
        traces.append(Trace(points, style))
    return traces


def _join_strokes(strokes: list[Stroke]) -> list[Stroke]:
    """Orient ``strokes`` rightwards, and join each to the previous one if it continues it."""
    chains: list[tuple[Stroke, list[Floats]]] = []
    for stroke in strokes:
        points = stroke.points
        if points[-1, 0] < points[0, 0] - JOIN_TOLERANCE:
            points = points[::-1]
        if chains and _get_pen(chains[-1][0]) == _get_pen(stroke):
            pieces = chains[-1][1]
            if abs(points[0] - pieces[-1][-1]).max() < JOIN_TOLERANCE:
                pieces.append(points)
                continue
        chains.append((stroke, [points]))
    return [replace(stroke, points=np.concatenate(pieces)) for stroke, pieces in chains]


def _get_pen(stroke: Stroke) -> tuple[object, ...]:
    return stroke.color, stroke.width, stroke.dashes


def _clip_points(points: Floats, clip: Box) -> Floats:
    """Truncate the polyline ``points`` where it first leaves ``clip``."""
    lower, upper = np.reshape(clip.expand(JOIN_TOLERANCE), (2, 2))
    is_inside = ((points >= lower) & (points <= upper)).all(1)
    if is_inside.all() or not is_inside[0]:
        return points if is_inside[0] else points[:0]
    index = is_inside.argmin()
    return np.vstack([points[:index], np.clip(points[index], clip[:2], clip[2:])])


def _is_step_line(stroke: Stroke, panel: Panel) -> bool:
    """Test whether ``stroke`` is a staircase, rather than an axis, a grid line or a smooth fit."""
    steps = np.diff(stroke.points, axis=0)
    if stroke.box.width < panel.text_size or steps[:, 0].min() < -JOIN_TOLERANCE:
        return False
    if stroke.box.height < JOIN_TOLERANCE:
        # An arm with no events is a horizontal line. A grid line is gray, and has two vertices.
        is_longer_than_mark = stroke.box.width > 3 * panel.text_size
        return is_longer_than_mark and (len(stroke.points) > 3 or np.ptp(stroke.color) > 80)
    steps = steps[abs(steps).max(1) > 1e-3]
    is_frame = len(steps) <= 2 and stroke.box.height > 0.9 * panel.y.axis.length
    return bool((abs(steps).min(1) < 0.02).mean() >= MIN_STEP_FRACTION) and not is_frame


def _is_duplicate(stroke: Stroke, other: Stroke) -> bool:
    return _get_pen(stroke) == _get_pen(other) and np.array_equal(stroke.points, other.points)


def add_censoring_marks(panel: Panel, traces: list[Trace]) -> list[Trace]:
    """Return ``traces`` with the small shapes and symbols of ``panel`` that lie on each of them."""
    size = panel.text_size
    shapes = [(box, None) for box in panel.page.symbols] + [
        (stroke.box, complex(compute_chroma(255 - np.array(stroke.color))))
        for stroke in panel.page.strokes
        if 0.1 * size < stroke.box.height < 2 * size and stroke.box.width < 2 * size
    ]
    marks: list[list[float]] = [[] for _ in traces]
    for box, chroma in shapes:
        offsets = [
            _compute_mark_offset(trace, box)
            if chroma is None
            or trace.style.compute_color_distance(chroma) < 0.3
            or abs(chroma) < 0.01
            else np.inf
            for trace in traces
        ]
        if min(offsets) < (0.3 * box.height if chroma is None else JOIN_TOLERANCE):
            marks[np.argmin(offsets)].append(box.center_x)
    return [replace(trace, marks=np.sort(x)) for trace, x in zip(traces, marks, strict=True)]


def _compute_mark_offset(trace: Trace, box: Box) -> float:
    """Compute the vertical distance from ``trace`` to the center or bottom of the mark ``box``."""
    x = box.center_x
    if not trace.points[0, 0] - JOIN_TOLERANCE <= x <= trace.points[-1, 0] + JOIN_TOLERANCE:
        return np.inf
    low, high = np.sort(trace.evaluate([x - JOIN_TOLERANCE, x + JOIN_TOLERANCE]))
    # A vertical piece of the curve has both of its ends on the curve.
    if low - JOIN_TOLERANCE < box.top and box.bottom < high + JOIN_TOLERANCE and not box.width:
        return np.inf
    return min(max(low - y, y - high, 0) for y in (box.center_y, box.bottom))
