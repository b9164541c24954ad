"""Approximate the maximum likelihood estimate without each trial, in linear time.

The log-likelihood is a sum over trials. If omitting a trial barely moves the estimate, the cubic
Taylor polynomial of the other trials' sum replaces the refit.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from metacurve.numerics.arrays import Floats
from metacurve.numerics.differences import STEP_SIZE
from metacurve.numerics.optimize import invert_information

MIN_APPROXIMATED_TRIAL_COUNT = 50
FIRST_ROUND_SIZE = 6
MAX_STANDARDIZED_ERROR = 0.004
"""The error of the approximation, in standard errors, at which refitting stops."""
MAX_LEVERAGE = 0.2
"""A trial that changes the information by more is always refitted, as an estimate may need it."""


class ApproximateRefits(NamedTuple):
    """The estimates of Q parameters without each of T trials.

    Attributes
    ----------
    parameters, covariances : ndarray, shapes (T, Q) and (T, Q, Q)
        The estimates, and the inverse of the information.
    priorities : ndarray, shape (T,)
        The order of magnitude of the error, for ``refit_until_accurate``.
    """

    parameters: Floats
    covariances: Floats
    priorities: Floats


def approximate_refits(
    differentiate_terms: Callable[[Floats], tuple[Floats, Floats]],
    estimate: Floats,
    trial_count: int,
) -> ApproximateRefits:
    """Take a Newton step with a cubic correction from ``estimate`` (Q,), without each trial.

    ``differentiate_terms`` gives the gradients (terms, Q) and Hessians (terms, Q, Q) of the terms
    of the objective at a point. The first ``trial_count`` terms are the trials, and any other is a
    penalty, which is never omitted.
    """

    def omit_each_trial(terms: Floats) -> Floats:
        return terms.sum(axis=0) - terms[:trial_count]

    gradient_terms, hessian_terms = differentiate_terms(estimate)
    gradients, hessians = omit_each_trial(gradient_terms), omit_each_trial(hessian_terms)
    is_free = np.ones(gradients.shape, dtype=bool)
    steps = np.matvec(invert_information(hessians, is_free), gradients)
    hessian_changes = np.zeros_like(hessians)
    for direction, step in zip(np.eye(len(estimate)), steps.T, strict=True):
        shifted_hessians = omit_each_trial(differentiate_terms(estimate + STEP_SIZE * direction)[1])
        hessian_changes += (shifted_hessians - hessians) * step[:, None, None] / STEP_SIZE
    covariances = invert_information(hessians + hessian_changes, is_free)
    corrections = np.matvec(covariances @ hessian_changes, steps) / 2

    full_covariance = invert_information(hessian_terms.sum(axis=0), is_free[0])
    relative_changes = full_covariance @ [hessian_terms[:trial_count], hessian_changes]
    leverages = np.sqrt(np.abs(np.linalg.trace(relative_changes @ relative_changes))).sum(axis=0)
    standardized_steps = np.sqrt(np.abs(np.vecdot(steps, gradients)))
    priorities = np.where(
        leverages < MAX_LEVERAGE, leverages * (leverages + standardized_steps), np.inf
    )
    return ApproximateRefits(estimate + steps + corrections, covariances, priorities)
