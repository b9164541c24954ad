import numpy as np
import pandas as pd
import pytest

from metacurve import DataError

ACCURACY_COLUMNS = [
    f"{outcome}{suffix}"
    for outcome in ("sensitivity", "specificity")
    for suffix in ("", "_low", "_high")
]


def test_summary_returns_a_copy_with_the_documented_columns(model_fit):
    table = model_fit.summary()
    assert list(table) == ["threshold", "studies", *ACCURACY_COLUMNS]
    table.iloc[:, :] = 0
    assert model_fit.summary().sensitivity.min() > 0
    pd.testing.assert_frame_equal(
        model_fit.summary(thresholds=[2]), model_fit.summary()[1:2].reset_index(drop=True)
    )


@pytest.mark.parametrize("thresholds", [99, "ten", [], [np.nan]])
def test_summary_rejects_a_threshold_without_an_estimate(model_fit, thresholds):
    with pytest.raises(DataError):
        model_fit.summary(thresholds)


def test_covariate_name_does_not_overwrite_a_result_column(fit_2x2_rows):
    rows = [(20 + i, 5 + i % 3, 5, 40) for i in range(8)]
    table = fit_2x2_rows(rows, {"studies": list("ab") * 4}, covariates="studies").summary()
    assert table["studies (covariate)"].tolist() == ["a", "b"]
    assert table.studies.tolist() == [4, 4]
