"""The ``Study`` class, which runs scenarios and tabulates or loads their performance."""

import dataclasses
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from metacurve.errors import DataError
from metacurve.resources import get_data_directory
from metacurve.simulation.checkpoint import Arrays
from metacurve.simulation.runner import Experiment, run
from metacurve.validation import require_choice


@dataclass(frozen=True, repr=False)
class Study:
    """The scenarios, experiment and performance measures of a simulation study.

    Attributes
    ----------
    name : str
        The name in checkpoints and in the files of the stored run.
    scenarios : tuple
        The scenarios, as dataclass instances.
    experiment : callable
        Simulates and fits a batch of replicates, as for :func:`run`.
    measure : callable
        ``measure(scenario, arrays)`` computes the table of performance measures of one scenario.
    """

    name: str
    scenarios: tuple[Any, ...]
    experiment: Experiment
    measure: Callable[[Any, Arrays], pd.DataFrame]

    def scenario(self, number: int, changes: Mapping[str, Any] | None = None) -> Any:
        """Return a copy of scenario ``number``, with ``changes`` applied to its fields.

        Parameters
        ----------
        number : int
            The scenario number, from 1.
        changes : mapping, optional
            New values, by field name.
        """
        require_choice("scenario", number, range(1, len(self.scenarios) + 1))
        scenario = self.scenarios[int(number) - 1]
        changes = {} if changes is None else changes
        if not isinstance(changes, Mapping):
            raise DataError(
                f"Design values must be a dictionary by name, in braces, not {changes!r}."
            )
        defaults = {field.name: field.default for field in dataclasses.fields(scenario)}
        for field_name in changes:
            require_choice("A design value", field_name, defaults)
        validated_changes = {
            field_name: _validate_design_value(field_name, value, defaults[field_name])
            for field_name, value in changes.items()
        }
        return dataclasses.replace(scenario, **validated_changes)

    def run(self, scenarios: Sequence[Any] | None = None, **options: Any) -> pd.DataFrame:
        """Simulate and fit the replicates of ``scenarios``, and tabulate the performance.

        Parameters
        ----------
        scenarios : sequence, optional
            Some of the study's scenarios, or new ones of the same type. The default is all.
        **options
            ``replicates``, ``seed`` and the other options of :func:`run`.

        Returns
        -------
        pandas.DataFrame
            The performance measures, as :meth:`table` arranges them.
        """
        scenarios = self.scenarios if scenarios is None else scenarios
        return self.table(scenarios, run(self.experiment, scenarios, name=self.name, **options))

    def table(self, scenarios: Sequence[Any], results: Sequence[Arrays]) -> pd.DataFrame:
        """Tabulate the performance measures of ``scenarios`` from their ``results``.

        Parameters
        ----------
        scenarios : sequence
            The scenarios that were run.
        results : sequence of dict
            Their results, from :func:`run`.

        Returns
        -------
        pandas.DataFrame
            Each scenario's number and scalar fields, then its measures. The study's own scenarios
            are numbered from 1, and any other is numbered 0.
        """
        tables = []
        for scenario, arrays in zip(scenarios, results, strict=True):
            scenario_number = (
                self.scenarios.index(scenario) + 1 if scenario in self.scenarios else 0
            )
            scalar_fields = {
                field_name: field_value
                for field_name, field_value in dataclasses.asdict(scenario).items()
                if np.isscalar(field_value)
            }
            measures = self.measure(scenario, arrays).reset_index(drop=True)
            scenario_columns = pd.DataFrame(
                {"scenario": scenario_number, **scalar_fields}, index=measures.index
            )
            tables.append(pd.concat([scenario_columns, measures], axis=1))
        return pd.concat(tables, ignore_index=True)

    def stored(self) -> pd.DataFrame:
        """Load the table of the full run that is distributed with the book."""
        return pd.read_csv(self.stored_file(".csv"))

    def stored_run(self) -> dict[str, Any]:
        """Load the replicate count, seed and CPU minutes of the stored run."""
        return json.loads(self.stored_file("_run.json").read_text())

    def stored_file(self, ending: str) -> Path:
        """Return the path of the stored file whose name is the study name plus ``ending``."""
        return get_data_directory() / "simulations" / f"{self.name}{ending}"

    def __repr__(self) -> str:
        return f"Study({self.name!r}, {len(self.scenarios)} scenarios)"


def _validate_design_value(field_name: str, value: Any, default: Any) -> Any:
    """Return ``value``, or raise ``DataError`` if it does not match a numeric ``default``.

    A numeric ``default`` requires a finite number, and a tuple requires one or more, which are
    returned as a tuple. The error message names ``field_name``.
    """
    if not isinstance(default, Real | tuple):
        return value
    is_sequence = isinstance(default, tuple)
    numbers = tuple(np.array(value, dtype=object, ndmin=1)) if is_sequence else (value,)
    if not numbers or not all(
        isinstance(number, Real) and math.isfinite(number) for number in numbers
    ):
        expected_type = "a list of numbers" if is_sequence else "a number"
        raise DataError(
            f"{field_name} takes {expected_type}, such as {json.dumps(default)}, not {value!r}."
        )
    return numbers if is_sequence else value
