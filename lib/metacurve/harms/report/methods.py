"""The methods section of a review."""

from collections import Counter
from collections.abc import Iterator, Sequence

from metacurve.formatting import format_count, format_list
from metacurve.harms.data import HarmsData
from metacurve.harms.data.equal_follow_up import EQUAL_FOLLOW_UP_NOTE
from metacurve.harms.data.reported_counts import has_reported_count
from metacurve.harms.follow_up.arm import (
    AT_RISK,
    DURATION,
    OBSERVED_MEDIAN,
    PATIENT_ROWS,
    REVERSE_MEDIAN,
)
from metacurve.harms.follow_up.censoring import ExponentialCensoring, LinearCensoring
from metacurve.harms.hazard_ratio.heterogeneity import HETEROGENEITY_SIGNIFICANCE_LEVEL
from metacurve.harms.pooling import PooledProportion
from metacurve.harms.report.derived_risks import DERIVATION_TEXT
from metacurve.harms.report.incidence import IncidenceAnalysis
from metacurve.harms.report.risks import RiskAnalysis
from metacurve.harms.report.within_trial import WithinTrialAnalysis
from metacurve.results import TableResult

_CENSORING_DESCRIPTIONS = {
    (AT_RISK, ExponentialCensoring): (
        "a constant rate fitted by least squares to the numbers at risk"
    ),
    (AT_RISK, LinearCensoring): "interpolation of the numbers at risk relative to the curve",
    (OBSERVED_MEDIAN, ExponentialCensoring): (
        "the constant rate implied by the median observed time"
    ),
    (REVERSE_MEDIAN, LinearCensoring): "uniform entry with the reverse Kaplan–Meier median",
    (REVERSE_MEDIAN, ExponentialCensoring): "a constant rate with the reverse Kaplan–Meier median",
}

AVERAGE_RISK_TEXT = (
    "The average risk over trials integrated the cumulative incidence over the normal distribution "
    "of the trials' log hazards."
)


def format_methods(
    data: HarmsData,
    within_trial: WithinTrialAnalysis,
    incidence: IncidenceAnalysis,
    derived_risks: TableResult | None,
    risks: RiskAnalysis | None,
    proportions: Sequence[PooledProportion],
) -> list[str]:
    """Format the paragraphs of a review's methods section.

    They describe the follow-up estimation in ``data``, each main fit in ``within_trial``,
    ``incidence``, ``risks`` and ``proportions``, the derivation of any ``derived_risks``, and the
    diagnostics.
    """
    comparison_results = [within_trial.primary_fit, *within_trial.pooled_effects[:1]]
    risk_fits = [
        *(analysis.fit for analysis in incidence.treatments),
        *incidence.covariate_fits,
        *([] if risks is None else [*risks.results, *risks.covariate_fits]),
        *proportions,
    ]
    paragraphs = [
        " ".join(describe_follow_up(data)),
        EQUAL_FOLLOW_UP_NOTE.text if risks is not None and not risks.has_time else "",
        *(result.methods() for result in [*comparison_results, *risk_fits] if result is not None),
        AVERAGE_RISK_TEXT if risks is not None and risks.has_distinct_averages else "",
        "" if derived_risks is None else DERIVATION_TEXT,
        " ".join(describe_diagnostics(within_trial, incidence, risks)),
    ]
    return list(filter(None, paragraphs))


def describe_follow_up(data: HarmsData, outcome: str | None = None) -> Iterator[str]:
    """Describe how follow-up was estimated in the arms of ``data`` that report ``outcome``."""
    arms = data.arms(outcome).dropna(subset=["follow_up"]).loc[has_reported_count]
    censoring_types = [type(follow_up.censoring) for follow_up in arms["follow_up"]]
    arm_counts = Counter(zip(arms["source"], censoring_types, strict=True))
    descriptions = [
        f"{description} in {format_count(arm_counts[censoring_key], 'arm')}"
        for censoring_key, description in _CENSORING_DESCRIPTIONS.items()
        if arm_counts[censoring_key]
    ]
    if descriptions:
        yield (
            "The distribution of follow-up was estimated from each arm's digitised Kaplan–Meier "
            "curve of the efficacy endpoint, shifted by any extra follow-up in the protocol, and "
            f"multiplied by a censoring survival function: {'; '.join(descriptions)}."
        )
    if fixed_duration_count := arm_counts[DURATION, ExponentialCensoring]:
        yield (
            f"In {format_count(fixed_duration_count, 'arm')}, every patient was assumed to be "
            "followed for a fixed duration."
        )
    if patient_arm_count := int((arms["source"] == PATIENT_ROWS).sum()):
        yield (
            f"In {format_count(patient_arm_count, 'arm')}, follow-up was estimated from patient "
            "rows by the reverse Kaplan–Meier method."
        )
    is_described = arms["source"].isin([source for source, _ in _CENSORING_DESCRIPTIONS])
    is_approximate = (arms["follow_up_log_sd"] > 0) & ~is_described
    for source, arm_count in Counter(arms["source"][is_approximate]).items():
        yield f"In {format_count(arm_count, 'arm')}, follow-up was approximated from the {source}."


def describe_diagnostics(
    within_trial: WithinTrialAnalysis, incidence: IncidenceAnalysis, risks: RiskAnalysis | None
) -> Iterator[str]:
    """Describe the tests and sensitivity analyses that were run."""
    analyses = incidence.treatments
    fit = within_trial.primary_fit
    if fit is not None and fit.heterogeneity.df:
        yield "Heterogeneity of the hazard ratio was measured by Q (Pearson's statistic) and I²."
    if within_trial.random_effects is not None:
        yield (
            "Both common and random effects were fitted, and random effects were the main analysis "
            f"if Q had p < {HETEROGENEITY_SIGNIFICANCE_LEVEL}."
        )
    if within_trial.inconsistency is not None and len(within_trial.inconsistency.summary()):
        yield (
            "Direct and indirect evidence were compared by node splitting, with the Bonferroni "
            "correction."
        )
    if analyses:
        yield "Exponential, Weibull and log-normal times to the event were compared by AIC."
    if any(analysis.goodness_of_fit.method != "none" for analysis in analyses):
        yield "Pearson's statistic tested whether a common curve fitted each treatment's arms."
    if sweeps := (risks or incidence).dependence_sweeps:
        sweep_table = sweeps[0].summary()
        yield (
            "As a sensitivity analysis for dependent follow-up (informative censoring), one "
            f"{'constant hazard' if risks else 'curve'} for a treatment's arms was refitted under "
            f"{format_list(sweep_table['copula'].str.capitalize().unique())} "
            f"copulas at Kendall's τ of {format_list(sweep_table['kendall_tau'].unique())}."
        )
