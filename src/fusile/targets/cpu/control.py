"""Emits a host program's branches and loops, and the polls that let Ctrl-C through."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from xdsl.ir import Operation, SSAValue

from fusile.analysis import costs
from fusile.analysis.effects import effects
from fusile.analysis.freshness import is_atomic
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import jumps_to
from fusile.codegen.recurrences import may_forget
from fusile.dialects import array, sparse, ukernel
from fusile.dialects.array import BufferType, Scalar, View, dtype_of
from fusile.dialects.poly import Poly
from fusile.dialects.walking import walk
from fusile.lowlevel.code import I64, PTR, Code, Value, Variable
from fusile.runtime.signature import Status
from fusile.targets.cpu import memory, speculation
from fusile.targets.cpu.emitter import Slot
from fusile.targets.cpu.memory import Buffer
from fusile.targets.cpu.versioning import RangeTests

if TYPE_CHECKING:
    from fusile.targets.cpu.host import HostEmitter

_POLL_WORK, _TRIP_WORK = costs.cycles(costs.BETWEEN_POLLS), costs.cycles(costs.TRIP)
_LONG_OPERATIONS = (
    array.LoopOp,
    array.LaunchOp,
    ukernel.ExecuteOp,
    array.CallOp,
    sparse.ComputeOp,
    array.InvokeOp,
)


class _Merge:
    """Where jumps to one label go, and the variables through which they pass values."""

    def __init__(self, code: Code, results: Sequence[SSAValue]) -> None:
        self.code, self.block = code, code.block()
        self.slots = [
            [Variable(code, kind) for kind in (I64, I64, PTR)]
            if isinstance(each.type, BufferType)
            else Slot(code, dtype_of(each)).parts
            for each in results
        ]
        self.results = results

    def set(self, items: Sequence[Any]) -> None:
        for slot, item in zip(self.slots, items):
            for variable, part in zip(
                slot, [0] * 3 if item is None else item if isinstance(item, tuple) else [item]
            ):
                variable.set(part)

    def get(self) -> list[Any]:
        parts = [[variable.get() for variable in slot] for slot in self.slots]
        return [Buffer(*each) if len(each) == 3 else memory.from_parts(each) for each in parts]


class Control:
    def __init__(self, emitter: HostEmitter) -> None:
        self.emitter, self.code = emitter, emitter.code
        self.loop_depth = 0
        self.budget = self.code.variable(self.code.word(_POLL_WORK))
        self._merges: dict[int, _Merge] = {}

    def emit(self, op: Operation) -> None:
        emitter, code = self.emitter, self.code
        match op:
            case array.IfOp():
                with code.when(emitter.item(op.form.condition)):
                    emitter.block(op.body)
            case array.JumpOp():
                merge = self._merges[op.form.label]
                self._pass(merge, op.form.values)
                code.jump(merge.block)
            case array.ScopeOp():
                merge = self._merges[op.form.label] = _Merge(code, op.results)
                emitter.block(op.body)
                code.continue_at(merge.block)
                emitter.values.update(zip(op.results, merge.get()))
            case array.LoopOp():
                trips = op.form.trips
                self.loop(op, code.word(0), None if trips is None else emitter.integer(trips))
            case _:
                raise ValueError(f"`{op.name}` cannot be emitted")

    def spend(self, work: Value) -> None:
        """Counts this work towards the next poll."""
        if self.loop_depth:
            self.budget.set(self.budget.get() - work)

    def loop(self, op: array.LoopOp, start: Value, stop: Value | None) -> None:
        code, merge = self.code, _Merge(self.code, op.results)
        self._merges[op.form.label] = merge
        self._pass(merge, op.form.initial)
        self.loop_depth += 1
        if stop is None:
            counter, ends_soon = code.variable(start), _counts_through_an_array(op)
            with code.forever():
                if ends_soon:
                    self.spend(code.word(_TRIP_WORK))
                else:
                    self._poll(code.word(_TRIP_WORK), op, counter.get(), merge)
                self._trip(op, counter.get(), merge)
                counter.set(counter.get() + 1)
        elif any(isinstance(each, _LONG_OPERATIONS) for each in walk(op.body)):
            with code.range(start, stop) as trip:
                self._poll(code.word(_TRIP_WORK), op, trip, merge)
                self._trip(op, trip, merge)
        else:
            self._innermost(op, start, stop, merge)
        self.loop_depth -= 1
        self.emitter.values.update(zip(op.results, merge.get()))

    def _innermost(self, op: array.LoopOp, start: Value, stop: Value, merge: _Merge) -> None:
        """A loop of scalar code. It polls once in many trips, if at all, so that LLVM can vectorise it."""
        code = self.code
        if not _walks_an_array(op):
            with code.range(start, stop, _POLL_WORK // _TRIP_WORK) as first:
                trips = (stop - first).min(_POLL_WORK // _TRIP_WORK)
                self._poll(trips * _TRIP_WORK, op, first, merge)
                self._versions(op, first, first + trips, merge)
            return
        assert op.form.trips is not None
        if self.loop_depth > 1:
            self.spend((stop - start).max(0))
        is_long = estimate(op.form.trips) >= speculation.LEAST_TRIPS and array.JAMMED not in op.attributes
        if is_long and may_forget(op, self.emitter.aliases):
            carried = [variable for slot in merge.slots for variable in slot]
            start = speculation.Speculation(self.emitter, op, carried).run(start, stop)
        self._versions(op, start, stop, merge)

    def _versions(self, op: array.LoopOp, start: Value, stop: Value, merge: _Merge) -> None:
        code, emitter, tests = self.code, self.emitter, RangeTests(op, self.emitter.aliases)
        if tests.passing:
            holds, done = tests.hold(emitter, start, stop), code.block()
            with code.when(holds, likely=True), emitter.boundary.own_exits():
                emitter.known_true = tests.passing
                with code.range(start, stop) as trip:
                    self._trip(op, trip, merge)
                emitter.known_true, merge.block = set(), code.block()
                code.jump(done)
        with code.range(start, stop) as trip:
            self._trip(op, trip, merge)
        if tests.passing:
            code.continue_at(done)

    def _trip(self, op: array.LoopOp, counter: Value, merge: _Merge) -> None:
        self.emitter.values.update(zip(op.body.args, [counter, *merge.get()]))
        self.emitter.block(op.body)
        self.code.continue_at(merge.block)

    def _pass(self, merge: _Merge, values: Sequence[Scalar | None]) -> None:
        merge.set([None if value is None else self.emitter.item(value) for value in values])

    def _poll(self, work: Value, loop: array.LoopOp, counter: Value, merge: _Merge) -> None:
        """Polls before a trip, if the budget is spent. A handler sees the variables as the trip starts."""
        code, emitter, outer = self.code, self.emitter, self.emitter.boundary.checkpoint
        self.spend(work)
        if is_atomic(loop):
            return
        with code.when(self.budget.get() < 0, likely=False):
            self.budget.set(_POLL_WORK)
            with code.when(emitter.is_interrupted(), likely=False):
                ops = list(loop.body.ops)
                if head := next((n for n, op in enumerate(ops, 1) if array.HEAD in op.attributes), 0):
                    emitter.values.update(zip(loop.body.args, [counter, *merge.get()]))
                    emitter.operations(ops[:head])
                emitter.boundary.fail(Status.RAISED)
        emitter.boundary.checkpoint = outer


def _counts_through_an_array(loop: array.LoopOp) -> bool:
    """Whether every trip of a `while` moves an array's index one way. Then it ends soon without a poll."""
    ops = list(walk(loop.body))
    jumps = jumps_to(loop)
    if jumps != [loop.body.last_op] or any(isinstance(op, _LONG_OPERATIONS) for op in ops):
        return False
    pairs = zip(loop.body.args[1:], jumps[0].form.values)
    moved = {old for old, new in pairs if isinstance(new, Poly) and (new - Poly.of(old)).constant}
    accesses = (op.form[0] for op in loop.body.ops if isinstance(op, array.LoadOp | array.StoreOp))
    return any(index.atoms() == [each] for view in accesses for index in view.indices for each in moved)


def _walks_an_array(loop: array.LoopOp) -> bool:
    """Whether the counter indexes an array. Then the loop ends soon enough without a poll."""
    counter, (writes, reads) = loop.body.args[0], effects(loop)
    wraps = (op for op in loop.body.ops if array.LIKELY in op.attributes and counter in op.operands)
    positions = {counter, *(op.results[0] for op in wraps)}
    return any(
        isinstance(each, View) and not positions.isdisjoint(each.address().atoms()) for each in writes + reads
    )
