"""A frame that is still in its file, so that only the columns that are used get read."""

import contextlib
import os
import weakref
from collections.abc import Callable, Sequence
from typing import TypeAlias

import pyarrow as pa

from fusile.library.files.description import Source
from fusile.library.files.errors import FileError, reporting
from fusile.library.files.formats import stamp
from fusile.library.frames.column_types import arrow_type
from fusile.library.frames.schema import Schema

# Both take the positions of columns. A reader gives at least those, named by position. A selector gives their
# expressions and the rest of a query, or None where DuckDB should not read them.
Reader: TypeAlias = Callable[[Sequence[int]], pa.Table]
Selector: TypeAlias = Callable[[Sequence[int]], tuple[list[str], str] | None]

_LIVE: "weakref.WeakSet[Scan]" = weakref.WeakSet()


def is_pattern(path: str) -> bool:
    """Whether DuckDB would take the path for a pattern or a URL, and so read other files."""
    return path.startswith("~") or "://" in path or not (set(path) - {os.sep}).isdisjoint("*?[{\\")


class Scan:
    def __init__(self, source: Source, schema: Schema, reader: Reader, selector: Selector | None) -> None:
        self.source, self.path, self.stamp = source, source.file, stamp(source.file)
        self.paths, self.size = [self.path], os.path.getsize(self.path)  # of what a query reads
        self.schema = pa.schema([(label, arrow_type(kind)) for label, kind in schema])
        self._places = {column.label: place for place, column in enumerate(schema)}
        self._reader, self._selector = reader, selector
        self._loaded: dict[int, pa.ChunkedArray] = {}
        _LIVE.add(self)

    def query(self, labels: Sequence[str]) -> str | None:
        """A SELECT of these columns, in this order. It fails on anything untidy, which `table` deals with."""
        places = [self._places[label] for label in labels]
        if not self._selector or self._loaded.keys() >= set(places):
            return None
        self.check_unchanged()
        return selection(self._selector, places)

    def table(self, labels: Sequence[str] | None = None) -> pa.Table:
        labels = self.schema.names if labels is None else list(labels)
        places = [self._places[label] for label in labels]
        if missing := sorted(set(places) - self._loaded.keys()):
            self.check_unchanged()
            with reporting(self.source.path, "read"):
                found = self._reader(missing)
            self._loaded |= {int(name): column for name, column in zip(found.column_names, found.columns)}
        return pa.Table.from_arrays([self._loaded[place] for place in places], names=labels)

    @property
    def is_detached(self) -> bool:
        """Whether all of it has been read, so that the file may be another by now."""
        return len(self._loaded) == len(self._places)

    def check_unchanged(self) -> None:
        with reporting(self.source.path, "read"):
            if stamp(self.path) != self.stamp:
                raise FileError(self.source.path, "the file has changed since `readFrame` opened it")


def selection(selector: Selector, places: Sequence[int]) -> str | None:
    if (parts := selector(places)) is None:
        return None
    items = (f'{item} AS "{place}"' for place, item in zip(places, parts[0]))
    return f"SELECT {', '.join(items)} {parts[1]}"


def detach(path: str) -> None:
    """Before the file is replaced, load the frames that still lie in it. One that fails does so when used."""
    for scan in list(_LIVE):
        if os.path.exists(path) and scan.stamp == stamp(path):
            with contextlib.suppress(FileError):
                scan.table()
