"""Simulate accuracy studies: the design of Simoneau (2015), and size and count samplers."""

import functools
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from scipy import special
lazy from scipy.stats import qmc

from metacurve.errors import DataError, Fault
from metacurve.numerics.arrays import Floats, set_read_only
from metacurve.validation import require_integer

INITIAL_PROPOSALS_PER_STUDY = 64
MAX_PROPOSAL_COUNT = 2**18
"""The maximum batch size in rejection sampling. Changing it changes the random stream."""
MAX_PROPOSALS_PER_STUDY = 1_000_000
SOBOL_POINT_COUNT = 2**17


@dataclass(frozen=True, kw_only=True)
class ThesisDesign:
    """A scenario in which study logits are normal, conditional on decreasing with the threshold.

    Attributes
    ----------
    threshold_correlation : float
        The AR(1) correlation between adjacent thresholds.
    outcome_correlation : float
        The correlation of logit sensitivity with logit false-positive rate.
    variances : tuple of float
        The between-study variances of logit sensitivity and logit specificity.
    diseased : tuple of float
        The mean and SD of a study's number of diseased patients.
    healthy : tuple of float
        The mean and SD of its number of non-diseased patients.
    studies : int
        The number of studies.
    sensitivity : tuple of float
        The nominal sensitivity at each threshold.
    specificity : tuple of float
        The nominal specificity at each threshold.
    """

    threshold_correlation: float = 0.25
    outcome_correlation: float = 0.25
    variances: tuple[float, float] = (0.10, 0.05)
    diseased: tuple[float, float] = (100, 80)
    healthy: tuple[float, float] = (400, 150)
    studies: int = 13
    sensitivity: tuple[float, ...] = (0.94, 0.91, 0.88, 0.84, 0.79, 0.74, 0.67, 0.57)
    specificity: tuple[float, ...] = (0.74, 0.79, 0.83, 0.87, 0.89, 0.91, 0.93, 0.95)

    def __post_init__(self) -> None:
        require_integer("studies", self.studies, minimum=1)
        for field_name in ("variances", "diseased", "healthy", "sensitivity", "specificity"):
            object.__setattr__(self, field_name, tuple(getattr(self, field_name)))
        if faults := _find_design_faults(self):
            raise DataError(*faults)

    @property
    def nominal(self) -> Floats:
        """The mean logit sensitivity and specificity before rejection, shape (thresholds, 2)."""
        return special.logit(np.column_stack([self.sensitivity, self.specificity]))


def _find_design_faults(design: ThesisDesign) -> list[Fault]:
    sensitivity, specificity = np.array(design.sensitivity), np.array(design.specificity)
    correlations = np.array([design.threshold_correlation, design.outcome_correlation])
    size_moments = design.diseased, design.healthy
    constraints = [
        (
            (np.abs(correlations) < 1).all(),
            "threshold_correlation and outcome_correlation must lie strictly between -1 and 1.",
            ("threshold_correlation", "outcome_correlation"),
        ),
        (
            len(design.variances) == 2 and min(design.variances) > 0,
            "variances must be two positive numbers.",
            ("variances",),
        ),
        (
            all(
                len(mean_and_sd) == 2 and mean_and_sd[0] >= 1 and mean_and_sd[1] >= 0
                for mean_and_sd in size_moments
            ),
            "diseased and healthy must each be a mean of at least 1 and a non-negative SD.",
            ("diseased", "healthy"),
        ),
        (
            len(sensitivity) == len(specificity) > 0
            and (np.abs(np.array([sensitivity, specificity]) - 0.5) < 0.5).all(),
            "sensitivity and specificity must each have a value between 0 and 1 per threshold.",
            ("sensitivity", "specificity"),
        ),
        (
            (np.diff(sensitivity) < 0).all() and (np.diff(specificity) > 0).all(),
            "sensitivity must decrease, and specificity increase, from each threshold to the next.",
            ("sensitivity", "specificity"),
        ),
    ]
    return [
        Fault(message, options=option_names)
        for is_satisfied, message, option_names in constraints
        if not is_satisfied
    ]


