import functools
import shutil

import numpy as np
import pandas as pd
import pytest

from metacurve import accuracy, datasets
from metacurve.documents import layout
from tests.documents import helpers


def read_counts(*rows, **options):
    table = pd.DataFrame(rows, columns=["tp", "fp", "fn", "tn", "threshold"][: len(rows[0])])
    return accuracy.read(table.assign(study=list("ABCDEFG"[: len(rows)])), **options)


REVIEWS = {
    "scores": lambda: accuracy.review(datasets.cage_like()),
    "subgroups": lambda: accuracy.review(datasets.cage_like(thresholds=[2]), covariates="setting"),
    "age": lambda: accuracy.review(datasets.phq9_like(thresholds=[10]), covariates="age"),
    "continuous": lambda: accuracy.review(datasets.biomarker_like()),
    "two tests": lambda: accuracy.review(datasets.two_tests_like()),
    "two scales": lambda: accuracy.review(datasets.two_scales_like()),
    "network": lambda: accuracy.review(datasets.network_like()),
    "ratings": lambda: accuracy.review(
        datasets.quadas_like(), exclude={"Cohorts only": {"design": ["case-control"]}}
    ),
    "one study": lambda: accuracy.review(read_counts((20, 5, 5, 40))),
    "no errors": lambda: accuracy.review(
        read_counts((20, 0, 0, 40), (30, 0, 0, 50), (9, 0, 0, 12))
    ),
    "empty groups": lambda: accuracy.review(
        read_counts((20, 5, 5, 40), (0, 4, 0, 50), (9, 3, 2, 12), (15, 0, 6, 0))
    ),
}


@functools.cache
def get_review(name):
    return REVIEWS[name]()


@pytest.mark.parametrize("name", REVIEWS)
def test_report_has_no_editorial_fault(monkeypatch, name):
    monkeypatch.setattr("metacurve.documents.blocks.render_figure", helpers.render_blank_figure)
    document = accuracy.build_report(get_review(name))
    assert helpers.find_editorial_faults(document) == []
    assert helpers.list_unmentioned_labels(document) == []
    helpers.assert_formats_agree(document)


@pytest.mark.parametrize("file_name", ["iqcode.csv", "phq9_published.csv"])
def test_report_of_a_published_review_has_no_editorial_fault(reference, file_name):
    document = accuracy.build_report(
        accuracy.review(accuracy.read(reference / "accuracy" / file_name))
    )
    assert helpers.find_editorial_faults(document) == []
    assert helpers.list_unmentioned_labels(document) == []
    helpers.assert_formats_agree(document)
    assert "synthetic" not in layout.join_spans(document.elements[1].spans)


def test_example_is_recognised_as_synthetic_under_any_name(tmp_path):
    path = shutil.copy(datasets.path("templates/accuracy_2x2.csv"), tmp_path / "mine.csv")
    assert accuracy.read(path).provenance == ("mine.csv", True)
    pd.read_csv(path).eval("tp = tp + 1").to_csv(path, index=False)
    assert accuracy.read(path).provenance == ("mine.csv", False)


@pytest.mark.parametrize(
    ("positive", "expected_text"),
    [
        ("at_or_above", "24 (as the studies applied it)"),
        ("below", "24 (lower results are positive)"),
    ],
)
def test_answer_states_only_a_direction_that_is_known(positive, expected_text):
    data = read_counts((20, 5, 5, 40, 24), (30, 2, 4, 50, 24), positive=positive)
    assert expected_text in accuracy.review(data).answer()[0]


@pytest.mark.parametrize(
    ("model", "expected_text", "study_count"),
    [("bivariate", "from 7 of the 10 studies", 7), ("ordinal", "Of these studies, 7 report", 10)],
)
def test_answer_counts_the_studies_that_the_estimate_uses(model, expected_text, study_count):
    table = datasets.cage_like().table()
    table = table[(table.threshold != 2) | (table.study.factorize()[0] >= 3)]
    review = accuracy.review(accuracy.read(table), model=model, report_threshold=2)
    assert expected_text in review.answer()[-1]
    rows = table[table.threshold == (2 if model == "bivariate" else 1)]
    findings = review.results["summary_of_findings"].summary().drop_duplicates("result")
    assert findings.studies.tolist() == [study_count] * 4
    diseased_count, non_diseased_count = (rows.tp + rows.fn).sum(), (rows.tn + rows.fp).sum()
    assert findings.participants.tolist() == [diseased_count] * 2 + [non_diseased_count] * 2


