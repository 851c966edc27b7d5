"""Regroups chains of products, such as `a @ b @ v`, in the order that is cheapest at the likely sizes.

t = a @ b    ->    t = b @ v
y = t @ v          y = a @ t
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue

from fusile.analysis import costs
from fusile.analysis.aliasing import Aliases
from fusile.analysis.products import (
    are_same,
    moving_axes,
    only_reader,
    producer_of,
    restricted,
    stay_unchanged,
    terms_of,
    transposed,
)
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import CALLED
from fusile.dialects import array
from fusile.dialects.array import View, dtype_of
from fusile.dialects.poly import ONE, ZERO, Poly, axis
from fusile.operations import BOOL
from fusile.passes.writing import Writer
from fusile.runtime.signature import Status

_MOVING_COST = 2 * costs.MOVED_ELEMENT // costs.MULTIPLY_ADD  # in halves of a term, which guards count
_MOST_FACTORS = 24  # a longer chain is ordered piece by piece, since the search takes n**3 steps
_WORTHWHILE = 0.8  # of the written order's cost; the model is too rough to trust a smaller gain


class _Product(NamedTuple):
    """Each view is [batch..., rows, columns]. A vector is a matrix of one row or one column."""

    target: View
    left: View
    right: View
    reader: Operation  # of the two operands


class _Pair(NamedTuple):
    left: "Tree"
    right: "Tree"


Tree: TypeAlias = View | _Pair


def order_chains(block: Block, function: func.FuncOp, aliases: Aliases, labels: Iterator[int]) -> None:
    absorbed: set[Operation] = set()
    for op in reversed(list(block.ops)):
        if not isinstance(op, array.MatmulOp | array.ReduceOp) or op in absorbed:
            continue
        root = product_of(op)
        written = None if root is None else _expanded(root, op, aliases, absorbed, itertools.count(2))
        if root is None or written is None:
            continue
        best = _cheapest(_leaves(written))
        old, new = _cost(written), _cost(best)
        if not 0 <= estimate(new) < _WORTHWHILE * estimate(old):
            continue
        writer = Writer(op, dtype_of(root.target))
        if _holds_in_every_call(old - new, function, op):
            _multiply(writer, best, root.target)
        else:
            regrouped, as_written = writer.branch(), writer.branch()
            _multiply(regrouped, best, root.target)
            _multiply(as_written, written, root.target)
            writer.choose(next(labels), writer.test("less_equal", new, old), regrouped, as_written)
        writer.replace(op)


# Reading a chain


def product_of(op: Operation) -> _Product | None:
    if isinstance(op, array.MatmulOp):
        return _Product(*op.form, op) if dtype_of(op.form.left) == dtype_of(op.form.target) else None
    if (terms := terms_of(op)) is None or only_reader(
        terms.multiply, terms.multiply.form.target.buffer
    ) is not op:
        return None
    assert isinstance(op, array.ReduceOp)
    target, _, _, summed = op.form
    kept = [number for number, extent in enumerate(target.shape) if number not in summed and extent != 1]
    matrix, vector = sorted(terms[1:], key=lambda view: moving_axes(view).isdisjoint(kept))
    if len(summed) != 1 or len(kept) > 1 or moving_axes(vector) & set(kept) or dtype_of(target) == BOOL:
        return None

    def as_matrix(view: View, rows: Sequence[int], columns: Sequence[int]) -> View:
        places = dict.fromkeys(rows, axis(0)) | dict.fromkeys(columns, axis(1))
        shape = (view.shape[numbers[0]] if numbers else ONE for numbers in (rows, columns))
        return view.through(shape, (places.get(number, ZERO) for number in range(len(view.shape))))

    views = as_matrix(target, kept, []), as_matrix(matrix, kept, summed), as_matrix(vector, summed, [])
    return _Product(*views, terms.multiply)


def _expanded(
    product: _Product, root: Operation, aliases: Aliases, absorbed: set[Operation], factors: Iterator[int]
) -> _Pair | None:
    """The product as a tree of the arrays that `root` can still read. `factors` counts its leaves."""
    _, left, right, reader = product
    if not stay_unchanged([left, right], reader, root, aliases):
        return None

    def factor(view: View) -> Tree:
        op = producer_of(view.buffer)
        if op is None or left.buffer is right.buffer or only_reader(op, view.buffer) is not reader:
            return view
        inner = product_of(op)
        if inner is None or not (are_same(inner.target, view) or are_same(transposed(inner.target), view)):
            return view
        if next(factors) >= _MOST_FACTORS:
            return view
        if (tree := _expanded(inner, root, aliases, absorbed, factors)) is None:
            return view
        absorbed.add(op)
        return tree if are_same(inner.target, view) else _transposed_tree(tree)

    return _Pair(factor(left), factor(right))


def _transposed_tree(tree: Tree) -> Tree:
    return transposed(tree) if isinstance(tree, View) else _Pair(*map(_transposed_tree, reversed(tree)))


def _leaves(tree: Tree) -> list[View]:
    return [tree] if isinstance(tree, View) else _leaves(tree.left) + _leaves(tree.right)


# Choosing the order


def _own_cost(pair: _Pair) -> Poly:
    left, right = _leaves(pair.left), _leaves(pair.right)
    m, k, n = left[0].shape[-2], left[-1].shape[-1], right[-1].shape[-1]
    symmetric = len(left) == len(right) == 1 and are_same(transposed(left[0]), right[0])
    return m * k * n * (1 if symmetric else 2) + (m * k + k * n + m * n) * _MOVING_COST


def _cost(tree: Tree) -> Poly:
    return ZERO if isinstance(tree, View) else _cost(tree.left) + _cost(tree.right) + _own_cost(tree)


def _cheapest(matrices: Sequence[View]) -> Tree:
    @functools.cache
    def best(start: int, stop: int) -> tuple[int, Tree]:
        options: list[tuple[int, Tree]] = []
        for middle in reversed(range(start + 1, stop)):
            (left_cost, left), (right_cost, right) = best(start, middle), best(middle, stop)
            pair = _Pair(left, right)
            options.append((left_cost + right_cost + estimate(_own_cost(pair)), pair))
        return min(options, key=lambda option: option[0], default=(0, matrices[start]))

    return best(0, len(matrices))[1]


def _holds_in_every_call(gain: Poly, function: func.FuncOp, origin: Operation) -> bool:
    """Whether the gain is never negative, or can be made an entry assumption, which this then adds.

    A call for which it would be negative gets a variant of its own.
    """
    entry = function.body.block
    inputs: set[SSAValue] = set(entry.args)
    for op in entry.ops:
        if isinstance(op, array.ApplyOp) and inputs.issuperset(op.operands):
            inputs.add(op.results[0])
        elif not isinstance(op, array.StridedOp):
            break
    if not inputs.issuperset(gain.atoms()) or (CALLED in function.attributes and gain.constant is None):
        return False
    if gain.constant is None:
        guard = Writer(origin, BOOL)
        guard.add(array.CheckOp.of(guard.test("greater_equal", gain, ZERO), int(Status.MISS), ()))
        guard.insert_before(op)
    return True


# Writing it


def _multiply(writer: Writer, tree: Tree, target: View | None = None) -> View:
    if isinstance(tree, View):
        return tree
    left, right = _multiply(writer, tree.left), _multiply(writer, tree.right)
    *batch, rows, depth = left.shape
    shape = (*batch, rows, right.shape[-1])
    if 1 not in shape[-2:]:
        target = target or writer.allocate(shape)
        writer.add(array.MatmulOp.of(target, left, right))
        return target
    # A product with a vector is a multiplication and a sum, which fuse with their neighbours.
    domain = (*shape, depth)
    *outer, row, column, along = map(axis, range(len(domain)))
    used = [*(number for number, extent in enumerate(shape) if extent != 1), len(shape)]

    def spread(view: View, *positions: Poly) -> View:
        return restricted(view.through(domain, (*outer, *positions)), used)

    terms = writer.multiplied(spread(left, row, along), spread(right, along, column))
    target = target or writer.allocate_along(shape, used[:-1])
    writer.sum_into(spread(target, row, column), terms, [len(used) - 1])
    return target
