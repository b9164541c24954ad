"""Test that a model needs only a package and a registry entry to appear in every interface."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import metacurve
from metacurve import accuracy, harms
from metacurve.resources import get_data_directory

MODEL_PACKAGE_SOURCE = """
from dataclasses import dataclass, fields

from metacurve.accuracy.ordinal import OrdinalFit, fit_ordinal


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ToyModelFit(OrdinalFit):
    model = "toy-model"


def fit_toy_model(data, **options):
    fit = fit_ordinal(data, **options)
    values = {field.name: getattr(fit, field.name) for field in fields(fit) if field.init}
    return ToyModelFit(**values | {"fitter": fit_toy_model})
"""

CLIENT_SCRIPT = """
import sys

from metacurve import accuracy
from metacurve.cli import main

data = accuracy.read(sys.argv[1])
assert {"fit_toy_model", "ToyModelFit"} <= set(accuracy.__all__)
assert isinstance(accuracy.fit_toy_model(data), accuracy.ToyModelFit)
assert isinstance(accuracy.compare_models(data).fits["toy-model"], accuracy.ToyModelFit)
assert isinstance(accuracy.review(data, model="toy-model").fit, accuracy.ToyModelFit)
main(["accuracy", "--help"])
"""


def test_registered_model_is_available_in_every_interface(tmp_path):
    package_directory = tmp_path / "metacurve"
    shutil.copytree(Path(metacurve.__file__).parent, package_directory)
    (package_directory / "accuracy" / "toy_model").mkdir()
    (package_directory / "accuracy" / "toy_model" / "__init__.py").write_text(MODEL_PACKAGE_SOURCE)
    registry_path = package_directory / "accuracy" / "options.py"
    last_line = '    AccuracyModel("distributional"),\n'
    source = registry_path.read_text(encoding="utf-8")
    source = source.replace(last_line, f'{last_line}    AccuracyModel("toy-model"),\n')
    registry_path.write_text(source, encoding="utf-8")

    command = [sys.executable, "-c", CLIENT_SCRIPT, get_data_directory() / "cage_like.csv"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "distributional|toy-model]" in result.stdout


@pytest.mark.parametrize("subject", [accuracy, harms])
def test_every_model_package_has_the_standard_modules(subject):
    for entry in subject.MODELS.values():
        module_names = {
            path.stem for path in Path(entry.import_package().__file__).parent.glob("*.py")
        }
        assert {"estimation", "fit", "notes"} <= module_names, entry.name
        assert all(callable(getattr(subject, export_name)) for export_name in entry.exported_names)
