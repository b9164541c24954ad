import numpy as np
import pytest
from matplotlib.path import Path
from scipy import ndimage, special, stats

from metacurve import accuracy, datasets
from metacurve.accuracy.bivariate import fit_batch, marginal_posterior
from metacurve.accuracy.bivariate.auto_interval import count_effective_studies
from metacurve.accuracy.summaries.regions import compute_region

TWO_STUDIES = [(50, 20, 10, 160), (55, 35, 5, 145)]
DOMINATED_STUDIES = [(45_000, 9000, 5000, 81_000), (4, 1, 1, 9), (3, 0, 1, 8), (6, 2, 2, 9)]
MISSES_IN_ONE_STUDY = [(50 + index, 5 + index, 0, 70) for index in range(12)] + [(40, 7, 3, 64)]
NO_MISSES = [(40, 5, 0, 60), (30, 9, 0, 80), (55, 7, 0, 70), (25, 2, 0, 50)]
HARD_CASES = [TWO_STUDIES, DOMINATED_STUDIES, MISSES_IN_ONE_STUDY, NO_MISSES]


def compute_grid_limits(rows_by_level):
    """Compute (levels, 2, 2) limits of the pooled and the new-study logit sensitivity."""
    logits, step = np.linspace(-20, 25, 901, retstep=True)
    densities = 0
    for sd in np.arange(0.05, 10, 0.1):

        def convolve(values, sd=sd):
            return ndimage.gaussian_filter1d(values, sd / step, mode="nearest", truncate=5)

        level_densities = []
        for rows in rows_by_level:
            tp, _, fn, _ = np.array(rows).T[..., None]
            logliks = tp * special.log_expit(logits) + fn * special.log_expit(-logits)
            likelihoods = convolve(np.exp(logliks - logliks.max(axis=1, keepdims=True)))
            level_densities.append(likelihoods.prod(axis=0) * np.exp(-(logits**2) / 50))
        masses = np.sum(level_densities, axis=1, keepdims=True)
        conditional_densities = level_densities / masses
        target_densities = np.stack([conditional_densities, convolve(conditional_densities)], 1)
        densities += target_densities * masses.prod() / (1 + sd**2)
    probabilities = (densities.cumsum(axis=2) - densities / 2) / densities.sum(2, keepdims=True)
    return np.apply_along_axis(lambda row: np.interp([0.025, 0.975], row, logits), 2, probabilities)


@pytest.mark.parametrize(
    "rows_by_level",
    [[TWO_STUDIES], [[(1800, 9, 200, 81), *DOMINATED_STUDIES[1:]]], [TWO_STUDIES, [(9, 3, 8, 40)]]],
)
def test_limits_match_a_dense_grid(read_rows, rows_by_level):
    levels = [f"level {index}" for index, rows in enumerate(rows_by_level) for _ in rows]
    fit = accuracy.fit_bivariate(
        read_rows([row for rows in rows_by_level for row in rows], setting=levels),
        covariates="setting" if len(rows_by_level) > 1 else None,
    )
    expected = special.expit(compute_grid_limits(rows_by_level))
    for target, table in enumerate([fit.summary(), fit.prediction().summary()]):
        limits = table[["sensitivity_low", "sensitivity_high"]].to_numpy()
        assert limits == pytest.approx(expected[:, target], abs=0.006)


def test_dominant_study_does_not_hide_the_unknown_sd(read_rows):
    fit = accuracy.fit_bivariate(read_rows(DOMINATED_STUDIES))
    assert fit.params.set_index("parameter").estimate["sd_sensitivity"] == 0
    assert fit.summary().sensitivity_low[0] < 0.8 and "posterior_limits" in fit.note_codes
    assert fit.prediction().summary().sensitivity_low[0] < 0.6


def test_misses_in_one_study_leave_an_informative_lower_limit(read_rows):
    fit = accuracy.fit_bivariate(read_rows(MISSES_IN_ONE_STUDY))
    assert 0.98 < fit.summary().sensitivity_low[0] < 0.999
    assert fit.refit(interval="t").summary().sensitivity_low[0] < 0.7


def test_limit_under_separation_is_no_tighter_than_the_exact_one(read_rows):
    row = accuracy.fit_bivariate(read_rows(NO_MISSES)).summary().iloc[0]
    assert 0.95 < row.sensitivity_low <= 0.025 ** (1 / 150) + 1e-12
    assert row.sensitivity == row.sensitivity_high == 1


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("site_count", [1, 2])
def test_limit_with_few_errors_is_the_exact_one(read_rows, is_mirrored, site_count):
    rows = [(200 - (index < 4), 1, 1 * (index < 4), 900) for index in range(13)]
    rows += [(80, 1, 20, 900)] * 10 * (site_count - 1)
    if is_mirrored:
        rows = [(fn, fp, tp, tn) for tp, fp, fn, tn in rows]
    data = read_rows(rows, site=list("a" * 13 + "b" * 10)[: len(rows)])
    row = accuracy.fit_bivariate(data, covariates="site" if site_count > 1 else None).summary()
    error_limit = row.sensitivity_high[0] if is_mirrored else 1 - row.sensitivity_low[0]
    assert error_limit == pytest.approx(stats.binomtest(4, 2600).proportion_ci().high)


