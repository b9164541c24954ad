"""The censored binomial likelihood of the arms' event counts, with finite-difference derivatives.

Parameter arrays have the shape (problems, points, parameters), where the points are a stencil
around each problem's current value. A copula, a distribution or a penalty therefore needs no
analytic derivatives, and costs one pass over all the points.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from metacurve.harms.binomial import compute_binomial_terms
from metacurve.harms.copula_integration import RowSelection, integrate_along_path
from metacurve.harms.incidence.data import Batch
from metacurve.harms.incidence.parameters import Model, Parameters
from metacurve.numerics.arrays import Floats, Ints
from metacurve.numerics.batching import CACHE_CHUNK_SIZE, iterate_chunks
from metacurve.numerics.differences import compute_derivatives, get_stencil
from metacurve.numerics.quadrature import get_hermite_rule

type Transform = Callable[[Floats], Floats]
"""Maps stencil points (problems, points, parameters) to parameter vectors of the same shape."""

_NONSMOOTH_STEP_SCALE = 100.0
_HERMITE_NODE_COUNT = 21
_MODE_ITERATION_COUNT = 7


@dataclass(frozen=True)
class Likelihood:
    """The log-likelihood of a model on a batch, without the binomial coefficients.

    Attributes
    ----------
    model : Model
        The model specification.
    batch : Batch
        The data sets.
    use_full_rule, use_fine_grid : bool
        The integration rule, as for ``RuleCache.get_rule``. The default is the coarse rule.
    """

    model: Model
    batch: Batch
    use_full_rule: bool = False
    use_fine_grid: bool = False

    def __call__(
        self,
        x: Floats,
        dataset_indices: Ints,
        free_count: int,
        transform: Transform | None = None,
    ) -> tuple[Floats, Floats, Floats]:
        """Evaluate the objective, including any penalty, and its derivatives.

        Parameters
        ----------
        x : ndarray, shape (problems, parameters)
            The points at which to evaluate the objective.
        dataset_indices : ndarray of int, shape (problems,)
            The data set of each row of ``x``.
        free_count : int
            The number of leading columns of ``x`` to differentiate with respect to.
        transform : callable, optional
            Converts points to parameter vectors, if ``x`` is a reparameterization.

        Returns
        -------
        objective_value : ndarray, shape (problems,)
        gradient : ndarray, shape (problems, free_count)
        hessian : ndarray, shape (problems, free_count, free_count)
        """
        values, gradients, hessians = self.evaluate_terms(x, dataset_indices, free_count, transform)
        return values.sum(axis=1), gradients.sum(axis=1), hessians.sum(axis=1)

    def evaluate_terms(
        self,
        x: Floats,
        dataset_indices: Ints,
        free_count: int,
        transform: Transform | None = None,
    ) -> tuple[Floats, Floats, Floats]:
        """Like :meth:`__call__`, but with a second axis for each trial and then any penalty."""
        model, stencil = self.model, get_stencil(free_count)
        # A larger finite-difference step averages over the non-differentiable points.
        step_scale = np.where(model.is_nonsmooth(x), _NONSMOOTH_STEP_SCALE, 1.0)[:, None, None]
        stencil_points = x[:, None].repeat(len(stencil), axis=1)
        stencil_points[..., :free_count] += step_scale * stencil
        parameters = model.unpack_parameters(
            stencil_points if transform is None else transform(stencil_points)
        )
        terms: tuple[Floats, ...]
        if model.random_effects:
            loglik = self._integrate_trial_effects(parameters, dataset_indices)
            terms = compute_derivatives(loglik, free_count)
        else:
            risk = self.compute_probabilities(parameters, dataset_indices)
            terms = self._evaluate_binomial(risk, dataset_indices, free_count)
        if model.penalized:
            risk = self.compute_probabilities(parameters, dataset_indices)
            penalty = self._compute_penalty(risk, dataset_indices)[:, None]
            terms = tuple(
                map(np.hstack, zip(terms, compute_derivatives(penalty, free_count), strict=True))
            )
        values, gradients, hessians = terms
        return values, gradients / step_scale, hessians / step_scale[..., None] ** 2

    def compute_objective_value(
        self, x: Floats, dataset_indices: Ints, transform: Transform | None = None
    ) -> Floats:
        """Evaluate the objective at each row of ``x``, without derivatives.

        The parameters are as for :meth:`__call__`, and the result has shape (problems,).
        """
        return self(x, dataset_indices, 0, transform)[0]

    def compute_probabilities(
        self, parameters: Parameters, dataset_indices: Ints, effects: Floats | None = None
    ) -> Floats:
        """Integrate the cumulative incidence over each arm's follow-up distribution.

        Parameters
        ----------
        parameters : Parameters
            The model parameters, with the leading axes (problems, points).
        dataset_indices : ndarray of int, shape (problems,)
            The data set of each problem.
        effects : ndarray, shape (problems, arms, points), optional
            The random effect of each arm's trial on the log hazard.

        Returns
        -------
        ndarray, shape (problems, arms, points)
            The probability that the event precedes the end of follow-up.
        """
        model, batch = self.model, self.batch
        rule = batch.rules.get_rule(
            has_copula=model.copula is not None,
            use_full_rule=self.use_full_rule,
            use_fine_grid=self.use_fine_grid,
        )
        point_count, arm_count = parameters.location.shape[1], batch.follow_up_indices.shape[1]
        if model.covariate_count:
            linear_predictor = (parameters.coefficients[:, None] * batch.design[:, None, :]).sum(
                axis=3
            )
            effects = linear_predictor if effects is None else effects + linear_predictor
        # The copies make the points the first axis. Points with the same F or ψ are deduplicated.
        log_reference = batch.log_reference[dataset_indices, None]
        intercept = parameters.location - parameters.shape * log_reference
        curve_coefficients = np.array([intercept, parameters.shape]).T.copy()
        curve_coefficients, curve_index = (
            _find_unique_rows(curve_coefficients)
            if effects is None
            else (curve_coefficients, np.s_[:])
        )
        effects = None if effects is None else effects.reshape(-1, point_count).T[..., None].copy()
        if model.copula is not None:
            taus, psi_index = _find_unique_rows(parameters.kendall_tau.T.copy())
            psi = model.copula.compute_parameter(taus)[..., None]

        follow_up_indices = batch.follow_up_indices[dataset_indices].ravel()
        node_counts = rule.node_counts[follow_up_indices]
        risk = np.empty((point_count, follow_up_indices.size))
        for arm_indices, node_count in _iterate_arm_chunks(node_counts, point_count):
            problem_indices, node_index = (
                arm_indices // arm_count,
                (follow_up_indices[arm_indices], slice(node_count)),
            )
            chunk_coefficients, rule_values = (
                curve_coefficients.take(problem_indices, axis=1),
                rule.values[node_index],
            )
            z = (
                chunk_coefficients[..., :1]
                + chunk_coefficients[..., 1:] * rule.log_times[node_index]
            )
            u = model.distribution.compute_cdf(
                z, None if effects is None else effects.take(arm_indices, axis=1)
            )
            if model.copula is None:
                risk[:, arm_indices] = np.einsum("...k,...k", u, rule_values)[curve_index]
            else:
                u, chunk_psi = u[curve_index], psi.take(problem_indices, axis=1)
                risk[:, arm_indices] = integrate_along_path(
                    model.copula, u, rule_values, chunk_psi, psi_index
                )
        return np.clip(risk.T, 1e-200, 1 - 1e-14, order="C").reshape(-1, arm_count, point_count)

    def _compute_penalty(self, risk: Floats, dataset_indices: Ints) -> Floats:
        """Compute half the log determinant of the information on the regression coefficients.

        The information is that of a complementary log–log regression with probabilities ``risk``
        (problems, arms, points). It omits the shape and the dependence, which the penalty must not
        shrink. ``dataset_indices`` gives each problem's data set, and the result has shape
        (problems, points).
        """
        arm_information = self.batch.patients[
            dataset_indices, :, None
        ] * _compute_cloglog_information(risk)
        design = np.column_stack([np.ones(risk.shape[1]), self.batch.design])
        information = np.einsum("mas,ai,aj->msij", arm_information, design, design)
        # Without one trial, a coefficient can be inestimable. It is given unit information.
        observed_design = design * (self.batch.patients[dataset_indices, :, None] > 0)
        row_space_projection = np.linalg.pinv(observed_design, rcond=1e-10) @ observed_design
        information += ((1 + 1e-12) * np.eye(design.shape[1]) - row_space_projection)[:, None]
        return 0.5 * np.linalg.slogdet(information)[1]

    def _evaluate_binomial(
        self, risk: Floats, dataset_indices: Ints, free_count: int
    ) -> tuple[Floats, ...]:
        """Compute each trial's binomial log-likelihood, gradient and Hessian by the chain rule.

        ``risk`` (problems, arms, points) holds the event probabilities on the stencil of
        ``free_count`` parameters, and ``dataset_indices`` gives each problem's data set.
        Differencing each log probability, not their sum, preserves the zero curvature of a ridge.
        """
        _, slope, curvature = compute_derivatives(np.log(risk), free_count)
        p, q = risk[..., 0], 1 - risk[..., 0]
        kernel, logit_score, logit_information = compute_binomial_terms(
            p, q, *self.batch.select_counts(dataset_indices)
        )
        score, information = logit_score / q, (logit_information - logit_score * p) / q**2
        slope_outer_product = slope[..., :, None] * slope[..., None, :]
        hessians = (
            score[..., None, None] * curvature - information[..., None, None] * slope_outer_product
        )
        return tuple(map(self.batch.sum_by_trial, (kernel, score[..., None] * slope, hessians)))

    def _integrate_trial_effects(self, parameters: Parameters, dataset_indices: Ints) -> Floats:
        """Integrate each trial's likelihood over its random effect by adaptive quadrature.

        ``parameters`` and ``dataset_indices`` are as for :meth:`compute_probabilities`. Return the
        marginal log-likelihoods, of shape (problems, trials, points).
        """
        batch, sd = self.batch, parameters.sd[:, None]
        events, max_events, patients = (
            counts[..., None] for counts in batch.select_counts(dataset_indices)
        )
        observed_variance = events * (patients - events) / (patients + 1)

        def compute_risk(z: Floats) -> Floats:
            effects = sd * z[:, batch.trial_indices]
            return self.compute_probabilities(parameters, dataset_indices, effects)

        # A fixed number of iterations keeps the mode a smooth function of the parameters.
        mode = np.zeros((len(dataset_indices), batch.first_arm_indices.size, sd.shape[2]))
        for _ in range(_MODE_ITERATION_COUNT):
            risk = compute_risk(mode)
            slope = (special.logit(compute_risk(mode + 1e-3)) - special.logit(risk)) / 1e-3
            _, residual, variance = compute_binomial_terms(
                risk, 1 - risk, events, max_events, patients
            )
            score = batch.sum_by_trial(slope * residual) - mode
            # The geometric mean of the fitted and observed variances prevents overshooting where
            # the fitted count is far too small.
            variance = np.maximum(variance, np.sqrt(variance * observed_variance))
            precision = 1 + batch.sum_by_trial(slope**2 * variance)
            step = score / precision
            mode = mode + step / np.sqrt(1 + (step * sd / 3) ** 2)

        log_terms = []
        for node, weight in zip(*get_hermite_rule(_HERMITE_NODE_COUNT), strict=True):
            z = mode + node / np.sqrt(precision)
            risk = compute_risk(z)
            conditional_loglik = batch.sum_by_trial(
                compute_binomial_terms(risk, 1 - risk, events, max_events, patients).kernel
            )
            log_terms.append(conditional_loglik + np.log(weight) + (node**2 - z**2) / 2)
        return np.logaddexp.reduce(log_terms) - np.log(precision) / 2


def _find_unique_rows(rows: Floats) -> tuple[Floats, RowSelection]:
    """Return the unique rows of ``rows``, and the index that expands them to ``rows``.

    The index is a full slice if all rows differ, or if all are equal and can be broadcast.
    """
    row_keys = [row.tobytes() for row in rows]
    unique_keys = list(dict.fromkeys(row_keys))
    if len(unique_keys) in (1, len(row_keys)):
        return rows[: len(unique_keys)], slice(None)
    return rows[[row_keys.index(row_key) for row_key in unique_keys]], [
        unique_keys.index(row_key) for row_key in row_keys
    ]


def _iterate_arm_chunks(node_counts: Ints, point_count: int) -> Iterator[tuple[Ints, int]]:
    """Yield chunks of arm indices, each with the maximum of its arms' ``node_counts``.

    The chunk size is limited by ``CACHE_CHUNK_SIZE`` for ``point_count`` stencil points per node.
    Arms are in decreasing order of node count, to minimize padding.
    """
    remaining_indices = np.argsort(-node_counts, kind="stable")
    while remaining_indices.size:
        node_count = int(node_counts[remaining_indices[0]])
        # An arm needs both z and F(z) at every point and node.
        chunk = next(
            iterate_chunks(remaining_indices.size, 2 * point_count * node_count, CACHE_CHUNK_SIZE)
        )
        yield remaining_indices[chunk], node_count
        remaining_indices = remaining_indices[chunk.stop :]


def _compute_cloglog_information(risk: Floats) -> Floats:
    return (1 - risk) * np.log1p(-risk) * (np.log1p(-risk) / risk)
