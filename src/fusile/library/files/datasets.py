"""One frame from the files that a name stands for, one below the other, with the keys of their folders."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from fusile.library.files import arrow
from fusile.library.files.errors import FileError, shown
from fusile.library.files.parts import Part
from fusile.library.frames import tables
from fusile.library.frames.column_types import arrow_type
from fusile.library.frames.scalar_text import quoted, sql_type
from fusile.library.frames.schema import Column, Schema

_MOST_QUERIED = 200  # files; PyArrow reads more of them sooner than DuckDB has planned


def _key_texts(parts: Sequence[Part], label: str) -> pa.Array:
    for part in parts:
        if label not in part.keys:
            raise FileError(part.path, f"the file is in no folder `{label}=...`, unlike the others")
    return arrow.from_texts([part.keys[label] for part in parts])


def key_column(parts: Sequence[Part], label: str) -> Column:
    """The column of a key in the folders' names.

    It has the type that it would in a CSV file, or else text.
    """
    from fusile.library.files.csv import inference

    return Column(label, inference.evident_type(_key_texts(parts, label)))


def _key_values(parts: Sequence[Part], column: Column) -> pa.Array:
    from fusile.library.files.csv import cells

    try:
        return cells.parsed(_key_texts(parts, column.label), column.type)
    except arrow.BadCell as error:
        path, keys = parts[error.row]
        cause = f"its folder's {shown(keys[column.label] or '')} is not a value of {column.type}"
        raise FileError(path, f'{cause}; `types="{column.label}:str"` reads text') from None


class Dataset:
    """A frame in several files. It is used as a `Scan` is, and likewise reads only what is asked for."""

    def __init__(self, parts: Sequence[Part], frames: Sequence[Any], schema: Schema) -> None:
        self.schema = pa.schema([(label, arrow_type(kind)) for label, kind in schema])
        scans = [frame for frame in frames if not isinstance(frame, pa.Table)]
        self.paths, self.size = [scan.path for scan in scans], sum(scan.size for scan in scans)
        self.frames, self._types, stored = frames, dict(schema), set(frames[0].schema.names)
        self.keys = {each.label: _key_values(parts, each) for each in schema if each.label not in stored}

    def query(self, labels: Sequence[str]) -> str | None:
        if len(self.paths) < len(self.frames) or len(self.paths) > _MOST_QUERIED:
            return None
        stored = self.stored(labels) or self.schema.names[:1]
        names = {label: f"c{place}" for place, label in enumerate(stored)}
        selects = []
        for number, frame in enumerate(self.frames):
            if (scan := frame.query(stored)) is None:
                return None
            items = (names.get(label) or self._key_literal(label, number) for label in labels)
            listed = ", ".join(f"{item} AS r{place}" for place, item in enumerate(items))
            selects.append(f"SELECT {listed} FROM ({scan}) AS part({', '.join(names.values())})")
        return " UNION ALL ".join(selects)

    def _key_literal(self, label: str, number: int) -> str:
        value = self.keys[label][number].cast(arrow.TEXT).as_py()
        unit = " microseconds" * pa.types.is_duration(self.keys[label].type)
        return f"CAST({'NULL' if value is None else quoted(value + unit)} AS {sql_type(self._types[label])})"

    def table(self, labels: Sequence[str] | None = None) -> pa.Table:
        labels = self.schema.names if labels is None else list(labels)
        pieces = (
            with_keys(tables.table_of(frame, self.stored(labels)), self.keys_of(number), labels)
            for number, frame in enumerate(self.frames)
        )
        return pa.concat_tables(pieces)

    def stored(self, labels: Sequence[str]) -> list[str]:
        return [label for label in labels if label not in self.keys]

    def keys_of(self, number: int) -> dict[str, pa.Scalar]:
        return {label: values[number] for label, values in self.keys.items()}


def with_keys(stored: pa.Table, keys: dict[str, pa.Scalar], labels: Sequence[str]) -> pa.Table:
    columns = [pa.repeat(keys[label], len(stored)) if label in keys else stored[label] for label in labels]
    return pa.Table.from_arrays(columns, names=labels) if labels else stored
