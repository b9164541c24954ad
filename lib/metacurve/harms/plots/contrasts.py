"""Plots of contrasts between treatments."""

from itertools import cycle

from matplotlib.axes import Axes

from metacurve.harms.hazard_ratio import HazardRatioFit
from metacurve.harms.plots.bands import add_extrapolation_handle, draw_band
from metacurve.harms.plots.style import (
    add_legend,
    format_time_label,
    set_log_ticks,
    set_percent_ticks,
)
from metacurve.harms.summaries.contrasts import Contrast
from metacurve.plotting import BLUE, GREY, PALETTE, axes, literal
from metacurve.validation import validate_options


@validate_options
def plot_contrast(contrast: Contrast, *, ax: Axes | None = None) -> Axes:
    """Plot a risk ratio or difference against time, with 95% limits, dashed where extrapolated.

    Parameters
    ----------
    contrast : Contrast
        From :func:`risk_ratio` or :func:`risk_difference`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax, is_ratio = axes(ax), contrast.measure == "risk_ratio"
    table = contrast.summary()
    ax.axhline(1.0 if is_ratio else 0.0, color=GREY, linewidth=0.8)
    draw_band(ax, table.sort_values("time"), ["time", "estimate", "low", "high"], BLUE)
    measure_label = contrast.measure.replace("_", " ").capitalize()
    ax.set(xlim=(0, None), xlabel=format_time_label(contrast.time_unit), ylabel=measure_label)
    ax.set_title(literal(f"{contrast.treatment} against {contrast.control}"), fontsize="medium")
    if is_ratio:
        ax.set_yscale("log")
        set_log_ticks(ax.yaxis)
    else:
        set_percent_ticks(ax.yaxis)
    if table["extrapolated"].any():
        add_extrapolation_handle(ax)
        add_legend(ax)
    return ax


@validate_options
def plot_hazard_ratio(fit: HazardRatioFit, *, ax: Axes | None = None) -> Axes:
    """Plot the within-trial hazard ratio and its 95% band against the assumed Weibull shape.

    Parameters
    ----------
    fit : HazardRatioFit
        From :func:`fit_hazard_ratio`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax = axes(ax)
    ax.axhline(1, color=GREY, linewidth=0.8)
    table, labels = fit.by_shape(), fit.labels
    for (level_index, label), color in zip(enumerate(labels), cycle(PALETTE), strict=False):
        level_rows = table.iloc[level_index :: len(labels)].dropna(subset="estimate")
        if len(level_rows):
            draw_band(ax, level_rows, ["shape", "estimate", "low", "high"], color, literal(label))
    ax.set_xlabel("Assumed Weibull shape (below 1 the hazard falls, above 1 it rises)")
    ax.set_ylabel(literal(f"Hazard ratio against {fit.control}"))
    ax.set_yscale("log")
    set_log_ticks(ax.yaxis)
    add_legend(ax)
    return ax
