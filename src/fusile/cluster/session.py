"""One run of a program on a cluster: when tasks are submitted, and what the workers keep."""

import sys
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from fusile.cluster import graphs, tasks
from fusile.cluster.connection import Cluster
from fusile.cluster.graphs import Pass
from fusile.cluster.values import SMALL, Blocks, Memory, Rows, Value, ancestry
from fusile.errors import Position, ScriptError
from fusile.operations import DType

_NARROW = 4  # a value this many times smaller than what it is computed from is cheap to keep
_MOST_RECOMPUTED = 64  # statements
_LARGE = 16 << 20  # bytes in one place, which are worth a warning


class Handover(NamedTuple):
    """Work that is no pipeline."""

    position: Position | None
    what: str
    nbytes: int = 0  # that it moves


def _is_recomputed(value: Value) -> bool:
    return value.split is not None and not value.is_carried


class Session:
    """Without a `cluster` it is a rehearsal: nothing runs, and every result is zeros."""

    def __init__(self, cluster: Cluster | None, threads: int | None = None, *, logs: bool = False) -> None:
        self.cluster, self.threads = cluster, threads
        self.log: list[Pass | Handover] | None = [] if logs else None
        self.position: Position | None = None
        self.partitionings: dict[int, Rows] = {}  # by their totals
        self.deferred = 0  # statements since tasks were last submitted
        self.split_statements = self.handovers = 0
        self.warn: Callable[[ScriptError], None] | None = None
        self._warned: set[Position | None] = set()
        self._memories = weakref.WeakSet[Memory]()
        self._held = weakref.WeakSet[Value]()
        self.held_tables = weakref.WeakKeyDictionary[Any, int]()  # bytes, by the frame that they are of

    def memory(self, dtype: DType, shape: tuple[int, ...], **contents: Any) -> Memory:
        self._memories.add(memory := Memory(dtype, shape, **contents))
        return memory

    def holding(self, value: Value) -> Memory:
        if value.split is not None:
            self.partitionings.setdefault(value.split.rows.total, value.split.rows)
        return self.memory(value.dtype, value.shape, value=value)

    def note(self, what: str, nbytes: int = 0) -> None:
        self.handovers, self.deferred = self.handovers + 1, self.deferred + 1
        if self.log is not None:
            self.log.append(Handover(self.position, what, nbytes))

    def note_gathered(self, what: str, nbytes: int) -> None:
        """Notes that one process holds so many bytes, and warns if they are many; once for each line."""
        self.note(what, nbytes)
        line = self.position and self.position._replace(column=0)
        if self.warn is not None and nbytes >= _LARGE and line not in self._warned:
            self._warned.add(line)
            self.warn(ScriptError(f"{nbytes >> 20} MiB in one process: {what}", position=self.position))

    def live(self) -> list[Value]:
        values = {memory.value for memory in self._memories if memory.value is not None}
        return sorted(values, key=lambda value: value.serial)

    @property
    def room(self) -> int:
        """The bytes that the workers can still keep."""
        held = sum(value.nbytes for value in self._held) + sum(self.held_tables.values())
        return (self.cluster.room if self.cluster else sys.maxsize) - held

    def hold(self, value: Value, blocks: Blocks) -> None:
        """These tasks have been submitted, and the workers keep their results."""
        value.blocks = blocks
        self._held.add(value)

    def store(self, values: Sequence[Value]) -> None:
        """Have the workers compute and keep these, whether or not there is room."""
        if away := [value for value in values if value.cells is None]:
            self.settle(stored=away)
        for value in away:
            value.reader, value.derived = None, {}

    def writable(self, memory: Memory) -> Any:
        """The cells of a local memory. The caller's arrays may overlap, so no copy of one stays valid."""
        for other in list(self._memories) if memory.is_visible else ():
            if other.is_visible:
                other.value = None
        return memory.writable()

    def build(self, values: Iterable[Value]) -> None:
        passes = graphs.build(values, self.threads)
        if self.log is not None:
            self.log += passes

    def fetch(self, values: Sequence[Value]) -> None:
        """Bring the cells of these values to the client."""
        if missing := [value for value in dict.fromkeys(values) if value.cells is None]:
            self.settle(missing)

    def settle(self, wanted: Sequence[Value] = (), stored: Sequence[Value] = ()) -> None:
        """Fetch the `wanted` values, which are replicated, and wait until the workers keep the `stored` ones.

        The same tasks compute every small value that the program may still need, so that reductions over
        the same rows share one pass.
        """
        live = self.live()
        recomputed = ancestry(filter(_is_recomputed, live), _is_recomputed)
        needed = [
            *live,
            *(each for value in recomputed if value.statement for each in value.statement.inputs),
        ]
        needed = [value for value in dict.fromkeys(needed) if value.cells is None and value not in self._held]
        small = (value for value in needed if value.split is None and value.nbytes <= SMALL)
        fetched = list(dict.fromkeys([*wanted, *small]))
        carried = [
            value for value in needed if (value.is_carried or not value.split) and value not in fetched
        ]
        carried = [value for value in dict.fromkeys([*carried, *stored]) if value not in fetched]
        kept = self._worth_keeping(live, ancestry([*fetched, *carried]), carried)
        for value in kept:
            if value.statement is None:
                value.blocks = graphs.source_blocks(value)
        self.build([*fetched, *kept])
        if fetched or kept:
            self._submit(fetched, kept, waits=bool(stored))
        self.deferred = 0

    def _worth_keeping(self, live: list[Value], used: list[Value], carried: list[Value]) -> list[Value]:
        """What this pass reads or computes anyway, and a later one may want. The rest streams."""
        derived = [each for value in live for each in value.derived.values()]
        reachable, named = set(ancestry([*live, *derived])), set(live)
        room, kept = self.room, list(carried)
        for value in sorted(used, key=lambda value: value.statement is not None):
            if value in self._held or value in kept or (value.split is None and value.nbytes <= SMALL):
                continue
            if value.statement is None:
                is_wanted, is_needed = value in reachable, False
            elif value in named:
                recipe = ancestry([value], lambda each: each.split is not None)
                is_narrow = any(each.nbytes >= _NARROW * value.nbytes for each in recipe)
                is_costly = any(each.statement and each.statement.kind != tasks.MAP for each in recipe)
                is_wanted = value.runs + is_costly + (is_costly and is_narrow) >= 2
                is_needed = len(recipe) > _MOST_RECOMPUTED
            else:
                continue
            if is_needed or (is_wanted and value.nbytes <= room):
                kept.append(value)
                room -= value.nbytes
        return kept

    def _submit(self, fetched: list[Value], kept: list[Value], *, waits: bool) -> None:
        if large := sum(value.nbytes for value in fetched if value.nbytes > SMALL):
            self.note_gathered("the client needs its cells", large)
        blocks = {value: graphs.source_blocks(value) for value in (*fetched, *kept)}
        self._held.update(kept)
        if self.cluster is None:
            for value in fetched:
                value.cells, value.blocks = np.zeros(value.size, value.dtype), None
            return
        graph = HighLevelGraph.merge(*(each.graph for each in blocks.values()))
        awaited = [blocks[value].keys[0] for value in fetched]
        stored = [key for value in kept for key in blocks[value].keys]
        keys = list(dict.fromkeys([*awaited, *stored]))
        results, handles = self.cluster.run(da.optimize(graph, keys), awaited, stored, waits=waits)
        for value in kept:
            _, keys, item = blocks[value]
            value.blocks = Blocks(
                graphs.graph_of(keys[0][0], {key: handles[key] for key in keys}), keys, item
            )
        for value, result in zip(fetched, results):
            value.cells = tasks.flat(tasks.selected(result, blocks[value].item), value.dtype, value.shape)
            value.blocks = None
