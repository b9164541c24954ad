from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize

from metacurve import harms
from metacurve.harms.copulas import COPULAS
from metacurve.harms.distributions import DISTRIBUTIONS
from metacurve.harms.incidence.cutoff_correction import CutoffCorrection, build_cutoff_correction
from metacurve.harms.incidence.data import Batch
from metacurve.harms.incidence.integration import RuleCache
from metacurve.harms.incidence.likelihood import Likelihood
from metacurve.harms.incidence.parameters import Model, transform_tau
from metacurve.harms.study.experiments import draw_batch
from metacurve.simulation.runner import create_generators
from tests.harms.incidence.helpers import (
    compute_log_hazard_widths,
)

PATIENT_COUNT = 300
KENDALL_TAUS = np.array([0, 0.45, 0.5, 0.55])


@pytest.mark.parametrize("copula_name", COPULAS)
def test_drift_equals_the_mean_loglik_decrease_along_the_ridge(copula_name):
    """The ridge is the set of (rate, τ) pairs that have an event probability of 0.25.

    The log-likelihood varies along it only through sampling error in the follow-up distribution.
    """
    copula_family, survival = COPULAS[copula_name], np.linspace(1, 0, 1001)[1:]
    true_follow_up = harms.FollowUp(-np.log(survival + 0.0005), survival)

    def compute_residual(rate, tau):
        options = {"copula": copula_name, "kendall_tau": tau}
        return (
            harms.event_probability(true_follow_up, lambda t: -np.expm1(-rate * t), **options)
            - 0.25
        )

    rates = np.array(
        [optimize.brentq(compute_residual, 0.1, 2, args=(tau,)) for tau in KENDALL_TAUS]
    )
    follow_up_quantiles = np.sort(np.random.default_rng(0).random((1500, PATIENT_COUNT)), axis=1)
    risks, psi = (
        1 - (1 - follow_up_quantiles) ** rates[:, None, None],
        copula_family.compute_parameter(KENDALL_TAUS),
    )
    event_proportion = copula_family.compute_conditional_cdf(
        risks[2], follow_up_quantiles, psi[2]
    ).mean(axis=1)
    cdf_levels = np.linspace(0, 1, PATIENT_COUNT + 1)

    def compute_mean_loglik(knot_index):
        upper_cdf, lower_cdf = (
            copula_family.compute_cdf(risks[knot_index], v, psi[knot_index])
            for v in (cdf_levels[1:], cdf_levels[:-1])
        )
        event_probabilities = (upper_cdf - lower_cdf).sum(axis=1)
        return PATIENT_COUNT * np.mean(
            event_proportion * np.log(event_probabilities)
            + (1 - event_proportion) * np.log1p(-event_probabilities)
        )

    integer_ones = np.ones((1, 1), dtype=int)
    batch = Batch(
        RuleCache([true_follow_up]),
        integer_ones - 1,
        integer_ones,
        integer_ones * PATIENT_COUNT,
        np.empty((1, 0)),
        np.zeros(1, int),
    )
    ridge = np.column_stack([np.log(rates) + batch.log_reference, transform_tau(KENDALL_TAUS)])[
        None
    ]
    correction = build_cutoff_correction(
        Model(DISTRIBUTIONS["exponential"], copula_family), batch, ridge, ridge[:, 2]
    )
    drift = np.sinh(correction.transformed_drift[0]) ** 2
    assert drift[3] - drift[1] == pytest.approx(
        compute_mean_loglik(1) - compute_mean_loglik(3), rel=0.2
    )


def test_increment_adds_drift_increase_and_excess_dispersion():
    # Cubic interpolation is exact for these values, which are linear in the dependence.
    knots, dependence = np.linspace(-1, 1, 5), np.array([-0.6, 0.1, 0.3, 0.8])
    correction = CutoffCorrection(knots, 2 * knots[None], knots[None] / 2, np.array([0.2]))
    drift_increase = np.maximum(np.sinh(2 * dependence) ** 2 - np.sinh(0.4) ** 2, 0)
    expected = drift_increase + 1.92 * np.maximum(np.expm1(dependence / 2), 0)
    actual = correction.compute_increment(dependence[None], np.zeros(1, int), np.array([1.92]))
    assert actual[0] == pytest.approx(expected)


def test_dispersion_matches_simulated_reviews():
    scenario = harms.Scenario(hazard=0.05, copula="gumbel", kendall_tau=0.5)
    batch = draw_batch(scenario, create_generators(scenario, range(100), seed=0))
    model = Model(DISTRIBUTIONS["exponential"], COPULAS["gumbel"], kendall_tau=0.5)
    true_theta = (np.log(0.05) + batch.log_reference)[:, None]
    event_probabilities = Likelihood(model, batch).compute_probabilities(
        model.unpack_parameters(true_theta[:, None]), np.arange(100)
    )[..., 0]
    expected_events = batch.patients * event_probabilities
    observed_dispersion = ((batch.events - expected_events) ** 2).sum() / (
        expected_events * (1 - event_probabilities)
    ).sum()
    predicted_dispersion = np.exp(
        build_cutoff_correction(model, batch, true_theta[:, None], true_theta).log_dispersion
    ).mean()
    assert predicted_dispersion > 1.3
    assert observed_dispersion == pytest.approx(predicted_dispersion, rel=0.15)
    # With a fixed kendall_tau, the adjustment scales the width by the dispersion's square root.
    adjusted_widths, unadjusted_widths = (
        compute_log_hazard_widths(replace(model, is_adjusted=is_adjusted), batch)
        for is_adjusted in (True, False)
    )
    assert np.mean((adjusted_widths / unadjusted_widths) ** 2) == pytest.approx(
        predicted_dispersion, rel=0.03
    )
