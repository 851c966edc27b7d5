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
from fusile.cluster.splitting import execute, localise
from fusile.cluster.values import Value
from fusile.cluster.windows import Window
from fusile.dialects import array, host
from fusile.dialects.array import BufferType, View, dtype_of
from fusile.runtime import catalog, lapack

_SCANS = {"numpy.cumsum": da.cumsum, "numpy.cumprod": da.cumprod}

_keywords = functools.cache(ast.literal_eval)
_routine = functools.cache(catalog.own_routine)


def _operands(frame: Frame, operands: Sequence[View | array.Scalar]) -> list[Any]:
    """Windows, and scalars as routines take them."""
    items = (frame.window(each) if isinstance(each, View) else frame.known(each) for each in operands)
    return [each.item() if type(each) is np.int64 else each for each in items]


def _on_driver(session: Session, operands: Sequence[Any], written: int = 0) -> list[Any]:
    memories = [each.of for each in operands if isinstance(each, Window)]
    localise(session, memories)
    for memory in memories[:written]:
        session.writable(memory)
    return [each.over(each.of.readable()) if isinstance(each, Window) else each for each in operands]


def call_routine(frame: Frame, op: array.CallOp, files: Files | None) -> None:
    session, (_, name, _, options) = frame.session, op.form
    targets, operands = _operands(frame, op.form.targets), _operands(frame, op.form.operands)
    if len(targets) == 1 and _along_axes(session, name, options, targets[0], operands):
        return
    found = _on_driver(session, [*targets, *operands], len(targets))
    if session.cluster is not None:
        catalog.run(name, options, found[: len(targets)], found[len(targets) :])
    for target in targets if files and not name.startswith(lapack.PREFIX) else ():
        target.of.value = files.spread(target.of.captured())  # type: ignore[union-attr]


def _along_axes(session: Session, name: str, options: str, target: Window, operands: Sequence[Any]) -> bool:
    """Hands Dask a routine that treats each line or plane of one array by itself."""
    if not name.startswith(("numpy.", "scipy.")) or ".linalg." in name:
        return False
    source, keywords = operands[0], _keywords(options)
    axes = keywords.get("axes", [keywords.get("axis")])
    if source.of.is_local or None in (axes or [None]) or 0 in (*source.shape, *target.shape):
        return False
    axes = [axis % len(source.shape) for axis in axes]
    given = arrays.window_array(session, replace(source, of=source.of.captured()))
    is_cut = any(given.numblocks[axis] > 1 for axis in axes)
    if name in _SCANS:
        result = _SCANS[name](given, **keywords)
    else:
        others = dict.fromkeys(range(given.ndim), "auto") if is_cut else {}
        given = given.rechunk(others | dict.fromkeys(axes, -1))
        extras = tuple(
            np.array(each) if type(each) is np.ndarray else each for each in _on_driver(session, operands[1:])
        )
        extents = {axis: target.shape[axis] for axis in axes}
        routine = tasks.Routine(
            name, options, extras, target.dtype, extents, source == target, session.position
        )
        chunks = tuple((extents[axis],) if axis in axes else each for axis, each in enumerate(given.chunks))
        result = given.map_blocks(routine, chunks=chunks, meta=np.empty((0,) * given.ndim, target.dtype))
    session.note(f"dask.array runs {name}", given.nbytes if is_cut and name not in _SCANS else 0)
    memory = session.holding(arrays.adopted(result))
    execute(session, tasks.MAP, (target, "convert", (Window.dense(memory, memory.shape),)))
    return True


def call_python(frame: Frame, op: host.CallOp, files: Files | None) -> list[Any]:
    assert files is not None, "only scripts call Python"
    session, (name, _, options) = frame.session, op.form
    operands = _operands(frame, op.form.operands)
    if (returned := files.intercept(name, _keywords(options), operands)) is None:
        returned = _routine(name, options)(*_on_driver(session, operands))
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
