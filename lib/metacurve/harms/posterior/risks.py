"""The posterior of the risk over time, from one treatment's arms or from the hazard ratios."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial

import numpy as np

from metacurve.harms.competing_risks import (
    CompetingEvent,
    pool_competing_events_by_level,
    standardize_competing_events,
)
from metacurve.harms.follow_up import FollowUp
from metacurve.harms.options import Estimand
from metacurve.harms.posterior.arms import Arms, Link
from metacurve.harms.posterior.mixed_model import Variances
from metacurve.harms.posterior.onset import sample_shapes
from metacurve.harms.posterior.ratios import RatioPosterior
from metacurve.harms.posterior.sampling import Draws, MixedModelProblem, sample_problem
from metacurve.harms.posterior.shapes import Shapes
from metacurve.numerics.arrays import Floats
from metacurve.numerics.quadrature import get_hermite_rule

LOG_HAZARD_PRIOR_MEAN = -2.0
LOG_HAZARD_PRIOR_SD = 4.0
COEFFICIENT_PRIOR_SD = 3.0
TRIAL_LENGTH_PRIOR_SD = 0.25
"""The prior SD of the slope of a trial's log hazard on its log mean follow-up.

Long and short trials enrol different patients. This term limits what their differences can say
about the hazard's shape.
"""
_MIN_TRIAL_VARIANCE = 1e-12
_AVERAGE_NODE_COUNT = 9


@dataclass(frozen=True, kw_only=True)
class RiskPosterior:
    """R weighted draws of the risk curves of L levels, which are treatments or covariate levels.

    Attributes
    ----------
    shapes : Shapes
        The shapes that ``draws.shape_indices`` index.
    draws : Draws
        The draws of the mixed model, for their weights, shapes and SDs.
    log_hazards : ndarray, shape (R, L)
        The log cumulative hazard of a typical trial at ``shapes.reference_time``.
    sds : ndarray, shape (R, L) or (R, 1)
        Its SD between trials.
    competing_events : tuple of CompetingEvent
        The competing event at each level.
    """

    shapes: Shapes
    draws: Draws
    log_hazards: Floats
    sds: Floats
    competing_events: tuple[CompetingEvent, ...]

    @property
    def has_competing_event(self) -> bool:
        return not all(event.is_absent for event in self.competing_events)

    def compute_risks(
        self, times: Floats, estimand: Estimand, *, prediction: bool = False
    ) -> Floats:
        """Compute draws (R, L, times) of ``estimand``, in a new trial if ``prediction``."""
        hazards = self._compute_reference_hazards(prediction)
        if estimand == "net_risk" or not self.has_competing_event:
            exposures = self.shapes.compute_cumulative_hazard(times)[self.draws.shape_indices]
            return -np.expm1(-hazards[..., None] * exposures[:, None])
        risks = np.empty((*hazards.shape, len(times)))
        for level_index, competing_event in enumerate(self.competing_events):
            nodes, weights = competing_event.build_rule(times)
            exposures = self.shapes.compute_cumulative_hazard(nodes)
            for time_index, node_weights in enumerate(weights):
                node_exposures = exposures[self.draws.shape_indices, time_index]
                node_risks = -np.expm1(-hazards[:, level_index, None] * node_exposures)
                risks[:, level_index, time_index] = node_risks @ node_weights
        return risks

    def compute_average_risks(self, times: Floats, estimand: Estimand) -> Floats:
        """Compute draws (R, L, times) of the mean of ``estimand`` over the trials' effects."""
        nodes, weights = get_hermite_rule(_AVERAGE_NODE_COUNT)
        trials = (replace(self, log_hazards=self.log_hazards + self.sds * node) for node in nodes)
        return np.tensordot(weights, [trial.compute_risks(times, estimand) for trial in trials], 1)

    def compute_hazards(self, times: Floats, *, prediction: bool = False) -> Floats:
        """Compute draws (R, L, times) of the hazard, in a new trial if ``prediction``."""
        shape_hazards = self.shapes.compute_hazard(times)[self.draws.shape_indices]
        return self._compute_reference_hazards(prediction)[..., None] * shape_hazards[:, None]

    def tabulate(self, name: str, compute_draws: Callable[..., Floats]) -> dict[str, Floats]:
        """Summarize ``compute_draws(prediction=...)`` (R, L, times) as flat columns for ``name``.

        They are the median and its limits and, with random effects, the prediction interval.
        """
        estimate, low, high = self.draws.summarize(compute_draws(prediction=False)).reshape(3, -1)
        columns = {name: estimate, f"{name}_low": low, f"{name}_high": high}
        if self.sds.any():
            limits = self.draws.summarize(compute_draws(prediction=True)).reshape(3, -1)
            columns["prediction_low"] = np.minimum(limits[1], low)
            columns["prediction_high"] = np.maximum(limits[2], high)
        return columns

    def tabulate_risks_and_excess(self, times: Floats, estimand: Estimand) -> dict[str, Floats]:
        """Summarize ``estimand`` at ``times``, and each level's excess over the first level.

        The estimated excess is the difference of the estimated risks, and is NaN for the first.
        """
        compute_draws = cache(partial(self.compute_risks, times, estimand))
        columns, risks = self.tabulate("risk", compute_draws), compute_draws(prediction=False)
        estimates = columns["risk"].reshape(-1, len(times))
        excess = estimates - estimates[0]
        _, low, high = self.draws.summarize(risks - risks[:, :1])
        values = np.array([excess, np.minimum(low, excess), np.maximum(high, excess)])
        values[:, 0] = np.nan
        names = "excess", "excess_low", "excess_high"
        return columns | dict(zip(names, values.reshape(3, -1), strict=True))

    def _compute_reference_hazards(self, prediction: bool) -> Floats:
        trial_effects = self.sds * self.draws.new_trial_effects[:, None] if prediction else 0
        return np.exp(self.log_hazards + trial_effects)


