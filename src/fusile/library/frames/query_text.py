"""Writes a plan as one DuckDB query.

Columns are named `c0`, `c1`, ..., so no label enters the text. SQL keeps no order between operators, so a
relation whose order can be observed carries the columns that it is sorted by, and is sorted only at the end.
Other relations, such as everything below a sum, carry nothing.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from fusile.library.frames import plan, scalar_text
from fusile.library.frames.plan import Expression, Key, Named, Relation
from fusile.library.frames.schema import Column, is_temporal, labels_of, shared_zone

Names: TypeAlias = Mapping[str, str]  # by label
Order: TypeAlias = tuple[tuple[str, str], ...]  # names and directions
_ASCENDING = "ASC NULLS LAST"
_JOINS = {kind: f"{kind.upper()} JOIN" for kind in ("inner", "left", "full", "semi", "anti")}


class Source(NamedTuple):
    """What the query calls `t0`, `t1`, ...: some columns of an input."""

    number: int
    labels: tuple[str, ...]
    names: tuple[str, ...]  # one more than there are labels, if the query wants the rows' positions too


class _Rows(NamedTuple):
    table: str  # as it can follow FROM
    names: Names
    order: Order = ()

    def carried(self) -> list[str]:
        return list(dict.fromkeys([*self.names.values(), *(name for name, _ in self.order)]))


def query_for(relation: Relation, inputs: Sequence[int]) -> dict[str, Any]:
    """The options of `database.run`, whose operands are the inputs with these numbers."""
    writer = _Writer(wrapping=False)
    text, wrapping = writer.query(relation), _Writer(wrapping=True).query(relation)
    read = (node.type for node in plan.within(relation, relations=True) if isinstance(node, Column))
    types = tuple(kind for _, kind in plan.schema(relation))
    return {
        "text": text,
        "sources": tuple((inputs.index(number), labels, names) for number, labels, names in writer.sources),
        "labels": labels_of(plan.schema(relation)),
        **({"types": types} if any(map(is_temporal, types)) else {}),
        **({"zone": zone} if (zone := shared_zone(read)) else {}),
        **({} if wrapping == text else {"wrapping": wrapping}),
    }


def _select(items: Iterable[str], rest: str) -> str:
    return f"(SELECT {', '.join(items) or '1'} {rest})"


def _order_by(order: Iterable[tuple[str, str]]) -> str:
    terms = ", ".join(f"{name} {direction}" for name, direction in order)
    return terms and f" ORDER BY {terms}"


def _by_all(names: Iterable[str]) -> Order:
    return tuple((name, _ASCENDING) for name in names)


def _direction(key: Key) -> str:
    return f"{'ASC' if key.ascending else 'DESC'} NULLS {'FIRST' if key.nulls_first else 'LAST'}"


def _streams(relation: Relation) -> bool:
    """Whether DuckDB keeps the rows in their order unasked."""
    if not isinstance(relation, plan.Project | plan.Filter):
        return isinstance(relation, plan.Input)
    return _streams(relation.source) and not _numbers_rows(relation)


def _numbers_rows(node: Any) -> bool:
    return any(isinstance(part, plan.Window) for part in plan.within(node))


class _Writer:
    def __init__(self, *, wrapping: bool) -> None:
        self.wrapping = wrapping
        self.sources: list[Source] = []
        self._fresh = (f"c{number}" for number in itertools.count())

    def query(self, relation: Relation) -> str:
        rows = self.rows(relation, ordered=not _streams(relation))
        names = (rows.names[column.label] for column in plan.schema(relation))
        return _select(names, f"FROM {rows.table}{_order_by(rows.order)}")[1:-1]

    # Relations

    def rows(self, relation: Relation, *, ordered: bool) -> _Rows:
        match relation:
            case plan.Input():
                return self._input(relation, ordered)
            case plan.Project(source, columns):
                rows = self.rows(source, ordered=ordered or _numbers_rows(columns))
                names, items = self._named(columns, rows)
                order = rows.order if ordered else ()
                return _Rows(_select([*items, *dict(order)], f"FROM {rows.table}"), names, order)
            case plan.Filter(source, condition):
                rows = self.rows(source, ordered=ordered)
                return rows._replace(table=f"(FROM {rows.table} WHERE {self.value(condition, rows)})")
            case plan.Join():
                return self._join(relation, ordered)
            case plan.Group():
                return self._group(relation, ordered)
            case plan.Sort():
                return self._sort(relation) if ordered else self.rows(relation.source, ordered=False)
        return self._combine(relation, ordered)

    def _new_names(self, labels: Iterable[str]) -> dict[str, str]:
        return {label: next(self._fresh) for label in labels}

    def _named(self, columns: Sequence[Named], rows: _Rows) -> tuple[dict[str, str], list[str]]:
        names = self._new_names(label for label, _ in columns)
        return names, [f"{self.value(value, rows)} AS {names[label]}" for label, value in columns]

    def _input(self, given: plan.Input, ordered: bool) -> _Rows:
        names = self._new_names(labels_of(given.columns))
        position = [next(self._fresh)] if ordered or not names else []
        self.sources.append(Source(given.number, tuple(names), (*names.values(), *position)))
        return _Rows(f"t{len(self.sources) - 1}", names, _by_all(position if ordered else ()))

    def _join(self, join: plan.Join, ordered: bool) -> _Rows:
        filters = join.kind in ("semi", "anti")
        left = self.rows(join.left, ordered=ordered)
        right = self.rows(join.right, ordered=ordered and not filters)
        if ordered and join.kind == "full":
            present = next(self._fresh)
            table = f"(SELECT *, true AS {present} FROM {left.table})"
            left = _Rows(table, left.names, _by_all([present]) + left.order)
        both = _Rows("", {**left.names, **right.names}, left.order + right.order)
        condition = "true" if join.condition is None else self.value(join.condition, both)
        kept = left if filters else both
        joined = f"FROM {left.table} {_JOINS[join.kind]} {right.table} ON {condition}"
        return kept._replace(table=_select(kept.carried(), joined))

    def _group(self, group: plan.Group, ordered: bool) -> _Rows:
        rows = self.rows(group.source, ordered=False)
        names, items = self._named(group.keys + group.aggregates, rows)
        positions = ", ".join(str(number + 1) for number in range(len(group.keys)))
        table = _select(items or ["count(*)"], f"FROM {rows.table}{positions and ' GROUP BY '}{positions}")
        return _Rows(table, names, _by_all(names[key.label] for key in group.keys if ordered))

    def _sort(self, sort: plan.Sort) -> _Rows:
        rows = self.rows(sort.source, ordered=True)
        names = [next(self._fresh) for _ in sort.keys]
        items = [f"{self.value(key.value, rows)} AS {name}" for key, name in zip(sort.keys, names)]
        order = tuple(zip(names, map(_direction, sort.keys))) + rows.order
        return _Rows(_select(["*", *items], f"FROM {rows.table}"), rows.names, order)

    def _combine(self, combine: plan.Combine, ordered: bool) -> _Rows:
        appends = ordered and combine.kind == "UNION ALL"
        sides = [self.rows(side, ordered=appends) for side in (combine.left, combine.right)]
        names, which = self._new_names(labels_of(plan.schema(combine))), next(self._fresh)
        order = _by_all([which]) + sides[0].order + sides[1].order
        selects = []
        for number, side in enumerate(sides):
            items = [f"{side.names[label]} AS {name}" for label, name in names.items()]
            if appends:
                own = {which: str(number)} | {name: name for name, _ in side.order}
                items += [f"{own.get(name, 'NULL')} AS {name}" for name in dict(order)]
            selects.append(_select(items, f"FROM {side.table}"))
        table = "(" + f" {combine.kind} ".join(selects) + ")"
        return _Rows(table, names, order if appends else _by_all(names.values() if ordered else ()))

    # Expressions

    def value(self, value: Expression, rows: _Rows) -> str:
        match value:
            case Column():
                return rows.names[value.label]
            case plan.Const():
                return scalar_text.constant_text(value)
            case plan.Fn():
                operands = [self.value(operand, rows) for operand in value.operands]
                return scalar_text.operation_text(value, operands, wrapping=self.wrapping)
            case plan.Aggregate():
                return scalar_text.aggregate_text(value, self.value(value.operands[0], rows))
        return f"row_number() OVER ({_order_by(rows.order)})"
