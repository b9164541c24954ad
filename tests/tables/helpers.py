"""A schema of three columns, and a valid file for it."""

from metacurve.tables import STUDY_ALIASES, read_table

ALIASES = {"study": STUDY_ALIASES, "dose": ("amount",), "n": ("total",)}
VALID_CSV = "study,dose,n\nMüller 2001,2.5,1200\nLee 2003,10,85\n"


def read_rows(source, **options):
    """Read ``source`` as a list of (study, dose, n), or raise ``DataError`` if it has faults."""
    table = read_table(source, ALIASES, **options)
    table.require_columns(*ALIASES)
    columns = table.parse_labels("study"), table.parse_numbers("dose"), table.parse_numbers("n")
    table.raise_if_faulty()
    return list(zip(*columns, strict=True))
