import sys
from types import ModuleType

import pandas as pd
import pytest

from metacurve import DataError, accuracy, datasets
from metacurve.accuracy.options import MODELS, AccuracyModel


@pytest.fixture(scope="module")
def comparison():
    return accuracy.compare_models(datasets.cage_like())


@pytest.fixture
def custom_model(monkeypatch):
    """Register a model whose package defaults to the normal family, and return the model's name."""
    package = ModuleType("metacurve.accuracy.custom")
    package.fit_custom = accuracy.fit_distributional
    package.select_default_options = lambda data: {"family": "normal"}
    monkeypatch.setitem(sys.modules, package.__name__, package)
    registry = MODELS | {"custom": AccuracyModel("custom")}
    monkeypatch.setattr("metacurve.accuracy.options.MODELS", registry)
    return "custom"


def test_registered_model_is_compared_with_its_selected_options(custom_model):
    fits = accuracy.compare_models(datasets.cage_like()).fits
    assert list(fits) == [*MODELS, custom_model]
    assert fits[custom_model].options["family"] == "normal"


def test_registered_model_can_be_the_primary_model_of_a_review(custom_model):
    review = accuracy.review(datasets.cage_like(), model=custom_model)
    assert review.fit is review.comparison.fits[custom_model]


def test_notes_are_listed_once_with_the_models_that_have_them(comparison):
    for note in comparison.structured_notes:
        source_models = [
            model_name for model_name, fit in comparison.fits.items() if note.code in fit.note_codes
        ]
        assert set(note.sources or comparison.fits) <= set(source_models)
    assert len(set(comparison.notes)) == len(comparison.notes) > 0


def test_summary_concatenates_the_summary_of_each_model(comparison):
    table = comparison.summary()
    assert table.model[:4].tolist() == ["bivariate", "ordinal", "two-stage", "distributional"]
    ordinal_rows = table[table.model == "ordinal"].drop(columns="model").reset_index(drop=True)
    pd.testing.assert_frame_equal(
        ordinal_rows, accuracy.fit_ordinal(datasets.cage_like()).summary()
    )
    assert len(comparison.areas(replicates=100).summary()) == 8


def test_aic_is_compared_only_between_likelihoods_of_the_same_counts(comparison):
    table = comparison.models().set_index("model")
    assert table.delta_aic.dropna().index.tolist() == ["ordinal", "distributional"]
    assert table.delta_aic.max() == pytest.approx(
        abs(table.aic["ordinal"] - table.aic["distributional"])
    )
    assert pd.isna(table.aic["bivariate"])
    subset_fit = accuracy.fit_ordinal(datasets.cage_like(thresholds=[1, 2]))
    mixed_comparison = accuracy.compare_models(
        {"all": comparison.fits["ordinal"], "two": subset_fit}
    )
    assert mixed_comparison.models().delta_aic.isna().all()


def test_reml_fits_with_different_means_are_not_compared():
    fits = {
        means: accuracy.fit_two_stage(datasets.cage_like(), means=means)
        for means in ("free", "linear")
    }
    assert accuracy.compare_models(fits).models().delta_aic.isna().all()


def test_inapplicable_model_is_listed_with_a_recommended_alternative():
    comparison = accuracy.compare_models(datasets.cage_like(thresholds=[2]))
    remarks = comparison.models().set_index("model").remark
    assert list(comparison.fits) == ["bivariate", "two-stage"]
    assert all(
        "fit_bivariate" in remarks[model_name] for model_name in ("ordinal", "distributional")
    )
    with pytest.raises(DataError, match="fit_bivariate") as error:
        accuracy.compare_models(datasets.cage_like(thresholds=[2]), models="ordinal")
    assert "bivariate" in error.value.faults[0].models


@pytest.mark.parametrize("options", [{"models": ["hsroc"]}, {"models": []}, {"covariates": "age"}])
def test_invalid_options_raise_an_error(options):
    with pytest.raises(DataError):
        accuracy.compare_models(datasets.cage_like(), **options)


def test_published_phq9_fits_under_all_four_models(reference):
    result = accuracy.compare_models(accuracy.read(reference / "accuracy" / "phq9_published.csv"))
    assert [fit.converged for fit in result.fits.values()] == [True] * 4
    threshold_10_summary = result.summary(10)
    assert threshold_10_summary.sensitivity.between(0.76, 0.83).all()
    assert threshold_10_summary.specificity.between(0.85, 0.88).all()


def test_feno_fits_under_the_distributional_model_and_the_two_stage_error_recommends_it(reference):
    result = accuracy.compare_models(accuracy.read(reference / "accuracy" / "feno.csv"))
    assert result.fits["distributional"].converged
    assert "fit_distributional" in result.reasons["two-stage"]
