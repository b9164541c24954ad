"""The option types of the adverse-event functions, and the registry of models.

The command line imports this module for its flags, so it must not import NumPy.
"""

from typing import Literal

from metacurve.registry import ModelEntry, register_models

type DistributionName = Literal["exponential", "weibull", "lognormal"]
type CensoringMethod = Literal["interpolated", "constant_rate"]
type CopulaName = Literal["independence", "clayton", "gumbel", "frank"]
type Estimand = Literal["cumulative_incidence", "net_risk"]
type Penalty = Literal["jeffreys"]
type ProfileInterval = Literal["adjusted", "unadjusted"]
type PoolingMethod = Literal["mantel_haenszel", "peto", "poisson"]
type PoolingMeasure = Literal["risk_ratio", "odds_ratio", "risk_difference", "rate_ratio"]
type TrialSelection = Literal["all", "with_follow_up"]


class HarmsModel(ModelEntry):
    """A model of adverse events."""

    subject = "harms"


MODELS = register_models(
    HarmsModel("incidence"),
    HarmsModel("hazard-ratio"),
    HarmsModel("pooling", exports=("pool", "PooledEffect")),
)
