"""The multivariate normal model of Riley and colleagues, fitted in two stages."""

from metacurve.accuracy.two_stage.batch import fit_batch
from metacurve.accuracy.two_stage.fit import TwoStageFit, fit_two_stage

__all__ = ["TwoStageFit", "fit_batch", "fit_two_stage"]
