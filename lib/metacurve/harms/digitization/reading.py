"""Read one calibrated panel: its curves, their names and their numbers at risk."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from PIL import Image

from metacurve.harms.digitization import checks, ocr
from metacurve.harms.digitization.arms import match_rows, name_curves
from metacurve.harms.digitization.censoring import reconstruct_at_risk
from metacurve.harms.digitization.extraction import Extraction, extract_traces
from metacurve.harms.digitization.legend import find_legend, list_phrases
from metacurve.harms.digitization.overlay import draw_overlay
from metacurve.harms.digitization.panel import Panel
from metacurve.harms.digitization.risk_table import RiskRow, find_table_lines, read_risk_rows
from metacurve.harms.digitization.titles import find_x_title, find_y_title
from metacurve.harms.digitization.vector_curves import add_censoring_marks
from metacurve.harms.follow_up.curve_repair import Curve
from metacurve.notes import Note, Severity, merge_notes
from metacurve.numerics.arrays import Floats, set_read_only


@dataclass(frozen=True, eq=False)
class FigureArm:
    """What a figure shows of one arm.

    Attributes
    ----------
    name : str
        Its label in the table of numbers at risk or in the legend, or else ``Curve 1`` and so on.
    aliases : tuple of str
        All the labels that the figure gives it.
    curve : Curve
    at_risk, exact_at_risk : ndarray, shape (times, 2)
        The times and numbers at risk: as printed, and as the censoring marks imply.
    censoring_times : ndarray, shape (marks,)
    """

    name: str
    aliases: tuple[str, ...]
    curve: Curve
    at_risk: Floats
    exact_at_risk: Floats
    censoring_times: Floats


@dataclass(frozen=True)
class PanelReading:
    """The ``arms`` of a panel, the title of its time axis, its ``overlay`` and its ``notes``."""

    arms: tuple[FigureArm, ...]
    time_title: str
    overlay: Image.Image
    notes: tuple[Note, ...]


def read_panel(panel: Panel, reads_table: bool) -> PanelReading:
    """Read the curves of ``panel``, and its numbers at risk if ``reads_table`` is true."""
    lines = find_table_lines(panel.main)
    is_table_read = reads_table and ocr.can_read([word for line in lines for word in line])
    # Tesseract is a separate process, so it reads the table while the curves are traced.
    with ThreadPoolExecutor(1) as executor:
        future_rows = executor.submit(read_risk_rows, panel.main, lines if is_table_read else [])
        extraction = extract_traces(panel)
    rows = future_rows.result()
    phrases = list_phrases(panel)
    entries = find_legend(panel, phrases, extraction.traces)
    x_title, y_title = find_x_title(panel.main), find_y_title(panel.main)
    texts = ocr.read_phrases(
        panel.page,
        [x_title, y_title, *(row.label for row in rows), *(entry.phrase for entry in entries)],
    )
    checks.require_probability_axis(panel, texts[y_title], extraction.start_value)
    legend = {
        entry: texts[entry.phrase]
        for entry in entries
        if "censor" not in texts[entry.phrase].casefold()
    }
    arm_count = len(rows) or (len(legend) if len(legend) > 1 else None)
    traces = checks.remove_confidence_limits(extraction.traces, arm_count)
    checks.require_curve_count(traces, arm_count, has_table=bool(rows))
    if extraction.is_vector:
        traces = add_censoring_marks(panel, traces)
    else:
        checks.require_separable(panel, extraction.traces)
    curves = [
        checks.build_curve(panel, trace, extraction.start_value, extraction.is_vector)
        for trace in traces
    ]
    if panel.outer:
        checks.require_inset_match(panel.outer, curves, extraction.start_value)

    row_names = [texts[row.label] for row in rows]
    curve_names = name_curves(panel, traces, legend, phrases, row_names)
    if rows:
        order = match_rows(panel, traces, curves, curve_names, rows, row_names, phrases)
    else:
        last_time = min(curve.end for curve in curves)
        order = tuple(
            np.argsort([-curve.evaluate_at(np.linspace(0, last_time)).mean() for curve in curves])
        )
    aliases = [
        tuple(filter(None, [*row_names[rank : rank + 1], curve_names.get(index)]))
        for rank, index in enumerate(order)
    ]
    names = _choose_names(aliases)
    rows_by_name = dict(zip(names, rows, strict=False))
    arms = [
        _build_arm(
            name,
            arm_aliases,
            curves[index],
            rows_by_name.get(name),
            panel.x.convert_to_value(traces[index].marks),
        )
        for name, arm_aliases, index in zip(names, aliases, order, strict=True)
    ]
    overlay = draw_overlay(
        panel,
        extraction.start_value,
        {arm.name: arm.curve for arm in arms},
        rows_by_name,
        {arm.name: arm.censoring_times for arm in arms},
    )
    notes = _create_notes(extraction, arms, rows_by_name, reads_table, is_table_read)
    return PanelReading(set_read_only(tuple(arms)), texts[x_title], overlay, notes)


def _choose_names(aliases: list[tuple[str, ...]]) -> list[str]:
    """Name each arm by the first of its ``aliases`` that no other arm has, or else by number."""
    arm_counts = Counter(alias for arm_aliases in aliases for alias in set(arm_aliases))
    return [
        next((alias for alias in arm_aliases if arm_counts[alias] == 1), f"Curve {number}")
        for number, arm_aliases in enumerate(aliases, 1)
    ]


def _build_arm(
    name: str, aliases: tuple[str, ...], curve: Curve, row: RiskRow | None, censoring_times: Floats
) -> FigureArm:
    at_risk = np.column_stack([row.times, row.counts]) if row else np.empty((0, 2))
    at_risk = at_risk[np.isfinite(at_risk[:, 1])]
    censoring_times = np.clip(censoring_times, 0, curve.end)
    exact_at_risk = reconstruct_at_risk(curve, censoring_times, *at_risk.T)
    return FigureArm(name, aliases, curve, at_risk, exact_at_risk, censoring_times)


def _create_notes(
    extraction: Extraction,
    arms: list[FigureArm],
    rows: dict[str, RiskRow],
    reads_table: bool,
    is_table_read: bool,
) -> tuple[Note, ...]:
    source = "taken from the file's paths" if extraction.is_vector else "traced in the image"
    code = "figure_vector" if extraction.is_vector else "figure_raster"
    notes = [Note(code, Severity.INFO, f"The curves were {source}. Check them in the overlay.")]
    if not extraction.start_value:
        text = "The curves rise from 0, so they were read as 1 − survival and converted."
        notes.append(Note("figure_complemented", Severity.INFO, text))
    if len(arms) < len(extraction.traces):
        text = "The dashed lines on both sides of each curve were taken as confidence limits."
        notes.append(Note("figure_limits_removed", Severity.INFO, text))
    if reads_table and not rows:
        text = "No numbers at risk were " + (
            "found." if is_table_read else "read, because Tesseract is not installed."
        )
        notes.append(Note("figure_at_risk_missing", Severity.WARNING, text))
    for name, row in rows.items():
        if cells := tuple(f"{name} at {time:g}" for time in row.times[np.isnan(row.counts)]):
            text = "Numbers at risk that were not clearly legible are omitted."
            notes.append(Note("figure_at_risk_illegible", Severity.WARNING, text, cells))
    for arm in arms:
        if arm.name not in arm.aliases and len(arms) > 1:
            text = "Curves with no legible name are numbered. Identify them in the overlay."
            notes.append(Note("figure_arm_unnamed", Severity.WARNING, text))
        if arm.exact_at_risk.size:
            text = "The censoring marks reproduce the numbers at risk."
            notes.append(Note("figure_censoring_exact", Severity.INFO, text, (arm.name,)))
    return merge_notes(*notes)
