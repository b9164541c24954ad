import numpy as np
import pandas as pd
import pytest

from metacurve import DataError, covariates


def test_coding_is_equivalent_to_dummy_variables():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"site": rng.choice(list("abc"), 40), "dose": rng.normal(50, 9, 40)})
    outcome = rng.normal(size=40)
    coding = covariates.encode_covariates(frame)
    dummy_matrix = pd.get_dummies(frame, drop_first=True)[["site_b", "site_c", "dose"]].to_numpy(
        float
    )
    actual, expected = (
        np.linalg.lstsq(np.column_stack([np.ones(40), matrix]), outcome)[0][1:]
        for matrix in (coding.matrix, dummy_matrix)
    )
    assert coding.terms == ("site: b", "site: c", "dose")
    np.testing.assert_allclose(actual / coding.scale, expected)
    assert coding.levels.dose[:3].tolist() == np.sort(frame.dose)[[9, 19, 29]].tolist()
    assert (coding.membership.sum(axis=1) == 3).all()


def test_too_many_categories_are_rejected():
    with pytest.raises(DataError, match="31 categories"):
        covariates.encode_covariates(
            pd.DataFrame({"site": [f"s{site_index}" for site_index in range(31)]})
        )
