"""The sampler against dense grids over the same priors, which share none of its approximations."""

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, stats

from metacurve import harms

SDS = np.linspace(0, 3.5**0.5, 61)[1::2] ** 2
SD_PRIOR = stats.t.pdf(SDS / 0.7, 4) * np.sqrt(SDS)


def compute_grid_quantiles(grid, density):
    cdf = (np.cumsum(density) - density / 2) / density.sum()
    return np.interp([0.5, 0.025, 0.975], cdf, grid)


def compute_count_probability(cell, size, log_hazard):
    probability = -np.expm1(-np.exp(log_hazard.clip(max=5)))
    if isinstance(cell, str):
        return stats.binom.cdf(int(cell[1:]) - 1, size, probability)
    return stats.binom.pmf(cell, size, probability)


def integrate_trial_effects(likelihoods, step):
    """Integrate the trials' ``likelihoods`` (trials, ..., grid) over their effects, for each SD."""
    if likelihoods.ndim > 2:
        # With many rows, a product with the filter's matrix is faster.
        filters = integrate_trial_effects(np.eye(likelihoods.shape[-1]), step)
        return likelihoods @ filters[:, None]
    return np.array(
        [ndimage.gaussian_filter1d(likelihoods, sd / step, mode="nearest") for sd in SDS]
    )


def compute_joint_density(likelihoods, step):
    """Compute the density (SDs, grid) of the SD and the mean, under a flat prior on the mean."""
    return SD_PRIOR[:, None] * integrate_trial_effects(likelihoods, step).prod(axis=1)


def assert_quantiles_agree(actual, expected):
    assert np.abs(actual - expected).max() < 0.04 * (expected[2] - expected[1])


@pytest.mark.parametrize(
    ("events", "size"),
    [
        ([0, 1, 0, 0], 150),
        ([2, 0, 7, 1, 0, 3], 200),
        ([31, 62, 48], 100),
        (["<10", 14, "<10", "<10", 19, 11], 200),
    ],
)
def test_risk_matches_a_grid_over_the_mean_and_the_between_trial_sd(events, size):
    table = pd.DataFrame({"study": range(len(events)), "arm": "drug", "n": size, "events": events})
    fit = harms.fit_incidence(harms.read(table.assign(duration=1), time_unit="years"))
    grid = np.arange(-22, 6, 0.02)
    likelihoods = np.array([compute_count_probability(cell, size, grid) for cell in events])
    density = compute_joint_density(likelihoods, 0.02) * stats.norm.pdf(grid, -2, 4)
    expected = compute_grid_quantiles(grid, density.sum(axis=0))
    risks = fit.summary(1)[["risk", "risk_low", "risk_high"]].to_numpy()[0]
    assert_quantiles_agree(np.log(-np.log1p(-risks)), expected)
    expected_sd = compute_grid_quantiles(SDS, density.sum(axis=1))[0]
    sd = fit.params.set_index("parameter")["estimate"]["sd_study"]
    assert sd == pytest.approx(expected_sd, rel=0.04)


@pytest.mark.parametrize(
    ("events", "size"),
    [
        ([(9, 0)], 300),
        ([(4, 0), (3, 1), (1, 3), (4, 0)], 300),
        ([(60, 30), (45, 45), (70, 20)], 150),
    ],
)
def test_hazard_ratio_matches_a_grid_over_the_baselines_and_the_random_effects(events, size):
    """The trials have equal totals, so the regression on their event rates vanishes."""
    rows = [
        (study, arm, size, count, 1)
        for study, counts in enumerate(events)
        for arm, count in zip(("drug", "control"), counts, strict=True)
    ]
    table = pd.DataFrame(rows, columns=["study", "arm", "n", "events", "duration"])
    fit = harms.fit_hazard_ratio(harms.read(table, time_unit="years"))
    grid, baselines = np.arange(-14, 14, 0.04), np.arange(-22, 5, 0.04)[:, None]
    likelihoods = np.array(
        [
            (
                compute_count_probability(treated, size, baselines + grid)
                * compute_count_probability(control, size, baselines)
            ).sum(axis=0)
            for treated, control in events
        ]
    )
    density = likelihoods[0]
    if len(events) > 1:
        density = compute_joint_density(likelihoods, 0.04).sum(axis=0)
    expected = compute_grid_quantiles(grid, density * stats.norm.pdf(grid, 0, 1.75))
    assert_quantiles_agree(
        np.log(fit.summary()[["estimate", "low", "high"]].to_numpy()[0]), expected
    )


