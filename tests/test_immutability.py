import contextlib
import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest

from metacurve import accuracy, datasets, harms

HARMS_OPTIONS = {"incidence": {"treatment": "bevacizumab"}}


@pytest.fixture(params=[*accuracy.MODELS, *harms.MODELS])
def fit(request):
    if request.param in accuracy.MODELS:
        return accuracy.MODELS[request.param].load_function()(datasets.cage_like())
    options = HARMS_OPTIONS.get(request.param, {})
    return harms.MODELS[request.param].load_function()(datasets.bevacizumab_like(), **options)


def overwrite_value(value):
    """Overwrite the floats of an array or frame ``value`` in place, or clear a dict or list.

    Read-only arrays and values of other types are left unchanged.
    """
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        with contextlib.suppress(ValueError):
            value[...] = 0.123
    elif isinstance(value, pd.DataFrame):
        value[value.select_dtypes(float).columns] = 0.123
    elif isinstance(value, dict | list):
        value.clear()


def test_modifying_attributes_or_tables_does_not_change_a_fit(fit):
    expected = repr(fit), fit.methods()
    results = (
        [fit, fit.estimates(), fit.pooled()] if isinstance(fit, accuracy.AccuracyFit) else [fit]
    )
    for result in results:
        for attribute_name in dir(result):
            if not attribute_name.startswith("_"):
                overwrite_value(getattr(result, attribute_name))
    overwrite_value(fit.summary())
    assert (repr(fit), fit.methods()) == expected
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.structured_notes = ()


def test_fit_survives_pickling(fit):
    assert repr(pickle.loads(pickle.dumps(fit))) == repr(fit)


def test_options_are_an_immutable_copy_of_the_arguments():
    covariates = ["setting"]
    fit = accuracy.fit_bivariate(datasets.cage_like(thresholds=2), covariates=covariates)
    covariates.clear()
    with pytest.raises(TypeError):
        fit.options["interval"] = "wald"
    pd.testing.assert_frame_equal(fit.refit().summary(), fit.summary())
    assert "setting" in fit.summary()
