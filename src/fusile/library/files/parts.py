"""The files that a name stands for: itself, those that match a pattern, or those below a folder."""

import glob
import os
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from fusile.library.files import meta
from fusile.library.files.errors import FileError

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__", "NULL"
_HIDDEN = ".", "_"  # such as Spark's _SUCCESS and checksums
_LOGS = "_delta_log", ".hoodie"


class Part(NamedTuple):
    path: str
    keys: dict[str, str | None]  # from folders such as year=2024


def has_wildcards(name: str) -> bool:
    return not set(name).isdisjoint("*?[")


def of(name: str) -> list[Part]:
    """The files for a name, in order of their paths.

    A file that exists is taken as it is, wildcards or not.
    """
    if os.path.isdir(name):
        found = [Part(path, _keys(os.path.relpath(path, name))) for path in _below(name)]
        cause = "the folder holds no data files"
    elif has_wildcards(name) and not os.path.lexists(name):
        matches = glob.glob(name, recursive=True)
        paths = {path for match in matches for path in (_below(match) if os.path.isdir(match) else [match])}
        found = [Part(path, _keys(path)) for path in paths if not _is_marker(path)]
        cause = "no file matches this pattern"
    else:
        return [Part(name, {})]
    if not found:
        raise FileError(name, cause)
    return sorted(found, key=lambda part: part.path)


def _is_marker(path: str) -> bool:
    """A file beside the data, which a pattern such as `sales/*` does not mean."""
    name = os.path.basename(path)
    return name.endswith(meta.SUFFIX) or (name.startswith(_HIDDEN) and not os.path.splitext(name)[1])


def _below(folder: str) -> Iterator[str]:
    for name in os.listdir(folder):
        path = os.path.join(folder, name)
        if name in _LOGS:
            raise FileError(folder, f"only its {name} tells which files still count; export the table first")
        if os.path.isdir(path):
            yield from () if name.startswith(_HIDDEN) and "=" not in name else _below(path)
        elif not name.startswith(_HIDDEN) and not _is_marker(path):
            yield path


def _keys(path: str) -> dict[str, str | None]:
    pairs = (folder.partition("=") for folder in os.path.dirname(path).replace(os.sep, "/").split("/"))
    return {unquote(key): None if text in _NO_VALUE else unquote(text) for key, sign, text in pairs if sign}
