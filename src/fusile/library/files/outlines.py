"""What a compiled script knows of a file. Not its rows, so it can grow without a recompilation."""

import ast
import functools
import glob
import os
from typing import Any, NamedTuple, TypeAlias

from fusile.errors import ScriptError
from fusile.library.files import describing, formats, meta, parts
from fusile.library.files.description import Options
from fusile.library.files.errors import reporting
from fusile.library.frames.schema import Column, Schema
from fusile.library.scripts.sources import Sources

Template: TypeAlias = tuple[str | None, ...]  # the known pieces of a name, and None for each of the others

_MOST_MATCHES = 32  # files that are looked at for one name
_SMALL = 1 << 16  # bytes; such a file may change twice in one tick of the clock, so its stamp is no proof
_parsed = functools.lru_cache(maxsize=64)(ast.literal_eval)


class Outline(NamedTuple):
    type: str
    columns: int
    sparsity: float | None


def pattern(name: Template) -> str:
    return "".join("*" if piece is None else glob.escape(piece) for piece in name)


def of_matrices(sources: Sources, name: Template, options: Options) -> list[Outline]:
    """The different outlines of the files that the name may stand for; none if one is faulty."""
    return [Outline(*each) for each in _learnt(sources, name, options, as_frame=False)]


def of_frames(sources: Sources, name: Template, options: Options) -> list[Schema]:
    found = _learnt(sources, name, options, as_frame=True)
    return [tuple(Column(*column) for column in schema) for schema in found]


def suits_daphne(path: str) -> bool:
    """Whether this CSV file has a `.meta` and no header, as DAPHNE needs."""
    try:
        source = formats.source_of(path, Options())
        return source.meta is not None and not formats.module_of(path).has_header(source)
    except (ScriptError, OSError):  # it is reported if the script gets there
        return False


def _learnt(sources: Sources, name: Template, options: Options, *, as_frame: bool) -> list[Any]:
    paths = _paths(name)
    stamps, found = _stamps(paths), _outlines(paths, options, as_frame)
    sources.probe(still_holds, repr((name, tuple(options), as_frame, stamps, found)))
    return found


def still_holds(claim: str) -> bool:
    name, options, as_frame, stamps, found = _parsed(claim)
    paths = _paths(name)
    is_untouched = stamps is not None and stamps == _stamps(paths)
    return bool(is_untouched or _outlines(paths, Options(*options), as_frame) == found)


def _paths(name: Template) -> list[str]:
    if None not in name:
        return ["".join(filter(None, name))]
    return [] if name[-1] is None else sorted(glob.glob(pattern(name)))[:_MOST_MATCHES]


def _stamps(paths: list[str]) -> list[Any] | None:
    try:
        files = [part.path for path in paths for part in parts.of(path)]
    except (ScriptError, OSError):
        return None
    names = [each for file in files for each in (file, file + meta.SUFFIX) if os.path.exists(each)]
    found = [(name, formats.stamp(name)) for name in names]
    return found if any(stamp[2] > _SMALL for _, stamp in found) else None


def _outlines(paths: list[str], options: Options, as_frame: bool) -> list[Any]:
    def outline(name: str) -> tuple[Any, ...]:
        found = parts.of(name)
        sources = formats.sources_of(found, options)
        if as_frame:
            return tuple(map(tuple, describing.frame(found, sources)[0]))
        rows, columns, (kind,), _, nonzeros, _ = describing.stacked_matrix(sources)
        cells = (rows or 0) * columns
        return kind, columns, nonzeros / cells if nonzeros is not None and cells else None

    try:
        with reporting("", "read"):
            return list(dict.fromkeys(map(outline, paths)))
    except (ScriptError, ValueError):  # it is reported if the script gets there
        return []
