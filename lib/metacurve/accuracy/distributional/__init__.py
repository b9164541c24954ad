"""The distributional model, for studies that report different thresholds of a score."""

from metacurve.accuracy.distributional.batch import fit_batch
from metacurve.accuracy.distributional.fit import DistributionalFit, fit_distributional
from metacurve.accuracy.distributional.options import select_default_options

__all__ = ["DistributionalFit", "fit_batch", "fit_distributional", "select_default_options"]
