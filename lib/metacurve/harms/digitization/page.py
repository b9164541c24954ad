"""A page as pixels, words and paths. Coordinates are pixels, from the top left corner."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from PIL import Image, ImageOps

from metacurve.errors import DataError, Fault
from metacurve.numerics.arrays import Floats

MANUAL_REMEDY = "Use a vector or larger copy of the figure, or digitise it in another program."


def create_error(problem: str, remedy: str = MANUAL_REMEDY, *options: str) -> DataError:
    """Create the error for an unreadable figure, whose ``remedy`` names the keyword ``options``."""
    return DataError(Fault(problem, remedy, options=options))


class Box(NamedTuple):
    """A rectangle."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def enclose(cls, boxes: Iterable[Box]) -> Self:
        """Create the smallest box that contains ``boxes``."""
        lefts, tops, rights, bottoms = zip(*boxes, strict=True)
        return cls(min(lefts), min(tops), max(rights), max(bottoms))

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def center_x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def center_y(self) -> float:
        return (self.top + self.bottom) / 2

    @property
    def slices(self) -> tuple[slice, slice]:
        """The rows and columns of the nearest whole pixels."""
        left, top, right, bottom = (max(round(edge), 0) for edge in self)
        return slice(top, bottom), slice(left, right)

    def expand(self, margin: float) -> Box:
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def contains(self, other: Box) -> bool:
        """Test whether the center of ``other`` is inside this box."""
        return self.left <= other.center_x <= self.right and (
            self.top <= other.center_y <= self.bottom
        )


@dataclass(frozen=True)
class Word:
    """A run of glyphs. ``text`` is None unless the file stores it. Rotated text reads upwards."""

    box: Box
    text: str | None = None
    is_rotated: bool = False

    @property
    def size(self) -> float:
        """The height of the glyphs."""
        return self.box.width if self.is_rotated else self.box.height


@dataclass(frozen=True, eq=False)
class Stroke:
    """A subpath of a vector file.

    Attributes
    ----------
    points : ndarray, shape (points, 2)
        The vertices, with the control points of any Bézier segment.
    color : tuple of float
        The red, green and blue components on white paper, from 0 to 255.
    width : float
        The line width, or 0 for a shape that is only filled.
    dashes : tuple of float
        The alternating lengths of dashes and gaps. Empty for a solid line.
    clip : Box
        The bounds of the visible region.
    """

    points: Floats
    color: tuple[float, ...]
    width: float
    dashes: tuple[float, ...]
    clip: Box

    @cached_property
    def box(self) -> Box:
        return Box(*self.points.min(0).tolist(), *self.points.max(0).tolist())


@dataclass(frozen=True, eq=False)
class Page:
    """An RGB ``image``, with the ``words`` and ``strokes`` that are known to be on it.

    ``symbols`` are the boxes of the characters that can serve as censoring marks.
    """

    image: Image.Image
    words: list[Word] = field(default_factory=list)
    strokes: list[Stroke] = field(default_factory=list)
    symbols: list[Box] = field(default_factory=list)

    @cached_property
    def darkness(self) -> np.ndarray:
        """The inverted luminance, as bytes with shape (rows, columns)."""
        return np.asarray(ImageOps.invert(self.image.convert("L")))

    def invert(self) -> Page:
        """Return the negative of this page."""
        strokes = [
            replace(stroke, color=tuple(255 - component for component in stroke.color))
            for stroke in self.strokes
        ]
        return replace(self, image=ImageOps.invert(self.image), strokes=strokes)

    def get_absorption(self, box: Box) -> Floats:
        """Return the inverted RGB components within ``box``, with shape (rows, columns, 3)."""
        return 255.0 - self._pixels[box.slices]

    @cached_property
    def _pixels(self) -> np.ndarray:
        return np.asarray(self.image)
