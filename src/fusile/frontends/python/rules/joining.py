"""`concatenate`, and the stacking functions that are made of it."""

from collections.abc import Callable, Sequence

import numpy as np

from fusile.dialects import poly
from fusile.dialects.array import Shape
from fusile.dialects.poly import ZERO
from fusile.frontends.python import iteration, operators
from fusile.frontends.python.heap.values import family_of
from fusile.frontends.python.objects import Generator, Iteration, items_of
from fusile.frontends.python.registry import prelude_function, rule
from fusile.frontends.python.rules.arguments import dtype_argument
from fusile.frontends.python.rules.converting import require_castable
from fusile.frontends.python.rules.layouts import joined_order
from fusile.frontends.python.rules.primitives import flat, into
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared import elementwise, views
from fusile.frontends.shared.builder import Builder
from fusile.frontends.shared.values import Array, Raises, Unsupported, Value, narrowed

_MISMATCH = "all the input array dimensions except for the concatenation axis must match: {} and {}"


def _operands(t: Tracer, sequence: Value) -> tuple[Value, ...]:
    items = () if isinstance(sequence, Iteration | Generator) else iteration.unpack(t, sequence)
    if not items:
        raise Raises
    return items


def _is_long(sequence: Value, *defaults: bool) -> bool:
    """Whether it is on the heap, and the other arguments are such that a loop can join its items."""
    return family_of(sequence) in ("list", "tuple", "deque") and items_of(sequence) is None and all(defaults)


def _each(t: Tracer, function: Value, items: Sequence[Value], *more: Value) -> list[Array]:
    return [narrowed(t.call(function, item, *more), Array) for item in items]


def _join(t: Tracer, parts: Sequence[Array], axis: Value, out: Value, dtype: Value, casting: Value) -> Value:
    b, first = t.b, parts[0]
    if any(part.ndim != first.ndim for part in parts) or (out is not None and dtype is not None):
        raise Raises
    along = views.normal_axis(b, axis, first.ndim)
    for part in parts[1:]:
        for number, pair in enumerate(zip(first.shape, part.shape)):
            if number != along:
                views.same_extent(b, *pair, ValueError, _MISMATCH)
    dtype = dtype_argument(dtype, np.result_type(*(part.dtype for part in parts)))
    for part in parts:
        require_castable(part.dtype, dtype, casting)

    def with_extent(extent: poly.Poly) -> tuple[poly.Poly, ...]:
        return (*first.shape[:along], extent, *first.shape[along + 1 :])

    total = sum((part.shape[along] for part in parts), ZERO)
    result, start = Array.of(b.allocate(with_extent(total), dtype, joined_order(b, parts))), ZERO
    for part in parts:
        shape = with_extent(part.shape[along])
        positions = [poly.axis(n) + (start if n == along else 0) for n in range(first.ndim)]
        window = result.viewed(result.view.through(shape, positions))
        elementwise.assign(b, window, part.viewed(part.view._replace(shape=shape)))
        start += part.shape[along]
    return t.call(into, out, result)


@rule("numpy.concatenate")
def _concatenate(
    t: Tracer,
    arrays: Value,
    /,
    axis: Value = 0,
    out: Value = None,
    *,
    dtype: Value = None,
    casting: Value = "same_kind",
) -> Value:
    if _is_long(arrays, type(axis) is int and axis == 0, out is None, dtype is None, casting == "same_kind"):
        return t.call(prelude_function("concatenated"), arrays, np.asarray)
    items = _operands(t, arrays)
    if axis is not None:
        return _join(t, [operators.as_array(t, item) for item in items], axis, out, dtype, casting)
    if any(map(elementwise.is_python, items)):
        raise Unsupported("a Python number is concatenated; put it in a list")
    return _join(t, _each(t, flat, items), 0, out, dtype, casting)


@rule("numpy.stack")
def _stack(
    t: Tracer,
    arrays: Value,
    axis: Value = 0,
    out: Value = None,
    *,
    dtype: Value = None,
    casting: Value = "same_kind",
) -> Value:
    if _is_long(arrays, type(axis) is int and axis == 0, out is None, dtype is None, casting == "same_kind"):
        return t.call(prelude_function("stacked"), arrays)
    items = [operators.as_array(t, item) for item in _operands(t, arrays)]
    along = views.normal_axis(t.b, axis, items[0].ndim + 1)
    return _join(t, _each(t, np.expand_dims, items, along), along, out, dtype, casting)


