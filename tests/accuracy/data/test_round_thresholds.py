import numpy as np
import pandas as pd
import pytest

from metacurve import accuracy
from metacurve.errors import DataError

COMPARISON_AND_SIGN_BY_RULE = {
    "at_or_above": (np.greater_equal, 1),
    "above": (np.greater, 1),
    "at_or_below": (np.less_equal, -1),
    "below": (np.less, -1),
}
SCORE_TRANSFORMS = {
    "lognormal": np.exp,
    "signed": lambda normal_scores: normal_scores,
    "narrow": lambda normal_scores: 7.4 + normal_scores / 50,
    "tiny": lambda normal_scores: np.exp(normal_scores) * 1e-12,
    "integer": lambda normal_scores: np.round(300 * np.exp(normal_scores)),
    "detection limit": lambda normal_scores: np.maximum(np.exp(normal_scores), 1.0),
}


def build_patients(patient_count, transform=np.exp, sign=1, prevalence=0.4):
    rng = np.random.default_rng(patient_count)
    disease = rng.random(patient_count) < prevalence
    score = transform(rng.normal(sign * 1.5 * disease))
    return pd.DataFrame({"study": np.arange(patient_count) % 3, "score": score, "disease": disease})


@pytest.mark.parametrize("transform_name", SCORE_TRANSFORMS)
@pytest.mark.parametrize("positivity_rule", COMPARISON_AND_SIGN_BY_RULE)
def test_every_bin_has_five_patients(positivity_rule, transform_name):
    compare, sign = COMPARISON_AND_SIGN_BY_RULE[positivity_rule]
    for patient_count in (40, 300, 3000):
        rows = build_patients(patient_count, SCORE_TRANSFORMS[transform_name], sign)
        data = accuracy.read(rows, positive=positivity_rule)
        positives = compare(rows.score.to_numpy()[:, None], data.thresholds).sum(axis=0)
        assert data.is_discretized and len(data.thresholds) <= 40
        assert (-np.diff(positives, prepend=patient_count, append=0)).min() >= 5


@pytest.mark.parametrize("patient_count", [30, 300, 30_000])
def test_thresholds_do_not_depend_on_the_digits_of_results(patient_count):
    rows = build_patients(patient_count)
    thresholds = accuracy.read(rows).thresholds
    assert thresholds.tolist() == [float(f"{threshold:.3g}") for threshold in thresholds]
    perturbed_rows = rows.assign(score=rows.score * (1 + 1e-6))
    perturbed_rows.loc[rows.score.idxmax(), "score"] *= 1.5
    np.testing.assert_array_equal(accuracy.read(perturbed_rows).thresholds, thresholds)


def test_thresholds_span_the_results_of_a_rare_condition():
    rows = build_patients(20_000, prevalence=0.01)
    assert accuracy.read(rows).thresholds[-1] > rows.score[rows.disease].quantile(0.9)


def test_requested_thresholds_are_exact():
    rows = build_patients(100)
    requested_thresholds = [1.2345, 1.2346]
    default_data = accuracy.read(rows)
    for data in (
        accuracy.read(rows, thresholds=requested_thresholds),
        default_data.subset(thresholds=requested_thresholds),
    ):
        assert data.discretize_at(2).thresholds.tolist() == requested_thresholds
        assert "scores_discretized" not in data.note_codes


@pytest.mark.parametrize("scale_points", [[0, 0.5, 1, 2, 3], [10, 40, 160, 640, 1280, 2560]])
def test_discrete_scale_keeps_the_values_that_five_patients_have(scale_points):
    rows = build_patients(300)
    rows["score"] = pd.qcut(rows.score, len(scale_points), labels=scale_points).astype(float)
    rows.loc[0, "score"] = 1.25 * scale_points[-1] + 1
    assert accuracy.read(rows).thresholds.tolist() == scale_points[1:]


def test_counts_by_score_are_discretized_only_if_they_list_individuals():
    rows = build_patients(60)
    counts = rows.assign(diseased=1 * rows.disease, healthy=1 - rows.disease).drop(
        columns="disease"
    )
    np.testing.assert_array_equal(accuracy.read(counts).thresholds, accuracy.read(rows).thresholds)
    counts[["diseased", "healthy"]] *= 3
    assert len(accuracy.read(counts).thresholds) == 59


def test_too_few_continuous_results_require_thresholds():
    with pytest.raises(DataError) as exception_info:
        accuracy.read(build_patients(10))
    assert exception_info.value.faults[0].options == ("thresholds",)
