"""Maximum likelihood estimation of the distributional model, with quadrature refinement."""

from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np

from metacurve.accuracy.distributional.cells import Cells
from metacurve.accuracy.distributional.families import Family
from metacurve.accuracy.distributional.initialization import StartingValues
from metacurve.accuracy.distributional.likelihood import (
    CHOLESKY,
    COEFFICIENTS,
    LOG_SLOPE,
    Likelihood,
)
from metacurve.numerics.arrays import Bools, Floats, Ints
from metacurve.numerics.batching import CACHE_CHUNK_SIZE, iterate_chunks
from metacurve.numerics.optimize import Optimum, maximize
from metacurve.numerics.quadrature import refine_quadrature

NODE_COUNTS = (5, 7, 11, 21, 41, 81, 161)
QUADRATURE_TOLERANCE = 2e-4
"""The change in log-likelihood per study below which quadrature refinement stops."""
CONVERGENCE_TOLERANCE = 1e-5
MAX_COARSE_TOLERANCE = 0.02
"""The maximum predicted increase in log-likelihood at which the first rule's iterations stop."""
MAX_GRID_SIZE = 2**22
"""The limit on a block's cell count times the node count of a two-dimensional rule."""
CELLS_PER_BLOCK = 512
"""The approximate number of cells per block.

The mode searches of a block's studies terminate together, so this value affects the trailing
digits of the estimates.
"""
LOG_SLOPE_BOUND = 8.0
CHOLESKY_BOUND = 50.0
MAX_LOG_SLOPE_VARIANCE = 25.0


@dataclass(frozen=True)
class Estimates:
    """The maximum likelihood estimates of B fits, each with Q parameters.

    Attributes
    ----------
    x : ndarray, shape (B, Q)
        The parameter estimates.
    covariance : ndarray, shape (B, Q, Q)
        The sampling covariance of ``x``.
    loglik, converged, deviance : ndarray, shape (B,)
        Each fit's maximized log-likelihood, convergence flag and conditional deviance.
    node_count : ndarray of int, shape (B,)
        The number of nodes per dimension of the final quadrature rule.
    scores : ndarray, shape (B, studies, Q)
        The gradient of each study's weighted log-likelihood with respect to ``x``.
    """

    x: Floats
    covariance: Floats
    loglik: Floats
    converged: Bools
    node_count: Ints
    deviance: Floats
    scores: Floats

    @property
    def is_scale_identified(self) -> Bools:
        """Whether the data identify each disease group's scale, shape (B, 2).

        The log slope must be within ±``LOG_SLOPE_BOUND``, with a variance below
        ``MAX_LOG_SLOPE_VARIANCE``.
        """
        variances = np.einsum("bpp->bp", self.covariance)[:, LOG_SLOPE]
        is_at_bound = np.abs(self.x[:, LOG_SLOPE]) >= LOG_SLOPE_BOUND
        return ~is_at_bound & (variances < MAX_LOG_SLOPE_VARIANCE)


def estimate_parameters(
    cells: Cells,
    covariates: Floats,
    family: Family,
    starting_values: StartingValues,
    study_weights: Floats,
) -> Estimates:
    """Maximize the marginal likelihood under successively finer quadrature rules.

    Parameters
    ----------
    cells : Cells
        The multinomial cells of all studies.
    covariates : ndarray, shape (samples, coefficients)
        The covariate values of each sample.
    family : Family
        The distribution of the standardized score.
    starting_values : StartingValues
        The initial parameters and study locations.
    study_weights : ndarray, shape (B, studies)
        The frequency weight of each study in each of B fits.

    Returns
    -------
    Estimates
        A fit has converged only if the optima under its last two rules agree.
    """
    blocks = [
        Likelihood(
            block, covariates[sample_slice], family, study_weights, starting_values.study_locations
        )
        for block, sample_slice in cells.iterate_blocks(CELLS_PER_BLOCK)
    ]
    max_cell_count = max(len(block.cells.counts) for block in blocks)
    tolerance = QUADRATURE_TOLERANCE * study_weights.sum(axis=1)

    def maximize_with_rule(
        previous_optimum: Optimum, batch_indices: Ints, node_count: int
    ) -> Optimum:
        optimum = _maximize_likelihood(
            blocks, previous_optimum.x, batch_indices, node_count, max_cell_count
        )
        step = (optimum.x - previous_optimum.x)[..., None]
        discrepancy = np.abs(optimum.value - previous_optimum.value)
        discrepancy += np.abs(step.mT @ optimum.hessian @ step)[:, 0, 0]
        converged = optimum.converged & (discrepancy < tolerance[batch_indices])
        x = optimum.extrapolate_x()
        value = optimum.value + np.vecdot(optimum.gradient, x - optimum.x) / 2
        return replace(optimum, x=x, value=value, converged=converged)

    x = np.zeros((len(study_weights), COEFFICIENTS.start + covariates.shape[1]))
    x[:, : len(starting_values.x)] = starting_values.x
    optimum, node_count = refine_quadrature(
        _create_initial_optimum(x), _list_node_counts(max_cell_count), maximize_with_rule
    )
    return Estimates(
        x=optimum.x,
        covariance=optimum.compute_covariance(),
        loglik=optimum.value,
        converged=optimum.converged,
        node_count=node_count,
        deviance=np.sum([block.compute_deviance(optimum.x) for block in blocks], axis=0),
        scores=np.concatenate([block.scores for block in blocks], axis=1),
    )


