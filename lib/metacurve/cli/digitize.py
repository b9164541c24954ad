"""The ``digitize`` command."""

import io
from pathlib import Path
from typing import Any

import click

from metacurve.cli import flags, values
from metacurve.cli.garbage_collection import freeze_imports
from metacurve.cli.messages import Hints, echo_outcome, translate_errors
lazy from metacurve.formatting import format_csv
lazy from metacurve.harms.data.reading.units import parse_header_unit
lazy from metacurve.harms.digitization import digitize_figure
lazy from metacurve.output_directory import OutputDirectory

DIGITIZE_PARAMETERS = [
    click.Argument(["path"], type=flags.FILE, metavar="FIGURE"),
    click.Option(["--page"], type=int, metavar="N", help="The page of a PDF, counting from 1."),
    click.Option(
        ["--panel"], type=int, metavar="N", help="The chart, counting along each row from the top."
    ),
    *(
        flags.RepeatableOption(
            f"--{axis}-ticks",
            "FIRST,LAST",
            values.parse_number_list,
            f"The numbers on the {axis} axis, if they cannot be read: all, or the first and last.",
        )
        for axis in "xy"
    ),
    click.Option(
        ["--at-risk/--no-at-risk"], default=True, help="Whether to read the numbers at risk."
    ),
    click.Option(
        ["--study"], metavar="NAME", help="The tables' study column. By default, the file's name."
    ),
]
_HINTS = Hints(
    {
        "page": "page= is --page N",
        "panel": "panel= is --panel N",
        "x_ticks": "x_ticks= is --x-ticks FIRST,LAST",
        "y_ticks": "y_ticks= is --y-ticks FIRST,LAST",
        "at_risk": "at_risk=False is --no-at-risk",
    }
)


def write_figure_tables(
    output_directory: Path, path: str, study: str | None, **options: Any
) -> None:
    """Digitize ``path`` with ``options``, and write its tables and overlay as ``study``."""
    with translate_errors(_HINTS):
        with freeze_imports():
            read_figure = digitize_figure
        figure = read_figure(path, **options)
        overlay = io.BytesIO()
        figure.overlay.save(overlay, "PNG")
        files = {"overlay.png": overlay.getvalue()}
        for name, table in {"curves": figure.curves, "at_risk": figure.at_risk}.items():
            table.insert(0, "study", study or Path(path).stem)
            if time_unit := parse_header_unit(figure.time_title):
                table["time_unit"] = time_unit
            files[f"{name}.csv"] = format_csv(table.assign(**table.attrs)).encode()
        OutputDirectory(output_directory, "digitize", [path]).write_files(files)
    click.echo(f"{figure}\n")
    echo_outcome(output_directory / file_name for file_name in sorted(files))
