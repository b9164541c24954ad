"""``pool`` and its result class, ``PooledEffect``, for classical common-effect pooling."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from metacurve.errors import DataError
from metacurve.harms.data import HarmsData
from metacurve.harms.data.controlled_trials import (
    select_controlled_arms,
    select_informative_treatments,
)
from metacurve.harms.options import PoolingMeasure, PoolingMethod, TrialSelection
from metacurve.harms.pooling.comparisons import TreatmentComparison, compare_treatments
from metacurve.harms.pooling.estimation import ESTIMATORS, estimate_trial_effects
from metacurve.harms.pooling.notes import build_notes, format_methods
from metacurve.notes import merge_notes
from metacurve.numerics.arrays import Floats
from metacurve.numerics.inference import compute_t_limits
from metacurve.results import Result
from metacurve.validation import resolve_name, validate_options

METHOD_LABELS = frozendict(mantel_haenszel="Mantel–Haenszel", peto="Peto", poisson="Poisson")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PooledEffect(Result):
    """The common effect of each treatment against the control, from :func:`pool`."""

    control: str
    outcome: str | None
    method: PoolingMethod
    measure: PoolingMeasure
    trials: TrialSelection
    _comparisons: tuple[TreatmentComparison, ...]

    @property
    def label(self) -> str:
        """The name of the method and measure, such as "Peto odds ratio"."""
        return f"{METHOD_LABELS[self.method]} {self.measure.replace('_', ' ')}"

    @property
    def title(self) -> str:
        outcome_phrase = f" for {self.outcome}" if self.outcome else ""
        trials_phrase = "all trials" if self.trials == "all" else "trials with known follow-up"
        return f"{self.label}{outcome_phrase} against {self.control}, {trials_phrase}"

    def summary(self) -> pd.DataFrame:
        """Tabulate the pooled effects.

        Returns
        -------
        pandas.DataFrame
            A row per ``treatment``, with ``estimate``, its 95% limits ``low`` and ``high``, and
            the number of ``studies``.
        """
        effect_estimates = [comparison.estimate.value for comparison in self._comparisons]
        variances = [comparison.estimate.variance for comparison in self._comparisons]
        return pd.DataFrame(
            {
                "treatment": [comparison.treatment for comparison in self._comparisons],
                **self._compute_interval_columns(effect_estimates, variances),
                "studies": [len(comparison.studies) for comparison in self._comparisons],
            }
        )

    def by_study(self) -> pd.DataFrame:
        """Tabulate each trial's counts, estimate and weight, as in a forest plot.

        The ratio of a trial with no events is NaN. Except with Peto's method, any other table with
        a zero cell has a continuity correction of half an event per arm. It changes only the limits
        of a risk difference, and never the pooled estimate.

        Returns
        -------
        pandas.DataFrame
            A row per ``treatment`` and ``study``, with ``events``, ``n``, ``control_events``,
            ``control_n``, ``estimate``, ``low``, ``high`` and ``weight``. A treatment's weights
            sum to 1.
        """
        return pd.concat(map(self._tabulate_trials, self._comparisons), ignore_index=True)

    def methods(self) -> str:
        """Describe the estimator as it was applied.

        Returns
        -------
        str
            A paragraph for the methods section of a review.
        """
        return format_methods(
            self._comparisons, self.measure, control=self.control, label=self.label
        )

    def _compute_interval_columns(
        self, effect_estimates: ArrayLike, variances: ArrayLike
    ) -> dict[str, Floats]:
        """Compute the ``estimate`` column and its 95% Wald limits, ``low`` and ``high``.

        For a ratio, ``effect_estimates`` and ``variances`` are on the log scale and the columns are
        exponentiated. A risk difference is clipped to [−1, 1].
        """
        columns = np.column_stack(
            [effect_estimates, compute_t_limits(effect_estimates, np.sqrt(variances))]
        ).T
        # Peto's ratio can overflow for one trial with extremely unbalanced arms.
        with np.errstate(over="ignore"):
            columns = columns.clip(-1, 1) if self.measure == "risk_difference" else np.exp(columns)
        return dict(zip(("estimate", "low", "high"), columns, strict=True))

    def _tabulate_trials(self, comparison: TreatmentComparison) -> pd.DataFrame:
        events, patients = comparison.tables.events.astype(int), comparison.patients.astype(int)
        effect_estimates, variances = estimate_trial_effects(
            comparison.tables, self.method, self.measure
        )
        weights = comparison.estimate.weights
        return pd.DataFrame(
            {
                "treatment": comparison.treatment,
                "study": comparison.studies,
                "events": events[0],
                "n": patients[0],
                "control_events": events[1],
                "control_n": patients[1],
                **self._compute_interval_columns(effect_estimates, variances),
                "weight": weights / weights.sum(),
            }
        )


@validate_options
def pool(
    data: HarmsData,
    *,
    control: str = "control",
    method: PoolingMethod = "mantel_haenszel",
    measure: PoolingMeasure | None = None,
    trials: TrialSelection = "all",
    outcome: str | None = None,
) -> PooledEffect:
    """Pool each treatment's trials against the control by a classical common-effect method.

    Parameters
    ----------
    data : HarmsData
        From :func:`read`.
    control : str
        The treatment that the others are compared with.
    method : {"mantel_haenszel", "peto", "poisson"}
        Mantel–Haenszel, Peto, or Poisson regression with an intercept per trial.
    measure : {"risk_ratio", "odds_ratio", "risk_difference", "rate_ratio"}, optional
        Mantel–Haenszel estimates any of the four, and by default the risk ratio. Peto estimates
        the odds ratio and Poisson the rate ratio. Only a rate ratio adjusts for follow-up.
    trials : {"all", "with_follow_up"}
        ``"with_follow_up"`` selects the trials that the time-to-event models can use. A rate ratio
        always uses that selection.
    outcome : str, optional
        The outcome to analyse, if the data have several.

    Returns
    -------
    PooledEffect

    Raises
    ------
    DataError
        If an option is invalid, no trial is controlled, or a ratio is requested and no arm has an
        event.
    """
    control = resolve_name("control", control, data.treatments)
    measure = _resolve_measure(method, measure)
    if measure == "rate_ratio":
        trials = "with_follow_up"
    arms, data_notes = select_controlled_arms(
        data, control=control, outcome=outcome, require_follow_up=trials == "with_follow_up"
    )
    if measure == "risk_difference":
        treatments, exclusion_note = sorted(set(arms["treatment"]) - {control}), None
    else:
        treatments, exclusion_note = select_informative_treatments(arms, control)
    comparisons = tuple(compare_treatments(arms, treatments, control, method, measure))
    estimator_notes = build_notes(arms, comparisons, method, measure)
    return PooledEffect(
        control=control,
        outcome=data.chosen_outcome(outcome),
        method=method,
        measure=measure,
        trials=trials,
        structured_notes=merge_notes(*data_notes, exclusion_note, *estimator_notes),
        _comparisons=comparisons,
    )


def _resolve_measure(method: PoolingMethod, measure: PoolingMeasure | None) -> PoolingMeasure:
    """Return ``measure``, or the default of ``method`` if it is None.

    Raise ``DataError`` if ``method`` does not support ``measure``.
    """
    supported_measures = list(ESTIMATORS[method])
    if measure is None:
        return supported_measures[0]
    if measure not in supported_measures:
        raise DataError(
            f"With method={method!r}, measure cannot be {measure!r}. "
            f"Choose from {', '.join(map(repr, supported_measures))}.",
            options=("method", "measure"),
        )
    return measure
