"""Maximize the profile likelihood of the hazard ratio in each of B datasets."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from metacurve.harms.hazard_ratio.likelihood import (
    Derivatives,
    Trials,
    compute_loadings,
    compute_profile_loglik,
)
from metacurve.harms.hazard_ratio.penalty import compute_jeffreys_penalty
from metacurve.numerics.arrays import Bools, Floats, Ints
from metacurve.numerics.batching import take_rows
from metacurve.numerics.inference import (
    compute_degrees_of_freedom,
    compute_log_binomial_coefficient,
    compute_prediction_df,
    compute_t_limits,
)
from metacurve.numerics.optimize import maximize

MAX_COEFFICIENT = 25.0
MAX_SIGMA = 5.0
INITIAL_SIGMA = 0.3
MAX_STANDARD_ERROR = 100.0
"""A coefficient with a larger standard error is diverging to infinity."""


@dataclass(frozen=True)
class Estimates:
    """The estimates of B datasets, each with K coefficients.

    Attributes
    ----------
    beta : ndarray, shape (B, K)
        The coefficients of the log hazard ratio.
    covariance : ndarray, shape (B, K, K)
        The estimated covariance of ``beta``.
    null_projection : ndarray, shape (B, K, K)
        The projection onto the combinations of coefficients that are not estimable.
    sigma, sigma_se : ndarray, shape (B, 1), or (B, 0) for a common effect
        The between-trial standard deviation and its standard error.
    df : ndarray, shape (B,)
        The degrees of freedom of the confidence intervals.
    loglik : ndarray, shape (B,)
        The log-likelihood, without the penalty.
    converged, is_penalized : ndarray of bool, shape (B,)
        Whether the maximization converged, and whether it included the Jeffreys penalty.
    unbounded_direction : ndarray, shape (B, K)
        +1 or −1 for a coefficient that censored counts do not bound in that direction, else 0.
    """

    beta: Floats
    covariance: Floats
    null_projection: Floats
    sigma: Floats
    sigma_se: Floats
    df: Floats
    loglik: Floats
    converged: Bools
    is_penalized: Bools
    unbounded_direction: Floats

    @property
    def beta_se(self) -> Floats:
        return np.sqrt(np.diagonal(self.covariance, axis1=1, axis2=2))

    @property
    def has_divergent_coefficient(self) -> Bools:
        """Whether each coefficient (B, K) has an infinite maximum likelihood estimate.

        That is assumed if a coefficient reaches ``MAX_COEFFICIENT`` in magnitude, or its standard
        error exceeds ``MAX_STANDARD_ERROR``.
        """
        return (self.beta_se > MAX_STANDARD_ERROR) | (np.abs(self.beta) >= MAX_COEFFICIENT)

    @property
    def is_divergent(self) -> Bools:
        """Whether each dataset's likelihood has its maximum at an infinite coefficient."""
        return self.has_divergent_coefficient.any(axis=1)

    def is_estimable(self, contrasts: Floats) -> Bools:
        """Test whether each row of ``contrasts`` (L, K) is estimable per dataset, shape (B, L)."""
        return is_estimable(contrasts, self.null_projection)

    def compute_log_ratios(self, contrasts: Floats) -> tuple[Floats, Floats]:
        """Compute the log hazard ratios of ``contrasts`` (L, K), and their standard errors.

        Both have shape (B, L). A log ratio that is not estimable is NaN.
        """
        se = np.sqrt((contrasts @ self.covariance * contrasts).sum(axis=2))
        return np.where(self.is_estimable(contrasts), self.beta @ contrasts.T, np.nan), se

    def compute_p_values(self, contrasts: Floats) -> Floats:
        """Compute two-sided p-values (B, L) for the hypothesis that each of ``contrasts`` is 0."""
        log_ratios, se = self.compute_log_ratios(contrasts)
        return 2 * special.stdtr(self.df[:, None], -np.abs(log_ratios / se))

    def compute_ratios(self, contrasts: Floats, *, prediction: bool = False) -> Floats:
        """Compute hazard ratios with their 95% limits.

        Parameters
        ----------
        contrasts : ndarray, shape (L, K)
            A row of the design matrix for each ratio.
        prediction : bool
            Whether to compute prediction limits instead of confidence limits.

        Returns
        -------
        ndarray, shape (3, B, L)
            The estimates, lower limits and upper limits. NaN where a ratio is not estimable. A
            limit is 0 or infinite in the ``unbounded_direction``.
        """
        log_ratios, se = self.compute_log_ratios(contrasts)
        df = self.df
        if prediction:
            se, df = np.hypot(se, self.sigma), compute_prediction_df(df)
        limits = compute_t_limits(log_ratios, se, df[:, None])
        direction = self.unbounded_direction @ contrasts.T
        low = limits[..., 0] - np.where(direction < 0, np.inf, 0)
        high = limits[..., 1] + np.where(direction > 0, np.inf, 0)
        with np.errstate(over="ignore"):
            return np.exp([log_ratios, low, high])

    def tabulate_ratios(self, contrasts: Floats) -> dict[str, Floats]:
        """Compute the hazard ratios of ``contrasts`` (L, K) and their limits, by column name.

        Each column has shape (L,) and describes dataset 0, except ``low_any_shape`` and
        ``high_any_shape``, which are the extreme confidence limits of all B datasets.
        """
        estimate, low, high = self.compute_ratios(contrasts)
        columns = {
            "estimate": estimate[0],
            "low": low[0],
            "high": high[0],
            "low_any_shape": low.min(axis=0),
            "high_any_shape": high.max(axis=0),
        }
        if self.sigma.size:
            _, low, high = self.compute_ratios(contrasts, prediction=True)
            columns |= {"prediction_low": low[0], "prediction_high": high[0]}
        return columns


