"""Ufuncs, reductions, sorting and searching, for times and records."""

import numpy as np

from fusile.dialects import array
from fusile.frontends.python import operators, registry, subscripts
from fusile.frontends.python.encoded import packing, times
from fusile.frontends.python.encoded.creating import common_time
from fusile.frontends.python.encoded.functions import (
    both_forms,
    handles,
    on_copies,
    refusal,
    spelled,
)
from fusile.frontends.python.encoded.syntax import operands_of, readable, with_ticks, write_result
from fusile.frontends.python.encoded.values import Encoded, Packed, Times, first_encoded
from fusile.frontends.python.objects import LiveFunction
from fusile.frontends.python.registry import is_rule
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.values import Array, Raises, Unsupported, Value, is_number, narrowed, settled
from fusile.operations import INT64


@handles("ufunc")
def _ufunc(t: Tracer, known: Value, ufunc: np.ufunc, *arguments: Value, out: Value = None) -> Value:
    if len(arguments) == ufunc.nin + 1 and out is None:
        arguments, out = arguments[:-1], arguments[-1]
    if (
        len(arguments) != ufunc.nin
        or getattr(np, ufunc.__name__, None) is not ufunc
        or (out is not None and ufunc.nout > 1)
    ):
        return on_copies(t, known, ufunc, *arguments, out=out)
    operands = operands_of(t, arguments)
    result = (
        times.ufunc(t, ufunc.__name__, *operands) if first_encoded(*operands) else t.call(ufunc, *operands)
    )
    if out is None:
        return result
    if not isinstance(out := settled(out), Array | Encoded) or (isinstance(out, Encoded) and out.is_scalar):
        raise Unsupported("`out` is only compiled for one array")
    write_result(t, out, settled(result))
    return out


def _in_common_unit(t: Tracer, known: Value, *values: Value) -> list[Times] | None:
    """The values as times in one unit, or None if they are all numbers."""
    operands = operands_of(t, values)
    if not first_encoded(*operands):
        return None
    if len({getattr(each, "dtype", INT64).kind for each in operands}) > 1:
        raise refusal(known, operands)
    dtype = common_time(t, tuple(operands), None)
    return [times.converted(t, each, dtype) for each in operands]


@handles("numpy.where")
def _where(t: Tracer, known: Value, condition: Value, x: Value, y: Value, /) -> Value:
    if (sides := _in_common_unit(t, known, x, y)) is None:
        return on_copies(t, known, condition, x, y)
    return with_ticks(sides[0], t.call(known, condition, *(each.bits for each in sides)))


@handles(*both_forms("searchsorted"))
def _searchsorted(t: Tracer, known: Value, a: Value, v: Value, side: Value = "left") -> Value:
    if (pair := _in_common_unit(t, known, a, v)) is None:
        return on_copies(t, known, a, v, side)
    if is_number(pair[1].bits):  # a single search need not make keys of the whole array
        return t.call(registry.prelude_function("place_of_time"), pair[0].bits, pair[1].bits, side)
    return t.call(known, *(times.sort_key(t.b, each.bits) for each in pair), side)


@handles("numpy.isin")
def _isin(t: Tracer, known: Value, element: Value, test_elements: Value, *, invert: Value = False) -> Value:
    if (pair := _in_common_unit(t, known, element, test_elements)) is None:
        return on_copies(t, known, element, test_elements, invert=invert)
    found = t.call(known, pair[0].bits, pair[1].bits)
    subscripts.set_item(t, found, ..., elementwise.where(t.b, times.is_nat(t.b, pair[0].bits), False, found))
    return t.call(np.not_equal, found, t.call(bool, invert), out=found)


@handles("numpy.diff")
def _diff(t: Tracer, known: LiveFunction, a: Value, *rest: Value, **keywords: Value) -> Value:
    """Reuses the prelude's `diff`, which suits times. A fresh `LiveFunction` is not redirected here again."""
    (source,) = operands_of(t, (a,))
    if not isinstance(source, Times):
        return on_copies(t, known, a, *rest, **keywords)
    result = t.call(LiveFunction(known.function, None), source, *rest, **keywords)
    if result is source and a is not source:
        raise refusal(known, [a])
    return result


# Reductions


