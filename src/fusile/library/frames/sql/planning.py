"""Plans whole queries: their tables, joins, set operations and common table expressions."""

import functools
import itertools
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from sqlglot import exp

from fusile.library.frames import arithmetic, operators, plan
from fusile.library.frames.plan import Named, Relation
from fusile.library.frames.schema import (
    Column,
    FrameError,
    Schema,
    check_distinct,
    labels_of,
    suggestion,
    without_prefix,
)
from fusile.library.frames.sql import scopes, selecting
from fusile.library.frames.sql.expressions import Binder
from fusile.library.frames.sql.scopes import Field, Scope, Table
from fusile.library.frames.sql.syntax import (
    Node,
    Query,
    allow,
    error_at,
    located_at,
    name_of,
    parsed,
    unsupported,
)

_Tables = dict[str, Table]
_From = tuple[Relation, list[Field]]
_AROUND_ANY_QUERY = ("with_", "order", "limit", "offset")
_CLAUSES = ("expressions", "distinct", "from_", "joins", "where", "group", "having", "windows", "qualify")


def views_used(text: str, registered: Collection[str]) -> tuple[str, ...]:
    with _limited_depth():
        tree = parsed(text, registered).tree
    defined = {name_of(each.args["alias"].this) for each in tree.find_all(exp.CTE)}
    read = (table for table in tree.find_all(exp.Table) if not isinstance(table.parent, exp.Into))
    named = {_table_name(table): table for table in read}
    for name, table in named.items():
        if name not in registered and name not in defined:
            raise _no_view(table, [*registered, *defined])
    return tuple(name for name in named if name in registered)


@functools.lru_cache(maxsize=64)
def plan_of(text: str, names: tuple[str, ...], schemas: tuple[Schema, ...]) -> Relation:
    """The views with these names are the plan's inputs."""
    views = {
        name: Table(plan.Input(number, schema), labels_of(schema))
        for number, (name, schema) in enumerate(zip(names, schemas))
    }
    with _limited_depth():
        query = parsed(text, names)
        result = _Planner(query).typed(query.tree, views, None)
    check_distinct(result.names)
    return result.relation


@contextmanager
def _limited_depth() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise FrameError("the query is nested too deeply", 0) from None


def _table_name(table: Node) -> str:
    if not isinstance(table.this, exp.Identifier):
        raise error_at(table, "a query can read registered views only")
    return ".".join(map(name_of, table.parts))


def _no_view(table: Node, known: Sequence[str]) -> FrameError:
    name = _table_name(table)
    return error_at(table, f"there is no view `{name}`{suggestion(name, known) or '; use `registerView`'}")


def _count(node: Node) -> int:
    if not (isinstance(node, exp.Literal) and node.is_int and len(node.this) < 19):
        raise error_at(node, "LIMIT and OFFSET take a whole number that is not negative")
    return int(node.this)


def _limited(relation: Relation, node: Node) -> Relation:
    limit, offset, rows = node.args.get("limit"), node.args.get("offset"), None
    if limit:
        allow(limit, "expression", "count", "direction", "limit_options")
        if options := limit.args.get("limit_options"):
            allow(options, "rows")
        rows = _count(limit.args.get("expression") or limit.args.get("count") or exp.Literal.number(1))
    return (
        plan.Limit(relation, rows, _count(offset.expression) if offset else 0)
        if limit or offset
        else relation
    )


def _renamed(table: Table, alias: Node) -> Table:
    """By the list of names after an alias."""
    names = tuple(map(name_of, alias.columns)) if alias else ()
    if len(names) > len(table.names):
        raise error_at(alias, f"{len(names)} names are given to {len(table.names)} columns")
    return Table(table.relation, names + table.names[len(names) :])


