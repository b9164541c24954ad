"""Censoring distributions, with survival function G(t), and their estimation from trial reports."""

import math
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from metacurve.numerics.arrays import Floats

# Survival at an observed median is at least 0.5. The margin is for sampling and digitization error.
MIN_SURVIVAL_AT_OBSERVED_MEDIAN = 0.4
# Candidate values of rate × last time. At the largest, no patient is at risk at any reported time.
_SCALED_RATE_GRID = np.concatenate([[0.0], np.geomspace(0.02, 200, 28)])
_NEWTON_STEP_COUNT = 7
_SEGMENTS_PER_INTERVAL = 4


class Censoring(Protocol):
    """A continuous distribution of the time to censoring."""

    @property
    def rate(self) -> float:
        """The rate of an exponential distribution fitted to the same reported data."""

    @property
    def breakpoints(self) -> tuple[float, ...]:
        """The times at which the density is discontinuous."""

    def compute_survival(self, time: ArrayLike) -> Floats:
        """Compute G(t), the probability of being uncensored, at each element of ``time``."""

    def compute_density(self, time: ArrayLike) -> Floats:
        """Compute the censoring density, −dG/dt, at each element of ``time``."""

    def integrate_survival(self, time: ArrayLike) -> Floats:
        """Integrate the survival function G from 0 to each element of ``time``."""


@dataclass(frozen=True)
class ExponentialCensoring:
    """Censoring with the constant hazard ``rate``. A ``rate`` of 0 means no censoring."""

    rate: float = 0.0

    @property
    def breakpoints(self) -> tuple[float, ...]:
        return ()

    def compute_survival(self, time: ArrayLike) -> Floats:
        return np.exp(-self.rate * np.asarray(time, dtype=float))

    def compute_density(self, time: ArrayLike) -> Floats:
        return self.rate * self.compute_survival(time)

    def integrate_survival(self, time: ArrayLike) -> Floats:
        time = np.asarray(time, dtype=float)
        return -np.expm1(-self.rate * time) / self.rate if self.rate > 0 else time


@dataclass(frozen=True)
class LinearCensoring:
    """Censoring with a piecewise linear survival function G.

    G is 1 at time 0, equals ``levels`` at ``breakpoints``, and is constant after the last
    breakpoint. ``rate`` is a summary exponential rate, and does not affect G.
    """

    breakpoints: tuple[float, ...]
    levels: tuple[float, ...]
    rate: float

    @classmethod
    def from_uniform(cls, min_time: float, max_time: float) -> Self:
        """Create a censoring distribution that is uniform between ``min_time`` and ``max_time``.

        This is administrative censoring at one closing date, after uniform accrual.
        """
        return cls((min_time, max_time), (1.0, 0.0), 2 * math.log(2) / (min_time + max_time))

    def compute_survival(self, time: ArrayLike) -> Floats:
        time = np.asarray(time, dtype=float)
        return np.interp(time, (0.0, *self.breakpoints), (1.0, *self.levels))

    def compute_density(self, time: ArrayLike) -> Floats:
        segment_densities = -np.diff(self.levels, prepend=1.0) / np.diff(
            self.breakpoints, prepend=0.0
        )
        segment_index = np.searchsorted(self.breakpoints, np.asarray(time, dtype=float))
        return np.append(segment_densities, 0.0)[segment_index]

    def integrate_survival(self, time: ArrayLike) -> Floats:
        time = np.asarray(time, dtype=float)
        segment_starts, levels = np.append(0.0, self.breakpoints), np.append(1.0, self.levels)
        segment_areas = np.diff(segment_starts) * (levels[:-1] + levels[1:]) / 2
        segment_index = np.searchsorted(self.breakpoints, time)
        partial_width = time - segment_starts[segment_index]
        partial_area = partial_width * (levels[segment_index] + self.compute_survival(time)) / 2
        return np.append(0.0, np.cumsum(segment_areas))[segment_index] + partial_area


def build_reverse_median_censoring(median: float, end: float) -> Censoring:
    """Build a censoring distribution from a reverse Kaplan–Meier ``median``.

    ``end`` is the last time of the efficacy curves. The distribution is uniform and centered on
    ``median``, as under uniform accrual and one closing date. If ``median <= end / 2``, which is
    incompatible with that model, it is exponential instead.
    """
    if 2 * median <= end:
        return ExponentialCensoring(math.log(2) / median)
    # If median > end, the width is not identified, but it has a negligible effect on G before end.
    half_width = max(end - median, 0.01 * median)
    return LinearCensoring.from_uniform(median - half_width, median + half_width)


