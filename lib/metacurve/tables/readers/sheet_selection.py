"""Select one of the sheets of a workbook, or of the data frames in an R file."""

from collections.abc import Sequence

from metacurve.errors import DataError, Fault
from metacurve.formatting import format_quoted_list
from metacurve.tables.headers import find_name_index

SUFFICIENT_MATCH_COUNT = 3
"""A header with this many canonical names is a candidate, even if another sheet's has more."""


def get_sheet_index(sheet_name: str, titles: Sequence[str], file_name: str) -> int:
    """Return the index of ``sheet_name`` in ``titles``, the sheet titles of ``file_name``.

    Raise ``DataError`` if no title matches.
    """
    index = find_name_index(sheet_name, titles)
    if index is None:
        problem = f"It has no sheet {sheet_name!r}."
        raise DataError(Fault(problem, f"Its sheets are {format_quoted_list(titles)}.", file_name))
    return index


def detect_sheet_index(match_counts: Sequence[int], titles: Sequence[str], file_name: str) -> int:
    """Return the index in ``titles`` of the sheet that contains the data.

    ``match_counts`` is the number of canonical names in each sheet's header, and a candidate has
    the maximum or at least ``SUFFICIENT_MATCH_COUNT``. Several candidates raise ``DataError`` for
    ``file_name``, unless the maximum is at most 1, in which case the first is selected.
    """
    required_count = min(max(match_counts), SUFFICIENT_MATCH_COUNT)
    indices = [
        index for index, match_count in enumerate(match_counts) if match_count >= required_count
    ]
    if len(indices) > 1 and required_count > 1:
        problem = (
            f"Sheets {format_quoted_list(titles[index] for index in indices)} all look like data."
        )
        raise DataError(Fault(problem, "Choose one with sheet=.", file_name, options=("sheet",)))
    return indices[0]
