"""Builds the Dask tasks that compute values.

A value's *level* counts the reductions over the rows that it waits for. Each level has one task for its small
work, and then one pipeline, with a task for each partition. A pipeline computes again the row-local values
that it needs, unless a loop has carried them.
"""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import DataNode, Task, TaskRef

from fusile.cluster import tasks
from fusile.cluster.outlining import Extent, Outliner
from fusile.cluster.values import SMALL, Blocks, Rows, Statement, Value, ancestry
from fusile.cluster.windows import Number, mapped

FAN_IN = 16


class Pass(NamedTuple):
    """One pipeline, as it has been put into a graph."""

    members: list[Value]
    arguments: list[Value | Number | Extent]
    results: list[Value]
    rows: Rows
    program: tasks.Program


def new_name(kind: str) -> str:
    return f"{kind}-{uuid.uuid4().hex}"


def graph_of(name: str, layer: dict[Any, Any], sources: Iterable[Blocks] = ()) -> Any:
    sources = list(sources)
    merged = HighLevelGraph.merge(*(each.graph for each in sources))
    needs = {each.keys[0][0] for each in sources}
    return HighLevelGraph(
        {**merged.layers, name: MaterializedLayer(layer)}, {**merged.dependencies, name: needs}
    )


def block_keys(name: str, value: Value) -> list[Any]:
    """As a Dask array names its chunks."""
    if value.split is None:
        return [(name, *[0] * len(value.shape))]
    before, after = [0] * value.split.axis, [0] * (len(value.shape) - value.split.axis - 1)
    return [(name, *before, number, *after) for number in range(len(value.split.rows.counts))]


def source_blocks(value: Value) -> Blocks:
    """Of a value that no statement computes, or whose tasks exist."""
    if value.blocks is not None:
        return value.blocks
    keys = block_keys(name := new_name("read" if value.reader else "broadcast"), value)
    if value.cells is not None:
        nodes = [DataNode(keys[0], value.cells.reshape(value.shape))]
    else:
        assert value.reader is not None and value.split is not None
        starts = value.split.rows.starts
        nodes = [
            Task(key, tasks.selected, value.reader(*span), None)
            for key, *span in zip(keys, starts, starts[1:])
        ]
    return Blocks(graph_of(name, dict(zip(keys, nodes))), keys)


def picked(blocks: Blocks, keys: Sequence[Any]) -> Blocks:
    """Tasks under these keys, which give the value and nothing else."""
    layer = {key: Task(key, tasks.selected, TaskRef(old), blocks.item) for key, old in zip(keys, blocks.keys)}
    return Blocks(graph_of(keys[0][0], layer, [blocks]), list(keys))


class Inputs:
    """What the tasks of one layer read. Values that one task has computed arrive together."""

    def __init__(self) -> None:
        self.sources: list[Blocks] = []
        self.constants: list[Any] = []
        self.extents: dict[Extent, int] = {}
        self._inputs: dict[Any, Blocks | Value] = {}

    def extent(self, extent: Extent) -> int:
        return self.extents.setdefault(extent, len(self.extents))

    def described(
        self, value: Value, source: int | None = None, item: int | str | None = None
    ) -> tasks.Operand:
        if value.split is None:
            return tasks.Operand(source, item, value.dtype, value.shape)
        shape = tuple(None if n == value.split.axis else extent for n, extent in enumerate(value.shape))
        return tasks.Operand(source, item, value.dtype, shape, self.extent(Extent(value.split.rows)))

    def operand(self, value: Value) -> tasks.Operand:
        if value.is_blank:
            return self.described(value)
        if value.cells is not None and value.blocks is None:
            if value.nbytes <= SMALL:
                self.constants.append(value.cells)
                return self.described(value, -1, len(self.constants) - 1)
            value.blocks = source_blocks(value)
        blocks = value.blocks
        # A task reads a file's rows itself, so that they are gone when it ends.
        key = value if blocks is None else blocks.keys[0]
        if key not in self._inputs:
            self._inputs[key] = blocks or value
            self.sources += filter(None, [blocks])
        return self.described(value, list(self._inputs).index(key), blocks.item if blocks else None)

    def nodes(self, partition: int) -> list[Any]:
        def node(source: Blocks | Value) -> Any:
            if isinstance(source, Blocks):
                return TaskRef(source.keys[partition if len(source.keys) > 1 else 0])
            assert source.reader is not None and source.split is not None
            return source.reader(*source.split.rows.starts[partition : partition + 2])

        return [*map(node, self._inputs.values())]

    def extents_at(self, partition: int) -> tuple[int, ...]:
        return tuple(extent.at(partition) for extent in self.extents)

    def share(self, thing: Any) -> Any:
        """A reference to something that each worker gets once."""
        key = (new_name("broadcast"), 0)
        self.sources.append(Blocks(graph_of(key[0], {key: DataNode(key, thing)}), [key]))
        return TaskRef(key)


def _statement(value: Value) -> Statement:
    assert value.statement is not None
    return value.statement


