import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from metacurve import DataError, accuracy, datasets


def test_relative_sensitivity_matches_metadta(reference):
    data = accuracy.read(reference / "accuracy" / "ascus.csv")
    fit = accuracy.fit_bivariate(data, covariates="test", covariance="shared", interval="wald")
    result = fit.compare_tests(reference="RepC")
    row = result.summary().iloc[0]
    assert [row.ratio_low, row.ratio_high] == pytest.approx([1.20, 1.49], abs=0.005)
    # The published 1.34 has two decimals. Its sensitivities, 0.924 and 0.692, fix a third.
    assert row.ratio == pytest.approx(0.924 / 0.692, abs=0.001)
    assert result.note_codes[0] == "direct_comparison"


def test_paired_contrasts_match_simulation():
    fit = accuracy.fit_bivariate(datasets.two_tests_like(), covariates="test", interval="wald")
    pooled = fit.estimates()
    rng = np.random.default_rng(1)
    draws = expit(
        rng.multivariate_normal(pooled.logits.ravel(), pooled.covariance.reshape(4, 4), 10**5)
    )
    result = fit.compare_tests()
    for column_name, contrast_draws in (
        ("difference", draws[:, 2:] - draws[:, :2]),
        ("ratio", draws[:, 2:] / draws[:, :2]),
    ):
        actual = (
            result.summary()[[column_name, f"{column_name}_low", f"{column_name}_high"]]
            .to_numpy()
            .T
        )
        np.testing.assert_allclose(
            actual, np.quantile(contrast_draws, [0.5, 0.025, 0.975], axis=0), atol=0.007
        )
    assert result.note_codes[0] == "partly_indirect_comparison"
    assert "10 of 16" in result.notes[0]
    swapped_table = fit.compare_tests(reference="B").summary()
    np.testing.assert_allclose(swapped_table.ratio_low, 1 / result.summary().ratio_high)


def test_levels_are_compared_at_equal_values_of_other_covariates():
    fit = accuracy.fit_bivariate(datasets.phq9_like(thresholds=[10]), covariates=["setting", "sex"])
    specificity_table = fit.summary().pivot(index="setting", columns="sex", values="specificity")
    table = fit.compare_tests("sex").summary().query("measure == 'specificity'")
    np.testing.assert_allclose(
        table.difference, (specificity_table.male - specificity_table.female)[table.setting]
    )
    with pytest.raises(DataError, match="covariate=") as error:
        fit.compare_tests()
    assert error.value.faults[0].options == ("covariate",)
    with pytest.raises(DataError, match="'female', 'male'"):
        fit.compare_tests("sex", reference="other")


def test_contrast_with_100_percent_sensitivity_has_ordered_limits(fit_2x2_rows):
    rows = [
        (20, 4, 0, 40),
        (31, 9, 0, 55),
        (18, 3, 0, 30),
        (20, 6, 6, 40),
        (25, 5, 9, 50),
        (9, 2, 4, 20),
    ]
    result = fit_2x2_rows(rows, {"test": list("AAABBB")}, covariates="test").compare_tests()
    row = result.summary().iloc[0]
    assert -1 <= row.difference_low < row.difference < row.difference_high < 0.1
    assert 0 < row.ratio_low < row.ratio < row.ratio_high
    assert result.note_codes[0] == "indirect_comparison"


def test_note_names_the_threshold_where_a_level_is_missing():
    table = datasets.cage_like().table().query("setting != 'outpatient' or threshold < 4")
    fit = accuracy.fit_bivariate(accuracy.read(table), covariates="setting")
    result = fit.compare_tests(reference="outpatient")
    assert set(result.summary().threshold) == {1, 2, 3}
    assert "threshold 4" in result.notes[result.note_codes.index("no_comparison")]
    assert fit.likelihood_ratio_test().summary().df.tolist() == [4, 4, 4, 2]


def test_contrasts_and_likelihood_ratio_tests_require_a_covariate(single_threshold_fit):
    for method in single_threshold_fit.compare_tests, single_threshold_fit.likelihood_ratio_test:
        with pytest.raises(DataError, match="covariate"):
            method()


def test_tests_at_different_thresholds_of_a_study_are_not_paired():
    rows = [
        (f"Study {index}", test, 1 + (index + offset) % 2, 20 + index, 9, 8, 50 - index)
        for index in range(8)
        for offset, test in enumerate("AB")
    ]
    columns = ["study", "test", "threshold", "tp", "fp", "fn", "tn"]
    data = accuracy.read(pd.DataFrame(rows, columns=columns))
    comparison = accuracy.fit_bivariate(
        data, covariates="test", pool_thresholds=False
    ).compare_tests()
    assert set(comparison.summary()["evidence"]) == {"indirect"}
    assert "indirect_comparison" in comparison.note_codes
