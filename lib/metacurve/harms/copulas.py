"""Copulas for the dependence between the time to an adverse event and the follow-up time.

All are Archimedean, C(u, v) = φ⁻¹(φ(u) + φ(v)), so each needs only its generator φ. The formulas
keep their relative accuracy as u or v approaches 0 or 1, and as the dependence vanishes.
"""

from abc import ABC, abstractmethod
from functools import cache
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from metacurve.errors import DataError
from metacurve.numerics.arrays import Floats, set_read_only
from metacurve.numerics.quadrature import get_legendre_rule
from metacurve.validation import require_choice

MAX_TAU = 0.9
MIN_PROBABILITY = 1e-16
"""The lower bound on u and v, which keeps Clayton's generator finite at ``MAX_TAU``."""
_FRANK_SERIES_MAX_TAU = 0.91


class Copula(ABC):
    """A family of Archimedean copulas with the parameter ψ.

    Attributes
    ----------
    label : str
        The name of the family in prose.
    min_tau : float
        The minimum Kendall's τ that is accepted.
    nonsmooth_tau_threshold : float
        Below this τ, C increases from 0 so sharply that each step of a curve makes the likelihood
        nonsmooth.
    """

    label: str
    min_tau = -MAX_TAU
    nonsmooth_tau_threshold = -1.0

    @abstractmethod
    def compute_parameter(self, kendall_tau: ArrayLike) -> Floats:
        """Convert ``kendall_tau`` to the copula parameter ψ."""

    @abstractmethod
    def evaluate_generator(self, u: Floats, psi: Floats) -> Floats:
        """Evaluate the generator φ with parameter ``psi`` at ``u``. It decreases to 0 at u = 1."""

    @abstractmethod
    def invert_generator(self, phi: Floats, psi: Floats) -> Floats:
        """Evaluate φ⁻¹ with parameter ``psi`` at ``phi``. It is 0 beyond the range of φ."""

    @abstractmethod
    def compute_conditional_cdf(self, u: Floats, v: Floats, psi: Floats) -> Floats:
        """Compute h = ∂C/∂v = P(U ≤ u | V = v) at ``u`` and ``v`` in (0, 1), given ``psi``."""

    def compute_cdf(self, u: ArrayLike, v: ArrayLike, psi: Floats) -> Floats:
        """Compute the joint distribution function C(``u``, ``v``) with the parameter ``psi``."""
        phi_u, phi_v = (
            self.evaluate_generator(np.maximum(x, MIN_PROBABILITY), psi) for x in (u, v)
        )
        return self.invert_generator(phi_u + phi_v, psi)


class Clayton(Copula):
    """C = max(u^−ψ + v^−ψ − 1, 0)^(−1/ψ). Dependence is strongest among the earliest times."""

    label = "Clayton"
    nonsmooth_tau_threshold = -0.55

    def compute_parameter(self, kendall_tau: ArrayLike) -> Floats:
        tau = np.asarray(kendall_tau, dtype=float)
        return _perturb_zero(2 * tau / (1 - tau))

    def evaluate_generator(self, u: Floats, psi: Floats) -> Floats:
        return np.expm1(np.log(u) * -psi) * (1 / psi)

    def invert_generator(self, phi: Floats, psi: Floats) -> Floats:
        return np.exp(np.log1p(np.maximum(phi * psi, -1 + 2e-16)) * (-1 / psi))

    def compute_conditional_cdf(self, u: Floats, v: Floats, psi: Floats) -> Floats:
        excess = np.expm1(np.log(u) * -psi) * v**psi
        is_in_support = excess > -1
        return np.where(
            is_in_support, np.exp(np.log1p(excess * is_in_support) * (-1 - 1 / psi)), 0.0
        )


class Gumbel(Copula):
    """C = exp(−((−log u)^ψ + (−log v)^ψ)^(1/ψ)). Dependence is strongest among the latest times."""

    label = "Gumbel"
    min_tau = 0.0

    def compute_parameter(self, kendall_tau: ArrayLike) -> Floats:
        return 1 / (1 - np.asarray(kendall_tau, dtype=float))

    def evaluate_generator(self, u: Floats, psi: Floats) -> Floats:
        return (-np.log(u)) ** psi

    def invert_generator(self, phi: Floats, psi: Floats) -> Floats:
        return np.exp(-(phi ** (1 / psi)))

    def compute_conditional_cdf(self, u: Floats, v: Floats, psi: Floats) -> Floats:
        joint_cdf = self.compute_cdf(u, v, psi)
        return joint_cdf / v * (np.log(v) / np.log(joint_cdf)) ** (psi - 1)


