"""Groups loop nests into pipelines: runs of nests that can be cut into tiles along their outer axis.

m = max(x, axis=1)          pipeline over rows:
e = exp(x - m)        ->        stage: m = max(x, axis=1)
s = sum(e, axis=1)              stage: e = exp(x - m); s += e

A nest joins the earliest pipeline that it shares data with and that its dependences allow. Within a
pipeline, nests over the same axes become one *stage*, and pass values in registers.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from xdsl.ir import Operation, SSAValue

from fusile.analysis.aliasing import Aliases, memory_of
from fusile.analysis.effects import effects
from fusile.dialects import array, ukernel
from fusile.dialects.array import Access, View
from fusile.dialects.forms import values_in
from fusile.dialects.poly import Poly
from fusile.passes.fusion.expressions import Element, Graph, Node, nodes_of
from fusile.passes.fusion.nests import Nest

_MOST_NESTS = 32
_MOST_ARRAYS = 64  # of a pipeline; scheduling compares each with every other
_LARGEST_STAGE = 400  # nodes
_MOST_STREAMS = 20  # beyond this the pointers spill and the prefetchers lose track
_LOOK_BACK = 16  # pipelines
_MOST_COMPARED = 512  # accesses to one array in one gap; more are taken to overlap
_FLOATING = (array.AllocOp, array.StridedOp)  # placed just before their first use
_ORDINARY = (
    array.ApplyOp,
    array.LoadOp,
    array.StoreOp,
    array.CheckOp,
    array.MatmulOp,
    array.MatmulReduceOp,
    array.PackOp,
    ukernel.TilesOp,
)

Touch: TypeAlias = tuple[Access, Poly | None]


@dataclass
class Stage:
    axes: tuple[int, ...]
    reduced: frozenset[int]
    nests: list[Nest] = field(default_factory=list)
    # For each element that it writes: the value, and the reduction that combines it, if any.
    outputs: dict[Element, tuple[Node, str | None]] = field(default_factory=dict)
    scatter: Nest | None = None

    @property
    def product(self) -> Nest | None:
        return self.nests[0] if self.nests and self.nests[0].packed else None

    @property
    def roots(self) -> list[Node]:
        extra = [self.scatter.value, self.scatter.offset] if self.scatter else []
        return [*(value for value, _ in self.outputs.values()), *filter(None, extra)]


@dataclass(eq=False)
class Pipeline:
    lead: int  # the outer axis, which tiles cut
    nests: list[Nest] = field(default_factory=list)
    stages: list[Stage] = field(default_factory=list)


class Grouper:
    """Pipelines are numbered from 1. Any other operation runs in the gap after some number of them."""

    def __init__(self, graph: Graph, aliases: Aliases) -> None:
        self.graph, self.aliases = graph, aliases
        self.pipelines: list[Pipeline] = []
        self.gaps: list[list[Operation]] = [[]]
        self._gap_of: dict[SSAValue, int] = {}
        self._floor = 0  # no nest may move above the gap of the last check, or of control flow
        self._last_visible_write = 0
        # The accesses, and whether each writes, by moment and alias class.
        # Pipeline n runs at moment 2n, and gap n at 2n + 1.
        self._touches: dict[tuple[int, object], list[tuple[Access, bool]]] = {}

    def _classified(
        self, writes: Sequence[Access], reads: Sequence[Access]
    ) -> list[tuple[object, Access, bool]]:
        return [
            (key, access, written)
            for written, accesses in ((True, writes), (False, reads))
            for access in accesses
            for key in self.aliases.classes(access.buffer)
        ]

    def _record(self, writes: Sequence[Access], reads: Sequence[Access], moment: int) -> None:
        for key, access, written in self._classified(writes, reads):
            self._touches.setdefault((moment, key), []).append((access, written))
        if any(self.aliases.is_visible(write.buffer) for write in writes):
            self._last_visible_write = max(self._last_visible_write, moment // 2)

    def _last_dependence(self, writes: Sequence[Access], reads: Sequence[Access], least: int) -> int:
        """The last moment that these accesses must follow, or else `least`."""
        touches = self._classified(writes, reads)
        for moment in range(2 * len(self.pipelines) + 1, least, -1):
            for key, access, written in touches:
                earlier = self._touches.get((moment, key), ())
                if len(earlier) > _MOST_COMPARED or any(
                    (written or wrote) and self.aliases.may_overlap(access, other) for other, wrote in earlier
                ):
                    return moment
        return least

    def _ready(self, values: Iterable[SSAValue]) -> int:
        oldest = len(self.pipelines) - _LOOK_BACK - 1
        return max(self._floor, oldest, *(self._gap_of.get(value, 0) for value in values))

    def add_operation(self, op: Operation) -> None:
        gap = self._ready(op.operands)
        if isinstance(op, _ORDINARY):
            writes, reads = effects(op)
            gap = self._last_dependence(writes, reads, 2 * gap + 1) // 2
            if isinstance(op, array.CheckOp):
                gap = self._floor = max(gap, self._last_visible_write)
            self._record(writes, reads, 2 * gap + 1)
        elif not isinstance(op, _FLOATING):
            gap = self._floor = len(self.pipelines)
        self._gap_of.update(dict.fromkeys(op.results, gap))
        if not isinstance(op, _FLOATING):
            self.gaps[gap].append(op)

    def add_nest(self, nest: Nest) -> None:
        writes, reads = [nest.write[0]], [access for access, _ in nest.reads]
        scalars = tuple(node.leaf for node in nodes_of(nest.statement.roots) if node.name == "value")
        first = self._ready(values_in((nest.statement.shape, *writes, *reads, scalars), {})) + 1
        first = (self._last_dependence(writes, reads, 2 * first) + 1) // 2
        candidates = range(first, len(self.pipelines) + 1)
        position = next(
            (number for number in candidates if self._can_join(self.pipelines[number - 1], nest)), None
        )
        if position is None:
            self.pipelines.append(Pipeline(nest.axes[0]))
            self.gaps.append([])
            position = len(self.pipelines)
        self._join(self.pipelines[position - 1], nest)
        self._record(writes, reads, 2 * position)

    def _conflicts(self, earlier: Nest, later: Nest) -> list[tuple[Touch, Touch]]:
        pairs = [(earlier.write, touch) for touch in (later.write, *later.reads)]
        pairs += [(touch, later.write) for touch in earlier.reads]
        return [(a, b) for a, b in pairs if self.aliases.may_overlap(a[0], b[0])]

    def _can_join(self, pipeline: Pipeline, nest: Nest) -> bool:
        if pipeline.lead != nest.axes[0] or len(pipeline.nests) >= _MOST_NESTS or pipeline.stages[-1].scatter:
            return False
        if nest.offset is not None and any(
            member.reduced or not _feeds(member, nest) for member in pipeline.nests
        ):
            return False  # a scatter makes its whole pipeline sequential
        for (a, address), (b, other) in (
            pair for member in pipeline.nests for pair in self._conflicts(member, nest)
        ):
            if (
                a.buffer is not b.buffer
                or address is None
                or address != other
                or pipeline.lead not in address.axes()
            ):
                return False
        memory = {
            memory_of(access.buffer)
            for member in pipeline.nests
            for access, _ in (member.write, *member.reads)
        }
        own = {memory_of(access.buffer) for access, _ in (nest.write, *nest.reads)}
        return not memory.isdisjoint(own) and len(memory | own) <= _MOST_ARRAYS

    def _join(self, pipeline: Pipeline, nest: Nest) -> None:
        pipeline.nests.append(nest)
        chosen = None
        for stage in reversed(pipeline.stages):
            conflicting = [member for member in stage.nests if self._conflicts(member, nest)]
            if _can_merge(stage, nest) and not any(member.reduced for member in conflicting):
                chosen = stage
            if conflicting:
                break
        if chosen is None:
            pipeline.stages.append(chosen := Stage(nest.axes, frozenset()))
        chosen.nests.append(nest)
        chosen.reduced |= nest.reduced
        target, address = nest.write
        if address is None:
            chosen.scatter = nest
            return
        outputs = chosen.outputs
        value = self.graph.rebuilt(
            nest.value,
            lambda leaf: outputs[leaf.leaf][0] if leaf.name == "read" and leaf.leaf in outputs else leaf,
        )
        outputs[Element(target.buffer, (address,))] = value, nest.statement.combine


def _feeds(producer: Nest, consumer: Nest) -> bool:
    return any(
        isinstance(access, View) and access.buffer is producer.write[0].buffer for access, _ in consumer.reads
    )


def _can_merge(stage: Stage, nest: Nest) -> bool:
    if nest.packed or stage.product:
        return False
    if (
        stage.axes != nest.axes
        or nest.offset is not None
        or (stage.reduced and nest.reduced and stage.reduced != nest.reduced)
    ):
        return False
    nodes = nodes_of([*stage.roots, nest.value])
    return len(nodes) <= _LARGEST_STAGE and sum(node.name == "read" for node in nodes) <= _MOST_STREAMS
