"""Trace the curves of an image, each as the best monotone path through the ink of one hue."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from metacurve.harms.digitization.ink import MIN_STRENGTH, TEXT_SIZE, Ink, cluster_hues
from metacurve.harms.digitization.page import create_error
from metacurve.harms.digitization.traces import (
    MAX_NEUTRAL_SATURATION,
    LineStyle,
    Trace,
    measure_runs,
)
from metacurve.numerics.arrays import Bools, Floats, Ints

MAX_TRACE_COUNT = 12
MIN_CURVE_STRENGTH = 80
# A line must be visible, apart from the other lines, along this fraction of the plot's width.
MIN_VISIBLE_FRACTION = 0.06
# Lengths are in pixels of the resampled plot area.
LINE_RADIUS, MARK_RADIUS, MARK_LENGTH = 3, 7, 10
# Rewards are for each pixel, relative to a horizontal step along a line.
VERTICAL_REWARD = 0.2
HIDDEN_PENALTY = 0.04


@dataclass(frozen=True)
class _GapRule:
    """The ``penalty`` for each blank pixel of a path, and the ``max_length`` of a blank run."""

    penalty: float
    max_length: int


_SOLID, _DASHED = _GapRule(4.0, 3), _GapRule(0.3, TEXT_SIZE)


@dataclass(frozen=True, eq=False)
class _Path:
    """A traced line.

    Attributes
    ----------
    pixels : ndarray, shape (pixels, 2)
        The (column, row) indices, each one step right or down from the last.
    is_separate : ndarray, shape (pixels,)
        Whether the pixel is away from the lines that were traced earlier.
    visible_width, detached_width : int
        The number of columns with separate ink on the path, and on its continuation after a gap.
    """

    pixels: Ints
    is_separate: Bools
    visible_width: int
    detached_width: int

    @property
    def index(self) -> tuple[Ints, Ints]:
        """The rows and the columns of ``pixels``."""
        return self.pixels[:, 1], self.pixels[:, 0]


def find_best_path(horizontal: np.ndarray, vertical: np.ndarray, start_row: int) -> Ints:
    """Find the path of steps right and down from ``start_row`` with the greatest total reward.

    ``horizontal`` and ``vertical``, with shape (rows, columns), are the rewards for entering each
    pixel from the left and from above. Return the (column, row) indices, with shape (pixels, 2).
    """
    descents = np.cumsum(np.ascontiguousarray(vertical.T), axis=1)
    entries = np.ascontiguousarray(horizontal.T) - descents
    totals = np.where(abs(np.arange(len(horizontal)) - start_row) <= 1, 0.0, -np.inf)
    for entry, descent in zip(entries, descents, strict=True):
        entry += totals
        totals = np.maximum.accumulate(entry) + descent
    totals = np.maximum.accumulate(entries, axis=1) + descents
    column, row = divmod(int(totals.argmax()), len(horizontal))
    pixels = []
    for index in range(column, -1, -1):
        entry_row = int(entries[index, : row + 1].argmax())
        pixels += [(index, step_row) for step_row in range(row, entry_row - 1, -1)]
        row = entry_row
    return np.array(pixels[::-1])


def _draw_lines(lines: list[np.ndarray], shape: tuple[int, ...], radius: int) -> Bools:
    """Return the mask, with ``shape``, of the pixels within ``radius`` of any of ``lines``."""
    if not lines:
        return np.zeros(shape, dtype=bool)
    image = Image.new("L", (shape[1], shape[0]))
    for points in lines:
        vertices = np.round(points)
        # Pillow validates each vertex in Python, so those inside straight runs are dropped.
        is_corner = np.ones(len(vertices), dtype=bool)
        is_corner[1:-1] = np.diff(vertices, 2, axis=0).any(axis=1)
        coordinates = vertices[is_corner].ravel().tolist()
        ImageDraw.Draw(image).line(coordinates * (2 if len(points) == 1 else 1), 1)
    return _dilate(np.asarray(image), radius)


def _dilate(pixels: np.ndarray, radius: int) -> Bools:
    """Mark the square of ``radius`` around each nonzero element of ``pixels``."""
    # Shifts are several times faster than ndimage.maximum_filter.
    mask = pixels > 0
    for view in (mask, mask.T):
        for _ in range(radius):
            view[1:] |= view[:-1]
            view[:-1] |= view[1:]
    return mask


def _trace_line(
    ink: Ink, is_member: Bools, level: float, earlier: list[np.ndarray], *rules: _GapRule
) -> Iterator[_Path]:
    """Trace a line of strength ``level`` through the pixels ``is_member``, by each of ``rules``.

    The line may pass under other ``ink``, and gains nothing from the ``earlier`` lines of its hue.
    """
    relative = ink.strength / level
    presence = np.clip((relative - 0.4) / 0.25, 0, 1)
    is_traced = _draw_lines(earlier, relative.shape, LINE_RADIUS)
    is_mark = ndimage.binary_dilation(is_traced, np.ones((3, 1)), MARK_LENGTH, relative > 0.3)
    is_separate = ~(is_mark | _dilate(is_traced, MARK_RADIUS - LINE_RADIUS))
    is_hidden = (~is_member & (relative > 0.3)) | is_traced | ink.is_rule
    # Curves may start up to half a character after the axis.
    is_hidden[max(ink.start_row - 1, 0) : ink.start_row + 2, :TEXT_SIZE] = True
    presence *= is_member & ~is_traced
    # The blurred term centers the path within a run of censoring marks.
    reward = presence * (0.3 + 0.4 * np.minimum(relative, 1.2))
    reward += 0.5 * presence * ndimage.gaussian_filter(presence, 2.5)
    reward[~is_separate] *= 0.4
    # A step lies between two pixels. Rewarding only the second would shift a diagonal line left.
    horizontal, vertical = reward.copy(), VERTICAL_REWARD * reward
    horizontal[:, 1:] = (reward[:, 1:] + reward[:, :-1]) / 2
    vertical[1:] = (vertical[1:] + vertical[:-1]) / 2
    is_evidence = is_separate & ~ink.is_word
    for rule in rules:
        penalty = (1 - presence) * np.where(is_hidden, *np.float32([HIDDEN_PENALTY, rule.penalty]))
        pixels = find_best_path(horizontal - penalty, vertical - penalty, ink.start_row)
        index = pixels[:, 1], pixels[:, 0]
        is_present = presence[index] > 0.4
        # A paler curve of the same hue may cover a dashed one.
        is_faint = (relative[index] > 0.22) & (rule is _DASHED)
        gap_starts, gap_lengths = measure_runs(~(is_present | is_hidden[index] | is_faint))
        end = gap_starts[gap_lengths > rule.max_length].min(initial=len(pixels))
        end = np.flatnonzero(is_present[:end]).max(initial=0) + 1
        is_visible = is_present & is_evidence[index]
        if _is_annotation(ink, pixels[is_visible]):
            is_visible[:] = False
        yield _Path(
            pixels[:end],
            (is_evidence[index] & ~is_hidden[index])[:end],
            np.unique(pixels[:end][is_visible[:end], 0]).size,
            np.unique(pixels[end:][is_visible[end:], 0]).size,
        )


def _is_annotation(ink: Ink, pixels: Ints) -> bool:
    """Test whether ``pixels`` are only gray text or a legend's frame, far from the start."""
    columns, first_indices = np.unique(pixels[:, 0], return_index=True)
    rows = pixels[first_indices, 1]
    if not columns.size or np.median(abs(ink.chroma[rows, columns])) > MAX_NEUTRAL_SATURATION:
        return False
    top, bottom = np.percentile(rows, [10, 90])
    is_frame = ((rows < top + 3) | (rows > bottom - 3)).mean() > 0.95
    is_text = bottom - top < 2.5 * TEXT_SIZE and top > ink.start_row + 5 * TEXT_SIZE
    return bool(is_text or (is_frame and columns[0] > 0.25 * ink.strength.shape[1]))


