"""Each arm's follow-up distribution, estimated from published curves and numbers at risk."""

from metacurve.harms.follow_up.distribution import FollowUp

__all__ = ["FollowUp"]
