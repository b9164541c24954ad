"""Create the notes of a summary, naming the covariate levels and thresholds that they concern."""

import numpy as np

from metacurve.accuracy.fit_interface import FitInterface
from metacurve.accuracy.pooled import Pooled
from metacurve.formatting import format_list, format_value
from metacurve.notes import Note, Severity, create_nonconvergence_note, merge_notes
from metacurve.numerics.arrays import Bools


def collect_summary_notes(fit: FitInterface, *notes: Note | None) -> tuple[Note, ...]:
    """Merge ``notes``, preceded by the non-convergence note if ``fit`` did not converge."""
    return merge_notes(None if fit.converged else create_nonconvergence_note(), *notes)


def create_located_note(
    pooled: Pooled, cell_mask: Bools, code: str, severity: Severity, template: str
) -> Note | None:
    """Create a note with ``code`` and ``severity`` on the estimates that ``cell_mask`` selects.

    :func:`format_with_location` inserts their levels and thresholds into ``template``. Return
    ``None`` if ``cell_mask``, of shape (L, K), selects no estimate of ``pooled``.
    """
    if not (cell_mask & pooled.is_estimated).any():
        return None
    return Note(code, severity, format_with_location(pooled, cell_mask, template))


def format_with_location(pooled: Pooled, cell_mask: Bools, template: str) -> str:
    """Insert a phrase that names the selected levels and thresholds into ``template``.

    Parameters
    ----------
    pooled : Pooled
        The pooled estimates.
    cell_mask : ndarray of bool, shape (L, K)
        True at the selected levels and thresholds. Cells without an estimate are ignored.
    template : str
        A sentence with one ``{}``. The phrase has a leading space, as in ``" at threshold 3"``,
        and is empty if every estimate is selected.

    Returns
    -------
    str
        The completed sentence, or an empty string if no estimate is selected.
    """
    cell_mask = cell_mask & pooled.is_estimated
    if not cell_mask.any():
        return ""
    if (cell_mask == pooled.is_estimated).all():
        return template.format("")
    if (cell_mask == cell_mask[0]).all() and (pooled.is_estimated == pooled.is_estimated[0]).all():
        return template.format(_format_thresholds(pooled, cell_mask[0], 0))
    locations = [
        _format_level(pooled, level_index)
        + _format_thresholds(pooled, cell_mask[level_index], level_index)
        for level_index in np.flatnonzero(cell_mask.any(axis=1)).tolist()
    ]
    return template.format(";".join(locations))


def _format_level(pooled: Pooled, level_index: int) -> str:
    return f" for {pooled.labels[level_index]}" if pooled.labels[level_index] else ""


def _format_thresholds(pooled: Pooled, is_selected: Bools, level_index: int) -> str:
    if (is_selected == pooled.is_estimated[level_index]).all():
        return ""
    threshold_indices = np.flatnonzero(is_selected)
    consecutive_runs = np.split(
        pooled.thresholds[threshold_indices], np.flatnonzero(np.diff(threshold_indices) > 1) + 1
    )
    range_labels = [
        f"{format_value(run.min())}–{format_value(run.max())}"
        if len(run) > 1
        else format_value(run[0])
        for run in consecutive_runs
    ]
    return f" at threshold{'s' if len(threshold_indices) > 1 else ''} {format_list(range_labels)}"
