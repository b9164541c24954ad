"""Recognize footnote marks, such as those of ``40²`` and ``placebo†``."""

import re
import unicodedata
from dataclasses import replace

import numpy as np

from metacurve.numerics.arrays import Bools
from metacurve.tables.column import Column

_SUPERSCRIPT_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_SUPERSCRIPT_LETTERS = "ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻᴬᴮᴰᴱᴳᴴᴵᴶᴷᴸᴹᴺᴼᴾᴿᵀᵁⱽᵂ"
_SUPERSCRIPT_TRANSLATION = {
    ord(unicodedata.normalize("NFKC", character)): character
    for character in f"{_SUPERSCRIPT_DIGITS}{_SUPERSCRIPT_LETTERS}⁺⁻⁽⁾"
} | {ord("-"): "⁻"}
_MARK_PATTERN = f"[{_SUPERSCRIPT_DIGITS}{_SUPERSCRIPT_LETTERS}*†‡§¶⁽⁾]"
_TRAILING_MARKS = re.compile(rf"(?<=\S) ?{_MARK_PATTERN}(?:[, ]{{0,2}}{_MARK_PATTERN}){{0,9}}\s*$")
_POWER_OF_TEN = re.compile(rf"(?<![\d.,])10⁻?[{_SUPERSCRIPT_DIGITS}]+\s*$")


def convert_to_superscript(text: str) -> str:
    """Replace each character of ``text`` with its Unicode superscript form, if it has one."""
    return text.translate(_SUPERSCRIPT_TRANSLATION)


def strip_footnote_marks(text: str) -> str:
    """Remove trailing footnote marks from ``text``, unless it ends in a power such as ``10³``."""
    return text if _POWER_OF_TEN.search(text) else _TRAILING_MARKS.sub("", text)


def remove_footnote_marks(column: Column, *, is_study: bool) -> tuple[Column, Bools] | None:
    """Remove footnote marks from numbers in ``column``, and from labels that also occur unmarked.

    Other labels are unchanged: ``Smith¹`` and ``Smith²`` are two studies with reference numbers.
    If ``is_study`` is True, numbers are treated as labels.

    Returns
    -------
    tuple or None
        The new column and the mask of changed rows, or ``None`` if no cell changes.
    """
    if column.joined_text.isascii() and "*" not in column.joined_text:
        return None
    codes, uniques = column.factorization
    unique_set = set(uniques)
    cleaned_uniques = np.array(uniques, dtype=object)
    is_changed = np.zeros(len(cleaned_uniques), dtype=bool)
    for index, cell in enumerate(uniques):
        if isinstance(cell, str) and (unmarked_text := strip_footnote_marks(cell)) != cell:
            is_number = not is_study and re.fullmatch(r"[\W\d]*\d[\W\d]*", unmarked_text)
            if is_number or unmarked_text in unique_set:
                cleaned_uniques[index], is_changed[index] = unmarked_text, True
    return (
        (replace(column, cells=cleaned_uniques[codes]), is_changed[codes])
        if is_changed.any()
        else None
    )
