"""Match each curve to its name and to its row of numbers at risk."""

import re
from collections import Counter
from collections.abc import Mapping
from difflib import SequenceMatcher
from itertools import permutations

import numpy as np

from metacurve.harms.digitization import checks, ocr
from metacurve.harms.digitization.legend import (
    LegendEntry,
    match_adjacent_label,
    match_color,
    match_end_label,
    measure_key,
)
from metacurve.harms.digitization.page import Word, create_error
from metacurve.harms.digitization.panel import Panel
from metacurve.harms.digitization.risk_table import AT_RISK_REMEDY, RiskRow
from metacurve.harms.digitization.traces import LineStyle, Trace
from metacurve.harms.follow_up.curve_repair import Curve

MIN_MISMATCH_MARGIN = 1.5
MIN_NAME_SIMILARITY = 0.75


def match_styles(styles: list[LineStyle], traces: list[Trace]) -> tuple[int, ...] | None:
    """Return the index in ``traces`` for each of ``styles``, or None unless one order is best."""
    if len(styles) != len(traces):
        return None
    mismatches = np.array(
        [[style.compute_mismatch(trace.style) for trace in traces] for style in styles]
    )
    (best, order), *others = sorted(
        (mismatches[range(len(order)), order].sum(), order)
        for order in permutations(range(len(traces)))
    )
    return order if not others or others[0][0] > best + MIN_MISMATCH_MARGIN else None


def name_curves(
    panel: Panel,
    traces: list[Trace],
    legend: Mapping[LegendEntry, str],
    phrases: list[Word],
    row_names: list[str],
) -> dict[int, str]:
    """Map the index of each of ``traces`` to its text in ``legend``, or to one of ``phrases``.

    A phrase names the curve at whose end it is. Elsewhere along a curve it may be any annotation,
    so such phrases count only if they pair all the curves with all the ``row_names``.
    """
    if order := match_styles([entry.style for entry in legend], traces):
        return dict(zip(order, legend.values(), strict=True))
    phrases = [
        phrase
        for phrase in phrases
        if (phrase.box.width > 1.5 * phrase.size or phrase.text)
        and phrase.box.bottom < panel.x.axis.box.top
    ]
    end_labels, adjacent_labels = (
        {
            phrase: index
            for phrase in phrases
            if (index := match_label(panel, phrase.box, traces)) is not None
        }
        for match_label in (match_end_label, match_adjacent_label)
    )
    labels = adjacent_labels | end_labels if row_names else end_labels
    texts = ocr.read_phrases(panel.page, labels)
    pairs = {
        (index, name)
        for phrase, index in labels.items()
        for name in row_names
        if _compute_similarity(name, texts[phrase]) == 1
    }
    if len(pairs) == len(dict(pairs)) == len({name for _, name in pairs}) == len(traces):
        return dict(pairs)
    label_counts = Counter(end_labels.values())
    return {
        index: texts[phrase] for phrase, index in end_labels.items() if label_counts[index] == 1
    }


def match_rows(
    panel: Panel,
    traces: list[Trace],
    curves: list[Curve],
    curve_names: dict[int, str],
    rows: list[RiskRow],
    row_names: list[str],
    phrases: list[Word],
) -> tuple[int, ...]:
    """Return the index in ``traces`` and ``curves`` for each of ``rows``.

    The evidence is the agreement of ``row_names`` with ``curve_names``, the colors of the rows, any
    keys between them and ``phrases``, and the numbers themselves. Raise ``DataError`` unless
    exactly one order agrees with all of it.
    """
    evidence: list[list[int | None]] = [
        [_match_name(name, curve_names, row_names) for name in row_names],
        [match_color(panel, row.cells[0].box, traces) for row in rows],
        [match_color(panel, row.label.box, traces) if row.label else None for row in rows],
    ]
    for boxes in ([row.cells[0].box for row in rows], [row.label.box for row in rows if row.label]):
        keys = [key for box in boxes if (key := measure_key(panel, box, phrases))]
        evidence.append(list(match_styles(keys, traces) or ()))
    orders = [
        order
        for order in permutations(range(len(traces)))
        if all(
            index in (None, expected)
            for indices in evidence
            for index, expected in zip(indices, order, strict=False)
        )
    ]
    tolerance = checks.compute_tolerance(panel)
    contradictions = [
        [
            f"In row {row_index + 1} of the numbers at risk, {text}."
            for row_index, (row, index) in enumerate(zip(rows, order, strict=True))
            if (text := checks.find_contradiction(row, curves[index], curves, tolerance))
        ]
        for order in orders
    ]
    possible_orders = [
        order for order, texts in zip(orders, contradictions, strict=True) if not texts
    ]
    if len(possible_orders) == 1:
        return possible_orders[0]
    problem = "No label or color shows which row of numbers at risk belongs to which curve."
    if not orders:
        problem = "The labels and the colors of the numbers at risk match different curves."
    elif not possible_orders:
        example = min(contradictions, key=len)[0]
        problem = f"The numbers at risk are impossible under the curves. {example}"
    raise create_error(problem, AT_RISK_REMEDY, "at_risk")


def _match_name(name: str, curve_names: dict[int, str], row_names: list[str]) -> int | None:
    """Return the key of the ``curve_names`` that resembles ``name`` best, of all ``row_names``."""
    if not name or not curve_names:
        return None
    index = max(curve_names, key=lambda key: _compute_similarity(name, curve_names[key]))
    similarity = _compute_similarity(name, curve_names[index])
    similarities = [
        *(_compute_similarity(name, other) for other in curve_names.values()),
        *(_compute_similarity(other, curve_names[index]) for other in row_names),
    ]
    # The pair itself is counted twice. With partial labels, a near match may be another arm's.
    is_unique = sum(value >= similarity for value in similarities) == 2
    minimum = MIN_NAME_SIMILARITY if len(curve_names) == len(row_names) else 1
    return index if is_unique and similarity >= minimum else None


def _compute_similarity(row_name: str, curve_name: str) -> float:
    """Compare two names from 0 to 1, ignoring case, spaces and a suffix such as ``(n = 50)``."""
    first, second = (
        re.sub(r"\(n\b.*|[^\w+<>≤≥−-]", "", name.casefold()) for name in (row_name, curve_name)
    )
    return SequenceMatcher(None, first, second).ratio() if first else 0.0
