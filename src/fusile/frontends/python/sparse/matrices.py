"""The `numpy.matrix` that a sum of a `_matrix` class gives, which is an array that keeps two axes."""

from collections.abc import Callable

import numpy as np

from fusile.frontends.python import attributes, operators, subscripts
from fusile.frontends.python.registry import rule
from fusile.frontends.python.sparse.products import is_scalar
from fusile.frontends.python.sparse.values import Dressed, undressed
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import views
from fusile.frontends.shared.values import Array, Unsupported, Value, is_number, narrowed, python_int, settled
from fusile.operations import PYTHON_OPERATORS, UFUNCS

_ADVICE = "this use of a numpy.matrix is not compiled; convert it with `np.asarray` first"


def _dressed(result: Value) -> Dressed:
    if not isinstance(result, Array) or result.ndim != 2:
        raise Unsupported(_ADVICE)
    return Dressed(result)


def _at_least_2d(t: Tracer, result: Value) -> Dressed:
    return _dressed(t.call(np.atleast_2d, result))


def _operator(name: str) -> Callable[..., Value]:
    def build(t: Tracer, *operands: Value) -> Dressed:
        if name == "power":
            raise Unsupported(_ADVICE)
        plain = list(map(undressed, operands))
        if len(plain) == 1:
            return _dressed(operators.unary(t, name, *plain))
        is_product = name == "multiply" and not any(map(is_scalar, plain))
        result = t.binary("matmul" if is_product else name, *plain)
        return _at_least_2d(t, result) if name == "matmul" else _dressed(result)

    return build


def _on_arrays(function: Callable[..., Value]) -> Callable[..., Value]:
    def build(t: Tracer, *arguments: Value, **named: Value) -> Value:
        if "out" in named or (isinstance(function, np.ufunc) and len(arguments) > function.nin):
            raise Unsupported(_ADVICE)
        return t.call(function, *map(undressed, arguments), **named)

    return build


def _keeping_its_class(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda t, *arguments, **named: _dressed(_on_arrays(function)(t, *arguments, **named))


def _method(name: str) -> Callable[..., Value]:
    return lambda t, matrix, *arguments, **named: _at_least_2d(
        t, t.call(attributes.read(t, matrix.array, name), *arguments, **named)
    )


def _reduction(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda t, matrix, axis=None: (
        t.call(function, matrix.array)
        if axis is None
        else _dressed(t.call(function, matrix.array, axis, keepdims=True))
    )


for _name in PYTHON_OPERATORS:
    rule(f"matrix.{_name}")(_operator(_name))
for _row in (row for row in UFUNCS.values() if row.module == "numpy" and not row.part_of):
    rule(f"matrix numpy.{_row.name}")(_keeping_its_class(_row.ufunc))
for _name in ("clip", "nan_to_num"):
    rule(f"matrix numpy.{_name}")(_keeping_its_class(getattr(np, _name)))
for _name in ("array", "where", "ravel", "count_nonzero"):
    rule(f"matrix numpy.{_name}")(_on_arrays(getattr(np, _name)))
for _name in ("astype", "copy", "reshape", "ravel", "flatten", "transpose"):
    rule(f"matrix.{_name}()")(_method(_name))
for _name in ("sum", "mean", "max", "min", "argmax", "argmin", "any", "all"):
    rule(f"matrix.{_name}()", f"matrix numpy.{_name}")(_reduction(getattr(np, _name)))

rule("matrix builtins.abs")(_operator("absolute"))
rule("matrix@shape", "extremes@shape")(lambda t, matrix: tuple(map(python_int, matrix.array.shape)))
rule("matrix@dtype", "extremes@dtype")(lambda t, matrix: matrix.array.dtype)
rule("matrix@size")(lambda t, matrix: python_int(matrix.array.size))
rule("matrix@T")(lambda t, matrix: Dressed(views.transpose(matrix.array, (1, 0))))
rule("matrix@A1", "matrix.getA1()")(lambda t, matrix: t.call(np.ravel, matrix.array))
rule("matrix.item()")(lambda t, matrix: t.call(attributes.read(t, matrix.array, "item")))


@rule("matrix@A", "matrix.getA()", "matrix numpy.asarray")
def _as_array(t: Tracer, matrix: Dressed, dtype: Value = None) -> Value:
    return t.call(np.asarray, matrix.array.viewed(matrix.array.view), dtype)


@rule("matrix[]")
def _get_item(t: Tracer, matrix: Dressed, key: Value) -> Value:
    result = settled(subscripts.get_item(t, matrix.array, undressed(key)))
    if is_number(result):
        return result
    is_column = (
        narrowed(result, Array).ndim == 1 and isinstance(key, tuple) and len(key) > 1 and is_number(key[1])
    )
    return (
        _dressed(subscripts.get_item(t, result, (slice(None), None)))
        if is_column
        else _at_least_2d(t, result)
    )


@rule("matrix in place")
def _in_place(t: Tracer, name: str, left: Value, right: Value) -> Value:
    is_product = isinstance(left, Dressed) and name == "multiply" and not is_scalar(right)
    if is_product or name in ("power", "matmul"):
        raise Unsupported(_ADVICE)
    operators.in_place(t, name, undressed(left), undressed(right))
    return left
