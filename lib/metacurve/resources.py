"""Locate the package data: the chapters, the example data and the bibliography."""

from importlib.resources import files
from pathlib import Path

_PACKAGE_DIRECTORY = Path(str(files("metacurve")))
# A wheel has the data inside the package. An editable install has them in the repository root.
_ROOT_DIRECTORY = (
    _PACKAGE_DIRECTORY
    if (_PACKAGE_DIRECTORY / "_toc.yml").exists()
    else _PACKAGE_DIRECTORY.parents[1]
)


def get_chapters_directory() -> Path:
    """Return the directory of MyST notebooks."""
    return _ROOT_DIRECTORY / "chapters"


def get_data_directory() -> Path:
    """Return the directory of example data and stored simulation results."""
    return _ROOT_DIRECTORY / "data"


def get_book_directory() -> Path:
    """Return the directory of the reference pages and the bibliography."""
    return _ROOT_DIRECTORY / "book"


def get_toc_path() -> Path:
    """Return the path of the book's table of contents."""
    return _ROOT_DIRECTORY / "_toc.yml"
