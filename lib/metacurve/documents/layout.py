"""Number the blocks of a document and resolve its references, once for all writers."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from string.templatelib import Interpolation, Template, convert
from typing import Literal, NamedTuple

from metacurve.documents.bibliography import format_citation, format_references
from metacurve.documents.blocks import (
    Block,
    BulletList,
    Citation,
    Figure,
    Paragraph,
    Section,
    Table,
    Text,
)
from metacurve.documents.images.rendering import Image

# XML 1.0, and hence a Word file, cannot hold these characters.
_INVALID_CHARACTER_PATTERN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_SENTENCE_BOUNDARY_PATTERN = re.compile(r"(?<=\.) (?=[A-Z])")
_NUMERIC_CELL_PATTERN = re.compile(r"([<>+−-] ?)?[\d.,]+%?|")


class Span(NamedTuple):
    """A run of plain text, which links to ``anchor`` if that is not empty."""

    text: str
    anchor: str = ""


type Spans = tuple[Span, ...]


class Label(NamedTuple):
    """The kind and number of a section, table or figure."""

    kind: str
    number: str

    @property
    def anchor(self) -> str:
        return f"{self.kind}_{self.number}".lower().replace(".", "_")

    def __str__(self) -> str:
        return f"{self.kind} {self.number}"


@dataclass(frozen=True)
class HeadingElement:
    """A heading at ``level``, from 1. The references and the first page have no ``label``."""

    title: str
    level: int
    label: Label | None = None

    @property
    def anchor(self) -> str:
        return self.label.anchor if self.label else self.title.lower().replace(" ", "_")

    @property
    def text(self) -> str:
        if self.label is None:
            return self.title
        if self.label.kind == "Appendix" and self.level == 1:
            return f"{self.label}. {self.title}"
        return f"{self.label.number} {self.title}"


@dataclass(frozen=True)
class ParagraphElement:
    spans: Spans
    style: Literal["title", "subtitle", "body", "answer", "footnote", "reference"]


@dataclass(frozen=True)
class ListElement:
    items: tuple[Spans, ...]


@dataclass(frozen=True)
class TableElement:
    """A table of strings. ``is_numeric`` marks the columns of plain numbers."""

    label: Label
    caption: Spans
    headings: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    is_numeric: tuple[bool, ...]


@dataclass(frozen=True)
class FigureElement:
    label: Label
    caption: Spans
    image: Image


@dataclass(frozen=True)
class ContentsElement:
    """The table of contents, which starts the second page."""

    headings: tuple[HeadingElement, ...]


type Element = (
    HeadingElement | ParagraphElement | ListElement | TableElement | FigureElement | ContentsElement
)


def build_layout(
    title: str,
    subtitle: str,
    first_page: Sequence[Block],
    sections: Sequence[Section],
    appendices: Sequence[Section],
) -> list[Element]:
    """Flatten the parts of a document to the elements that a writer outputs, in order.

    Raise ``KeyError`` if any text refers to a block that the document does not display.
    """
    builder = _LayoutBuilder([*first_page, *sections, *appendices])
    # The references precede the appendices, but include their citations.
    citation_keys = list(_find_citation_keys([*first_page, *sections, *appendices]))
    builder.number_sections(sections, "Section", map(str, itertools.count(1)))
    builder.number_sections(appendices, "Appendix", map(chr, itertools.count(ord("A"))))
    opening = list(builder.convert_blocks(first_page, level=2))
    body = list(builder.convert_blocks(sections, level=1))
    if citation_keys:
        body.append(HeadingElement("References", 1))
        body += [
            ParagraphElement((Span(reference),), "reference")
            for reference in format_references(citation_keys)
        ]
    body += builder.convert_blocks(appendices, level=1)
    headings = [
        element for element in body if isinstance(element, HeadingElement) and element.level <= 2
    ]
    return [
        ParagraphElement(builder.resolve_text(title), "title"),
        ParagraphElement(builder.resolve_text(subtitle), "subtitle"),
        *opening,
        ContentsElement(tuple(headings)),
        *body,
    ]


def iterate_blocks(blocks: Iterable[Block]) -> Iterator[Block]:
    """Yield ``blocks`` and their descendants, in reading order."""
    for block in blocks:
        yield block
        if isinstance(block, Section):
            yield from iterate_blocks(block.blocks)


def format_text(text: Text) -> str:
    """Format ``text``, which may have citations but no cross-reference, as a string."""
    return join_spans(_LayoutBuilder([]).resolve_text(text))


def join_spans(spans: Spans) -> str:
    """Concatenate the text of ``spans``."""
    return "".join(span.text for span in spans)


def _list_texts(block: Block) -> Sequence[Text]:
    match block:
        case Paragraph():
            return [block.text]
        case BulletList():
            return block.items
        case Table():
            return [block.caption, *block.footnotes] if block.is_displayed else []
        case Figure():
            return [block.caption]
        case Section():
            return []
    return [block]


def _find_citation_keys(blocks: Iterable[Block]) -> Iterator[str]:
    for block in iterate_blocks(blocks):
        for text in _list_texts(block):
            yield from _list_cited_keys(text)


def _list_cited_keys(value: object) -> Sequence[str]:
    if isinstance(value, Template):
        return [*_list_cited_keys(nested_value) for nested_value in value.values]
    return value.keys if isinstance(value, Citation) else ()


def _remove_invalid_characters(text: object) -> str:
    return _INVALID_CHARACTER_PATTERN.sub("\N{REPLACEMENT CHARACTER}", str(text))


def _remove_seen_sentences(note: Text, seen_sentences: set[str]) -> Text:
    """Remove from ``note`` what an earlier note said, and add it to ``seen_sentences``.

    A note with any new sentence keeps its first one, to which the others refer.
    """
    if isinstance(note, Template):
        return note
    first_sentence, *sentences = _SENTENCE_BOUNDARY_PATTERN.split(note)
    new_sentences = [sentence for sentence in sentences if sentence not in seen_sentences]
    is_new = bool(new_sentences) or first_sentence not in seen_sentences
    seen_sentences.update([first_sentence, *sentences])
    return " ".join([first_sentence, *new_sentences]) if is_new else ""


class _LayoutBuilder:
    """The labels of the tables, figures and sections in ``blocks``, and their conversion."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.labels: dict[object, Label] = {}
        self.notes_by_block: dict[object, list[Text]] = {}
        counts: Counter[str] = Counter()
        seen_sentences: set[str] = set()
        for block in iterate_blocks(blocks):
            if isinstance(block, Figure) or (isinstance(block, Table) and block.is_displayed):
                kind = type(block).__name__
                counts[kind] += 1
                self.labels[block] = Label(kind, str(counts[kind]))
            if isinstance(block, BulletList) or (isinstance(block, Table) and block.is_displayed):
                notes = block.items if isinstance(block, BulletList) else block.footnotes
                new_notes = (_remove_seen_sentences(note, seen_sentences) for note in notes)
                self.notes_by_block[block] = list(filter(None, new_notes))

    def number_sections(self, blocks: Iterable[Block], kind: str, numbers: Iterator[str]) -> None:
        """Label the displayed sections in ``blocks`` with ``numbers``, and their subsections."""
        for block in blocks:
            if isinstance(block, Section) and self._is_displayed(block):
                self.labels[block] = label = Label(kind, next(numbers))
                subsection_numbers = (f"{label.number}.{index}" for index in itertools.count(1))
                self.number_sections(block.blocks, kind, subsection_numbers)

    def convert_blocks(self, blocks: Iterable[Block], level: int) -> Iterator[Element]:
        """Convert the displayed ``blocks``, whose sections have headings at ``level``."""
        for block in filter(self._is_displayed, blocks):
            match block:
                case Section():
                    title = _remove_invalid_characters(block.title)
                    yield HeadingElement(title, level, self.labels.get(block))
                    yield from self.convert_blocks(block.blocks, level + 1)
                case BulletList():
                    yield ListElement(tuple(map(self.resolve_text, self.notes_by_block[block])))
                case Table():
                    yield self._convert_table(block)
                    for footnote in self.notes_by_block[block]:
                        yield ParagraphElement(self.resolve_text(footnote), "footnote")
                case Figure():
                    caption = self.resolve_text(block.caption)
                    yield FigureElement(self.labels[block], caption, block.image)
                case Paragraph():
                    yield ParagraphElement(self.resolve_text(block.text), block.style)
                case _:
                    yield ParagraphElement(self.resolve_text(block), "body")

    def resolve_text(self, text: Text) -> Spans:
        parts = text if isinstance(text, Template) else [text]
        return tuple(itertools.chain.from_iterable(map(self._resolve_part, parts)))

    def _resolve_part(self, part: str | Interpolation) -> Spans:
        if isinstance(part, str):
            return (Span(_remove_invalid_characters(part)),)
        match part.value:
            case Table() | Figure() | Section():
                label = self.labels[part.value]
                return (Span(str(label), label.anchor),)
            case Citation():
                return (Span(format_citation(part.value.keys)),)
            case Template():
                return self.resolve_text(part.value)
        return self._resolve_part(format(convert(part.value, part.conversion), part.format_spec))

    def _is_displayed(self, block: Block) -> bool:
        match block:
            case Section():
                return any(map(self._is_displayed, block.blocks))
            case BulletList():
                return bool(self.notes_by_block[block])
        if isinstance(block, Table | Figure):
            return block in self.labels
        return any(part for text in _list_texts(block) for part in text)

    def _convert_table(self, table: Table) -> TableElement:
        assert table.display is not None
        rows = tuple(
            tuple(map(_remove_invalid_characters, row)) for row in table.display.to_numpy(object)
        )
        is_numeric = tuple(
            index > 0 and any(column) and all(map(_NUMERIC_CELL_PATTERN.fullmatch, column))
            for index, column in enumerate(zip(*rows, strict=True))
        )
        headings = tuple(map(_remove_invalid_characters, table.display.columns))
        caption = self.resolve_text(table.caption)
        return TableElement(self.labels[table], caption, headings, rows, is_numeric)
