"""The temporary input files, and the wrappers that make an operation finish its deferred work."""

import io
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from metacurve import datasets

TEMPORARY_DIRECTORY = tempfile.TemporaryDirectory()
INPUT_DIRECTORY = Path(TEMPORARY_DIRECTORY.name)


def replicate_example(file_name, copy_count):
    """Concatenate ``copy_count`` copies of the example ``file_name``, with distinct study names."""
    table = pd.read_csv(datasets.path(file_name), dtype={"study": str})
    copies = [table.assign(study=table["study"] + f" {index}") for index in range(copy_count)]
    return pd.concat(copies, ignore_index=True)


def count_replicates(size_factor):
    return 2 * size_factor


def wrap_with_summary(function, **options):
    return lambda operation_input: function(operation_input, **options).summary()


def wrap_with_rendering(plot, **options):
    def render_plot(operation_input):
        plot(operation_input, **options)
        plt.savefig(io.BytesIO(), dpi=100)
        plt.close("all")

    return render_plot


def wrap_study(study):
    return lambda replicate_count: study.run(
        study.scenarios[:1], replicates=replicate_count, seed=5, progress=False
    )
