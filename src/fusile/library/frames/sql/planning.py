"""Plans a query of DAPHNE's subset, with the meaning that DAPHNE gives it."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fusile.library.frames import arithmetic, plan
from fusile.library.frames.plan import Aggregate, Expression, Key, Named, Relation
from fusile.library.frames.schema import (
    TOO_DEEP,
    Column,
    FrameError,
    Schema,
    check_distinct,
    labels_of,
    short_names,
    suggestion,
)
from fusile.library.frames.sql import subset
from fusile.library.frames.sql.subset import Select, Table, Term

_MOST_REPEATED = 10_000  # records of an expression beyond its terms; each BETWEEN can double them


class _Field(NamedTuple):
    table: Table
    name: str
    column: Column


@functools.lru_cache(maxsize=64)
def plan_of(text: str, names: tuple[str, ...], schemas: tuple[Schema, ...]) -> Relation:
    """The plan of a query in the subset. The views with these names are its inputs."""
    select = subset.parsed(text)
    assert select is not None
    views = {name: plan.Input(*numbered) for name, numbered in zip(names, enumerate(schemas))}
    try:
        return _Planner(select, _MOST_REPEATED + 2 * len(text)).relation(views)
    except RecursionError:
        raise FrameError(TOO_DEEP, 0) from None


class _Planner:
    def __init__(self, select: Select, largest: int) -> None:
        self.select, self.largest = select, largest
        self.fields: list[_Field] = []
        self._sizes: dict[int, tuple[Any, int]] = {}
        self._mentions: dict[str, int] = {}  # where each label was last named

    def relation(self, views: Mapping[str, plan.Input]) -> Relation:
        select, relation = self.select, self._joined(views)
        if select.where:
            relation = plan.Filter(relation, self._row_condition(select.where, "WHERE"))
        keys = list(dict.fromkeys(column for term in select.groups for column in self._columns(term)))
        items = tuple(named for term, label in select.items for named in self._item(term, label, keys))
        check_distinct(item.label for item in items)
        having = select.having and self._condition(select.having)
        order = tuple(Key(self._value(term), ascends) for term, ascends in select.order)
        aggregates: list[Named] = []
        if keys or _has_aggregate(items):
            items, having, order = self._of_groups((items, having, order), keys, aggregates)
            relation = plan.Group(relation, plan.kept(tuple(keys)), tuple(aggregates))
        if having:
            relation = plan.Filter(relation, having)
        if select.distinct and not keys:  # it overrides ORDER BY
            return plan.Group(relation, items, ())
        relation = plan.Project(plan.Sort(relation, order) if order else relation, items)
        is_distinct = select.distinct and aggregates  # after GROUP BY alone, it does nothing
        return plan.Group(relation, plan.kept(plan.schema(relation)), ()) if is_distinct else relation

    def _joined(self, views: Mapping[str, plan.Input]) -> Relation:
        relation: Relation = None
        for table in self.select.tables:
            if any(field.table.alias == table.alias for field in self.fields):
                raise FrameError(f"`{table.alias}` is used twice; give it another name with AS", table.offset)
            view = views[table.view]
            names = short_names(labels_of(view.columns))
            right = plan.Project(view, tuple(map(Named, (f"{table.alias}.{n}" for n in names), view.columns)))
            self.fields += [_Field(table, *each) for each in zip(names, plan.schema(right))]
            condition = table.on and self._row_condition(table.on, "ON")
            relation = right if relation is None else plan.Join("inner", relation, right, condition)
        return relation

    def _item(self, term: Term, label: str, keys: Sequence[Column]) -> Sequence[Named]:
        """The columns of one item of the select list. In a grouped query, `*` stands for the keys alone."""
        if term.kind != "star":
            return [Named(label, self._value(term))]
        columns = self._columns(term)
        if not (chosen := [key for key in keys if key in columns] if keys else columns):
            raise FrameError("this selects no column", term.offset)
        return plan.kept(tuple(chosen))

    def _columns(self, term: Term) -> list[Column]:
        """The columns that a name or a star means.

        An aliased view keeps its own name, unless a table has it.
        """
        fields = [field for field in self.fields if term.table in ("", field.table.alias)]
        fields = fields or [field for field in self.fields if field.table.view == term.table]
        if not fields and term.table:
            hint = suggestion(term.table, [table.alias for table in self.select.tables])
            raise FrameError(f"`{term.table}` is not a table of this query{hint}", term.offset)
        columns = [field.column for field in fields if term.kind == "star" or field.name == term.name]
        if term.kind == "column" and not columns:
            hint = suggestion(term.name, [field.name for field in fields])
            raise FrameError(f"`{term.table}` has no column `{term.name}`{hint}", term.offset)
        if term.kind == "column" and columns[1:]:
            choices = " or ".join(f"`{column.label}`" for column in columns)
            raise FrameError(f"`{term.table}.{term.name}` is ambiguous: it could be {choices}", term.offset)
        self._mentions.update((column.label, term.offset) for column in columns)
        return columns

    def _condition(self, term: Term) -> Expression:
        return self._value(Term("condition", term.offset, (term,)))

    def _row_condition(self, term: Term, clause: str) -> Expression:
        if _has_aggregate(condition := self._condition(term)):
            raise FrameError(f"{clause} cannot hold an aggregate", term.offset)
        return condition

    def _value(self, term: Term) -> Expression:
        if term.kind == "column":
            return self._columns(term)[0]
        operands = [self._value(operand) for operand in term.operands]
        try:
            value = term.constant or _applied(term.kind, operands)
        except FrameError as error:
            raise FrameError(error.message, term.offset) from None
        if plan.size(value, self._sizes) > self.largest:
            raise FrameError("this expression is too large once its operands are written out", term.offset)
        return value

    def _of_groups(self, node: Any, keys: Sequence[Column], aggregates: list[Named]) -> Any:
        """Expressions of the rows, as expressions of the groups. `aggregates` gains those that they use."""
        if isinstance(node, Aggregate):
            aggregates.append(Named(f"{node.name} {len(aggregates)}", node))
            column = Column(aggregates[-1].label, node.type)
            return plan.Fn("or zero", (column,), node.type) if node.name == "sum" and not keys else column
        if isinstance(node, Column) and node not in keys:
            rule = "must be in GROUP BY or inside an aggregate"
            raise FrameError(f"`{node.label}` {rule}", self._mentions[node.label])
        return plan.rebuilt(node, lambda part: self._of_groups(part, keys, aggregates))


def _has_aggregate(node: Any) -> bool:
    return any(isinstance(part, Aggregate) for part in plan.within(node))


def _applied(kind: str, operands: Sequence[Expression]) -> Expression:
    match kind:
        case "()":
            return operands[0]
        case "condition":
            return arithmetic.condition(*operands)
        case "AND" | "OR":
            return arithmetic.logical(kind.lower(), operands)
        case "BETWEEN":
            return arithmetic.between(*operands)
        case "+" | "-" | "*" | "/":
            return arithmetic.calculate(kind, *operands)
    if kind not in plan.AGGREGATES:
        return arithmetic.compare(kind, *operands)
    if _has_aggregate(operands[0]):
        raise FrameError("aggregates cannot be nested")
    return arithmetic.aggregate(kind, *operands)
