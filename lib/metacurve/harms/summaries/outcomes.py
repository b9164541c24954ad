"""Tabulate the risk ratio and the hazard ratio of every outcome."""

from functools import partial

import pandas as pd

from metacurve.errors import DataError
from metacurve.harms.data import HarmsData
from metacurve.harms.hazard_ratio import fit_hazard_ratio
from metacurve.harms.hazard_ratio.validation import require_valid_shape
from metacurve.harms.pooling import pool
from metacurve.notes import Note, Severity, combine_notes
from metacurve.numerics.progress import track_progress
from metacurve.results import TableResult
from metacurve.validation import resolve_name, validate_options

_RISK_RATIO_COLUMNS = frozendict(
    estimate="risk_ratio", low="risk_ratio_low", high="risk_ratio_high"
)
_HAZARD_RATIO_COLUMNS = frozendict(
    estimate="hazard_ratio",
    low="hazard_ratio_low",
    high="hazard_ratio_high",
    low_any_shape="low_any_shape",
    high_any_shape="high_any_shape",
)


@validate_options
def tabulate_outcomes(
    data: HarmsData, *, control: str = "control", shape: float | None = None
) -> TableResult:
    """Estimate each outcome's Mantel–Haenszel risk ratio and within-trial hazard ratio.

    The risk ratio assumes a common effect and uses all trials. The hazard ratio uses those with
    known follow-up. The intervals are not adjusted for multiplicity, which
    :func:`build_safety_profile` controls.

    Parameters
    ----------
    data : HarmsData
        From :func:`read`.
    control : str
        The treatment that the others are compared with.
    shape : float, optional
        As for :func:`fit_hazard_ratio`.

    Returns
    -------
    TableResult
        Its summary has a row per ``outcome`` and ``treatment``: ``risk_ratio`` and
        ``hazard_ratio``, their 95% limits with the suffixes ``_low`` and ``_high``, and
        ``low_any_shape`` and ``high_any_shape`` as in :meth:`HazardRatioFit.summary`. A note
        explains each missing ratio.

    Raises
    ------
    DataError
        If ``control`` is not in the data, or is the only treatment.
    """
    control = resolve_name("control", control, data.treatments)
    if len(data.treatments) == 1:
        raise DataError(f"The only treatment is {control!r}, so no comparison is possible.")
    if shape is not None:
        require_valid_shape(shape)
    outcomes: tuple[str | None, ...] = data.outcomes or (None,)
    tables, notes_by_outcome = {}, {}
    for outcome in track_progress(outcomes, "Outcomes", unit="outcome"):
        outcome_label = outcome or "events"
        tables[outcome_label], notes_by_outcome[outcome_label] = _estimate_ratios(
            data, control, outcome, shape
        )
    return TableResult(
        heading=f"Every outcome against {control}",
        structured_notes=combine_notes(notes_by_outcome),
        _table=pd.concat(tables, names=["outcome"]).reset_index(),
    )


def _estimate_ratios(
    data: HarmsData, control: str, outcome: str | None, shape: float | None
) -> tuple[pd.DataFrame, list[Note]]:
    """Estimate each treatment's risk ratio and hazard ratio against ``control`` for ``outcome``.

    Return (table indexed by treatment, notes). If an estimator raises ``DataError``, its columns
    are NaN and each fault becomes a note. ``shape`` is as for :func:`fit_hazard_ratio`.
    """
    treatments = pd.Index(
        [treatment for treatment in data.treatments if treatment != control], name="treatment"
    )
    tables, notes = [], []
    estimators = (
        (pool, _RISK_RATIO_COLUMNS),
        (partial(fit_hazard_ratio, shape=shape), _HAZARD_RATIO_COLUMNS),
    )
    for estimator, column_renames in estimators:
        try:
            result = estimator(data, control=control, outcome=outcome)
        except DataError as error:
            notes += [
                Note("ratio_not_estimable", Severity.ERROR, str(fault)) for fault in error.faults
            ]
            table = pd.DataFrame(columns=list(column_renames), dtype=float)
        else:
            notes += result.structured_notes
            table = result.summary().set_index("treatment")[list(column_renames)]
        tables.append(table.rename(columns=column_renames).reindex(treatments))
    return pd.concat(tables, axis=1), notes
