"""The `nan*` reductions, as plain reductions of masked values. NumPy's warnings are not issued."""

from typing import Any

import numpy as np

from fusile.frontends.python.prelude.moments import lost_freedom
from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.primitives import into, leave_to_numpy


def _operand(a: Any) -> Any:
    """NumPy works on a copy, whose memory order the result follows: a broadcast axis goes innermost."""
    a = np.asarray(a)
    return np.copy(a) if a.dtype.kind in "fc" and a.ndim > 1 else a


def _replaced(a: Any, value: Any) -> Any:
    a = _operand(a)
    return np.where(np.isnan(a), value, a) if a.dtype.kind in "fc" else a


@written_in_numpy("numpy.nansum")
def nansum(a: Any, *arguments: Any, **keywords: Any) -> Any:
    return np.sum(_replaced(a, 0), *arguments, **keywords)


@written_in_numpy("numpy.nanprod")
def nanprod(a: Any, *arguments: Any, **keywords: Any) -> Any:
    return np.prod(_replaced(a, 1), *arguments, **keywords)


@written_in_numpy("numpy.nancumsum")
def nancumsum(a: Any, *arguments: Any, **keywords: Any) -> Any:
    return np.cumsum(_replaced(a, 0), *arguments, **keywords)


@written_in_numpy("numpy.nancumprod")
def nancumprod(a: Any, *arguments: Any, **keywords: Any) -> Any:
    return np.cumprod(_replaced(a, 1), *arguments, **keywords)


@written_in_numpy("numpy.nanmax")
def nanmax(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, **keywords: Any) -> Any:
    return np.fmax.reduce(a, axis, out=out, keepdims=keepdims, **keywords)


@written_in_numpy("numpy.nanmin")
def nanmin(a: Any, axis: Any = None, out: Any = None, keepdims: Any = False, **keywords: Any) -> Any:
    return np.fmin.reduce(a, axis, out=out, keepdims=keepdims, **keywords)


def _with_a_number_in_each_slice(a: Any, axis: Any) -> Any:
    a = np.asarray(a)
    if a.dtype.kind in "fc" and np.any(np.all(np.isnan(a), axis)):
        leave_to_numpy()
    return a


@written_in_numpy("numpy.nanargmax")
def nanargmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return np.argmax(_replaced(_with_a_number_in_each_slice(a, axis), -np.inf), axis, out, keepdims=keepdims)


@written_in_numpy("numpy.nanargmin")
def nanargmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: Any = False) -> Any:
    return np.argmin(_replaced(_with_a_number_in_each_slice(a, axis), np.inf), axis, out, keepdims=keepdims)


def _count(a: Any, axis: Any, keepdims: Any, where: Any) -> Any:
    return np.sum(~np.isnan(a), axis, keepdims=keepdims, where=where)


def _check_dtype(dtype: Any) -> None:
    if dtype is not None and np.dtype(dtype).kind not in "fc":
        leave_to_numpy()


@written_in_numpy("numpy.nanmean")
def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: Any = False, *, where: Any = True
) -> Any:
    a = _operand(a)
    if a.dtype.kind not in "fc":
        return np.mean(a, axis, dtype, out, keepdims, where=where)
    _check_dtype(dtype)
    total = np.sum(_replaced(a, 0), axis, dtype, keepdims=keepdims, where=where)
    return into(out, (total / _count(a, axis, keepdims, where)).astype(total.dtype))


@written_in_numpy("numpy.nanvar")
def nanvar(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    a = _operand(a)
    if a.dtype.kind not in "fc":
        return np.var(a, axis, dtype, out, ddof, keepdims, where=where, mean=mean, correction=correction)
    _check_dtype(dtype)
    mean = nanmean(a, axis, dtype, keepdims=True, where=where) if mean is None else mean
    deviation = np.where(np.isnan(a), 0, (a - mean).astype(a.dtype))
    squares = (deviation * np.conjugate(deviation)).real if a.dtype.kind == "c" else deviation * deviation
    total = np.sum(squares, axis, dtype, keepdims=keepdims, where=where)
    freedom = _count(a, axis, keepdims, where) - lost_freedom(ddof, correction)
    return into(out, (total / np.where(freedom > 0, freedom, np.nan)).astype(total.dtype))


@written_in_numpy("numpy.nanstd")
def nanstd(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, *more: Any, **keywords: Any) -> Any:
    return into(out, np.sqrt(nanvar(a, axis, dtype, None, *more, **keywords)))
