"""The complete analysis of a test accuracy review, in one call."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from metacurve.accuracy.bivariate.tables import build_revman_table
from metacurve.accuracy.comparison import Comparison
from metacurve.accuracy.data import AccuracyData
from metacurve.accuracy.data.exclusion import Criteria
from metacurve.accuracy.fit import AccuracyFit
from metacurve.accuracy.latent_class import LatentClassFit
from metacurve.accuracy.latent_class.fit import ReferenceLimits
from metacurve.accuracy.options import ActsOn, BivariateCovariance, Interval, RandomEffects
from metacurve.accuracy.posterior_summary import POOLED
from metacurve.accuracy.report.analyses import PerThresholdFit, list_table_thresholds, run_analyses
from metacurve.accuracy.report.appraisal import run_appraisal
from metacurve.accuracy.report.defaults import (
    compute_default_prevalences,
    resolve_covariates,
)
from metacurve.accuracy.report.discretization import (
    MAX_DISPLAYED_THRESHOLDS,
    has_continuous_result,
    subsample_thresholds,
)
from metacurve.accuracy.report.methods import describe_methods
from metacurve.accuracy.report.model_selection import ModelSelection, select_model
from metacurve.accuracy.report.paragraphs import (
    describe_answer,
    describe_latent_class,
    describe_sample,
)
from metacurve.accuracy.report.reference_error import fit_reference_error
from metacurve.accuracy.report.summary_of_findings import build_summary_of_findings
from metacurve.accuracy.report.tables import select_threshold_rows
from metacurve.accuracy.report.thresholds import parse_report_threshold, resolve_report_threshold
from metacurve.accuracy.summaries.measures import parse_prevalences
from metacurve.accuracy.summaries.observed import (
    build_study_table,
    create_suppression_note,
    get_counts_at_reported_thresholds,
)
from metacurve.accuracy.summaries.own_thresholds import (
    ThresholdChoice,
    describe_threshold,
    list_threshold_values,
)
from metacurve.documents import format_text, join_sentences
from metacurve.notes import Note, Severity, merge_notes
from metacurve.results import Result, TableResult
from metacurve.validation import validate_options

MAX_AIC_DIFFERENCE = 10
"""The largest AIC difference from the best comparable model that does not cause a warning."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Review(Result):
    """The primary fit of a review, and every summary that is derived from it.

    Attributes
    ----------
    fit : AccuracyFit
        The fit of the primary model.
    reason : str
        The reason for selecting the primary model.
    comparison : Comparison
        Every model that was fitted.
    threshold : float, mapping or None
        The threshold that :meth:`answer` reports, or ``None`` if ``fit`` has only one. For tests on
        different scales, it maps each test to its own.
    results : mapping of str to Result
        Each computed summary, by name. ``notes`` has the error of each summary that failed.
    latent_class : LatentClassFit or None
        The fit that allows for an imperfect reference standard, if one was requested.
    """

    fit: AccuracyFit
    reason: str
    comparison: Comparison
    threshold: ThresholdChoice
    results: Mapping[str, TableResult]
    latent_class: LatentClassFit | None = None

    @property
    def title(self) -> str:
        return self.fit.title

    def summary(self) -> pd.DataFrame:
        """Tabulate the pooled accuracy of the primary fit.

        Returns
        -------
        pandas.DataFrame
            :meth:`AccuracyFit.summary` at the fitted thresholds and at ``threshold``.
        """
        return self.fit.summary(list_table_thresholds(self.fit, self.threshold))

    def answer(self) -> list[str]:
        """Describe the main findings.

        Returns
        -------
        list of str
            The paragraphs that open the report.
        """
        paragraphs = describe_answer(self.fit, self.threshold, self.results)
        paragraphs += describe_latent_class(self.latent_class)
        return [*paragraphs, describe_sample(self.fit, self.threshold)]

    def methods(self) -> str:
        """Describe the fit and the summaries that were computed.

        Returns
        -------
        str
            A paragraph for the methods section of a review.
        """
        return format_text(
            join_sentences(describe_methods(self.fit, self.results, self.latent_class))
        )

    def studies(self) -> pd.DataFrame:
        """Tabulate each study's 2×2 counts at each threshold, by subgroup.

        Returns
        -------
        pandas.DataFrame
            Patient rows are counted only at the thresholds of :meth:`abridged`. Their counts are
            NaN for a subgroup of fewer than five patients in a study, and for the subgroups from
            which it could be derived by subtraction.
        """
        table = build_study_table(get_counts_at_reported_thresholds(self.fit))
        return self.abridged(table) if self.fit.data.layout == "patients" else table

    def abridged(self, table: pd.DataFrame) -> pd.DataFrame:
        """Select the rows of ``table`` at ``self.threshold`` and at up to 40 other thresholds.

        The other thresholds are evenly spaced in rank, and include the lowest and the highest.

        Parameters
        ----------
        table : pandas.DataFrame
            A table with a ``threshold`` column.

        Returns
        -------
        pandas.DataFrame
        """
        thresholds = np.unique(table["threshold"])
        if len(thresholds) <= MAX_DISPLAYED_THRESHOLDS:
            return table
        report_thresholds = np.array(list_threshold_values(self.threshold), dtype=float, ndmin=1)
        return table[
            table["threshold"].isin([*subsample_thresholds(thresholds), *report_thresholds])
        ]

    def for_revman(self) -> dict[str, tuple[pd.DataFrame, str]]:
        """Tabulate the primary model's values for RevMan, and the bivariate model's in HSROC form.

        Returns
        -------
        dict
            A (table, caption) pair under ``"revman"`` and, if there is a bivariate fit with a
            summary ROC curve at ``threshold``, under ``"hsroc"``.
        """
        location = "" if self.threshold is None else f" at {describe_threshold(self.threshold)}"
        caption = f"Values to enter in RevMan, from the {self.fit.model} model{location}."
        pooled = self.fit.estimates(list_threshold_values(self.threshold))
        if pooled.has_posterior[..., POOLED].any():
            caption += (
                " The standard errors are those of maximum likelihood, so they do not reproduce "
                "this report's intervals and regions."
            )
        revman_table = select_threshold_rows(build_revman_table(pooled), self.threshold)
        tables = {"revman": (revman_table.reset_index(drop=True), caption)}
        hsroc_tables = [fit.hsroc() for fit in self._list_bivariate_fits() if fit.roc_line()]
        if hsroc_tables:
            tables["hsroc"] = (
                select_threshold_rows(pd.concat(hsroc_tables, ignore_index=True), self.threshold),
                f"HSROC parameters, from the bivariate model{location}.",
            )
        return tables

    def _list_bivariate_fits(self) -> list[PerThresholdFit]:
        """List the bivariate fit at each value of ``threshold``, or none if one is missing."""
        fit = self.comparison.fits.get("bivariate")
        if not isinstance(fit, PerThresholdFit):
            return []
        fitted_thresholds = fit.estimates().thresholds
        if len(fitted_thresholds) == 1:
            return [fit]
        thresholds = np.array(list_threshold_values(self.threshold), dtype=float, ndmin=1)
        return list(map(fit.at, thresholds)) if np.isin(thresholds, fitted_thresholds).all() else []

    def other_notes(self) -> list[str]:
        """List the other models' notes, excluding those that the primary fit also has.

        Returns
        -------
        list of str
            Each note, prefixed by the name of its model.
        """
        return [
            f"{model_name.capitalize()} model: {note}"
            for model_name, fit in self.comparison.fits.items()
            for note in fit.structured_notes
            if note not in self.fit.structured_notes
        ]

    def _format_header_lines(self) -> list[str]:
        return [self.reason, *self.answer()]