def test_summary_of_findings_has_each_test_and_leaves_certainty_empty():
    data = datasets.two_tests_like()
    fit = accuracy.fit_bivariate(data, covariates="test")
    table = accuracy.build_summary_of_findings(fit, [0.1, 0.3]).summary()
    for row in fit.summary().itertuples():
        rows = table[(table.test == row.test) & (table.prevalence == 0.1)]
        expected_counts = [100 * row.sensitivity, 100 * (1 - row.sensitivity)]
        expected_counts += [900 * row.specificity, 900 * (1 - row.specificity)]
        np.testing.assert_allclose(rows.per_1000, expected_counts)
        counts = data.table().query("test == @row.test")
        assert rows.participants.iloc[0] == (counts.tp + counts.fn).sum()
    assert (table[["imprecision", "certainty"]] == "").all(axis=None)


def test_revman_values_of_a_bivariate_review_are_those_of_its_fit():
    review = get_review("two tests")
    pd.testing.assert_frame_equal(review.for_revman()["revman"][0], review.fit.revman())


def test_small_study_effect_is_a_caution():
    sizes = np.geomspace(30, 900, 12).round()
    correct_counts = (sizes * (0.68 + 1.4 / np.sqrt(sizes))).round()
    table = pd.DataFrame({"study": range(12), "tp": correct_counts, "fn": sizes - correct_counts})
    review = accuracy.review(accuracy.read(table.assign(tn=table.tp, fp=table.fn)))
    assert "report higher accuracy" in review.notes[review.note_codes.index("small_study_effect")]


def build_report_text(monkeypatch, review):
    monkeypatch.setattr("metacurve.documents.blocks.render_figure", helpers.render_blank_figure)
    return " ".join(helpers.list_paragraphs(accuracy.build_report(review)))


def test_text_counts_the_studies_that_the_forest_plot_shows(monkeypatch):
    table = datasets.cage_like().table()
    table = table[(table.threshold != 2) | (table.study.factorize()[0] >= 3)]
    review = accuracy.review(accuracy.read(table), report_threshold=2)
    text = build_report_text(monkeypatch, review)
    assert "gives the 7 studies with results at the threshold 2" in text
    assert "The main results at the threshold 2 come from" in text
    sensitivities = review.comparison.summary().query("threshold == 2").sensitivity
    difference = (sensitivities - review.fit.summary([2]).sensitivity.item()).abs().max()
    assert f"at most {100 * difference:.1f} percentage points in sensitivity" in text


def test_network_report_names_its_extreme_tests_and_its_comparator(monkeypatch):
    review = get_review("network")
    text, table = build_report_text(monkeypatch, review), review.summary().set_index("test")
    assert f"to {table.sensitivity.max():.1%} ({table.sensitivity.idxmax()})" in text
    assert f"comparisons with {review.results['compare_test'].summary().reference[0]}." in text
    assert "One prevalence is shown" in text and "test = " not in text


def test_answer_states_the_direction_of_a_difference():
    review = get_review("two tests")
    for row in review.results["compare_test"].summary().itertuples():
        direction = "lower" if row.difference < 0 else "higher"
        expected_text = f"{row.measure} is {100 * abs(row.difference):.1f} percentage points"
        assert f"{expected_text} {direction}" in " ".join(review.answer())


def test_influence_figure_labels_the_studies_that_the_text_names(reference):
    fit = accuracy.fit_bivariate(
        accuracy.read(reference / "accuracy" / "iqcode.csv"), pool_thresholds=True
    )
    influence = fit.leave_one_out()
    changes = influence.summary().set_index("study").filter(like="_change")
    labels = {text.get_text() for text in accuracy.plot_influence(influence).texts}
    assert set(changes.abs().idxmax()) <= labels


def test_methods_name_the_limits_that_were_applied(reference):
    data = accuracy.read(reference / "accuracy" / "iqcode.csv")
    fit, t_fit = (
        accuracy.fit_bivariate(data, pool_thresholds=True, interval=name) for name in ("auto", "t")
    )
    for outcome in ("sensitivity", "specificity"):
        has_t_limits = np.isclose(*(item.summary()[f"{outcome}_low"][0] for item in (fit, t_fit)))
        assert f"{outcome} had {'t' if has_t_limits else 'interpolated'} limits" in fit.methods()
