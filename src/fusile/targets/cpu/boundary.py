"""Emits what a host program does with Python: exits, errors that a handler sees, callouts and probes.

All of an exit but its test is out of line, and shared by the checks that lead to it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from xdsl.ir import Operation, SSAValue

from fusile.analysis.aliasing import buffers_among
from fusile.dialects import array
from fusile.dialects.array import STACK, BufferType, Scalar, dtype_of
from fusile.dialects.poly import product
from fusile.dialects.walking import walk
from fusile.lowlevel.code import I32, I64, PTR, VOID, Value
from fusile.operations import BOOL
from fusile.runtime.layouts import VARIANT
from fusile.runtime.native.records import Record, atomically
from fusile.runtime.native.structs import CALL, blocks_of, make_ring
from fusile.runtime.signature import Status
from fusile.targets.cpu import memory
from fusile.targets.cpu.memory import Buffer

if TYPE_CHECKING:
    from fusile.targets.cpu.host import HostEmitter


class Boundary:
    def __init__(self, emitter: HostEmitter) -> None:
        self.emitter, self.code = emitter, emitter.code
        self.checkpoint: array.Checkpoint | None = None  # where an error leads from here
        self._blocks: dict[Hashable, Any] = {}

    @property
    def call(self) -> Record:
        return Record(CALL, self.emitter.call)

    def results(self) -> Value:
        return self.emitter.results

    def service(self, name: str, result: Any, *numbers: int) -> Value:
        call = self.call
        function = getattr(Record(VARIANT, call.variant), name)
        return self.code.call_pointer(function, result, call.pointer, *map(self.code.word, numbers))

    # Leaving

    def fail(self, status: Value | int) -> None:
        """Leaves for an exception or for lack of memory, through the checkpoint if there is one."""
        if (checkpoint := self.checkpoint) is None:
            self._return(status)
            return

        def hand_over() -> None:
            assert checkpoint.exit is not None
            self.service("catch", VOID)
            self._store(checkpoint.words)
            self.finish(checkpoint.exit)

        self._go_to(checkpoint, hand_over)

    def leave(self, way_out: int, words: Sequence[Scalar], *, raises: bool) -> None:
        def hand_over() -> None:
            self._store(words)
            if raises and self.checkpoint is not None:
                self.service("take_exit", I32, way_out)
                self.fail(Status.RAISED)
            else:
                self.finish(way_out)

        self._go_to((way_out, tuple(words), raises and self.checkpoint), hand_over)

    def finish(self, way_out: int) -> None:
        """Takes the exit, whose words have been stored."""
        self._return(way_out)

    def _return(self, status: Value | int) -> None:
        self.code.ret(status)

    @property
    def holder(self) -> Value:
        """The call that holds the blocks which are allocated here, and frees those that are left."""
        return self.emitter.tracker

    @contextlib.contextmanager
    def own_exits(self) -> Iterator[None]:
        """Forgets the exits written meanwhile, for operations that are emitted again with other values."""
        earlier = dict(self._blocks)
        yield
        self._blocks = earlier

    def _go_to(self, key: Hashable, write: Callable[[], None]) -> None:
        is_written = key in self._blocks
        if not is_written:
            self._blocks[key] = self.code.block()
        self.code.jump(self._blocks[key])
        if not is_written:
            self.code.current = self._blocks[key]
            write()

    def _store(self, words: Sequence[Scalar]) -> None:
        values, moved = self.emitter.values, dict[SSAValue, Buffer]()
        for buffer in buffers_among(words):
            self._off_the_stack(buffer, moved)
        self.emitter.values = values | moved if moved else values
        self.emitter.store_words(self.results(), words)
        self.emitter.values = values

    def _off_the_stack(self, buffer: SSAValue, moved: dict[SSAValue, Buffer]) -> None:
        """A tiny array lives on the stack until Python wants it."""
        code, op = self.code, buffer.owner
        if buffer in moved:
            return
        if isinstance(op, array.StridedOp):
            self._off_the_stack(op.form.memory, moved)
            if op.form.memory in moved:
                moved[buffer] = self.emitter.shaped(op, moved[op.form.memory])
        elif isinstance(op, array.AllocOp) and STACK in op.attributes:
            size = self.emitter.integer(product(op.form.shape) * dtype_of(buffer).itemsize)
            copy = code.call("fusile_alloc", PTR, self.emitter.call, size)
            with code.when(copy.eq(0), likely=False):
                code.ret(Status.NO_MEMORY)
            code.call("memcpy", PTR, copy, self.emitter.values[buffer].pointer, size)
            moved[buffer] = Buffer(copy.cast("ptrtoint", I64), code.word(1), copy)

    # Operations

    def emit(self, op: Operation) -> None:
        emitter, code = self.emitter, self.code
        match op:
            case array.CheckOp(form=(condition, way_out, words)):
                with contextlib.ExitStack() as failing:
                    for each in _alternatives(condition, emitter.values):
                        failing.enter_context(code.when(~emitter.item(each), likely=False))
                    self.leave(way_out, words, raises=way_out >= 0 and array.SUSPENDS not in op.attributes)
            case array.LeaveOp():
                self.leave(*op.form, raises=array.RAISES in op.attributes)
            case array.CheckpointOp():
                self.checkpoint = None if op.form.exit is None else op.form
                self._blocks.pop(op.form, None)  # a poll has emitted the head of its loop once already
            case array.CalloutOp():
                self._store(op.form.words)
                answer = self.service("call_out", I32, op.form.exit)
                emitter.fail_if(answer < 0, Status.RAISED)
                emitter.values[op.results[0]] = answer > 0
            case array.ProbeOp():
                self._probe(op)
            case array.QueryOp():
                emitter.values[op.results[0]] = self.query(op.form.what)

    def query(self, what: str) -> Value:
        if what == "threads":
            return self.code.call("fusile_thread_count", I64, self.emitter.threads())
        if what == "ticket":
            return atomically("add", self.call.address("tickets"), 1)
        assert what == "unchanged"
        return self.call.changed.eq(0)

    def _probe(self, op: array.ProbeOp) -> None:
        passes, words = self.service("probe", I32, op.form.number).ne(0), self.results()
        found: list[Any] = [passes]
        for place, result in enumerate(op.results[1:]):
            if isinstance(result.type, BufferType):  # the owner follows the extents and the strides
                owner = words.at(2 * len(op.results) - 3, I64).load(I64)
                found.append(Buffer(passes.select(owner, 0), self.code.word(1), words.load(PTR)))
            else:
                found.append(memory.load(words.at(place, I64), dtype_of(result)))
        self.emitter.values.update(zip(op.results, found))


def _alternatives(condition: Scalar, known: Container[Any]) -> Sequence[Scalar]:
    """The operands of an `or`, to test in turn. The first nearly always holds, and is then the only test.

    They are not `known` if another function has computed the condition.
    """
    op = condition.owner if isinstance(condition, SSAValue) else None
    if isinstance(op, array.ApplyOp) and op.form.operation == "logical_or":
        is_usable = {*map(dtype_of, op.form.operands)} == {BOOL} and all(
            each in known for each in op.operands
        )
        return op.form.operands if is_usable else [condition]
    return [condition]


class TaskBoundary(Boundary):
    """The boundary of a parallel loop's task. Status 0 means success there, so exit n is status n + 1."""

    def __init__(self, emitter: HostEmitter, loop: array.LoopOp) -> None:
        super().__init__(emitter)
        self._own: Value | None = None  # in place of the call, whose ring of blocks threads cannot share
        if any(isinstance(op, array.AllocOp) and STACK not in op.attributes for op in walk(loop)):
            self._own = self.code.stack(I64, CALL.size // 8)
            make_ring(blocks_of(Record(CALL, self._own)))

    @property
    def holder(self) -> Value:
        return super().holder if self._own is None else self._own

    def finish(self, way_out: int) -> None:
        self._return(way_out + (way_out >= 0))

    def _return(self, status: Value | int) -> None:
        if self._own is not None:
            self.code.call("fusile_free_blocks", VOID, self._own)
        super()._return(status)


OPERATIONS = (*array.LEAVING, array.ProbeOp, array.QueryOp)
