"""Write the layout of a document as a Word file, with real tables, captions and styles."""

import contextlib
import copy
import datetime
import io
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Emu, Inches, Pt

from metacurve.documents import word_styles
from metacurve.documents.images.splitting import split_png
from metacurve.documents.layout import (
    ContentsElement,
    Element,
    FigureElement,
    HeadingElement,
    Label,
    ListElement,
    ParagraphElement,
    Span,
    Spans,
    TableElement,
    join_spans,
)
from metacurve.documents.word_metrics import TEXT_WIDTH, compute_column_widths, estimate_text_height

TEXT_HEIGHT = word_styles.PAGE_HEIGHT - 2 * word_styles.MARGIN
FIRST_PAGE_RESERVE = Inches(0.6)
"""The height left free on the first page, for errors in estimating that of its text."""
MAX_FIGURE_HEIGHT = TEXT_HEIGHT - Inches(1.3)
"""The height that leaves room on a page for a heading and the caption."""
MIN_FIGURE_HEIGHT = Inches(3.1)
PREFERRED_FONT_SIZE, MIN_FONT_SIZE = 7, 5
"""The sizes in points to which a figure's smallest text is scaled, and below which it is split."""
MAX_UNBROKEN_ROWS = 16
"""The largest number of rows that are kept on one page."""

_STYLE_NAMES = frozendict(
    title="Title",
    subtitle="Subtitle",
    body="Normal",
    answer="Answer",
    footnote="Table Note",
    reference="Bibliography",
)


def render_word(elements: Sequence[Element]) -> bytes:
    """Render ``elements`` as the bytes of a ``.docx`` file."""
    first_page = itertools.takewhile(lambda item: not isinstance(item, ContentsElement), elements)
    free_height = TEXT_HEIGHT - FIRST_PAGE_RESERVE - estimate_text_height(first_page)
    writer = _WordWriter(max(free_height, MIN_FIGURE_HEIGHT))
    for element, next_element in itertools.zip_longest(elements, elements[1:]):
        writer.add_element(element)
        if _is_introduction(element, next_element):
            writer.last_paragraph.paragraph_format.keep_with_next = True
    buffer = io.BytesIO()
    writer.document.save(buffer)
    return buffer.getvalue()


def _is_introduction(element: Element, next_element: Element | None) -> bool:
    """Test whether ``element`` is body text before a table, or a figure that is not page-high."""
    is_body_text = isinstance(element, ParagraphElement) and element.style == "body"
    if isinstance(next_element, FigureElement):
        return is_body_text and Inches(next_element.image.height) < 0.7 * TEXT_HEIGHT
    return is_body_text and isinstance(next_element, TableElement)


def _append_element(parent: Any, tag: str, **attributes: object) -> Any:
    """Append the WordprocessingML element ``tag`` to ``parent``, and return it."""
    element = OxmlElement(
        f"w:{tag}", {qn(f"w:{name}"): str(value) for name, value in attributes.items()}
    )
    parent.append(element)
    return element


def _begin_field(paragraph: Any, instruction: str) -> None:
    """Start the field ``instruction``. The runs up to ``_end_field`` are its current result."""
    _append_element(paragraph.add_run().element, "fldChar", fldCharType="begin")
    _append_element(paragraph.add_run().element, "instrText").text = instruction
    _append_element(paragraph.add_run().element, "fldChar", fldCharType="separate")


def _end_field(paragraph: Any) -> None:
    _append_element(paragraph.add_run().element, "fldChar", fldCharType="end")


def _add_field(paragraph: Any, instruction: str, result: str) -> None:
    _begin_field(paragraph, instruction)
    paragraph.add_run(result)
    _end_field(paragraph)


def _add_spans(paragraph: Any, spans: Spans) -> None:
    for text, anchor in spans:
        run = paragraph.add_run(text)
        if anchor:
            _append_element(paragraph._p, "hyperlink", anchor=anchor).append(run.element)


