"""NumPy's functions that call one of the user's. The loops are in `runtime/equivalents.py`."""

import functools

import numpy as np

from fusile.frontends.python import iteration, operators
from fusile.frontends.python.objects import Delegated, DictValue, Method, Opaque, items_of
from fusile.frontends.python.registry import Rule, rule
from fusile.frontends.python.rules.arguments import dtype_argument, flag
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.values import Array, Raises, Unsupported, Value, is_number, narrowed
from fusile.operations import BOOL
from fusile.runtime import signature as sig


def _elementwise(t: Tracer, given: tuple[Value, Value], /, *arguments: Value) -> Value:
    b, (function, dtypes) = t.b, given
    if not arguments or not all(isinstance(each, Array) or is_number(each) for each in arguments):
        raise Unsupported("a function from `np.vectorize` is only compiled for arrays and numbers")
    arrays = tuple(elementwise.copy(b, operators.as_array(t, each)) for each in arguments)  # as NumPy does
    shape = views.broadcast_shape(b, [each.shape for each in arrays])
    order = views.result_order(b, [views.broadcast_to(b, each, shape) for each in arrays], len(shape))
    in_c_order = order == tuple(range(len(shape)))
    if not in_c_order and order[::-1] != tuple(range(len(shape))):
        raise Unsupported("a function from `np.vectorize` is only compiled for C or Fortran order")
    for extent in shape if dtypes is None else ():
        b.exit_unless(b.at_least(extent, 1))
    operands = tuple(each if is_number(each) else copy for each, copy in zip(arguments, arrays))
    return Delegated("vectorized", function, operands, dtypes, "C" if in_c_order else "F")


@rule("numpy.vectorize", splits=0)
def _vectorize(t: Tracer, pyfunc: Value, otypes: Value = None, doc: Value = None) -> Value:
    given = None if otypes is None else tuple(otypes) if type(otypes) is str else iteration.unpack(t, otypes)
    if given == () or is_number(pyfunc) or isinstance(pyfunc, Array):
        raise Raises
    dtypes = given and tuple(dtype_argument(each, np.dtype(float)) for each in given)
    return Method(Rule(_elementwise), (pyfunc, dtypes))


@rule("made by vectorize")
def _made_by_vectorize(t: Tracer, holder: Opaque) -> Value:
    def setting(name: str) -> Value:
        return t.inputs.read(sig.Attribute(holder.slot, name), name)

    if setting("signature") is not None or flag(t, setting("cache"), "cache") or holder.thing.excluded:
        raise Unsupported("`np.vectorize` is not compiled with `signature`, `cache` or `excluded`")
    t.inputs.guard(sig.Attribute(holder.slot, "excluded"), sig.Instance("builtins.set", 0))
    return _vectorize(t, setting("pyfunc"), setting("otypes"))


@rule("numpy.apply_along_axis")
def _along_axis(
    t: Tracer, func1d: Value, axis: Value, arr: Value, *arguments: Value, **keywords: Value
) -> Value:
    source = operators.as_array(t, arr)
    number = views.normal_axis(t.b, axis, source.ndim)
    lines = views.transpose(source, [*(n for n in range(source.ndim) if n != number), number])
    for extent in lines.shape[:-1]:
        t.b.exit_unless(t.b.at_least(extent, 1))
    return Delegated("along_axis", func1d, lines, number, arguments, DictValue(keywords))


@rule("numpy.fromfunction")
def _fromfunction(
    t: Tracer, function: Value, shape: Value, *, dtype: Value = float, like: Value = None, **keywords: Value
) -> Value:
    if like is not None:
        raise Unsupported("`like` is not compiled")
    extents = iteration.unpack(t, shape)
    lines = iteration.unpack(t, t.call(np.indices, extents, dtype, True))
    grids = tuple(t.call(np.copy, t.call(np.broadcast_to, line, extents), "C") for line in lines)
    return Delegated("applied", function, grids, DictValue(keywords))


@rule("numpy.piecewise")
def _piecewise(
    t: Tracer, x: Value, condlist: Value, funclist: Value, *arguments: Value, **keywords: Value
) -> Value:
    source, conditions = operators.as_array(t, x), items_of(condlist) or (condlist,)
    if not source.ndim or not all(isinstance(n, Array) and n.ndim == source.ndim for n in conditions):
        raise Unsupported("`np.piecewise` is only compiled for an array, and conditions of its shape")
    if source.ndim > 1 and isinstance(condlist, Array):
        raise Unsupported("`np.piecewise` is only compiled for a list of conditions")
    masks = [elementwise.copy(t.b, narrowed(each, Array), BOOL) for each in conditions]
    for mask in masks:
        for pair in zip(mask.shape, source.shape):
            t.b.exit_unless(t.b.test("equal", *pair))
    pieces = iteration.unpack(t, funclist)
    if len(pieces) == len(masks) + 1:
        covered = functools.reduce(
            lambda some, more: narrowed(t.call(np.logical_or, some, more), Array), masks
        )
        masks.append(narrowed(t.call(np.logical_not, covered), Array))
    if len(pieces) != len(masks):
        raise Raises
    are_functions = (not (is_number(each) or isinstance(each, Array)) for each in pieces)
    return Delegated(
        "piecewise", source, tuple(zip(masks, pieces, are_functions)), arguments, DictValue(keywords)
    )
