import pytest

from metacurve import DataError, accuracy
from tests.accuracy.two_stage.examples import read_rows, simulate_data


@pytest.mark.parametrize(
    ("create_data", "message_pattern", "expected_models"),
    [
        (lambda: simulate_data(study_count=1), "two studies", ("bivariate",)),
        (
            lambda: read_rows(
                *[
                    ("A", threshold, 200 - threshold, threshold, 120 - threshold, threshold)
                    for threshold in range(1, 102)
                ]
            ),
            "at most 100 ",
            ("distributional",),
        ),
        (
            lambda: read_rows(("A", 1, 8, 2, 2, 8), ("B", 2, 7, 3, 1, 9)),
            "two thresholds",
            ("bivariate", "distributional"),
        ),
        (
            lambda: read_rows(("A", 1, 8, 2, 2, 8), ("A", 2, 7, 3, 1, 9), ("B", 3, 7, 3, 1, 9)),
            "one study only",
            ("distributional",),
        ),
    ],
)
def test_unsupported_data_are_rejected_with_alternative_model(
    create_data, message_pattern, expected_models
):
    with pytest.raises(DataError, match=f"{message_pattern}.*fit_{expected_models[0]}") as error:
        accuracy.fit_two_stage(create_data())
    assert error.value.faults[0].models == expected_models


@pytest.mark.parametrize(
    ("threshold_count", "option_name", "option_value", "message_pattern"),
    [
        (11, "covariance", "unstructured", "253 parameters"),
        (3, "means", "cubic", "at least 4 thresholds"),
        (4, "covariance", "toeplitz", "'compound_symmetry'"),
    ],
)
def test_unsupported_option_is_named_in_fault(
    threshold_count, option_name, option_value, message_pattern
):
    with pytest.raises(DataError, match=message_pattern) as error:
        accuracy.fit_two_stage(simulate_data(threshold_count), **{option_name: option_value})
    assert option_name in error.value.faults[0].options


def test_published_data_with_study_specific_thresholds_are_rejected(reference):
    with pytest.raises(DataError, match="fit_distributional"):
        accuracy.fit_two_stage(accuracy.read(reference / "accuracy" / "feno.csv"))
