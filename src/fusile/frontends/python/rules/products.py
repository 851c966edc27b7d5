"""`dot` and its relatives."""

from collections.abc import Sequence

import numpy as np

from fusile.dialects.poly import axis
from fusile.frontends.python import iteration, operators
from fusile.frontends.python.objects import items_of
from fusile.frontends.python.registry import rule
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, reductions, regrouping, views
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.contractions import Contraction, Factor, Label
from fusile.frontends.shared.values import Array, Raises, Unsupported, Value, is_number, python_int


def _over_axes(b: Builder, left: Array, right: Array, pairs: Sequence[tuple[int, int]]) -> Array:
    """Sum over pairs of axes. The other axes of `left`, then those of `right`, make a C-ordered result."""
    first, second = list(range(left.ndim)), list(range(left.ndim, left.ndim + right.ndim))
    for mine, theirs in pairs:
        views.same_extent(b, left.shape[mine], right.shape[theirs], ValueError, reductions.INNER_MISMATCH)
        second[theirs] = mine
    output = [label for label in first + second if (label in first) != (label in second)]
    factors = [Factor(left, tuple(first)), Factor(right, tuple(second))]
    dtype = elementwise.supported(np.result_type(left.dtype, right.dtype))
    return Contraction(b, factors, output, dtype).result(range(len(output)))


def _into(b: Builder, result: Value, out: Value) -> Value:
    """`dot` takes only an `out` that is exactly like the array that it would make."""
    if out is None:
        return result
    if not isinstance(result, Array):
        raise Unsupported("`out` is not compiled for a product that is a scalar; use the returned value")
    if not isinstance(out, Array) or (out.dtype, out.ndim) != (result.dtype, result.ndim):
        raise Raises
    if not views.is_dense(b, out, range(out.ndim)):
        raise Unsupported("`out` of a product must be a whole C-contiguous array")
    for given, wanted in zip(out.shape, result.shape):
        views.same_extent(b, given, wanted, ValueError, "output array has an extent of {}, not {}")
    return elementwise.write_result(b, out, result)


def _scaled(b: Builder, left: Array, right: Array) -> Value:
    """A product with a scalar. Where NumPy hands it to BLAS, the result is in C order."""
    common = np.result_type(left.dtype, right.dtype)  # converted first, which orders a broadcast axis
    result = elementwise.ufunc(b, "multiply", *(elementwise.cast(b, each, common) for each in (left, right)))
    if isinstance(result, Array) and result.ndim == 2 and result.dtype.char in "fdFD":
        return regrouping.laid_out(b, result, range(2))
    return result


@rule("numpy.dot", ".dot")
def _dot(t: Tracer, a: Value, b: Value, out: Value = None) -> Value:
    left, right = operators.as_array(t, a), operators.as_array(t, b)
    if not left.ndim or not right.ndim:
        result = _scaled(t.b, left, right)
    elif left.ndim <= 2 and right.ndim <= 2:
        result = reductions.matmul(t.b, left, right)
    else:
        result = _over_axes(t.b, left, right, [(left.ndim - 1, max(0, right.ndim - 2))])
    return _into(t.b, result, out)


@rule("numpy.inner")
def _inner(t: Tracer, a: Value, b: Value, /) -> Value:
    left, right = operators.as_array(t, a), operators.as_array(t, b)
    if not left.ndim or not right.ndim:
        return _scaled(t.b, left, right)
    return reductions.as_result(t.b, _over_axes(t.b, left, right, [(left.ndim - 1, right.ndim - 1)]))


@rule("numpy.vdot")
def _vdot(t: Tracer, a: Value, b: Value, /) -> Value:
    left, right = operators.as_array(t, a), operators.as_array(t, b)
    if left.ndim != right.ndim or not all(map(t.b.facts.equal, left.shape, right.shape)):
        left, right = regrouping.flattened(t.b, left), regrouping.flattened(t.b, right)
    if left.dtype.kind == "c":
        left = elementwise.as_array(t.b, elementwise.ufunc(t.b, "conjugate", left))
    return reductions.as_result(t.b, _over_axes(t.b, left, right, [(n, n) for n in range(left.ndim)]))


@rule("numpy.outer")
def _outer(t: Tracer, a: Value, b: Value, out: Value = None) -> Value:
    left, right = (regrouping.flattened(t.b, operators.as_array(t, each)) for each in (a, b))
    return t.call(np.multiply, views.basic_index(t.b, left, [..., None]), right, out=out)


@rule("numpy.tensordot")
def _tensordot(t: Tracer, a: Value, b: Value, axes: Value = 2) -> Value:
    left, right = operators.as_array(t, a), operators.as_array(t, b)
    if is_number(axes):
        count = views.static_int(t.b, axes, "`axes`")
        if count > min(left.ndim, right.ndim):
            raise Raises
        axes = tuple(range(-count, 0)), tuple(range(count))
    mine, theirs = (
        views.normal_axes(t.b, side if is_number(side) else iteration.unpack(t, side), each.ndim)
        for side, each in zip(iteration.unpack(t, axes, 2), (left, right))
    )
    if len(mine) != len(theirs):
        raise Raises
    return _over_axes(t.b, left, right, list(zip(mine, theirs)))


@rule("numpy.linalg.multi_dot")
def _multi_dot(t: Tracer, arrays: Value, *, out: Value = None) -> Value:
    if items_of(arrays) is None:
        raise Unsupported("`multi_dot` is only compiled for a list or a tuple of arrays")
    chain = [operators.as_array(t, each) for each in iteration.unpack(t, arrays)]
    if len(chain) == 2:
        return _dot(t, chain[0], chain[1], out)
    if len(chain) < 2 or any(each.ndim != 2 for each in chain[1:-1]):
        raise Raises
    if chain[0].ndim not in (1, 2) or chain[-1].ndim not in (1, 2):
        raise Raises
    if len({each.dtype for each in chain}) > 1 or out is not None:
        raise Unsupported("`multi_dot` is only compiled for arrays of one dtype, and without `out`")
    factors = []
    for number, each in enumerate(chain):
        labels: tuple[Label, ...] = (number, number + 1)
        factors.append(Factor(each, labels if each.ndim == 2 else labels[:1] if number else labels[1:]))
        if number:
            views.same_extent(
                t.b, chain[number - 1].shape[-1], each.shape[0], ValueError, reductions.INNER_MISMATCH
            )
    output = [0] * (chain[0].ndim - 1) + [len(chain)] * (chain[-1].ndim - 1)
    return reductions.as_result(
        t.b, Contraction(t.b, factors, output, chain[0].dtype).result(range(len(output)))
    )


@rule("numpy.kron")
def _kron(t: Tracer, a: Value, b: Value) -> Value:
    left, right = operators.as_array(t, a), operators.as_array(t, b)
    rank = max(left.ndim, right.ndim)
    left = views.basic_index(t.b, left, [None] * (rank - left.ndim))
    if not right.ndim:
        return elementwise.ufunc(t.b, "multiply", left, right)
    right = views.basic_index(t.b, right, [None] * (rank - right.ndim))
    groups = list(zip(left.shape, right.shape))
    domain = [extent for group in groups for extent in group]
    spread = (
        Array(each.view.through(domain, (axis(2 * number + side) for number in range(rank))))
        for side, each in enumerate((left, right))
    )
    terms = elementwise.ufunc(t.b, "multiply", *spread)
    return t.call(np.reshape, terms, tuple(python_int(outer * inner) for outer, inner in groups))
