"""Test that each fault declares, in its fields, the options and models that its text names."""

import ast
import pickle
import re
from pathlib import Path

import metacurve
from metacurve import accuracy
from metacurve.cli.messages import build_report_hints
from metacurve.errors import DataError, Fault

OPTION_NAMES = {
    *build_report_hints("accuracy").hint_by_option,
    *build_report_hints("harms").hint_by_option,
}


def find_undeclared_names(source):
    """Yield (line, name) for each option or model that a fault in ``source`` does not declare.

    A name counts if it occurs in the fault's literal text but not in its keyword arguments.
    """
    for call in ast.walk(ast.parse(source)):
        if not isinstance(call, ast.Call):
            continue
        if ast.unparse(call.func).rpartition(".")[2] not in ("DataError", "Fault", "add_faults"):
            continue
        nodes = [node for argument in call.args for node in ast.walk(argument)]
        if any(isinstance(node, ast.Name) and node.id == "Fault" for node in nodes):
            continue
        literal_text = " ".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
        mentioned_names = set(re.findall(r"(\w+)=", literal_text)) & OPTION_NAMES
        mentioned_names |= {
            name for name, entry in accuracy.MODELS.items() if entry.function_name in literal_text
        }
        declared_keywords = " ".join(ast.unparse(keyword.value) for keyword in call.keywords)
        yield from (
            (call.lineno, name) for name in mentioned_names if repr(name) not in declared_keywords
        )


def test_every_fault_declares_the_options_and_models_that_it_names():
    undeclared_names = [
        (str(path), *line_and_name)
        for path in Path(metacurve.__file__).parent.rglob("*.py")
        for line_and_name in find_undeclared_names(path.read_text(encoding="utf-8"))
    ]
    assert undeclared_names == []


def test_undeclared_names_are_detected():
    source = 'DataError(f"Set where={x} or sheet=, or use fit_ordinal.", options=("sheet",))'
    assert sorted(find_undeclared_names(source)) == [(1, "ordinal"), (1, "where")]


def test_faults_survive_pickling():
    error = DataError("Invalid.", Fault("Missing.", row=3), options=("where",))
    assert pickle.loads(pickle.dumps(error)).faults == error.faults
