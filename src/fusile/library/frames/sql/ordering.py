"""Adds sort keys to a query, so that its rows have one order for any number of threads.

    SELECT a, b FROM t JOIN u USING (k)
    ->  SELECT a, b FROM (SELECT *, row_number() OVER () AS "#0" FROM t) t JOIN (... "#1" FROM u) u USING (k)
        ORDER BY "#0", "#1"

DuckDB keeps the order through filters and select lists unasked. Nothing is added where no order can be seen.
"""

import copy
import itertools
from collections.abc import Collection, Iterator, Sequence

from fusile.library.frames.sql import trees
from fusile.library.frames.sql.trees import Node

_COUNT_ROWS = {"row_number", "ntile", "lag", "lead"}
_DEPEND_ON_ORDER = {
    *("first", "last", "any_value", "arbitrary", "first_value", "last_value", "nth_value", "mode"),
    *("string_agg", "group_concat", "listagg", "list", "array_agg"),
    *("arg_min", "arg_max", "argmin", "argmax", "min_by", "max_by"),
}
_CLAUSES = ("select_list", "where_clause", "group_expressions", "having", "qualify", "modifiers")


def settle_order(tree: Node, columns: Collection[str]) -> None:
    """Adds the sort keys, in place. `columns` are the names of the views' columns, in lower case."""
    _Ordering(tree, columns).query(tree, seen=True)


def _keys(values: Sequence[Node]) -> list[Node]:
    return [{"type": "ORDER_DEFAULT", "null_order": "ORDER_DEFAULT", "expression": each} for each in values]


def _modifier(query: Node, kind: str) -> Node:
    return next((each for each in query["modifiers"] if each["type"].startswith(kind)), {})


def _is_all(key: Node) -> bool:
    return bool(key["expression"]["class"] == "STAR")


def _break_ties(query: Node, values: Sequence[Node] | None) -> None:
    """Appends `values` to the query's ORDER BY or, for None, all its columns."""
    order = _modifier(query, "ORDER")
    if not order and values != []:
        order = _modifier(trees.query("SELECT 1 ORDER BY ALL"), "ORDER")
        order["orders"] = order["orders"] if values is None else []
        query["modifiers"].insert(bool(_modifier(query, "DISTINCT")), order)
    if values is None:
        items = trees.first_select(query).get("select_list", [])
        values = [] if _stars(items) else [trees.expression(str(n + 1)) for n in range(len(items))]
    if values and not any(map(_is_all, order["orders"])):
        order["orders"] += _keys(values)


def _stars(root: object) -> list[Node]:
    return trees.of_class(root, "STAR", subqueries=False)


def _is_aggregated(root: object) -> bool:
    calls = trees.of_class(root, "FUNCTION", subqueries=False)
    return any(not call["is_operator"] and call["function_name"] in trees.aggregate_names() for call in calls)


def _tables(table: Node) -> Iterator[tuple[Node, bool]]:
    """The tables in a FROM clause, each with whether its columns are in the result of the joins."""
    if table["type"] == "JOIN":
        yield from _tables(table["left"])
        for each, is_kept in _tables(table["right"]):
            yield each, is_kept and table["join_type"] not in ("SEMI", "ANTI")
    elif table["type"] != "EMPTY":
        yield table, True


def _name(table: Node) -> str:
    name: str = (
        table["alias"] or table.get("table_name") or table.get("function", {}).get("function_name", "")
    )
    return name


def _from(table: Node, text: str) -> Node:
    """The query in `text`, reading this table."""
    return trees.query(text) | {"from_table": dict(table)}


def _subquery(query: Node) -> Node:
    table: Node = trees.query("FROM (SELECT 1)")["from_table"]
    table["subquery"]["node"] = query
    return table


def _enclose(table: Node, text: str) -> None:
    table["alias"] = _name(table)
    trees.replace(table, _subquery(_from(table, text)))


def _group_keys(select: Node) -> list[Node] | None:
    """The keys of GROUP BY, with expressions for positions and names of items. None if a star hides them."""
    items = select["select_list"]
    if select["aggregate_handling"] == "FORCE_AGGREGATES":
        keys = [each for each in items if not _is_aggregated(each) and not trees.of_class(each, "WINDOW")]
    else:
        named = {each["alias"].lower(): each for each in items if not _is_aggregated(each)}
        named |= {str(number): each for number, each in enumerate(items, 1)}
        keys = [named.get(_spelt(each), each) for each in select["group_expressions"]]
    return (
        None if _stars(keys) else [key | {"alias": ""} for key in keys if trees.of_class(key, "COLUMN_REF")]
    )


def _spelt(key: Node) -> str | None:
    text: str | None = ".".join(key.get("column_names", ())).lower() or key.get("literal", {}).get("text")
    return text


def _order_call(call: Node, ties: Sequence[Node]) -> None:
    if call["class"] == "FUNCTION":
        call["order_bys"]["orders"] += _keys(trees.arguments(call)[:1] if call["distinct"] else ties)
    elif call["function_name"] in _COUNT_ROWS or _has_row_frame(call):
        call["orders"] += _keys(ties)
    elif not call["distinct"]:  # to the frame, rows that tie must stay peers
        call["arg_orders"] = (call["arg_orders"] or call["orders"]) + _keys(ties)


