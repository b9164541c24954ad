"""Split a tall image between the pages of a Word report."""

import io
import itertools

import numpy as np
import PIL.Image

from metacurve.documents.images.rendering import PNG_OPTIONS, Image

SPLIT_TOLERANCE = 0.02
"""How far from an equal division an image may be split, as a proportion of a part's height."""


def split_png(image: Image, part_count: int) -> list[bytes]:
    """Split the PNG of ``image`` into ``part_count`` of similar height, at the lightest rows.

    Each part starts with the last of ``image.heading_rows`` that is above it.
    """
    if part_count == 1:
        return [image.png]
    pixels = np.asarray(PIL.Image.open(io.BytesIO(image.png)))
    height = len(pixels)
    radius = round(SPLIT_TOLERANCE * height / part_count)
    boundaries = [
        row - radius + int(pixels[row - radius : row + radius].sum(axis=(1, 2)).argmax())
        for row in np.linspace(0, height, part_count + 1, dtype=int)[1:-1].tolist()
    ]
    heading_rows = np.multiply(image.heading_rows, height / image.height).clip(0).astype(int)
    parts = []
    for top, bottom in itertools.pairwise([0, *boundaries, height]):
        # A heading that starts the part is selected too, and none of its pixels is repeated.
        headings = [
            pixels[start : min(end, top)]
            for start, end in heading_rows
            if start < top + (end - start) / 2
        ]
        part = np.concatenate([*headings[-1:], pixels[top:bottom]])
        buffer = io.BytesIO()
        PIL.Image.fromarray(part).save(buffer, "PNG", **PNG_OPTIONS)
        parts.append(buffer.getvalue())
    return parts
