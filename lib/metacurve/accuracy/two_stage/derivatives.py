"""The derivatives of the profile log-likelihood, in the notation of :mod:`.likelihood`.

With u = Wr for the residuals r, and D for a derivative of Σ, the Hessian is the sum of a quadratic
form in Du and of traces of matrix products. The quadratic form, which is twice the *average
information*, takes O(K²) operations per study, and the traces take O(K³).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from metacurve.accuracy.two_stage.covariance_structures import CovarianceStructure
from metacurve.numerics.arrays import Floats
from metacurve.numerics.progress import track_progress
from metacurve.numerics.symmetric import get_triangle_indices


@dataclass(frozen=True)
class GlsSolution:
    """The generalized least squares estimate for a given Σ, and the terms of the derivatives.

    Attributes
    ----------
    loglik : ndarray, shape (B,)
        The profile log-likelihood at Σ.
    coefficients : ndarray, shape (B, P, 1)
        The estimate of β.
    covariance : ndarray, shape (B, P, P)
        The sampling covariance of β, (XᵀV⁻¹X)⁻¹.
    column_covariance : ndarray, shape (B, 2K + C, 2K + C)
        The sampling covariance of Tβ, the coefficients of [Z E].
    packed_precision : ndarray, shape (B, studies, K (2K + 1))
        The upper triangle of each study's W, which halves the largest array.
    weighted_effects : ndarray, shape (B, studies, 2K, C)
        Each study's precision-weighted covariate columns, ZᵀV⁻¹E.
    residuals : ndarray, shape (B, studies, 2K, 1)
        Each study's residuals y − Xβ, averaged over its strata.
    """

    loglik: Floats
    coefficients: Floats
    covariance: Floats
    column_covariance: Floats
    packed_precision: Floats
    weighted_effects: Floats
    residuals: Floats

    def unpack_precision(self, study_slice: slice) -> Floats:
        """Return W for the studies in ``study_slice``, shape (B, studies, 2K, 2K)."""
        unpacking_indices = get_triangle_indices(self.residuals.shape[2])[1]
        return self.packed_precision[:, study_slice].take(unpacking_indices, axis=2)


class Derivatives(NamedTuple):
    """The derivatives of B log-likelihoods in the Q parameters x of Σ.

    Attributes
    ----------
    scores : ndarray, shape (B, Q, studies)
        Each study's gradient.
    mixed_derivatives : ndarray, shape (B, Q, 2K + C)
        The second derivatives in x and Tβ.
    hessian : ndarray, shape (B, Q, Q)
        The Hessian of the profile log-likelihood, or the negative average information.
    """

    scores: Floats
    mixed_derivatives: Floats
    hessian: Floats


def compute_derivatives(
    structure: CovarianceStructure,
    x: Floats,
    gls_solution: GlsSolution,
    chunks: list[slice],
    *,
    is_reml: bool,
    is_exact: bool,
) -> Derivatives:
    """Differentiate the profile log-likelihood at ``x`` (B, Q) and its ``gls_solution``.

    ``chunks`` partitions the studies. Unless ``is_exact``, the negative average information
    replaces the Hessian.
    """
    covariance = gls_solution.column_covariance
    batch_size, study_count, size, _ = gls_solution.residuals.shape
    sigma_derivatives = structure.compute_derivatives(x)
    multiply_derivatives = structure.create_derivative_product(x)
    scores = np.empty((*x.shape, study_count))
    sigma_gradient = np.zeros((batch_size, size, size))
    mixed_derivatives = np.zeros((*x.shape, covariance.shape[1]))
    quadratic_form, traces = np.zeros((2, *x.shape, x.shape[1]))
    information_derivatives = np.zeros((*x.shape, *covariance.shape[1:]))
    for chunk in track_progress(chunks, "Derivatives", unit="batch"):
        precision = gls_solution.unpack_precision(chunk)
        design = np.concatenate([precision, gls_solution.weighted_effects[:, chunk]], axis=-1)
        weighted_residuals = precision @ gls_solution.residuals[:, chunk]
        # Twice each study's ∂ℓ/∂Σ is uuᵀ − W, plus the covariance of its fitted u under REML.
        fitted_covariance = design @ covariance[:, None] @ design.mT if is_reml else 0.0
        sigma_gradients = weighted_residuals * weighted_residuals.mT + fitted_covariance - precision
        scores[..., chunk] = _flatten(sigma_derivatives) @ _flatten(sigma_gradients).mT / 2
        directions = (weighted_residuals[:, None, ..., 0] @ sigma_derivatives).swapaxes(1, 2)
        weighted_directions = directions @ design
        mixed_derivatives -= weighted_directions.sum(axis=1)
        quadratic_form += (weighted_directions[..., :size] @ directions.mT).sum(axis=1)
        if not is_exact:
            continue
        sigma_gradient += sigma_gradients.sum(axis=1) / 2
        products = multiply_derivatives(design)
        traces += _compute_traces(
            products[..., :size], multiply_derivatives(precision / 2 - fitted_covariance)
        )
        if is_reml:
            information_derivatives += _stack_studies(design).mT[:, None] @ _stack_studies(products)

    hessian = mixed_derivatives @ covariance @ mixed_derivatives.mT - quadratic_form
    if not is_exact:
        return Derivatives(scores, mixed_derivatives, hessian / 2)
    hessian += traces + structure.contract_second_derivatives(x, sigma_gradient)
    if is_reml:
        relative_derivatives = information_derivatives @ covariance[:, None]
        hessian += _compute_traces(relative_derivatives, relative_derivatives) / 2
    return Derivatives(scores, mixed_derivatives, (hessian + hessian.mT) / 2)


def _flatten(arrays: Floats) -> Floats:
    """Merge all but the first two axes of ``arrays``."""
    return arrays.reshape(*arrays.shape[:2], -1)


def _stack_studies(matrices: Floats) -> Floats:
    """Reshape ``matrices`` from (..., studies, rows, columns) to (..., studies × rows, columns)."""
    return matrices.reshape(*matrices.shape[:-3], -1, matrices.shape[-1])


def _compute_traces(left_matrices: Floats, right_matrices: Floats) -> Floats:
    """Compute the traces (B, Q, Q) of the pairwise products of two (B, Q, ..., n, n) arrays.

    The traces are summed over the middle axes.
    """
    return _flatten(left_matrices.mT) @ _flatten(right_matrices).mT
