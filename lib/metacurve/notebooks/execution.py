"""Execute a converted notebook with papermill."""

import logging
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import papermill
import psutil
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from traitlets.config import Config

from metacurve.errors import DataError
from metacurve.notebooks import inline_expressions, kernel_faults, outputs

# papermill logs the death of a kernel, which is either raised as an error or an interruption.
logging.getLogger("papermill").addHandler(logging.NullHandler())


class ChapterError(RuntimeError):
    """Raised if the kernel stops, or a cell raises an exception other than ``DataError``."""


class CurrentPythonKernelManager(AsyncKernelManager):
    """A kernel manager that uses this interpreter, ignoring the user's ``python3`` kernelspec."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.kernel_spec_manager = KernelSpecManager(kernel_dirs=[])
        self.transport_encryption = "auto"


def execute_notebook(
    notebook: Any, parameters: Mapping[str, Any], *, show_progress: bool = True
) -> tuple[Any, list[str]]:
    """Execute ``notebook`` in the working directory, with its ``{eval}`` prose as code cells.

    ``parameters`` overrides the values in its ``parameters`` cell. ``show_progress`` enables a
    progress bar if stderr is a terminal.

    Returns
    -------
    notebook : NotebookNode
        The executed notebook.
    warnings : list of str
        The distinct warnings that the notebook wrote to stderr.

    Raises
    ------
    DataError
        If a cell raised ``DataError``, with the same faults.
    ChapterError
        If the notebook raised any other exception, or the kernel died.
    """
    inline_expressions.convert_prose_cells(notebook)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as ipython_directory:
        connection_file = str(Path(ipython_directory, "connection.json"))
        try:
            executed_notebook = papermill.execute_notebook(
                notebook,
                None,
                parameters=dict(parameters),
                progress_bar=show_progress and sys.stderr.isatty() and {"leave": False},
                kernel_manager_class=CurrentPythonKernelManager,
                config=Config(KernelManager={"connection_file": connection_file}),
                # Neither the user's IPython settings nor their own .py files may alter a result.
                extra_arguments=[
                    f"--ipython-dir={ipython_directory}",
                    "--InteractiveShellApp.ignore_cwd=True",
                    "--InteractiveShellApp.exec_PYTHONSTARTUP=False",
                    f"--ext={kernel_faults.__name__}",
                    "--InteractiveShell.colors=nocolor",
                    "--matplotlib=inline",
                    "--log-level=CRITICAL",
                ],
            )
        except papermill.PapermillExecutionError as error:
            if faults := kernel_faults.load_faults(ipython_directory):
                raise DataError(*faults) from None
            raise ChapterError("\n".join(error.traceback)) from None
        except KeyboardInterrupt:
            # asyncio would log a traceback for the task of the abandoned cell.
            logging.getLogger("asyncio").disabled = True
            # nbclient does not stop a kernel that is still starting.
            for child_process in psutil.Process().children():
                child_process.kill()
            raise
        except RuntimeError as error:
            raise ChapterError(
                f"The Python kernel stopped ({error}), perhaps for lack of memory, or of disk "
                f"space in {tempfile.gettempdir()}."
            ) from None
    _remove_execution_metadata(executed_notebook)
    return executed_notebook, outputs.sanitize_outputs(executed_notebook)


def _remove_execution_metadata(notebook: Any) -> None:
    """Remove papermill's metadata from ``notebook``."""
    del notebook.metadata["papermill"]
    for cell in notebook.cells:
        for metadata_key in ("papermill", "execution"):
            cell.metadata.pop(metadata_key, None)
