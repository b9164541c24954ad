"""Calibrate a pair of axes from their tick labels."""

import re
from dataclasses import dataclass, replace

import numpy as np

from metacurve.errors import DataError
from metacurve.formatting import format_list
from metacurve.harms.digitization import ocr
from metacurve.harms.digitization.axes import MIN_TICK_COUNT, Axis, AxisPair
from metacurve.harms.digitization.page import Page, create_error
from metacurve.numerics.arrays import Floats

_TICK_OPTIONS = ("x_ticks", "y_ticks")
_ROUND_MANTISSAS = ("1.00", "1.25", "1.50", "2.00", "2.50", "3.00", "4.00", "5.00")


@dataclass(frozen=True, eq=False)
class Scale:
    """An ``axis`` with the ``values`` of its ticks, and whether the caller gave them.

    ``is_percent`` states whether ``values`` were divided by 100. ``is_broken`` states whether a
    break separates the first of them from a tick at 0.
    """

    axis: Axis
    values: Floats
    is_given: bool = False
    has_percent_sign: bool = False
    is_percent: bool = False
    is_broken: bool = False

    @property
    def slope(self) -> float:
        """The change of value for each pixel."""
        return float(np.ptp(self.values) / (self.axis.positions[-1] - self.axis.positions[0]))

    def convert_to_value(self, pixels: Floats | float) -> Floats:
        return self.values[0] + self.slope * (np.asarray(pixels) - self.axis.positions[0])

    def convert_to_pixel(self, values: Floats | float) -> Floats:
        return self.axis.positions[0] + (np.asarray(values) - self.values[0]) / self.slope


def calibrate_axes(
    page: Page, axes: AxisPair, given_ticks: tuple[Floats | None, Floats | None]
) -> list[Scale]:
    """Calibrate each of ``axes`` from its ``given_ticks``, or else from its labels on ``page``."""
    labels = [
        label
        for axis, ticks in zip(axes, given_ticks, strict=True)
        for label in axis.labels
        if ticks is None
    ]
    if not ocr.can_read(labels):
        raise create_error(
            "The axis labels are pictures, and Tesseract, which reads them, is not installed.",
            "Install Tesseract, or give the first and last numbers on each axis with x_ticks= and "
            "y_ticks=, which give the same curves. For a broken y axis, give all its numbers.",
            *_TICK_OPTIONS,
        )
    readings = dict(zip(labels, ocr.read_numbers(page, labels), strict=True))
    return [
        _fit_scale(axis, [readings[label] for label in axis.labels], option)
        if ticks is None
        else _apply_ticks(axis, ticks, option)
        for axis, ticks, option in zip(axes, given_ticks, _TICK_OPTIONS, strict=True)
    ]


def _apply_ticks(axis: Axis, ticks: Floats, option: str) -> Scale:
    """Calibrate ``axis`` from ``ticks``: all its values, or the first and the last.

    If all are given and the others do not extend to the first, which is 0, the axis has a break.
    """
    ticks = np.sort(ticks)
    has_all_values = ticks.size == len(axis.labels) > MIN_TICK_COUNT
    if (
        option == "y_ticks"
        and has_all_values
        and ticks[0] == 0
        and ticks[1] > 1.01 * np.diff(ticks)[1]
    ):
        upper_axis = Axis(axis.labels[1:], axis.positions[1:])
        return replace(_apply_ticks(upper_axis, ticks[1:], option), is_broken=True)
    values = np.linspace(ticks[0], ticks[-1], len(axis.labels))
    is_complete = ticks.size == values.size and np.allclose(
        ticks, values, atol=0.005 * np.ptp(ticks)
    )
    # If a label was missed, the first and the last imply an interval that no figure would use.
    interval = values[1] - values[0]
    is_round = np.isclose(interval, round(interval)) or f"{interval:.2e}"[:4] in _ROUND_MANTISSAS
    if not (interval and (is_complete or (ticks.size == 2 and is_round))):
        raise DataError(
            f"{len(axis.labels)} evenly spaced, numbered ticks were found on the {option[0]} axis. "
            f"{option} must be all their values, or the first and the last, not "
            f"{format_list(ticks)}.",
            options=(option,),
        )
    return Scale(axis, values, is_given=True)


def _parse_ticks(readings: list[list[str]]) -> list[list[float]]:
    """Parse the alternative ``readings`` of each label of an axis. An invalid one gives NaN."""
    labels = [[_normalize_tick(text) for text in texts] for texts in readings]
    # OCR loses decimal points, but an axis that starts with 0.0 or 0.8 has them throughout.
    if first_label := re.fullmatch(r"0\.(\d+)", labels[0][0]):
        pattern = rf"^(\d+)(\d{{{len(first_label[1])}}})$"
        labels = [[re.sub(pattern, r"\1.\2", text) for text in texts] for texts in labels]
    return [
        [float(text) if re.fullmatch(r"-?\d*\.?\d+", text) else np.nan for text in texts]
        for texts in labels
    ]


def _normalize_tick(text: str) -> str:
    text = re.sub(r"^([1-9]\d*),(\d{3})$", r"\1\2", text.removesuffix("%"))
    return re.sub(r"^0(?=\d)", "0.", re.sub("[,·∙]", ".", text).replace("−", "-"))


def _fit_scale(axis: Axis, readings: list[list[str]], option: str) -> Scale:
    """Find the arithmetic sequence that matches the ``readings`` of the labels of ``axis``."""
    candidates = _parse_ticks(readings)
    best_values = np.array([values[0] for values in candidates])
    indices = np.arange(len(candidates))
    sequences = [
        best_values[first]
        + (indices - first) * (best_values[last] - best_values[first]) / (last - first)
        for first, last in zip(*np.triu_indices(indices.size, 1), strict=True)
        if best_values[last] > best_values[first]
    ]
    sequence = max(
        sequences, key=lambda values: np.isclose(values, best_values).sum(), default=None
    )
    if sequence is not None:
        is_match = np.array(
            [np.isclose(*pair).any() for pair in zip(sequence, candidates, strict=True)]
        )
        # A legible first or last label that contradicts the others shows a broken axis.
        is_conflict = np.isfinite(best_values) & [len(texts) == 1 for texts in readings] & ~is_match
        is_broken = bool(option == "y_ticks" and best_values[0] == 0 < sequence[0].round(9))
        is_linear = (is_broken or not is_conflict[0]) and not is_conflict[-1]
        if is_linear and is_match.sum() >= max(MIN_TICK_COUNT, 0.7 * indices.size):
            kept = slice(int(is_broken), None)
            return Scale(
                Axis(axis.labels[kept], axis.positions[kept]),
                sequence[kept].round(9) + 0,
                has_percent_sign=bool(np.mean([texts[0][-1:] == "%" for texts in readings]) > 0.5),
                is_broken=is_broken,
            )
    labels_text = format_list([texts[0] or "?" for texts in readings], 15)
    raise create_error(
        f"The ticks of the {option[0]} axis, read as {labels_text}, are not evenly spaced "
        "increasing numbers.",
        f"If the axis is linear and they were misread, give its first and last with {option}=.",
        option,
    )
