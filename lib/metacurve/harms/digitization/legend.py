"""Find the phrases that name curves: legend entries, and labels beside or colored like a curve."""

from dataclasses import dataclass

import numpy as np

from metacurve.harms.digitization.page import Box, Word
from metacurve.harms.digitization.panel import Panel
from metacurve.harms.digitization.traces import (
    MAX_NEUTRAL_SATURATION,
    LineStyle,
    Trace,
    compute_chroma,
    measure_runs,
)
from metacurve.harms.digitization.words import find_phrases

MIN_KEY_CONTRAST = 50
# Lengths are relative to the text size.
KEY_LENGTH_LIMITS = (1.2, 6.0)
MAX_KEY_DISTANCE = 2.0
MAX_LABEL_DISTANCE = 2.2
MAX_ADJACENT_DISTANCE = 4.0


@dataclass(frozen=True)
class LegendEntry:
    """A ``phrase``, and the ``style`` of the key to its left."""

    phrase: Word
    style: LineStyle


def list_phrases(panel: Panel) -> list[Word]:
    """List the phrases of ``panel`` that could name a curve."""
    size = panel.text_size
    excluded = [scale.axis.box for chart in (panel, panel.main) for scale in (chart.x, chart.y)]
    words = [
        word
        for word in panel.words
        if not any(box.contains(word.box) for box in excluded)
        and (word.text is not None or 0.55 * size < word.size < 2.2 * size)
    ]
    return [
        phrase
        for phrase in find_phrases(words, size)
        if phrase.text is None or any(map(str.isalnum, phrase.text))
    ]


def find_legend(panel: Panel, phrases: list[Word], traces: list[Trace]) -> list[LegendEntry]:
    """Return the largest row or column of ``phrases`` with keys that are not among ``traces``."""
    size = panel.text_size
    entries = [
        LegendEntry(phrase, style)
        for phrase in phrases
        if not _is_on_curve(phrase.box.left - size, phrase.box.center_y, traces, 0.7 * size)
        and not _is_on_curve(phrase.box.center_x, phrase.box.center_y, traces, 0.7 * size)
        and (style := measure_key(panel, phrase.box, phrases))
    ]
    groups = [
        [
            other
            for other in entries
            if abs(getattr(other.phrase.box, edge) - getattr(entry.phrase.box, edge)) < 0.5 * size
        ]
        for entry in entries
        for edge in ("left", "center_y")
    ]
    # The entries of a legend with several rows and columns are all aligned with another.
    aligned = {entry for group in groups if len(group) > 1 for entry in group}
    if len(aligned) == len(traces):
        return [entry for entry in entries if entry in aligned]
    return max(groups, key=len, default=[])


def _is_on_curve(x: float, y: float, traces: list[Trace], radius: float) -> bool:
    return any(
        x < trace.points[-1, 0] + radius
        and np.ptp([y, *(levels := trace.evaluate([x - radius, x + radius]))])
        < np.ptp(levels) + radius
        for trace in traces
    )


def measure_key(panel: Panel, box: Box, phrases: list[Word]) -> LineStyle | None:
    """Measure the short line between ``box`` and the nearest of ``phrases`` to its left, if any."""
    size = panel.text_size
    neighbor_edges = [
        phrase.box.right + 1
        for phrase in phrases
        if phrase.box.right < box.left - MAX_KEY_DISTANCE * size
        and abs(phrase.box.center_y - box.center_y) < size / 2
        and phrase.box.width > size
    ]
    left = max([box.left - (KEY_LENGTH_LIMITS[1] + MAX_KEY_DISTANCE) * size, *neighbor_edges])
    strip = Box(
        left, box.center_y - 0.65 * size, box.left - 0.15 * size, box.center_y + 0.65 * size
    )
    absorption = panel.page.get_absorption(strip)
    if min(absorption.shape[:2]) < 5:
        return None
    # The background of a key is its confidence band, so it is estimated in each column.
    contrast = np.maximum(absorption - np.percentile(absorption, 25, axis=0), 0)
    strength = np.linalg.norm(contrast, axis=-1)
    row = strength[:, -round(3 * size) :].sum(1).argmax()
    rows = slice(max(row - round(0.2 * size), 0), row + round(0.2 * size) + 1)
    profile = strength[rows].sum(0)
    threshold = 0.45 * np.percentile(strength[row, -round(3 * size) :], 85)
    starts, lengths = measure_runs(strength[row] > max(threshold, MIN_KEY_CONTRAST))
    if not starts.size:
        return None
    ends = starts + lengths
    start = starts[np.flatnonzero(starts[1:] - ends[:-1] > 0.65 * size).max(initial=-1) + 1]
    is_near = profile.size - ends[-1] < MAX_KEY_DISTANCE * size
    if not (is_near and KEY_LENGTH_LIMITS[0] < (ends[-1] - start) / size < KEY_LENGTH_LIMITS[1]):
        return None
    columns = slice(start, ends[-1])
    # Unlike text, a key has most of its ink along one row.
    if np.median(profile[columns] / (strength[:, columns].sum(0) + 1)) < 0.55:
        return None
    chroma = complex(compute_chroma(contrast[rows, columns].sum((0, 1))))
    return LineStyle.measure(chroma, np.minimum(profile, strength[row] * 0.3 * size)[columns], size)


def match_color(panel: Panel, box: Box, traces: list[Trace]) -> int | None:
    """Return the index of the only one of ``traces`` that has the color of the text in ``box``."""
    absorption = panel.page.get_absorption(box.expand(1)).reshape(-1, 3)
    chroma = complex(
        compute_chroma(np.maximum(absorption - np.percentile(absorption, 20, axis=0), 0).sum(0))
    )
    if abs(chroma) < MAX_NEUTRAL_SATURATION:
        return None
    distances = np.array([trace.style.compute_color_distance(chroma) for trace in traces])
    is_match = distances < min(1, distances.min() + 0.3)
    return int(is_match.argmax()) if is_match.sum() == 1 else None


def match_end_label(panel: Panel, box: Box, traces: list[Trace]) -> int | None:
    """Return the index of the one of ``traces`` whose end the text in ``box`` labels, if any."""
    ends = np.array([trace.points[-1] for trace in traces])
    distances = np.hypot(*(ends - np.clip(ends, box[:2], box[2:])).T) / panel.text_size
    is_match = (distances < MAX_LABEL_DISTANCE) & (ends[:, 0] < box.right + panel.text_size)
    color_index = match_color(panel, box, traces)
    if color_index is not None:
        return color_index if is_match[color_index] else None
    is_match &= distances < distances.min() + 1
    return int(is_match.argmax()) if is_match.sum() == 1 else None


def match_adjacent_label(panel: Panel, box: Box, traces: list[Trace]) -> int | None:
    """Return the index of the one of ``traces`` that the text in ``box`` is just above or below."""
    x = np.linspace(box.left, box.right, 9)
    offsets = np.array([trace.evaluate(x) - box.center_y for trace in traces]) / panel.text_size
    distances = abs(offsets).min(1)
    index = int(distances.argmin())
    # A curve is no rival if the nearest one separates it from the text.
    is_beyond = ((offsets - offsets[index]) * np.sign(offsets[index]) > 0.3).all(1)
    is_rival = ~is_beyond & (distances < 2 * distances[index] + 1)
    is_match = distances[index] < MAX_ADJACENT_DISTANCE and is_rival.sum() == 1
    return index if is_match and match_color(panel, box, traces) in (None, index) else None
