"""``HarmsReview``, the result of a complete review of one adverse event."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from metacurve.errors import DataError
from metacurve.harms.data import HarmsData
from metacurve.harms.pooling import PooledProportion
from metacurve.harms.report.answer import Paragraph, build_answer
from metacurve.harms.report.incidence import IncidenceAnalysis
from metacurve.harms.report.methods import format_methods
from metacurve.harms.report.risks import RiskAnalysis
from metacurve.harms.report.within_trial import WithinTrialAnalysis
from metacurve.harms.summaries.small_study import (
    MIN_RECOMMENDED_TRIAL_COUNT,
    SmallStudyTest,
    run_small_study_test,
)
from metacurve.results import Result, TableResult

_SUMMARY_COLUMNS = (
    *("treatment", "measure", "time", "time_unit", "estimate", "low", "high"),
    *("low_any_shape", "high_any_shape", "prediction_low", "prediction_high", "extrapolated"),
    "estimand",
)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class HarmsReview(Result):
    """The analyses of one outcome, from :func:`review`.

    Attributes
    ----------
    reasons : tuple of str
        The rationale for each selected model.
    """

    data: HarmsData
    treatments: tuple[str, ...]
    control: str | None
    within_trial: WithinTrialAnalysis
    # These two are empty unless a distribution or a copula is named. Otherwise there are risks.
    incidence: IncidenceAnalysis
    derived_risks: TableResult | None
    risks: RiskAnalysis | None
    proportions: tuple[PooledProportion, ...]
    outcomes: TableResult | None
    reasons: tuple[str, ...]

    @property
    def title(self) -> str:
        return f"Review of {self.data.outcome or 'adverse events'}"

    @property
    def primary_time(self) -> float | None:
        """The time of the risks in :meth:`answer`. None if they refer to no particular time."""
        if self.risks is not None:
            return self.risks.primary_time if self.risks.has_time else None
        return self.incidence.primary_time or None

    @property
    def has_competing_event(self) -> bool:
        """Whether the cumulative incidence differs from the net risk."""
        if self.risks is not None:
            return self.risks.has_competing_event
        groups = (analysis.fit.group for analysis in self.incidence.treatments)
        return not all(group.has_only_fixed_durations for group in groups)

    @property
    def main_results(self) -> list[Result]:
        """The data, and the results from which the report's first page is taken.

        :meta private:
        """
        within_trial = self.within_trial
        results = [
            self.data,
            within_trial.primary_fit or next(iter(within_trial.pooled_effects), None),
            *([] if self.risks is None else self.risks.results),
            *(analysis.fit for analysis in self.incidence.treatments),
            *self.proportions[:1],
        ]
        return [result for result in results if result is not None]

    @cached_property
    def small_study_test(self) -> SmallStudyTest | None:
        """The test for funnel plot asymmetry, if a treatment has ten informative trials."""
        if (fit := self.within_trial.primary_fit) is not None:
            with suppress(DataError):
                if self._select_testable_rows(test := run_small_study_test(fit)):
                    return test
        return None

    @property
    def small_study_rows(self) -> list[dict[Any, Any]]:
        """The rows of ``small_study_test`` that have enough trials to interpret.

        :meta private:
        """
        test = self.small_study_test
        return [] if test is None else self._select_testable_rows(test)

    @cached_property
    def structured_answer(self) -> tuple[Paragraph, ...]:
        """The statements of each paragraph of :meth:`answer`, with their codes.

        :meta private:
        """
        return build_answer(
            self.data,
            self.treatments,
            self.within_trial,
            self.incidence,
            self.derived_risks,
            self.risks,
            self.proportions,
        )

    def answer(self) -> list[str]:
        """State the main results and conclusions.

        A difference is claimed only if an interval that allows for the hazard's shape excludes 1.

        Returns
        -------
        list of str
            The paragraphs.
        """
        return [" ".join(map(str, paragraph)) for paragraph in self.structured_answer]

    def summary(self) -> pd.DataFrame:
        """Tabulate the hazard ratio, the first classical estimate and each treatment's risks.

        Returns
        -------
        pandas.DataFrame
            A row per ``treatment`` and ``measure``, with ``estimate``, ``low`` and ``high``. The
            measures ``cumulative_incidence``, its ``excess`` over the control's, and ``risk`` (the
            net risk) have a row per ``time``, which may be ``extrapolated``, and an ``estimand``.
            They describe a typical trial. ``average_cumulative_incidence`` is the mean over trials
            at ``primary_time``.
            ``common_effect_hazard_ratio`` is at a constant hazard, and is omitted if it is the
            ``hazard_ratio``.
        """
        return self._summary_table.copy()

    @cached_property
    def _summary_table(self) -> pd.DataFrame:
        tables = []
        primary_fit, common_fit = self.within_trial.primary_fit, self.within_trial.common_effect
        if primary_fit is not None:
            tables.append(primary_fit.summary().assign(measure="hazard_ratio"))
        if common_fit is not None and common_fit is not primary_fit:
            tables.append(common_fit.summary().assign(measure="common_effect_hazard_ratio"))
        for pooled_effect in self.within_trial.pooled_effects[:1]:
            tables.append(
                pooled_effect.summary().assign(
                    measure=f"{pooled_effect.method}_{pooled_effect.measure}"
                )
            )
        risk_tables = [
            analysis.fit.summary(self.incidence.times).assign(treatment=analysis.fit.treatment)
            for analysis in self.incidence.treatments
        ]
        if self.derived_risks is not None:
            risk_tables.append(self.derived_risks.summary())
        if self.risks is not None:
            table = self.risks.tabulate(self.risks.times, "cumulative_incidence")
            tables.append(self._convert_risks(table, "risk", "cumulative_incidence"))
            if "excess" in table:
                table = table.dropna(subset="excess").filter(regex="^(?!prediction)")
                tables.append(self._convert_risks(table, "excess", "excess"))
            tables.append(
                self._convert_risks(
                    self.risks.average_risks, "risk", "average_cumulative_incidence"
                )
            )
            risk_tables.append(self.risks.tabulate(self.risks.times, "net_risk"))
        tables += [self._convert_risks(table, "risk", "risk") for table in risk_tables]
        measures = "proportion", "common_effect_proportion"
        for measure, proportion in zip(measures, self.proportions, strict=False):
            tables.append(proportion.summary().assign(measure=measure))
        return pd.concat(tables, ignore_index=True).reindex(columns=list(_SUMMARY_COLUMNS))

    def methods(self) -> list[str]:
        """Describe the analyses as they were run.

        Returns
        -------
        list of str
            The paragraphs of a review's methods section.
        """
        return format_methods(
            self.data,
            self.within_trial,
            self.incidence,
            self.derived_risks,
            self.risks,
            self.proportions,
        )

    def _select_testable_rows(self, test: SmallStudyTest) -> list[dict[Any, Any]]:
        table = test.summary().dropna(subset="p_value")
        is_testable = table["studies"] >= MIN_RECOMMENDED_TRIAL_COUNT
        return table[is_testable & table["treatment"].isin(self.treatments)].to_dict("records")

    def _convert_risks(self, table: pd.DataFrame, column: str, measure: str) -> pd.DataFrame:
        """Convert ``column`` of a risk ``table`` and its limits to rows of ``measure``."""
        column_names = {column: "estimate", f"{column}_low": "low", f"{column}_high": "high"}
        return table.rename(columns=column_names).assign(
            measure=measure,
            time_unit=self.data.time_unit,
            estimand="net_risk" if measure == "risk" else "cumulative_incidence",
        )

    def _format_header_lines(self) -> list[str]:
        return self.answer()
