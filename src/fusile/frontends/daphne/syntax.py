"""The syntax tree. `resolving` and `liveness` fill in the fields that have defaults."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from fusile.errors import Position
from fusile.library.daphne.value_types import ValueType

if TYPE_CHECKING:
    from fusile.frontends.daphne.registry import Builtin

Names: TypeAlias = frozenset[str]


@dataclass(eq=False, repr=False)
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


@dataclass(eq=False, repr=False)
class Constant(Node):
    value: Any
    type: ValueType


@dataclass(eq=False, repr=False)
class Argument(Node):
    name: str
    literal: Node | None = None  # what the command line gives for it


@dataclass(eq=False, repr=False)
class Name(Node):
    text: str
    variable: str = ""  # unlike the text, it tells apart the variables of different files


@dataclass(eq=False, repr=False)
class Unary(Node):
    operator: str
    operand: Node


@dataclass(eq=False, repr=False)
class Step(Node):
    operator: str
    hint: str | None
    right: Node


@dataclass(eq=False, repr=False)
class Chain(Node):
    """Binary operators, applied from left to right. However long it is, it does not nest."""

    first: Node
    steps: list[Step]


@dataclass(eq=False, repr=False)
class Conditional(Node):
    condition: Node
    if_true: Node
    if_false: Node


@dataclass(eq=False, repr=False)
class Cast(Node):
    data_type: str | None
    value_type: ValueType | None
    operand: Node


@dataclass(eq=False, repr=False)
class Range(Node):
    low: Node | None
    high: Node | None


@dataclass(eq=False, repr=False)
class Index(Node):
    source: Node
    rows: Node | None
    columns: Node | None
    filters: bool


@dataclass(eq=False, repr=False)
class MatrixLiteral(Node):
    cells: list[Node]
    rows: Node | None
    columns: Node | None


@dataclass(eq=False, repr=False)
class FrameLiteral(Node):
    labels: list[Node]
    columns: list[Node]


@dataclass(eq=False, repr=False)
class Passed(Node):
    keyword: str | None
    value: Node


@dataclass(eq=False, repr=False)
class Call(Node):
    name: str
    hint: str | None
    arguments: list[Passed]
    callee: Builtin | list[Function] | None = None  # the overloads, in order


@dataclass(eq=False, repr=False)
class Map(Node):
    source: Node
    callee: list[Function]


# Statements


@dataclass(eq=False, repr=False)
class Statement(Node):
    live: Names = field(default=frozenset(), init=False)  # the variables that may be read after it


@dataclass(eq=False, repr=False)
class Evaluate(Statement):
    value: Node


@dataclass(eq=False, repr=False)
class Assign(Statement):
    targets: list[Name | Index]
    value: Node


@dataclass(eq=False, repr=False)
class Block(Statement):
    statements: list[Statement]


@dataclass(eq=False, repr=False)
class Arm(Node):
    condition: Node
    body: Statement


@dataclass(eq=False, repr=False)
class If(Statement):
    """A chain of `else if` is one statement."""

    arms: list[Arm]
    otherwise: Statement | None


@dataclass(eq=False, repr=False)
class Loop(Statement):
    body: Statement
    carried: Names = field(default=frozenset(), init=False)  # live at the start of a trip
    tested: Names = field(default=frozenset(), init=False)  # live after the body


@dataclass(eq=False, repr=False)
class While(Loop):
    condition: Node
    tests_first: bool


@dataclass(eq=False, repr=False)
class For(Loop):
    counter: Name
    first: Node
    last: Node
    step: Node | None


@dataclass(eq=False, repr=False)
class Jump(Statement):
    keyword: str  # "break" or "continue"


@dataclass(eq=False, repr=False)
class Return(Statement):
    values: list[Node]


@dataclass(eq=False, repr=False)
class Import(Statement):
    path: str
    alias: str | None


@dataclass(eq=False, repr=False)
class Parameter(Node):
    name: str
    type: Type | None


@dataclass(eq=False, repr=False)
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
