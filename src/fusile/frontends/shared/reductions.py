"""Reductions, and the products that are made of them."""

from collections.abc import Iterable, Sequence

import numpy as np
from xdsl.dialects.builtin import UnitAttr

from fusile.dialects import array
from fusile.dialects.array import Shape, View
from fusile.dialects.poly import ONE, ZERO, Poly, axis, product
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.values import Array, Number, Raises
from fusile.operations import BOOL, FLOAT16, FLOAT32, INT64, REDUCTIONS, DType

INNER_MISMATCH = "shapes not aligned: the summed extents are {} and {}"
_LARGEST_INLINE_PRODUCT = 128  # multiplications; beyond this a microkernel call pays for itself


def as_result(b: Builder, result: Array) -> Array | Number:
    """NumPy gives a scalar in place of a 0-d result."""
    return result if result.ndim else views.load(b, result)


def require_elements(b: Builder, source: Array, axes: Iterable[int], message: str) -> None:
    for number in axes:
        if not b.facts.nonnegative(source.shape[number] - 1):
            b.require(b.at_least(source.shape[number], 1), ValueError, message)


def reduce(b: Builder, operation: str, source: Array, axes: Iterable[int], keepdims: bool = False) -> Array:
    """Reduce in the source's own type. Over no elements the result is the operation's identity."""
    axes = tuple(sorted(axes))
    if source.dtype == FLOAT16 and operation in ("add", "multiply"):
        return elementwise.copy(
            b, reduce(b, operation, elementwise.copy(b, source, FLOAT32), axes, keepdims), FLOAT16
        )
    # Vectors of single bits fold slowly, so use integers as wide as what was compared.
    if source.dtype == BOOL:
        ors = ("add", "reduce_maximum", "fmax", "logical_or", "bitwise_or")
        operation = (
            "bitwise_or" if operation in ors else operation if operation == "bitwise_xor" else "bitwise_and"
        )
        wide = np.dtype(f"u{_compared_width(b, source.view)}")
        flags = elementwise.copy(b, source, wide, views.result_order(b, [source.view], source.ndim))
        return elementwise.copy(b, reduce(b, operation, flags, axes, keepdims), BOOL)
    assert operation in REDUCTIONS
    kept = [number for number in range(source.ndim) if keepdims or number not in axes]
    order = [kept.index(n) for n in views.result_order(b, [source.view], source.ndim) if n in kept]
    result = Array.of(
        b.allocate(tuple(ONE if n in axes else source.shape[n] for n in kept), source.dtype, order)
    )
    target = result.view.through(source.shape, [ZERO if n in axes else axis(n) for n in kept])
    b.add(array.ReduceOp.of(target, operation, source.view, axes))
    return result


def _compared_width(b: Builder, view: View, depth: int = 3) -> int:
    """The item size of the data that a boolean temporary comes from."""
    dtype = array.dtype_of(view)
    if dtype != BOOL or view.buffer not in b.recipes or not depth:
        return min(dtype.itemsize, 8)
    operands = b.recipes[view.buffer][1].operands
    return max(
        (_compared_width(b, each, depth - 1) for each in operands if isinstance(each, View)), default=1
    )


def positions(b: Builder, shape: Shape, formula: Poly, order: Sequence[int] | None = None) -> Array:
    """An int64 array whose elements are a formula of their own indices."""
    return elementwise.statement(b, "convert", [formula], shape, INT64, order)


