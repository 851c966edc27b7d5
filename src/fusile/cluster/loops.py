"""Loops that hold no pipeline, as machine code.

If trip i touches only row i of each split array, each partition runs its own trips, and passes what they
carry on to the next. Any other loop needs its arrays whole: in one task or, if it prints, on the driver.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from dask.task_spec import Task, TaskRef
from xdsl.ir import Block, SSAValue

from fusile.cluster import arrays, graphs, trips
from fusile.cluster.frames import Frame, Pointer
from fusile.cluster.outlining import program_of
from fusile.cluster.splitting import localise
from fusile.cluster.tasks import Program
from fusile.cluster.values import Blocks, Memory, Rows, Split, Value
from fusile.cluster.windows import dense_strides
from fusile.dialects import array
from fusile.dialects.analysis import Aliases, effects, host_function
from fusile.dialects.array import BufferType, ScalarType, View, dtype_of
from fusile.dialects.forms import Literal
from fusile.dialects.poly import Poly
from fusile.operations import INT64
from fusile.passes.split.costs import STATEMENTS
from fusile.passes.split.liveness import Liveness, defined_in, sources_of
from fusile.passes.split.outlining import Boundary, WayOut, boundary_of_trips, outline
from fusile.runtime import signature as sig
from fusile.runtime.buffers import Buffer, absent

_FEW_TRIPS = 16  # the driver takes so many, and fetches just the rows that they read


class LoopPart(NamedTuple):
    boundary: Boundary
    written: tuple[SSAValue, ...]  # the arguments whose memory it may write to
    program: Program  # of a counted loop, it takes the trip at which to stop last


def _boundary(op: array.LoopOp, liveness: Liveness) -> Boundary:
    """The driver takes each exit itself, because only it can box the results."""
    boundary, inner = boundary_of_trips(op, liveness), defined_in([op])
    leaves = (each for each in op.walk() if isinstance(each, array.LeaveOp))
    ways = (
        WayOut(each, tuple({v: None for v in sources_of(each.operands) if v in inner})) for each in leaves
    )
    return boundary._replace(ways_out=(*boundary.ways_out, *ways))


def _part(op: array.LoopOp, exits: Sequence[sig.Exit], liveness: Liveness, threads: int | None) -> LoopPart:
    boundary = _boundary(op, liveness)
    function: Any = op
    while function.parent_op().parent_op() is not None:
        function = function.parent_op()
    aliases, writes = Aliases(function), effects(op).writes
    buffers = (each for each in boundary.arguments if isinstance(each.type, BufferType))
    written = tuple(each for each in buffers if any(aliases.may_alias(each, w.buffer) for w in writes))
    stop = Block(arg_types=[ScalarType.of(INT64)]).args
    raising = [
        replace(each, finish=functools.partial(trips.take_exit, number)) for number, each in enumerate(exits)
    ]
    module, interface = outline(boundary._replace(arguments=(*boundary.arguments, *stop)), raising, aliases)
    entry = host_function(module).body.block
    copy = next(each for each in entry.ops if isinstance(each, array.LoopOp))
    if copy.form.trips is not None:
        copy.form = copy.form._replace(trips=Poly.of(entry.args[-1]) - Poly.of(entry.args[0]))
    for check in (each for each in copy.walk() if isinstance(each, array.CheckOp) and each.form.exit < 0):
        way_out = sig.Exit((), finish=functools.partial(trips.take_exit, check.form.exit))
        check.form = check.form._replace(exit=len(interface.exits))
        interface = interface._replace(exits=(*interface.exits, way_out))
    return LoopPart(
        boundary, written, program_of(f"{module}{interface}", lambda: (module, interface), threads)
    )


def _is_split(item: Any) -> bool:
    return isinstance(item, Pointer) and item.memory.is_split


def split_values(frame: Frame, op: array.LoopOp, liveness: Liveness) -> list[Value]:
    """Those that the loop uses. Its counter and carried values are in the frame."""
    items: Iterable[Any] = map(frame.values.get, liveness.last_users(op.body))
    return [item.memory.value for item in items if _is_split(item)]


def walks_rows(frame: Frame, op: array.LoopOp, trips: int, liveness: Liveness) -> bool:
    """Whether it is plain that the loop goes through a split array a little at a time."""
    totals = [value.split.rows.total for value in split_values(frame, op, liveness) if value.split]
    nested = list(op.body.walk())
    if not totals or (trips <= _FEW_TRIPS and not any(isinstance(each, array.LoopOp) for each in nested)):
        return False
    accesses = (
        view for each in nested if isinstance(each, STATEMENTS) for view in array.accesses_in(each.form)
    )
    return all(
        all(atom in frame.values for atom in extent.atoms())
        and not any(total <= 2 * frame.integer(extent) <= 2 * total for total in totals)
        for view in accesses
        if isinstance(view, View)
        for extent in view.shape
    )


def runs_on_workers(frame: Frame, op: array.LoopOp, liveness: Liveness) -> bool:
    """Not if it has no split array, if it may print, or if it makes arrays that outlive it."""
    boundary = _boundary(op, liveness)
    results = (value for way in boundary.ways_out for value in way.values)
    return (
        any(_is_split(frame.values.get(value)) for value in boundary.arguments)
        and not any(isinstance(value.type, BufferType) for value in results)
        and all(each.form.targets for each in op.walk() if isinstance(each, array.CallOp))
    )


def run(
    frame: Frame, op: array.LoopOp, exits: Sequence[sig.Exit], liveness: Liveness, parts: dict[Any, LoopPart]
) -> tuple[WayOut, list[Any]]:
    """The trips that are left. The counter and the carried values are in the frame."""
    if op not in parts:
        parts[op] = _part(op, exits, liveness, frame.session.threads)
    boundary = parts[op].boundary
    items = [frame.resolved(frame.item(value)) for value in boundary.arguments]
    stop = 0 if op.form.trips is None else frame.integer(op.form.trips)
    if runs_on_workers(frame, op, liveness):
        number, values = _Remote(frame, op, parts[op], items).run(stop)
    else:
        number, values = _on_driver(frame, parts[op], items, stop)
    return boundary.ways_out[number], values


def _on_driver(frame: Frame, part: LoopPart, items: list[Any], stop: int) -> tuple[int, list[Any]]:
    boundary, _, program = part
    session, memories = frame.session, [item.memory for item in items if isinstance(item, Pointer)]
    localise(session, memories)
    for memory in _written(frame, part):
        session.writable(memory)

    def argument(value: SSAValue, item: Any) -> Any:
        if isinstance(item, Pointer):
            return trips.pointing(item.memory.readable(), item.start, dtype_of(value))
        return item if item is not None else _placeholder(value)

    def result(value: SSAValue, item: Any) -> Any:
        if not isinstance(item, Buffer):
            return dtype_of(value).type(item)
        address = item.memory.ctypes.data + item.start * item.dtype.itemsize
        for memory in memories:
            if np.may_share_memory(cells := memory.readable(), item.memory):
                return Pointer(memory, address - cells.ctypes.data)
        memories.append(session.memory(item.dtype, item.memory.shape, cells=item.memory))
        return Pointer(memories[-1], address - item.memory.ctypes.data)

    number, *values = program(1, [*map(argument, boundary.arguments, items), stop])
    return number, [*map(result, boundary.ways_out[number].values, values)]


def _placeholder(value: SSAValue) -> Any:
    return absent(dtype_of(value)) if isinstance(value.type, BufferType) else dtype_of(value).type(0)


def _plain(index: Poly) -> Poly:
    """Without the copies that the front end has made to note bounds on."""
    op = index.atom.owner if isinstance(index.atom, SSAValue) else None
    if isinstance(op, array.ApplyOp) and op.form.operation == "positive":
        (copied,) = op.form.operands
        return index if isinstance(copied, Literal) else _plain(Poly.of(copied))
    return index


def _root(buffer: SSAValue) -> SSAValue:
    return next(sources_of([buffer]))


def _written(frame: Frame, part: LoopPart) -> list[Memory]:
    return list({pointer.memory: None for pointer in map(frame.item, part.written) if pointer is not None})


class _Remote:
    def __init__(self, frame: Frame, op: array.LoopOp, part: LoopPart, items: list[Any]) -> None:
        self.frame, self.session, self.op, self.part, self.items = frame, frame.session, op, part, items
        self.memories = list({item.memory: None for item in items if isinstance(item, Pointer)})
        self.written = _written(frame, part)

    def _by_rows(self, stop: int) -> tuple[Rows | None, set[Memory]]:
        """The partitions, if the loop can follow them, and the memories where trip i touches only row i."""
        frame, counter, (writes, reads) = self.frame, Poly.of(self.op.body.args[0]), effects(self.op)
        aligned = set(self.memories)
        for access in (*writes, *reads):
            root = _root(access.buffer)
            if not isinstance(pointer := frame.values.get(root), Pointer):
                if isinstance(root.owner, array.AllocOp):
                    continue
                return None, set()
            memory = pointer.memory
            known = all(
                value in frame.values and not self.op.is_ancestor(value.owner)
                for value in sources_of([access.buffer])
            )
            held = memory.captured().shape
            if not (
                isinstance(access, View)
                and known
                and any(_plain(index) == counter for index in access.indices[:1])
                and frame.item(access.buffer).start == 0
                and tuple(map(frame.integers, array.layout(access.buffer))) == (held, dense_strides(held))
                and dtype_of(access) == memory.dtype
            ):
                aligned.discard(memory)
        split = [memory.captured() for memory in self.memories if memory.captured().split]
        largest = max(split, key=lambda value: value.nbytes)
        assert largest.split is not None
        rows = largest.split.rows
        aligned = {memory for memory in aligned if memory.captured().shape[:1] == (rows.total,)}
        follows = any(memory.captured() is largest for memory in aligned) and 0 < stop <= rows.total
        handed_on = sum(each.captured().nbytes for each in self.written if each not in aligned)
        is_cheaper = handed_on * len(rows.counts) <= largest.nbytes
        return (rows, aligned) if follows and is_cheaper else (None, set())

    def run(self, stop: int) -> tuple[int, list[Any]]:
        session, (boundary, _, program), inputs = self.session, self.part, graphs.Inputs()
        rows, aligned = self._by_rows(stop)
        session.note("each partition runs its own trips" if rows else "one task runs the loop")
        values = {
            memory: arrays.resplit(
                session, memory.captured(), Split(0, rows) if rows and memory in aligned else None
            )
            for memory in self.memories
        }
        session.build(values.values())
        passed = [memory for memory in self.written if memory not in aligned]
        stored = [memory for memory in self.written if memory in aligned]
        slots = [value for way in boundary.ways_out for value in way.values]

        def argument(value: SSAValue, item: Any) -> Any:
            if not isinstance(item, Pointer):
                return item if item is not None else _placeholder(value)
            row = math.prod(values[item.memory].shape[1:]) if item.memory in aligned else 0
            return trips.Address(self.memories.index(item.memory), item.start, row, dtype_of(value))

        count = len(rows.counts) if rows else 1
        loop = trips.Loop(
            program,
            tuple(map(inputs.operand, values.values())),
            tuple(inputs.constants),
            tuple(map(argument, boundary.arguments, self.items)),
            tuple(tuple(map(dtype_of, way.values)) for way in boundary.ways_out),
            tuple(map(self.memories.index, passed)),
            tuple(map(self.memories.index, stored)),
            count,
            session.position,
        )
        is_chained = bool(passed or slots or len(boundary.ways_out) > 1)
        blocks, state = self._tasks(loop, inputs, rows, stop, is_chained)

        def from_state(number: int, dtype: Any, shape: tuple[int, ...] = ()) -> Value:
            return Value(dtype, shape, blocks=state._replace(item=number), position=session.position)

        scalars = [from_state(n, dtype) for n, dtype in enumerate([INT64, *map(dtype_of, slots)])]
        results = [
            *(from_state(n, each.dtype, values[each].shape) for n, each in enumerate(passed, len(scalars))),
            *(
                values[each].like(values[each].split, blocks=blocks._replace(item=n))
                for n, each in enumerate(stored, 1)
            ),
        ]
        return self._finish(scalars, dict(zip([*passed, *stored], results)))

    def _finish(self, scalars: list[Value], results: dict[Memory, Value]) -> tuple[int, list[Any]]:
        """The first scalar is the way out. Unless that is in doubt, no task runs yet."""
        session, ways_out, number = self.session, self.part.boundary.ways_out, 0
        way, *held = map(session.holding, scalars)
        written = {memory: session.holding(value) for memory, value in results.items()}
        if len(ways_out) > 1 or any(isinstance(each, array.CheckOp) for each in self.op.walk()):
            for value in results.values():
                value.is_carried = True
            number = int(self.frame.resolved(way))
        localise(session, [result for memory, result in written.items() if memory.is_visible])
        for memory, result in written.items():
            if memory.is_visible:
                session.writable(memory)[...] = result.readable()
            else:
                memory.assign(result.captured())
        first = sum(len(each.values) for each in ways_out[:number])
        return number, held[first : first + len(ways_out[number].values)]

    def _tasks(
        self, loop: trips.Loop, inputs: graphs.Inputs, rows: Rows | None, stop: int, is_chained: bool
    ) -> tuple[Blocks, Blocks]:
        """Each partition's task, and the last state."""
        shared, name, done = inputs.share(loop), graphs.new_name("trips"), int(self.items[0])
        layer: dict[Any, Any] = {}
        for number in range(loop.partitions):
            start, end = rows.starts[number : number + 2] if rows else (0, stop)
            span = start, max(start, done), max(start, done, min(end, stop))
            before = TaskRef((name, number - 1, "state")) if number and is_chained else None
            key, state = (name, number), (name, number, "state")
            layer[key] = Task(
                key, trips.run_trips, shared, inputs.extents_at(number), span, before, *inputs.nodes(number)
            )
            layer[state] = Task(state, trips.state_of, TaskRef(key))
        states = [TaskRef((name, number, "state")) for number in range(loop.partitions)]
        last = (name, "last")
        layer[last] = Task(last, trips.last_of, *(states[-1:] if is_chained else states))
        graph = graphs.graph_of(name, layer, inputs.sources)
        return Blocks(graph, [(name, number) for number in range(loop.partitions)]), Blocks(graph, [last])
