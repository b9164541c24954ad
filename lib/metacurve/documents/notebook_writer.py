"""Write the layout of a document as the output of a Jupyter notebook, without a kernel."""

import base64
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from metacurve.documents.html_writer import render_caption, render_element
from metacurve.documents.images.rendering import SCREEN_DPI
from metacurve.documents.layout import Element, FigureElement, join_spans

KERNELSPEC = frozendict(name="python3", display_name="Python 3", language="python")
MATHJAX_IGNORE_CLASSES = "tex2jax_ignore mathjax_ignore"


def build_outputs(elements: Iterable[Element]) -> Iterator[dict[str, Any]]:
    """Yield the ``data`` and ``metadata`` of the Jupyter outputs that display ``elements``."""
    for element in elements:
        if isinstance(element, FigureElement):
            width = round(element.image.width * SCREEN_DPI)
            yield {
                "data": {"image/png": base64.b64encode(element.image.png).decode()},
                "metadata": {"image/png": {"alt": join_spans(element.caption), "width": width}},
            }
            markup = f"<p>{render_caption(element.label, element.caption)}</p>"
        else:
            markup = render_element(element)
        yield {
            "data": {"text/html": f'<div class="{MATHJAX_IGNORE_CLASSES}">{markup}</div>'},
            "metadata": {},
        }


def render_notebook(sources: Sequence[str], elements: Iterable[Element]) -> bytes:
    """Render a notebook of the folded code cells ``sources``, whose last displays ``elements``.

    The file is plain JSON in nbformat 4.5. Importing nbformat would take longer than the writing.
    """
    outputs = [{"output_type": "display_data", **output} for output in build_outputs(elements)]
    cells = [
        {
            "cell_type": "code",
            "id": f"cell-{number}",
            "execution_count": number,
            "metadata": {"jupyter": {"source_hidden": True}, "scrolled": False},
            "source": source,
            "outputs": outputs if number == len(sources) else [],
        }
        for number, source in enumerate(sources, 1)
    ]
    metadata = {"kernelspec": dict(KERNELSPEC)}
    notebook = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(notebook, indent=1).encode()
