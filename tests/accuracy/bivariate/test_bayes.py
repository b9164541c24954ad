import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.path import Path
from scipy import special, stats

from metacurve import DataError, accuracy, datasets
from metacurve.accuracy.bivariate.bayes import sampling
from metacurve.accuracy.bivariate.bayes.likelihood import compute_study_logliks
from metacurve.accuracy.bivariate.bayes.parameters import convert_to_cholesky
from metacurve.accuracy.summaries.regions import compute_region
from metacurve.notes import NOT_CONVERGED

ROWS = [(40, 12, 9, 88), (18, 30, 2, 61), (55, 7, 25, 140), (9, 14, 5, 70)]
PAIRED_ROWS = [(30, 9, 19, 91), (15, 22, 5, 69), (41, 8, 39, 139), (8, 9, 6, 75)]
JAGS_PRIORS = {"logit_sd": 2.5, "sd_distribution": "half-normal", "sd_scale": 1}


def read_table(rows, **columns):
    table = pd.DataFrame(rows, columns=["tp", "fp", "fn", "tn"])
    return accuracy.read(table.assign(**{"study": range(len(rows))} | columns))


def fit_bayes(data, **options):
    return accuracy.fit_bivariate(data, method="bayes", **options)


def get_accuracy(result):
    return result.summary().filter(regex="^(sensitivity|specificity)").to_numpy()


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(sampling, "TARGET_EFFECTIVE_SIZES", {1: 1200})


@pytest.fixture(scope="module")
def fit():
    return fit_bayes(read_table(ROWS))


@pytest.mark.parametrize(
    ("file_name", "row_count", "expected"),
    [
        ("telomerase.csv", 3, [0.817, 0.650, 0.903, 0.809, 0.506, 0.949]),
        ("telomerase.csv", 10, [0.768, 0.692, 0.831, 0.895, 0.744, 0.964]),
        ("auditc.csv", 14, [0.921, 0.831, 0.967, 0.784, 0.719, 0.839]),
    ],
)
def test_posterior_matches_jags(reference, file_name, row_count, expected):
    data = accuracy.read(pd.read_csv(reference / "accuracy" / file_name).head(row_count))
    assert get_accuracy(fit_bayes(data, priors=JAGS_PRIORS))[0] == pytest.approx(
        expected, abs=0.015
    )


def test_uncorrelated_posterior_matches_the_deterministic_integration():
    data = read_table(ROWS)
    fit, grid_fit = fit_bayes(data, random_effects="uncorrelated"), accuracy.fit_bivariate(data)
    assert fit.pooled().limits == pytest.approx(grid_fit.pooled().limits, abs=0.012)
    limit_columns = [1, 2, 4, 5]
    assert get_accuracy(fit.prediction())[0, limit_columns] == pytest.approx(
        get_accuracy(grid_fit.prediction())[0, limit_columns], abs=0.02
    )


def test_fixed_effect_posterior_matches_a_one_dimensional_grid(small_sample):
    fit = fit_bayes(read_table(ROWS), random_effects="none", priors={"sensitivity": (0.5, 0.7)})
    logits = np.linspace(-1, 3, 4001)
    prior = stats.norm(special.logit(0.7) / 2, special.logit(0.7) / 3.92)
    density = prior.pdf(logits) * stats.binom.pmf(122, 163, special.expit(logits))
    expected = special.expit(
        np.interp([0.5, 0.025, 0.975], density.cumsum() / density.sum(), logits)
    )
    assert get_accuracy(fit)[0, :3] == pytest.approx(expected, abs=0.003)


