import numpy as np
import pytest
from scipy import special, stats

from metacurve import accuracy
from metacurve.accuracy.distributional import estimation
from metacurve.accuracy.distributional.families import FAMILIES
from metacurve.accuracy.distributional.simulate import ScoreModel
from tests.accuracy.distributional.examples import fit_simulated_data

SCIPY_DISTRIBUTIONS = {
    "logistic": stats.logistic,
    "normal": stats.norm,
    "extreme_value": stats.gumbel_l,
}


def compute_grid_loglik(fit, parameters):
    """Compute the log-likelihood of ``fit.data`` by integrating the study locations on a grid.

    ``parameters`` has two locations, two scales, two between-study SDs and their correlation. The
    diseased group is first in each pair.
    """
    distribution = SCIPY_DISTRIBUTIONS[fit.options["family"]]
    locations = parameters[:2]
    scales = parameters[2:4]
    sds = parameters[4:6]
    correlation = parameters[6]
    standard_normal_grid = np.linspace(-7, 7, 401)
    prior_weights = np.exp(
        -(
            standard_normal_grid[:, None] ** 2
            - 2 * correlation * standard_normal_grid[:, None] * standard_normal_grid
            + standard_normal_grid**2
        )
        / (2 - 2 * correlation**2)
    )
    loglik = 0.0
    for _, study_table in fit.data.table().groupby("study"):
        cutpoints, likelihoods = np.log(study_table.threshold.to_numpy()), []
        for disease_group, (positives, negatives) in enumerate(
            [(study_table.tp, study_table.fn), (study_table.fp, study_table.tn)]
        ):
            group_size = positives.iloc[0] + negatives.iloc[0]
            counts = np.diff(negatives, prepend=0, append=group_size)
            study_locations = (
                locations[disease_group] + sds[disease_group] * standard_normal_grid[:, None]
            )
            cdf = distribution.cdf(cutpoints, study_locations, scales[disease_group])
            log_kernel = special.xlogy(counts, np.diff(cdf, prepend=0, append=1)).sum(axis=1)
            log_coefficient = special.gammaln(group_size + 1) - special.gammaln(counts + 1).sum()
            likelihoods.append(np.exp(log_kernel + log_coefficient))
        loglik += np.log(likelihoods[0] @ prior_weights @ likelihoods[1] / prior_weights.sum())
    return loglik


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("sample_size", "sds"), [(60, (0.4, 0.3)), (6, (1.0, 0.8))])
def test_estimate_maximizes_grid_likelihood(family, sample_size, sds):
    model = ScoreModel(family, sds=sds)
    fit = fit_simulated_data(model, 10, seed=1, mean_diseased_count=sample_size)
    estimate, se = fit.params.estimate.to_numpy(), fit.params.se.to_numpy()
    max_loglik = compute_grid_loglik(fit, estimate)
    assert fit.converged
    assert fit.loglik == pytest.approx(max_loglik, abs=0.002)
    for step in np.random.default_rng(0).normal(0, 0.02, (2, 7)) * se:
        assert compute_grid_loglik(fit, estimate + step) < max_loglik
        assert compute_grid_loglik(fit, estimate - step) < max_loglik


def test_quadrature_is_accurate_for_large_group_without_positives():
    model = ScoreModel("extreme_value")
    data_sets = (model.draw_counts(rng, 6) for rng in np.random.default_rng(6).spawn(100))
    separated_data_sets = [
        (positives, totals)
        for positives, totals in data_sets
        if ((positives.sum(axis=-1) == 0) & (totals.max(axis=-1) > 150)).any()
    ]
    assert len(separated_data_sets) >= 3
    for counts in separated_data_sets[:3]:
        data = accuracy.from_arrays(*counts, model.thresholds)
        fit = accuracy.fit_distributional(data, family=model.family)
        expected = compute_grid_loglik(fit, fit.params.estimate.to_numpy())
        assert fit.converged
        assert fit.loglik == pytest.approx(expected, abs=0.002)


def test_estimates_are_invariant_to_block_size(monkeypatch):
    single_block_estimates = fit_simulated_data(study_count=10).solution
    monkeypatch.setattr(estimation, "CELLS_PER_BLOCK", 9)
    multiple_block_estimates = fit_simulated_data(study_count=10).solution
    assert multiple_block_estimates.x == pytest.approx(single_block_estimates.x, abs=1e-4)
    assert multiple_block_estimates.deviance == pytest.approx(
        single_block_estimates.deviance, abs=0.01
    )


def test_standard_errors_match_grid_likelihood_hessian():
    fit = fit_simulated_data(study_count=6, seed=3, mean_diseased_count=40)
    estimate, se = fit.params.estimate.to_numpy(), fit.params.se.to_numpy()
    steps, max_loglik = np.diag(0.01 * se), compute_grid_loglik(fit, estimate)

    def compute_curvature(step):
        forward_loglik = compute_grid_loglik(fit, estimate + step)
        return 2 * max_loglik - forward_loglik - compute_grid_loglik(fit, estimate - step)

    diagonal_curvatures, information = [compute_curvature(step) for step in steps], np.empty((7, 7))
    for row_index, column_index in zip(*np.triu_indices(7), strict=True):
        curvature = compute_curvature(steps[row_index] + steps[column_index])
        information[row_index, column_index] = information[column_index, row_index] = (
            curvature - diagonal_curvatures[row_index] - diagonal_curvatures[column_index]
        ) / 2
    expected = 0.01 * se * np.sqrt(np.diag(np.linalg.inv(information)))
    assert se == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("family", FAMILIES)
def test_fit_recovers_true_parameters(family):
    model = ScoreModel(family)
    fit = fit_simulated_data(model, 300)
    true_values = [*model.locations, *model.scales, *model.sds, model.correlation]
    assert (abs(fit.params.estimate - true_values) < 3.5 * fit.params.se).all()
    assert not fit.note_codes


@pytest.mark.parametrize("parameters", [{"sds": (0, 0)}, {"correlation": 1}, {"sds": (0, 0.8)}])
def test_fit_converges_on_parameter_boundary(parameters):
    for seed in range(12):
        fit = fit_simulated_data(ScoreModel(**parameters), 6, seed)
        assert fit.converged
        assert np.isfinite(fit.summary().to_numpy()).all()
        assert fit.params.se.isna().any() == ("boundary_estimate" in fit.note_codes)
