"""Arrays of positions, and arrays with some positions taken out or turned."""

from typing import Any

import numpy as np

from fusile.frontends.python.prelude.taking import along, brought_inside
from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import (
    as_extent,
    axis_number,
    axis_numbers,
    constant,
    leave_to_numpy,
    read_at,
    static,
    write_at,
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


def _outermost_first(order: Any) -> int:
    """The step of the slice that puts a shape's extents outermost first: 1 for C order, -1 for Fortran's."""
    if order not in ("C", "F"):
        unsupported('the order must be "C" or "F"')
    return 1 if order == "C" else -1


@written_in_numpy("numpy.unravel_index")
def unravel_index(indices: Any, shape: Any, order: Any = "C") -> Any:
    (extents, size), step = _extents(shape), _outermost_first(order)
    left, found = _index(indices, size, "C"), ()
    for extent in extents[::-step]:
        left, found = left // int(extent), (left % int(extent), *found)  # type: ignore[assignment]
    return found[::step]


@written_in_numpy("numpy.ravel_multi_index")
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: Any = "C") -> Any:
    (extents, _), flat = _extents(dims), np.int64(0)
    modes = (mode,) * len(extents) if isinstance(mode, str) else mode
    if len(multi_index) != len(extents) or len(modes) != len(extents):
        leave_to_numpy()
    for n in tuple(range(len(extents)))[:: _outermost_first(order)]:
        index, extent = np.asarray(multi_index[n]), int(extents[n])
        if modes[n] != "raise" and index.dtype.kind in "iu":
            index = brought_inside(index.astype(np.int64), extent, modes[n])
        flat = flat * extent + _index(index, extent, "K")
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
    if isinstance(obj, bool | tuple):
        unsupported("`np.delete` is not compiled for a boolean or a tuple of positions")
    keeps = np.ones(count, bool)
    keeps[obj] = False
    if source.ndim == 1:
        return source[keeps].copy()
    kept = source[along(axis, np.flatnonzero(keeps))]
    if isinstance(obj, slice) or (np.size(obj) == 1 and np.asarray(obj).dtype.kind != "b"):
        result = _resized(source, axis, kept.shape[axis] - count)
        result[...] = kept
        return result
    return kept


def _inserted_at_each(source: Any, places: Any, values: Any) -> Any:
    """`np.insert` at several places. Values that go to the same place keep their order."""
    count = len(source)
    if places.ndim != 1 or places.dtype != np.int64 or source.ndim != 1:
        unsupported("`np.insert` at several places is only compiled for vectors")
    if not np.all((places >= -count) & (places <= count)):
        leave_to_numpy()
    slots, result = np.where(places < 0, places + count, places), _resized(source, 0, len(places))
    order, done = np.argsort(slots, kind="stable"), 0
    for added in range(len(slots)):
        stop = as_extent(read_at(slots, read_at(order, added)))
        for place in range(done, stop):
            write_at(result, place + added, read_at(source, place))
        write_at(slots, read_at(order, added), stop + added)
        done = stop
    result[done + len(slots) :] = source[done:]
    result[slots] = values
    return result


@written_in_numpy("numpy.insert")
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    source, axis = _with_axis(arr, axis)
    if isinstance(obj, slice) or np.asarray(obj).dtype.kind not in "iu":
        unsupported("`np.insert` is only compiled for integer positions")
    if np.size(obj) != 1:
        return _inserted_at_each(source, np.asarray(obj), values)
    count, place, new = (
        source.shape[axis],
        np.asarray(obj).item(),
        np.array(values, source.dtype, ndmin=source.ndim),
    )
    if not -count <= place <= count or np.ndim(obj) > 1 or new.ndim > source.ndim:
        leave_to_numpy()
    new = new if np.ndim(obj) else np.moveaxis(new, 0, axis)
    place, added = place + count * int(place < 0), new.shape[axis]
    result = _resized(source, axis, added)
    out, old = np.moveaxis(result, axis, 0), np.moveaxis(source, axis, 0)
    out[:place], out[place + added :] = old[:place], old[place:]
    out[place : place + added] = np.moveaxis(new, axis, 0)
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
