"""A study's table is independent of how its replicates are scheduled."""

import json
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import pandas as pd
import psutil
import pytest
from distributed import LocalCluster

from metacurve import accuracy

RUN_OPTIONS = {"replicates": 12, "seed": 3, "progress": False}
SCENARIO_NUMBERS = (17, 25)


def run_study(**options):
    study = accuracy.simulation_study
    return study.run(
        [study.scenario(scenario_number) for scenario_number in SCENARIO_NUMBERS],
        **RUN_OPTIONS,
        **options,
    )


@pytest.fixture(scope="module")
def single_worker_table():
    return run_study()


def assert_tables_equal(actual, expected):
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-8, atol=1e-12)


def test_two_workers_match_one(single_worker_table):
    assert_tables_equal(run_study(workers=2, batch_size=5), single_worker_table)


@pytest.mark.parametrize("worker_count", [1, 2])
def test_dask_cluster_matches_one_worker(single_worker_table, worker_count):
    with LocalCluster(
        n_workers=worker_count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        result = run_study(scheduler=cluster.scheduler_address, batch_size=7)
        assert cluster.scheduler.n_tasks >= 4
    assert_tables_equal(result, single_worker_table)


def count_saved_batches(path):
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT count(*) FROM batches").fetchone()[0]
    return 0


def find_running_processes(processes, timeout):
    def is_running(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE
        return False

    deadline = time.monotonic() + timeout
    while any(map(is_running, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return list(filter(is_running, processes))


def test_killed_run_leaves_no_worker_and_resumes(single_worker_table, tmp_path):
    checkpoint_path = tmp_path / "checkpoint"
    options_json = json.dumps(
        RUN_OPTIONS | {"checkpoint": str(checkpoint_path), "batch_size": 1, "workers": 2}
    )
    script = (
        "import json, sys; from metacurve.accuracy import simulation_study as study; "
        f"study.run([study.scenario(n) for n in {SCENARIO_NUMBERS}], **json.loads(sys.argv[1]))"
    )
    with subprocess.Popen([sys.executable, "-c", script, options_json]) as process:
        while process.poll() is None and count_saved_batches(checkpoint_path) < 3:
            time.sleep(0.005)
        child_processes = psutil.Process(process.pid).children()
        process.kill()
    assert len(child_processes) >= 2
    assert not find_running_processes(child_processes, timeout=20)
    assert 3 <= count_saved_batches(checkpoint_path) < 24
    assert_tables_equal(run_study(checkpoint=checkpoint_path), single_worker_table)
