"""Finds the files that an `import` means."""

import os
from typing import NamedTuple

from fusile.frontends.daphne import syntax
from fusile.frontends.daphne.parsing import parse_error
from fusile.library.daphne.spelling import nearest
from fusile.library.scripts.request import Request

_DEFAULT_FOLDERS = "default_dirs"


class Found(NamedTuple):
    path: str
    prefix: str


def files_of(statement: syntax.Import, request: Request) -> list[Found]:
    name, sources = statement.path, request.sources
    if "\0" in name:
        raise parse_error("a path cannot hold a null character", statement.at)
    if not os.path.splitext(name)[1] and (folders := request.import_paths.get(name)):
        paths = [os.path.join(folders[0], each) for each in sources.names_in(folders[0])]
        library = statement.alias or name
        return [Found(path, f"{library}.{_stem(path)}") for path in paths if sources.is_file(path)]
    folders = (os.path.dirname(statement.at.filename), *request.import_paths.get(_DEFAULT_FOLDERS, ()))
    candidates = [os.path.join(folder, name) for folder in folders]
    hits = list({sources.real_path(path): path for path in candidates if sources.is_file(path)}.values())
    if len(hits) > 1:
        raise parse_error(f'"{name}" is ambiguous: it may be {" or ".join(hits)}', statement.at)
    if not hits:
        advice = nearest(os.path.basename(name), _neighbours(candidates[0], request))
        raise parse_error(f"there is no file {' or '.join(candidates)}{advice}", statement.at)
    return [Found(hits[0], statement.alias or _stem(name))]


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def _neighbours(path: str, request: Request) -> list[str]:
    folder, sources = os.path.dirname(path) or ".", request.sources
    try:
        return [name for name in sources.names_in(folder) if sources.is_file(os.path.join(folder, name))]
    except OSError:
        return []
