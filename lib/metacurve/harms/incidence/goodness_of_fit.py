"""Pearson's test that the arms of a treatment have a common cumulative incidence."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from metacurve.errors import DataError
from metacurve.harms.binomial import compute_pearson_terms
from metacurve.harms.incidence.data import Batch
from metacurve.harms.incidence.estimation import Estimates
from metacurve.harms.incidence.group import Group
from metacurve.harms.incidence.likelihood import Likelihood
from metacurve.harms.incidence.notes import describe_constant_outcome
from metacurve.harms.incidence.optimization import maximize_likelihood
from metacurve.notes import Note, Severity
from metacurve.numerics.arrays import Floats
from metacurve.numerics.batching import CACHE_CHUNK_SIZE, iterate_chunks
from metacurve.numerics.differences import get_stencil
from metacurve.numerics.progress import track_progress
from metacurve.results import Result
from metacurve.validation import require_integer

_MIN_EXPECTED_COUNT = 5
"""The χ² approximation needs this many expected events and non-events in every arm."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class GoodnessOfFit(Result):
    """Pearson's goodness-of-fit test of an incidence fit.

    Attributes
    ----------
    p_value : float
        NaN if the fit cannot be tested.
    """

    treatment: str
    statistic: float
    df: int
    p_value: float
    method: Literal["chi-squared", "bootstrap", "none"]

    @property
    def title(self) -> str:
        return f"Goodness of fit under {self.treatment}"

    def summary(self) -> pd.DataFrame:
        """Tabulate the test.

        Returns
        -------
        pandas.DataFrame
            One row, with the columns ``statistic``, ``df``, ``p_value`` and ``method``.
        """
        column_names = "statistic", "df", "p_value", "method"
        return pd.DataFrame(
            [{column_name: getattr(self, column_name) for column_name in column_names}]
        )


def run_pearson_test(
    group: Group, estimates: Estimates, replicates: int, seed: int
) -> GoodnessOfFit:
    """Run Pearson's goodness-of-fit test of ``estimates`` on the arms of ``group``.

    If an expected count is under ``_MIN_EXPECTED_COUNT``, the p-value comes from ``replicates``
    parametric bootstrap samples, drawn with ``seed``. Otherwise it comes from the χ² distribution.
    """
    require_integer("replicates", replicates, minimum=19)
    require_integer("seed", seed, minimum=0)
    if estimates.model.random_effects:
        raise DataError(
            "This tests whether the arms have a common curve, which random effects do not assume. "
            "Test the fit without random_effects=.",
            options=("random_effects",),
        )
    batch, fitted_risk = group.batch, estimates.compute_fitted_probabilities()
    statistic = float(_compute_pearson_statistic(batch, fitted_risk)[0])
    df = max(group.arm_count - estimates.model.parameter_count, 0)
    result = GoodnessOfFit(
        treatment=group.treatment, statistic=statistic, df=df, p_value=np.nan, method="none"
    )
    if df == 0 or group.has_constant_outcome:
        reason = describe_constant_outcome(group) if df else "no more arms than parameters"
        note = Note("fit_not_testable", Severity.INFO, f"With {reason}, the fit cannot be tested.")
        return replace(result, structured_notes=(note,))
    if (batch.patients * np.minimum(fitted_risk, 1 - fitted_risk)).min() >= _MIN_EXPECTED_COUNT:
        return replace(result, p_value=float(special.chdtrc(df, statistic)), method="chi-squared")

    rng = np.random.default_rng(seed)
    elements_per_replicate = group.arm_count * len(get_stencil(estimates.model.parameter_count))
    chunks = list(iterate_chunks(replicates, elements_per_replicate, CACHE_CHUNK_SIZE))
    simulated_statistics = np.concatenate(
        [
            _simulate_statistics(estimates, fitted_risk, chunk.stop - chunk.start, rng)
            for chunk in track_progress(chunks, "Bootstrap", unit="batch")
        ]
    )
    note = Note(
        "bootstrap_p_value",
        Severity.INFO,
        f"Some expected counts are under {_MIN_EXPECTED_COUNT}, so the p-value comes from a "
        f"parametric bootstrap of {len(simulated_statistics)} simulated data sets that had "
        "events, not from the χ² distribution.",
    )
    # Small counts make ties common, and a tie counts as at least as extreme.
    p_value = (1 + (simulated_statistics >= statistic * (1 - 1e-4)).sum()) / (
        1 + len(simulated_statistics)
    )
    return replace(result, p_value=float(p_value), method="bootstrap", structured_notes=(note,))


def _simulate_statistics(
    estimates: Estimates, fitted_risk: Floats, replicate_count: int, rng: np.random.Generator
) -> Floats:
    """Simulate ``replicate_count`` data sets from the arm probabilities ``fitted_risk`` (1, arms).

    Refit the model of ``estimates`` to each data set that has at least one event, and return
    Pearson's statistic for each refit. The thresholds of the censored arms apply to their
    simulated counts.
    """
    batch, model = estimates.batch, estimates.model
    simulated_events = rng.binomial(
        batch.patients.astype(int), fitted_risk, (replicate_count, fitted_risk.size)
    )
    is_censored = simulated_events <= batch.max_events
    events = np.where(is_censored, 0.0, simulated_events)
    max_events = np.where(is_censored, batch.max_events, np.nan)[events.any(axis=1)]
    events = events[events.any(axis=1)]
    if not len(events):
        return np.empty(0)
    simulated_batch = replace(batch.replace_counts(events, batch.patients), max_events=max_events)
    likelihood = Likelihood(model, simulated_batch)
    dataset_indices, starts = np.arange(len(events)), estimates.theta.repeat(len(events), axis=0)
    min_tolerance = 1e-3 if model.parameter_count > 1 else 0.0
    theta = maximize_likelihood(likelihood, starts, dataset_indices, min_tolerance=min_tolerance).x
    parameters = model.unpack_parameters(theta[:, None])
    refitted_risk = likelihood.compute_probabilities(parameters, dataset_indices)[..., 0]
    return _compute_pearson_statistic(simulated_batch, refitted_risk)


def _compute_pearson_statistic(batch: Batch, fitted_risk: Floats) -> Floats:
    p = np.maximum(fitted_risk, 1e-200)
    return compute_pearson_terms(p, 1 - p, batch.events, batch.max_events, batch.patients).sum(1)
