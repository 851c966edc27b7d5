"""Evenly spaced numbers."""

import operator
from typing import Any

import numpy as np

from fusile.frontends.python.prelude.formulas import as_operand
from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import constant, leave_to_numpy, numpy_is_from


@written_in_numpy("numpy.linspace")
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    retstep: Any = False,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    """Every rounding is NumPy's, so the result has the same bits."""
    num, start, stop = operator.index(num), as_operand(start), as_operand(stop)
    if num < 0:
        raise ValueError("Number of samples must be non-negative.")
    working = np.result_type(start, stop, 1.0)
    start, stop = working.type(start), working.type(stop)
    span, intervals = stop - start, num - 1 if endpoint else num
    if numpy_is_from("2.6"):  # which matters for infinite ends
        span = np.where(start == stop, 0, span).copy()[()]
    counter = np.arange(num)
    if span.ndim:
        counter = np.expand_dims(counter, tuple(range(1, span.ndim + 1)))
    places = counter.astype(working)
    step = span / max(intervals, 1)
    underflows = (step == 0).any() if span.ndim else step == 0
    samples = (places / max(intervals, 1) * span if underflows else places * step) + start
    if endpoint:
        samples = np.where(counter == max(num - 1, 1), stop, samples)
    if span.ndim > 1 and numpy_is_from("2.6"):
        samples = samples.copy()
    if constant(axis, "axis") != 0:
        samples = np.moveaxis(samples, 0, axis)
    if dtype is not None:
        samples = (np.floor(samples) if np.issubdtype(dtype, np.integer) else samples).astype(
            dtype, copy=False
        )
    if constant(retstep, "retstep"):
        return samples, step if intervals > 0 else np.nan
    return samples


@written_in_numpy("numpy.logspace")
def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    if np.ndim(as_operand(base)):
        unsupported("`np.logspace` is only compiled for one base")
    powers = np.power(base, np.linspace(start, stop, num, endpoint, axis=axis))
    return powers if dtype is None else powers.astype(dtype, copy=False)


@written_in_numpy("numpy.geomspace")
def geomspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    if np.ndim(start) or np.ndim(stop) or np.iscomplexobj(start) or np.iscomplexobj(stop):
        unsupported("`np.geomspace` is only compiled between two real numbers")
    first, last = np.float64(start), np.float64(stop)
    if first == 0 or last == 0:
        leave_to_numpy()
    sign, places = np.sign(first), np.arange(num)
    first, last = first / sign, last / sign
    samples = logspace(np.log10(first), np.log10(last), num, endpoint)
    return sign * np.where(places == 0, first, np.where(places == num - bool(endpoint), last, samples))
