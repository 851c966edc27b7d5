"""Elementwise operations on sparse matrices, with the format and the stored positions that SciPy gives."""

from collections.abc import Callable

import numpy as np

from fusile.dialects import sparse
from fusile.dialects.poly import ONE
from fusile.frontends.python import operators
from fusile.frontends.python.registry import Rule, rule
from fusile.frontends.python.rules.arguments import dtype_argument
from fusile.frontends.python.sparse import checking, conversions, structures
from fusile.frontends.python.sparse.changing import summed_repeats
from fusile.frontends.python.sparse.products import common_dtype, is_scalar, matmul
from fusile.frontends.python.sparse.structures import nonzeros, with_values
from fusile.frontends.python.sparse.values import Dressed, Sparse, sparse_first, undressed
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.builder import TRUE
from fusile.frontends.shared.values import Array, Raises, Unsupported, Value, is_number, narrowed, python_int
from fusile.operations import BOOL, FLOAT64

_SHAPES = "inconsistent shapes: extents {} and {}"
_MIRRORED = {
    "less": "greater",
    "less_equal": "greater_equal",
    "greater": "less",
    "greater_equal": "less_equal",
}
# Methods that keep zeros. NumPy applies a ufunc of the first kind to any object by calling its method.
_BY_UFUNC = "sin tan arcsin arctan sinh tanh arcsinh arctanh rint expm1 log1p deg2rad rad2deg sqrt"
_ONLY_METHODS = "sign floor ceil trunc"


def _dense(t: Tracer, value: Value) -> Array:
    return operators.as_array(t, undressed(value))


def _scaled(t: Tracer, matrix: Sparse, factor: Value) -> Sparse:
    return with_values(t, matrix, t.binary("multiply", checking.observed(t.b, matrix).values, factor))


def _masked(t: Tracer, matrix: Sparse, dense: Array) -> Value:
    """`matrix.multiply(dense)`. The `represent` stage computes `dense` only where this samples it."""
    b = t.b
    if dense.ndim > 2:
        return t.binary("multiply", conversions.to_array(t, matrix), dense)
    if b.facts.equal(dense.size, 1):
        return _scaled(
            t, conversions.as_format(t, matrix, matrix.format.replace("coo", "csr")), views.load(b, dense)
        )
    b.exit_unless(b.test("not_equal", dense.size, ONE))
    for mine, theirs in zip(matrix.shape[::-1], dense.shape[::-1]):
        if not (b.facts.equal(mine, theirs) or b.facts.simplify(theirs) == 1):
            b.exit_unless(b.test("not_equal", mine, ONE))  # it would stretch
    spread = Array(views.broadcast_to(b, dense, matrix.shape, _SHAPES))
    matrix = structures.in_order(t, matrix, False) if matrix.format == "coo" else checking.observed(b, matrix)
    stored = views.transpose(spread, (1, 0)) if matrix.transposed else spread
    samples = matrix.structure.compute(b, sparse.SAMPLE, matrix.values.shape, stored.view)
    return with_values(t, matrix, t.binary("multiply", matrix.values, samples), "coo")


