"""The `numpy.matrix` that a sum of a `_matrix` class gives: arithmetic, and the ways back to an array."""

from collections.abc import Callable

import numpy as np

from fusile.frontends import views
from fusile.frontends.python import operators
from fusile.frontends.python.registry import rule
from fusile.frontends.python.sparse.products import is_scalar
from fusile.frontends.python.sparse.values import Dressed
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.values import Array, Unsupported, Value, python_int
from fusile.operations import UFUNCS


def _plain(value: Value) -> Value:
    return value.array if isinstance(value, Dressed) and value.family == "matrix" else value


def _dressed(result: Value) -> Dressed:
    if not isinstance(result, Array) or result.ndim != 2:
        raise Unsupported("this use of a numpy.matrix is not compiled; convert it with `np.asarray` first")
    return Dressed(result)


def _operator(name: str) -> Callable[..., Value]:
    def build(t: Tracer, *operands: Value) -> Dressed:
        if name == "power":
            return _dressed(None)
        plain = list(map(_plain, operands))
        if len(plain) == 1:
            return _dressed(operators.unary(t, name, *plain))
        is_product = name == "multiply" and not any(map(is_scalar, plain))
        return _dressed(t.binary("matmul" if is_product else name, *plain))

    return build


def _function(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda t, *operands: _dressed(t.call(function, *map(_plain, operands)))


for _name in operators.ON_CONSTANTS:
    rule(f"matrix.{_name}")(_operator(_name))
for _row in (row for row in UFUNCS.values() if row.module == "numpy" and not row.part_of):
    rule(f"matrix numpy.{_row.name}")(_function(_row.ufunc))

rule("matrix@shape", "extremes@shape")(lambda t, matrix: tuple(map(python_int, matrix.array.shape)))
rule("matrix@dtype", "extremes@dtype")(lambda t, matrix: matrix.array.dtype)
rule("matrix@T")(lambda t, matrix: Dressed(views.transpose(matrix.array, (1, 0))))
rule("matrix@A", "matrix numpy.asarray")(lambda t, matrix: matrix.array.viewed(matrix.array.view))
rule("matrix numpy.array")(lambda t, matrix, dtype=None: t.call(np.array, matrix.array, dtype))
rule("matrix@A1", "matrix numpy.ravel")(lambda t, matrix: t.call(np.ravel, matrix.array))
rule("matrix.ravel()")(lambda t, matrix: Dressed(t.call(np.reshape, t.call(np.ravel, matrix.array), (1, -1))))
rule("matrix.flatten()")(
    lambda t, matrix: Dressed(t.call(np.array, t.call(np.reshape, matrix.array, (1, -1))))
)


@rule("matrix.reshape()")
def _reshape(t: Tracer, matrix: Dressed, *shape: Value) -> Dressed:
    return _dressed(
        t.call(np.atleast_2d, t.call(operators.get_attribute(t, matrix.array, "reshape"), *shape))
    )


for _whole in (np.sum, np.mean, np.max, np.min):
    rule(f"matrix.{_whole.__name__}()", f"matrix numpy.{_whole.__name__}")(
        lambda t, matrix, *, _reduce=_whole: t.call(_reduce, matrix.array)
    )
