"""Correct the profile-likelihood cutoff under a copula for the sampling error of the curves.

The likelihood treats each arm's follow-up CDF V as known, although it was estimated from the same
patients as the event count. Under independence the two errors partly cancel, so the intervals are
conservative. Under dependence they do not. Let a patient with follow-up U have the event with
probability g(U), and have the influence B(U) = −∫ ∂h/∂u dF, over the times after U, on the fitted
probability p. Then:

- the variance of a count about its fitted value is the binomial variance times the *dispersion*,
  1 + (Var B − 2 Cov(g, B)) / p(1 − p);
- the error in p increases with the dependence, so each arm biases τ towards 0 with an expected
  score of −Cov(B − g, ∂B) / p(1 − p), where ∂ is the derivative along the likelihood's ridge, on
  which p is nearly constant. Summed over arms and integrated over τ, this is the *drift*.

The correction increases the cutoff for both.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metacurve.harms.copulas import Copula
from metacurve.harms.incidence.data import Batch
from metacurve.harms.incidence.parameters import Model
from metacurve.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class CutoffCorrection:
    """The drift and the dispersion along the likelihood's ridge.

    Attributes
    ----------
    knots : ndarray, shape (knots,)
        Increasing values of the dependence, on the scale of the parameter vector.
    transformed_drift, log_dispersion : ndarray, shape (data sets, knots)
        ±asinh(√drift) and log(dispersion), which are nearly linear in the dependence.
    estimated_dependence : ndarray, shape (data sets,)
        The estimate of the dependence, on the scale of ``knots``.
    """

    knots: Floats
    transformed_drift: Floats
    log_dispersion: Floats
    estimated_dependence: Floats

    def compute_increment(
        self, dependence: Floats, dataset_indices: Ints, cutoff: Floats
    ) -> Floats:
        """Compute the correction to add to ``cutoff`` (problems,) at each ``dependence``.

        ``dataset_indices`` gives each problem's data set. ``dependence`` is on the scale of
        ``knots``. It and the result have shape (problems, points).
        """
        dependence_points = np.column_stack(
            [self.estimated_dependence[dataset_indices], dependence]
        )
        transformed_drift = self.transformed_drift[dataset_indices]
        drift = np.sinh(_interpolate_cubic(self.knots, transformed_drift, dependence_points)) ** 2
        log_dispersion = self.log_dispersion[dataset_indices]
        dispersion = np.exp(_interpolate_cubic(self.knots, log_dispersion, dependence))
        drift_increase = np.maximum(drift[:, 1:] - drift[:, :1], 0)
        return drift_increase + cutoff[:, None] * np.maximum(dispersion - 1, 0)


class _InfluenceTerms(NamedTuple):
    """The event probability g and influence B on a partition of each arm's follow-up.

    Attributes
    ----------
    mass, event_mass, influence : ndarray, shape (data sets, arms, intervals)
        The probability of each interval, g times that probability, and B minus its mean.
    variance : ndarray, shape (data sets, arms)
        p(1 − p).
    """

    mass: Floats
    event_mass: Floats
    influence: Floats
    variance: Floats


def build_cutoff_correction(
    model: Model, batch: Batch, ridge: Floats, theta: Floats
) -> CutoffCorrection:
    """Compute the drift and the dispersion at each point of ``ridge``.

    Parameters
    ----------
    model : Model
        A model with a copula.
    batch : Batch
        The data sets.
    ridge : ndarray, shape (data sets, knots, parameters)
        The conditional maxima, in increasing order of dependence.
    theta : ndarray, shape (data sets, parameters)
        The estimates.

    Returns
    -------
    CutoffCorrection
    """
    assert model.copula is not None
    drift, dispersion = np.zeros((2, *ridge.shape[:2]))
    previous_terms = None
    for knot_index in range(ridge.shape[1]):
        current_terms = _compute_influence_terms(model, model.copula, batch, ridge[:, knot_index])
        mass, event_mass, influence, variance = current_terms
        excess_variance = (influence * (mass * influence - 2 * event_mass)).sum(axis=2)
        total_excess_variance = (batch.patients * excess_variance).sum(axis=1)
        dispersion[:, knot_index] = 1 + total_excess_variance / (batch.patients * variance).sum(
            axis=1
        )
        if previous_terms is not None:
            residual = sum(
                knot_terms.mass * knot_terms.influence - knot_terms.event_mass
                for knot_terms in (previous_terms, current_terms)
            )
            drift_step = (residual * (influence - previous_terms.influence)).sum(axis=2)
            drift_step *= (batch.patients > 0) / (previous_terms.variance + variance)
            drift[:, knot_index] = drift[:, knot_index - 1] + drift_step.sum(axis=1)
        previous_terms = current_terms
    knots = ridge[0, :, -1]
    drift -= drift[:, [np.abs(knots).argmin()]]
    return CutoffCorrection(
        knots=knots,
        transformed_drift=np.sign(knots) * np.arcsinh(np.sqrt(np.maximum(drift, 0))),
        log_dispersion=np.log(np.maximum(dispersion, 0.5)),
        estimated_dependence=theta[:, -1],
    )


def _compute_influence_terms(
    model: Model, copula: Copula, batch: Batch, theta: Floats
) -> _InfluenceTerms:
    parameters = model.unpack_parameters(theta[:, None, None])
    rule = batch.rules.get_rule(has_copula=True, use_full_rule=False)
    log_times = rule.log_times[batch.follow_up_indices] - batch.log_reference[:, None, None]
    linear_predictor = None
    if model.covariate_count:
        linear_predictor = (parameters.coefficients * batch.design[:, None]).sum(axis=3)
    u = model.distribution.compute_cdf(
        parameters.location + parameters.shape * log_times, linear_predictor
    )
    u, v = (np.clip(x, 1e-12, 1 - 1e-12) for x in (u, rule.values[batch.follow_up_indices]))
    psi = copula.compute_parameter(parameters.kendall_tau)

    mid_u, mid_v = ((x[..., 1:] + x[..., :-1]) / 2 for x in (u, v))
    event_mass = copula.compute_cdf(mid_u, v[..., 1:], psi) - copula.compute_cdf(
        mid_u, v[..., :-1], psi
    )
    conditional_cdf_increments = copula.compute_conditional_cdf(
        u[..., 1:], mid_v, psi
    ) - copula.compute_conditional_cdf(u[..., :-1], mid_v, psi)
    influence, mass = (
        conditional_cdf_increments.cumsum(axis=2) - conditional_cdf_increments / 2,
        np.diff(v),
    )
    influence -= (mass * influence).sum(axis=2, keepdims=True)
    risk = np.clip(event_mass.sum(axis=2), 1e-6, 1 - 1e-6)
    return _InfluenceTerms(mass, event_mass, influence, risk * (1 - risk))


def _interpolate_cubic(knots: Floats, knot_values: Floats, x: Floats) -> Floats:
    """Evaluate the cubic Hermite spline through ``knots`` and each row of ``knot_values``.

    Row i is evaluated at row i of ``x``, and the result has the shape of ``x``. Newton's method
    needs the continuous derivative, and SciPy's splines would evaluate every row at every x.
    """
    if knots.size == 1:
        return np.broadcast_to(knot_values, x.shape)
    slopes, row_indices = (
        np.gradient(knot_values, knots, axis=1),
        np.arange(len(knot_values))[:, None],
    )
    left_index = np.clip(np.searchsorted(knots, x) - 1, 0, knots.size - 2)
    interval_width, value_increment = (
        knots[left_index + 1] - knots[left_index],
        knot_values[row_indices, left_index + 1] - knot_values[row_indices, left_index],
    )
    relative_offset = (x - knots[left_index]) / interval_width
    left_excess, right_excess = (
        interval_width * slopes[row_indices, knot_index] - value_increment
        for knot_index in (left_index, left_index + 1)
    )
    return knot_values[row_indices, left_index] + relative_offset * (
        value_increment
        + (1 - relative_offset)
        * ((1 - relative_offset) * left_excess - relative_offset * right_excess)
    )
