"""Writes a plan as one DuckDB query.

Columns are named `c0`, `c1`, ..., so no label enters the text. SQL keeps no order between operators, so a
relation whose order can be observed carries the columns that it is sorted by, and is sorted only at the end.
Other relations, such as everything below a sum, carry nothing.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

from fusile.library.frames import plan, scalar_text
from fusile.library.frames.functions import AGGREGATES, FUNCTIONS
from fusile.library.frames.plan import Expression, Key, Named, Relation
from fusile.library.frames.schema import Column, labels_of

Names: TypeAlias = Mapping[str, str]  # by label
Order: TypeAlias = tuple[tuple[str, str], ...]  # names and directions
_ASCENDING = "ASC NULLS LAST"
_JOINS = {kind: f"{kind.upper()} JOIN" for kind in ("inner", "left", "right", "full", "semi", "anti")}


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
    return {
        "text": text,
        "sources": tuple((inputs.index(number), labels, names) for number, labels, names in writer.sources),
        "labels": labels_of(plan.schema(relation)),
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
    if not isinstance(relation, plan.Project | plan.Filter | plan.Limit):
        return isinstance(relation, plan.Input)
    return _streams(relation.source) and not any(
        isinstance(node, plan.Window | plan.Subquery)
        or (isinstance(node, plan.Fn) and scalar_text.is_joined(node))
        for node in plan.within(relation)
    )


def _observes_order(columns: tuple[Named, ...]) -> bool:
    return any(
        (isinstance(node, plan.Aggregate) and FUNCTIONS[node.name].ordered)
        or (isinstance(node, plan.Window) and node.extent.startswith("ROWS"))
        for node in plan.within(columns)
    )


class _Writer:
    def __init__(self, *, wrapping: bool) -> None:
        self.wrapping = wrapping
        self.sources: list[Source] = []
        self._fresh = (f"c{number}" for number in itertools.count())
        self._enclosing: list[Names] = []  # the rows for which the current subqueries run
        self._found: dict[str, tuple[str, list[str]]] = {}  # by recursion: its table and columns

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
                rows = self.rows(source, ordered=ordered or _observes_order(columns))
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
            case plan.Limit(source, count, offset):
                rows = self.rows(source, ordered=ordered or not _streams(source) or bool(self._enclosing))
                limit = ("" if count is None else f" LIMIT {count:d}") + f" OFFSET {offset:d}"
                table = f"(FROM {rows.table}{_order_by(rows.order)}{limit})"
                return _Rows(table, rows.names, rows.order if ordered else ())
            case plan.Combine():
                return self._combine(relation, ordered)
            case plan.Recurse():
                return self._recurse(relation, ordered)
            case plan.Found():
                return self._read_found(relation.name, labels_of(relation.columns), ordered)
        return _Rows("(SELECT 1)", {})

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
        if ordered and join.kind in ("right", "full"):
            present = next(self._fresh)
            table = f"(SELECT *, true AS {present} FROM {left.table})"
            left = _Rows(table, left.names, _by_all([present]) + left.order)
        both = _Rows("", {**left.names, **right.names}, left.order + right.order)
        condition = "true" if join.condition is None else self.value(join.condition, both)
        kept = left if filters else both
        joined = f"FROM {left.table} {_JOINS[join.kind]} {right.table} ON {condition}"
        return kept._replace(table=_select(kept.carried(), joined))

    def _group(self, group: plan.Group, ordered: bool) -> _Rows:
        rows = self.rows(group.source, ordered=_observes_order(group.aggregates))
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

    def _recurse(self, loop: plan.Recurse, ordered: bool) -> _Rows:
        labels = labels_of(plan.schema(loop))
        base = self._unordered(loop.base)
        table, columns = self._found[loop.name] = next(self._fresh), [*self._new_names(labels).values()]
        definition = f"{table}({', '.join(columns)}) AS ({base} {loop.kind} {self._unordered(loop.step)})"
        rows = self._read_found(loop.name, labels, ordered)
        return rows._replace(table=f"(WITH RECURSIVE {definition} FROM {rows.table})")

    def _read_found(self, name: str, labels: Sequence[str], ordered: bool) -> _Rows:
        table, columns = self._found[name]
        names = self._new_names(labels)
        items = (f"{old} AS {new}" for old, new in zip(columns, names.values()))
        return _Rows(_select(items, f"FROM {table}"), names, _by_all(names.values() if ordered else ()))

    def _unordered(self, relation: Relation) -> str:
        rows = self.rows(relation, ordered=False)
        return _select((rows.names[column.label] for column in plan.schema(relation)), f"FROM {rows.table}")

    # Expressions

    def value(self, value: Expression, rows: _Rows) -> str:
        match value:
            case Column():
                return rows.names[value.label]
            case plan.Outer():
                return self._enclosing[-value.depth][value.label]
            case plan.Const():
                return scalar_text.constant_text(value)
            case plan.Fn():
                operands = [self.value(operand, rows) for operand in value.operands]
                return scalar_text.operation_text(value, operands, wrapping=self.wrapping)
            case plan.Aggregate():
                return self._aggregate(value, rows, rows.order, "")
            case plan.Window():
                return self._window(value, rows)
        with self._subquery_of(rows):
            text = self._unordered(value.relation)
        if value.operand is not None:
            return f"({self.value(value.operand, rows)} {value.test} {text})"
        return f"(EXISTS {text})" if value.test == "EXISTS" else text

    @contextmanager
    def _subquery_of(self, rows: _Rows) -> Iterator[None]:
        self._enclosing.append(rows.names)
        yield
        self._enclosing.pop()

    def _order(self, keys: Iterable[Key], rows: _Rows) -> Order:
        return tuple((self.value(key.value, rows), _direction(key)) for key in keys)

    def _aggregate(self, call: plan.Aggregate, rows: _Rows, order: Order, over: str) -> str:
        operands = [self.value(operand, rows) for operand in call.operands]
        where = "" if call.where is None else f" FILTER (WHERE {self.value(call.where, rows)})"
        order = self._order(call.order, rows) + (_by_all(operands[:1]) if call.distinct else order)
        return scalar_text.function_text(call, operands, _order_by(order), where + over)

    def _window(self, window: plan.Window, rows: _Rows) -> str:
        """Rows that tie are taken in their order, except where SQL treats them as peers."""
        name = window.function.name
        keys = self._order(window.order, rows)
        counts_rows = FUNCTIONS[name].ordered and name not in AGGREGATES and not name.endswith("_value")
        order = keys + rows.order if counts_rows or window.extent.startswith("ROWS") else keys
        partition = ", ".join(self.value(value, rows) for value in window.partition)
        over = f" OVER ({partition and 'PARTITION BY '}{partition}{_order_by(order)} {window.extent})"
        return self._aggregate(window.function, rows, keys + rows.order, over)
