"""Simulate data from the ordinal model, and compute its true pooled logits."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from metacurve.accuracy.generators import draw_counts, draw_sizes
from metacurve.errors import DataError
from metacurve.numerics.arrays import Floats, set_read_only

GRID_POINTS_PER_SD = 100
"""The number of grid points per σ_δ in the integrals over the ordered region."""
MAX_BOUNDARY_MASS = 1e-6
"""The proportion of a threshold's conditional distribution allowed at the ends of its grid."""
MIN_ACCEPTANCE_RATE = 1e-4
MAX_PROPOSAL_COUNT = 20_000
"""The maximum number of proposals per round of rejection sampling. It affects the random stream."""


@dataclass(frozen=True, kw_only=True)
class OrdinalModel:
    """The true parameters of the ordinal model, from which to simulate.

    Attributes
    ----------
    xi : tuple of float
        The latent means of the logit false-positive rates, from the most lenient threshold to the
        strictest. The order constraint widens their gaps slightly, so the values that a fit
        estimates are those of :meth:`pooled_logits`.
    alpha : float
        The intercept of the ROC line on the logit scale.
    beta : float
        The slope of that line.
    sd_alpha : float
        The between-study SD of the intercept.
    sd_study : float
        The SD of Δ, a study's random effect on the logit false-positive rate at all thresholds.
    sd_threshold : float
        The SD of δ, a study's random effect at one threshold.
    correlation_alpha_study : float
        The correlation of a study's intercept with its Δ.
    sd_log_slope : float
        The SD of the log of a study's slope, which is log-normal with mean ``beta``.
    """

    xi: tuple[float, ...]
    alpha: float = 3.0
    beta: float = 1.1
    sd_alpha: float = 0.6
    sd_study: float = 0.5
    sd_threshold: float = 0.08
    correlation_alpha_study: float = -0.3
    sd_log_slope: float = 0.0

    def __post_init__(self) -> None:
        if min(self.beta, self.sd_alpha, self.sd_study, self.sd_threshold, self.sd_log_slope) < 0:
            raise DataError(
                "beta and the standard deviations cannot be negative.", options=("beta",)
            )
        if not abs(self.correlation_alpha_study) <= 1:
            raise DataError(
                "correlation_alpha_study must lie between -1 and 1.",
                options=("correlation_alpha_study",),
            )

    @classmethod
    def typical(cls, thresholds: int = 8, **values: float) -> Self:
        """Create the model of a questionnaire with evenly spaced thresholds.

        Parameters
        ----------
        thresholds : int
            The number of thresholds. The range of ``xi`` increases with it.
        **values : float
            Any other attributes of the model.

        Returns
        -------
        OrdinalModel
        """
        xi_range = min(0.7 + 0.23 * thresholds, 8.0)
        xi = np.linspace(xi_range / 2, -xi_range / 2, thresholds) - 1.9
        return cls(xi=tuple(xi.tolist()), **values)

    def pooled_logits(self) -> Floats:
        """Compute the between-study means of the logits under the order constraint.

        Returns
        -------
        ndarray, shape (thresholds, 2)
            Logit sensitivity and logit specificity.

        Raises
        ------
        DataError
            If ``xi`` is too far out of order for the numerical integration.
        """
        xi, _ = self._ordered_means_and_probability
        if np.isnan(xi).any():
            raise DataError(
                "xi is so far out of order that the means under the order constraint cannot be "
                "computed. Put xi in decreasing order, or take the pooled logits from the fit.",
                options=("xi",),
            )
        return np.stack([self.alpha + self.beta * xi, -xi], axis=1)

    @property
    def chance_ordered(self) -> float:
        """The probability that a study's thresholds are in order when its δ are independent."""
        return self._ordered_means_and_probability[1]

    def draw_logits(self, rng: np.random.Generator, studies: int) -> Floats:
        """Draw the true logits of studies, by rejection sampling under the order constraint.

        Parameters
        ----------
        rng : numpy.random.Generator
            The random number generator.
        studies : int
            The number of studies.

        Returns
        -------
        ndarray, shape (studies, 2, thresholds)
            Logit sensitivity and logit false-positive rate.

        Raises
        ------
        DataError
            If ``chance_ordered`` is below 0.0001.
        """
        z_study, z_alpha, z_slope = rng.standard_normal((3, studies, 1))
        correlation = self.correlation_alpha_study
        xi = self._draw_ordered_xi(rng, studies) + self.sd_study * z_study
        alpha = self.alpha + self.sd_alpha * (
            correlation * z_study + np.sqrt(1 - correlation**2) * z_alpha
        )
        beta = self.beta * np.exp(self.sd_log_slope * z_slope - self.sd_log_slope**2 / 2)
        return np.stack([alpha + beta * xi, xi], axis=1)

    def draw(self, rng: np.random.Generator, sizes: Floats) -> tuple[Floats, Floats]:
        """Draw the multinomial counts of one meta-analysis.

        Parameters
        ----------
        rng : numpy.random.Generator
            The random number generator.
        sizes : ndarray, shape (studies, 2)
            The numbers of diseased and non-diseased patients.

        Returns
        -------
        positives, totals : ndarray, shape (studies, 1, 2, thresholds)
            The number of positive results and the number tested, the diseased group first.
        """
        positives, totals = draw_counts(rng, self.draw_logits(rng, len(sizes)), sizes)
        return positives[:, None], totals[:, None]

    def _draw_ordered_xi(self, rng: np.random.Generator, study_count: int) -> Floats:
        """Draw ξ + δ for ``study_count`` studies, rejecting draws that are out of order."""
        if self.chance_ordered < MIN_ACCEPTANCE_RATE:
            raise DataError(
                f"Only {self.chance_ordered:.1g} of studies would have their thresholds in order, "
                "which is too few to simulate. Decrease sd_threshold, or widen the gaps in xi.",
                options=("sd_threshold", "xi"),
            )
        proposal_count = min(int(1.5 * study_count / self.chance_ordered) + 1, MAX_PROPOSAL_COUNT)
        accepted_xi = np.empty((0, len(self.xi)))
        while len(accepted_xi) < study_count:
            xi = self.xi + self.sd_threshold * rng.standard_normal((proposal_count, len(self.xi)))
            accepted_xi = np.vstack([accepted_xi, xi[(np.diff(xi) <= 0).all(axis=1)]])
        return accepted_xi[:study_count]

    @cached_property
    def _ordered_means_and_probability(self) -> tuple[Floats, float]:
        return set_read_only(_integrate_ordered_region(np.array(self.xi), self.sd_threshold))


