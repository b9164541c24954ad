import re

import numpy as np
import pandas as pd
import pytest

from metacurve import DataError, accuracy
from tests.accuracy.data.helpers import (
    build_cumulative_counts,
    build_patients,
    build_tables,
    build_tables_with_total,
    replace_first_cell,
)


def test_error_lists_every_fault_with_row_and_study():
    with pytest.raises(DataError) as exception_info:
        accuracy.read(build_tables((0, {"fn": -5}), (1, {"tp": "forty"}), (2, {"tn": None})))
    assert [(fault.row, fault.study) for fault in exception_info.value.faults] == [
        (1, "A"),
        (2, "A"),
        (3, "B"),
    ]


@pytest.mark.parametrize(
    ("build_source", "options", "message_pattern"),
    [
        (
            lambda: build_tables((1, {"tp": 47, "fn": 3})),
            {},
            "tp is 47 at threshold 2, but only 45",
        ),
        (
            lambda: build_tables((1, {"tn": 190})),
            {},
            "100 non-diseased patients at this threshold but 200",
        ),
        (lambda: build_tables().iloc[[0, 0, 2]], {}, "rows_are_studies=True"),
        (lambda: build_tables((0, {"threshold": ">1"})), {}, "no sign but that of positive="),
        (lambda: build_tables((2, {"threshold": "NR"})), {}, "columns={'threshold': None}"),
        (lambda: build_tables().rename(columns={"tp": "TP (%)"}), {}, "percentages"),
        (lambda: build_tables().assign(tp=0, fn=0), {}, "no diseased patients in any study"),
        (lambda: build_tables().iloc[:, :2], {}, "match no layout"),
        (lambda: build_tables().assign(tp=0.8, fn=0.2, fp=0.1, tn=0.9), {}, "are proportions"),
        (build_cumulative_counts, {}, "only decrease with the score"),
        (
            lambda: build_cumulative_counts().assign(score=lambda rows: -rows.score),
            {},
            "only increase",
        ),
        (
            lambda: build_tables().rename(columns={"threshold": "Cut-off (≤)"}),
            {},
            "sign in the header",
        ),
        (lambda: build_tables().assign(year=[2001, None, 2005], study="A"), {}, "year is missing"),
        (
            lambda: replace_first_cell("disease", 9),
            {"diseased": 1},
            "'9' may not mean non-diseased",
        ),
        (lambda: build_patients(n_patients=3), {}, "could be the number of patients"),
        (lambda: build_patients(ipw=3), {}, "could be a sampling weight"),
        (lambda: build_tables_with_total("Total", 1.1), {}, "looks like a total"),
        (build_tables, {"positive": "below"}, "set positive= to 'at_or_above'"),
        (build_tables, {"positive": "high"}, "Choose from 'at_or_above'"),
        (build_tables, {"thresholds": [1, 3]}, "includes 3, which no study reports"),
        (build_tables, {"thresholds": "ten"}, "must be one or more numbers"),
        (
            lambda: build_tables().iloc[1:],
            {"columns": {"tp": "fn", "fn": "tp", "fp": "tn", "tn": "fp"}},
            "swap",
        ),
        (
            lambda: build_patients(score=lambda frame: 27 - frame.score),
            {},
            "positive= to 'at_or_below'",
        ),
        (lambda: build_patients(disease=lambda frame: frame.disease + 1), {}, "diseased="),
        (lambda: replace_first_cell("disease", "not assessed"), {}, "missing="),
        (lambda: replace_first_cell("score", 999), {}, r"row 1.*missing=\[999\]"),
        (lambda: replace_first_cell("score", -1), {}, r"missing=\[-1\]"),
        (lambda: build_patients(weight=70), {}, "a sampling weight, a count or a body weight"),
        (lambda: build_patients(n=2), {}, "number of patients that each row represents"),
        (lambda: build_patients(sampling_weight=0), {}, "must be a positive number"),
        (lambda: build_patients(id=lambda frame: frame.index // 2), {}, "appeared before"),
        (lambda: build_patients(score=3), {}, "No threshold divides"),
        (build_patients, {"thresholds": range(10**12)}, "limit is 1,000"),
    ],
)
def test_invalid_input_raises_fault_with_cause_remedy_and_options(
    build_source, options, message_pattern
):
    with pytest.raises(DataError, match=message_pattern) as exception_info:
        accuracy.read(build_source(), **options)
    for fault in exception_info.value.faults:
        assert set(re.findall(r"(\w+)=", str(fault))) <= set(fault.options)


def test_study_and_threshold_counts_over_limit_are_rejected():
    rows = pd.DataFrame({"study": range(5001), "score": np.arange(5001) / 7, "disease": 1})
    with pytest.raises(DataError, match="5,001 studies, and the limit is 5,000"):
        accuracy.read(rows)
    with pytest.raises(DataError, match="5,001 thresholds, and the limit is 1,000"):
        accuracy.read(rows.assign(study="A"), thresholds=rows.score)
