"""The default interval of the all-threshold models, which allows for uncertain heterogeneity.

The error of an estimate is split into that of the curve's location, of its slope, and the rest of
its shape. The location has the default interval of the bivariate model, from one equivalent
binomial count per study. The slope has the posterior of a random-effects mean of the studies'
slopes. The rest has the model's own variance, and the limits extend by any lack of fit.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from metacurve.accuracy.bivariate.auto_interval import (
    EFFECTIVE_STUDY_RANGE,
    count_effective_studies,
)
from metacurve.accuracy.bivariate.binomial_limits import (
    compute_binomial_limits,
    extend_tails,
    select_level_rows,
)
from metacurve.accuracy.bivariate.marginal_posterior import (
    compute_marginal_quantiles,
)
from metacurve.accuracy.bivariate.option_notes import PRIOR_DESCRIPTION
from metacurve.accuracy.bivariate.prior_basis import build_prior_basis
from metacurve.accuracy.bivariate.study_counts import OutcomeCounts
from metacurve.accuracy.data.counts import Counts
from metacurve.accuracy.joint.curve_shape import (
    build_whitening_matrix,
    compute_location_weights,
    compute_slope_precision,
)
from metacurve.accuracy.joint.fitted_curves import (
    FittedCurves,
    combine_rows,
    convert_to_link_scale,
    regress_curves,
)
from metacurve.accuracy.joint.shape_posterior import (
    SLOPE_SD_PRIOR_SCALE,
    ShapePosterior,
    compute_shape_posterior,
)
from metacurve.accuracy.joint.study_curves import MAX_LOGIT, Link
from metacurve.accuracy.pooled import Pooled
from metacurve.accuracy.posterior_summary import POOLED, QUANTILE_PROBABILITIES, PosteriorSummary
from metacurve.numerics.arrays import Bools, Floats
from metacurve.numerics.covariance import compute_standard_errors
from metacurve.numerics.inference import compute_prediction_df

RELATIVE_BIAS_RANGE = (0.25, 0.75)
"""The bias, in standard errors, at which the posterior's minimum weight is 0 and 1."""
MEDIAN = len(QUANTILE_PROBABILITIES) // 2


