"""The axis formats, colours and markers that the adverse-event plots have in common."""

from collections.abc import Iterable
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from metacurve.numerics.arrays import Floats
from metacurve.plotting import PALETTE


def format_time_label(time_unit: str) -> str:
    return f"Time since randomisation ({time_unit})"


def assign_colors(treatments: Iterable[str]) -> dict[str, str]:
    """Map each of ``treatments`` to a colour, in sorted order so that all plots are consistent."""
    return dict(zip(sorted(set(treatments)), cycle(PALETTE), strict=False))


def compute_marker_areas(arm_sizes: Floats, max_arm_size: float) -> Floats:
    """Compute marker areas in points², linear in ``arm_sizes / max_arm_size``, from 12 to 142."""
    return 12 + 130 * arm_sizes / max_arm_size


def add_legend(ax: Axes) -> None:
    """Add a legend to ``ax``, with a background so that it is legible over bands and points."""
    ax.legend(fontsize="small", frameon=True, edgecolor="none", framealpha=0.85)


def set_percent_ticks(axis: Axis) -> None:
    axis.set_major_formatter(FuncFormatter(lambda proportion, _: f"{100 * proportion:.4g}%"))


def set_log_ticks(axis: Axis) -> None:
    """Set decimal ticks such as 0.5, 1 and 2 on a log ``axis``, after its limits are set."""
    decade_count = np.ptp(np.log10(axis.get_view_interval()))
    tick_mantissas = (
        (1,) if decade_count > 2.5 else (1, 2, 5) if decade_count > 1 else (1, 1.5, 2, 3, 4, 5, 7)
    )
    axis.set_major_locator(LogLocator(subs=tick_mantissas))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
