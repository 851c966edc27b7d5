"""Values as Dask arrays and back. Whatever moves rows between partitions is `dask.array`'s own work."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np
from dask.core import flatten
from dask.task_spec import DataNode

from fusile.cluster import graphs
from fusile.cluster.session import Session
from fusile.cluster.values import SMALL, Blocks, Rows, Split, Value
from fusile.cluster.windows import Cells, Window

_MOST_DERIVED = 4  # arrangements that are remembered of one value


def blocks_of(array: Any) -> Blocks:
    return Blocks(array.dask, list(flatten(array.__dask_keys__())))


def _chunks(shape: tuple[int, ...], split: Split | None) -> tuple[tuple[int, ...], ...]:
    return tuple(split.rows.counts if split and n == split.axis else (size,) for n, size in enumerate(shape))


def arranged(array: Any, split: Split | None) -> Value:
    """A Dask array as a value with this split."""
    if not array.size:
        return Value.known(np.empty(array.shape, array.dtype))
    return Value(
        array.dtype, array.shape, split, blocks=blocks_of(array.rechunk(_chunks(array.shape, split)))
    )


def adopted(array: Any, *, replicated: bool = False) -> Value:
    """A Dask array as a value that keeps the chunks of one axis, less the empty ones."""
    axes = [axis for axis in range(array.ndim) if array.shape[axis] > 1]
    if replicated or not axes or not array.size:
        return arranged(array, None)
    axis = next((axis for axis in axes if array.numblocks[axis] > 1), axes[0])
    if 0 in array.chunks[axis]:
        array = array.blocks[(slice(None),) * axis + (np.flatnonzero(array.chunks[axis]).tolist(),)]
    return arranged(array, Split(axis, Rows(array.chunks[axis])))


def as_array(session: Session, value: Value) -> Any:
    if value.is_blank:
        return da.zeros(value.shape, dtype=value.dtype, chunks=_chunks(value.shape, value.split))
    session.build([value])
    blocks = graphs.source_blocks(value)
    if blocks.item is not None:
        blocks = graphs.picked(blocks, graphs.block_keys(graphs.new_name("result"), value))
    meta = np.empty((0,) * len(value.shape), value.dtype)
    return da.Array(blocks.graph, blocks.keys[0][0], _chunks(value.shape, value.split), meta=meta)


def _slices(window: Window, shape: tuple[int, ...]) -> tuple[Any, ...] | None:
    """What indexing an array of this shape needs, to give the window's moving axes, outermost first."""
    if (places := window.places(shape)) is None:
        return None
    index: list[Any] = list(places.origin)
    for extent, step in zip(window.shape, places.steps):
        if step is not None:
            first = index[step[0]]
            if isinstance(first, slice):
                return None
            stop = first + extent * step[1]
            index[step[0]] = slice(first, stop if stop >= 0 else None, step[1])
    return tuple(index)


def _copied(block: Cells, window: Window) -> Cells:
    return np.array(window.over(np.ascontiguousarray(block).reshape(-1)), order="C")


def packed_array(session: Session, window: Window) -> Any:
    """The elements of a window onto a value, as a Dask array with just the moving axes."""
    value, window = window.of, window.along(window.moving)
    array = as_array(session, value)
    if window.dtype == value.dtype:
        if (index := _slices(window, value.shape)) is not None:
            return array[index]
        if window.is_dense:
            return array.reshape(-1)[window.offset : window.offset + window.size].reshape(window.shape)
    if value.split is not None:
        session.note_gathered("is no slice of the rows, so they are gathered", value.nbytes)
    copy = functools.partial(_copied, window=replace(window, of=None))
    result = replace(window.packed(None), of=None)
    name, blocks = graphs.new_name("view"), blocks_of(array.rechunk(-1))
    key = (name, *[0] * len(result.shape))
    graph = graphs.graph_of(name, {key: (copy, blocks.keys[0])}, [blocks])
    return da.Array(
        graph, name, _chunks(result.shape, None), meta=np.empty((0,) * len(result.shape), window.dtype)
    )


def window_array(session: Session, window: Window) -> Any:
    """A window onto a value as a Dask array of the same shape."""
    if 0 in window.shape:
        return da.empty(window.shape, dtype=window.dtype)
    array, moving = packed_array(session, window), window.moving
    if moving != sorted(moving):
        array = array.transpose(np.argsort(moving).tolist())
    if len(moving) < len(window.shape):
        array = array[tuple(slice(None) if axis in moving else None for axis in range(len(window.shape)))]
    return da.broadcast_to(array, window.shape)


def _remembered(parent: Value, key: Any, make: Callable[[], Value]) -> Value:
    if key not in parent.derived:
        value = parent.derived[key] = make()
        value.name, value.position = parent.name, parent.position
        for stale in list(parent.derived)[:-_MOST_DERIVED]:
            del parent.derived[stale]
    result: Value = parent.derived[key]
    return result


def _rows_of(cells: Cells, axis: int, start: int, stop: int) -> Any:
    return DataNode(None, np.ascontiguousarray(cells[(slice(None),) * axis + (slice(start, stop),)]))


def resplit(session: Session, value: Value, split: Split | None) -> Value:
    """The same value with another split, or whole."""

    def make() -> Value:
        if split and value.cells is not None:
            session.note("sends its rows to the workers", value.nbytes)
            return value.like(
                split, reader=functools.partial(_rows_of, value.cells.reshape(value.shape), split.axis)
            )
        if split and value.reader and value.split and value.split.axis == split.axis:
            return value.like(split, reader=value.reader)
        if split:
            session.note("dask.array rechunks it", value.nbytes)
        else:
            session.note_gathered("does not split by rows, so it is gathered", value.nbytes)
        return arranged(as_array(session, value), split)

    if value.split == split:
        return value
    return value.like(split) if value.is_blank else _remembered(value, split, make)


def repacked(session: Session, window: Window) -> Window:
    """The same elements in a value of their own, which is split only if they are many."""
    value: Value = window.of

    def make() -> Value:
        if value.cells is not None:
            return Value.known(window.along(window.moving).over(value.cells))
        array = packed_array(session, window)
        session.note("dask.array takes a slice of the rows")
        return adopted(array, replicated=array.npartitions == 1 and array.nbytes <= SMALL)

    return window.packed(_remembered(value, replace(window.along(window.moving), of=None, cut=None), make))


def assigned(session: Session, target: Window, source: Value) -> Value | None:
    """The target's value with `source`, which is packed, in the window. None if Dask has no such index."""
    earlier: Value = target.of
    if (index := _slices(target, earlier.shape)) is None:
        return None
    session.note("dask.array assigns to a slice of the rows", source.nbytes)
    given = as_array(session, source) if source.cells is None else source.cells.reshape(source.shape)
    if earlier.split is None:
        count = max(1, min(earlier.shape[0], len(source.split.rows.counts) if source.split else 1))
        sizes = np.diff(np.linspace(0, earlier.shape[0], count + 1, dtype=int)).tolist()
        rows = session.partitionings.get(earlier.shape[0]) or Rows(tuple(sizes))
        earlier = resplit(session, earlier, Split(0, rows))
    array = as_array(session, earlier)
    array[index] = given
    return arranged(array, earlier.split)