class _Planner:
    def __init__(self, query: Query) -> None:
        self.query = query
        self._recursions = itertools.count()

    def typed(self, node: Node, tables: _Tables, outer: Scope | None) -> Table:
        relation, names = self._query(node, tables, outer)
        return Table(operators.converted(relation, _types(relation)), names)

    def _binder(self, scope: Scope, windows: Sequence[Node] = ()) -> Binder:
        def subquery(node: Node, outer: Scope) -> Table:
            return self.typed(node, outer.tables, outer)

        return Binder(self.query, scope, subquery, {window.name: window for window in windows})

    def _query(self, node: Node, tables: _Tables, outer: Scope | None) -> Table:
        if definitions := node.args.get("with_"):
            tables = self._define(definitions, tables)
        if isinstance(node, exp.Select) and node.comments:
            allow(node, *_CLAUSES, *_AROUND_ANY_QUERY)
            relation, fields = plan.Unit(), list[Field]()
            if source := node.args.get("from_"):
                relation, fields = self._joined(source.this, node.args.get("joins") or [], tables, outer, [])
            binder = self._binder(Scope(fields, tables, outer), node.args.get("windows") or ())
            relation, names = selecting.select(node, relation, binder)
            if node.args.get("limit") or node.args.get("offset"):
                relation = operators.converted(relation, _types(relation))
            return Table(_limited(relation, node), names)
        if isinstance(node, exp.SetOperation):
            allow(node, "this", "expression", "distinct", *_AROUND_ANY_QUERY)
            sides = [self._query(side, tables, outer) for side in (node.this, node.expression)]
            table = self._combined(node, _kind(node), *sides)
        elif isinstance(node, exp.Subquery):
            allow(node, "this", "alias", "joins", *_AROUND_ANY_QUERY)
            table = self.typed(node.this, tables, outer)
        elif isinstance(node, exp.Values):
            table = self._values(node, Scope([], tables, outer))
        else:
            raise unsupported(node)
        return Table(_limited(self._sorted(table, node.args.get("order"), tables), node), table.names)

    def _sorted(self, table: Table, order: Node, tables: _Tables) -> Relation:
        if not order:
            return table.relation
        items = list(map(Named, table.names, plan.schema(table.relation)))
        fields = [
            Field("", "", name, name, column)
            for name, column in zip(table.names, plan.schema(table.relation))
        ]
        keys = selecting.sort_keys(order, items, self._binder(Scope(fields, tables)))
        if any(isinstance(part, plan.Aggregate) for part in plan.within(keys)):
            raise error_at(order, "the result of a set operation can be sorted by its columns only")
        return plan.Sort(table.relation, keys)

    def _combined(self, node: Node, kind: str, left: Table, right: Table) -> Table:
        with located_at(node.expression):
            return Table(operators.combine(left.relation, right.relation, kind=kind), left.names)

    def _values(self, node: Node, scope: Scope) -> Table:
        allow(node, "expressions", "alias", "joins")
        binder = self._binder(scope)
        cells = [[binder.value(cell) for cell in row.expressions] for row in node.expressions]
        if len(set(map(len, cells))) > 1:
            raise error_at(node, "the rows of VALUES must be equally long")
        names = tuple(f"col{number}" for number in range(len(cells[0])))
        with located_at(node):
            columns = [arithmetic.unified(column, "mix") for column in zip(*cells)]
        rows: list[Relation] = [
            plan.Project(plan.Unit(), tuple(map(Named, names, row))) for row in zip(*columns)
        ]
        while len(rows) > 1:  # pairwise, to keep the plan shallow
            pairs = [plan.Combine("UNION ALL", *pair) for pair in zip(rows[::2], rows[1::2])]
            rows = pairs + rows[2 * len(pairs) :]
        return Table(rows[0], names)

    # Common table expressions

    def _define(self, definitions: Node, tables: _Tables) -> _Tables:
        allow(definitions, "expressions", "recursive")
        for definition in definitions.expressions:
            allow(definition, "this", "alias", "materialized")
            body, alias = definition.this, definition.args["alias"]
            name = name_of(alias.this)
            if definitions.args.get("recursive") and any(
                _table_name(t) == name for t in body.find_all(exp.Table)
            ):
                table = self._recursive(body, alias, tables)
            else:
                table = _renamed(self.typed(body, tables, None), alias)
            tables = tables | {name: table}
        return tables

    def _recursive(self, body: Node, alias: Node, tables: _Tables) -> Table:
        if not isinstance(body, exp.Union):
            raise error_at(alias, "a recursive query must be a UNION whose right side refers to it")
        allow(body, "this", "expression", "distinct")
        name, loop = name_of(alias.this), f"{name_of(alias.this)} {next(self._recursions)}"
        base = _renamed(self.typed(body.this, tables, None), alias)
        while True:  # until the step widens no column
            found = Table(plan.Found(loop, plan.schema(base.relation)), base.names)
            both = self._combined(
                body, _kind(body), base, self._query(body.expression, tables | {name: found}, None)
            )
            kind, first, step = both.relation
            if plan.schema(first) == plan.schema(base.relation):
                return Table(plan.Recurse(loop, kind, first, step), base.names)
            base = Table(first, base.names)

    # FROM

    def _joined(
        self, first: Node, joins: Sequence[Node], tables: _Tables, outer: Scope | None, before: list[Field]
    ) -> _From:
        relation, fields = self._table(first, tables, outer, before)
        for join in [*(first.args.get("joins") or []), *joins]:
            allow(join, "this", "on", "using", "side", "kind", "method")
            right, added = self._table(join.this, tables, outer, before + fields)
            kind = join.kind.lower() if join.kind in ("SEMI", "ANTI") else join.side.lower() or "inner"
            if join.method not in ("", "NATURAL") or join.kind not in (
                "",
                "INNER",
                "OUTER",
                "CROSS",
                "SEMI",
                "ANTI",
            ):
                raise unsupported(join)
            if join.args.get("using") or join.method:
                relation, fields = _join_using(join, kind, (relation, fields), (right, added))
                continue
            on, binder = join.args.get("on"), self._binder(Scope(fields + added, tables, outer))
            if not on and join.comments:  # `Query` marks all joins but a comma and CROSS JOIN
                raise error_at(join, f"this {kind} join needs ON or USING")
            relation = plan.Join(kind, relation, right, on and selecting.row_condition(on, binder, "ON"))
            fields = fields if kind in ("semi", "anti") else fields + added
        return relation, fields

    def _table(self, node: Node, tables: _Tables, outer: Scope | None, before: list[Field]) -> _From:
        alias, view = node.args.get("alias"), ""
        if isinstance(node, exp.Subquery) and isinstance(node.this, exp.Table) and not alias:
            return self._joined(node.this, [], tables, outer, before)
        if isinstance(node, exp.Table):
            allow(node, "this", "db", "catalog", "alias", "joins")
            if (view := _table_name(node)) not in tables:
                raise _no_view(node, list(tables))
        table = _renamed(tables[view] if view else self.typed(node, tables, outer), alias)
        name = name_of(alias.this) if alias and alias.this else view
        if name and any(each.table == name for each in before):
            raise error_at(node, f"`{name}` is used twice; give it another name with AS")
        return scopes.enter(table, name, view, [each.column.label for each in before])


