import pickle

import pytest

from metacurve import accuracy, datasets
from tests.accuracy.data.helpers import assert_tables_equal, build_patients


def test_subset_equals_reading_with_filters():
    studies = ["Study 02", "Study 05", "Study 11"]
    for load_dataset, thresholds in [
        (datasets.phq9_like, [8, 10]),
        (datasets.biomarker_like, None),
    ]:
        subset = load_dataset().subset(studies=studies, thresholds=thresholds)
        assert_tables_equal(subset, load_dataset(where={"study": studies}, thresholds=thresholds))
        assert subset.counts().positives.shape == (3, 1, 2, len(subset.thresholds))


def test_dataset_is_isolated_from_source_frame_and_picklable(patients):
    rows = patients.copy()
    data = accuracy.read(rows)
    rows.loc[:, "age"] = 0
    restored = pickle.loads(pickle.dumps(data))
    assert restored.counts("age").design.center[0] == pytest.approx(patients.age.mean())
    assert not data.counts().positives.flags.writeable


def test_repr_lists_columns_matched_by_alias():
    data = accuracy.read(build_patients().rename(columns={"disease": "Status", "score": "SCORE"}))
    assert "Read 'Status' as disease." in repr(data)
    assert "non-diseased" in repr(data) and "healthy" in data.summary()


def test_from_arrays_round_trips():
    counts = datasets.biomarker_like().counts()
    restored = accuracy.from_arrays(counts.positives, counts.totals, counts.thresholds)
    assert_tables_equal(restored, datasets.biomarker_like())
