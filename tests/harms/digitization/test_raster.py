import itertools

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from scipy import ndimage, signal

from metacurve import DataError, harms
from metacurve.harms.digitization import loading
from metacurve.harms.digitization.ink import Ink, find_circular_peaks
from metacurve.harms.digitization.raster_curves import find_best_path, trace_curves
from tests.harms.digitization.figures import (
    compute_max_rmse,
    describe_trial,
    digitize_with_ticks,
    list_printed_cells,
    requires_tesseract,
    write_figure,
)

NUMBERED_NAMES = ["Curve 2", "Curve 1"]


@pytest.mark.usefixtures("without_tesseract")
@pytest.mark.parametrize(
    "style",
    [
        {"interval": "band", "has_grid": True, "has_box": True, "has_medians": True},
        {"colors": ("#000", "#000"), "line_types": ("solid", "dashed"), "shapes": (0.7, 2)},
        {"is_rising": True, "is_truncated": True, "legend": "direct", "scales": (25, 50)},
        {"is_truncated": True, "has_padding": False, "has_annotation": True, "scales": (25, 50)},
    ],
    ids=["bands", "crossing_dashes", "incidence", "truncated"],
)
def test_jpeg_curves_are_traced(tmp_path, style):
    figure = describe_trial("a.jpg", **style)
    result = digitize_with_ticks(write_figure(figure, tmp_path), figure)
    assert compute_max_rmse(result, figure, NUMBERED_NAMES) < 0.006
    assert {"figure_raster", "figure_at_risk_missing"} <= set(result.note_codes)


@pytest.mark.usefixtures("without_tesseract")
def test_drop_just_before_the_last_mark_is_kept(tmp_path):
    figure = describe_trial("a.jpg", scales=(50, 120))
    summary = digitize_with_ticks(write_figure(figure, tmp_path), figure).summary()
    expected = sorted(arm["survival"][-1] for arm in figure["arms"])
    assert sorted(summary["last_survival"]) == pytest.approx(expected, abs=0.015)


@requires_tesseract
def test_given_ticks_replace_tesseract(tmp_path, monkeypatch):
    figure = describe_trial("a.png", is_percent=True)
    path = write_figure(figure, tmp_path)
    result = harms.digitize_figure(path)
    assert compute_max_rmse(result, figure) < 0.006
    assert result.at_risk.values.tolist() == list_printed_cells(figure)

    monkeypatch.setenv("PATH", "")
    with pytest.raises(DataError, match="Tesseract") as error:
        harms.digitize_figure(path)
    assert error.value.faults[0].options == ("x_ticks", "y_ticks")
    with pytest.raises(DataError, match="must be all their values"):
        harms.digitize_figure(path, x_ticks=[0, 30], y_ticks=[0, 100])
    curves = harms.digitize_figure(path, x_ticks=figure["x_ticks"], y_ticks=[0, 100]).curves
    curves["arm"] = curves["arm"].replace(NUMBERED_NAMES, ["Placebo", "Drug"])
    pd.testing.assert_frame_equal(
        curves.set_index("arm").loc[["Placebo", "Drug"]], result.curves.set_index("arm")
    )


@pytest.mark.usefixtures("without_tesseract")
@pytest.mark.parametrize(
    ("file_name", "transform"),
    [
        ("b.pdf", lambda image: image),
        ("b.png", lambda image: image.rotate(0.7, Image.Resampling.BICUBIC, fillcolor="white")),
        ("b.png", ImageOps.invert),
        ("b.png", lambda image: ImageOps.expand(image, 250, "#202020")),
    ],
    ids=["in_pdf", "skewed", "dark_background", "dark_margins"],
)
def test_copied_image_is_traced(tmp_path, file_name, transform):
    figure = describe_trial("a.png")
    with Image.open(write_figure(figure, tmp_path)) as image:
        transform(image.convert("RGB")).save(tmp_path / file_name, resolution=150)
    result = digitize_with_ticks(tmp_path / file_name, figure)
    assert compute_max_rmse(result, figure, NUMBERED_NAMES) < 0.006


@pytest.mark.parametrize("slope", [1.3, 2.2, 3.7])
def test_steep_line_is_traced_without_a_shift(slope):
    rows, columns = np.mgrid[: round(100 * slope), :100]
    distances = (rows - slope * columns) / np.hypot(1, slope)
    strength = np.float32(200 * np.exp(-((distances / 2) ** 2)))
    is_blank = np.zeros(strength.shape, dtype=bool)
    ink = Ink(strength, is_blank + 0.3j, is_blank, is_blank, np.full(2, -0.5), np.ones(2))
    (trace,) = trace_curves(ink)
    x, y = trace.points[20:-20].T
    assert abs(np.mean(x - y / slope)) < 0.15


@requires_tesseract
def test_leading_decimal_points_are_read(tmp_path):
    figure = describe_trial("a.png", is_rising=True, scales=(45,), table="none")
    figure |= {"y_ticks": [0, 0.2, 0.4, 0.6], "y_labels": ["0", ".2", ".4", ".6"]}
    assert compute_max_rmse(harms.digitize_figure(write_figure(figure, tmp_path)), figure) < 0.006


@pytest.mark.usefixtures("without_tesseract")
@pytest.mark.parametrize(
    ("style", "edit", "message"),
    [
        ({"colors": ("#000", "#000"), "shapes": (0.5, 3), "scales": (20, 20)}, None, "cross"),
        ({}, lambda ax: ax.axvspan(8, 12, 0.1, 0.9, color="white", zorder=9), "gap|separated"),
    ],
    ids=["identical_styles", "covered"],
)
def test_ambiguous_curves_are_rejected(tmp_path, style, edit, message):
    figure = describe_trial("a.png", **style)
    with pytest.raises(DataError, match=message):
        digitize_with_ticks(write_figure(figure, tmp_path, edit or (lambda ax: None)), figure)


