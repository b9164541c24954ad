from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from metacurve import datasets, harms
from tests.harms.digitization.figures import describe_trial, write_figure


def test_tables_go_into_read_and_survive_a_refusal(metacurve, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    figure = describe_trial("Trial A.pdf")
    write_figure(figure, tmp_path)
    metacurve("digitize", "Trial A.pdf", "--out", "out")
    arms = pd.DataFrame({"study": "Trial A", "arm": ["Placebo", "Drug"], "n": 80, "events": 5})
    data = harms.read(arms, "out/curves.csv", "out/at_risk.csv", time_unit="years")
    # The figure's axis is in months.
    means = {record.name: 12 * record.follow_up.mean() for record in data.records}
    assert means == pytest.approx({arm["name"]: arm["mean_time"] for arm in figure["arms"]}, 0.02)
    with Image.open("out/overlay.png") as overlay:
        assert (176, 0, 122) in {color for _, color in overlay.getcolors(2**24)}

    curves = Path("out/curves.csv").read_bytes()
    result = metacurve("digitize", "Trial A.pdf", "--out", "out", "--panel", "2", status=2)
    assert "panel= is --panel N" in result.stderr
    assert Path("out/curves.csv").read_bytes() == curves


def test_both_forms_of_the_tables_are_read_with_interpolated_censoring(metacurve, tmp_path):
    figure_file = datasets.path("trial_figure.pdf")
    metacurve("digitize", str(figure_file), "--study", "A", "--out", str(tmp_path))
    figure = harms.digitize_figure(figure_file)
    arms = figure.summary()[["arm", "n"]].assign(study="A", events=5)
    frames = figure.curves.assign(study="A"), figure.at_risk.assign(study="A")

    def read_means(*tables, **options):
        data = harms.read(arms, *tables, time_unit="months", **options)
        return data.follow_up()["mean_follow_up"].tolist()

    expected = pytest.approx(read_means(*frames, censoring="interpolated"), rel=1e-5)
    assert read_means(*frames) == expected
    assert read_means(tmp_path / "curves.csv", tmp_path / "at_risk.csv") == expected
    assert read_means(*frames, censoring="constant_rate") != expected
