import numpy as np
import pandas as pd
import pytest

from metacurve import accuracy


# With 90 patients, the standard error of either outcome is about 0.05.
@pytest.mark.parametrize(("patient_count", "tolerance"), [(90, 0.02), (150, 0.01)])
def test_continuous_patient_results_are_discretized_at_round_thresholds(patient_count, tolerance):
    rng = np.random.default_rng(2)
    is_diseased = rng.random(patient_count) < 0.4
    score = rng.lognormal(3 + is_diseased, 0.6)
    patient_table = pd.DataFrame(
        {"study": np.arange(patient_count) % 3, "score": score, "disease": is_diseased}
    )
    review = accuracy.review(accuracy.read(patient_table), report_threshold=30)
    assert review.fit.model == "distributional" and review.fit.converged
    assert "could not" not in review.reason
    assert review.note_codes.count("scores_discretized") == 1
    thresholds = review.studies().threshold.unique()
    assert review.threshold == 30 and 30 in thresholds
    assert np.histogram(score, [0, *thresholds, np.inf])[0].min() >= 5
    for fit in review.comparison.fits.values():
        np.testing.assert_array_equal(fit.data.thresholds, thresholds)
    undiscretized_data = accuracy.read(patient_table, thresholds=score)
    undiscretized_summary = accuracy.fit_distributional(undiscretized_data).summary([30])
    outcomes = ["sensitivity", "specificity"]
    np.testing.assert_allclose(
        review.fit.summary([30])[outcomes], undiscretized_summary[outcomes], atol=tolerance
    )


def test_ordinal_score_with_many_thresholds_is_not_discretized():
    rng = np.random.default_rng(3)
    is_diseased = rng.random(600) < 0.4
    score = rng.binomial(63, rng.beta(2 + 2 * is_diseased, 3))
    patient_table = pd.DataFrame(
        {"study": np.arange(600) % 3, "score": score, "disease": is_diseased}
    )
    data = accuracy.read(patient_table)
    assert len(accuracy.review(data).summary()) == len(data.thresholds) > 50
