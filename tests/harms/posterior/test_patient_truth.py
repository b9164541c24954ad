"""The default fits, from printed tables, against estimates from the patients' own records."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.hazard_regression import PHReg

from metacurve import harms
from tests.harms.patient_truth import compute_patient_risks, read_printed_tables, simulate_patients

ESTIMANDS = "net_risk", "cumulative_incidence"
# Neither is in the fitted family: a susceptible fraction with log-normal onset, and a delayed one.
ONSETS = {
    "early": lambda rng, _, size: np.where(
        rng.random(size) < 0.2, rng.lognormal(0, 1, size), np.inf
    ),
    "late": lambda rng, _, size: 2 + rng.gamma(1.3, 50, size),
}


def count_covered(fit, patients, times, estimand):
    table, truth = (
        fit.summary(times, estimand=estimand),
        compute_patient_risks(patients, times, estimand),
    )
    return int((table["risk_low"].le(truth) & table["risk_high"].ge(truth)).sum())


def compute_width(table):
    return (table["risk_high"] / table["risk_low"]).item()


def compute_cox_ratio(patients, treatment):
    is_treated = (patients[["treatment"]] == treatment).astype(float)
    model = PHReg(
        patients["time"], is_treated, patients["cause"] == 1, strata=patients["study"].to_numpy()
    )
    return float(np.exp(model.fit().params[0]))


@pytest.mark.parametrize("onset", ONSETS)
def test_default_fits_cover_the_patients_under_other_hazards(onset):
    patients = simulate_patients(1, ONSETS[onset])
    treated, data = (
        patients[patients["treatment"] == "drug"],
        read_printed_tables(patients, "months"),
    )
    fit = harms.fit_incidence(data, treatment="drug")
    assert all(count_covered(fit, treated, [4, 12, 24], estimand) == 3 for estimand in ESTIMANDS)
    constant_fit = harms.fit_incidence(data, treatment="drug", distribution="exponential")
    assert count_covered(constant_fit, treated, [4], "net_risk") == 0

    ratio_fit = harms.fit_hazard_ratio(data)
    row = ratio_fit.summary().iloc[0]
    assert row.low < compute_cox_ratio(patients, "drug") < row.high and row.low < 1 < row.high
    risks = harms.estimate_risks(ratio_fit)
    for row in risks.summary().itertuples():
        arm_patients = patients[patients["treatment"] == row.treatment]
        truth = compute_patient_risks(arm_patients, risks.headline_time, "cumulative_incidence")
        assert row.risk == pytest.approx(truth, rel=0.1)


def test_median_onset_narrows_early_risks_and_the_ratio_around_the_truth():
    patients = simulate_patients(2, ONSETS["early"])
    treated = patients[patients["treatment"] == "drug"]
    data, onset_data = (
        read_printed_tables(patients, "months", with_onset=flag) for flag in (False, True)
    )
    fit, onset_fit = (harms.fit_incidence(item, treatment="drug") for item in (data, onset_data))
    assert compute_width(onset_fit.summary(1)) < compute_width(fit.summary(1)) / 10
    assert count_covered(onset_fit, treated, [1, 24], "net_risk") == 2
    assert "shape_from_onset" in onset_fit.note_codes
    ratio = harms.fit_hazard_ratio(onset_data).summary()["estimate"].item()
    assert ratio == pytest.approx(compute_cox_ratio(patients, "drug"), rel=0.06)


@pytest.mark.parametrize("distribution", ["exponential", "weibull"])
def test_named_distribution_gives_the_aalen_johansen_estimate_if_it_is_true(distribution):
    patients = simulate_patients(3, lambda rng, _, size: rng.exponential(25, size), size=1500)
    data = read_printed_tables(patients, "months")
    fit = harms.fit_incidence(data, treatment="control", distribution=distribution)
    controls = patients[patients["treatment"] == "control"]
    table = fit.summary([20], estimand="cumulative_incidence")
    truth = compute_patient_risks(controls, [20], "cumulative_incidence")
    assert table["risk"].item() == pytest.approx(truth.item(), rel=0.02)
    # Near the end of follow-up it is as precise as the overall proportion, whatever the shape.
    proportion = (controls["cause"] == 1).mean()
    relative_se = np.sqrt((1 - proportion) / proportion / len(controls))
    assert np.log(compute_width(table)) == pytest.approx(2 * 1.96 * relative_se, rel=0.15)


def test_cdisc_terms_match_the_patients(reference):
    patients = pd.read_csv(reference / "harms/cdisc_terms_patients.csv")
    data, covered_counts, ratio_rows = read_printed_tables(patients, "days"), np.zeros(2), []
    for outcome, rows in patients.groupby("outcome"):
        fit = harms.fit_incidence(data, treatment="xanomeline", outcome=outcome)
        treated = rows[rows["treatment"] == "xanomeline"]
        covered_counts += [
            count_covered(fit, treated, [14, 28, 84, 168], name) for name in ESTIMANDS
        ]
        ratios = harms.fit_hazard_ratio(data, control="placebo", outcome=outcome).summary()
        ratio_rows.append(
            ratios[["estimate", "low", "high"]] / compute_cox_ratio(rows, "xanomeline")
        )
    relative_ratios = pd.concat(ratio_rows)
    assert covered_counts.min() >= 56
    assert 0.9 <= relative_ratios["estimate"].median() <= 1.12
    assert (relative_ratios["low"].le(1) & relative_ratios["high"].ge(1)).sum() >= 14


def test_average_risks_of_the_cdisc_terms_match_the_patients(reference):
    patients = pd.read_csv(reference / "harms/cdisc_terms_patients.csv")
    data, relative_risks = read_printed_tables(patients, "days"), []
    for outcome, rows in patients.query("treatment == 'xanomeline'").groupby("outcome"):
        fit = harms.fit_incidence(data, treatment="xanomeline", outcome=outcome)
        draws = fit.posterior.compute_average_risks(np.array([168.0]), "cumulative_incidence")
        truth = compute_patient_risks(rows, 168, "cumulative_incidence")
        relative_risks.append(fit.posterior.draws.summarize(draws)[0].item() / truth)
    assert np.median(relative_risks) == pytest.approx(1, abs=0.05)
    np.testing.assert_allclose(relative_risks, 1, atol=0.2)


def test_mgus2_matches_the_patients(reference):
    patients = pd.read_csv(reference / "harms/mgus2_patients.csv").assign(outcome="progression")
    fit = harms.fit_incidence(read_printed_tables(patients, "months"))
    assert all(count_covered(fit, patients, [60, 120, 240], name) == 3 for name in ESTIMANDS)


def test_myeloid_matches_the_patients(reference):
    patients = pd.read_csv(reference / "harms/myeloid_patients.csv").assign(outcome="response")
    review = harms.review(read_printed_tables(patients, "days"), control="A")
    time = review.risks.primary_time
    for row in review.risks.tabulate([time], "cumulative_incidence").itertuples():
        arm_patients = patients[patients["treatment"] == row.treatment]
        truth = compute_patient_risks(arm_patients, time, "cumulative_incidence")
        assert row.risk == pytest.approx(truth, abs=0.04)
    fit = harms.fit_incidence(read_printed_tables(patients, "days", with_onset=True), treatment="A")
    assert count_covered(fit, patients[patients["treatment"] == "A"], [365, 1095], "net_risk") == 2