def _stacking(widen: Value, axis: int) -> Callable[..., Value]:
    def build(t: Tracer, tup: Value, *, dtype: Value = None, casting: Value = "same_kind") -> Value:
        if _is_long(tup, dtype is None, casting == "same_kind") and (
            not axis or t.call(np.ndim, t.item(tup, 0)) in (0, 1)
        ):
            return t.call(prelude_function("concatenated"), tup, widen)
        parts = _each(t, widen, _operands(t, tup))
        return _join(t, parts, min(axis, parts[0].ndim - 1), None, dtype, casting)

    return build


rule("numpy.vstack")(_stacking(np.atleast_2d, 0))
rule("numpy.hstack")(_stacking(np.atleast_1d, 1))


@rule("numpy.column_stack")
def _column_stack(t: Tracer, tup: Value) -> Value:
    parts = _each(t, np.atleast_1d, _operands(t, tup))
    columns = [views.basic_index(t.b, part, [..., None]) if part.ndim == 1 else part for part in parts]
    return _join(t, columns, 1, None, None, "same_kind")


@rule("numpy.dstack")
def _dstack(t: Tracer, tup: Value) -> Value:
    return _join(t, _each(t, np.atleast_3d, _operands(t, tup)), 2, None, None, "same_kind")


_Placed = list[tuple[Array, Shape]]  # blocks, each with where it starts


def _depth(nested: Value) -> int:
    if isinstance(nested, tuple) or (family_of(nested) == "list" and not items_of(nested)):
        raise Unsupported("`np.block` is only compiled for short lists of arrays")
    depths = {_depth(each) for each in items_of(nested) or ()}
    if len(depths) > 1:
        raise Raises
    return depths.pop() + 1 if depths else 0


def _blocks(t: Tracer, nested: Value) -> list[Array]:
    items = items_of(nested)
    return (
        [operators.as_array(t, nested)] if items is None else [n for each in items for n in _blocks(t, each)]
    )


def _laid_out(t: Tracer, nested: Value, along: int, rank: int) -> tuple[Shape, _Placed]:
    if (items := items_of(nested)) is None:
        block = operators.as_array(t, nested)
        block = views.basic_index(t.b, block, [None] * (rank - block.ndim))
        return block.shape, [(block, (ZERO,) * rank)]
    parts, start, placed = [_laid_out(t, each, along + 1, rank) for each in items], ZERO, _Placed()
    first = parts[0][0]
    for shape, blocks in parts:
        for number in (n for n in range(rank) if n != along):
            views.same_extent(t.b, first[number], shape[number], ValueError, _MISMATCH)
        placed += [(block, (*at[:along], at[along] + start, *at[along + 1 :])) for block, at in blocks]
        start += shape[along]
    return (*first[:along], start, *first[along + 1 :]), placed


def _order_of_blocks(b: Builder, blocks: Sequence[Array]) -> tuple[int, ...]:
    """The result's memory order. Refused unless NumPy's algorithms for small and large results agree."""
    order, rank = joined_order(b, blocks), blocks[0].ndim
    is_dense = all(views.is_dense(b, each, order) for each in blocks)
    if order == tuple(range(rank)) and (rank < 3 or is_dense):
        return order
    is_long = all(b.facts.nonnegative(extent - 2) for each in blocks for extent in each.shape)
    if order[::-1] == tuple(range(rank)) and is_dense and is_long:
        return order
    raise Unsupported("`np.block` is not compiled for this mix of memory orders")


@rule("numpy.block")
def _block(t: Tracer, arrays: Value) -> Value:
    depth, given = _depth(arrays), _blocks(t, arrays)
    rank, dtypes = max(depth, *(each.ndim for each in given)), [each.dtype for each in given]
    if not depth or len({each.kind for each in dtypes} - {"b"}) > 2:  # three kinds promote by how they nest
        raise Unsupported("`np.block` is only compiled for lists that hold two kinds of number at most")
    shape, placed = _laid_out(t, arrays, rank - depth, rank)
    order = _order_of_blocks(t.b, [block for block, _ in placed])
    result = Array.of(t.b.allocate(shape, np.result_type(*dtypes), order))
    for block, starts in placed:
        window = result.view.through(block.shape, [poly.axis(n) + start for n, start in enumerate(starts)])
        elementwise.assign(t.b, result.viewed(window), block)
    return result
