"""``IncidenceFit``, the interface of a fitted risk curve."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import pandas as pd
from numpy.typing import ArrayLike

from metacurve.errors import DataError
from metacurve.harms.competing_risks import ESTIMAND_LABELS
from metacurve.harms.data.reported_counts import format_counts
from metacurve.harms.incidence.goodness_of_fit import GoodnessOfFit
from metacurve.harms.incidence.group import Group, GroupTimeScale
from metacurve.harms.incidence.notes import format_event_total
from metacurve.harms.options import Estimand
from metacurve.numerics.arrays import Floats
from metacurve.results import Fit
from metacurve.validation import require_choice


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class IncidenceFit(GroupTimeScale, Fit):
    """The risk over time under one treatment, as returned by :func:`fit_incidence`.

    In ``params``, the exponential distribution has a ``rate``; the Weibull a ``rate`` and a
    ``shape``, with F = 1 − exp(−(rate·t)^shape); and the log-normal a ``meanlog`` and an
    ``sdlog``. With covariates, these apply to the first category and to the mean of a continuous
    variable, and each coefficient is a log hazard ratio. ``sd_study`` is the between-trial SD of
    the log hazard. If no patient had the event, or all did, the first parameter is at the boundary
    of its range and the others are missing.

    The default fit maximises no likelihood, so its ``loglik`` and ``aic`` are NaN. Its ``params``
    are posterior medians and SDs: ``rate`` is the mean hazard up to the typical follow-up, and
    ``shape`` is the Weibull shape that has the same curvature around that time.

    Attributes
    ----------
    distribution : str
        The name of the event-time distribution, or ``"averaged"`` for the default fit.
    copula : str
        The name of the copula family, or ``"independence"``.
    kendall_tau : float
        Kendall's τ, whether estimated or fixed.
    random_effects : bool
        Whether the log hazard varies between trials.
    description : str
        A phrase that identifies the model.
    """

    group: Group
    distribution: str
    copula: str
    kendall_tau: float
    random_effects: bool
    description: str

    @property
    def treatment(self) -> str:
        """The treatment whose arms were pooled."""
        return self.group.treatment

    @property
    def outcome(self) -> str | None:
        """The name of the adverse event, or None if the data do not name their outcome."""
        return self.group.outcome

    @property
    def default_times(self) -> tuple[float, ...]:
        """The times that tables use when ``times`` is omitted, in ``time_unit``."""
        return self.group.default_times

    @property
    def title(self) -> str:
        outcome_phrase = f" of {self.outcome}" if self.outcome else ""
        return f"Net risk{outcome_phrase} under {self.treatment}: {self.description}"

    @property
    def params(self) -> pd.DataFrame:
        return self._parameter_table.copy()

    def summary(
        self, times: ArrayLike | None = None, *, estimand: Estimand = "net_risk"
    ) -> pd.DataFrame:
        """Estimate the risk by each time, with 95% limits.

        Parameters
        ----------
        times : array_like, optional
            Positive times in ``time_unit``. The default is ``default_times``.
        estimand : {"net_risk", "cumulative_incidence"}
            The net risk is 1 − Kaplan–Meier, the risk if nobody died or progressed. The cumulative
            incidence is the Aalen–Johansen probability of the event before death or progression,
            which each arm's efficacy curve describes. With fixed durations the two are equal.

        Returns
        -------
        pandas.DataFrame
            The columns ``time``, ``risk``, ``risk_low``, ``risk_high`` and ``extrapolated``.
            Covariates add their columns, with a row for each level. Random effects add
            ``prediction_low`` and ``prediction_high``, the prediction interval for a new trial.
            ``attrs`` has the ``estimand`` and the ``time_unit``.

        Raises
        ------
        DataError
            If the cumulative incidence of a fit with a copula is requested.
        """
        require_choice("estimand", estimand, ESTIMAND_LABELS)
        if times is None and estimand == "net_risk":
            table = self._default_risk_table.copy()
        else:
            table = self._tabulate_risks(self.group.resolve_times(times), estimand)
        table.attrs["estimand"] = estimand
        return table

    def hazard(self, times: ArrayLike | None = None) -> pd.DataFrame:
        """Estimate the hazard per ``time_unit``, with 95% limits.

        Parameters
        ----------
        times : array_like, optional
            As for :meth:`summary`.

        Returns
        -------
        pandas.DataFrame
            The columns of :meth:`summary`, with ``hazard`` instead of ``risk`` in their names.
        """
        return self._tabulate_hazards(self.group.resolve_times(times))

    def fitted(self) -> pd.DataFrame:
        """Tabulate the observed and fitted incidence proportion of each arm.

        With random effects, the fitted proportion is that of a typical trial with this follow-up.

        Returns
        -------
        pandas.DataFrame
            The columns ``study``, ``arm``, ``n``, ``events``, the ``observed`` and ``fitted``
            proportions, the ``expected`` count and ``mean_follow_up``. A count below a reporting
            threshold is text, such as ``≤15``, and has no ``observed`` proportion.
        """
        arms, probabilities = self.group.arms, self._compute_fitted_probabilities()
        return arms[["study", "arm", "n"]].assign(
            events=format_counts(arms["events"], arms["max_events"]),
            observed=arms["events"] / arms["n"],
            fitted=probabilities,
            expected=probabilities * arms["n"],
            mean_follow_up=self.group.batch.rules.mean_follow_ups,
        )

    @abstractmethod
    def goodness_of_fit(self, *, replicates: int = 999, seed: int = 0) -> GoodnessOfFit:
        """Run Pearson's test that every arm has the fitted risk curve.

        If an expected count is under 5, the p-value comes from a parametric bootstrap. For the
        default fit, the curve tested is one constant hazard for all arms.

        Parameters
        ----------
        replicates : int
            The number of bootstrap replicates, at least 19.
        seed : int
            The random seed of the bootstrap.

        Returns
        -------
        GoodnessOfFit

        Raises
        ------
        DataError
            If the fit has a named distribution and random effects.
        """

    def leave_one_out(self, times: ArrayLike | None = None) -> pd.DataFrame:
        """Estimate the net risk with each trial omitted in turn.

        From 50 trials, only the influential ones are refitted, unless Kendall's τ is estimated.
        With a named distribution, any other row is within 1% of a standard error of its refit. In
        the default fit it is within Monte Carlo error: 0.05 posterior SDs for an estimate, and 0.3
        for a limit.

        Parameters
        ----------
        times : array_like, optional
            As for :meth:`summary`.

        Returns
        -------
        pandas.DataFrame
            The columns ``omitted``, those of :meth:`summary` without the prediction interval, and
            ``converged``. If the only trial in a covariate's category is omitted, that category's
            risk is missing and its limits are 0 and 1.

        Raises
        ------
        DataError
            If there is only one trial.
        """
        group = self.group
        if group.trial_count < 2:
            raise DataError("A leave-one-out analysis needs at least two trials.")
        return self._tabulate_leave_one_out(group.resolve_times(times))

    def _format_header_lines(self) -> list[str]:
        group = self.group
        return [
            f"{format_event_total(group)} patients with an event, in "
            f"{group.format_size()}. Times are in {self.time_unit}",
            *self._format_model_lines(),
        ]

    def _format_model_lines(self) -> list[str]:
        return super()._format_header_lines()

    @cached_property
    def _default_risk_table(self) -> pd.DataFrame:
        return self._tabulate_risks(self.group.resolve_times(None), "net_risk")

    @cached_property
    def _parameter_table(self) -> pd.DataFrame:
        return self._tabulate_parameters()

    @abstractmethod
    def _tabulate_risks(self, times: Floats, estimand: Estimand) -> pd.DataFrame: ...

    @abstractmethod
    def _tabulate_hazards(self, times: Floats) -> pd.DataFrame: ...

    @abstractmethod
    def _tabulate_leave_one_out(self, times: Floats) -> pd.DataFrame: ...

    @abstractmethod
    def _tabulate_parameters(self) -> pd.DataFrame: ...

    @abstractmethod
    def _compute_fitted_probabilities(self) -> Floats: ...
