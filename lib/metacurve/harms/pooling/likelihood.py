"""The conditional likelihood of a Poisson rate ratio.

Given a trial's total number of events, the number in the treated arm is binomial and does not
depend on the trial's intercept. That logistic regression has the same estimate and standard error
as the Poisson regression, with one parameter for any number of trials.
"""

import numpy as np
from scipy.special import expit

from metacurve.numerics.arrays import Floats


def compute_conditional_loglik(
    logits: Floats, treated_events: Floats, total_events: Floats
) -> tuple[Floats, Floats, Floats]:
    """Compute the conditional log-likelihood, its gradient and its Hessian at M log rate ratios.

    Parameters
    ----------
    logits : ndarray, shape (M, T)
        The log rate ratio plus the log ratio of person-time in each of T trials.
    treated_events, total_events : ndarray, shape (T,)
        The number of events in each trial's treated arm, and in both arms.

    Returns
    -------
    loglik : ndarray, shape (M,)
        The conditional log-likelihood, without the binomial coefficients.
    gradient : ndarray, shape (M, 1)
        Its first derivative with respect to the log rate ratio.
    hessian : ndarray, shape (M, 1, 1)
        Its second derivative with respect to the log rate ratio.
    """
    loglik = (treated_events * logits - total_events * np.logaddexp(0, logits)).sum(axis=1)
    score = (treated_events - total_events * expit(logits)).sum(axis=1)
    information = compute_trial_information(logits, total_events).sum(axis=1)
    return loglik, score[:, None], -information[:, None, None]


def compute_trial_information(logits: Floats, total_events: Floats) -> Floats:
    """Compute each trial's Fisher information on the log rate ratio.

    ``logits`` and ``total_events`` are as for :func:`compute_conditional_loglik`, and the result
    has the shape of ``logits``.
    """
    return total_events * expit(logits) * expit(-logits)
