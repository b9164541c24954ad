"""Stage two: the normal likelihood, with the means profiled out.

A study's logits y have the mean Xβ and the covariance V = C + ZΣZᵀ, where C is the within-study
covariance and Z maps the study's random effects to each of its strata. Strata are reduced to one
weighted mean per study, so no matrix is larger than 2K × 2K. A threshold that a study did not
report is a row of zeros in the study's precision W = ZᵀV⁻¹Z. β has P coefficients and Σ has Q
parameters.

X is [Z E] T, where E has the covariate columns and T is common to all studies. Sums over studies
are formed for [Z E] and then multiplied by T, which saves a matrix product in every study.
"""

import numpy as np

from metacurve.accuracy.two_stage.covariance_structures import CovarianceStructure
from metacurve.accuracy.two_stage.derivatives import Derivatives, GlsSolution, compute_derivatives
from metacurve.accuracy.two_stage.options import Method
from metacurve.accuracy.two_stage.stage_one import StageOne
from metacurve.accuracy.two_stage.study_means import compute_study_means
from metacurve.numerics.arrays import Floats, Ints
from metacurve.numerics.batching import MEMORY_CHUNK_SIZE, iterate_chunks
from metacurve.numerics.progress import track_progress
from metacurve.numerics.symmetric import get_triangle_indices, invert_positive_definite

RANK_TOLERANCE = 1e-11
"""The ratio to the largest eigenvalue of XᵀX at or below which an eigenvalue is treated as zero."""


