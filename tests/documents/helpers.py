"""Editorial checks that every report must pass."""

import io
import re
from collections import Counter
from xml.etree import ElementTree

import docx
import numpy as np
import pandas as pd
import PIL.Image

from metacurve.documents import Table, layout
from metacurve.documents.images.rendering import Image

FAULT_PATTERNS = {
    "Python syntax": r"\b[a-z]+_[a-z_]+\b(?!\.csv|\.xlsx)|\w=[\"'\[{A-Za-z ]|\w\(\)|\bPython\b",
    "missing value": r"(?i:\bnan\b|\binf\b)|\bNone\b(?! of)|<NA>",
    "plural of one": r"(?<![\d.,–-])(?<!of )\b1 (?:studies|trials|arms|participants|patients)\b",
    "outdated term": r"\bhealthy\b|\bsteepness\b",
    "spacing": r" [.,;]( |$)|  |\.\.",
}
NUMBER_PATTERN = re.compile(r"(?<![\w.])[−-]?\d[\d,]*(?:\.\d+)?(?![\w.]|-\w)")


def render_blank_figure(_):
    """Replace ``render_figure`` in tests of text, since rendering dominates a report's time."""
    buffer = io.BytesIO()
    PIL.Image.new("L", (2, 2)).save(buffer, "PNG")
    return Image(b"<svg/>", buffer.getvalue(), 1, 1, 10)


def list_paragraphs(document):
    """List each paragraph, list item and caption, except the subtitle and the references."""
    spans = []
    for element in document.elements:
        match element:
            case layout.ParagraphElement(style="subtitle" | "reference"):
                pass
            case layout.ParagraphElement():
                spans.append(element.spans)
            case layout.ListElement():
                spans += element.items
            case layout.TableElement() | layout.FigureElement():
                spans.append(element.caption)
    return list(map(layout.join_spans, spans))


def list_table_cells(document):
    """List each table as rows of strings, starting with its headings."""
    return [
        [list(element.headings), *map(list, element.rows)]
        for element in document.elements
        if isinstance(element, layout.TableElement)
    ]


def find_editorial_faults(document):
    """List (fault, text) pairs for ``FAULT_PATTERNS``, repeated sentences and excess cautions."""
    paragraphs = list_paragraphs(document)
    cells = [*row for table in list_table_cells(document) for row in table]
    faults = [
        (fault, text)
        for fault, pattern in FAULT_PATTERNS.items()
        for text in [*paragraphs, *cells]
        if re.search(pattern, text)
    ]
    sentences = Counter(
        sentence
        for paragraph in paragraphs
        for sentence in re.split(r"(?<=\.) (?=[A-Z])", paragraph)
        if len(sentence.split()) > 7
    )
    faults += [("repeated", sentence) for sentence, count in sentences.items() if count > 1]
    first_page = document.elements[
        : list(map(type, document.elements)).index(layout.ContentsElement)
    ]
    cautions = [*element.items for element in first_page if isinstance(element, layout.ListElement)]
    return faults + [("excess caution", layout.join_spans(item)) for item in cautions[5:]]


def read_html_tables(content):
    tables = re.findall(r"<table>.*?</table>", content.decode(), re.DOTALL)
    return [
        [[cell.text or "" for cell in row] for row in ElementTree.fromstring(table).iter("tr")]
        for table in tables
    ]


def read_word_tables(content):
    return [
        [[cell.text for cell in row.cells] for row in table.rows]
        for table in docx.Document(io.BytesIO(content)).tables
    ]


def find_numbers_absent_from_csv(document, files):
    """List the (table, number) pairs that are displayed but round no value in a CSV of ``files``.

    A number is sought in the table's own file and, for a table that combines results, in the
    summary and the predictions. It may be scaled to a percentage or to a count per 1,000.
    """
    blocks = layout.iterate_blocks([*document.first_page, *document.sections, *document.appendices])
    absent_numbers = []
    for table in blocks:
        if not (isinstance(table, Table) and table.is_displayed and table.values is not None):
            continue
        frames = [
            pd.read_csv(io.BytesIO(files[path]))
            for path in (f"{table.name}.csv", "summary.csv", "prediction.csv")
            if path in files
        ]
        labels = {*frame.select_dtypes(exclude="number").to_numpy().flat for frame in frames}
        values = np.concatenate([frame.select_dtypes("number").to_numpy().flat for frame in frames])
        if "participants" in frames[0]:
            sizes = frames[0].participants.unique()
            values = np.append(values, np.add.outer(sizes, sizes))
        scaled_values = np.outer([1, 100, 1000], values)
        for cell in set(table.display.iloc[:, 1:].to_numpy().flat) - labels:
            for text in NUMBER_PATTERN.findall(re.sub(r"[<>] ?[\d.]+", "", cell)):
                tolerance = 0.5000001 * 10.0 ** -len(text.partition(".")[2])
                number = float(text.replace(",", "").replace("−", "-"))
                if not (np.abs(scaled_values - number) <= tolerance).any():
                    absent_numbers.append((table.name, text))
    return absent_numbers


def assert_formats_agree(document):
    """Assert that the HTML, Word and CSV files of ``document`` have the same numbers."""
    files = document.render_files()
    assert read_html_tables(files["report.html"]) == list_table_cells(document)
    assert read_word_tables(files["report.docx"]) == list_table_cells(document)
    word_text = "\n".join(
        paragraph.text for paragraph in docx.Document(io.BytesIO(files["report.docx"])).paragraphs
    )
    assert [text for text in list_paragraphs(document) if text not in word_text] == []
    assert find_numbers_absent_from_csv(document, files) == []


def list_unmentioned_labels(document):
    """List the labels of the tables and figures after the first page that no paragraph links to."""
    elements = document.elements
    anchors = {
        span.anchor
        for element in elements
        if isinstance(element, layout.ParagraphElement)
        for span in element.spans
    }
    return [
        str(element.label)
        for element in elements[list(map(type, elements)).index(layout.ContentsElement) :]
        if isinstance(element, layout.TableElement | layout.FigureElement)
        and element.label.anchor not in anchors
    ]
