"""The public function, and its result."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from PIL import Image

from metacurve.errors import DataError
from metacurve.formatting import format_count
from metacurve.harms.digitization.loading import load_page
from metacurve.results import Result
from metacurve.validation import parse_numbers, require_integer, validate_options
lazy from metacurve.harms.digitization.panel import select_panel
lazy from metacurve.harms.digitization.reading import FigureArm, read_panel

EXTRA_MODULES = ("pypdfium2", "pytesseract", "typst")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class DigitizedFigure(Result):
    """The curves and numbers at risk of one Kaplan–Meier figure.

    Attributes
    ----------
    file : str
        The name of the figure's file.
    arms : tuple of FigureArm
        What was read for each arm.
    time_title : str
        The title of the time axis, or ``""`` if it was not read.
    overlay : PIL.Image.Image
        The curves, ticks and numbers that were read, over a faded copy of the figure.
    """

    file: str
    arms: tuple[FigureArm, ...]
    time_title: str
    overlay: Image.Image

    @property
    def title(self) -> str:
        return f"{format_count(len(self.arms), 'curve')} read from {self.file}"

    def _format_header_lines(self) -> list[str]:
        return [f"Time axis: {self.time_title}"] if self.time_title else []

    @property
    def curves(self) -> pd.DataFrame:
        """Both corners of each step: ``arm``, ``time`` and ``survival``, from 0 to 1."""
        points = {
            arm.name: np.column_stack([arm.curve.time, arm.curve.survival]) for arm in self.arms
        }
        return _stack_arms(points, ["time", "survival"])

    @property
    def at_risk(self) -> pd.DataFrame:
        """The printed numbers at risk: ``arm``, ``time`` and ``at_risk``. It may have no rows.

        Its ``attrs`` make :func:`read` interpolate censoring, as it does for the figure itself.
        """
        table = _stack_arms({arm.name: arm.at_risk for arm in self.arms}, ["time", "at_risk"])
        table.attrs["censoring_method"] = "interpolated"
        return table.astype({"at_risk": int})

    @property
    def censoring(self) -> pd.DataFrame:
        """The censoring marks of a vector figure: ``arm`` and ``time``. It may have no rows."""
        return _stack_arms({arm.name: arm.censoring_times[:, None] for arm in self.arms}, ["time"])

    def summary(self) -> pd.DataFrame:
        """Summarize each curve, for comparison with the paper's text.

        Returns
        -------
        pandas.DataFrame
            A row for each ``arm``, with the number at risk at time 0 as ``n``, the ``median``, the
            ``last_time`` and the ``last_survival``. A value that the figure lacks is missing.
        """
        return pd.DataFrame(
            {
                "arm": arm.name,
                "n": dict(arm.at_risk.tolist()).get(0),
                "median": min(arm.curve.time[arm.curve.survival <= 0.5 + 1e-5], default=np.nan),
                "last_time": arm.curve.end,
                "last_survival": arm.curve.survival[-1],
            }
            for arm in self.arms
        ).astype({"n": "Int64"})


def _stack_arms(values_by_arm: Mapping[str, np.ndarray], columns: list[str]) -> pd.DataFrame:
    table = pd.DataFrame(np.concatenate(list(values_by_arm.values())), columns=columns)
    table.insert(0, "arm", np.repeat(list(values_by_arm), list(map(len, values_by_arm.values()))))
    return table


@validate_options
def digitize_figure(
    path: str | os.PathLike[str],
    page: int | None = None,
    x_ticks: ArrayLike | None = None,
    y_ticks: ArrayLike | None = None,
    *,
    panel: int | None = None,
    at_risk: bool = True,
) -> DigitizedFigure:
    """Read the curves and the numbers at risk of a printed Kaplan–Meier figure.

    A figure of 1 − survival is converted to survival. Text that the file does not store as text
    is read by Tesseract. Compare the result's ``overlay`` with the figure before you use it.

    Parameters
    ----------
    path : path-like
        A PDF, SVG, PNG or JPEG file.
    page : int, optional
        The page of a PDF that has several, counting from 1.
    x_ticks, y_ticks : array_like, optional
        The numbers printed along each axis: all of them, or the first and the last. They replace
        the labels, and are required for an image if Tesseract is not installed. If the chart has
        an inset, they are those of the outer axes.
    panel : int, optional
        The chart on a page that has several, counting from 1 along each row from the top.
    at_risk : bool
        Whether to read the numbers at risk, and to check the curves against them.

    Returns
    -------
    DigitizedFigure

    Raises
    ------
    DataError
        If the figure cannot be read with confidence. It names the cause.
    """
    for option, number in {"page": page, "panel": panel}.items():
        if number is not None:
            require_integer(option, number, minimum=1)
    x_values = None if x_ticks is None else parse_numbers("x_ticks", x_ticks)
    y_values = None if y_ticks is None else parse_numbers("y_ticks", y_ticks)
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"path must name a figure's file, and is a {type(path).__name__}.")
    file_name = Path(path).name
    try:
        reading = read_panel(
            select_panel(load_page(Path(path), page), panel, x_values, y_values), at_risk
        )
    except DataError as error:
        raise DataError(*(replace(fault, file=file_name) for fault in error.faults)) from None
    except ImportError as error:
        if error.name not in EXTRA_MODULES:
            raise
        raise DataError(
            f"Reading a figure needs {error.name}. In the project directory, run: "
            'pip install ".[figures]"'
        ) from None
    return DigitizedFigure(
        file=file_name,
        arms=reading.arms,
        time_title=reading.time_title,
        overlay=reading.overlay,
        structured_notes=reading.notes,
    )
