"""The ``accuracy`` and ``harms`` commands: read, analyse and write a report, with no kernel."""

import importlib
import inspect
import threading
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

lazy from tqdm import tqdm

from metacurve.cli.flags import REPORT_PARAMETERS
from metacurve.cli.garbage_collection import freeze_imports
from metacurve.cli.messages import build_report_hints, echo_outcome, translate_errors
lazy from metacurve import plotting
lazy from metacurve.documents.images.rendering import describe_warnings, use_file_backend
lazy from metacurve.output_directory import OutputDirectory

REPORT_FILE_NAMES = ("report.html", "report.docx", "report.ipynb")
ANALYSIS_FUNCTION_NAMES = frozendict(accuracy="review", harms="analyze_outcomes")


class Call(NamedTuple):
    """A library function, and the command's parameter for each of its keywords."""

    function: Callable[..., Any]
    parameter_by_keyword: dict[str, str]

    def select_arguments(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Select this function's keyword arguments from the command's ``arguments``."""
        return {keyword: arguments[name] for keyword, name in self.parameter_by_keyword.items()}


def write_report(subject: str, output_directory: Path, options: Mapping[str, Any]) -> None:
    """Write the report of ``subject``. A ``None`` in ``options`` selects the library's default."""
    # tqdm's default lock starts a second Python process, multiprocessing's resource tracker.
    tqdm.set_lock(threading.RLock())
    package = importlib.import_module(f"metacurve.{subject}")
    file_parameter, *option_names = (str(flag.name) for flag in REPORT_PARAMETERS[subject])
    with freeze_imports():
        read, analysis, arguments = _bind_options(package, subject, option_names, options)
    arguments = {file_parameter: options[file_parameter], **arguments}
    input_files = {
        name: path for name, path in arguments.items() if name.endswith("_file") and path
    }
    with (
        translate_errors(build_report_hints(subject)),
        warnings.catch_warnings(record=True) as caught_warnings,
    ):
        directory = OutputDirectory(output_directory, f"{subject}_report", input_files.values())
        directory.require_writable(REPORT_FILE_NAMES)
        data = read.function(arguments[file_parameter], **read.select_arguments(arguments))
        result = analysis.function(data, **analysis.select_arguments(arguments))
        # A directory name can identify a person or a site, so the notebook has only file names.
        arguments |= {name: Path(path).name for name, path in input_files.items()}
        sources = _generate_sources(subject, file_parameter, read, analysis, arguments)
        with freeze_imports():
            use_file_backend()
            plotting.use_style()
            build_report = package.build_report
        directory.write_files(build_report(result).render_files(sources))
    echo_outcome(
        (output_directory / file_name for file_name in REPORT_FILE_NAMES),
        describe_warnings(str(warning.message) for warning in caught_warnings),
    )


def _bind_options(
    package: Any, subject: str, option_names: list[str], options: Mapping[str, Any]
) -> tuple[Call, Call, dict[str, Any]]:
    """Assign each of ``option_names`` to the analysis if it has that keyword, or else the reader.

    The third result is ``options`` with the functions' defaults in place of ``None``.
    """
    read = Call(package.read, {})
    analysis = Call(getattr(package, ANALYSIS_FUNCTION_NAMES[subject]), {})
    arguments = {}
    for name in option_names:
        keyword = name.removesuffix("_file")
        call = analysis if keyword in inspect.signature(analysis.function).parameters else read
        call.parameter_by_keyword[keyword] = name
        default = inspect.signature(call.function).parameters[keyword].default
        arguments[name] = default if options[name] is None else options[name]
    return read, analysis, arguments


def _generate_sources(
    subject: str, file_parameter: str, read: Call, analysis: Call, arguments: Mapping[str, Any]
) -> list[str]:
    """Generate the notebook's two cells: the ``arguments``, and the calls that use them."""

    def format_call(call: Call, first_argument: str) -> str:
        keywords = (f"{keyword}={name}" for keyword, name in call.parameter_by_keyword.items())
        lines = "".join(f"    {argument},\n" for argument in (first_argument, *keywords))
        return f"{subject}.{call.function.__name__}(\n{lines})"

    assignments = [f"{name} = {value!r}" for name, value in arguments.items()]
    statements = [
        f"from metacurve import {subject}, plotting\n",
        "plotting.use_style()",
        f"data = {format_call(read, file_parameter)}",
        f"review = {format_call(analysis, 'data')}",
        f"{subject}.build_report(review)",
    ]
    return ["\n".join(["# Parameters", *assignments]), "\n".join(statements)]
