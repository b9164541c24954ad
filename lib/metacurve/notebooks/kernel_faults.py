"""An IPython extension that passes the faults of a ``DataError`` from a kernel to its parent.

The Jupyter protocol transmits only the name and the text of an exception, so the kernel writes the
faults to a file in its IPython profile, which is private to one execution.
"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from metacurve.errors import DataError, Fault

_FAULTS_FILE_NAME = "faults.json"


def load_ipython_extension(shell: Any) -> None:
    """Register a hook on ``shell`` that saves faults. IPython calls this in the kernel."""

    def save_faults(result: Any) -> None:
        if isinstance(result.error_in_exec, DataError):
            faults = [asdict(fault) for fault in result.error_in_exec.faults]
            path = Path(shell.profile_dir.location, _FAULTS_FILE_NAME)
            path.write_text(json.dumps(faults, default=int))

    shell.events.register("post_run_cell", save_faults)


def load_faults(ipython_directory: str) -> list[Fault]:
    """Load the faults that a kernel saved in ``ipython_directory``, or ``[]`` if there are none."""
    path = Path(ipython_directory, "profile_default", _FAULTS_FILE_NAME)
    return [
        Fault(
            **fields
            | {field_name: tuple(fields[field_name]) for field_name in ("options", "models")}
        )
        for fields in (json.loads(path.read_text()) if path.exists() else ())
    ]
