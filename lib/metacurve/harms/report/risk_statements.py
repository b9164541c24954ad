"""Build the statements on the default risks for a review's summary paragraphs."""

from collections.abc import Iterator, Sequence

from metacurve.harms.data.equal_follow_up import EQUAL_FOLLOW_UP_NOTE
from metacurve.harms.formatting import (
    format_credible_estimate,
    format_estimate,
    format_interval,
    format_per_thousand,
    format_percent,
    format_risks,
)
from metacurve.harms.pooling import PooledProportion
from metacurve.harms.report.risks import RiskAnalysis
from metacurve.notes import Note, Severity, create_nonconvergence_note

EXTRAPOLATION_NOTE = Note(
    "extrapolated", Severity.WARNING, "The risks are extrapolated beyond the longest follow-up."
)


def describe_cumulative_incidence(risks: RiskAnalysis, time_unit: str) -> Iterator[Note]:
    """Yield the headline: each cumulative incidence and its excess, at ``risks.primary_time``."""
    table = risks.tabulate([risks.primary_time], "cumulative_incidence")
    qualifier = " in a typical trial" if "prediction_low" in table else ""
    label = f"cumulative incidence by {risks.primary_time:g} {time_unit}"
    label = label if risks.has_time else "proportion with the event"
    yield Note(
        "cumulative_incidence",
        Severity.INFO,
        f"The {label}{qualifier} is {format_risks(table, format_credible_estimate)}.",
    )
    if "excess" in table and len(rows := table.dropna(subset="excess")):
        excess_text = "; ".join(
            format_credible_estimate(
                row.excess, row.excess_low, row.excess_high, format_per_thousand
            )
            + f" with {row.treatment}"
            for row in rows.itertuples()
        )
        text = f"The excess per 1,000 patients over {table['treatment'][0]} is {excess_text}."
        yield Note("excess", Severity.INFO, text)
    if risks.has_distinct_averages:
        yield Note(
            "average_risk",
            Severity.INFO,
            f"Averaged over trials, some of which may have a much higher risk, the {label} is "
            f"{format_risks(risks.average_risks, format_credible_estimate)}.",
        )
    if not risks.has_time:
        yield EQUAL_FOLLOW_UP_NOTE
    if risks.has_competing_event:
        yield Note(
            "competing_event",
            Severity.INFO,
            "The cumulative incidence counts events before death or progression, so a treatment "
            "that delays those leaves more time for events.",
        )
    if risks.own_fits and len(table) > 1:
        yield Note(
            "randomization_not_preserved",
            Severity.WARNING,
            "Randomisation does not protect a comparison with these treatments, whose risks are "
            "from their own arms.",
            subjects=tuple(fit.treatment for fit in risks.own_fits),
        )
    if table["extrapolated"].any():
        yield EXTRAPOLATION_NOTE
    if not all(result.converged for result in risks.results):
        yield create_nonconvergence_note(" for the risks")


def describe_proportions(proportions: Sequence[PooledProportion]) -> Iterator[Note]:
    """Yield the pooled ``proportions`` of one treatment, for data with no follow-up or control."""
    for proportion in proportions:
        row = proportion.summary().iloc[0]
        estimate = format_estimate(row["estimate"], row["low"], row["high"], format_percent)
        text = f"One proportion common to all the {proportion.treatment} arms would be {estimate}."
        if proportion.random_effects:
            limits = format_interval(row["prediction_low"], row["prediction_high"], format_percent)
            text = (
                f"In a typical trial, {estimate} of patients on {proportion.treatment} had the "
                f"event. The prediction interval for a new trial is {limits}."
            )
        yield Note("proportion", Severity.INFO, text)
    if proportions:
        text = (
            "The proportion ignores follow-up, so it refers to no particular time, and would "
            "be higher in longer trials."
        )
        yield Note("follow_up_ignored", Severity.WARNING, text)
