"""``HazardRatioFit``, the result of a maximum likelihood fit and the base of the default one."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from metacurve.errors import DataError
from metacurve.harms.hazard_ratio.batch import SENSITIVITY_SHAPES, Batch, fit_batch
from metacurve.harms.hazard_ratio.comparisons import tabulate_trial_ratios
from metacurve.harms.hazard_ratio.design import Design
from metacurve.harms.hazard_ratio.estimation import Estimates
from metacurve.harms.hazard_ratio.heterogeneity import HeterogeneityTest
from metacurve.harms.hazard_ratio.leave_one_out import fit_without_each_trial
from metacurve.harms.hazard_ratio.notes import format_methods
from metacurve.harms.options import Penalty
from metacurve.numerics.arrays import Bools, Floats
from metacurve.results import Fit


class Refits(NamedTuple):
    """L hazard ratios in each of B datasets.

    Attributes
    ----------
    ratios : ndarray, shape (3, B, L)
        The estimates and their lower and upper limits. NaN where a ratio is not estimable.
    p_values : ndarray, shape (B, L)
        The two-sided p-values for a ratio of 1.
    converged, is_penalized : ndarray of bool, shape (B,)
        Whether each fit converged, and whether it included the Jeffreys penalty.
    """

    ratios: Floats
    p_values: Floats
    converged: Bools
    is_penalized: Bools


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class HazardRatioFit(Fit):
    """Each treatment's hazard ratio against the control, from :func:`fit_hazard_ratio`.

    The default fit maximises no likelihood, so its ``loglik`` and ``aic`` are NaN, and its
    ``params`` are posterior medians and SDs.
    """

    outcome: str | None
    random_effects: bool
    penalty: Penalty | None
    design: Design
    heterogeneity: HeterogeneityTest
    # Row 0 is at the requested shape, and the other rows are at SENSITIVITY_SHAPES.
    estimates: Estimates

    @property
    def control(self) -> str:
        """The treatment that the others are compared with."""
        return self.design.nodes[0]

    @property
    def treatments(self) -> tuple[str, ...]:
        """The other treatments."""
        return self.design.nodes[1:]

    @property
    def covariates(self) -> tuple[str, ...]:
        """The covariates of the meta-regression."""
        return tuple(self.design.levels.columns[1:])

    @property
    def studies(self) -> tuple[str, ...]:
        """The trials that were analysed."""
        return self.design.studies

    @property
    def shape(self) -> float:
        """The requested Weibull shape or, for the default fit, the one nearest to its average."""
        return float(self.design.batch.shape[0])

    @property
    def title(self) -> str:
        outcome_phrase = f" for {self.outcome}" if self.outcome else ""
        return (
            f"Within-trial hazard ratio{outcome_phrase} against {self.control}, "
            f"{self.effects_label}"
        )

    @property
    def effects_label(self) -> str:
        """Either "common effect" or "random effects"."""
        return "random effects" if self.random_effects else "common effect"

    @property
    def labels(self) -> list[str]:
        """A label for each row of the summary, such as "bevacizumab, tumour lung"."""
        return self.design.format_labels()

    @property
    def params(self) -> pd.DataFrame:
        """The log hazard ratios and, with random effects, their between-trial SD.

        With covariates, each log ratio is at the reference category and the covariate's mean. The
        rows after it give its change for another category, or per unit of a continuous covariate.
        """
        names = [f"log_hazard_ratio: {name}" for name in self.design.coefficient_names]
        is_estimable = self.estimates.is_estimable(np.eye(len(names)))[0]
        scales = np.where(is_estimable, self.design.coefficient_scales, np.nan)
        estimates, se = self._compute_parameters() / np.append(scales, [1] * self.random_effects)
        names += ["sd_study"] * self.random_effects
        return pd.DataFrame({"parameter": names, "estimate": estimates, "se": se})

    def summary(self) -> pd.DataFrame:
        """Tabulate the hazard ratios.

        Returns
        -------
        pandas.DataFrame
            A row per treatment and covariate level, with ``estimate``, its 95% limits ``low`` and
            ``high``, and the number of ``studies`` of the treatment. ``low_any_shape`` and
            ``high_any_shape`` are the envelope of that interval and those of :meth:`by_shape`.
            Random effects add the prediction interval, ``prediction_low`` and ``prediction_high``.
        """
        columns = self.tabulate_contrasts(self.design.contrasts)
        return self.design.levels.assign(**columns, studies=self.design.level_trial_counts)

    def by_shape(self) -> pd.DataFrame:
        """Tabulate the sensitivity analysis over the Weibull shape.

        For the default fit, these are common-effect maximum likelihood fits.

        Returns
        -------
        pandas.DataFrame
            A row per ``shape`` from 0.5 to 1.5, treatment and covariate level, with ``estimate``,
            ``low`` and ``high``.
        """
        ratios = self.estimates.compute_ratios(self.design.contrasts)
        return self._tabulate_ratios("shape", SENSITIVITY_SHAPES, ratios[:, 1:])

    def by_study(self) -> pd.DataFrame:
        """Tabulate per-trial hazard ratios at the Weibull ``shape``, as in a forest plot.

        If every trial has the control, the comparisons are those with the control. Otherwise they
        are all the pairs of treatments that share a trial. The ratio of two groups with no events
        is NaN. If one group has none, the Jeffreys penalty keeps the ratio finite.

        Returns
        -------
        pandas.DataFrame
            A row per ``treatment``, ``comparator`` and ``study``, with ``events``, ``n``,
            ``control_events`` and ``control_n`` (the comparator's), ``estimate``, ``low``, ``high``
            and ``weight``. The weight is the trial's proportion of the direct information on the
            comparison, at the fitted ratio and between-trial SD.
        """
        return tabulate_trial_ratios(self.design, self._get_weighting_estimates())

    def leave_one_out(self) -> pd.DataFrame:
        """Refit the model with each trial omitted in turn.

        From 50 trials, only the influential ones are refitted. With a fixed shape, any other row is
        within 1% of a standard error of its refit. In the default fit it is within Monte Carlo
        error: 0.05 posterior SDs for an estimate, and 0.3 for a limit.

        Returns
        -------
        pandas.DataFrame
            A row per ``omitted`` trial, treatment and covariate level, with ``estimate``, ``low``,
            ``high`` and ``converged``. A ratio is NaN if only the omitted trial informed it.
            ``penalised`` is true if the refit used the Jeffreys penalty.

        Raises
        ------
        DataError
            If there is only one trial.
        """
        if len(self.studies) < 2:
            raise DataError("A leave-one-out analysis needs at least two trials.")
        ratios, converged, is_penalized = self._omit_each_trial()
        level_count = len(self.design.levels)
        return self._tabulate_ratios("omitted", np.array(self.studies), ratios).assign(
            penalised=is_penalized.repeat(level_count), converged=converged.repeat(level_count)
        )

    def methods(self) -> str:
        return format_methods(self.design, self.estimates)

    def tabulate_contrasts(self, contrasts: Floats) -> dict[str, Floats]:
        """Compute the numeric columns of :meth:`summary` for the rows of ``contrasts`` (L, K).

        :meta private:
        """
        return self.estimates.tabulate_ratios(contrasts)

    def refit(self, batch: Batch, contrasts: Floats) -> Refits:
        """Estimate ``contrasts`` (L, K) by this model in the one dataset of ``batch``.

        ``batch`` must be ``design.requested_batch`` with other columns, fewer patients or an
        omitted trial.

        :meta private:
        """
        penalize = self.penalty is not None
        estimates = fit_batch(batch, random_effects=self.random_effects, penalize=penalize)
        return Refits(
            estimates.compute_ratios(contrasts),
            estimates.compute_p_values(contrasts),
            estimates.converged,
            estimates.is_penalized,
        )

    def _omit_each_trial(self) -> tuple[Floats, Bools, Bools]:
        """Return ``ratios``, ``converged`` and ``is_penalized``, as in ``Refits``, by trial."""
        batch = replace(self.design.requested_batch, omitted_index=np.arange(len(self.studies)))
        contrasts, penalize = self.design.contrasts, self.penalty is not None
        refits = fit_without_each_trial(batch, self.estimates, contrasts, penalize=penalize)
        return refits.compute_ratios(contrasts), refits.converged, refits.is_penalized

    def _compute_parameters(self) -> Floats:
        """Stack the estimates and standard errors of the coefficients and any between-trial SD."""
        estimates = self.estimates
        return np.block(
            [[estimates.beta[0], estimates.sigma[0]], [estimates.beta_se[0], estimates.sigma_se[0]]]
        )

    def _get_weighting_estimates(self) -> Estimates:
        return self.estimates

    def _tabulate_ratios(
        self, key_column: str, dataset_keys: np.ndarray, ratios: Floats
    ) -> pd.DataFrame:
        """Tabulate the estimates and limits ``ratios`` (3, B, L), with a row per dataset and level.

        The column named ``key_column`` labels each dataset with its element of ``dataset_keys``.
        """
        levels = self.design.levels
        column_groups = [
            pd.DataFrame({key_column: dataset_keys.repeat(len(levels))}),
            levels.iloc[np.tile(levels.index, len(dataset_keys))].reset_index(drop=True),
            pd.DataFrame(ratios.reshape(3, -1).T, columns=["estimate", "low", "high"], copy=True),
        ]
        return pd.concat(column_groups, axis=1)