def test_lower_limit_covers_when_errors_are_rare():
    design = accuracy.CalibrationDesign(studies=13, sd=0, sensitivity=0.9925)
    rng = np.random.default_rng(8)
    positives, totals, _ = map(np.stack, zip(*(design.draw(rng) for _ in range(400)), strict=True))
    assert (fit_batch(positives, totals).low[:, 0, 0] > design.sensitivity).mean() <= 0.035


def test_effective_study_count_does_not_depend_on_the_strata():
    successes = 1.0 * (np.random.default_rng(0).random((1, 20, 50)) < 0.7)
    totals, variances = np.ones(successes.shape), np.array([0.5])
    expected = count_effective_studies(
        successes.sum(axis=2, keepdims=True), totals.sum(axis=2, keepdims=True), variances
    )
    assert 19 < expected[0, 0] <= 20
    assert count_effective_studies(successes, totals, variances) == pytest.approx(expected)


@pytest.mark.parametrize("is_mirrored", [False, True])
def test_separated_level_has_prediction_limits_beyond_its_exact_limit(read_rows, is_mirrored):
    rows = [(40 + 5 * index, 10, 4 + index**2 % 11, 60) for index in range(10)] + NO_MISSES[:2]
    if is_mirrored:
        rows = [(fn, fp, tp, tn) for tp, fp, fn, tn in rows]
    fit = accuracy.fit_bivariate(read_rows(rows, site=list("a" * 10 + "bb")), covariates="site")
    confidence_limit, prediction_limit = (
        1 - table.sensitivity_high[1] if is_mirrored else table.sensitivity_low[1]
        for table in (fit.summary(), fit.prediction().summary())
    )
    assert confidence_limit == pytest.approx(0.025 ** (1 / 70))
    assert 0.9 < prediction_limit < confidence_limit - 0.001
    assert "exact binomial limits" in fit.methods()


@pytest.mark.parametrize("rows", HARD_CASES)
def test_every_interval_and_region_contains_the_maximum_likelihood_estimate(read_rows, rows):
    fit = accuracy.fit_bivariate(read_rows(rows))
    pooled = fit.pooled()
    assert np.array_equal(pooled.logits, fit.refit(interval="t").pooled().logits)
    for result in (fit, fit.prediction(), fit.likelihood_ratios(), fit.predictive_values(0.1)):
        table = result.summary()
        for low_column in table.filter(like="_low"):
            stem = low_column.removesuffix("_low")
            assert table[low_column][0] <= table[stem][0] <= table[f"{stem}_high"][0]
    for is_prediction in (False, True):
        boundary = Path(special.logit(compute_region(fit, pooled, 0, is_prediction)))
        assert boundary.contains_point(pooled.logits[0, 0].clip(max=15), radius=-0.01)


def test_many_similar_studies_have_the_t_limits():
    design = accuracy.CalibrationDesign(studies=30, sd=0.5)
    positives, totals, _ = design.draw(np.random.default_rng(3))
    fit = accuracy.fit_bivariate(accuracy.from_arrays(positives, totals, [1]))
    assert np.array_equal(fit.pooled().limits, fit.refit(interval="t").pooled().limits)


def test_batch_has_the_limits_of_separate_fits():
    design, rng = accuracy.CalibrationDesign(sensitivity=0.99), np.random.default_rng(4)
    positives, totals, _ = map(np.stack, zip(*(design.draw(rng) for _ in range(6)), strict=True))
    batch = fit_batch(positives, totals)
    for index, counts in enumerate(zip(positives, totals, strict=True)):
        expected = accuracy.fit_bivariate(accuracy.from_arrays(*counts, [1])).pooled().limits[0]
        assert np.stack([batch.low, batch.high], axis=-1)[index] == pytest.approx(expected)


def test_limits_do_not_depend_on_the_reference_level_or_the_outcome(read_rows):
    rows = [*TWO_STUDIES, *NO_MISSES]
    fit = accuracy.fit_bivariate(read_rows(rows, site=list("aabbbb")), covariates="site")
    mirrored_fit = accuracy.fit_bivariate(
        read_rows([row[::-1] for row in rows], site=list("bbaaaa")), covariates="site"
    )
    expected = mirrored_fit.pooled().limits[::-1, :, ::-1]
    assert fit.pooled().limits == pytest.approx(expected, abs=1e-4)


def test_normal_approximation_with_many_strata_matches_the_exact_limits(monkeypatch):
    data = datasets.phq9_like(thresholds=[10])
    limits = accuracy.fit_bivariate(data, covariates="age").pooled().limits
    monkeypatch.setattr(marginal_posterior, "MAX_NORMAL_SE", 0)
    expected = accuracy.fit_bivariate(data, covariates="age").pooled().limits
    assert 0 < np.abs(limits - expected).max() < 0.002


def test_each_test_of_a_small_nested_review_has_its_own_limits(read_rows):
    other_rows = [(40, 10, 20, 170), (48, 22, 12, 158)]
    data = read_rows([*TWO_STUDIES, *other_rows], study=list("xyxy"), test=list("AABB"))
    limits = accuracy.fit_bivariate(data, covariates="test").pooled().limits
    for level_limits, rows in zip(limits, [TWO_STUDIES, other_rows], strict=True):
        expected = accuracy.fit_bivariate(read_rows(rows)).pooled().limits[0]
        assert level_limits == pytest.approx(expected, abs=1e-4)
