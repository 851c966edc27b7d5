"""Typed relational algebra. These records are also the forms of the `frame` dialect's operations.

A relation's rows have an order, which each operator defines. Its labels are distinct.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

from fusile.library.frames.schema import Column, Schema

Relation: TypeAlias = Any  # one of the operators below; in the IR, the value that one defines


# Expressions. A `Column` is that column of the operator's source.


class Const(NamedTuple):
    type: str
    text: str | None  # None is NULL


class Fn(NamedTuple):
    name: str
    operands: tuple[Expression, ...]
    type: str


class Key(NamedTuple):
    value: Expression
    ascending: bool = True
    nulls_first: bool = False


class Aggregate(NamedTuple):
    name: str
    operands: tuple[Expression, ...]
    type: str
    # Only the IR text of release 0.1 sets the rest.
    distinct: bool = False
    where: Expression | None = None
    order: tuple[Key, ...] = ()


class Window(NamedTuple):
    """A window function. The only one that is planned is `row_number` over all rows, in their order."""

    function: Aggregate
    partition: tuple[Expression, ...] = ()
    order: tuple[Key, ...] = ()
    extent: str = ""

    @property
    def type(self) -> str:
        return self.function.type


# Only the IR text of release 0.1 has these two.


class Outer(NamedTuple):
    label: str
    type: str
    depth: int


class Subquery(NamedTuple):
    test: str
    relation: Relation
    operand: Expression | None
    type: str


Expression: TypeAlias = Column | Const | Fn | Aggregate | Window | Outer | Subquery

FUNCTIONS = (
    "cast",
    "trunc",
    "decimals",
    "or zero",
    "and",
    "or",
    "||",
    *"+-*/",
    "=",
    "<>",
    "<",
    "<=",
    ">",
    ">=",
)
AGGREGATES = ("count", "sum", "min", "max", "avg")
ROW_NUMBER = Window(Aggregate("row_number", (), "si64"))


class Named(NamedTuple):
    label: str
    value: Expression


# Operators


class Input(NamedTuple):
    """The frame that is operand `number` of the whole plan."""

    number: int
    columns: Schema


class Project(NamedTuple):
    source: Relation
    columns: tuple[Named, ...]


class Filter(NamedTuple):
    source: Relation
    condition: Expression


class Join(NamedTuple):
    """A join, ordered by the left row and then by the right one. Right rows with no partner come last."""

    kind: str  # "inner", "left", "full", or "semi" and "anti", which keep only the left columns
    left: Relation
    right: Relation
    condition: Expression | None


class Group(NamedTuple):
    """One row for each group, in the order of the keys."""

    source: Relation
    keys: tuple[Named, ...]
    aggregates: tuple[Named, ...]


class Sort(NamedTuple):
    """A stable sort."""

    source: Relation
    keys: tuple[Key, ...]


class Combine(NamedTuple):
    """Combines relations of one schema. "UNION ALL" appends; the others are ordered by all columns."""

    kind: str  # "UNION", "INTERSECT" or "EXCEPT", with or without " ALL"
    left: Relation
    right: Relation


OPERATORS = (Project, Filter, Join, Group, Sort, Combine)
_RELATIONS = (Input, *OPERATORS)


def schema(relation: Relation) -> Schema:
    match relation:
        case Input():
            return relation.columns
        case Project():
            return _columns(relation.columns)
        case Group():
            return _columns(relation.keys + relation.aggregates)
        case Join(kind, left, right):
            return schema(left) + (() if kind in ("semi", "anti") else schema(right))
        case Combine():
            return schema(relation.left)
    return schema(relation.source)


def _columns(named: tuple[Named, ...]) -> Schema:
    return tuple(Column(label, value.type) for label, value in named)


def kept(columns: Schema) -> tuple[Named, ...]:
    return tuple(Named(column.label, column) for column in columns)


def unused(label: str, taken: Collection[str]) -> str:
    """A label for a column inside a plan."""
    while label in taken:
        label += "'"
    return label


def distinct(labels: Iterable[str], taken: Collection[str] = ()) -> list[str]:
    found = dict.fromkeys(taken)
    for label in labels:
        found[unused(label, found)] = None
    return list(found)[len(set(taken)) :]


def is_relation(node: Any) -> bool:
    return isinstance(node, _RELATIONS)


def rebuilt(node: Any, change: Callable[[Any], Any]) -> Any:
    """A record or a tuple, with `change` applied to each of its parts."""
    if not isinstance(node, tuple):
        return node
    parts = [change(part) for part in node]
    return tuple(parts) if type(node) is tuple else type(node)(*parts)


def within(node: Any, *, relations: bool = False) -> Iterator[Any]:
    """The node and the records inside it; those of other relations only if asked for, and once each."""
    pending, seen = [node], set[int]()
    while pending:
        yield (node := pending.pop())
        for part in reversed(node):
            if is_relation(part):
                if not relations or id(part) in seen:
                    continue
                seen.add(id(part))
            if isinstance(part, tuple):
                pending.append(part)


def size(node: Any, known: dict[int, tuple[Any, int]]) -> int:
    """The number of records once shared ones are written out. `known` gains each, by its identity."""
    if not isinstance(node, tuple):
        return 0
    if id(node) not in known:
        known[id(node)] = node, 1 + sum(size(part, known) for part in node)
    return known[id(node)][1]


def labels_read(node: Any) -> set[str]:
    """The columns that some expressions read."""
    return {part.label for part in within(node) if isinstance(part, Column)}
