"""The validated adverse-event dataset and the function that reads it."""

lazy from metacurve.harms.data.dataset import HarmsData

__all__ = ["HarmsData"]
