import numpy as np
import pytest
from statsmodels.duration.survfunc import SurvfuncRight

from metacurve.harms.follow_up.kaplan_meier import (
    compute_kaplan_meier,
    count_at_risk,
    evaluate_survival_before,
)


def test_kaplan_meier_matches_statsmodels_with_ties_and_padding():
    rng = np.random.default_rng(2)
    time, event = rng.integers(1, 15, (3, 60)).astype(float), rng.random((3, 60)) < 0.7
    padded_curves = compute_kaplan_meier(
        np.pad(time, [(0, 0), (0, 9)]), np.pad(event, [(0, 0), (0, 9)])
    )
    for arm_index in range(3):
        reference_fit = SurvfuncRight(time[arm_index], event[arm_index])
        actual_survival = evaluate_survival_before(*padded_curves, reference_fit.surv_times + 0.5)[
            arm_index
        ]
        assert actual_survival == pytest.approx(reference_fit.surv_prob)
        assert list(count_at_risk(time, reference_fit.surv_times)[arm_index]) == list(
            reference_fit.n_risk
        )
