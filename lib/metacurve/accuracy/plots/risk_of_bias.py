"""The QUADAS-2 figures. Symbols, hatching and fill distinguish the ratings without colour."""

from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.ticker import PercentFormatter
from matplotlib.transforms import Affine2D

from metacurve import plotting
from metacurve.accuracy.data import AccuracyData
from metacurve.accuracy.data.counts import Counts
from metacurve.accuracy.data.quadas import OVERALL, Assessments, format_domain, parse_assessments
from metacurve.accuracy.data.quadas_columns import APPLICABILITY, RISK_OF_BIAS, Item, Rating
from metacurve.accuracy.fit import AccuracyFit
from metacurve.accuracy.plots.style import add_bottom_legend
from metacurve.accuracy.summaries.observed import compute_observed_accuracy
from metacurve.accuracy.summaries.own_thresholds import get_level_tests
from metacurve.documents.images.heading_row import HeadingRow
from metacurve.documents.images.text_outlines import outline_text
from metacurve.errors import DataError
from metacurve.formatting import format_value, truncate_text
from metacurve.numerics.arrays import Floats, Ints
from metacurve.validation import validate_options

type RiskOfBiasDomain = Literal[
    "overall", "patient_selection", "index_test", "reference_standard", "flow_and_timing"
]


class RatingStyle(NamedTuple):
    """A rating's colour, its traffic-light marker and symbol, and the hatching of its bars."""

    color: str
    marker: str
    symbol: str
    hatch: str


RATING_STYLES = frozendict(
    {
        Rating.LOW: RatingStyle("#7FCEB9", "o", "+", ""),
        Rating.UNCLEAR: RatingStyle("#F8F1A0", "D", "?", ".."),
        Rating.HIGH: RatingStyle(plotting.VERMILION, "s", "−", "//"),
        Rating.NOT_RATED: RatingStyle("white", "o", "", ""),
    }
)
ASPECT_TITLES = frozendict({RISK_OF_BIAS: "Risk of bias", APPLICABILITY: "Applicability concerns"})
_FILL_STYLES: tuple[Literal["none", "left", "full"], ...] = "none", "left", "full", "full"
ROW_HEIGHT_INCHES = 0.27
HEADING_HEIGHT_INCHES = 0.65
MAX_TRAFFIC_LIGHT_ROWS = 300
ASPECT_GAP = 0.7
"""The space between the two aspects, in rows or columns."""


@validate_options
def plot_risk_of_bias(
    data: AccuracyData,
    *,
    kind: Literal["traffic_light", "summary"] = "traffic_light",
    ax: Axes | None = None,
) -> Axes:
    """Plot the QUADAS-2 ratings of risk of bias and of concerns about applicability.

    Parameters
    ----------
    data : AccuracyData
        Data with the columns that :func:`tabulate_risk_of_bias` describes.
    kind : {"traffic_light", "summary"}
        Each study's rating in each domain, or the percentage of studies with each rating. A study
        of several tests has an assessment for each.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    DataError
        If there are no ratings, their coding is ambiguous, a study's rows disagree, or the
        traffic-light plot would have more than 300 rows.
    """
    assessments = parse_assessments(data)
    draw_figure = _draw_summary if kind == "summary" else _draw_traffic_lights
    return draw_figure(assessments, ax)


