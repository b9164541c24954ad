import numpy as np
import pytest

from metacurve import DataError, accuracy
from tests.accuracy.distributional.examples import fit_simulated_data, simulate_data


def test_log_transform_rejects_negative_scores():
    table = simulate_data().table()
    data = accuracy.read(table.assign(threshold=1e6 * (np.log(table.threshold) - 3)))
    with pytest.raises(DataError, match='no logarithm.*transform="identity"') as error:
        accuracy.fit_distributional(data)
    assert error.value.faults[0].options == ("transform",)


def test_log_transform_rejects_zero_scores():
    table = simulate_data().table()
    data = accuracy.read(table.assign(threshold=table.threshold - 8), positive="above")
    with pytest.raises(DataError, match="threshold 0"):
        accuracy.fit_distributional(data)
    assert accuracy.fit_distributional(data, transform="identity").summary().threshold[0] == 0


@pytest.mark.parametrize(
    ("thresholds", "message_pattern"),
    [([7.9], "8 to 80"), ([20, 81], "8 to 80"), ([0], "8 to 80"), (["ten"], "a number")],
)
def test_summary_rejects_out_of_range_or_non_numeric_thresholds(thresholds, message_pattern):
    with pytest.raises(DataError, match=message_pattern):
        fit_simulated_data().summary(thresholds)


@pytest.mark.parametrize(
    ("modify_table", "message_pattern"),
    [
        (lambda table: table[table.threshold == 20], "two or more stated thresholds"),
        (lambda table: table[table.study == table.study[0]], "two studies"),
        (lambda table: table.assign(tp=table.tp + table.fn, fn=0), "have diseased participants"),
        (lambda table: table.assign(fp=20, tn=80), "Among non-diseased participants"),
    ],
)
def test_unidentifiable_data_are_rejected_with_alternative_model(modify_table, message_pattern):
    data = accuracy.read(modify_table(simulate_data().table()))
    with pytest.raises(DataError, match=f"{message_pattern}.*fit_bivariate") as error:
        accuracy.fit_distributional(data)
    assert error.value.faults[0].models == ("bivariate",)
