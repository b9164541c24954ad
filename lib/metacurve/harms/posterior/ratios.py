"""The posterior of the within-trial hazard ratios.

Each trial's baseline has a flat prior, which for rare events is equivalent to conditioning on the
trial's total count. The counts do not reweight the shapes: long and short trials enrol different
patients, so their differences must not alter a randomized comparison.
"""

from dataclasses import dataclass, replace

import numpy as np

from metacurve.harms.posterior.arms import Arms, Link
from metacurve.harms.posterior.mixed_model import Variances
from metacurve.harms.posterior.sampling import Draws, MixedModelProblem, sample_problem
from metacurve.harms.posterior.shapes import Shapes
from metacurve.numerics.arrays import Floats

LOG_RATIO_PRIOR_SD = 1.75
MIN_P_VALUE = 1e-4
"""The draws cannot resolve a smaller tail probability."""
_BASELINE_VARIANCE = 1e4
_BASELINE_PRIOR_EVENTS = 2.0
_SLOPE_PRIOR_FACTOR = 2.0


@dataclass(frozen=True, kw_only=True)
class RatioPosterior:
    """Draws of the K coefficients of the log hazard ratio, with the data that they came from.

    Attributes
    ----------
    arms, shapes, link : Arms, Shapes, Link
        The arms, informative or not, the equally probable shapes, and the link under each.
    design : ndarray, shape (A, K)
        The design matrix, which is zero for a control arm.
    draws : Draws
        ``sds`` is the between-trial SD of a log ratio.
    baseline_terms : ndarray, shape (A, J)
        The regressors on a trial's log event rate, which are orthogonal to ``design``.
    baseline_slopes : ndarray, shape (R, K)
        The change in each coefficient per unit of a trial's log event rate.
    baseline_se : float
        The standard error of the trials' mean log event rate. ``draws.coefficients`` includes its
        effect, through ``draws.auxiliary_deviates``.
    """

    arms: Arms
    shapes: Shapes
    link: Link
    design: Floats
    draws: Draws
    baseline_terms: Floats
    baseline_slopes: Floats
    baseline_se: float

    @property
    def random_effects(self) -> bool:
        return bool(self.draws.sds.any())

    def compute_ratios(self, contrasts: Floats, *, prediction: bool = False) -> Floats:
        """Compute the median and 95% limits, shape (3, L), of each ratio in ``contrasts`` (L, K).

        With ``prediction``, they are those of the ratio in a new trial.
        """
        draws = self.draws
        log_ratios = draws.coefficients @ contrasts.T
        if prediction:
            log_ratios += (draws.sds * draws.new_trial_effects)[:, None]
        return np.exp(draws.summarize(log_ratios))

    def compute_p_values(self, contrasts: Floats) -> Floats:
        """Compute the level (L,) at which the limits of each ratio in ``contrasts`` would reach 1.

        It is at least ``MIN_P_VALUE``.
        """
        draws = self.draws
        is_positive = draws.coefficients @ contrasts.T > 0
        probabilities = np.array(
            [np.average(is_positive[rows], 0, draws.weights[rows]) for rows in draws.list_subsets()]
        )
        tail_probabilities = np.minimum(probabilities.max(axis=0), 1 - probabilities.min(axis=0))
        return (2 * tail_probabilities).clip(MIN_P_VALUE, 1)


