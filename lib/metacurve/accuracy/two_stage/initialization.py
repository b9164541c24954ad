"""Starting values for Newton's method, from iterations with the average information.

Far from the maximum the Hessian is a poor guide, because the log-likelihood is not concave in an
SD. The average information is positive semidefinite, and much cheaper at many thresholds.
"""

import numpy as np

from metacurve.accuracy.two_stage.likelihood import Likelihood
from metacurve.numerics.arrays import Floats
from metacurve.numerics.progress import count_iterations

MIN_STUDY_COUNT = 10
"""The study count below which the start is kept: there may be several local maxima."""
MIN_THRESHOLD_COUNT = 5
"""The threshold count below which the start is kept, because Newton's method alone is as fast."""
MAX_ITERATIONS = 12
FINAL_INCREASE = 0.1
"""The predicted increase in log-likelihood below which a step is the last."""
PRECISION_RATIO_RANGE = (0.25, 25.0)
"""The bounds of the factor by which one step multiplies the inverse square of a scale parameter."""
MAX_STEP = 0.3
"""The maximum change in any other parameter."""
RIDGE = 1e-3
"""The curvature that is added to the average information, which may be singular."""


def refine_start(likelihood: Likelihood, initial_x: Floats) -> Floats:
    """Move each row of ``initial_x`` (B, Q) towards the maximum of its ``likelihood``.

    A scale parameter, which is one whose default start is positive, takes its step in its inverse
    square. For the SD of a normal sample that reaches the maximum from any start. A data set stops
    at its previous point if a step decreases its log-likelihood.
    """
    _, study_count, logit_count = likelihood.studies.is_reported.shape
    # With more parameters than studies, the average information is too noisy to save iterations.
    min_study_count = max(MIN_STUDY_COUNT, initial_x.shape[1])
    if study_count < min_study_count or logit_count < 2 * MIN_THRESHOLD_COUNT:
        return initial_x
    structure = likelihood.structure
    ridge = RIDGE * np.eye(initial_x.shape[1])
    x, previous_x = initial_x.copy(), initial_x.copy()
    batch_indices, previous_loglik = np.arange(len(x)), np.full(len(x), -np.inf)
    for _ in count_iterations(MAX_ITERATIONS, "Two-stage start"):
        current_x = x[batch_indices]
        loglik, gradient, hessian = likelihood(current_x, batch_indices, is_exact=False)
        step = np.linalg.solve(ridge - hessian, gradient[..., None])[..., 0]
        is_scale = (structure.initial_x > 0) & (current_x != 0)
        precision_ratios = 1 - 2 * step / np.where(is_scale, current_x, 1)
        next_x = np.where(
            is_scale,
            current_x / np.sqrt(precision_ratios.clip(*PRECISION_RATIO_RANGE)),
            current_x + step.clip(-MAX_STEP, MAX_STEP),
        )
        has_increased = loglik > previous_loglik[batch_indices]
        x[batch_indices] = np.where(
            has_increased[:, None], np.minimum(next_x, structure.bound), previous_x[batch_indices]
        )
        previous_x[batch_indices], previous_loglik[batch_indices] = current_x, loglik
        is_continuing = has_increased & (np.vecdot(gradient, step) / 2 > FINAL_INCREASE)
        if not (batch_indices := batch_indices[is_continuing]).size:
            break
    return x
