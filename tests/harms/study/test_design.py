from dataclasses import replace

import pytest

from metacurve import DataError, harms


@pytest.mark.parametrize(
    "field_changes",
    [{"hazard": 0}, {"copula": "normal"}, {"kendall_tau": 0.5}, {"trials": 0}]
    + [{"sizes": [10.5]}, {"size_range": (500, 50)}, {"medians": []}],
    ids=str,
)
def test_scenario_rejects_invalid_values(field_changes):
    with pytest.raises(DataError):
        replace(harms.Scenario(), **field_changes)
