import numpy as np
import pytest

from benchmarks.validation import bivariate_convergence
from metacurve import accuracy, datasets
from metacurve.accuracy.bivariate import batch, fit_batch


@pytest.mark.parametrize("integration", ["quadrature", "laplace"])
def test_sparse_datasets_converge_to_global_maximum(integration):
    metrics = bivariate_convergence.measure_convergence(80, integration=integration, start_count=2)
    assert metrics["zero_cell_rate"] > 0.5
    assert metrics["convergence_rate"] == metrics["valid_interval_rate"] == 1
    assert metrics["max_permutation_difference"] < 1e-6
    assert metrics["max_optimality_gap"] < 0.005


@pytest.mark.parametrize("integration", ["quadrature", "laplace"])
def test_results_are_independent_of_chunk_size(integration, monkeypatch):
    count_arrays = bivariate_convergence.simulate_datasets(25, seed=8)
    single_chunk_result = fit_batch(*count_arrays, integration=integration)
    monkeypatch.setattr(batch, "MEMORY_CHUNK_SIZE", 1)
    multi_chunk_result = fit_batch(*count_arrays, integration=integration)
    for field_name in ("logits", "se", "between", "loglik"):
        np.testing.assert_array_equal(
            getattr(single_chunk_result, field_name), getattr(multi_chunk_result, field_name)
        )


def test_batch_matches_public_fit():
    fit = accuracy.fit_bivariate(datasets.cage_like())
    counts = fit.fitted_counts()
    batch_result = fit_batch(counts.positives[None], counts.totals[None])
    assert batch_result.low[0, :, 1] == pytest.approx(fit.summary().specificity_low.to_numpy())
    assert batch_result.loglik[0] == pytest.approx(fit.loglik)