def _kind(node: Node) -> str:
    return f"{node.key.upper()}{'' if node.args.get('distinct') else ' ALL'}"


def _types(relation: Relation) -> Schema:
    return tuple(Column(column.label, arithmetic.typed(column).type) for column in plan.schema(relation))


def _join_using(join: Node, kind: str, left: _From, right: _From) -> _From:
    """Each pair of keys becomes one column, in the place of the left one."""
    sides = [[each for each in fields if not each.merged] for _, fields in (left, right)]
    names = [name_of(each) for each in join.args.get("using") or []]
    if join.method:
        shared = (without_prefix(each.name) for each in sides[0])
        names = [name for name in shared if scopes.called(sides[1], name)]
    pairs = {}
    for name in names:
        found = [scopes.called(side, name) for side in sides]
        if any(len(each) != 1 for each in found):
            raise error_at(join, f"each side of the join must have exactly one column `{name}`")
        pairs[found[0][0]] = found[1][0]
    with located_at(join):
        tests = [arithmetic.holds("=", first.column, second.column) for first, second in pairs.items()]
    joined = plan.Join(kind, left[0], right[0], arithmetic.all_of(tests) if tests else None)
    if kind in ("semi", "anti"):
        return joined, left[1]
    columns, fields = list(plan.kept(plan.schema(joined))), []
    for each in left[1]:
        if each in pairs and kind in ("right", "full"):
            keys = arithmetic.unified([each.column, pairs[each].column], "compare")
            key = Column(plan.unused(each.label, [label for label, _ in columns]), keys[0].type)
            columns.append(Named(key.label, plan.Fn("coalesce", tuple(keys), key.type)))
            fields += [each._replace(table="", view="", column=key), each._replace(merged=True)]
        else:
            fields.append(each)
    fields += [each._replace(merged=True) if each in pairs.values() else each for each in right[1]]
    return plan.Project(joined, tuple(columns)) if kind in ("right", "full") else joined, fields
