import numpy as np
import pytest

from metacurve import DataError, accuracy


@pytest.mark.parametrize(
    ("positives", "message_pattern", "recommended_model"),
    [
        ([[[8], [2]]] * 3, "two or more thresholds", "bivariate"),
        ([[[8, 6], [4, 2]]], "two or more studies", "bivariate"),
        ([[[10, 10, 7], [4, 2, 0]]] * 3, "is 100% in every study", "bivariate"),
        ([[[8, 8], [4, 2]]] * 3, "No diseased patient", "bivariate"),
        ([[[10, 0], [10, 0]]] * 3, "No diseased patient", "bivariate"),
        ([[[10, 8, 0], [10, 3, 0]]] * 3, "No diseased patient", "bivariate"),
        ([[[8, 6], [0, 0]]] * 3, "No non-diseased patient", "bivariate"),
        ([[np.linspace(9, 5, 101), np.linspace(5, 1, 101)]] * 3, "100 thresh", "distributional"),
    ],
)
def test_fit_rejects_unsupported_data_and_recommends_model(
    positives, message_pattern, recommended_model
):
    positives = np.array(positives, dtype=float)
    thresholds = np.arange(positives.shape[-1]) + 1
    data = accuracy.from_arrays(positives, np.full(positives.shape, 10.0), thresholds)
    with pytest.raises(DataError, match=f"{message_pattern}.*fit_{recommended_model}") as error:
        accuracy.fit_ordinal(data)
    assert [fault.models for fault in error.value.faults] == [(recommended_model,)]