def mark_risk_of_bias(
    ax: Axes,
    fit: AccuracyFit,
    level_index: int,
    domain: str,
    points: Floats,
    areas: Floats | float,
    color: str,
    marker: str,
) -> None:
    """Fill the markers of the studies of ``fit`` at ``level_index`` by their rating in ``domain``.

    ``points`` has shape (2, studies, K), and ``areas`` broadcasts to (studies, K). The markers have
    ``color`` and ``marker``. Low risk is open, unclear half filled, and high filled.
    """
    counts = fit.fitted_counts()
    ratings = get_study_ratings(parse_assessments(fit.data), counts, level_index, domain)
    has_data = compute_observed_accuracy(counts, level_index).totals.any(axis=(1, 2))
    areas = np.broadcast_to(areas, points.shape[1:])
    domain_suffix = "" if domain == OVERALL else f" in {format_domain(domain)}"
    for rating, fill_style in zip(RATING_STYLES, _FILL_STYLES, strict=True):
        is_selected = has_data & (ratings == rating)
        if not is_selected.any():
            continue
        is_rated = rating != Rating.NOT_RATED
        x, y = points[:, is_selected]
        ax.scatter(x, y, areas[is_selected], marker=marker, fc="none", ec=color, lw=0.8)
        marker_style = MarkerStyle(marker if is_rated else "x", fillstyle=fill_style)
        ax.scatter(x, y, areas[is_selected], marker=marker_style, color=color, lw=0.8, alpha=0.7)
        label = f"{rating.label} risk{domain_suffix or ' of bias'}" if is_rated else rating.label
        if label.capitalize() not in ax.get_legend_handles_labels()[1]:
            ax.plot(
                [],
                [],
                "o" if is_rated else "x",
                fillstyle=fill_style,
                color=plotting.GREY,
                label=label.capitalize(),
            )


def get_study_ratings(
    assessments: Assessments, counts: Counts, level_index: int, domain: str
) -> Ints:
    """Return the risk of bias in ``domain`` of each study of ``counts``, for a level's test.

    If the level ``level_index`` has several tests of a study, the rating is the highest.
    """
    labels = assessments.labels.assign(rating=assessments.get_risk_of_bias(domain))
    if "test" in labels and (test := get_level_tests(counts)[level_index]):
        labels = labels[labels.test.map(format_value) == test]
    ratings = labels.groupby("study").rating.max()
    return ratings.reindex(counts.studies, fill_value=Rating.NOT_RATED).to_numpy()


def draw_ratings(ax: Axes, ratings: Ints, x: Floats, y: Ints, marker_size: float) -> list[Line2D]:
    """Draw a traffic light of ``marker_size`` points for each of ``ratings``, shape (y, x).

    Return the legend's handles.
    """
    handles = []
    for rating in _list_legend_ratings(ratings):
        style = RATING_STYLES[rating]
        row_indices, column_indices = np.nonzero(ratings == rating)
        points = x[column_indices], y[row_indices]
        marker_style: dict[str, Any] = {
            "marker": style.marker,
            "mfc": style.color,
            "mec": "0.3",
            "mew": marker_size / 22,
            "linestyle": "none",
            "markersize": marker_size * (0.85 if style.marker == "D" else 1),
        }
        ax.plot(*points, **marker_style)
        if style.symbol:
            _draw_symbols(ax, style.symbol, *points, font_size=0.7 * marker_size)
        label = f"{rating.label.capitalize()} {style.symbol and f'({style.symbol})'}"
        handles.append(Line2D([], [], label=label, **marker_style))
    return handles


def _draw_symbols(ax: Axes, symbol: str, x: Floats, y: Ints, font_size: float) -> None:
    """Centre the bold ``symbol`` on each point, as one artist instead of a text for each."""
    glyph = outline_text(symbol, FontProperties(weight="bold"))
    extents = glyph.get_extents()
    marker = glyph.transformed(Affine2D().translate(*-extents.get_points().mean(axis=0)))
    # matplotlib scales a marker by its most distant vertex.
    marker_size = 2 * font_size * np.abs(marker.vertices).max()
    ax.plot(x, y, linestyle="none", marker=marker, ms=marker_size, mew=0, color="black")


def _compute_positions(items: list[Item], gap: float) -> Floats:
    """Space ``items`` one unit apart, with ``gap`` more between their aspects."""
    return np.arange(len(items)) + gap * np.array(
        [item.aspect != items[0].aspect for item in items]
    )


def _group_by_aspect(items: list[Item], positions: Floats) -> dict[str, Floats]:
    """Map the title of each aspect in ``items`` to its ``positions``."""
    aspects = np.array([item.aspect for item in items])
    return {ASPECT_TITLES[item.aspect]: positions[aspects == item.aspect] for item in items}