def typical_data_sets(
    thresholds: int, replicates: int, seed: int, *, studies: int = 13, **values: float
) -> tuple[Floats, Floats, Floats]:
    """Simulate meta-analyses from :meth:`OrdinalModel.typical`, with random study sizes.

    Parameters
    ----------
    thresholds, replicates : int
        The numbers of thresholds and of data sets.
    seed : int
        The seed from which each replicate's random stream is spawned.
    studies : int
        The number of studies in each data set. Their sizes follow the default ``ThesisDesign``,
        from Simoneau (2015).
    **values : float
        Passed to :meth:`OrdinalModel.typical`.

    Returns
    -------
    positives, totals : ndarray, shape (replicates, studies, 1, 2, thresholds)
        The number of positive results and the number tested, the diseased group first.
    true_logits : ndarray, shape (thresholds, 2)
        The model's pooled logits.
    """
    model = OrdinalModel.typical(thresholds, **values)
    generators = np.random.default_rng(seed).spawn(replicates)
    data_sets = [model.draw(rng, _draw_group_sizes(rng, studies)) for rng in generators]
    positives, totals = np.stack(data_sets, axis=1)
    return positives, totals, model.pooled_logits()


def _draw_group_sizes(rng: np.random.Generator, study_count: int) -> Floats:
    """Draw diseased and non-diseased sample sizes, shape (``study_count``, 2).

    The means and SDs are the defaults of ``ThesisDesign``, the design of Simoneau (2015).
    """
    diseased_counts = draw_sizes(rng, 100, 80, study_count)
    return np.stack([diseased_counts, draw_sizes(rng, 400, 150, study_count)], axis=1)


def _integrate_ordered_region(xi: Floats, sd_threshold: float) -> tuple[Floats, float]:
    """Compute the means of ``xi`` + δ given decreasing order, and the probability of that order.

    The δ are independent normal with SD ``sd_threshold``, and are integrated by forward–backward
    recursion. The means are NaN if the constraint moves a threshold's distribution to the end of
    its grid.
    """
    if sd_threshold == 0:
        is_ordered = (np.diff(xi) <= 0).all()
        return np.where(is_ordered, xi, np.nan), float(is_ordered)
    offsets = sd_threshold * np.linspace(-8, 8, 16 * GRID_POINTS_PER_SD + 1)
    prior_mass = special.softmax(-0.5 * (offsets / sd_threshold) ** 2)
    backward_probabilities = _compute_order_probabilities(xi[::-1], offsets, prior_mass)[::-1]
    forward_probabilities = _compute_order_probabilities(-xi, offsets, prior_mass)[:, ::-1]
    joint_mass = prior_mass * forward_probabilities * backward_probabilities
    probability = joint_mass.sum(axis=1)
    boundary_mass = joint_mass[:, 0] + joint_mass[:, -1]
    if not (boundary_mass < MAX_BOUNDARY_MASS * probability).all():
        return np.full(len(xi), np.nan), float(probability[0])
    return xi + joint_mass @ offsets / probability, float(probability[0])


def _compute_order_probabilities(means: Floats, offsets: Floats, prior_mass: Floats) -> Floats:
    """Compute P(x_1 < … < x_j | x_j) for each j, at x_j = ``means[j] + offsets``.

    The variables are independent, and ``prior_mass`` is the probability of each offset. The result
    has shape (``len(means)``, ``len(offsets)``).
    """
    probabilities = np.ones((len(means), len(offsets)))
    for variable_index, gap in enumerate(np.diff(means)):
        mass = prior_mass * probabilities[variable_index]
        cumulative_mass = mass.cumsum() - mass / 2
        probabilities[variable_index + 1] = np.interp(
            offsets + gap, offsets, cumulative_mass, left=0
        )
    return probabilities
