"""The observed accuracy of each study, at the covariate levels that a fit reports."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from metacurve.accuracy.data import AccuracyData
from metacurve.accuracy.data.counts import DISEASED, NON_DISEASED, Counts
from metacurve.accuracy.data.suppression import MIN_PATIENT_COUNT, PatientCounts
from metacurve.accuracy.fit_interface import FitInterface
from metacurve.formatting import format_value
from metacurve.notes import Note, Severity
from metacurve.numerics.arrays import Bools, Floats


@dataclass(frozen=True)
class ObservedAccuracy:
    """The counts of each study at each threshold.

    Attributes
    ----------
    correct, totals : ndarray, shape (studies, K, 2)
        The correctly classified participants and all participants: diseased, then non-diseased.
    is_suppressed : ndarray, shape (studies,)
        True for a study whose counts must not be displayed. ``cells`` does not apply this mask.
    """

    correct: Floats
    totals: Floats
    is_suppressed: Bools

    @property
    def proportions(self) -> Floats:
        """The observed sensitivity and specificity, shape (studies, K, 2).

        A value is NaN if its disease group is empty or its study is suppressed.
        """
        is_visible = (self.totals > 0) & ~self.is_suppressed[:, None, None]
        return self.correct / np.where(is_visible, self.totals, np.nan)

    @property
    def is_complete(self) -> Bools:
        """A mask of shape (studies, K) that is True where both disease groups have participants."""
        return self.totals.min(axis=-1) > 0

    @property
    def cells(self) -> Floats:
        """The TP, FP, FN and TN counts, in that order, shape (studies, K, 4)."""
        incorrect_counts = (self.totals - self.correct)[..., ::-1]
        return np.concatenate(
            [self.correct[..., :1], incorrect_counts, self.correct[..., 1:]], axis=-1
        )

    def compute_range(self) -> Floats:
        """Compute the (minimum, maximum) of observed sensitivity and specificity, shape (2, 2).

        Each row is an outcome, and is NaN if it has no data. Suppressed studies are excluded, since
        a limit of the range is one study's proportion. A zero cell has a continuity correction of
        0.5, since the logit of 100% is infinite.
        """
        totals = np.where(np.isnan(self.proportions), np.nan, self.totals)
        continuity_correction = np.minimum(0.5, totals / 2)
        corrected_counts = np.clip(
            self.correct, continuity_correction, totals - continuity_correction
        )
        proportions = (corrected_counts / totals).reshape(-1, 2)
        return np.column_stack([np.fmin.reduce(proportions), np.fmax.reduce(proportions)])


def compute_observed_accuracy(counts: Counts, level_index: int | None = None) -> ObservedAccuracy:
    """Sum each study's ``counts`` over the strata that belong to the level ``level_index``.

    If ``level_index`` is ``None``, all strata are summed.
    """
    membership = counts.design.membership
    stratum_weights = (
        np.ones(membership.shape[:2]) if level_index is None else membership[..., level_index]
    )
    positives, totals = (
        np.einsum("is,isgk->ikg", stratum_weights, count_array)
        for count_array in (counts.positives, counts.totals)
    )
    correct_counts = [
        positives[..., DISEASED],
        totals[..., NON_DISEASED] - positives[..., NON_DISEASED],
    ]
    suppressed_studies = _list_suppressed_studies(
        counts, [] if level_index is None else [level_index]
    )
    is_suppressed = np.isin(counts.studies, suppressed_studies)
    return ObservedAccuracy(
        np.clip(np.stack(correct_counts, axis=-1), 0, totals), totals, is_suppressed
    )


def create_suppression_note(counts: Counts) -> Note | None:
    """Return a note that lists the suppressed studies in ``counts``, if there are any."""
    suppressed_studies = _list_suppressed_studies(counts, range(len(counts.design.levels)))
    text = (
        "The models use every count, but tables and figures omit groups of fewer than "
        f"{MIN_PATIENT_COUNT} patients, and groups that would disclose them by subtraction, in "
        "these studies."
    )
    return (
        Note("counts_suppressed", Severity.INFO, text, suppressed_studies)
        if suppressed_studies
        else None
    )


def list_subgroups(counts: Counts) -> dict[str, list[int]]:
    """Map the label of each subgroup in ``counts`` to the indices of its covariate levels.

    A subgroup is a combination of values of the categorical covariates.
    """
    levels = counts.design.levels
    categorical_names = [
        covariate for covariate in levels.columns if covariate not in counts.design.terms
    ]
    subgroups: dict[str, list[int]] = {}
    for level_index in range(len(levels)):
        label = ", ".join(
            f"{covariate} = {format_value(levels[covariate].iloc[level_index])}"
            for covariate in categorical_names
        )
        subgroups.setdefault(label, []).append(level_index)
    return subgroups


def get_default_covariates(data: AccuracyData) -> list[str] | None:
    """Return ``["test"]`` if ``data`` has more than one test, and otherwise ``None``."""
    if "test" in data.covariates and data.table()["test"].nunique() > 1:
        return ["test"]
    return None


def get_counts_at_reported_thresholds(fit: FitInterface) -> Counts:
    """Return the counts of ``fit``, indexed by the thresholds that the studies reported.

    The result differs from ``fit.fitted_counts()`` only if ``fit`` pooled over thresholds and used
    all of the data.
    """
    fitted_counts, reported_counts = (
        fit.fitted_counts(),
        fit.data.counts(fit.options.get("covariates")),
    )
    has_all_counts = np.isclose(fitted_counts.totals.sum(), reported_counts.totals.sum())
    return (
        reported_counts
        if np.isnan(fitted_counts.thresholds).all() and has_all_counts
        else fitted_counts
    )


def compute_group_sizes(counts: Counts) -> Floats:
    """Count the diseased and non-diseased participants of each study, shape (studies, 2).

    A study's tests are assumed to have the same participants, so the maximum over tests is used.
    """
    stratum_sizes, design = counts.totals.max(axis=-1), counts.design
    if "test" not in design.levels:
        return stratum_sizes.sum(axis=1)
    level_tests = design.levels["test"].to_numpy()
    test_membership = np.array(
        [
            design.membership[..., level_tests == test].max(axis=-1)
            for test in dict.fromkeys(level_tests)
        ]
    )
    return np.einsum("tis,isg->tig", test_membership, stratum_sizes).max(axis=0)


def build_study_table(counts: Counts) -> pd.DataFrame:
    """Tabulate ``counts`` as 2×2 tables, with a row per study, subgroup and threshold.

    The counts are summed over continuous covariates, and suppressed counts are NaN.
    """
    tables = []
    for label, level_indices in list_subgroups(counts).items():
        observed_accuracy = compute_observed_accuracy(counts, level_indices[0])
        study_indices, threshold_indices = indices = np.nonzero(
            observed_accuracy.totals.sum(axis=-1)
        )
        table = pd.DataFrame(observed_accuracy.cells[indices], columns=["tp", "fp", "fn", "tn"])
        table.loc[observed_accuracy.is_suppressed[study_indices]] = np.nan
        table.insert(0, "threshold", counts.thresholds[threshold_indices])
        if label:
            table.insert(0, "subgroup", label)
        table.insert(0, "study", np.array(counts.studies, dtype=object)[study_indices])
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def _list_suppressed_studies(counts: Counts, level_indices: Iterable[int]) -> tuple[str, ...]:
    """List the studies that have suppressed counts at any of ``level_indices``."""
    if not isinstance(counts, PatientCounts):
        return ()
    suppressed_names = {*counts.suppressed_studies[level_index] for level_index in level_indices}
    return tuple(study for study in counts.studies if study in suppressed_names)
