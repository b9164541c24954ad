from dataclasses import replace

from metacurve.notes import Note, Severity, combine_notes, merge_notes

SPARSE_NOTE = Note("sparse_data", Severity.WARNING, "The data are sparse.")
WEIGHTED_NOTE = Note("weighted_counts", Severity.INFO, "The counts are weighted.")


def test_merge_removes_duplicates_and_none_in_order():
    assert merge_notes(WEIGHTED_NOTE, None, SPARSE_NOTE, WEIGHTED_NOTE) == (
        WEIGHTED_NOTE,
        SPARSE_NOTE,
    )


def test_merge_joins_the_subjects_of_equal_notes():
    (note,) = merge_notes(*(replace(SPARSE_NOTE, subjects=(study,)) for study in "BAB"))
    assert note.subjects == ("B", "A")
    assert str(note) == "The data are sparse: B and A."


def test_combine_labels_only_notes_that_some_sources_lack():
    notes_by_source = {
        "a": [WEIGHTED_NOTE, SPARSE_NOTE],
        "b": [WEIGHTED_NOTE],
        "c": [SPARSE_NOTE, WEIGHTED_NOTE],
    }
    common_note, labeled_note = combine_notes(notes_by_source)
    assert common_note == WEIGHTED_NOTE
    assert str(labeled_note) == "The data are sparse. (Applies to: a; c.)"
    assert combine_notes(notes_by_source, label_common=True)[0].sources == ("a", "b", "c")
