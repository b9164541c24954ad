"""Regenerate the accuracy examples and templates: python data/make_accuracy.py [DIRECTORY]."""

import json
import sys
from pathlib import Path

import pandas as pd

from metacurve.accuracy.study.example_data import EXAMPLES


def build_templates(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Map each layout name to a template with the first studies of one of the ``tables``."""

    def select_studies(table_name: str, study_count: int) -> pd.DataFrame:
        return tables[table_name][tables[table_name]["study"] <= f"Study {study_count:02}"]

    return {
        "2x2": select_studies("two_tests_like", 5).query("test == 'A'").drop(columns="test"),
        "thresholds": select_studies("biomarker_like", 6),
        "two_tests": select_studies("two_tests_like", 4),
        "scores": select_studies("cage_like", 3),
        "patients": select_studies("phq9_like", 3).groupby(["study", "disease"]).head(8),
    }


def main(directory: Path) -> None:
    (directory / "templates").mkdir(parents=True, exist_ok=True)
    tables = {}
    for table_name, simulate in EXAMPLES.items():
        tables[table_name], truth = simulate()
        rounded_truth = json.loads(
            json.dumps(truth), parse_float=lambda text: round(float(text), 6)
        )
        (directory / f"{table_name}.json").write_text(
            json.dumps(rounded_truth, indent=2) + "\n", encoding="utf-8"
        )
    template_tables = {
        f"templates/accuracy_{table_name}": table
        for table_name, table in build_templates(tables).items()
    }
    for table_name, table in (tables | template_tables).items():
        table.to_csv(directory / f"{table_name}.csv", index=False, lineterminator="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
