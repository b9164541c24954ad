import pandas as pd
import pytest

from metacurve import DataError
from tests.tables.helpers import read_rows


def test_precedence_is_override_then_canonical_name_then_alias():
    frame = pd.DataFrame({"trial": ["a"], "study": ["b"], "dose": [1], "mg": [2], "n": [3]})
    assert read_rows(frame) == [("b", 1, 3)]
    assert read_rows(frame, columns={"dose": "MG"}) == read_rows(frame, columns={"mg": "dose"})
    assert read_rows(frame, columns={"dose": "mg", "study": "trial"}) == [("a", 2, 3)]
    assert read_rows(frame, columns={"dose": "n", "n": "dose"}) == [("b", 3, 1)]
    with pytest.raises(DataError, match="'dosage' with 'mg'"):
        read_rows(frame, columns={"dosage": "mg"})
