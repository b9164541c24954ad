"""Measure the mean follow-up that figures of real arms give, by both documented routes."""

from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.validation.figures import drawing, trials
from benchmarks.validation.figures.styles import DEVELOPMENT_STYLES
from metacurve import DataError, harms
from metacurve.formatting import format_csv

STYLES = tuple(DEVELOPMENT_STYLES[index] for index in (0, 1, 5))
# The suffix, dots an inch, JPEG quality, and an offset that gives each trial another style.
VARIANTS = (
    ("pdf", 150, 80, 0),
    ("png", 150, 80, 0),
    ("jpg", 150, 80, 0),
    ("png", 100, 80, 1),
    ("jpg", 120, 60, 2),
    ("jpg", 200, 70, 1),
    ("jpg", 300, 90, 0),
)


def measure_follow_up(patients: pd.DataFrame, directory: Path) -> None:
    """Print the error of each arm's mean follow-up, from figures of each trial of ``patients``."""
    errors = []
    for suffix, dpi, quality, style_offset in VARIANTS:
        figures = []
        for index, (study, rows) in enumerate(patients.groupby("figure_id"), style_offset):
            arms = {
                name: (arm["time"].to_numpy(), arm["event"].to_numpy(bool))
                for name, (_, arm) in zip(trials.ARM_NAMES[0], rows.groupby("arm"), strict=False)
            }
            unit = rows["unit"].iloc[0]
            figures.append(
                trials.describe_figure(STYLES[index % 3], arms, f"{study}_{dpi}.{suffix}")
                | {"dpi": dpi, "quality": quality, "unit": unit, "x_title": f"Time ({unit})"}
            )
        drawing.draw_figures(figures, directory)
        for figure in figures:
            try:
                errors.append(_compute_errors(figure, directory).assign(suffix=suffix, dpi=dpi))
            except DataError as error:
                print(error.faults[0], flush=True)
    table = pd.concat(errors)
    table.to_csv(directory / "errors.csv", index=False)
    groups = table.groupby(["suffix", "dpi"], sort=False)[["curve_file", "tables"]]
    print(groups.agg(["size", "mean", "max"]).round(2).to_string())


def _compute_errors(figure: dict[str, Any], directory: Path) -> pd.DataFrame:
    """Tabulate each arm's absolute percentage error, through ``curve_file`` and through tables."""
    path = directory / figure["file"]
    true_means = pd.Series({arm["name"]: arm["mean_time"] for arm in figure["arms"]})
    sizes = [arm["at_risk"][0] for arm in figure["arms"]]
    arms = pd.DataFrame({"study": "A", "arm": true_means.index, "n": sizes, "events": 1})
    result = harms.digitize_figure(path)
    table_paths = directory / "curves.csv", directory / "at_risk.csv"
    for table_path, table in zip(table_paths, (result.curves, result.at_risk), strict=True):
        table_path.write_text(format_csv(table.assign(study="A", **table.attrs)), encoding="utf-8")
    datasets = {
        "curve_file": harms.read(arms.assign(curve_file=str(path)), time_unit=figure["unit"]),
        "tables": harms.read(arms, *table_paths, time_unit=figure["unit"]),
    }
    errors = {
        route: 100 * abs(data.follow_up().set_index("arm")["mean_follow_up"] / true_means - 1)
        for route, data in datasets.items()
    }
    return pd.DataFrame(errors).assign(file=figure["file"])
