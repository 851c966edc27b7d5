"""Describes and reads CSV files. `tables` is imported late, because a scan does without its 25 MB."""

import contextlib
import os
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from fusile.library.files import arrow, meta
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

_LARGE = 1 << 20  # bytes; a frame is then read when it is used


def sampled_encoding(source: Source) -> str:
    """Of a large file, only a likely one: checking costs a pass."""
    is_large = os.path.getsize(source.path) > _LARGE
    return (
        text.likely_encoding(source)
        if is_large and _starts_in_utf8(source)
        else text.checked_encoding(source)
    )


def _starts_in_utf8(source: Source) -> bool:
    with open(source.path, "rb") as file:
        return "\ufffd" not in file.read(_LARGE).decode(errors="replace")[:-1]


def labels_in(source: Source) -> tuple[str, ...]:
    layout = layouts.detected(source, sampled_encoding(source))
    return layout.labels or tuple(map(default_label, range(layout.columns)))


def describe_matrix(source: Source) -> Description:
    layout = layouts.detected(source, sampled_encoding(source))
    is_text = layout.sample and not any(map(layouts.holds_number, layout.sample))
    return Description(None, layout.columns, ("str" if is_text else "f64",))


def describe_frame(source: Source) -> Description:
    from fusile.library.files.csv import tables

    layout = layouts.detected(source, sampled_encoding(source))
    labels, given = layouts.distinct_labels(layout), dict(source.options.types)
    known = [given.get(label) for label in labels or map(default_label, range(layout.columns))]
    return Description(None, layout.columns, tables.likely_types(layout, known), labels)


def _table(source: Source, types: Sequence[str], *, as_matrix: bool) -> pa.Table:
    """`types` has one for each column, or one for all. The columns are named by position."""
    encoding, described = text.checked_encoding(source), source.meta
    if layout := layouts.plain(source, encoding):
        with contextlib.suppress(FileError):
            return _read(layout, types, as_matrix)
    layout = layouts.detected(source, encoding)
    if described and layout.columns != described.columns:
        cause = (
            f"the table has {layout.columns} columns, but {source.path}{meta.SUFFIX} says {described.columns}"
        )
        line = layout.sample[0].line if layout.sample else layout.above
        raise FileError(source.path, cause, line, min(layout.columns, described.columns) + 1)
    return _read(layout, types, as_matrix)


def _read(layout: Layout, types: Sequence[str], as_matrix: bool) -> pa.Table:
    from fusile.library.files.csv import tables

    types = list(types) * layout.columns if len(types) == 1 else types
    table = tables.read(layout, types, as_matrix=as_matrix)
    if layout.source.meta and not as_matrix:  # DAPHNE writes an empty string as nothing
        filled = [
            each.fill_null(arrow.text("")) if each.type == arrow.TEXT else each for each in table.columns
        ]
        return pa.Table.from_arrays(filled, names=table.column_names)
    return table


def read_frame(source: Source, schema: Schema) -> pa.Table | Scan:
    path, types, selector = source.path, [column.type for column in schema], None
    if os.path.getsize(path) > _LARGE and not is_pattern(path):
        encoding = sampled_encoding(source)
        selector = query.selector(
            layouts.plain(source, encoding) or layouts.detected(source, encoding), types
        )
    if selector is None:
        return _table(source, types, as_matrix=False).rename_columns(labels_of(schema))

    def columns(places: Sequence[int]) -> pa.Table:
        table = query.table(path, selector, places)
        return _table(source, types, as_matrix=False) if table is None else table

    return Scan(path, schema, columns, selector)


def read_matrix(source: Source, kind: str) -> Cells:
    path, described, _ = source
    if described and not (described.rows and described.columns):
        with open(path, "rb") as file:
            if not file.read().strip():
                return np.empty((described.rows or 0, described.columns), DTYPES[kind])
    if (edges := _edges(source, kind)) is not None:
        return edges
    return to_matrix(_table(source, [kind], as_matrix=True), type=kind)


def _edges(source: Source, kind: str) -> Cells | None:
    """DAPHNE's sparse form: a line of `row,column` for each cell that is 1."""
    from fusile.library.files.csv import tables

    path, described, _ = source
    if not described or not described.nonzeros or kind == "str":
        return None
    pairs = Description(described.nonzeros, 2, ("si64",))
    layout = layouts.plain(source._replace(meta=pairs), "utf-8-sig") if pairs[:2] != described[:2] else None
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