THESIS_SCENARIOS = tuple(
    ThesisDesign(
        threshold_correlation=threshold_correlation,
        outcome_correlation=outcome_correlation,
        variances=variances,
        diseased=diseased,
    )
    for threshold_correlation, outcome_correlation, variances, diseased in product(
        (0.25, 0.75), (0.25, 0.75), [(0.10, 0.05), (0.25, 0.10)], [(100, 80), (50, 40)]
    )
)


def simulate_thesis(rng: np.random.Generator, design: ThesisDesign) -> tuple[Floats, Floats]:
    """Simulate one meta-analysis under ``design``, and return its positives and totals.

    Both arrays have shape (studies, 1, 2, thresholds), with the diseased group first.
    """
    logits = draw_ordered_logits(rng, design, design.studies)
    size_moments = design.diseased, design.healthy
    sizes = [draw_sizes(rng, mean, sd, design.studies) for mean, sd in size_moments]
    positives, totals = draw_counts(rng, logits, np.column_stack(sizes))
    return positives[:, None], totals[:, None]


def draw_sizes(rng: np.random.Generator, mean: float, sd: float, study_count: int) -> Floats:
    """Draw ``study_count`` group sizes from a normal distribution with ``mean`` and ``sd``.

    Each size is rounded to an integer, and redrawn if it is below 1.
    """
    sizes = np.zeros(study_count)
    while (is_rejected := sizes < 1).any():
        sizes[is_rejected] = np.round(rng.normal(mean, sd, is_rejected.sum()))
    return sizes


