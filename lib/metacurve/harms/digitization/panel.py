"""Select one chart of a page, and bound the region that belongs to it."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from metacurve.errors import DataError
from metacurve.formatting import format_count
from metacurve.harms.digitization.axes import (
    MIN_TICK_COUNT,
    AxisPair,
    find_axis_pairs,
    is_inset,
    measure_skew,
)
from metacurve.harms.digitization.calibration import Scale, calibrate_axes
from metacurve.harms.digitization.page import Box, Page, Word, create_error
from metacurve.harms.digitization.words import find_words
from metacurve.numerics.arrays import Floats

# A page with more dark pixels may have light lines on a dark background, as on a slide.
MIN_DARK_FRACTION = 0.2


@dataclass(frozen=True, eq=False)
class Panel:
    """One chart of ``page``.

    Attributes
    ----------
    x, y : Scale
        The calibrated axes. ``y`` is in proportions.
    words : list of Word
        The words within ``surroundings``.
    surroundings : Box
        The region that may hold the chart's legend, titles and numbers at risk.
    outer : Panel or None
        The chart that this one enlarges, if it is an inset.
    """

    page: Page
    x: Scale
    y: Scale
    words: list[Word]
    surroundings: Box
    outer: Panel | None = None

    @property
    def main(self) -> Panel:
        """The chart that has the titles and the numbers at risk."""
        return self.outer or self

    @property
    def text_size(self) -> float:
        return self.x.axis.text_size

    @property
    def plot_area(self) -> Box:
        """The region that may hold curves, which extends one interval beyond the last ticks."""
        x_axis, y_axis = self.x.axis, self.y.axis
        return Box(
            max(float(self.x.convert_to_pixel(0)) - 0.3 * self.text_size, 0),
            max(y_axis.positions[-1] - y_axis.interval, self.surroundings.top),
            min(x_axis.positions[-1] + x_axis.interval, self.surroundings.right),
            x_axis.box.top - 0.2 * self.text_size,
        )


def select_panel(
    page: Page, panel_number: int | None, x_ticks: Floats | None, y_ticks: Floats | None
) -> Panel:
    """Calibrate chart ``panel_number`` of ``page``, counting from 1. None selects the only one.

    ``x_ticks`` and ``y_ticks`` replace the printed tick labels. An inset with the same time axis
    replaces the chart that contains it, unless ``y_ticks`` are given.
    """
    words, pairs = _find_charts(page)
    if not pairs and (page.darkness > 128).mean() > MIN_DARK_FRACTION:
        page = page.invert()
        words, pairs = _find_charts(page)
    if pairs and (angle := measure_skew(max(dict(pairs), key=lambda axis: axis.length))):
        image = page.image.rotate(angle, Image.Resampling.BICUBIC, expand=True, fillcolor="white")
        page = Page(image)
        words, pairs = _find_charts(page)
    insets = [pair for pair in pairs if any(is_inset(pair, other) for other in pairs)]
    pairs = [pair for pair in pairs if pair not in insets]
    if not pairs:
        raise create_error(
            f"No pair of axes was found. Each needs at least {MIN_TICK_COUNT} evenly spaced, "
            "numbered ticks.",
            "Check that this is a Kaplan–Meier figure with linear axes, upright and uncropped.",
        )
    if (panel_number is None and len(pairs) > 1) or (panel_number or 1) > len(pairs):
        raise create_error(
            f"The figure has {format_count(len(pairs), 'panel')}.",
            f"Choose with panel=, from 1 to {len(pairs)}, counting along each row from the top.",
            "panel",
        )
    axes = pairs.pop((panel_number or 1) - 1)
    panel = _build_panel(
        page, words, axes, (x_ticks, y_ticks), _find_surroundings(page, axes, pairs)
    )
    for inset_axes in (pair for pair in insets if is_inset(pair, axes)):
        if y_ticks is not None and panel.y.values[-1] < 1:
            remedy = "Give the numbers of the outer y axis with y_ticks=, up to 1 or 100."
            raise create_error("The chart has an inset.", remedy, "y_ticks")
        # The outer chart is read if the inset is illegible.
        with suppress(DataError):
            inset = _build_panel(page, words, inset_axes, (None, None), panel.surroundings)
            if y_ticks is None and np.allclose(inset.x.values[[0, -1]], panel.x.values[[0, -1]]):
                return replace(inset, outer=panel)
    return panel


def _find_charts(page: Page) -> tuple[list[Word], list[AxisPair]]:
    """Return the words of ``page`` and their axes, from its text or else from its pixels."""
    if pairs := find_axis_pairs(page, page.words):
        return page.words, pairs
    words = find_words(page)
    return words, find_axis_pairs(page, words)


def _build_panel(
    page: Page,
    words: list[Word],
    axes: AxisPair,
    given_ticks: tuple[Floats | None, Floats | None],
    surroundings: Box,
) -> Panel:
    x, y = calibrate_axes(page, axes, given_ticks)
    if abs(x.values[0]) > 1e-9 and x.convert_to_pixel(0) < y.axis.box.right:
        problem = f"The x axis starts at {x.values[0]:g}, and not at time 0."
        raise create_error(problem, "Check that this is a whole Kaplan–Meier figure.")
    is_percent = bool(y.has_percent_sign or y.values[-1] > 1.25)
    values = y.values / (100 if is_percent else 1)
    if not (-0.25 <= values[0] < 1 and 0 < values[-1] <= 1.25):
        raise create_error(
            f"The y axis, from {y.values[0]:g} to {y.values[-1]:g}, is not a probability.",
            "Check that this is a Kaplan–Meier figure.",
        )
    words = [word for word in words if surroundings.contains(word.box)]
    return Panel(page, x, replace(y, values=values, is_percent=is_percent), words, surroundings)


def _find_surroundings(page: Page, axes: AxisPair, other_pairs: list[AxisPair]) -> Box:
    """Bound the region around ``axes`` that belongs to none of ``other_pairs``."""
    x_axis, y_axis = axes
    size, frame = x_axis.text_size, Box.enclose([x_axis.box, y_axis.box])
    left, top = max(frame.left - 22 * size, 0), max(frame.top - y_axis.interval - 6 * size, 0)
    right = min(frame.right + x_axis.interval + 22 * size, page.image.width)
    bottom = min(frame.bottom + 26 * size, page.image.height)
    for other_x, other_y in other_pairs:
        other = Box.enclose([other_x.box, other_y.box])
        if other.top < frame.bottom and other.bottom > frame.top:
            if other.left > frame.right:
                right = min(right, other.left - 2 * size)
            elif other.right < frame.left:
                left = max(left, other.right + size)
        elif other.left < frame.right and other.right > frame.left:
            if other.top > frame.bottom:
                bottom = min(bottom, other.top)
            else:
                top = max(top, (other.bottom + 3 * frame.top) / 4)
    return Box(left, top, right, bottom)
