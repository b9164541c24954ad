"""Parse the value of one cell as text, as a name or as a number."""

import math
import numbers
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

# "NR", "None" and "-" can be valid categories, and Na is a surname, so labels have fewer tokens.
MISSING_LABEL_TOKENS = frozenset({"", ".", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL"})
MISSING_NUMBER_TOKENS = frozenset(
    {"", ".", "-", "–", "—", "?", "na", "n/a", "n.a.", "#n/a", "nan", "null", "none", "missing"}
    | {"nr", "n.r.", "not reported", "unknown"}
)

_CONTROL_CHARACTERS = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f\u200b\ufeff]")
_DECIMAL_PATTERN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_AMBIGUOUS_PATTERN = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_DIGIT_GROUPS_PATTERN = re.compile(
    r"([+-]?[1-9]\d{0,2}([.,' ’])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?"
)


def format_cell(cell: object) -> str:
    """Format ``cell`` as trimmed single-line text.

    An integer-valued float has no decimal point, and a missing value gives ``""``.
    """
    if isinstance(cell, str):
        if not (cell.isascii() and cell.isprintable()):
            cell = unicodedata.normalize("NFC", _CONTROL_CHARACTERS.sub("", cell))
        return " ".join(cell.split())
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return ""
    if isinstance(cell, float | np.floating):
        return "" if math.isnan(cell) else f"{cell:.15g}"
    return str(cell)


def wrap_scalar(value: object) -> list[Any]:
    """Convert an iterable ``value`` to a list, or wrap a scalar or a string in one."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def normalize_name(name: object) -> str:
    """Case-fold ``name`` and keep only letters and digits: ``Study_ID`` matches ``study id``."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", format_cell(name)).casefold())


def normalize_label(label: str) -> str:
    """Apply NFKC and case folding to ``label``, and strip trailing periods.

    Other punctuation is retained, so ``ER+`` and ``ER-`` remain distinct.
    """
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")


def build_natural_sort_key(label: str) -> tuple[list[tuple[float, str]], str]:
    """Build a natural sort key for ``label``, so that ``Study 2`` precedes ``Study 10``."""
    tokens = re.findall(r"([0-9]+)|([^0-9]+)", label.casefold())
    return [(float(digits) if digits else math.inf, text) for digits, text in tokens], label


def detect_decimal_mark(cells: Iterable[object]) -> str | None:
    """Return the decimal mark of unambiguous numbers in ``cells``, or ``None`` if not unique."""
    decimal_marks = collect_decimal_marks(cells)
    return decimal_marks.pop() if len(decimal_marks) == 1 else None


def collect_decimal_marks(cells: Iterable[object]) -> set[str]:
    """Return the set of decimal marks used by the unambiguous numbers in ``cells``."""
    return {
        decimal_mark
        for cell in set(cells)
        if isinstance(cell, str)
        for decimal_mark in ".,"
        if decimal_mark in cell
        and _DECIMAL_PATTERN.fullmatch(cell.strip())
        and not is_ambiguous_number(cell.strip())
    }


def is_ambiguous_number(text: str) -> bool:
    """Test whether the separator in ``text`` could mark decimals or thousands, as in ``1,234``."""
    return _AMBIGUOUS_PATTERN.fullmatch(text) is not None


def parse_number(cell: object, decimal_mark: str | None = None) -> float:
    """Parse ``cell`` as a finite number, or return NaN.

    Ambiguous text such as ``1,234`` is interpreted with ``decimal_mark``, and gives NaN if that is
    ``None``.
    """
    if isinstance(cell, str):
        # NFKC would convert a superscript or a circled digit to a digit of the number.
        if not cell.isascii() and "No" in map(unicodedata.category, cell):
            return math.nan
        text = unicodedata.normalize("NFKC", format_cell(cell)).replace("−", "-")
        value = _parse_number_text(text, decimal_mark)
    elif isinstance(cell, numbers.Real | np.bool_):
        value = float(cell)
    else:
        value = _parse_number_text(format_cell(cell), ".")
    return value if math.isfinite(value) else math.nan


def _parse_number_text(text: str, decimal_mark: str | None) -> float:
    if is_ambiguous_number(text):
        if decimal_mark is None:
            return math.nan
        if decimal_mark not in text:
            return float(re.sub("[.,]", "", text))
    if _DECIMAL_PATTERN.fullmatch(text):
        return float(text.replace(",", "."))
    if match := _DIGIT_GROUPS_PATTERN.fullmatch(text):
        integer_part, separator, fractional_part = match.groups()
        return float(f"{integer_part.replace(separator, '')}.{fractional_part or 0}")
    return math.nan
