"""Write the layout of a document as a self-contained HTML page, with no script."""

import base64
import html
from collections.abc import Iterable, Sequence
from importlib.resources import files

from metacurve.documents.images.rendering import SCREEN_DPI
from metacurve.documents.layout import (
    ContentsElement,
    Element,
    FigureElement,
    HeadingElement,
    Label,
    ListElement,
    ParagraphElement,
    Spans,
    TableElement,
    join_spans,
)
from metacurve.documents.page import render_page

MAX_UNWRAPPED_LENGTH = 24
"""The length of its longest cell up to which a column does not wrap."""


def render_html(title: str, elements: Iterable[Element]) -> bytes:
    """Render ``elements`` as a page whose browser tab shows ``title``."""
    style = (files(__package__) / "report.css").read_text(encoding="utf-8")
    body = "\n".join(map(render_element, elements))
    return render_page(title, f"<main>\n{body}\n</main>", style).encode(errors="replace")


def render_element(element: Element) -> str:
    """Render ``element`` as an HTML fragment, with all of its text escaped."""
    match element:
        case HeadingElement(level=level):
            tag, anchor = f"h{level + 1}", html.escape(element.anchor)
            return f'<{tag} id="{anchor}">{html.escape(element.text)}</{tag}>'
        case ParagraphElement(spans, "title"):
            return f"<h1>{_render_spans(spans)}</h1>"
        case ParagraphElement(spans, style):
            return f'<p class="{style}">{_render_spans(spans)}</p>'
        case ListElement(items):
            return f"<ul>{''.join(f'<li>{_render_spans(item)}</li>' for item in items)}</ul>"
        case TableElement():
            return _render_table(element)
        case FigureElement(label, caption, image):
            # The browser draws an SVG's text, and finds a font for any script.
            source = f"data:image/svg+xml;base64,{base64.b64encode(image.svg).decode()}"
            return (
                f'<figure id="{label.anchor}"><img src="{source}" '
                f'width="{round(image.width * SCREEN_DPI)}" '
                f'alt="{html.escape(join_spans(caption))}">'
                f"<figcaption>{render_caption(label, caption)}</figcaption></figure>"
            )
        case ContentsElement(headings):
            entries = "".join(
                f'<li class="level-{heading.level}"><a href="#{heading.anchor}">'
                f"{html.escape(heading.text)}</a></li>"
                for heading in headings
            )
            return f"<nav><h2>Contents</h2><ul>{entries}</ul></nav>"


def render_caption(label: Label, caption: Spans) -> str:
    """Render ``caption`` after its bold ``label``."""
    return f"<b>{label}.</b> {_render_spans(caption)}"


def _render_spans(spans: Spans) -> str:
    return "".join(
        f'<a href="#{anchor}">{html.escape(text)}</a>' if anchor else html.escape(text)
        for text, anchor in spans
    )


def _render_table(table: TableElement) -> str:
    column_classes = [
        "number" if is_numeric else "short" * (max(map(len, cells)) <= MAX_UNWRAPPED_LENGTH)
        for cells, is_numeric in zip(zip(*table.rows, strict=True), table.is_numeric, strict=True)
    ]

    def render_row(tag: str, cells: Sequence[str]) -> str:
        rendered_cells = (
            f'<{tag} class="{class_name}">{html.escape(cell)}</{tag}>'
            for cell, class_name in zip(cells, column_classes, strict=True)
        )
        return f"<tr>{''.join(rendered_cells)}</tr>"

    return (
        f'<figure class="table" id="{table.label.anchor}">'
        f"<figcaption>{render_caption(table.label, table.caption)}</figcaption>"
        f'<div class="scroll" tabindex="0"><table><thead>{render_row("th", table.headings)}</thead>'
        f"<tbody>{''.join(render_row('td', row) for row in table.rows)}</tbody></table></div>"
        "</figure>"
    )
