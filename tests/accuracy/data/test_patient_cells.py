"""No note or fault quotes a cell of a patient's row."""

import pytest

from metacurve import DataError, accuracy
from tests.accuracy.data.helpers import build_patients


@pytest.mark.parametrize(
    ("column_name", "cell", "options"),
    [
        ("score", "Q4711 refused", {}),
        ("score", "<4711", {}),
        ("score", "4,711", {}),
        ("score", 4711.25, {"thresholds": [5, 10]}),
        ("disease", "Q4711 died", {}),
        ("disease", "Q4711 died", {"diseased": 1}),
        ("disease", "Q4711 died", {"diseased": 7}),
        ("sampling_weight", "Q4711", {}),
        ("count", "Q4711", {}),
        ("age", "born 4711", {}),
    ],
)
def test_message_gives_the_row_number_and_not_the_cell(column_name, cell, options):
    rows = build_patients(sampling_weight=1, count=1).astype({column_name: object})
    rows.loc[6, column_name] = cell
    try:
        message = " ".join(map(str, accuracy.read(rows, **options).counts("age").notes))
    except DataError as error:
        message = str(error)
    assert "row 7" in message
    assert "711" not in message


def test_remark_in_the_study_column_is_not_listed_as_a_study():
    rows = build_patients().astype(object)
    rows.loc[6, ["study", "score"]] = ["Q4711 withdrew", None]
    rows.loc[7, "score"] = None
    [note] = [note for note in accuracy.read(rows).structured_notes if note.subjects]
    assert (note.code, note.subjects) == ("incomplete_rows", (rows.study[7],))
    assert "row 7" in note.text