def sample_risks(
    arms: Arms,
    design: Floats,
    level_design: Floats,
    membership: Floats,
    *,
    random_effects: bool | None,
) -> RiskPosterior:
    """Sample the risk curves of one treatment from its own ``arms``.

    ``design`` (A, terms) and ``level_design`` (L, terms) encode the covariates, without an
    intercept. ``membership`` (A, L) marks the arms whose competing events describe each level.
    ``random_effects`` defaults to True with several trials, and needs both events and non-events.
    """
    random_effects = arms.trial_count > 1 if random_effects is None else random_effects
    random_effects &= not arms.boundary_side
    shapes = sample_shapes(arms)
    # One pseudo-event, or non-event, makes the one finite limit at least as wide as the exact one.
    pseudo_events = arms.boundary_side * arms.patients / arms.patients.sum()
    arms = replace(arms, events=arms.events - pseudo_events) if arms.boundary_side else arms
    link = arms.linearize_link(shapes)
    draws = _sample_log_hazard(arms, link, design, random_effects=random_effects)
    return RiskPosterior(
        shapes=shapes,
        draws=draws,
        log_hazards=draws.coefficients[:, :1] + draws.coefficients[:, 1:] @ level_design.T,
        sds=draws.sds[:, None],
        competing_events=pool_competing_events_by_level(
            list(arms.follow_ups), arms.patients, membership
        ),
    )


def derive_risks(ratios: RatioPosterior) -> RiskPosterior:
    """Sample every treatment's risk curve as the control's, with its hazard times the ratio.

    ``ratios`` must have one coefficient per treatment. The baseline hazard is estimated from all
    its arms, with the estimated ratios as offsets. That average is nearly independent of the
    ratios, whereas the hazard in the control arms is not.
    """
    ratio_draws, shapes, arms = ratios.draws, ratios.shapes, ratios.arms
    estimates, log_ratios, slopes = (
        np.insert(array, 0, 0, axis=1)
        for array in (
            ratio_draws.coefficients_by_shape,
            ratio_draws.coefficients,
            ratios.baseline_slopes,
        )
    )
    treatment_variance = ratio_draws.summarize(ratio_draws.sds)[0] ** 2 / 2
    draws = _sample_log_hazard(
        arms,
        ratios.link,
        np.empty((len(arms.patients), 0)),
        offsets=estimates[:, arms.treatment_indices],
        treatment_variance=treatment_variance,
        random_effects=arms.trial_count > 1,
        # The ratios use a coordinate for each coefficient and baseline slope, and four others.
        first_dimension=2 * log_ratios.shape[1] + 2,
    )
    # The ratios depend on the mean baseline, so its draws replace their own independent errors.
    baseline_errors = draws.coefficients - draws.coefficients_by_shape[draws.shape_indices]
    deviates = baseline_errors / draws.compute_sd(baseline_errors)
    log_ratios += slopes * ratios.baseline_se * (deviates - ratio_draws.auxiliary_deviates[:, None])

    event_counts = arms.imputed_events + 0.5 * arms.patients / arms.patients.sum()
    precisions = 1 / (1 / event_counts + treatment_variance)
    # A treatment under which every patient had the event says nothing of the baseline.
    has_non_events = np.bincount(arms.treatment_indices, arms.patients - arms.imputed_events) > 0
    proportions = np.bincount(arms.treatment_indices, precisions) * has_non_events
    proportions /= proportions.sum()
    baseline_shifts = np.log(
        np.exp(log_ratios - estimates[ratio_draws.shape_indices]) @ proportions
    )
    trial_sds = draws.sds[:, None] * (1 + slopes - (slopes @ proportions)[:, None])
    weights = draws.weights * ratio_draws.weights
    return RiskPosterior(
        shapes=shapes,
        draws=replace(draws, weights=weights / weights.sum(), is_widened=ratio_draws.is_widened),
        log_hazards=draws.coefficients - baseline_shifts[:, None] + log_ratios,
        sds=np.sqrt(trial_sds**2 + ratio_draws.sds[:, None] ** 2 / 2),
        competing_events=_get_competing_events(
            *map(
                tuple, (arms.follow_ups, arms.patients, arms.trial_indices, arms.treatment_indices)
            )
        ),
    )