def _with_sparse(t: Tracer, name: str, left: Sparse, right: Sparse) -> Sparse:
    b, by_columns = t.b, left.format == "csc"
    for mine, theirs in zip(left.shape, right.shape):
        if name in ("multiply", "not_equal") and not b.facts.equal(mine, theirs):  # these do not raise
            b.exit_unless(b.test("equal", mine, theirs))
        views.same_extent(b, mine, theirs, ValueError, _SHAPES)
    first, second = (structures.compressed(t, each, by_columns) for each in (left, right))
    dtype = common_dtype(left.dtype, right.dtype)
    if name == "subtract" and dtype == BOOL:
        name = "not_equal"

    def combine(t: Tracer, x: Value, y: Value) -> Value:
        if name in ("maximum", "minimum"):  # as in C++, a NaN on the right loses
            pair = (x, y) if name == "maximum" else (y, x)
            return elementwise.where(b, elementwise.ufunc(b, "less", *pair), y, x)
        return elementwise.ufunc(b, name, x, y)

    a, c = (structures.arrays_of(each, structures.cast(t, each.values, dtype)) for each in (first, second))
    known = [checking.assume_canonical(b, each.structure) for each in (first, second)]
    if all(known) and first.structure is second.structure:
        return nonzeros(t, first, combine(t, a[2], c[2]))
    c = (Array(c[0].view._replace(shape=a[0].shape)), *c[1:])
    index_dtype = np.result_type(*(each.dtype for each in (*a[:2], *c[:2])))
    arguments = Rule(combine), a, c, index_dtype, BOOL if name in elementwise.COMPARISONS else dtype
    shape = first.structure.shape
    arrays = t.choose(
        TRUE
        if all(known)
        else b.both(*(checking.is_canonical(b, each.structure) for each in (first, second))),
        lambda: structures.run(t, "merge", *arguments),
        lambda: structures.run(t, "merge_unsorted", *arguments, python_int(shape[1])),
    )
    result = structures.built(
        t, left.is_matrix, narrowed(arrays, tuple), shape, by_columns, canonical=all(known)
    )
    result.structure.distinct = True
    return result


@rule("sparse.multiply()")
def _multiply(t: Tracer, matrix: Sparse, other: Value) -> Value:
    if isinstance(other, Sparse):
        return _with_sparse(t, "multiply", matrix, other)
    return _scaled(t, matrix, other) if is_scalar(other) else _masked(t, matrix, _dense(t, other))


@rule("sparse.multiply")
def _times(t: Tracer, left: Value, right: Value) -> Value:
    matrix, other = sparse_first(left, right)
    if matrix.is_matrix and not is_scalar(other):
        return matmul(t, left, right)
    if other is left and isinstance(other, Dressed):
        raise Unsupported("a numpy.matrix times a sparse array is not compiled; use `@` or `multiply`")
    return _multiply(t, matrix, other)


@rule("sparse.dot()", "diagonal.dot()")
def _dot(t: Tracer, matrix: Value, other: Value) -> Value:
    return t.binary("multiply" if is_number(other) else "matmul", matrix, other)


@rule("sparse.divide")
def _divide(t: Tracer, left: Value, right: Value) -> Value:
    if not isinstance(left, Sparse) or isinstance(right, Sparse):
        raise Unsupported("dividing by a sparse matrix is not compiled")
    if not is_scalar(right):
        return _masked(t, left, operators.as_array(t, t.call(np.divide, 1, _dense(t, right))))
    wide = conversions.astype(t, left, FLOAT64, copy=False) if np.can_cast(left.dtype, FLOAT64) else left
    return _scaled(t, wide, t.binary("divide", 1, right))


def _static_test(t: Tracer, test: Value, advice: str) -> None:
    """Leave the call to SciPy unless a test of a scalar holds, since it then takes a path that may warn."""
    condition = operators.truth(t, test)
    if t.b.hint(condition) == np.False_:
        t.b.assume(t.b.test("logical_not", condition))
        raise Unsupported(advice)
    t.b.exit_unless(condition)


def _sum_or_difference(name: str) -> Callable[..., Value]:
    def build(t: Tracer, left: Value, right: Value) -> Value:
        matrix, other = sparse_first(left, right)
        if isinstance(other, Sparse):
            return _with_sparse(t, name, matrix, other)
        if is_scalar(other):
            t.b.exit_unless(operators.truth(t, t.binary("equal", other, 0)))
            return (
                _negative(t, matrix)
                if name == "subtract" and matrix is right
                else conversions.copy(t, matrix)
            )
        if not isinstance(other, Array | Dressed):
            raise Unsupported(f"{operators.describe(other)} is added to a sparse matrix")
        dense = Array(views.broadcast_to(t.b, _dense(t, other), matrix.shape, _SHAPES))
        if name == "add":
            result = conversions.added_to(t, matrix, dense)
        else:
            pair = conversions.to_array(t, matrix), dense
            result = narrowed(t.binary(name, *(pair if matrix is left else pair[::-1])), Array)
        return Dressed(result) if matrix.is_matrix else result

    return build


