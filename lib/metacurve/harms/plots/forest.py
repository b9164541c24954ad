"""The forest plot of a hazard ratio or of a classical pooled effect."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.transforms import ScaledTranslation

from metacurve.documents.images.heading_row import HeadingRow
from metacurve.documents.images.text_outlines import measure_text
from metacurve.errors import DataError
from metacurve.formatting import truncate_text
from metacurve.harms.hazard_ratio import HazardRatioFit
from metacurve.harms.plots.style import set_log_ticks
from metacurve.harms.pooling import PooledEffect
from metacurve.harms.summaries.network import build_league_table, compute_heterogeneity
from metacurve.plotting import BLUE, GREY, axes, literal
from metacurve.validation import validate_options

_FONT_SIZE = 8
_COLUMN_GAP_POINTS = 12
_ROW_HEIGHT_INCHES = 0.19
_MAX_LABEL_LENGTH = 40
_MAX_AXIS_RATIO = 200
_SUMMED_COLUMNS = ("events", "n", "control_events", "control_n", "weight")


@validate_options
def plot_forest(pooled: PooledEffect | HazardRatioFit, *, ax: Axes | None = None) -> Axes:
    """Plot each trial's counts, estimate and weight, with a diamond for each pooled effect.

    An arrow marks a limit beyond the axis. The ratio of a trial with no events is not estimable.

    Parameters
    ----------
    pooled : PooledEffect or HazardRatioFit
        From :func:`pool`, or from :func:`fit_hazard_ratio` with no covariates. For a hazard-ratio
        fit, the plot shows the rows of :meth:`HazardRatioFit.by_study` and the heterogeneity
        statistics. In a network, each diamond includes the indirect evidence.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    DataError
        If ``pooled`` is another type of result, or a fit with covariates.
    """
    if isinstance(pooled, HazardRatioFit):
        forest_rows, is_ratio = _build_hazard_ratio_rows(pooled), True
        axis_label = _format_hazard_ratio_label(pooled)
    elif isinstance(pooled, PooledEffect):
        forest_rows, is_ratio = _build_pooled_rows(pooled), pooled.measure != "risk_difference"
        axis_label = f"{pooled.label} against {pooled.control}"
    else:
        raise DataError(
            "plot_forest takes a result of harms.pool or harms.fit_hazard_ratio, not "
            f"{type(pooled).__name__}."
        )
    ax = axes(ax, (8.0, 1.1 + _ROW_HEIGHT_INCHES * len(forest_rows)))
    ax.set(xscale="log" if is_ratio else "linear", ylim=(len(forest_rows) - 0.3, -0.7))
    ax.set_xlim(_compute_axis_limits(forest_rows, is_ratio))
    ax.axvline(1.0 if is_ratio else 0.0, color=GREY, linewidth=0.8)
    _draw_trials(ax, forest_rows[forest_rows["kind"] == "trial"].dropna(subset="estimate"))
    for y, row in forest_rows[forest_rows["kind"] == "pooled"].iterrows():
        diamond_x_coordinates = [row["low"], row["estimate"], row["high"], row["estimate"]]
        ax.fill(diamond_x_coordinates, y + np.array([0, 0.4, 0, -0.4]), color="black", linewidth=0)
    _draw_text_columns(ax, forest_rows, is_ratio)
    if is_ratio:
        set_log_ticks(ax.xaxis)
    ax.set_xlabel(literal(axis_label))
    return ax


def _build_pooled_rows(pooled_effect: PooledEffect) -> pd.DataFrame:
    """Build a heading row, trial rows and a pooled row for each treatment in ``pooled_effect``."""
    rows, all_trial_rows = [], pooled_effect.by_study()
    for effect_row in pooled_effect.summary().to_dict("records"):
        trial_rows = all_trial_rows[all_trial_rows["treatment"] == effect_row["treatment"]]
        rows += _build_comparison_rows(
            effect_row["treatment"],
            trial_rows,
            effect_row | _sum_trial_columns(trial_rows),
            "Pooled",
        )
    return pd.DataFrame(rows)


def _build_hazard_ratio_rows(fit: HazardRatioFit) -> pd.DataFrame:
    """Build a heading row, trial rows and a pooled row for each comparison in ``fit``.

    Comparisons with the control come first, followed by the other direct comparisons.
    """
    league_table = build_league_table(fit).summary().set_index(["treatment", "comparator"])
    all_trial_rows = fit.by_study()
    pairs = [(treatment, fit.control) for treatment in fit.treatments]
    pairs += zip(all_trial_rows["treatment"], all_trial_rows["comparator"], strict=True)
    rows = []
    for treatment, comparator in dict.fromkeys(pairs):
        trial_rows = all_trial_rows[
            (all_trial_rows["treatment"] == treatment)
            & (all_trial_rows["comparator"] == comparator)
        ]
        effect_row = league_table.loc[treatment, comparator].to_dict()
        if fit.design.is_network:
            truncated_names = (
                truncate_text(treatment_name, _MAX_LABEL_LENGTH // 2 - 2)
                for treatment_name in (treatment, comparator)
            )
            rows += _build_comparison_rows(
                " vs ".join(truncated_names), trial_rows, effect_row, "Network estimate"
            )
        else:
            rows += _build_comparison_rows(
                treatment, trial_rows, effect_row | _sum_trial_columns(trial_rows), "Pooled"
            )
    return pd.DataFrame(rows)


def _build_comparison_rows(
    heading: str, trial_rows: pd.DataFrame, effect_row: dict, effect_label: str
) -> list[dict]:
    return [
        {"kind": "heading", "study": heading},
        *trial_rows.assign(kind="trial").to_dict("records"),
        effect_row | {"kind": "pooled", "study": effect_label},
    ]


def _sum_trial_columns(trial_rows: pd.DataFrame) -> dict:
    return trial_rows[list(_SUMMED_COLUMNS)].sum(skipna=False).to_dict()


def _format_hazard_ratio_label(fit: HazardRatioFit) -> str:
    """Format the x-axis label for ``fit``, with its heterogeneity statistics on separate lines."""
    comparator_phrase = "" if fit.design.is_network else f" against {fit.control}"
    lines = [f"Hazard ratio{comparator_phrase}, {fit.effects_label}"]
    if fit.heterogeneity.df:
        lines.append(fit.heterogeneity.format_statistics())
    if not np.isnan(between_trial_sd := compute_heterogeneity(fit).summary()["sd_study"].item()):
        lines.append(f"Between-trial SD of the log ratio = {between_trial_sd:.2f}")
    if fit.design.is_network:
        lines.append("Weights are proportions of the direct evidence")
    return "\n".join(lines)


def _compute_axis_limits(rows: pd.DataFrame, is_ratio: bool) -> tuple[float, float]:
    """Compute the (min, max) x limits that include the null value and every estimate in ``rows``.

    If ``is_ratio`` is True, the null value is 1 instead of 0, and confidence limits extend the axis
    only up to a factor of ``_MAX_AXIS_RATIO`` from 1, plus a margin.
    """
    low, high = rows["low"].min(), rows["high"].max()
    if not is_ratio:
        margin = 0.05 * (high - low) or 0.01
        return min(low, 0) - margin, max(high, 0) + margin
    low = min(max(low, 1 / _MAX_AXIS_RATIO), rows["estimate"].min(), 1)
    high = max(min(high, _MAX_AXIS_RATIO), rows["estimate"].max(), 1)
    return low / 1.2, high * 1.2


def _draw_trials(ax: Axes, trial_rows: pd.DataFrame) -> None:
    x_min, x_max = ax.get_xlim()
    clipped_limits = trial_rows[["low", "high"]].clip(x_min, x_max)
    ax.hlines(
        trial_rows.index, clipped_limits["low"], clipped_limits["high"], color=BLUE, linewidth=1
    )
    for x, marker, is_clipped in (
        (x_min, "<", trial_rows["low"] < x_min),
        (x_max, ">", trial_rows["high"] > x_max),
    ):
        y = trial_rows.index[is_clipped]
        # An empty unclipped line would extend the layout to the corner of the figure.
        ax.plot(np.full(len(y), x), y, marker, color=BLUE, ms=4, clip_on=False, in_layout=False)
    marker_areas = 8 + 70 * trial_rows["weight"] / trial_rows["weight"].max()
    ax.scatter(
        trial_rows["estimate"], trial_rows.index, s=marker_areas, marker="s", color=BLUE, zorder=3
    )


def _draw_text_columns(ax: Axes, rows: pd.DataFrame, is_ratio: bool) -> None:
    """Draw the labels of ``rows`` to the left of ``ax``, and their other columns to its right."""
    ax.set_yticks([])
    ax.spines["left"].set_visible(False)
    weights = ["normal" if kind == "trial" else "bold" for kind in rows["kind"]]
    labels = [literal(truncate_text(label, _MAX_LABEL_LENGTH)) for label in rows["study"]]
    _draw_column(ax, labels, weights, 0, -6)
    table = [_format_cells(row, is_ratio) for row in rows.to_dict("records")]
    right_edge = 0.0
    for cells in zip(*table, strict=True):
        right_edge += _COLUMN_GAP_POINTS + max(_measure_cells(cells, weights))
        _draw_column(ax, cells, weights, 1, right_edge)
    for y in rows.index[rows["kind"] == "heading"]:
        ax.add_artist(HeadingRow(y - 0.5, y + 0.5))


def _measure_cells(cells: Sequence[str], weights: Sequence[str]) -> list[float]:
    """Return the width in points of each of ``cells``, in its font weight."""
    fonts = {weight: FontProperties(weight=weight) for weight in set(weights)}
    return [
        _FONT_SIZE * measure_text(cell, fonts[weight])[0]
        for cell, weight in zip(cells, weights, strict=True)
    ]


def _draw_column(
    ax: Axes, cells: Sequence[str], weights: Sequence[str], x: float, x_offset: float
) -> None:
    """Draw ``cells`` in ``weights``, ending ``x_offset`` points from axes coordinate ``x``."""
    offset = ScaledTranslation(x_offset / 72, 0, ax.figure.dpi_scale_trans)
    transform = ax.get_yaxis_transform() + offset
    draw_text = partial(ax.text, ha="right", va="center", size=_FONT_SIZE, transform=transform)
    # Only the widest cell affects the margins, and the layout measures each text three times.
    widest_index = np.argmax(_measure_cells(cells, weights))
    for y, (cell, weight) in enumerate(zip(cells, weights, strict=True)):
        draw_text(x, y, cell, weight=weight, in_layout=y == widest_index)


def _format_cells(row: dict, is_ratio: bool) -> tuple[str, ...]:
    if row["kind"] == "heading":
        return "Treated", "Control", "Estimate (95% limits)", "Weight"
    estimate_text, low_text, high_text = (
        _format_effect(row[column], is_ratio) for column in ("estimate", "low", "high")
    )
    effect_text = (
        "not estimable"
        if np.isnan(row["estimate"])
        else f"{estimate_text} ({low_text} to {high_text})"
    )
    if np.isnan(row["n"]):
        return "", "", effect_text, ""
    # A count below a reporting threshold is unknown, and so is any total that includes it.
    treated_text, control_text = (
        f"{'?' if np.isnan(events) else round(events)}/{size:.0f}"
        for events, size in ((row["events"], row["n"]), (row["control_events"], row["control_n"]))
    )
    return treated_text, control_text, effect_text, f"{row['weight']:.1%}"


def _format_effect(value: float, is_ratio: bool) -> str:
    format_spec = ".4f" if not is_ratio else ".2f" if value >= 0.01 else ".1g"
    return format(value, format_spec).replace("-", "−")
