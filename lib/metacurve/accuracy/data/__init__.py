"""The validated accuracy dataset, and its tabulation into arrays."""

from metacurve.accuracy.data.dataset import AccuracyData

__all__ = ["AccuracyData"]
