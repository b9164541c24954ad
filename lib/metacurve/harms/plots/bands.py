"""Draw an estimated curve with its confidence band, dashed where it is extrapolated."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from metacurve.plotting import GREY

_MAX_MARKED_POINTS = 4


def draw_band(
    ax: Axes, table: pd.DataFrame, columns: list[str], color: str, label: str | None = None
) -> None:
    """Draw a curve and its confidence band from ``table`` on ``ax``.

    ``columns`` names the x, estimate, lower-limit and upper-limit columns, and ``label`` is the
    legend entry. Rows that are True in an optional ``extrapolated`` column must be last, and are
    dashed. A table of at most ``_MAX_MARKED_POINTS`` rows also gets markers and error bars.
    """
    x, estimate, low, high = table[columns].to_numpy(dtype=float).T
    interpolated_count = len(x) - int(np.sum(table.get("extrapolated", 0)))
    marker = "o" if len(x) <= _MAX_MARKED_POINTS else None

    def draw_segment(row_slice: slice, linestyle: str, alpha: float, label: str | None) -> None:
        ax.fill_between(
            x[row_slice], low[row_slice], high[row_slice], color=color, alpha=alpha, linewidth=0
        )
        ax.plot(
            x[row_slice], estimate[row_slice], linestyle, color=color, marker=marker, label=label
        )

    draw_segment(slice(interpolated_count), "-", 0.18, label)
    if interpolated_count < len(x):
        draw_segment(slice(max(interpolated_count - 1, 0), None), "--", 0.08, None)
    if marker:
        ax.vlines(x, low, high, color=color, linewidth=1)


def add_extrapolation_handle(ax: Axes) -> None:
    """Add an empty dashed line to ``ax``, as the legend entry for extrapolated segments."""
    ax.plot([], [], "--", color=GREY, label="Beyond the longest follow-up")
