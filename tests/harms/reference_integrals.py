"""Example follow-ups, and reference event probabilities by adaptive integration."""

from math import exp, log

import numpy as np
from scipy import integrate

from metacurve.harms.copulas import COPULAS
from metacurve.harms.follow_up.censoring import ExponentialCensoring, LinearCensoring
from metacurve.harms.follow_up.distribution import FollowUp

STEP_TIMES = np.sort(np.random.default_rng(0).exponential(9, 15))
FOLLOW_UPS = {
    "fixed": FollowUp.fixed(12),
    "ends at 0.7": FollowUp.from_curve([3, 9, 24], [0.9, 0.7, 0.7], ExponentialCensoring(0.05)),
    "uncensored": FollowUp.from_curve(STEP_TIMES, np.linspace(1, 0, 16)[1:], extra=1),
    "censored": FollowUp.from_curve(
        STEP_TIMES, np.linspace(0.95, 0.1, 15), ExponentialCensoring(0.03)
    ),
    "administrative": FollowUp.from_curve(
        [2, 14, 30], [0.8, 0.5, 0.4], LinearCensoring.from_uniform(10, 30)
    ),
}
COPULA_TAU_PAIRS = [
    (copula_name, tau)
    for copula_name, family in COPULAS.items()
    for tau in (-0.9, -0.5, 0.2, 0.5, 0.9)
    if tau >= family.min_tau
]


def create_weibull_cdf(rate, shape):
    return lambda t: -np.expm1(-((rate * t) ** shape))


def compute_reference_cdf(copula_name, u, v, psi):
    if v <= 0 or v >= 1:
        return u * v
    if copula_name == "clayton":
        return max(u**-psi + v**-psi - 1, 0) ** (-1 / psi)
    if copula_name == "gumbel":
        return exp(-(((-log(u)) ** psi + (-log(v)) ** psi) ** (1 / psi)))
    exp_u, exp_v, exp_one = exp(-psi * u), exp(-psi * v), exp(-psi)
    return -log((exp_u + exp_v - exp_u * exp_v - exp_one) / (1 - exp_one)) / psi


def compute_reference_conditional(copula_name, u, v, psi):
    if copula_name == "clayton":
        return max(1 + (v / u) ** psi - v**psi, 0) ** (-1 - 1 / psi)
    if copula_name == "gumbel":
        return (
            compute_reference_cdf(copula_name, u, v, psi)
            / v
            * (1 + (log(u) / log(v)) ** psi) ** (1 / psi - 1)
        )
    exp_u, exp_v, exp_one = exp(-psi * u), exp(-psi * v), exp(-psi)
    return (1 - exp_u) * exp_v / (exp_u + exp_v - exp_u * exp_v - exp_one)


def integrate_adaptively(follow_up, cdf, copula_name=None, psi=None):
    censoring, integral, start_time, level = follow_up.censoring, 0.0, 0.0, 1.0
    for end_time, next_level in zip(follow_up.times, follow_up.levels, strict=True):

        def compute_integrand(t, level=level):
            density, v = (
                level * float(censoring.compute_density(t)),
                1 - level * float(censoring.compute_survival(t)),
            )
            return density and density * (
                compute_reference_conditional(copula_name, cdf(t), v, psi)
                if copula_name
                else cdf(t)
            )

        breakpoints = [
            time for time in censoring.breakpoints if start_time < time < end_time
        ] or None
        integral += integrate.quad(
            compute_integrand, start_time, end_time, points=breakpoints, epsabs=1e-9, limit=200
        )[0]
        u, (v_before_jump, v_after_jump) = (
            cdf(end_time),
            1 - np.array([level, next_level]) * censoring.compute_survival(end_time),
        )
        integral += (
            compute_reference_cdf(copula_name, u, v_after_jump, psi)
            - compute_reference_cdf(copula_name, u, v_before_jump, psi)
            if copula_name
            else u * (v_after_jump - v_before_jump)
        )
        start_time, level = end_time, next_level
    return integral
