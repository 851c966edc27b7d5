"""Gives the temporaries of a straight stretch of code their places in one allocation, by their live ranges.

a = alloc(n)            arena = alloc(3 * n)
b = alloc(2 * n)        a = arena[2 * n:]
b = f(a)           ->   b = arena[0:]
c = alloc(n)            b = f(a)
c = g(b)                c = arena[2 * n:]

Likely sizes decide which buffer lies above which. Offsets come from the real sizes, so any size is safe.
"""

import collections
import functools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import IntegerAttr, UnitAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from fusile.analysis.aliasing import Aliases, escapes, users_of
from fusile.analysis.effects import effects
from fusile.analysis.sizes import estimate
from fusile.dialects import array, ukernel
from fusile.dialects.array import PLACED, STACK, BufferType, Scalar, ScalarType, dtype_of
from fusile.dialects.forms import Literal
from fusile.dialects.poly import ZERO, Poly, product
from fusile.lowlevel.machines import CACHE_LINE
from fusile.operations import BOOL, FLOAT64, INT64, DType
from fusile.passes.writing import Inserter

_STAGGER = 9  # cache lines after each large buffer, so that equal ones start in different sets of the cache
_LARGE_BYTES = 4096
_FEWEST, _MOST = 4, 1024  # buffers; planning compares each with every other
_SPARE_BYTES = 1 << 20  # that an arena may take beyond what separate buffers from the pool would
_MOST_BYTES = 512 << 20  # the pool might not keep more from one call to the next
_ABSURD_BYTES = 2**62
_STRAIGHT = (
    *(array.AllocOp, array.StridedOp, array.ApplyOp, array.LoadOp, array.StoreOp, array.CheckOp),
    *(array.LaunchOp, array.MatmulOp, array.MatmulReduceOp, ukernel.TilesOp),
)


class _Buffer(NamedTuple):
    op: array.AllocOp
    first: int  # positions in the block
    last: float  # infinite if it escapes
    likely_bytes: int

    def meets(self, other: "_Buffer") -> bool:
        """Whether the two live ranges overlap."""
        return self.first <= other.last and other.first <= self.last


def plan_arenas(block: Block, aliases: Aliases) -> None:
    if sum(isinstance(op, array.AllocOp) and STACK not in op.attributes for op in block.ops) < _FEWEST:
        return
    for buffers, end in list(_stretches(block, aliases)):
        members = [each for each in buffers if each.last < end]
        if _FEWEST <= len(members) <= _MOST:
            starts = _likely_starts(members)
            if _pays(starts, buffers):
                _place(sorted(members, key=starts.__getitem__), members[0].op)


def _stretches(block: Block, aliases: Aliases) -> Iterator[tuple[list[_Buffer], int]]:
    """Runs of buffers that could all be allocated with their first, each with the position where it ends.

    A run ends at a visible write, which must have happened if a later allocation fails. It also ends at a
    size that is computed after the first allocation, or that may rely on a check since then.
    """
    positions = {op: number for number, op in enumerate(block.ops)}
    buffers: list[_Buffer] = []
    late: set[SSAValue] = set()  # unknown where the first is allocated
    is_checked = False
    for op, number in positions.items():
        is_counted = isinstance(op, array.AllocOp) and STACK not in op.attributes
        if not isinstance(op, _STRAIGHT) or any(aliases.is_visible(w.buffer) for w in effects(op).writes):
            yield buffers, number
            buffers = []
        elif isinstance(op, array.AllocOp) and is_counted:
            if op.operands and (is_checked or not late.isdisjoint(op.operands)):
                yield buffers, number
                buffers = []
            if not buffers:
                late, is_checked = set(), False
            buffers.append(_buffer(op, positions))
        elif not (isinstance(op, array.ApplyOp) and late.isdisjoint(op.operands)):
            late.update(op.results)
            is_checked |= isinstance(op, array.CheckOp)


def _buffer(op: array.AllocOp, positions: dict[Operation, int]) -> _Buffer:
    (buffer,), block = op.results, op.parent
    assert block is not None
    users = filter(None, map(block.find_ancestor_op_in_block, [op, *users_of(buffer)]))
    last = math.inf if escapes(buffer) else max(positions[user] for user in users)
    size = estimate(product(op.form.shape)) * dtype_of(buffer).itemsize
    return _Buffer(op, positions[op], last, max(1, size))


def _likely_starts(members: list[_Buffer]) -> dict[_Buffer, int]:
    """The largest go first, each into the lowest gap among those that live at the same time."""
    starts: dict[_Buffer, int] = {}
    for member in sorted(members, key=lambda each: -each.likely_bytes):
        start = 0
        for other in sorted(filter(member.meets, starts), key=starts.__getitem__):
            if start + member.likely_bytes <= starts[other]:
                break
            start = max(start, starts[other] + other.likely_bytes)
        starts[member] = start
    return starts


def _pays(starts: dict[_Buffer, int], buffers: list[_Buffer]) -> bool:
    """Whether the arena takes little more memory than the pool, which reuses any free block of a size."""
    planned = max(start + each.likely_bytes for each, start in starts.items())
    others = _pooled_bytes(each for each in buffers if each not in starts)
    return planned <= _MOST_BYTES and planned + others <= _pooled_bytes(buffers) + _SPARE_BYTES


