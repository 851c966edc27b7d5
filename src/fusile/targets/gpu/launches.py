"""Reads a `gpu.launch`: what it takes from the host, and what its code may be specialised on.

A *variant* is a tuple that the host works out for each launch: whether indices need 64 bits, then whether
each *fact* holds, then each resident count of trips, or 0 if it is too large. Only the variants that occur
are compiled. Sizes alone decide the order of a sum: alignment does not change a result.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from xdsl.dialects import arith, func, memref, scf, vector
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from fusile.analysis.structure import is_inside
from fusile.codegen.gpu.layouts import WIDEST_ACCESS
from fusile.dialects import gpu, kernel, scalar, upstream
from fusile.dialects.kernel import Size
from fusile.dialects.scalar import INDEX
from fusile.dialects.walking import walk
from fusile.runtime.devices.kernels import Variant

# Says that each value, or pointer in bytes, is a multiple of its number.
Fact: TypeAlias = frozenset[tuple[SSAValue, int]]
Transfer: TypeAlias = vector.TransferReadOp | vector.TransferWriteOp

MOST_PRIVATE_BYTES = 1024  # more than all of a thread's registers
_ALWAYS: Fact = frozenset()


class IndexOperation(NamedTuple):
    python: str
    fold: Callable[[int, int], int]
    instruction: str | None = None


INDEX_OPERATIONS: dict[type[Operation], IndexOperation] = {
    arith.AddiOp: IndexOperation("{} + {}", operator.add, "add"),
    arith.SubiOp: IndexOperation("{} - {}", operator.sub, "sub"),
    arith.MuliOp: IndexOperation("{} * {}", operator.mul, "mul"),
    arith.DivUIOp: IndexOperation("{} // {}", operator.floordiv, "udiv"),
    arith.RemUIOp: IndexOperation("{} % {}", operator.mod, "urem"),
    arith.AndIOp: IndexOperation("{} & {}", operator.and_, "and"),
    arith.CeilDivUIOp: IndexOperation("-(-{} // {})", lambda left, right: -(-left // right)),
    arith.MinSIOp: IndexOperation("min({}, {})", min),
    arith.MaxSIOp: IndexOperation("max({}, {})", max),
}


def is_host_index(value: SSAValue) -> bool:
    op = value.owner
    if value.type != INDEX or not isinstance(op, Operation):
        return value.type == INDEX and isinstance(op.parent_op(), func.FuncOp)
    computed = type(op) in INDEX_OPERATIONS and all(map(is_host_index, op.operands))
    return isinstance(op, arith.ConstantOp) or (
        computed and isinstance(op.parent_op(), func.FuncOp | gpu.LibraryOp)
    )


def vector_dimension(op: Transfer) -> int:
    (dimension,) = op.permutation_map.data.results
    assert isinstance(dimension, AffineDimExpr)
    return dimension.position


def lanes_per_access(op: Transfer) -> int:
    lanes = scalar.lanes_of(op.result.type if isinstance(op, vector.TransferReadOp) else op.vector.type)
    return min(lanes, WIDEST_ACCESS // scalar.dtype_of(op.source.type).itemsize)


def residents_of(size: Size) -> list[SSAValue] | None:
    """The resident counts that decide the size; None if anything else does."""
    if isinstance(size, int) or scalar.constant_value(size) is not None:
        return []
    if isinstance(op := size.owner, Operation) and gpu.RESIDENT in op.attributes:
        return [size]
    return residents_of(op.lhs) if isinstance(op, arith.MuliOp) and residents_of(op.rhs) == [] else None


class Launch:
    def __init__(self, op: gpu.LaunchOp, name: str) -> None:
        self.op, self.name, self.threads = op, name, int(scalar.constant_value(op.blockSizeX))
        self.pointers: list[SSAValue] = []  # arguments of the kernel, and its scratch
        self.numbers: list[SSAValue] = []
        self.repeated: list[Operation] = []  # outer operations that each thread works out again
        self._known: set[SSAValue] = set()
        inner = [each for each in walk(op) if each is not op]
        for operand in (operand for each in inner for operand in each.operands):
            self._take(operand)
        self.residents = [each for each in self.numbers if residents_of(each)]
        # A thread's own buffers that may not fit its registers, and are then in global memory.
        self.privates = [each.results[0] for each in inner if gpu.space_of(each) == gpu.PRIVATE]
        self.privates = [each for each in self.privates if not _is_surely_small(each)]
        needed = {each: _fact_for(each) for each in inner}
        self.facts = list(dict.fromkeys(filter(None, needed.values())))
        self._needed = {each: fact for each, fact in needed.items() if fact is not None}

    def _take(self, value: SSAValue) -> None:
        if value in self._known or is_inside(value, self.op):
            return
        self._known.add(value)
        op = value.owner
        if isinstance(value.type, MemRefType) and (
            isinstance(value, BlockArgument) or isinstance(op, memref.AllocaOp)
        ):
            self.pointers.append(value)
        if isinstance(value, BlockArgument) or (is_host_index(value) and not _is_foldable(value)):
            self.numbers += [] if isinstance(value.type, MemRefType) else [value]
        elif isinstance(op, Operation):
            for operand in op.operands:
                self._take(operand)
            self.repeated.append(op)

    def holds(self, op: Operation, variant: Variant) -> bool:
        """Whether this mask is all set or all clear, or this transfer is of whole, aligned vectors."""
        fact = self._needed.get(op)
        return fact is not None and (not fact or bool(variant[1 + self.facts.index(fact)]))

    def trips(self, variant: Variant) -> dict[SSAValue, int]:
        return {each: count for each, count in zip(self.residents, variant[1 + len(self.facts) :]) if count}


def launches_of(function: func.FuncOp) -> list[Launch]:
    ops = (op for op in walk(function) if isinstance(op, gpu.LaunchOp))
    return [Launch(op, f"{function.sym_name.data}_{number}") for number, op in enumerate(ops)]


def _is_foldable(value: SSAValue) -> bool:
    return residents_of(value) is not None and residents_of(value) != [value]


def _is_surely_small(buffer: SSAValue) -> bool:
    size = scalar.dtype_of(buffer.type).itemsize
    for extent in kernel.sizes_of(buffer):
        size *= extent if isinstance(extent, int) else MOST_PRIVATE_BYTES + 1
    return size <= MOST_PRIVATE_BYTES


# What makes a vector whole and aligned


def _all(facts: Iterable[Fact | None]) -> Fact | None:
    known = list(facts)
    return None if None in known else _ALWAYS.union(*filter(None, known))


def _multiple(size: Size, number: int) -> Fact | None:
    """What the host must check for the size to be a multiple of the number; None if it cannot."""
    constant: Any = size if isinstance(size, int) else scalar.constant_value(size)
    if isinstance(size, int) or constant is not None:
        return None if constant % number else _ALWAYS
    op = size.owner
    if isinstance(op, arith.MuliOp):
        return _product_multiple(op.operands, number)
    if is_host_index(size):
        return frozenset({(size, number)})
    if isinstance(op, arith.AddiOp | arith.SubiOp | arith.MinSIOp | arith.MaxSIOp | upstream.SelectOp):
        return _all(_multiple(each, number) for each in op.operands[-2:])
    if isinstance(size, BlockArgument) and isinstance(loop := size.block.parent_op(), scf.ForOp):
        return _all(_multiple(each, number) for each in (loop.lb, loop.step))
    return None


def _product_multiple(factors: Sequence[Size], number: int) -> Fact | None:
    facts = (_multiple(each, number) for each in factors)
    return min((fact for fact in facts if fact is not None), key=len, default=None)


def _aligned(buffer: SSAValue, indices: Sequence[Sequence[Size]], lanes: int) -> Fact | None:
    """`indices` has, for each dimension, the terms of a sum."""
    op = buffer.owner
    if isinstance(op, memref.SubviewOp):
        offsets, kept = kernel.window_of(op)[0], dict(zip(kernel.kept_dimensions(op), indices))
        return _aligned(op.source, [[each, *kept.get(n, ())] for n, each in enumerate(offsets)], lanes)
    strides: list[list[Size]]
    start: Fact
    if isinstance(op, memref.ReinterpretCastOp) and isinstance(op.source, BlockArgument):
        strides = [[each] for each in kernel.window_of(op)[2]]
        start = frozenset({(op.source, lanes * scalar.dtype_of(buffer.type).itemsize)})
    elif isinstance(op, memref.AllocaOp) and gpu.space_of(op) != gpu.PRIVATE:
        sizes = kernel.sizes_of(buffer)
        strides, start = [sizes[n + 1 :] for n in range(len(sizes))], _ALWAYS
    else:
        return None
    terms = ([*factors, term] for factors, terms in zip(strides, indices) for term in terms)
    return _all([start, *(_product_multiple(factors, lanes) for factors in terms)])


def _fact_for(op: Operation) -> Fact | None:
    if isinstance(op, vector.CreateMaskOp):
        return _multiple(op.operands[0], scalar.lanes_of(op.results[0].type))
    if not isinstance(op, vector.TransferReadOp | vector.TransferWriteOp):
        return None
    if kernel.known_strides(op.source)[vector_dimension(op)] != 1:
        return None
    whole = _fact_for(op.mask.owner) if op.mask and isinstance(op.mask.owner, Operation) else _ALWAYS
    return _all([whole, _aligned(op.source, [[index] for index in op.indices], lanes_per_access(op))])
