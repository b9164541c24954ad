"""The default hazard-ratio fit, which averages over the hazard's shape and the between-trial SD."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from metacurve.harms.data.trial_graph import TrialGraph
from metacurve.harms.hazard_ratio.batch import SENSITIVITY_SHAPES, Batch, fit_batch
from metacurve.harms.hazard_ratio.design import Design
from metacurve.harms.hazard_ratio.estimation import Estimates, compute_null_projection, is_estimable
from metacurve.harms.hazard_ratio.heterogeneity import run_heterogeneity_test
from metacurve.harms.hazard_ratio.leave_one_out import find_essential_trials
from metacurve.harms.hazard_ratio.notes import (
    create_heterogeneity_note,
    create_inestimable_note,
    create_uninformative_trials_note,
    describe_design,
)
from metacurve.harms.hazard_ratio.result import HazardRatioFit, Refits
from metacurve.harms.hazard_ratio.validation import MAX_SHAPE, MIN_SHAPE
from metacurve.harms.posterior import notes
from metacurve.harms.posterior.arms import Arms
from metacurve.harms.posterior.leave_one_out import summarize_without_each_trial
from metacurve.harms.posterior.onset import create_onset_note, sample_shapes
from metacurve.harms.posterior.ratios import LOG_RATIO_PRIOR_SD, RatioPosterior, sample_ratios
from metacurve.harms.posterior.sampling import Draws
from metacurve.notes import Note, Severity, merge_notes
from metacurve.numerics.arrays import Bools, Floats


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PosteriorRatioFit(HazardRatioFit):
    """A fit whose estimates are posterior medians, with credible intervals.

    Its ``estimates`` are the common-effect maximum likelihood fits, for the diagnostics.
    """

    posterior: RatioPosterior
    time_unit: str

    def methods(self) -> str:
        return " ".join([*describe_design(self.design), *describe_ratio_model(self.posterior)])

    def tabulate_contrasts(self, contrasts: Floats) -> dict[str, Floats]:
        mask = np.where(self.estimates.is_estimable(contrasts)[0], 1, np.nan)
        estimate, low, high = self.posterior.compute_ratios(contrasts) * mask
        columns = super().tabulate_contrasts(contrasts)
        columns |= {
            "estimate": estimate,
            "low": low,
            "high": high,
            "low_any_shape": np.minimum(low, columns["low_any_shape"]),
            "high_any_shape": np.maximum(high, columns["high_any_shape"]),
        }
        if self.random_effects:
            limits = self.posterior.compute_ratios(contrasts, prediction=True)
            columns["prediction_low"] = np.minimum(limits[1], low)
            columns["prediction_high"] = np.maximum(limits[2], high)
        return columns

    def refit(self, batch: Batch, contrasts: Floats) -> Refits:
        ratios = np.full((3, 1, len(contrasts)), np.nan)
        p_values, converged = np.full((1, len(contrasts)), np.nan), np.zeros(1, bool)
        null_projection = compute_null_projection(batch.build_trials(np.zeros(1, int)), 1)[0]
        if (is_known := is_estimable(contrasts, null_projection)[0]).any():
            is_arm, arms = batch.treatment_ids[0] >= 0, self.posterior.arms
            is_retained = batch.patients[0][is_arm] > 0
            is_retained &= arms.trial_indices != batch.omitted_index[0]
            posterior = sample_ratios(
                arms.select(is_retained),
                batch.design[0][is_arm][is_retained],
                self.posterior.shapes,
                random_effects=self.random_effects,
            )
            ratios[:, 0, is_known] = posterior.compute_ratios(contrasts[is_known])
            p_values[0, is_known] = posterior.compute_p_values(contrasts[is_known])
            converged[0] = posterior.draws.converged
        return Refits(ratios, p_values, converged, np.zeros(1, bool))

    def _omit_each_trial(self) -> tuple[Floats, Bools, Bools]:
        posterior, contrasts = self.posterior, self.design.contrasts
        converged = np.ones(len(self.studies), bool)
        slopes = posterior.draws.source.coefficients[:, contrasts.shape[1] :]

        def summarize(draws: Draws, is_retained: Bools) -> Floats:
            # A refit makes the baseline terms orthogonal to the design of the retained arms.
            shifts = np.linalg.lstsq(
                posterior.design[is_retained], posterior.baseline_terms[is_retained]
            )[0]
            return draws.summarize((draws.coefficients + slopes @ shifts.T) @ contrasts.T)

        def refit(trial_index: int) -> Floats:
            batch = replace(self.design.requested_batch, omitted_index=np.array([trial_index]))
            refits = self.refit(batch, contrasts)
            converged[trial_index] = refits.converged[0]
            return np.log(refits.ratios[:, 0])

        is_essential = find_essential_trials(self.design.requested_batch, contrasts)
        log_ratios = summarize_without_each_trial(
            posterior.arms, posterior.draws, summarize, refit, is_essential
        )
        return np.exp(log_ratios).swapaxes(0, 1), converged, np.zeros_like(converged)

    def _format_header_lines(self) -> list[str]:
        return [notes.format_header_line(converged=self.converged)]

    def _compute_parameters(self) -> Floats:
        draws = self.posterior.draws
        values = np.column_stack([draws.coefficients, *[draws.sds] * self.random_effects])
        return np.array([draws.summarize(values)[0], draws.compute_sd(values)])

    def _get_weighting_estimates(self) -> Estimates:
        draws = self.posterior.draws
        return replace(self.estimates, sigma=draws.summarize(draws.sds[:, None])[:1])


def fit_posterior(
    design: Design, outcome: str | None, time_unit: str, random_effects: bool | None
) -> PosteriorRatioFit:
    """Fit the default model to ``design``, which has the counts of ``outcome``.

    ``random_effects`` is as for :func:`fit_hazard_ratio`.
    """
    arms = Arms.from_table(design.arms, design.nodes)
    shapes, batch = sample_shapes(arms), design.batch
    posterior = sample_ratios(
        arms, batch.design[0][batch.treatment_ids[0] >= 0], shapes, random_effects=random_effects
    )
    shape = np.median(shapes.compute_equivalent_powers()).round(2).clip(MIN_SHAPE, MAX_SHAPE)
    design = replace(design, batch=replace(batch, shape=np.append(shape, SENSITIVITY_SHAPES)))
    estimates = fit_batch(design.batch)
    heterogeneity = run_heterogeneity_test(design, estimates.beta[0])
    has_random_effects = posterior.random_effects
    return PosteriorRatioFit(
        outcome=outcome,
        random_effects=has_random_effects,
        penalty=None,
        loglik=np.nan,
        n_parameters=len(design.studies) + design.rank + 2 + has_random_effects,
        converged=posterior.draws.converged,
        structured_notes=merge_notes(
            *design.notes,
            create_uninformative_trials_note(design),
            create_inestimable_note(design, estimates),
            create_zero_events_note(design.arms, design.nodes),
            None if arms.has_equal_follow_up else notes.create_shape_note(arms),
            notes.create_few_trials_note(arms.trial_count) if has_random_effects else None,
            create_heterogeneity_note(heterogeneity) if random_effects is False else None,
            create_onset_note(arms, shapes),
            notes.create_convergence_note(posterior.draws),
        ),
        design=design,
        heterogeneity=heterogeneity,
        estimates=estimates,
        posterior=posterior,
        time_unit=time_unit,
    )


def describe_ratio_model(posterior: RatioPosterior) -> list[str]:
    """Describe the random effects and the priors of ``posterior``, for a methods paragraph."""
    sentences = []
    if posterior.random_effects:
        has_several_coefficients = posterior.design.shape[1] > 1
        scope = ", with one variance for all comparisons" * has_several_coefficients
        sentences.append(f"The log hazard ratio varied normally between trials{scope}.")
    if posterior.baseline_slopes.any():
        sentences.append(
            "It was allowed to depend on a trial's event rate over all arms, and is reported at "
            "the trials' mean log rate."
        )
    sentences.append(
        f"Each coefficient of the log hazard ratio had a N(0, {LOG_RATIO_PRIOR_SD}²) prior."
    )
    sentences += notes.describe_priors(posterior.arms, random_effects=posterior.random_effects)
    if posterior.draws.is_widened:
        sentences.append(
            "Since follow-up differs between arms, each interval was widened to contain those "
            "under the quarter of the prior's hazard shapes with the earliest events, and the "
            "quarter with the latest."
        )
    return sentences


def create_zero_events_note(arms: pd.DataFrame, treatments: tuple[str, ...]) -> Note | None:
    """Create the note on the ``treatments`` whose ratio ``arms`` bound on one side only.

    The first of ``treatments`` is the control.
    """
    graph, events = TrialGraph(arms), np.nan_to_num(arms["events"].to_numpy())
    bounded_treatments = graph.find_component(treatments[0], events > 0)
    bounded_treatments &= graph.find_component(treatments[0], events < arms["n"].to_numpy())
    if not (subjects := tuple(name for name in treatments if name not in bounded_treatments)):
        return None
    return Note(
        "zero_event_group",
        Severity.WARNING,
        "In one group every count is 0 or below a reporting threshold, or every patient had the "
        "event, so the prior determines the estimate and one limit. Rely on the limit nearer 1 for "
        "these treatments.",
        subjects,
    )
