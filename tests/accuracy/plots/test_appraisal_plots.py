"""Test the funnel, QUADAS-2 and sensitivity analysis plots."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from metacurve import accuracy
from metacurve.accuracy.plots.funnel import plot_funnel
from metacurve.accuracy.plots.risk_of_bias import plot_risk_of_bias
from metacurve.accuracy.plots.sensitivity import plot_sensitivity_analyses
from metacurve.accuracy.report.sensitivity import run_sensitivity_analyses
from tests.accuracy.plots.helpers import read_symbols

ROWS = pd.DataFrame(
    {
        "study": ["A $\\x$", "B", "C", "D"],
        "tp": [52, 37, 166, 20],
        "fp": [21, 50, 14, 9],
        "fn": [8, 21, 6, 2],
        "tn": [159, 120, 376, 31],
        "rob_PS": [1, 2, 3, 1],
    }
)


@pytest.fixture
def data():
    yield accuracy.read(ROWS)
    plt.close("all")


def test_funnel_plot_has_the_largest_study_at_the_top(data):
    ax = plot_funnel(data)
    x, y = ax.lines[0].get_data()
    assert x == pytest.approx(ROWS.eval("tp * tn / fp / fn").to_numpy())
    assert np.argmin(y) == 2
    assert ax.yaxis_inverted()


def test_traffic_lights_have_a_symbol_for_each_rating(data):
    ax = plot_risk_of_bias(data)
    ax.figure.draw_without_rendering()
    symbol_by_position = read_symbols(ax)
    assert [symbol_by_position[0, row_index] for row_index in range(4)] == list("+−?+")


def test_summary_bars_are_proportions_with_distinct_hatching(data):
    bars = [container[0] for container in plot_risk_of_bias(data, kind="summary").containers]
    assert [bar.get_width() for bar in bars] == [0.5, 0.25, 0.25]
    assert len({bar.get_hatch() for bar in bars}) == 3


def test_sensitivity_plot_has_each_estimate_and_literal_labels(data):
    result = run_sensitivity_analyses(data, {"$\\x$": {"study": "B"}})
    ax = plot_sensitivity_analyses(result)
    ax.figure.draw_without_rendering()
    line = next(line for line in ax.lines if line.get_label() == "Specificity")
    assert list(line.get_xdata()) == result.summary().specificity.tolist()
