import pytest

from metacurve import formatting


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([], ""),
        ([5.0], "5"),
        ("ab", "a and b"),
        ("abc", "a, b and c"),
        ("abcd", "a, b and 2 more"),
    ],
)
def test_format_list_joins_and_truncates(values, expected):
    assert formatting.format_list(values, 3) == expected


def test_format_quoted_list_truncates_long_values():
    assert (
        formatting.format_quoted_list(["Smith, 2001", "x" * 99])
        == f"'Smith, 2001' and '{'x' * 59}…'"
    )


def test_format_count_pluralizes():
    assert formatting.format_count(1, "study", "studies") == "1 study"
    assert formatting.format_count(0, "study", "studies") == "0 studies"
    assert formatting.format_count(1200, "row") == "1,200 rows"


def test_format_ranges_merges_consecutive_integers():
    assert formatting.format_ranges([9.0, 3, 7, 8, 11, 12, 13.5]) == "3, 7–9, 11, 12, 13.5"
    assert formatting.format_ranges(range(0, 20, 2), 3) == "0, 2, …, 18"
