"""The blocks of which a document consists. Every string in them is plain text, never markup."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from string.templatelib import Interpolation, Template
from typing import Any, Literal

import pandas as pd

from metacurve.documents.images.rendering import Image, detach_figure, render_figure
from metacurve.notes import MAX_CAUTIONS

type Text = str | Template
"""Plain text, or a template such as ``t"See {table}."``.

An interpolated ``Table``, ``Figure`` or ``Section`` becomes a cross-reference, a ``Citation``
becomes authors and years, and any other value is formatted as in an f-string.
"""

type Block = Text | Paragraph | BulletList | Table | Figure | Section
"""The content of a section. ``Text`` is a paragraph in the body style."""


class Citation:
    """A parenthetical citation of the bibliography entries ``keys``."""

    def __init__(self, *keys: str) -> None:
        self.keys = keys


@dataclass(frozen=True)
class Paragraph:
    """A paragraph. The style ``"answer"`` highlights it, and ``"footnote"`` sets it small."""

    text: Text
    style: Literal["body", "answer", "footnote"] = "body"


class BulletList:
    """A list of ``items``. An item that an earlier list or footnote has is omitted."""

    def __init__(self, items: Iterable[Text]) -> None:
        self.items = tuple(items)


@dataclass(frozen=True, eq=False)
class Table:
    """A numbered table, and the CSV file of its values.

    Attributes
    ----------
    name : str
        The stem of the CSV file's name.
    caption : Text
        The caption, without its number.
    values : pandas.DataFrame or None
        The values to save at full precision, or ``None`` to save no file.
    display : pandas.DataFrame or None
        The strings to display under their headings. If it is ``None`` or empty, the table is only
        saved, and cannot be referred to.
    footnotes : tuple of Text
        The sentences under the table, except those that an earlier list or footnote has.
    """

    name: str
    caption: Text
    values: pd.DataFrame | None
    display: pd.DataFrame | None = None
    _: KW_ONLY
    footnotes: tuple[Text, ...] = ()

    @property
    def is_displayed(self) -> bool:
        return self.display is not None and not self.display.empty


class Figure:
    """A numbered figure, which is also saved as ``figures/NAME.svg`` and ``figures/NAME.png``.

    Parameters
    ----------
    name : str
        The stem of the file names.
    caption : Text
        The caption, without its number. It is also the alternative text.
    drawing : matplotlib Figure, Axes or array of Axes
        The figure, or axes that belong to it. pyplot no longer manages it afterwards.
    """

    def __init__(self, name: str, caption: Text, drawing: Any) -> None:
        self.name, self.caption, self.drawing = name, caption, detach_figure(drawing)

    @cached_property
    def image(self) -> Image:
        """The rendered figure."""
        return render_figure(self.drawing)


class Section:
    """A ``title`` and its ``blocks``, of which any ``None`` is skipped.

    A section that displays no block has no heading and no entry in the contents.
    """

    def __init__(self, title: str, blocks: Iterable[Block | None]) -> None:
        self.title = title
        self.blocks = tuple(block for block in blocks if block is not None)


def join_sentences(sentences: Iterable[Text | None]) -> Template:
    """Join the non-empty ``sentences`` with spaces."""
    parts = [part for sentence in sentences if sentence for part in (" ", Interpolation(sentence))]
    return Template(*parts[1:])


def introduce_blocks(statement: Text, blocks: Iterable[Table | Figure | None]) -> list[Block]:
    """List ``blocks`` after a sentence: ``statement``, then references to those displayed.

    ``statement`` has no full stop. If no block is displayed, there is no sentence.
    """
    present_blocks = [block for block in blocks if block is not None]
    targets = [block for block in present_blocks if isinstance(block, Figure) or block.is_displayed]
    parts = [part for target in targets for part in (", ", Interpolation(target))]
    sentences = [t"{statement} ({Template(*parts[1:])})."] if targets else []
    return [*sentences, *present_blocks]


def build_caution_section(cautions: Sequence[str], appendix: Section) -> Section:
    """List the first ``MAX_CAUTIONS`` of ``cautions``, and refer to ``appendix`` for the rest."""
    excess_count = len(cautions) - MAX_CAUTIONS
    reference = t"{appendix} starts with {excess_count} more." if excess_count > 0 else None
    return Section("Cautions", [BulletList(cautions[:MAX_CAUTIONS]), reference])
