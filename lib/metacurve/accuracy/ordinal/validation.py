"""Reject data for which the ordinal model has no estimate, and name a model that has one."""

import numpy as np

from metacurve.accuracy.data.counts import DISEASED, NON_DISEASED
from metacurve.accuracy.ordinal.scores import MAX_THRESHOLDS, ScoreCounts
from metacurve.errors import DataError
from metacurve.numerics.arrays import Floats


def require_supported_dimensions(totals: Floats) -> None:
    """Raise ``DataError`` if the dimensions of ``totals`` are unsupported.

    The model requires at most ``MAX_THRESHOLDS`` thresholds, a study that reports two or more of
    them, and two or more studies.
    """
    is_reported, threshold_count = totals > 0, totals.shape[-1]
    if threshold_count > MAX_THRESHOLDS:
        raise DataError(
            f"The ordinal model takes up to {MAX_THRESHOLDS} thresholds, and these data have "
            f"{threshold_count}. Use fit_distributional, or choose fewer with "
            "read(..., thresholds=...).",
            options=("thresholds",),
            models=("distributional",),
        )
    if not (is_reported.sum(axis=-1) > 1).any():
        raise DataError(
            "The ordinal model needs studies that report two or more thresholds, and none does. "
            "Use fit_bivariate.",
            models=("bivariate",),
        )
    if is_reported.any(axis=(1, 2, 3)).sum() < 2:
        raise DataError(
            "The ordinal model needs two or more studies, to estimate the between-study "
            "heterogeneity. Use fit_bivariate, which gives exact intervals for one study.",
            models=("bivariate",),
        )


def require_overlap(score_counts: ScoreCounts) -> None:
    """Raise ``DataError`` if separation in ``score_counts`` leaves the ROC line inestimable."""
    interior_counts = score_counts.counts_above * (
        score_counts.next_reported_indices < score_counts.threshold_count
    )
    for disease_group, group_label in ((DISEASED, "diseased"), (NON_DISEASED, "non-diseased")):
        if not interior_counts[:, :, disease_group].any():
            raise DataError(
                f"No {group_label} patient has a score between two informative thresholds of a "
                "study, so the ordinal model cannot estimate the shape of the ROC curve. Use "
                "fit_bivariate.",
                models=("bivariate",),
            )
    negatives = score_counts.group_sizes * score_counts.is_reported - score_counts.positives
    has_false_positives = score_counts.positives[:, :, NON_DISEASED].any(axis=(0, 1))
    last_false_positive_index = np.flatnonzero(has_false_positives)[-1]
    if not negatives[:, :, DISEASED, : last_false_positive_index + 1].any():
        raise DataError(
            "At every threshold the sensitivity or the specificity is 100% in every study, so the "
            "ordinal model has no finite estimate. Use fit_bivariate, which gives exact limits.",
            models=("bivariate",),
        )