def _pooled_bytes(buffers: Iterable[_Buffer]) -> int:
    blocks = collections.defaultdict[int, list[float]](list)  # by size, until when each is in use
    for each in buffers:
        ends = blocks[each.likely_bytes]
        if ends and min(ends) < each.first:
            ends.remove(min(ends))
        ends.append(each.last)
    return sum(size * len(ends) for size, ends in blocks.items())


class _Sizes(Inserter):
    """Emits sizes and offsets in cache lines, before `following`. Each is a sum of non-negative atoms."""

    def __init__(self, following: Operation) -> None:
        super().__init__(following)
        self._known: dict[tuple[str, tuple[Scalar, ...]], SSAValue] = {}
        self._bytes = collections.Counter[array.Shape]()  # for each element of these run-time extents

    def _apply(self, operation: str, *operands: Scalar, dtype: DType = INT64) -> SSAValue:
        if (operation, operands) not in self._known:
            op = self.add(array.ApplyOp.of(operation, operands, results=[ScalarType.of(dtype)]))
            self._known[operation, operands] = op.results[0]
        return self._known[operation, operands]

    def _integer(self, operation: str, *operands: Scalar, likely: int) -> Poly:
        result = self._apply(operation, *operands)
        assert isinstance(result.owner, Operation)
        result.owner.attributes["hint0"] = IntegerAttr(min(likely, _ABSURD_BYTES), 64)
        return Poly.of(result)

    def _hoist(self, values: Iterable[SSAValue]) -> None:
        block = self.following.parent
        assert block is not None
        for op in (each.owner for each in values):
            if isinstance(op, array.ApplyOp) and op.parent is block and self.following.is_before_in_block(op):
                self._hoist(op.operands)
                block.insert_op_before(block.detach_op(op), self.following)

    def lines(self, op: array.AllocOp) -> Poly:
        self._hoist(op.operands)
        varying = tuple(extent for extent in op.form.shape if extent.constant is None)
        fixed = math.prod(each.constant for each in op.form.shape if each.constant is not None)
        size, count = fixed * dtype_of(op.results[0]).itemsize, product(varying)
        if not varying:
            return Poly.of(-(-size // CACHE_LINE))
        self._bytes[varying] += size
        if size % CACHE_LINE == 0:
            return self._integer("maximum", count, ZERO, likely=estimate(count)) * (size // CACHE_LINE)
        padded = count * size + CACHE_LINE - 1
        return self._integer(
            "floor_divide", padded, Poly.of(CACHE_LINE), likely=estimate(padded) // CACHE_LINE
        )

    def greatest(self, counts: Iterable[Poly]) -> Poly:
        def greater(best: Poly, other: Poly) -> Poly:
            if all(factor > 0 for factor in (best - other).terms.values()):
                return best
            if all(factor > 0 for factor in (other - best).terms.values()):
                return other
            return self._integer("maximum", best, other, likely=max(estimate(best), estimate(other)))

        return functools.reduce(greater, sorted(dict.fromkeys(counts), key=estimate, reverse=True), ZERO)

    def unless_overflowed(self, total: Poly) -> Poly:
        """`total`, or a size that cannot be allocated if the same sum in floats shows an overflow."""
        if not self._bytes:
            return total
        floats, terms = functools.partial(self._apply, dtype=FLOAT64), []
        for extents, size in self._bytes.items():
            factors = [floats("convert", each) for each in extents]
            count = functools.reduce(functools.partial(floats, "multiply"), factors)
            terms.append(floats("multiply", count, Literal(np.float64(size))))
        rough = functools.reduce(functools.partial(floats, "add"), terms)
        fits = self._apply("less", rough, Literal(np.float64(_ABSURD_BYTES)), dtype=BOOL)
        return self._integer(
            "where", fits, total, Poly.of(_ABSURD_BYTES // CACHE_LINE), likely=estimate(total)
        )


def _uppermost(buffers: Iterable[_Buffer]) -> list[_Buffer]:
    """Of buffers in rising order, those that have no later one live at the same time, and so above them."""
    found: list[_Buffer] = []
    for buffer in buffers:
        found = [*(each for each in found if not buffer.meets(each)), buffer]
    return found


def _place(members: list[_Buffer], first: array.AllocOp) -> None:
    """Replaces the allocations by places in an arena. `members` go from the lowest address to the highest."""
    sizes, starts, ends = _Sizes(first), dict[_Buffer, Poly](), dict[_Buffer, Poly]()
    for member in members:
        starts[member] = sizes.greatest(ends[each] for each in _uppermost(filter(member.meets, ends)))
        stagger = _STAGGER * (member.likely_bytes >= _LARGE_BYTES)
        ends[member] = starts[member] + sizes.lines(member.op) + stagger
    shape = (
        sizes.unless_overflowed(sizes.greatest(ends[each] for each in _uppermost(ends))),
        Poly.of(CACHE_LINE),
    )
    allocation = sizes.add(array.AllocOp.of(shape, (0, 1), results=[BufferType.of(np.dtype(np.uint8))]))
    (arena,) = allocation.results
    arena.name_hint = "arena"
    allocation.location = max(members, key=lambda each: each.likely_bytes).op.location  # for a MemoryError
    for member, start in starts.items():
        (buffer,) = member.op.results
        offset = start * (CACHE_LINE // dtype_of(buffer).itemsize)
        placed = array.StridedOp.of(arena, offset, *array.layout(buffer), False, results=[buffer.type])
        placed.attributes[PLACED], placed.location = UnitAttr(), member.op.location
        Rewriter.replace_op(member.op, placed)
