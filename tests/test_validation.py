from typing import Literal

import pandas as pd
import pytest

from metacurve import DataError, accuracy, harms
from metacurve.accuracy.options import Interval
from metacurve.validation import resolve_name, resolve_names, validate_options


@validate_options
def fit_model(data, *, interval: Literal["t", "wald"] = "t", random_slope: bool = False):
    return data, interval, random_slope


def test_valid_options_are_passed_through():
    assert fit_model(1, interval="wald", random_slope=True) == (1, "wald", True)


def test_unknown_keyword_error_lists_valid_keywords():
    with pytest.raises(TypeError, match="no option 'intervals'.*'interval', 'random_slope'"):
        fit_model(1, intervals="t")


def test_invalid_value_error_lists_valid_values():
    with pytest.raises(DataError, match="'t', 'wald'"):
        fit_model(1, interval="profile")
    with pytest.raises(DataError, match="True, False"):
        fit_model(1, random_slope="no")
    with pytest.raises(DataError, match="'t', 'wald'"):
        fit_model(1, interval=pd.Series(["t", "wald"]))


def test_names_match_case_insensitively_unless_ambiguous():
    assert resolve_name("control", "usual  CARE", ["Drug", "Usual care"]) == "Usual care"
    assert resolve_names("covariates", ["ph", "Age", "AGE"], ["pH", "ph", "age"]) == ["ph", "age"]
    with pytest.raises(DataError, match="'pH', 'ph'"):
        resolve_name("covariates", "PH", ["pH", "ph"])


@pytest.mark.parametrize("subject", [accuracy, harms])
@pytest.mark.parametrize("raw_input", ["trials.csv", pd.DataFrame({"counts": [1], "arms": [2]})])
def test_analyses_reject_unvalidated_input(subject, raw_input):
    other_analyses = {"compare_models", "pool", "review", "tabulate_outcomes", "vary_dependence"}
    function_names = [
        function_name
        for function_name in subject.__all__
        if function_name.startswith("fit_") or function_name in other_analyses
    ]
    assert len(function_names) > 5
    for function_name in function_names:
        with pytest.raises(DataError, match=subject.__name__.split(".")[1] + r"\.read"):
            getattr(subject, function_name)(raw_input)


def test_optional_type_alias_permits_its_values_and_none():
    @validate_options
    def select_interval(interval: Interval | None = None):
        return interval

    assert [select_interval(value) for value in ("wald", None)] == ["wald", None]
    with pytest.raises(DataError, match="'t', 'wald', None") as exception_info:
        select_interval("profile")
    assert exception_info.value.faults[0].options == ("interval",)