def _create_initial_optimum(x: Floats) -> Optimum:
    """Create an ``Optimum`` at ``x`` with an infinite value, to force at least one refinement."""
    return Optimum(
        x=x,
        value=np.full(len(x), np.inf),
        gradient=np.zeros(x.shape),
        hessian=np.zeros((*x.shape, x.shape[1])),
        free=np.ones(x.shape, dtype=bool),
        converged=np.zeros(len(x), dtype=bool),
    )


def _list_node_counts(cell_count: int) -> list[int]:
    """List the ``NODE_COUNTS`` to use for a block of ``cell_count`` cells.

    The first two are always included, and each later one only if its approximate grid size is
    within ``MAX_GRID_SIZE``.
    """
    finer_node_counts = [
        node_count
        for previous_node_count, node_count in pairwise(NODE_COUNTS[1:])
        if cell_count * (2 * previous_node_count) ** 2 <= MAX_GRID_SIZE
    ]
    return [*NODE_COUNTS[:2], *finer_node_counts]


def _maximize_likelihood(
    blocks: list[Likelihood],
    initial_x: Floats,
    batch_indices: Ints,
    node_count: int,
    max_cell_count: int,
) -> Optimum:
    """Maximize the summed log-likelihood of ``blocks`` with ``node_count`` nodes per dimension.

    ``batch_indices`` selects the fits, and ``initial_x`` has one row for each. ``max_cell_count``,
    the cell count of the largest block, determines the number of fits per chunk.
    """
    # Only the non-diseased group, with about half of the cells, is evaluated at every node.
    item_size = max_cell_count * node_count**2 // 2

    def evaluate_objective(x: Floats, active_indices: Ints) -> tuple[Floats, Floats, Floats]:
        derivative_sums = np.zeros(len(x)), np.zeros(x.shape), np.zeros((*x.shape, x.shape[1]))
        for chunk, block in product(iterate_chunks(len(x), item_size, CACHE_CHUNK_SIZE), blocks):
            block_derivatives = block(x[chunk], batch_indices[active_indices[chunk]], node_count)
            for running_sum, block_derivative in zip(
                derivative_sums, block_derivatives, strict=True
            ):
                running_sum[chunk] += block_derivative
        return derivative_sums

    absolute_bounds = np.full(initial_x.shape[1], np.inf)
    absolute_bounds[LOG_SLOPE], absolute_bounds[CHOLESKY] = LOG_SLOPE_BOUND, CHOLESKY_BOUND
    study_count = sum(block.study_weights.shape[1] for block in blocks)
    # The first rule is never the last, so its final Newton step needs no verification.
    coarse_tolerance = min(2 * QUADRATURE_TOLERANCE * study_count, MAX_COARSE_TOLERANCE)
    return maximize(
        evaluate_objective,
        initial_x,
        lower=-absolute_bounds,
        upper=absolute_bounds,
        tolerance=coarse_tolerance if node_count == NODE_COUNTS[0] else CONVERGENCE_TOLERANCE,
        noise=QUADRATURE_TOLERANCE * study_count,
        max_iterations=40,
        progress_label="Distributional fit",
    )
