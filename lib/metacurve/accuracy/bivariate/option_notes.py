"""The notes and methods sentences on ``interval="auto"`` and on ``random_effects``."""

import numpy as np

from metacurve.accuracy.bivariate.auto_interval import EFFECTIVE_STUDY_RANGE
from metacurve.accuracy.bivariate.marginal_posterior import LOGIT_PRIOR_SD, SD_PRIOR_SCALE
from metacurve.accuracy.bivariate.model import ModelSpecification
from metacurve.accuracy.bivariate.optimization import MAX_SD
from metacurve.accuracy.pooled import OUTCOMES, Pooled
from metacurve.accuracy.posterior_summary import NEW_STUDY, POOLED
from metacurve.accuracy.summaries.notes import create_located_note
from metacurve.formatting import format_list
from metacurve.notes import Note, Severity
from metacurve.numerics.arrays import Bools

MODEL_NAMES = frozendict(
    correlated="the bivariate random-effects model (a generalised linear mixed model)",
    uncorrelated="a generalised linear mixed model with uncorrelated random effects for "
    "sensitivity and specificity",
    sensitivity="a generalised linear mixed model with a random effect for sensitivity only",
    specificity="a generalised linear mixed model with a random effect for specificity only",
    none="a fixed-effect logistic model",
)
PRIOR_DESCRIPTION = (
    f"a normal prior (mean 0, SD {LOGIT_PRIOR_SD:g}) on each logit and a half-Cauchy prior (scale "
    f"{SD_PRIOR_SCALE:g}, truncated at {MAX_SD:g}) on each between-study SD"
)


def find_posterior_limits(pooled: Pooled) -> Bools:
    """Flag the (L, K, 2) confidence limits of ``pooled`` in which the t limits have no weight."""
    if pooled.posterior is None:
        return np.zeros(pooled.logits.shape, dtype=bool)
    return pooled.posterior.weights[..., POOLED] == 1


def create_posterior_limits_note(pooled: Pooled) -> Note | None:
    """Create a note on the estimates of ``pooled`` whose confidence limits depend on a prior."""
    return create_located_note(
        pooled,
        find_posterior_limits(pooled).any(axis=-1),
        "posterior_limits",
        Severity.INFO,
        "The data say little about a between-study SD{}, so the limits average over its plausible "
        "values, under a weakly informative prior.",
    )


def describe_posterior_limits(pooled: Pooled, has_t_limits: Bools) -> list[str]:
    """Return the methods sentences on the limits of ``pooled`` that use a posterior.

    ``has_t_limits`` (L, K, 2) flags the confidence limits in which t limits have some weight.
    """
    if not pooled.has_posterior[..., NEW_STUDY].any():
        return []
    prediction_text = (
        "Where a between-study SD was imprecise, prediction intervals used the posterior "
        "predictive distribution"
    )
    if not pooled.has_posterior[..., POOLED].any():
        return [f"{prediction_text}, under {PRIOR_DESCRIPTION}."]
    posterior_text = (
        f"the 2.5% and 97.5% quantiles of each outcome's posterior, under {PRIOR_DESCRIPTION}, "
        "extended if necessary to include the estimate and, unless the studies were heterogeneous, "
        "the exact binomial limit of the combined counts on the side of 50%"
    )
    if (np.isinf(pooled.logits) & pooled.has_posterior[..., POOLED]).any():
        posterior_text += " (at 0% or 100%, always the exact binomial limits)"
    if not (has_t_limits & ~np.isnan(pooled.logits)).any():
        return [f"The 95% limits were {posterior_text}.", f"{prediction_text}."]
    min_count, max_count = EFFECTIVE_STUDY_RANGE
    return [
        f"Where the effective number of studies per coefficient was {min_count} or fewer, the "
        f"limits were instead {posterior_text}. Where it was between {min_count} and {max_count}, "
        "they were interpolated between the t and the posterior limits.",
        _describe_applied_limits(pooled, has_t_limits),
        f"{prediction_text}.",
    ]


def _describe_applied_limits(pooled: Pooled, has_t_limits: Bools) -> str:
    """State which kinds of confidence limits each outcome of ``pooled`` has."""
    has_posterior = pooled.has_posterior[..., POOLED]
    masks = {
        "t": has_t_limits & ~has_posterior & ~np.isnan(pooled.logits),
        "interpolated": has_t_limits & has_posterior,
        "posterior": ~has_t_limits & has_posterior,
    }
    clauses = [
        f"{outcome} had {' or '.join(kinds)} limits"
        for index, outcome in enumerate(OUTCOMES)
        if (kinds := [kind for kind, mask in masks.items() if mask[..., index].any()])
    ]
    return f"In this analysis, {', and '.join(clauses)}."


def create_random_effects_note(model: ModelSpecification) -> Note | None:
    """Create a warning if an outcome of ``model`` has no random effect."""
    fixed_outcomes = np.array(OUTCOMES)[~model.has_random_effect].tolist()
    if not fixed_outcomes:
        return None
    return Note(
        "random_effect_omitted",
        Severity.WARNING,
        f"The model assumes the same {format_list(fixed_outcomes)} in every study. If the studies "
        "differ, those limits are too narrow.",
    )