def draw_counts(rng: np.random.Generator, logits: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """Draw multinomial counts by score, and accumulate them into positives at each threshold.

    Parameters
    ----------
    rng : numpy.random.Generator
        The random number generator.
    logits : ndarray, shape (..., thresholds)
        The logit probabilities of a positive result, which must not increase along the last axis.
    sizes : ndarray, shape (...)
        The numbers of patients.

    Returns
    -------
    positives, totals : ndarray, shape (..., thresholds)
        The number of positive results and the number tested.
    """
    probabilities = -np.diff(special.expit(logits), prepend=1.0, append=0.0)
    score_counts = rng.multinomial(np.asarray(sizes).astype(np.int64), probabilities)
    tail_counts = score_counts[..., ::-1].cumsum(axis=-1)[..., ::-1].astype(float)
    return tail_counts[..., 1:].copy(), tail_counts[..., :1].repeat(logits.shape[-1], axis=-1)


def draw_ordered_logits(rng: np.random.Generator, design: ThesisDesign, study_count: int) -> Floats:
    """Draw each study's logits by rejection sampling, so that they decrease with the threshold.

    Parameters
    ----------
    rng : numpy.random.Generator
        The random number generator.
    design : ThesisDesign
        The simulation scenario.
    study_count : int
        The number of studies.

    Returns
    -------
    ndarray, shape (study_count, 2, thresholds)
        Logit sensitivity and logit false-positive rate.

    Raises
    ------
    DataError
        If the acceptance rate is below 1 in ``MAX_PROPOSALS_PER_STUDY``.
    """
    process = _build_autoregression(design)
    accepted_batches: list[Floats] = []
    accepted_count = proposed_count = 0
    batch_size = INITIAL_PROPOSALS_PER_STUDY * study_count
    while accepted_count < study_count:
        if proposed_count > MAX_PROPOSALS_PER_STUDY * (accepted_count + 1):
            raise DataError(
                "Almost no simulated study has its thresholds in order. Use fewer thresholds, "
                "smaller variances or a higher threshold_correlation.",
                options=("variances", "threshold_correlation"),
            )
        batch_size = min(batch_size, MAX_PROPOSAL_COUNT)
        accepted_batches.append(_draw_decreasing_paths(rng, process, batch_size))
        accepted_count += len(accepted_batches[-1])
        proposed_count += batch_size
        remaining_count = study_count - accepted_count
        batch_size = int(1.3 * (remaining_count + 1) * proposed_count / (accepted_count + 1))
    return np.concatenate(accepted_batches)[:study_count]


def thesis_truth(design: ThesisDesign) -> Floats:
    """Compute the accepted studies' mean logits with the Geweke–Hajivassiliou–Keane simulator.

    These means are the estimands of a fitted model. They differ from ``design.nominal`` because
    studies with non-decreasing logits are rejected.

    Parameters
    ----------
    design : ThesisDesign
        The simulation scenario.

    Returns
    -------
    ndarray, shape (thresholds, 2)
        Logit sensitivity and logit specificity, accurate to about 0.001.
    """
    return _compute_truncated_means(design) * [1, -1]


class _Autoregression(NamedTuple):
    """A design's Kronecker-structured normal distribution, as a bivariate AR(1) process."""

    means: Floats
    cholesky_factor: Floats
    autocorrelation: float
    innovation_factor: Floats


def _build_autoregression(design: ThesisDesign) -> _Autoregression:
    outcome_correlation, autocorrelation = design.outcome_correlation, design.threshold_correlation
    cholesky_factor = np.sqrt(design.variances)[:, None] * [
        [1, 0],
        [outcome_correlation, np.sqrt(1 - outcome_correlation**2)],
    ]
    return _Autoregression(
        means=design.nominal * [1, -1],
        cholesky_factor=cholesky_factor,
        autocorrelation=autocorrelation,
        innovation_factor=np.sqrt(1 - autocorrelation**2) * cholesky_factor,
    )


def _draw_decreasing_paths(
    rng: np.random.Generator, process: _Autoregression, proposal_count: int
) -> Floats:
    """Draw ``proposal_count`` paths of ``process``, and return the strictly decreasing ones.

    The result has shape (accepted paths, 2, thresholds).
    """
    means, cholesky_factor, autocorrelation, innovation_factor = process
    paths = (means[0] + rng.standard_normal((proposal_count, 2)) @ cholesky_factor.T)[None]
    for previous_mean, mean in pairwise(means):
        innovations = rng.standard_normal((paths.shape[1], 2)) @ innovation_factor.T
        logits = mean + autocorrelation * (paths[-1] - previous_mean) + innovations
        is_decreasing = logits < paths[-1]
        accepted_indices = np.flatnonzero(is_decreasing[:, 0] & is_decreasing[:, 1])
        paths = np.concatenate(
            [paths.take(accepted_indices, axis=1), logits.take(accepted_indices, axis=0)[None]]
        )
    return paths.transpose(1, 2, 0)


@functools.lru_cache(maxsize=64)
def _compute_truncated_means(design: ThesisDesign) -> Floats:
    """Compute the mean logits, shape (thresholds, 2), of the decreasing paths of ``design``.

    Each step is drawn from its truncated normal distribution, and each path is weighted by the
    product of the probabilities of its truncation regions.
    """
    means, cholesky_factor, autocorrelation, innovation_factor = _build_autoregression(design)
    sobol_points = qmc.Sobol(means.size, seed=0).random(SOBOL_POINT_COUNT).clip(1e-12)
    uniform_draws = sobol_points.T.reshape(-1, 2, SOBOL_POINT_COUNT)
    paths = np.empty_like(uniform_draws)
    paths[0] = means[0][:, None] + cholesky_factor @ special.ndtri(uniform_draws[0])
    weights = np.ones(SOBOL_POINT_COUNT)
    for threshold_index in range(1, len(means)):
        paths[threshold_index] = means[threshold_index][:, None] + autocorrelation * (
            paths[threshold_index - 1] - means[threshold_index - 1][:, None]
        )
        for disease_group, factor_column in enumerate(innovation_factor.T):
            upper_limit = (
                paths[threshold_index - 1, disease_group] - paths[threshold_index, disease_group]
            ) / factor_column[disease_group]
            probability = special.ndtr(upper_limit).clip(1e-200)
            paths[threshold_index] += factor_column[:, None] * special.ndtri(
                uniform_draws[threshold_index, disease_group] * probability
            )
            weights *= probability / probability.mean()
    return set_read_only(paths @ weights / weights.sum())
