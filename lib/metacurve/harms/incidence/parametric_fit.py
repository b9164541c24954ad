"""The maximum likelihood fit of a named distribution to the arms of one treatment."""

from dataclasses import dataclass, replace

import pandas as pd

from metacurve.harms.copulas import resolve_copula
from metacurve.harms.distributions import DISTRIBUTIONS
from metacurve.harms.incidence.estimation import Estimates, estimate_parameters
from metacurve.harms.incidence.goodness_of_fit import GoodnessOfFit, run_pearson_test
from metacurve.harms.incidence.group import Group
from metacurve.harms.incidence.leave_one_out import run_leave_one_out
from metacurve.harms.incidence.notes import (
    build_fit_notes,
    create_random_effects_omitted_note,
    describe_model,
    format_methods,
)
from metacurve.harms.incidence.parameters import Model
from metacurve.harms.incidence.result import IncidenceFit
from metacurve.harms.incidence.tables import (
    build_hazard_table,
    build_parameter_table,
    build_risk_table,
)
from metacurve.harms.incidence.validation import require_identifiable_model
from metacurve.harms.options import Estimand
from metacurve.notes import merge_notes
from metacurve.numerics.arrays import Floats


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ParametricFit(IncidenceFit):
    """A maximum likelihood fit, whose limits come from the profile likelihood."""

    estimates: Estimates

    def goodness_of_fit(self, *, replicates: int = 999, seed: int = 0) -> GoodnessOfFit:
        return run_pearson_test(self.group, self.estimates, replicates, seed)

    def methods(self) -> str:
        return format_methods(self.group, self.estimates)

    def _tabulate_risks(self, times: Floats, estimand: Estimand) -> pd.DataFrame:
        return build_risk_table(self.group, self.estimates, times, estimand)

    def _tabulate_hazards(self, times: Floats) -> pd.DataFrame:
        return build_hazard_table(self.group, self.estimates, times)

    def _tabulate_leave_one_out(self, times: Floats) -> pd.DataFrame:
        return run_leave_one_out(self.group, self.estimates, times)

    def _tabulate_parameters(self) -> pd.DataFrame:
        return build_parameter_table(self.group, self.estimates)

    def _compute_fitted_probabilities(self) -> Floats:
        return self.estimates.compute_fitted_probabilities()[0]


def build_model(group: Group, distribution: str, copula: str, kendall_tau: float | None) -> Model:
    """Build the model without random effects for the covariates of ``group``.

    ``distribution``, ``copula`` and ``kendall_tau`` are as for :func:`fit_incidence`.
    """
    copula_family = resolve_copula(copula, kendall_tau)
    return Model(DISTRIBUTIONS[distribution], copula_family, kendall_tau, len(group.coding.terms))


def fit_group(group: Group, model: Model) -> ParametricFit:
    """Fit ``model`` to the arms of ``group``, or raise ``DataError`` if it is not identifiable."""
    require_identifiable_model(group, model)
    omission_note = None
    if model.random_effects and group.has_constant_outcome:
        model = replace(model, random_effects=False)
        omission_note = create_random_effects_omitted_note(group)
    estimates = estimate_parameters(model, group.batch)
    return ParametricFit(
        group=group,
        estimates=estimates,
        distribution=model.distribution.name,
        copula="independence" if model.copula is None else model.copula.label.lower(),
        kendall_tau=float(model.unpack_parameters(estimates.theta[0]).kendall_tau),
        random_effects=model.random_effects,
        description=describe_model(model),
        loglik=float(estimates.loglik[0]),
        n_parameters=model.parameter_count,
        converged=bool(estimates.converged[0]),
        structured_notes=merge_notes(
            *group.notes, omission_note, *build_fit_notes(group, estimates)
        ),
    )
