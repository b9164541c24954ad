"""The default risks of a review: the cumulative incidence and the net risk under each treatment."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from metacurve.harms.data import HarmsData
from metacurve.harms.data.equal_follow_up import assume_equal_follow_up, has_follow_up
from metacurve.harms.hazard_ratio import HazardRatioFit
from metacurve.harms.incidence import IncidenceFit, fit_incidence
from metacurve.harms.incidence.group import Group
from metacurve.harms.incidence.posterior_fit import PosteriorFit, fit_posterior
from metacurve.harms.options import Estimand
from metacurve.harms.posterior.headline import select_headline_time
from metacurve.harms.report.incidence import fit_covariates, run_dependence_sweep
from metacurve.harms.report.log import AnalysisLog
from metacurve.harms.summaries.comparison import DependenceSweep
from metacurve.harms.summaries.risks import TreatmentRisks, estimate_risks
from metacurve.numerics.arrays import Floats

MAX_DEPENDENCE_SWEEPS = 2
MIN_AVERAGE_RISK_RATIO = 1.1


@dataclass(frozen=True, kw_only=True)
class RiskAnalysis:
    """The risks over time of the treatments of interest and of the control.

    Attributes
    ----------
    treatments : tuple of str
        The treatments to report, with any control first.
    derived : TreatmentRisks or None
        The risks that follow from the hazard ratios.
    own_fits : tuple of PosteriorFit
        The fit to its own arms of each treatment that ``derived`` lacks.
    times : tuple of float
        The times at which risks are tabulated.
    primary_time : float
        The element of ``times`` that is reported in the summary paragraphs.
    has_time : bool
        False if follow-up is mostly unknown. The one time is then 1, for a whole trial.
    covariate_fits : tuple of IncidenceFit
        The meta-regression of each treatment's risk on the requested covariates.
    dependence_sweeps : tuple of DependenceSweep
        The sensitivity analyses for informative censoring, under a constant hazard.
    """

    treatments: tuple[str, ...]
    derived: TreatmentRisks | None
    own_fits: tuple[PosteriorFit, ...]
    times: tuple[float, ...]
    primary_time: float
    has_time: bool
    covariate_fits: tuple[IncidenceFit, ...]
    dependence_sweeps: tuple[DependenceSweep, ...]

    @property
    def results(self) -> list[TreatmentRisks | PosteriorFit]:
        return [*filter(None, [self.derived]), *self.own_fits]

    @property
    def has_competing_event(self) -> bool:
        return any(result.posterior.has_competing_event for result in self.results)

    def tabulate(self, times: ArrayLike, estimand: Estimand) -> pd.DataFrame:
        """Tabulate ``estimand`` at ``times``, with the columns of ``TreatmentRisks.summary``."""
        tables = [] if self.derived is None else [self.derived.summary(times, estimand=estimand)]
        for fit in self.own_fits:
            tables.append(fit.summary(times, estimand=estimand))
            tables[-1].insert(0, "treatment", fit.treatment)
        table = pd.concat(tables, ignore_index=True)
        table = table[table["treatment"].isin(self.treatments)].reset_index(drop=True)
        return table if self.has_time else table.assign(time=np.nan)

    @cached_property
    def average_risks(self) -> pd.DataFrame:
        """The mean cumulative incidence over trials at ``primary_time``, where it varies.

        A row per ``treatment`` has the ``risk``, its limits and the ``typical_risk``.
        """
        times = np.array([self.primary_time])
        limits_by_treatment: dict[str, Floats] = {}
        for result in self.results:
            if (posterior := result.posterior).sds.any():
                names = (
                    [result.treatment] if isinstance(result, PosteriorFit) else result.treatments
                )
                draws = posterior.compute_average_risks(times, "cumulative_incidence")[..., 0]
                limits_by_treatment.update(
                    zip(names, posterior.draws.summarize(draws).T, strict=True)
                )
        table = self.tabulate(times, "cumulative_incidence").assign(typical_risk=pd.col("risk"))
        # Without an exact count above 0, the prior would determine the average.
        table = table[table["treatment"].isin(limits_by_treatment) & (table["risk_low"] > 0)]
        table[["risk", "risk_low", "risk_high"]] = np.array(
            [limits_by_treatment[name] for name in table["treatment"]]
        ).reshape(-1, 3)
        return table.filter(regex="^(?!prediction|excess)")

    @property
    def has_distinct_averages(self) -> bool:
        """Whether an average risk exceeds the typical one by ``MIN_AVERAGE_RISK_RATIO``."""
        ratios = self.average_risks["risk"] / self.average_risks["typical_risk"]
        return bool((ratios >= MIN_AVERAGE_RISK_RATIO).any())


def run_risk_analysis(
    data: HarmsData,
    treatments: Sequence[str],
    fit: HazardRatioFit | None,
    log: AnalysisLog,
    *,
    times: ArrayLike | None,
    covariates: str | Sequence[str] | None,
) -> RiskAnalysis | None:
    """Estimate the risks of ``treatments``, from the hazard ratios of ``fit`` where it has them.

    The rationale and any failed analysis are recorded in ``log``. ``times`` and ``covariates`` are
    as for :func:`review`. Return None if no risk can be estimated.
    """
    if not (has_time := has_follow_up(data)):
        data, times = assume_equal_follow_up(data), [1.0]
    derived = None
    if fit is not None and fit.converged and "nonproportional_hazards" not in fit.note_codes:
        derived = log.try_analysis("risks from the hazard ratios", partial(estimate_risks, fit))
    own_groups = (
        log.try_analysis(f"the risk under {name}", partial(Group.from_data, data, name, None))
        for name in treatments
        if derived is None or name not in derived.treatments
    )
    own_fits = tuple(fit_posterior(group, None) for group in own_groups if group is not None)
    if (main_result := derived or next(iter(own_fits), None)) is None:
        return None
    if has_time:
        log.reasons.append(
            "The risks are averaged over early, constant and late hazards, because counts cannot "
            "choose between them reliably. "
            "The main results are at the tabulated time at which the counts determine the risk "
            "best."
        )
    if derived is not None:
        log.reasons.append(
            "Each treatment's risk follows from the control's risk and its own hazard ratio."
        )
    time_values = main_result.group.resolve_times(times)
    primary_time = (
        main_result.headline_time
        if times is None
        else select_headline_time(main_result.posterior, time_values)
    )
    swept_treatments = treatments if len(treatments) <= MAX_DEPENDENCE_SWEEPS else treatments[:1]
    sweeps = (run_dependence_sweep(data, name, primary_time) for name in swept_treatments)
    return RiskAnalysis(
        treatments=tuple(treatments),
        derived=derived,
        own_fits=own_fits,
        times=tuple(np.union1d(time_values, primary_time).tolist()),
        primary_time=primary_time,
        has_time=has_time,
        covariate_fits=fit_covariates(partial(fit_incidence, data), treatments, covariates, log),
        dependence_sweeps=tuple(filter(None, sweeps)),
    )
