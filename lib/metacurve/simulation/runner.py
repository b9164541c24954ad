"""Run a study's replicates in batches, with results independent of the number of workers."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from tqdm import tqdm

from metacurve.numerics.arrays import Ints
from metacurve.numerics.batching import iterate_chunks
from metacurve.parallel import run_locally, run_on_cluster
from metacurve.simulation.checkpoint import Arrays, Checkpoint
from metacurve.validation import require_integer, validate_options

type Experiment = Callable[[Any, list[np.random.Generator]], Arrays]


@validate_options
def run(
    experiment: Experiment,
    scenarios: Sequence[Any],
    *,
    name: str,
    replicates: int,
    seed: int,
    workers: int = 1,
    batch_size: int = 50,
    checkpoint: str | os.PathLike[str] | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> list[Arrays]:
    """Run every replicate of every scenario.

    A replicate's random numbers depend only on ``seed``, its scenario's values and its index, so
    the results do not depend on workers, batch size, interruptions or the other scenarios.

    Parameters
    ----------
    experiment : callable
        ``experiment(scenario, generators)`` simulates and fits one data set per random generator.
        It returns a dictionary of arrays whose first axis is the replicate.
    scenarios : sequence of dataclass instances
        Their fields must be serializable as JSON.
    name : str
        The name of the experiment. A checkpoint with another name is rejected.
    replicates : int
        The number of data sets per scenario.
    seed : int
        A non-negative seed.
    workers : int
        The number of local processes.
    batch_size : int
        The number of replicates per call of ``experiment``.
    checkpoint : path, optional
        A file that stores completed batches. Repeat the call to resume from it.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers replace the local ones.
    progress : bool
        Whether to show a progress bar.

    Returns
    -------
    list of dict
        For each scenario, the arrays of ``experiment``, each of shape (replicates, ...).
    """
    require_integer("seed", seed, minimum=0)
    count_options = {"replicates": replicates, "workers": workers, "batch_size": batch_size}
    for option_name, option_value in count_options.items():
        require_integer(option_name, option_value, minimum=1)
    serialized_scenarios = [_serialize_scenario(scenario) for scenario in scenarios]
    results: list[Arrays] = [{} for _ in scenarios]
    is_pending = np.ones((len(scenarios), replicates), dtype=bool)

    def store_results(scenario_index: int, replicate_indices: Ints, arrays: Arrays) -> None:
        for array_name, array in arrays.items():
            if array_name not in results[scenario_index]:
                results[scenario_index][array_name] = np.empty(
                    (replicates, *array.shape[1:]), array.dtype
                )
            results[scenario_index][array_name][replicate_indices] = array
        is_pending[scenario_index, replicate_indices] = False

    with ExitStack() as stack:
        checkpoint_store = None
        if checkpoint is not None:
            parameters = {"name": name, "replicates": int(replicates), "seed": int(seed)}
            checkpoint_store = stack.enter_context(
                Checkpoint(checkpoint, parameters | {"scenarios": serialized_scenarios})
            )
            for batch in checkpoint_store.load_batches():
                store_results(*batch)
        progress_bar = stack.enter_context(
            tqdm(
                total=is_pending.size,
                initial=int((~is_pending).sum()),
                desc=name,
                disable=not progress,
            )
        )
        tasks = (
            partial(
                _run_batch,
                experiment,
                scenarios[scenario_index],
                scenario_index,
                replicate_indices,
                seed,
            )
            for scenario_index, replicate_indices in _iterate_pending_batches(
                is_pending.copy(), batch_size
            )
        )
        batches = (
            run_locally(tasks, workers) if scheduler is None else run_on_cluster(tasks, scheduler)
        )
        for batch in batches:
            if checkpoint_store is not None:
                checkpoint_store.save_batch(*batch)
            store_results(*batch)
            progress_bar.update(len(batch[1]))
    return results


def create_generators(
    scenario: Any, replicate_indices: Sequence[int] | Ints, seed: int
) -> list[np.random.Generator]:
    """Create a random generator for each of ``replicate_indices``.

    Each stream depends only on ``seed``, the fields of ``scenario`` and the replicate index.
    """
    scenario_json = json.dumps(_serialize_scenario(scenario), sort_keys=True)
    scenario_hash = int.from_bytes(hashlib.sha256(scenario_json.encode()).digest()[:16])
    return [
        np.random.default_rng(
            np.random.SeedSequence(seed, spawn_key=(scenario_hash, int(replicate_index)))
        )
        for replicate_index in replicate_indices
    ]


def _serialize_scenario(scenario: Any) -> dict[str, Any]:
    """Convert the fields of ``scenario`` to JSON values, with integers as floats."""
    scenario_json = json.dumps(dataclasses.asdict(scenario), default=lambda array: array.tolist())
    return json.loads(scenario_json, parse_int=float)


def _iterate_pending_batches(
    pending_mask: np.ndarray, batch_size: int
) -> Iterator[tuple[int, Ints]]:
    for scenario_index, is_pending in enumerate(pending_mask):
        replicate_indices = np.flatnonzero(is_pending)
        for chunk in iterate_chunks(len(replicate_indices), 1, batch_size):
            yield scenario_index, replicate_indices[chunk]


def _run_batch(
    experiment: Experiment, scenario: Any, scenario_index: int, replicate_indices: Ints, seed: int
) -> tuple[int, Ints, Arrays]:
    return (
        scenario_index,
        replicate_indices,
        experiment(scenario, create_generators(scenario, replicate_indices, seed)),
    )
