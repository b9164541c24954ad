"""The result of a maximum likelihood fit of the bivariate model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from metacurve.accuracy.bivariate import parameters
from metacurve.accuracy.bivariate.batch import estimate_dataset
from metacurve.accuracy.bivariate.estimation import Estimates
from metacurve.accuracy.bivariate.model import ModelSpecification
from metacurve.accuracy.bivariate.notes import create_notes, describe_methods
from metacurve.accuracy.bivariate.resampling import estimate_logits, run_bootstrap
from metacurve.accuracy.bivariate.small_sample import compute_correction
from metacurve.accuracy.bivariate.tables import (
    build_level_table,
    build_parameter_table,
    build_revman_table,
)
from metacurve.accuracy.bivariate.threshold_pooling import (
    select_thresholds,
)
from metacurve.accuracy.data import AccuracyData
from metacurve.accuracy.data.counts import Counts
from metacurve.accuracy.fit import AccuracyFit
from metacurve.accuracy.fit_interface import SmallSampleCorrection
from metacurve.accuracy.pooled import Pooled, RocLine, find_threshold_indices
from metacurve.accuracy.summaries.rutter_gatsonis import compute_rutter_gatsonis_line
from metacurve.errors import DataError
from metacurve.numerics.arrays import Floats, Ints
from metacurve.numerics.batching import take_rows
from metacurve.validation import parse_numbers


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class BivariateFit(AccuracyFit):
    """The bivariate model at one threshold, or a separate fit at each of several.

    Over several thresholds, ``loglik`` and ``aic`` are sums over fits to the same patients, so they
    are not comparable with another model's. :meth:`at` gives those of one threshold.
    """

    model = "bivariate"
    _specification: ModelSpecification
    _counts: Counts
    _threshold_estimates: Estimates
    _pooled: Pooled

    @property
    def title(self) -> str:
        if self._threshold_count == 1:
            return "Bivariate model"
        return f"Bivariate model, fitted separately at {self._threshold_count} thresholds"

    @property
    def params(self) -> pd.DataFrame:
        """The mean logits, their between-study SDs, and their correlation.

        With covariates, ``logit_sensitivity`` is at the reference level and at the mean of a
        continuous covariate, and each term's row is a log odds ratio, per unit if continuous. A
        parameter that is on a boundary or was fixed has no standard error. In a nested model, the
        rows that end in ``_by_test`` are the study-by-test SDs, which the other SDs exclude.
        """
        return build_parameter_table(
            self._specification, self._counts, self._threshold_estimates, self._pooled
        )

    def at(self, threshold: float) -> BivariateFit:
        """Select the fit at one threshold.

        Parameters
        ----------
        threshold : float
            One of the fitted thresholds.

        Returns
        -------
        BivariateFit
            A fit with the log-likelihood, notes and summary ROC curve of that threshold.

        Raises
        ------
        DataError
            If ``threshold`` is not exactly one fitted threshold.
        """
        if parse_numbers("threshold", threshold).size != 1:
            raise DataError(
                "at() takes one threshold. For several, use summary(thresholds=...).",
                options=("thresholds",),
            )
        threshold_indices = find_threshold_indices(self._counts.thresholds, threshold)
        fitter = partial(_fit_at_threshold, self.fitter, threshold)
        return self._select_thresholds(threshold_indices, fitter)

    def hsroc(self) -> pd.DataFrame:
        """Convert the estimates to the parameters of Rutter and Gatsonis' HSROC model.

        Returns
        -------
        pandas.DataFrame
            The ``estimate`` and ``se`` of ``Lambda``, ``Theta``, ``beta``, ``Var(accuracy)`` and
            ``Var(threshold)``, as RevMan names them, for each threshold and level. They are
            undefined, and NaN, where an SD is 0.

        Raises
        ------
        DataError
            If the parameters are undefined at every threshold and level.
        """
        hsroc_parameters, se = parameters.compute_hsroc_parameters(
            self._specification, self._threshold_estimates
        )
        if np.isnan(hsroc_parameters).all():
            raise DataError(
                "HSROC parameters need both sensitivity and specificity to vary between studies, "
                "but here an SD is 0. Report the summary point."
            )
        parameter_names = parameters.HSROC_PARAMETER_NAMES
        return build_level_table(self._pooled, parameter_names, estimate=hsroc_parameters, se=se)

    def revman(self) -> pd.DataFrame:
        """Tabulate the parameters that RevMan needs to draw a summary ROC plot.

        Returns
        -------
        pandas.DataFrame
            The ``estimate`` of each ``parameter``, as RevMan names it, by threshold and level.
        """
        return build_revman_table(self._pooled)

    def methods(self) -> str:
        return describe_methods(
            self._specification,
            self._counts,
            self._threshold_estimates,
            self._pooled,
            acts_on=self.options["acts_on"],
            is_weighted=self.data.weighted,
        )

    def pooled(self, thresholds: ArrayLike | None = None) -> Pooled:
        return self._pooled.select_thresholds(thresholds)

    def fitted_counts(self) -> Counts:
        return self._counts

    @property
    def likelihood(self) -> str | None:
        return "counts" if self._threshold_count == 1 else None

    def get_logliks(self) -> Floats:
        return self._threshold_estimates.loglik.copy()

    def refit_for_likelihood_ratio(self) -> AccuracyFit:
        # The null model must have the same random effects, whatever its own data would select.
        covariance = "nested" if self._specification.arm_layout else "shared"
        if self.options["covariance"] is not None or self._specification.group_count > 1:
            return self
        return replace(self, options={**self.options, "covariance": covariance})

    def roc_line(self) -> RocLine | None:
        if self._threshold_count > 1:
            return None
        estimates = self._threshold_estimates
        means_and_sds, jacobian = (
            array[0, :, :4]
            for array in parameters.compute_bivariate_parameters(self._specification, estimates)
        )
        sroc_line = compute_rutter_gatsonis_line(
            np.where(np.isfinite(means_and_sds), means_and_sds, np.nan),
            jacobian @ estimates.x_covariance[0] @ jacobian.mT,
        )
        return None if np.isnan(sroc_line.coefficients).any(axis=1).all() else sroc_line

    def bootstrap_logits(self, replicates: int, seed: int) -> Floats | None:
        if self._threshold_count == 1:
            return None
        counts, divisors = self._counts, self._count_divisors
        counts = replace(
            counts, positives=counts.positives / divisors, totals=counts.totals / divisors
        )
        return run_bootstrap(self._specification, counts, replicates, seed)

    def compute_logit_influence(self, pooled: Pooled) -> Floats | None:
        counts, divisors = self._counts, self._count_divisors
        is_selected = np.isin(counts.thresholds, pooled.thresholds) | np.isnan(counts.thresholds)
        arrays = (
            (array / divisors)[..., is_selected] for array in (counts.positives, counts.totals)
        )
        estimates = estimate_dataset(self._specification, *arrays, use_sandwich=True)
        return np.einsum("knq,kloq->nlko", estimates.influence, estimates.gradient)

    def refit_counts(self, positives: Floats, totals: Floats) -> Floats:
        divisors = self._count_divisors
        return estimate_logits(self._specification, positives / divisors, totals / divisors)

    @property
    def has_common_odds_ratio(self) -> bool:
        return self._specification.group_count == 1 and not self._specification.arm_layout

    def compute_small_sample_correction(
        self, contrasts: Floats, thresholds: ArrayLike | None
    ) -> SmallSampleCorrection | None:
        model, counts, estimates = self._specification, self._counts, self._threshold_estimates
        if not model.arm_layout or model.interval_method == "wald" or len(counts.studies) == 1:
            return None
        if thresholds is not None:
            threshold_indices = find_threshold_indices(counts.thresholds, thresholds)
            counts, estimates = (
                select_thresholds(counts, threshold_indices),
                take_rows(estimates, threshold_indices),
            )
        return compute_correction(model, model.arm_layout, counts, estimates, contrasts)

    @property
    def _threshold_count(self) -> int:
        return len(self._counts.thresholds)

    def _select_thresholds(
        self, threshold_indices: Ints, fitter: Callable[..., Any]
    ) -> BivariateFit:
        """Select the fits at ``threshold_indices``, which ``fitter`` will refit."""
        return build_fit(
            self._specification,
            select_thresholds(self._counts, threshold_indices),
            take_rows(self._threshold_estimates, threshold_indices),
            self._pooled.take_thresholds(threshold_indices),
            self.data,
            options=self.options,
            fitter=fitter,
        )

    @property
    def _count_divisors(self) -> Floats:
        """The ``count_divisors`` of the estimates, shape (N, 1, 2, K)."""
        return np.moveaxis(self._threshold_estimates.count_divisors, 0, -1)[:, None]

    def _format_header_lines(self) -> list[str]:
        if self._threshold_count == 1:
            return super()._format_header_lines()
        return ["Every fit converged" if self.converged else "SOME FITS DID NOT CONVERGE"]


def _fit_at_threshold(
    fitter: Callable[..., Any], threshold: float, data: AccuracyData, **options: Any
) -> BivariateFit:
    """Call ``fitter`` with ``data`` and ``options``, and select the fit at ``threshold``."""
    return fitter(data, **options).at(threshold)


def build_fit(
    model: ModelSpecification,
    counts: Counts,
    estimates: Estimates,
    pooled: Pooled,
    data: AccuracyData,
    **refit_fields: Any,
) -> BivariateFit:
    """Build a ``BivariateFit`` and its notes from the ``estimates`` of ``model`` for ``counts``.

    ``refit_fields`` supplies the fit's ``options`` and ``fitter`` fields.
    """
    return BivariateFit(
        structured_notes=create_notes(model, counts, estimates, pooled, is_weighted=data.weighted),
        loglik=float(estimates.loglik.sum()),
        n_parameters=int(estimates.parameter_counts.sum()),
        converged=bool(estimates.converged.all()),
        data=data,
        _specification=model,
        _counts=counts,
        _threshold_estimates=estimates,
        _pooled=pooled,
        **refit_fields,
    )
