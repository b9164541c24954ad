"""The matplotlib style of every figure, and the escaping of user-supplied labels."""

from typing import Any

import matplotlib.pyplot as plt
from cycler import cycler
from matplotlib import font_manager
from matplotlib.axes import Axes

# Okabe and Ito's palette, which is distinguishable under the common colour vision deficiencies.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = PALETTE = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
)
GREY = "#777777"

# matplotlib's own font has no Chinese, Japanese or Korean, and it warns of any font that is absent.
_EAST_ASIAN_FONTS = {
    "Arial Unicode MS",
    "Droid Sans Fallback",
    "Hiragino Sans",
    "Malgun Gothic",
    "Microsoft YaHei",
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "PingFang SC",
    "WenQuanYi Zen Hei",
    "Yu Gothic",
} & set(font_manager.get_font_names())

STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.constrained_layout.use": True,
    "figure.dpi": 110,
    "figure.figsize": (6.4, 4.2),
    "font.family": ["sans-serif", *sorted(_EAST_ASIAN_FONTS)],
    "font.size": 10,
    "legend.frameon": False,
    "savefig.dpi": 300,
}


def use_style() -> None:
    """Apply the book's style to all subsequent figures."""
    plt.style.use(STYLE)


def axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    """Return ``ax``, or create axes in the book's style.

    Parameters
    ----------
    ax : matplotlib.axes.Axes or None
        Existing axes, which are returned unchanged.
    size : tuple of float, optional
        The width and height of a new figure, in inches.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if ax is not None:
        return ax
    # The first figure loads a notebook's backend, whose settings a style context would undo.
    figure = plt.figure(figsize=size or STYLE["figure.figsize"], layout="constrained")
    with plt.style.context(STYLE):
        return figure.add_subplot()


def literal(label: object) -> str:
    """Escape a label so that matplotlib draws it verbatim.

    Parameters
    ----------
    label : object
        The label, which may contain ``$`` or start with ``_``.

    Returns
    -------
    str
    """
    text = str(label).replace("$", r"\$")
    # A legend skips labels that start with an underscore.
    return f" {text}" if text.startswith("_") else text
