"""Time the rejection of files that exceed the input limits, in 2 GB of address space (Linux only).

python -m benchmarks.validation.reading_limits
"""

import gzip
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from metacurve.tables import limits

HEADER_LINE = "study,score,disease\n"
READ_SCRIPT = """
import resource, sys, time
from metacurve import DataError, accuracy
read = accuracy.read
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
start = time.process_time()
try:
    read(sys.argv[1])
except DataError as error:
    print(f"{time.process_time() - start:.2f} s: {error}")
else:
    sys.exit("not rejected")
"""


def build_oversized_contents() -> dict[str, Iterable[str]]:
    return {
        "rows": [HEADER_LINE, *["A,1,0\nA,2,1\n" * 500] * 10_500],
        "one row too many": [HEADER_LINE, *["A,1,0\nA,2,1\n" * 500] * 10_000, "A,1,0\n"],
        "studies": [HEADER_LINE, *(f"S{row},{row % 9},{row % 2}\n" for row in range(1_000_000))],
        "columns": ["study,score,disease" + ",x" * 20_000 + "\n", "A,1,0\n"],
        "line": [HEADER_LINE, "1," * 20_000_000],
    }


def write_oversized_binary_files(directory: Path) -> list[Path]:
    """Write five oversized binary files to ``directory``, and return their paths.

    The XLSX, ODS and RDS files decompress to more than ``limits.MAX_BYTES``. The Parquet and Stata
    files have more than ``limits.MAX_ROWS`` rows.
    """
    paths = [directory / f"data.{suffix}" for suffix in ("xlsx", "ods", "rds", "parquet", "dta")]
    xlsx_path, ods_path, rds_path, parquet_path, dta_path = paths
    zero_blocks = [bytes(1_000_000)] * (limits.MAX_BYTES // 1_000_000 + 1)
    for path, member_name in [(xlsx_path, "xl/workbook.xml"), (ods_path, "mimetype")]:
        with (
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
            archive.open(member_name, "w") as member,
        ):
            member.writelines(zero_blocks)
    with gzip.open(rds_path, "wb", compresslevel=1) as file:
        file.writelines(zero_blocks)
    frame = pd.DataFrame({"score": np.zeros(limits.MAX_ROWS + 1, dtype=np.int8)})
    frame.to_parquet(parquet_path)
    frame.to_stata(dta_path, write_index=False, version=118)
    return paths


def time_rejection(case_name: str, path: Path) -> None:
    output = subprocess.check_output([sys.executable, "-c", READ_SCRIPT, path], text=True)
    print(f"{case_name:<17} {output.strip()}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "data.csv"
        with path.open("wb") as file:
            file.truncate(501_000_000)
        time_rejection("bytes", path)
        for case_name, lines in build_oversized_contents().items():
            with path.open("w") as text_file:
                text_file.writelines(lines)
            time_rejection(case_name, path)
        for path in write_oversized_binary_files(Path(directory)):
            time_rejection(path.suffix, path)
