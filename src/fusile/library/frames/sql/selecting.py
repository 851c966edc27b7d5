"""Plans the clauses of a SELECT that follow FROM, in the order in which they take effect."""

from collections.abc import Sequence
from typing import Any

from sqlglot import exp

from fusile.library.frames import arithmetic, plan
from fusile.library.frames.plan import Aggregate, Expression, Key, Named, Relation, Window
from fusile.library.frames.schema import Column, labels_of
from fusile.library.frames.sql.expressions import Binder
from fusile.library.frames.sql.scopes import Table
from fusile.library.frames.sql.syntax import Node, allow, error_at, name_of


def select(node: Node, relation: Relation, binder: Binder) -> Table:
    """Its columns may still have the type of NULL."""
    clauses = node.args
    binder.scope.aliases = {
        name_of(item.args["alias"]): item.this for item in node.expressions if isinstance(item, exp.Alias)
    }
    if where := clauses.get("where"):
        relation = plan.Filter(relation, row_condition(where.this, binder, "WHERE"))
    items, keys = _select_list(node, binder, None), None
    if group := clauses.get("group"):
        keys = _group_keys(group, items, binder)
        if any(map(_is_star, node.expressions)):
            items = _select_list(node, binder, keys)
    having, qualify = (
        clauses.get(name) and binder.condition(clauses[name].this) for name in ("having", "qualify")
    )
    order = sort_keys(clauses.get("order"), items, binder)
    if _holds(having, Window):
        raise error_at(clauses["having"], "HAVING cannot hold a window; use QUALIFY")

    parts: Any = (tuple(items), order, qualify)
    aggregates = _holds((parts, having), Aggregate)
    if keys is not None or aggregates or having:
        grouping = _Grouping(keys or [], binder, "must be in GROUP BY or inside an aggregate")
        parts, having = grouping.above((parts, having))
        relation = grouping.of(relation)
    if having:
        relation = plan.Filter(relation, having)
    relation, (columns, order, qualify) = _with_windows(relation, parts)
    if qualify:
        relation = plan.Filter(relation, qualify)

    names = tuple(item.label for item in items)
    columns = tuple(map(Named, plan.distinct(names), (value for _, value in columns)))
    if is_distinct := clauses.get("distinct"):
        allow(is_distinct)
        if binder.query.is_daphne and not (keys and aggregates):
            # DAPHNE skips DISTINCT after GROUP BY, and otherwise lets it override ORDER BY.
            is_distinct, order = (False, order) if keys else (True, ())
    if is_distinct:
        columns = tuple(Named(label, arithmetic.typed(value)) for label, value in columns)
        rule = "must be selected, to sort a SELECT DISTINCT by it"
        grouping = _Grouping([value for _, value in columns], binder, rule)
        columns, order = grouping.above((columns, order))
        relation = grouping.of(relation)
    return Table(plan.Project(plan.Sort(relation, order) if order else relation, columns), names)


def row_condition(node: Node, binder: Binder, clause: str) -> Expression:
    condition = binder.condition(node)
    if _holds(condition, Aggregate) or _holds(condition, Window):
        raise error_at(node, f"{clause} cannot hold an aggregate or a window")
    return condition


def sort_keys(order: Node, items: Sequence[Named], binder: Binder) -> tuple[Key, ...]:
    keys = []
    for node in order.expressions if order else []:
        target = node.this
        if isinstance(target, exp.Var) and target.name.upper() == "ALL":
            values = [item.value for item in items]
        elif isinstance(target, exp.Column) and not target.table and not binder.query.is_daphne:
            values = [item.value for item in items if item.label == name_of(target.this)][:1]
        else:
            values = _by_position(target, items)
        keys += [binder.key(node, value) for value in values or [binder.value(target)]]
    return tuple(keys)


def _by_position(node: Node, items: Sequence[Named]) -> list[Expression]:
    if not (isinstance(node, exp.Literal) and node.is_int):
        return []
    if not 1 <= int(node.this) <= len(items):
        raise error_at(node, f"there is no column {node.this} among the {len(items)} that are selected")
    return [items[int(node.this) - 1].value]


def _expanded(star: Node, binder: Binder) -> list[Named]:
    fields = binder.scope.starred(star, name_of(star.args["table"]) if star.args.get("table") else "")
    modifiers = star.this if isinstance(star, exp.Column) else star
    allow(modifiers, "except_")
    excluded = [binder.value(each) for each in modifiers.args.get("except_") or []]
    binder.scope.mentions.update((each.column.label, star) for each in fields)
    return [Named(each.label, each.column) for each in fields if each.column not in excluded]


def _is_star(node: Node) -> bool:
    return isinstance(node.this if isinstance(node, exp.Column) else node, exp.Star)