def _measure_level(ink: Ink, is_candidate: Bools) -> float:
    """Return the strength of the darkest line among the pixels ``is_candidate``, or 0 if none."""
    strength = np.where(is_candidate, ink.strength, 0)
    column_peaks = strength.max(0)
    column_peaks = column_peaks[column_peaks > MIN_STRENGTH]
    if column_peaks.size < MIN_VISIBLE_FRACTION * strength.shape[1]:
        return 0.0
    return float(np.percentile(column_peaks, 55))


def _trace_next_line(ink: Ink, is_member: Bools, earlier: list[np.ndarray]) -> _Path | None:
    """Trace one more line of the hue ``is_member``, besides ``earlier``. A solid line is first."""
    min_width = MIN_VISIBLE_FRACTION * ink.strength.shape[1]
    level = _measure_level(ink, is_member & ~_draw_lines(earlier, is_member.shape, MARK_RADIUS))
    if level < MIN_CURVE_STRENGTH:
        return None
    solid, dashed = _trace_line(ink, is_member, level, earlier, _SOLID, _DASHED)
    solid = replace(solid, detached_width=dashed.detached_width)
    if solid.visible_width >= max(min_width, 0.6 * dashed.visible_width * bool(earlier)):
        if dashed.visible_width < solid.visible_width + TEXT_SIZE:
            return solid
        # Censoring marks can make the start of a dashed line solid. The rest then continues it.
        (rest,) = _trace_line(ink, is_member, level, [*earlier, solid.pixels], _DASHED)
        if (rest.is_separate & (rest.pixels[:, 0] < solid.pixels[-1, 0])).sum() >= TEXT_SIZE:
            return solid
    if dashed.visible_width >= min_width:
        return dashed
    # Black text, or what remains of a black curve, can outnumber the pixels of a gray curve.
    if 0.55 * level > MIN_CURVE_STRENGTH:
        (solid,) = _trace_line(ink, is_member, 0.55 * level, earlier, _SOLID)
        if solid.visible_width >= 3 * min_width:
            return solid
    return None


