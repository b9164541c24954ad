"""Maximum likelihood estimation for a batch of data sets.

Newton's method starts from each peak of the grid search, with the coarse integration rule. The
best local maxima are then refined with the full rule.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from metacurve.harms.incidence.cutoff_correction import CutoffCorrection, build_cutoff_correction
from metacurve.harms.incidence.data import Batch
from metacurve.harms.incidence.grid_search import GridProfile, run_grid_search
from metacurve.harms.incidence.likelihood import Likelihood
from metacurve.harms.incidence.optimization import maximize_likelihood
from metacurve.harms.incidence.parameters import Model
from metacurve.numerics.arrays import Bools, Floats, Ints, set_read_only
from metacurve.numerics.batching import put_rows
from metacurve.numerics.inference import compute_log_binomial_coefficient
from metacurve.numerics.optimize import Optimum, select_best_starts

_MAX_REFINEMENT_DEFICIT = 0.5
"""A local maximum is refined if its value is within this distance of the highest."""
_MAX_COEFFICIENT_SE = 30.0
_PSEUDO_EVENT_COUNT = 3


@dataclass(frozen=True)
class Estimates:
    """The maximum likelihood estimate of each data set.

    Attributes
    ----------
    model : Model
        The model specification.
    batch : Batch
        The data sets.
    refined : bool
        Whether results use the full integration rule where the coarse one is inaccurate.
    grid : GridProfile
        The result of the grid search.
    theta : ndarray, shape (data sets, parameters)
        The estimated parameter vectors.
    covariance : ndarray, shape (data sets, parameters, parameters)
        The estimated covariance of ``theta``.
    value : ndarray, shape (data sets,)
        The objective, including any penalty and excluding the binomial coefficients.
    coarse_value : ndarray, shape (data sets,)
        The objective under the coarse rule, before refinement.
    converged : ndarray of bool, shape (data sets,)
        Whether the maximization converged.
    has_zero_risk : ndarray of bool, shape (data sets,)
        Whether there are no events and no penalty, so that the risk is 0 regardless of ``theta``.
    """

    model: Model
    batch: Batch
    refined: bool
    grid: GridProfile
    theta: Floats
    covariance: Floats
    value: Floats
    coarse_value: Floats
    converged: Bools
    has_zero_risk: Bools

    @cached_property
    def has_unit_risk(self) -> Bools:
        """Whether each data set is unpenalized with an event in every patient, so its risk is 1."""
        has_event_in_all_patients = (self.batch.events == self.batch.patients).all(axis=1)
        return set_read_only(np.logical_and(has_event_in_all_patients, not self.model.penalized))

    @cached_property
    def is_divergent(self) -> Bools:
        """Whether each data set has a covariate coefficient with no finite estimate.

        That is assumed if a coefficient's variance is not positive, or its standard error exceeds
        ``_MAX_COEFFICIENT_SE``.
        """
        coefficient_variances = self.covariance.diagonal(axis1=1, axis2=2)[
            :, 1 : self.model.coefficient_count
        ]
        return set_read_only(
            ((coefficient_variances <= 0) | (coefficient_variances > _MAX_COEFFICIENT_SE**2)).any(
                axis=1
            )
        )

    @cached_property
    def cutoff_correction(self) -> CutoffCorrection | None:
        """The correction of the profile cutoff for the sampling error of the curves.

        It is None under independence, with random effects, or if intervals are unadjusted.
        """
        model = self.model
        if model.copula is None or model.random_effects or not model.is_adjusted:
            return None
        ridge = self.grid.ridge if model.estimates_tau else self.theta[:, None]
        return set_read_only(build_cutoff_correction(model, self.batch, ridge, self.theta))

    @cached_property
    def loglik(self) -> Floats:
        """The log-likelihood, including the binomial coefficients and excluding any penalty."""
        batch, unpenalized_model = self.batch, replace(self.model, penalized=False)
        likelihood = replace(self.build_final_likelihood(), model=unpenalized_model)
        loglik_kernel = likelihood.compute_objective_value(self.theta, np.arange(len(self.theta)))
        log_binomial_coefficients = compute_log_binomial_coefficient(
            batch.events, batch.patients
        ).sum(axis=1)
        return set_read_only(loglik_kernel * ~self.has_zero_risk + log_binomial_coefficients)

    def compute_fitted_probabilities(self) -> Floats:
        """Compute the event probabilities (data sets, arms), with any random effects at 0."""
        parameters = self.model.unpack_parameters(self.theta[:, None])
        likelihood = self.build_final_likelihood()
        risk = likelihood.compute_probabilities(parameters, np.arange(len(self.theta)))
        return risk[..., 0] * ~self.has_zero_risk[:, None]

    def build_final_likelihood(self) -> Likelihood:
        """Build the likelihood with the integration rule of the reported results."""
        use_full_rule = self.refined and bool(self.model.needs_full_rule(self.theta).any())
        return Likelihood(
            self.model, self.batch, use_full_rule=use_full_rule, use_fine_grid=use_full_rule
        )


def estimate_parameters(model: Model, batch: Batch, *, refine: bool = True) -> Estimates:
    """Maximize the likelihood of every data set from multiple starting points.

    Parameters
    ----------
    model : Model
        The model specification.
    batch : Batch
        The data sets.
    refine : bool
        Whether to finish with the full integration rule where the coarse one is inaccurate.

    Returns
    -------
    Estimates
    """
    has_no_events = batch.events.sum(axis=1) == 0
    has_zero_risk = has_no_events & (not model.penalized)
    # With no events there is no maximum, but pseudo-counts give starting points for upper limits.
    pseudo_counts = _PSEUDO_EVENT_COUNT * batch.patients / batch.patients.sum(axis=1, keepdims=True)
    grid_events = np.where(has_zero_risk[:, None], pseudo_counts, batch.events)
    grid_limits = np.where(has_zero_risk[:, None], np.nan, batch.max_events)
    grid_batch = replace(batch, events=grid_events, max_events=grid_limits)
    grid = run_grid_search(Likelihood(model, grid_batch))

    # With no events the shape and the dependence are unidentified, and are fixed at κ = 1, τ = 0.
    is_start = grid.is_peak.copy()
    is_start[has_no_events] = np.arange(is_start.shape[1]) == grid.origin_index
    dataset_indices, point_indices = np.nonzero(is_start)
    is_grid_parameter = np.arange(model.parameter_count) >= model.regular_count
    is_fixed = (has_no_events[:, None] & is_grid_parameter | has_zero_risk[:, None])[
        dataset_indices
    ]

    starts = grid.theta[dataset_indices, point_indices]
    optima = maximize_likelihood(Likelihood(model, batch), starts, dataset_indices, is_fixed)
    coarse_values = optima.value.copy()
    if refine:
        _refine_optima(
            Likelihood(model, batch, use_full_rule=True), optima, dataset_indices, is_fixed
        )

    # Ties are broken in favor of a maximization that converged.
    best_rows = select_best_starts(dataset_indices, optima.value + 1e-4 * optima.converged)
    return Estimates(
        model=model,
        batch=batch,
        refined=refine,
        grid=grid,
        theta=optima.x[best_rows],
        covariance=optima.compute_covariance()[best_rows],
        value=optima.value[best_rows] * ~has_zero_risk,
        coarse_value=coarse_values[best_rows] * ~has_zero_risk,
        converged=optima.converged[best_rows],
        has_zero_risk=has_zero_risk,
    )


def _refine_optima(
    likelihood: Likelihood, optima: Optimum, dataset_indices: Ints, is_fixed: Bools
) -> None:
    """Re-maximize ``optima`` in place under ``likelihood``, which uses the full rule.

    ``dataset_indices`` gives each optimum's data set, and ``is_fixed`` (optima, parameters) marks
    the fixed parameters. Only distinct local maxima within ``_MAX_REFINEMENT_DEFICIT`` of their
    data set's highest are refined.
    """
    is_pending = likelihood.model.needs_full_rule(optima.x) & ~is_fixed.all(axis=1)
    if not is_pending.any():
        return
    descending_order = np.argsort(-optima.value, kind="stable")
    deduplication_keys = np.column_stack([dataset_indices, optima.x.round(1)])[descending_order]
    duplicate_rows = np.delete(
        descending_order, np.unique(deduplication_keys, axis=0, return_index=True)[1]
    )
    optima.value[duplicate_rows] = -np.inf
    while True:
        max_values = optima.value[select_best_starts(dataset_indices, optima.value)]
        is_selected = is_pending & (
            optima.value > max_values[dataset_indices] - _MAX_REFINEMENT_DEFICIT
        )
        if not is_selected.any():
            return
        starts = optima.x[is_selected]
        refined_optima = maximize_likelihood(
            likelihood, starts, dataset_indices[is_selected], is_fixed[is_selected]
        )
        put_rows(optima, is_selected, refined_optima)
        is_pending &= ~is_selected
