"""Starting values for the distributional model."""

from typing import NamedTuple

import numpy as np

from metacurve.accuracy.distributional.families import Family
from metacurve.numerics.arrays import Floats

MIN_INITIAL_SLOPE = 0.1
MAX_INITIAL_PREDICTOR = 20.0
"""The upper bound on the product of the initial slope and the largest absolute cutpoint."""


class StartingValues(NamedTuple):
    """The initial point of a maximization.

    Attributes
    ----------
    x : ndarray
        The initial parameter vector. Omitted covariate coefficients start at zero.
    study_locations : ndarray, shape (studies, 2)
        Each study's location in each disease group.
    """

    x: Floats
    study_locations: Floats


def compute_starting_values(
    counts_below: Floats, totals: Floats, cutpoints: Floats, family: Family
) -> StartingValues:
    """Regress the observed quantiles on the cutpoints, with a common slope for all studies.

    Parameters
    ----------
    counts_below, totals : ndarray, shape (studies, 2, K)
        The number of participants who score below each cutpoint, and the number tested.
    cutpoints : ndarray, shape (K,)
        The transformed and standardized thresholds.
    family : Family
        The distribution of the standardized score.
    """
    proportions = (counts_below + 0.5) / (totals + 1)
    weights = np.sqrt(totals) * proportions * (1 - proportions) * np.isfinite(cutpoints)
    has_data = weights.any(axis=-1)
    quantiles = family.compute_quantile(proportions)
    cutpoints_and_quantiles = np.stack(
        np.broadcast_arrays(np.nan_to_num(cutpoints, neginf=0), quantiles)
    )
    study_means = (weights * cutpoints_and_quantiles).sum(axis=-1) / np.where(
        has_data, weights.sum(axis=-1), 1
    )
    overall_means = study_means.mean(axis=1, where=has_data, keepdims=True)
    # Within-study contrasts estimate the slope best. Between-study contrasts determine it where
    # no study reports two thresholds.
    predictor, response = (
        cutpoints_and_quantiles - (0.9 * study_means + 0.1 * overall_means)[..., None]
    )
    cross_product = (weights * predictor * response).sum(axis=(0, 2))
    slope = cross_product / (weights * predictor**2).sum(axis=(0, 2))
    slope = slope.clip(
        MIN_INITIAL_SLOPE, MAX_INITIAL_PREDICTOR / np.abs(cutpoints_and_quantiles[0]).max()
    )

    location = slope * overall_means[0, 0] - overall_means[1, 0]
    deviations = (slope * study_means[0] - study_means[1] - location) * has_data
    between_covariance = 0.9 * deviations.T @ deviations / len(deviations) + 0.01 * np.eye(2)
    cholesky_entries = np.linalg.cholesky(between_covariance)[np.tril_indices(2)]
    x = np.concatenate([location, np.log(slope), cholesky_entries])
    return StartingValues(x, (location + deviations) / slope)
