import operator

import numpy as np
import pandas as pd
import pytest

from metacurve import accuracy
from tests.accuracy.data.helpers import (
    assert_tables_equal,
)

COMPARISON_BY_RULE = {
    "at_or_above": operator.ge,
    "above": operator.gt,
    "at_or_below": operator.le,
    "below": operator.lt,
}


@pytest.mark.parametrize(
    ("positivity_rule", "compare", "thresholds"),
    [
        ("at_or_above", operator.ge, [1, 2, 3, 4]),
        ("above", operator.gt, [0, 1, 2, 3]),
        ("at_or_below", operator.le, [0, 1, 2, 3]),
        ("below", operator.lt, [1, 2, 3, 4]),
    ],
)
def test_patient_counts_match_brute_force(positivity_rule, compare, thresholds):
    rng = np.random.default_rng(0)
    disease = rng.random(200) < 0.4
    score = rng.binomial(4, 0.35 + 0.3 * (disease == positivity_rule.endswith("above")))
    patients = pd.DataFrame({"study": "A", "score": score, "disease": disease})
    table = accuracy.read(patients, positive=positivity_rule).table().sort_values("threshold")
    assert table.threshold.tolist() == thresholds
    is_positive = compare(score, np.array(thresholds)[:, None])
    assert table.tp.tolist() == (is_positive & disease).sum(axis=1).tolist()
    assert table.fp.tolist() == (is_positive & ~disease).sum(axis=1).tolist()
    assert table.fn.tolist() == (~is_positive & disease).sum(axis=1).tolist()
    assert table.tn.tolist() == (~is_positive & ~disease).sum(axis=1).tolist()


@pytest.mark.parametrize("positivity_rule", COMPARISON_BY_RULE)
def test_counts_match_brute_force_with_some_non_integer_scores(patients, positivity_rule):
    rows = patients.assign(
        score=patients.score if "above" in positivity_rule else 27 - patients.score
    )
    rows = rows.assign(score=rows.score + 0.5 * (rows.index % 50 == 0))
    data = accuracy.read(rows, positive=positivity_rule)
    assert (data.thresholds % 1 == 0).all()
    assert (np.diff(data.counts().positives) <= 0).all()
    for row in data.table().iloc[::7].itertuples():
        study_rows = rows[rows.study == row.study]
        is_positive, is_diseased = (
            COMPARISON_BY_RULE[positivity_rule](study_rows.score, row.threshold),
            study_rows.disease == 1,
        )
        expected = [
            is_positive & is_diseased,
            is_positive & ~is_diseased,
            ~is_positive & is_diseased,
            ~is_positive & ~is_diseased,
        ]
        assert [row.tp, row.fp, row.fn, row.tn] == [cell.sum() for cell in expected]


def test_counts_of_continuous_scores_are_invariant_to_row_order():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"study": rng.integers(3, size=5000), "disease": rng.random(5000) < 0.3})
    rows["score"] = np.where(rng.random(5000) < 0.05, np.nan, rng.normal(rows.disease))
    data = accuracy.read(rows, thresholds=0.5)
    expected = (rows.disease & (rows.score >= 0.5)).groupby(rows.study).sum()
    assert data.table().tp.tolist() == expected.tolist()
    assert_tables_equal(data, accuracy.read(rows.sort_values("score"), thresholds=0.5))


@pytest.mark.parametrize(
    ("positivity_rule", "compare", "sign"),
    [
        ("at_or_above", np.greater_equal, 1),
        ("above", np.greater, 1),
        ("at_or_below", np.less_equal, -1),
        ("below", np.less, -1),
    ],
)
def test_counts_of_many_scores_with_ties_and_missing_values_match_brute_force(
    positivity_rule, compare, sign
):
    rng = np.random.default_rng(3)
    disease = rng.random(9000) < 0.3
    score = sign * rng.normal(5 + 2 * disease, 2).round(3)
    score[:300], score[300:350] = sign * rng.integers(4, 8, 300), np.nan
    thresholds = sign * np.array([4, 5.5, 7])
    rows = pd.DataFrame({"study": "A", "score": score, "disease": disease})
    table = accuracy.read(rows, positive=positivity_rule, thresholds=thresholds).table()
    is_positive = compare(score[:, None], thresholds)
    assert table.threshold.tolist() == thresholds.tolist()
    assert table.tp.tolist() == is_positive[disease].sum(axis=0).tolist()
    assert (table.tn == (~is_positive[~disease & ~np.isnan(score)]).sum(axis=0)).all()


def test_score_equals_threshold_despite_floating_point_error():
    rows = pd.DataFrame({"study": "A", "score": [0.1, 0.7 + 0.1, 5.7], "disease": [0, 1, 1]})
    assert accuracy.read(rows, thresholds=0.8).table().tp[0] == 2
    assert accuracy.read(rows.astype({"score": "float32"}), thresholds=5.7).table().tp[0] == 1
