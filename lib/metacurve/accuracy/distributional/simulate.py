"""Simulate reviews from the distributional model, by drawing every participant's score."""

from dataclasses import dataclass

import numpy as np

from metacurve.accuracy.distributional.families import FAMILIES
from metacurve.accuracy.distributional.options import FamilyName
from metacurve.numerics.arrays import Floats


@dataclass(frozen=True)
class ScoreModel:
    """The distribution of log scores, with high scores positive.

    Attributes
    ----------
    family : str
        The name of the location-scale family.
    locations, scales : tuple of float
        The mean location and the scale of the diseased group, then of the non-diseased group.
    sds : tuple of float
        The between-study SDs of the two locations.
    correlation : float
        The between-study correlation of the two locations.
    thresholds : tuple of float
        The K thresholds that a study may report.
    """

    family: FamilyName = "logistic"
    locations: tuple[float, float] = (3.6, 2.8)
    scales: tuple[float, float] = (0.45, 0.35)
    sds: tuple[float, float] = (0.4, 0.3)
    correlation: float = 0.6
    thresholds: tuple[float, ...] = (8, 10, 12, 15, 18, 20, 25, 30, 35, 40, 45, 50, 60, 70, 80)

    def draw_counts(
        self,
        rng: np.random.Generator,
        study_count: int,
        *,
        max_threshold_count: int = 6,
        mean_diseased_count: int = 100,
    ) -> tuple[Floats, Floats]:
        """Draw the positive counts and totals of one meta-analysis of ``study_count`` studies.

        Parameters
        ----------
        rng : numpy.random.Generator
            The random number generator.
        study_count : int
            The number of studies.
        max_threshold_count : int
            Each study reports a random subset of the thresholds, of at most this size.
        mean_diseased_count : int
            The mean size of a diseased group. A non-diseased group is three times as large.

        Returns
        -------
        positives, totals : ndarray, shape (study_count, 1, 2, K)
            The number of positive results and the number tested, the diseased group first.
        """
        cutpoints = np.log(self.thresholds)
        positives, totals = np.zeros((2, study_count, 1, 2, len(cutpoints)))
        diseased_effects, non_diseased_effects = rng.standard_normal((2, study_count))
        non_diseased_effects = (
            self.correlation * diseased_effects
            + np.sqrt(1 - self.correlation**2) * non_diseased_effects
        )
        locations = (
            self.locations + np.column_stack([diseased_effects, non_diseased_effects]) * self.sds
        )
        for study_index in range(study_count):
            threshold_count = rng.integers(max_threshold_count) + 1
            reported_indices = rng.choice(len(cutpoints), threshold_count, replace=False)
            for disease_group, mean_group_size in enumerate(
                (mean_diseased_count, 3 * mean_diseased_count)
            ):
                uniform_draws = rng.random(int(mean_group_size * rng.uniform(0.2, 1.8)) + 1)
                errors = FAMILIES[self.family].compute_quantile(uniform_draws)
                scores = locations[study_index, disease_group] + self.scales[disease_group] * errors
                is_positive = scores >= cutpoints[reported_indices, None]
                positives[study_index, 0, disease_group, reported_indices] = is_positive.sum(axis=1)
                totals[study_index, 0, disease_group, reported_indices] = len(scores)
        return positives, totals

    def compute_accuracy(self, thresholds: Floats) -> Floats:
        """Compute sensitivity and specificity, shape (K, 2), at K ``thresholds``.

        The locations are the between-study means ``locations``.
        """
        standardized_thresholds = (np.log(thresholds)[:, None] - self.locations) / self.scales
        return np.abs([1, 0] - FAMILIES[self.family].compute_cdf(standardized_thresholds))
