"""Draw what was read over a faded copy of the figure."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from metacurve.harms.digitization.page import Box
from metacurve.harms.digitization.panel import Panel
from metacurve.harms.digitization.risk_table import RiskRow
from metacurve.harms.follow_up.curve_repair import Curve
from metacurve.numerics.arrays import Floats

TEXT_SIZE = 20
_LEFT_MARGIN = 4 * TEXT_SIZE
_COLORS = ("#B0007A", "#006B3C", "#1A1AB8", "#7A3E00")


def draw_overlay(
    panel: Panel,
    start_value: float,
    curves: Mapping[str, Curve],
    rows: Mapping[str, RiskRow],
    censoring_times: Mapping[str, Floats],
) -> Image.Image:
    """Draw each arm's ``curves``, ``rows`` and ``censoring_times`` over the image of ``panel``.

    The curves are drawn from their values, and rise if ``start_value`` is 0. The values of the
    ticks, the names and the numbers at risk are in margins, where they cover no text.
    """
    size = panel.text_size
    boxes = [panel.plot_area, *(word.box for word in panel.words)]
    region = Box.enclose(boxes).expand(2 * size)
    region = Box(*np.maximum(region[:2], 0), *np.minimum(region[2:], panel.page.image.size))
    scale = TEXT_SIZE / size
    shape = round(region.width * scale), round(region.height * scale)
    original = panel.page.image.resize(shape, Image.Resampling.BICUBIC, region)
    arm_height = (3 if rows else 2) * TEXT_SIZE
    footer_top = shape[1] + 2 * TEXT_SIZE
    image = Image.new(
        "RGB", (_LEFT_MARGIN + shape[0], footer_top + arm_height * len(curves)), "white"
    )
    image.paste(Image.blend(original, Image.new("RGB", shape, "white"), 0.55), (_LEFT_MARGIN, 0))
    draw = ImageDraw.Draw(image)
    font, small_font = (ImageFont.load_default(factor * TEXT_SIZE) for factor in (1.2, 0.9))

    def locate(x: Floats | float, y: Floats | float) -> Any:
        """Convert page coordinates to the flat tuple (x, y, x, y, …) that Pillow accepts."""
        points = (np.column_stack([x, y]) - region[:2]) * scale + (_LEFT_MARGIN - 0.5, -0.5)
        return tuple(points.ravel().tolist())

    def locate_values(time: Floats, survival: Floats) -> list[float]:
        values = survival if start_value else 1 - survival
        return locate(panel.x.convert_to_pixel(time), panel.y.convert_to_pixel(values))

    time_scale = panel.main.x
    for value, position in zip(time_scale.values, time_scale.axis.positions, strict=True):
        x, _ = locate(position, 0)
        draw.line((x, shape[1] - 8, x, shape[1]), "black")
        draw.text((x, shape[1] + 2), f"{value:g}", "black", small_font, "ma")
    for value, position in zip(panel.y.values, panel.y.axis.positions, strict=True):
        _, y = locate(0, position)
        draw.line((_LEFT_MARGIN - 8, y, _LEFT_MARGIN, y), "black")
        draw.text((_LEFT_MARGIN - 12, y), f"{100 * value:g}%", "black", small_font, "rm")
    for index, ((name, curve), color) in enumerate(zip(curves.items(), _COLORS, strict=False)):
        draw.line(locate_values(curve.time, curve.survival), color, 2)
        times = censoring_times[name]
        for x, y in np.reshape(locate_values(times, curve.evaluate_at(times)), (-1, 2)).tolist():
            draw.line((x, y - 5, x, y + 5), color)
        y = footer_top + arm_height * index + TEXT_SIZE / 2
        draw.line((TEXT_SIZE, y, 3 * TEXT_SIZE, y), color, 2)
        draw.text((3.5 * TEXT_SIZE, y), name, color, font, "lm")
        if row := rows.get(name):
            for time, count in zip(row.times, row.counts, strict=True):
                x, _ = locate(time_scale.convert_to_pixel(time), 0)
                text = f"{count:g}" if count >= 0 else "?"
                draw.text((x, y + 1.3 * TEXT_SIZE), text, color, font, "mm")
    return image
