"""The simulation studies of the incidence models and of the censoring rate estimator."""

from metacurve.harms.study.design import ReviewDesign, Scenario
from metacurve.harms.study.experiments import censoring_study, simulation_study

__all__ = ["ReviewDesign", "Scenario", "censoring_study", "simulation_study"]
