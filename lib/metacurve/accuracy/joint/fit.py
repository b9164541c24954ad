"""The base class of the models that fit all thresholds of one test jointly."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from metacurve.accuracy.effects import GROUPS_BY_ACTS_ON
from metacurve.accuracy.fit import AccuracyFit
from metacurve.accuracy.joint.auto_interval import (
    CurvePosterior,
    compute_curve_posterior,
    describe_posterior,
)
from metacurve.accuracy.joint.study_curves import Link
from metacurve.accuracy.joint.weights import (
    EFFECTIVE_COUNTS_METHOD,
    EFFECTIVE_COUNTS_NOTE,
    divide_counts,
)
from metacurve.accuracy.pooled import THRESHOLD_RELATIVE_TOLERANCE, Pooled, RocLine
from metacurve.accuracy.posterior_summary import POOLED
from metacurve.numerics.arrays import Bools, Floats
from metacurve.numerics.inference import compute_critical_value


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class JointFit(AccuracyFit):
    """A fit of one likelihood to the counts at every threshold.

    Attributes
    ----------
    is_approximate : bool
        Whether the likelihood is an approximation that sparse counts can bias.
    parameter_influence : ndarray, shape (studies, Q)
        Each study's score times the inverse information, for the parameters of ``pooled()``.
    design_effects : ndarray, shape (studies, 1, 2, 1)
        The divisors that convert weighted counts to effective counts.
    """

    is_approximate: ClassVar[bool] = False
    parameter_influence: Floats
    design_effects: Floats

    @abstractmethod
    def compute_model_estimates(self, thresholds: ArrayLike | None) -> Pooled:
        """Compute the estimates at ``thresholds``, with t or Wald limits.

        :meta private:
        """

    @abstractmethod
    def describe_model(self) -> str:
        """Describe the model and the limits of :meth:`compute_model_estimates`.

        :meta private:
        """

    def get_link(self) -> Link:
        """Return the scale on which the outcomes have normal random effects.

        :meta private:
        """
        return Link()

    def pooled(self, thresholds: ArrayLike | None = None) -> Pooled:
        pooled = (
            self._model_estimates
            if thresholds is None
            else self.compute_model_estimates(thresholds)
        )
        if self._posterior is None:
            return pooled
        return replace(pooled, posterior=self._posterior.summarize(pooled))

    def widen_roc_line(self, line: RocLine) -> RocLine:
        """Inflate the covariance of ``line`` as much as the posterior widens the t limits.

        Each level's standard errors take the larger of the two outcomes' median ratios of widths.

        :meta private:
        """
        if self._posterior is None or not self._posterior.weights[:, POOLED].any():
            return line
        pooled = self.estimates()
        with np.errstate(invalid="ignore", divide="ignore"):
            widths = np.ptp(pooled.logit_quantiles, axis=-1)
            ratios = np.ma.masked_invalid(
                widths / (2 * compute_critical_value(pooled.df) * pooled.se)
            )
        factors = np.ma.median(ratios, axis=1).filled(1).max(axis=1, initial=1)
        return replace(line, covariance=line.covariance * factors[:, None, None] ** 2)

    def compute_logit_influence(self, pooled: Pooled) -> Floats:
        return np.inner(self.parameter_influence, pooled.gradient)

    def methods(self) -> str:
        sentences = [self.describe_model()]
        if self._posterior is not None:
            sentences += describe_posterior(self._posterior)
        if EFFECTIVE_COUNTS_NOTE in self.structured_notes:
            sentences.insert(0, EFFECTIVE_COUNTS_METHOD)
        return " ".join(sentences)

    @property
    def likelihood(self) -> str:
        return "effective counts" if EFFECTIVE_COUNTS_NOTE in self.structured_notes else "counts"

    def has_estimates_at(self, thresholds: Floats) -> Bools:
        """Return a mask of the ``thresholds`` that ``pooled`` accepts.

        :meta private:
        """
        return np.isclose(
            thresholds[:, None],
            self.estimates().thresholds,
            rtol=THRESHOLD_RELATIVE_TOLERANCE,
            atol=0,
            equal_nan=True,
        ).any(axis=1)

    @cached_property
    def _model_estimates(self) -> Pooled:
        return self.compute_model_estimates(None)

    @cached_property
    def _posterior(self) -> CurvePosterior | None:
        if self.options["interval"] != "auto" or not self.converged:
            return None
        affected_outcomes = GROUPS_BY_ACTS_ON[self.options["acts_on"]]
        return compute_curve_posterior(
            divide_counts(self.fitted_counts(), self.design_effects),
            self._model_estimates,
            self.get_link(),
            has_covariates=np.array([index in affected_outcomes for index in range(2)]),
            is_approximate=self.is_approximate,
        )