@validate_options
def review(
    data: AccuracyData,
    *,
    covariates: str | Sequence[str] | None = None,
    acts_on: ActsOn = "both",
    interval: Interval = "auto",
    model: str | None = None,
    pool_thresholds: bool | None = None,
    covariance: BivariateCovariance | None = None,
    random_effects: RandomEffects = "correlated",
    report_threshold: ThresholdChoice = None,
    prevalence: ArrayLike | None = None,
    reference: object = None,
    exclude: Mapping[str, Criteria] | None = None,
    reference_sensitivity: ReferenceLimits | None = None,
    reference_specificity: ReferenceLimits | None = None,
    reference_standard: str | None = None,
    conditional_dependence: bool = False,
) -> Review:
    """Select the primary model for ``data``, and compute every result of the accuracy report.

    If ``data`` have the default thresholds of a continuous result, these are recomputed so that
    they include ``report_threshold``.

    Parameters
    ----------
    data : AccuracyData
        Data from :func:`read`. A ``test`` column with several tests is always a covariate.
    covariates : str or sequence of str, optional
        The covariate columns.
    acts_on : {"both", "sensitivity", "specificity"}
        The outcomes that depend on the covariates.
    interval : {"auto", "t", "wald"}
        The kind of confidence interval, as for :func:`fit_bivariate`.
    model : str, optional
        A model that overrides the selection, such as ``"bivariate"``, ``"ordinal"`` or
        ``"distributional"``.
    pool_thresholds : bool, optional
        As for :func:`fit_bivariate`.
    covariance : str, optional
        As for :func:`fit_bivariate`. With ``"shared"``, the models of all thresholds also fit
        tests on one scale jointly, as with ``separate_tests=False``.
    random_effects : str
        As for :func:`fit_bivariate`.
    report_threshold : float or dict, optional
        The threshold of the main findings. The default is the one that most studies report, with
        ties broken by the highest Youden index. Tests on different scales have one each, as in
        ``{"A": 200, "B": 2}``.
    prevalence : array_like, optional
        Proportions for the predictive values and the GRADE table. The default is the quartiles of
        the prevalence in the studies.
    reference : object, optional
        The level of a categorical covariate that the others are compared with.
    exclude : dict, optional
        Sensitivity analyses, as for :func:`run_sensitivity_analyses`. Those for a high risk of bias
        are always run.
    reference_sensitivity, reference_specificity, reference_standard, conditional_dependence
        As for :func:`fit_latent_class`. With the first two, that model is fitted as well.

    Returns
    -------
    Review

    Raises
    ------
    DataError
        If an option is invalid for these data, or if ``model`` cannot be fitted to them.
    """
    prevalences = None if prevalence is None else parse_prevalences(prevalence)
    fit_options = {
        "covariates": resolve_covariates(data, covariates),
        "acts_on": acts_on,
        "interval": interval,
    }
    prevalence_note = None
    report_threshold = parse_report_threshold(report_threshold)
    if report_threshold is not None:
        data = data.discretize_at(report_threshold)
    selection = select_model(
        data,
        fit_options,
        model=model,
        pool_thresholds=pool_thresholds,
        covariance=covariance,
        random_effects=random_effects,
        is_continuous=has_continuous_result(data),
    )
    fit = selection.fit
    threshold, threshold_note = resolve_report_threshold(fit, report_threshold)
    if prevalences is None:
        prevalences, prevalence_note = compute_default_prevalences(fit)
    results, analysis_notes = run_analyses(fit, threshold, prevalences, reference)
    if prevalences.size:
        results["summary_of_findings"] = build_summary_of_findings(
            fit, prevalences, threshold=threshold
        )
    appraisal_results, appraisal_notes = run_appraisal(fit, threshold, exclude)
    latent_class = fit_reference_error(
        fit,
        threshold,
        {
            "reference_sensitivity": reference_sensitivity,
            "reference_specificity": reference_specificity,
            "reference_standard": reference_standard,
            "conditional_dependence": conditional_dependence,
        },
    )
    if latent_class:
        results["latent_class_sensitivity"] = latent_class.run_sensitivity_analyses()
    return Review(
        latent_class=latent_class,
        fit=fit,
        reason=selection.reason,
        comparison=selection.comparison,
        threshold=threshold,
        results=results | appraisal_results,
        structured_notes=merge_notes(
            *fit.structured_notes,
            create_suppression_note(fit.fitted_counts()),
            _create_aic_note(selection, threshold),
            threshold_note,
            prevalence_note,
            *analysis_notes,
            *appraisal_notes,
        ),
    )


def _create_aic_note(selection: ModelSelection, threshold: ThresholdChoice) -> Note | None:
    """Return a warning if the ``delta_aic`` of ``selection`` exceeds ``MAX_AIC_DIFFERENCE``.

    Otherwise return ``None``. The warning names the report ``threshold``, if there is one.
    """
    delta_aic = selection.comparison.models().set_index("model").delta_aic
    if not delta_aic[selection.name] > MAX_AIC_DIFFERENCE:
        return None
    threshold_suffix = "" if threshold is None else f" at {describe_threshold(threshold)}"
    return Note(
        "other_model_has_lower_aic",
        Severity.WARNING,
        f"The {delta_aic.idxmin()} model fits these counts better: its AIC is lower by "
        f"{delta_aic[selection.name]:,.0f}. Its accuracy{threshold_suffix} may differ from the "
        "main model's.",
    )
