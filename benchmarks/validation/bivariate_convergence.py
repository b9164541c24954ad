"""Measure how often the bivariate fit converges, and whether it attains the global maximum.

python -m benchmarks.validation.bivariate_convergence [DATA_SETS]
"""

import sys

import numpy as np
from scipy import special

from metacurve.accuracy.bivariate import fit_batch
from metacurve.accuracy.bivariate.initialization import StartingValues
from metacurve.accuracy.bivariate.optimization import (
    FreeParameterMask,
    get_node_counts,
    refine_optimum,
    run_coarse_optimization,
)
from metacurve.accuracy.bivariate.problems import ProblemBatch
from metacurve.accuracy.bivariate.study_counts import StudyCounts
from metacurve.numerics.inference import compute_log_binomial_coefficient

MAX_STUDY_COUNT = 50
MAX_REFIT_COUNT = 1500
"""The number of data sets that are also fitted with permuted studies, and from random starts."""


def simulate_datasets(dataset_count, seed):
    """Simulate positives and totals of shape (``dataset_count``, ``MAX_STUDY_COUNT``, 1, 2, 1).

    Each data set has a log-uniform number of studies from 3 to ``MAX_STUDY_COUNT``, between-study
    variances from 0 to 3 and a correlation from −1 to 1.
    """
    rng, shape = np.random.default_rng(seed), (dataset_count, 1, 2)
    log_study_counts = rng.uniform(np.log(3), np.log(MAX_STUDY_COUNT + 1), dataset_count)
    is_present = np.arange(MAX_STUDY_COUNT) < np.exp(log_study_counts).astype(int)[:, None]
    variances = rng.uniform(0, 3, shape) * rng.choice([0, 0.1, 1, 1], shape)
    correlation = np.clip(rng.uniform(-1.1, 1.1, (dataset_count, 1)), -1, 1)
    z = rng.standard_normal((dataset_count, MAX_STUDY_COUNT, 2))
    z[..., 1] = correlation * z[..., 0] + np.sqrt(1 - correlation**2) * z[..., 1]
    logits = rng.uniform(0, 4, shape) + np.sqrt(variances) * z
    sample_sizes = np.exp(rng.normal(rng.uniform(2, 5.5, shape), 1, z.shape))
    totals = np.ceil(sample_sizes) * is_present[..., None]
    positives = rng.binomial(totals.astype(int), special.expit(logits * [1, -1]))
    return positives[:, :, None, :, None].astype(float), totals[:, :, None, :, None]


def maximize_from_random_starts(positives, totals, start_count, integration):
    """Return each data set's maximum log-likelihood over ``start_count`` random starting points.

    ``positives`` and ``totals`` have shape (data sets, studies, 1, 2, 1) and must have no
    separation. ``integration`` names the integration method, as in ``fit_batch``.
    """
    successes, totals = positives[:, :, 0, :, 0].copy(), totals[:, :, 0, :, 0]
    successes[..., 1] = totals[..., 1] - successes[..., 1]
    dataset_count, (problem_indices, study_indices) = len(totals), np.nonzero(totals.any(axis=2))
    flat_counts = (
        counts[problem_indices, study_indices].T[None].copy() for counts in (successes, totals)
    )
    problems = ProblemBatch(
        studies=StudyCounts(*flat_counts, np.ones((1, 1, len(study_indices)))),
        problem_indices=problem_indices,
        group_indices=np.zeros_like(study_indices),
        multiplicities=np.ones(len(study_indices)),
        is_swapped=np.zeros((dataset_count, 1), bool),
    )
    free_mask = FreeParameterMask(
        *(np.ones((dataset_count, *shape), bool) for shape in [(2, 1), (1, 2), (1,), (0,)])
    )
    coarse_node_count, *node_counts = get_node_counts(integration)
    rng, max_loglik = np.random.default_rng(0), np.full(dataset_count, -np.inf)
    for _ in range(start_count):
        sd = np.exp(rng.uniform(-3, 1, (dataset_count, 1, 2)))
        correlation = rng.uniform(-1, 1, (dataset_count, 1))
        start = StartingValues(rng.uniform(0, 3, (dataset_count, 2)), sd, correlation)
        coarse_optimum = run_coarse_optimization(problems, free_mask, start, coarse_node_count)
        optimum = refine_optimum(problems, free_mask, coarse_optimum, node_counts)
        max_loglik = np.maximum(max_loglik, np.where(optimum.converged, optimum.value, -np.inf))
    return max_loglik + compute_log_binomial_coefficient(successes, totals).sum(axis=(1, 2))


def measure_convergence(dataset_count, *, integration="quadrature", start_count=4):
    """Fit ``dataset_count`` simulated data sets, and return the convergence metrics by name.

    ``integration`` is passed to ``fit_batch``. At most ``MAX_REFIT_COUNT`` data sets are refitted
    with their studies permuted, and from ``start_count`` random starting points.
    """
    positives, totals = simulate_datasets(dataset_count, seed=2)
    fit = fit_batch(positives, totals, integration=integration)
    permutation_index = (
        slice(MAX_REFIT_COUNT),
        np.random.default_rng(1).permutation(MAX_STUDY_COUNT),
    )
    permuted_fit = fit_batch(
        positives[permutation_index], totals[permutation_index], integration=integration
    )
    is_finite = np.isfinite(fit.logits).all(axis=(1, 2))
    finite_rows = np.flatnonzero(is_finite[:MAX_REFIT_COUNT])
    max_loglik = maximize_from_random_starts(
        positives[finite_rows], totals[finite_rows], start_count, integration
    )
    optimality_gap = max_loglik - fit.loglik[finite_rows]
    estimate = special.expit(fit.logits)
    has_zero_cell = (totals > 0) & ((positives == 0) | (positives == totals))
    is_valid_interval = (fit.low <= estimate) & (estimate <= fit.high) & (fit.low < fit.high)
    return {
        "zero_cell_rate": has_zero_cell.any(axis=(1, 2, 3, 4)).mean(),
        "separation_rate": 1 - is_finite.mean(),
        "convergence_rate": fit.converged.mean(),
        "valid_interval_rate": is_valid_interval.mean(),
        "max_permutation_difference": np.abs(fit.low[:MAX_REFIT_COUNT] - permuted_fit.low).max(),
        "local_maximum_count": (optimality_gap > 0.005).sum(),
        "max_optimality_gap": optimality_gap.max(),
    }


if __name__ == "__main__":
    dataset_count = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    for integration in ("quadrature", "laplace"):
        print(integration)
        for metric_name, value in measure_convergence(
            dataset_count, integration=integration
        ).items():
            print(f"  {metric_name}: {value:.6g}", flush=True)