def _sparse_if_zero_stays(name: str) -> Callable[..., Value]:
    """A comparison, `maximum` or `minimum`."""

    def build(t: Tracer, left: Value, right: Value) -> Value:
        own = name if isinstance(left, Sparse) else _MIRRORED.get(name, name)
        matrix, other = sparse_first(left, right)
        ufunc, advice = getattr(np, own), f"this `{name}` fills every empty position of a sparse matrix"
        if isinstance(other, Sparse):
            _static_test(t, not ufunc(0, 0), advice)
            return _with_sparse(t, name, matrix, other)
        if not is_scalar(other):
            result = narrowed(t.call(ufunc, conversions.to_array(t, matrix), _dense(t, other)), Array)
            return Dressed(result) if matrix.is_matrix or isinstance(other, Dressed) else result
        stays = t.binary(
            "bitwise_and", t.call(np.logical_not, t.call(ufunc, 0, other)), t.binary("equal", other, other)
        )
        _static_test(t, stays, advice)
        ordered = summed_repeats(t, matrix, in_place=matrix.format != "coo")
        ordered = structures.compressed(t, ordered, matrix.format == "csc")
        return nonzeros(t, ordered, t.call(ufunc, ordered.values, other))

    return build


for _name in ("add", "subtract"):
    rule(f"sparse.{_name}")(_sum_or_difference(_name))
for _name in elementwise.COMPARISONS:
    rule(f"sparse.{_name}")(_sparse_if_zero_stays(_name))
for _name in ("maximum", "minimum"):
    rule(f"sparse.{_name}()")(_sparse_if_zero_stays(_name))


def _of_each_position(t: Tracer, matrix: Sparse, function: Callable[[Array], Value]) -> Sparse:
    ordered = summed_repeats(t, matrix)
    return with_values(t, ordered, function(ordered.values), matrix.format)


@rule("sparse.negative", "sparse numpy.negative")
def _negative(t: Tracer, matrix: Sparse) -> Sparse:
    return with_values(t, matrix, t.call(np.negative, checking.observed(t.b, matrix).values))


def _method(ufunc: np.ufunc) -> Callable[..., Value]:
    return lambda t, matrix: _of_each_position(t, matrix, lambda values: t.call(ufunc, values))


rule("sparse.absolute", "sparse builtins.abs", "sparse numpy.absolute")(_method(np.absolute))
for _name in _BY_UFUNC.split():
    rule(f"sparse.{_name}()", f"sparse numpy.{_name}")(_method(getattr(np, _name)))
for _name in _ONLY_METHODS.split():
    rule(f"sparse.{_name}()")(_method(getattr(np, _name)))


@rule("sparse.power()")
def _power(t: Tracer, matrix: Sparse, n: Value, dtype: Value = None) -> Sparse:
    if not is_scalar(n):
        raise Raises
    t.b.exit_unless(operators.truth(t, n))
    wanted = dtype_argument(dtype) or matrix.dtype
    return _of_each_position(
        t, matrix, lambda values: t.binary("power", structures.cast(t, values, wanted), n)
    )


@rule("sparse.power")
def _raised(t: Tracer, left: Value, right: Value) -> Sparse:
    if not isinstance(left, Sparse) or left.is_matrix:
        raise Unsupported("`**` of a sparse matrix is only compiled for the `_array` classes")
    return _power(t, left, right)


@rule("sparse.conj()", "sparse.conjugate()")
def _conjugate(t: Tracer, matrix: Sparse) -> Sparse:
    if matrix.dtype.kind != "c":
        return conversions.copy(t, matrix)
    return with_values(t, matrix, t.call(np.conjugate, checking.observed(t.b, matrix).values))
