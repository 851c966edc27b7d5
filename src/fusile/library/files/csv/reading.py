"""Describes and reads CSV files. `tables` is imported late, because a scan does without its 25 MB."""

import contextlib
import os
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa

from fusile.library.files import meta
from fusile.library.files.csv import layout as layouts
from fusile.library.files.csv import query, text
from fusile.library.files.csv.layout import Layout
from fusile.library.files.csv.styles import Style
from fusile.library.files.description import Description, Source
from fusile.library.files.errors import FileError
from fusile.library.files.scans import Scan, is_pattern
from fusile.library.files.values import DTYPES, Cells
from fusile.library.frames.schema import Schema, default_label, labels_of
from fusile.library.frames.tables import to_matrix

T = TypeVar("T")

_LARGE = 1 << 20  # bytes; a frame is then read when it is used


def labels_in(source: Source) -> tuple[str, ...]:
    layout = layouts.detected(source)
    return layout.labels or tuple(map(default_label, range(layout.columns)))


def has_header(source: Source) -> bool:
    return layouts.likely(source).labels is not None


def describe_matrix(source: Source) -> Description:
    layout = layouts.detected(source)
    is_text = layout.sample and not layout.holds_numbers
    return Description(None, layout.columns, ("str" if is_text else "f64",), layout.labels)


def describe_frame(source: Source) -> Description:
    from fusile.library.files.csv import tables

    layout = layouts.detected(source)
    labels, given = layouts.distinct_labels(layout), dict(source.options.types)
    known = [given.get(label) for label in labels or map(default_label, range(layout.columns))]
    return Description(None, layout.columns, tables.likely_types(layout, known), labels)


def _read(source: Source, read: Callable[[Layout], T]) -> T:
    """Calls `read` with DAPHNE's own layout if that works, and otherwise with the one that is detected."""
    encoding, described = text.encoding_of(source, text.HEAD), source.meta
    for layout in layouts.plain_forms(source, encoding):
        with contextlib.suppress(FileError):
            return read(layout)
    layout = layouts.detected(source, encoding)
    if described and layout.columns != described.columns:
        cause = (
            f"the table has {layout.columns} columns, but {source.path}{meta.SUFFIX} says {described.columns}"
        )
        line = layout.sample[0].line if layout.sample else layout.above
        raise FileError(source.path, cause, line, min(layout.columns, described.columns) + 1)
    return read(layout)


def read_frame(source: Source, schema: Schema) -> pa.Table | Scan:
    path, types, selector = source.file, [column.type for column in schema], None

    def by_arrow(places: Sequence[int]) -> pa.Table:
        from fusile.library.files.csv import tables

        return _read(source, lambda layout: tables.read(layout, types, places, as_matrix=False))

    if os.path.getsize(path) > _LARGE and not is_pattern(path):
        selector = query.selector(layouts.likely(source), types)
    if selector is None:
        return by_arrow(range(len(schema))).rename_columns(labels_of(schema))

    def columns(places: Sequence[int]) -> pa.Table:
        table = query.table(path, selector, places, types)
        return by_arrow(places) if table is None else table

    return Scan(source, schema, columns, selector)


def read_matrix(source: Source, kind: str) -> Cells:
    described = source.meta
    if described and not (described.rows and described.columns):
        with open(source.file, "rb") as file:
            if not file.read().strip():
                return np.empty((described.rows or 0, described.columns), DTYPES[kind])
    if (edges := _edges(source, kind)) is not None:
        return edges
    from fusile.library.files.csv import tables

    def read(layout: Layout) -> pa.Table:
        return tables.read(layout, [kind] * layout.columns, range(layout.columns), as_matrix=True)

    return to_matrix(_read(source, read), type=kind)


def _edges(source: Source, kind: str) -> Cells | None:
    """DAPHNE's sparse form: a line of `row,column` for each cell that is 1."""
    from fusile.library.files.csv import tables

    path, described = source.path, source.meta
    if not described or not described.nonzeros or kind == "str":
        return None
    pairs = Description(described.nonzeros, 2, ("si64",))
    layout = layouts.plain(source._replace(meta=pairs), text.UTF8) if pairs[:2] != described[:2] else None
    table = None if layout is None else tables.quickly(layout, ["si64"] * 2, Style())
    if table is None or table.num_rows != described.nonzeros:
        return None
    import scipy.sparse

    places, shape = to_matrix(table, type="si64"), (described.rows or 0, described.columns)
    if (outside := np.argwhere((places < 0) | (places >= shape))).size:
        row, column = map(int, outside[0])
        cause = f"{places[row, column]} is no position in a matrix of {shape[0]}x{shape[1]}"
        raise FileError(path, cause, row + 1, column + 1)
    ones = np.ones(len(places), np.bool_)  # so that a pair that is repeated stays 1
    return scipy.sparse.csr_array((ones, tuple(places.T)), shape).astype(DTYPES[kind])
