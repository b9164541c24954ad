import numpy as np
import pandas as pd
import pytest

from metacurve import accuracy, datasets


def test_threshold_filter_retains_parameters_with_no_threshold():
    table = accuracy.readable(accuracy.fit_ordinal(datasets.cage_like()).params, 2)
    assert {"alpha", "beta"} <= set(table.Parameter)
    assert (table.Parameter == "xi").sum() == 1


def test_readable_rounds_estimated_thresholds_and_values_near_zero():
    threshold_columns = {"threshold": 25.9739, "threshold_low": 22.3607, "threshold_high": 30.6262}
    formatted_table = accuracy.readable(
        pd.DataFrame([threshold_columns | {"specificity": 1e-4, "difference": -1e-4}])
    )
    assert formatted_table.iloc[0].tolist() == ["25.97 (22.36 to 30.63)", "<0.001", "0.000"]


@pytest.mark.parametrize(
    ("column", "value", "expected_heading", "expected_text"),
    [
        ("tp", 85.4, "True positives", "85"),
        ("fn", 4.26, "False negatives", "4.3"),
        ("tn", 1234.6, "True negatives", "1,235"),
        ("fp", 9.96, "False positives", "10"),
        ("ppv", 0.4567, "Positive predictive value", "0.457"),
        ("npv", 0.9876, "Negative predictive value", "0.988"),
        ("lr_positive", 1234.4, "Positive likelihood ratio", "1,234"),
        ("lr_negative", 0.2, "Negative likelihood ratio", "0.200"),
        ("diagnostic_odds_ratio", np.inf, "Diagnostic odds ratio", "∞"),
        ("difference", -0.0512, "Difference", "−0.051"),
        ("statistic", 12.187, "χ²", "12.19"),
        ("p_value", 0.00234, "p", "0.0023"),
        ("p_value", 0.0009, "p", "< 0.001"),
    ],
)
def test_readable_labels_and_formats_each_column(column, value, expected_heading, expected_text):
    assert accuracy.readable(pd.DataFrame({column: [value]})).to_dict("list") == {
        expected_heading: [expected_text]
    }
