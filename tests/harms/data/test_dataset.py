import pytest

from metacurve import harms


def test_subset_filters_note_subjects_by_study_and_treatment(tables):
    tables["arms"]["n"] = [700, 1000, 1000, 700]
    tables["arms"]["events"] = [12, None, None, 12]
    tables["curves"]["survival"] *= 100
    data = harms.read(**tables, time_unit="months")

    def collect_subjects(**selection):
        return {note.code: note.subjects for note in data.subset(**selection).structured_notes}

    assert collect_subjects(treatments="drug") == {
        "curve_in_percent": ("A", "B"),
        "population_size_mismatch": ("A (drug)",),
        "events_unreported": ("B (drug)",),
    }
    assert collect_subjects(studies="B", treatments="drug") == {
        "curve_in_percent": ("B",),
        "events_unreported": ("B (drug)",),
        "single_study": (),
    }


def test_record_arrays_are_read_only(tables):
    record = harms.read(**tables, time_unit="months").record("A", "drug")
    for array in (record.risk_counts, record.curve.survival, record.follow_up.levels):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
