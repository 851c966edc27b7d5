"""Arrays that are put together from others, or cut down."""

from typing import Any

import numpy as np

from fusile.frontends.python.prelude.formulas import as_operand
from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import (
    axis_number,
    constant,
    flat,
    leave_to_numpy,
    needs_numpy,
    read_at,
    static,
    within,
)


def _spelled_out(item: Any) -> Any:
    """A slice stands for its numbers, and an imaginary step is their count."""
    if isinstance(item, str):
        unsupported("`np.r_` and `np.c_` are not compiled with a directive")
    if not isinstance(item, slice):
        return as_operand(item)
    start, step = 0 if item.start is None else item.start, 1 if item.step is None else item.step
    if np.iscomplexobj(step):
        return np.linspace(start, item.stop, int(abs(step)))
    return np.arange(start, item.stop, step)


def _of_one_dtype(key: Any) -> Any:
    parts = [_spelled_out(item) for item in (key if isinstance(key, tuple) else (key,))]
    dtype = np.result_type(*parts)
    return [np.atleast_1d(np.asarray(part, dtype)) for part in parts]


@written_in_numpy("numpy.r_[]")
def rows(key: Any) -> Any:
    return np.concatenate(_of_one_dtype(key))


@written_in_numpy("numpy.c_[]")
def columns(key: Any) -> Any:
    return np.concatenate([part[:, None] if part.ndim == 1 else part for part in _of_one_dtype(key)], -1)


@written_in_numpy("numpy.s_[]")
def subscript(key: Any) -> Any:
    return key


@written_in_numpy("numpy.resize")
def resize(a: Any, new_shape: Any) -> Any:
    line = flat(a)
    result = np.empty(new_shape, line.dtype)
    out, length = flat(result), len(line)
    if length == 0:
        out[:] = 0
    else:
        whole = len(out) // length
        out[: whole * length].reshape(whole, length)[:] = line
        out[whole * length :] = line[: len(out) - whole * length]
    return result


def _span_in_use(line: Any, trim: str) -> Any:
    start, stop = 0, len(line)
    while start < stop and read_at(line, start) == 0:
        start += 1
    if start == stop:
        start = stop = 0
    while trim != "f" and start < stop and read_at(line, stop - 1) == 0:
        stop -= 1
    return slice(0 if trim == "b" else start, stop)


@written_in_numpy("numpy.trim_zeros")
def trim_zeros(filt: Any, trim: Any = "fb", axis: Any = None) -> Any:
    if not isinstance(filt, np.ndarray) or filt.ndim != 1 or trim not in ("fb", "bf", "f", "b"):
        unsupported('`trim_zeros` is only compiled for a vector, and with "f", "b" or "fb"')
    if axis is not None:
        needs_numpy("2.2", "`trim_zeros` with an axis")
        axis_number(axis, 1)
    return filt[_span_in_use(filt, trim)]


@written_in_numpy("numpy.ediff1d")
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    line = flat(ary)
    steps = line[1:] - line[:-1]
    if to_begin is None and to_end is None:
        return steps
    parts = [flat(part) for part in (to_begin, steps, to_end) if part is not None]
    return np.concatenate(parts, dtype=line.dtype)


@written_in_numpy("numpy.unstack")
def unstack(x: Any, /, *, axis: Any = 0) -> Any:
    parts = np.moveaxis(x, axis, 0)
    return tuple([parts[n] for n in tuple(range(static(len(parts), "the extent to unstack")))])


@written_in_numpy("numpy.dsplit")
def dsplit(ary: Any, indices_or_sections: Any) -> Any:
    return np.split(ary, indices_or_sections, 2) if np.ndim(ary) > 2 else leave_to_numpy()


@written_in_numpy("numpy.rollaxis")
def rollaxis(a: Any, axis: Any, start: Any = 0) -> Any:
    moved, before = axis_number(axis, a.ndim), constant(start, "start")
    if not -a.ndim <= before <= a.ndim:
        leave_to_numpy()
    before += a.ndim * (before < 0)
    return np.moveaxis(a, moved, before - (moved < before))


@written_in_numpy("fill in order")
def fill_in_order(target: Any, values: Any) -> None:
    """As `fill_diagonal` does, this reads values that it has itself written, where the two overlap."""
    if values.size:
        sources = np.unravel_index(np.arange(len(target)) % values.size, values.shape)
        for place in range(len(target)):
            index = [within(each[place], extent) for each, extent in zip(sources, values.shape)]
            target[place] = values[tuple(index)]
