"""Apply the ``test`` entry of ``where`` after tests that share a row have been stacked."""

from collections.abc import Mapping
from typing import Any

from metacurve.tables import Table, normalize_name
from metacurve.tables.reading import match_filter
from metacurve.tables.values import wrap_scalar

type RowFilter = Mapping[str, Any] | None


def split_test_filter(where: RowFilter) -> tuple[RowFilter, list[Any] | None]:
    """Return ``where`` without its ``test`` entry, and that entry's values or ``None``."""
    if isinstance(where, Mapping):
        for column_name, requested_values in where.items():
            if normalize_name(column_name) == "test" and (
                requested_tests := wrap_scalar(requested_values)
            ):
                return {
                    key: value for key, value in where.items() if key != column_name
                }, requested_tests
    return where, None


def select_tests(table: Table, requested_tests: list[Any] | None) -> Table:
    """Select the rows of ``requested_tests``, or every row if it is ``None``.

    Raise ``DataError`` if a requested test does not occur in ``table``.
    """
    if requested_tests is None:
        return table
    return table.take_rows(match_filter(table, "test", requested_tests))