def arg_extreme(b: Builder, operation: str, source: Array, axes: Sequence[int], keepdims: bool) -> Array:
    """argmax or argmin: the least position that holds the extreme. Both steps are plain reductions."""
    name = "argmax" if operation == "reduce_maximum" else "argmin"
    require_elements(b, source, axes, f"attempt to get {name} of an empty sequence")
    found = elementwise.ufunc(b, "equal", source, reduce(b, operation, source, axes, keepdims=True))
    if source.dtype.kind in "fc":
        found = elementwise.ufunc(b, "logical_or", found, elementwise.ufunc(b, "isnan", source))
    extents = tuple(source.shape[number] for number in axes)
    weights = array.dense_strides(extents, range(len(axes)))
    order = views.result_order(b, [source.view], source.ndim)
    flat = positions(
        b, source.shape, sum((axis(n) * weight for n, weight in zip(axes, weights)), ZERO), order
    )
    # Positions that fit the data's own width keep the vectors full.
    narrow = source.dtype.itemsize <= 4 and b.facts.nonnegative(2**31 - 1 - product(extents))
    dtype = np.dtype(np.int32) if narrow else INT64
    candidates = elementwise.where(b, found, elementwise.cast(b, flat, dtype), int(np.iinfo(dtype).max))
    least = reduce(b, "reduce_minimum", elementwise.as_array(b, candidates), axes, keepdims)
    return elementwise.copy(b, least, INT64, range(least.ndim))


def contract(
    b: Builder,
    operands: Sequence[View],
    summed: Sequence[int],
    dtype: DType,
    order: Sequence[int] | None = None,
) -> Array:
    """The sum, over some axes, of the product of views that have one shape."""
    shape = operands[0].shape
    wide = FLOAT32 if dtype == FLOAT16 else dtype
    factors = [elementwise.cast(b, Array(view), wide) for view in operands]
    terms = factors[0]
    for factor in factors[1:]:
        terms = elementwise.mapped(b, "multiply", [terms, factor], [wide, wide], wide)
    kept = [number for number in range(len(shape)) if number not in summed]
    result = Array.of(b.allocate(tuple(shape[number] for number in kept), wide, order))
    target = result.view.through(shape, map(axis, kept))
    operation = "logical_or" if dtype == BOOL else "add"
    op = b.add(array.ReduceOp.of(target, operation, elementwise.as_array(b, terms).view, tuple(summed)))
    op.attributes[array.PRODUCT] = UnitAttr()
    return result if wide == dtype else elementwise.copy(b, result, dtype)


def matmul(b: Builder, left: Array, right: Array) -> Array | Number:
    if not left.ndim or not right.ndim:
        raise Raises
    dtype = elementwise.supported(np.result_type(left.dtype, right.dtype))
    depth = left.shape[-1]
    views.same_extent(b, depth, right.shape[-min(2, right.ndim)], ValueError, INNER_MISMATCH)
    rows, columns = left.shape[-2:-1], right.shape[-1:] if right.ndim > 1 else ()
    batch = views.broadcast_shape(b, [left.shape[:-2], right.shape[:-2]])
    right = right.viewed(right.view._replace(shape=(*right.shape[:-2], depth, *columns)))
    a = views.broadcast_to(b, left, (*batch, *rows, depth))
    c = views.broadcast_to(b, right, (*batch, depth, *columns))
    shape = (*batch, *rows, *columns)
    order = [*views.result_order(b, [a, c], len(batch)), *range(len(batch), len(shape))]
    if _wants_microkernels(b, rows, columns, depth, dtype):
        wide = FLOAT32 if dtype == FLOAT16 else dtype
        operands = [
            views.broadcast_to(b, each if each.dtype == wide else elementwise.copy(b, each, wide), view.shape)
            for each, view in ((left, a), (right, c))
        ]
        result = Array.of(b.allocate(shape, wide, order))
        b.add(array.MatmulOp.of(result.view, *operands))
        return result if wide == dtype else elementwise.copy(b, result, dtype, order)
    outer = [axis(number) for number in range(len(shape))]
    along, split = axis(len(shape)), len(batch) + len(rows)
    domain = (*shape, depth)
    spread = [
        a.through(domain, [*outer[:split], along]),
        c.through(domain, [*outer[: len(batch)], along, *outer[split:]]),
    ]
    return as_result(b, contract(b, spread, [len(shape)], dtype, order))


def _wants_microkernels(b: Builder, rows: Shape, columns: Shape, depth: Poly, dtype: DType) -> bool:
    if not rows or not columns or dtype == BOOL:
        return False
    extents = [b.facts.simplify(extent) for extent in (*rows, *columns, depth)]
    if extents[0] == 1 or extents[1] == 1:
        return False
    work = product(extents)
    return work.constant is None or work.constant > _LARGEST_INLINE_PRODUCT