@dataclass(frozen=True)
class CurvePosterior:
    """The posterior of both outcomes' curves at L covariate levels. The first axis is the outcome.

    Attributes
    ----------
    link : Link
        The map between predictors and logits.
    anchors : ndarray, shape (2, L)
        As in ``FittedCurves``.
    location_gradient : ndarray, shape (2, L, Q)
        The gradient of the fitted location.
    location_quantiles : ndarray, shape (2, L, 2, 5)
        By target, the posterior quantiles of the location minus its estimate.
    weights, effective_counts : ndarray, shape (2, 2)
        By target, the weight of ``location_quantiles``, and the effective number of studies.
    shape : ShapePosterior
        The posterior of the slope, and the lack of fit.
    """

    link: Link
    anchors: Floats
    location_gradient: Floats
    location_quantiles: Floats
    weights: Floats
    effective_counts: Floats
    shape: ShapePosterior

    def summarize(self, pooled: Pooled) -> PosteriorSummary:
        """Evaluate the posterior at the estimates in ``pooled``."""
        with np.errstate(invalid="ignore"):
            quantiles = self._compute_quantiles(pooled).transpose(1, 2, 0, 3, 4)
        # The quantiles are already blended with the t limits, so each has a weight of 1 or 0.
        is_adjusted = self.weights + self.shape.slope_variances.sum(axis=1, keepdims=True) > 0
        weights = 1.0 * (np.isfinite(quantiles).all(axis=-1) & is_adjusted)
        effective_counts = np.broadcast_to(self.effective_counts, weights.shape)
        return PosteriorSummary(
            weights, effective_counts, quantiles, np.empty((*pooled.logits.shape, 0))
        )

    def _compute_quantiles(self, pooled: Pooled) -> Floats:
        """Compute the logits (2, L, K, 2, 5) at ``QUANTILE_PROBABILITIES`` for both targets."""
        predictors, between_variances, gradient = convert_to_link_scale(pooled, self.link)
        shifts, slope_variances, lack_of_fit = self.shape.compute_errors(
            predictors - self.anchors[..., None]
        )
        model_variance, shape_variance = (
            compute_standard_errors(rows, pooled.parameter_covariance)[..., None] ** 2
            for rows in (gradient, gradient - self.location_gradient[:, :, None])
        )
        t_variances = model_variance + slope_variances + between_variances[..., None] * [0, 1]
        df = pooled.df.transpose(2, 0, 1)
        target_df = np.stack([df, compute_prediction_df(df)], axis=-1)
        # The t quantile function is slow, and the degrees of freedom have few distinct values.
        distinct_df, df_indices = np.unique(target_df, return_inverse=True)
        t_quantiles = special.stdtrit(distinct_df[:, None], QUANTILE_PROBABILITIES)[df_indices]

        normal_quantiles = special.ndtri(QUANTILE_PROBABILITIES)
        signs, location_quantiles = np.sign(normal_quantiles), self.location_quantiles[:, :, None]
        medians = location_quantiles[..., MEDIAN, None]
        posterior_offsets = medians + signs * np.hypot(
            location_quantiles - medians,
            np.sqrt(shape_variance + slope_variances)[..., None] * normal_quantiles,
        )
        weights = self.weights[:, None, None, :, None]
        offsets = (
            weights * posterior_offsets
            + (1 - weights) * np.sqrt(t_variances)[..., None] * t_quantiles
        )
        # A lack of fit extends the limit on its own side only.
        offsets += signs * np.maximum(signs * lack_of_fit[..., None, None], 0)
        return self.link.compute_logits((predictors + shifts)[..., None, None] + offsets)[0]


def describe_posterior(posterior: CurvePosterior) -> list[str]:
    """Return the methods sentences on the limits that ``posterior`` adjusts."""
    sentences = []
    if posterior.weights.any():
        sentences.append(
            "Where the between-study SD was poorly determined or errors were rare, t limits were "
            "replaced by or averaged with posterior quantiles of each curve's location, from the "
            f"multinomial likelihood and {PRIOR_DESCRIPTION}. With few errors, they were extended "
            "towards the exact binomial limit."
        )
    if posterior.shape.slope_variances.any():
        sentences.append(
            "Confidence and prediction limits also allowed for variation in slope between studies, "
            f"with a half-normal prior (scale {SLOPE_SD_PRIOR_SCALE:g}) on its relative SD."
        )
    if posterior.shape.curvature_coefficients.any():
        sentences.append(
            "The studies' curves departed from the fitted shape, so the limits were extended by a "
            "cubic estimate of that lack of fit."
        )
    return sentences


