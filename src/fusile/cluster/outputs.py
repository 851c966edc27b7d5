"""What a program leaves, as Dask arrays."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.task_spec import Task, TaskRef

from fusile.cluster import arrays, graphs
from fusile.cluster.detecting import is_dask_array
from fusile.cluster.frames import Frame, Pointer
from fusile.cluster.inputs import Bound
from fusile.cluster.session import Session
from fusile.cluster.splitting import localise
from fusile.cluster.values import SMALL, Memory, Rows
from fusile.cluster.windows import Window
from fusile.cluster.workers import partitions
from fusile.runtime import matching
from fusile.runtime import signature as sig
from fusile.runtime.finish import Assembly, matrix_of


def write_back(session: Session, bound: Bound) -> None:
    """As `x[...] = ` does, this changes the graph of the caller's Dask array and none of its chunks."""
    changed = bound.changed()
    session.build(memory.captured() for memory in changed)
    for memory, original in changed.items():
        if original is None:
            raise TypeError("the partitions of a sparse Dask array cannot be written to")
        if np.isnan(original.size):
            original.compute_chunk_sizes()
        array = arrays.window_array(session, Window.dense(memory.captured(), original.shape))
        array = array if array.dtype == original.dtype else array.view(original.dtype)
        da.core.handle_out(original, array.rechunk(original.chunks))


def leaves_of(
    frame: Frame, bound: Bound, way_out: sig.Exit, words: Sequence[Any], objects: Sequence[Any], *, lazy: bool
) -> list[Any]:
    """Unless `lazy`, Python goes on with them, so only what is large stays a Dask array."""
    session, memories = frame.session, [each.memory if isinstance(each, Pointer) else each for each in words]
    memories = [each for each in memories if isinstance(each, Memory) and not each.is_local]
    if not lazy:
        values = ((each, each.captured()) for each in memories if bound.original(each) is None)
        localise(session, [each for each, value in values if value.split is None and value.nbytes <= SMALL])
    session.build(each.captured() for each in (*memories, *bound.changed()))
    write_back(session, bound)

    def boxed(leaf: sig.Leaf, items: Iterator[Any]) -> Any:
        match leaf:
            case sig.ArrayResult():
                pointer = next(items)
                shape, strides = (
                    tuple(int(frame.resolved(next(items))) for _ in range(leaf.rank)) for _ in range(2)
                )
                if pointer is None:
                    return None
                first, skew = divmod(pointer.start, leaf.dtype.itemsize)
                window = Window(pointer.memory, first, shape, strides, leaf.dtype, skew=skew)
                return _array(session, window, bound.original(pointer.memory), matching.live_dtype(leaf))
            case sig.Number(dtype, python):
                item = next(items)
                if isinstance(item, Memory) and not item.is_local and not python:
                    return arrays.as_array(session, item.captured())
                number = dtype.type(0 if item is None else frame.resolved(item))
                return number.item() if python else number
        assert not isinstance(leaf, sig.ObjectResult | sig.FloatResult), "only the CPU follows objects"
        return objects[leaf.slot] if isinstance(leaf, sig.Passed) else leaf.value

    items = iter(words)
    return [boxed(leaf, items) for leaf in way_out.leaves]


def _array(session: Session, window: Window, original: Any, dtype: Any) -> Any:
    memory: Memory = window.of
    is_whole = window.shape == memory.shape and window.moving == Window.dense(memory, memory.shape).moving
    if original is not None and is_whole and window.is_dense and dtype == original.dtype:
        return original
    if memory.is_local and not is_dask_array(original):
        cells = memory.readable() if memory.is_visible else memory.writable()
        return window.over(cells).view(dtype)
    array = arrays.window_array(session, replace(window, of=memory.captured()))
    return array if array.dtype == dtype else array.view(dtype)


def finished(session: Session, way_out: sig.Exit, leaves: Sequence[Any]) -> Any:
    if isinstance(way_out.finish, Assembly):
        return way_out.finish.builder(len(leaves), functools.partial(_matrix, session))(*leaves)
    if way_out.finish is not None:
        return way_out.finish(*leaves)
    return tuple(leaves) if way_out.as_tuple else leaves[0]


def _matrix(session: Session, class_name: str, *members: Any) -> Any:
    """A compressed matrix that has an input's structure keeps its partitions. Any other is one chunk."""
    if not any(map(is_dask_array, members)):
        return matrix_of(class_name, *members)
    data, shape = members[0], members[3:] or members[0].shape
    meta = np.empty((0, 0), data.dtype)
    meta = meta if class_name == "matrix" else matrix_of(class_name, meta)
    rows = _rows_of(session, members[:3]) if class_name.startswith(("csr", "csc")) else None
    if rows is None:
        return da.from_delayed(dask.delayed(matrix_of)(class_name, *members), shape, meta=meta)
    name, by_rows = graphs.new_name(class_name), class_name.startswith("csr")
    sources = [*map(arrays.blocks_of, members[:3])]
    keys = [(name, number, 0) if by_rows else (name, 0, number) for number in range(len(rows.counts))]
    layer = {
        key: Task(key, partitions.compressed_chunk, class_name, count, shape[by_rows], *map(TaskRef, parts))
        for key, count, *parts in zip(keys, rows.counts, *(each.keys for each in sources))
    }
    chunks = (rows.counts, (shape[1],)) if by_rows else ((shape[0],), rows.counts)
    return da.Array(graphs.graph_of(name, layer, sources), name, chunks, meta=meta)


def _rows_of(session: Session, compressed: Sequence[Any]) -> Rows | None:
    """The partitions of an input, if `data`, `indices` and `indptr` are cut as its own are."""
    entries = session.partitionings.get(compressed[0].size)
    if entries is None or (rows := entries.of) is None:
        return None
    expected = [(entries.counts,), (entries.counts,), ((*rows.counts[:-1], rows.counts[-1] + 1),)]
    return rows if [getattr(each, "chunks", None) for each in compressed] == expected else None


def as_dask(result: Any, given: Sequence[Any]) -> Any:
    """The function's result, with a Dask array for each array and NumPy scalar that it has made."""
    if any(result is each for each in given):
        return result
    if type(result) is np.ndarray or (isinstance(result, np.generic) and result.dtype in matching.DTYPES):
        return da.from_array(np.asarray(result), chunks=-1, name=False)
    if type(result) is dict:
        return {key: as_dask(each, given) for key, each in result.items()}
    if isinstance(result, tuple) or type(result) is list:
        members = [as_dask(each, given) for each in result]
        return type(result)(*members) if hasattr(result, "_fields") else type(result)(members)
    return result
