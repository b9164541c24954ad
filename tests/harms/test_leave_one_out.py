"""Compare the approximate leave-one-out analyses of large reviews with exact refits."""

import numpy as np
import pytest

from metacurve import harms
from metacurve.harms import leave_one_out
from metacurve.harms.hazard_ratio import leave_one_out as ratio_leave_one_out
from metacurve.harms.incidence import leave_one_out as incidence_leave_one_out
from metacurve.harms.posterior import leave_one_out as posterior_leave_one_out
from metacurve.numerics.refitting import refit_until_accurate
from tests.harms.networks import TRIALS, fit_network, simulate_network

RATIO_COLUMNS, RISK_COLUMNS = ["estimate", "low", "high"], ["risk", "risk_low", "risk_high"]


@pytest.fixture
def refitted_indices(monkeypatch):
    """The trials that are refitted in an approximate analysis."""
    indices = []

    def record_refits(values, refit, *arguments):
        def refit_and_record(trial_indices):
            indices.extend(trial_indices)
            return refit(trial_indices)

        refit_until_accurate(values, refit_and_record, *arguments)

    for module in ratio_leave_one_out, incidence_leave_one_out, posterior_leave_one_out:
        monkeypatch.setattr(module, "refit_until_accurate", record_refits)
    return indices


def compute_standardized_errors(actual, expected):
    """Compute the errors of estimates and limits (rows, 3), in SDs on the log scale."""
    actual, expected = np.log(np.array([actual, expected], float).clip(1e-300))
    assert (np.isnan(actual) == np.isnan(expected)).all()
    return np.nan_to_num(np.abs(actual - expected) / np.diff(expected[:, 1:]) * 3.92)


@pytest.mark.parametrize(
    ("trials", "event_divisor", "options"),
    [
        (("AB",) * 60, 1, {}),
        (("AB",) * 60, 25, {}),
        ((*TRIALS * 7, "DE"), 1, {}),
        (("AB",) * 60, 25, {"penalty": "jeffreys"}),
        (("AB", "BC", "AC") * 24, 1, {"random_effects": True}),
    ],
)
def test_few_refits_give_ratios_to_one_percent_of_a_standard_error(
    trials, event_divisor, options, refitted_indices, monkeypatch
):
    arms = simulate_network(3, trials, sd=0.2)
    fit = fit_network(arms.assign(events=arms["events"] // event_divisor), **options)
    actual = fit.leave_one_out()
    assert 0 < len(refitted_indices) < len(trials) / 3
    monkeypatch.setattr(leave_one_out, "MIN_APPROXIMATED_TRIAL_COUNT", np.inf)
    expected = fit.leave_one_out()
    assert actual.drop(columns=RATIO_COLUMNS).equals(expected.drop(columns=RATIO_COLUMNS))
    assert compute_standardized_errors(actual[RATIO_COLUMNS], expected[RATIO_COLUMNS]).max() < 0.01


@pytest.mark.parametrize(
    "options",
    [
        {"distribution": "weibull"},
        {"distribution": "exponential", "random_effects": True},
        {"distribution": "exponential", "covariates": "site", "penalty": "jeffreys"},
    ],
)
def test_few_refits_give_risks_to_one_percent_of_a_standard_error(
    options, refitted_indices, monkeypatch
):
    arms = simulate_network(4, ("A",) * 70).assign(site=["a"] + ["b"] * 69)
    fit = harms.fit_incidence(harms.read(arms, time_unit="months"), **options)
    actual = fit.leave_one_out([3, 12])
    assert 0 < len(refitted_indices) < 30
    monkeypatch.setattr(leave_one_out, "MIN_APPROXIMATED_TRIAL_COUNT", np.inf)
    expected = fit.leave_one_out([3, 12])
    assert actual.drop(columns=RISK_COLUMNS).equals(expected.drop(columns=RISK_COLUMNS))
    assert compute_standardized_errors(actual[RISK_COLUMNS], expected[RISK_COLUMNS]).max() < 0.01


@pytest.mark.parametrize(
    ("fit_model", "time_arguments", "columns"),
    [
        (lambda data: harms.fit_hazard_ratio(data, control="A"), (), RATIO_COLUMNS),
        (lambda data: harms.fit_incidence(data, treatment="A"), (12,), RISK_COLUMNS),
    ],
    ids=["hazard ratio", "incidence"],
)
def test_reweighted_posterior_matches_fits_to_the_other_trials(
    fit_model, time_arguments, columns, refitted_indices
):
    data = harms.read(simulate_network(5, ("AB",) * 60, sd=0.3), time_unit="months")
    table = fit_model(data).leave_one_out(*time_arguments).set_index("omitted")[columns]
    assert 0 < len(refitted_indices) < 15
    approximated_rows = table.drop(table.index[refitted_indices]).sort_values(columns[0])
    actual = approximated_rows.iloc[[0, 1, -2, -1]]
    expected = [
        fit_model(data.subset(studies=set(data.studies) - {study}))
        .summary(*time_arguments)[columns]
        .iloc[0]
        for study in actual.index
    ]
    assert (compute_standardized_errors(actual, expected) < [0.05, 0.3, 0.3]).all()
    # The extreme rows differ by far more than the tolerance.
    assert compute_standardized_errors(actual[:1], actual[-1:])[0, 0] > 0.2


def test_default_fit_refits_the_only_trial_of_a_treatment(refitted_indices):
    data = harms.read(simulate_network(6, ("AC", *("AB",) * 55), sd=0.2), time_unit="months")
    table = harms.fit_hazard_ratio(data, control="A").leave_one_out()
    missing_rows = table.loc[table["estimate"].isna(), ["omitted", "treatment"]]
    assert missing_rows.to_numpy().tolist() == [["Trial 0", "C"]]
    assert 0 in refitted_indices and len(refitted_indices) < 15
