"""Refit the least reliable leave-one-out approximations, until the rest are accurate."""

from collections.abc import Callable

import numpy as np

from metacurve.numerics.arrays import Floats, Ints


def refit_until_accurate(
    values: Floats,
    refit: Callable[[Ints], Floats],
    priorities: Floats,
    tolerances: Floats,
    first_round_size: int,
) -> None:
    """Refit in rounds of doubling size, until every approximation of one round was accurate.

    Parameters
    ----------
    values : ndarray, shape (studies, ...)
        The approximate result without each study. Refitted rows are replaced in place.
    refit : callable
        Computes the exact rows of ``values`` for an array of study indices.
    priorities : ndarray, shape (studies,)
        A number that increases with the expected error. The largest are refitted first. A study
        with an infinite priority is always refitted, and its error is ignored.
    tolerances : ndarray, broadcastable to a row of ``values``
        The maximum absolute error of an accurate approximation.
    first_round_size : int
        The number of studies with a finite priority in the first round.
    """
    order = np.argsort(-priorities, stable=True)
    start, stop = 0, np.isinf(priorities).sum() + first_round_size
    while start < len(order):
        study_indices = order[start:stop]
        exact_values = refit(study_indices)
        is_accurate = np.isclose(values[study_indices], exact_values, 0, tolerances, equal_nan=True)
        values[study_indices] = exact_values
        if is_accurate[np.isfinite(priorities[study_indices])].all():
            return
        start, stop = stop, 2 * stop