def _has_row_frame(window: Node) -> bool:
    return any(window.get(bound, "").endswith("ROWS") for bound in ("start", "end"))


class _Ordering:
    def __init__(self, tree: Node, columns: Collection[str]) -> None:
        self._columns = columns
        self._recursive = {node["cte_name"].lower() for node in trees.walk(tree) if "cte_name" in node}
        self._seen: set[str] = set()  # the tables whose order can be seen
        self._numbers = itertools.count()

    def query(self, query: Node, *, seen: bool) -> None:
        seen = seen or bool(_modifier(query, "LIMIT"))
        definitions = query["cte_map"]["map"]
        if query["type"] == "SELECT_NODE":
            self._select(query, seen)
        elif query["type"] == "SET_OPERATION_NODE":
            self._set_operation(query, seen)
        for each in reversed(definitions):
            self.query(each["value"]["query_node"], seen=each["key"].lower() in self._seen)

    def _set_operation(self, query: Node, seen: bool) -> None:
        appends = query["setop_all"] and query["setop_type"].startswith("UNION")
        if seen and appends and _modifier(query, "ORDER"):  # so that its rows can be numbered
            outside = {"modifiers": query["modifiers"], "cte_map": query["cte_map"]}
            union = _subquery(query | {"modifiers": [], "cte_map": {"map": []}})
            query.clear()
            query.update(_from(union, "FROM t") | outside)
            self._select(query, seen)
            return
        for side in query["children"]:
            self.query(side, seen=seen and appends)
        if seen and not appends:
            _break_ties(query, None)

    def _select(self, select: Node, seen: bool) -> None:
        clauses = [select[name] for name in _CLAUSES]
        inner = [node for node in trees.walk(clauses, subqueries=False) if trees.is_query(node)]
        calls = trees.of_class(clauses, "FUNCTION", "WINDOW", subqueries=False)
        windows = [call for call in calls if call["class"] == "WINDOW"]
        ordered = [
            c for c in calls if c["function_name"] in _DEPEND_ON_ORDER | _COUNT_ROWS or _has_row_frame(c)
        ]
        distinct = _modifier(select, "DISTINCT")
        picks_rows = bool(distinct.get("distinct_on_targets"))
        is_grouped = bool(
            select["group_sets"]
            or select["aggregate_handling"] == "FORCE_AGGREGATES"
            or _is_aggregated(clauses)
        )
        keeps_rows = picks_rows or (seen and not distinct)
        is_shuffled = bool(
            select["from_table"]["type"] == "JOIN"
            or any([windows, inner, picks_rows, select["sample"], _modifier(select, "ORDER")])
        )
        of_rows = [call for call in ordered if not is_grouped or call["class"] == "FUNCTION"]
        sees_rows = bool(of_rows) or (keeps_rows and not is_grouped)
        for query in inner:
            self.query(query, seen=False)
        for table, is_kept in _tables(select["from_table"]):
            self._table(table, sees_rows and is_kept)
        positions = self._numbered(select, clauses) if of_rows or (sees_rows and is_shuffled) else []
        ties = copy.deepcopy(_group_keys(select)) if is_grouped else positions
        for call in ordered:
            _order_call(call, (ties or []) if call["class"] == "WINDOW" else positions)
        if keeps_rows:
            _break_ties(select, ties)
        elif seen:
            _break_ties(select, None)

    def _table(self, table: Node, seen: bool) -> None:
        if table["type"] == "SUBQUERY":
            self.query(table["subquery"]["node"], seen=seen)
        elif table["type"] == "PIVOT":
            is_unpivot = bool(table["unpivot_names"])
            for source, _ in _tables(table["source"]):
                self._table(source, seen and is_unpivot)
            if seen and not is_unpivot:
                _enclose(table, "FROM t ORDER BY ALL")
        elif seen and table["type"] == "BASE_TABLE":
            self._seen.add(name := table["table_name"].lower())
            if name in self._recursive:
                _enclose(table, "FROM t ORDER BY ALL")

    def _numbered(self, select: Node, clauses: Sequence[object]) -> list[Node]:
        """Gives each table a hidden column of positions, unless the query could not help seeing it."""
        tables = [table for table, is_kept in _tables(select["from_table"]) if is_kept]
        stars = _stars(clauses[:-1])
        rows = {_name(table).lower() for table in tables} - set(self._columns)
        if (
            any(star["expr"] for star in stars)
            or trees.of_class(clauses, "POSITIONAL_REFERENCE")
            or any(_spelt(each) in rows for each in trees.of_class(clauses, "COLUMN_REF"))
        ):
            return []
        positions = []
        for table in tables:
            hidden = f"#{next(self._numbers)}"
            for star in stars:
                if star["relation_name"].lower() in ("", _name(table).lower()):
                    star["exclude_list"].append(hidden)
            _enclose(table, f'SELECT *, row_number() OVER () AS "{hidden}" FROM t')
            positions.append(trees.expression(f'"{hidden}"'))
        return positions
