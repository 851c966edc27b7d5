"""Calls of ufuncs and of NumPy's scalar types, and `where`."""

import sys

import numpy as np
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import OpResult

from fusile.dialects.array import UFUNC, ApplyOp
from fusile.frontends.python import masks, operators, subscripts
from fusile.frontends.python.objects import items_of
from fusile.frontends.python.registry import rule
from fusile.frontends.python.rules import special
from fusile.frontends.python.rules.arguments import dtype_argument
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, gathering, reductions, views
from fusile.frontends.shared.values import (
    Array,
    Number,
    Raises,
    Unsupported,
    Value,
    is_number,
    require_numpy,
    settled,
    settled_items,
)
from fusile.library.releases import numpy_is_from
from fusile.operations import BOOL, UFUNCS

_TWO_OUTPUTS = {
    "divmod": ("floor_divide", "remainder"),
    "modf": ("modf_fraction", "modf_whole"),
    "frexp": ("frexp_mantissa", "frexp_exponent"),
}


@rule("fusile.frontends.python.rules.arguments.unsupported")
def _unsupported(t: Tracer, reason: str) -> Value:
    raise Unsupported(reason)


def operation_name(ufunc: np.ufunc) -> str:
    name = ufunc.__name__
    row = UFUNCS.get(name)
    ours = (
        getattr(np, name, None) is ufunc if row is None else row.module in sys.modules and row.ufunc is ufunc
    )
    if not ours or (row is None and name not in (*_TWO_OUTPUTS, "matmul")):
        raise Unsupported(f"the ufunc `{name}` is not compiled")
    return name


@rule("ufunc", lazy=True)
def _call(
    t: Tracer, ufunc: np.ufunc, *arguments: Value, out: Value = None, where: Value = True, dtype: Value = None
) -> Value:
    operands, given = arguments[: ufunc.nin], settled_items(arguments[ufunc.nin :])
    if len(operands) < ufunc.nin or len(given) > ufunc.nout or (given and out is not None):
        raise Raises
    out = settled(out)
    targets = (*(given or (out if isinstance(out, tuple) else [out])), *[None] * ufunc.nout)
    results: list[Value]
    if (name := special.public_name(t, ufunc, operands)) is not None:
        results = special.call(t, name, ufunc, operands, dtype_argument(dtype))
    elif (name := operation_name(ufunc)) == "matmul":
        if dtype is not None or where is not True:
            raise Unsupported("`np.matmul` is not compiled with `dtype` or `where`")
        results = [reductions.matmul(t.b, *(operators.as_array(t, each) for each in operands))]
    else:
        if name == "power" and _may_be_square_root(*operands):
            require_numpy("2.3", "`np.power` with a float that may be 0.5")
        operands = tuple(elementwise.fitted_to(t.b, targets[0], each) for each in operands)
        results = [
            masks.ufunc(t, part, *operands, dtype=dtype_argument(dtype))
            for part in _TWO_OUTPUTS.get(name, [name])
        ]
    made = results[0].scalar if isinstance(results[0], Number) else None
    if isinstance(made, OpResult) and isinstance(made.op, ApplyOp) and not t.frame.is_prelude:
        made.op.attributes[UFUNC] = UnitAttr()
    for place, target in enumerate(targets[: len(results)]):
        if where is not True:
            results[place] = _masked(t, settled(results[place]), target, operators.numeric(t, where))
        if target is not None:
            results[place] = elementwise.write_result(t.b, target, settled(results[place]))
    return results[0] if len(results) == 1 else tuple(results)


def _may_be_square_root(base: Value, exponent: Value) -> bool:
    if is_number(base):
        return False
    if isinstance(exponent, Number) or (isinstance(exponent, Array) and not exponent.ndim):
        return exponent.dtype.kind == "f"
    return isinstance(exponent, float) and exponent == 0.5


def _masked(t: Tracer, result: Value, target: Value, mask: Value) -> Value:
    if not isinstance(target, Array):
        raise Unsupported("`where` is only compiled together with `out`")
    if elementwise.dtype_of(mask) != BOOL or not np.can_cast(
        elementwise.dtype_of(result), target.dtype, "same_kind"
    ):
        raise Raises
    return elementwise.mapped(
        t.b, "where", [mask, result, target], [BOOL, target.dtype, target.dtype], target.dtype
    )


@rule(".ufunc.outer")
def _outer(t: Tracer, ufunc: np.ufunc, left: Value, right: Value) -> Value:
    if numpy_is_from("2.6") and any(map(elementwise.is_python, (left, right))):
        return t.call(ufunc, left, right)
    first, second = operators.as_array(t, left), operators.as_array(t, right)
    return t.call(ufunc, views.basic_index(t.b, first, [..., *[None] * second.ndim]), second)


@rule(".ufunc.at")
def _at(t: Tracer, ufunc: np.ufunc, target: Value, key: Value, value: Value) -> None:
    name, parts, value = operation_name(ufunc), subscripts.index_key(t, key), operators.numeric(t, value)
    if not isinstance(target, Array) or not any(isinstance(part, Array) for part in parts):
        raise Unsupported("`ufunc.at` is only compiled for an array and integer-array indices")
    loop = elementwise.loop_of(
        name, [target, value if isinstance(value, Array) else elementwise.number(t.b, value)]
    )
    exact_in_target = (
        target.dtype.kind in "iu" and name in ("add", "subtract", "multiply") and loop[-1].kind in "iu"
    )
    exact_in_target |= (  # rounding twice does no harm where the target's type holds the constant
        (type(value) is int or type(value) is float)
        and abs(value) < 2**11
        and target.dtype.kind == "f"
        and float(target.dtype.type(value)) == value
        and name in ("add", "subtract", "multiply")
    )
    if (set(loop) != {target.dtype} and not exact_in_target) or name == "power":
        raise Unsupported("`ufunc.at` is only compiled where the values have the array's dtype")
    offsets = gathering.offsets_of(t.b, target, masks.as_positions(t, target, parts))
    gathering.scatter(
        t.b,
        target,
        offsets,
        elementwise.cast(
            t.b, value if isinstance(value, Array) else elementwise.number(t.b, value), target.dtype
        ),
        name,
    )


@rule("scalar_type")
def _scalar_type(t: Tracer, kind: type, value: Value = 0) -> Value:
    dtype = dtype_argument(kind)
    if items_of(value) is not None:
        return t.call(np.array, value, dtype)
    value = operators.numeric(t, value)
    if is_number(value) and elementwise.is_python(value):
        return Number(elementwise.stored_scalar(t.b, value, dtype))
    result = elementwise.cast(t.b, value, dtype)
    return reductions.as_result(t.b, result) if isinstance(result, Array) else result


@rule("numpy.where")
def _where(t: Tracer, condition: Value, *sides: Value) -> Value:
    if not sides:
        return t.call(np.nonzero, condition)
    if len(sides) != 2:
        raise Raises
    condition, *options = (operators.numeric(t, each) for each in (condition, *sides))
    dtype = elementwise.common_dtype(options)
    if dtype.kind in "iu" and numpy_is_from("2.5") and not t.frame.is_prelude:
        for side in filter(elementwise.is_python, options):
            elementwise.scalar_of(t.b, side, dtype)  # which checks that it fits
    return elementwise.as_array(t.b, elementwise.where(t.b, condition, *options))