def _select_list(node: Node, binder: Binder, keys: Sequence[Expression] | None) -> list[Named]:
    """In a grouped query, `*` stands for the keys alone."""
    items = []
    for item, typed in zip(node.expressions, binder.query.select_list(node)):
        if _is_star(item):
            expanded = _expanded(item, binder)
            if keys is not None:
                places = {_place(each.value, keys): each for each in expanded}
                expanded = [places[place] for place in range(len(keys)) if place in places]
            items += expanded
        elif isinstance(item, exp.Alias):
            alias = name_of(item.args["alias"])
            aliases = binder.scope.aliases
            own = aliases.pop(alias, item.this)  # an item cannot refer to itself
            items.append(Named(alias, binder.value(item.this)))
            aliases[alias] = own
        else:
            value = binder.value(item)
            is_name = isinstance(item, exp.Column) and not isinstance(value, plan.Const)
            items.append(Named(".".join(map(name_of, item.parts)) if is_name else typed, value))
    if not items:
        raise error_at(node, "the query selects no column")
    return items


def _group_keys(group: Node, items: Sequence[Named], binder: Binder) -> list[Expression]:
    allow(group, "expressions", "all")
    keys = [value for _, value in items if group.args.get("all") and not _holds(value, Aggregate)]
    for node in group.expressions:
        if _is_star(node):
            keys += [item.value for item in _expanded(node, binder)]
        else:
            keys += _by_position(node, items) or [binder.value(node)]
    if _holds(tuple(keys), Aggregate) or _holds(tuple(keys), Window):
        raise error_at(group, "GROUP BY cannot hold an aggregate or a window")
    return [arithmetic.typed(key) for key in keys]


def _holds(node: Any, kind: type) -> bool:
    """The function of a window is not an aggregate of the query."""
    if not isinstance(node, tuple) or plan.is_relation(node):
        return False
    parts = (*node.function, *node[1:]) if isinstance(node, Window) else node
    return isinstance(node, kind) or any(_holds(part, kind) for part in parts)


def _place(value: Any, among: Sequence[Expression]) -> int | None:
    return next((number for number, each in enumerate(among) if plan.same(each, value)), None)


def _column_for(value: Expression, label: str, computed: list[Named], taken: Sequence[str]) -> Column:
    """Adds the value to those that are computed, unless it is there."""
    if (number := _place(value, [each.value for each in computed])) is None:
        number = len(computed)
        computed.append(Named(plan.unused(label, {*taken, *(each.label for each in computed)}), value))
    return Column(computed[number].label, value.type)


class _Grouping:
    def __init__(self, keys: Sequence[Expression], binder: Binder, rule: str) -> None:
        self.keys: list[Named] = []
        self.aggregates: list[Named] = []
        self.binder, self.rule = binder, rule
        plain = [key.label for key in keys if isinstance(key, Column)]  # subqueries know them by these labels
        for key in keys:
            label = key.label if isinstance(key, Column) else "key"
            _column_for(key, label, self.keys, [] if isinstance(key, Column) else plain)

    def of(self, source: Relation) -> plan.Group:
        return plan.Group(source, tuple(self.keys), tuple(self.aggregates))

    def above(self, node: Any) -> Any:
        """Expressions of the rows, as expressions of the groups."""
        if not isinstance(node, tuple) or plan.is_relation(node):
            return node
        if (number := _place(node, [key.value for key in self.keys])) is not None:
            return Column(self.keys[number].label, self.keys[number].value.type)
        if isinstance(node, Window):
            function = plan.rebuilt(node.function, self.above)
            return Window(function, self.above(node.partition), self.above(node.order), node.extent)
        if isinstance(node, Aggregate):
            column = _column_for(node, node.name, self.aggregates, [key.label for key in self.keys])
            if node.name == "sum" and self.binder.query.is_daphne and not self.keys:  # of no rows, it is 0
                return plan.Fn("or zero", (column,), column.type)
            return column
        if isinstance(node, Column | plan.Subquery):
            read = plan.labels_read(node if isinstance(node, Column) else node._replace(operand=None))
            for label in sorted(read - {key.label for key in self.keys if isinstance(key.value, Column)}):
                mention = self.binder.scope.mentions.get(label, self.binder.query.tree)
                raise error_at(mention, f"`{label}` {self.rule}")
        return plan.rebuilt(node, self.above)


def _with_windows(relation: Relation, parts: Any) -> tuple[Relation, Any]:
    """Computes the windows among the parts first, while the rows are all there and in their order."""
    columns, windows = plan.schema(relation), list[Named]()

    def replaced(node: Any) -> Any:
        if isinstance(node, Window):
            return _column_for(node, node.function.name, windows, labels_of(columns))
        return node if plan.is_relation(node) else plan.rebuilt(node, replaced)

    parts = replaced(parts)
    return plan.Project(relation, (*plan.kept(columns), *windows)) if windows else relation, parts
