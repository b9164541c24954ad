import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from metacurve import accuracy
from metacurve.accuracy.data.suppression import find_suppressed_cells
from metacurve.accuracy.summaries.observed import build_study_table

WARD_SIZES_BY_STUDY = {"A": (3, 20, 40), "B": (30, 30, 30), "C": (5, 25, 35), "D": (20, 20, 20)}
EXPECTED_SUPPRESSED_SUBGROUPS = {("A", "ward = x"), ("A", "ward = y")}


@pytest.fixture
def patients():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(
        [
            (study, ward, patient_index % 2)
            for study, ward_sizes in WARD_SIZES_BY_STUDY.items()
            for ward, ward_size in zip("xyz", ward_sizes, strict=True)
            for patient_index in range(ward_size)
        ],
        columns=["study", "ward", "disease"],
    )
    return rows.assign(score=rng.binomial(3, 0.3 + 0.4 * rows.disease))


def find_blank_subgroups(table):
    blank_rows = table[table[["tp", "fp", "fn", "tn"]].isna().all(axis=1)]
    return set(zip(blank_rows.study, blank_rows.subgroup, strict=True))


def test_no_total_discloses_a_small_cell():
    rng = np.random.default_rng(2)
    for _ in range(300):
        cell_sizes = rng.choice([0, 1, 2, 4, 5, 9, 30, 80], rng.integers(1, 5, 2))
        is_suppressed = find_suppressed_cells(cell_sizes)
        is_small = (cell_sizes > 0) & (cell_sizes < 5)
        assert is_suppressed[is_small].all() and is_suppressed.any() == is_small.any()
        for margin_sizes, margin_mask in [
            *zip(cell_sizes, is_suppressed, strict=True),
            (cell_sizes, is_suppressed),
        ]:
            if margin_mask.any() and margin_sizes[~margin_mask].any():
                assert margin_mask.sum() > 1 and margin_sizes[margin_mask].sum() >= 5


def test_review_suppresses_counts_that_its_fit_uses(patients):
    review = accuracy.review(accuracy.read(patients, thresholds=2), covariates="ward")
    assert find_blank_subgroups(review.studies()) == EXPECTED_SUPPRESSED_SUBGROUPS
    assert review.structured_notes[review.note_codes.index("counts_suppressed")].subjects == ("A",)
    aggregate_data = accuracy.read(review.fit.data.table("ward"))
    assert not find_blank_subgroups(build_study_table(aggregate_data.counts("ward")))
    expected = accuracy.fit_bivariate(aggregate_data, covariates="ward").summary()
    pd.testing.assert_frame_equal(review.summary(), expected)


def test_suppression_counts_patients_rather_than_weights(patients):
    weights = np.where(patients.ward == "x", 10, 1)
    counts = accuracy.read(patients.assign(sampling_weight=weights)).counts("ward")
    assert find_blank_subgroups(build_study_table(counts)) == EXPECTED_SUPPRESSED_SUBGROUPS


def test_suppression_sums_over_a_continuous_covariate(patients):
    counts = accuracy.read(patients.assign(age=patients.index % 47)).counts(["age", "ward"])
    assert find_blank_subgroups(build_study_table(counts)) == EXPECTED_SUPPRESSED_SUBGROUPS


def test_each_test_has_its_own_complementary_suppression(patients):
    paired_rows = pd.concat([patients.assign(test="P"), patients.assign(test="Q")])
    table = build_study_table(accuracy.read(paired_rows).counts(["test", "ward"]))
    expected = {
        (study, f"test = {test}, {ward}")
        for study, ward in EXPECTED_SUPPRESSED_SUBGROUPS
        for test in "PQ"
    }
    assert find_blank_subgroups(table) == expected


@pytest.mark.parametrize("plot", [accuracy.plot_forest, accuracy.plot_study_rocs])
def test_figure_does_not_depend_on_suppressed_results(patients, plot):
    def render_figure(is_changed):
        rows = patients.assign(score=patients.score.mask(is_changed, 3 - patients.score))
        figure = plot(accuracy.read(rows, thresholds=2), covariates="ward").figure
        pixel_buffer = io.BytesIO()
        figure.savefig(pixel_buffer, format="raw", dpi=60)
        plt.close(figure)
        return pixel_buffer.getvalue()

    is_in_ward = patients.ward == "x"
    original_pixels = render_figure(is_in_ward & False)
    assert render_figure(is_in_ward & (patients.study == "A")) == original_pixels
    assert render_figure(is_in_ward & (patients.study == "C")) != original_pixels


def test_roc_range_excludes_suppressed_studies():
    counts_by_study = {"A": (45, 50, 5, 50), "B": (30, 50, 12, 50), "C": (20, 50, 20, 50)}
    counts_by_study |= {"small": (1, 1, 2, 3), "complement": (9, 10, 3, 10)}
    rows = [
        (study, disease, int(index < positive_count))
        for study, (tp, diseased, fp, non_diseased) in counts_by_study.items()
        for disease, positive_count, total in [(1, tp, diseased), (0, fp, non_diseased)]
        for index in range(total)
    ]
    data = accuracy.read(pd.DataFrame(rows, columns=["study", "disease", "score"]))
    false_positive_rates = accuracy.fit_bivariate(data).roc().summary()["false_positive_rate"]
    assert false_positive_rates.max() == pytest.approx(20 / 50)
