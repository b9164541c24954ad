"""The answer in plain words that opens a report. Its numbers are the summary of findings'."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pandas as pd

from metacurve.formatting import format_count, format_list
from metacurve.harms.data import HarmsData
from metacurve.harms.formatting import format_interval, format_per_thousand, format_ratio
from metacurve.harms.report.findings_tables import format_per_thousand_count, format_time_phrase
from metacurve.harms.report.hazard_ratio_statements import describe_treatments
from metacurve.harms.report.review import HarmsReview
from metacurve.harms.summaries.safety_profile import FALSE_DISCOVERY_RATE, SafetyProfile
from metacurve.notes import NOT_CONVERGED

_OCCURRENCE = "The event occurred at a %s rate with {treatments} than with {control}"
_NOT_ESTABLISHED = "A difference from {control} is not established for {treatments}, because %s"
_CONCLUSIONS = frozendict(
    {
        "higher_hazard": _OCCURRENCE % "higher",
        "lower_hazard": _OCCURRENCE % "lower",
        "inconclusive": "The trials neither show nor rule out a different rate of the event with "
        "{treatments} than with {control}",
        "sensitive_to_shape": _NOT_ESTABLISHED % "it depends on whether events come early or late",
        "sensitive_to_heterogeneity": _NOT_ESTABLISHED % "it depends on assuming a common effect",
        "heterogeneity_not_modeled": _NOT_ESTABLISHED % "the trials disagree",
        "sensitive_to_inconsistency": _NOT_ESTABLISHED % "direct and indirect evidence disagree",
        NOT_CONVERGED: _NOT_ESTABLISHED % "the model did not converge",
        "ratio_not_estimable": "No hazard ratio against {control} could be estimated for "
        "{treatments}",
    }
)
"""The sentence for the code of the last statement on a hazard ratio."""

type _Row = dict[Any, Any]


def format_plain_answer(review: HarmsReview, findings: pd.DataFrame) -> str:
    """State the evidence, the conclusion and the risks of ``review``, from its ``findings``."""
    sentences = [
        _describe_evidence(review, findings),
        *_describe_conclusions(review, findings),
        *_describe_risks(review, findings),
    ]
    return " ".join(sentences)


def format_profile_answer(profile: SafetyProfile, findings: pd.DataFrame) -> str:
    """State the evidence and the conclusions of ``profile``, and its leading finding."""
    trial_counts, participant_counts = (
        findings.filter(like=name).max(axis=1).astype(int) for name in ("studies", "participants")
    )
    qualifier = "up to " * (participant_counts.nunique() > 1)
    counts = _format_counts(profile.data, trial_counts.max(), participant_counts.max())
    sentences = [f"Each result is from {qualifier}{counts}."]
    if "ratio" not in findings:
        return " ".join([*sentences, *profile.answer()])
    sentences += profile.answer()[:-1]
    sentences.append(
        "This allows for chance findings among several comparisons (false discovery rate "
        f"{FALSE_DISCOVERY_RATE:.0%})."
    )
    is_signal = profile.summary()["q_value"] <= FALSE_DISCOVERY_RATE
    if is_signal.any():
        row = findings.to_dict("records")[0]
        sentences.append(f"The evidence of a difference is strongest for “{row['outcome']}”.")
        sentences += _describe_risk_difference(
            row, " in a typical trial" * bool(trial_counts[0] > 1)
        )
        if row["ratio_low"] < 1 < row["ratio_high"]:
            sentences.append(
                "The interval includes no difference, because it concerns all trials like these, "
                "while the test concerns only these."
            )
    if not is_signal.all():
        sentences.append("A difference that is not shown is not thereby ruled out.")
    return " ".join(sentences)


def _format_counts(data: HarmsData, trial_count: int, participant_count: int) -> str:
    trials = format_count(trial_count, "synthetic " * data.provenance.is_synthetic + "trial")
    return f"{trials} with {format_count(participant_count, 'participant')}"


def _describe_evidence(review: HarmsReview, findings: pd.DataFrame) -> str:
    fit, data = review.within_trial.primary_fit, review.data
    if fit is not None:
        counts = _format_counts(data, len(fit.studies), fit.design.arms["n"].sum())
        if fit.design.is_network:
            return f"The evidence is a network of {len(fit.design.nodes)} treatments, in {counts}."
        return f"The evidence is from {counts}."
    if review.control is None or (len(findings) == 1 and "ratio" in findings):
        counts = _format_counts(data, findings["studies"].item(), findings["participants"].item())
        return f"The evidence is from {counts}."
    return f"The data are from {_format_counts(data, len(data.studies), data.arms()['n'].sum())}."


def _describe_conclusions(review: HarmsReview, findings: pd.DataFrame) -> Iterator[str]:
    within_trial, control = review.within_trial, review.control
    if control is None:
        return
    statements = describe_treatments(within_trial, review.treatments)
    treatments_by_code = defaultdict(list)
    for name in review.treatments:
        code = statements[name][-1].code if name in statements else "ratio_not_estimable"
        treatments_by_code[code].append(name)
    for code, template in _CONCLUSIONS.items():
        if treatments := treatments_by_code[code]:
            yield template.format(treatments=format_list(treatments), control=control) + "."
    if not review.data.arms()["events"].any():
        yield "No arm has a reported event."
    if len(findings) == 1 and "ratio" in findings:
        row = findings.to_dict("records")[0]
        name = "hazard ratio" if statements else "risk ratio, which ignores follow-up,"
        interval = "credible" if within_trial.averaged else "confidence"
        estimate, low, high = (format_ratio(row[f"ratio{end}"]) for end in ("", "_low", "_high"))
        if any(note.code == "zero_event_group" for notes in statements.values() for note in notes):
            bound = f"at least {low}" if row["ratio"] > 1 else f"at most {high}"
            yield f"The data give only one limit for the {name}: {bound} (95% {interval} limit)."
        else:
            yield f"The {name} is {estimate} (95% {interval} interval {low} to {high})."


def _describe_risks(review: HarmsReview, findings: pd.DataFrame) -> Iterator[str]:
    if "risk_per_1000" not in findings:
        return
    rows = [row.dropna().to_dict() for _, row in findings.dropna(subset="risk_per_1000").iterrows()]
    row, summary = rows[0], review.summary()
    is_risk = summary["measure"].isin(["cumulative_incidence", "risk", "proportion"])
    is_at_time = summary["time"].isna() | (summary["time"] == review.primary_time)
    predictions = summary[is_risk & is_at_time][["prediction_low", "prediction_high"]].dropna()
    qualifier = " in a typical trial" * (not predictions.empty)
    if row["estimand"] == "net_risk" and review.has_competing_event:
        qualifier += ", if nobody died or progressed"
    if len(rows) > 1:
        lowest, highest = (
            select(rows, key=lambda row: row["risk_per_1000"]) for select in (min, max)
        )
        control_phrase = _format_risk(row, "control_risk_per_1000", "comparator")
        yield (
            f"{_format_opening(row, qualifier)} ranges from {_format_risk(lowest)} to "
            f"{_format_risk(highest)}{f', against {control_phrase}' * bool(control_phrase)}."
        )
    elif "control_risk_per_1000" in row:
        yield from _describe_risk_difference(row, qualifier)
    else:
        limits = format_interval(
            row["risk_per_1000_low"], row["risk_per_1000_high"], format_per_thousand_count
        )
        interval = f" (95% {'credible' if review.risks else 'confidence'} interval {limits})"
        yield (
            f"{_format_opening(row, qualifier)} is {_format_risk(row)}"
            f"{interval * bool(row['risk_per_1000'])}."
        )
    if len(rows) == 1 and review.risks and review.risks.has_distinct_averages:
        averages = [
            f"{format_per_thousand(average.risk)} with {average.treatment}"
            for average in review.risks.average_risks[::-1].itertuples()
        ]
        yield f"Averaged over trials, the number with the event is {format_list(averages)}."
    if review.control is None:
        for low, high in predictions.to_numpy()[:1]:
            yield f"In a new trial it could be {format_interval(low, high, format_per_thousand)}."
        yield "With no comparison group, the events cannot be attributed to the treatment."


def _format_opening(row: _Row, qualifier: str) -> str:
    return f"Of 1,000 patients{qualifier}, the number with the event {format_time_phrase(row)}"


def _describe_risk_difference(row: _Row, qualifier: str) -> Iterator[str]:
    """State the two risks in ``row``, and any difference. ``qualifier`` describes the patients."""
    yield (
        f"{_format_opening(row, qualifier)} is {_format_risk(row)} and "
        f"{_format_risk(row, 'control_risk_per_1000', 'comparator')}."
    )
    if "excess_per_1000" in row:
        estimate, low, high = (
            f"{format_per_thousand_count(abs(value))} {'fewer' if value < 0 else 'more'}"
            for value in (row[f"excess_per_1000{suffix}"] for suffix in ("", "_low", "_high"))
        )
        yield f"That is {estimate} (95% interval {low} to {high})."


def _format_risk(row: _Row, column: str = "risk_per_1000", arm_column: str = "treatment") -> str:
    """Format the risk in ``column`` of ``row``, or its upper limit if the estimate is 0."""
    if column not in row:
        return ""
    count = format_per_thousand_count(row[column] or row[f"{column}_high"])
    return f"{'at most ' * (not row[column])}{count} with {row[arm_column]}"
