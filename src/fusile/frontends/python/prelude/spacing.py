"""Evenly spaced numbers."""

import operator
from typing import Any

import numpy as np

from fusile.frontends.python.prelude.formulas import as_operand
from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.primitives import constant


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
    counter = np.arange(num)
    if span.ndim:
        counter = np.expand_dims(counter, tuple(range(1, span.ndim + 1)))
    places = counter.astype(working)
    step = span / max(intervals, 1)
    underflows = (step == 0).any() if span.ndim else step == 0
    samples = (places / max(intervals, 1) * span if underflows else places * step) + start
    if endpoint:
        samples = np.where(counter == max(num - 1, 1), stop, samples)
    if constant(axis, "axis") != 0:
        samples = np.moveaxis(samples, 0, axis)
    if dtype is not None:
        samples = (np.floor(samples) if np.issubdtype(dtype, np.integer) else samples).astype(
            dtype, copy=False
        )
    if constant(retstep, "retstep"):
        return samples, step if intervals > 0 else np.nan
    return samples
