"""The result of fitting one accuracy model to a batch of data sets."""

from dataclasses import dataclass
from functools import cached_property

from metacurve.numerics.arrays import Bools, Floats
from metacurve.numerics.inference import compute_logit_limits


@dataclass(frozen=True, kw_only=True)
class BatchResult:
    """Pooled accuracy for B data sets at K thresholds, returned by each model's ``fit_batch``.

    The outcome axis, of length 2, has sensitivity at index 0 and specificity at index 1.

    Attributes
    ----------
    logits, se : ndarray, shape (B, K, 2)
        The pooled logits and their standard errors. NaN where there is no estimate.
    df : ndarray, broadcastable to (B, K, 2)
        The degrees of freedom of the t quantile.
    exact_limits : ndarray, shape (B, K, 2, 2), optional
        Limits that replace the t interval where they are not NaN.
    loglik, converged : ndarray, shape (B,)
        The maximized log-likelihood of each fit, and whether its optimizer converged.
    """

    logits: Floats
    se: Floats
    df: Floats
    exact_limits: Floats | None = None
    loglik: Floats
    converged: Bools

    @property
    def low(self) -> Floats:
        """The lower 95% confidence limits as proportions, shape (B, K, 2)."""
        return self._limits[..., 0]

    @property
    def high(self) -> Floats:
        """The upper 95% confidence limits as proportions, shape (B, K, 2)."""
        return self._limits[..., 1]

    @cached_property
    def _limits(self) -> Floats:
        return compute_logit_limits(self.logits, self.se, self.df, self.exact_limits)
