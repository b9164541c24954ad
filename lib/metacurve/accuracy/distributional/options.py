"""The option types of the distributional model, and the defaults that depend on the data."""

from typing import Any, Literal

from metacurve.accuracy.data import AccuracyData

type FamilyName = Literal["logistic", "normal", "extreme_value"]
type Transform = Literal["log", "identity"]


def select_default_options(data: AccuracyData) -> dict[str, Any]:
    """Select the options with which ``compare_models`` fits the model to ``data``.

    Parameters
    ----------
    data : AccuracyData
        The data set to fit.

    Returns
    -------
    dict
        ``{"transform": "identity"}`` if a threshold is zero or negative, where the default log
        transform is undefined. Otherwise empty.
    """
    has_nonpositive_threshold = any(threshold <= 0 for threshold in data.thresholds)
    return {"transform": "identity"} if has_nonpositive_threshold else {}
