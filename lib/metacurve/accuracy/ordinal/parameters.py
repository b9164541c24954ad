"""The parameterizations of the ordinal model, and the chain rule between them.

A study's latent vector is y = ((α + u) / β, ξ at the middle threshold, the gaps between adjacent
thresholds, covariate effects), in which every logit is linear. The *natural* parameters are the
location of y, the four variance components of its covariance, and log β.

A gap whose latent mean is far below zero is nearly exponential once it is conditioned to be
positive, and that mean is a badly scaled parameter. So the density of y is normal about its
location, times exp(−gap / location) for each gap. This is the same family of distributions, since
the exponential tilt only shifts the latent means, but each gap's location is now close to its mean
under the order constraint.

The optimizer's *working* parameters are the location with its gaps on the log scale, a Cholesky
factor, a transformed σ_δ², and log β, followed by the SD of a random log slope if there is one.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metacurve.numerics.arrays import Floats, set_read_only

INTERCEPT, MIDDLE_XI = 0, 1
"""The indices in y of (α + u) / β, and of ξ at the middle threshold."""
MIN_GAP = 1e-5
MIN_RELATIVE_VARIANCE = 1e-4
"""The lower bound of σ_δ², as a multiple of the minimum variance that one study can detect."""
MAX_LOGIT = 40.0
MAX_SD = 10.0
MAX_SLOPE = 20.0
MAX_SD_LOG_SLOPE = 2.0


@dataclass(frozen=True)
class ParameterLayout:
    """The dimensions of a model, and the indices of its natural and working parameters.

    Attributes
    ----------
    threshold_count : int
        The number of distinct thresholds with finite estimates.
    sensitivity_term_count, specificity_term_count : int
        The number of covariate terms that act on each logit.
    has_random_slope : bool
        Whether β varies between studies.
    """

    threshold_count: int
    sensitivity_term_count: int = 0
    specificity_term_count: int = 0
    has_random_slope: bool = False

    @cached_property
    def dimension(self) -> int:
        """The length D of the latent vector y."""
        return 1 + self.threshold_count + self.sensitivity_term_count + self.specificity_term_count

    @property
    def parameter_count(self) -> int:
        return self.dimension + 5 + self.has_random_slope

    @property
    def gap_slice(self) -> slice:
        return slice(2, self.threshold_count + 1)

    @property
    def effect_slice(self) -> slice:
        """The slice of covariate effects: those on η, divided by β, and then those on ξ."""
        return slice(self.threshold_count + 1, self.dimension)

    @property
    def sensitivity_effect_slice(self) -> slice:
        effect_start = self.threshold_count + 1
        return slice(effect_start, effect_start + self.sensitivity_term_count)

    @property
    def component_slice(self) -> slice:
        """The slice of variance components: var(u / β), cov(u / β, Δ), var(Δ) and var(δ)."""
        return slice(self.dimension, self.dimension + 4)

    @property
    def threshold_variance_index(self) -> int:
        return self.dimension + 3

    @property
    def log_beta_index(self) -> int:
        return self.dimension + 4

    @cached_property
    def logit_projection(self) -> Floats:
        """The matrix, shape (2K + 1, D), that maps y to logits without covariate effects.

        Its rows give η / β at each of the K thresholds, then ξ at each. The last row is zero.
        """
        threshold_count = self.threshold_count
        preceding_gaps = np.tri(threshold_count, threshold_count - 1, -1)
        gap_coefficients = preceding_gaps[threshold_count // 2] - preceding_gaps
        projection = np.zeros((2 * threshold_count + 1, self.dimension))
        projection[:threshold_count, INTERCEPT] = projection[:-1, MIDDLE_XI] = 1
        projection[:-1, self.gap_slice] = np.tile(gap_coefficients, (2, 1))
        return set_read_only(projection)

    @property
    def xi_projection(self) -> Floats:
        """The rows of ``logit_projection`` that give ξ."""
        return self.logit_projection[self.threshold_count : -1]

    @cached_property
    def covariance_basis(self) -> Floats:
        """The covariance of y per unit of each variance component, shape (4, D, D)."""
        basis = np.zeros((4, self.dimension, self.dimension))
        basis[0, INTERCEPT, INTERCEPT] = basis[2, MIDDLE_XI, MIDDLE_XI] = 1
        basis[1, INTERCEPT, MIDDLE_XI] = basis[1, MIDDLE_XI, INTERCEPT] = 1
        identity = np.eye(self.threshold_count)
        loadings = np.vstack([identity[self.threshold_count // 2], identity[:-1] - identity[1:]])
        xi_slice = slice(MIDDLE_XI, self.gap_slice.stop)
        basis[3, xi_slice, xi_slice] = loadings @ loadings.T
        return set_read_only(basis)

    def compute_latent_means(self, natural_parameters: Floats) -> Floats:
        """Compute the (B, K) means of ξ without the order constraint, from ``natural_parameters``.

        They are the locations of ξ, shifted by the exponential tilt of the gaps.
        """
        tilt_rates = 1 / natural_parameters[:, self.gap_slice]
        tilt_direction = np.matvec(self.covariance_basis[3][:, self.gap_slice], tilt_rates)
        tilt_offset = natural_parameters[:, self.threshold_variance_index, None] * tilt_direction
        return np.matvec(self.xi_projection, natural_parameters[:, : self.dimension] - tilt_offset)

    def compute_bounds(self, variance_scale: Floats) -> tuple[Floats, Floats]:
        """Compute the lower and upper bounds of the working parameters, each of shape (B, Q).

        ``variance_scale`` (B,) defines the working σ_δ², as in :class:`ParameterTransform`. Only
        the lower bounds of the gaps and of σ_δ are commonly active.
        """
        upper_bounds = np.full((len(variance_scale), self.parameter_count), MAX_LOGIT)
        upper_bounds[:, self.component_slice] = MAX_SD
        upper_bounds[:, self.log_beta_index] = np.log(MAX_SLOPE)
        upper_bounds[:, self.log_beta_index + 1 :] = MAX_SD_LOG_SLOPE
        lower_bounds = -upper_bounds
        lower_bounds[:, self.gap_slice], upper_bounds[:, self.gap_slice] = (
            np.log(MIN_GAP),
            np.log(MAX_LOGIT),
        )
        lower_bounds[:, self.threshold_variance_index] = np.log1p(MIN_RELATIVE_VARIANCE)
        upper_bounds[:, self.threshold_variance_index] = np.log1p(MAX_SD**2 / variance_scale)
        return lower_bounds, upper_bounds


class ParameterTransform:
    """The transformation from working to natural parameters, evaluated for B data sets.

    Parameters
    ----------
    layout : ParameterLayout
        The model's dimensions and parameter indices.
    working_parameters : ndarray, shape (B, Q)
        The optimizer's parameters.
    variance_scale : ndarray, shape (B,)
        Approximately the minimum σ_δ² that one study can detect. The log-likelihood is nearly
        quadratic in log(σ_δ² + ``variance_scale``), whether σ_δ is small or large.

    Attributes
    ----------
    natural_parameters : ndarray, shape (B, Q)
        The transformed parameters.
    jacobian : ndarray, shape (B, Q, Q)
        The derivative of ``natural_parameters`` with respect to ``working_parameters``.
    """

    def __init__(
        self, layout: ParameterLayout, working_parameters: Floats, variance_scale: Floats
    ) -> None:
        self.layout = layout
        component_start = layout.component_slice.start
        variance_index = layout.threshold_variance_index
        conditional_sd, loading, sd_study = working_parameters[:, component_start:variance_index].T
        self.natural_parameters = natural_parameters = working_parameters.copy()
        natural_parameters[:, layout.gap_slice] = np.exp(working_parameters[:, layout.gap_slice])
        natural_parameters[:, component_start] = conditional_sd**2 + loading**2
        natural_parameters[:, component_start + 1] = loading * sd_study
        natural_parameters[:, component_start + 2] = sd_study**2
        natural_parameters[:, variance_index] = variance_scale * np.expm1(
            working_parameters[:, variance_index]
        )

        # The first and second derivative of each exponential transform, and zero elsewhere.
        self._exponential_derivatives = derivatives = np.zeros_like(working_parameters)
        derivatives[:, layout.gap_slice] = natural_parameters[:, layout.gap_slice]
        derivatives[:, variance_index] = natural_parameters[:, variance_index] + variance_scale
        self.jacobian = jacobian = np.zeros((*working_parameters.shape, layout.parameter_count))
        _get_diagonal_view(jacobian)[...] = np.where(derivatives > 0, derivatives, 1)
        jacobian[:, component_start, component_start : component_start + 2] = (
            2 * working_parameters[:, component_start : component_start + 2]
        )
        jacobian[:, component_start + 1, component_start + 1] = sd_study
        jacobian[:, component_start + 1, component_start + 2] = loading
        jacobian[:, component_start + 2, component_start + 2] = 2 * sd_study

    def apply_chain_rule(self, gradient: Floats, hessian: Floats) -> tuple[Floats, Floats]:
        """Convert ``gradient`` and ``hessian`` from the natural to the working parameters."""
        component_start = self.layout.component_slice.start
        hessian = self.jacobian.mT @ hessian @ self.jacobian
        curvature = gradient * self._exponential_derivatives
        curvature[:, component_start : component_start + 3] = (
            2 * gradient[:, [component_start, component_start, component_start + 2]]
        )
        _get_diagonal_view(hessian)[...] += curvature
        hessian[:, component_start + 1, component_start + 2] += gradient[:, component_start + 1]
        hessian[:, component_start + 2, component_start + 1] += gradient[:, component_start + 1]
        return np.vecmat(gradient, self.jacobian), hessian


def _get_diagonal_view(matrices: Floats) -> Floats:
    """Return a writeable view of the diagonal of each matrix in ``matrices``."""
    return np.einsum("...ii->...i", matrices)
