"""The syntax tree. `resolving` and `liveness` fill in the fields that have defaults."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from fusile.errors import Position
from fusile.runtime.daphne.value_types import ValueType

if TYPE_CHECKING:
    from fusile.frontends.daphne.registry import Builtin

Names: TypeAlias = frozenset[str]

node = dataclass(eq=False, repr=False)


@node
class Node:
    at: Position

    def children(self) -> Iterator[Node]:
        for name, value in vars(self).items():
            if name != "callee":
                yield from _nodes_in(value)

    def walk(self) -> Iterator[Node]:
        pending = [self]
        while pending:
            yield (current := pending.pop())
            pending += current.children()


def _nodes_in(value: Any) -> Iterator[Node]:
    if isinstance(value, Node):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _nodes_in(item)


class Type(NamedTuple):
    is_matrix: bool
    value_type: ValueType | None

    def __str__(self) -> str:
        if not self.is_matrix:
            return str(self.value_type)
        return "matrix" if self.value_type is None else f"matrix<{self.value_type}>"


# Expressions


@node
class Constant(Node):
    value: Any
    type: ValueType


@node
class Argument(Node):
    name: str


@node
class Name(Node):
    text: str
    variable: str = ""  # unlike the text, it tells apart the variables of different files


@node
class Unary(Node):
    operator: str
    operand: Node


@node
class Step(Node):
    operator: str
    hint: str | None
    right: Node


@node
class Chain(Node):
    """Binary operators, applied from left to right. However long it is, it does not nest."""

    first: Node
    steps: list[Step]


@node
class Conditional(Node):
    condition: Node
    if_true: Node
    if_false: Node


@node
class Cast(Node):
    data_type: str | None
    value_type: ValueType | None
    operand: Node


@node
class Range(Node):
    low: Node | None
    high: Node | None


@node
class Index(Node):
    source: Node
    rows: Node | None
    columns: Node | None
    filters: bool


@node
class MatrixLiteral(Node):
    cells: list[Node]
    rows: Node | None
    columns: Node | None


@node
class FrameLiteral(Node):
    labels: list[Node]
    columns: list[Node]


@node
class Passed(Node):
    keyword: str | None
    value: Node


@node
class Call(Node):
    name: str
    hint: str | None
    arguments: list[Passed]
    callee: Builtin | list[Function] | None = None  # the overloads, in order


@node
class Map(Node):
    source: Node
    callee: list[Function]


# Statements


@node
class Statement(Node):
    live: Names = field(default=frozenset(), init=False)  # the variables that may be read after it


@node
class Evaluate(Statement):
    value: Node


@node
class Assign(Statement):
    targets: list[Name | Index]
    value: Node


@node
class Block(Statement):
    statements: list[Statement]


@node
class Arm(Node):
    condition: Node
    body: Statement


@node
class If(Statement):
    """A chain of `else if` is one statement."""

    arms: list[Arm]
    otherwise: Statement | None


@node
class Loop(Statement):
    body: Statement
    carried: Names = field(default=frozenset(), init=False)  # live at the start of a trip
    tested: Names = field(default=frozenset(), init=False)  # live after the body


@node
class While(Loop):
    condition: Node
    tests_first: bool


@node
class For(Loop):
    counter: Name
    first: Node
    last: Node
    step: Node | None


@node
class Jump(Statement):
    keyword: str  # "break" or "continue"


@node
class Return(Statement):
    values: list[Node]


@node
class Import(Statement):
    path: str
    alias: str | None


@node
class Parameter(Node):
    name: str
    type: Type | None


@node
class Function(Statement):
    name: str
    parameters: list[Parameter]
    result_types: list[Type] | None
    body: Block
    results: int = 0
    size: int = 0  # in nodes, with every call inlined
    updates: bool = False  # it, or a function that it calls, assigns to a part of a matrix

    def signature(self) -> str:
        parameters = (f"{each.name}: {each.type}" if each.type else each.name for each in self.parameters)
        return f"{self.name}({', '.join(parameters)})"
