import pytest

from metacurve import accuracy
from metacurve.accuracy.distributional import select_default_options


@pytest.mark.parametrize(
    ("thresholds", "expected"),
    [([0.1, 2], {}), ([0, 2], {"transform": "identity"}), ([-1, 2], {"transform": "identity"})],
)
def test_nonpositive_threshold_selects_identity_transform(thresholds, expected):
    data = accuracy.from_arrays([[[9, 7], [4, 2]]], 10, thresholds)
    assert select_default_options(data) == expected
