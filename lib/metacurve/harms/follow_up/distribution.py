"""The distribution of the time for which one arm's patients were observed for adverse events."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from metacurve.errors import DataError
from metacurve.harms.follow_up.censoring import Censoring, ExponentialCensoring
from metacurve.numerics.arrays import Floats, set_read_only

NO_CENSORING = ExponentialCensoring(0.0)


@dataclass(frozen=True, eq=False, repr=False)
class FollowUp:
    """The distribution V(t) of follow-up time, where 1 − V(t) = S(t − e)·G(t).

    S is a step curve, e is the extra follow-up and G is the survival function of censoring. Create
    one with :meth:`from_curve` or :meth:`fixed`.

    Attributes
    ----------
    times : ndarray, shape (steps,)
        The increasing times at which S(t − e) decreases. The last is the end of observation.
    levels : ndarray, shape (steps,)
        The value of S(t − e) just after each time. The last is 0.
    """

    times: Floats
    levels: Floats
    censoring: Censoring = NO_CENSORING

    def __post_init__(self) -> None:
        for field_name in ("times", "levels"):
            values = np.array(getattr(self, field_name), dtype=float)
            object.__setattr__(self, field_name, set_read_only(values))

    @classmethod
    def fixed(cls, duration: float) -> Self:
        """Create the follow-up of an arm whose patients are all followed for the same time.

        Parameters
        ----------
        duration : float
            The follow-up time.

        Returns
        -------
        FollowUp

        Raises
        ------
        DataError
            If ``duration`` is not positive and finite.
        """
        if not 0 < duration < np.inf:
            raise DataError(f"duration must be above 0, not {duration!r}.")
        return cls(np.array([duration]), np.zeros(1))

    @classmethod
    def from_curve(
        cls,
        times: ArrayLike,
        survival: ArrayLike,
        censoring: Censoring = NO_CENSORING,
        *,
        extra: float = 0.0,
        end: float = 0.0,
    ) -> Self:
        """Create follow-up that ends at the efficacy event time plus ``extra``, or at censoring.

        Parameters
        ----------
        times, survival : array_like, shape (points,)
            The Kaplan–Meier curve. ``times`` must not decrease and ``survival`` must not increase.
        censoring : Censoring, optional
            The censoring distribution, such as another arm's ``follow_up.censoring``. The default
            is no censoring before the end of observation.
        extra : float
            The time for which adverse events are recorded after the efficacy event.
        end : float
            The end of observation, used if it is after the curve's last point. It is not shifted
            by ``extra``. If the curve reaches 0, observation ends at that time plus ``extra``.

        Returns
        -------
        FollowUp

        Raises
        ------
        DataError
            If the points are not a survival curve, or ``extra`` is negative.
        """
        times, survival = np.asarray(times, dtype=float), np.asarray(survival, dtype=float)
        if not (extra >= 0 and _is_survival_curve(times, survival)):
            raise DataError(
                "times must increase from 0 or more, survival must have the same length and "
                "decrease from 1 or less, and extra must be 0 or more. harms.read_curve repairs "
                "digitised points."
            )
        shifted_times = times + extra
        end = max(end, times[-1]) if survival[-1] > 0 else shifted_times[np.argmin(survival)]
        is_last_tie = np.append(shifted_times[1:] > shifted_times[:-1], True)
        is_retained = is_last_tie & (shifted_times < end)
        shifted_times, survival = shifted_times[is_retained], survival[is_retained]
        is_step = survival < np.append(1.0, survival[:-1])
        return cls(
            np.append(shifted_times[is_step], end), np.append(survival[is_step], 0.0), censoring
        )

    @property
    def end(self) -> float:
        """The end of observation, which is the maximum follow-up time."""
        return float(self.times[-1])

    @property
    def is_fixed(self) -> bool:
        """Whether every patient is followed for the same time."""
        return self.times.size == 1 and bool(self.censoring.compute_survival(self.end) == 1)

    def at_risk(self, time: ArrayLike) -> Floats:
        """Compute 1 − V(t), the proportion of patients who are followed for longer than ``time``.

        Parameters
        ----------
        time : array_like
            One or more times.

        Returns
        -------
        ndarray
            The proportions, in the shape of ``time``.
        """
        step_index = np.searchsorted(self.times, np.asarray(time, dtype=float), side="right")
        return np.append(1.0, self.levels)[step_index] * self.censoring.compute_survival(time)

    def mean(self, until: float = np.inf) -> float:
        """Compute the mean follow-up time, as the integral of :meth:`at_risk`.

        Parameters
        ----------
        until : float, optional
            The upper limit of integration, for a restricted mean.

        Returns
        -------
        float
        """
        step_sizes = -np.diff(self.levels, prepend=1.0)
        return float(step_sizes @ self.censoring.integrate_survival(np.minimum(self.times, until)))

    def __repr__(self) -> str:
        return f"FollowUp(mean={self.mean():.3g}, end={self.end:.3g})"


def _is_survival_curve(times: Floats, survival: Floats) -> bool:
    if times.ndim != 1 or times.shape != survival.shape or not times.size:
        return False
    is_monotone = (times[1:] >= times[:-1]).all() and (survival[1:] <= survival[:-1]).all()
    is_in_range = times[0] >= 0 and times[-1] < np.inf and survival[0] <= 1 and survival[-1] >= 0
    return bool(is_monotone and is_in_range)
