import numpy as np
import pytest

from metacurve.tables.values import parse_number


@pytest.mark.parametrize(
    ("cell", "decimal_mark", "expected"),
    [
        ("1,234", ".", 1234),
        ("1,234", ",", 1.234),
        ("1.234", ",", 1234),
        ("0,234", None, 0.234),
        ("1.234,5", None, 1234.5),
        ("1,234,567", None, 1234567),
        ("−１２", None, -12),
        *((cell, None, np.nan) for cell in ["1,234", "inf", "1_0", "1e999", "3 4", "1,2,3"]),
    ],
)
def test_parse_number_handles_decimal_marks_and_digit_grouping(cell, decimal_mark, expected):
    np.testing.assert_equal(parse_number(cell, decimal_mark), expected)
