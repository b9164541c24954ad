"""The distributions of the time to an adverse event.

Each is F(t) = F₀(z), where z = location + κ·log(t / reference) and F₀ is a standard distribution.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from metacurve.numerics.arrays import Floats

_LOG_SQRT_2PI = 0.5 * np.log(2 * np.pi)


class Distribution(ABC):
    """A standard distribution F₀, with cumulative hazard H₀ and hazard h₀.

    Attributes
    ----------
    name, label : str
        The value of the ``distribution`` option, and the name in prose.
    has_shape : bool
        Whether κ is a parameter, rather than fixed at 1.
    """

    name: str
    label: str
    has_shape = True

    @abstractmethod
    def compute_cdf(self, z: Floats, log_hazard_ratio: Floats | None = None) -> Floats:
        """Compute F₀(z), with the hazard multiplied by ``exp(log_hazard_ratio)`` if given."""

    @abstractmethod
    def compute_log_cumulative_hazard(self, z: Floats) -> Floats:
        """Compute the log cumulative hazard, log H₀(``z``)."""

    @abstractmethod
    def invert_log_cumulative_hazard(self, log_cumulative_hazard: Floats) -> Floats:
        """Solve log H₀(z) = ``log_cumulative_hazard`` for z."""

    @abstractmethod
    def compute_log_hazard(self, z: Floats) -> Floats:
        """Compute the log hazard, log h₀(``z``)."""

    @abstractmethod
    def invert_log_hazard(self, log_hazard: Floats) -> Floats:
        """Solve log h₀(z) = ``log_hazard`` for z."""

    @abstractmethod
    def convert_parameters(self, log_scale: Floats, shape: Floats) -> dict[str, Floats]:
        """Return the conventional parameters, by name, for ``log_scale`` and ``shape``.

        ``log_scale`` is the log of the time at which z is 0, and ``shape`` is κ.
        """


class Weibull(Distribution):
    """The Weibull distribution, F(t) = 1 − exp(−(rate·t)^shape)."""

    name, label = "weibull", "Weibull"

    def compute_cdf(self, z: Floats, log_hazard_ratio: Floats | None = None) -> Floats:
        z = z if log_hazard_ratio is None else z + log_hazard_ratio
        return -np.expm1(-np.exp(np.minimum(z, 5.0)))

    def compute_log_cumulative_hazard(self, z: Floats) -> Floats:
        return z

    def invert_log_cumulative_hazard(self, log_cumulative_hazard: Floats) -> Floats:
        return log_cumulative_hazard

    def compute_log_hazard(self, z: Floats) -> Floats:
        return z

    def invert_log_hazard(self, log_hazard: Floats) -> Floats:
        return log_hazard

    def convert_parameters(self, log_scale: Floats, shape: Floats) -> dict[str, Floats]:
        return {"rate": np.exp(-log_scale), "shape": shape}


class Exponential(Weibull):
    """The exponential distribution, F(t) = 1 − exp(−rate·t)."""

    name = label = "exponential"
    has_shape = False

    def convert_parameters(self, log_scale: Floats, shape: Floats) -> dict[str, Floats]:
        return {"rate": np.exp(-log_scale)}


class LogNormal(Distribution):
    """The log-normal distribution, F(t) = Φ((log t − meanlog) / sdlog)."""

    name, label = "lognormal", "log-normal"

    def compute_cdf(self, z: Floats, log_hazard_ratio: Floats | None = None) -> Floats:
        if log_hazard_ratio is None:
            return special.ndtr(z)
        return -np.expm1(special.log_ndtr(-z) * np.exp(log_hazard_ratio))

    def compute_log_cumulative_hazard(self, z: Floats) -> Floats:
        # Far in the lower tail H₀ equals F₀, and only the log of that can be represented.
        return np.where(z < -8, special.log_ndtr(z), np.log(-special.log_ndtr(-np.maximum(z, -8))))

    def invert_log_cumulative_hazard(self, log_cumulative_hazard: Floats) -> Floats:
        lower_tail_z = special.ndtri_exp(np.minimum(log_cumulative_hazard, -35))
        z = -special.ndtri_exp(-np.exp(np.clip(log_cumulative_hazard, -35, 100)))
        return np.where(log_cumulative_hazard < -35, lower_tail_z, z)

    def compute_log_hazard(self, z: Floats) -> Floats:
        mills_ratio = special.erfcx(np.maximum(z, 0) / np.sqrt(2)) * np.sqrt(np.pi / 2)
        log_density = -(z**2) / 2 - _LOG_SQRT_2PI
        return np.where(z > 0, -np.log(mills_ratio), log_density - special.log_ndtr(-z))

    def invert_log_hazard(self, log_hazard: Floats) -> Floats:
        # log h₀ is increasing and concave, so Newton's method converges.
        log_hazard = np.minimum(log_hazard, 12.0)
        z = np.where(
            log_hazard > -1,
            np.exp(log_hazard) - 1,
            -np.sqrt(2 * np.abs(log_hazard + _LOG_SQRT_2PI)),
        )
        for _ in range(7):
            current_log_hazard = self.compute_log_hazard(z)
            z = z + (log_hazard - current_log_hazard) / (np.exp(current_log_hazard) - z)
        return z

    def convert_parameters(self, log_scale: Floats, shape: Floats) -> dict[str, Floats]:
        return {"meanlog": log_scale, "sdlog": 1 / shape}


DISTRIBUTIONS = frozendict(
    (distribution.name, distribution) for distribution in (Exponential(), Weibull(), LogNormal())
)
