import numpy as np
import pytest
import statsmodels.api as sm

from metacurve import harms
from tests.harms.incidence.helpers import DURATIONS, EVENTS, RISK_COLUMNS, create_duration_data


def test_fitted_table_matches_regression_with_unequal_arm_sizes():
    arm_sizes = np.array([80, 150, 200, 400])
    table = harms.fit_incidence(
        create_duration_data(EVENTS, n=arm_sizes), distribution="exponential"
    ).fitted()
    family = sm.families.Binomial(sm.families.links.CLogLog())
    counts = np.column_stack([EVENTS, arm_sizes - EVENTS])
    risks = sm.GLM(counts, np.ones(4), family=family, offset=np.log(DURATIONS)).fit(tol=1e-12).mu
    np.testing.assert_allclose(
        table[["observed", "fitted", "expected", "mean_follow_up"]],
        np.column_stack([EVENTS / arm_sizes, risks, arm_sizes * risks, DURATIONS]),
        rtol=1e-5,
    )


def test_leave_one_out_equals_refitting(hypertension_data):
    options = {"treatment": "bevacizumab", "distribution": "weibull"}
    table = harms.fit_incidence(
        hypertension_data, **{"distribution": "exponential"} | options
    ).leave_one_out([6, 12])
    assert table["converged"].all()
    assert len(table) == 11 * 2
    subset = hypertension_data.subset(studies=set(hypertension_data.studies) - {"Study 03"})
    expected = (
        harms.fit_incidence(subset, **{"distribution": "exponential"} | options)
        .summary([6, 12])[RISK_COLUMNS]
        .to_numpy()
    )
    assert table.loc[table["omitted"] == "Study 03", RISK_COLUMNS].to_numpy() == pytest.approx(
        expected, 1e-3
    )


def test_leave_one_out_has_no_estimate_for_an_omitted_category():
    fit = harms.fit_incidence(
        create_duration_data(EVENTS, site=list("abcc")),
        covariates="site",
        distribution="exponential",
    )
    table = fit.leave_one_out(12)
    missing_rows = table.loc[table["risk"].isna(), ["omitted", "site", "risk_low", "risk_high"]]
    assert missing_rows.to_numpy().tolist() == [["Study 01", "a", 0, 1], ["Study 02", "b", 0, 1]]


def test_penalized_leave_one_out_of_a_whole_category_equals_refitting():
    options = {"covariates": "site", "distribution": "exponential", "penalty": "jeffreys"}
    data = create_duration_data(EVENTS, site=list("abcc"))
    table = harms.fit_incidence(data, **options).leave_one_out(12)
    expected = harms.fit_incidence(data.subset(studies=data.studies[1:]), **options).summary(12)
    assert np.isnan(table["risk"][0])
    assert table.loc[1:2, RISK_COLUMNS].to_numpy() == pytest.approx(
        expected[RISK_COLUMNS].to_numpy(), rel=1e-3
    )
