import tracemalloc

import numpy as np
import pandas as pd
import pytest

from metacurve import accuracy, datasets


@pytest.mark.parametrize("fit_function", [accuracy.fit_bivariate, accuracy.fit_distributional])
def test_summaries_of_1000_thresholds_do_not_allocate_the_full_covariance(fit_function):
    rng = np.random.default_rng(0)
    study_indices, is_diseased = rng.integers(12, size=6000), rng.random(6000) < 0.4
    score = np.exp(
        rng.logistic(
            3 + is_diseased + rng.normal(0, 0.3, (12, 2))[study_indices, 1 * is_diseased], 0.4
        )
    )
    patient_columns = {"study": study_indices, "disease": is_diseased, "score": score}
    table = pd.DataFrame(patient_columns).assign(site=np.array(list("abcd"))[study_indices % 4])
    fit = fit_function(
        accuracy.read(table, thresholds=np.linspace(20, 50, 1000)), covariates="site"
    )
    tracemalloc.start()
    pooled = fit.pooled(fit.data.thresholds)
    assert len(fit.summary()) == pooled.limits.size / 4 == 4000
    fit.compare_tests(), fit.prediction(), fit.likelihood_ratios()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < pooled.logits.size**2 * 8 / 20


def test_separate_fits_have_a_block_diagonal_covariance():
    fit = accuracy.fit_bivariate(datasets.cage_like(), covariates="setting")
    covariance = fit.pooled().covariance
    assert covariance[:, 1, :, :, 1] == pytest.approx(fit.at(2).pooled().covariance[:, 0, :, :, 0])
    assert np.sqrt(np.einsum("lkolko->lko", covariance)) == pytest.approx(fit.pooled().se)
    assert not covariance[:, 0, :, :, 1].any()


@pytest.mark.parametrize(
    "attribute_name", ["logits", "proportions", "se", "df", "limits", "thresholds"]
)
def test_cached_estimates_are_read_only(attribute_name):
    pooled = accuracy.fit_bivariate(datasets.cage_like(thresholds=[2])).estimates()
    with pytest.raises(ValueError, match="read-only"):
        getattr(pooled, attribute_name)[...] = 0


def test_modifying_levels_does_not_change_the_fit():
    fit = accuracy.fit_bivariate(datasets.cage_like(thresholds=[2]), covariates="setting")
    expected = fit.summary()
    levels = fit.estimates().levels
    levels.loc[0, "setting"] = "modified"
    pd.testing.assert_frame_equal(fit.summary(2), expected)


@pytest.mark.parametrize("model_name", accuracy.MODELS)
def test_selecting_thresholds_selects_their_limits(model_name):
    pooled = accuracy.MODELS[model_name].load_function()(datasets.cage_like()).pooled()
    np.testing.assert_allclose(pooled.select_thresholds([2, 4]).limits, pooled.limits[:, [1, 3]])
