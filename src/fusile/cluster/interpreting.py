"""Runs a host program on the client. Statements on split arrays are only noted, until a result is needed.

Control flow, checks and calls of Python need their scalars, so they are where tasks are submitted.
"""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from fusile.analysis.liveness import Liveness
from fusile.cluster import calls, loops, tasks
from fusile.cluster.files import Files
from fusile.cluster.frames import Frame, Pointer
from fusile.cluster.loop_parts import LoopPart
from fusile.cluster.session import Session
from fusile.cluster.splitting import execute
from fusile.cluster.trips import Left
from fusile.cluster.values import SMALL, Memory, next_serial
from fusile.cluster.windows import Window
from fusile.dialects import array, host, sparse
from fusile.dialects.array import dtype_of
from fusile.dialects.host import position_of
from fusile.runtime import signature as sig
from fusile.runtime.failures import note_position
from fusile.targets.reference import statements

_MOST_DEFERRED = 32  # statements that the trips of a loop may pile up
_MOST_HANDOVERS = 32  # to `dask.array`, in one loop
_WORTH_COMPILING = 20_000  # operations that the client has interpreted in one loop
_KINDS: dict[type, str] = {
    array.MapOp: tasks.MAP,
    array.ReduceOp: tasks.REDUCE,
    array.MatmulOp: tasks.MATMUL,
    array.MatmulReduceOp: tasks.MATMUL,
    array.ScatterOp: tasks.SCATTER,
    sparse.ComputeOp: tasks.SPARSE,
}


class Transfer(NamedTuple):
    """Control on its way to a label, or out of the function."""

    label: int | None
    values: Sequence[Any]


@dataclass(eq=False)
class HostProgram:
    """A module after the whole-program stages, with what its runs have learnt."""

    module: ModuleOp
    exits: Sequence[sig.Exit]
    liveness: Liveness = field(default_factory=Liveness)
    steps: Counter[Operation] = field(default_factory=Counter)
    with_pipelines: set[Operation] = field(default_factory=set)  # loops
    is_native: Callable[[Operation], bool] = field(default_factory=lambda: functools.cache(host.is_native))
    parts: dict[Any, LoopPart] = field(default_factory=dict)
    dying: dict[Block, dict[Operation, list[SSAValue]]] = field(default_factory=dict)

    @functools.cached_property
    def functions(self) -> dict[str, func.FuncOp]:
        return {op.sym_name.data: op for op in self.module.ops if isinstance(op, func.FuncOp)}

    def last_uses(self, block: Block) -> dict[Operation, list[SSAValue]]:
        """The block's own values, by the operation after which each is dead."""
        if block not in self.dying:
            last_users, found = self.liveness.last_users(block), self.dying.setdefault(block, {})
            own = [
                *((each, block.first_op) for each in block.args),
                *((r, op) for op in block.ops for r in op.results),
            ]
            for value, definition in own:
                found.setdefault(last_users.get(value, definition), []).append(value)  # type: ignore[arg-type]
        return self.dying[block]


