import pandas as pd

from metacurve import accuracy
from metacurve.accuracy.report.formatting import format_percentage


def test_rounding_never_displays_an_inexact_0_or_100_percent():
    assert [format_percentage(value) for value in (1, 0.9999, 0.0001)] == [
        "100%",
        ">99.9%",
        "<0.1%",
    ]
    table = pd.DataFrame({"npv": [0.9999], "npv_low": [0.99], "npv_high": [1.0]})
    assert accuracy.readable(table).iloc[0, 0] == ">0.999 (0.990 to 1.000)"