class _WordWriter:
    """A ``docx`` document to which elements are appended, with a first figure of limited height."""

    def __init__(self, max_figure_height: float) -> None:
        self.document = word_styles.create_styled_document()
        self.style_ids = {style.name: style.style_id for style in self.document.styles}
        self.bookmark_ids = itertools.count()
        self.max_figure_height = max_figure_height
        self.follows_table = False
        properties = self.document.core_properties
        properties.author = properties.comments = ""
        properties.created = properties.modified = datetime.datetime.now(datetime.UTC)
        _add_field(self.document.sections[0].footer.paragraphs[0], "PAGE", "1")

    def add_element(self, element: Element) -> None:
        match element:
            case HeadingElement(level=level):
                paragraph = self._add_paragraph(f"Heading {level}")
                with self._add_bookmark(paragraph, element.anchor):
                    paragraph.add_run(element.text)
            case ParagraphElement(spans, style):
                _add_spans(self._add_paragraph(_STYLE_NAMES[style]), spans)
                if style == "title":
                    self.document.core_properties.title = join_spans(spans)[:255]
            case ListElement(items):
                for spans in items:
                    _add_spans(self._add_paragraph("List Bullet"), spans)
            case TableElement():
                self._add_table(element)
            case FigureElement():
                self._add_figure(element)
            case ContentsElement():
                self._add_contents(element)
                self.max_figure_height = MAX_FIGURE_HEIGHT

    def _add_paragraph(self, style_name: str) -> Any:
        paragraph = self.last_paragraph = self.document.add_paragraph()
        # python-docx searches every style for each name that it is given.
        paragraph._p.style = self.style_ids[style_name]
        # A Word table has no space after it.
        if self.follows_table and style_name in ("Normal", "List Bullet"):
            paragraph.paragraph_format.space_before = Pt(8)
        self.follows_table &= style_name == "Table Note"
        return paragraph

    @contextlib.contextmanager
    def _add_bookmark(self, paragraph: Any, anchor: str) -> Iterator[None]:
        """Enclose the runs that the block adds to ``paragraph`` in the bookmark ``anchor``."""
        bookmark_id = next(self.bookmark_ids)
        _append_element(paragraph._p, "bookmarkStart", id=bookmark_id, name=anchor)
        yield
        _append_element(paragraph._p, "bookmarkEnd", id=bookmark_id)

    def _add_caption(self, style_name: str, label: Label, caption: Spans) -> None:
        paragraph = self._add_paragraph(style_name)
        with self._add_bookmark(paragraph, label.anchor):
            paragraph.add_run(f"{label.kind} ")
            _add_field(paragraph, rf"SEQ {label.kind} \* ARABIC", label.number)
        paragraph.add_run(". ")
        for run in paragraph.runs:
            run.bold = True
        _add_spans(paragraph, caption)

    def _add_figure(self, figure: FigureElement) -> None:
        width, height = Inches(figure.image.width), Inches(figure.image.height)
        font_size = figure.image.min_font_size
        scale = min(1, TEXT_WIDTH / width, PREFERRED_FONT_SIZE / font_size)
        heading_heights = [bottom - top for top, bottom in figure.image.heading_rows]
        heading_height = Inches(max(heading_heights, default=0))
        min_height = min(scale, MIN_FONT_SIZE / font_size) * height
        part_count = math.ceil(min_height / (MAX_FIGURE_HEIGHT - heading_height))
        scale = min(scale, part_count * (self.max_figure_height - heading_height) / height)
        for part_number, png in enumerate(split_png(figure.image, part_count), 1):
            paragraph = self._add_paragraph("Figure")
            paragraph.paragraph_format.keep_with_next = part_number == part_count
            picture = paragraph.add_run().add_picture(io.BytesIO(png), Emu(int(scale * width)))
            picture._inline.docPr.set("descr", join_spans(figure.caption))
        self._add_caption("Caption", figure.label, figure.caption)

    def _add_table(self, table: TableElement) -> None:
        self._add_caption("Table Caption", table.label, table.caption)
        word_table = self.document.add_table(0, len(table.headings), word_styles.TABLE_STYLE)
        word_table.autofit = False
        for column, width in zip(word_table.columns, compute_column_widths(table), strict=True):
            column.width = width
        style_ids = [
            self.style_ids["Table Number" if is_numeric else "Table Text"]
            for is_numeric in table.is_numeric
        ]
        unbroken_row_count = len(table.rows) if len(table.rows) <= MAX_UNBROKEN_ROWS else 2
        # Copying one styled row is several times faster than styling each cell.
        blank_row = word_table.add_row()._tr
        _append_element(blank_row.get_or_add_trPr(), "cantSplit")
        for cell, style_id in zip(blank_row.tc_lst, style_ids, strict=True):
            cell.p_lst[0].style = style_id
            cell.p_lst[0].add_r()
        for row_index, texts in enumerate([table.headings, *table.rows]):
            if row_index in (0, unbroken_row_count):
                for properties in blank_row.iter(qn("w:pPr")):
                    properties.keepNext_val = row_index == 0 or None
            blank_row.addprevious(row := copy.deepcopy(blank_row))
            for run, text in zip(list(row.iter(qn("w:r"))), texts, strict=True):
                run.text = text
        word_table._tbl.remove(blank_row)
        _append_element(word_table.rows[0]._tr.trPr, "tblHeader")
        self.follows_table = True

    def _add_contents(self, contents: ContentsElement) -> None:
        self._add_paragraph("TOC Heading").add_run("Contents")
        paragraphs = [self._add_paragraph(f"toc {heading.level}") for heading in contents.headings]
        if not paragraphs:
            return
        # Page numbers depend on the reader's fonts, so Word adds them when the field is updated.
        _begin_field(paragraphs[0], r'TOC \o "1-2" \h')
        for paragraph, heading in zip(paragraphs, contents.headings, strict=True):
            _add_spans(paragraph, (Span(heading.text, heading.anchor),))
        _end_field(paragraphs[-1])
