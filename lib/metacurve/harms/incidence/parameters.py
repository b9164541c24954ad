"""The specification of an incidence model, and the layout and bounds of its parameter vector."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from metacurve.harms.copulas import MAX_TAU, Copula
from metacurve.harms.distributions import Distribution
from metacurve.numerics.arrays import Bools, Floats, set_read_only

MAX_SHAPE = 10.0
"""The upper bound of the shape κ. The lower bound is its reciprocal."""
MAX_SD = 5.0
MAX_COEFFICIENT = 30.0
_MAX_COARSE_RULE_SHAPE = 1.5
"""Up to this κ, the coarse integration rule under independence is as accurate as the full one."""


class Parameters(NamedTuple):
    """The named parameters of a model, with the assumed values of those that it does not estimate.

    All have the same leading axes, and ``coefficients`` has a last axis of covariates.
    """

    location: Floats
    shape: Floats
    coefficients: Floats
    sd: Floats
    kendall_tau: Floats


@dataclass(frozen=True)
class Model:
    """The specification of an incidence model.

    The parameter vector ``theta`` contains the location, the covariate coefficients, the
    between-trial SD (of either sign), log κ and 2·atanh(τ), each only if the model estimates it.
    The last two can make the likelihood bimodal, so the grid search fixes them. Those before them
    are the *regular* parameters.

    Attributes
    ----------
    distribution : Distribution
        The distribution of the time to the event.
    copula : Copula or None
        The copula family, or ``None`` for independence.
    kendall_tau : float or None
        The fixed dependence of the copula, or ``None`` to estimate it.
    covariate_count : int
        The number of columns of the design matrix.
    random_effects : bool
        Whether the log hazard varies between trials.
    penalized : bool
        Whether the objective includes the Jeffreys penalty.
    is_adjusted : bool
        Whether intervals under a copula are corrected for the sampling error of the curves.
    """

    distribution: Distribution
    copula: Copula | None = None
    kendall_tau: float | None = None
    covariate_count: int = 0
    random_effects: bool = False
    penalized: bool = False
    is_adjusted: bool = True

    @property
    def estimates_tau(self) -> bool:
        return self.copula is not None and self.kendall_tau is None

    @property
    def coefficient_count(self) -> int:
        """The number of regression coefficients, including the location."""
        return 1 + self.covariate_count

    @property
    def regular_count(self) -> int:
        """The number of parameters before the shape and the dependence."""
        return self.coefficient_count + self.random_effects

    @property
    def parameter_count(self) -> int:
        return self.regular_count + self.distribution.has_shape + self.estimates_tau

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The lower and upper bounds of the parameter vector."""
        max_magnitudes = [np.inf] + [MAX_COEFFICIENT] * self.covariate_count
        max_magnitudes += [MAX_SD] * self.random_effects
        max_magnitudes += [np.log(MAX_SHAPE)] * self.distribution.has_shape
        max_magnitudes += [float(transform_tau(MAX_TAU))] * self.estimates_tau
        lower_bounds, upper_bounds = -np.array(max_magnitudes), np.array(max_magnitudes)
        if self.copula is not None and self.estimates_tau:
            lower_bounds[-1] = transform_tau(self.copula.min_tau)
        return set_read_only((lower_bounds, upper_bounds))

    def needs_full_rule(self, theta: Floats) -> Bools:
        """Test whether each parameter vector in ``theta`` requires the full integration rule.

        It does under a copula, or if the shape exceeds ``_MAX_COARSE_RULE_SHAPE``.
        """
        shape = self.unpack_parameters(theta).shape
        return (shape > _MAX_COARSE_RULE_SHAPE) | (self.copula is not None)

    def is_nonsmooth(self, theta: Floats) -> Bools:
        """Test whether the likelihood is nonsmooth near each parameter vector in ``theta``.

        It is if Kendall's τ is below the copula's ``nonsmooth_tau_threshold``.
        """
        min_smooth_tau = self.copula.nonsmooth_tau_threshold if self.copula else -1
        return self.unpack_parameters(theta).kendall_tau < min_smooth_tau

    def unpack_parameters(self, theta: Floats) -> Parameters:
        """Split the last axis of ``theta`` into named parameters on their natural scales."""
        zeros, shape_index = np.zeros(theta.shape[:-1]), self.regular_count
        return Parameters(
            location=theta[..., 0],
            shape=np.exp(theta[..., shape_index]) if self.distribution.has_shape else zeros + 1,
            coefficients=theta[..., 1 : self.coefficient_count],
            sd=theta[..., shape_index - 1] if self.random_effects else zeros,
            kendall_tau=(
                np.tanh(theta[..., -1] / 2)
                if self.estimates_tau
                else zeros + (self.kendall_tau or 0.0)
            ),
        )


def transform_tau(kendall_tau: Floats | float) -> Floats:
    """Transform Kendall's τ to 2·atanh(τ), its scale in the parameter vector."""
    return 2 * np.arctanh(kendall_tau)