def build(wanted: Iterable[Value], threads: int | None) -> list[Pass]:
    """Give these values `blocks`, and any others that the tasks store on the way."""
    needed = dict.fromkeys(value for value in wanted if value.statement)
    levels: dict[Value, int] = {}
    for value in ancestry(needed, lambda each: each.statement is not None):
        statement = _statement(value)
        levels[value] = max((levels.get(each, 0) for each in statement.inputs), default=0) + bool(
            statement.combine
        )
    plans: list[tuple[list[Value], list[Value]]] = []

    def plan(results: list[Value], is_member: Any) -> None:
        members = ancestry(results, lambda each: each in levels and is_member(each))
        inputs = (each for member in members for each in _statement(member).inputs)
        needed.update((each, None) for each in inputs if each in levels and each not in members)
        plans.append((members, results))

    for level in range(max(levels.values(), default=-1), -1, -1):
        families: dict[Rows, list[Value]] = {}
        for value in needed:
            _, _, rows, combine = _statement(value)
            if rows is not None and levels[value] - bool(combine) == level:
                families.setdefault(rows.family, []).append(value)
        for results in families.values():
            plan(
                results,
                lambda each, level=level: each.split and not (each.is_carried and levels[each] < level),
            )
        if results := [each for each in needed if levels[each] == level and _statement(each).rows is None]:
            plan(results, lambda each, level=level: levels[each] == level and _statement(each).rows is None)
    passes = []
    for members, results in reversed(plans):
        if _statement(results[0]).rows is None:
            _add_stage(members, results)
        else:
            passes.append(_add_pipeline(members, results, threads))
    for value in needed:
        value.statement = None
    return passes


def _add_pipeline(members: list[Value], results: list[Value], threads: int | None) -> Pass:
    rows = _statement(results[0]).rows
    assert rows is not None
    results = sorted(results, key=lambda each: (each.split is not None, each.serial))
    partials, stored = ([each for each in results if bool(each.split) == kind] for kind in (False, True))
    outliner, inputs, count = Outliner(members, results), Inputs(), len(rows.counts)

    def argument(given: Value | Number | Extent) -> tasks.Operand | Number | int:
        if isinstance(given, Value):
            return inputs.operand(given)
        return inputs.extent(given) if isinstance(given, Extent) else given

    program, arguments = outliner.program(threads), tuple(map(argument, outliner.arguments))
    shapes, position = tuple(map(inputs.described, results)), results[-1].position
    shared = inputs.share(
        tasks.Pipeline(program, arguments, tuple(inputs.constants), shapes, len(partials), count, position)
    )
    name, is_alone = new_name("pipeline"), len(stored) + bool(partials) == 1
    keys = block_keys(name, stored[0]) if stored and is_alone else [(name, number) for number in range(count)]
    layer = {
        key: Task(key, tasks.run_pipeline, shared, inputs.extents_at(number), *inputs.nodes(number))
        for number, key in enumerate(keys)
    }
    blocks = Blocks(graph_of(name, layer, inputs.sources), keys)
    for number, value in enumerate(stored, bool(partials)):
        value.blocks = blocks._replace(item=None if is_alone else number)
    if partials:
        if not is_alone:  # so that the partitions stay where they are
            name = new_name("partial")
            blocks = picked(blocks._replace(item=0), [(name, number) for number in range(count)])
        total = _tree(blocks, tuple(_statement(each).combine for each in partials))
        for number, value in enumerate(partials):
            value.blocks = total._replace(item=number)
    for member in members:
        member.runs += 1
    return Pass(members, outliner.arguments, results, rows.family, program)


def _tree(blocks: Blocks, operations: tuple[str | None, ...]) -> Blocks:
    while len(blocks.keys) > 1:
        name, layer = new_name("combine"), {}
        for number, first in enumerate(range(0, len(blocks.keys), FAN_IN)):
            group = map(TaskRef, blocks.keys[first : first + FAN_IN])
            layer[name, number] = Task((name, number), tasks.combine, operations, *group)
        blocks = Blocks(graph_of(name, layer, [blocks]), list(layer))
    return blocks


def _add_stage(members: list[Value], results: list[Value]) -> None:
    inputs, own = Inputs(), set(members)
    outer = dict.fromkeys(each for member in members for each in _statement(member).inputs if each not in own)
    operands = tuple(map(inputs.operand, outer))
    numbers = {value: number for number, value in enumerate([*outer, *members])}

    def step(value: Value) -> tasks.Step:
        kind, (target, *rest), *_ = _statement(value)
        form = (
            replace(target, of=numbers[value]),
            *mapped(tuple(rest), lambda w: replace(w, of=numbers[w.of])),
        )
        return tasks.Step(kind, form, numbers.get(target.of), value.dtype, value.shape, value.position)

    shapes = tuple((numbers[each], each.shape) for each in results)
    stage = tasks.Stage(operands, tuple(inputs.constants), tuple(map(step, members)), shapes)
    key = (new_name("stage"), 0)
    graph = graph_of(key[0], {key: Task(key, tasks.run_stage, stage, *inputs.nodes(0))}, inputs.sources)
    for number, value in enumerate(results):
        value.blocks = Blocks(graph, [key], number)
