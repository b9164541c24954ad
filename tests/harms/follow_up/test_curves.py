import numpy as np
import pandas as pd
import pytest

from metacurve import DataError, harms
from metacurve.harms.follow_up.curves import read_digitizer_export
from metacurve.resources import get_data_directory

CURVE_POINTS = [(0, 1), (2.5, 0.9), (4.125, 0.75), (9, 0.5), (14, 0.5)]


def format_export(row_template, header=None):
    """Format ``CURVE_POINTS`` as text, with one ``row_template`` per point below ``header``.

    The template's fields are the row number ``i``, the time ``t``, and the survival as a proportion
    ``s`` or a percentage ``p``.
    """
    rows = [
        row_template.format(i=row_number, t=time, s=survival, p=100 * survival)
        for row_number, (time, survival) in enumerate(CURVE_POINTS, 1)
    ]
    return "\n".join([header, *rows] if header else rows)


@pytest.fixture
def read_curve_text(tmp_path):
    def write_and_read(text, **options):
        (tmp_path / "curve.csv").write_text(text, encoding="utf-8")
        return harms.read_curve(tmp_path / "curve.csv", **options)

    return write_and_read


def evaluate_curve(curve, times):
    return curve["survival"].to_numpy()[np.searchsorted(curve["time"], times, "right") - 1]


@pytest.mark.parametrize(
    "text",
    [
        format_export("{t},{s}"),
        format_export("{t}, {p}"),
        format_export("{t}; {s}").replace(".", ","),
        format_export("   {t:E}\t   {p:E}"),
        format_export("{t},{p}%", "Months,PFS (%)"),
        format_export("{s},{t}", "Survival,Time"),
        format_export("{s},{t}", "Survival probability,Survival time"),
        format_export("{i},{t},{s}"),
        format_export("{i}\t{t}\t{s}", "\tTime\tSurvival"),
        format_export("{i} {t} {s}", "time surv"),
        format_export("{t},{s},-,+"),
        format_export("{t},{i}0,{s}", "time,n.risk,survival"),
        format_export("{t},{s}", "Figure 2\n\nLine 2 x,Line 2 y") + "\nSource: the paper",
        "\n".join(reversed(format_export("{t},{s}").splitlines())),
    ],
)
def test_export_formats_give_same_curve(read_curve_text, text):
    assert read_curve_text(text).to_numpy() == pytest.approx(np.array(CURVE_POINTS))


def test_read_curve_accepts_data_frame():
    frame = pd.DataFrame(CURVE_POINTS, columns=["time", "survival"])
    pd.testing.assert_frame_equal(harms.read_curve(frame[["survival", "time"]]), frame)
    assert harms.read_curve(pd.DataFrame(CURVE_POINTS)).to_numpy() == pytest.approx(
        np.array(CURVE_POINTS)
    )


@pytest.mark.parametrize(
    ("header", "curve_name"),
    [
        ("drug,,placebo,\nX,Y,X,Y", "Placebo"),
        ("15,,7.5,\nX,Y,X,Y", "7.5"),
        ("drug x,drug y,placebo x,placebo y", "placebo"),
    ],
)
def test_read_curve_selects_curve_by_name(read_curve_text, header, curve_name):
    text = f"{header}\n0,100,0,1\n3,80,2,0.7\n8,60,5,0.4\n12,50,,"
    assert read_curve_text(text, name=curve_name).to_numpy().tolist() == [
        [0, 1],
        [2, 0.7],
        [5, 0.4],
    ]
    with pytest.raises(DataError, match=f"curve.csv.*'{curve_name.lower()}'.*name="):
        read_curve_text(text)


def test_read_curve_accepts_shared_time_column(read_curve_text):
    curve = read_curve_text("x,drug,placebo\n0,1,1\n1,0.9,0.8\n2,0.7,0.6", name="placebo")
    assert list(curve["survival"]) == [1, 0.8, 0.6]


@pytest.mark.parametrize(
    ("text", "message_pattern"),
    [
        ("", "empty"),
        ("time,survival", "No curve"),
        ("0,0\n3,0.1\n6,0.3\n9,0.35", "cumulative incidence"),
        ("0,0\n3,0.01\n6,0.02", "cumulative incidence"),
        ("0,140\n3,90\n6,50", "outside 0 to 1"),
        ("-9,1\n3,0.8\n6,0.5", "below 0"),
        ("3,40\n6,30\n9,10", "never above"),
        ("100,0\n80,20\n50,75", "before time"),
        ("0,1\n3,about 0.9\n6,0.5", "Row 2"),
        ("n/a,1\n3,0.9\n6,0.5", "Row 1"),
        ("0,1\n3,0.9\n6,", "Row 3"),
        ("0,1,7\n3,0.9,5\n6,0.5,2", "ambiguous"),
        ("\n".join(f"{t},{1 - t / 90}\n{t + 0.5},{1 - t / 30}" for t in range(25)), "one arm's"),
    ],
)
def test_read_curve_rejects_invalid_export(read_curve_text, text, message_pattern):
    with pytest.raises(DataError, match=f"curve.csv.*{message_pattern}"):
        read_curve_text(text)


def test_repaired_curve_approximates_original():
    path = get_data_directory() / "digitised_curve.csv"
    repaired_curve = harms.read_curve(path)
    curves = pd.read_csv(get_data_directory() / "bevacizumab_like_curves.csv")
    original_curve = curves.query("study == 'Study 01' and arm == 'bevacizumab'")
    times = np.linspace(0, 34, 500)
    assert (
        abs(evaluate_curve(repaired_curve, times) - evaluate_curve(original_curve, times)).mean()
        < 0.007
    )
    repairs = read_digitizer_export(path).build_curve().repairs
    assert [repair.code for repair in repairs] == [
        "curve_in_percent",
        "curve_sorted",
        "curve_start_set",
        "curve_outliers_removed",
        "curve_made_monotone",
    ]
    assert repaired_curve.attrs["notes"] == tuple(repair.text for repair in repairs)


@pytest.mark.parametrize(
    ("file_name", "expected_final_survival"),
    [("impower150_tcic3.csv", 0.395), ("swog1801.xlsx", 0.718), ("survhe.txt", 0.270)],
)
def test_reference_exports_have_expected_final_survival(
    reference, file_name, expected_final_survival
):
    curve = harms.read_curve(reference / "curves" / file_name)
    assert curve["survival"].iloc[-1] == pytest.approx(expected_final_survival, abs=0.001)
    assert curve["survival"].is_monotonic_decreasing


def test_two_digitizers_agree_on_same_curve(reference):
    times = np.linspace(0, 58, 500)
    digitizeit_survival, scanit_survival = (
        evaluate_curve(harms.read_curve(reference / "curves" / file_name), times)
        for file_name in ("bonner_digitizeit.csv", "bonner_scanit.txt")
    )
    assert abs(digitizeit_survival - scanit_survival).mean() < 0.015
    assert digitizeit_survival.mean() == pytest.approx(scanit_survival.mean(), rel=0.01)
