"""Helpers with which passes add operations to a host program."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Self

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Block, Operation, SSAValue

from fusile.dialects import array
from fusile.dialects.array import BufferType, Scalar, ScalarType, Shape, View
from fusile.dialects.poly import Poly, axis
from fusile.dialects.walking import walk
from fusile.operations import BOOL, INT64, DType


def integer_op(name: str, *operands: Scalar, likely: int | None = None) -> array.ApplyOp:
    """An operation that gives an int64. `likely` becomes its hint."""
    op = array.ApplyOp.of(name, operands, results=[ScalarType.of(INT64)])
    if likely is not None:
        op.attributes["hint0"] = IntegerAttr(likely, 64)
    return op


class Writer:
    """Collects operations at the source line of `origin`, to insert later. New arrays default to `dtype`."""

    def __init__(self, origin: Operation, dtype: DType) -> None:
        self.origin, self.dtype = origin, dtype
        self.ops: list[Operation] = []

    def branch(self) -> Self:
        return type(self)(self.origin, self.dtype)

    def add(self, op: Operation) -> Operation:
        op.location = self.origin.location
        self.ops.append(op)
        return op

    def allocate(self, shape: Shape, dtype: DType | None = None) -> View:
        op = array.AllocOp.of(shape, tuple(range(len(shape))), results=[BufferType.of(dtype or self.dtype)])
        return View.whole(self.add(op).results[0])

    def allocate_along(self, shape: Shape, axes: Iterable[int]) -> View:
        """A new array that moves along these axes of `shape`, and is repeated along the others."""
        axes = sorted(axes)
        return self.allocate(tuple(shape[number] for number in axes)).through(shape, map(axis, axes))

    def test(self, name: str, *operands: Scalar) -> SSAValue:
        return self.add(array.ApplyOp.of(name, operands, results=[ScalarType.of(BOOL)])).results[0]

    def integer(self, name: str, *operands: Scalar, likely: int | None = None) -> Poly:
        return Poly.of(self.add(integer_op(name, *operands, likely=likely)).results[0])

    def load(self, source: View, *position: Poly) -> SSAValue:
        kind = ScalarType.of(array.dtype_of(source))
        return self.add(array.LoadOp.of(source.through((), position), results=[kind])).results[0]

    def store(self, target: View, value: Scalar, *position: Poly) -> None:
        self.add(array.StoreOp.of(target.through((), position), value))

    def mapped(self, name: str, *operands: array.Operand, shape: Shape, dtype: DType | None = None) -> View:
        target = self.allocate(shape, dtype)
        self.add(array.MapOp.of(target, name, operands))
        return target

    def multiplied(self, left: View, right: View) -> View:
        return self.mapped("multiply", left, right, shape=left.shape)

    def sum_into(self, target: View, source: View, axes: Collection[int]) -> None:
        self.add(array.ReduceOp.of(target, "add", source, tuple(sorted(axes))))

    def summed(self, source: View, axes: Collection[int]) -> View:
        target = self.allocate_along(source.shape, set(range(len(source.shape))) - set(axes))
        self.sum_into(target, source, axes)
        return target

    def choose(self, label: int, condition: SSAValue, then: Self, otherwise: Self) -> None:
        taken = array.IfOp.of(condition, body=Block([*then.ops, array.JumpOp.of(label, ())]))
        taken.location = self.origin.location
        self.add(array.ScopeOp.of(label, body=Block([taken, *otherwise.ops, array.JumpOp.of(label, ())])))

    def loop(self, label: int, trips: Poly, build: Callable[[Self, Poly], None]) -> Operation:
        body, inner = Block(arg_types=[ScalarType.of(INT64)]), self.branch()
        build(inner, Poly.of(body.args[0]))
        body.add_ops([*inner.ops, array.JumpOp.of(label, ())])
        return self.add(array.LoopOp.of(label, trips, (), body=body))

    def insert_before(self, op: Operation) -> None:
        assert op.parent is not None
        op.parent.insert_ops_before(self.ops, op)

    def replace(self, op: array.MatmulOp | array.ReduceOp) -> None:
        """Take the place of `op`. A target that was allocated just before it stays just before its writer."""
        block, buffer, previous = op.parent, op.form.target.buffer, op.prev_op
        assert block is not None
        self.insert_before(op)
        block.erase_op(op)
        if previous is not None and previous is buffer.owner:
            first = next(new for new in self.ops if any(buffer in each.operands for each in walk(new)))
            block.insert_op_before(block.detach_op(previous), first)


class Inserter:
    """Inserts operations at once, before `following` and at its source line."""

    def __init__(self, following: Operation) -> None:
        self.following = following

    def add(self, op: Operation) -> Operation:
        op.location = self.following.location
        assert self.following.parent is not None
        self.following.parent.insert_op_before(op, self.following)
        return op

    def allocate(self, shape: Shape, dtype: DType, order: Sequence[int] | None = None) -> View:
        order = range(len(shape)) if order is None else order
        return View.whole(
            self.add(array.AllocOp.of(shape, tuple(order), results=[BufferType.of(dtype)])).results[0]
        )

    def copy(self, source: View, dtype: DType, order: Sequence[int] | None = None) -> View:
        target = self.allocate(source.shape, dtype, order)
        self.add(array.MapOp.of(target, "convert", (source,)))
        return target
