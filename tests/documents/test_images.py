import io

import matplotlib.pyplot as plt
import numpy as np
import PIL.Image
import pytest
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from metacurve.documents.images.heading_row import HeadingRow
from metacurve.documents.images.rendering import PRINT_DPI, render_figure
from metacurve.documents.images.splitting import split_png
from metacurve.documents.images.text_outlines import measure_text

TEXTS = ["0.81 (0.72, 0.90)", "AVA 2004 trial", " 7 ", "Müller −3", "ناصر 2019", r"$\tau^2$ = 10"]


def read_darkness(png):
    return 1 - np.asarray(PIL.Image.open(io.BytesIO(png)).convert("L")) / 255


@pytest.mark.parametrize("text", ["", *TEXTS[:-1]])
@pytest.mark.parametrize("weight", ["normal", "bold"])
def test_cached_metrics_match_matplotlib(text, weight):
    font = FontProperties(size=8, weight=weight)
    expected = text_to_path.get_text_width_height_descent(text, font, ismath=False)
    assert np.multiply(measure_text(text, font), 8) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("text", TEXTS)
def test_png_text_matches_matplotlib(text):
    figure = Figure(layout="none")
    figure.text(0.5, 0.5, text, size=30, rotation=30, color="0.2")
    expected_png = io.BytesIO()
    with plt.rc_context({"text.hinting": "no_hinting"}):
        figure.savefig(expected_png, dpi=PRINT_DPI)
        actual_png = render_figure(figure).png

    def compute_moments(png):
        """Return the total darkness, and the variances and covariance of its coordinates."""
        darkness = read_darkness(png)
        covariance = np.cov(np.nonzero(darkness), aweights=darkness[darkness > 0])
        return [darkness.sum(), *covariance.flat]

    assert compute_moments(actual_png) == pytest.approx(
        compute_moments(expected_png.getvalue()), rel=0.02
    )


def test_svg_has_editable_text_and_rasterized_artists():
    ax = Figure(figsize=(2, 2)).add_subplot(xlabel="Müller 2019")
    ax.scatter([0, 1], [0, 1], rasterized=True)
    svg = render_figure(ax.figure).svg.decode()
    assert ">Müller 2019</text>" in svg and "<image " in svg


@pytest.mark.parametrize(
    ("heading_indices", "expected_headings"),
    [([0], [[0], [0]]), ([0, 4], [[0, 4], [4]]), ([0, 14], [[0], [0, 14]]), ([0, 10], [[0], [10]])],
)
def test_each_part_starts_with_the_heading_of_its_rows(heading_indices, expected_headings):
    ax = Figure(figsize=(1, 4), layout="none").add_axes((0, 0, 1, 1), ylim=(20, 0))
    ax.set_axis_off()
    for index in heading_indices:
        ax.axhspan(index + 0.3, index + 0.7, color=(index / 255, 0, 0), linewidth=0)
        ax.add_artist(HeadingRow(index, index + 1))
    actual_headings = []
    for png in split_png(render_figure(ax.figure), 2):
        reds = np.asarray(PIL.Image.open(io.BytesIO(png)))[:, 100, 0]
        actual_headings.append(np.unique(reds[reds < 20]).tolist())
    assert actual_headings == expected_headings