class Frank(Copula):
    """C = −log(1 + (e^−ψu − 1)(e^−ψv − 1) / (e^−ψ − 1)) / ψ. The tails are symmetric."""

    label = "Frank"

    def compute_parameter(self, kendall_tau: ArrayLike) -> Floats:
        tau = np.asarray(kendall_tau, dtype=float)
        coefficients = _get_frank_coefficients()
        chebyshev_angle = np.arccos(2 * (tau / _FRANK_SERIES_MAX_TAU) ** 2 - 1)
        factor = (
            np.cos(chebyshev_angle[..., None] * np.arange(coefficients.size)) * coefficients
        ).sum(-1)
        return _perturb_zero(factor * tau / (1 - tau**2))

    def evaluate_generator(self, u: Floats, psi: Floats) -> Floats:
        return np.log1p(-np.expm1((u - 1) * psi) / np.expm1(u * psi))

    def invert_generator(self, phi: Floats, psi: Floats) -> Floats:
        abs_psi = np.abs(psi)
        denominator = 1 + np.expm1(phi) * np.exp(np.maximum(psi, 0))
        return np.log1p(np.expm1(abs_psi) / denominator) * (1 / abs_psi)

    def compute_conditional_cdf(self, u: Floats, v: Floats, psi: Floats) -> Floats:
        return np.expm1(psi * self.compute_cdf(u, v, psi)) / np.expm1(psi * v)


COPULAS: frozendict[str, Copula] = frozendict(clayton=Clayton(), gumbel=Gumbel(), frank=Frank())


def resolve_copula(copula: str, kendall_tau: float | None) -> Copula | None:
    """Look up a copula family by name, and validate ``kendall_tau`` for it.

    Parameters
    ----------
    copula : str
        ``"independence"`` or a key of ``COPULAS``.
    kendall_tau : float or None
        None if it is to be estimated.

    Returns
    -------
    Copula or None
        None for independence.

    Raises
    ------
    DataError
        If the name is unknown, or ``kendall_tau`` is outside the family's range.
    """
    require_choice("copula", copula, ["independence", *COPULAS])
    copula_family = COPULAS.get(copula)
    if kendall_tau is None or (copula_family is None and np.array_equal(kendall_tau, 0)):
        return copula_family
    if copula_family is None:
        raise DataError(
            'kendall_tau= needs a copula, such as copula="clayton".',
            options=("kendall_tau", "copula"),
        )
    if not (isinstance(kendall_tau, Real) and copula_family.min_tau <= kendall_tau <= MAX_TAU):
        raise DataError(
            f"kendall_tau cannot be {kendall_tau!r}. For the {copula_family.label} copula it is a "
            f"number from {copula_family.min_tau:g} to {MAX_TAU:g}.",
            options=("kendall_tau",),
        )
    return copula_family


def _perturb_zero(psi: Floats) -> Floats:
    """Replace ``psi`` by 1e-20 where its magnitude is smaller, as the formulas are 0/0 at 0."""
    return np.where(np.abs(psi) < 1e-20, 1e-20, psi)


@cache
def _get_frank_coefficients() -> Floats:
    """Return the Chebyshev coefficients of ψ(1 − τ²)/τ as a function of τ², for Frank's copula.

    The series is needed because τ(ψ) has no closed-form inverse.
    """
    nodes, weights = get_legendre_rule(64)

    def compute_factor(chebyshev_points: Floats) -> Floats:
        tau = _FRANK_SERIES_MAX_TAU * np.sqrt((chebyshev_points + 1) / 2)
        psi = 9 * tau / (1 - tau**2)
        for _ in range(8):  # Newton's method on τ(ψ).
            scaled_nodes = psi[:, None] * nodes / 2
            current_tau = 4 / psi * ((scaled_nodes / np.tanh(scaled_nodes) - 1) @ weights)
            slope = 4 / psi**2 * (psi / 2 / np.tanh(psi / 2) - 1) - 2 * current_tau / psi
            psi = psi + (tau - current_tau) / slope
        return psi * (1 - tau**2) / tau

    return set_read_only(np.polynomial.chebyshev.chebinterpolate(compute_factor, 27))