def compute_curve_posterior(
    counts: Counts, pooled: Pooled, link: Link, *, has_covariates: Bools, is_approximate: bool
) -> CurvePosterior:
    """Compute the posterior of both outcomes' curves.

    Parameters
    ----------
    counts : Counts
        The effective counts.
    pooled : Pooled
        The model's estimates at every fitted threshold.
    link : Link
        The scale on which the outcomes are linear in the covariates and the random effects.
    has_covariates : ndarray of bool, shape (2,)
        Whether the covariates act on each outcome.
    is_approximate : bool
        Whether the model approximates the counts. Its limits then also move to the posterior's as
        its bias, estimated from the posterior median, increases through ``RELATIVE_BIAS_RANGE``.
    """
    curves, covariance = (
        regress_curves(counts, pooled, link, has_covariates),
        pooled.parameter_covariance,
    )
    studies, level_count = curves.studies, curves.anchors.shape[1]
    effective_counts = count_effective_studies(
        studies.successes[..., None], studies.totals[..., None], curves.anchor_variances
    )
    weights, location_quantiles = _integrate_locations(
        curves, effective_counts, link, is_required=is_approximate
    )

    # The last row is that of the mean study, which is also the level's if there are no covariates.
    rows = curves.level_rows
    if rows.shape[2] > 1:
        rows = np.hstack([rows, curves.study_rows.mean(axis=1, keepdims=True)])
    gradient = combine_rows(rows, curves.gradient)
    whitening_matrices = build_whitening_matrix(gradient, covariance)
    location_gradient = np.vecmat(compute_location_weights(whitening_matrices), gradient)
    location_gradient = location_gradient[:, :level_count]
    slope_precision = compute_slope_precision(
        np.vecmat(rows[:, -1], curves.coefficients), whitening_matrices[:, -1]
    )
    if is_approximate:
        se = compute_standard_errors(location_gradient, covariance)
        biases = location_quantiles[..., POOLED, MEDIAN] / np.where(
            curves.is_level_estimated, se, np.inf
        )
        bias_weights = np.interp(np.abs(biases).max(axis=1), RELATIVE_BIAS_RANGE, (0, 1))
        weights = np.maximum(weights, bias_weights[:, None])
    return CurvePosterior(
        link=link,
        anchors=curves.anchors,
        location_gradient=location_gradient,
        location_quantiles=location_quantiles,
        weights=weights,
        effective_counts=effective_counts,
        shape=compute_shape_posterior(studies, slope_precision),
    )


def _integrate_locations(
    curves: FittedCurves, effective_counts: Floats, link: Link, *, is_required: bool
) -> tuple[Floats, Floats]:
    """Compute the ``weights`` and ``location_quantiles`` of a ``CurvePosterior``.

    The quantiles of an outcome whose weights are 0 are left at 0, unless ``is_required``.
    """
    studies, weights = curves.studies, np.empty((2, 2))
    logits = np.zeros((*curves.anchors.shape, 2, len(QUANTILE_PROBABILITIES)))
    is_integrated, has_data = np.zeros(2, dtype=bool), studies.totals > 0
    level_counts = np.zeros((2, *curves.anchors.shape))
    # Outcomes with the same design are integrated together, which halves NumPy's call overhead.
    has_one_design = all(
        np.array_equal(*array) for array in (has_data, curves.study_rows, curves.level_rows)
    )
    for outcome_indices in np.arange(2).reshape(-1, 2 if has_one_design else 1):
        first_index = outcome_indices[0]
        basis = build_prior_basis(curves.study_rows[first_index, has_data[first_index]])
        weights[outcome_indices] = np.interp(
            effective_counts[outcome_indices] / basis.shape[1], EFFECTIVE_STUDY_RANGE, (1, 0)
        )
        indices = outcome_indices[weights[outcome_indices].any(axis=1) | is_required]
        if indices.size:
            arrays = studies.successes, studies.totals, curves.study_rows @ basis
            logits[indices] = compute_marginal_quantiles(
                OutcomeCounts(*(array[indices, :, None] for array in arrays)),
                curves.level_rows[first_index] @ basis,
            )
            is_integrated[indices] = True
            is_in_level = np.isclose(
                curves.study_rows[first_index, :, None], curves.level_rows[first_index]
            ).all(axis=2)
            is_selected = select_level_rows(curves.study_rows[first_index], is_in_level)
            level_counts[:, indices] = np.array(arrays[:2])[:, indices] @ is_selected
    anchor_logits = link.compute_logits(curves.anchors)[0]
    extend_tails(logits, compute_binomial_limits(level_counts[0], level_counts[1], anchor_logits))
    predictors = link.compute_predictors(logits.clip(-MAX_LOGIT, MAX_LOGIT))
    location_quantiles = predictors - curves.anchors[..., None, None]
    location_quantiles[~is_integrated] = 0
    return weights, location_quantiles
