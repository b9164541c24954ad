"""Fit the hazard ratio to a batch of datasets, such as one per Weibull shape or omitted trial."""

from dataclasses import dataclass, field, replace

import numpy as np

from metacurve.harms.hazard_ratio.estimation import Estimates, maximize_likelihood
from metacurve.harms.hazard_ratio.likelihood import HERMITE_NODE_COUNTS, Trials
from metacurve.numerics.arrays import Bools, Floats, Ints, set_read_only
from metacurve.numerics.batching import (
    MEMORY_CHUNK_SIZE,
    concatenate_batches,
    iterate_chunks,
    put_rows,
)
from metacurve.numerics.progress import track_progress

SENSITIVITY_SHAPES = set_read_only(np.arange(5, 16) / 10)
"""The Weibull shapes of the sensitivity analysis."""


@dataclass(frozen=True)
class Batch:
    """B datasets of T trials with A arms. A first axis of length 1 is broadcast.

    Attributes
    ----------
    events, patients : ndarray, shape (B, T, A)
        The number of patients with an event, and the size, of each arm. A censored count is 0.
    times, weights : ndarray, shape (B, T, A, N)
        The N nodes and weights of the quadrature over each arm's follow-up.
    design : ndarray, shape (B, T, A, K)
        Each arm's row of the design matrix, for K coefficients.
    treatment_ids : ndarray of int, shape (B, T, A)
        Each arm's treatment, or −1 for padding. Arms with equal values in a trial share a random
        effect.
    shape : ndarray, shape (B,)
        The Weibull shape of the hazard.
    omitted_index : ndarray of int, shape (B,)
        The index of a trial to omit, or −1 for none.
    max_events : ndarray, shape (B, T, A)
        The largest possible value of a censored count, and NaN for an exact one. By default every
        count is exact.
    """

    events: Floats
    patients: Floats
    times: Floats
    weights: Floats
    design: Floats
    treatment_ids: Ints
    shape: Floats
    omitted_index: Ints = field(default_factory=lambda: np.array([-1]))
    max_events: Floats = field(default_factory=lambda: np.full((1, 1, 1), np.nan))

    def __len__(self) -> int:
        return max(len(array) for array in vars(self).values())

    @property
    def has_common_treatment(self) -> bool:
        """Whether any one treatment, control or not, is in every trial of dataset 0."""
        treatment_ids = self.treatment_ids[0]
        return any(
            (treatment_ids == treatment_id).any(axis=1).all()
            for treatment_id in treatment_ids[0]
            if treatment_id >= 0
        )

    def build_trials(self, dataset_indices: Ints) -> Trials:
        """Concatenate the trials of the datasets at ``dataset_indices``.

        The counts of an omitted or uninformative trial are set to zero.
        """
        (
            events,
            patients,
            times,
            weights,
            design,
            treatment_ids,
            shape,
            omitted_index,
            max_events,
        ) = (array[dataset_indices % len(array)] for array in vars(self).values())
        is_omitted = np.arange(events.shape[1]) == omitted_index[:, None]
        is_included = (is_informative(events, patients) & ~is_omitted)[..., None]
        exposure = (times / times.max(axis=(2, 3), keepdims=True)) ** shape[:, None, None, None]
        events, patients = events * is_included, patients * is_included
        treatment_indices = _index_treatments(treatment_ids, patients > 0)
        trial_arrays: list[np.ndarray] = [
            events,
            patients,
            np.where(patients > 0, max_events, np.nan),
            exposure,
            weights,
            design,
            treatment_indices,
        ]
        return Trials(*(array.reshape(-1, *array.shape[2:]) for array in trial_arrays))


def is_informative(events: Floats, patients: Floats) -> Bools:
    """Test whether each trial has both events and non-events.

    ``events`` and ``patients`` have the arms on their last axis, which the result omits. A trial
    that lacks either outcome is uninformative: its baseline fits the counts at any hazard ratio.
    """
    return (events.sum(axis=-1) > 0) & (events.sum(axis=-1) < patients.sum(axis=-1))


