"""The Jeffreys penalty on the coefficients of the log hazard ratio."""

import numpy as np

from metacurve.harms.hazard_ratio.likelihood import Derivatives, Trials
from metacurve.numerics.arrays import Floats


def compute_jeffreys_penalty(trials: Trials, beta: Floats, null_projection: Floats) -> Derivatives:
    """Compute half the log determinant of the information on β, for each of B datasets.

    With rare events, a trial's events are distributed over its arms as a multinomial that does not
    depend on the baseline. The information is that of the multinomial, so its derivatives are the
    higher cumulants of the design.

    Parameters
    ----------
    trials : Trials
        The T trials of all the datasets, in B consecutive blocks of equal size.
    beta : ndarray, shape (T, K)
        The coefficients of the log hazard ratio, for each trial.
    null_projection : ndarray, shape (B, K, K)
        The projection onto the null space of each design. It makes the information invertible.

    Returns
    -------
    value : ndarray, shape (B,)
        The penalty.
    gradient : ndarray, shape (B, K)
        Its first derivatives with respect to β.
    hessian : ndarray, shape (B, K, K)
        Its second derivatives with respect to β.
    """
    log_rates = trials.compute_log_person_time() + trials.compute_log_ratios(beta)
    arm_probabilities = np.exp(log_rates - np.maximum(log_rates.max(axis=1, keepdims=True), -700))
    arm_probabilities /= np.maximum(arm_probabilities.sum(axis=1, keepdims=True), 1e-300)
    centered_design = trials.design - (arm_probabilities[..., None] * trials.design).sum(
        axis=1, keepdims=True
    )
    total_events, arm_probabilities, centered_design = (
        array.reshape(len(null_projection), -1, *array.shape[1:])
        for array in (trials.events.sum(axis=1), arm_probabilities, centered_design)
    )
    covariance = np.einsum(
        "bta,btaj,btak->btjk", arm_probabilities, centered_design, centered_design
    )
    information = np.einsum("bt,btjk->bjk", total_events, covariance) + null_projection
    information += 1e-12 * np.eye(centered_design.shape[-1])
    inverse_information = np.linalg.inv(information)
    expected_events = total_events[..., None] * arm_probabilities
    preconditioned_design = centered_design @ inverse_information[:, None]
    leverage = expected_events * (preconditioned_design * centered_design).sum(axis=3)
    third_cumulant = np.einsum(
        "bta,btai,btak,btal->bikl",
        expected_events,
        preconditioned_design,
        centered_design,
        centered_design,
    )
    hessian = (
        np.einsum("bta,btaj,btak->bjk", leverage, centered_design, centered_design)
        - np.einsum("bta,btjk->bjk", leverage, covariance)
        - 2
        * np.einsum(
            "bt,btjk->bjk", total_events, covariance @ inverse_information[:, None] @ covariance
        )
        - np.einsum("bikl,bkim->blm", third_cumulant, third_cumulant)
    )
    gradient = np.einsum("bta,btaj->bj", leverage, centered_design)
    return np.linalg.slogdet(information)[1] / 2, gradient / 2, hessian / 2
