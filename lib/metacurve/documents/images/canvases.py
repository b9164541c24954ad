"""The PNG and SVG canvases of a report, which take their text from ``text_outlines``.

matplotlib's own canvases shape each string again for the layout and for each format.
"""

import codecs
import functools
from typing import Any, BinaryIO, override

from matplotlib.backend_bases import GraphicsContextBase, RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.transforms import Affine2D

from metacurve.documents.images.text_outlines import measure_text, outline_text


class _CachedMetricsRenderer(RendererBase):
    @override
    def get_text_width_height_descent(
        self, s: str, prop: FontProperties, ismath: Any
    ) -> tuple[float, float, float]:
        if ismath:
            return super().get_text_width_height_descent(s, prop, ismath)
        width, height, descent = measure_text(s, prop)
        em = self._get_em(prop)
        return em * width, em * height, em * descent

    def _get_em(self, font: FontProperties) -> Any:
        """Return the size of ``font`` in the renderer's pixels."""
        return self.points_to_pixels(font.get_size_in_points())


class _SvgRenderer(_CachedMetricsRenderer, RendererSVG):
    pass


class _PngRenderer(_CachedMetricsRenderer, RendererAgg):
    @override
    def draw_text(
        self,
        gc: GraphicsContextBase,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        if ismath:
            super().draw_text(gc, x, y, s, prop, angle, ismath, mtext)
            return
        transform = Affine2D().scale(self._get_em(prop)).rotate_deg(angle)
        gc.set_linewidth(0)
        gc.set_snap(False)
        self.draw_path(
            gc, outline_text(s, prop), transform.translate(x, self.height - y), gc.get_rgb()
        )


class PngCanvas(FigureCanvasAgg):
    """The canvas on which ``figure`` is laid out and saved as PNG."""

    def __init__(self, figure: Figure) -> None:
        super().__init__(figure)
        self._create_renderer = functools.lru_cache(maxsize=1)(_PngRenderer)

    @override
    def get_renderer(self) -> RendererAgg:
        self.renderer = self._create_renderer(*self.get_width_height(), self.figure.dpi)
        return self.renderer


class SvgCanvas(FigureCanvasSVG):
    """The canvas on which a figure is saved as SVG, with no date."""

    @override
    def print_svg(self, filename: BinaryIO, *, bbox_inches_restore: Any = None, **_: Any) -> None:
        image_dpi, self.figure.dpi = self.figure.dpi, self.fixed_dpi
        vector_renderer = _SvgRenderer(
            *self.figure.bbox.size,
            codecs.getwriter("utf-8")(filename),
            image_dpi=image_dpi,
            metadata={"Date": None},
        )
        width, height = self.figure.get_size_inches()
        renderer: Any = MixedModeRenderer(
            self.figure, width, height, image_dpi, vector_renderer, None, bbox_inches_restore
        )
        self.figure.draw(renderer)
        renderer.finalize()
