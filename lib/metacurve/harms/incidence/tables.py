"""The tables of an incidence fit: its curves, its parameters and its leave-one-out refits."""

from dataclasses import replace

import numpy as np
import pandas as pd

from metacurve.errors import DataError
from metacurve.harms.competing_risks import pool_competing_events_by_level
from metacurve.harms.incidence.estimation import Estimates
from metacurve.harms.incidence.group import Group
from metacurve.harms.incidence.profile_intervals import (
    compute_confidence_interval,
    compute_prediction_interval,
)
from metacurve.harms.incidence.targets import (
    Targets,
    average_risks,
    build_targets,
    convert_to_risk,
    estimate_targets,
)
from metacurve.harms.options import Estimand
from metacurve.numerics.arrays import Bools, Floats
from metacurve.numerics.differences import compute_derivatives, get_stencil


def build_risk_table(
    group: Group, estimates: Estimates, times: Floats, estimand: Estimand = "net_risk"
) -> pd.DataFrame:
    """Tabulate ``estimand`` and its intervals at ``times``, by covariate level of ``group``."""
    targets = build_targets(estimates, times, group.coding.level_matrix)
    rule = _build_competing_rule(group, estimates, times) if estimand != "net_risk" else None
    if rule is None or estimates.model.distribution.has_shape:
        log_columns = _compute_log_columns(estimates, replace(targets, rule=rule))
    else:
        # Under a constant hazard, the cumulative incidence increases with the net risk alone.
        log_columns = {
            column_name: average_risks(column_values[:, None] + rule[:, 0], rule[:, 1])
            for column_name, column_values in _compute_log_columns(estimates, targets).items()
        }
    columns = {
        column_name: convert_to_risk(column_values)
        for column_name, column_values in log_columns.items()
    }
    return build_group_table(group, times, columns)


def build_hazard_table(group: Group, estimates: Estimates, times: Floats) -> pd.DataFrame:
    """Tabulate the hazard and its intervals at ``times``, by covariate level of ``group``."""
    targets = build_targets(estimates, times, group.coding.level_matrix, is_hazard=True)
    columns = {
        column_name: np.exp(column_values) / np.resize(times, column_values.size)
        for column_name, column_values in _compute_log_columns(estimates, targets).items()
    }
    return build_group_table(group, times, columns)


def build_leave_one_out_table(
    group: Group, times: Floats, risks: Floats, converged: Bools
) -> pd.DataFrame:
    """Tabulate ``risks`` (trials, 3, targets), the estimates and limits without each trial.

    The targets are each covariate level of ``group`` at each of ``times``. ``converged`` broadcasts
    to (trials, targets).
    """
    columns = zip(("risk", "risk_low", "risk_high"), risks.swapaxes(0, 1), strict=True)
    table = build_group_table(group, times, {name: values.ravel() for name, values in columns})
    omitted_studies = group.arms["study"].unique().repeat(risks.shape[2])
    table.insert(0, "omitted", omitted_studies, allow_duplicates=True)
    return table.assign(converged=np.broadcast_to(converged, risks[:, 0].shape).ravel())


def build_parameter_table(group: Group, estimates: Estimates) -> pd.DataFrame:
    """Tabulate the parameters on their natural scales, with delta-method standard errors."""
    model, coding = estimates.model, group.coding
    parameters = model.unpack_parameters(estimates.theta[0] + get_stencil(model.parameter_count))
    log_scale = estimates.batch.log_reference[0] - parameters.location / parameters.shape
    named_stencil_values = list(
        model.distribution.convert_parameters(log_scale, parameters.shape).items()
    )
    named_stencil_values += zip(
        coding.terms, (parameters.coefficients / coding.scale).T, strict=True
    )
    if model.random_effects:
        named_stencil_values.append(("sd_study", parameters.sd * np.copysign(1, parameters.sd[0])))
    if model.estimates_tau:
        named_stencil_values.append(("kendall_tau", parameters.kendall_tau))
    parameter_names, stencil_values = zip(*named_stencil_values, strict=True)
    estimate, jacobian, _ = compute_derivatives(np.array(stencil_values), model.parameter_count)
    se = np.sqrt(np.einsum("ki,ij,kj->k", jacobian, estimates.covariance[0], jacobian))
    if estimates.has_zero_risk[0] or estimates.has_unit_risk[0]:
        infinite_log_scale = np.array(np.inf if estimates.has_zero_risk[0] else -np.inf)
        estimate[:] = se[:] = np.nan
        estimate[0], *_ = model.distribution.convert_parameters(
            infinite_log_scale, np.ones(())
        ).values()
    return pd.DataFrame(
        {
            "parameter": list(parameter_names),
            "estimate": estimate,
            "se": np.where(se > 0, se, np.nan),
        }
    )


def build_curve_table(
    levels: pd.DataFrame,
    times: Floats,
    columns: dict[str, Floats],
    longest_follow_up: float,
    time_unit: str,
) -> pd.DataFrame:
    """Tabulate ``columns`` with their covariate ``levels`` and ``times``.

    Time varies fastest in each column. Times after ``longest_follow_up`` are flagged as
    extrapolated, and ``time_unit`` is stored in the table's ``attrs``.
    """
    row_count = len(next(iter(columns.values())))
    time = np.resize(times, row_count)
    table = pd.DataFrame({"time": time, **columns, "extrapolated": time > longest_follow_up})
    for column_index, (covariate_name, level_values) in enumerate(levels.items()):
        column_name = f"{covariate_name} (covariate)" if covariate_name in table else covariate_name
        table.insert(
            column_index,
            column_name,
            np.resize(np.repeat(level_values.to_numpy(), times.size), row_count),
        )
    table.attrs["time_unit"] = time_unit
    return table


def build_group_table(group: Group, times: Floats, columns: dict[str, Floats]) -> pd.DataFrame:
    """Tabulate ``columns`` for each covariate level of ``group`` and each of ``times``."""
    levels = group.coding.levels
    return build_curve_table(levels, times, columns, group.longest_follow_up, group.time_unit)


def _build_competing_rule(group: Group, estimates: Estimates, times: Floats) -> Floats | None:
    """Build ``Targets.rule`` for each level of ``group`` and each of ``times``.

    Return None if there is no competing event, and raise ``DataError`` under a copula.
    """
    competing_events = pool_competing_events_by_level(
        group.batch.rules.follow_ups, group.batch.patients[0], group.coding.membership
    )
    if all(competing_event.is_absent for competing_event in competing_events):
        return None
    if estimates.model.copula is not None:
        raise DataError(
            "A copula links the event to all of follow-up, and not to the competing event alone, "
            'so it defines no cumulative incidence. Use estimand="net_risk", or omit copula=.',
            options=("estimand", "copula"),
        )
    rules = [competing_event.build_rule(times) for competing_event in competing_events]
    return np.concatenate(
        [np.stack([np.log(nodes / times[:, None]), weights], axis=1) for nodes, weights in rules]
    )


def _compute_log_columns(estimates: Estimates, targets: Targets) -> dict[str, Floats]:
    """Compute the estimates and limits of ``targets`` on their log scale, keyed by column name."""
    quantity_name = "hazard" if targets.is_hazard else "risk"
    low, high, _ = compute_confidence_interval(estimates, targets)
    columns = {
        quantity_name: estimate_targets(estimates, targets),
        f"{quantity_name}_low": low,
        f"{quantity_name}_high": high,
    }
    if estimates.model.random_effects:
        limits = compute_prediction_interval(estimates, targets, low, high)
        columns["prediction_low"], columns["prediction_high"] = limits
    return columns
