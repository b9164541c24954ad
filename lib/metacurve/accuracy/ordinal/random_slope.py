"""Integrate a random slope by adaptive Gauss–Hermite quadrature over fixed-slope integrals.

Study i has the slope β · exp(s), where s = σ w − σ² / 2 for a standard normal w. The slope is
always positive, so it preserves the order of the thresholds, and its mean is β.
"""

from typing import override

import numpy as np
from scipy import special

from metacurve.accuracy.ordinal.factor_arrays import FactorArrays
from metacurve.accuracy.ordinal.likelihood import Evaluation, Likelihood, PropagationSettings
from metacurve.accuracy.ordinal.parameters import INTERCEPT, ParameterLayout
from metacurve.numerics.arrays import Floats, Ints
from metacurve.numerics.quadrature import get_hermite_rule

MAX_ADAPTATIONS = 5
ADAPTATION_TOLERANCE = 0.3
"""The summed change in w's posterior mean and SD, in SDs, above which the nodes are readapted."""


class RandomSlopeLikelihood(Likelihood):
    """The log-likelihood with a log-normal slope, for a batch of exactly one data set."""

    node_count = 7

    def __init__(
        self,
        layout: ParameterLayout,
        factor_arrays: FactorArrays,
        variance_scale: Floats,
        settings: PropagationSettings,
    ) -> None:
        node_arrays = factor_arrays.map_arrays(
            lambda array: np.repeat(array, self.node_count, axis=1)
        )
        super().__init__(layout, node_arrays, variance_scale, settings)
        # In its log slope b, each study's log-likelihood is approximated by
        # _linear_coefficient · b − _curvature · b² / 2.
        self._linear_coefficient, self._curvature = np.zeros((2, len(self.study_weights), 1))
        # Each natural parameter is stored divided by this power of the slope.
        self._slope_powers = slope_powers = np.zeros(layout.parameter_count - 1)
        slope_powers[[INTERCEPT, layout.dimension + 1]] = slope_powers[
            layout.sensitivity_effect_slice
        ] = 1
        slope_powers[layout.dimension] = 2

    @override
    def evaluate_studies(
        self, natural_parameters: Floats, batch_indices: Ints, chunk: slice, tolerance: Floats
    ) -> Evaluation:
        common_parameters, sd_log_slope = natural_parameters[0, :-1], natural_parameters[0, -1]
        log_beta = common_parameters[-1]
        nodes, weights = get_hermite_rule(self.node_count)
        has_patients = self.study_weights[chunk, None] > 0
        center, scale = self._approximate_posterior(log_beta, sd_log_slope, chunk)
        for _ in range(MAX_ADAPTATIONS):
            w = center + scale * nodes
            s = (sd_log_slope * w - sd_log_slope * sd_log_slope / 2) * has_patients
            log_integrals, gradient, hessian = self._evaluate_nodes(
                common_parameters, s, batch_indices, chunk, tolerance
            )
            log_integrals += np.log(weights * scale) + (nodes * nodes - w * w) / 2
            # The sites may not converge at a node far from the mode. The other nodes locate it.
            posterior_weights = special.softmax(
                np.where(np.isnan(log_integrals), -np.inf, log_integrals), axis=1
            )
            self._update_quadratic_model(
                posterior_weights, log_beta + s, gradient[..., -1], hessian[..., -1, -1], chunk
            )
            previous_center, previous_scale = center, scale
            center, scale = self._approximate_posterior(log_beta, sd_log_slope, chunk)
            adaptation_change = np.abs(center - previous_center) + np.abs(scale - previous_scale)
            if not (adaptation_change > ADAPTATION_TOLERANCE * scale).any():
                break

        # Apply the chain rule from s to σ, and then Louis's identity for a mixture.
        s_derivative = (w - sd_log_slope) * has_patients
        hessian[..., -1, :] *= s_derivative[..., None]
        hessian[..., :, -1] *= s_derivative[..., None]
        hessian[..., -1, -1] -= gradient[..., -1] * has_patients
        gradient[..., -1] *= s_derivative
        mean_gradient = np.vecmat(posterior_weights, gradient)
        centered_gradient = gradient - mean_gradient[:, None]
        hessian += centered_gradient[..., :, None] * centered_gradient[..., None, :]
        mixture_hessian = np.einsum("sq,sqij->sij", posterior_weights, hessian)
        return (
            special.logsumexp(log_integrals, axis=1)[None],
            mean_gradient[None],
            mixture_hessian[None],
        )

    def _approximate_posterior(
        self, log_beta: float, sd_log_slope: float, chunk: slice
    ) -> tuple[Floats, Floats]:
        """Approximate the posterior mean and SD of w for the studies in ``chunk``.

        Both have shape (studies, 1). The prior of the log slope has SD ``sd_log_slope``, and
        ``log_beta`` is the log of the mean slope. Each study's log-likelihood is replaced by its
        quadratic model.
        """
        curvature = self._curvature[chunk]
        slope = self._linear_coefficient[chunk] - curvature * (
            log_beta - sd_log_slope * sd_log_slope / 2
        )
        precision = 1 + sd_log_slope * sd_log_slope * curvature
        return sd_log_slope * slope / precision, precision**-0.5

    def _update_quadratic_model(
        self,
        posterior_weights: Floats,
        log_slope: Floats,
        gradient: Floats,
        hessian: Floats,
        chunk: slice,
    ) -> None:
        """Refit the quadratic model of the log-likelihood of each study in ``chunk``.

        ``gradient`` and ``hessian`` are the first and second derivatives at the nodes
        ``log_slope``, and are averaged with ``posterior_weights``. All four arrays have shape
        (studies, nodes).
        """
        gradient, hessian = np.where(posterior_weights > 0, [gradient, hessian], 0)
        curvature = np.maximum(-np.vecdot(posterior_weights, hessian), 0)[:, None]
        linear_coefficient = np.vecdot(posterior_weights, gradient + curvature * log_slope)[:, None]
        is_valid = np.isfinite(linear_coefficient) & (self.study_weights[chunk, None] > 0)
        np.copyto(self._linear_coefficient[chunk], linear_coefficient, where=is_valid)
        np.copyto(self._curvature[chunk], curvature, where=is_valid)

    def _evaluate_nodes(
        self,
        common_parameters: Floats,
        s: Floats,
        batch_indices: Ints,
        chunk: slice,
        tolerance: Floats,
    ) -> Evaluation:
        """Evaluate the log integrals at the log-slope deviations ``s``, shape (studies, nodes).

        The derivatives are with respect to ``common_parameters``, the natural parameters without σ,
        and then ``s``. ``batch_indices`` selects the data set, and ``chunk`` its studies.
        ``tolerance`` is the convergence tolerance of expectation propagation.
        """
        slope_powers = self._slope_powers
        scale_factors = np.exp(-slope_powers * s.reshape(-1, 1))
        node_parameters = common_parameters * scale_factors
        s_derivatives = -slope_powers * node_parameters
        node_parameters[:, -1] += s.ravel()
        s_derivatives[:, -1] = 1
        integral_chunk = slice(chunk.start * self.node_count, chunk.stop * self.node_count)
        (log_integrals,), (gradient,), (hessian,) = self.evaluate_integrals(
            node_parameters[None], batch_indices, integral_chunk, tolerance
        )

        diagonal_jacobian = scale_factors[:, None] * np.eye(len(common_parameters))
        jacobian = np.concatenate([diagonal_jacobian, s_derivatives[..., None]], axis=2)
        hessian = jacobian.mT @ hessian @ jacobian
        mixed_terms = -slope_powers * scale_factors * gradient
        hessian[:, :-1, -1] += mixed_terms
        hessian[:, -1, :-1] += mixed_terms
        hessian[:, -1, -1] += np.vecdot(slope_powers**2 * node_parameters, gradient)
        return (
            log_integrals.reshape(s.shape),
            np.vecmat(gradient, jacobian).reshape(*s.shape, -1),
            hessian.reshape(*s.shape, *hessian.shape[1:]),
        )
