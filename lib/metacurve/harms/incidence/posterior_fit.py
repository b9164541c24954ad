"""The default fit to the arms of one treatment, which averages over the hazard's shape."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from metacurve.harms.distributions import DISTRIBUTIONS
from metacurve.harms.incidence.goodness_of_fit import GoodnessOfFit
from metacurve.harms.incidence.group import Group
from metacurve.harms.incidence.notes import (
    ALL_EVENTS_NOTE,
    NET_RISK_NOTE,
    create_no_events_note,
    describe_likelihood,
)
from metacurve.harms.incidence.parameters import Model
from metacurve.harms.incidence.parametric_fit import ParametricFit, build_model, fit_group
from metacurve.harms.incidence.result import IncidenceFit
from metacurve.harms.incidence.tables import build_group_table, build_leave_one_out_table
from metacurve.harms.incidence.targets import convert_to_risk
from metacurve.harms.options import Estimand
from metacurve.harms.posterior import notes
from metacurve.harms.posterior.arms import Arms
from metacurve.harms.posterior.headline import list_candidate_times, select_headline_time
from metacurve.harms.posterior.leave_one_out import summarize_without_each_trial
from metacurve.harms.posterior.risks import RiskPosterior, describe_baseline_priors, sample_risks
from metacurve.harms.posterior.sampling import Draws
from metacurve.notes import merge_notes
from metacurve.numerics.arrays import Bools, Floats

_UNOBSERVED_VALUES = frozendict(risk=np.nan, risk_low=0.0, risk_high=1.0)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PosteriorFit(IncidenceFit):
    """A fit whose estimates are posterior medians, with credible intervals."""

    arms: Arms
    posterior: RiskPosterior

    @cached_property
    def headline_time(self) -> float:
        """The round time at which the counts best identify the cumulative incidence."""
        times = list_candidate_times(self.arms, self.default_times[0])
        return select_headline_time(self.posterior, times)

    @cached_property
    def constant_hazard_fit(self) -> ParametricFit:
        """The maximum likelihood fit of one constant hazard to the same arms."""
        return fit_group(self.group, build_model(self.group, "exponential", "independence", None))

    def goodness_of_fit(self, *, replicates: int = 999, seed: int = 0) -> GoodnessOfFit:
        return self.constant_hazard_fit.goodness_of_fit(replicates=replicates, seed=seed)

    def methods(self) -> str:
        definitions = [notes.CUMULATIVE_INCIDENCE_TEXT] * self.posterior.has_competing_event
        sentences = [*describe_likelihood(self.group), *self.describe_model(), *definitions]
        return " ".join([*sentences, f"Times are in {self.time_unit}."])

    def describe_model(self) -> list[str]:
        """Describe the priors and random effects, in sentences for a methods paragraph."""
        sentences = [
            "Follow-up was assumed independent of the event.",
            *describe_baseline_priors(random_effects=self.random_effects),
            *notes.describe_priors(self.arms, random_effects=self.random_effects),
        ]
        if self.arms.boundary_side:
            sentences.append(
                "The data bound the risk on one side only, and that limit was computed as if one "
                "patient had had the other outcome."
            )
        return sentences

    def _format_model_lines(self) -> list[str]:
        return [notes.format_header_line(converged=self.converged)]

    def _tabulate_risks(self, times: Floats, estimand: Estimand) -> pd.DataFrame:
        columns = _summarize_risks(self.arms, self.posterior, times, estimand)
        return build_group_table(self.group, times, columns)

    def _tabulate_hazards(self, times: Floats) -> pd.DataFrame:
        columns = self.posterior.tabulate("hazard", partial(self.posterior.compute_hazards, times))
        if self.arms.boundary_side < 0:
            columns["hazard"][:] = columns["hazard_low"][:] = 0
        return build_group_table(self.group, times, columns)

    def _tabulate_leave_one_out(self, times: Floats) -> pd.DataFrame:
        arms, posterior, membership = self.arms, self.posterior, self.group.coding.membership
        converged, source = np.ones((arms.trial_count, 1), bool), posterior.draws.source
        log_exposures = np.log(posterior.shapes.compute_cumulative_hazard(times))
        log_hazards = (
            posterior.log_hazards[..., None] + log_exposures[posterior.draws.shape_indices, None]
        )
        is_first_arm = np.diff(arms.trial_indices, prepend=-1) > 0

        def summarize(draws: Draws, is_retained: Bools) -> Floats:
            # A refit centers the last regressor, the trial's length, on the retained trials.
            shifts = (
                source.coefficients[:, -1:] * source.design[-1, is_retained & is_first_arm].mean()
            )
            return draws.summarize(log_hazards.reshape(len(shifts), -1) + shifts)

        def refit(trial_index: int) -> Floats:
            is_retained = arms.trial_indices != trial_index
            retained_arms = arms.select(is_retained)
            refitted_posterior = _sample_group(
                self.group, retained_arms, is_retained, None if self.random_effects else False
            )
            converged[trial_index] = refitted_posterior.draws.converged
            columns = _summarize_risks(retained_arms, refitted_posterior, times, "net_risk")
            is_unobserved = (~membership[is_retained].any(axis=0)).repeat(len(times))
            risks = [
                np.where(is_unobserved, value, columns[name])
                for name, value in _UNOBSERVED_VALUES.items()
            ]
            with np.errstate(divide="ignore"):
                return np.log(-np.log1p(-np.array(risks)))

        has_level = np.add.reduceat(membership, arms.trial_starts) > 0
        is_essential = (has_level & (has_level.sum(axis=0) == 1)).any(axis=1)
        is_essential |= bool(arms.boundary_side) or not has_level.any(axis=0).all()
        summaries = summarize_without_each_trial(
            arms, posterior.draws, summarize, refit, is_essential
        )
        return build_leave_one_out_table(self.group, times, convert_to_risk(summaries), converged)

    def _tabulate_parameters(self) -> pd.DataFrame:
        draws, shapes, coding = self.posterior.draws, self.posterior.shapes, self.group.coding
        values_by_name = {
            "rate": np.exp(draws.coefficients[:, 0]) / shapes.reference_time,
            "shape": shapes.compute_equivalent_powers()[draws.shape_indices],
            **dict(zip(coding.terms, (draws.coefficients[:, 1:] / coding.scale).T, strict=True)),
        }
        if self.random_effects:
            values_by_name["sd_study"] = draws.sds
        table = draws.tabulate_parameters(values_by_name)
        if self.arms.boundary_side:
            table[["estimate", "se"]] = np.nan
            table.loc[0, "estimate"] = 0 if self.arms.boundary_side < 0 else np.inf
        return table

    def _compute_fitted_probabilities(self) -> Floats:
        if self.arms.boundary_side:
            return np.full(self.group.arm_count, float(self.arms.boundary_side > 0))
        draws, (times, weights) = self.posterior.draws, self.arms.quadrature_rule
        design = np.column_stack([np.ones(len(times)), self.group.coding.matrix])
        exposures = self.posterior.shapes.compute_cumulative_hazard(times).swapaxes(0, 1)
        hazards = np.exp(design @ draws.coefficients.T)[..., None]
        probabilities = [
            -np.expm1(-arm_hazards * arm_exposures[draws.shape_indices]) @ arm_weights
            for arm_hazards, arm_exposures, arm_weights in zip(
                hazards, exposures, weights, strict=True
            )
        ]
        return draws.summarize(np.column_stack(probabilities))[0]


def fit_posterior(group: Group, random_effects: bool | None) -> PosteriorFit:
    """Fit the default model to ``group``. ``random_effects`` is as for :func:`fit_incidence`."""
    arms = Arms.from_table(group.arms, [group.treatment])
    posterior = _sample_group(group, arms, slice(None), random_effects)
    has_random_effects = bool(posterior.sds.any())
    boundary_notes = {
        -1: create_no_events_note(group, Model(DISTRIBUTIONS["exponential"])),
        0: notes.create_shape_note(arms),
        1: ALL_EVENTS_NOTE,
    }
    return PosteriorFit(
        group=group,
        arms=arms,
        posterior=posterior,
        random_effects=has_random_effects,
        distribution="averaged",
        copula="independence",
        kendall_tau=0.0,
        description="averaged over shapes" + ", random effects" * has_random_effects,
        loglik=np.nan,
        n_parameters=3 + len(group.coding.terms) + has_random_effects,
        converged=posterior.draws.converged,
        structured_notes=merge_notes(
            *group.notes,
            boundary_notes[arms.boundary_side],
            notes.create_few_trials_note(arms.trial_count) if has_random_effects else None,
            notes.create_convergence_note(posterior.draws),
            NET_RISK_NOTE if posterior.has_competing_event else None,
        ),
    )


def _sample_group(
    group: Group, arms: Arms, rows: np.ndarray | slice, random_effects: bool | None
) -> RiskPosterior:
    """Sample the risks from ``arms``, which are the ``rows`` of ``group``."""
    coding = group.coding
    membership = coding.membership[rows]
    return sample_risks(
        arms,
        coding.matrix[rows],
        coding.level_matrix,
        # A level without arms borrows the competing event of all the arms.
        np.where(membership.any(axis=0), membership, 1),
        random_effects=random_effects,
    )


def _summarize_risks(
    arms: Arms, posterior: RiskPosterior, times: Floats, estimand: Estimand
) -> dict[str, Floats]:
    """Compute the columns of a risk table.

    If every patient in ``arms`` had the same outcome, the estimate and one limit are at the bound.
    """
    columns = posterior.tabulate("risk", partial(posterior.compute_risks, times, estimand))
    if side := arms.boundary_side:
        columns["risk"][:] = columns["risk_low" if side < 0 else "risk_high"][:] = side > 0
    return columns
