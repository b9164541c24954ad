from metacurve import accuracy, datasets
from tests.accuracy.two_stage.examples import read_rows, simulate_data, simulate_patient_data


def test_nonmonotone_estimates_are_noted():
    data = read_rows(
        *[(study, 1, 60, 40, 30, 70) for study in "ABC"],
        *[(study, 2, 80, 20, 10, 90) for study in "DEF"],
        ("G", 1, 7, 3, 3, 7),
        ("G", 2, 6, 4, 1, 9),
    )
    fit = accuracy.fit_two_stage(data, covariance="compound_symmetry")
    (note,) = (note for note in fit.structured_notes if note.code == "nonmonotone_estimates")
    assert "sensitivity at threshold 2" in note.text
    assert "nonmonotone_estimates" not in accuracy.fit_two_stage(simulate_data()).note_codes


def test_small_strata_are_noted():
    small_strata_fit, large_strata_fit = (
        accuracy.fit_two_stage(data, covariates=["age", "sex"])
        for data in (datasets.phq9_like(thresholds=[9, 10]), simulate_patient_data())
    )
    assert "small_strata" in small_strata_fit.note_codes
    assert "small_strata" not in large_strata_fit.note_codes


def test_binning_note_names_only_continuous_covariates():
    fit = accuracy.fit_two_stage(simulate_patient_data(), covariates=["age", "sex"])
    (note,) = (note for note in fit.structured_notes if note.code == "covariate_binned")
    assert "age" in note.text
    assert "sex" not in note.text


def test_unstructured_covariance_with_few_studies_is_noted():
    unstructured_fit = accuracy.fit_two_stage(simulate_data(2, 8), covariance="unstructured")
    assert "overparameterized_covariance" in unstructured_fit.note_codes
    assert "overparameterized_covariance" not in unstructured_fit.refit(covariance="ar1").note_codes
