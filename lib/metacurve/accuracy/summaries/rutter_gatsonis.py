"""The summary ROC curve that a bivariate normal distribution of the two logits implies."""

import numpy as np

from metacurve.accuracy.pooled import RocLine
from metacurve.numerics.arrays import Floats


def compute_rutter_gatsonis_line(parameters: Floats, covariance: Floats) -> RocLine:
    """Compute the Rutter–Gatsonis curve of each level, with its delta-method covariance.

    Parameters
    ----------
    parameters : ndarray, shape (L, 4)
        Logit sensitivity, logit specificity and their two between-study SDs.
    covariance : ndarray, shape (L, 4, 4)
        The sampling covariance of ``parameters``.

    Returns
    -------
    RocLine
        Its coefficients are NaN at a level where an SD is zero.
    """
    logit_sensitivity, logit_specificity = parameters[:, :2].T
    between_study_sds = np.where(parameters[:, 2:] > 0, parameters[:, 2:], np.nan)
    slope = between_study_sds[:, 0] / between_study_sds[:, 1]
    jacobian = np.zeros((len(parameters), 2, 4))
    jacobian[:, 1, 2:] = slope[:, None] / between_study_sds * [1, -1]
    jacobian[:, 0] = logit_specificity[:, None] * jacobian[:, 1]
    jacobian[:, 0, 0], jacobian[:, 0, 1] = 1, slope
    coefficients = np.column_stack([logit_sensitivity + slope * logit_specificity, slope])
    return RocLine("the Rutter–Gatsonis curve", coefficients, jacobian @ covariance @ jacobian.mT)
