"""Store a simulation's completed batches, so that an interrupted run can resume.

Format 1 is an SQLite database, whose commits are atomic even under SIGKILL. Its one ``run`` row
holds the parameters as JSON. Each ``batches`` row holds a scenario index, the replicate indices as
JSON, and their results as a NumPy ``.npz`` archive. Nothing is pickled.
"""

import io
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any, Self

import numpy as np

from metacurve.errors import DataError, Fault
from metacurve.numerics.arrays import Ints

type Arrays = dict[str, np.ndarray]

APPLICATION_ID = int.from_bytes(b"MCRV")
FORMAT_VERSION = 1


class Checkpoint:
    """An open checkpoint database at ``path``, created if it does not exist.

    ``DataError`` is raised if the file was created with different ``parameters``.
    """

    def __init__(self, path: str | os.PathLike[str], parameters: dict[str, Any]) -> None:
        self._path = os.fspath(path)
        with ExitStack() as stack:
            try:
                self._database = stack.enter_context(closing(sqlite3.connect(self._path)))
                if self._query_scalar("SELECT count(*) FROM sqlite_master") == 0:
                    self._create_tables(parameters)
                self._validate_parameters(parameters)
            except sqlite3.DatabaseError as error:
                raise self._create_error(
                    f"This cannot be opened as a checkpoint: {error}."
                ) from None
            stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def load_batches(self) -> Iterator[tuple[int, Ints, Arrays]]:
        """Yield the scenario index, replicate indices and results of each saved batch."""
        query = "SELECT scenario, replicates, results FROM batches"
        for scenario_index, replicate_indices, archive in self._database.execute(query):
            yield (
                scenario_index,
                np.array(json.loads(replicate_indices)),
                dict(np.load(io.BytesIO(archive))),
            )

    def save_batch(self, scenario_index: int, replicate_indices: Ints, arrays: Arrays) -> None:
        """Commit one batch: the ``arrays`` of ``replicate_indices`` in ``scenario_index``."""
        archive = io.BytesIO()
        np.savez(archive, allow_pickle=False, **arrays)
        row = (scenario_index, json.dumps(replicate_indices.tolist()), archive.getvalue())
        try:
            with self._database:
                self._database.execute("INSERT INTO batches VALUES (?, ?, ?)", row)
        except sqlite3.OperationalError as error:
            problem = f"A batch could not be saved: {error}."
            remedy = "The earlier batches are intact. Correct that, and repeat the call to resume."
            raise DataError(Fault(problem, remedy, file=self._path)) from None

    def _create_tables(self, parameters: dict[str, Any]) -> None:
        with self._database as database:
            database.execute("BEGIN")
            database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            database.execute("CREATE TABLE run (parameters)")
            database.execute("CREATE TABLE batches (scenario, replicates, results)")
            database.execute("INSERT INTO run VALUES (?)", (json.dumps(parameters),))

    def _validate_parameters(self, parameters: dict[str, Any]) -> None:
        if self._query_scalar("PRAGMA application_id") != APPLICATION_ID:
            raise self._create_error("This is not a metacurve checkpoint.")
        if self._query_scalar("PRAGMA user_version") > FORMAT_VERSION:
            raise self._create_error("A later release of metacurve wrote this checkpoint.")
        stored_parameters = json.loads(self._query_scalar("SELECT parameters FROM run"))
        changed_keys = [
            parameter_name
            for parameter_name, parameter_value in parameters.items()
            if stored_parameters.get(parameter_name) != parameter_value
        ]
        if changed_keys:
            raise self._create_error(
                f"This checkpoint is from a run that differs in its {' and '.join(changed_keys)}."
            )

    def _query_scalar(self, query: str) -> Any:
        return self._database.execute(query).fetchone()[0]

    def _create_error(self, problem: str) -> DataError:
        return DataError(Fault(problem, "It is unchanged. Choose another file.", file=self._path))
