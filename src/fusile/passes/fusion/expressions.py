"""The value of one element of a statement, as a graph in which equal subexpressions are one node."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from xdsl.ir import Operation, SSAValue

from fusile.analysis.costs import GATHER, cycles
from fusile.codegen import math
from fusile.dialects.array import Access, Scalar, Shape, Table, View, dtype_of
from fusile.dialects.poly import Atom, Poly, axis, axis_atom
from fusile.operations import DType


class Element(NamedTuple):
    buffer: SSAValue
    indices: Shape


@dataclass(eq=False, slots=True)
class Node:
    name: str  # an operation, "read" of an element, "gather" from a table, or a scalar's "value"
    dtype: DType
    operands: tuple[Node, ...] = ()
    leaf: Any = None


class Graph:
    def __init__(self) -> None:
        self._nodes: dict[tuple[Any, ...], Node] = {}

    def node(self, name: str, dtype: DType, operands: tuple[Node, ...] = (), leaf: Any = None) -> Node:
        if name == "convert" and operands[0].dtype == dtype:
            return operands[0]
        key = (name, dtype, operands, leaf)
        if key not in self._nodes:
            self._nodes[key] = Node(*key)
        return self._nodes[key]

    def read(self, element: Element) -> Node:
        return self.node("read", dtype_of(element.buffer), (), element)

    def value(self, scalar: Scalar) -> Node:
        return self.node("value", dtype_of(scalar), (), scalar)

    def rebuilt(self, root: Node, new_leaf: Callable[[Node], Node]) -> Node:
        """The expression with `new_leaf` applied to its leaves."""
        new: dict[Node, Node] = {}
        for node in nodes_of([root]):
            operands = tuple(new[operand] for operand in node.operands)
            new[node] = self.node(node.name, node.dtype, operands, node.leaf) if operands else new_leaf(node)
        return new[root]

    def moved(self, root: Node, places: Mapping[Atom, Poly]) -> Node:
        """The expression at other positions along the axes."""
        if all(place.atom is atom for atom, place in places.items()):
            return root

        def move(leaf: Node) -> Node:
            if leaf.name == "read":
                return self.read(moved_element(leaf.leaf, places))
            return self.value(leaf.leaf.substitute(places)) if isinstance(leaf.leaf, Poly) else leaf

        return self.rebuilt(root, move)


def moved_element(element: Element, places: Mapping[Atom, Poly]) -> Element:
    return Element(element.buffer, tuple(index.substitute(places) for index in element.indices))


def nodes_of(roots: Iterable[Node]) -> list[Node]:
    """Operands come before their users."""
    ordered: dict[Node, None] = {}
    pending = list(roots)[::-1]
    while pending:
        waiting = [operand for operand in pending[-1].operands if operand not in ordered]
        if waiting:
            pending += reversed(waiting)
        else:
            ordered[pending.pop()] = None
    return list(ordered)


def cost_of(nodes: Iterable[Node]) -> int:
    """Roughly, vector instructions."""
    return sum(
        cycles(GATHER) if node.name == "gather" else math.cost(node.name, node.operands[-1].dtype)
        for node in nodes
        if node.operands
    )


def reads_of(nodes: Iterable[Node], shape: Shape) -> list[Access]:
    return [
        Table(node.leaf) if node.name == "gather" else View(node.leaf.buffer, shape, node.leaf.indices)
        for node in nodes
        if node.name in ("read", "gather")
    ]


@dataclass(eq=False)
class Statement:
    """`target = value` at every point of `shape`; with `combine`, folded along the `reduced` axes."""

    origin: Operation
    shape: Shape
    target: Element | Table
    value: Node
    combine: str | None = None
    reduced: frozenset[int] = frozenset()
    offset: Node | None = None  # where in a table
    packed: Element | None = None  # for a product on microkernels: the packed right operand
    lines: set[tuple[str, int]] = field(default_factory=set)

    @property
    def roots(self) -> list[Node]:
        return [self.value] if self.offset is None else [self.value, self.offset]

    @property
    def write(self) -> Access:
        return (
            self.target
            if isinstance(self.target, Table)
            else View(self.target.buffer, self.shape, self.target.indices)
        )


def some_rows(graph: Graph, statement: Statement, lead: int, first: Poly, count: Poly) -> Statement:
    """The statement narrowed to `count` positions along the axis `lead`, from `first` on."""
    assert isinstance(statement.target, Element)
    moved: dict[Atom, Poly] = {axis_atom(lead): axis(lead) + first}
    return replace(
        statement,
        shape=tuple(count if n == lead else extent for n, extent in enumerate(statement.shape)),
        target=moved_element(statement.target, moved),
        value=graph.moved(statement.value, moved),
    )


def is_copy_of(store: Statement, compute: Statement) -> bool:
    """Whether `store` only copies, element for element, what `compute` has written."""
    return store.value.name == "read" and store.value.leaf == compute.target and store.shape == compute.shape
