"""`ufunc.reduceat`, and `reduce` of the ufuncs that take their elements strictly in order."""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import as_extent, leave_to_numpy, read_at, write_at

_SHORT, _MIDDLING = 8, 64  # elements, below which a loop is quicker than starting a reduction


def _in_order(combine: Any, line: Any, total: Any, start: Any, stop: Any) -> Any:
    for place in range(start, stop):
        total = combine(total, read_at(line, place).astype(total.dtype))
    return total


def _in_strands(combine: Any, line: Any, dtype: Any, start: Any, stop: Any) -> Any:
    """Reduce with four accumulators, so that each step need not wait for the one before."""
    a, b, c, d = [read_at(line, start + n).astype(dtype) for n in (0, 1, 2, 3)]
    end = stop - (stop - start) % 4
    for place in range(start + 4, end, 4):
        a, b, c, d = [
            combine(total, read_at(line, place + n).astype(dtype)) for n, total in enumerate((a, b, c, d))
        ]
    return _in_order(combine, line, combine(combine(a, b), combine(c, d)), end, stop)


def _end_of(starts: Any, number: Any, length: Any) -> Any:
    """Where a segment ends. As in NumPy, each has at least one element."""
    following = read_at(starts, number + 1) if number + 1 < len(starts) else np.int64(length)
    return as_extent(np.maximum(following, read_at(starts, number) + 1))


def _fill_segments(combine: Any, any_order: bool, source: Any, starts: Any, axis: int, out: Any) -> None:
    if axis > 0:
        for row in range(len(source)):
            _fill_segments(combine, any_order, source[row], starts, axis - 1, out[row])
        return
    for number in range(len(starts)):
        start, stop = as_extent(read_at(starts, number)), _end_of(starts, number, len(source))
        if any_order and source.ndim == 1 and _SHORT < stop - start <= _MIDDLING:
            write_at(out, number, _in_strands(combine, source, out.dtype, start, stop))
        elif any_order and stop - start > _SHORT:
            out[number] = combine.reduce(source[None, start:stop], 1, out.dtype)[0]
        elif source.ndim == 1:
            first = read_at(source, start).astype(out.dtype)
            write_at(out, number, _in_order(combine, source, first, start + 1, stop))
        else:
            out[number] = source[start]
            for place in range(start + 1, stop):
                out[number] = combine(out[number], source[place].astype(out.dtype))


@written_in_numpy("reduce_segments")
def reduce_segments(combine: Any, any_order: bool, source: Any, indices: Any, axis: int, dtype: Any) -> Any:
    starts = np.asarray(indices)
    if starts.ndim != 1 or not np.can_cast(starts.dtype, np.int64):
        unsupported("`reduceat` is only compiled for a vector of integer indices")
    starts = starts.astype(np.int64, copy=False)
    if not np.all((starts >= 0) & (starts < source.shape[axis])):
        leave_to_numpy()
    result = np.empty((*source.shape[:axis], len(starts), *source.shape[axis + 1 :]), dtype)
    _fill_segments(combine, any_order, source, starts, axis, result)
    return result


@written_in_numpy("reduce_in_order")
def reduce_in_order(combine: Any, identity: Any, source: Any, axis: int, dtype: Any, keepdims: bool) -> Any:
    rows, start = np.moveaxis(source, axis, 0), int(identity is None)
    if len(rows) < start:
        leave_to_numpy()
    if source.ndim == 1:
        total = _in_order(combine, rows, dtype.type(rows[0] if start else identity), start, len(rows))
    else:
        total = np.empty_like(rows, dtype, shape=(1, *rows.shape[1:]))[0]
        total[...] = rows[0] if start else identity
        for row in rows[start:]:
            total[...] = combine(total, row.astype(dtype))
    return np.expand_dims(total, axis) if keepdims else total
