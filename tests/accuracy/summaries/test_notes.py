import numpy as np

from metacurve import accuracy, datasets
from metacurve.accuracy.summaries.notes import format_with_location


def test_location_names_levels_only_where_they_differ():
    pooled = accuracy.fit_bivariate(datasets.cage_like(), covariates="setting").estimates()
    cell_mask = np.tile([True, False, True, True], (3, 1))
    assert format_with_location(pooled, cell_mask, "Odd{}.") == "Odd at thresholds 1 and 3–4."
    cell_mask[1:] = False
    assert (
        format_with_location(pooled, cell_mask, "{}")
        == " for setting = inpatient at thresholds 1 and 3–4"
    )