@handles(
    *both_forms("min", "max", "argmin", "argmax", "sum", "mean", "cumsum"),
    "numpy.amin",
    "numpy.amax",
    "numpy.ptp",
)
def _reduced(t: Tracer, known: Value, a: Value, axis: Value = None) -> Value:
    (source,) = operands_of(t, (a,))
    if not isinstance(source, Times):
        return t.call(known, source, axis)
    b, ticks = t.b, source.bits
    if is_rule(known, *both_forms("argmin", "argmax")):  # NaT is both the least and the greatest
        return t.call(
            known, times.sort_key(b, ticks) if is_rule(known, *both_forms("argmax")) else ticks, axis
        )
    if is_rule(known, *both_forms("min"), "numpy.amin"):
        return with_ticks(source, t.call(np.min, ticks, axis))
    if is_rule(known, *both_forms("max"), "numpy.amax"):
        return with_ticks(source, times.from_key(b, t.call(np.max, times.sort_key(b, ticks), axis)))
    if is_rule(known, "numpy.ptp"):
        return t.binary("subtract", t.call(np.max, source, axis), t.call(np.min, source, axis))
    if source.dtype.kind == "M":
        raise Raises
    if times.overflow_raises():
        times.exit_if_large(
            b, t.call(np.sum, t.call(np.abs, elementwise.where(b, times.is_nat(b, ticks), 0.0, ticks)))
        )
    if is_rule(known, *both_forms("cumsum")):
        spoiled = t.binary("greater", t.call(np.cumsum, times.is_nat(b, ticks), axis), 0)
        return with_ticks(source, elementwise.where(b, spoiled, times.NAT, t.call(np.cumsum, ticks, axis)))
    spoiled = t.call(np.any, times.is_nat(b, ticks), axis)
    total = with_ticks(source, elementwise.where(b, spoiled, times.NAT, t.call(np.sum, ticks, axis)))
    return (
        t.binary("divide", total, t.call(np.size, ticks, axis))
        if is_rule(known, *both_forms("mean"))
        else total
    )


# Sorting


def _by_library(t: Tracer, routine: str, source: Encoded, target: Array, axis: Value, **given: Value) -> None:
    """NumPy's own sort for the dtype, whose order of ties differs from that for integers."""
    bits = narrowed(source.bits, Array)
    options = {name: spelled(t, value) for name, value in given.items()}
    options |= {"axis": views.normal_axis(t.b, axis, bits.ndim - isinstance(source, Packed))}
    options |= {"dtype": operators.run_now(np.lib.format.dtype_to_descr, source.dtype)}
    t.b.version += 1
    t.b.add(array.CallOp.of((target.view,), f"encoded.{routine}", (bits.view,), repr(options)))


def _is_sortable(value: Value) -> bool:
    is_unaligned = isinstance(value, Packed) and value.dtype.names is None
    return isinstance(value, Encoded) and not value.is_scalar and not is_unaligned


@handles(*both_forms("argsort"))
def _argsort(
    t: Tracer,
    known: Value,
    a: Value,
    axis: Value = -1,
    kind: Value = None,
    order: Value = None,
    *,
    stable: Value = None,
) -> Value:
    if not _is_sortable(a) or axis is None or narrowed(a, Encoded).python_type is np.recarray:
        return on_copies(t, known, a, axis, kind, order, stable=stable)
    shape = a.shape if isinstance(a, Packed) else narrowed(narrowed(a, Times).bits, Array).shape
    result = Array.of(t.b.allocate(shape, INT64))
    _by_library(t, "argsort", narrowed(a, Encoded), result, axis, kind=kind, order=order, stable=stable)
    return result


@handles(*both_forms("sort"))
def _sort(
    t: Tracer,
    known: Value,
    a: Value,
    axis: Value = -1,
    kind: Value = None,
    order: Value = None,
    *,
    stable: Value = None,
) -> Value:
    in_place = is_rule(known, ".sort")
    if in_place and not _is_sortable(a):
        raise refusal(known, [a])
    if not _is_sortable(a) or axis is None:
        return on_copies(t, known, a, axis, kind, order, stable=stable)
    if isinstance(a, Times) and not in_place and order is None:
        return with_ticks(
            a, times.from_key(t.b, t.call(known, times.sort_key(t.b, a.bits), axis, kind, stable=stable))
        )
    result = (
        packing.copy(t.b, a)
        if isinstance(a, Packed) and not in_place
        else narrowed(a if in_place else t.call(np.copy, a), Encoded)
    )
    if not (bits := narrowed(result.bits, Array)).writeable:
        raise Raises
    _by_library(t, "sort", result, bits, axis, kind=kind, order=order, stable=stable)
    return None if in_place else result


@handles("numpy.unique")
def _unique(
    t: Tracer, known: Value, ar: Value, *, return_inverse: Value = False, return_counts: Value = False
) -> Value:
    source = readable(t, ar)
    if not isinstance(source, Times):
        return on_copies(t, known, ar, return_inverse=return_inverse, return_counts=return_counts)
    found = t.call(
        known, times.sort_key(t.b, source.bits), return_inverse=return_inverse, return_counts=return_counts
    )
    keys, *rest = found if isinstance(found, tuple) else (found,)
    values = with_ticks(source, times.from_key(t.b, settled(keys)))
    return (values, *rest) if rest else values
