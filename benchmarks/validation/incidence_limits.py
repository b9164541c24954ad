"""Compare incidence fits and profile limits with a derivative-free search on a dense grid.

Usage: python -m benchmarks.validation.incidence_limits DISTRIBUTION [REVIEWS]
"""

import itertools
import sys

import numpy as np

from metacurve.harms.copulas import COPULAS
from metacurve.harms.distributions import DISTRIBUTIONS
from metacurve.harms.incidence.estimation import estimate_parameters
from metacurve.harms.incidence.likelihood import Likelihood
from metacurve.harms.incidence.parameters import Model
from metacurve.harms.incidence.profile_intervals import (
    compute_confidence_interval,
    compute_cutoff_increment,
    compute_profile_cutoff,
)
from metacurve.harms.incidence.targets import build_targets
from metacurve.harms.study.experiments import FITTED_COPULAS, SCENARIOS, draw_batch
from metacurve.simulation.runner import create_generators

TARGET_TIMES, NO_COVARIATES, DATASET_INDICES = np.array([12.0]), np.empty((1, 0)), np.zeros(1, int)
TARGET_BOUNDS = (-25.0, 3.5)
INVERSE_GOLDEN_RATIO = (np.sqrt(5) - 1) / 2


def compute_grid_profile(estimates, point_count):
    """Return the maximum log-likelihood and the lower and upper profile limits of log H(12).

    H(12) is the cumulative hazard at time 12 under the model and data of ``estimates``. The shape
    and the dependence each take ``point_count`` grid values. At each grid point, golden-section
    search finds the maximum and bisection finds the limits, within ``TARGET_BOUNDS``.
    """
    model, batch = estimates.model, estimates.batch
    axes = [
        np.linspace(*parameter_bounds, point_count)
        for parameter_bounds in list(zip(*model.bounds, strict=True))[1:]
    ]
    grid = np.array(list(itertools.product(*axes)))
    likelihood, targets = (
        Likelihood(model, batch),
        build_targets(estimates, TARGET_TIMES, NO_COVARIATES),
    )
    events, non_events = batch.events[0], batch.patients[0] - batch.events[0]

    def compute_loglik(log_hazard):
        theta = targets.convert_to_theta(model, np.column_stack([log_hazard, grid])[None])
        risk = likelihood.compute_probabilities(model.unpack_parameters(theta), DATASET_INDICES)[0]
        return events @ np.log(risk) + non_events @ np.log1p(-risk)

    bracket_low, bracket_high = (np.full(len(grid), bound) for bound in TARGET_BOUNDS)
    for _ in range(20):
        step = INVERSE_GOLDEN_RATIO * (bracket_high - bracket_low)
        interior_low, interior_high = bracket_high - step, bracket_low + step
        # Far below the maximum the probabilities underflow, and the two values are equal.
        is_decreasing = compute_loglik(interior_low) > compute_loglik(interior_high) + 1e-9
        is_decreasing |= not events.any()
        bracket_low = np.where(is_decreasing, bracket_low, interior_low)
        bracket_high = np.where(is_decreasing, interior_high, bracket_high)
    maxima, cutoff = compute_loglik(bracket_low), compute_profile_cutoff(estimates)
    theta = np.column_stack([bracket_low, grid])[None]
    increment = compute_cutoff_increment(estimates, theta, DATASET_INDICES, cutoff)[0]
    # The grid can miss the global maximum, and a lower maximum would enlarge the region.
    min_loglik = max(maxima.max(), estimates.value[0]) - cutoff - increment
    limits = []
    for bound in TARGET_BOUNDS:
        inner_bound, outer_bound = bracket_low, np.full(len(grid), bound)
        for _ in range(17):
            midpoint = (inner_bound + outer_bound) / 2
            is_inside = compute_loglik(midpoint) > min_loglik
            inner_bound = np.where(is_inside, midpoint, inner_bound)
            outer_bound = np.where(is_inside, outer_bound, midpoint)
        limits.append(inner_bound[maxima > min_loglik])
    return maxima.max(), limits[0].min(), limits[1].max()


def compute_limits(estimates):
    """Return the profile limits of log H(12) for ``estimates``, clipped to ``TARGET_BOUNDS``."""
    targets = build_targets(estimates, TARGET_TIMES, NO_COVARIATES)
    low, high, _ = compute_confidence_interval(estimates, targets)
    return np.clip([low[0], high[0]], *TARGET_BOUNDS)


def compute_deficits(estimates, point_count):
    """Compare ``estimates`` with a grid search that has ``point_count`` points per axis.

    Return the grid's maximum log-likelihood minus the fit's, then the distances by which the fit's
    lower and upper limits lie inside the grid's interval, as fractions of its width.
    """
    grid_maximum, *grid_limits = compute_grid_profile(estimates, point_count)
    limit_deficits = (compute_limits(estimates) - grid_limits) * [1, -1] / np.ptp(grid_limits)
    return grid_maximum - estimates.value[0], *limit_deficits


def fit_simulated_review(review_index, distribution, copula, *, refine=False, is_adjusted=True):
    """Simulate review ``review_index`` under scenario ``review_index % 21``, and fit it.

    ``distribution`` and ``copula`` are the names of the model's components. ``is_adjusted`` is
    passed to ``Model``, and ``refine`` to ``estimate_parameters``.
    """
    scenario = SCENARIOS[review_index % 21]
    batch = draw_batch(scenario, create_generators(scenario, [review_index], seed=7))
    model = Model(DISTRIBUTIONS[distribution], COPULAS.get(copula), is_adjusted=is_adjusted)
    return estimate_parameters(model, batch, refine=refine)


def main(distribution="exponential", review_count=21):
    print(
        "Median magnitude, minimum and maximum. A negative deficit is below the grid's resolution."
    )
    for copula in FITTED_COPULAS:
        point_count = 201 if distribution == "exponential" or copula == "independence" else 31
        rows = []
        for review_index in range(int(review_count)):
            coarse_estimates, refined_estimates = (
                fit_simulated_review(review_index, distribution, copula, refine=refine)
                for refine in (False, True)
            )
            refined_limits = compute_limits(refined_estimates)
            relative_change = (refined_limits - compute_limits(coarse_estimates)) / np.ptp(
                refined_limits
            )
            rows.append([*compute_deficits(coarse_estimates, point_count), *relative_change])
        row_labels = "deficit of maximum", "deficit of limits / width", "(full - coarse) / width"
        for row_label, errors in zip(
            row_labels, np.split(np.array(rows), [1, 3], axis=1), strict=True
        ):
            statistics = np.median(np.abs(errors)), errors.min(), errors.max()
            print(
                f"{copula:13}{row_label:28}",
                *(f"{statistic:8.4f}" for statistic in statistics),
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
