import numpy as np
import pytest

from metacurve import accuracy, datasets
from metacurve.accuracy.bivariate.batch import estimate_batch
from metacurve.accuracy.bivariate.model import ModelSpecification


@pytest.fixture(scope="module")
def fit():
    return accuracy.fit_bivariate(datasets.cage_like())


def test_leave_one_out_matches_refit(fit):
    leave_one_out_table, data = fit.leave_one_out().summary(), fit.data
    refit_summary = accuracy.fit_bivariate(data.subset(studies=data.studies[1:])).summary()
    excluded_rows = leave_one_out_table[leave_one_out_table.study == data.studies[0]]
    assert excluded_rows.sensitivity.tolist() == pytest.approx(
        refit_summary.sensitivity.tolist(), abs=1e-9
    )


def test_bootstrap_is_label_invariant_and_matches_standard_errors(fit):
    counts = fit.fitted_counts()
    reversed_data = accuracy.from_arrays(
        counts.positives[::-1], counts.totals[::-1], counts.thresholds
    )
    bootstrap_logits = fit.bootstrap_logits(150, seed=1)
    assert accuracy.fit_bivariate(reversed_data).bootstrap_logits(150, seed=1) == pytest.approx(
        bootstrap_logits
    )
    assert bootstrap_logits.std(axis=0)[0, :2] == pytest.approx(fit.pooled().se[0, :2], rel=0.3)


def test_multiplicities_match_repeated_studies(fit):
    counts = fit.fitted_counts()
    multiplicities = np.array([3, 0, 1, 2, 0, 0, 1, 1, 2, 0])
    repeated_counts = (
        array.repeat(multiplicities, axis=0) for array in (counts.positives, counts.totals)
    )
    expected_fit = accuracy.fit_bivariate(accuracy.from_arrays(*repeated_counts, counts.thresholds))
    model = ModelSpecification.from_shape(
        len(multiplicities), 1, integration="quadrature", interval_method="t"
    )
    weighted_estimates = estimate_batch(
        model,
        counts.positives[None],
        counts.totals[None],
        ["logits"],
        multiplicities=1.0 * multiplicities[None],
    )
    assert weighted_estimates["logits"][0].swapaxes(0, 1) == pytest.approx(
        expected_fit.pooled().logits, abs=2e-3
    )
