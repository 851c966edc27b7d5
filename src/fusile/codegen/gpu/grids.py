"""A `gpu.launch` under construction: its threads, what the host knows of its sizes, and its memory."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Collection, Sequence

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import IntegerAttr, StringAttr
from xdsl.ir import Block, Operation, Region, SSAValue

from fusile.analysis.structure import is_inside
from fusile.codegen.transforms.tiling import Declined
from fusile.dialects import gpu, kernel, scalar, upstream
from fusile.dialects.kernel import Size, Writer
from fusile.dialects.scalar import INDEX
from fusile.dialects.upstream import ForallOp
from fusile.lowlevel.gpus import Gpu
from fusile.operations import DType

_MOST_PRIVATE_BYTES = 1024
_SHARED_ALIGNMENT = 16
_VIEWS = (memref.ReinterpretCastOp, memref.SubviewOp, memref.ExpandShapeOp)
_MONOTONE: dict[type, Callable[[int, int], int]] = {
    arith.AddiOp: operator.add,
    arith.MuliOp: operator.mul,
    arith.MaxSIOp: max,
    arith.CeilDivUIOp: lambda left, right: -(-left // right),
}


def is_computation(op: Operation) -> bool:
    """Whether it touches memory, so that it matters which threads run it, and when."""
    reads = isinstance(op, memref.LoadOp | upstream.TransferReadOp | upstream.GatherOp)
    return reads or bool(op.regions) or not op.results


def hoist(ops: Sequence[Operation], place: Operation) -> list[Operation]:
    """Move what depends on no computation among `ops`, nor on `place`, before `place`. Gives the rest."""
    staying: dict[Operation, None] = {}
    for op in ops:
        pinned = any(each.owner in staying or is_inside(each, place) for each in op.operands)
        if pinned or is_computation(op) or (isinstance(op, memref.AllocaOp) and place.is_ancestor(op)):
            staying[op] = None
        else:
            op.detach()
            Writer.at(place).add(op)
    return list(staying)


def flatten(loop: ForallOp, joined: Collection[Operation]) -> None:
    """Merge into the loop each of `joined` that is all that its body computes."""
    body = loop.body.block
    while True:
        computations = list(filter(is_computation, hoist(list(body.ops), loop)))
        inner = computations[0] if len(computations) == 1 else None
        if not isinstance(inner, ForallOp) or inner not in joined or is_inside(inner.count, loop):
            return
        loop.operands[0] = Writer.at(loop).arithmetic(arith.MuliOp, loop.count, inner.count)
        writer, both = Writer(body, body.first_op), body.insert_arg(INDEX, 1)
        body.args[0].replace_all_uses_with(writer.arithmetic(arith.DivUIOp, both, inner.count))
        inner.body.block.args[0].replace_all_uses_with(writer.arithmetic(arith.RemUIOp, both, inner.count))
        body.erase_arg(body.args[0])
        move(list(inner.body.block.ops), Writer.at(inner))
        body.erase_op(inner)


def move(ops: Sequence[Operation], writer: Writer) -> None:
    for op in ops:
        op.detach()
        writer.add(op)


def _static(size: Size) -> Size:
    constant = None if isinstance(size, int) else scalar.constant_value(size)
    return size if constant is None else int(constant)


class Grid:
    def __init__(self, before: Operation, blocks: Size, threads: int, device: Gpu) -> None:
        self.blocks, self.threads, self.device = blocks, threads, device
        self.body = Block([gpu.TerminatorOp()], arg_types=[INDEX] * 12)
        outside = Writer.at(before)
        one = outside.index(1)
        sizes = [outside.index(blocks), one, one], [outside.index(threads), one, one]
        self.launch = outside.add(gpu.LaunchOp(Region(self.body), *sizes))
        self.host, self.end = Writer.at(self.launch), Writer(self.body, self.body.last_op)
        self.block_id = self.end.add(gpu.BlockIdOp(gpu.X)).result
        self.thread_id = self.end.add(gpu.ThreadIdOp(gpu.X)).result
        self._trips: dict[tuple[Size, int, int], Size] = {}
        self._stagings: dict[tuple[DType, int], SSAValue] = {}
        self._shared_bytes = 0

    @property
    def start(self) -> Writer:
        assert isinstance(self.thread_id.owner, Operation)
        return Writer.after(self.thread_id.owner)

    def bound(self, size: Size) -> Size:
        """The most that a size can be in any block: a constant, or else a value that the host knows."""
        if isinstance(size := _static(size), int):
            return size
        op = size.owner
        if isinstance(op, arith.MinSIOp) and isinstance(limit := _static(op.lhs), int):
            return limit
        if not is_inside(size, self.launch):
            return size
        if isinstance(op, arith.MinSIOp) or (
            isinstance(op, arith.CeilDivUIOp) and is_inside(op.rhs, self.launch)
        ):
            return self.bound(op.lhs)
        if type(op) not in _MONOTONE or not isinstance(op, Operation):
            raise Declined("the size of a tile has no bound that the host can work out")
        left, right = map(self.bound, op.operands)
        if isinstance(op, arith.CeilDivUIOp):
            right = _static(op.rhs)
        if isinstance(left, int) and isinstance(right, int):
            return _MONOTONE[type(op)](left, right)
        return self.host.arithmetic(type(op), left, right)

    def trips(self, extent: Size, span: int, resident: int) -> Size:
        """How many runs of `span` cover the extent. It is the same in every thread, as barriers need."""
        most = self.bound(extent)
        if isinstance(most, int):
            return -(-most // span)
        if (most, span, resident) not in self._trips:
            count = self._trips[most, span, resident] = self.host.arithmetic(arith.CeilDivUIOp, most, span)
            if resident and isinstance(count.owner, Operation):
                count.owner.attributes[gpu.RESIDENT] = IntegerAttr(resident, 64)
        return self._trips[most, span, resident]

    def allocate(self, space: str, dtype: DType, sizes: Sequence[Size]) -> SSAValue:
        buffer = self.start.scratch(dtype, sizes)
        assert isinstance(buffer.owner, Operation)
        buffer.owner.attributes[gpu.SPACE] = StringAttr(space)
        return buffer

    def _takes_shared(self, size: int) -> bool:
        total = self._shared_bytes + size + -size % _SHARED_ALIGNMENT
        if total <= self.device.shared_bytes:
            self._shared_bytes = total
        return total <= self.device.shared_bytes

    def staging(self, dtype: DType, lanes: int) -> SSAValue:
        """Shared memory for one vector from each thread."""
        if (dtype, lanes) not in self._stagings:
            if not self._takes_shared(self.threads * lanes * dtype.itemsize):
                raise Declined("the reductions need more shared memory than the device has")
            self._stagings[dtype, lanes] = self.allocate(gpu.WORKGROUP, dtype, [self.threads * lanes])
        return self._stagings[dtype, lanes]

    def house(self, op: memref.AllocaOp, *, per_thread: bool) -> None:
        """Put a tile's intermediate in fast memory if it surely fits, or else in a part of global scratch."""
        old, writer = op.results[0], Writer.at(op)
        dtype, sizes = scalar.dtype_of(old.type), kernel.sizes_of(old)
        bounds = list(map(self.bound, sizes))
        size = math.prod(each if isinstance(each, int) else math.inf for each in bounds) * dtype.itemsize
        if per_thread and size <= _MOST_PRIVATE_BYTES:
            new = self.allocate(gpu.PRIVATE, dtype, bounds)
        elif not per_thread and math.isfinite(size) and self._takes_shared(int(size)):
            new = self.allocate(gpu.WORKGROUP, dtype, bounds)
        else:
            owners = [(self.blocks, self.block_id), (self.threads, self.thread_id)][: 1 + per_thread]
            new = self.host.scratch(dtype, [*(count for count, _ in owners), *bounds])
            for _, number in owners:
                new = writer.slice(new, 0, number, 1, drop=True)
        for dimension, (actual, most) in enumerate(zip(sizes, bounds)):
            if actual != most:
                new = writer.slice(new, dimension, 0, actual)
        old.replace_all_uses_with(new)
        erase_unused(old)


def erase_unused(buffer: SSAValue) -> None:
    """Erases an unused view or allocation, and then what it is a view of, if that is now unused too."""
    while isinstance(op := buffer.owner, (*_VIEWS, memref.AllocaOp)) and op.parent and not buffer.uses:
        source = op.operands[0] if isinstance(op, _VIEWS) else buffer
        op.parent.erase_op(op)
        buffer = source
