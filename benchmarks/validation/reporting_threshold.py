"""Measure the bias of the risk and the hazard ratio when counts below 5% are not reported.

    python -m benchmarks.validation.reporting_threshold [REPLICATES]

Each review has 20 two-arm trials of 40 to 400 patients per arm, followed for 3 to 18 months, with a
constant hazard. A review in which no arm reaches the threshold never lists the outcome, and is
counted separately. The first table is for the exponential fit. The second is for the default fit,
with a fifth as many replicates, and compares it with the same fit to the complete counts.
"""

import sys
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from metacurve import harms
from metacurve.harms.hazard_ratio.batch import fit_batch
from metacurve.harms.hazard_ratio.design import build_design
from metacurve.harms.incidence.estimation import estimate_parameters
from metacurve.harms.incidence.profile_intervals import compute_confidence_interval
from metacurve.harms.incidence.targets import build_targets, convert_to_risk, estimate_targets
from metacurve.harms.posterior.arms import Arms
from metacurve.harms.posterior.risks import sample_risks

THRESHOLD, TRIAL_COUNT, HAZARD_RATIO, TIME = 0.05, 20, 1.5, 12.0
CONTROL_RISKS = (0.02, 0.03, 0.05, 0.08, 0.15)
SEED = 2027
BETWEEN_TRIAL_SDS = 0.0, 0.6


def build_data(rng: np.random.Generator) -> harms.HarmsData:
    """Draw the trials' sizes and durations. Every count is a placeholder."""
    arms = {
        "study": np.arange(TRIAL_COUNT).repeat(2),
        "arm": ["control", "drug"] * TRIAL_COUNT,
        "n": rng.integers(40, 400, TRIAL_COUNT).repeat(2),
        "duration": rng.uniform(3, 18, TRIAL_COUNT).repeat(2),
    }
    return harms.read(pd.DataFrame(arms).assign(events=1), time_unit="months")


def estimate_risks(
    data: harms.HarmsData, events: np.ndarray, max_events: np.ndarray, patients: np.ndarray
) -> np.ndarray:
    """Estimate the control's risk at ``TIME`` and its limits, shape (3, replicates).

    The counts have shape (replicates, trials), and ``data`` gives the follow-up.
    """
    fit = harms.fit_incidence(data, treatment="control", distribution="exponential")
    batch = replace(fit.group.batch.replace_counts(events, patients), max_events=max_events)
    estimates = estimate_parameters(fit.estimates.model, batch)
    targets = build_targets(estimates, np.array([TIME]), np.empty((1, 0)))
    low, high, _ = compute_confidence_interval(estimates, targets)
    return convert_to_risk(np.array([estimate_targets(estimates, targets), low, high]))


def run_scenario(control_risk: float, replicate_count: int, seed: int) -> dict[str, float]:
    """Summarize ``replicate_count`` reviews with ``control_risk`` at ``TIME``, in percent."""
    rng = np.random.default_rng(seed)
    data = build_data(rng)
    sizes = data.arms()["n"].to_numpy(float).reshape(-1, 2)
    durations = data.printed()["duration"].to_numpy().reshape(-1, 2)
    probabilities = 1 - (1 - control_risk) ** (durations / TIME * [1, HAZARD_RATIO])
    counts = rng.binomial(sizes.astype(int), probabilities, (replicate_count, *sizes.shape))
    is_listed = (counts >= THRESHOLD * sizes)[..., 0].any(axis=1)
    is_censored = (counts < THRESHOLD * sizes)[is_listed]
    events = np.where(is_censored, 0.0, counts[is_listed])
    max_events = np.where(is_censored, np.ceil(THRESHOLD * sizes) - 1, np.nan)

    control_events, control_sizes = events[..., 0], sizes[:, 0]
    risk, low, high = estimate_risks(data, control_events, max_events[..., 0], control_sizes)
    dropped_risk, zeroed_risk = (
        estimate_risks(data, control_events, np.nan, patients)[0]
        for patients in (control_sizes * ~is_censored[..., 0], control_sizes)
    )
    design = build_design(data, control="control", outcome=None, covariates=[], shape=1.0)
    fits = fit_batch(replace(design.requested_batch, events=events, max_events=max_events))
    ratio, ratio_low, ratio_high = fits.compute_ratios(design.contrasts)[..., 0]
    proportions = {
        "risk": control_risk,
        "never listed": 1 - is_listed.mean(),
        "arms censored": is_censored[..., 0].mean(),
        "bias": risk.mean() / control_risk - 1,
        "coverage": ((low <= control_risk) & (control_risk <= high)).mean(),
        "bias if dropped": dropped_risk.mean() / control_risk - 1,
        "bias if zero": zeroed_risk.mean() / control_risk - 1,
        "ratio median bias": np.median(ratio) / HAZARD_RATIO - 1,
        "ratio coverage": ((ratio_low <= HAZARD_RATIO) & (ratio_high >= HAZARD_RATIO)).mean(),
    }
    return {name: 100 * proportion for name, proportion in proportions.items()}


def estimate_default_risk(arms: Arms) -> np.ndarray:
    """Estimate the risk at ``TIME`` in ``arms``, and its limits, as ``fit_incidence`` does."""
    membership = np.ones((TRIAL_COUNT, 1))
    risks = sample_risks(arms, membership[:, :0], np.empty((1, 0)), membership, random_effects=None)
    return risks.draws.summarize(risks.compute_risks(np.array([TIME]), "net_risk")).ravel()


def run_default_scenario(
    risk: float, sd: float, replicate_count: int, seed: int
) -> dict[str, float]:
    """Summarize the default fit, in percent, for a typical ``risk`` and a between-trial ``sd``."""
    rng = np.random.default_rng(seed)
    arms = Arms.from_table(build_data(rng).arms().query("treatment == 'control'"), ["control"])
    hazards = -np.log1p(-risk) * rng.lognormal(0, sd, (replicate_count, TRIAL_COUNT))
    probabilities = -np.expm1(-hazards * np.exp(arms.log_mean_follow_ups) / TIME)
    max_events, estimates = np.ceil(THRESHOLD * arms.patients) - 1, []
    for counts in rng.binomial(arms.patients.astype(int), probabilities).astype(float):
        if not (is_censored := counts <= max_events).all():
            censored_arms = replace(
                arms,
                events=np.where(is_censored, np.nan, counts),
                max_events=np.where(is_censored, max_events, np.nan),
            )
            complete_estimate = estimate_default_risk(replace(arms, events=counts))[0]
            estimates.append([complete_estimate, *estimate_default_risk(censored_arms)])
    complete_estimates, censored_estimates, low, high = np.transpose(estimates)
    return {
        "risk": 100 * risk,
        "sd": sd,
        "bias": 100 * (censored_estimates.mean() / complete_estimates.mean() - 1),
        "coverage": 100 * ((low <= risk) & (risk <= high)).mean(),
    }


if __name__ == "__main__":
    replicates = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    table = pd.DataFrame([run_scenario(risk, replicates, SEED) for risk in CONTROL_RISKS])
    print(table.round(1).to_string(index=False))
    scenarios = product(CONTROL_RISKS, BETWEEN_TRIAL_SDS)
    table = pd.DataFrame([run_default_scenario(*item, replicates // 5, SEED) for item in scenarios])
    print(table.round(1).to_string(index=False))
