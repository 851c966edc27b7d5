"""Emits a kernel's `scf.for`. A vector loop is unrolled over whole vectors, and masked over the rest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from xdsl.dialects import arith, scf, vector
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr
from xdsl.ir import Operation

from fusile.codegen import math
from fusile.codegen.vector_choice import LONG_CHAIN
from fusile.dialects import kernel, scalar
from fusile.lowlevel.code import I1, I64, VOID, Value
from fusile.operations import BOOL
from fusile.targets.cpu import folding, interleaving, memory, polling
from fusile.targets.cpu.emitter import Slot

if TYPE_CHECKING:
    from fusile.targets.cpu.kernels import KernelEmitter

_LEAST_ALIGNED = 192  # elements; in a shorter loop the extra masked trip costs more than it saves
_LEAST_COPIED = 32 << 10  # bytes


@contextmanager
def _once_if(condition: Value, position: Value) -> Iterator[Value]:
    with condition.code.when(condition):
        yield position


def _is_comparison(op: Operation) -> bool:
    meaning = scalar.meaning_of(op)
    return meaning is not None and meaning.result == BOOL and meaning.operands[0] != BOOL


class Loop:
    def __init__(
        self,
        emitter: KernelEmitter,
        op: scf.ForOp,
        rows: Sequence[dict[Any, Any]] = (),
        woven: vector.TransferWriteOp | None = None,
    ) -> None:
        """Each of `rows` holds the values of one trip of the enclosing loop. They all share this loop.

        `woven` is the store that they make together.
        """
        self.rows, self.woven = rows or [emitter.values], woven
        self.emitter, self.code, self.op, self.body = emitter, emitter.code, op, op.body.block
        self.start, self.stop = (self.code.word(emitter.index(bound)) for bound in (op.lb, op.ub))
        self.lanes, self.unroll, self.jam = (
            each.value.data if isinstance(each := op.attributes.get(key), IntegerAttr) else 0
            for key in (kernel.LANES, kernel.UNROLL, kernel.JAM)
        )
        self.width = self.lanes * self.unroll  # 0 in a scalar loop
        bound = scalar.constant_value(op.ub.owner.lhs if isinstance(op.ub.owner, arith.MinSIOp) else op.ub)
        self.longest = float("inf") if bound is None else int(bound)
        self.polls = polling.is_heavy(op)

    def emit(self) -> None:
        outer = self.emitter.vectors
        if not self.polls and polling.is_heavy(self.op.parent_op()):
            points = len(self.rows) * max(1, polling.likely_points(self.body))
            self.emitter.budget.spend((self.stop - self.start) * points)
        if self.jam:
            self._jammed()
        elif (woven := interleaving.woven_store(self.emitter, self.op)) is not None:
            self._interleaved(woven)
        elif self.lanes and (store := self._leading_store()) is not None:
            self._copied_or_aligned(store)
        else:
            self._folding()
        self.emitter.vectors = outer

    def _use_vectors(self, lanes: int, active: Value | None = None) -> None:
        self.emitter.vectors = memory.Vectors(self.code, self.emitter.machine, lanes, active)

    def _trip(self, position: Value, carried: Sequence[Slot] = ()) -> None:
        assert self.body.last_op is not None
        if self.polls:
            self.emitter.poll()
        for number, values in enumerate(self._each(self.rows)):
            own = carried[number :: len(self.rows)]
            values.update(zip(self.body.args, [position, *(slot.get() for slot in own)]))
            self.emitter.block(self.body, skip=[self.woven] if self.woven else [])
            for slot, value in zip(own, self.body.last_op.operands):
                slot.set(self.emitter.number(value))
        if self.woven:
            parts = [self.emitter.number(self.woven.vector) for _ in self._each(self.rows)]
            interleaving.store(self.emitter, self.woven, parts)

    def _each(self, rows: Sequence[dict[Any, Any]]) -> Iterator[dict[Any, Any]]:
        outer = self.emitter.values
        for self.emitter.values in rows:
            yield self.emitter.values
        self.emitter.values = outer

    def _jammed(self) -> None:
        """Runs trips that lie far apart in one inner loop: memory serves several streams faster than one."""
        emitter, ops = self.emitter, list(self.body.ops)
        place, inner = next((n, op) for n, op in enumerate(ops) if isinstance(op, scf.ForOp))
        gap = (self.stop - self.start).max(0).op("udiv", self.jam)
        with self.code.range(self.start, self.start + gap) as first:
            if self.polls:
                emitter.poll()
            rows = [emitter.values | {self.body.args[0]: first + gap * row} for row in range(self.jam)]
            for _ in self._each(rows):
                emitter.block(self.body, skip=ops[place:])
            Loop(emitter, inner, rows).emit()
            for _ in self._each(rows):
                emitter.block(self.body, skip=ops[: place + 1])
        with self.code.range(self.start + gap * self.jam, self.stop) as position:
            self._trip(position)

    def _interleaved(self, store: vector.TransferWriteOp) -> None:
        """Runs all the trips in the one vector loop inside, so that their stores together are contiguous."""
        emitter, inner = self.emitter, store.parent_op()
        assert isinstance(inner, scf.ForOp)
        rows = [emitter.values | {self.body.args[0]: row} for row in range(int(self.longest))]
        for _ in self._each(rows):
            emitter.block(self.body, skip=[inner])
        for _ in self._each(rows[:1]):
            Loop(emitter, inner, rows, store).emit()

    def _folding(self) -> None:
        emitter, code, op, start, stop = self.emitter, self.code, self.op, self.start, self.stop
        combiners = op.attributes.get(kernel.COMBINERS)
        descriptions = [each.data for each in combiners] if isinstance(combiners, ArrayAttr) else []
        is_long = self.longest > 2 * folding.BLOCK_TRIPS * max(1, self.width)
        blocked = is_long and any(map(folding.is_inexact_sum, descriptions))
        totals = [
            folding.Accumulator(emitter, text, emitter.number(value), compensated=blocked)
            for text, value in zip(descriptions, op.iter_args)
            for _ in self._each(self.rows)
        ]
        step, end = self.width or emitter.index(op.step), stop
        if self.lanes:
            end = stop - ((stop - start) & (self.width - 1))
            self._use_vectors(self.width)
        if blocked:
            with code.when(start < end):
                with code.range(start, end, step * folding.BLOCK_TRIPS) as first:
                    self._block(first, end.min(first + step * folding.BLOCK_TRIPS), step, totals)
                for total in totals:
                    total.settle()
        elif totals and self.unroll > 1:
            with code.when(start < end):
                self._block(start, end, step, totals)
        else:
            with code.range(start, end, step) as position:
                self._trip(position, [total.total for total in totals])
        if self.lanes:
            with (
                code.range(end, stop, self.lanes)
                if self.unroll > 1
                else _once_if(end < stop, end) as position
            ):
                self._use_vectors(self.lanes, (stop - position).min(self.lanes))
                self._trip(position, [total.total for total in totals])
        for number, values in enumerate(self.rows):
            values.update(zip(op.results, (total.total.get() for total in totals[number :: len(self.rows)])))

    def _block(
        self, start: Value, stop: Value, step: memory.Word, totals: Sequence[folding.Accumulator]
    ) -> None:
        copies = self.unroll if self.lanes and self._combines_masks() else 1
        partials = [
            [total.fresh(self.width // copies or total.lanes) for total in totals] for _ in range(copies)
        ]
        if copies > 1:
            self._use_vectors(self.lanes)
        with self.code.range(start, stop, step) as position:
            for copy, own in enumerate(partials):
                self._trip(position + copy * self.lanes if copy else position, own)
        for total, parts in zip(totals, zip(*partials)):
            total.add_block(*(part.get() for part in parts))

    def _combines_masks(self) -> bool:
        """Whether a mask would span several registers. LLVM would pack it, only to unpack it again."""
        meanings = [each for each in map(scalar.meaning_of, self.body.ops) if each]
        compared = (scalar.dtype_of(op.operands[0].type) for op in self.body.ops if _is_comparison(op))
        return (
            any(dtype.itemsize * self.lanes >= self.emitter.machine.vector_bytes for dtype in compared)
            and max(math.cost(each.name, each.operands[-1]) for each in meanings) < LONG_CHAIN
        )

    def _leading_store(self) -> vector.TransferWriteOp | None:
        """The store to align, if the loop is long and its order cannot show in the result."""
        stores = [each for each in self.body.ops if isinstance(each, vector.TransferWriteOp)]
        if (
            self.op.iter_args
            or not stores
            or self.longest < _LEAST_ALIGNED
            or any(op.regions for op in self.body.ops)
        ):
            return None
        chosen = max(
            stores, key=lambda store: self.emitter.values[store.source].too_large_to_cache is not None
        )
        is_plain = self.emitter.vector_stride(chosen) == 1 and scalar.dtype_of(chosen.source.type).kind != "c"
        return chosen if is_plain else None

    def _copied_or_aligned(self, store: vector.TransferWriteOp) -> None:
        """A long plain copy that fits the cache goes to `memmove`, which does not read what it overwrites."""
        emitter, code, read = self.emitter, self.code, store.vector.owner
        accesses = [
            op for op in self.body.ops if isinstance(op, vector.TransferReadOp | vector.TransferWriteOp)
        ]
        dtype, counter = scalar.dtype_of(store.source.type), self.body.args[0]
        if not (isinstance(read, vector.TransferReadOp) and accesses == [read, store]) or dtype == BOOL:
            return self._aligned(store)
        is_plain = emitter.vector_stride(read) == 1 and read.indices[-1] is counter is store.indices[-1]
        if not is_plain or self.longest * dtype.itemsize < _LEAST_COPIED:
            return self._aligned(store)
        size, large = (
            (self.stop - self.start) * dtype.itemsize,
            emitter.values[store.source].too_large_to_cache,
        )
        is_long = size >= _LEAST_COPIED
        with code.either(is_long if large is None else is_long & ~large) as (whole, by_vectors):
            with whole:
                emitter.values[counter] = self.start
                ends = (emitter.address(each.source, each.indices) for each in (store, read))
                code.call("llvm.memmove.p0.p0.i64", VOID, *ends, size, code.const(I1, 0))
            with by_vectors:
                self._aligned(store)

    def _aligned(self, store: vector.TransferWriteOp) -> None:
        """Masked up to a vector boundary, then whole vectors, then masked again, by the same code."""
        emitter, code, lanes, stop = self.emitter, self.code, self.lanes, self.stop
        size, is_long = scalar.dtype_of(store.source.type).itemsize, stop - self.start >= _LEAST_ALIGNED
        emitter.values[self.body.args[0]] = self.start
        address = emitter.address(store.source, store.indices).cast("ptrtoint", I64)
        head = (-address >> (size.bit_length() - 1)) & (lanes - 1)
        large = emitter.values[store.source].too_large_to_cache if lanes * size >= 16 else None
        streams = None if large is None else large & is_long
        position, count = code.variable(self.start), code.variable(is_long.select(head, 0))
        with code.forever() as done:
            with code.when(count.get() > 0):
                self._use_vectors(lanes, count.get())
                self._trip(position.get())
            first = position.get() + count.get()
            end = stop - ((stop - first).max(0) & (self.width - 1))
            self._use_vectors(self.width)
            emitter.streaming = {} if streams is None else {store: (streams, lanes * size)}
            with code.range(first, end, self.width) as whole:
                self._trip(whole)
            emitter.streaming = {}
            position.set(end)
            count.set((stop - end).min(lanes))
            with code.when(end >= stop):
                code.jump(done)
        if streams is not None:
            with code.when(streams):
                code.call("llvm.x86.sse.sfence", VOID)
