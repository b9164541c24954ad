"""Meta-analysis when the answer is a curve."""

from metacurve.errors import DataError
lazy import metacurve.accuracy as accuracy
lazy import metacurve.datasets as datasets
lazy import metacurve.harms as harms
lazy import metacurve.plotting as plotting
lazy import metacurve.simulation as simulation

__all__ = ["DataError", "accuracy", "datasets", "harms", "plotting", "simulation"]
