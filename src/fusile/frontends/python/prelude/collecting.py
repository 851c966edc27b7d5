"""`np.array` of a comprehension that is too long to unroll."""

from typing import Any

import numpy as np

from fusile.dialects.poly import Poly
from fusile.frontends.python.objects import Iteration
from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import leave_to_numpy, primitive
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared.values import Number, Value, python_int


@primitive
def _count(t: Tracer, items: Iteration) -> Value:
    return python_int(items.length)


@primitive
def _item(t: Tracer, items: Iteration, position: Number | int) -> Value:
    return items.item(Poly.of(position) if isinstance(position, int) else t.b.poly(position.scalar))


@written_in_numpy("array_of")
def array_of(items: Any) -> Any:
    count = _count(items)
    if count < 1:
        leave_to_numpy()
    first = np.asarray(_item(items, 0))
    result = np.empty((count, *first.shape), first.dtype)
    result[0] = first
    for position in range(1, count):
        item = np.asarray(_item(items, position))
        if item.dtype != result.dtype or item.ndim != first.ndim:
            unsupported("the items of a long list differ in type")
        if item.shape != first.shape:
            leave_to_numpy()
        result[position] = item
    return result