@pytest.mark.parametrize("covariance", ["nested", "shared", "separate"])
def test_likelihood_of_the_draws_is_that_of_maximum_likelihood(small_sample, covariance):
    data = read_table(ROWS + PAIRED_ROWS, study=[*range(4)] * 2, test=list("AAAABBBB"))
    fit = fit_bayes(data, covariates="test", covariance=covariance)
    sample = fit.get_sample()
    model = sample.parameterization.model
    problem = sampling.build_problem(model, sample.successes, sample.totals)[0]
    x = convert_to_cholesky(model, sample.resampled_parameters[::1000])
    expected = problem.tile_problems(len(x)).compute_loglik(x, 21)[0]
    assert compute_study_logliks(model, problem, x).sum(axis=1) == pytest.approx(expected, abs=0.02)

    comparison_row = fit.compare_tests().summary().iloc[0]
    differences = np.diff(special.expit(fit.pooled().posterior.draws[:, 0, 0]), axis=0)
    assert (differences < comparison_row.difference_low).mean() == pytest.approx(0.025, abs=0.002)
    ranks = accuracy.rank_tests(fit).summary().query("measure == 'sensitivity' and test == 'B'")
    assert ranks.probability_best.item() == pytest.approx((differences > 0).mean(), abs=0.1)
    expected_test = fit.refit(method="ml").likelihood_ratio_test().summary()
    pd.testing.assert_frame_equal(fit.likelihood_ratio_test().summary(), expected_test)
    assert len(accuracy.plot_prior_posterior(fit).axes) == (7 if covariance == "nested" else 5)
    plt.close("all")


@pytest.mark.parametrize("size_factor", [1, 40, 10_000])
def test_likelihood_of_the_draws_is_precise_at_any_study_size(small_sample, size_factor):
    sample = fit_bayes(read_table(np.multiply(ROWS, size_factor))).get_sample()
    model = sample.parameterization.model
    problem = sampling.build_problem(model, sample.successes, sample.totals)[0]
    x = convert_to_cholesky(model, sample.resampled_parameters[::200])
    expected = problem.tile_problems(len(x)).compute_loglik(x, 21)[0]
    assert compute_study_logliks(model, problem, x).sum(axis=1) == pytest.approx(expected, abs=0.01)


def test_plotted_prior_of_the_correlation_is_the_lkj_density(fit):
    figure = accuracy.plot_prior_posterior(fit)
    (ax,) = (ax for ax in figure.axes if ax.get_xlabel() == "Correlation")
    x, y = ax.collections[0].get_paths()[0].vertices.T
    plt.close(figure)
    assert y[y > 0] == pytest.approx(0.75 * (1 - x[y > 0] ** 2), abs=0.015)


def test_seed_determines_the_result(small_sample):
    first, repeated, other = (get_accuracy(fit_bayes(read_table(ROWS), seed=s)) for s in (1, 1, 2))
    assert np.array_equal(first, repeated) and not np.array_equal(first, other)


def test_priors_have_the_stated_quantiles():
    priors = accuracy.Priors(specificity=[0.6, 0.95], study_range=(0.5, 0.9))
    limits = stats.norm(*priors.get_logit_moments(1)).ppf([0.025, 0.975])
    assert special.expit(limits) == pytest.approx([0.6, 0.95])
    assert priors.transform_sd_scores(np.zeros(1)) == pytest.approx(np.log(9) / 3.92, rel=0.06)
    scores = np.linspace(-3, 3, 7)
    normal_sds = accuracy.Priors(**JAGS_PRIORS).transform_sd_scores(scores)
    assert stats.halfnorm.cdf(normal_sds) == pytest.approx(stats.norm.cdf(scores))
    correlations = priors.transform_correlation_scores(scores)
    assert (2 + 3 * correlations - correlations**3) / 4 == pytest.approx(stats.norm.cdf(scores))


def test_prior_that_contradicts_the_data_gives_a_warning(small_sample, fit):
    conflicting_fit = fit.refit(priors={"specificity": (0.2, 0.3)})
    assert "prior_data_conflict" in conflicting_fit.note_codes
    assert "prior_data_conflict" not in fit.note_codes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priors": {"sensitivity": (60, 95)}}, "between 0 and 1"),
        ({"priors": {"sensitivity": (0.9, 0.6)}}, "lower and an upper"),
        ({"priors": {"sens": (0.6, 0.9)}}, "cannot be 'sens'"),
        ({"priors": {"sd_scale": 0}}, "positive"),
        ({"priors": {"sd_scale": 1, "study_range": (0.6, 0.9)}}, "not both"),
        ({"priors": (0.6, 0.9)}, "dictionary"),
        ({"priors": {}, "method": "ml"}, "needs method"),
        ({"interval": "wald"}, "credible"),
        ({"seed": -1}, "seed"),
    ],
)
def test_invalid_option_raises_a_data_error(options, message):
    with pytest.raises(DataError, match=message):
        accuracy.fit_bivariate(read_table(ROWS), **{"method": "bayes"} | options)


