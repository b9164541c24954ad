import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from metacurve.table_formatting import format_table


def format_columns(columns, **options):
    return format_table(pd.DataFrame(columns), **options).to_dict("list")


def test_estimates_are_merged_with_their_limits():
    columns = {
        "risk_ratio": [1.234, 2.0, np.nan],
        "risk_ratio_low": [0.5, np.nan, 0],
        "risk_ratio_high": [np.inf, np.nan, np.nan],
        "prediction_low": [0.1234, np.nan, 0.2],
        "prediction_high": [0.9, np.nan, 0.3],
        "estimate": [-0.1234, 0, 1],
        "low": [-0.5, -1, 0],
        "high": [0.5, 1, 2],
    }
    assert format_columns(columns) == {
        "Risk ratio": ["1.23 (0.500 to ∞)", "2.00", "(0 to undefined)"],
        "Prediction interval": ["0.123 to 0.900", "", "0.200 to 0.300"],
        "Estimate": [
            "−0.123 (−0.500 to 0.500)",
            "0.000 (−1.000 to 1.000)",
            "1.000 (0.000 to 2.000)",
        ],
    }


@pytest.mark.parametrize(
    ("name", "values", "heading", "expected"),
    [
        ("studies", [13.0, np.nan], "Studies", ["13", ""]),
        ("year", [2004], "Year", ["2004"]),
        ("mean_follow_up", [2004], "Mean follow-up", ["2,004"]),
        ("true_sd", [0.25, 1], "True SD", ["0.25", "1.00"]),
        ("mean", [1e-9, 123.456], "Mean", ["1e-09", "123.5"]),
        ("mean", [9.1234, 23.456, 0], "Mean", ["9.12", "23.46", "0.00"]),
        ("se", [0.185, 0.118, 0.00461], "Standard error", ["0.1850", "0.1180", "0.0046"]),
        ("location", [1.2345e-9, 2e-8], "Location", ["1.23e-09", "2e-08"]),
        ("sensitivity", [1.0, 0.99999], "Sensitivity", ["1.000", ">0.999"]),
        ("p_value", [1e-5, 0.0456], "p", ["< 0.001", "0.046"]),
        ("converged", [True, False], "Converged", ["yes", "no"]),
        ("hsCRP", ["-a_b", None], "hsCRP", ["-a_b", ""]),
        ("σ", pd.array([1, None], dtype="Int64"), "σ", ["1", ""]),
    ],
)
def test_default_formats(name, values, heading, expected):
    assert format_columns({name: values, "empty": np.nan}) == {heading: expected}


def test_options_override_the_defaults():
    columns = {"a": [0.5], "a_low": [0.25], "a_high": [0.75], "b": [0.0996], "c": [123]}
    assert format_columns(columns, headings={"a": "Risk"}, formats={"a": "{:.0%}"}, digits=2) == {
        "Risk": ["50% (25% to 75%)"],
        "b": ["0.10"],
        "c": ["123"],
    }


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1.091, 0.862, 12.345], ["1.09", "0.86", "12.35"]),
        ([0.01034, 0.007961, 0.014], ["0.0103", "0.0080", "0.0140"]),
        ([1234.5, 0.25, 0.5, 987.6, 2e3], ["1,234.50", "0.25", "0.50", "987.60", "2,000.00"]),
    ],
)
def test_digits_give_a_column_one_number_of_decimals(values, expected):
    assert format_columns({"x": values}, digits=3) == {"x": expected}


def test_named_index_and_column_levels_are_flattened():
    frame = pd.DataFrame({"arm": ["x", "y"], "dose": [0.5, 0.5], "events": [1, 2]})
    table = format_table(frame.pivot(index="arm", columns="dose"))
    assert table.to_dict("list") == {"Arm": ["x", "y"], "Events, 0.5": ["1", "2"]}
    assert list(format_table(frame.iloc[:0])) == ["Arm", "Dose", "Events"]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.floats(-1e15, 1e15, allow_subnormal=False), min_size=1, max_size=4))
def test_formatted_numbers_are_close_to_their_values(values):
    texts = format_columns({"value": values})["Value"]
    parsed_values = [float(text.replace("−", "-").replace(",", "")) for text in texts]
    assert parsed_values == pytest.approx(values, rel=0.05, abs=0)
