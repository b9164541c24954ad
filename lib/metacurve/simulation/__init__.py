"""Simulation studies: seeded replicates, workers, checkpoints and performance measures."""

lazy from metacurve.simulation.measures import aic_choice, performance
lazy from metacurve.simulation.runner import run
lazy from metacurve.simulation.study import Study

__all__ = ["Study", "aic_choice", "performance", "run"]