@pytest.mark.parametrize("seed", range(5))
def test_best_path_matches_exhaustive_search(seed):
    horizontal, vertical = np.random.default_rng(seed).normal(0.2, 1, (2, 5, 4))

    def compute_reward(rows):
        return sum(
            horizontal[entry, column] + vertical[entry + 1 : last + 1, column].sum()
            for column, (entry, last) in enumerate(itertools.pairwise(rows))
        )

    best_reward = max(
        compute_reward(rows)
        for length in range(2, 6)
        for rows in itertools.combinations_with_replacement(range(5), length)
        if rows[0] <= 1
    )
    path = find_best_path(horizontal, vertical, 0)
    last_rows = [path[path[:, 0] == column, 1].max() for column in range(path[-1, 0] + 1)]
    assert compute_reward([path[0, 1], *last_rows]) == pytest.approx(best_reward)


@requires_tesseract
def test_published_figure(reference):
    result = harms.digitize_figure(reference / "figures" / "impower150_os.png")
    summary = result.summary()
    assert summary["arm"].tolist() == ["ABCP", "BCP"]
    assert summary["median"].tolist() == pytest.approx([20.3, 12.3], abs=0.5)
    assert result.at_risk["at_risk"].tolist() == [
        *(143, 126, 109, 94, 85, 72, 62, 54, 47, 28, 13, 5, 1, 0),
        *(125, 108, 92, 62, 55, 46, 40, 31, 28, 20, 8, 4, 0, 0),
    ]
    clicks = np.loadtxt(reference / "figures" / "impower150_os_abcp_clicks.csv", delimiter=",")
    curve = result.curves.query("arm == 'ABCP'")
    errors = np.interp(clicks[:, 0], curve["time"], curve["survival"]) - clicks[:, 1] / 100
    assert np.sqrt(np.mean(errors**2)) < 0.01


@pytest.mark.parametrize("seed", range(20))
def test_circular_peaks_match_scipy_on_three_periods(seed):
    rng = np.random.default_rng(seed)
    values = ndimage.gaussian_filter1d(rng.exponential(size=72) ** 4, 0.6, mode="wrap")
    expected, _ = signal.find_peaks(np.tile(values, 3), distance=4, prominence=0.04 * values.max())
    expected = sorted(expected[expected // 72 == 1] - 72, key=lambda index: -values[index])
    assert find_circular_peaks(values, 4, 0.04 * values.max()).tolist() == expected


def test_curve_file_and_tables_give_the_same_follow_up(tmp_path, without_tesseract):
    figure = describe_trial("a.png", scales=(25, 60), size=120)
    path = write_figure(figure, tmp_path)
    arms = {"study": "A", "arm": ["Placebo", "Drug"], "n": 120, "events": 5}
    arms["curve_file"] = f"{path}#x_ticks=0,{figure['x_ticks'][-1]:g}&y_ticks=0,1"
    at_risk = pd.DataFrame(list_printed_cells(figure), columns=["arm", "time", "at_risk"])
    data = harms.read(
        pd.DataFrame(arms | {"curve_name": ["Curve 2", "Curve 1"]}),
        at_risk=at_risk.assign(study="A"),
        time_unit="months",
    )
    means = {record.name: record.follow_up.mean() for record in data.records}
    assert means == pytest.approx({arm["name"]: arm["mean_time"] for arm in figure["arms"]}, 0.01)
    assert len(data.overlays) == 1
    curves = pd.concat(
        record.curve.build_table().assign(study="A", arm=record.name) for record in data.records
    )
    from_tables = harms.read(
        pd.DataFrame(arms).drop(columns="curve_file"),
        curves,
        at_risk.assign(study="A", censoring_method="interpolated"),
        time_unit="months",
    )
    pd.testing.assert_frame_equal(from_tables.follow_up(), data.follow_up())


@pytest.mark.parametrize("mode", ["RGBA", "RGB", "L", "P", "I;16"])
@pytest.mark.parametrize("factor", [1, 2, 3, 4])
def test_reduced_image_matches_a_box_filter(mode, factor, tmp_path, monkeypatch):
    rows, columns = np.mgrid[:141, :203]
    darkness = np.round(100 + 99 * np.sin(rows / 15) * np.cos(columns / 20)).astype(np.uint8)
    gray_image = Image.fromarray(255 - darkness)
    if mode == "RGBA":
        source = Image.new("RGBA", gray_image.size)
        source.putalpha(Image.fromarray(darkness))
    elif mode == "I;16":
        source = Image.fromarray(np.asarray(gray_image, np.uint16) * 257)
    else:
        source = gray_image.convert(mode)
    source.save(tmp_path / "a.png")
    for name in ("MAX_WORKING_PIXEL_COUNT", "REDUCED_PIXEL_COUNT"):
        monkeypatch.setattr(loading, name, darkness.size / (factor - 0.5) ** 2)
    actual = loading.load_page(tmp_path / "a.png", None).image.convert("L")
    assert actual.size == gray_image.reduce(factor).size
    expected = gray_image.resize(actual.size, Image.Resampling.BOX)
    np.testing.assert_allclose(np.asarray(actual, float), np.asarray(expected, float), atol=6)
