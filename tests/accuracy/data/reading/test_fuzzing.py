"""Fuzz tests: a mutated table gives a valid result or a DataError.

The environment variable FUZZ_SEED_COUNT sets the number of seeds.
"""

import os

import numpy as np
import pandas as pd
import pytest

from metacurve import DataError, accuracy, datasets

SEED_COUNT = int(os.environ.get("FUZZ_SEED_COUNT", 60))
EDGE_CASE_CELLS = [
    *(None, np.nan, np.inf, "", " ", "NA", "x", "1,5", "1.234", "<5", "Total", "李", "'", '"'),
    *(0, 0, 1, 1, 2, -1, 0.5, 999, 1e-300, 1e8, 1e300, True, pd.Timestamp("2020-01-02"), [1]),
]
EDGE_CASE_HEADERS = ["study", "test", "count", "sampling_weight", "threshold", "score", "id", "", 3]


def mutate_frame(frame, rng):
    for mutation_type in rng.integers(7, size=rng.integers(4)):
        frame = frame.astype(object)
        row_index, column_index = rng.integers(len(frame)), rng.integers(frame.shape[1])
        cell = EDGE_CASE_CELLS[rng.integers(len(EDGE_CASE_CELLS))]
        if mutation_type < 2:
            frame.iat[row_index, column_index] = cell
        elif mutation_type == 2:
            frame.isetitem(column_index, pd.Series([cell] * len(frame), frame.index, dtype=object))
        elif mutation_type == 3:
            frame = frame.iloc[np.sort(rng.choice(len(frame), row_index + 1, replace=False))]
        elif mutation_type == 4:
            frame = pd.concat([frame, frame.iloc[[row_index]]], ignore_index=True)
        elif mutation_type == 5:
            header = EDGE_CASE_HEADERS[rng.integers(len(EDGE_CASE_HEADERS))]
            frame.insert(0, header, frame.iloc[:, column_index], allow_duplicates=True)
        else:
            frame.isetitem(column_index, rng.permutation(frame.iloc[:, column_index].to_numpy()))
    return frame.infer_objects() if rng.random() < 0.5 else frame


def draw_options(rng):
    candidate_options = {
        "positive": rng.choice(["above", "at_or_below"]),
        "thresholds": [2, 20.0][: rng.integers(1, 3)],
        "rows_are_studies": True,
        "missing": [999, 0],
        "where": {"study": "Study 02"},
    }
    return {
        option_name: value
        for option_name, value in candidate_options.items()
        if rng.random() < 0.08
    }


def assert_valid_fit(source, rng):
    data = accuracy.read(source, **draw_options(rng))
    assert data.title in repr(data)
    assert (data.table()[["tp", "fp", "fn", "tn"]] >= 0).all(axis=None)
    covariate = rng.choice(data.covariates) if data.covariates and rng.random() < 0.5 else None
    counts = data.counts(covariate)
    assert ((counts.positives >= 0) & (counts.positives <= counts.totals)).all()
    assert np.isfinite(counts.design.matrix).all()
    if len(data.thresholds) > 2:
        data = data.subset(thresholds=rng.choice(data.thresholds, 2))
    fit = accuracy.fit_bivariate(data, covariates=covariate)
    summary, notes_text = fit.summary(), " ".join(fit.notes)
    assert len(summary) > 0
    for measure in ("sensitivity", "specificity"):
        lower_limit, estimate, upper_limit = (
            summary[measure + suffix] for suffix in ("_low", "", "_high")
        )
        is_valid = (
            (lower_limit >= 0)
            & (lower_limit <= estimate)
            & (estimate <= upper_limit)
            & (upper_limit <= 1)
        )
        assert (is_valid | (estimate.isna() & (f"no estimate of {measure}" in notes_text))).all()


@pytest.mark.parametrize("layout", ["2x2", "thresholds", "two_tests", "scores", "patients"])
def test_mutated_table_gives_valid_fit_or_data_error(layout, tmp_path):
    template = pd.read_csv(datasets.path(f"templates/accuracy_{layout}.csv"))
    assert accuracy.read(template).table().tp.any()
    fitted_count = 0
    for seed in range(SEED_COUNT):
        rng = np.random.default_rng(seed)
        source = mutate_frame(template, rng)
        if seed % 2:
            source.to_csv(tmp_path / "data.csv", index=False, sep=rng.choice(list(",;\t")))
            source = tmp_path / "data.csv"
        try:
            assert_valid_fit(source, rng)
            fitted_count += 1
        except DataError as error:
            assert str(error)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert SEED_COUNT / 6 < fitted_count < 0.75 * SEED_COUNT


def test_mutated_bytes_give_dataset_or_data_error(tmp_path):
    template = datasets.path("templates/accuracy_thresholds.csv").read_bytes()
    rejected_count = 0
    for seed in range(2 * SEED_COUNT):
        rng = np.random.default_rng(seed)
        content = bytearray(template[: rng.integers(1, 2 * len(template))])
        for byte_index in rng.integers(len(content), size=rng.integers(6)):
            content[byte_index] = rng.choice([rng.integers(256), *b',;"\r\n\0'])
        (tmp_path / "data.csv").write_bytes(content)
        try:
            assert accuracy.read(tmp_path / "data.csv").counts().totals.any()
        except DataError:
            rejected_count += 1
    assert 0 < rejected_count < 2 * SEED_COUNT
