"""The coupled forest plot of each study's counts, sensitivity and specificity."""

import textwrap
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from metacurve import plotting
from metacurve.accuracy.data import AccuracyData
from metacurve.accuracy.data.quadas import format_domain, parse_assessments
from metacurve.accuracy.data.quadas_columns import DOMAINS, RISK_OF_BIAS
from metacurve.accuracy.fit import AccuracyFit
from metacurve.accuracy.plots.forest_layout import (
    PADDING_INCHES,
    POINTS_PER_INCH,
    ROW_HEIGHT,
    Layout,
    compute_layout,
    measure_width,
)
from metacurve.accuracy.plots.forest_rows import MAX_CELL_LENGTH, SORT_KEYS, Row, RowBuilder
from metacurve.accuracy.plots.risk_of_bias import RATING_STYLES, draw_ratings
from metacurve.accuracy.plots.validation import resolve_counts
from metacurve.accuracy.pooled import find_threshold_indices
from metacurve.accuracy.summaries.observed import get_counts_at_reported_thresholds
from metacurve.accuracy.summaries.own_thresholds import ThresholdChoice, expand_to_levels
from metacurve.documents.images.heading_row import HeadingRow
from metacurve.errors import DataError
from metacurve.formatting import truncate_text
from metacurve.validation import resolve_names, validate_options

PROPORTION_TICKS = (0, 0.25, 0.5, 0.75, 1)
COUNT_HEADERS = ("TP", "FP", "FN", "TN")
INTERVAL_HEADERS = ("Sensitivity\n(95% CI)", "Specificity\n(95% CI)")
HEADER_ROW_COUNT = 2.7