def describe_baseline_priors(*, random_effects: bool) -> list[str]:
    """Describe the model of the baseline hazard, for a methods paragraph."""
    sentences = [
        f"The log cumulative hazard at the typical follow-up had a N(−{-LOG_HAZARD_PRIOR_MEAN:g}, "
        f"{LOG_HAZARD_PRIOR_SD:g}²) prior."
    ]
    if random_effects:
        sentences += [
            "It varied normally between trials, and risks are those of a typical trial, whose "
            "random effect is 0.",
            f"A N(0, {TRIAL_LENGTH_PRIOR_SD}²) slope on each trial's log mean follow-up allowed "
            "long and short trials to enrol different patients.",
        ]
    return sentences


@lru_cache(maxsize=4)
def _get_competing_events(
    follow_ups: tuple[FollowUp, ...], *arm_values: tuple[float, ...]
) -> tuple[CompetingEvent, ...]:
    """Return the standardized competing events, which the outcomes of a review share.

    ``arm_values`` are the other arguments of ``standardize_competing_events``, as tuples.
    """
    return tuple(standardize_competing_events(follow_ups, *map(np.array, arm_values)))


def _sample_log_hazard(
    arms: Arms,
    link: Link,
    design: Floats,
    *,
    random_effects: bool,
    offsets: Floats | float = 0.0,
    treatment_variance: float = 0.0,
    first_dimension: int = 0,
) -> Draws:
    """Sample an intercept and the coefficients of ``design`` (A, terms), with trial effects.

    ``offsets`` (S, A) is the known part of the log hazard, and ``treatment_variance`` its
    variance between the treatments of a trial. The other arguments are as for
    ``MixedModelProblem`` and :func:`sample_problem`.

    The counts reweight the shapes only with ``random_effects`` and equal follow-up within every
    trial. Otherwise the model would explain any difference between trials, or between a trial's
    doses, by an extreme shape.
    """
    arm_counts = arms.trial_sizes.repeat(arms.trial_sizes)
    trial_lengths = arms.sum_by_trial(arms.log_mean_follow_ups) / arm_counts
    trial_lengths -= trial_lengths[arms.trial_starts].mean()
    trial_error_variances = arms.sum_by_trial(arms.follow_up_log_sds**2) / arm_counts
    prior_sds = [LOG_HAZARD_PRIOR_SD, *[COEFFICIENT_PRIOR_SD] * design.shape[1]]
    prior_variances = np.square([*prior_sds, TRIAL_LENGTH_PRIOR_SD])

    def build_variances(sds: Floats) -> Variances:
        return Variances(
            trial=sds**2 + trial_error_variances + _MIN_TRIAL_VARIANCE,
            treatment=np.array([treatment_variance]),
            arm=arms.within_trial_error_variances,
            coefficients=prior_variances,
        )

    draws = sample_problem(
        MixedModelProblem(
            arms=arms,
            link=link,
            design=np.vstack([np.ones(len(design)), design.T, trial_lengths * random_effects]),
            offsets=offsets + LOG_HAZARD_PRIOR_MEAN,
            build_variances=build_variances,
            random_effects=random_effects,
            updates_shape=random_effects and arms.has_equal_follow_up,
        ),
        first_dimension=first_dimension,
    )
    prior_means = np.append(LOG_HAZARD_PRIOR_MEAN, np.zeros(design.shape[1]))
    return replace(
        draws,
        coefficients=draws.coefficients[:, :-1] + prior_means,
        coefficients_by_shape=draws.coefficients_by_shape[:, :-1] + prior_means,
    )
