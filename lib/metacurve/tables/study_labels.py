"""Build study labels from a column of authors and a column of publication years."""

from dataclasses import replace

import numpy as np
import pandas as pd

from metacurve.notes import Note, Severity
from metacurve.tables.column import Column
from metacurve.tables.headers import AUTHOR_ALIASES, YEAR_ALIASES
from metacurve.tables.table import Table
from metacurve.tables.values import normalize_name


def append_publication_years(table: Table, *, disambiguate_labels: bool = False) -> Table:
    """Append the year to each study label if the study column lists authors.

    One author may have several studies, which the year distinguishes.

    Parameters
    ----------
    table : Table
        The table. It is returned unchanged if it has no study column or no year column.
    disambiguate_labels : bool
        Whether to also append the year, in any other study column, to labels with several years.
    """
    year_header = next(filter(None, map(table.find_header, YEAR_ALIASES)), None)
    study_header = table.get_header("study")
    is_author_column = normalize_name(study_header) in map(normalize_name, AUTHOR_ALIASES)
    if year_header is None or "study" not in table or not (is_author_column or disambiguate_labels):
        return table
    authors, years = (
        table.parse_labels(column_name, required=False) for column_name in ("study", year_header)
    )
    # The codes are offset by 1, so that 0 denotes a missing author or year.
    radix = len(years.categories) + 1
    pair_codes, unique_pairs = pd.factorize(
        (authors.codes.astype(np.int64) + 1) * radix + years.codes + 1
    )
    author_codes, year_codes = np.divmod(unique_pairs, radix)
    year_counts = np.bincount(author_codes, year_codes > 0)[author_codes]
    needs_year = (author_codes > 0) & (year_counts >= (1 if is_author_column else 2))
    if not needs_year.any():
        return table
    problem = f"{year_header} is missing, though other rows with this name have one."
    table.add_faults((needs_year & (year_codes == 0))[pair_codes], problem, "Fill it in.")
    author_labels = np.array(["", *authors.categories], dtype=object)[author_codes]
    year_labels = np.array(["", *years.categories], dtype=object)[year_codes]
    labels = [
        f"{author} {year}" if should_append and year not in author else author
        for author, year, should_append in zip(author_labels, year_labels, needs_year, strict=True)
    ]
    if not is_author_column:
        note_text = (
            f"Rows with one name but different values of {year_header!r} are different studies."
        )
        table.add_note(Note("studies_split_by_year", Severity.INFO, note_text))
    study_column = Column(study_header, np.array(labels, dtype=object)[pair_codes])
    return replace(table, columns={**table.columns, study_header: study_column})
