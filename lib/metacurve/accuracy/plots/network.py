"""The graph of direct comparisons between tests."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from metacurve import plotting
from metacurve.accuracy.data import AccuracyData
from metacurve.accuracy.fit import AccuracyFit
from metacurve.accuracy.plots.style import get_color
from metacurve.accuracy.plots.validation import resolve_counts
from metacurve.accuracy.summaries.network import Network, count_tests
from metacurve.errors import DataError
from metacurve.formatting import format_count
from metacurve.validation import validate_options

MAX_LABEL_LINE_LENGTH = 18
MAX_NODE_AREA, MAX_LINE_WIDTH = 700, 7


@validate_options
def plot_network(data: AccuracyData | AccuracyFit, *, ax: Axes | None = None) -> Axes:
    """Plot the network of tests, with an edge between two tests that a study compares directly.

    A node's area increases with the number of studies of its test, and an edge's width with the
    number that evaluate both tests. The legend shows the narrowest and the widest edge.

    Parameters
    ----------
    data : AccuracyData or AccuracyFit
        Data with several tests, or a fit with the covariate ``test``.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    DataError
        If ``test`` is not a covariate, as for data with fewer than two tests.
    """
    counts = resolve_counts(data, None)
    if not count_tests(counts):
        raise DataError(
            'A network needs data with several tests, or a fit with covariates="test".',
            options=("covariates",),
        )
    network = Network.from_counts(counts)
    angles = np.linspace(0, 2 * np.pi, len(network.labels), endpoint=False)
    node_positions = np.column_stack([np.sin(angles), np.cos(angles)])
    node_study_counts, edge_study_counts = (
        network.study_counts.diagonal(),
        np.triu(network.study_counts, 1),
    )
    ax = plotting.axes(ax, (6.4, 5.6))
    unique_study_counts = np.unique(edge_study_counts[edge_study_counts > 0])
    for edge_study_count in unique_study_counts:
        line_style: dict[str, Any] = {
            "color": "0.55",
            "lw": 0.5 + MAX_LINE_WIDTH * edge_study_count / node_study_counts.max(),
        }
        for node_indices in np.argwhere(edge_study_counts == edge_study_count):
            ax.plot(*node_positions[node_indices].T, zorder=1, **line_style)
        if edge_study_count in unique_study_counts[[0, -1]]:
            ax.plot(
                [], [], label=format_count(int(edge_study_count), "study", "studies"), **line_style
            )
    node_areas = 25 + MAX_NODE_AREA * node_study_counts / node_study_counts.max()
    node_x, node_y = node_positions.T
    ax.scatter(node_x, node_y, s=node_areas, color=get_color(0), edgecolor="white", zorder=2)
    for label, node_study_count, node_position, node_area in zip(
        network.labels, node_study_counts, node_positions, node_areas, strict=True
    ):
        x_sign, y_sign = np.sign(node_position.round(1)).astype(int)
        ax.annotate(
            plotting.literal(textwrap.fill(f"{label} ({node_study_count})", MAX_LABEL_LINE_LENGTH)),
            node_position,
            node_position * (np.sqrt(node_area) / 2 + 4),
            textcoords="offset points",
            ha=("center", "left", "right")[x_sign],
            va=("center", "bottom", "top")[y_sign],
            size="small",
        )
    ax.set(xlim=(-1.7, 1.7), ylim=(-1.55, 1.35), aspect="equal")
    ax.set_axis_off()
    if edge_study_counts.any():
        ax.legend(loc="lower center", ncols=2, fontsize="small", title="Direct comparisons")
    return ax
