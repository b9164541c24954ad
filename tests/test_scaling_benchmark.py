"""The scaling benchmark has a row for every public function and command."""

import inspect

import pytest

from benchmarks.scaling import accuracy as accuracy_rows
from benchmarks.scaling import commands as command_rows
from benchmarks.scaling import harms as harms_rows
from metacurve import accuracy, harms
from metacurve.cli import main


@pytest.mark.parametrize(("package", "rows"), [(accuracy, accuracy_rows), (harms, harms_rows)])
def test_every_public_function_has_a_row(package, rows):
    row_names = rows.COMPUTATIONS | rows.PRESENTATIONS
    actual = {name.split(",")[0] for name in row_names if not name.startswith("fit.")}
    expected = {name for name in package.__all__ if not inspect.isclass(getattr(package, name))}
    assert actual == expected


def test_every_command_has_a_row():
    row_names = command_rows.FILE_COMMANDS | command_rows.FIXED_SIZE_COMMANDS
    assert {name.split()[0] for name in row_names} == set(main.commands)
