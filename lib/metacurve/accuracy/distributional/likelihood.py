"""The multinomial likelihood, integrated over each study's two locations.

A participant in group g of study i scores below t with probability F(b_g t − m), where the
standardized location is m = a_g + xγ + (L z_i)_g and z_i is a pair of standard normals. The
gradient is the posterior mean of the complete-data score, and Louis' identity gives the Hessian on
the same nodes. A name such as ``d_mb`` is a derivative with respect to m and log b.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy import sparse

from metacurve.accuracy.data.counts import DISEASED, NON_DISEASED
from metacurve.accuracy.distributional.cells import Cells
from metacurve.accuracy.distributional.families import Family
from metacurve.accuracy.distributional.quadrature import (
    build_adaptive_rule,
    compute_cholesky_of_inverse,
)
from metacurve.numerics.arrays import Floats, Ints

# The parameter vector: a and log b for the two groups, the lower triangle of L, then γ.
LOCATION, LOG_SLOPE, CHOLESKY, COEFFICIENTS = slice(0, 2), slice(2, 4), slice(4, 7), slice(7, None)

UNBOUNDED_ENDPOINT = 1e5
"""A finite substitute for the infinite endpoint of an unbounded cell."""
MAX_MODE_ITERATIONS = 60


class Likelihood:
    """The marginal log-likelihoods of B fits to the same cells, which differ in study weights.

    Parameters
    ----------
    cells : Cells
        The C cells and U samples of a block of S studies.
    covariates : ndarray, shape (U, coefficients)
        The covariate values of each sample.
    family : Family
        The distribution of the standardized score.
    study_weights : ndarray, shape (B, all studies)
        The frequency weight of each study in each fit.
    initial_locations : ndarray, shape (all studies, 2)
        An initial estimate of each study's m / b.

    Attributes
    ----------
    scores : ndarray, shape (B, S, Q)
        The gradient of each study's weighted log-likelihood at the last evaluation.
    mode_locations : ndarray, shape (B, S, 2)
        Each study's m / b at the posterior mode of the last evaluation.
    """

    def __init__(
        self,
        cells: Cells,
        covariates: Floats,
        family: Family,
        study_weights: Floats,
        initial_locations: Floats,
    ) -> None:
        self.cells, self.family = cells, family
        block_study_indices, self.study_index = np.unique(cells.study_index, return_inverse=True)
        self.study_weights = study_weights[:, block_study_indices]
        self.mode_locations = np.tile(
            initial_locations[block_study_indices], (len(study_weights), 1, 1)
        )
        self.design = _build_design(cells.group_index, covariates)
        self.scores = np.zeros((*self.study_weights.shape, self.design.shape[-1]))

        sample_count = len(self.study_index)
        study_group_index = (2 * self.study_index + cells.group_index)[cells.sample_index]
        self.cells_by_group = [
            np.flatnonzero(study_group_index % 2 == disease_group)
            for disease_group in (DISEASED, NON_DISEASED)
        ]
        self.cells_to_samples = [
            _build_summation_matrix(
                cells.sample_index[cell_indices], sample_count, cells.counts[cell_indices]
            )
            for cell_indices in self.cells_by_group
        ]
        self.cells_to_study_groups = _build_summation_matrix(
            study_group_index, 2 * len(block_study_indices), cells.counts
        )
        self.samples_to_studies = _build_summation_matrix(
            self.study_index, len(block_study_indices), np.ones(sample_count)
        )
        self.log_coefficient = self.samples_to_studies @ cells.log_coefficient

        endpoints = np.stack([cells.low, cells.high])
        is_unbounded = np.isinf(endpoints)
        self.finite_endpoints = np.where(is_unbounded, 0.0, endpoints)
        self.endpoint_offsets = np.where(is_unbounded, np.sign(endpoints) * UNBOUNDED_ENDPOINT, 0.0)

    def __call__(
        self, x: Floats, batch_indices: Ints, node_count: int
    ) -> tuple[Floats, Floats, Floats]:
        """Evaluate the log-likelihood, gradient and Hessian of the fits ``batch_indices`` at ``x``.

        Each study is integrated on ``node_count``² nodes. The call updates ``scores`` and
        ``mode_locations``.
        """
        predictors, endpoints = self._compute_predictors(x)
        # A large trial step may overflow. The optimizer rejects a step with non-finite values.
        with np.errstate(all="ignore"):
            mode, posterior_cholesky = self._find_posterior_mode(
                x, batch_indices, predictors[..., 0], endpoints
            )
            z, log_weights = build_adaptive_rule(mode, posterior_cholesky, node_count)
            z = z[:, self.study_index]
            basis = np.concatenate([np.ones_like(z[:, :, :1]), z], axis=2)
            m = (predictors[:, :, None, :3] @ basis)[:, :, 0]
            sample_loglik, *derivatives = self._compute_sample_terms(m, endpoints, node_count)

            log_integrand = log_weights + _sum_segments(self.samples_to_studies, sample_loglik)
            max_log_integrand = log_integrand.max(axis=-1, keepdims=True)
            scaled_integrand = np.exp(log_integrand - max_log_integrand)
            integral = scaled_integrand.sum(axis=-1, keepdims=True)
            loglik = (max_log_integrand + np.log(integral))[..., 0] + self.log_coefficient
            weights = self.study_weights[batch_indices]
            self.scores[batch_indices], hessian = self._apply_louis_identity(
                basis, scaled_integrand / integral, weights, derivatives
            )
            return (weights * loglik).sum(axis=1), self.scores[batch_indices].sum(axis=1), hessian

    def compute_deviance(self, x: Floats) -> Floats:
        """Compute the deviance at ``x``, with the study locations fixed at ``mode_locations``."""
        predictors, endpoints = self._compute_predictors(x)
        counts, sample_index = self.cells.counts, self.cells.sample_index
        with np.errstate(all="ignore"):
            random_effects = self._compute_random_effects(x, slice(None))
            log_fitted_probabilities = self._compute_conditional_terms(
                random_effects, predictors[..., 0], endpoints
            )[0]
        log_observed_proportions = np.log(counts / np.bincount(sample_index, counts)[sample_index])
        weights = self.study_weights[:, self.study_index[sample_index]]
        return 2 * (
            counts * (log_observed_proportions - log_fitted_probabilities[..., 0]) * weights
        ).sum(axis=1)

    def _compute_predictors(self, x: Floats) -> tuple[Floats, Floats]:
        """Compute the linear predictors (B, U, 4) and scaled cell endpoints (B, 2, C) at ``x``.

        The endpoints are multiplied by the slope b, and an infinite endpoint is replaced by 0.
        """
        predictors = (self.design.reshape(-1, x.shape[1]) @ x[..., None]).reshape(len(x), -1, 4)
        slopes = np.exp(predictors[:, None, self.cells.sample_index, 3])
        return predictors, slopes * self.finite_endpoints

    def _apply_louis_identity(
        self,
        basis: Floats,
        posterior_weights: Floats,
        study_weights: Floats,
        derivatives: list[Floats],
    ) -> tuple[Floats, Floats]:
        """Compute each study's gradient (B, S, Q) and the total Hessian (B, Q, Q).

        ``basis`` contains (1, z₁, z₂) at each node, and ``derivatives`` contains each sample's
        ``d_m``, ``d_mm``, ``d_b``, ``d_mb`` and ``d_bb`` there. The nodes are weighted by
        ``posterior_weights``, and the studies by ``study_weights``.
        """
        d_m, d_mm, d_b, d_mb, d_bb = (derivative[:, :, None] for derivative in derivatives)
        batch_size, parameter_count = len(basis), self.design.shape[-1]
        scores = self.design.mT @ np.concatenate([d_m * basis, d_b], axis=2)
        scores = _sum_segments(self.samples_to_studies, scores)
        mean_scores = scores @ posterior_weights[..., None]
        node_weights = (posterior_weights * study_weights[..., None])[:, :, None]
        scores -= mean_scores
        score_variance = ((scores * node_weights) @ scores.mT).sum(axis=1)

        node_weights = node_weights[:, self.study_index]
        curvature = np.empty((*basis.shape[:2], 4, 4))
        curvature[..., :3, :3] = (basis * (node_weights * d_mm)) @ basis.mT
        curvature[..., 3, :3] = curvature[..., :3, 3] = ((node_weights * d_mb) @ basis.mT)[:, :, 0]
        curvature[..., 3:, 3:] = node_weights @ d_bb.mT
        weighted_design = (curvature @ self.design).reshape(batch_size, -1, parameter_count)
        expected_hessian = self.design.reshape(-1, parameter_count).T @ weighted_design
        return study_weights[..., None] * mean_scores[..., 0], expected_hessian + score_variance

    def _compute_sample_terms(self, m: Floats, endpoints: Floats, node_count: int) -> list[Floats]:
        """Sum the count-weighted terms of ``_iterate_cell_terms`` over each sample's cells.

        ``m`` contains the standardized locations at each node, and ``endpoints`` the scaled cell
        endpoints. ``m`` and each result have shape (B, U, ``node_count``²).
        """
        sums_by_group = []
        # L and the rule are triangular, so the diseased group depends on z₁ alone, which takes a
        # new value only at every node_count-th node.
        for cell_indices, summation_matrix, stride in zip(
            self.cells_by_group, self.cells_to_samples, (node_count, 1), strict=True
        ):
            cell_locations = m[:, self.cells.sample_index[cell_indices], ::stride]
            cell_terms = self._iterate_cell_terms(cell_locations, endpoints, cell_indices)
            terms = np.concatenate(list(cell_terms), axis=-1)
            sums_by_group.append(_sum_segments(summation_matrix, terms))
        diseased_sums, non_diseased_sums = sums_by_group
        sums = diseased_sums.repeat(node_count, axis=-1) + non_diseased_sums
        return list(sums.reshape(*m.shape[:2], -1, m.shape[2]).transpose(2, 0, 1, 3))

    def _iterate_cell_terms(
        self, m: Floats, endpoints: Floats, cell_indices: Ints | slice
    ) -> Iterator[Floats]:
        """Yield the log probabilities of ``cell_indices`` at locations ``m``, then derivatives.

        The derivatives are ``d_m``, ``d_mm``, ``d_b``, ``d_mb`` and ``d_bb``, in that order.
        ``endpoints`` contains the scaled endpoints of all cells, from ``_compute_predictors``.
        """
        finite_endpoints = endpoints[:, :, cell_indices, None].swapaxes(0, 1)
        low, high = finite_endpoints + self.endpoint_offsets[:, None, cell_indices, None]
        interval_terms = self.family.evaluate_interval(low - m, high - low)
        yield interval_terms.log_probability
        yield (d_m := interval_terms.low_ratio - interval_terms.high_ratio)
        low_curvature = interval_terms.low_ratio * interval_terms.low_slope
        high_curvature = interval_terms.high_ratio * interval_terms.high_slope
        yield high_curvature - low_curvature - d_m**2
        low, high = finite_endpoints
        low_curvature *= low
        high_curvature *= high
        yield (d_b := interval_terms.high_ratio * high - interval_terms.low_ratio * low)
        yield low_curvature - high_curvature - d_m * d_b
        yield high_curvature * high - low_curvature * low + d_b * (1 - d_b)

    def _find_posterior_mode(
        self, x: Floats, batch_indices: Ints, fixed_effects: Floats, endpoints: Floats
    ) -> tuple[Floats, Floats]:
        """Find each study's posterior mode of z, and the Cholesky factor of its covariance.

        ``x`` has one row for each fit in ``batch_indices``. ``fixed_effects`` contains each
        sample's m at z = 0, and ``endpoints`` the scaled cell endpoints. Newton's method starts
        from ``mode_locations``, and updates it.
        """
        between_cholesky = np.zeros((len(x), 1, 2, 2))
        between_cholesky[:, 0, [0, 1, 1], [0, 0, 1]] = x[:, CHOLESKY]
        random_effects = self._compute_random_effects(x, batch_indices)
        for _ in range(MAX_MODE_ITERATIONS):
            derivatives = self._compute_conditional_terms(random_effects, fixed_effects, endpoints)[
                1:
            ]
            derivative_sums = _sum_segments(
                self.cells_to_study_groups, np.concatenate(derivatives, axis=-1)
            )
            derivative_sums = derivative_sums.reshape(*random_effects.shape, 2)
            gradient = derivative_sums[..., 0]
            information = np.maximum(-derivative_sums[..., 1], 0.0)
            precision = between_cholesky.mT @ (information[..., None] * between_cholesky) + np.eye(
                2
            )
            posterior_cholesky = compute_cholesky_of_inverse(precision)
            working_response = (gradient + information * random_effects)[..., None, :]
            mode = (
                posterior_cholesky @ (working_response @ between_cholesky @ posterior_cholesky).mT
            )
            step = (between_cholesky @ mode)[..., 0] - random_effects
            # The error after a Newton step is about its square, and must be small relative to the
            # posterior SD.
            squared_error = step**4 * np.maximum(information, 10)
            is_active = (squared_error > 2e-3).any(axis=(1, 2), keepdims=True)
            if not is_active.any():
                break
            random_effects += (
                is_active * step / np.maximum(np.abs(step).max(axis=-1, keepdims=True), 1.0)
            )
        locations = (random_effects + step + x[:, None, LOCATION]) * np.exp(-x[:, None, LOG_SLOPE])
        self.mode_locations[batch_indices] = np.where(
            np.isfinite(locations), locations, self.mode_locations[batch_indices]
        )
        return mode[..., 0], posterior_cholesky

    def _compute_random_effects(self, x: Floats, batch_indices: Ints | slice) -> Floats:
        """Compute the random effects L z, shape (B, S, 2), from ``mode_locations`` and ``x``.

        ``x`` has one row for each fit in ``batch_indices``.
        """
        return (
            self.mode_locations[batch_indices] * np.exp(x[:, None, LOG_SLOPE])
            - x[:, None, LOCATION]
        )

    def _compute_conditional_terms(
        self, random_effects: Floats, fixed_effects: Floats, endpoints: Floats
    ) -> list[Floats]:
        """Compute each cell's log probability, ``d_m`` and ``d_mm``, each of shape (B, C, 1).

        The location m is the sum of ``fixed_effects`` (B, U) and ``random_effects`` (B, S, 2).
        ``endpoints`` contains the scaled cell endpoints.
        """
        m = fixed_effects + random_effects[:, self.study_index, self.cells.group_index]
        cell_locations = m[:, self.cells.sample_index, None]
        return list(islice(self._iterate_cell_terms(cell_locations, endpoints, slice(None)), 3))


def _build_design(group_index: Ints, covariates: Floats) -> Floats:
    """Build the matrices (U, 4, Q) that map the parameters to each sample's linear predictors.

    m is the first predictor, plus z₁ times the second and z₂ times the third. The fourth is log b.
    ``group_index`` and ``covariates`` give each sample's disease group and covariate values.
    """
    group_indicators = np.eye(2)[group_index]
    design = np.zeros((len(group_index), 4, COEFFICIENTS.start + covariates.shape[1]))
    design[:, 0, LOCATION] = design[:, 3, LOG_SLOPE] = group_indicators
    design[:, 0, COEFFICIENTS] = covariates
    design[:, 1, CHOLESKY.start : CHOLESKY.stop - 1] = group_indicators
    design[:, 2, CHOLESKY.stop - 1] = group_indicators[:, 1]
    return design


def _build_summation_matrix(
    segment_index: Ints, segment_count: int, weights: Floats
) -> sparse.csc_array:
    """Build the sparse matrix (``segment_count``, items) that computes weighted segment sums.

    ``segment_index`` gives each item's segment, and ``weights`` gives its weight.
    """
    column_pointers = np.arange(len(segment_index) + 1)
    matrix_shape = segment_count, len(segment_index)
    return sparse.csc_array((weights, segment_index, column_pointers), matrix_shape)


def _sum_segments(summation_matrix: sparse.csc_array, values: Floats) -> Floats:
    """Apply ``summation_matrix`` along axis 1 of ``values``, faster than ``np.add.reduceat``."""
    transposed_values = values.swapaxes(0, 1)
    segment_sums = summation_matrix @ transposed_values.reshape(len(transposed_values), -1)
    return segment_sums.reshape(-1, *transposed_values.shape[1:]).swapaxes(0, 1)
