"""Read the rows of numbers at risk that are printed along the time axis."""

import re
from dataclasses import dataclass
from itertools import dropwhile, pairwise

import numpy as np

from metacurve.harms.digitization import ocr
from metacurve.harms.digitization.page import Box, Word, create_error
from metacurve.harms.digitization.panel import Panel
from metacurve.harms.digitization.words import MAX_WORD_GAP, find_phrases, group_lines, join_words
from metacurve.numerics.arrays import Floats

AT_RISK_REMEDY = "To read the curves alone, give at_risk=False, and type the numbers at risk."
# Distances are relative to the text size.
MAX_FIRST_ROW_DISTANCE = 14
MAX_ROW_DISTANCE = 5.5
_CELL_PATTERN = re.compile(r"(\d{1,3}(?:,\d{3})|[1-9]\d*|0)(?:\([\d.,%]+\))?")


@dataclass(frozen=True, eq=False)
class RiskRow:
    """One arm's numbers at risk.

    Attributes
    ----------
    times, counts : ndarray, shape (cells,)
        A count is NaN if its readings disagree.
    cells : list of Word
        The printed numbers.
    label : Word or None
        The phrase to the left of the first number.
    """

    times: Floats
    counts: Floats
    cells: list[Word]
    label: Word | None


def find_table_lines(panel: Panel) -> list[list[Word]]:
    """Return the lines of ``panel`` that have the layout of a table row.

    They are under the time axis, or else between it and the lowest tick of the y axis.
    """
    axis, size = panel.x.axis.box, panel.text_size
    inner_top = panel.y.axis.positions[0] + 0.3 * size
    return _find_lines_between(panel, axis.bottom, np.inf) or _find_lines_between(
        panel, inner_top, axis.top
    )


def _find_lines_between(panel: Panel, top: float, bottom: float) -> list[list[Word]]:
    size = panel.text_size
    origin = float(panel.x.convert_to_pixel(0))
    lines: list[list[Word]] = []
    previous_bottom = top
    for line in group_lines(
        word
        for word in panel.words
        if top < word.box.top and word.box.bottom < bottom and word.size > 0.5 * size
    ):
        max_distance = MAX_ROW_DISTANCE if lines else MAX_FIRST_ROW_DISTANCE
        if line[0].box.top - previous_bottom > max_distance * size:
            break
        cells = [
            word
            for word in line
            if word.box.right > origin - 0.6 * size and word.box.center_x < panel.plot_area.right
        ]
        # In "111 (100)", which is centered on the origin, the number is left of the origin.
        for word, next_word in pairwise(line):
            offset = abs(Box.enclose([word.box, next_word.box]).center_x - origin)
            if cells[:1] == [next_word] and _are_adjacent(word, next_word) and offset < 0.4 * size:
                cells.insert(0, word)
        if len(find_phrases(cells, 0.7 * size)) >= 3 and (
            cells[0].box.left < origin + 1.2 * size and cells[0].box.width < 7 * size
        ):
            lines.append(cells)
            previous_bottom = cells[0].box.bottom
    return lines


def _are_adjacent(word: Word, next_word: Word) -> bool:
    return next_word.box.left - word.box.right < MAX_WORD_GAP * word.size


def read_risk_rows(panel: Panel, lines: list[list[Word]]) -> list[RiskRow]:
    """Read those ``lines`` of ``panel`` that are numbers at risk, rather than an axis or text."""
    words = [word for line in lines for word in line]
    readings = dict(zip(words, ocr.read_numbers(panel.page, words), strict=True))
    rows = []
    for line in lines:
        # A number in parentheses is the number censored, or a percentage.
        cells = [word for word in line if not readings[word][0].startswith("(")]
        counts = np.array([_parse_count(readings[cell]) for cell in cells])
        legible_counts = counts[np.isfinite(counts)]
        is_numeric = legible_counts.size >= max(0.5 * len(cells), 2)
        # Cumulative events and a repeated time axis increase, and events by interval start at 0.
        if is_numeric and legible_counts[0] >= max(legible_counts[-1], 1):
            rows.append(
                RiskRow(
                    _align_cells(panel, cells, line),
                    counts,
                    cells,
                    _find_label(panel, cells[0].box),
                )
            )
    return rows


def _parse_count(readings: list[str]) -> float:
    """Return the count on which all ``readings`` agree, or NaN."""
    matches = [_CELL_PATTERN.fullmatch(text) for text in readings]
    counts = {int(match[1].replace(",", "")) if match else np.nan for match in matches}
    return counts.pop() if len(counts) == 1 else np.nan


def _align_cells(panel: Panel, cells: list[Word], line: list[Word]) -> Floats:
    """Return the time of each of ``cells``: a tick, or a simple fraction of the tick interval.

    A cell may be centered together with the next word of its ``line``, which is in parentheses.
    """
    interval = float(np.diff(panel.x.values).mean())
    boxes = {cell: cell.box for cell in cells}
    for word, next_word in pairwise(line):
        if word in boxes and next_word not in boxes and _are_adjacent(word, next_word):
            boxes[word] = Box.enclose([word.box, next_word.box])
    times = panel.x.convert_to_value(np.array([box.center_x for box in boxes.values()]))
    text_width = panel.text_size * panel.x.slope
    # Cells may be aligned by either edge, and the first is often moved clear of the y axis.
    tolerance = np.where(np.arange(len(cells)), 1.6, 2.6) * text_width
    for divisor in (1, 2, 3, 4, 5, 6):
        step = interval / divisor
        indices = np.round(times / step)
        spacings = np.diff(indices)
        is_aligned = (abs(times - indices * step) < np.minimum(tolerance, 0.45 * step)).all()
        if is_aligned and indices[0] == 0 and spacings.min() == spacings.max() > 0:
            return (indices * step).round(9) + 0
    problem = "The numbers at risk are not in evenly spaced columns under the time axis."
    raise create_error(problem, AT_RISK_REMEDY, "at_risk")


def _find_label(panel: Panel, first_cell: Box) -> Word | None:
    words = [
        word
        for word in panel.words
        if word.box.right <= first_cell.left
        and abs(word.box.center_y - first_cell.center_y) < 0.6 * panel.text_size
        and (word.text or word.size > 0.5 * panel.text_size)
    ]
    # The letters of a rotated title, such as survminer's "Strata", resemble short words.
    titles = [
        word.box for word in panel.words if word.is_rotated and word.box.height > 2.5 * word.size
    ]
    words.sort(key=lambda word: word.box.left)
    words = list(
        dropwhile(
            lambda word: any(
                box.contains(word.box) and word.box.width <= box.width for box in titles
            ),
            words,
        )
    )
    phrases = find_phrases(words, panel.text_size)
    return join_words(phrases) if phrases else None
