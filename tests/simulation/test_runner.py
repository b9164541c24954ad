import shutil
import sqlite3
import tracemalloc
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from metacurve import DataError, simulation


@dataclass(frozen=True)
class NormalScenario:
    mean: float
    size: int = 5


SCENARIOS = [NormalScenario(0.0), NormalScenario(2.5)]


def simulate_means(scenario, generators):
    draws = np.array([rng.normal(scenario.mean, size=scenario.size) for rng in generators])
    return {"estimate": draws.mean(axis=1), "positive": draws[:, :2] > 0}


def run_simulation(experiment=simulate_means, scenarios=SCENARIOS, **options):
    defaults = {"name": "means", "replicates": 12, "seed": 7, "batch_size": 5, "progress": False}
    return simulation.run(experiment, scenarios, **defaults | options)


def test_results_are_independent_of_batch_size_and_other_scenarios():
    expected = run_simulation()
    np.testing.assert_equal(run_simulation(batch_size=1), expected)
    single_scenario_results = run_simulation(scenarios=[NormalScenario(2.5)], replicates=4)[0]
    np.testing.assert_equal(single_scenario_results["estimate"], expected[1]["estimate"][:4])
    np.testing.assert_equal(run_simulation(scenarios=[NormalScenario(0)])[0], expected[0])


def test_replicates_have_distinct_random_streams():
    errors = [
        result["estimate"] - scenario.mean
        for seed in (1, 2)
        for scenario, result in zip(SCENARIOS, run_simulation(seed=seed), strict=True)
    ]
    assert len(np.unique(np.round(errors, 10))) == 48


def test_resumed_run_executes_only_pending_replicates(tmp_path):
    batch_sizes = []

    def simulate_until_interrupt(scenario, generators):
        if sum(batch_sizes) == 17:
            raise KeyboardInterrupt
        return simulate_and_count(scenario, generators)

    def simulate_and_count(scenario, generators):
        batch_sizes.append(len(generators))
        return simulate_means(scenario, generators)

    with pytest.raises(KeyboardInterrupt):
        run_simulation(simulate_until_interrupt, checkpoint=tmp_path / "run")
    np.testing.assert_equal(
        run_simulation(simulate_and_count, checkpoint=tmp_path / "run", batch_size=3),
        run_simulation(),
    )
    assert sum(batch_sizes) == 24


@pytest.mark.parametrize(
    "changed_options",
    [{"seed": 8}, {"replicates": 13}, {"name": "other"}, {"scenarios": [NormalScenario(1.0)]}],
)
def test_checkpoint_with_other_parameters_is_rejected_unchanged(tmp_path, changed_options):
    path = tmp_path / "run"
    run_simulation(checkpoint=path)
    original_bytes = path.read_bytes()
    with pytest.raises(DataError, match=f"differs in its {next(iter(changed_options))}"):
        run_simulation(checkpoint=path, **changed_options)
    assert path.read_bytes() == original_bytes


def test_invalid_checkpoint_files_are_rejected_unchanged(tmp_path):
    csv_path, database_path, newer_format_path = (
        tmp_path / "data.csv",
        tmp_path / "other.db",
        tmp_path / "later",
    )
    csv_path.write_text("study,tp,fp,fn,tn\n")
    sqlite3.connect(database_path).execute("CREATE TABLE patients (id)").connection.close()
    run_simulation(checkpoint=newer_format_path)
    sqlite3.connect(newer_format_path).execute("PRAGMA user_version = 2").connection.close()
    for path, expected_message in [
        (csv_path, "cannot be opened"),
        (database_path, "not a meta"),
        (newer_format_path, "later rel"),
    ]:
        original_bytes = path.read_bytes()
        with pytest.raises(DataError, match=expected_message):
            run_simulation(checkpoint=path)
        assert path.read_bytes() == original_bytes


def test_format_1_checkpoint_loads_completely(tmp_path):
    def raise_if_called(scenario, generators):
        raise AssertionError("a stored replicate was run again")

    path = shutil.copy(Path(__file__).with_name("format_1.checkpoint"), tmp_path)
    for stored_results, recomputed_results in zip(
        run_simulation(raise_if_called, checkpoint=path), run_simulation(), strict=True
    ):
        np.testing.assert_allclose(stored_results["estimate"], recomputed_results["estimate"])
        np.testing.assert_equal(stored_results["positive"], recomputed_results["positive"])


def test_memory_grows_only_with_the_results():
    def measure_peak_memory(replicate_count):
        tracemalloc.start()
        run_simulation(
            scenarios=[NormalScenario(0.0, size=5000)], replicates=replicate_count, batch_size=20
        )
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    measure_peak_memory(20)
    assert measure_peak_memory(2000) - measure_peak_memory(100) < 100 * 1900


@pytest.mark.parametrize("invalid_options", [{"replicates": 0}, {"workers": 1.5}, {"seed": -1}])
def test_invalid_sizes_are_named_in_the_error(invalid_options):
    with pytest.raises(DataError, match=next(iter(invalid_options))):
        run_simulation(**invalid_options)


def test_full_disk_gives_a_data_error_and_the_run_resumes(tmp_path, monkeypatch):
    original_connect = sqlite3.connect

    def connect_with_size_limit(path):
        database = original_connect(path)
        database.execute("PRAGMA max_page_count = 4")
        return database

    options = {"replicates": 100, "checkpoint": tmp_path / "run"}
    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", connect_with_size_limit)
        with pytest.raises(DataError, match="could not be saved: database or disk is full"):
            run_simulation(**options)
    np.testing.assert_equal(run_simulation(**options), run_simulation(replicates=100))
