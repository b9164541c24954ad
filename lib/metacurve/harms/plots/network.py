"""Plot the network of treatments and their direct comparisons."""

import numpy as np
from matplotlib.axes import Axes

from metacurve.formatting import truncate_text
from metacurve.harms.hazard_ratio import HazardRatioFit
from metacurve.harms.hazard_ratio.comparisons import count_direct_trials, list_direct_pairs
from metacurve.harms.plots.style import compute_marker_areas
from metacurve.harms.summaries.network import require_hazard_ratio_fit
from metacurve.plotting import BLUE, GREY, VERMILION, axes, literal
from metacurve.validation import validate_options

_MAX_LABEL_LENGTH = 30
_LABEL_RADIUS = 1.2
# Off-centre, because the diameters of a regular polygon all cross at their midpoints.
_EDGE_LABEL_POSITION = 0.42


@validate_options
def plot_network(fit: HazardRatioFit, *, ax: Axes | None = None) -> Axes:
    """Plot the analysed treatments as nodes, and their direct comparisons as edges.

    A node's area increases with its number of patients, and the control is at the top. An edge's
    width and label give its number of trials. A multi-arm trial counts for each of its edges.

    Parameters
    ----------
    fit : HazardRatioFit
        From :func:`fit_hazard_ratio`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Raises
    ------
    DataError
        If ``fit`` is not a hazard-ratio fit.
    """
    require_hazard_ratio_fit(fit, allow_covariates=True)
    ax, nodes = axes(ax, (6.4, 4.6)), list(fit.design.nodes)
    angles = np.linspace(0, 2 * np.pi, len(nodes), endpoint=False)
    node_positions = np.column_stack([np.sin(angles), np.cos(angles)]).round(9)
    pairs, trial_counts = list_direct_pairs(fit.design), count_direct_trials(fit.design)
    max_trial_count = max(trial_counts[pair] for pair in pairs)
    for pair in pairs:
        edge_endpoints = node_positions[list(pair)]
        ax.plot(
            *edge_endpoints.T, color=GREY, linewidth=0.5 + 4 * trial_counts[pair] / max_trial_count
        )
        x, y = edge_endpoints[0] + _EDGE_LABEL_POSITION * (edge_endpoints[1] - edge_endpoints[0])
        label_box_style = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "edgecolor": GREY}
        ax.text(
            x, y, str(trial_counts[pair]), ha="center", va="center", size=8, bbox=label_box_style
        )
    patient_counts = fit.design.arms.groupby("treatment")["n"].sum()[nodes].to_numpy()
    colors = [VERMILION] + [BLUE] * len(fit.treatments)
    ax.scatter(
        node_positions[:, 0],
        node_positions[:, 1],
        s=5 * compute_marker_areas(patient_counts, patient_counts.max()),
        c=colors,
        zorder=4,
    )
    for treatment, patient_count, (x, y) in zip(
        nodes, patient_counts, _LABEL_RADIUS * node_positions, strict=True
    ):
        label = f"{literal(truncate_text(treatment, _MAX_LABEL_LENGTH))}\nn = {patient_count:,}"
        alignment = "center" if x == 0 else "left" if x > 0 else "right"
        ax.text(x, y * (1.08 if x == 0 else 1), label, ha=alignment, va="center", size=9)
    ax.set(xlim=(-1.9, 1.9), ylim=(min(node_positions[:, 1]) - 0.5, 1.5), aspect="equal")
    ax.set_axis_off()
    return ax
