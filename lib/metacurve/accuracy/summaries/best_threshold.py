"""The threshold that maximises Youden's index, and the uncertainty of that selection."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from metacurve.accuracy.fit_interface import FitInterface
from metacurve.accuracy.pooled import Pooled, build_accuracy_columns, build_interval_columns
from metacurve.accuracy.summaries.delta_method import add_terms, build_term, multiply_term
from metacurve.accuracy.summaries.draws import draw_joint_proportions
from metacurve.accuracy.summaries.notes import collect_summary_notes, create_located_note
from metacurve.errors import DataError
from metacurve.formatting import format_list
from metacurve.notes import Note, Severity
from metacurve.numerics.arrays import Bools, Floats, Ints
from metacurve.numerics.inference import TAIL_PROBABILITY
from metacurve.results import TableResult
from metacurve.validation import parse_numbers

TIE_TOLERANCE = 1e-7


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class BestThreshold(TableResult):
    """The best threshold at each covariate level, and Youden's index at every candidate."""

    _candidates: pd.DataFrame

    def candidates(self) -> pd.DataFrame:
        """Tabulate Youden's index at every candidate threshold.

        Returns
        -------
        pandas.DataFrame
            ``share`` is the proportion of draws in which the threshold had the highest index.
        """
        return self._candidates.copy()


def find_best_threshold(
    fit: FitInterface, sensitivity_weight: float, replicates: int | None, seed: int
) -> BestThreshold:
    """Find the candidate threshold of ``fit`` that maximises the weighted Youden index.

    The index is 2 (w × sensitivity + (1 − w) × specificity) − 1, where w is ``sensitivity_weight``.
    The threshold's limits come from ``replicates`` joint draws, seeded by ``seed``.
    """
    outcome_weights = _parse_weights(sensitivity_weight)
    pooled = fit.estimates(fit.get_candidate_thresholds())
    youden, youden_limits = _compute_youden_index(pooled, outcome_weights)
    has_candidates = (~np.isnan(youden)).sum(axis=1) > 1
    if not has_candidates.any():
        raise DataError("A best threshold needs estimates at two or more thresholds.")
    level_indices = np.flatnonzero(has_candidates)
    threshold_indices = _find_first_maximum(youden[level_indices])
    best_indices = level_indices, threshold_indices

    draws, draw_description = draw_joint_proportions(fit, pooled, replicates, seed)
    selection_frequencies = np.array(
        [
            _compute_selection_frequencies(draws[:, level_index] @ outcome_weights)
            for level_index in range(len(youden))
        ]
    )
    threshold_limits = np.array(
        [
            _compute_threshold_limits(
                pooled.thresholds, selection_frequencies[level_index], best_index
            )
            for level_index, best_index in zip(*best_indices, strict=True)
        ]
    )

    is_weighted = outcome_weights[0] != 1
    column_name = "weighted_youden" if is_weighted else "youden"
    table = pooled.build_level_table(
        level_indices,
        build_interval_columns("threshold", pooled.thresholds[threshold_indices], threshold_limits)
        | {"studies": pooled.study_counts[best_indices]}
        | build_interval_columns(column_name, youden[best_indices], youden_limits[best_indices])
        | build_accuracy_columns(pooled.proportions[best_indices], pooled.limits[best_indices]),
    )
    candidate_table = pooled.build_table(
        build_interval_columns(column_name, youden, youden_limits)
        | {"share": selection_frequencies}
    )
    heading_suffix = (
        f", with a weight of {outcome_weights[0] / 2:g} on sensitivity" if is_weighted else ""
    )
    notes = _create_notes(pooled, best_indices, has_candidates, draw_description)
    return BestThreshold(
        heading=f"The best threshold by Youden's index{heading_suffix}",
        _table=table,
        _candidates=candidate_table,
        structured_notes=collect_summary_notes(fit, *notes),
    )


