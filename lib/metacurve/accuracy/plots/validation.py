"""Validate the object that a plot function receives, and resolve it to counts."""

from collections.abc import Sequence

from metacurve.accuracy.data import AccuracyData
from metacurve.accuracy.data.counts import Counts
from metacurve.accuracy.fit import AccuracyFit
from metacurve.accuracy.summaries.observed import get_default_covariates
from metacurve.errors import DataError


def require_type(value: object, expected_type: type, description: str) -> None:
    """Raise ``DataError`` unless ``value`` is an instance of ``expected_type``.

    ``description`` names the expected input in the error message.
    """
    if not isinstance(value, expected_type):
        raise DataError(f"This plot takes {description}, not {type(value).__name__}.")


def resolve_counts(
    source: AccuracyData | AccuracyFit, covariates: str | Sequence[str] | None
) -> Counts:
    """Return the counts of ``source``, stratified by ``covariates``.

    If ``covariates`` is ``None``, a fit uses its own, and data with several tests use ``test``.
    """
    if isinstance(source, AccuracyFit):
        return source.fitted_counts() if covariates is None else source.data.counts(covariates)
    require_type(source, AccuracyData, "data from accuracy.read, or a fit")
    return source.counts(get_default_covariates(source) if covariates is None else covariates)
