"""A batch of independent problems as one flat list of studies, and its log-likelihoods.

The parameters of a problem are the coefficients of sensitivity, those of specificity, their two
study-by-test SDs if the model is nested, and then the Cholesky entries L11, L21 and L22 of each
covariance group.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from metacurve.accuracy.bivariate.laplace import compute_laplace_loglik
from metacurve.accuracy.bivariate.likelihood import (
    Derivatives,
    compute_quadrature_loglik,
)
from metacurve.accuracy.bivariate.study_counts import StudyCounts
from metacurve.numerics.arrays import Bools, Floats, Ints
from metacurve.numerics.batching import CACHE_CHUNK_SIZE, iterate_chunks
from metacurve.numerics.optimize import Objective

LAPLACE_NODE_COUNT = 1
"""Laplace's approximation is adaptive quadrature with one node."""


@dataclass(frozen=True)
class ProblemBatch:
    """P problems with G covariance groups each, and U studies in total.

    Attributes
    ----------
    studies : StudyCounts
        The counts and the design matrix of U studies.
    problem_indices, group_indices : ndarray of int, shape (U,)
        The problem and the covariance group of each study.
    multiplicities : ndarray, shape (U,)
        The frequency weight of each study, which is 1 except in a bootstrap resample.
    is_swapped : ndarray of bool, shape (P, G)
        Whether specificity is the first outcome of ``studies`` and of the Cholesky factor.
    """

    studies: StudyCounts
    problem_indices: Ints
    group_indices: Ints
    multiplicities: Floats
    is_swapped: Bools

    @cached_property
    def flat_group_indices(self) -> Ints:
        """Each study's index in a flattened (P, G) array."""
        return self.problem_indices * self.is_swapped.shape[1] + self.group_indices

    def sum_by_group(self, values: Floats) -> Floats:
        """Sum (R, U) ``values`` over the studies of each covariance group, to shape (R, P × G)."""
        group_indices, group_count = self.flat_group_indices, self.is_swapped.size
        return np.array(
            [np.bincount(group_indices, row, group_count) for row in values * self.multiplicities]
        )

    def reorder_outcomes(self, is_swapped: Bools) -> ProblemBatch:
        """Return the same problems, with specificity as the first outcome where ``is_swapped``."""
        if (is_swapped == self.is_swapped).all():
            return self
        needs_swap = (is_swapped != self.is_swapped).ravel()[self.flat_group_indices]
        successes, totals = (
            np.where(needs_swap, counts[:, ::-1], counts)
            for counts in (self.studies.successes, self.studies.totals)
        )
        studies = StudyCounts(successes, totals, self.studies.design)
        return replace(self, studies=studies, is_swapped=is_swapped)

    def select_problems(self, selected_problem_indices: Ints) -> ProblemBatch:
        """Select the problems at the strictly increasing ``selected_problem_indices``."""
        if len(selected_problem_indices) == len(self.is_swapped):
            return self
        index_map = np.full(len(self.is_swapped), -1)
        index_map[selected_problem_indices] = np.arange(len(selected_problem_indices))
        problem_indices = index_map[self.problem_indices]
        study_indices = np.flatnonzero(problem_indices >= 0)
        return replace(
            self,
            studies=self.studies.select_studies(study_indices),
            problem_indices=problem_indices[study_indices],
            group_indices=self.group_indices[study_indices],
            multiplicities=self.multiplicities[study_indices],
            is_swapped=self.is_swapped[selected_problem_indices],
        )

    def tile_problems(self, repeat_count: int) -> ProblemBatch:
        """Concatenate ``repeat_count`` copies of the batch."""
        study_indices = np.tile(np.arange(len(self.problem_indices)), repeat_count)
        problem_offsets = len(self.is_swapped) * np.arange(repeat_count)[:, None]
        return replace(
            self,
            studies=self.studies.select_studies(study_indices),
            problem_indices=(self.problem_indices + problem_offsets).ravel(),
            group_indices=self.group_indices[study_indices],
            multiplicities=self.multiplicities[study_indices],
            is_swapped=np.tile(self.is_swapped, (repeat_count, 1)),
        )

    @cached_property
    def initial_test_sd(self) -> Floats:
        """The initial study-by-test SDs, shape (P, 2) in a nested model and otherwise (P, 0)."""
        return np.empty((len(self.is_swapped), 0))

    def compute_adjusted_logits(self) -> tuple[Floats, Floats]:
        """Return the logits whose moments give the starting values, and their precisions.

        They broadcast to (strata or arms, 2, U).
        """
        return self.studies.empirical_logits

    def compute_initial_coefficients(self, means: Floats, is_free: Bools) -> Floats:
        """Create initial coefficients with the (P, 2) ``means`` as intercepts, and slopes of 0.

        The result has shape (P, 2, T), like ``is_free``, the mask of the coefficients to estimate.
        """
        coefficients = np.zeros(is_free.shape)
        coefficients[..., 0] = means
        return coefficients

    def create_objective(self, node_count: int) -> Objective:
        """Create the log-likelihood objective, with ``node_count`` nodes per dimension."""
        return lambda x, problem_indices: self.select_problems(problem_indices).compute_loglik(
            x, node_count
        )

    def compute_loglik(self, x: Floats, node_count: int) -> Derivatives:
        """Compute the log-likelihoods (P,), gradients (P, Q) and Hessians (P, Q, Q) at ``x``.

        ``node_count`` is the number of quadrature nodes per dimension, or ``LAPLACE_NODE_COUNT``
        for Laplace's approximation.
        """
        gradient_indices, hessian_indices = self._scatter_indices
        loglik, gradient, hessian = self._compute_study_terms(x, node_count)
        return (
            _scatter_add(self.problem_indices, loglik * self.multiplicities, x.shape[:1]),
            _scatter_add(gradient_indices, gradient * self.multiplicities, x.shape),
            _scatter_add(hessian_indices, hessian * self.multiplicities, (*x.shape, x.shape[1])),
        )

    def gather_parameters(self, x: Floats) -> Floats:
        """Select each study's parameters, shape (..., parameters, U), from ``x`` (..., P × Q)."""
        return x[..., self._scatter_indices[0]]

    def compute_scores(self, x: Floats, node_count: int) -> Floats:
        """Compute each study's log-likelihood gradient at ``x`` (P, Q).

        Quadrature uses ``node_count`` nodes per dimension. The result has shape (U, Q), and its
        columns are in the order of ``x``.
        """
        scores = np.zeros((len(self.problem_indices), x.shape[1]))
        parameter_indices = self._scatter_indices[0].T % x.shape[1]
        gradient = self._compute_study_terms(x, node_count)[1]
        np.put_along_axis(scores, parameter_indices, gradient.T, axis=1)
        return scores

    def _compute_study_terms(self, x: Floats, node_count: int) -> Derivatives:
        """Compute each study's log-likelihood, gradient and Hessian at ``x`` (P, Q).

        Quadrature uses ``node_count`` nodes per dimension. Studies are on the last axis of the
        results, and the derivatives are in the parameter order of ``_get_parameter_indices``.
        """
        parameters = self.gather_parameters(x.ravel().astype(self.studies.totals.dtype))
        parameter_count, study_count = parameters.shape
        is_laplace = node_count == LAPLACE_NODE_COUNT
        point_count = 2 * parameter_count if is_laplace else self._count_grid_points(node_count)
        item_size = point_count * len(self.studies.totals) + parameter_count
        # NumPy sums a single column in a different order, so every chunk must have two studies:
        # the item size is capped, and a last chunk of one study overlaps its predecessor.
        item_size = min(item_size, CACHE_CHUNK_SIZE // 2)
        chunks = list(iterate_chunks(study_count, item_size, CACHE_CHUNK_SIZE))
        if len(chunks) == 1:
            return self._compute_chunk_loglik(self.studies, parameters, node_count)
        output_arrays = (
            np.empty(study_count),
            np.empty((parameter_count, study_count)),
            np.empty((parameter_count, parameter_count, study_count)),
        )
        for chunk in chunks:
            study_slice = slice(min(chunk.start, study_count - 2), chunk.stop)
            studies = self.studies.select_studies(study_slice)
            chunk_arrays = self._compute_chunk_loglik(
                studies, parameters[:, study_slice], node_count
            )
            for output_array, chunk_array in zip(output_arrays, chunk_arrays, strict=True):
                output_array[..., study_slice] = chunk_array
        return output_arrays

    def _compute_chunk_loglik(
        self, studies: StudyCounts, parameters: Floats, node_count: int
    ) -> Derivatives:
        if node_count == LAPLACE_NODE_COUNT:
            return compute_laplace_loglik(studies, parameters)
        return compute_quadrature_loglik(studies, parameters, node_count)

    def _count_grid_points(self, node_count: int) -> int:
        """Count the points per stratum of a ``node_count``-node rule, to set the chunk size."""
        return node_count * node_count

    def _count_parameters(self) -> int:
        return 2 * len(self.studies.design) + 3 * self.is_swapped.shape[1]

    def _get_parameter_indices(self, is_swapped: Bools) -> Ints:
        """Return the column of ``x`` for each parameter of each study, shape (parameters, U).

        ``is_swapped`` (U,) is true for the studies whose first outcome is specificity.
        """
        term_count = len(self.studies.design)
        first_outcome_indices = np.arange(term_count)[:, None] + term_count * is_swapped
        second_outcome_indices = (first_outcome_indices + term_count) % (2 * term_count)
        cholesky_indices = 2 * term_count + 3 * self.group_indices + np.arange(3)[:, None]
        return np.concatenate(
            [
                first_outcome_indices,
                cholesky_indices[:1],
                second_outcome_indices,
                cholesky_indices[1:],
            ]
        )

    @cached_property
    def _scatter_indices(self) -> tuple[Ints, Ints]:
        """The indices of each study's derivatives in the flattened gradients and Hessians."""
        parameter_count = self._count_parameters()
        is_swapped = self.is_swapped.ravel()[self.flat_group_indices]
        parameter_indices = self._get_parameter_indices(is_swapped)
        gradient_indices = parameter_indices + parameter_count * self.problem_indices
        return gradient_indices, gradient_indices[:, None] * parameter_count + parameter_indices


def _scatter_add(indices: Ints, values: Floats, shape: tuple[int, ...]) -> Floats:
    """Sum ``values`` into an array of ``shape``, at the flat ``indices``."""
    sums = np.bincount(indices.ravel(), values.ravel(), math.prod(shape))
    return sums.reshape(shape).astype(float, copy=False)
