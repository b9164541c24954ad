"""Name and encode the files of a report's tables and figures."""

import itertools
import re
from collections.abc import Iterable

from metacurve.documents.blocks import Block, Figure, Table
from metacurve.formatting import format_csv
from metacurve.numerics.progress import track_progress

MAX_NAME_LENGTH = 80


def collect_files(blocks: Iterable[Block]) -> dict[str, bytes]:
    """Return the contents of the files of the tables and figures in ``blocks``, by path."""
    files = {}
    used_stems: set[str] = set()
    for block in track_progress(list(blocks), "Report", unit="block"):
        if isinstance(block, Table) and block.values is not None:
            stem = _reserve_stem("", block.name, used_stems)
            files[f"{stem}.csv"] = _encode_csv(format_csv(block.values))
        elif isinstance(block, Figure):
            stem = _reserve_stem("figures/", block.name, used_stems)
            files |= {f"{stem}.svg": block.image.svg, f"{stem}.png": block.image.png}
    return files


def _encode_csv(text: str) -> bytes:
    """Encode the CSV ``text``. Excel reads it as UTF-8 only after a byte-order mark."""
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def _reserve_stem(prefix: str, name: str, used_stems: set[str]) -> str:
    """Return a portable file stem from ``prefix`` and ``name``.

    A numeric suffix makes it distinct from ``used_stems``, to which it is then added.
    """
    base_stem = prefix + (
        re.sub(r"[^a-z0-9]+", "_", name.lower())[:MAX_NAME_LENGTH].strip("_") or "item"
    )
    candidates = itertools.chain(
        [base_stem], (f"{base_stem}_{suffix_number}" for suffix_number in itertools.count(2))
    )
    stem = next(candidate for candidate in candidates if candidate not in used_stems)
    used_stems.add(stem)
    return stem
