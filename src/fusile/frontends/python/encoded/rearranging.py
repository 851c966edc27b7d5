"""Reshaping, picking from and joining arrays of records and of times."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fusile.dialects.array import View, dense_strides
from fusile.dialects.poly import Poly
from fusile.dialects.poly import axis as axis_of
from fusile.frontends.python import operators, registry, subscripts
from fusile.frontends.python.encoded import packing, records
from fusile.frontends.python.encoded.creating import common_time, nested_ticks
from fusile.frontends.python.encoded.functions import both_forms, handles, on_copies, refusal
from fusile.frontends.python.encoded.syntax import with_ticks
from fusile.frontends.python.encoded.values import Encoded, Packed, Times
from fusile.frontends.python.objects import items_of
from fusile.frontends.python.registry import is_rule
from fusile.frontends.python.rules.arguments import shape_argument
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import reshaping, views
from fusile.frontends.shared.values import Array, Unsupported, Value, narrowed, settled


def _moved_ticks(t: Tracer, known: Value, source: Times, *rest: Value, **keywords: Value) -> Value:
    if len(rest) > 2 or keywords.keys() & {"out", "dtype"} or any(isinstance(each, Encoded) for each in rest):
        return on_copies(t, known, source, *rest, **keywords)

    def dressed(result: Value) -> Value:
        return source if result is source.bits else with_ticks(source, result)

    return t.each_type(dressed, t.call(known, source.bits, *rest, **keywords))


@handles(*both_forms("ravel", "reshape", "transpose", "squeeze", "swapaxes"), "@T", ".flatten")
@handles("numpy.flip", "numpy.expand_dims", "numpy.moveaxis", "numpy.broadcast_to")
def _rearranged(t: Tracer, known: Value, a: Value, *rest: Value, **keywords: Value) -> Value:
    if isinstance(a, Times):
        return _moved_ticks(t, known, a, *rest, **keywords)
    if not isinstance(a, Packed) or a.is_scalar or keywords:
        return on_copies(t, known, a, *rest, **keywords)
    if is_rule(known, "@T"):
        return replace(a, bits=views.transpose(a.bits, [*reversed(range(a.ndim)), a.ndim]))
    if is_rule(known, ".reshape", "numpy.reshape") and rest and a.dtype.names is not None:
        wanted = reshaping.resolve_shape(
            t.b, a.outline, shape_argument(t, rest[0] if len(rest) == 1 else rest)
        )
        return _with_shape(t, a, wanted)
    if (
        is_rule(known, ".ravel", "numpy.ravel")
        and not rest
        and views.is_dense(t.b, a.bits, range(a.bits.ndim))
    ):
        return _with_shape(t, a, (a.outline.size,))
    return on_copies(t, known, a, *rest)


def _with_shape(t: Tracer, source: Packed, shape: Sequence[Poly]) -> Value:
    if not views.is_dense(t.b, source.bits, range(source.bits.ndim)):
        raise Unsupported("only contiguous records are reshaped; copy them first")
    full, view = (*shape, source.bits.shape[-1]), source.bits.view
    buffer = t.b.strided(view.buffer, view.address().origin(), full, dense_strides(full, range(len(full))))
    return replace(source, bits=source.bits.viewed(View.whole(buffer)))


@handles(*both_forms("repeat", "take"), "numpy.roll", "numpy.tile")
def _picked(t: Tracer, known: Value, a: Value, *rest: Value, **keywords: Value) -> Value:
    if isinstance(a, Times):
        return _moved_ticks(t, known, a, *rest, **keywords)
    is_row_list = isinstance(a, Packed) and a.dtype.names and a.ndim == 1 and a.python_type is np.ndarray
    if not is_row_list or len(rest) != 1 or keywords:
        return on_copies(t, known, a, *rest, **keywords)
    positions = t.call(known, t.call(np.arange, t.call(len, a)), *rest)
    return (
        subscripts.get_item(t, a, operators.as_array(t, positions))
        if isinstance(settled(positions), Array)
        else t.call(registry.prelude_function(".copy"), subscripts.get_item(t, a, positions))
    )


@handles("numpy.concatenate", "numpy.stack", "numpy.hstack", "numpy.vstack", "numpy.column_stack")
def _joined(t: Tracer, known: Value, arrays: Value, /, axis: Value = ...) -> Value:
    options = {} if axis is ... else {"axis": axis}
    parts = [
        t.call(np.array, each) if items_of(each) is not None else each for each in items_of(arrays) or ()
    ]
    if parts and all(isinstance(each, Times) for each in parts):
        kind = common_time(t, tuple(parts), None)
        ticks = t.call(known, nested_ticks(t, tuple(parts), kind), **options)
        return t.each_type(lambda each: Times(narrowed(each, Array), kind), ticks)
    packed = [each for each in parts if isinstance(each, Packed) and each.dtype.names and each.ndim == 1]
    if not parts or len(packed) < len(parts):
        return on_copies(t, known, arrays if not parts else tuple(parts), **options)
    if (
        not is_rule(known, "numpy.concatenate", "numpy.hstack")
        or options
        or any(each.python_type is not np.ndarray for each in packed)
    ):
        raise refusal(known, parts)
    kind = operators.run_now(np.concatenate, [np.zeros(0, each.dtype) for each in packed]).dtype
    result, start = (
        packing.allocate(t.b, (sum((each.shape[0] for each in packed), Poly.of(0)),), kind),
        Poly.of(0),
    )
    for each in packed:
        window = result.bits.view.through(
            (each.shape[0], result.bits.shape[1]), [start + axis_of(0), axis_of(1)]
        )
        records.assign(t, replace(result, bits=Array(window)), each)
        start += each.shape[0]
    return result


@handles("numpy.append")
def _append(t: Tracer, known: Value, arr: Value, values: Value) -> Value:
    if (
        all(
            isinstance(each, Packed) and each.dtype.names is None
            for each in (arr, values)
            if isinstance(each, Encoded)
        )
        and items_of(values) is None
    ):
        return on_copies(t, known, arr, values)
    return t.call(np.concatenate, tuple(t.call(np.ravel, t.call(np.asarray, each)) for each in (arr, values)))