@pytest.mark.parametrize("random_effects", [False, True])
def test_risk_with_unequal_follow_up_matches_a_grid_over_the_shape(random_effects):
    """Follow-up is exponential and the event is common, which tests the linearized link."""
    medians, events, size, times = np.array([3, 6, 12]), [40, 75, 105], 200, np.array([2.0, 9.0])
    steps = np.linspace(0, 60, 241)
    curves = pd.concat(
        pd.DataFrame(
            {"study": study, "arm": "drug", "time": steps, "survival": 0.5 ** (steps / median)}
        )
        for study, median in enumerate(medians)
    )
    at_risk = curves[curves["time"].isin([0, 3, 6])]
    at_risk = at_risk.assign(at_risk=np.ceil(size * at_risk.pop("survival")))
    table = pd.DataFrame({"study": range(3), "arm": "drug", "n": size, "events": events})
    data = harms.read(table, curves, at_risk, time_unit="months")
    masses = np.array([-np.diff(arm.follow_up.at_risk(steps)) for arm in data.records])
    log_means = np.log(masses @ steps[1:])
    reference_time = np.exp(log_means.mean())

    deviates = np.linspace(-3, 3, 25)
    powers, plateaus = (axis.ravel()[:, None] for axis in np.meshgrid(deviates, deviates))

    def compute_exposures(time):
        scaled_time = (time / reference_time / np.exp(0.5 + 2 * plateaus)) ** np.exp(0.5 * powers)
        return -np.expm1(-scaled_time)

    shape_prior = stats.norm.pdf(powers) * stats.norm.pdf(plateaus)
    scales = compute_exposures(reference_time)
    grid = np.arange(-3, 3, 0.04)
    cumulative_hazards = np.exp(grid)[:, None, None] * compute_exposures(steps[1:]) / scales
    probabilities = -np.expm1(-cumulative_hazards) @ masses.T
    likelihoods = stats.binom.pmf(events, size, probabilities).T
    prior = stats.norm.pdf(grid, -2, 4)
    if random_effects:
        integrals, density = integrate_trial_effects(likelihoods, 0.04), 0
        for slope in np.arange(-0.75, 0.76, 0.125):
            shifts = np.round(slope * (log_means - log_means.mean()) / 0.04).astype(int)
            shifted = [np.roll(integrals[:, arm], -shift, -1) for arm, shift in enumerate(shifts)]
            likelihood = np.tensordot(SD_PRIOR, np.prod(shifted, axis=0), 1)
            density += stats.norm.pdf(slope, 0, 0.25) * likelihood * prior
    else:
        density = likelihoods.prod(axis=0) * prior
        density /= density.sum(axis=1, keepdims=True)
    log_hazards = grid[:, None, None] + np.log(compute_exposures(times) / scales)

    fit = harms.fit_incidence(data, random_effects=random_effects)
    risks = fit.summary(times)[["risk", "risk_low", "risk_high"]].to_numpy()
    for time_index, actual in enumerate(np.log(-np.log1p(-risks))):
        values = log_hazards[..., time_index].ravel()
        expected = np.quantile(
            values,
            [0.5, 0.025, 0.975],
            weights=(density * shape_prior).T.ravel(),
            method="inverted_cdf",
        )
        assert np.abs(actual - expected).max() < 0.1 * (expected[2] - expected[1])
