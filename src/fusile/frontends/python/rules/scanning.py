"""`cumsum`, `cumprod` and `ufunc.accumulate`: the result's type and layout, and which loops to use."""

from collections.abc import Callable

import numpy as np

from fusile.dialects.array import CallOp
from fusile.frontends.python import operators
from fusile.frontends.python.registry import prelude_function, rule
from fusile.frontends.python.rules.arguments import dtype_argument
from fusile.frontends.python.rules.primitives import flat, into
from fusile.frontends.python.rules.ufuncs import operation_name
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.values import Array, Raises, Unsupported, Value
from fusile.operations import REDUCTIONS
from fusile.runtime import matching


@rule(".ufunc.accumulate")
def _accumulate(
    t: Tracer, ufunc: np.ufunc, array: Value, axis: Value = 0, dtype: Value = None, out: Value = None
) -> Value:
    if ufunc not in (*REDUCTIONS.values(), np.subtract, np.logical_xor):
        raise Unsupported(f"`{operation_name(ufunc)}.accumulate` is not compiled")
    if axis is None or isinstance(axis, tuple):
        raise Unsupported("`accumulate` is only compiled for an integer axis")
    b, source = t.b, operators.as_array(t, array)
    if not source.ndim:
        raise Raises
    along = views.normal_axis(b, axis, source.ndim)
    dtype = operators.run_now(ufunc.accumulate, np.zeros(1, source.dtype), dtype=dtype_argument(dtype)).dtype
    order = views.result_order(b, [source.view], source.ndim)
    result = Array.of(b.allocate(source.shape, elementwise.supported(np.dtype(dtype.name)), order))
    if matching.ON_CLUSTER.get() and ufunc in (np.add, np.multiply):  # `dask.array` has scans of its own
        routine = "numpy.cumsum" if ufunc is np.add else "numpy.cumprod"
        b.add(CallOp.of((result.view,), routine, (source.view,), repr({"axis": along, "dtype": dtype.name})))
        return t.call(into, out, result)
    outer = [number for number in order if number != along]
    by_rows = any(b.facts.simplify(source.shape[n]) != 1 for n in order[order.index(along) + 1 :])
    axes = [along, *outer] if by_rows else [*outer, along]
    scan = prelude_function("scan_rows" if by_rows else "scan_lines")
    t.call(scan, ufunc, views.transpose(source, axes), views.transpose(result, axes))
    return t.call(into, out, result)


def _cumulative(ufunc: np.ufunc) -> Callable[..., Value]:
    def build(t: Tracer, a: Value, axis: Value = None, dtype: Value = None, out: Value = None) -> Value:
        if isinstance(axis, tuple):
            raise Raises
        source = t.call(flat, a) if axis is None else t.call(np.atleast_1d, a)
        return _accumulate(t, ufunc, source, 0 if axis is None else axis, dtype, out)

    return build


rule("numpy.cumsum", ".cumsum")(_cumulative(np.add))
rule("numpy.cumprod", ".cumprod")(_cumulative(np.multiply))