def _list_legend_ratings(ratings: Ints) -> list[Rating]:
    return [rating for rating in RATING_STYLES if rating != Rating.NOT_RATED or rating in ratings]


def _draw_traffic_lights(assessments: Assessments, ax: Axes | None) -> Axes:
    items, row_count = list(assessments.ratings), len(assessments.labels)
    if row_count > MAX_TRAFFIC_LIGHT_ROWS:
        raise DataError(
            f"A traffic-light plot holds {MAX_TRAFFIC_LIGHT_ROWS} assessments, not {row_count:,}. "
            "Use kind='summary'.",
            options=("kind",),
        )
    ratings = np.column_stack(list(assessments.ratings.values()))
    positions = _compute_positions(items, ASPECT_GAP)
    row_labels = [
        plotting.literal(", ".join(truncate_text(format_value(value), 32) for value in row))
        for row in assessments.labels.to_numpy()
    ]
    width = 0.08 * max(map(len, row_labels)) + 0.66 * len(items) + 0.8
    ax = plotting.axes(ax, (max(width, 4.5), 1.3 + ROW_HEIGHT_INCHES * row_count))
    handles = draw_ratings(ax, ratings, positions, np.arange(row_count), marker_size=13)
    for title, aspect_positions in _group_by_aspect(items, positions).items():
        ax.annotate(
            title,
            (np.mean(aspect_positions), 1),
            (0, 32),
            xycoords=ax.get_xaxis_transform(),
            textcoords="offset points",
            ha="center",
            weight="bold",
        )
        ax.axvspan(aspect_positions[-1] - 0.45, aspect_positions[-1] + 0.45, fc="0.93")
    column_labels = ["\n".join(format_domain(item.domain).rsplit(" ", 1)) for item in items]
    ax.set_xticks(positions, map(str.capitalize, column_labels), size=8)
    ax.set_yticks(range(row_count), row_labels, size=9)
    ax.set(xlim=(-0.5, positions[-1] + 0.5), ylim=(row_count - 0.4, -0.6))
    ax.add_artist(HeadingRow(-0.6 - HEADING_HEIGHT_INCHES / ROW_HEIGHT_INCHES, -0.6))
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    ax.legend(handles=handles, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=4, fontsize=9)
    return ax


def _draw_summary(assessments: Assessments, ax: Axes | None) -> Axes:
    items = list(assessments.ratings)
    ratings = np.array(list(assessments.ratings.values()))
    positions = _compute_positions(items, 1 + ASPECT_GAP / 2)
    ax = plotting.axes(ax, (6.4, 1.6 + 0.3 * positions[-1]))
    offsets = np.zeros(len(items))
    for rating in _list_legend_ratings(ratings):
        style, rating_counts = RATING_STYLES[rating], (ratings == rating).sum(axis=1)
        proportions = rating_counts / ratings.shape[1]
        bar_style: dict[str, Any] = {
            "facecolor": style.color,
            "hatch": style.hatch,
            "edgecolor": "0.3",
            "lw": 0.6,
        }
        bars = ax.barh(
            positions, proportions, 0.8, offsets, label=rating.label.capitalize(), **bar_style
        )
        ax.bar_label(
            bars,
            [str(count or "") for count in rating_counts],
            label_type="center",
            size=8,
            bbox={"facecolor": "white", "edgecolor": "none", "pad": 1},
        )
        offsets += proportions
    for title, aspect_positions in _group_by_aspect(items, positions).items():
        ax.text(0, aspect_positions[0] - 0.6, title, weight="bold")
    ax.set_yticks(positions, [format_domain(item.domain).capitalize() for item in items])
    unit = "assessments, one for each study and test" if "test" in assessments.labels else "studies"
    ax.set(xlim=(0, 1), ylim=(positions[-1] + 0.6, -1.2), xlabel=f"Percentage of {unit}")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    add_bottom_legend(ax, column_count=4)
    return ax
