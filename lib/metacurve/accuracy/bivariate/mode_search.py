"""The damped Newton search for the posterior mode of each study's random effects."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from metacurve.numerics.arrays import Floats, Ints

MAX_MODE_ITERATIONS = 60


class NewtonStep[Curvature](NamedTuple):
    """The (2, E) Newton ``step``, its (U,) ``squared_decrement``, and the ``curvature`` used."""

    step: Floats
    squared_decrement: Floats
    curvature: Curvature


def search_mode[Curvature](
    effects: Floats,
    compute_step: Callable[[Floats], NewtonStep[Curvature]],
    compute_max_logit_change: Callable[[Floats], Floats],
    *,
    tolerance: float,
    study_indices: Ints | slice = slice(None),
) -> tuple[Floats, Curvature]:
    """Iterate from ``effects`` to the posterior mode, and return it with the last curvature.

    Parameters
    ----------
    effects : ndarray, shape (2, E)
        The initial standardized random effects of U studies.
    compute_step : callable
        A function from effects to the Newton step there.
    compute_max_logit_change : callable
        A function from a step to the largest absolute change in each study's logits, shape (U,).
    tolerance : float
        The squared Newton decrement at which a study has converged. The search also stops after
        ``MAX_MODE_ITERATIONS`` iterations.
    study_indices : ndarray of int, shape (E,), optional
        The study of each column of ``effects``. By default, there is one column per study.
    """
    for _ in range(MAX_MODE_ITERATIONS):
        step, squared_decrement, curvature = compute_step(effects)
        is_active = squared_decrement > tolerance
        if not np.count_nonzero(is_active):
            break
        # A logit step d scales the curvature by at most exp(d), so damping prevents overshoot.
        logit_change = compute_max_logit_change(step) + 1e-30
        effects = (
            effects + step * (is_active * np.log1p(logit_change) / logit_change)[study_indices]
        )
    return effects + step * ~is_active[study_indices], curvature
