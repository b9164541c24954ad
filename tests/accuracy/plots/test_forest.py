from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.transforms import Bbox

from metacurve import DataError, accuracy
from tests.accuracy.plots.helpers import read_symbols

STUDIES = pd.DataFrame(
    {
        "study": ["A", "B", "C", "D"],
        "threshold": [10, 5, 10, 7.5],
        "tp": [18, 50, 7, 0],
        "fp": [9, 10, 1, 12],
        "fn": [2, 50, 3, 0],
        "tn": [21, 90, 19, 48],
        "mean_age": [71, 9, None, 40],
        "setting": ["ward", "clinic", "clinic", "ward"],
        "rob_PS": ["high", "low", "low", "unclear"],
        "rob_RS": ["low", "low", "high", "low"],
    }
)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def get_rows(ax):
    """Map the first text of each row of ``ax`` to the others, from top to bottom."""
    rows = {}
    texts = [(text.get_position(), text.get_text()) for text in ax.texts]
    for (_, y), text in sorted([*texts, *read_symbols(ax).items()], key=lambda item: item[0][::-1]):
        if y == round(y):
            rows.setdefault(y, []).append(text)
    return [(texts[0], texts[1:]) for texts in rows.values()]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "ABCD"),
        ({"descending": True}, "DCBA"),
        ({"sort_by": "sensitivity"}, "BCAD"),
        ({"sort_by": "Sensitivity", "descending": True}, "ACBD"),
        ({"sort_by": "specificity"}, "ADBC"),
        ({"sort_by": "size"}, "CADB"),
        ({"sort_by": "threshold"}, "BDAC"),
        ({"sort_by": ["threshold", "sensitivity"]}, "BDCA"),
        ({"sort_by": "mean_age"}, "BDAC"),
        ({"sort_by": "setting"}, "BCAD"),
        ({"sort_by": "risk_of_bias"}, "BDAC"),
    ],
)
def test_rows_are_sorted_with_missing_values_last(options, expected):
    rows = get_rows(accuracy.plot_forest(accuracy.read(STUDIES), **options))
    assert "".join(label for label, _ in rows) == expected


def test_columns_and_ratings_stay_with_their_study():
    ax = accuracy.plot_forest(
        accuracy.read(STUDIES), sort_by="mean_age", columns="setting", risk_of_bias=True
    )
    rows = dict(get_rows(ax))
    assert rows["A"][:7] == ["10", "ward", "71", "18", "9", "2", "21"]
    assert rows["C"][:3] == ["10", "clinic", "–"]
    expected_symbols = {"A": "−+", "B": "++", "C": "+−", "D": "?+"}
    assert {study: "".join(texts[-2:]) for study, texts in rows.items()} == expected_symbols


def test_each_test_of_a_study_has_its_own_values():
    table = pd.concat(
        [STUDIES.assign(test="P"), STUDIES.assign(test="Q", setting="home", rob_RS="unclear")]
    )
    rows = get_rows(
        accuracy.plot_forest(accuracy.read(table), columns="setting", risk_of_bias=True)
    )
    assert [(texts[1], texts[-1]) for label, texts in rows if label == "A"] == [
        ("ward", "+"),
        ("home", "?"),
    ]


def test_threshold_is_shown_when_it_is_a_covariate():
    fit = accuracy.fit_bivariate(accuracy.read(STUDIES), covariates="threshold")
    rows = get_rows(accuracy.plot_forest(fit, sort_by="threshold"))
    assert [(label, texts[0]) for label, texts in rows[:2]] == [("B", "5"), ("D", "7.5")]


def test_suppressed_study_discloses_no_covariate_or_rank():
    patients = pd.DataFrame(
        {
            "study": ["A"] * 2 + ["B"] * 6 + ["C"] * 20,
            "disease": [1, 0] * 14,
            "score": [2, 0] * 14,
            "site": ["secret"] * 2 + ["x"] * 26,
            "age": range(28),
        }
    )
    data = accuracy.read(patients, thresholds=1)
    rows = get_rows(accuracy.plot_forest(data, sort_by="size", columns="site"))
    assert rows[0][0] == "C"
    assert dict(rows)["A"][:2] == ["–", "–"]
    with pytest.raises(DataError, match="varies between the patients"):
        accuracy.plot_forest(data, columns="age")


@pytest.mark.parametrize("options", [{"sort_by": "year"}, {"columns": "threshold"}])
def test_absent_column_is_rejected(options):
    with pytest.raises(DataError) as error:
        accuracy.plot_forest(accuracy.read(STUDIES.drop(columns="threshold")), **options)
    assert error.value.faults[0].options == tuple(options)


def test_forty_studies_fit_an_a4_page_without_overlap():
    table = pd.concat([STUDIES] * 10).assign(study=[f"Lindqvist {1980 + i}" for i in range(40)])
    ax = accuracy.plot_forest(accuracy.read(table), columns="setting", risk_of_bias=True)
    assert (ax.figure.get_size_inches() <= np.array([6.51, 9])).all()
    assert min(text.get_size() for text in ax.texts if len(text.get_text()) > 1) >= 6.5
    ax.figure.set_dpi(300)
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts if text.get_position()[1] == 0]
    marker_radius = max(line.get_markersize() for line in ax.lines) / 2 * 300 / 72
    centers = ax.transData.transform([point for point in read_symbols(ax) if point[1] == 0])
    boxes += [Bbox([center - marker_radius, center + marker_radius]) for center in centers]
    boxes.sort(key=lambda box: box.x0)
    assert len(boxes) == 11
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))
