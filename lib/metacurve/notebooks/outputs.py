"""Sanitize the outputs of an executed notebook, and extract its warnings."""

import re
from collections.abc import Iterator
from typing import Any

from metacurve.documents.images.rendering import describe_warnings
from metacurve.documents.notebook_writer import MATHJAX_IGNORE_CLASSES
from metacurve.notebooks.chapters import get_tags

SLIDER_KEY = "metacurve_slider"


def disable_mathjax(markup: str) -> str:
    """Wrap the HTML ``markup`` in an element that MathJax ignores, unless already wrapped."""
    return (
        markup
        if MATHJAX_IGNORE_CLASSES in markup[:100]
        else f'<div class="{MATHJAX_IGNORE_CLASSES}">{markup}</div>'
    )


def sanitize_outputs(notebook: Any) -> list[str]:
    """Remove the stderr outputs of ``notebook``, and return their distinct warning messages.

    MathJax is also disabled in each HTML output. The outputs of cells tagged ``remove-cell``, and
    the specifications of slider figures, are removed. ``notebook`` is modified in place.
    """
    warning_messages = []
    for output in _iterate_outputs(notebook):
        output.get("metadata", {}).pop(SLIDER_KEY, None)
        if output.get("name") == "stderr":
            warning_messages += re.findall(r"\w*Warning: (.+)", output.text)
        elif output.get("data", {}).get("text/html"):
            output.data["text/html"] = disable_mathjax(output.data["text/html"])
    for cell in notebook.cells:
        if "remove-cell" in get_tags(cell):
            cell.outputs = []
        elif cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    return describe_warnings(warning_messages)


def _iterate_outputs(notebook: Any) -> Iterator[Any]:
    return (output for cell in notebook.cells for output in cell.get("outputs", ()))
