"""The league table, the heterogeneity and the inconsistency of a hazard-ratio fit."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
import pandas as pd

from metacurve.errors import DataError
from metacurve.harms.formatting import format_interval, format_ratio
from metacurve.harms.hazard_ratio import HazardRatioFit
from metacurve.harms.hazard_ratio.batch import fit_batch
from metacurve.harms.hazard_ratio.comparisons import (
    build_node_contrasts,
    count_direct_trials,
    list_direct_pairs,
    split_node,
)
from metacurve.harms.hazard_ratio.validation import require_trials_for_random_effects
from metacurve.notes import Note, Severity, create_nonconvergence_note, merge_notes
from metacurve.numerics.progress import track_progress
from metacurve.results import TableResult

INCONSISTENCY_SIGNIFICANCE_LEVEL = 0.05
_NODE_SPLITTING_COLUMNS = (
    *("treatment", "comparator", "studies", "direct", "direct_low", "direct_high"),
    *("indirect", "indirect_low", "indirect_high", "ratio", "ratio_low", "ratio_high", "p_value"),
)
_CONSISTENCY_NOT_TESTABLE_NOTE = Note(
    "consistency_not_testable",
    Severity.INFO,
    "No comparison has both direct and indirect evidence from separate trials, so consistency "
    "cannot be tested.",
)
_INCONSISTENCY_NOT_DETECTED_NOTE = Note(
    "inconsistency_not_detected",
    Severity.INFO,
    "No inconsistency was detected, although the test has too little power to rule it out.",
)
_HETEROGENEITY_IGNORED_NOTE = Note(
    "heterogeneity_ignored",
    Severity.WARNING,
    "The trials are heterogeneous, which a common-effect test can mistake for inconsistency. "
    "Repeat it on a random-effects fit.",
)
_AUTOMATIC_PENALTY_NOTE = Note(
    "automatic_penalty",
    Severity.WARNING,
    "A direct or indirect ratio was zero or infinite, so the Jeffreys penalty was used for these "
    "comparisons.",
)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LeagueTable(TableResult):
    """The hazard ratio of every pair of treatments, from :func:`build_league_table`."""

    def to_matrix(self) -> pd.DataFrame:
        """Format the ratios as a square table.

        Returns
        -------
        pandas.DataFrame
            Each cell is the ratio of its row's treatment to its column's, with the 95% limits.
        """
        table = self.summary()
        cells = [
            "not estimable"
            if np.isnan(estimate)
            else f"{format_ratio(estimate)} ({format_interval(low, high, format_ratio)})"
            for estimate, low, high in table[["estimate", "low", "high"]].to_numpy()
        ]
        treatment_names = table["comparator"].unique()
        matrix = table.assign(cell=cells).pivot(
            index="treatment", columns="comparator", values="cell"
        )
        return matrix.loc[treatment_names, treatment_names].fillna("").rename_axis(columns=None)


def build_league_table(fit: HazardRatioFit) -> LeagueTable:
    """Estimate the hazard ratio of every pair of treatments in ``fit``.

    Parameters
    ----------
    fit : HazardRatioFit
        From :func:`fit_hazard_ratio`, with no covariates.

    Returns
    -------
    LeagueTable
        Its summary has a row per ``treatment`` and ``comparator``, in both orders, with the columns
        of :meth:`HazardRatioFit.summary`. ``direct_studies`` is the number of trials that compare
        the pair directly.

    Raises
    ------
    DataError
        If ``fit`` is not a hazard-ratio fit, or has covariates.
    """
    require_hazard_ratio_fit(fit)
    treatment_names, node_contrasts = np.array(fit.design.nodes), build_node_contrasts(fit.design)
    comparator_indices, treatment_indices = np.transpose(
        list(permutations(range(len(treatment_names)), 2))
    )
    columns = {
        "treatment": treatment_names[treatment_indices],
        "comparator": treatment_names[comparator_indices],
        **fit.tabulate_contrasts(
            node_contrasts[treatment_indices] - node_contrasts[comparator_indices]
        ),
        "direct_studies": count_direct_trials(fit.design)[treatment_indices, comparator_indices],
    }
    return LeagueTable(
        heading=f"League table of hazard ratios, {fit.effects_label}",
        _table=pd.DataFrame(columns),
        structured_notes=fit.structured_notes,
    )


def compute_heterogeneity(fit: HazardRatioFit) -> TableResult:
    """Measure the variation of the hazard ratio between trials, beyond any covariates.

    In a network, the statistics include inconsistency between comparisons.

    Parameters
    ----------
    fit : HazardRatioFit
        From :func:`fit_hazard_ratio`.

    Returns
    -------
    TableResult
        Its summary has one row. ``q`` (Pearson's statistic, the score-test form of Cochran's Q)
        and ``deviance`` compare each arm with the common-effect model, on ``df`` degrees of
        freedom. A trial's arms with the same treatment and covariates count as one.
        ``p_value`` and ``i_squared`` (0 to 100) are from ``q``. ``sd_study`` is the
        between-trial SD of the log ratio, or NaN if random effects cannot be fitted.

    Raises
    ------
    DataError
        If ``fit`` is not a hazard-ratio fit.
    """
    require_hazard_ratio_fit(fit, allow_covariates=True)
    design, heterogeneity_test, sd = fit.design, fit.heterogeneity, np.nan
    if not fit.random_effects:
        with suppress(DataError):
            require_trials_for_random_effects(design.trials.contrast_counts, design.rank)
            estimates = fit_batch(
                design.requested_batch, random_effects=True, penalize=fit.penalty is not None
            )
            sd = estimates.sigma[0, 0] if estimates.converged[0] else np.nan
    elif fit.converged:
        sd = fit.params["estimate"].iloc[-1]
    row = vars(heterogeneity_test) | {
        "p_value": heterogeneity_test.p_value,
        "i_squared": heterogeneity_test.i_squared,
        "sd_study": sd,
    }
    return TableResult(
        heading="Heterogeneity of the hazard ratio",
        _table=pd.DataFrame([row]),
        structured_notes=() if fit.converged else (create_nonconvergence_note(),),
    )


def check_inconsistency(fit: HazardRatioFit) -> TableResult:
    """Test each comparison's direct evidence against its indirect evidence, by node splitting.

    The direct estimate is from the two treatments' arms in the trials that have both. The indirect
    estimate is from the network of all other trials. With random effects they share one
    between-trial SD, which is re-estimated for each comparison.

    Parameters
    ----------
    fit : HazardRatioFit
        From :func:`fit_hazard_ratio`, with no covariates.

    Returns
    -------
    TableResult
        Its summary has a row per ``treatment`` and ``comparator`` with both kinds of evidence: the
        number of direct ``studies``, the ``direct`` and ``indirect`` hazard ratios and their
        ``ratio``, each with 95% limits ``_low`` and ``_high``, and the ``p_value`` of that ratio.
        ``adjusted_p_value`` has the Bonferroni correction for the number of rows.

    Raises
    ------
    DataError
        If ``fit`` is not a hazard-ratio fit, or has covariates.
    """
    require_hazard_ratio_fit(fit)
    design, trial_counts = fit.design, count_direct_trials(fit.design)
    rows, notes = [], []
    for pair in track_progress(list_direct_pairs(design), "Node splitting", unit="comparison"):
        if (node_split := split_node(design, pair)) is None:
            continue
        batch, contrasts = node_split
        refit = fit.refit(batch, contrasts)
        row_statistics = np.append(refit.ratios[:, 0].T, refit.p_values[0, 2])
        comparator, treatment = (design.nodes[node_index] for node_index in pair)
        label = f"{treatment} against {comparator}"
        if not refit.converged[0]:
            row_statistics[:] = np.nan
            notes.append(create_nonconvergence_note(f" for {label}"))
        elif refit.is_penalized[0] and fit.penalty is None:
            notes.append(replace(_AUTOMATIC_PENALTY_NOTE, subjects=(label,)))
        rows.append((treatment, comparator, trial_counts[pair], *row_statistics))
    table = pd.DataFrame(rows, columns=list(_NODE_SPLITTING_COLUMNS))
    table["adjusted_p_value"] = (table["p_value"] * len(table)).clip(upper=1)
    ignores_heterogeneity = rows and fit.heterogeneity.is_significant and not fit.random_effects
    return TableResult(
        heading=f"Direct against indirect evidence, {fit.effects_label}",
        _table=table,
        structured_notes=merge_notes(
            _create_conclusion_note(table),
            _HETEROGENEITY_IGNORED_NOTE if ignores_heterogeneity else None,
            *notes,
        ),
    )


def require_hazard_ratio_fit(fit: object, *, allow_covariates: bool = False) -> None:
    """Raise ``DataError`` unless ``fit`` is a ``HazardRatioFit``.

    Also raise it if ``fit`` has covariates and ``allow_covariates`` is False.
    """
    if not isinstance(fit, HazardRatioFit):
        raise DataError(f"Pass a result of harms.fit_hazard_ratio, not {type(fit).__name__}.")
    if fit.covariates and not allow_covariates:
        raise DataError(
            "With covariates=, a pair of treatments has no single hazard ratio. Refit without "
            "them, to all the trials or to a subset.",
            options=("covariates",),
        )


def _create_conclusion_note(table: pd.DataFrame) -> Note:
    if table.empty:
        return _CONSISTENCY_NOT_TESTABLE_NOTE
    significant_rows = table[table["adjusted_p_value"] < INCONSISTENCY_SIGNIFICANCE_LEVEL]
    if significant_rows.empty:
        return _INCONSISTENCY_NOT_DETECTED_NOTE
    return Note(
        "inconsistent_network",
        Severity.WARNING,
        "The network's ratios are unreliable, because direct and indirect evidence disagree "
        f"(adjusted p < {INCONSISTENCY_SIGNIFICANCE_LEVEL}) for these comparisons.",
        subjects=tuple(
            significant_rows["treatment"] + " against " + significant_rows["comparator"]
        ),
    )
