"""Measure the coverage of intervals derived from a fit, on data from the ordinal model.

Usage: python benchmarks/validation/accuracy_summaries.py [REPLICATES] [MODEL ...]
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

from metacurve import accuracy
from metacurve.accuracy.ordinal.simulate import typical_data_sets

THRESHOLDS = np.arange(1, 9)
MIDDLE_THRESHOLD_INDEX = 3


def check_coverage(fit, true_logits):
    """Return whether each 95% interval of ``fit`` contains its true value, by quantity.

    ``true_logits`` has the logit sensitivities and specificities, with shape (thresholds, 2).
    """
    sensitivity, specificity = expit(true_logits).T
    false_positive_rates = 1 - specificity
    likelihood_ratio_row = fit.likelihood_ratios().summary().iloc[MIDDLE_THRESHOLD_INDEX]
    curve = fit.roc().summary()
    roc_band_row = {
        column: np.interp(
            false_positive_rates[MIDDLE_THRESHOLD_INDEX], curve.false_positive_rate, curve[column]
        )
        for column in curve
    }
    if fit.roc_line():
        false_positive_rate_grid = (np.arange(20_000) + 0.5) / 20_000
        roc_line_coefficients = np.polyfit(-true_logits[:, 1], true_logits[:, 0], 1)
        true_auc = expit(
            np.polyval(
                roc_line_coefficients,
                np.log(false_positive_rate_grid / (1 - false_positive_rate_grid)),
            )
        ).mean()
    else:
        true_auc = np.trapezoid([0, *sensitivity[::-1], 1], [0, *false_positive_rates[::-1], 1])
    best_threshold_row = fit.best_threshold().summary().iloc[0]
    rows_and_true_values = {
        "lr_positive": (
            likelihood_ratio_row,
            (sensitivity / false_positive_rates)[MIDDLE_THRESHOLD_INDEX],
        ),
        "lr_negative": (
            likelihood_ratio_row,
            ((1 - sensitivity) / specificity)[MIDDLE_THRESHOLD_INDEX],
        ),
        "diagnostic_odds_ratio": (
            likelihood_ratio_row,
            np.exp(true_logits[MIDDLE_THRESHOLD_INDEX].sum()),
        ),
        "sensitivity": (roc_band_row, sensitivity[MIDDLE_THRESHOLD_INDEX]),
        "area": (fit.area().summary().iloc[1], true_auc),
        "threshold": (best_threshold_row, THRESHOLDS[np.argmax(sensitivity + specificity)]),
    }
    return {
        quantity_name: row[f"{quantity_name}_low"] <= true_value <= row[f"{quantity_name}_high"]
        for quantity_name, (row, true_value) in rows_and_true_values.items()
    }


def estimate_coverage(replicate_count, model_names):
    """Tabulate the coverage of each interval (rows) under each of ``model_names`` (columns).

    Every model is fitted to the same ``replicate_count`` simulated data sets.
    """
    positives, totals, true_logits = typical_data_sets(len(THRESHOLDS), replicate_count, seed=1)
    data_sets = [
        accuracy.from_arrays(*count_arrays, THRESHOLDS)
        for count_arrays in zip(positives, totals, strict=True)
    ]
    coverage_by_model = {
        model_name: pd.DataFrame(
            check_coverage(getattr(accuracy, f"fit_{model_name}")(data), true_logits)
            for data in data_sets
        ).mean()
        for model_name in model_names
    }
    row_labels = {"sensitivity": "ROC band", "threshold": "best threshold"}
    return pd.DataFrame(coverage_by_model).rename(index=row_labels)


if __name__ == "__main__":
    replicate_count = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    print(
        estimate_coverage(
            replicate_count, sys.argv[2:] or ["bivariate", "ordinal", "two_stage"]
        ).round(3)
    )
