"""Read the layouts that journals and statistical programs use."""

import numpy as np
import pytest

from metacurve import DataError, harms
from tests.harms.digitization.figures import (
    compute_max_rmse,
    describe_trial,
    list_printed_cells,
    write_figure,
)

pytestmark = pytest.mark.usefixtures("without_tesseract")


def assert_exact_reading(path, figure):
    result = harms.digitize_figure(path)
    assert "figure_vector" in result.note_codes
    assert compute_max_rmse(result, figure) < 0.001
    assert result.at_risk.values.tolist() == list_printed_cells(figure)


def write_inset_figure(directory, inset_factor=1):
    """Write a chart with an inset, whose incidences are ``inset_factor`` times the chart's."""
    figure = describe_trial(
        "a.pdf", scales=(120, 300), size=400, is_rising=True, is_percent=True, legend="", mark=""
    )

    def draw_inset(ax):
        inset = ax.inset_axes((0.15, 0.45, 0.8, 0.55))
        for arm, color, offset in zip(figure["arms"], figure["colors"], (4, -5), strict=True):
            incidence = 100 * inset_factor * (1 - np.array(arm["survival"]))
            inset.step(arm["time"], incidence, where="post", color=color)
            inset.text(20, np.interp(22, arm["time"], incidence) + offset, arm["name"], ha="center")
        inset.set(xticks=figure["x_ticks"], yticks=[0, 10, 20, 30], ylim=(0, 30))

    return write_figure(figure, directory, draw_inset), figure


def test_inset_is_read_with_the_outer_table_and_adjacent_labels(tmp_path):
    path, figure = write_inset_figure(tmp_path)
    assert_exact_reading(path, figure)
    with pytest.raises(DataError, match="outer y axis"):
        harms.digitize_figure(path, y_ticks=[0, 50])


def test_inset_with_other_curves_is_rejected(tmp_path):
    path, figure = write_inset_figure(tmp_path, inset_factor=0.7)
    with pytest.raises(DataError, match="inset does not show"):
        harms.digitize_figure(path)
    result = harms.digitize_figure(path, y_ticks=[0, 100], at_risk=False)
    assert compute_max_rmse(result, figure, ["Curve 2", "Curve 1"]) < 0.001


def test_axis_break_under_the_curves_is_skipped(tmp_path):
    figure = describe_trial("a.pdf", scales=(120, 300), legend="top")
    figure |= {"y_ticks": [0.6, 0.7, 0.8, 0.9, 1], "y_labels": ["0", "70", "80", "90", "100"]}
    path = write_figure(figure, tmp_path)
    assert_exact_reading(path, figure)
    curves = harms.digitize_figure(path, y_ticks=[0, 70, 80, 90, 100]).curves
    np.testing.assert_allclose(curves["survival"], harms.digitize_figure(path).curves["survival"])


def test_table_inside_the_frame_with_percentages_and_a_censoring_key(tmp_path):
    figure = describe_trial("a.pdf", size=120, table="none")

    def draw_table_and_key(ax):
        ax.set(xlim=(-5, 38), ylim=(-0.25, 1.03))
        for arm, y in zip(figure["arms"], (-0.1, -0.19), strict=True):
            ax.text(-6, y, arm["name"], ha="right")
            for time, count in zip(figure["x_ticks"], arm["at_risk"], strict=True):
                ax.text(time, y, f"{count} ({count / 1.2:.0f})", ha="center", size=8)
        ax.plot([], [], "k+-", label="Censored")
        ax.legend()

    assert_exact_reading(write_figure(figure, tmp_path, draw_table_and_key), figure)


def test_tick_and_mark_at_the_origin_are_not_curves(tmp_path):
    figure = describe_trial("a.pdf", colors=("#000", "#F00"), has_padding=False)

    def edit(ax):
        ax.tick_params(width=figure["line_width"], length=6)
        ax.plot([0.4], [1], "r+", markersize=9)

    assert_exact_reading(write_figure(figure, tmp_path, edit), figure)


def test_overlay_draws_no_text_over_the_figure(tmp_path):
    overlay = harms.digitize_figure(write_figure(describe_trial("a.pdf"), tmp_path)).overlay
    brightness = np.asarray(overlay).max(-1)
    # The copy is faded, so only the tick values and their marks are black.
    is_black, is_gray = brightness < 40, brightness == 140
    black_rows, black_columns = np.nonzero(is_black)
    rows, columns = np.nonzero(is_gray & (is_gray.sum(1) > 200)[:, None])
    assert black_rows.size and rows.size
    assert ((black_columns <= 80) | (black_rows > rows.max() + 100)).all()