class Likelihood:
    """The profile log-likelihoods of B data sets with the same design matrix.

    Parameters
    ----------
    stage_one : StageOne
        The observed logits and their within-study covariance.
    basis : ndarray, shape (2, K, P − C)
        The columns of the design matrix that are the same in every stratum.
    structure : CovarianceStructure
        The between-study covariance structure.
    method : {"reml", "ml"}
        Restricted or ordinary maximum likelihood.
    effects : ndarray, shape (studies, strata, 2, C), optional
        The other columns, which are the same at every threshold.

    Attributes
    ----------
    null_projection : ndarray, shape (B, P, P)
        The projection onto the combinations of β that are not estimable.
    """

    def __init__(
        self,
        stage_one: StageOne,
        basis: Floats,
        structure: CovarianceStructure,
        method: Method,
        effects: Floats | None = None,
    ) -> None:
        self.structure, self.is_reml = structure, method == "reml"
        is_reported = stage_one.is_reported
        effects = np.empty((2, 0)) if effects is None else effects
        effect_columns = effects[..., None, :] * is_reported[..., None]
        self.studies = compute_study_means(stage_one, effect_columns)
        self.within_products = self.studies.cross_products.sum(axis=1)
        batch_size, study_count, size = self.studies.is_reported.shape
        effect_count, basis_count = effects.shape[-1], basis.shape[-1]
        self.transform = np.zeros((size + effect_count, basis_count + effect_count))
        self.transform[:size, :basis_count] = basis.reshape(size, -1)
        self.transform[size:, basis_count:] = np.eye(effect_count)
        # Each study needs two products of the size of the derivatives of Σ.
        item_size = 2 * len(structure.initial_x) * size**2
        self.chunks = list(iterate_chunks(study_count, item_size, MEMORY_CHUNK_SIZE))

        # Omitting a study can make X rank deficient. Non-estimable combinations are fixed at zero.
        report_counts = is_reported.sum(axis=(1, 2)).reshape(batch_size, size)
        stacked_effects = effect_columns.reshape(batch_size, is_reported[0].size, effect_count)
        gram_matrix = self._transform_blocks(
            report_counts[..., None] * np.eye(size),
            effect_columns.sum(axis=(1, 2)).reshape(batch_size, size, effect_count),
            stacked_effects.mT @ stacked_effects,
        )
        eigenvalues, eigenvectors = np.linalg.eigh(gram_matrix)
        is_estimable = eigenvalues > RANK_TOLERANCE * eigenvalues[:, -1:]
        self.null_projection = (eigenvectors * ~is_estimable[:, None]) @ eigenvectors.mT

        observation_count = report_counts.sum(axis=1)
        if self.is_reml:
            observation_count -= is_estimable.sum(axis=1)
        self.constant = observation_count * np.log(2 * np.pi) + self.studies.log_determinant
        if self.is_reml:
            # This makes the restricted likelihood invariant to the parameterization of the means.
            self.constant -= np.log(np.where(is_estimable, eigenvalues, 1.0)).sum(axis=1)

    def __call__(
        self, x: Floats, batch_indices: Ints, *, is_exact: bool = True
    ) -> tuple[Floats, Floats, Floats]:
        """Evaluate the profile log-likelihood, gradient and Hessian at ``x``.

        ``batch_indices`` selects the data sets, and ``x`` has one row for each. Unless
        ``is_exact``, the negative average information replaces the Hessian.
        """
        gls_solution = self.solve_gls(x, batch_indices)
        derivatives = self._differentiate(x, gls_solution, is_exact=is_exact)
        return gls_solution.loglik, derivatives.scores.sum(axis=2), derivatives.hessian

    def solve_gls(self, x: Floats, batch_indices: Ints) -> GlsSolution:
        """Estimate β by generalized least squares, at the covariance parameters ``x``.

        ``batch_indices`` selects the data sets, and ``x`` has one row for each.
        """
        means, between_covariance = (
            self.studies.means[batch_indices],
            self.structure.compute_matrix(x),
        )
        size, deviance = means.shape[2], self.constant[batch_indices]
        packing_indices, unpacking_indices = get_triangle_indices(size)
        packed_precision = np.empty((*means.shape[:2], len(packing_indices)))
        weighted_means: Floats = np.empty(means.shape)
        for chunk in track_progress(self.chunks, "Likelihood", unit="batch"):
            is_reported = self.studies.is_reported[batch_indices, chunk, :, None]
            reported_mask = is_reported & is_reported.mT
            marginal_covariance = reported_mask * between_covariance[:, None]
            within_covariance = self.studies.covariance[batch_indices, chunk]
            marginal_covariance[..., : size // 2, : size // 2] += within_covariance[:, :, 0]
            marginal_covariance[..., size // 2 :, size // 2 :] += within_covariance[:, :, 1]
            precision, log_determinants = invert_positive_definite(marginal_covariance)
            precision *= reported_mask
            deviance += log_determinants.sum(axis=1)
            weighted_means[:, chunk] = precision @ means[:, chunk]
            flat_precision = precision.reshape(*precision.shape[:2], -1)
            packed_precision[:, chunk] = flat_precision.take(packing_indices, axis=2)

        weighted_sums = weighted_means.sum(axis=1)
        products = self.within_products[batch_indices] + (means.mT @ weighted_means).sum(axis=1)
        information = self.null_projection[batch_indices] + self._transform_blocks(
            packed_precision.sum(axis=1)[:, unpacking_indices],
            weighted_sums[..., :-1],
            products[:, :-1, :-1],
        )
        score = self.transform.T @ np.hstack([weighted_sums[..., -1:], products[:, :-1, -1:]])
        covariance = np.linalg.inv(information) - self.null_projection[batch_indices]
        coefficients = np.linalg.solve(information, score)
        deviance += products[:, -1, -1] - (score.mT @ coefficients)[:, 0, 0]
        if self.is_reml:
            deviance += np.linalg.slogdet(information)[1]
        fitted = (self.transform @ coefficients)[:, None]
        residuals = means[..., -1:] - fitted[:, :, :size] - means[..., :-1] @ fitted[:, :, size:]
        return GlsSolution(
            -deviance / 2,
            coefficients,
            covariance,
            self.transform @ covariance @ self.transform.T,
            packed_precision,
            weighted_means[..., :-1],
            residuals,
        )

    def compute_scores(self, gls_solution: GlsSolution) -> Floats:
        """Compute each study's gradient in β, shape (B, studies, P), at ``gls_solution``.

        ``gls_solution`` must cover all B data sets.
        """
        residuals, size = gls_solution.residuals, gls_solution.residuals.shape[2]
        weighted_residuals = np.hstack(
            [gls_solution.unpack_precision(chunk) @ residuals[:, chunk] for chunk in self.chunks]
        )
        products = self.studies.cross_products[..., :-1, :]
        effects = (self.transform[size:] @ gls_solution.coefficients)[:, None]
        effect_scores = products[..., -1:] - products[..., :-1] @ effects
        effect_scores += gls_solution.weighted_effects.mT @ residuals
        return np.dstack([weighted_residuals, effect_scores])[..., 0] @ self.transform

    def compute_influence(self, x: Floats, x_covariance: Floats) -> Floats:
        """Compute each study's influence on β, (B, studies, P), including that through ``x``.

        ``x`` holds the estimates of all B data sets, and ``x_covariance`` their covariance.
        """
        gls_solution = self.solve_gls(x, np.arange(len(x)))
        derivatives = self._differentiate(x, gls_solution, is_exact=False)
        jacobian = derivatives.mixed_derivatives @ self.transform @ gls_solution.covariance
        scores = self.compute_scores(gls_solution)
        x_influence = (derivatives.scores.mT + scores @ jacobian.mT) @ x_covariance
        return scores @ gls_solution.covariance + x_influence @ jacobian

    def _differentiate(
        self, x: Floats, gls_solution: GlsSolution, *, is_exact: bool
    ) -> Derivatives:
        return compute_derivatives(
            self.structure, x, gls_solution, self.chunks, is_reml=self.is_reml, is_exact=is_exact
        )

    def _transform_blocks(
        self, top_left: Floats, top_right: Floats, bottom_right: Floats
    ) -> Floats:
        """Compute TᵀMT (B, P, P) from the blocks of a symmetric M, whose rows are those of T."""
        rows = np.dstack([top_left, top_right]), np.dstack([top_right.mT, bottom_right])
        return self.transform.T @ np.hstack(rows) @ self.transform
