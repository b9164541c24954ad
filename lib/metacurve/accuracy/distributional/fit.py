"""The public fit function of the distributional model, and its result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from metacurve.accuracy import effects
from metacurve.accuracy.data import AccuracyData
from metacurve.accuracy.distributional import inference, notes, validation
from metacurve.accuracy.distributional.estimation import Estimates
from metacurve.accuracy.distributional.families import FAMILIES
from metacurve.accuracy.distributional.options import FamilyName, Transform
from metacurve.accuracy.distributional.parameters import (
    compute_between_covariance,
    compute_reported_parameters,
)
from metacurve.accuracy.distributional.problem import Problem
from metacurve.accuracy.joint.fit import JointFit
from metacurve.accuracy.joint.study_curves import Link
from metacurve.accuracy.joint.weights import (
    compute_group_design_effects,
    divide_counts,
)
from metacurve.accuracy.options import ActsOn, Interval
from metacurve.accuracy.per_test import PerTestFit, fit_each_test
from metacurve.accuracy.pooled import Pooled, RocLine
from metacurve.accuracy.posterior_summary import NEW_STUDY
from metacurve.accuracy.summaries.network import count_tests
from metacurve.notes import create_nonconvergence_note, merge_notes
from metacurve.numerics.arrays import Bools, Floats
from metacurve.numerics.covariance import compute_standard_errors
from metacurve.numerics.inference import compute_prediction_df
from metacurve.validation import validate_options

CANDIDATE_THRESHOLD_COUNT = 201


@validate_options
def fit_distributional(
    data: AccuracyData,
    *,
    family: FamilyName = "logistic",
    transform: Transform = "log",
    covariates: str | Sequence[str] | None = None,
    acts_on: ActsOn = "both",
    interval: Interval = "auto",
    separate_tests: bool = True,
    use_design_effects: bool = True,
) -> DistributionalFit | PerTestFit:
    """Fit a distribution of scores to each disease group, using all reported thresholds.

    Each group's scores have the same shape and scale in every study. The two locations are
    bivariate normal between studies, and the counts between a study's thresholds are multinomial.
    The likelihood is integrated by adaptive quadrature, which is refined until the estimates
    converge.

    If there is significant slope heterogeneity, meaning that the scales differ between studies, the
    standard errors are adjusted for it and a note reports that. Otherwise, with sampling weights,
    each standard error is the larger of the model-based and the sandwich estimate.

    Parameters
    ----------
    data : AccuracyData
        The result of :func:`read`, with two or more stated thresholds.
    family : {"logistic", "normal", "extreme_value"}
        The distribution of the transformed score. ``"extreme_value"`` is the Gumbel distribution
        of minima, which is left-skewed. Under the log transform the three make the score
        log-logistic, log-normal and Weibull. AIC is comparable across families and transforms.
    transform : {"log", "identity"}
        The transform of the score. ``"log"`` requires strictly positive scores.
    covariates : str or sequence of str, optional
        Column names. Each covariate shifts the location of the scores.
    acts_on : {"both", "sensitivity", "specificity"}
        The outcomes that depend on the covariates. ``"sensitivity"`` shifts only the scores of the
        diseased group, and ``"specificity"`` only those of the non-diseased group.
    interval : {"auto", "t", "wald"}
        ``"t"`` uses Student's t, with degrees of freedom equal to the number of studies minus that
        outcome's coefficients. ``"auto"`` moves to posterior limits where the between-study SD is
        poorly determined, as in :func:`fit_bivariate`, and allows for slope heterogeneity.
        ``"wald"`` uses the normal quantile.
    separate_tests : bool
        Whether to fit each test on its own scale, if ``test`` is a covariate. The result is then a
        ``PerTestFit``. ``False`` assumes one scale, and a difference between tests that is the same
        at every threshold and in every study.
    use_design_effects : bool
        Whether to divide weighted counts by their design effects. Without that, sampling weights
        bias the estimates towards 0% or 100%.

    Returns
    -------
    DistributionalFit or PerTestFit
        The fitted model, whose ``summary(thresholds=...)`` evaluates the fit anywhere in the
        observed range.

    Raises
    ------
    DataError
        If the model cannot be estimated from the data. The message recommends an alternative.
    """
    options = {
        "family": family,
        "transform": transform,
        "covariates": covariates,
        "acts_on": acts_on,
        "interval": interval,
        "separate_tests": separate_tests,
        "use_design_effects": use_design_effects,
    }
    if separate_tests and count_tests(data.counts(covariates)):
        return fit_each_test(fit_distributional, data, options)
    counts = data.counts(covariates)
    design_effects = compute_group_design_effects(data, covariates, is_enabled=use_design_effects)
    effective_counts = divide_counts(counts, design_effects)
    validation.require_two_thresholds(counts)
    effects.require_two_studies(counts, "distributional")
    problem = Problem(effective_counts, FAMILIES[family], transform, acts_on)
    validation.require_transformable_scores(problem)
    validation.require_informative_thresholds(problem)
    effects.require_estimable(counts, acts_on)
    effects.require_residual_df(counts, acts_on)

    estimates = problem.estimate_parameters(np.ones((1, len(counts.studies))))
    validation.require_identified_scales(estimates)
    adjusted_covariance = inference.adjust_covariance(estimates, is_weighted=data.weighted)
    converged = bool(estimates.converged[0])
    return DistributionalFit(
        structured_notes=merge_notes(
            *effective_counts.notes,
            notes.create_omitted_threshold_note(problem),
            notes.create_single_threshold_note(problem),
            # The deviance of weighted counts has no known null distribution.
            None
            if data.weighted
            else notes.create_lack_of_fit_note(problem, estimates.deviance[0]),
            adjusted_covariance.note,
            effects.create_uninformed_level_note(counts, acts_on),
            effects.create_boundary_note(*compute_reported_parameters(problem, estimates.x[0])),
            None if converged else create_nonconvergence_note(remedy="Try another family."),
        ),
        loglik=float(estimates.loglik[0]),
        n_parameters=estimates.x.size,
        converged=converged,
        data=data,
        options=options,
        fitter=fit_distributional,
        design_effects=design_effects,
        parameter_influence=estimates.scores[0] @ estimates.covariance[0],
        problem=problem,
        solution=replace(estimates, covariance=adjusted_covariance.matrix[None]),
        df=effects.compute_outcome_df(counts, acts_on, interval),
        sandwich=adjusted_covariance.description,
    )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class DistributionalFit(JointFit):
    """The result of :func:`fit_distributional`.

    Its summaries accept any thresholds in the observed range, and describe a study whose two
    locations equal their means. Every study contributes to the estimate at every threshold.

    Attributes
    ----------
    sandwich : str
        The sentence of the methods paragraph on the adjustment of the standard errors. Empty if
        they are model-based.
    """

    model: ClassVar[str] = "distributional"
    problem: Problem
    solution: Estimates
    df: Floats
    sandwich: str

    @property
    def title(self) -> str:
        distribution_name = self.problem.distribution_name
        study_count = len(self.problem.counts.studies)
        return f"Distributional model ({distribution_name} scores), {study_count} studies"

    @property
    def params(self) -> pd.DataFrame:
        """Each group's location and scale, and the locations' SDs and correlation between studies.

        All but the correlation are in units of the score, or of its logarithm. A covariate's
        coefficient is its shift of a location.
        """
        parameter_names, parameter_values, jacobian = compute_reported_parameters(
            self.problem, self.solution.x[0]
        )
        se = compute_standard_errors(jacobian, self.solution.covariance[0])
        table = pd.DataFrame({"parameter": parameter_names, "estimate": parameter_values, "se": se})
        return effects.add_centering_column(table, self.problem.counts.design)

    def compute_model_estimates(self, thresholds: ArrayLike | None) -> Pooled:
        requested_thresholds = validation.parse_thresholds(self.problem, thresholds)
        return inference.compute_pooled_accuracy(
            self.problem, self.solution, requested_thresholds, self.df
        )

    def has_estimates_at(self, thresholds: Floats) -> Bools:
        return validation.is_within_range(self.problem, thresholds)

    def get_link(self) -> Link:
        return inference.FamilyLink(self.problem.family, self.problem.signs)

    def compute_prediction_limits(self, thresholds: ArrayLike | None) -> Floats | None:
        if self.estimates().has_posterior[..., NEW_STUDY].any():
            return None
        return inference.compute_link_limits(
            self.problem,
            self.solution,
            validation.parse_thresholds(self.problem, thresholds),
            compute_prediction_df(self.df),
            between_variances=np.diag(compute_between_covariance(self.solution.x[0])[0]),
        )

    def describe_model(self) -> str:
        node_count = self.solution.node_count[0]
        return notes.describe_methods(self.problem, node_count, self.df, self.sandwich)

    def roc_line(self) -> RocLine:
        return self.widen_roc_line(inference.compute_roc_line(self.problem, self.solution))

    def get_candidate_thresholds(self) -> Floats:
        thresholds = self.problem.fitted_thresholds
        if self.problem.transform == "log":
            return np.geomspace(thresholds[0], thresholds[-1], CANDIDATE_THRESHOLD_COUNT)
        return np.linspace(thresholds[0], thresholds[-1], CANDIDATE_THRESHOLD_COUNT)

    def refit_counts(self, positives: Floats, totals: Floats) -> Floats | None:
        # Only subsets of the studies can be batched, as weights of 0 and 1 on the same cells.
        problem, is_included = self.problem, totals.sum(axis=(2, 3, 4)) > 0
        inclusion_mask = is_included[:, :, None, None, None]
        if not (
            np.array_equal(positives, problem.counts.positives * inclusion_mask)
            and np.array_equal(totals, problem.counts.totals * inclusion_mask)
        ):
            return None
        estimates = problem.estimate_parameters(is_included.astype(float), self.solution.x[0])
        predictors, _ = problem.compute_linear_predictors(estimates.x, problem.fitted_thresholds)
        logits = problem.family.compute_logit_cdf(predictors)[0] * problem.signs
        is_valid = estimates.converged & estimates.is_scale_identified.all(axis=1)
        return np.where(is_valid[:, None, None, None], logits, np.nan)
