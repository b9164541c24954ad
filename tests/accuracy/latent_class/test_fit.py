"""Every fit has at most 16 studies and 2 reference standards, so they share one compilation."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.path import Path
from scipy import special, stats

from metacurve import DataError, accuracy, datasets
from metacurve.accuracy.latent_class.notes import create_notes, estimate_prior_influence
from metacurve.accuracy.summaries.regions import compute_credible_region
from tests.documents import helpers

jax = pytest.importorskip("jax")
sampling = pytest.importorskip("metacurve.accuracy.latent_class.sampling")

CELLS = ["tp", "fp", "fn", "tn"]
ACCURACY_COLUMNS = [
    f"{outcome}{suffix}"
    for outcome in ("sensitivity", "specificity")
    for suffix in ("", "_low", "_high")
]
TRUE_ACCURACY = 0.85, 0.92
REFERENCE_LIMITS = {"reference_sensitivity": (0.7, 0.9), "reference_specificity": (0.92, 0.99)}


def simulate_patients(seed):
    """Simulate patient by patient, with beta-distributed accuracy of both tests in each study."""
    rng, rows = np.random.default_rng(seed), []
    for study in range(14):
        is_diseased = rng.random(rng.integers(150, 400)) < rng.uniform(0.15, 0.6)
        index, reference = (
            rng.random(len(is_diseased))
            < np.where(is_diseased, *rng.beta(size * rates, size * (1 - rates)))
            for rates, size in [(np.array([0.85, 0.08]), 60), (np.array([0.8, 0.03]), 300)]
        )
        cells = [index & reference, index & ~reference, ~index & reference, ~index & ~reference]
        rows.append([f"Study {study}", *map(np.sum, cells)])
    return pd.DataFrame(rows, columns=["study", *CELLS])


@pytest.fixture(scope="module")
def fit():
    table = simulate_patients(seed=1)
    table.loc[len(table)] = ["Cases only", 30, 0, 5, 0]
    return accuracy.fit_latent_class(accuracy.read(table), **REFERENCE_LIMITS)


@pytest.fixture(scope="module")
def analyses(fit):
    return fit.run_sensitivity_analyses()


def test_bias_of_the_bivariate_model_is_removed(fit):
    latent, perfect = fit.compare_with_perfect_reference().summary().itertuples()
    assert fit.converged
    assert latent.sensitivity_low < TRUE_ACCURACY[0] < latent.sensitivity_high
    assert latent.specificity_low < TRUE_ACCURACY[1] < latent.specificity_high
    assert perfect.specificity_high < TRUE_ACCURACY[1] - 0.03
    assert latent.specificity == fit.summary().specificity[0]


def test_study_of_one_group_is_excluded(fit):
    (note,) = (note for note in fit.structured_notes if note.code == "one_group_excluded")
    assert note.subjects == ("Cases only",)
    assert fit.summary().studies.tolist() == [14, 14]
    assert "default_reference_prior" not in fit.note_codes


def test_prior_influence_matches_the_refits(fit, analyses):
    table = analyses.summary().set_index("analysis")[["sensitivity", "specificity"]]
    shifts = (table.loc["Less accurate reference"] - table.loc["More accurate reference"]) / 2
    influence = estimate_prior_influence(fit.problem, fit.posterior.draws)
    assert (shifts > 0.005).all()
    np.testing.assert_allclose(influence, shifts, rtol=0.4)
    assert (table.loc["Conditional dependence"] < table.loc["Latent class model"]).all()


def test_new_priors_need_no_compilation_or_global_setting(analyses):
    assert sampling._run_chain._cache_size() == 1
    assert not jax.config.jax_enable_x64


def test_posterior_matches_importance_sampling_from_the_prior():
    """The sample is small and one prior is vague, so that every prior and Jacobian matters."""
    table = pd.DataFrame(
        [["A", 9, 3, 2, 11, "x"], ["B", 4, 1, 3, 14, "y"], ["C", 12, 4, 0, 5, "x"]],
        columns=["study", *CELLS, "comparator"],
    )
    limits = np.array([[[0.7, 0.95], [0.15, 0.9]], [[0.85, 0.99], [0.3, 0.95]]])
    fit = accuracy.fit_latent_class(
        accuracy.read(table),
        reference_sensitivity=dict(zip("xy", limits[0], strict=True)),
        reference_specificity=dict(zip("xy", limits[1], strict=True)),
        reference_standard="comparator",
        conditional_dependence=True,
        priors={"sensitivity": (0.5, 0.95), "specificity": (0.4, 0.9), "sd_scale": 0.5},
    )

    rng, size = np.random.default_rng(0), 20_000

    def draw_logits(low, high):
        low, high = special.logit(low), special.logit(high)
        return rng.normal((low + high) / 2, (high - low) / 3.92, (size, *np.shape(low)))

    means = draw_logits([0.5, 0.4], [0.95, 0.9])
    sds, correlation = np.abs(rng.normal(0, 0.5, (size, 2))), 2 * rng.beta(2, 2, size) - 1
    references = special.expit(draw_logits(limits[..., 0], limits[..., 1]))
    log_odds_ratios = np.abs(rng.normal(0, 1.5, (size, 2, 2)))
    weights = (references.sum(axis=1) > 1).all(axis=1).astype(float)
    for row in table.itertuples():
        scores = rng.normal(size=(2, 30, size))
        scores[1] = correlation * scores[0] + np.sqrt(1 - correlation**2) * scores[1]
        prevalence, probabilities = rng.random((30, size)), 0
        for group, group_weight in enumerate([prevalence, 1 - prevalence]):
            index = special.expit(means[:, group] + sds[:, group] * scores[group])
            reference = references[:, group, "xy".index(row.comparator)]
            ratio = np.exp(log_odds_ratios[:, group, "xy".index(row.comparator)])
            if group:
                index, reference = 1 - index, 1 - reference
            total = 1 + (index + reference) * (ratio - 1)
            root = np.sqrt(total**2 - 4 * ratio * (ratio - 1) * index * reference)
            both = (total - root) / (2 * (ratio - 1))
            cells = np.array([both, index - both, reference - both, 1 - index - reference + both])
            np.testing.assert_allclose((cells[0] * cells[3] / cells[1] / cells[2])[0], ratio, 1e-3)
            probabilities += group_weight * cells
        weights *= (probabilities.T ** np.array(row[2:6])).prod(axis=-1).mean(axis=1)
    prior_draws = np.column_stack(
        [means, sds, correlation, np.hstack([references, log_odds_ratios]).mT.reshape(size, -1)]
    )
    expected = np.quantile(prior_draws, [0.1, 0.5, 0.9], 0, weights=weights, method="inverted_cdf")
    errors = (fit.draws.quantile([0.1, 0.5, 0.9]) - expected) / fit.draws.std()
    assert fit.converged
    assert errors.abs().max(axis=None) < 0.15
    assert fit.summary()[["test", "studies"]].values.tolist()[1:] == [
        ["Reference: x", 2],
        ["Reference: y", 1],
    ]
    assert (fit.posterior.draws.reference_logits.sum(axis=1) > 0).all()


def test_jags_posterior_is_reproduced(reference):
    fit = accuracy.fit_latent_class(accuracy.read(reference / "accuracy/iqcode.csv"), seed=3)
    expected = [
        [0.921, 0.866, 0.960, 0.756, 0.621, 0.877],
        [0.911, 0.860, 0.957, 0.982, 0.960, 0.994],
    ]
    assert fit.converged
    np.testing.assert_allclose(fit.summary()[ACCURACY_COLUMNS], expected, atol=0.015)
    assert {"default_reference_prior", "thresholds_pooled"} <= set(fit.note_codes)


def test_perfect_reference_gives_the_bivariate_posterior():
    """No study has a false negative, so the heavy tails of the default ``Priors`` matter."""
    table = simulate_patients(seed=2)[:4].assign(fn=0, **{"Reference standard": [1, 1, 2, 2]})
    data, limits = accuracy.read(table), (1 - 1e-6, 1 - 1e-7)
    fit = accuracy.fit_latent_class(
        data,
        reference_sensitivity={1: limits, 2: limits},
        reference_specificity=limits,
        reference_standard="Reference standard",
        priors=accuracy.Priors(),
    )
    expected = accuracy.fit_bivariate(data, method="bayes").summary()[ACCURACY_COLUMNS]
    assert fit.converged
    np.testing.assert_allclose(fit.summary()[ACCURACY_COLUMNS][:1], expected, atol=0.02)


def test_seed_determines_the_draws(fit):
    pd.testing.assert_frame_equal(
        accuracy.fit_latent_class(fit.data, **fit.options).draws, fit.draws
    )


def test_estimate_outside_its_prior_limits_is_noted(fit):
    means, sds = fit.problem.reference_prior
    problem = fit.problem._replace(reference_prior=np.array([means - 4 * sds, sds]))
    notes = create_notes(problem, fit.posterior, fit.reference_labels)
    assert "prior_data_conflict" in [note.code for note in notes]
    assert "prior_data_conflict" not in fit.note_codes


@pytest.mark.parametrize("failure", [{"r_hat": 1.02}, {"effective_size": 399}, {"divergences": 1}])
def test_failed_diagnostic_is_retried_and_reported(fit, monkeypatch, failure):
    posterior = fit.posterior._replace(diagnostics=fit.diagnostics._replace(**failure))
    settings = []

    def run_chains(problem, logits, rng, target_acceptance, thinning):
        settings.append((target_acceptance, thinning))
        return posterior

    monkeypatch.setattr(sampling, "_run_chains", run_chains)
    failed_fit = accuracy.fit_latent_class(fit.data)
    assert not failed_fit.converged and "not_converged" in failed_fit.note_codes
    assert len(settings) == 2 and settings[1] > settings[0]
    comparison = failed_fit.compare_with_perfect_reference()
    assert comparison.summary().sensitivity.isna().tolist() == [True, False]
    assert comparison.note_codes == ("not_converged",)


def test_mixing_diagnostics_detect_location_scale_and_autocorrelation():
    chains = np.random.default_rng(0).normal(size=(4, 1000, 2))
    r_hat, effective_size = sampling.compute_mixing_diagnostics(chains)
    assert r_hat < 1.005 and 3000 < effective_size < 4600
    is_first_chain = np.arange(4)[:, None, None] == 0
    assert sampling.compute_mixing_diagnostics(chains + is_first_chain)[0] > 1.05
    assert sampling.compute_mixing_diagnostics(chains * (1 + 2 * is_first_chain))[0] > 1.05
    assert sampling.compute_mixing_diagnostics(chains[:, :50].repeat(20, axis=1))[1] < 300
    assert sampling.compute_mixing_diagnostics(np.zeros((4, 100, 1)))[1] == 0


def test_credible_region_holds_95_percent_of_a_skewed_posterior():
    scores = stats.multivariate_normal(cov=[[1, -0.6], [-0.6, 1]], seed=0).rvs(8000)
    logits = np.column_stack([np.exp(scores[:, 0] / 2), scores[:, 1]])
    region = Path(compute_credible_region(logits[:4000]))
    assert region.contains_points(special.expit(logits[4000:])).mean() == pytest.approx(0.95, 0.015)


def test_plots_show_the_estimates(fit, analyses):
    lines = {line.get_label(): line for line in accuracy.plot_latent_class(fit).lines}
    for label, row in zip(
        ["Index test, latent class model", "Reference standard"],
        fit.summary().itertuples(),
        strict=True,
    ):
        np.testing.assert_allclose(
            lines[label].get_xydata(), [[1 - row.specificity, row.sensitivity]]
        )
    prior_posterior_axes = accuracy.plot_prior_posterior(fit).axes
    x, density = prior_posterior_axes[0].lines[0].get_data()
    assert np.average(x, weights=density) == pytest.approx(fit.summary().sensitivity[1], abs=0.01)
    assert len(accuracy.plot_sensitivity_analyses(analyses).get_yticks()) == 6
    plt.close("all")


def test_report_adds_the_latent_class_model_only_with_both_priors(monkeypatch):
    monkeypatch.setattr("metacurve.documents.blocks.render_figure", helpers.render_blank_figure)
    data = datasets.cage_like()
    priors = {"reference_sensitivity": [0.8, 0.95], "reference_specificity": [0.9, 0.99]}
    review = accuracy.review(data, report_threshold=2, **priors)
    expected_table = accuracy.fit_latent_class(data.subset(thresholds=2), **priors).summary()
    pd.testing.assert_frame_equal(review.latent_class.summary(), expected_table)
    assert f"sensitivity is {expected_table.sensitivity[0]:.1%}" in review.answer()[1]
    assert "fail in the same people" in review.answer()[1]
    document = accuracy.build_report(review)
    assert helpers.find_editorial_faults(document) == []
    assert helpers.list_unmentioned_labels(document) == []
    helpers.assert_formats_agree(document)
    with pytest.raises(DataError, match="both its sensitivity and its specificity"):
        accuracy.review(data, conditional_dependence=True)
