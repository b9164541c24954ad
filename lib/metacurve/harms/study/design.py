"""The scenarios of the simulation study, and its patient-level generator. Times are in months."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from metacurve.errors import DataError
from metacurve.harms.copulas import resolve_copula
from metacurve.harms.follow_up import FollowUp
from metacurve.harms.follow_up.censoring import ExponentialCensoring, fit_censoring_rate
from metacurve.harms.follow_up.kaplan_meier import (
    compute_kaplan_meier,
    count_at_risk,
    evaluate_survival_before,
)
from metacurve.harms.study.example_data import DROP_OUT_RATE, TRIALS
from metacurve.numerics.arrays import Floats
from metacurve.validation import require_integer

AT_RISK_TIMES = np.array([6.0, 12.0, 18.0])

# The treated arms of the example review whose follow-up can be reconstructed.
_DEFAULT_SIZES, _DEFAULT_MEDIANS, _DEFAULT_CENSORING_RATES = zip(
    *(
        (size, median, round(2 * math.log(2) / sum(trial.censoring_range) + DROP_OUT_RATE, 3))
        for trial in TRIALS
        if trial.follow_up_source not in ("curve only", "no curve")
        for size, median in zip(trial.sizes[1:], trial.medians[1:], strict=True)
    ),
    strict=True,
)


@dataclass(frozen=True, kw_only=True)
class ReviewDesign:
    """The arms of one treatment in a simulated review.

    The times to progression and to censoring are exponential, and the earlier ends follow-up. Each
    sequence is repeated or truncated to the number of trials. The defaults are the treated arms of
    the example review.

    Attributes
    ----------
    trials : int
        The number of trials.
    sizes : tuple of int
        The number of patients in each trial.
    size_range : tuple of int, optional
        If given, each replicate draws its sizes uniformly from this (minimum, maximum) instead.
    medians : tuple of float
        The median time to progression in each trial, in months.
    censoring_rates : tuple of float
        The hazard of censoring in each trial, per month.
    """

    trials: int = len(_DEFAULT_SIZES)
    sizes: tuple[int, ...] = _DEFAULT_SIZES
    size_range: tuple[int, int] | None = None
    medians: tuple[float, ...] = _DEFAULT_MEDIANS
    censoring_rates: tuple[float, ...] = _DEFAULT_CENSORING_RATES

    def __post_init__(self) -> None:
        require_integer("trials", self.trials, minimum=1)
        for field_name in ("sizes", "size_range", "medians", "censoring_rates"):
            if field_name != "size_range" or self.size_range is not None:
                values = tuple(np.array(getattr(self, field_name), dtype=object).ravel())
                _require_positive_numbers(
                    field_name, values, allow_zero=field_name == "censoring_rates"
                )
                object.__setattr__(self, field_name, values)
        for field_name in ("sizes", "size_range"):
            for sample_size in getattr(self, field_name) or ():
                require_integer(field_name, sample_size, minimum=2)
        if self.size_range and self.size_range != (min(self.size_range), max(self.size_range)):
            raise DataError(
                f"size_range must be (minimum, maximum), not {self.size_range!r}.",
                options=("size_range",),
            )

    def rates(self) -> tuple[Floats, Floats]:
        """Compute each trial's hazards of progression and of censoring.

        Returns
        -------
        progression_rates, censoring_rates : numpy.ndarray
            The hazards per month, each of shape (trials,).
        """
        medians, censoring_rates = (
            np.resize(np.array(values, dtype=float), self.trials)
            for values in (self.medians, self.censoring_rates)
        )
        return np.log(2) / medians, censoring_rates


@dataclass(frozen=True, kw_only=True)
class Scenario(ReviewDesign):
    """A :class:`ReviewDesign` with the true distribution of the time to its adverse event.

    Attributes
    ----------
    hazard : float
        The constant hazard of the event, per month.
    copula : {"independence", "clayton", "gumbel", "frank"}
        The family of the dependence between the time to the event and the length of follow-up.
    kendall_tau : float
        The strength of that dependence.
    """

    hazard: float = 0.01
    copula: str = "independence"
    kendall_tau: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_positive_numbers("hazard", (self.hazard,), allow_zero=False)
        resolve_copula(self.copula, self.kendall_tau)


class Review:
    """The patients of one simulated review, and the Kaplan–Meier curves that its trials report.

    Parameters
    ----------
    design : ReviewDesign
        The trials to simulate.
    rng : numpy.random.Generator
        The random number generator.

    Attributes
    ----------
    sizes : ndarray of int, shape (trials,)
        The number of patients in each trial.
    """

    def __init__(self, design: ReviewDesign, rng: np.random.Generator) -> None:
        self.sizes = np.resize(design.sizes, design.trials)
        if design.size_range:
            self.sizes = rng.integers(*design.size_range, design.trials, endpoint=True)
        progression_rates, censoring_rates = design.rates()
        total_rate = np.repeat(progression_rates + censoring_rates, self.sizes)
        self._follow_up_times = rng.exponential(1 / total_rate)
        self._follow_up_cdf = -np.expm1(-total_rate * self._follow_up_times)
        progression_rate = np.repeat(progression_rates, self.sizes)
        has_progressed = rng.random(total_rate.size) * total_rate < progression_rate

        is_patient = np.arange(self.sizes.max()) < self.sizes[:, None]
        time, event = np.zeros(is_patient.shape), np.zeros(is_patient.shape, dtype=bool)
        time[is_patient], event[is_patient] = self._follow_up_times, has_progressed
        self._curve_times, self._survival = compute_kaplan_meier(time, event)

    def estimate_censoring_rates(self, times: Floats) -> Floats:
        """Fit each trial's censoring rate to its numbers at risk at ``times``.

        Parameters
        ----------
        times : ndarray, shape (times,) or (trials, times)
            The times of the numbers at risk, in months.

        Returns
        -------
        ndarray, shape (trials,)
        """
        proportion_at_risk = count_at_risk(self._curve_times, times) / self.sizes[:, None]
        survival = evaluate_survival_before(self._curve_times, self._survival, times)
        return fit_censoring_rate(times, survival, proportion_at_risk)

    def follow_ups(self) -> list[FollowUp]:
        """Reconstruct each trial's follow-up from its curve and numbers at risk.

        The numbers at risk are those at ``AT_RISK_TIMES``.

        Returns
        -------
        list of FollowUp
        """
        rates = self.estimate_censoring_rates(AT_RISK_TIMES)
        return [
            FollowUp.from_curve(times, survival, ExponentialCensoring(rate))
            for times, survival, rate in zip(self._curve_times, self._survival, rates, strict=True)
        ]

    def events(self, scenario: Scenario, rng: np.random.Generator) -> Floats:
        """Draw each trial's number of patients whose adverse event precedes the end of follow-up.

        Parameters
        ----------
        scenario : Scenario
            The hazard of the event and its dependence on follow-up.
        rng : numpy.random.Generator
            The random number generator.

        Returns
        -------
        ndarray, shape (trials,)
        """
        probability = -np.expm1(-scenario.hazard * self._follow_up_times)
        if copula := resolve_copula(scenario.copula, scenario.kendall_tau):
            u, v = (np.clip(cdf, 1e-15, 1 - 1e-15) for cdf in (probability, self._follow_up_cdf))
            probability = copula.compute_conditional_cdf(
                u, v, copula.compute_parameter(scenario.kendall_tau)
            )
        has_event = rng.random(probability.size) < probability
        return np.add.reduceat(has_event, self.sizes.cumsum() - self.sizes, dtype=float)


def _require_positive_numbers(
    option: str, field_values: tuple[object, ...], *, allow_zero: bool
) -> None:
    numbers = [float(value) if isinstance(value, Real) else math.nan for value in field_values]
    if not numbers or not all(
        0 < number < math.inf or (allow_zero and number == 0) for number in numbers
    ):
        range_phrase = "of 0 or more" if allow_zero else "above 0"
        raise DataError(
            f"{option} takes numbers {range_phrase}, not {', '.join(map(repr, field_values))}.",
            options=(option,),
        )
