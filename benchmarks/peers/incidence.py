"""Benchmark the comparison of twelve incidence models against a TMB template."""

from pathlib import Path

import numpy as np

from benchmarks.harness import Comparison, measure_cpu_seconds, require_agreement, run_r
from metacurve import harms
from metacurve.harms.copulas import COPULAS
from metacurve.harms.distributions import DISTRIBUTIONS
from metacurve.harms.quadrature import find_breakpoints
from metacurve.harms.study.example_data import simulate_review
from metacurve.numerics.quadrature import get_legendre_rule

SEED_OUTCOME_PAIRS = ((101, "cerebrovascular"), (102, "hypertension"), (103, "cerebrovascular"))
TIMED_PANEL_COUNT, FINE_PANEL_COUNT = 24, 6000
"""Under a strongly negative Clayton dependence, the timed rule has errors of several percent."""


def discretize_follow_up(follow_up, log_reference, panel_count):
    """Discretize the distribution of ``follow_up`` into jumps and Gauss–Legendre nodes.

    Return two arrays of three columns. The first has each jump's log time and the left and right
    limits of the CDF, and the second has each node's log time, CDF and probability mass.
    ``log_reference`` is subtracted from the log times. The nodes' panels are ``panel_count``
    intervals, divided at each jump.
    """
    times = follow_up.times
    left_limits = 1 - np.append(1, follow_up.levels[:-1]) * follow_up.censoring.compute_survival(
        times
    )
    cdf_limits = np.clip([left_limits, 1 - follow_up.at_risk(times)], 1e-15, 1 - 1e-15)
    jumps = np.column_stack([np.log(times) - log_reference, *cdf_limits])
    edges = find_breakpoints(follow_up, np.linspace(0, 1, panel_count + 1) ** 3 * follow_up.end)
    legendre_nodes, weights = get_legendre_rule(2)
    widths = np.diff(edges)[:, None]
    node_times = (edges[:-1, None] + widths * legendre_nodes).ravel()
    at_risk_probability = follow_up.at_risk(node_times)
    survival = at_risk_probability / follow_up.censoring.compute_survival(node_times)
    node_masses = (
        (widths * weights).ravel() * survival * follow_up.censoring.compute_density(node_times)
    )
    return jumps, np.column_stack(
        [np.log(node_times) - log_reference, 1 - at_risk_probability, node_masses]
    )[node_masses > 0]


def build_review(batch, panel_count):
    """Build the counts of ``batch``, and its follow-up discretized in ``panel_count`` panels."""
    quadrature_rules = [
        discretize_follow_up(follow_up, batch.log_reference[0], panel_count)
        for follow_up in batch.rules.follow_ups
    ]
    review_data = {"events": batch.events[0], "patients": batch.patients[0]}
    for point_type, arm_arrays in zip(
        ("jump", "node"), zip(*quadrature_rules, strict=True), strict=True
    ):
        review_data[f"{point_type}s"] = np.vstack(arm_arrays)
        review_data[f"{point_type}_arm"] = np.repeat(
            range(len(arm_arrays)), [len(arm_array) for arm_array in arm_arrays]
        )
    return review_data


def build_template_input(fits):
    """Build the TMB template's input from ``fits``, which are fits to the same review.

    ``review`` is for the timed fits, and ``fine_review`` for comparing answers. ``estimates`` has
    one row per fit: the location, the log shape and the copula parameter.
    """
    estimates = []
    for fit in fits:
        parameters = fit.estimates.model.unpack_parameters(fit.estimates.theta[0])
        copula = COPULAS.get(fit.copula)
        copula_parameter = (
            copula.compute_parameter(parameters.kendall_tau or 1e-6) if copula else 0.0
        )
        estimates.append([parameters.location, np.log(parameters.shape), copula_parameter])
    return {
        "review": build_review(fits[0].group.batch, TIMED_PANEL_COUNT),
        "fine_review": build_review(fits[0].group.batch, FINE_PANEL_COUNT),
        "estimates": np.array(estimates, dtype=float),
    }


def compare_with_tmb() -> Comparison:
    payload, logliks, seconds = {}, [], 0.0
    for seed, outcome in SEED_OUTCOME_PAIRS:
        data = harms.read(**simulate_review(seed)[0])

        def run_workload(data=data, outcome=outcome):
            comparison = harms.compare_models(data, treatment="bevacizumab", outcome=outcome)
            return comparison, comparison.summary(), [fit.params for fit in comparison.fits]

        comparison = run_workload()[0]
        fits = [
            comparison.fit(distribution, copula)
            for copula in ("independence", *COPULAS)
            for distribution in DISTRIBUTIONS
        ]
        payload[str(seed)] = build_template_input(fits)
        logliks.append([fit.loglik for fit in fits])
        seconds += measure_cpu_seconds(run_workload, repeats=3)

    peer_results = run_r(Path(__file__).with_suffix(".R"), payload).values()
    peer_logliks = np.array([peer_result["loglik"] for peer_result in peer_results], dtype=float)
    difference = require_agreement(logliks, peer_logliks[..., 1], tolerance=0.02)
    # From one start TMB may converge to a lower local maximum, but must not find a higher one.
    require_agreement(np.fmax(peer_logliks[..., 0], logliks), logliks, tolerance=0.05)
    return Comparison(
        work="The 12-model harms table, 13 arms",
        peer="a TMB template",
        target=10,
        seconds=seconds / len(SEED_OUTCOME_PAIRS),
        peer_seconds=sum(peer_result["seconds"] for peer_result in peer_results)
        / len(SEED_OUTCOME_PAIRS),
        compared="log-likelihoods at our estimates",
        difference=difference,
    )


ROWS = {"incidence": compare_with_tmb}
