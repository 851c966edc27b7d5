"""Writes the operations that one thread runs."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from xdsl.dialects import arith, memref, scf, vector
from xdsl.dialects.builtin import ArrayAttr, BoolAttr, IntegerAttr, StringAttr, VectorType, i1
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from fusile.dialects import gpu, kernel, scalar, upstream
from fusile.dialects.kernel import COMBINERS, Size, Writer
from fusile.dialects.scalar import INDEX, Meaning
from fusile.operations import BOOL, INT64


class ThreadWriter(Writer):
    @staticmethod
    def ahead_of(op: Operation) -> ThreadWriter:
        assert op.parent is not None
        return ThreadWriter(op.parent, op)

    def compare(self, relation: str, left: Size, right: Size) -> SSAValue:
        return self.apply(Meaning(relation, (INT64, INT64), BOOL), [self.index(left), self.index(right)])

    def all(self, conditions: Sequence[SSAValue]) -> SSAValue | None:
        """None stands for true."""
        if not conditions:
            return None
        return functools.reduce(lambda *pair: self.value(arith.AndIOp, pair, i1), conditions)

    def spread(self, value: SSAValue, lanes: int) -> SSAValue:
        if lanes == 1 or isinstance(value.type, VectorType):
            return value
        return self.value(vector.BroadcastOp, [value], VectorType(value.type, [lanes]))

    def when(self, condition: SSAValue | None) -> ThreadWriter:
        if condition is None:
            return self
        self.add(scf.IfOp(condition, [], [end := scf.YieldOp()]))
        return self.ahead_of(end)

    def loop(
        self,
        stop: Size,
        initial: Sequence[SSAValue] = (),
        folds: Sequence[Meaning] = (),
        interleave: int = 0,
        *,
        start: Size = 0,
        step: Size = 1,
    ) -> tuple[scf.ForOp, ThreadWriter]:
        """The writer adds to the body, before a yield whose operands the caller sets."""
        kinds, attributes = [each.type for each in initial], dict[str, Attribute]()
        if folds:
            attributes[COMBINERS] = ArrayAttr(StringAttr(f"{each.name} {each.result}") for each in folds)
        if interleave:
            attributes[gpu.INTERLEAVE] = IntegerAttr(interleave, 64)
        loop = scf.ForOp.create(
            operands=[*map(self.index, (start, stop, step)), *initial],
            result_types=kinds,
            attributes=attributes,
            regions=[Region(Block([end := scf.YieldOp()], arg_types=[INDEX, *kinds]))],
        )
        return self.add(loop), self.ahead_of(end)

    def read(
        self,
        buffer: SSAValue,
        indices: Sequence[SSAValue],
        along: int | None = None,
        lanes: int = 1,
        mask: SSAValue | None = None,
    ) -> SSAValue:
        """One element, or a vector `along` a dimension."""
        dtype, masks = scalar.dtype_of(buffer.type), [mask] if mask else []
        if along is None:
            return self.value(memref.LoadOp, [buffer, *indices], scalar.type_of(dtype))
        operands = [buffer, *indices, self.constant(dtype.type(0)), *masks]
        properties = _transfer(indices, along, mask) | kernel.segments(1, len(indices), 1, len(masks))
        return self.value(upstream.TransferReadOp, operands, scalar.type_of(dtype, lanes), **properties)

    def write(
        self,
        value: SSAValue,
        buffer: SSAValue,
        indices: Sequence[SSAValue],
        along: int | None = None,
        mask: SSAValue | None = None,
    ) -> None:
        operands, masks = [value, buffer, *indices], [mask] if mask else []
        if along is None:
            self.add(memref.StoreOp.create(operands=operands))
        else:
            properties = _transfer(indices, along, mask) | kernel.segments(1, 1, len(indices), len(masks))
            self.add(upstream.TransferWriteOp.create(operands=operands + masks, properties=properties))


def _transfer(indices: Sequence[SSAValue], along: int, mask: SSAValue | None) -> dict[str, Attribute]:
    return {
        "in_bounds": ArrayAttr([BoolAttr.from_bool(mask is None)]),
        "permutation_map": kernel.axes_map(len(indices), (along,)),
    }
