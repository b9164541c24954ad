"""Common-effect estimators for the two-by-two tables of T trials. Ratios are on the log scale.

A trial has ``a`` events in ``n1`` treated patients and ``c`` events in ``n0`` controls, whose
person-time is ``t1`` and ``t0``. Its total size is ``n``.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
lazy from statsmodels.stats.contingency_tables import StratifiedTable

from metacurve.harms.options import PoolingMeasure, PoolingMethod
from metacurve.harms.pooling.likelihood import compute_conditional_loglik, compute_trial_information
from metacurve.numerics.arrays import Floats, Ints
from metacurve.numerics.optimize import maximize

MIN_VARIANCE = 1e-15


@dataclass(frozen=True)
class ContingencyTables:
    """The counts of one treatment, in row 0, and of its control, in row 1.

    Attributes
    ----------
    events : ndarray, shape (2, T)
        The number of patients with an event.
    denominators : ndarray, shape (2, T)
        The numbers of patients, or person-time for a rate ratio.
    """

    events: Floats
    denominators: Floats


@dataclass(frozen=True)
class Estimate:
    """A pooled effect.

    Attributes
    ----------
    value, variance : float
        The estimate, on the log scale for a ratio, and its variance.
    weights : ndarray, shape (T,)
        The unnormalized weight of each trial.
    is_corrected : bool
        Whether a continuity correction was applied.
    """

    value: float
    variance: float
    weights: Floats
    is_corrected: bool = False


def estimate_mantel_haenszel_risk_ratio(tables: ContingencyTables) -> Estimate:
    """Estimate the log risk ratio, with the Greenland–Robins variance for sparse tables."""
    (a, c), (n1, n0) = tables.events, tables.denominators
    variance_terms = (n1 * n0 * (a + c) / (n1 + n0) - a * c) / (n1 + n0)
    return _estimate_mantel_haenszel_ratio(tables, variance_terms)


def estimate_mantel_haenszel_rate_ratio(tables: ContingencyTables) -> Estimate:
    """Estimate the log rate ratio from events and person-time."""
    (a, c), (t1, t0) = tables.events, tables.denominators
    return _estimate_mantel_haenszel_ratio(tables, t1 * t0 * (a + c) / (t1 + t0) ** 2)


def estimate_mantel_haenszel_odds_ratio(tables: ContingencyTables) -> Estimate:
    """Estimate the log odds ratio with statsmodels' stratified table."""
    non_events = tables.denominators - tables.events
    strata = StratifiedTable(np.stack([tables.events, non_events], axis=1))
    weights = non_events[0] * tables.events[1] / tables.denominators.sum(axis=0)
    return Estimate(strata.logodds_pooled, strata.logodds_pooled_se**2, weights)


def estimate_mantel_haenszel_risk_difference(tables: ContingencyTables) -> Estimate:
    """Estimate the risk difference, with Sato's variance, valid for sparse and large tables."""
    (a, c), (n1, n0) = tables.events, tables.denominators
    n = n1 + n0
    weights = n1 * n0 / n
    risk_difference = ((a * n0 - c * n1) / n).sum() / weights.sum()
    sato_p_terms = (n1**2 * c - n0**2 * a + n1 * n0 * (n0 - n1) / 2) / n**2
    sato_q_terms = (a * (n0 - c) + c * (n1 - a)) / (2 * n)
    return Estimate(
        risk_difference,
        (risk_difference * sato_p_terms.sum() + sato_q_terms.sum()) / weights.sum() ** 2,
        weights,
    )


def estimate_peto_odds_ratio(tables: ContingencyTables) -> Estimate:
    """Estimate the log odds ratio by Peto's one-step method."""
    score, information = _compute_peto_terms(tables)
    log_odds_ratio, variance = score.sum() / information.sum(), 1 / information.sum()
    return Estimate(float(log_odds_ratio), float(variance), information)


def estimate_poisson_rate_ratio(tables: ContingencyTables) -> Estimate:
    """Fit a Poisson regression with an intercept per trial and an offset of log person-time."""
    treated_events, total_events = tables.events[0], tables.events.sum(axis=0)
    if not tables.events.sum(axis=1).all():
        return Estimate(np.nan, np.nan, total_events)
    offset = np.log(tables.denominators[0] / tables.denominators[1])

    def evaluate_objective(x: Floats, _: Ints) -> tuple[Floats, Floats, Floats]:
        return compute_conditional_loglik(x + offset, treated_events, total_events)

    # statsmodels' optimizers diverge if person-time is very unequal, or report false separation.
    start = np.array([[estimate_mantel_haenszel_rate_ratio(tables).value]])
    log_ratio = maximize(evaluate_objective, start, tolerance=1e-14).x[0, 0]
    weights = compute_trial_information(log_ratio + offset, total_events)
    return Estimate(log_ratio, float(1 / weights.sum()), weights)


type Estimator = Callable[[ContingencyTables], Estimate]

