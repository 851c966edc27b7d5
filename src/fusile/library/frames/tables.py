"""Frames as Arrow tables: making them from matrices and back, and picking their rows and columns.

Nothing here calls `pyarrow.array` or `to_numpy`, which would import pandas.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fusile.errors import ScriptError
from fusile.library.daphne import strings
from fusile.library.daphne.value_types import STR, ValueType
from fusile.library.files.sharing import in_shares
from fusile.library.frames.column_types import iso_text, type_name
from fusile.library.frames.schema import Column, Schema, cell_type, check_distinct, default_label, is_temporal

if TYPE_CHECKING:
    from fusile.library.files.scans import Scan

Frame: TypeAlias = "pa.Table | Scan"

_MOST_CHUNKS = 32  # of a short table, as when a loop appends single rows
_TILE_ROWS, _TILE_COLUMNS = 16384, 32
_BLOCK_BYTES = 1 << 19  # of a matrix's rows, which stay in the cache while each column is written to them


def table_of(frame: Frame, labels: Sequence[str] | None = None) -> pa.Table:
    """A frame, or these columns of it, as a table. Columns that are still in a file are read now."""
    if isinstance(frame, pa.Table):
        return frame if labels is None else frame.select(list(labels))
    if labels is None:
        return frame.table()
    return frame.table(list(labels) or frame.schema.names[:1]).select(list(labels))


def schema_of(frame: Frame) -> Schema:
    return tuple(Column(field.name, type_name(field.type)) for field in frame.schema)


def height(frame: Frame) -> int:
    rows: int = table_of(frame, []).num_rows
    return rows


def width(frame: Frame) -> int:
    return len(frame.schema)


def labels(frame: Frame) -> NDArray[np.int64]:
    return strings.encode(frame.schema.names, (width(frame), 1))


# From matrices


def column_of(numbers: NDArray[Any]) -> pa.Array:
    """A vector as an Arrow array, which shares its memory if that is contiguous."""
    data = np.packbits(numbers, bitorder="little") if numbers.dtype == bool else np.ascontiguousarray(numbers)
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, pa.py_buffer(data)])


def _column(cells: NDArray[Any], kind: str) -> pa.Array:
    if kind != "str":
        return column_of(cells.copy())  # the script may go on to update the matrix in place
    codes, places = np.unique(cells, return_inverse=True)
    texts = [text.encode() for text in strings.decode(codes)]
    ends = np.cumsum([0, *map(len, texts)], dtype=np.int64)
    distinct = pa.LargeStringArray.from_buffers(len(texts), pa.py_buffer(ends), pa.py_buffer(b"".join(texts)))
    return distinct.take(column_of(places))


def _no_columns(rows: int) -> pa.Table:
    return pa.Table.from_arrays([pa.nulls(rows)], names=[""]).select([])


def from_columns(*operands: Any, types: Sequence[str], labels: Sequence[str] | None) -> pa.Table:
    """A frame of nx1 matrices. The operands are those, and then the labels unless they are constant."""
    matrices = operands[: len(types)]
    labels = operands[len(types) :] if labels is None else labels
    check_distinct(labels)
    for label, matrix in zip(labels, matrices):
        if matrix.shape != (len(matrices[0]), 1):
            shape = "x".join(map(str, matrix.shape))
            raise ScriptError(f"column `{label}` of the frame must be {len(matrices[0])}x1, but is {shape}")
    return pa.Table.from_arrays(
        [_column(each[:, 0], kind) for each, kind in zip(matrices, types)], names=labels
    )


def from_matrix(matrix: NDArray[Any], like: Frame | None = None, *, type: str) -> pa.Table:
    """A matrix as a frame, with the labels of `like` or else the default ones."""
    rows, columns = matrix.shape
    labels = list(map(default_label, range(columns))) if like is None else like.schema.names
    arrays = [_column(cells, type) for cells in matrix.T]
    return pa.Table.from_arrays(arrays, names=labels) if columns else _no_columns(rows)


# To matrices


def _bits(buffer: pa.Buffer, chunk: pa.Array) -> NDArray[np.bool_]:
    first, skipped = divmod(chunk.offset, 8)
    data = np.frombuffer(buffer, np.uint8, offset=first)
    return np.unpackbits(data, count=skipped + len(chunk), bitorder="little")[skipped:].view(bool)


def missing(chunk: pa.Array) -> NDArray[np.bool_]:
    return ~_bits(chunk.buffers()[0], chunk) if chunk.null_count else np.zeros(len(chunk), bool)


def numbers_of(chunk: pa.Array) -> NDArray[Any]:
    """An Arrow array's numbers as a vector. Anything may be in the place of a NULL."""
    dtype = ValueType.named(type_name(chunk.type)).dtype
    if dtype.kind == "b":
        return _bits(chunk.buffers()[1], chunk)
    return np.frombuffer(chunk.buffers()[1], dtype, len(chunk), chunk.offset * dtype.itemsize)


def _codes_of(chunk: pa.Array) -> NDArray[np.int64]:
    encoded = chunk.dictionary_encode(null_encoding="encode")
    codes = strings.encode(text or "" for text in encoded.dictionary.to_pylist())
    return codes.take(numbers_of(encoded.indices))


