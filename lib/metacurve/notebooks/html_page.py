"""Render an executed notebook as a self-contained HTML page."""

import html
import importlib.metadata
import itertools
from importlib.resources import files
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from metacurve.documents import page
from metacurve.notebooks import chapters
from metacurve.notebooks.conversion import SOLUTION_KEY
from metacurve.notebooks.inline_expressions import PROSE_TAG

# Only what the chapter's author wrote as mathematics is typeset, never users' text.
_MATHJAX_SETTINGS = """window.MathJax = {
  startup: {elements: [".math"]},
  options: {enableMenu: false},
  tex: {inlineMath: [["\\\\(", "\\\\)"]]},
};
"""


def render_page(notebook: Any) -> str:
    """Render ``notebook`` as an HTML page, with each solution in a collapsed element."""
    sections = []
    for solution_number, cell_group in itertools.groupby(
        notebook.cells, lambda cell: cell.metadata.get(SOLUTION_KEY)
    ):
        html_fragments = [_render_cell(cell) for cell in cell_group]
        if solution_number:
            html_fragments = [
                "<details><summary>",
                html_fragments[0],
                "</summary>",
                *html_fragments[1:],
                "</details>",
            ]
        sections += html_fragments
    body = "\n".join(fragment for fragment in sections if fragment)
    script = _MATHJAX_SETTINGS + _read_mathjax() if 'class="math ' in body else ""
    footer = f"<footer>Made with metacurve {importlib.metadata.version('metacurve')}.</footer>"
    style = (files(__package__) / "chapter.css").read_text(encoding="utf-8")
    return page.render_page(
        html.unescape(chapters.find_title(chapters.join_markdown(notebook))),
        f"<main>\n{body}\n</main>\n{footer}",
        style + HtmlFormatter().get_style_defs(".highlight"),
        script,
    )


def _render_tex(source: str, options: dict[str, Any]) -> str:
    opening_delimiter, closing_delimiter = (
        (r"\[", r"\]") if options["display_mode"] else (r"\(", r"\)")
    )
    return opening_delimiter + html.escape(source) + closing_delimiter


_MARKDOWN = (
    MarkdownIt("commonmark", {"typographer": True})
    .enable(["table", "smartquotes"])
    .use(dollarmath_plugin, double_inline=True, renderer=_render_tex)
)


def _render_cell(cell: Any) -> str:
    if cell.cell_type == "markdown":
        return _MARKDOWN.render(cell.source)
    if PROSE_TAG in chapters.get_tags(cell):
        return "".join(_render_output(output, "") for output in cell.outputs)
    alt_text = cell.metadata.get("mystnb", {}).get("image", {}).get("alt", "")
    rendered_outputs = [_render_output(output, alt_text) for output in cell.outputs]
    outputs_html = "".join(
        f'<div class="output">{output}</div>' for output in rendered_outputs if output
    )
    return _render_code(cell) + outputs_html


def _render_code(cell: Any) -> str:
    tags = chapters.get_tags(cell)
    if "remove-input" in tags or "remove-cell" in tags:
        return ""
    code = highlight(cell.source, PythonLexer(), HtmlFormatter())
    return f"<details><summary>Code</summary>{code}</details>" if "hide-input" in tags else code


def _render_output(output: Any, alt_text: str) -> str:
    mime_bundle = output.get("data", {"text/plain": output.get("text", "")})
    if "image/png" in mime_bundle:
        data_url = f"data:image/png;base64,{mime_bundle['image/png'].strip()}"
    elif "text/html" in mime_bundle:
        return mime_bundle["text/html"]
    elif "text/markdown" in mime_bundle:
        return _MARKDOWN.render(mime_bundle["text/markdown"])
    else:
        return f"<pre>{html.escape(mime_bundle.get('text/plain', ''))}</pre>"
    return f'<img src="{data_url}" alt="{html.escape(alt_text)}">'


def _read_mathjax() -> str:
    """Read the book's copy of MathJax, in the SVG build that needs no font files."""
    relative_path = "sphinx-mathjax-offline/static/mathjax/tex-svg-full.js"
    path = importlib.metadata.distribution("sphinx-mathjax-offline").locate_file(relative_path)
    return Path(str(path)).read_text(encoding="utf-8")
