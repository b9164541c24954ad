import numpy as np
import pytest
from scipy import stats

from metacurve import DataError, harms
from tests.harms.networks import (
    build_arms,
    compute_glm_ratio,
    fit_glm,
    fit_network,
    simulate_network,
)


def test_league_table_matches_regression_with_each_comparator():
    arms = simulate_network(0)
    league_table = harms.build_league_table(fit_network(arms))
    table = league_table.summary().set_index(["treatment", "comparator"])
    assert list(table.direct_studies[[("B", "A"), ("C", "B"), ("D", "A")]]) == [3, 3, 0]
    for pair, row in table.iterrows():
        expected = compute_glm_ratio(arms, *pair)
        assert [row.estimate, row.low, row.high] == pytest.approx(expected, rel=1e-4)
        assert float(league_table.to_matrix().loc[pair].split()[0]) == pytest.approx(
            expected[0], rel=0.01
        )


def test_heterogeneity_matches_regression_residuals():
    arms = simulate_network(1, sd=0.4)
    glm, random_effects_fit = fit_glm(arms), fit_network(arms, random_effects=True)
    q, df = glm.pearson_chi2, glm.df_resid
    between_trial_sd = random_effects_fit.params.estimate.iloc[-1]
    expected = [q, glm.deviance, df, stats.chi2.sf(q, df), 100 * (1 - df / q), between_trial_sd]
    for fit in fit_network(arms), random_effects_fit:
        assert list(harms.compute_heterogeneity(fit).summary().loc[0]) == pytest.approx(
            expected, rel=1e-3
        )


def test_heterogeneity_of_one_trial_is_undefined():
    row = harms.compute_heterogeneity(fit_network(build_arms([{"A": 5, "B": 9}]))).summary().loc[0]
    assert row.df == 0 and row[["p_value", "i_squared", "sd_study"]].isna().all()


def test_node_splitting_matches_separate_regressions():
    arms = simulate_network(2, ("AB", "AB", "AC", "AC", "BC", "BC", "ABC", "CD"))
    table = harms.check_inconsistency(fit_network(arms)).summary()
    assert list(table.comparator + table.treatment) == ["AB", "AC", "BC"]
    for row in table.itertuples():
        pair = row.treatment, row.comparator
        is_direct = arms.arm.isin(pair).groupby(arms.study).transform("sum") == 2
        direct_ratio = compute_glm_ratio(arms[is_direct & arms.arm.isin(pair)], *pair)
        indirect_ratio = compute_glm_ratio(arms[~is_direct], *pair)
        assert [row.direct, row.direct_low, row.direct_high] == pytest.approx(
            direct_ratio, rel=1e-4
        )
        assert [row.indirect, row.indirect_high] == pytest.approx(indirect_ratio[::2], rel=1e-4)
        se = (
            np.hypot(
                np.log(direct_ratio[2] / direct_ratio[0]),
                np.log(indirect_ratio[2] / indirect_ratio[0]),
            )
            / 1.959964
        )
        p_value = 2 * stats.norm.sf(abs(np.log(direct_ratio[0] / indirect_ratio[0])) / se)
        assert row.p_value == pytest.approx(p_value, rel=1e-3)
        assert row.adjusted_p_value == pytest.approx(min(1, 3 * p_value), rel=1e-3)


@pytest.mark.parametrize(
    ("last_trial", "expected_code"),
    [
        ({"B": 50, "C": 50}, "inconsistency_not_detected"),
        ({"B": 150, "C": 30}, "inconsistent_network"),
        ({"B": 0, "C": 0}, "consistency_not_testable"),
        ({"B": 50, "D": 50}, "consistency_not_testable"),
    ],
)
def test_node_splitting_conclusion(last_trial, expected_code):
    arms = build_arms([{"A": 50, "B": 100}, {"A": 50, "C": 100}, last_trial])
    assert harms.check_inconsistency(fit_network(arms)).note_codes[0] == expected_code


@pytest.mark.parametrize(
    "analysis_function", [harms.build_league_table, harms.check_inconsistency, harms.plot_forest]
)
def test_covariates_and_other_results_are_rejected(analysis_function):
    arms = simulate_network(0, ("AB",) * 4).assign(site=list("xxxxyyyy"))
    with pytest.raises(DataError) as error:
        analysis_function(fit_network(arms, covariates="site"))
    assert error.value.faults[0].options == ("covariates",)
    with pytest.raises(DataError, match="DataFrame"):
        analysis_function(arms)
