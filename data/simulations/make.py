"""Regenerate a stored simulation study: ``python data/simulations/make.py NAME --workers 2``."""

import json
import time

import click
import numpy as np

from metacurve import accuracy, harms, simulation

STUDIES = {
    "accuracy": lambda: accuracy.simulation_study,
    "calibration": lambda: accuracy.calibration_study,
    "harms_calibration": lambda: harms.calibration_study,
    "harms": lambda: harms.simulation_study,
    "censoring": lambda: harms.censoring_study,
    "harmless_drug": lambda: harms.harmless_drug_study,
}
DEFAULT_SETTINGS = {"replicates": 1000, "seed": 1}
# The accuracy calibration is judged by its lowest coverage, which needs a small Monte Carlo error.
# The adverse-event one has the slowest fits, and its priors were chosen with the default seed.
SETTINGS_BY_STUDY = {
    "calibration": {"replicates": 1500},
    "harms_calibration": {"replicates": 250, "seed": 2},
}
# The table of a few scenarios' first replicates is stored too, so that a test can rerun them.
SLICE_REPLICATES = 4


def add_cpu_timing(experiment):
    """Wrap ``experiment`` to add the mean CPU time per replicate to its results."""

    def run_and_time(scenario, generators):
        start_time = time.process_time()
        results = experiment(scenario, generators)
        seconds_per_replicate = (time.process_time() - start_time) / len(generators)
        return results | {"cpu_seconds": np.full(len(generators), seconds_per_replicate)}

    return run_and_time


@click.command()
@click.argument("name", type=click.Choice(list(STUDIES)))
@click.option("--workers", default=1, help="Local processes.")
@click.option("--checkpoint", help="A file to resume from after an interruption.")
@click.option("--scheduler", help="The address of a Dask scheduler.")
def main(name, **options):
    study = STUDIES[name]()
    settings = DEFAULT_SETTINGS | SETTINGS_BY_STUDY.get(name, {})
    results = simulation.run(
        add_cpu_timing(study.experiment), study.scenarios, name=name, **settings, **options
    )
    cpu_minutes = sum(arrays.pop("cpu_seconds").sum() for arrays in results) / 60
    scenario_slice = slice(None, None, len(results) // 5 + 1)
    slice_results = [
        {array_name: array[:SLICE_REPLICATES] for array_name, array in arrays.items()}
        for arrays in results[scenario_slice]
    ]
    tables = {
        ".csv": study.table(study.scenarios, results),
        "_slice.csv": study.table(study.scenarios[scenario_slice], slice_results).filter(
            regex="(?<!_mcse)$"
        ),
    }
    for file_suffix, table in tables.items():
        table.to_csv(study.stored_file(file_suffix), index=False, float_format="%.5g")
    run_metadata = settings | {"slice": SLICE_REPLICATES, "cpu_minutes": round(cpu_minutes, 1)}
    study.stored_file("_run.json").write_text(json.dumps(run_metadata, indent=2) + "\n")


if __name__ == "__main__":
    main()
