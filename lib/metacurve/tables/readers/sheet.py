"""The ``Sheet`` type, which the reader of every file format returns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Self

import numpy as np
import pandas as pd

from metacurve.formatting import format_count
from metacurve.notes import Note, Severity
from metacurve.numerics.arrays import Ints
from metacurve.tables import limits
from metacurve.tables.column import Column
from metacurve.tables.values import collect_decimal_marks, format_cell

type Row = Sequence[object]


@dataclass(frozen=True)
class Sheet:
    """Columns whose headers are not yet matched to canonical names.

    Attributes
    ----------
    name : str
        The name of the source in faults and notes.
    columns : list of Column
        The columns, in source order.
    row_numbers : numpy.ndarray, shape (rows,)
        The number of each row in the source, from 1.
    decimal_mark : str or None
        The decimal mark of the source, or ``None`` if it is undetermined.
    notes : tuple of Note
        The notes that the reader produced.
    """

    name: str
    columns: list[Column]
    row_numbers: Ints
    decimal_mark: str | None = None
    notes: tuple[Note, ...] = ()

    @classmethod
    def from_rows(
        cls, name: str, headers: Row, body_rows: Sequence[Row], row_numbers: Sequence[int]
    ) -> Self:
        """Build the sheet ``name`` from ``headers`` and ``body_rows``, padding with ``None``.

        ``row_numbers`` gives the number of each body row in the source.
        """
        limits.validate_shape(len(body_rows), max(map(len, [headers, *body_rows])), name)
        columns = [
            Column(format_cell(header), np.array(cells, dtype=object))
            for header, *cells in zip_longest(headers, *body_rows)
        ]
        return cls(name, columns, np.array(row_numbers, dtype=int), infer_decimal_mark(columns))

    @classmethod
    def from_frame(cls, name: str, frame: pd.DataFrame) -> Self:
        """Build the sheet ``name`` from ``frame``, including its named index levels as columns."""
        limits.validate_shape(len(frame), frame.shape[1], name)
        index_columns = [
            (level_name, frame.index.get_level_values(level_name).to_series())
            for level_name in frame.index.names
            if level_name and level_name not in frame.columns
        ]
        columns = [
            _convert_series(format_cell(header), series)
            for header, series in [*index_columns, *frame.items()]
        ]
        return cls(name, columns, np.arange(1, len(frame) + 1), infer_decimal_mark(columns))


def create_preamble_notes(source_name: str, preamble_rows: Sequence[Row]) -> tuple[Note, ...]:
    """Return a one-note tuple that counts the non-blank ``preamble_rows`` of ``source_name``.

    These are the rows above the header. The tuple is empty if all of them are blank.
    """
    line_count = sum(any(map(format_cell, row)) for row in preamble_rows)
    note_text = f"{source_name}: skipped {format_count(line_count, 'line')} above the header."
    return (Note("skipped_preamble", Severity.INFO, note_text),) if line_count else ()


def infer_decimal_mark(columns: Sequence[Column], known_marks: Iterable[str] = ()) -> str | None:
    """Return the decimal mark of ``columns`` and ``known_marks``, or ``None`` if not unique."""
    decimal_marks = set(known_marks)
    for column in columns:
        if any(decimal_mark in column.joined_text for decimal_mark in {".", ","} - decimal_marks):
            decimal_marks |= collect_decimal_marks(column.factorization.uniques)
    return decimal_marks.pop() if len(decimal_marks) == 1 else None


def _convert_series(header: str, series: pd.Series) -> Column:
    if isinstance(series.dtype, pd.CategoricalDtype):
        level_order = tuple(map(format_cell, series.cat.categories))
        return Column(header, series.array.copy(), level_order=level_order)
    if series.dtype == np.float32:
        # A cast to float64 would convert 5.7 to 5.6999998, which is below a threshold of 5.7.
        codes, uniques = pd.factorize(series.to_numpy())
        return Column(header, np.append(uniques.astype(str).astype(float), np.nan)[codes])
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiub":
        return Column(header, series.to_numpy(copy=True))
    cells = series.to_numpy(dtype=object, copy=True)
    if series.dtype == object and pd.api.types.infer_dtype(cells) in ("mixed", "mixed-integer"):
        cells = np.array(
            [cell if np.isscalar(cell) else format_cell(cell) for cell in cells], dtype=object
        )
    return Column(header, cells)
