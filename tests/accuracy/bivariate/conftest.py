import numpy as np
import pandas as pd
import pytest
from scipy import special

from metacurve import accuracy


@pytest.fixture
def read_rows():
    """Return a function that reads (tp, fp, fn, tn) ``rows`` with extra ``columns``."""

    def read_table(rows, **columns):
        table = pd.DataFrame(rows, columns=["tp", "fp", "fn", "tn"])
        study_labels = [f"Study {index + 1:02}" for index in range(len(table))]
        return accuracy.read(table.assign(**{"study": study_labels} | columns))

    return read_table


@pytest.fixture
def compute_grid_loglik():
    """Return a function that computes the log-likelihood of (tp, fp, fn, tn) ``rows`` on a grid.

    The trapezium rule has ``node_count`` nodes per axis. ``means`` has the mean logit sensitivity
    and specificity, broadcast to (rows, 2). Rows with equal ``study_labels`` share their random
    effects.
    """

    def compute_loglik(
        rows, means, sd_sensitivity, sd_specificity, correlation, study_labels=None, node_count=201
    ):
        normal_nodes = np.linspace(-7, 7, node_count)
        weights = np.exp(-(normal_nodes[:, None] ** 2 + normal_nodes**2) / 2)
        correlation = np.nan_to_num(correlation)
        sensitivity_effect = sd_sensitivity * normal_nodes[:, None]
        specificity_effect = sd_specificity * (
            correlation * normal_nodes[:, None] + np.sqrt(1 - correlation**2) * normal_nodes
        )
        log_integrands = {}
        row_labels = range(len(rows)) if study_labels is None else study_labels
        means = np.broadcast_to(means, (len(rows), 2))
        for study_label, (tp, fp, fn, tn), mean_logits in zip(row_labels, rows, means, strict=True):
            outcome_terms = (
                (tp, fn, mean_logits[0] + sensitivity_effect),
                (tn, fp, mean_logits[1] + specificity_effect),
            )
            for successes, failures, logit in outcome_terms:
                log_binomial_coefficient = np.log(special.binom(successes + failures, successes))
                log_density = (
                    successes * logit
                    - (successes + failures) * np.logaddexp(0, logit)
                    + log_binomial_coefficient
                )
                log_integrands[study_label] = log_integrands.get(study_label, 0) + log_density
        return sum(
            special.logsumexp(log_integrand, b=weights / weights.sum())
            for log_integrand in log_integrands.values()
        )

    return compute_loglik


@pytest.fixture
def get_note():
    """Return a function that gets the note of ``result`` with ``code``, which must be unique."""

    def get_unique_note(result, code):
        (note,) = (note for note in result.structured_notes if note.code == code)
        return note

    return get_unique_note
