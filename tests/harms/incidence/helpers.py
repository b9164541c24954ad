"""Data and reference calculations that the incidence tests share."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import stats

from metacurve import harms
from metacurve.harms.incidence.estimation import estimate_parameters
from metacurve.harms.incidence.profile_intervals import compute_confidence_interval
from metacurve.harms.incidence.targets import build_targets

PROFILE_CUTOFF = stats.chi2.ppf(0.95, 1) / 2
EVENTS, DURATIONS = np.array([9, 14, 31, 38]), np.array([6, 12, 18, 30])
RISK_COLUMNS = ["risk", "risk_low", "risk_high"]


def create_duration_data(events, n=200, duration=DURATIONS, control=None, **columns):
    """Create ``HarmsData`` whose arms have ``n`` patients and a fixed ``duration`` in months.

    ``events`` and ``control`` are the event counts of the drug and control arms, one per study.
    ``columns`` are added to the arms table.
    """
    events_by_arm = {"drug": events} | ({} if control is None else {"control": control})
    columns = {"n": n, "duration": np.resize(duration, len(events)), **columns}
    columns["study"] = [f"Study {study_number:02}" for study_number in range(1, len(events) + 1)]
    tables = [
        pd.DataFrame({"arm": arm, "events": arm_events, **columns})
        for arm, arm_events in events_by_arm.items()
    ]
    return harms.read(pd.concat(tables, ignore_index=True), time_unit="months")


def get_estimates(fit):
    return fit.params.set_index("parameter")["estimate"]


def fit_reference_glm(link, *columns, offset=None):
    design = np.column_stack([np.ones(4), *columns])
    counts = np.column_stack([EVENTS, 200 - EVENTS])
    return sm.GLM(counts, design, family=sm.families.Binomial(link), offset=offset).fit(tol=1e-12)


def compute_log_hazard_widths(model, batch):
    estimates = estimate_parameters(model, batch, refine=False)
    low, high, _ = compute_confidence_interval(
        estimates, build_targets(estimates, np.ones(1), np.empty((1, 0)))
    )
    return high - low
