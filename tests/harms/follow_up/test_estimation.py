import pandas as pd

from benchmarks.validation.follow_up import compute_relative_errors


def test_estimated_mean_matches_reconstructed_patients(reference):
    patients = pd.read_csv(reference / "harms/bevacizumab_reconstructed_patients.csv")
    relative_errors = compute_relative_errors(patients).abs()
    assert relative_errors["interpolated"].count() == 24
    assert relative_errors["interpolated"].max() < 0.04
    assert relative_errors["observed"].mean() < 0.10
    assert relative_errors["reverse_km"].mean() < 0.05
