import pandas as pd
import pytest

from metacurve import DataError, harms


def read_arm_in_weeks(directory, time_header, unit_header, unit):
    curve = {time_header: [0, 1, 2], "survival": [1, 0.8, 0.5], unit_header: unit}
    pd.DataFrame(curve).to_csv(directory / "curve.csv", index=False)
    arms = {"study": ["A"], "arm": "drug", "n": 90, "events": 4, "curve_file": "curve.csv"}
    pd.DataFrame(arms).to_csv(directory / "arms.csv", index=False)
    return harms.read(directory / "arms.csv", time_unit="weeks")


@pytest.mark.parametrize(
    ("time_header", "unit_header", "unit"),
    [
        ("time", "time_unit", "years"),
        ("time", "unit", "y"),
        ("time", "time_units", "Years"),
        ("Time (years)", "unit", "yrs"),
        ("Time (years)", "units", "proportion"),
    ],
)
def test_curve_file_unit_is_converted_to_the_data_unit(tmp_path, time_header, unit_header, unit):
    curve = read_arm_in_weeks(tmp_path, time_header, unit_header, unit).curve("A", "drug")
    assert curve.time.max() == pytest.approx(2 * 365.25 / 7)


@pytest.mark.parametrize(("time_header", "unit"), [("Time (years)", "months"), ("time", "hours")])
def test_conflicting_or_unknown_curve_file_unit_is_rejected(tmp_path, time_header, unit):
    with pytest.raises(DataError, match=f"time unit is stated as '{unit}'"):
        read_arm_in_weeks(tmp_path, time_header, "unit", unit)
