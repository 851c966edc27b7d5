"""Updates an array from its own neighbouring rows without a copy of the whole of it.

t = f(u)            parallel for chunk: edges[chunk] = f(u) on its first and last rows
u[1:-1] = t   ->    parallel for chunk:
                        for block in chunk:
                            ring[block % 2] = f(u) on that block
                            u[block - 1] = ring[(block - 1) % 2]
                        u[first and last rows] = edges[chunk]

The rows are cut into chunks. A first loop computes each chunk's outermost rows, which read other chunks,
into a small buffer. A second computes the rest block by block, and writes each block back only after the
next has been computed from it. Both loops are parallel, and the values are those of the plain statement.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeAlias

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, SSAValue

from fusile.analysis.aliasing import Aliases
from fusile.analysis.sizes import FOLDS, estimate
from fusile.dialects import array
from fusile.dialects.array import PARALLEL, BufferType, ScalarType, View
from fusile.dialects.poly import ONE, ZERO, Poly, axis, product
from fusile.operations import INT64
from fusile.passes.fusion.expressions import (
    Element,
    Graph,
    Node,
    Statement,
    is_copy_of,
    nodes_of,
    reads_of,
    some_rows,
)
from fusile.passes.fusion.nests import copied, loop_order
from fusile.passes.writing import integer_op

Item: TypeAlias = Statement | Operation
Body: TypeAlias = tuple[Block, list[Item]]  # a new block, and what is still to be fused into it

_SMALLEST = 1 << 17  # bytes; a smaller copy stays in cache
_LEAST_REPEATS = 8
_FARTHEST = 16  # rows
_BLOCK_BYTES = 1 << 13
_CHUNK_BYTES = 1 << 18
_MOST_CHUNKS = 256


def roll_stencils(
    graph: Graph, aliases: Aliases, items: list[Item], labels: Iterator[int]
) -> tuple[list[Item], list[Body]]:
    result: list[Item] = []
    bodies: list[Body] = []
    for item in items:
        before = result[-1] if result else None
        if not (isinstance(before, Statement) and isinstance(item, Statement) and _is_update(before, item)):
            result.append(item)
        elif (direct := _from_small_copies(graph, before, item, aliases)) is not None:
            result[-1:] = direct
        elif (reach := _reach(before, item, aliases)) is not None:
            roller = _Roller(graph, before, item, reach, labels)
            result[-1:] = roller.items
            bodies += roller.bodies
        else:
            result.append(item)
    return result, bodies


def _is_update(compute: Statement, store: Statement) -> bool:
    """Whether they are `temporary = f(u); u[...] = temporary`."""
    temporary = compute.target
    if not isinstance(store.write, View) or compute.combine or store.combine:
        return False
    users = {use.operation for use in temporary.buffer.uses}
    return (
        is_copy_of(store, compute)
        and users == {compute.origin, store.origin}
        and isinstance(temporary.buffer.owner, array.AllocOp)
    )


def _from_small_copies(
    graph: Graph, compute: Statement, store: Statement, aliases: Aliases
) -> list[Item] | None:
    """The update as one statement, if all that it reads of its target is broadcast, as a row or a column is.

    Only those small parts are then copied first.
    """
    write, order, before = store.write, loop_order(store), list[Item]()
    update = replace(store, lines=compute.lines | store.lines)
    leaves = [node for node in nodes_of([compute.value]) if node.name in ("read", "gather")]
    in_the_way: dict[Node, list[int]] = {}
    for leaf, read in zip(leaves, reads_of(leaves, store.shape)):
        if read != write and aliases.may_overlap(write, read):
            axes = [number for number in order if isinstance(read, View) and number in read.address().axes()]
            repeats = product(store.shape[number] for number in order if number not in axes)
            if not isinstance(read, View) or estimate(repeats) < _LEAST_REPEATS:
                return None
            in_the_way[leaf] = axes
    copies = {leaf: copied(graph, update, leaf, axes, before) for leaf, axes in in_the_way.items()}
    update.value = graph.rebuilt(compute.value, lambda leaf: copies.get(leaf, leaf))
    return [*before, update] if copies else None


def _reach(compute: Statement, store: Statement, aliases: Aliases) -> int | None:
    """How many rows away an update reads, if it is large enough to roll."""
    write, order = store.write, loop_order(store)
    if not (order and isinstance(write, View)):
        return None
    if estimate(product(store.shape)) * store.value.dtype.itemsize < _SMALLEST:
        return None
    rows = [
        dimension for dimension, index in enumerate(write.indices) if index - index.origin() == axis(order[0])
    ]
    reach = 1
    for read in reads_of(nodes_of([compute.value]), compute.shape):
        if aliases.may_overlap(write, read):
            if not rows or not isinstance(read, View) or read.buffer is not write.buffer:
                return None
            distance = (read.indices[rows[0]] - write.indices[rows[0]]).constant
            if distance is None or abs(distance) > _FARTHEST:
                return None
            reach = max(reach, abs(distance))
    return reach


class _Roller:
    def __init__(
        self, graph: Graph, compute: Statement, store: Statement, reach: int, labels: Iterator[int]
    ) -> None:
        self.graph, self.compute, self.store, self.labels = graph, compute, store, labels
        self.order = loop_order(store)
        self.items: list[Item] = []
        self.bodies: list[Body] = []
        self.reach, self.rows = Poly.of(reach), store.shape[self.order[0]]
        row_bytes = self._fold(
            "maximum", product(store.shape[n] for n in self.order[1:]) * store.value.dtype.itemsize, ONE
        )
        self.block = self._fold(
            "maximum", self._fold("floor_divide", Poly.of(_BLOCK_BYTES), row_bytes), self.reach
        )
        least = self._fold(
            "maximum", self._fold("floor_divide", Poly.of(_CHUNK_BYTES), row_bytes), 16 * self.reach
        )
        self.chunks = self._clamp(self._fold("floor_divide", self.rows, least), ONE, Poly.of(_MOST_CHUNKS))
        self.edges = self._allocate(2 * self.reach * self.chunks)
        for build in (self._compute_edges, self._update_chunk):
            self._loop(self.chunks, build).attributes[PARALLEL] = UnitAttr()

    def _add(self, op: Operation) -> Operation:
        op.location = self.store.origin.location
        self.items.append(op)
        return op

    def _fold(self, name: str, left: Poly, right: Poly) -> Poly:
        """An integer operation, which is computed now if both operands are constants."""
        likely = FOLDS[name](estimate(left), estimate(right))
        if left.constant is not None and right.constant is not None:
            return Poly.of(likely)
        return Poly.of(self._add(integer_op(name, left, right, likely=likely)).results[0])

    def _clamp(self, value: Poly, low: Poly, high: Poly) -> Poly:
        return self._fold("minimum", self._fold("maximum", value, low), high)

    def _allocate(self, rows: Poly) -> SSAValue:
        shape = (rows, *(self.store.shape[number] for number in self.order[1:]))
        return self._add(
            array.AllocOp.of(shape, tuple(range(len(shape))), results=[BufferType.of(self.store.value.dtype)])
        ).results[0]

    def _loop(self, trips: Poly, build: Callable[[Poly], None]) -> Operation:
        label, block = next(self.labels), Block(arg_types=[ScalarType.of(INT64)])
        loop = self._add(array.LoopOp.of(label, trips, (), body=block))
        outer, self.items = self.items, []
        build(Poly.of(block.args[0]))
        block.add_op(self._add(array.JumpOp.of(label, ())))
        self.bodies.append((block, self.items))
        self.items = outer
        return loop

    def _rows(self, first: Poly, count: Poly, buffer: SSAValue, place: Poly, *, write_back: bool) -> None:
        """Compute rows into a buffer at a place, or copy them from there to the array."""
        lead = self.order[0]
        held = Element(buffer, (axis(lead) + place, *map(axis, self.order[1:])))
        rows = some_rows(self.graph, self.store if write_back else self.compute, lead, first, count)
        self.items.append(
            replace(rows, value=self.graph.read(held)) if write_back else replace(rows, target=held)
        )

    def _edges(self, chunk: Poly, *, write_back: bool) -> tuple[Poly, Poly]:
        """As `_rows`, for a chunk's outermost rows. Gives the first of its inner rows, and their number."""
        start, stop = (self._fold("floor_divide", end * self.rows, self.chunks) for end in (chunk, chunk + 1))
        head = self._fold("minimum", self.reach, stop - start)
        tail = self._fold("minimum", self.reach, stop - start - head)
        self._rows(start, head, self.edges, 2 * chunk * self.reach, write_back=write_back)
        self._rows(stop - tail, tail, self.edges, (2 * chunk + 1) * self.reach, write_back=write_back)
        return start + head, stop - start - head - tail

    def _compute_edges(self, chunk: Poly) -> None:
        self._edges(chunk, write_back=False)

    def _update_chunk(self, chunk: Poly) -> None:
        first, count = self._edges(chunk, write_back=True)
        write_edges, self.items = self.items[-2:], self.items[:-2]  # the inner rows still read them
        ring = self._allocate(2 * self.block)

        def step(turn: Poly) -> None:
            for write_back in (False, True):
                done = (turn - int(write_back)) * self.block
                start, stop = (self._clamp(end, ZERO, count) for end in (done, done + self.block))
                place = self._fold("bitwise_and", turn - int(write_back), ONE) * self.block
                self._rows(first + start, stop - start, ring, place, write_back=write_back)

        self._loop(self._fold("floor_divide", count + self.block - 1, self.block) + 1, step)
        self.items += write_edges
