from dataclasses import replace

import pytest

from metacurve import DataError, accuracy, datasets
from metacurve.accuracy import ordinal
from metacurve.notes import NOT_CONVERGED


@pytest.mark.parametrize(
    ("dataset_name", "expected_model"),
    [
        ("cage_like", "ordinal"),
        ("biomarker_like", "distributional"),
        ("two_tests_like", "bivariate"),
    ],
)
def test_primary_model_is_selected_from_the_data_structure(dataset_name, expected_model):
    review = accuracy.review(getattr(datasets, dataset_name)())
    assert review.fit.model == expected_model
    assert f"{expected_model} model" in review.reason
    sensitivity = review.fit.summary(review.threshold).sensitivity[0]
    assert f"sensitivity is {sensitivity:.1%}" in review.answer()[0]
    assert review.methods().startswith(review.fit.methods())
    assert review.methods().count("metacurve") == 1
    assert set(review.fit.structured_notes) <= set(review.structured_notes)
    assert ("compare_test" in review.results) == (dataset_name == "two_tests_like")


def test_selection_falls_back_if_the_preferred_model_does_not_converge(monkeypatch):
    fit_ordinal = ordinal.fit_ordinal

    def fit_without_convergence(data, **options):
        return replace(fit_ordinal(data, **options), converged=False)

    monkeypatch.setattr(ordinal, "fit_ordinal", fit_without_convergence)
    review = accuracy.review(datasets.cage_like())
    assert review.fit.model == "distributional"
    assert "did not converge" in review.reason
    [note] = [note for note in review.comparison.structured_notes if note.code == NOT_CONVERGED]
    assert note.sources == ("ordinal",)


def test_separate_covariances_apply_only_to_the_bivariate_model():
    data = datasets.two_tests_like()
    separate_fit = accuracy.fit_bivariate(data, covariates="test", covariance="separate")
    assert accuracy.review(data, covariance="separate").fit.loglik == separate_fit.loglik
    with pytest.raises(DataError, match="is for the bivariate model"):
        accuracy.review(datasets.cage_like(), covariates="setting", covariance="separate")
