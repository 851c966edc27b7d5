"""Inserts a transfer only where the side that needs some memory may not have its latest contents.

for _ in range(n):              upload a
    launch @step(a)       ->    for _ in range(n):
host.call(a)                        launch @step(a)
                                download a
                                host.call(a)

What a loop needs on one side, and never writes on the other, moves once, before the loop.
"""

from collections.abc import Collection, Iterable
from typing import TypeAlias

from xdsl.dialects import func
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, SSAValue

from fusile.analysis.aliasing import Aliases, buffers_among, memory_of
from fusile.analysis.effects import effects
from fusile.analysis.sizes import estimate
from fusile.analysis.structure import argument_note, is_inside
from fusile.dialects import array, gpu
from fusile.dialects.array import View
from fusile.dialects.poly import product
from fusile.dialects.walking import walk

HOST, DEVICE = False, True
Stale: TypeAlias = frozenset[tuple[SSAValue, bool]]  # memory, and a side on which it may be out of date

_WORTH_ONE_ELEMENT = 1024  # in a smaller buffer, moving all of it takes no longer


def insert_transfers(main: func.FuncOp, on_device: Collection[Operation], aliases: Aliases) -> None:
    if on_device or any(argument_note(each, gpu.ON_DEVICE) for each in main.args):
        _Transfers(main, on_device, aliases).run()


class _Transfers:
    def __init__(self, main: func.FuncOp, on_device: Collection[Operation], aliases: Aliases) -> None:
        self.main, self.on_device, self.aliases = main, on_device, aliases
        self.homes = {each: bool(argument_note(each, gpu.ON_DEVICE)) for each in buffers_among(main.args)}
        values = (
            each
            for op in walk(main)
            for each in (*op.results, *(op.regions[0].block.args if op.regions else ()))
        )
        self.memories = {memory_of(each) for each in buffers_among(values)}
        self.targets: dict[int, list[SSAValue]] = {}  # what the jumps to each label assign
        self.arrivals: dict[int, Stale] = {}
        self.inserting = True

    def run(self) -> None:
        stale = {(each, not home) for each, home in self.homes.items()}
        if gpu.IS_PART in self.main.attributes:
            stale |= set(self.homes.items())
        self._block(self.main.body.block, frozenset(stale))

    def _block(self, block: Block, stale: Stale) -> None:
        for op in list(block.ops):
            match op:
                case array.IfOp():
                    self._block(op.body, stale)
                case array.ScopeOp():
                    self.targets[op.form.label], self.arrivals[op.form.label] = list(op.results), frozenset()
                    self._block(op.body, stale)
                    stale = self.arrivals[op.form.label]
                case array.LoopOp():
                    stale = self._loop(op, stale)
                case array.JumpOp():
                    self.arrivals[op.form.label] |= _passed(
                        stale, op.form.values, self.targets[op.form.label]
                    )
                case array.LeaveOp():
                    self._leave(op, stale)
                case _:
                    stale = self._operation(op, stale)

    def _bring(
        self, before: Operation, buffer: SSAValue, side: bool, stale: Stale, *, keep: bool = True
    ) -> Stale:
        if (memory_of(buffer), side) in stale and self.inserting:
            transfer = (gpu.DownloadOp if side == HOST else gpu.UploadOp if keep else gpu.DiscardOp).of(
                buffer
            )
            transfer.location = before.location
            assert before.parent is not None
            before.parent.insert_op_before(transfer, before)
        return stale - {(memory_of(buffer), side)}

    def _operation(self, op: Operation, stale: Stale) -> Stale:
        (writes, reads), side = effects(op), op in self.on_device
        if isinstance(op, array.AllocOp):
            return stale - {(op.results[0], HOST), (op.results[0], DEVICE)}
        if self._accesses_device_directly(op) and (memory_of((writes + reads)[0].buffer), HOST) in stale:
            if self.inserting:
                op.attributes[gpu.DEVICE] = UnitAttr()
            return stale
        for access in reads:
            stale = self._bring(op, access.buffer, side, stale)
        for access in writes:
            is_read = any(self.aliases.may_alias(access.buffer, each.buffer) for each in reads)
            stale = self._bring(
                op, access.buffer, side, stale, keep=is_read or access != View.whole(access.buffer)
            )
        changed = (m for m in self.memories for each in writes if self.aliases.may_alias(m, each.buffer))
        return stale | {(memory, not side) for memory in changed}

    def _accesses_device_directly(self, op: Operation) -> bool:
        """Whether a load or a store may move its one element, in place of the whole of a large buffer.

        Not in a loop in which only the host uses that buffer.
        """
        if not isinstance(op, array.LoadOp | array.StoreOp):
            return False
        buffer, loop = op.form[0].buffer, op.parent_op()
        while loop is not None and not isinstance(loop, array.LoopOp):
            loop = loop.parent_op()
        return estimate(product(array.layout(buffer).shape)) > _WORTH_ONE_ELEMENT and (
            loop is None or any(self.aliases.may_alias(buffer, each) for each in self._uses(loop, DEVICE)[1])
        )

    def _uses(self, loop: Operation, side: bool) -> tuple[list[SSAValue], list[SSAValue]]:
        """The buffers that one side writes in the loop, and all that it uses."""
        ops = (op for op in walk(loop) if not op.regions and (op in self.on_device) == side)
        found = [effects(op) for op in ops if side == DEVICE or not self._accesses_device_directly(op)]
        written = [each.buffer for one in found for each in one.writes]
        return written, written + [each.buffer for one in found for each in one.reads]

    def _loop(self, op: array.LoopOp, stale: Stale) -> Stale:
        label, carried, alias = op.form.label, list[SSAValue](op.body.args[1:]), self.aliases.may_alias
        uses = {side: self._uses(op, side) for side in (HOST, DEVICE)}
        for side, (_, used) in uses.items():
            entering = [each for each in map(memory_of, used) if not is_inside(each, op)]
            origins = {
                origin
                for each in used
                if is_inside(memory_of(each), op)
                for origin in self.aliases.origins(each)
            }
            entering += [
                each for each in buffers_among(op.form.initial) if self.aliases.origins(each) & origins
            ]
            for buffer in entering:
                if not any(alias(buffer, each) for each in uses[not side][0]):
                    stale = self._bring(op, buffer, side, stale)
        self.targets[label], head = carried, _passed(stale, op.form.initial, carried)
        inserting, self.inserting = self.inserting, False
        while True:
            self.arrivals[label] = head
            self._block(op.body, head)
            if head == (head := self.arrivals[label]):
                break
        if inserting:
            self.inserting = True
            self._block(op.body, head)
        return _passed(head, carried, op.results)

    def _leave(self, op: array.LeaveOp, stale: Stale) -> None:
        """Results go where the arguments came from. After a failed check, the run time moves them instead."""
        if op.form.exit < 0 or gpu.IS_PART in self.main.attributes:
            return
        for buffer in buffers_among(op.form.words):
            if memory_of(buffer) not in self.homes:
                stale = self._bring(op, buffer, any(self.homes.values()), stale)
        for argument, home in self.homes.items():
            stale = self._bring(op, argument, home, stale)


def _passed(stale: Stale, values: Iterable[object], targets: Iterable[SSAValue]) -> Stale:
    """What is stale after a jump has assigned the values to the targets."""
    pairs = list(zip(values, targets))
    kept = {(memory, side) for memory, side in stale if all(memory is not target for _, target in pairs)}
    for value, target in pairs:
        for side in (HOST, DEVICE):
            kept |= {(target, side) for each in buffers_among([value]) if (memory_of(each), side) in stale}
    return frozenset(kept)
