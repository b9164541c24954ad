import pandas as pd
import pytest

from metacurve import accuracy, harms

STUDY_EXPORTS = [
    (accuracy, "simulation_study"),
    (accuracy, "calibration_study"),
    (harms, "calibration_study"),
    (harms, "simulation_study"),
    (harms, "censoring_study"),
    (harms, "harmless_drug_study"),
]


@pytest.fixture(
    params=STUDY_EXPORTS, ids=lambda study_export: f"{study_export[0].__name__}.{study_export[1]}"
)
def study(request):
    return getattr(*request.param)


def test_stored_slice_is_reproducible(study):
    run_metadata = study.stored_run()
    stored_table = pd.read_csv(study.stored_file("_slice.csv"))
    scenarios = [
        study.scenario(scenario_number) for scenario_number in stored_table.scenario.unique()
    ]
    recomputed_table = study.run(
        scenarios, replicates=run_metadata["slice"], seed=run_metadata["seed"], progress=False
    )
    pd.testing.assert_frame_equal(
        recomputed_table[stored_table.columns],
        stored_table,
        check_dtype=False,
        rtol=1e-3,
        atol=1e-6,
    )


def test_every_scenario_is_stored_and_converged(study):
    stored_table = study.stored()
    assert set(stored_table.scenario) == set(range(1, len(study.scenarios) + 1))
    expected_count = {"calibration": 1500, "harms_calibration": 250}.get(study.name, 1000)
    assert (stored_table.replicates == expected_count).all()
    assert stored_table.convergence.min() >= 0.995


def test_default_accuracy_intervals_have_nominal_coverage():
    stored_table = accuracy.simulation_study.stored()
    true_model_coverage = stored_table.query(
        "generator == 'ordinal' and model == 'ordinal'"
    ).coverage
    assert 0.93 <= true_model_coverage.mean() <= 0.97 and true_model_coverage.min() >= 0.915
    coverage_by_model = stored_table.query("scenario <= 16").groupby("model").coverage.mean()
    assert len(coverage_by_model) == 3 and coverage_by_model.between(0.92, 0.975).all()


def test_default_bivariate_intervals_are_calibrated_and_informative():
    stored_table = accuracy.calibration_study.stored()
    assert 0.94 <= stored_table.coverage.mean() <= 0.98 and stored_table.coverage.min() >= 0.91
    assert stored_table.prediction_coverage.mean() >= 0.90
    typical_rows = stored_table.query("sd == 0.7 and measure == 'sensitivity'").set_index("studies")
    assert typical_rows.median_width[2] < 0.55 and typical_rows.median_width[3] < 0.33
    width_ratios = typical_rows.median_width / typical_rows.t_median_width
    assert width_ratios[[13, 30]].between(0.95, 1.05).all()


def test_default_adverse_event_intervals_are_calibrated():
    by_quantity = harms.calibration_study.stored().groupby("quantity")
    assert by_quantity.coverage.mean().min() >= 0.94 and by_quantity.coverage.min().min() >= 0.90
    assert by_quantity.prediction_coverage.mean().min() >= 0.90
    risk_rows = harms.calibration_study.stored().query("quantity != 'hazard ratio'")
    assert risk_rows.median_relative_estimate.between(1 / 1.3, 1.3).all()


def test_hazard_ratio_controls_type_i_error_in_the_null_scenario():
    stored_table = harms.harmless_drug_study.stored()
    crude_rows, constant_hazard_rows, shape_sensitivity_rows = (
        method_rows.set_index("shape")
        for _, method_rows in stored_table.groupby("method", sort=False)
    )
    assert crude_rows.alarms.min() > 0.5
    assert 0.93 <= constant_hazard_rows.coverage[1.0] <= 0.97
    assert shape_sensitivity_rows.coverage.min() >= 0.93
    # At either end of the shape range, one limit is that of the true shape.
    assert shape_sensitivity_rows.coverage[[0.5, 1.5]].max() <= 0.99
