"""Labels the columns of a result as DAPHNE does: `sum(o.qty*2)` as typed, and `o.qty` from a star."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from fusile.library.frames.schema import without_prefix
from fusile.library.frames.sql import trees
from fusile.library.frames.sql.spelling import Spelling
from fusile.library.frames.sql.tokens import Token, as_typed, items_of
from fusile.library.frames.sql.trees import Node

_AFTER_THE_LIST = ("FROM", "WHERE", "GROUP", "ORDER", "LIMIT", "UNION", "INTERSECT", "EXCEPT")

Namer = Callable[[Node], Sequence[str]]  # DuckDB's names for the columns of a query


def labels_for(spelling: Spelling, tree: Node, names: Sequence[str], names_of: Namer) -> list[str]:
    """The labels of a query that DuckDB has accepted.

    Its own `names` stay where DAPHNE has no such syntax.
    """
    first = trees.first_select(spelling.tree)
    if "select_list" not in first:
        return list(names)
    alone: Node = trees.first_select(tree) | {"modifiers": [], "cte_map": tree["cte_map"]}
    originals = {name: label for label, name in spelling.names.items() if name != without_prefix(label)}
    items, labels = first["select_list"], list[str]()
    widths = _widths(items, len(names), lambda item: len(names_of(_selecting(alone, item))))
    for item, typed, width in zip(items, _typed_items(spelling, items), widths):
        own = names[len(labels) : len(labels) + width]
        if item["class"] == "STAR" and not item["columns"]:
            tables = _tables_of(item, own, alone, names_of)
            shown = [originals.get(name, name) for name in own]
            labels += [f"{table}.{name}" if table else name for table, name in zip(tables, shown)]
        elif not typed or width != 1 or _expands(item):
            labels += own
        elif item["alias"]:
            labels.append(typed[-1].value if spelling.names.get(typed[-1].value) == own[0] else own[0])
        elif item["class"] == "COLUMN_REF" and all(each.is_name or each.key == "." for each in typed):
            *path, last = (each.value for each in typed)
            labels.append("".join(path) + (own[0] if own[0].lower() == last.lower() else last))
        else:
            labels.append(as_typed(typed))
    return labels + list(names[len(labels) :])


def name_inner_items(spelling: Spelling, tree: Node) -> None:
    """(SELECT a + 1, t.k, u.k ...) -> (SELECT a + 1 AS "a+1", t.k AS "t.k", u.k AS "u.k" ...)"""
    tables = [
        node["subquery"]["node"] for node in trees.walk(tree) if "subquery" in node and "class" not in node
    ]
    tables += [node["query_node"] for node in trees.walk(tree) if "query_node" in node]
    for items in (table["select_list"] for table in tables if "select_list" in table):
        columns = Counter(
            item["column_names"][-1] for item in items if "column_names" in item and not item["alias"]
        )
        for item, typed in zip(items, _typed_items(spelling, items)):
            has_name = item["alias"] or columns[item.get("column_names", [""])[-1]] == 1
            if typed and not has_name and not _expands(item) and trees.location(item) is not None:
                item["alias"] = as_typed(typed)


def _expands(item: Node) -> bool:
    return any(star["columns"] or star is item for star in trees.of_class(item, "STAR", subqueries=False))


def _widths(items: Sequence[Node], total: int, width_of: Callable[[Node], int]) -> list[int]:
    """How many columns each item gives. The last one that expands, as `*` does, takes those that are left."""
    expanding = [number for number, item in enumerate(items) if _expands(item)]
    widths = [width_of(item) if number in expanding[:-1] else 1 for number, item in enumerate(items)]
    if expanding:
        widths[expanding[-1]] += total - sum(widths)
    return widths


def _selecting(select: Node, item: Node) -> Node:
    return trees.query("FROM t") | {
        "select_list": [item],
        "from_table": select["from_table"],
        "cte_map": select["cte_map"],
    }


def _typed_items(spelling: Spelling, items: Sequence[Node]) -> list[Sequence[Token]]:
    """The tokens of each item, from the outermost SELECT that has just these items; empty if none has."""
    tokens = spelling.tokens
    places = [None if (at := trees.location(item)) is None else spelling.token_at(at) for item in items]
    starts = [number + 1 for number, token in enumerate(tokens[:-1]) if token.key == "SELECT"]
    for start in sorted(starts, key=lambda number: tokens[number - 1].depth):
        if [each.key for each in tokens[start : start + 2]] == ["DISTINCT", "ON"]:
            closing = (n for n in range(start + 3, len(tokens)) if tokens[n].depth == tokens[start].depth)
            start = next(closing) + 1
        start += tokens[start].key in ("DISTINCT", "ALL")
        typed = list(filter(None, items_of(tokens[start:], _AFTER_THE_LIST)))
        if len(typed) == len(items) and all(
            place is None or place in each for place, each in zip(places, typed)
        ):
            return typed
    return [[]] * len(items)


def _leaves(table: Node) -> Iterator[Node]:
    if table["type"] == "JOIN":
        yield from _leaves(table["left"])
        yield from _leaves(table["right"])
    else:
        yield table


def _tables_of(star: Node, names: Sequence[str], select: Node, names_of: Namer) -> list[str]:
    """The table that each column of the star comes from."""
    tables = [table["alias"] or table.get("table_name", "") for table in _leaves(select["from_table"])]
    if star["relation_name"] or len(tables) == 1:
        return [star["relation_name"] or tables[0]] * len(names)
    excluded = {(each["table"].lower(), each["column"].lower()) for each in star["qualified_exclude_list"]}
    candidates = []
    for table, leaf in zip(tables, _leaves(select["from_table"])):
        own = trees.expression("*") | {"relation_name": table}
        found = names_of(_selecting(select, own)) or names_of(_selecting(select | {"from_table": leaf}, own))
        candidates += [(table, name) for name in found if (table.lower(), name.lower()) not in excluded]
    result, place = [], 0
    for name in names:
        match = next((n for n in range(place, len(candidates)) if candidates[n][1] == name), None)
        place = place if match is None else match + 1
        result.append("" if match is None else candidates[match][0])
    return result
