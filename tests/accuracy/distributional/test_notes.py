import numpy as np

from metacurve import accuracy
from metacurve.accuracy.distributional.simulate import ScoreModel
from metacurve.notes import Severity
from tests.accuracy.distributional.examples import DEFAULT_MODEL, fit_simulated_data


def test_misspecified_family_has_lack_of_fit_note_and_higher_aic():
    fit = fit_simulated_data(ScoreModel("extreme_value"), mean_diseased_count=800)
    misspecified_fit = fit.refit(family="normal")
    assert fit.aic < misspecified_fit.aic - 20
    assert not fit.note_codes
    assert misspecified_fit.note_codes[0] == "distributional_lack_of_fit"


def test_one_threshold_per_study_converges_with_warning():
    fit = fit_simulated_data(study_count=60, max_threshold_count=1)
    assert fit.converged
    assert fit.note_codes[0] == "one_threshold_per_study"
    assert fit.structured_notes[0].severity is Severity.WARNING


def test_zero_threshold_without_negatives_is_omitted_with_note():
    positives, totals = DEFAULT_MODEL.draw_counts(np.random.default_rng(0), 12)
    positives[..., 0] = totals[..., 0] = totals.max(axis=-1)
    data = accuracy.from_arrays(positives, totals, [0, *DEFAULT_MODEL.thresholds[1:]])
    fit = accuracy.fit_distributional(data)
    assert "nonpositive_threshold_omitted" in fit.note_codes
    assert fit.summary().threshold.min() > 0
