"""Read accuracy data in any of its three layouts."""

from metacurve.accuracy.data.reading.pipeline import read

__all__ = ["read"]