def test_small_effective_size_is_reported_as_nonconvergence(monkeypatch):
    monkeypatch.setattr(sampling, "TARGET_EFFECTIVE_SIZES", {1: 100})
    monkeypatch.setattr("metacurve.numerics.importance_sampling.ROUND_SIZE", 128)
    fit = fit_bayes(read_table(ROWS))
    assert not fit.converged and NOT_CONVERGED in fit.note_codes


def test_summaries_agree_with_the_draws(fit):
    logits = fit.pooled().posterior.draws[0, 0]
    row = fit.likelihood_ratios().summary().iloc[0]
    odds_ratios = np.exp(logits.sum(axis=0))
    assert (odds_ratios < row.diagnostic_odds_ratio_low).mean() == pytest.approx(0.025, abs=0.002)
    boundary = Path(compute_region(fit, fit.pooled(), 0, is_prediction=False))
    assert 0.94 < boundary.contains_points(special.expit(logits.T)).mean() < 0.98
    params, parameters = fit.params, fit.get_sample().resampled_parameters
    assert params.se.tolist() == pytest.approx(parameters.std(axis=0), rel=0.1)
    assert (parameters < params.high.to_numpy()).mean(axis=0) == pytest.approx(0.975, abs=0.006)


def test_every_summary_and_plot_accepts_the_fit(fit):
    area_row = fit.area().summary().iloc[1]
    assert 0.3 < area_row.area_low < area_row.area < area_row.area_high < 1
    band = fit.roc().summary()
    assert band.eval("sensitivity_low < sensitivity < sensitivity_high").all()
    tables = (
        fit.hsroc(),
        fit.revman(),
        fit.grade_table(0.1).summary(),
        fit.predictive_values(0.1).summary(),
    )
    assert not any(
        table.drop(columns="threshold", errors="ignore").isna().any(axis=None) for table in tables
    )
    assert accuracy.plot_sroc(fit).lines and accuracy.plot_forest(fit)
    assert "LKJ(2)" in fit.methods() and "credible" in repr(fit)
    assert np.array_equal(get_accuracy(pickle.loads(pickle.dumps(fit))), get_accuracy(fit))
    plt.close("all")


def test_leave_one_out_matches_a_refit(small_sample, fit):
    row = fit.leave_one_out().summary().iloc[2]
    expected = get_accuracy(fit_bayes(read_table(ROWS[:2] + ROWS[3:])))[0, [0, 3]]
    assert [row.sensitivity, row.specificity] == pytest.approx(expected, abs=0.01)


def test_thresholds_have_separate_posteriors(small_sample):
    fit = fit_bayes(datasets.cage_like(thresholds=[1, 2]))
    assert np.array_equal(get_accuracy(fit.at(2)), get_accuracy(fit)[1:])
    assert fit.at(2).title == "Bayesian bivariate model"
    assert fit.best_threshold().summary().threshold[0] in (1, 2)
    with pytest.raises(DataError, match="one threshold"):
        accuracy.plot_prior_posterior(fit)


def test_weighted_patients_enter_with_their_effective_sample_size(small_sample):
    rows = [
        (study, disease, score, weight, count)
        for study in range(4)
        for disease, score, weight, count in [
            (1, 1, 1, 60),
            (1, 0, 5, 3),
            (0, 1, 1, 50),
            (0, 0, 5, 60),
        ]
    ]
    table = pd.DataFrame(rows, columns=["study", "disease", "score", "sampling_weight", "count"])
    data = accuracy.read(table, thresholds=[1])
    fit = fit_bayes(data, random_effects="none")
    # Without weights, 252 cases with a sensitivity of 0.8 would give a logit SE of 0.157.
    assert get_accuracy(fit)[0, 0] == pytest.approx(0.8, abs=0.02)
    assert fit.pooled().se[0, 0, 0] > 0.25 and "effective_sample_sizes" in fit.note_codes


def test_level_without_cases_has_no_sensitivity(small_sample):
    data = read_table([*ROWS, (0, 5, 0, 50), (0, 7, 0, 40)], site=list("aaaabb"))
    table = fit_bayes(data, covariates="site").summary()
    assert table.sensitivity.isna().tolist() == [False, True] and table.specificity.notna().all()
