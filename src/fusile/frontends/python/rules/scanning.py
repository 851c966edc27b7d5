"""`cumsum`, `accumulate`, `reduceat` and their kind: the result's type and layout, and which loops to use."""

from collections.abc import Callable

import numpy as np

from fusile.dialects.array import CallOp
from fusile.frontends.python import operators
from fusile.frontends.python.registry import prelude_function, rule
from fusile.frontends.python.rules.arguments import dtype_argument, flag
from fusile.frontends.python.rules.primitives import flat, into
from fusile.frontends.python.rules.ufuncs import operation_name
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.values import Array, Raises, Unsupported, Value
from fusile.operations import REDUCTIONS, DType
from fusile.runtime import matching

# These ufuncs have no reduction kernel, so they are applied along an axis one element after another.
IN_ORDER = (np.subtract, np.divide, np.logical_xor, np.logaddexp, np.logaddexp2, np.hypot, np.gcd, np.lcm)


def _along_one_axis(
    t: Tracer, ufunc: np.ufunc, array: Value, axis: Value, dtype: Value
) -> tuple[Array, int, DType]:
    """The array, the axis, and the dtype of a total."""
    if ufunc not in (*REDUCTIONS.values(), *IN_ORDER):
        raise Unsupported(f"`{operation_name(ufunc)}` is not compiled along an axis")
    if axis is None or isinstance(axis, tuple):
        raise Unsupported(f"this method of `{ufunc.__name__}` is only compiled for an integer axis")
    source = operators.as_array(t, array)
    along = views.normal_axis(t.b, axis, source.ndim)
    dtype = operators.run_now(ufunc.accumulate, np.zeros(1, source.dtype), dtype=dtype_argument(dtype)).dtype
    return source, along, elementwise.supported(np.dtype(dtype.name))


def _for_totals(t: Tracer, ufunc: np.ufunc, *given: Value) -> tuple[Array, int, DType]:
    source, along, dtype = _along_one_axis(t, ufunc, *given)
    if dtype == np.float16:  # whether NumPy rounds each step depends on the strides
        raise Unsupported("this reduction is not compiled for float16; pass `dtype=np.float32`")
    return source, along, dtype


@rule(".ufunc.reduceat")
def _reduceat(
    t: Tracer,
    ufunc: np.ufunc,
    array: Value,
    /,
    indices: Value,
    axis: Value = 0,
    dtype: Value = None,
    out: Value = None,
) -> Value:
    source, along, dtype = _for_totals(t, ufunc, array, axis, dtype)
    result = t.call(t.rule("reduce_segments"), ufunc, ufunc not in IN_ORDER, source, indices, along, dtype)
    return t.call(into, out, result)


@rule("reduce in order")
def _reduce_in_order(
    t: Tracer, ufunc: np.ufunc, array: Value, axis: Value, dtype: Value = None, *, keepdims: Value = False
) -> Value:
    source, along, dtype = _for_totals(t, ufunc, array, axis, dtype)
    keeps = flag(t, keepdims, "keepdims")
    return t.call(t.rule("reduce_in_order"), ufunc, ufunc.identity, source, along, dtype, keeps)


@rule(".ufunc.accumulate")
def _accumulate(
    t: Tracer, ufunc: np.ufunc, array: Value, axis: Value = 0, dtype: Value = None, out: Value = None
) -> Value:
    b, (source, along, dtype) = t.b, _along_one_axis(t, ufunc, array, axis, dtype)
    order = views.result_order(b, [source.view], source.ndim)
    result = Array.of(b.allocate(source.shape, dtype, order))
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
