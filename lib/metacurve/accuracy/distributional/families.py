"""Location-scale families for the transformed score, evaluated without underflow in the tails."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import special

from metacurve.numerics.arrays import Floats


class IntervalTerms(NamedTuple):
    """The log probability of an interval, and the terms of its derivatives.

    Attributes
    ----------
    log_probability : ndarray
        The log probability of the interval.
    low_ratio, high_ratio : ndarray
        The density at each endpoint, divided by the probability.
    low_slope, high_slope : ndarray
        The derivative of the log density at each endpoint.
    """

    log_probability: Floats
    low_ratio: Floats
    high_ratio: Floats
    low_slope: Floats
    high_slope: Floats


class Family(ABC):
    """A distribution with a log-concave density, location 0 and scale 1.

    Attributes
    ----------
    label, log_label : str
        The name of the distribution of the score, under the identity and the log transform.
    """

    label: ClassVar[str]
    log_label: ClassVar[str]

    @abstractmethod
    def evaluate_interval(self, low: Floats, width: Floats) -> IntervalTerms:
        """Compute the log probability of [``low``, ``low + width``] and its derivative terms."""

    @abstractmethod
    def compute_logit_cdf(self, x: Floats) -> tuple[Floats, Floats]:
        """Compute the logit of the distribution function at ``x``, and its derivative."""

    @abstractmethod
    def compute_quantile(self, probability: Floats) -> Floats:
        """Compute the quantile function at ``probability``."""

    def compute_cdf(self, x: Floats) -> Floats:
        """Compute the cumulative distribution function at ``x``."""
        return special.expit(self.compute_logit_cdf(x)[0])


class Logistic(Family):
    """The standard logistic distribution."""

    label, log_label = "logistic", "log-logistic"

    def evaluate_interval(self, low: Floats, width: Floats) -> IntervalTerms:
        # F(b) − F(a) = F(b) (1 − F(a)) (1 − exp(a − b))
        low_odds = np.exp(low.clip(-300, 300))
        high_inverse_odds = np.exp((-width - low).clip(-300, 300))
        low_survival, high_cdf = 1 / (1 + low_odds), 1 / (1 + high_inverse_odds)
        probability = low_survival * high_cdf * -np.expm1(-width)
        return IntervalTerms(
            log_probability=np.log(probability),
            low_ratio=low_odds * low_survival * low_survival / probability,
            high_ratio=high_inverse_odds * high_cdf * high_cdf / probability,
            low_slope=2 * low_survival - 1,
            high_slope=1 - 2 * high_cdf,
        )

    def compute_logit_cdf(self, x: Floats) -> tuple[Floats, Floats]:
        return x, np.ones_like(x)

    def compute_quantile(self, probability: Floats) -> Floats:
        return special.logit(probability)


class Normal(Family):
    """The standard normal distribution."""

    label, log_label = "normal", "log-normal"

    def evaluate_interval(self, low: Floats, width: Floats) -> IntervalTerms:
        high = low + width
        # By symmetry the interval can be reflected into the lower tail, which avoids cancellation.
        reflected_high = np.minimum(high, -low)
        log_high_cdf = special.log_ndtr(reflected_high)
        log_cdf_ratio = special.log_ndtr(reflected_high - width) - log_high_cdf
        log_probability = log_high_cdf + np.log(-np.expm1(log_cdf_ratio))
        return IntervalTerms(
            log_probability=log_probability,
            low_ratio=np.exp(self._compute_log_density(low) - log_probability),
            high_ratio=np.exp(self._compute_log_density(high) - log_probability),
            low_slope=-low,
            high_slope=-high,
        )

    def compute_logit_cdf(self, x: Floats) -> tuple[Floats, Floats]:
        log_cdf, log_survival = special.log_ndtr(x), special.log_ndtr(-x)
        derivative = np.exp(self._compute_log_density(x) - log_cdf - log_survival)
        return log_cdf - log_survival, derivative

    def compute_quantile(self, probability: Floats) -> Floats:
        return special.ndtri(probability)

    @staticmethod
    def _compute_log_density(x: Floats) -> Floats:
        return -(x * x + np.log(2 * np.pi)) / 2


class ExtremeValue(Family):
    """The Gumbel distribution of minima, F(x) = 1 − exp(−exp x)."""

    label, log_label = "extreme-value", "Weibull"

    def evaluate_interval(self, low: Floats, width: Floats) -> IntervalTerms:
        low_hazard, high_hazard = self._compute_hazard(low), self._compute_hazard(low + width)
        # The next two probabilities are conditional on exceeding ``low``.
        conditional_survival = np.exp(low_hazard - high_hazard)
        conditional_probability = -np.expm1(low_hazard - high_hazard)
        return IntervalTerms(
            log_probability=np.log(conditional_probability) - low_hazard,
            low_ratio=low_hazard / conditional_probability,
            high_ratio=high_hazard * conditional_survival / conditional_probability,
            low_slope=1 - low_hazard,
            high_slope=1 - high_hazard,
        )

    def compute_logit_cdf(self, x: Floats) -> tuple[Floats, Floats]:
        hazard = self._compute_hazard(x)
        cdf = -np.expm1(-hazard)
        return np.log(cdf) + hazard, hazard / cdf

    def compute_quantile(self, probability: Floats) -> Floats:
        return np.log(-np.log1p(-probability))

    @staticmethod
    def _compute_hazard(x: Floats) -> Floats:
        """Compute the hazard exp(``x``), which equals this distribution's cumulative hazard."""
        return np.exp(x.clip(-300, 100))


FAMILIES: frozendict[str, Family] = frozendict(
    logistic=Logistic(), normal=Normal(), extreme_value=ExtremeValue()
)
