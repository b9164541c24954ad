import numpy as np
import pytest

from metacurve import DataError, accuracy
from metacurve.accuracy.distributional import fit_batch
from tests.accuracy.distributional.examples import DEFAULT_MODEL

THRESHOLDS = np.array(DEFAULT_MODEL.thresholds)


@pytest.fixture
def counts():
    """The positives and the totals of three data sets, in which every threshold is reported."""
    rng = np.random.default_rng(0)
    data_sets = [DEFAULT_MODEL.draw_counts(rng, 12, max_threshold_count=12) for _ in range(3)]
    positives, totals = np.stack(data_sets, axis=1)
    assert totals.any(axis=(1, 2, 3)).all()
    return positives, totals


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"family": "normal", "interval": "wald"},
        {"family": "extreme_value"},
        {"transform": "identity"},
    ],
)
def test_batch_matches_single_fits(counts, options):
    batch_result = fit_batch(*counts, THRESHOLDS, **options)
    for index, data_set in enumerate(zip(*counts, strict=True)):
        fit = accuracy.fit_distributional(accuracy.from_arrays(*data_set, THRESHOLDS), **options)
        pooled = fit.pooled()
        assert batch_result.converged[index] == fit.converged
        assert batch_result.loglik[index] == fit.loglik
        np.testing.assert_array_equal(batch_result.logits[index], pooled.logits[0])
        np.testing.assert_array_equal(batch_result.se[index], pooled.se[0])
        np.testing.assert_array_equal(batch_result.df[index], pooled.df[0])
        np.testing.assert_array_equal(batch_result.low[index], pooled.limits[0, ..., 0])
        np.testing.assert_array_equal(batch_result.high[index], pooled.limits[0, ..., 1])


@pytest.mark.parametrize(
    "unreported_selection",
    [np.s_[1, ..., 1:], np.s_[1, 1:], np.s_[1]],
    ids=["one threshold", "one study", "empty"],
)
def test_rejected_data_set_is_nan_and_does_not_affect_others(counts, unreported_selection):
    positives, totals = counts
    expected = fit_batch(positives[::2], totals[::2], THRESHOLDS)
    positives[unreported_selection] = totals[unreported_selection] = 0
    batch_result = fit_batch(positives, totals, THRESHOLDS)
    assert batch_result.converged.tolist() == [True, False, True]
    for field_name in "logits", "se", "low", "high", "loglik":
        assert np.isnan(getattr(batch_result, field_name)[1]).all()
        np.testing.assert_array_equal(
            getattr(batch_result, field_name)[::2], getattr(expected, field_name)
        )


def test_unreported_thresholds_are_interpolated_but_not_extrapolated(counts):
    positives, totals = counts
    positives[..., [0, 5, -1]] = totals[..., [0, 5, -1]] = 0
    batch_result = fit_batch(positives[:1], totals[:1], THRESHOLDS)
    fit = accuracy.fit_distributional(accuracy.from_arrays(positives[0], totals[0], THRESHOLDS))
    assert batch_result.converged.all()
    assert np.isnan(batch_result.logits[0, [0, -1]]).all()
    assert np.isnan(batch_result.low[0, [0, -1]]).all()
    np.testing.assert_array_equal(
        batch_result.logits[0, 1:-1], fit.pooled(THRESHOLDS[1:-1]).logits[0]
    )


@pytest.mark.parametrize("thresholds", [THRESHOLDS[1:], THRESHOLDS[::-1], ["ten"]])
def test_invalid_thresholds_raise_data_error(counts, thresholds):
    with pytest.raises(DataError, match="thresholds"):
        fit_batch(*counts, thresholds)


def test_invalid_counts_raise_data_error(counts):
    positives, totals = counts
    with pytest.raises(DataError):
        fit_batch(totals + 1, positives, THRESHOLDS)


def test_invalid_family_raises_data_error(counts):
    with pytest.raises(DataError) as error:
        fit_batch(*counts, THRESHOLDS, family="gamma")
    assert error.value.faults[0].options == ("family",)
