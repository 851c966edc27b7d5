"""Gives a compiled loop to the workers.

If trip i touches only row i of each split array, each partition runs its own trips, and passes what they
carry on to the next. Any other loop needs its arrays whole, in one task.
"""

import math
from typing import Any

from dask.task_spec import Task, TaskRef
from xdsl.ir import SSAValue

from fusile.analysis.effects import effects
from fusile.analysis.liveness import sources_of
from fusile.cluster import arrays, graphs, trips
from fusile.cluster.frames import Frame, Pointer
from fusile.cluster.loop_parts import LoopPart, placeholder, written_memories
from fusile.cluster.splitting import localise
from fusile.cluster.values import Blocks, Memory, Rows, Split, Value
from fusile.cluster.windows import dense_strides
from fusile.dialects import array
from fusile.dialects.array import View, dtype_of
from fusile.dialects.forms import Literal
from fusile.dialects.poly import Poly
from fusile.dialects.walking import walk
from fusile.operations import INT64


def _plain(index: Poly) -> Poly:
    """Without the copies that the front end has made to note bounds on."""
    op = index.atom.owner if isinstance(index.atom, SSAValue) else None
    if isinstance(op, array.ApplyOp) and op.form.operation == "positive":
        (copied,) = op.form.operands
        return index if isinstance(copied, Literal) else _plain(Poly.of(copied))
    return index


def _root(buffer: SSAValue) -> SSAValue:
    return next(sources_of([buffer]))


class RemoteLoop:
    def __init__(self, frame: Frame, op: array.LoopOp, part: LoopPart, items: list[Any]) -> None:
        self.frame, self.session, self.op, self.part, self.items = frame, frame.session, op, part, items
        self.memories = list({item.memory: None for item in items if isinstance(item, Pointer)})
        self.written = written_memories(frame, part)
        self.may_fail = any(isinstance(each, array.CheckOp) for each in walk(op))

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
                return item if item is not None else placeholder(value)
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
        shows_failure = self.may_fail and any(memory.is_argument for memory in stored)
        is_chained = bool(passed or slots or len(boundary.ways_out) > 1 or shows_failure)
        blocks, state, checked = self._tasks(loop, inputs, rows, stop, is_chained)

        def item(of: Blocks, number: int, dtype: Any, shape: tuple[int, ...] = ()) -> Value:
            return Value(dtype, shape, blocks=of._replace(item=number), position=session.position)

        scalars = [item(checked, n, dtype) for n, dtype in enumerate([INT64, *map(dtype_of, slots)])]
        results = [
            *(item(state, n, each.dtype, values[each].shape) for n, each in enumerate(passed, -len(passed))),
            *(
                values[each].like(values[each].split, blocks=blocks._replace(item=n))
                for n, each in enumerate(stored, 1)
            ),
        ]
        return self._finish(scalars, dict(zip([*passed, *stored], results)))

    def _finish(self, scalars: list[Value], results: dict[Memory, Value]) -> tuple[int, list[Any]]:
        """The first scalar is the way out. Unless that is in doubt, no task runs yet."""
        session, ways_out, number = self.session, self.part.boundary.ways_out, 0
        held = [*map(session.holding, scalars)]
        written = {memory: session.holding(value) for memory, value in results.items()}
        if len(ways_out) > 1 or self.may_fail:
            for value in results.values():
                value.is_carried = True
            try:
                number = int(self.frame.resolved(held[0]))
            except trips.Left:
                for memory in held:  # or each later pass would ask for them, and fail again
                    memory.value = None
                self._take({memory: result for memory, result in written.items() if memory.is_argument})
                raise
        self._take(written)
        first = 1 + sum(len(each.values) for each in ways_out[:number])
        return number, held[first : first + len(ways_out[number].values)]

    def _take(self, written: dict[Memory, Memory]) -> None:
        localise(self.session, [result for memory, result in written.items() if memory.is_visible])
        for memory, result in written.items():
            if memory.is_visible:
                self.session.writable(memory)[...] = result.readable()
            else:
                memory.assign(result.captured())

    def _tasks(
        self, loop: trips.Loop, inputs: graphs.Inputs, rows: Rows | None, stop: int, is_chained: bool
    ) -> tuple[Blocks, Blocks, Blocks]:
        """Each partition's task, the last state, and that again from a task that raises its failure."""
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
        last, checked = (name, "last"), (name, "checked")
        layer[last] = Task(last, trips.last_of, *(states[-1:] if is_chained else states))
        layer[checked] = Task(checked, trips.checked, TaskRef(last))
        graph, keys = (
            graphs.graph_of(name, layer, inputs.sources),
            [(name, n) for n in range(loop.partitions)],
        )
        return Blocks(graph, keys), Blocks(graph, [last]), Blocks(graph, [checked])
