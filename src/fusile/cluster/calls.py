"""Calls of library routines and of Python. Sorting, transforms and scans stay on the workers."""

import ast
import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np

from fusile.cluster import arrays, tasks
from fusile.cluster.files import Files
from fusile.cluster.frames import Frame, Pointer
from fusile.cluster.session import Session
from fusile.cluster.splitting import cells_of, execute, localise
from fusile.cluster.values import Value
from fusile.cluster.windows import Window
from fusile.dialects import array, host, sparse
from fusile.dialects.array import BufferType, View, dtype_of
from fusile.library import catalog, lapack
from fusile.targets.reference.sparse import split

_SCANS = {"numpy.cumsum": da.cumsum, "numpy.cumprod": da.cumprod}

_keywords = functools.cache(ast.literal_eval)
_routine = functools.cache(catalog.own_routine)


def _operands(frame: Frame, operands: Sequence[View | array.Scalar]) -> list[Any]:
    """Windows, and scalars as routines take them."""
    items = (frame.window(each) if isinstance(each, View) else frame.known(each) for each in operands)
    return [each.item() if type(each) is np.int64 else each for each in items]


def _on_client(session: Session, operands: Sequence[Any], written: int = 0) -> list[Any]:
    """Of a split array that is only read, just the window is fetched."""
    memories = [each.of for each in operands if isinstance(each, Window)]
    localise(session, [*memories[:written], *(each for each in memories if not each.is_split)])
    for memory in memories[:written]:
        session.writable(memory)

    def live(window: Window) -> Any:
        if window.of.is_local or 0 in window.shape:
            return window.over(window.of.readable() if window.of.is_local else np.empty(0, window.dtype))
        window = arrays.repacked(session, replace(window, of=window.of.value))
        return window.over(cells_of(session, window.of))

    return [live(each) if isinstance(each, Window) else each for each in operands]


def call_routine(frame: Frame, op: array.CallOp, files: Files | None) -> None:
    session, (_, name, _, options) = frame.session, op.form
    targets, operands = _operands(frame, op.form.targets), _operands(frame, op.form.operands)
    if len(targets) == 1 and name.startswith(("numpy.", "scipy.", array.SORTING)) and ".linalg." not in name:
        if name == "numpy.compress":
            result = _compressed(session, *operands)
        else:
            result = _along_axes(session, name, options, targets[0], operands)
        if result is not None:
            memory = session.holding(arrays.adopted(result))
            execute(session, tasks.MAP, (targets[0], "convert", (Window.dense(memory, memory.shape),)))
            return
    found = _on_client(session, [*targets, *operands], len(targets))
    if session.cluster is not None:
        catalog.run(name, options, found[: len(targets)], found[len(targets) :])
    if files is not None and not name.startswith(lapack.PREFIX):
        for target in targets:
            target.of.value = files.spread(target.of.captured())


def split_pattern(frame: Frame, op: sparse.SplitOp) -> None:
    split(*_on_client(frame.session, _operands(frame, op.form), 1))


def _array(session: Session, window: Window) -> Any:
    return arrays.window_array(session, replace(window, of=window.of.captured()))


def _compressed(session: Session, mask: Window, source: Window) -> Any:
    """`source[mask]`, after a pass that counts what each partition keeps."""
    if not source.of.is_split or 0 in source.shape:
        return None
    session.note("dask.array picks each partition's rows")
    given = _array(session, source)
    flags = _array(session, mask).rechunk(given.chunks[:1])
    sums = flags.map_blocks(np.sum, keepdims=True, chunks=(1,), meta=np.empty(0, np.int64))
    counts, result = cells_of(session, arrays.arranged(sums, None)), given[flags]
    return da.Array(result.dask, result.name, (tuple(counts.tolist()), *given.chunks[1:]), meta=result._meta)


def _along_axes(session: Session, name: str, options: str, target: Window, operands: Sequence[Any]) -> Any:
    """Hands Dask a routine that treats each line or plane of one array by itself."""
    source, keywords = operands[0], _keywords(options)
    axes = keywords.get("axes", [keywords.get("axis")])
    if source.of.is_local or None in (axes or [None]) or 0 in (*source.shape, *target.shape):
        return None
    axes = [axis % len(source.shape) for axis in axes]
    given = _array(session, source)
    is_cut = any(given.numblocks[axis] > 1 for axis in axes)
    if name in _SCANS:
        result = _SCANS[name](given, **keywords)
    else:
        others = dict.fromkeys(range(given.ndim), "auto") if is_cut else {}
        given = given.rechunk(others | dict.fromkeys(axes, -1))
        extras = tuple(
            np.array(each) if type(each) is np.ndarray else each for each in _on_client(session, operands[1:])
        )
        extents = {axis: target.shape[axis] for axis in axes}
        routine = tasks.Routine(
            name, options, extras, target.dtype, extents, source == target, session.position
        )
        chunks = tuple((extents[axis],) if axis in axes else each for axis, each in enumerate(given.chunks))
        result = given.map_blocks(routine, chunks=chunks, meta=np.empty((0,) * given.ndim, target.dtype))
    session.note(f"dask.array runs {name}", given.nbytes if is_cut and name not in _SCANS else 0)
    return result


def call_python(frame: Frame, op: host.CallOp, files: Files | None) -> list[Any]:
    assert files is not None, "only scripts call Python"
    session, (name, _, options) = frame.session, op.form
    operands = _operands(frame, op.form.operands)
    if (returned := files.intercept(name, _keywords(options), operands)) is None:
        returned = _routine(name, options)(*_on_client(session, operands))
        files.note_read(name, operands, returned)
        returned = returned if isinstance(returned, tuple) and len(op.results) > 1 else [returned]
    results: list[Any] = []
    for thing in returned if op.results else ():
        kind = op.results[len(results)]
        if isinstance(kind.type, BufferType):
            value = (
                thing
                if isinstance(thing, Value)
                else files.spread(Value.known(np.asarray(thing, dtype_of(kind))))
            )
            value.position = session.position
            results += [Pointer(session.holding(value)), *map(np.int64, value.shape)]
        else:
            results.append(thing if kind.type == host.OBJECT else dtype_of(kind).type(thing))
    return results
