"""The horizontal geometry of the coupled forest plot, which fits the text width of an A4 page."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from matplotlib.font_manager import FontProperties

from metacurve.documents.images.text_outlines import measure_text
from metacurve.numerics.arrays import Floats

PAGE_WIDTH_INCHES = 6.5
PANEL_WIDTH_RANGE_INCHES = 0.6, 1.35
PREFERRED_PANEL_WIDTH_INCHES = 0.8
FONT_SIZE_RANGE = 6.5, 8.0
POINTS_PER_INCH = 72
PADDING_INCHES = 6 / POINTS_PER_INCH
"""The sum of the two margins that Matplotlib's constrained layout leaves around the axes."""

# Lengths in em, which is the font size.
COLUMN_GAP = 0.8
PANEL_GAP = 1.3
RATING_WIDTH = 1.45
ROW_HEIGHT = 1.6


@dataclass(frozen=True)
class Layout:
    """The geometry of the forest plot. Lengths are in em, and ``font_size`` is in points.

    Attributes
    ----------
    column_edges : ndarray, shape (columns, 2)
        The left and right edges of the text columns. The last two columns are the intervals.
    panel_edges : ndarray, shape (2,)
        The left edges of the panels, each of which follows its column of intervals.
    rating_centers : ndarray, shape (domains,)
        The centres of the risk-of-bias columns.
    """

    column_edges: Floats
    panel_edges: Floats
    panel_width: float
    rating_centers: Floats
    width: float
    font_size: float


def compute_layout(text_widths: list[float], rating_count: int) -> Layout:
    """Lay out columns of ``text_widths``, two panels and ``rating_count`` columns of symbols.

    To fit ``PAGE_WIDTH_INCHES``, the panels narrow to their preferred width, the font shrinks, and
    the panels narrow to their minimum, in that order. If that is not enough, the plot is wider.
    """
    gaps = np.full(len(text_widths), COLUMN_GAP)
    gaps[[0, -3]] = PANEL_GAP
    fixed_width = sum(text_widths) + gaps.sum() + PANEL_GAP * 1.5 + RATING_WIDTH * rating_count
    page_width = (PAGE_WIDTH_INCHES - PADDING_INCHES) * POINTS_PER_INCH
    panel_range = np.multiply(PANEL_WIDTH_RANGE_INCHES, POINTS_PER_INCH)
    max_text_width = page_width - 2 * PREFERRED_PANEL_WIDTH_INCHES * POINTS_PER_INCH
    font_size = np.clip(max_text_width / fixed_width, *FONT_SIZE_RANGE)
    panel_width = np.clip((page_width - font_size * fixed_width) / 2, *panel_range) / font_size
    advances = text_widths + gaps
    advances[-2] += panel_width + PANEL_GAP
    left_edges = np.cumsum(advances) - advances
    column_edges = np.column_stack([left_edges, left_edges + text_widths])
    width = fixed_width + 2 * panel_width
    rating_centers = width - RATING_WIDTH * (np.arange(rating_count)[::-1] + 0.5)
    return Layout(
        column_edges,
        column_edges[-2:, 1] + COLUMN_GAP,
        panel_width,
        rating_centers,
        width,
        font_size,
    )


def measure_width(texts: Iterable[str], weight: Literal["normal", "bold"] = "normal") -> float:
    """Return the width in em of the widest line of ``texts``, in the current font family."""
    font = FontProperties(weight=weight)
    lines = {*text.splitlines() for text in texts}
    return max((measure_text(line, font)[0] for line in lines), default=0)