class Interpreter:
    def __init__(self, program: HostProgram, session: Session, files: Files | None = None) -> None:
        self.program, self.session, self.files = program, session, files
        self.frame = Frame(session)
        self._steps = 0

    def call(self, name: str, arguments: Sequence[Any]) -> Sequence[Any]:
        """What the function returns. One that takes an exit raises `Left`."""
        caller, self.frame = self.frame, Frame(self.session)
        try:
            with np.errstate(all="ignore"):
                return self.block(self.program.functions[name].body.block, list(arguments)).values
        except Exception as error:
            note_position(error, self.session.position)
            raise
        finally:
            self.frame = caller

    def block(self, block: Block, arguments: list[Any]) -> Transfer:
        """It empties `arguments`, so that each can die at its last use."""
        held, dying = self.frame.values, self.program.last_uses(block)
        held.update(zip(block.args, arguments))
        arguments.clear()
        for op in block.ops:
            self._steps += 1
            self.session.position = position_of(op) or self.session.position
            if (transfer := self.operation(op)) is not None:
                for values in dying.values():
                    for value in values:
                        held.pop(value, None)
                return transfer
            for value in dying.get(op, ()):
                held.pop(value, None)
        raise SystemError("a block has no terminator")

    def operation(self, op: Operation) -> Transfer | None:
        frame, session = self.frame, self.session
        results: Sequence[Any] = ()
        match op:
            case array.AllocOp():
                shape = tuple(frame.integer(op.form.shape[axis]) for axis in op.form.order)
                results = [Pointer(session.memory(dtype_of(op.results[0]), shape))]
            case array.StridedOp():
                pass  # whatever uses it works it out
            case array.ApplyOp():
                results = [self._applied(op.form.operation, op.form.operands, dtype_of(op.results[0]))]
            case array.LoadOp():
                results = [self._loaded(frame.window(op.form.source))]
            case array.StoreOp():
                execute(session, tasks.MAP, frame.form((op.form.target, "convert", (op.form.value,)), ()))
            case array.CallOp():
                calls.call_routine(frame, op, self.files)
            case sparse.SplitOp():
                calls.split_pattern(frame, op)
            case host.CallOp():
                results = calls.call_python(frame, op, self.files)
            case host.InvokeOp():
                results = self.call(op.form.function, [*map(frame.item, op.form.operands)])
            case _ if type(op) in _KINDS:
                execute(session, _KINDS[type(op)], frame.statement(op))
            case _:
                return self.control(op)
        frame.values.update(zip(op.results, results))
        return None

    # Scalars. One that is not known yet is a memory of one element.

    def _later(self, name: str, operands: tuple[Any, ...], dtype: np.dtype[Any]) -> Memory:
        memory = self.session.memory(dtype, ())
        execute(self.session, tasks.MAP, (Window.dense(memory, ()), name, operands))
        return memory

    def _applied(self, name: str, operands: Sequence[array.Scalar], dtype: np.dtype[Any]) -> Any:
        items = [*map(self.frame.item, operands)]
        if any(isinstance(each, Memory) for each in items):
            return self._later(name, self.frame.form(tuple(operands), ()), dtype)
        return statements.scalar(name, items, dtype)

    def _loaded(self, window: Window) -> Any:
        if window.of.is_local:
            return window.over(window.of.readable())[()]
        return self._later("convert", (window,), window.dtype)

    # Control flow

    def holds(self, op: array.CheckOp | array.IfOp) -> bool:
        return bool(self.frame.known(op.form.condition))

    def control(self, op: Operation) -> Transfer | None:
        frame = self.frame
        match op:
            case array.CheckOp() if self.holds(op):
                return None
            case array.CheckOp() | array.LeaveOp():
                raise Left(op.form.exit, [*map(frame.item, op.form.words)])
            case array.IfOp():
                return self.block(op.body, []) if self.holds(op) else None
            case array.JumpOp():
                return Transfer(op.form.label, [*map(frame.item, op.form.values)])
            case host.ReturnOp():
                return Transfer(None, [*map(frame.item, op.form.values)])
            case array.ScopeOp():
                transfer = self.block(op.body, [])
            case array.LoopOp():
                transfer = self.loop(op)
            case _:
                raise ValueError(f"`{op.name}` cannot run on a cluster")
        if transfer.label != op.form.label:
            return transfer
        frame.values.update(zip(op.results, transfer.values))
        return None

    def trips(self, op: array.LoopOp) -> int:
        return 2**63 - 1 if op.form.trips is None else self.frame.integer(op.form.trips)

    def loop(self, op: array.LoopOp) -> Transfer:
        session, trips, steps = self.session, self.trips(op), self.program.steps
        statements, handovers = session.split_statements, session.handovers
        transfer = Transfer(op.form.label, [*map(self.frame.item, op.form.initial)])
        for trip in range(trips):
            arguments = [np.int64(trip), *transfer.values]
            del transfer
            self.frame.values.update(zip(op.body.args, arguments))
            if session.split_statements > statements:
                self.program.with_pipelines.add(op)
            if self._is_better_compiled(op, trip, session.handovers - handovers):
                return self.compiled_trips(op)
            before, serial = self._steps, next_serial()
            transfer = self.block(op.body, arguments)
            steps[op] += self._steps - before
            if transfer.label != op.form.label:
                break
            self.end_of_trip(op, serial)
        return transfer

    def _is_better_compiled(self, op: array.LoopOp, trip: int, handovers: int) -> bool:
        frame, program = self.frame, self.program
        if not program.is_native(op):
            return False
        has_pipelines = op in program.with_pipelines
        if handovers > _MOST_HANDOVERS:  # it picks at split arrays
            sizes = (value.nbytes for value in loops.split_values(frame, op, program.liveness))
            return not has_pipelines or sum(sizes) <= SMALL
        if trip == 0 and loops.walks_rows(frame, op, Interpreter.trips(self, op), program.liveness):
            return True
        return not has_pipelines and program.steps[op] > _WORTH_COMPILING and trip > 0

    def end_of_trip(self, op: array.LoopOp, serial: int) -> None:
        """What a trip hands to the next is stored, or each trip would compute all the earlier ones again."""
        if not self.session.deferred:
            return
        for value in self.session.live():
            if value.serial > serial and value.split and not value.reader:
                value.is_carried = True
        if self.session.deferred > _MOST_DEFERRED:
            self.session.settle()

    def compiled_trips(self, op: array.LoopOp) -> Transfer:
        """The rest of a loop that has no pipelines, as machine code."""
        program = self.program
        way, values = loops.run(self.frame, op, program.exits, program.liveness, program.parts)
        for argument in op.body.args:
            del self.frame.values[argument]
        if way.op is None:
            return Transfer(op.form.label, values)
        self.frame.values.update(zip(way.values, values))
        transfer = self.control(way.op)
        assert transfer is not None
        return transfer
