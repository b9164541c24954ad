"""The continuity correction, and the additional bias that it causes in a stratified study.

The correction is added in every stratum, so its bias towards 50% increases with the number of
strata. The bias is a known function of the sample size and the proportion, and can be subtracted.
"""

import numpy as np
from scipy import special

from metacurve.numerics.arrays import Floats

CONTINUITY_CORRECTION = 0.5
NODE_COUNT = 40


def compute_corrected_logit(positives: Floats, totals: Floats) -> Floats:
    """Compute logit(``positives / totals``), adding ``CONTINUITY_CORRECTION`` to both cells."""
    negatives = totals - positives
    return np.log((positives + CONTINUITY_CORRECTION) / (negatives + CONTINUITY_CORRECTION))


def compute_stratification_bias(
    positives: Floats, totals: Floats, pooled_proportions: Floats
) -> Floats:
    """Compute the bias of each stratum's corrected logit, minus that of its unstratified study.

    Parameters
    ----------
    positives, totals, pooled_proportions : ndarray, shape (B, studies, strata, 2, K)
        The number of positive results, the number tested and the pooled proportion positive. A
        stratum's true proportion is taken to be its pooled proportion, shifted on the logit scale
        by its study's deviation from the pooled proportions.
    """
    study_totals = totals.sum(axis=2, keepdims=True)
    observed_logits, expected_logits = (
        compute_corrected_logit(counts.sum(axis=2, keepdims=True), study_totals)
        for counts in (positives, totals * pooled_proportions)
    )
    probability = special.expit(
        special.logit(pooled_proportions) + observed_logits - expected_logits
    )
    stratified_logit = compute_expected_logit(totals, probability)
    return stratified_logit - compute_expected_logit(study_totals, probability)


def compute_expected_logit(totals: Floats, probability: Floats) -> Floats:
    """Compute the expected corrected logit of a Binomial(``totals``, ``probability``) count.

    ``totals`` may be fractional. log(a / b) is the integral of exp(−b t) − exp(−a t) over log t,
    and the binomial mean of each exponential has a closed form. The integral is evaluated by the
    trapezoidal rule.
    """
    log_nodes, spacing = np.linspace(np.log(1e-6 / (totals + 1)), 4.0, NODE_COUNT, retstep=True)
    integral = np.zeros(probability.shape)
    for t in np.exp(log_nodes):
        decay = -np.expm1(-t)
        negative_term, positive_term = (
            (1 - cell_probability * decay) ** totals
            for cell_probability in (1 - probability, probability)
        )
        integral += np.exp(-CONTINUITY_CORRECTION * t) * (negative_term - positive_term)
    return integral * spacing
