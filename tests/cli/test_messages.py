import pytest

from metacurve import DataError
from metacurve.cli.messages import (
    InvalidInputError,
    build_chapter_hints,
    build_report_hints,
    translate_errors,
)

ACCURACY_HINTS, HARMS_HINTS = build_report_hints("accuracy"), build_report_hints("harms")
CHAPTER_HINTS = build_chapter_hints(["thresholds"], ["two_stage"])


def translate_to_message(error, hints):
    with pytest.raises(InvalidInputError) as exception_info, translate_errors(hints):
        raise error
    return exception_info.value.message


@pytest.mark.parametrize(
    ("hints", "fault_field", "declared_name", "expected_line"),
    [
        (HARMS_HINTS, "options", "at_risk", "at_risk= is --at-risk FILE"),
        (HARMS_HINTS, "options", "time_unit", "time_unit= is --time-unit UNIT"),
        (ACCURACY_HINTS, "models", "ordinal", "fit_ordinal is --model ordinal"),
        (ACCURACY_HINTS, "options", "columns", "columns={'OURS': 'YOURS'} is --columns OURS=YOURS"),
        (CHAPTER_HINTS, "options", "thresholds", "thresholds= is -p thresholds LIST"),
        (CHAPTER_HINTS, "models", "two-stage", "fit_two_stage is 'metacurve run two_stage'"),
        (
            CHAPTER_HINTS,
            "options",
            "diseased",
            "diseased= is not in this chapter, but 'metacurve accuracy' takes --diseased VALUE",
        ),
    ],
)
def test_fault_fields_select_the_hint(hints, fault_field, declared_name, expected_line):
    message = translate_to_message(DataError("Invalid.", **{fault_field: (declared_name,)}), hints)
    assert message == f"Invalid.\n\nOn the command line:\n  {expected_line}"


def test_fault_text_selects_no_hint():
    text = "The study 'positive=1' has no thresholds."
    assert translate_to_message(DataError(text), ACCURACY_HINTS) == text
