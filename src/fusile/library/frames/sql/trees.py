"""Queries as DuckDB's own parser sees them: the JSON of `json_serialize_sql`, and the way back to text."""

import copy
import functools
import json
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

import duckdb

from fusile.library.frames import database
from fusile.library.frames.schema import FrameError

Node: TypeAlias = dict[str, Any]

_NOWHERE = 2**64 - 1


def _call(function: str, argument: str) -> str:
    answer: str = database.shared_connection().execute(f"SELECT {function}(?)", [argument]).fetchall()[0][0]
    return answer


def parsed(text: str) -> Node:
    """The tree of a single query. Raises a `FrameError`, whose offset counts bytes."""
    found = json.loads(_call("json_serialize_sql", text))
    if found["error"] and found["error_type"] == "parser":
        position = int(found.get("position", len(text.encode())))
        raise FrameError(
            found["error_message"].partition("\n")[0].partition(" Use ")[0].replace('"', "`"), position
        )
    if found["error"] or len(found["statements"]) != 1:
        raise FrameError("`sql` takes a query, which must start with SELECT, WITH, FROM or PIVOT", 0)
    node: Node = found["statements"][0]["node"]
    return node


def text_of(query: Node) -> str:
    statements = [{"node": query, "named_param_map": []}]
    return _call("json_deserialize_sql", json.dumps({"error": False, "statements": statements}))


_template = functools.lru_cache(maxsize=256)(parsed)


def query(text: str) -> Node:
    return copy.deepcopy(_template(text))


def expression(text: str, *operands: Node) -> Node:
    """The tree of an expression, with the operands in place of `#1`, `#2` and so on."""
    root: Node = query(f"SELECT {text}")["select_list"][0]
    for node in walk(root):
        if "query_location" in node:
            node["query_location"] = _NOWHERE
    for node in [each for each in walk(root) if each.get("class") == "POSITIONAL_REFERENCE"]:
        replace(node, operands[node["index"] - 1] | {"alias": ""})
    return root


def replace(node: Node, new: Node) -> None:
    """Turns a node into a copy of another, in place. It keeps its alias."""
    new = copy.deepcopy(new) | {"alias": node["alias"]}
    node.clear()
    node.update(new)


def wrap(node: Node, template: str, *others: Node) -> None:
    """Replaces a node, in place, by a template in which it is `#1`."""
    replace(node, expression(template, node, *others))


def counterpart(node: Node, tree: Node, other: Node) -> Node | None:
    """The same call or column in another tree of the same query."""

    def alike(root: Node) -> list[Node]:
        keys = ("class", "function_name", "column_names")
        return [each for each in walk(root) if all(each.get(key) == node.get(key) for key in keys)]

    mine, theirs = alike(tree), alike(other)
    return next(b for a, b in zip(mine, theirs) if a is node) if len(mine) == len(theirs) else None


def is_query(node: Node) -> bool:
    return "cte_map" in node


def first_select(query: Node) -> Node:
    """The query itself or, of a set operation, the first SELECT, which names the columns."""
    return first_select(query["children"][0]) if "children" in query else query


def walk(root: Any, *, subqueries: bool = True) -> Iterator[Node]:
    """The nodes, parents first. Without `subqueries`, their roots are the last that it gives."""
    pending = [root]
    while pending:
        if isinstance(node := pending.pop(), list):
            pending += reversed(node)
        elif isinstance(node, dict):
            yield node
            if subqueries or not is_query(node):
                pending += reversed(node.values())


def of_class(root: Any, *classes: str, subqueries: bool = True) -> list[Node]:
    return [node for node in walk(root, subqueries=subqueries) if node.get("class") in classes]


def arguments(call: Node) -> list[Node]:
    return [argument["expression"] for argument in call["arguments"]]


def compared(node: Node) -> list[Node]:
    """The operands of a comparison. The subject comes first."""
    if node["class"] == "OPERATOR":
        return node["children"] if node["type"] in ("COMPARE_IN", "COMPARE_NOT_IN") else []
    return [node[part] for part in ("left", "right", "input", "lower", "upper") if part in node]


def string_of(node: Node) -> str | None:
    literal = node.get("literal", {})
    return literal["text"] if literal.get("kind") == "STRING" else None


def location(node: Node) -> int | None:
    """Where a node starts in the text, in bytes. None if it was made by a rewrite."""
    first: int = min(each.get("query_location", _NOWHERE) for each in walk(node))
    return None if first == _NOWHERE else first


def details(error: duckdb.Error) -> Node:
    """The fields of an error from a session with `errors_as_json`."""
    message = re.sub(r"^[\w ]+ Error: ", "", str(error))
    found: Node = json.loads(message) if message.startswith("{") else {"exception_message": message}
    return found


@functools.cache
def aggregate_names() -> frozenset[str]:
    found = database.shared_connection().sql(
        "SELECT function_name FROM duckdb_functions() WHERE function_type = 'aggregate' "
        "OR regexp_matches(macro_definition, '^\\(*(exp\\()?(sum|avg|geomean|weighted_avg)\\(')"
    )
    return frozenset(name for (name,) in found.fetchall())
