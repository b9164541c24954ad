"""Read and validate the arms, curves and at-risk tables of an adverse-event review."""

lazy from metacurve.harms.data.reading.reader import read

__all__ = ["read"]
