"""Follows the data through a host program: which step reads what an earlier step, or trip, has written."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue

from fusile.analysis.aliasing import Aliases, allocation_of
from fusile.analysis.effects import effects
from fusile.analysis.sizes import estimate
from fusile.analysis.steps import is_ending, is_step, step_in_python, step_of, ways_out
from fusile.analysis.structure import is_inside, source_line
from fusile.analysis.traffic import bytes_moved, is_guessed
from fusile.dialects import array
from fusile.dialects.array import BufferType, dtype_of
from fusile.dialects.walking import walk
from fusile.runtime.profile import Step

# Where a value comes from: a node's number and words for its result, or None and an input's name.
Sources: TypeAlias = dict[tuple[int | None, str], None]


@dataclass
class Node:
    step: Step
    bytes: int
    inputs: dict[str, None] = field(default_factory=dict)
    outputs: dict[str, None] = field(default_factory=dict)


class Loop(NamedTuple):
    label: str
    first: int  # of the nodes inside it
    last: int
    depth: int


class Flow(NamedTuple):
    nodes: list[Node]  # in the order in which they run
    edges: dict[tuple[int, int], dict[str, None]]  # one that does not go forward leads to the next trip
    loops: list[Loop]


def flow_of(function: func.FuncOp, on_device: Collection[str] = (), *, in_python: bool = False) -> Flow:
    follower = _Follower(function, on_device, in_python)
    for _ in range(2):  # the second time, each loop starts with what its last trip has left
        follower.walk()
    return Flow(follower.nodes, follower.edges, list(follower.loops.values()))


def _is_array(value: object) -> bool:
    return isinstance(value, SSAValue) and isinstance(value.type, BufferType)


def _described(buffer: SSAValue, name: str | None = None) -> str:
    shape: Sequence[str] = ()
    if isinstance(buffer.owner, array.AllocOp | array.StridedOp):
        extents = array.layout(buffer).shape
        shape = ["?" if is_guessed(each) else str(estimate(each)) for each in extents]
    words = (
        name or allocation_of(buffer).name_hint,
        "\N{MULTIPLICATION SIGN}".join(shape),
        dtype_of(buffer).name,
    )
    return " ".join(filter(None, words))


class _Follower:
    def __init__(self, function: func.FuncOp, on_device: Collection[str], in_python: bool) -> None:
        self.nodes: list[Node] = []
        self.edges: dict[tuple[int, int], dict[str, None]] = {}
        self.loops: dict[Operation, Loop] = {}
        self._entry, self._aliases = function.body.block, Aliases(function)
        self._on_device, self._in_python = on_device, in_python
        self._numbers: dict[Operation, int] = {}
        self._sources: dict[SSAValue, Sources] = {}
        self._passed: dict[int, list[Sources]] = {}  # by the jumps to each label
        self._left: dict[Operation, dict[SSAValue, Sources]] = {}  # in memory, by each loop

    def walk(self) -> None:
        self._sources = {}
        self._block(self._entry, 0)

    def _of(self, values: Iterable[object]) -> Sources:
        found: Sources = {}
        for value in (each for each in values if isinstance(each, SSAValue)):
            memory = allocation_of(value)
            if memory.owner is self._entry and _is_array(memory):
                found |= self._sources.get(memory, {(None, memory.name_hint or ""): None})
            else:
                found |= self._sources.get(memory, {})
        return found

    def _block(self, block: Block, depth: int) -> None:
        for op in block.ops:
            if is_step(op) and not (self._in_python and op.regions):
                self._step(op)
            elif isinstance(op, array.LoopOp):
                self._loop(op, depth)
            elif isinstance(op, array.JumpOp):
                given = [self._of([value]) for value in op.form.values]
                earlier = self._passed.get(op.form.label, given)
                self._passed[op.form.label] = [old | new for old, new in zip(earlier, given)]
            elif is_ending(op):
                self._results(op)
            elif isinstance(op, array.StoreOp):
                memory = op.form.target.buffer
                self._sources[allocation_of(memory)] = self._of([memory, op.form.value])
            elif op.regions:
                self._block(op.regions[0].block, depth)
                if isinstance(op, array.ScopeOp):
                    self._sources.update(zip(op.results, self._passed.get(op.form.label, ())))
            elif not isinstance(op, array.AllocOp | array.StridedOp):
                self._sources |= dict.fromkeys(op.results, self._of(op.operands))

    def _results(self, op: array.LeaveOp) -> None:
        for word in op.form.words:
            for number, label in self._of([word]):
                if number is not None:
                    self.nodes[number].outputs[f"result {label}" if _is_array(word) else "result"] = None

    def _loop(self, op: array.LoopOp, depth: int) -> None:
        label, trips, initial = op.form
        for memory, sources in self._left.get(op, {}).items():
            self._sources[memory] = self._of([memory]) | sources
        for place, value in enumerate(op.body.args[1:]):
            carried = self._passed[label][place] if label in self._passed else {}
            self._sources[value] = self._of([initial[place]]) | carried
        first = len(self.nodes)
        self._block(op.body, depth + 1)
        written = {allocation_of(write.buffer) for write in effects(op).writes}
        self._left[op] = {each: self._of([each]) for each in written if not is_inside(each, op)}
        self._sources.update(zip(op.results, self._passed.get(label, ())))
        if len(self.nodes) > first:
            count = (
                f", {'up to ' * bool(ways_out(op))}{estimate(trips):,} trips"
                if trips is not None and not is_guessed(trips)
                else ""
            )
            where = f" at line {line[1]}" if (line := source_line(op)) else ""
            self.loops[op] = Loop(f"loop{where}{count}", first, len(self.nodes) - 1, depth)

    def _step(self, op: Operation) -> None:
        if op not in self._numbers:
            self._numbers[op] = len(self.nodes)
            step = (step_in_python(op) if self._in_python else None) or step_of(op, self._on_device)
            self.nodes.append(Node(step, max(0, estimate(bytes_moved(op, self._aliases)))))
        number, (writes, reads) = self._numbers[op], effects(op)
        node, read = self.nodes[number], [each.buffer for each in reads]
        operands = (value for each in walk(op) for value in each.operands)
        used = [*read, *(value for value in operands if not _is_array(value))]
        used += filter(_is_array, op.operands if isinstance(op, array.LoopOp) else ())
        for value in dict.fromkeys(used):
            for source, label in self._of([value]):
                if source is not None:
                    self.edges.setdefault((source, number), {})[label] = None
                else:
                    node.inputs[_described(value, label) if _is_array(value) else label or "input"] = None
        for buffer in (each.buffer for each in writes if not is_inside(allocation_of(each.buffer), op)):
            memory, label = allocation_of(buffer), _described(buffer)
            # Unless the step has read the array, it may be filling in only a part of it.
            kept = {} if memory in map(allocation_of, read) else self._sources.get(memory, {})
            self._sources[memory] = kept | {(number, label): None}
            if memory.owner is self._entry:
                node.outputs[f"writes {label}"] = None
        self._sources |= {result: {(number, "value"): None} for result in op.results}