def sample_ratios(
    arms: Arms,
    design: Floats,
    shapes: Shapes,
    *,
    random_effects: bool | None = None,
    link: Link | None = None,
) -> RatioPosterior:
    """Sample the coefficients of ``design`` (A, K), averaged over the equally probable ``shapes``.

    With ``random_effects``, each treatment in a trial has an independent effect of variance σ² / 2,
    so every log ratio has variance σ². That is the default if the informative trials have more
    comparisons than there are coefficients.

    If only one arm's hazard varies, trials with more events have different ratios, and with rare
    events they carry most of the weight. So each log ratio is also regressed on its trial's event
    rate. That regressor is made orthogonal to ``design`` over all the trials, including those
    with no events, so a coefficient is an unweighted mean. It depends on the counts only through
    the totals, so it causes no regression to the mean.

    ``link`` is ``arms.linearize_link(shapes)``, if the caller has already computed it.
    """
    link = link or arms.linearize_link(shapes)
    trial_events = arms.sum_by_trial(np.nan_to_num(arms.events))
    is_informative = (trial_events > 0) & (trial_events < arms.sum_by_trial(arms.patients))
    if random_effects is None:
        group_count = len(np.unique(arms.group_indices[is_informative]))
        random_effects = group_count - is_informative[arms.trial_starts].sum() > design.shape[1]
    is_treatment = arms.treatment_indices[:, None] == np.unique(arms.treatment_indices)[1:]
    # A prior correlation of ½ gives every pair of treatments the same prior, whatever the control.
    prior_correlation = 0.5 * np.array_equal(design, is_treatment)
    prior_root = np.linalg.cholesky(np.where(np.eye(design.shape[1]), 1, prior_correlation))
    # In a network, a trial's total also reflects which treatments it has.
    has_baseline_terms = random_effects and arms.sum_by_trial(1.0 * ~arms.is_treated).all()
    is_treatment = is_treatment if has_baseline_terms else is_treatment[:, :0]
    baselines = _estimate_trial_baselines(arms, link)
    baseline_terms = is_treatment * baselines[:, None]
    baseline_terms -= design @ np.linalg.lstsq(design, baseline_terms)[0]
    is_baseline_term = np.repeat([False, True], [design.shape[1], baseline_terms.shape[1]])

    def build_variances(sds: Floats) -> Variances:
        prior_sds = np.where(is_baseline_term, _SLOPE_PRIOR_FACTOR * sds, LOG_RATIO_PRIOR_SD)
        return Variances(
            trial=np.full_like(sds, _BASELINE_VARIANCE),
            treatment=sds**2 / 2,
            arm=arms.within_trial_error_variances[is_informative],
            coefficients=prior_sds**2,
        )

    draws = sample_problem(
        MixedModelProblem(
            arms=arms.select(is_informative),
            link=Link(*(array[:, is_informative] for array in link)),
            design=np.hstack([design @ prior_root, baseline_terms])[is_informative].T,
            offsets=0.0,
            build_variances=build_variances,
            random_effects=random_effects,
            updates_shape=False,
        )
    )
    slopes = draws.coefficients[:, is_baseline_term]
    baseline_variances = slopes**2 @ (baseline_terms**2).sum(axis=0) / arms.is_treated.sum()
    baseline_slopes = slopes @ np.linalg.lstsq(design, is_treatment)[0].T
    baseline_se = float(baselines[arms.trial_starts].std() / np.sqrt(max(arms.trial_count - 1, 1)))
    baseline_errors = baseline_slopes * baseline_se * draws.auxiliary_deviates[:, None]
    draws = replace(
        draws,
        is_widened=not arms.has_equal_follow_up,
        sds=np.sqrt(draws.sds**2 + baseline_variances),
        coefficients=draws.coefficients[:, ~is_baseline_term] @ prior_root.T + baseline_errors,
        coefficients_by_shape=draws.coefficients_by_shape[:, ~is_baseline_term] @ prior_root.T,
    )
    return RatioPosterior(
        arms=arms,
        shapes=shapes,
        link=link,
        design=design,
        draws=draws,
        baseline_terms=baseline_terms,
        baseline_slopes=baseline_slopes,
        baseline_se=baseline_se,
    )


def _estimate_trial_baselines(arms: Arms, link: Link) -> Floats:
    """Estimate the log relative event rate of each arm's trial (A,), shrunk towards 0."""
    exposures = arms.patients * np.exp(arms.empirical_cloglogs - link.log_hazard.mean(axis=0))
    expected_events = exposures * arms.imputed_events.sum() / exposures.sum()
    observed, expected = arms.sum_by_trial(np.array([arms.imputed_events, expected_events]))
    return np.log((observed + _BASELINE_PRIOR_EVENTS) / (expected + _BASELINE_PRIOR_EVENTS))