def _parse_weights(sensitivity_weight: float) -> Floats:
    """Return the weights 2 w and 2 (1 − w), where w is the validated ``sensitivity_weight``."""
    parsed_weights = parse_numbers("sensitivity_weight", sensitivity_weight)
    if parsed_weights.size > 1 or not 0 < parsed_weights[0] < 1:
        raise DataError(
            f"sensitivity_weight must lie between 0 and 1, not {sensitivity_weight!r}.",
            options=("sensitivity_weight",),
        )
    return 2 * np.array([parsed_weights[0], 1 - parsed_weights[0]])


def _compute_youden_index(pooled: Pooled, outcome_weights: Floats) -> tuple[Floats, Floats]:
    sensitivity_term, specificity_term = (
        multiply_term(build_term(pooled, outcome_index, "proportion"), weight)
        for outcome_index, weight in enumerate(outcome_weights)
    )
    weighted_sum, limits = add_terms(
        sensitivity_term, specificity_term, pooled.pair_covariance[..., 0, 1]
    )
    return weighted_sum - 1, np.clip(limits - 1, -1, 1)


def _find_first_maximum(scores: Floats) -> Ints:
    """Find each row's first index within ``TIE_TOLERANCE`` of the row maximum of ``scores``."""
    scores = np.nan_to_num(scores, nan=-np.inf)
    return (scores >= scores.max(axis=-1, keepdims=True) - TIE_TOLERANCE).argmax(axis=-1)


def _compute_selection_frequencies(scores: Floats) -> Floats:
    """Compute the proportion of draws in which each threshold has the highest score.

    ``scores`` has shape (draws, K), and the result has shape (K,). Rows that are all NaN are
    ignored.
    """
    best_indices = _find_first_maximum(scores[~np.isnan(scores).all(axis=1)])
    return np.bincount(best_indices, minlength=scores.shape[1]) / max(len(best_indices), 1)


def _compute_threshold_limits(
    thresholds: Floats, selection_frequencies: Floats, best_index: int
) -> tuple[float, float]:
    """Return the central 95% interval of ``thresholds``, weighted by ``selection_frequencies``.

    The interval is extended, if necessary, to include ``thresholds[best_index]``.
    """
    lower_tail_probability, upper_tail_probability = (
        np.cumsum(selection_frequencies),
        np.cumsum(selection_frequencies[::-1])[::-1],
    )
    is_inside = (lower_tail_probability > TAIL_PROBABILITY) & (
        upper_tail_probability > TAIL_PROBABILITY
    )
    is_inside[best_index] = True
    return float(thresholds[is_inside].min()), float(thresholds[is_inside].max())


def _create_notes(
    pooled: Pooled, best_indices: tuple[Ints, Ints], has_candidates: Bools, draw_description: str
) -> list[Note | None]:
    is_best = np.zeros(pooled.study_counts.shape, dtype=bool)
    is_best[best_indices] = True
    ranks = np.cumsum(pooled.is_estimated, axis=1)
    is_endpoint = (ranks == 1) | (ranks == ranks[:, -1:])
    has_few_studies = pooled.study_counts < pooled.study_counts.max(axis=1, keepdims=True) / 2
    notes = [
        Note(
            "best_threshold_method",
            Severity.INFO,
            "The limits of the best threshold contain 95% of the thresholds selected in "
            f"{draw_description}. Accuracy at a threshold that was selected from the same data "
            "tends to be overestimated.",
        ),
        create_located_note(
            pooled,
            is_best & is_endpoint,
            "best_threshold_at_endpoint",
            Severity.WARNING,
            "The best threshold{} is at an end of the range analysed, so a better one may lie "
            "beyond it.",
        ),
        create_located_note(
            pooled,
            is_best & has_few_studies,
            "best_threshold_few_studies",
            Severity.WARNING,
            "The best threshold{} is reported by fewer than half of the studies. Its index may be "
            "the highest only because of which studies report it.",
        ),
    ]
    if omitted_labels := [
        pooled.labels[level_index] for level_index in np.flatnonzero(~has_candidates)
    ]:
        text = f"There is no choice of threshold for {format_list(omitted_labels)}."
        notes.append(Note("no_best_threshold", Severity.INFO, text))
    return notes