def _convert(target: NDArray[Any], chunk: pa.Array, kind: ValueType, declared: bool) -> None:
    if is_temporal(type_name(chunk.type)):
        if kind is not STR:
            raise ScriptError("it holds dates or times; leave it out, or take its `epoch` in a query")
        chunk = iso_text(chunk)
    if type_name(chunk.type) != "str":
        cells = numbers_of(chunk)
        if kind is STR:
            strings.from_numbers(target, cells)
        else:
            narrows = cells.dtype.kind == "f" and kind.is_integer and kind.dtype.itemsize < 8
            target[...] = cells.astype(np.int64) if narrows else cells
    elif kind is STR:
        target[...] = _codes_of(chunk)
    else:
        codes = _codes_of(chunk)
        codes[missing(chunk)] = strings.encode(["0"])[0]
        strings.to_numbers(target, codes, whole=not declared)
    if chunk.null_count:
        target[missing(chunk)] = np.nan if kind.is_float else 0


def _transpose(table: pa.Table, matrix: NDArray[Any], start: int, stop: int) -> None:
    """Copies some rows of columns that have the matrix's type. A few long copies let other threads run."""
    for left in range(0, table.num_columns, _TILE_COLUMNS):
        columns = table.select(range(table.num_columns)[left : left + _TILE_COLUMNS])
        top = start
        for batch in filter(len, columns.slice(start, stop - start).to_batches(_TILE_ROWS)):
            tile = batch.to_tensor(null_to_nan=matrix.dtype.kind == "f", row_major=False)
            matrix[top : top + len(batch), left : left + _TILE_COLUMNS] = np.asarray(tile)
            top += len(batch)


def to_matrix(
    frame: Frame, *, type: str, assumed: bool = False, declared: bool = True, first_row: int = 0
) -> NDArray[Any]:
    """A frame as a matrix, with NaN or "" for NULL.

    A type that is `assumed` must be the frame's `cell_type`, or hold it.
    """
    table, kind = table_of(frame), ValueType.named(type)
    found = cell_type([kind for _, kind in schema_of(table)] or [type], declared)
    if assumed and found is not kind and (declared or found is STR):
        raise ScriptError(
            f"the type of this frame's first column, {found}, was not known at compile time; "
            f"give the cast a value type, such as `<{found}>`"
        )
    for label, column in zip(table.column_names, table.columns):
        if column.null_count and not (kind.is_float or kind is STR):
            row = np.concatenate([missing(chunk) for chunk in column.chunks]).argmax()
            raise ScriptError(
                f"column `{label}` is NULL in row {first_row + row}, and {kind} has no such value; "
                "cast to `<f64>` to get NaN, or use `coalesce` in the query"
            )
    matrix, start = np.empty(table.shape, kind.dtype), 0
    if (
        kind.dtype.kind != "b"
        and set(table.schema.types) == {pa.from_numpy_dtype(kind.dtype)}
        and kind is not STR
    ):
        in_shares(functools.partial(_transpose, table, matrix), len(matrix), matrix.nbytes)
        return matrix
    rows = max(_BLOCK_BYTES // max(matrix.strides[0], 1), 4096)
    with np.errstate(all="ignore"):
        for batch in filter(len, table.to_batches(rows)):
            for label, cells, chunk in zip(
                table.column_names, matrix[start : start + len(batch)].T, batch.columns
            ):
                try:
                    _convert(cells, chunk, kind, declared)
                except ScriptError as error:
                    raise ScriptError(f"column `{label}` cannot become {kind}: {error.message}") from None
            start += len(batch)
    return matrix


# Rows and columns


def select(*frames: Frame, pieces: Sequence[tuple[int, Sequence[str]]], labels: Sequence[str]) -> pa.Table:
    """Stacks pieces, each of which is some columns of a frame, mostly without a copy."""
    parts = [table_of(frames[number], picked) for number, picked in pieces]
    if not labels:
        return _no_columns(sum(map(len, parts)))
    parts = [part.rename_columns(list(labels)) for part in parts]
    table = pa.concat_tables(parts, promote_options="permissive")  # some strings may have narrow offsets
    return table.combine_chunks() if table[0].num_chunks > _MOST_CHUNKS + len(table) // 1000 else table


def beside(left: Frame, right: Frame) -> pa.Table:
    left, right = table_of(left), table_of(right)
    if left.num_rows != right.num_rows:
        raise ScriptError(
            f"`cbind` needs equal heights, but the frames have {len(left)} and {len(right)} rows"
        )
    labels = left.column_names + right.column_names
    check_distinct(labels)
    return pa.Table.from_arrays(left.columns + right.columns, names=labels) if labels else left


def row_range(frame: Frame, start: int, count: int) -> pa.Table:
    return table_of(frame).slice(start, count) if width(frame) else _no_columns(count)


def rows_at(frame: Frame, positions: NDArray[np.int64]) -> pa.Table:
    return table_of(frame).take(column_of(positions[:, 0])) if width(frame) else _no_columns(len(positions))


def rows_where(frame: Frame, bits: NDArray[Any]) -> pa.Table:
    table = table_of(frame)
    if bits.shape != (table.num_rows, 1):
        shape = "x".join(map(str, bits.shape))
        raise ScriptError(f"a filter for this frame's rows must be {table.num_rows}x1, but is {shape}")
    keeps = bits[:, 0] == 1
    if np.count_nonzero(keeps) != np.count_nonzero(bits):
        raise ScriptError("a filter may hold only 0 and 1")
    return table.filter(column_of(keeps)) if width(table) else _no_columns(int(keeps.sum()))
