"""Simulated data sets and fits for the tests of the distributional model."""

import numpy as np

from metacurve import accuracy
from metacurve.accuracy.distributional.simulate import ScoreModel

DEFAULT_MODEL = ScoreModel()


def simulate_data(model=DEFAULT_MODEL, study_count=12, seed=0, **draw_options):
    counts = model.draw_counts(np.random.default_rng(seed), study_count, **draw_options)
    return accuracy.from_arrays(*counts, model.thresholds)


def fit_simulated_data(model=DEFAULT_MODEL, study_count=12, seed=0, **draw_options):
    """Simulate ``study_count`` studies from ``model``, and fit them with ``model.family``.

    ``draw_options`` are passed to ``model.draw_counts``.
    """
    data = simulate_data(model, study_count, seed, **draw_options)
    return accuracy.fit_distributional(data, family=model.family)
