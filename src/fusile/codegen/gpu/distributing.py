"""Lowers a `linalg` operation to the loops of one thread, which works on it with the rest of its block.

y = f(x)    ->    for trip in range(ceil(n / threads)):
                      i = trip * threads + thread_id
                      value = f(x[min(i, n - 1)])
                      if i < n: y[i] = value

Every thread makes the same number of trips, so all of them reach each shuffle and barrier. One that is past
the end of an axis reads a valid element instead, and neither stores nor accumulates.
"""

from collections.abc import Iterable, Mapping, Sequence

from xdsl.dialects import arith, memref, scf, vector
from xdsl.dialects.builtin import MemRefType, VectorType
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Operation, SSAValue

from fusile.codegen.gpu.collectives import all_reduce
from fusile.codegen.gpu.grids import Grid, erase_unused
from fusile.codegen.gpu.layouts import Layout, Share
from fusile.codegen.gpu.products import contraction_of
from fusile.codegen.gpu.threads import ThreadWriter
from fusile.codegen.transforms.vectorizing import reduction_kind
from fusile.dialects import scalar, upstream
from fusile.dialects.kernel import Structured
from fusile.dialects.scalar import INDEX, Meaning
from fusile.operations import BOOL, identity


class Distribution:
    """`private` gives the registers that stand for an operand: a thread's own elements of it."""

    def __init__(
        self,
        nest: Structured,
        shares: Sequence[Share],
        layout: Layout,
        grid: Grid,
        private: Mapping[SSAValue, SSAValue],
    ) -> None:
        self.nest, self.shares, self.layout, self.grid, self.private = nest, shares, layout, grid, private
        self.axis = next((axis for axis, share in enumerate(shares) if share.width > 1), None)
        self.lanes = 1 if self.axis is None else shares[self.axis].width
        self.fills = {place: nest.initialiser(place) for place in nest.accumulators}
        self.reduced = [axis for axis in range(nest.rank) if nest.reduced[axis]]
        # As in a product: the sums stay in registers, so the reduced axes can go outermost.
        self.in_place = all(shares[axis].span == 1 for axis in self.reduced) and all(
            fill is None and nest.op.operands[place] in private for place, fill in self.fills.items()
        )
        self.carried = {} if self.in_place else {place: nest.combiner(place) for place in self.fills}
        self.trip: dict[int, SSAValue] = {}
        self.position: dict[int, SSAValue] = {}
        self.clamped: dict[int, SSAValue] = {}
        self.inside: dict[int, SSAValue] = {}  # absent where it always holds
        self.values: dict[SSAValue, SSAValue] = {}
        self._masks: dict[tuple[object, ...], SSAValue] = {}

    def run(self) -> None:
        nest, parallel = self.nest, [axis for axis in range(self.nest.rank) if axis not in self.reduced]
        writer = ThreadWriter.ahead_of(nest.op)
        for axis in [*self.reduced, *parallel] if self.in_place else parallel:
            _, writer = self._loop(writer, axis, [])
        if self.carried:
            neutrals = [self._neutral(writer, meaning) for meaning, _ in self.carried.values()]
            for place, total in zip(self.carried, self._fold(writer, self.reduced, neutrals)):
                self._finish(writer, place, total)
        else:
            self._point(writer, [])
        for op in (nest.op, *filter(None, self.fills.values())):
            buffers = list(op.operands)
            assert op.parent is not None
            op.parent.erase_op(op)
            for buffer in buffers:
                erase_unused(buffer)

    # Loops

    def _loop(
        self, writer: ThreadWriter, axis: int, initial: Sequence[SSAValue]
    ) -> tuple[scf.ForOp, ThreadWriter]:
        nest, extent, share = self.nest, self.nest.extent(axis), self.shares[axis]
        if self.in_place and axis in self.reduced:
            loop, inner = writer.loop(extent)
            self.trip[axis] = self.position[axis] = self.clamped[axis] = loop.body.block.args[0]
            return loop, inner
        trips = self.grid.trips(extent, share.span, self.layout.resident)
        # A trip beyond the end would index past the registers.
        held = any(axis in axes for each, axes in zip(nest.op.operands, nest.maps) if each in self.private)
        unroll = 1 if held or axis != (self.reduced or [nest.rank - 1])[-1] else self.layout.unroll
        meanings = [meaning for meaning, _ in self.carried.values()] if initial else []
        loop, inner = writer.loop(trips, initial, meanings, unroll)
        self.trip[axis] = loop.body.block.args[0]
        position = inner.arithmetic(arith.MuliOp, self.trip[axis], share.span)
        if share.threads > 1:
            own = inner.arithmetic(arith.AndIOp, self.grid.thread_id, share.bits)
            own = inner.arithmetic(arith.DivUIOp, own, share.stride)
            position = inner.arithmetic(
                arith.AddiOp, position, inner.arithmetic(arith.MuliOp, own, share.width)
            )
        self.position[axis] = self.clamped[axis] = position
        if not isinstance(extent, int) or extent % share.span:
            self.inside[axis] = inner.compare("less", position, extent)
            last = inner.arithmetic(arith.SubiOp, extent, 1)
            self.clamped[axis] = inner.arithmetic(arith.MinSIOp, position, last)
        return loop, inner

    def _fold(self, writer: ThreadWriter, axes: Sequence[int], totals: Sequence[SSAValue]) -> list[SSAValue]:
        if not axes:
            return self._point(writer, totals)
        loop, inner = self._loop(writer, axes[0], totals)
        assert inner.before is not None
        inner.before.operands = self._fold(inner, axes[1:], loop.body.block.args[1:])
        return list(loop.results)

    # Masks

    def _is_active(self, writer: ThreadWriter, axes: Iterable[int], idle_bits: int = 0) -> SSAValue | None:
        """`idle_bits` tell apart the threads that hold the same value; the first of those is active."""
        conditions = [self.inside[axis] for axis in axes if axis in self.inside]
        if idle_bits:
            others = writer.arithmetic(arith.AndIOp, self.grid.thread_id, idle_bits)
            conditions.append(writer.compare("equal", others, 0))
        return writer.all(conditions)

    def _mask(self, writer: ThreadWriter, axes: Iterable[int], idle_bits: int = 0) -> SSAValue:
        assert self.axis is not None
        others = tuple(axis for axis in axes if axis != self.axis)
        if (key := (writer.block, others, idle_bits)) not in self._masks:
            count = writer.arithmetic(arith.SubiOp, self.nest.extent(self.axis), self.position[self.axis])
            if (active := self._is_active(writer, others, idle_bits)) is not None:
                count = writer.value(upstream.SelectOp, [active, count, writer.index(0)], INDEX)
            self._masks[key] = writer.value(vector.CreateMaskOp, [count], scalar.type_of(BOOL, self.lanes))
        return self._masks[key]

    # Memory

    def _element(self, writer: ThreadWriter, place: int) -> tuple[SSAValue, list[SSAValue], int | None]:
        """The buffer, the indices, and the dimension that vectors run along."""
        buffer, axes = self.nest.op.operands[place], self.nest.maps[place]
        along = axes.index(self.axis) if self.axis in axes else None
        if buffer in self.private:
            slots = [writer.arithmetic(arith.MuliOp, self.trip[a], self.shares[a].width) for a in axes]
            return self.private[buffer], slots, along
        return buffer, [self.position[a] if a == self.axis else self.clamped[a] for a in axes], along

    def _read(self, writer: ThreadWriter, place: int) -> SSAValue:
        operand = self.nest.op.operands[place]
        if not isinstance(operand.type, MemRefType):
            return operand
        buffer, indices, along = self._element(writer, place)
        mask = None if along is None or operand in self.private else self._mask(writer, ())
        return writer.read(buffer, indices, along, self.lanes, mask)

    def _write(self, writer: ThreadWriter, place: int, value: SSAValue) -> None:
        (buffer, indices, along), axes = self._element(writer, place), self.nest.maps[place]
        value = value if along is None else writer.spread(value, self.lanes)
        idle_bits = self.grid.threads - 1 - sum(self.shares[axis].bits for axis in axes)
        if self.nest.op.operands[place] in self.private:
            writer.write(value, buffer, indices, along)
        elif along is not None:
            writer.write(value, buffer, indices, along, self._mask(writer, axes, idle_bits))
        else:
            writer.when(self._is_active(writer, axes, idle_bits)).write(value, buffer, indices)

    # The body

    def _point(self, writer: ThreadWriter, totals: Sequence[SSAValue]) -> list[SSAValue]:
        nest, values = self.nest, self.values
        *ops, terminator = nest.body.ops
        for place, argument in enumerate(nest.body.args):
            if argument.uses and place not in self.carried:
                values[argument] = self._read(writer, place)
        folds = {op for _, op in self.carried.values()}
        fused = {nest.combiner(place)[1] for place in self.fills} if contraction_of(nest) else set()
        for op in ops:
            if op not in folds:
                values[op.results[0]] = self._operation(writer, op, contracts=op in fused)
        for place, result in zip(nest.outputs, terminator.operands):
            if place not in self.carried:
                self._write(writer, place, values.get(result, result))
        return [self._accumulate(writer, place, total) for place, total in zip(self.carried, totals)]

    def _operation(self, writer: ThreadWriter, op: Operation, *, contracts: bool) -> SSAValue:
        if isinstance(op, linalg.IndexOp):
            if (axis := op.dim.value.data) != self.axis:
                return self.clamped[axis]
            steps = writer.value(upstream.StepOp, [], VectorType(INDEX, [self.lanes]))
            return writer.value(
                arith.AddiOp, [writer.spread(self.position[axis], self.lanes), steps], steps.type
            )
        if op.regions:  # as over the entries of a sparse row; its nest has no vectors
            return writer.add(op.clone(dict(self.values))).results[0]
        sources, meaning = list(op.operands), scalar.meaning_of(op)
        if contracts and meaning and meaning.name == "add" and meaning.result.kind in "fc":
            term = sources[1].owner
            inner = scalar.meaning_of(term) if isinstance(term, Operation) else None
            if inner and inner.name == "multiply" and isinstance(term, Operation) and meaning.result != "f2":
                sources, meaning = (
                    [*term.operands, sources[0]],
                    Meaning("fma", (inner.result,) * 3, inner.result),
                )
        operands = [self.values.get(each, each) for each in sources]
        lanes = max((scalar.lanes_of(each.type) for each in operands), default=1)
        if isinstance(op, memref.LoadOp):
            return (
                writer.read(operands[0], operands[1:])
                if self.nest.has_loops
                else self._gather(writer, *operands)
            )
        operands = [writer.spread(each, lanes) for each in operands]
        if meaning is not None and op.results[0].type != INDEX:
            return writer.apply(meaning, operands, lanes)
        kind = op.results[0].type
        return writer.value(
            type(op), operands, VectorType(kind, [lanes]) if lanes > 1 else kind, **op.properties
        )

    def _gather(self, writer: ThreadWriter, table: SSAValue, offsets: SSAValue) -> SSAValue:
        """An idle thread's offset may be anything."""
        dtype, axes = scalar.dtype_of(table.type), range(self.nest.rank)
        repeats = self.grid.threads - 1 - sum(share.bits for share in self.shares)
        in_place = any(self.nest.op.operands[place] in self.nest.op.inputs for place in self.nest.outputs)
        idle_bits = repeats if in_place else 0  # a thread that repeats another may read what that one wrote
        if isinstance(offsets.type, VectorType):
            padding = writer.spread(writer.constant(dtype.type(0)), self.lanes)
            operands = [table, writer.index(0), offsets, self._mask(writer, axes, idle_bits), padding]
            return writer.value(upstream.GatherOp, operands, padding.type)
        if (active := self._is_active(writer, axes, idle_bits)) is not None:
            offsets = writer.value(upstream.SelectOp, [active, offsets, writer.index(0)], INDEX)
        return writer.read(table, [offsets])

    # Reductions

    def _neutral(self, writer: ThreadWriter, meaning: Meaning) -> SSAValue:
        return writer.spread(writer.constant(identity(meaning.name, meaning.result)), self.lanes)

    def _accumulate(self, writer: ThreadWriter, place: int, total: SSAValue) -> SSAValue:
        meaning, op = self.carried[place]
        (term,) = [operand for operand in op.operands if operand is not self.nest.body.args[place]]
        value = writer.spread(self.values.get(term, term), self.lanes)
        if self.axis in self.reduced:
            active: SSAValue | None = self._mask(writer, self.reduced)
        else:
            active = self._is_active(writer, self.reduced)
        if active is not None:
            choices = [writer.spread(active, self.lanes), value, self._neutral(writer, meaning)]
            value = writer.value(upstream.SelectOp, choices, value.type)
        return writer.apply(meaning, [total, value], self.lanes)

    def _finish(self, writer: ThreadWriter, place: int, total: SSAValue) -> None:
        (meaning, _), fill = self.carried[place], self.fills[place]
        if self.axis in self.reduced:
            kind = reduction_kind(meaning)
            total = writer.value(vector.ReductionOp, [total], scalar.type_of(meaning.result), kind=kind)
        total = all_reduce(writer, self.grid, meaning, total, sum(self.shares[a].bits for a in self.reduced))
        start = None if fill is None else scalar.constant_value(fill.operands[0])
        if start is None or start.tobytes() != identity(meaning.name, meaning.result).tobytes():
            lanes = scalar.lanes_of(total.type)
            old = self._read(writer, place) if fill is None else fill.operands[0]
            total = writer.apply(meaning, [writer.spread(old, lanes), total], lanes)
        self._write(writer, place, total)
