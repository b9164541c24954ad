"""Load a path or a file object, and translate read errors to ``DataError``."""

import io
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import IO, Any
from weakref import WeakKeyDictionary

from metacurve.errors import DataError, Fault
from metacurve.formatting import truncate_text
from metacurve.tables import limits

UNSUPPORTED_SUFFIXES = frozenset({".xlsb", ".numbers", ".pdf", ".docx", ".zip", ".gz"})
SIGNATURE_BY_SUFFIX = frozendict(
    {
        ".ods": rb"PK\x03\x04.{26}mimetype",
        ".xlsx": rb"PK\x03\x04",
        ".xls": rb"\xd0\xcf\x11\xe0",
        ".parquet": rb"PAR1\x15",
        ".dta": rb"<stata_dta>|[q-s][\x01\x02]\x01",
        ".sav": rb"\$FL[23]",
        ".rds": rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|(RDX\d\n)?X\n\x00",
    }
)
"""The magic-number pattern of each binary format, since a file name may be absent or wrong."""

# Caches non-seekable streams, which can be read only once, as a source may be loaded repeatedly.
_stream_contents: WeakKeyDictionary[IO[Any], bytes | str] = WeakKeyDictionary()


@dataclass(frozen=True)
class InputFile:
    """A file loaded into memory.

    Attributes
    ----------
    name : str
        The name in faults and notes, which never includes a directory.
    content : bytes
        The raw bytes of the file.
    encoding : str or None
        The text encoding, if it is known.
    directory : pathlib.Path or None
        The parent directory, or ``None`` for a file object without a path.
    """

    name: str
    content: bytes
    encoding: str | None = None
    directory: Path | None = None

    @property
    def suffix(self) -> str:
        """The file extension of the format, from the magic number or else from ``name``."""
        for suffix, signature in SIGNATURE_BY_SUFFIX.items():
            if re.match(signature, self.content, re.DOTALL):
                return suffix
        return Path(self.name).suffix.lower()

    def open_stream(self) -> io.BytesIO:
        """Open ``content`` as a binary stream."""
        return io.BytesIO(self.content)

    def open_archive(self) -> zipfile.ZipFile:
        """Open ``content`` as a ZIP archive of at most ``MAX_BYTES`` uncompressed bytes."""
        archive = zipfile.ZipFile(self.open_stream())
        limits.validate_file_size(sum(entry.file_size for entry in archive.infolist()), self.name)
        return archive


def load_file(source: Any, encoding: str | None = None, label: str = "the file") -> InputFile:
    """Load ``source``, a path or a file object, into memory.

    ``encoding`` is its text encoding, if known. ``label`` is the name used in messages for a file
    object without a name.
    """
    if isinstance(source, str | os.PathLike):
        path = Path(os.path.expanduser(source))
        file = InputFile(_format_file_name(path), _read_path(path), encoding, path.parent)
    elif hasattr(source, "read"):
        stream_name = getattr(source, "name", None)
        file_name = _format_file_name(stream_name) if isinstance(stream_name, str) else label
        with translate_read_errors(file_name):
            content = _read_stream(source)
        limits.validate_file_size(len(content), file_name)
        if isinstance(content, str):
            content, encoding = content.encode(), "utf-8"
        directory = Path(stream_name).parent if isinstance(stream_name, str) else None
        file = InputFile(file_name, content, encoding, directory)
    else:
        raise DataError(f"Give a path, a file object or a DataFrame, not {type(source).__name__}.")
    if not file.content:
        raise create_empty_file_error(file.name)
    return file


def create_empty_file_error(file_name: str) -> DataError:
    """Create the error for ``file_name``, a file or a sheet with no cells."""
    remedy = "Give a table with a header and rows of data."
    return DataError(Fault("It is empty.", remedy, file_name))


@contextmanager
def translate_read_errors(file_name: str) -> Iterator[None]:
    """Convert any exception except ``MemoryError`` to a ``DataError`` for ``file_name``.

    Each format library raises many exception types for a corrupt file.
    """
    try:
        yield
    except DataError, MemoryError:
        raise
    except Exception as error:
        # The full message of an OSError includes the path.
        reason = getattr(error, "strerror", None) or str(error).strip()
        problem = f"It could not be read ({truncate_text(reason, 150)})."
        remedy = "Check that it opens, and that its extension matches its format."
        raise DataError(Fault(problem, remedy, file_name)) from error


def _format_file_name(path: str | Path) -> str:
    # A Windows path is split at both kinds of separator, on every platform.
    return truncate_text(PureWindowsPath(path).name, 300)


def _read_path(path: Path) -> bytes:
    file_name = _format_file_name(path)
    if not os.path.isfile(path):
        problem = "It is a directory." if os.path.isdir(path) else "There is no such file."
        raise DataError(Fault(problem, "Check the path.", file_name))
    if path.suffix.lower() in UNSUPPORTED_SUFFIXES:
        problem = f"{path.suffix} files cannot be read."
        raise DataError(Fault(problem, "Save the table as xlsx or CSV.", file_name))
    limits.validate_file_size(path.stat().st_size, file_name)
    with translate_read_errors(file_name):
        return path.read_bytes()


def _read_stream(stream: IO[Any]) -> bytes | str:
    if stream.seekable():
        stream.seek(0)
        return stream.read(limits.MAX_BYTES + 1)
    if stream not in _stream_contents:
        _stream_contents[stream] = stream.read(limits.MAX_BYTES + 1)
    return _stream_contents[stream]
