"""Running totals. Each element is combined with the one before, in order, so the bits are NumPy's."""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.primitives import axis_number, constant, into, leave_to_numpy


@written_in_numpy("scan_lines")
def scan_lines(combine: Any, source: Any, target: Any) -> None:
    """Along the last axis, which is innermost in memory: the total stays in a register."""
    if source.ndim > 1:
        for line in range(len(source)):
            scan_lines(combine, source[line], target[line])
    elif len(source) > 0:
        total = source[0].astype(target.dtype)
        target[0] = total
        for place in range(1, len(source)):
            total = combine(total, source[place].astype(target.dtype))
            target[place] = total


@written_in_numpy("scan_rows")
def scan_rows(combine: Any, source: Any, target: Any) -> None:
    """Along the first axis, which is not innermost in memory: whole rows at a time, in vectors."""
    if len(source) > 0:
        target[0] = source[0]
        for row in range(1, len(source)):
            target[row] = combine(target[row - 1], source[row].astype(target.dtype, copy=False))


def _cumulative(combine: Any, x: Any, axis: Any, dtype: Any, out: Any, include_initial: Any) -> Any:
    x = np.atleast_1d(x)
    if axis is None and x.ndim > 1:
        leave_to_numpy()
    number = axis_number(0 if axis is None else axis, x.ndim)
    totals = combine.accumulate(x, number, dtype)
    if constant(include_initial, "include_initial"):
        shape = (*x.shape[:number], 1, *x.shape[number + 1 :])
        totals = np.concatenate(
            [np.full_like(totals, int(combine is np.multiply), shape=shape), totals], number
        )
    return into(out, totals)


@written_in_numpy("numpy.cumulative_sum")
def cumulative_sum(
    x: Any, /, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: Any = False
) -> Any:
    return _cumulative(np.add, x, axis, dtype, out, include_initial)


@written_in_numpy("numpy.cumulative_prod")
def cumulative_prod(
    x: Any, /, *, axis: Any = None, dtype: Any = None, out: Any = None, include_initial: Any = False
) -> Any:
    return _cumulative(np.multiply, x, axis, dtype, out, include_initial)
