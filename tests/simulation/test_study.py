import pytest

from metacurve import DataError, accuracy

THESIS_SCENARIO_NUMBER, ORDINAL_SCENARIO_NUMBER = 4, 21


@pytest.mark.parametrize(
    ("scenario_number", "changes", "expected_message"),
    [
        (THESIS_SCENARIO_NUMBER, "studies=7", "by name"),
        (THESIS_SCENARIO_NUMBER, {"study": 7}, "'studies'"),
        (THESIS_SCENARIO_NUMBER, {"studies": 2.5}, "an integer"),
        (THESIS_SCENARIO_NUMBER, {"studies": "7"}, "a number"),
        (THESIS_SCENARIO_NUMBER, {"diseased": 30}, "non-negative SD"),
        (THESIS_SCENARIO_NUMBER, {"variances": None}, "a list of numbers"),
        (THESIS_SCENARIO_NUMBER, {"healthy": [float("inf"), 1]}, "a list of numbers"),
        (ORDINAL_SCENARIO_NUMBER, {"xi": []}, "a list of numbers"),
        (ORDINAL_SCENARIO_NUMBER, {"sd_alpha": -1}, "negative"),
        (ORDINAL_SCENARIO_NUMBER, {"correlation_alpha_study": 3}, "between -1 and 1"),
    ],
)
def test_invalid_design_value_is_named_in_the_error(scenario_number, changes, expected_message):
    with pytest.raises(DataError, match=expected_message):
        accuracy.simulation_study.scenario(scenario_number, changes)


def test_list_is_equivalent_to_tuple():
    study = accuracy.simulation_study
    assert study.scenario(ORDINAL_SCENARIO_NUMBER, {"diseased": [100, 80]}) == study.scenario(
        ORDINAL_SCENARIO_NUMBER
    )


@pytest.mark.filterwarnings("error")
def test_rejected_data_sets_count_as_failures():
    study = accuracy.simulation_study
    table = study.run(
        [study.scenario(THESIS_SCENARIO_NUMBER, {"studies": 1})],
        replicates=2,
        seed=0,
        progress=False,
    )
    assert table.failed.max() == 2 and table.coverage[table.failed == 2].isna().all()
