"""A data set on the distributional model's scale, and the model's linear predictors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metacurve.accuracy.data.counts import Counts
from metacurve.accuracy.distributional.cells import Cells, build_cells
from metacurve.accuracy.distributional.estimation import Estimates, estimate_parameters
from metacurve.accuracy.distributional.families import Family
from metacurve.accuracy.distributional.initialization import compute_starting_values
from metacurve.accuracy.distributional.likelihood import COEFFICIENTS, LOCATION, LOG_SLOPE
from metacurve.accuracy.distributional.options import Transform
from metacurve.accuracy.effects import build_effect_columns
from metacurve.accuracy.options import ActsOn
from metacurve.numerics.arrays import Bools, Floats, set_read_only


@dataclass(frozen=True)
class Problem:
    """Counts at K thresholds and L covariate levels, and a model with Q parameters.

    A cutpoint is a threshold after it is transformed and standardized.
    """

    counts: Counts
    family: Family
    transform: Transform
    acts_on: ActsOn

    @property
    def distribution_name(self) -> str:
        """The name of the distribution of the untransformed score."""
        return self.family.log_label if self.transform == "log" else self.family.label

    @cached_property
    def direction(self) -> int:
        """1 if high scores are positive, and −1 if low scores are."""
        return 1 if self.counts.thresholds[-1] > self.counts.thresholds[0] else -1

    @property
    def signs(self) -> Floats:
        """The signs, shape (2,), that convert logit F to logit sensitivity and specificity."""
        return self.direction * np.array([-1.0, 1.0])

    @cached_property
    def totals(self) -> Floats:
        """The number of participants tested, summed over strata, shape (studies, 2, K)."""
        return set_read_only(self.counts.totals.sum(axis=1))

    @cached_property
    def counts_below(self) -> Floats:
        """The number of participants who score below each threshold, shape (studies, 2, K)."""
        positives = self.counts.positives.sum(axis=1)
        return set_read_only(positives if self.direction < 0 else self.totals - positives)

    @property
    def minority_counts(self) -> Floats:
        """The smaller of the counts on the two sides of each threshold, shape (studies, 2, K)."""
        return np.minimum(self.counts_below, self.totals - self.counts_below)

    @cached_property
    def is_fitted(self) -> Bools:
        """Whether each threshold is reported, and finite on the model's scale, shape (K,)."""
        is_finite = np.isfinite(self._transform_thresholds(self.counts.thresholds))
        return set_read_only(self.totals.any(axis=(0, 1)) & is_finite)

    @property
    def fitted_thresholds(self) -> Floats:
        """The thresholds that enter the likelihood, from the most lenient to the strictest."""
        return self.counts.thresholds[self.is_fitted]

    @cached_property
    def standardization(self) -> tuple[float, float]:
        """The mean and SD of the transformed thresholds, weighted by ``minority_counts``."""
        transformed_thresholds = self._transform_thresholds(self.fitted_thresholds)
        weights = self.minority_counts.sum(axis=(0, 1))[self.is_fitted]
        mean = transformed_thresholds @ weights / weights.sum()
        return float(mean), float(
            np.sqrt((transformed_thresholds - mean) ** 2 @ weights / weights.sum())
        )

    @cached_property
    def cells(self) -> Cells:
        counts = self.counts
        cutpoints = self.compute_cutpoints(counts.thresholds)
        return set_read_only(build_cells(counts.positives, counts.totals, cutpoints))

    @cached_property
    def location_design(self) -> Floats:
        """The map from the parameters to each level's standardized locations, shape (L, 2, Q)."""
        effect_columns = build_effect_columns(self.counts.design.level_matrix, self.acts_on)
        design = np.zeros((len(effect_columns), 2, COEFFICIENTS.start + effect_columns.shape[-1]))
        design[..., LOCATION], design[..., COEFFICIENTS] = np.eye(2), effect_columns
        return set_read_only(design)

    def compute_cutpoints(self, thresholds: Floats) -> Floats:
        """Transform and standardize ``thresholds``."""
        mean, sd = self.standardization
        return (self._transform_thresholds(thresholds) - mean) / sd

    def estimate_parameters(
        self, study_weights: Floats, initial_x: Floats | None = None
    ) -> Estimates:
        """Fit the model once for each row of the frequency weights ``study_weights``.

        ``study_weights`` has shape (B, studies). ``initial_x`` replaces the default starting
        values.
        """
        cells, cutpoints = self.cells, self.compute_cutpoints(self.counts.thresholds)
        starting_values = compute_starting_values(
            self.counts_below, self.totals, cutpoints, self.family
        )
        if initial_x is not None:
            starting_values = starting_values._replace(x=initial_x)
        sample_design_rows = self.counts.design.matrix[cells.study_index, cells.stratum_index]
        effect_columns = build_effect_columns(sample_design_rows, self.acts_on)
        covariates = effect_columns[np.arange(len(effect_columns)), cells.group_index]
        return estimate_parameters(cells, covariates, self.family, starting_values, study_weights)

    def compute_linear_predictors(self, x: Floats, thresholds: Floats) -> tuple[Floats, Floats]:
        """Compute the argument of F at ``x`` and ``thresholds``, with zero random effects.

        Parameters
        ----------
        x : ndarray, shape (..., Q)
            The model parameters.
        thresholds : ndarray, shape (K,)
            The thresholds, in the units of the score.

        Returns
        -------
        predictors : ndarray, shape (..., L, K, 2)
            The argument of F for each covariate level, threshold and disease group.
        jacobian : ndarray, shape (..., L, K, 2, Q)
            The derivatives of ``predictors`` with respect to ``x``.
        """
        slopes = np.exp(x[..., None, None, LOG_SLOPE])
        scaled_cutpoints = slopes * self.compute_cutpoints(thresholds)[:, None]
        design = self.location_design[:, None]
        predictors = scaled_cutpoints - (design * x[..., None, None, None, :]).sum(axis=-1)
        return predictors, scaled_cutpoints[..., None] * np.eye(x.shape[-1])[LOG_SLOPE] - design

    def apply_link(self, probability: Floats) -> Floats:
        """Map the ``probability`` of a positive result to the link scale of ``family``."""
        if self.direction < 0:
            return self.family.compute_quantile(probability)
        return -self.family.compute_quantile(1 - probability)

    def apply_inverse_link(self, predictor: Floats) -> Floats:
        """Map ``predictor`` from the link scale to the probability of a positive result."""
        if self.direction < 0:
            return self.family.compute_cdf(predictor)
        return 1 - self.family.compute_cdf(-predictor)

    def _transform_thresholds(self, thresholds: Floats) -> Floats:
        """Apply ``transform`` to ``thresholds``. The log transform maps values ≤ 0 to −∞."""
        if self.transform == "identity":
            return thresholds
        return np.log(thresholds, out=np.full(thresholds.shape, -np.inf), where=thresholds > 0)