def trace_curves(ink: Ink) -> list[Trace]:
    """Trace every line of ``ink`` that starts at the origin of the curves."""
    shape = ink.strength.shape
    min_width = MIN_VISIBLE_FRACTION * shape[1]
    paths: list[_Path] = []
    *colors, gray = cluster_hues(ink)
    for is_hue in (*colors, gray):
        # Where two lines overlap, their mixed color must not be traced as a third line.
        is_member = is_hue & ~_draw_lines([path.pixels for path in paths], shape, 1)
        while len(paths) < MAX_TRACE_COUNT:
            same_hue = [path.pixels for path in paths if _is_mostly_within(path, is_hue)]
            path = _trace_next_line(ink, is_member, same_hue)
            if path is None:
                break
            radius = LINE_RADIUS + (1 if same_hue or is_hue is gray else -1)
            is_shared = _draw_lines([other.pixels for other in paths], shape, radius)[path.index]
            path = replace(path, is_separate=path.is_separate & ~is_shared)
            if np.unique(path.pixels[path.is_separate, 0]).size < min_width:
                break
            paths.append(path)
    paths = [path for path in paths if not _is_fringe(path, paths, shape)]
    if any(path.detached_width > 1.5 * min_width for path in paths):
        raise create_error("A curve has a gap, or is covered by a label or the legend.")
    styles = [_measure_style(ink, path.pixels[path.is_separate]) for path in paths]
    for path, style in zip(paths, styles, strict=True):
        _require_constant_style(ink, path, style, styles)
    return [
        Trace(ink.convert_to_page(path.pixels), style)
        for path, style in zip(paths, styles, strict=True)
    ]


def _is_fringe(path: _Path, paths: list[_Path], shape: tuple[int, ...]) -> bool:
    """Test whether ``path`` only links pixels of mixed color along the other ``paths``."""
    if path.visible_width > 0.35 * path.pixels[-1, 0]:
        return False
    others = [other.pixels for other in paths if other.visible_width > path.visible_width]
    return bool(_draw_lines(others, shape, MARK_RADIUS + LINE_RADIUS)[path.index].mean() > 0.95)


def _measure_style(ink: Ink, pixels: Ints) -> LineStyle:
    columns, rows = pixels.T
    strengths = ink.strength[rows, columns] + 1e-3
    chroma = np.average(ink.chroma[rows, columns], weights=strengths**2)
    return LineStyle.measure(complex(chroma), strengths, TEXT_SIZE)


def _require_constant_style(
    ink: Ink, path: _Path, style: LineStyle, styles: list[LineStyle]
) -> None:
    """Reject ``path`` if much of it has the color of another of ``styles`` than its ``style``."""
    pixels = path.pixels[path.is_separate]
    are_exchanged = []
    for section in np.array_split(pixels, max(len(pixels) // (4 * TEXT_SIZE), 1)):
        sample = _measure_style(ink, section)
        own_mismatch, *mismatches = (
            sample.compute_mismatch(replace(other, dash_length=sample.dash_length))
            for other in (style, *styles)
        )
        are_exchanged.append(own_mismatch > min(mismatches) + 2)
    if np.mean(are_exchanged) > 0.15:
        raise create_error("Two curves of similar color could not be separated where they cross.")


def _is_mostly_within(path: _Path, mask: Bools) -> bool:
    return bool(mask[path.index][path.is_separate].mean() > 0.5)


def measure_untraced_fraction(
    ink: Ink, curves: Sequence[Floats] = (), outlines: Sequence[Floats] = ()
) -> float:
    """Measure the widest line of ``ink``, of any hue, that is as strong as the weakest curve.

    ``curves`` and ``outlines`` are polylines in page coordinates, which are excluded. The result is
    a fraction of the plot's width.
    """
    is_member = np.ones(ink.strength.shape, dtype=bool)
    lines = [ink.convert_to_indices(points) for points in (*curves, *outlines)]
    masks = [_draw_lines([points], is_member.shape, 1) for points in lines[: len(curves)]]
    level = min(_measure_level(ink, mask) for mask in masks or [is_member])
    (path,) = _trace_line(ink, is_member, max(level, MIN_CURVE_STRENGTH), lines, _DASHED)
    return path.visible_width / ink.strength.shape[1]
