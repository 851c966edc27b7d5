"""Arrays of positions, and arrays with some positions taken out or turned."""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import (
    axis_number,
    axis_numbers,
    constant,
    leave_to_numpy,
    static,
)


@written_in_numpy("numpy.indices")
def indices(dimensions: Any, dtype: Any = int, sparse: Any = False) -> Any:
    rank = len(dimensions)
    lines = tuple(
        [np.arange(dimensions[n], dtype=dtype)[(..., *[None] * (rank - 1 - n))] for n in range(rank)]
    )
    if constant(sparse, "sparse"):
        return tuple([line[(None,) * n] for n, line in enumerate(lines)])
    result = np.empty((rank, *dimensions), dtype)
    for n, line in enumerate(lines):
        result[n] = line
    return result


def _positions_in(mask: Any) -> Any:
    rows, columns = np.nonzero(mask)
    return rows.copy(), columns.copy()


@written_in_numpy("numpy.tril_indices")
def tril_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return _positions_in(np.tri(n, m, k, bool))


@written_in_numpy("numpy.triu_indices")
def triu_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return _positions_in(~np.tri(n, m, k - 1, bool))


@written_in_numpy("numpy.diag_indices")
def diag_indices(n: Any, ndim: Any = 2) -> Any:
    return (np.arange(n),) * static(ndim, "`ndim`")


def _index(given: Any, extent: Any, order: Any) -> Any:
    value = np.asarray(given)
    if value.dtype.kind not in "iu" or not np.all((value >= 0) & (value < extent)):
        leave_to_numpy()
    return np.int64(value) if value.ndim == 0 else value.astype(np.int64, order=order)


def _extents(shape: Any) -> Any:
    extents, size = (shape,) if np.isscalar(shape) else tuple(shape), 1
    for each in extents:
        if each <= 0:
            leave_to_numpy()
        size *= int(each)
    return extents, size


@written_in_numpy("numpy.unravel_index")
def unravel_index(indices: Any, shape: Any) -> Any:
    extents, size = _extents(shape)
    left, found = _index(indices, size, "C"), ()
    for extent in extents[::-1]:
        left, found = left // int(extent), (left % int(extent), *found)  # type: ignore[assignment]
    return found


@written_in_numpy("numpy.ravel_multi_index")
def ravel_multi_index(multi_index: Any, dims: Any) -> Any:
    (extents, _), flat = _extents(dims), np.int64(0)
    if len(multi_index) != len(extents):
        leave_to_numpy()
    for n, extent in enumerate(extents):
        flat = flat * int(extent) + _index(multi_index[n], extent, "K")
    return flat


@written_in_numpy("numpy.rot90")
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    m, turns = np.asarray(m), static(k % 4, "`k`")
    if len(axes) != 2 or len(axis_numbers(axes, m.ndim)) != 2:
        leave_to_numpy()
    first, second = axis_number(axes[0], m.ndim), axis_number(axes[1], m.ndim)
    if turns % 2 == 0:
        return np.flip(m, (first, second)) if turns else m[:]
    return np.swapaxes(np.flip(m, second if turns == 1 else first), first, second)


def _with_axis(arr: Any, axis: Any) -> Any:
    arr = np.asarray(arr)
    return (arr.ravel(), 0) if axis is None else (arr, axis_number(axis, arr.ndim))


def _resized(source: Any, axis: int, change: int) -> Any:
    shape = (*source.shape[:axis], source.shape[axis] + change, *source.shape[axis + 1 :])
    return np.empty_like(source, shape=shape, order="A")


@written_in_numpy("numpy.delete")
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    source, axis = _with_axis(arr, axis)
    count = source.shape[axis]
    if isinstance(obj, (int, np.integer)) and not isinstance(obj, bool):
        if not -count <= obj < count:
            leave_to_numpy()
        place, result = int(obj) + count * int(obj < 0), _resized(source, axis, -1)
        out, old = np.moveaxis(result, axis, 0), np.moveaxis(source, axis, 0)
        out[:place], out[place:] = old[:place], old[place + 1 :]
        return result
    if source.ndim != 1 or isinstance(obj, bool):
        unsupported("`np.delete` of several rows is not compiled; use a mask")
    keeps = np.ones(count, bool)
    keeps[obj] = False
    return source[keeps].copy()


@written_in_numpy("numpy.insert")
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    source, axis = _with_axis(arr, axis)
    if not isinstance(obj, (int, np.integer)) or isinstance(obj, bool) or np.ndim(values) >= source.ndim:
        unsupported("`np.insert` is only compiled for one element, row or column")
    count = source.shape[axis]
    if not -count <= obj <= count:
        leave_to_numpy()
    if np.ndim(values) and source.ndim > 2:
        unsupported("`np.insert` of an array is only compiled for a matrix")
    place, result = int(obj) + count * int(obj < 0), _resized(source, axis, 1)
    out, old = np.moveaxis(result, axis, 0), np.moveaxis(source, axis, 0)
    out[:place], out[place], out[place + 1 :] = old[:place], values, old[place:]
    return result


def _sides(arr: Any) -> Any:
    if not isinstance(arr, np.ndarray) or arr.ndim != 2:
        leave_to_numpy()
    return arr.shape


@written_in_numpy("numpy.tril_indices_from")
def tril_indices_from(arr: Any, k: Any = 0) -> Any:
    rows, columns = _sides(arr)
    return tril_indices(rows, k, columns)


@written_in_numpy("numpy.triu_indices_from")
def triu_indices_from(arr: Any, k: Any = 0) -> Any:
    rows, columns = _sides(arr)
    return triu_indices(rows, k, columns)


@written_in_numpy("numpy.diag_indices_from")
def diag_indices_from(arr: Any) -> Any:
    rows, columns = _sides(arr)
    if rows != columns:
        leave_to_numpy()
    return diag_indices(rows)


def _line(given: Any, axis: int, rank: int) -> Any:
    line = np.asarray(given)
    if line.ndim != 1 or (line.dtype.kind == "f" and not isinstance(given, np.ndarray)):
        leave_to_numpy()
    line = np.flatnonzero(line) if line.dtype.kind == "b" else line
    return line[(*[None] * axis, ..., *[None] * (rank - 1 - axis))]


@written_in_numpy("numpy.ix_")
def ix_(*lines: Any) -> Any:
    return tuple([_line(given, axis, len(lines)) for axis, given in enumerate(lines)])


@written_in_numpy("numpy.extract")
def extract(condition: Any, arr: Any) -> Any:
    return np.take(np.ravel(arr), np.flatnonzero(condition))


@written_in_numpy("numpy.diagflat")
def diagflat(v: Any, k: Any = 0) -> Any:
    return np.diag(np.ravel(v), k)
