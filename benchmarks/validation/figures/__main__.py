"""Measure ``harms.digitize_figure`` on generated figures, on real arms and on invalid files.

    python -m benchmarks.validation.figures development DIR
    python -m benchmarks.validation.figures held-out DIR
    python -m benchmarks.validation.figures follow-up DIR PATIENTS.csv
    python -m benchmarks.validation.figures timing DIR

The figures are written to DIR. All but ``timing`` need Rscript with ggplot2, cowplot and jsonlite.
PATIENTS.csv has one row per patient: figure_id (the trial), arm, time, event and unit.
"""

import dataclasses
import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
from PIL import Image

from benchmarks.validation.figures import drawing, scoring, trials
from benchmarks.validation.figures.follow_up import measure_follow_up
from benchmarks.validation.figures.invalid_files import write_invalid_files
from benchmarks.validation.figures.styles import DEVELOPMENT_STYLES, HELD_OUT_STYLES, Style

FIGURES_PER_STYLE = 18
# Tuning used other seeds.
SEED = 100


def measure_accuracy(styles: tuple[Style, ...], directory: Path) -> None:
    """Print the errors, refusals and CPU times for the figures of ``styles``."""
    figures = [
        trials.simulate_figure(style, index, SEED)
        for style in styles
        for index in range(FIGURES_PER_STYLE)
    ]
    drawing.draw_figures(figures, directory)
    scores = pd.DataFrame(scoring.score_figure(figure, directory) for figure in figures)
    scores.to_csv(directory / "scores.csv", index=False)
    summary = scores.groupby("kind").agg(
        figures=("file", "size"),
        accepted=("rmse", "count"),
        mean_rmse=("rmse", "mean"),
        max_rmse=("max_rmse", "max"),
        **{name: (name, "sum") for name in ("printed", "omitted", "wrong", "misnamed")},
        mean_seconds=("seconds", "mean"),
        max_seconds=("seconds", "max"),
    )
    print(summary.to_string())
    print(scores.filter(["file", "refusal"]).dropna().to_string(index=False))


def measure_commands(directory: Path) -> None:
    """Print the time and peak memory of ``metacurve digitize`` on large and on invalid files."""
    style = dataclasses.replace(DEVELOPMENT_STYLES[1], arm_counts=(4,))
    figure = trials.simulate_figure(style, 0, SEED) | {"dpi": 300}
    figures = [figure | {"file": f"four_arms.{suffix}"} for suffix in ("pdf", "svg", "png", "jpg")]
    drawing.draw_figures(figures, directory)
    with Image.open(directory / "four_arms.png") as image:
        image.resize((11_760, 8_400), Image.Resampling.BILINEAR).save(directory / "99_mp.png")
    paths = [*(directory / figure["file"] for figure in figures), directory / "99_mp.png"]
    # A child inherits its parent's peak memory, so a fresh process starts each command.
    for path in [*paths, *write_invalid_files(directory)]:
        subprocess.run([sys.executable, "-m", __package__, "command", directory, path], check=True)


def measure_command(path: Path, directory: Path) -> None:
    command = [sys.executable, "-m", "metacurve", "digitize", path, "--out", directory / "out"]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    _, status, usage = os.wait4(process.pid, 0)
    print(
        f"{path.name:16} status {os.waitstatus_to_exitcode(status)}, "
        f"{usage.ru_utime + usage.ru_stime:.1f} s CPU, {time.perf_counter() - start:.1f} s wall, "
        f"{usage.ru_maxrss / 1024:.0f} MB {process.stderr.read(90).decode(errors='ignore')}",
        flush=True,
    )


if __name__ == "__main__":
    task, output_directory = sys.argv[1], Path(sys.argv[2]).resolve()
    match task:
        case "development":
            measure_accuracy(DEVELOPMENT_STYLES, output_directory)
        case "held-out":
            measure_accuracy(HELD_OUT_STYLES, output_directory)
        case "follow-up":
            measure_follow_up(pd.read_csv(sys.argv[3]), output_directory)
        case "timing":
            measure_commands(output_directory)
        case "command":
            measure_command(Path(sys.argv[3]), output_directory)
        case _:
            sys.exit(__doc__)
