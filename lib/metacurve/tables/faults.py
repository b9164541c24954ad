"""Format the error messages that several table faults share."""

import re
from collections.abc import Sequence

from metacurve.formatting import format_count, format_ranges, truncate_text
from metacurve.numerics.arrays import Ints
from metacurve.tables.values import is_ambiguous_number

MAX_LISTED_ROWS = 10_000


def describe_other_rows(row_numbers: Sequence[int] | Ints) -> str:
    """Format a sentence that lists ``row_numbers`` as having the same fault, or ``""`` if empty."""
    if not len(row_numbers):
        return ""
    count_phrase = format_count(len(row_numbers), "more row has", "more rows have")
    row_ranges = format_ranges(row_numbers[:MAX_LISTED_ROWS])
    return (
        f" {count_phrase} such a fault: {row_ranges}{', …' * (len(row_numbers) > MAX_LISTED_ROWS)}."
    )


def describe_invalid_number(header: str, text: str) -> str:
    """Format the cause and remedy for the non-numeric cell ``text`` in column ``header``."""
    if is_ambiguous_number(text):
        return (
            f"{header} is {text!r}, which could have a decimal mark or a thousands separator. "
            "Write thousands without a separator, or add another decimal digit."
        )
    if re.match(r"\d{4}-\d\d-\d\d", text):
        return (
            f"{header} is a date, not a number. A spreadsheet converts entries such as 3/12 and "
            "1.5 to dates: format the column as text, and type it again."
        )
    return f"{header} is {truncate_text(text)!r}, which is not a number. Write the number alone."
