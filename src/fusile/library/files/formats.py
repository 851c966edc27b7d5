"""Which format a file's name asks for. The module of each is imported when it is first needed."""

import importlib
import os
from types import ModuleType

from fusile.library.files import meta
from fusile.library.files.description import Options, Source
from fusile.library.files.errors import FileError
from fusile.library.frames import extra

CSV, PARQUET, NPY = ".csv", ".parquet", ".npy"
_MODULES = {CSV: "csv.reading", PARQUET: "parquet", ".mtx": "matrix_market", ".dbdf": "dbdf", NPY: "npy"}
_CSV_OPTIONS = "delimiter", "decimal", "header", "skip", "footer", "encoding", "missing"


def extension_of(path: str) -> str:
    extension = os.path.splitext(path)[1].lower()
    if extension not in _MODULES:
        found = f"`{extension}` is not a known extension" if extension else "the name has no extension"
        raise FileError(path, f"{found}; the formats are {', '.join(_MODULES)}")
    return extension


def module_of(path: str) -> ModuleType:
    if (extension := extension_of(path)) in (CSV, PARQUET):
        extra.require()
    return importlib.import_module(f"{__package__}.{_MODULES[extension]}")


def stamp(path: str) -> tuple[int, ...]:
    """It changes when the file does."""
    status = os.stat(path)
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def source_of(path: str, options: Options) -> Source:
    if extension_of(path) != CSV:
        for name in _CSV_OPTIONS:
            if getattr(options, name) is not None:
                raise FileError(path, f"`{name}` applies only to CSV files")
    if os.path.exists(path) and not os.path.isfile(path):
        raise FileError(path, "this is not a regular file")
    os.stat(path)
    return Source(path, meta.read(path), options)