ESTIMATORS: Mapping[PoolingMethod, Mapping[PoolingMeasure, Estimator]] = {
    "mantel_haenszel": {
        "risk_ratio": estimate_mantel_haenszel_risk_ratio,
        "odds_ratio": estimate_mantel_haenszel_odds_ratio,
        "risk_difference": estimate_mantel_haenszel_risk_difference,
        "rate_ratio": estimate_mantel_haenszel_rate_ratio,
    },
    "peto": {"odds_ratio": estimate_peto_odds_ratio},
    "poisson": {"rate_ratio": estimate_poisson_rate_ratio},
}
"""The estimators by method and measure. The first measure of each method is its default."""


def estimate_pooled_effect(
    tables: ContingencyTables, method: PoolingMethod, measure: PoolingMeasure
) -> Estimate:
    """Pool ``tables``, with a continuity correction only if the limits are otherwise not finite.

    The correction distributes half an event per group over the trials in proportion to their size.
    Half an event per trial would dominate rare events.

    Parameters
    ----------
    tables : ContingencyTables
        The two-by-two table of each trial.
    method, measure : str
        The keys of ``ESTIMATORS``.

    Returns
    -------
    Estimate
    """
    estimator = ESTIMATORS[method][measure]
    with np.errstate(divide="ignore", invalid="ignore"):
        estimate = estimator(tables)
    if np.isfinite(estimate.value) and MIN_VARIANCE < estimate.variance < np.inf:
        return estimate
    trial_size_proportions = tables.denominators.sum(axis=0) / tables.denominators.sum()
    corrected_tables = _apply_continuity_correction(tables, trial_size_proportions, measure)
    return replace(estimator(corrected_tables), is_corrected=True)


def estimate_trial_effects(
    tables: ContingencyTables, method: PoolingMethod, measure: PoolingMeasure
) -> tuple[Floats, Floats]:
    """Estimate the effect in each trial, for display only.

    A table with a zero cell has a continuity correction of half an event per arm, except with
    Peto's method. For a risk difference, the correction applies only to the variance.

    Parameters
    ----------
    tables : ContingencyTables
        The two-by-two table of each trial.
    method, measure : str
        The keys of ``ESTIMATORS``.

    Returns
    -------
    effects, variances : ndarray, shape (T,)
        Each trial's effect, on the log scale for a ratio, and its variance. The log ratio of a
        trial with no events is NaN.
    """
    if method == "peto":
        score, information = _compute_peto_terms(tables)
        information = np.where(information > 0, information, np.nan)
        return score / information, 1 / information
    has_zero_cell = tables.events == 0
    if measure != "rate_ratio":
        has_zero_cell |= tables.events == tables.denominators
    increments = has_zero_cell.any(axis=0).astype(float)
    corrected_tables = _apply_continuity_correction(tables, increments, measure)
    events, denominators = corrected_tables.events, corrected_tables.denominators
    if measure == "risk_difference":
        risks = tables.events / tables.denominators
        return risks[0] - risks[1], (events * (denominators - events) / denominators**3).sum(axis=0)
    if measure == "odds_ratio":
        arm_measures, arm_variances = (
            events / (denominators - events),
            1 / events + 1 / (denominators - events),
        )
    else:
        arm_measures, arm_variances = (
            events / denominators,
            1 / events - (measure == "risk_ratio") / denominators,
        )
    has_events = tables.events.sum(axis=0) > 0
    log_ratios = np.where(has_events, np.log(arm_measures[0] / arm_measures[1]), np.nan)
    return log_ratios, arm_variances.sum(axis=0)


def _apply_continuity_correction(
    tables: ContingencyTables, increments: Floats, measure: PoolingMeasure
) -> ContingencyTables:
    """Add ``increments / 2`` events to both arms of each trial.

    As many non-events are added, unless ``measure`` is the rate ratio, whose person-time is
    unchanged.
    """
    denominators = tables.denominators + (0 if measure == "rate_ratio" else increments)
    return ContingencyTables(tables.events + increments / 2, denominators)


def _estimate_mantel_haenszel_ratio(tables: ContingencyTables, variance_terms: Floats) -> Estimate:
    treated_terms, control_terms = (
        tables.events * tables.denominators[::-1] / tables.denominators.sum(axis=0)
    )
    variance = variance_terms.sum() / (treated_terms.sum() * control_terms.sum())
    return Estimate(np.log(treated_terms.sum() / control_terms.sum()), variance, control_terms)


def _compute_peto_terms(tables: ContingencyTables) -> tuple[Floats, Floats]:
    """Compute each trial's observed minus expected treated events and hypergeometric variance."""
    (a, c), (n1, n0) = tables.events, tables.denominators
    total_events, n = a + c, n1 + n0
    variance = n1 * n0 * total_events * (n - total_events) / (n**2 * (n - 1))
    return a - total_events * n1 / n, variance
