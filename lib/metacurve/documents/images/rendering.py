"""Render a matplotlib figure as SVG and PNG."""

import io
import math
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
lazy import matplotlib.pyplot as plt
lazy from matplotlib.figure import Figure
lazy from matplotlib.text import Text

lazy from metacurve.documents.images.canvases import PngCanvas, SvgCanvas
lazy from metacurve.documents.images.heading_row import HeadingRow

PRINT_DPI = 300
SCREEN_DPI = 96
MAX_PIXELS = 40e6
# Run-length encoding suits flat colours, and is several times faster than zlib's default strategy.
PNG_OPTIONS = frozendict(compress_type=zlib.Z_RLE)

MISSING_FONT_WARNING = (
    "No font on this computer has some characters of your labels, so PNG figures show boxes for "
    "them. Install one that has them, such as Noto Sans CJK."
)


class Image(NamedTuple):
    """A figure in both formats, with its size in inches and its smallest font size in points.

    ``heading_rows`` has the top and bottom of each row of headings, in inches from the top.
    """

    svg: bytes
    png: bytes
    width: float
    height: float
    min_font_size: float
    heading_rows: Sequence[Sequence[float]] = ()


def use_file_backend() -> None:
    """Select a matplotlib backend that opens no window."""
    plt.switch_backend("agg")


def describe_warnings(messages: Iterable[str]) -> list[str]:
    """List the distinct warning ``messages``, with one for all glyphs that a font lacks."""
    return list(
        dict.fromkeys(
            MISSING_FONT_WARNING if "missing from font" in message else message
            for message in messages
        )
    )


def detach_figure(drawing: Any) -> Figure:
    """Return the figure of ``drawing`` (a figure, axes or array of axes), closed in pyplot."""
    figure = drawing if isinstance(drawing, Figure) else np.ravel(drawing)[0].figure.figure
    plt.close(figure)
    return figure


def render_figure(figure: Figure) -> Image:
    """Render ``figure``, cropped to its content. The text of the SVG remains editable."""
    png_canvas = PngCanvas(figure)
    if layout_engine := figure.get_layout_engine():
        layout_engine.execute(figure)
    bounding_box = figure.get_tightbbox().padded(0.05)
    heading_rows = [
        (bounding_box.y1 - row.get_transform().transform(row.edges)[:, 1] / figure.dpi).tolist()
        for row in figure.findobj(HeadingRow)
    ]
    dpi = min(PRINT_DPI, math.sqrt(MAX_PIXELS / (bounding_box.width * bounding_box.height)))
    svg_buffer, png_buffer = io.BytesIO(), io.BytesIO()
    with plt.rc_context({"svg.fonttype": "none", "figure.constrained_layout.use": False}):
        # The layout is already computed, and recomputing it for each format doubles the time.
        figure.set_layout_engine(None)
        png_canvas.print_figure(
            png_buffer,
            format="png",
            bbox_inches=bounding_box,
            dpi=dpi,
            pil_kwargs=dict(PNG_OPTIONS),
        )
        SvgCanvas(figure).print_figure(svg_buffer, format="svg", bbox_inches=bounding_box)
    font_sizes = [float(text.get_fontsize()) for text in figure.findobj(Text) if text.get_text()]
    return Image(
        svg_buffer.getvalue(),
        png_buffer.getvalue(),
        bounding_box.width,
        bounding_box.height,
        min(font_sizes, default=plt.rcParams["font.size"]),
        heading_rows,
    )
