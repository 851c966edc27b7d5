"""Gives a statement its loop order, and names its axes so that they line up with other statements'.

y[j, i] = x[j, i] + v[i]    ->    for d0 in range(m):
                                      for d1 in range(n):
                                          y[d0 * n + d1] = x[d0 * n + d1] + v[d1]

An axis is named by its extent and by how many outer loops have the same one. Indices become flat addresses.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from fusile.analysis.sizes import estimate
from fusile.dialects import array
from fusile.dialects.array import Access, BufferType, Table, View
from fusile.dialects.poly import ONE, Atom, Poly, axis, axis_atom
from fusile.passes.fusion.expressions import Element, Graph, Node, Statement, nodes_of, reads_of

_REUSE_WORTH_PACKING = 8


@dataclass(eq=False)
class Nest:
    statement: Statement
    axes: tuple[int, ...]  # outermost first
    reduced: frozenset[int]
    value: Node
    offset: Node | None
    write: tuple[Access, Poly | None]  # with its flat address; a table has none
    reads: list[tuple[Access, Poly | None]]
    packed: Element | None = None
    depth: int | None = None  # in a product, the name that the left operand's producer gives the summed axis


def _address(element: Element | View) -> Poly:
    return View(element.buffer, (), element.indices).address()


def loop_order(statement: Statement) -> list[int]:
    """The largest strides go outermost. Larger operands have more say, and a write twice as much."""
    moving = [number for number, extent in enumerate(statement.shape) if extent != 1]
    is_fixed = statement.packed or array.IN_ORDER in statement.origin.attributes
    if len(moving) < 2 or is_fixed or not isinstance(statement.target, Element):
        return moving
    voters = []
    for access in [statement.write] * 2 + reads_of(nodes_of(statement.roots), statement.shape):
        if isinstance(access, View):
            strides = [
                abs(stride.evaluate(lambda atom: max(2, abs(estimate(Poly.of(atom))))))
                for stride in access.strides()
            ]
            size = 1
            for extent, stride in zip(statement.shape, strides):
                size *= max(2, estimate(extent)) if stride else 1
            voters.append((size, strides))

    def outside(first: int, second: int) -> int:
        return sum(
            size * ((strides[first] > strides[second]) - (strides[first] < strides[second]))
            for size, strides in voters
            if strides[first] and strides[second]
        )

    order: list[int] = []
    for number in moving:
        place = len(order)
        for candidate in reversed(range(place)):
            if (vote := outside(number, order[candidate])) < 0:
                break
            place = candidate if vote else place
        order.insert(place, number)
    return order


def packed(graph: Graph, statement: Statement) -> list[array.AllocOp | Statement]:
    """Copy operands that are strided along the inner loop, if the outer loops read them again and again."""
    order, shape = loop_order(statement), statement.shape
    before: list[array.AllocOp | Statement] = []
    if (
        len(order) < 2
        or statement.packed
        or statement.offset is not None
        or estimate(shape[order[-1]]) < _REUSE_WORTH_PACKING
    ):
        return [statement]

    def pack(leaf: Node) -> Node:
        address = _address(leaf.leaf) if leaf.name == "read" else ONE
        own = [number for number in order if number in address.axes()]
        reused = any(
            number not in own and estimate(shape[number]) >= 4 * _REUSE_WORTH_PACKING for number in order
        )
        if not reused or address.slope(order[-1]) in (0, 1, -1):
            return leaf
        return copied(graph, statement, leaf, own, before)

    statement.value = graph.rebuilt(statement.value, pack)
    return [*before, statement]


def copied(graph: Graph, reader: Statement, leaf: Node, axes: list[int], before: list[Any]) -> Node:
    """The same read, from a copy along these axes. What makes the copy is added to `before`."""
    extents = tuple(reader.shape[number] for number in axes)
    allocation = array.AllocOp.of(extents, tuple(range(len(axes))), results=[BufferType.of(leaf.dtype)])
    copy = Element(allocation.results[0], tuple(map(axis, axes)))
    domain = tuple(extent if number in axes else ONE for number, extent in enumerate(reader.shape))
    before += [allocation, Statement(reader.origin, domain, copy, leaf, lines=reader.lines)]
    return graph.read(copy)


class AxisNames:
    def __init__(self) -> None:
        self.extents: list[Poly] = []
        self._numbers: dict[tuple[Poly, int], int] = {}

    def of(self, extents: Iterable[Poly]) -> list[int]:
        seen, numbers = Counter[Poly](), []
        for extent in extents:
            if (extent, seen[extent]) not in self._numbers:
                self._numbers[extent, seen[extent]] = len(self.extents)
                self.extents.append(extent)
            numbers.append(self._numbers[extent, seen[extent]])
            seen[extent] += 1
        return numbers


def nest_of(graph: Graph, statement: Statement, names: AxisNames) -> Nest:
    order = loop_order(statement)
    axes = names.of([statement.shape[number] for number in order] or [ONE])
    places: dict[Atom, Poly] = {axis_atom(old): axis(new) for old, new in zip(order, axes)}

    def flat(access: Access) -> tuple[Access, Poly | None]:
        return access, access.address().substitute(places) if isinstance(access, View) else None

    def flatten(leaf: Node) -> Node:
        if leaf.name == "read":
            return graph.read(Element(leaf.leaf.buffer, (_address(leaf.leaf).substitute(places),)))
        return graph.value(leaf.leaf.substitute(places)) if isinstance(leaf.leaf, Poly) else leaf

    nest = Nest(
        statement,
        tuple(axes),
        frozenset(
            new for old, new in zip(order, axes) if old in statement.reduced or statement.offset is not None
        ),
        graph.rebuilt(statement.value, flatten),
        statement.offset and graph.rebuilt(statement.offset, flatten),
        flat(statement.write),
        [flat(read) for read in reads_of(nodes_of(statement.roots), statement.shape)],
    )
    if statement.packed is not None:
        (left, right), (view, address) = nest.value.operands, nest.reads[0]
        nest.depth = names.of([names.extents[number] for number in (*axes[:-2], axes[-1])])[-1]
        assert address is not None
        address = address.substitute({axis_atom(axes[-1]): axis(nest.depth)})
        nest.value = graph.node("multiply", left.dtype, (graph.read(Element(view.buffer, (address,))), right))
        nest.packed = flatten(graph.read(statement.packed)).leaf
        nest.reads[:1] = [(view, address), (Table(statement.packed.buffer), None)]
    return nest
