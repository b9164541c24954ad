"""Select and format the rows of accuracy tables for display."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from metacurve.accuracy.pooled import THRESHOLD_RELATIVE_TOLERANCE
from metacurve.accuracy.summaries.own_thresholds import ThresholdChoice, list_threshold_values
from metacurve.formatting import format_difference
from metacurve.table_formatting import Formatter, format_table

_VALUE_LABELS = frozendict(
    measure={"partial_auc": "partial AUC", "youden": "Youden's index"}, extent={"whole": "total"}
)


def readable(
    table: pd.DataFrame, threshold: ThresholdChoice = None, *, digits: int | None = None
) -> pd.DataFrame:
    """Format an accuracy ``table`` as text, with each estimate's limits in parentheses.

    Parameters
    ----------
    table : pandas.DataFrame
        A tidy table, such as ``fit.summary()``.
    threshold : float or dict, optional
        The threshold whose rows to keep, or one for each test. The default keeps every row.
    digits : int, optional
        The significant digits of each column's median value, in place of its default format.

    Returns
    -------
    pandas.DataFrame
        Strings under descriptive headings. Columns with no values are omitted.
    """
    formatted_table = format_accuracy_table(select_threshold_rows(table, threshold), digits=digits)
    # The index is blank, since row numbers could be mistaken for integer thresholds.
    return formatted_table.set_axis([""] * len(formatted_table))


def format_accuracy_table(
    table: pd.DataFrame,
    *,
    headings: Mapping[str, str] = frozendict(),
    formats: Mapping[str, str | Formatter] = frozendict(),
    digits: int | None = None,
) -> pd.DataFrame:
    """Apply ``format_table`` with the labels of accuracy tables, and these arguments."""
    default_headings = {
        "statistic": "F or χ²" if "denominator_df" in table else "χ²",
        "extent": "Range",
        "area": "AUC",
        "shift": "Influence",
        "diseased": "With the condition",
        "non_diseased": "Without the condition",
    }
    return format_table(
        table.replace({name: labels for name, labels in _VALUE_LABELS.items() if name in table}),
        headings={**default_headings, **headings},
        formats=formats if digits else {"difference": format_difference, **formats},
        digits=digits,
    )


def drop_columns(table: pd.DataFrame, stems: Iterable[str]) -> pd.DataFrame:
    """Drop those of the columns ``stems``, and of their limits, that ``table`` has."""
    names = [stem + suffix for stem in stems for suffix in ("", "_low", "_high")]
    return table.drop(columns=names, errors="ignore")


def select_threshold_rows(table: pd.DataFrame, threshold: ThresholdChoice) -> pd.DataFrame:
    """Select the rows of ``table`` whose threshold equals ``threshold`` or is NaN.

    All rows are returned if ``threshold`` is ``None`` or ``table`` has no threshold column. If
    ``threshold`` is a mapping, each row's threshold is that of its ``test``.
    """
    if threshold is None or "threshold" not in table:
        return table
    threshold_column = table["threshold"]
    row_thresholds = np.array(list_threshold_values(threshold), ndmin=2)
    if isinstance(threshold, Mapping) and "test" in table:
        row_thresholds = table["test"].map(threshold).to_numpy(float)[:, None]
    is_match = np.isclose(
        threshold_column.to_numpy()[:, None],
        row_thresholds,
        rtol=THRESHOLD_RELATIVE_TOLERANCE,
        atol=0,
    ).any(axis=1)
    return table[threshold_column.isna() | is_match]
