"""Find pairs of axes from their geometry: evenly spaced labels, each beside a tick or grid line."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from metacurve.harms.digitization.page import Box, Page, Word
from metacurve.numerics.arrays import Floats

MIN_TICK_COUNT = 3
MIN_TICK_CONTRAST = 14
# Lengths are relative to the height of the labels.
MAX_TICK_DISTANCE = 2.2
MAX_LABEL_WIDTH = 5.5
MIN_AXIS_LENGTH = 7


@dataclass(frozen=True, eq=False)
class Axis:
    """Tick ``labels`` and the pixel ``positions`` of their ticks, rightwards or upwards."""

    labels: list[Word]
    positions: Floats

    @property
    def box(self) -> Box:
        return Box.enclose(label.box for label in self.labels)

    @cached_property
    def text_size(self) -> float:
        return float(np.median([label.size for label in self.labels]))

    @property
    def length(self) -> float:
        return float(np.ptp(self.positions))

    @property
    def interval(self) -> float:
        return self.length / (len(self.labels) - 1)


type AxisPair = tuple[Axis, Axis]
"""An x axis and its y axis."""


def find_axis_pairs(page: Page, words: list[Word]) -> list[AxisPair]:
    """Return each pair of axes among ``words``, by rows and then from left to right."""
    labels = [
        word for word in words if max(word.box.width, word.box.height) < MAX_LABEL_WIDTH * word.size
    ]
    labels = [label for label in labels if label.text is None or any(map(str.isdigit, label.text))]
    horizontal = [label for label in labels if not label.is_rotated]
    rotated = [label for label in labels if label.is_rotated]
    y_axes = [*_find_axes(page, horizontal, True), *_find_axes(page, rotated, True)]
    # The x labels of adjacent panels can be evenly spaced across the gap between the panels.
    dividers = [axis for axis in y_axes if any(_is_beside(axis, other) for other in y_axes)]
    x_axes = _find_axes(page, horizontal, is_vertical=False, dividers=dividers)
    pairs: dict[Axis, Axis] = {}
    for y_axis in y_axes:
        candidates = [x_axis for x_axis in x_axes if _share_corner(x_axis, y_axis)]
        if candidates:
            x_axis = min(candidates, key=lambda axis: axis.box.top)
            # The same labels may be found both upright and rotated, with different sizes.
            pairs[x_axis] = min(
                (pairs.get(x_axis, y_axis), y_axis),
                key=lambda axis: (-len(axis.labels), abs(axis.text_size - x_axis.text_size)),
            )
    row_bottoms = np.array([x_axis.box.top for x_axis in pairs])
    return sorted(
        pairs.items(),
        key=lambda pair: ((row_bottoms < pair[1].box.center_y).sum(), pair[0].box.left),
    )


def measure_skew(x_axis: Axis) -> float:
    """Measure the clockwise rotation of the labels of ``x_axis`` in degrees, or 0 if slight."""
    tops = [label.box.top for label in x_axis.labels]
    slope, intercept = np.polyfit(x_axis.positions, tops, 1)
    # Digits differ slightly in height, and their edges are rounded to pixels.
    tolerance = 1 + 0.05 * x_axis.text_size
    is_straight = np.median(abs(intercept + slope * x_axis.positions - tops)) < tolerance / 2
    return math.degrees(slope) if is_straight and abs(slope) * x_axis.length > tolerance else 0.0


def is_inset(inner: AxisPair, outer: AxisPair) -> bool:
    """Test whether the x axis of ``inner`` is within the plot area of ``outer``."""
    x_axis, y_axis = outer
    plot_area = Box(x_axis.box.left, y_axis.box.top, x_axis.box.right, y_axis.positions[0])
    return inner is not outer and plot_area.contains(inner[0].box)


def _is_beside(y_axis: Axis, left_axis: Axis) -> bool:
    """Test whether ``y_axis`` is to the right of ``left_axis``, and starts at the same height."""
    size = y_axis.text_size
    is_level = abs(y_axis.positions[0] - left_axis.positions[0]) < size
    return bool(is_level and y_axis.box.left - left_axis.box.right > MIN_AXIS_LENGTH * size)


def _share_corner(x_axis: Axis, y_axis: Axis) -> bool:
    size = x_axis.text_size
    horizontal_gap = x_axis.positions[0] - y_axis.box.right
    vertical_gap = x_axis.box.top - y_axis.positions[0]
    return bool(
        0 < horizontal_gap < 0.12 * x_axis.length + 3 * size
        and 0 < vertical_gap < y_axis.interval + 3 * size
        and 0.7 < y_axis.text_size / size < 1.4
    )


def _find_axes(
    page: Page, labels: list[Word], is_vertical: bool, dividers: Sequence[Axis] = ()
) -> list[Axis]:
    """Find the axes among ``labels``, in a frame where each tick is to the right of its label.

    A horizontal axis does not continue under any of the y axes ``dividers``.
    """
    darkness = page.darkness if is_vertical else page.darkness[::-1].T
    sizes = np.array([label.size for label in labels])
    edges = np.array(
        [label.box.right if is_vertical else page.image.height - label.box.top for label in labels]
    )
    centers = np.array(
        [label.box.center_y if is_vertical else label.box.center_x for label in labels]
    )

    @cache
    def locate_tick(index: int) -> float:
        return _locate_tick(darkness, edges[index], centers[index], sizes[index])

    runs = set()
    for edge, size in set(zip(edges.round(), sizes.round(), strict=True)):
        (indices,) = np.nonzero((abs(edges - edge) < 0.5 * size) & (abs(sizes / size - 1) < 0.3))
        indices = indices[np.argsort(centers[indices])]
        boundaries = [
            axis.box.right
            for axis in dividers
            if 0 < page.image.height - edge - axis.positions[0] < axis.interval + 3 * size
        ]
        sections = np.split(indices, np.searchsorted(centers[indices], sorted(boundaries)))
        for run in (part[run] for part in sections for run in _find_even_runs(centers[part], size)):
            has_tick = np.isfinite([locate_tick(index) for index in run])
            if has_tick.mean() >= 0.7 and has_tick.sum() >= MIN_TICK_COUNT:
                first, last = np.flatnonzero(has_tick)[[0, -1]]
                runs.add(frozenset(run[first : last + 1].tolist()))
    axes = []
    for members in sorted((run for run in runs if not any(run < other for other in runs)), key=min):
        ordered = sorted(members, key=centers.__getitem__, reverse=is_vertical)
        ticks = np.array([locate_tick(index) for index in ordered])
        positions = _fit_positions(
            _snap_ticks(page, ticks, edges[ordered], sizes[ordered], is_vertical)
        )
        axis = Axis([labels[index] for index in ordered], positions)
        is_regular = abs(positions - ticks) < max(1.3, 0.1 * axis.text_size)
        if is_regular.mean() >= 0.7 and axis.length > MIN_AXIS_LENGTH * axis.text_size:
            axes.append(axis)
    return axes


def _find_even_runs(centers: Floats, size: float) -> list[slice]:
    """Return the maximal runs of evenly spaced ``centers``, for labels of height ``size``."""
    gaps = np.diff(centers)
    breaks = [0, *(np.flatnonzero(abs(np.diff(gaps)) > 0.45 * size + 1) + 1), gaps.size]
    return [
        slice(start, stop + 1)
        for start, stop in zip(breaks, breaks[1:], strict=False)
        if stop - start >= MIN_TICK_COUNT - 1 and gaps[start] > 1.15 * size
    ]


def _locate_tick(darkness: np.ndarray, edge: float, center: float, size: float) -> float:
    """Return the row of the first horizontal line after column ``edge`` near row ``center``.

    Return NaN if there is none within ``MAX_TICK_DISTANCE`` × ``size``.
    """
    radius = 0.65 * size + 1
    rows, columns = Box(
        edge + 1, center - radius, edge + MAX_TICK_DISTANCE * size, center + radius
    ).slices
    window = darkness[rows, columns].astype(float)
    third = len(window) // 3
    if not third or window.shape[1] < 2:
        return np.nan
    # The axis line crosses the whole window or one side of it, so it is part of the baseline.
    ridge = window - np.maximum(window[:third].min(0), window[-third:].min(0))
    peaks = ridge[third - 1 - third // 4 : len(window) - third + 1 + third // 4].max(0)
    (starts,) = np.nonzero(
        np.minimum(peaks[:-1], peaks[1:]) > max(MIN_TICK_CONTRAST, 0.35 * peaks.max())
    )
    if not starts.size:
        return np.nan
    profile = ridge[:, starts[0] : starts[0] + 2].mean(1)
    weights = np.maximum(profile - 0.3 * profile.max(), 0)
    if np.ptp(np.flatnonzero(weights)) > 0.5 * size:
        return np.nan
    return rows.start + 0.5 + float(np.average(np.arange(len(window)), weights=weights))


def _snap_ticks(
    page: Page, ticks: Floats, edges: Floats, sizes: Floats, is_vertical: bool
) -> Floats:
    """Replace each of ``ticks`` by the exact coordinate of its vector stroke, if it has one."""
    boxes = np.reshape([stroke.box for stroke in page.strokes if len(stroke.points) == 2], (-1, 4))
    left, top, right, bottom = boxes.T
    starts, lows, highs = (
        (left, top, bottom) if is_vertical else (page.image.height - bottom, left, right)
    )
    snapped_ticks = ticks.copy()
    for index, (tick, edge, size) in enumerate(zip(ticks, edges, sizes, strict=True)):
        is_match = (highs - lows < 0.01) & (abs(lows - tick) < 1.5)
        is_match &= abs(starts - edge) < MAX_TICK_DISTANCE * size
        if is_match.any():
            snapped_ticks[index] = np.median(lows[is_match])
    return snapped_ticks


def _fit_positions(ticks: Floats) -> Floats:
    """Fit evenly spaced positions to ``ticks``, ignoring NaN and outliers."""
    indices = np.arange(ticks.size, dtype=float)
    first, second = np.triu_indices(ticks.size, 1)
    slope = np.nanmedian((ticks[second] - ticks[first]) / (second - first))
    residuals = ticks - slope * indices
    residuals = abs(residuals - np.nanmedian(residuals))
    is_inlier = residuals <= max(1, np.sort(residuals)[1])
    return np.polyval(np.polyfit(indices[is_inlier], ticks[is_inlier], 1), indices)