def interpolate_censoring(
    times: Floats, survival: Floats, proportion_at_risk: Floats, *, end: float, rate: float
) -> LinearCensoring:
    """Build a piecewise linear G through ``proportion_at_risk / survival`` at ``times``.

    G is constrained to be non-increasing. From the last positive proportion to the time ``end``, it
    is extrapolated with the same slope, or decreases to 0 if a later proportion is 0 while
    ``survival`` is not. ``rate`` is stored as the summary rate.
    """
    is_positive = (times > 0) & (proportion_at_risk > 0)
    breakpoints = np.append(0.0, times[is_positive])
    uncensored_proportions = proportion_at_risk[is_positive]
    uncensored_proportions = uncensored_proportions / np.maximum(
        survival[is_positive], uncensored_proportions
    )
    levels = np.minimum.accumulate(np.append(1.0, uncensored_proportions))
    if end > breakpoints[-1]:
        final_level = 0.0
        if is_positive.any() and (proportion_at_risk[-1] > 0 or survival[-1] == 0):
            slope = (levels[-1] - levels[-2]) / (breakpoints[-1] - breakpoints[-2])
            final_level = max(levels[-1] + slope * (end - breakpoints[-1]), 0.0)
        breakpoints, levels = np.append(breakpoints, end), np.append(levels, final_level)
    return LinearCensoring(tuple(breakpoints[1:].tolist()), tuple(levels[1:].tolist()), rate)


def smooth_censoring(censoring: LinearCensoring) -> LinearCensoring:
    """Approximate the monotone cubic through the vertices of ``censoring`` by shorter segments.

    Straight lines cut the corner where administrative censoring starts, and so understate G. The
    interior slopes are those of ``scipy.interpolate.PchipInterpolator``, whose import takes longer
    than reading a review. The slope at each end is that of its segment.
    """
    times, levels = np.append(0.0, censoring.breakpoints), np.append(1.0, censoring.levels)
    widths, changes = np.diff(times), np.diff(levels)
    secants = changes / widths
    left_weights = (widths[:-1] + 2 * widths[1:]) / (3 * (widths[:-1] + widths[1:]))
    with np.errstate(divide="ignore"):
        # This weighted harmonic mean is 0 beside a flat segment.
        slopes = -1 / (left_weights / abs(secants[:-1]) + (1 - left_weights) / abs(secants[1:]))
    slopes = np.concatenate([secants[:1], slopes, secants[-1:]])
    fractions = np.arange(1, _SEGMENTS_PER_INTERVAL + 1)[:, None] / _SEGMENTS_PER_INTERVAL
    cubic_terms = (slopes[:-1] - secants) * (1 - fractions) - (slopes[1:] - secants) * fractions
    fine_levels = levels[1:] - (1 - fractions) * (changes - fractions * widths * cubic_terms)
    fine_levels = np.minimum.accumulate(fine_levels.T.ravel().clip(0, 1))
    fine_times = (times[1:] - (1 - fractions) * widths).T.ravel()
    return LinearCensoring(tuple(fine_times.tolist()), tuple(fine_levels.tolist()), censoring.rate)


def fit_censoring_rate(
    times: ArrayLike, survival: ArrayLike, proportion_at_risk: ArrayLike
) -> Floats:
    """Fit a constant censoring rate to the proportions at risk by least squares.

    Parameters
    ----------
    times, survival, proportion_at_risk : array_like, broadcast to (..., times)
        ``survival`` is S(t) just before each time. Set it to 0 to exclude that time.

    Returns
    -------
    ndarray, shape (...)
        The rate ≥ 0 that minimizes Σ (proportion at risk − S(t)·exp(−rate·t))², or 0 if no time
        is informative.
    """
    scaled_times, survival_values, observed_proportions = np.broadcast_arrays(
        *map(np.asarray, (times, survival, proportion_at_risk))
    )
    time_scale = np.where(survival_values > 0, scaled_times, 0.0).max(-1, keepdims=True)
    time_scale = np.where(time_scale > 0, time_scale, 1.0)
    scaled_times = scaled_times / time_scale

    # The sum of squares can have two local minima, so a grid search brackets the global one.
    grid_proportions = survival_values[..., None, :] * np.exp(
        -_SCALED_RATE_GRID[:, None] * scaled_times[..., None, :]
    )
    best_index = ((grid_proportions - observed_proportions[..., None, :]) ** 2).sum(-1).argmin(-1)
    rate = _SCALED_RATE_GRID[best_index]
    lower_bound = _SCALED_RATE_GRID[np.maximum(best_index - 1, 0)]
    upper_bound = _SCALED_RATE_GRID[np.minimum(best_index + 1, _SCALED_RATE_GRID.size - 1)]
    for _ in range(_NEWTON_STEP_COUNT):
        fitted_proportions = survival_values * np.exp(-rate[..., None] * scaled_times)
        negative_gradient = (
            scaled_times * fitted_proportions * (fitted_proportions - observed_proportions)
        ).sum(-1)
        curvature = (
            scaled_times**2 * fitted_proportions * (2 * fitted_proportions - observed_proportions)
        ).sum(-1)
        rate = np.clip(
            rate + negative_gradient / np.maximum(curvature, 1e-200), lower_bound, upper_bound
        )
    return rate / time_scale[..., 0]
