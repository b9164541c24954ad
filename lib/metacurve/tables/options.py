"""The types and validation of the arguments that ``accuracy`` and ``harms`` pass to the readers."""

import os
from typing import IO, Any, Protocol

import pandas as pd

from metacurve.errors import DataError
from metacurve.options import HiddenRows
from metacurve.registry import get_choices


class ArrowTable(Protocol):
    """A table that implements the Arrow stream protocol, such as a Polars DataFrame."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


type Source = str | os.PathLike[str] | IO[Any] | pd.DataFrame | ArrowTable


def validate_reader_options(encoding: object, hidden_rows: object) -> None:
    """Reject an ``encoding`` or a ``hidden_rows`` of the wrong type or value."""
    if not isinstance(encoding, str | None):
        problem = f'encoding must be a name such as "cp1251", not {encoding!r}.'
        raise DataError(problem, options=("encoding",))
    if hidden_rows not in (None, *get_choices(HiddenRows)):
        problem = f'hidden_rows must be "include" or "exclude", not {hidden_rows!r}.'
        raise DataError(problem, options=("hidden_rows",))
