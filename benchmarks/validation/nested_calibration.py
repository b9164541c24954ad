"""Measure the coverage and the type I error rate of the comparison of equally accurate tests.

A study has 40–200 cases and 100–800 non-cases. The study effects have an SD of 0.6 and a
correlation of −0.4. In the mixed design, 40% of the studies (at least 3) have both tests, and the
others alternate between them.

The replicates of a scenario are the thresholds of one data set. ``fit_bivariate`` fits thresholds
independently in one batch, so one call of ``compare_tests`` or ``likelihood_ratio_test`` covers
every replicate.

    python -m benchmarks.validation.nested_calibration [REPLICATES] [COVARIANCE]
"""

import itertools
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from metacurve import accuracy
from metacurve.accuracy.summaries.refits import refit_to_counts

MEAN_LOGITS = special.logit([0.85, 0.80])
STUDY_COVARIANCE = 0.6**2 * np.array([[1, -0.4], [-0.4, 1]])


def fit_replicates(replicate_count, covariance, study_design, study_count, test_sd):
    """Simulate and fit ``replicate_count`` replicates as the thresholds of one data set.

    If ``study_design`` is "paired", all ``study_count`` studies have both tests, and otherwise 40%
    (at least 3) do. ``test_sd`` is the SD of the study-by-test effects on the logits, and
    ``covariance`` is passed to ``fit_bivariate``.
    """
    paired_count = study_count if study_design == "paired" else max(3, round(0.4 * study_count))
    template_rows = [
        {"study": study, "test": test, "tp": 8, "fn": 2, "fp": 2, "tn": 8}
        for study in range(study_count)
        for test in ("AB" if study < paired_count else "AB"[study % 2])
    ]
    template_fit = accuracy.fit_bivariate(
        accuracy.read(pd.DataFrame(template_rows)),
        covariates="test",
        covariance=covariance,
        pool_thresholds=False,
    )
    counts = template_fit.fitted_counts()
    rng = np.random.default_rng([study_count, paired_count, round(10 * test_sd)])
    study_shape = (replicate_count, study_count, 1)
    totals = rng.integers([40, 100], [201, 801], (*study_shape, 2)) * (counts.totals[..., 0] > 0)
    logits = rng.multivariate_normal(MEAN_LOGITS, STUDY_COVARIANCE, study_shape)
    logits = logits + test_sd * rng.standard_normal(totals.shape)
    positives = rng.binomial(totals, special.expit(logits * [1, -1]))
    return refit_to_counts(
        template_fit,
        replace(
            counts,
            thresholds=np.arange(replicate_count, dtype=float),
            positives=np.moveaxis(positives, 0, -1).astype(float),
            totals=np.moveaxis(totals, 0, -1).astype(float),
        ),
    )


def measure_calibration(fit):
    """Measure the coverage, rejection and convergence rates over the thresholds of ``fit``.

    In the keys of the result, ``se`` is sensitivity and ``sp`` is specificity.
    """
    comparison_table = fit.compare_tests().summary()
    comparison_table["difference"] = (comparison_table.difference_low <= 0) & (
        comparison_table.difference_high >= 0
    )
    comparison_table["ratio"] = (comparison_table.ratio_low <= 1) & (
        comparison_table.ratio_high >= 1
    )
    coverage = comparison_table.groupby("measure")[["difference", "ratio"]].mean()
    return {
        f"{measure_prefix}_{effect_scale}": coverage.loc[measure, effect_scale]
        for measure_prefix, measure in (("se", "sensitivity"), ("sp", "specificity"))
        for effect_scale in coverage
    } | {
        "rejected": (fit.likelihood_ratio_test().summary().p_value < 0.05).mean(),
        "converged": fit._threshold_estimates.converged.mean(),
    }


if __name__ == "__main__":
    replicate_count = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    covariance = sys.argv[2] if len(sys.argv) > 2 else None
    scenarios = itertools.product((0.4, 0.2, 0.0), (5, 12, 30), ("mixed", "paired"))
    for test_sd, study_count, study_design in scenarios:
        fit = fit_replicates(replicate_count, covariance, study_design, study_count, test_sd)
        formatted_rates = (
            f"{rate_name} {rate:.3f}" for rate_name, rate in measure_calibration(fit).items()
        )
        print(
            f"{study_count:2} studies, {study_design:6}, SD {test_sd}:",
            *formatted_rates,
            sep="  ",
            flush=True,
        )