def maximize_likelihood(
    trials: Trials, is_penalized: Bools, common_beta: Floats | None = None
) -> Estimates:
    """Fit the common-effect model or, if ``common_beta`` is given, the random-effects model.

    Parameters
    ----------
    trials : Trials
        The trials of all the datasets, in B consecutive blocks of equal size.
    is_penalized : ndarray of bool, shape (B,)
        Whether to add the Jeffreys penalty to each dataset's log-likelihood.
    common_beta : ndarray, shape (B, K), optional
        The common-effect estimates, which give the starting values and the loadings.

    Returns
    -------
    Estimates
    """
    dataset_count, coefficient_count = len(is_penalized), trials.design.shape[-1]
    trial_count = len(trials.design) // dataset_count
    beta_columns = slice(coefficient_count)
    null_projection, rank = compute_null_projection(trials, dataset_count)
    initial_parameters = np.zeros((dataset_count, coefficient_count))
    parameter_bounds, loadings = np.full(coefficient_count, MAX_COEFFICIENT), None
    if common_beta is not None:
        initial_parameters = np.column_stack([common_beta, np.full(dataset_count, INITIAL_SIGMA)])
        parameter_bounds = np.append(parameter_bounds, MAX_SIGMA)
        loadings = compute_loadings(trials, common_beta.repeat(trial_count, axis=0))

    def evaluate_objective(
        x: Floats, dataset_indices: Ints, with_penalty: bool = True
    ) -> Derivatives:
        trial_indices = (dataset_indices[:, None] * trial_count + np.arange(trial_count)).ravel()
        selected_trials = take_rows(trials, trial_indices)
        beta, sigma = np.hsplit(x.repeat(trial_count, axis=0), [coefficient_count])
        objective_value, gradient, hessian = compute_profile_loglik(
            selected_trials, beta, sigma, None if loadings is None else loadings[trial_indices]
        )
        objective_value += compute_log_binomial_coefficient(
            selected_trials.events, selected_trials.patients
        ).sum(axis=1)
        objective_value, gradient, hessian = (
            array.reshape(len(x), trial_count, *array.shape[1:]).sum(axis=1)
            for array in (objective_value, gradient, hessian)
        )
        # Without unit curvature, the null space would be misclassified as divergent.
        hessian[:, beta_columns, beta_columns] -= null_projection[dataset_indices]
        if with_penalty and (penalty_mask := is_penalized[dataset_indices]).any():
            penalty, penalty_gradient, penalty_hessian = compute_jeffreys_penalty(
                selected_trials, beta, null_projection[dataset_indices]
            )
            objective_value[penalty_mask] += penalty[penalty_mask]
            gradient[penalty_mask, beta_columns] += penalty_gradient[penalty_mask]
            hessian[penalty_mask, beta_columns, beta_columns] += penalty_hessian[penalty_mask]
        return objective_value, gradient, hessian

    objective_noise = 1e-9 if common_beta is None else 1e-5
    optimum = maximize(
        evaluate_objective,
        initial_parameters,
        lower=-parameter_bounds,
        upper=parameter_bounds,
        noise=objective_noise,
    )
    loglik, covariance = optimum.value, optimum.compute_covariance()
    if is_penalized.any():
        loglik = evaluate_objective(optimum.x, np.arange(dataset_count), with_penalty=False)[0]
    se = np.where(optimum.free, np.sqrt(np.diagonal(covariance, axis1=1, axis2=2)), np.nan)
    contrast_counts = trials.contrast_counts.reshape(dataset_count, -1).sum(axis=1)
    interval_method = "wald" if common_beta is None else "t"
    return Estimates(
        beta=optimum.x[:, beta_columns],
        covariance=covariance[:, beta_columns, beta_columns],
        null_projection=null_projection,
        sigma=np.abs(optimum.x[:, coefficient_count:]),
        sigma_se=se[:, coefficient_count:],
        df=compute_degrees_of_freedom(contrast_counts, rank, interval_method),
        loglik=loglik,
        converged=optimum.converged,
        is_penalized=is_penalized,
        unbounded_direction=np.zeros((dataset_count, coefficient_count)),
    )


def is_estimable(contrasts: Floats, null_projection: Floats) -> Bools:
    """Test whether each row of ``contrasts`` (L, K) is orthogonal to each null space.

    ``null_projection`` has shape (B, K, K), and the result has shape (B, L).
    """
    return np.abs(contrasts @ null_projection).max(axis=2) < 1e-6


def compute_within_trial_design(trials: Trials) -> Floats:
    """Compute the design (T, A, K) of ``trials`` relative to each one's largest arm.

    The baseline absorbs any term that is common to a trial's arms. An empty arm's row is zero.
    """
    largest_arm_indices = trials.patients.argmax(axis=1)[:, None, None]
    differences = trials.design - np.take_along_axis(trials.design, largest_arm_indices, axis=1)
    return differences * (trials.patients > 0)[..., None]


def compute_null_projection(trials: Trials, dataset_count: int) -> tuple[Floats, Floats]:
    """Compute the null-space projection (B, K, K) and rank (B,) of each within-trial design.

    ``trials`` consists of B = ``dataset_count`` consecutive blocks of equal size.
    """
    coefficient_count = trials.design.shape[-1]
    within_trial_design = compute_within_trial_design(trials).reshape(
        dataset_count, -1, coefficient_count
    )
    row_space_projection = np.linalg.pinv(within_trial_design, rcond=1e-10) @ within_trial_design
    rank = np.trace(row_space_projection, axis1=1, axis2=2).round()
    return np.eye(coefficient_count) - row_space_projection, rank
