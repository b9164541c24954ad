"""Measure and outline text from a cache, since shaping it dominates the rendering of a figure."""

import functools
import re

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import text_to_path

FONT_SCALE = text_to_path.FONT_SCALE
CACHE_SIZE = 4096


def measure_text(text: str, font: FontProperties) -> tuple[float, float, float]:
    """Return the width, height and descent in em of the single line ``text``."""
    font = _normalize_size(font)
    widths, ascents, descents = zip(
        *(_measure_token(token, font) for token in _tokenize_text(text)), strict=True
    )
    return sum(widths), max(ascents) + max(descents), max(descents)


def outline_text(text: str, font: FontProperties) -> Path:
    """Return the outline in em of the single line ``text``, whose baseline starts at (0, 0)."""
    font = _normalize_size(font)
    vertices, codes, offset = [], [], 0.0
    for token in _tokenize_text(text):
        token_vertices, token_codes = _outline_token(token, font)
        vertices.append(token_vertices + (offset, 0))
        codes.append(token_codes)
        offset += _measure_token(token, font)[0]
    return Path(np.concatenate(vertices), np.concatenate(codes))


def _tokenize_text(text: str) -> list[str]:
    """Split ``text`` at each digit, so that all numbers share a few cache entries.

    Non-ASCII text is one token, because it may be written from right to left.
    """
    return re.findall(r"\d|\D+", text) if text and text.isascii() else [text]


def _normalize_size(font: FontProperties) -> FontProperties:
    """Return a copy of ``font`` at ``FONT_SCALE`` points, as a cache key for every size."""
    font = font.copy()
    font.set_size(FONT_SCALE)
    return font


@functools.lru_cache(CACHE_SIZE)
def _measure_token(token: str, font: FontProperties) -> tuple[float, float, float]:
    """Return the width, ascent and descent of ``token`` in em."""
    width, height, descent = text_to_path.get_text_width_height_descent(token, font, ismath=False)
    return width / FONT_SCALE, (height - descent) / FONT_SCALE, descent / FONT_SCALE


@functools.lru_cache(CACHE_SIZE)
def _outline_token(token: str, font: FontProperties) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N, 2) vertices in em and the (N,) path codes of ``token``."""
    vertices, codes = text_to_path.get_text_path(font, token)
    return np.divide(vertices, FONT_SCALE), np.array(codes, Path.code_type)