def fit_batch(batch: Batch, *, random_effects: bool = False, penalize: bool = False) -> Estimates:
    """Fit every dataset by maximum likelihood.

    Parameters
    ----------
    batch : Batch
        The datasets to fit.
    random_effects : bool
        Whether the log hazard ratio varies normally between trials. Maximum likelihood
        underestimates that variance, and the bias increases with the number of coefficients. In a
        network with no treatment common to all trials, the covariance is therefore multiplied by n
        / (n − rank) for n independent comparisons, which is the exact correction in a linear model.
    penalize : bool
        Whether to add the Jeffreys penalty for every dataset. It is always added for a dataset
        whose maximum likelihood estimate is infinite.

    Returns
    -------
    Estimates
        A row for each dataset.
    """
    dataset_indices, elements_per_dataset = np.arange(len(batch)), batch.times[0].size
    if random_effects:
        dimensions = np.maximum(batch.build_trials(dataset_indices[:1]).contrast_counts, 1).tolist()
        node_count = sum(HERMITE_NODE_COUNTS[dimension] ** dimension for dimension in dimensions)
        elements_per_dataset = batch.times[0, 0].size * node_count
    chunks = list(iterate_chunks(len(batch), elements_per_dataset, MEMORY_CHUNK_SIZE))
    return concatenate_batches(
        _fit_chunk(batch, dataset_indices[chunk], random_effects=random_effects, penalize=penalize)
        for chunk in track_progress(chunks, "Hazard ratios", unit="batch")
    )


def correct_network_covariance(batch: Batch, estimates: Estimates) -> Estimates:
    """Inflate the covariance of ``estimates`` for ``batch``, as :func:`fit_batch` describes."""
    if not estimates.sigma.size or batch.has_common_treatment:
        return estimates
    rank = estimates.beta.shape[1] - np.linalg.trace(estimates.null_projection).round()
    factors = 1 + rank / estimates.df
    return replace(estimates, covariance=estimates.covariance * factors[:, None, None])


def _index_treatments(treatment_ids: Ints, has_patients: Bools) -> Ints:
    """Renumber each trial's ``treatment_ids`` (B, T, A) from 0, in order of first appearance.

    An arm where ``has_patients`` is False is skipped, and has index 0.
    """
    is_same_treatment = (treatment_ids[..., None] == treatment_ids[..., None, :]) & has_patients[
        ..., None, :
    ]
    first_arm_indices = is_same_treatment.argmax(axis=-1)
    is_first_arm = has_patients & (first_arm_indices == np.arange(first_arm_indices.shape[-1]))
    return (
        np.take_along_axis(is_first_arm.cumsum(axis=-1) - 1, first_arm_indices, axis=-1)
        * has_patients
    )


def _fit_chunk(
    batch: Batch, dataset_indices: Ints, *, random_effects: bool, penalize: bool
) -> Estimates:
    trials = batch.build_trials(dataset_indices)
    common_effect_fits = maximize_likelihood(trials, np.full(len(dataset_indices), penalize))
    divergent_indices = np.flatnonzero(common_effect_fits.is_divergent)
    if divergent_indices.size and not penalize:
        divergent_trials = batch.build_trials(dataset_indices[divergent_indices])
        penalized_fits = maximize_likelihood(
            divergent_trials, np.full(divergent_indices.size, True)
        )
        # The penalty would put a censored count near its bound, although it may be 0.
        max_events = divergent_trials.max_events.reshape(divergent_indices.size, -1)
        direction = np.sign(common_effect_fits.beta) * common_effect_fits.has_divergent_coefficient
        penalized_fits.unbounded_direction[:] = direction[divergent_indices] * ~np.isnan(
            max_events
        ).all(axis=1, keepdims=True)
        put_rows(common_effect_fits, divergent_indices, penalized_fits)
    if not random_effects:
        return common_effect_fits
    random_effects_fits = replace(
        maximize_likelihood(trials, common_effect_fits.is_penalized, common_effect_fits.beta),
        unbounded_direction=common_effect_fits.unbounded_direction,
    )
    return correct_network_covariance(batch, random_effects_fits)