@validate_options
def plot_forest(
    source: AccuracyData | AccuracyFit,
    *,
    threshold: ThresholdChoice = None,
    covariates: str | Sequence[str] | None = None,
    sort_by: str | Sequence[str] = "study",
    descending: bool = False,
    columns: str | Sequence[str] | None = None,
    risk_of_bias: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Plot each study's sensitivity and specificity, with exact binomial 95% limits.

    For patient rows, a subgroup of fewer than five patients in a study is suppressed, as are the
    subgroups from which it could be derived by subtraction.

    Parameters
    ----------
    source : AccuracyData or AccuracyFit
        The data or fit to plot. At one threshold, a fit's pooled estimates are drawn as diamonds.
    threshold : float or dict, optional
        The threshold to show, or one for each named test. The default is every threshold of every
        study.
    covariates : str or list of str, optional
        The categorical covariates to group by. The default is the fit's covariates, or ``test``.
    sort_by : str or list of str
        The order of the rows in each group: ``"study"``, ``"sensitivity"``, ``"specificity"``,
        ``"threshold"``, ``"size"`` (participants), ``"risk_of_bias"`` (the overall rating) or a
        covariate. Later keys break ties, and missing values are last.
    descending : bool
        Whether the largest values are first.
    columns : str or list of str, optional
        The covariates to show beside the studies. A covariate in ``sort_by`` is always shown, and
        so is ``"threshold"`` if it differs between the rows.
    risk_of_bias : bool
        Whether to show the risk of bias in each QUADAS-2 domain. Sorting by it also shows it.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, the figure is 6.5 inches wide, to fit an A4 page, with text
        of 6.5 to 8 points. It is wider only if the columns would need smaller text.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    DataError
        If ``source`` is neither data nor a fit, a column or sort key is not in the data, or the
        plot would have more than 400 rows.
    """
    counts = resolve_counts(source, covariates)
    data = source.data if isinstance(source, AccuracyFit) else source
    fit = source if isinstance(source, AccuracyFit) and covariates is None else None
    level_thresholds = expand_to_levels(counts, threshold)
    level_estimates = [
        fit.estimates(value) if fit and (value is not None or threshold is None) else None
        for value in level_thresholds
    ]
    if fit and threshold is None and np.isnan(counts.thresholds).all():
        counts = get_counts_at_reported_thresholds(fit)
    all_indices = np.arange(len(counts.thresholds) if threshold is None else 0)
    level_threshold_indices = [
        all_indices if value is None else find_threshold_indices(counts.thresholds, value)
        for value in level_thresholds
    ]
    sort_keys = _resolve_keys("sort_by", sort_by, SORT_KEYS, data)
    column_names = _resolve_keys("columns", columns, ["threshold"], data)
    column_names += [key for key in sort_keys if key not in (*SORT_KEYS, *column_names)]
    # A fit that pools over thresholds has none in its counts, so they are read from the data.
    is_pooled = np.isnan(counts.thresholds).all() and not np.isnan(data.thresholds).all()
    rows = RowBuilder(
        data,
        counts,
        [name for name in column_names if name != "threshold"] + ["threshold"] * bool(is_pooled),
        parse_assessments(data) if risk_of_bias or RISK_OF_BIAS in sort_keys else None,
        sort_keys,
        descending,
    ).build_rows(
        level_threshold_indices,
        level_estimates,
        "Pooled (95% CrI)" if fit and fit.options.get("method") == "bayes" else "Pooled",
    )
    has_several_thresholds = len({row.attributes["threshold"] for row in rows if row.cells}) > 1
    if has_several_thresholds and "threshold" not in column_names:
        column_names.insert(0, "threshold")
    return _draw_forest(ax, rows, column_names)


def _resolve_keys(
    option: str, value: object, fixed_keys: Sequence[str], data: AccuracyData
) -> list[str]:
    """Resolve each name in the ``value`` of ``option`` to one of ``fixed_keys`` or a covariate."""
    covariates = [name for name in data.covariates if name not in SORT_KEYS]
    keys = resolve_names(option, value, [*fixed_keys, *covariates])
    if "threshold" in keys and np.isnan(data.thresholds).all():
        raise DataError(
            f"{option} cannot be 'threshold', because the data have none.", options=(option,)
        )
    return keys


def _draw_forest(ax: Axes | None, rows: list[Row], column_names: list[str]) -> Axes:
    headers = ["Study", *map(_format_header, column_names), *COUNT_HEADERS, *INTERVAL_HEADERS]
    table = [_format_row(row, column_names) for row in rows]
    domains = [domain for domain in DOMAINS if any(domain in row.ratings for row in rows)]
    study_table = [texts for row, texts in zip(rows, table, strict=True) if row.cells]
    text_widths = [
        max(measure_width([header], "bold"), measure_width(texts[index] for texts in study_table))
        for index, header in enumerate(headers)
    ]
    # A pooled row's label may extend over the empty columns of counts.
    pooled_table = [texts for row, texts in zip(rows, table, strict=True) if not row.cells]
    label_width = measure_width((texts[0] for texts in pooled_table if texts[-1]), "bold")
    text_widths[0] += max(0, label_width - sum(text_widths[:-2]))
    pooled_width = measure_width((*texts[-2:] for texts in pooled_table), "bold")
    text_widths[-2:] = [max(width, pooled_width) for width in text_widths[-2:]]
    layout = compute_layout(text_widths, len(domains))

    total_row_count = HEADER_ROW_COUNT + len(rows) + (3.3 if domains else 1.5)
    size = np.array([layout.width, ROW_HEIGHT * total_row_count]) / POINTS_PER_INCH
    if ax is None:
        font_size = layout.font_size
        width, height = (size * font_size + PADDING_INCHES).tolist()
        ax = plotting.axes(None, (width, height))
    else:
        font_size = min(layout.font_size, *(np.array(ax.bbox.size) / ax.figure.dpi / size))
    ax.set(xlim=(0, layout.width), ylim=(total_row_count - HEADER_ROW_COUNT, -HEADER_ROW_COUNT))
    ax.set_axis_off()
    ax.hlines(-0.7, 0, layout.width, color="black", linewidth=0.8)
    ax.add_artist(HeadingRow(-HEADER_ROW_COUNT, -0.6))
    for outcome_index in range(2):
        _draw_panel(ax, layout, rows, outcome_index, font_size)
    if domains:
        _draw_risk_of_bias(ax, layout, rows, domains, font_size)
    _draw_table(ax, layout, rows, headers, table, len(column_names), font_size)
    return ax


def _format_header(name: str) -> str:
    words = truncate_text(name.replace("_", " "), 2 * MAX_CELL_LENGTH)
    lines = textwrap.wrap(
        words[0].upper() + words[1:],
        max(10, len(words) * 2 // 3),
        max_lines=2,
        placeholder="…",
        break_long_words=False,
    )
    return "\n".join(lines)


def _format_row(row: Row, column_names: list[str]) -> list[str]:
    """Format the label of ``row``, its ``column_names``, its counts and its two intervals."""
    cells = [""] * (len(column_names) + len(COUNT_HEADERS))
    if row.cells:
        cells = [*map(row.format_attribute, column_names), *row.cells]
    if row.values is None:
        return [row.label, *cells, "", ""]
    placeholder = "suppressed" if row.is_suppressed else "not estimable"
    intervals = [
        placeholder if np.isnan(interval[0]) else "{:.2f} ({:.2f}, {:.2f})".format(*interval)
        for interval in row.values
    ]
    return [row.label, *cells, *intervals]


def _draw_table(
    ax: Axes,
    layout: Layout,
    rows: list[Row],
    headers: list[str],
    table: list[list[str]],
    column_count: int,
    font_size: float,
) -> None:
    """Draw ``headers`` and the texts of ``rows`` in ``table``, with ``column_count`` covariates."""
    count_indices = range(1 + column_count, len(headers) - 2)

    def draw_row(y: float, texts: list[str], **style: Any) -> None:
        for index, text in enumerate(texts):
            is_count = index in count_indices
            if text:
                # Measuring text that is inside the axes for the layout would double the run time.
                ax.text(
                    layout.column_edges[index, int(is_count)],
                    y,
                    plotting.literal(text),
                    ha="right" if is_count else "left",
                    size=font_size,
                    in_layout=False,
                    **style,
                )

    draw_row(-0.85, headers, weight="bold", va="bottom")
    for y, (row, texts) in enumerate(zip(rows, table, strict=True)):
        draw_row(y, texts, weight="normal" if row.cells else "bold", va="center_baseline")


def _draw_panel(
    ax: Axes, layout: Layout, rows: list[Row], outcome_index: int, font_size: float
) -> None:
    """Draw the axis of ``outcome_index``, a square and line for each study, and pooled diamonds."""
    left_edge, axis_y = layout.panel_edges[outcome_index], len(rows) - 0.2
    ticks = left_edge + layout.panel_width * np.array(PROPORTION_TICKS)
    ax.vlines(ticks, -0.7, axis_y, color="0.9", linewidth=0.6, zorder=0)
    ax.vlines(ticks, axis_y, axis_y + 0.25, color="black", linewidth=0.8)
    ax.hlines(axis_y, ticks[0], ticks[-1], color="black", linewidth=0.8)
    for x, tick in zip(ticks[::2], PROPORTION_TICKS[::2], strict=True):
        ax.text(x, axis_y + 0.45, f"{tick:g}", ha="center", va="top", size=font_size)
    study_intervals = []
    for y, row in enumerate(rows):
        if row.values is None or np.isnan(row.values[outcome_index, 0]):
            continue
        center, low, high = left_edge + layout.panel_width * row.values[outcome_index]
        if row.cells:
            study_intervals.append((y, center, low, high))
        else:
            vertex_y = y + np.array([0, 0.36, 0, -0.36])
            ax.fill([low, center, high, center], vertex_y, color=plotting.VERMILION, linewidth=0.5)
    study_y, centers, lower_limits, upper_limits = np.reshape(study_intervals, (-1, 4)).T
    ax.hlines(study_y, lower_limits, upper_limits, color="0.2", linewidth=0.8)
    ax.plot(centers, study_y, "s", color=plotting.BLUE, markersize=0.45 * font_size)


def _draw_risk_of_bias(
    ax: Axes, layout: Layout, rows: list[Row], domains: list[str], font_size: float
) -> None:
    """Draw the ratings of ``rows`` in ``domains``, under each domain's initial, and their key."""
    row_indices = np.flatnonzero([bool(row.cells) for row in rows])
    ratings = np.array([[rows[y].ratings[domain] for domain in domains] for y in row_indices])
    draw_ratings(ax, ratings, layout.rating_centers, row_indices, 1.15 * font_size)
    draw_text = partial(ax.text, size=font_size, va="bottom", in_layout=False)
    draw_text(
        layout.width,
        -1.65,
        "Risk of bias" if len(domains) > 3 else "Bias",
        ha="right",
        weight="bold",
    )
    for x, domain in zip(layout.rating_centers, domains, strict=True):
        draw_text(x, -0.85, domain[0].upper(), ha="center", weight="bold")
    domain_key = ", ".join(f"{domain[0].upper()} {format_domain(domain)}" for domain in domains)
    rating_key = ", ".join(
        f"{style.symbol or 'blank'} {rating.label}"
        for rating, style in RATING_STYLES.items()
        if style.symbol or rating in ratings
    )
    draw_text(0, len(rows) + 2.9, f"Risk of bias: {domain_key}; {rating_key}.")
