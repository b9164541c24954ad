"""Read the QUADAS-2 symbols that a plot draws as markers."""

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import TextPath


def read_symbols(ax):
    """Map each (x, y) of ``ax`` that has a glyph as its marker to that glyph's character."""
    font = FontProperties(weight="bold")
    glyphs = {symbol: TextPath((0, 0), symbol, 1, font) for symbol in "+?−"}
    return {
        tuple(point): symbol
        for line in ax.lines
        for symbol, glyph in glyphs.items()
        if isinstance(marker := line.get_marker(), Path)
        and np.array_equal(marker.codes, glyph.codes)
        for point in line.get_xydata()
    }
