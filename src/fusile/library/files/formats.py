"""Which format a file's name asks for. The module of each is imported when it is first needed."""

import importlib
import os
from collections.abc import Sequence
from types import ModuleType

from fusile.library.files import compression, meta
from fusile.library.files.description import Options, Source
from fusile.library.files.errors import FileError, reporting
from fusile.library.files.parts import Part
from fusile.library.frames import extra

CSV, PARQUET, NPY, MARKET = ".csv", ".parquet", ".npy", ".mtx"
TSV, TXT = ".tsv", ".txt"  # both are read as CSV
_MODULES = {CSV: "csv.reading", PARQUET: "parquet", MARKET: "matrix_market", ".dbdf": "dbdf", NPY: "npy"}
_FORMATS = {TSV: CSV, TXT: CSV} | {extension: extension for extension in _MODULES}
_OPTIONS_OF_ALL = "value_type", "types"


def extension_of(path: str) -> str:
    """A name's extension, in small letters. In `a.csv.gz` it is `.csv`."""
    stem, extension = os.path.splitext(path.lower())
    return os.path.splitext(stem)[1] if extension in compression.CODECS else extension


def format_of(path: str) -> str:
    if (extension := extension_of(path)) not in _FORMATS:
        before = " before that of its compression" * bool(compression.codec_of(path))
        found = (
            f"`{extension}` is not a known extension" if extension else f"the name has no extension{before}"
        )
        raise FileError(path, f"{found}; the formats are {', '.join(sorted(_FORMATS))}")
    if compression.codec_of(path) and _FORMATS[extension] not in (CSV, MARKET):
        raise FileError(path, f"only text files can be compressed as a whole, and {extension} is binary")
    return _FORMATS[extension]


def module_of(path: str) -> ModuleType:
    if (format := format_of(path)) in (CSV, PARQUET):
        extra.require()
    return importlib.import_module(f"{__package__}.{_MODULES[format]}")


def usual_delimiter(path: str) -> str:
    return "\t" if extension_of(path) == TSV else ","


def stamp(path: str) -> tuple[int, ...]:
    """A file's identity, size and time, which change when the file does."""
    status = os.stat(path)
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def source_of(path: str, options: Options) -> Source:
    if format_of(path) != CSV:
        for name, value in zip(options._fields, options):
            if value is not None and name not in _OPTIONS_OF_ALL:
                raise FileError(path, f"`{meta.camel_case(name)}` applies only to CSV files")
    if not os.path.isfile(path):
        os.stat(path)  # for the system's own words, if it is absent
        raise FileError(path, "this is not a regular file")
    unpacked = compression.Unpacked(path) if compression.codec_of(path) else None
    return Source(path, meta.read(path), options, unpacked)


def sources_of(parts: Sequence[Part], options: Options) -> list[Source]:
    """The source of each part.

    The largest CSV file tells whether all have a header, as a short one cannot.
    """
    sources = []
    for part in parts:
        with reporting(part.path, "read"):
            sources.append(source_of(part.path, options))
    bare = [each for each in sources if format_of(each.path) == CSV and not each.meta]
    if len(bare) < 2 or options.header is not None:
        return sources
    largest = max(bare, key=lambda source: os.path.getsize(source.file))
    if not module_of(largest.path).describe_matrix(largest).labels:
        return sources
    labelled = options._replace(header=True)
    return [each._replace(options=labelled) if each in bare else each for each in sources]
