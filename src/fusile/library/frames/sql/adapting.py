"""Rewrites the expressions that mean more to a script than to DuckDB. `macros` decide by the types.

x > 2           ->  x > 2 AND NOT "is nan"(x)
d >= '2024-06'  ->  "as text"(d) >= '2024-06'
"""

import datetime
import re
from collections.abc import Collection

from fusile.library.frames.scalar_text import SQL_TYPES
from fusile.library.frames.schema import GENERALITY, INTEGERS
from fusile.library.frames.sql import trees
from fusile.library.frames.sql.trees import Node

VALUE_TYPES = "".join(f"CREATE TEMP TYPE {kind} AS {SQL_TYPES[kind]};" for kind in GENERALITY[1:])

_LIKE_A_DATE = re.compile(r"\d{4}(-(\d\d?(-(\d\d?([T ]\d\d)?)?)?)?)?")
_SPECIAL_DATES = ("infinity", "-infinity", "epoch")
_RANKING_AGGREGATES = ("max", "median", "quantile", "quantile_cont", "quantile_disc")
_RANKING_BY_SECOND = ("arg_max", "argmax", "max_by")
_DEEPEST_MACROS = 7  # one inside the other; DuckDB binds the operand of each several times
_GREATER_SIDE = {
    "COMPARE_GREATERTHAN": "left",
    "COMPARE_GREATERTHANOREQUALTO": "left",
    "COMPARE_LESSTHAN": "right",
    "COMPARE_LESSTHANOREQUALTO": "right",
}


def _innermost_first(tree: Node, *classes: str) -> list[Node]:
    """The expressions of these classes, innermost first.

    Conditions of ASOF joins must stay plain, so not those.
    """
    joins = [node["condition"] for node in trees.walk(tree) if node.get("ref_type") == "ASOF"]
    spared = set(map(id, trees.walk(joins)))
    return [node for node in reversed(trees.of_class(tree, *classes)) if id(node) not in spared]


def _wrap(node: Node, template: str, *others: Node) -> None:
    """Wraps an expression in a macro, unless too many are nested there already."""
    if (depth := max(each.get("macros", 0) for each in trees.walk([node, *others]))) < _DEEPEST_MACROS:
        trees.wrap(node, template, *others)
        node["macros"] = depth + 1


def _alternatives(node: Node) -> list[Node]:
    """For CASE, `coalesce` and their kin, the operands of which the result is one."""
    if node["class"] == "CASE":
        return [*(check["then_expr"] for check in node["case_checks"]), node["else_expr"]]
    if node.get("function_name") in ("greatest", "least", "if"):
        return trees.arguments(node)[node["function_name"] == "if" :]
    return node["children"] if node["type"] == "OPERATOR_COALESCE" else []


def _is_only_text(node: Node) -> bool:
    """Whether it is a string that is no date, such as 'unknown', '2024-06' or '2024-02-31'.

    '01/06/2024' is left for DuckDB to refuse.
    """
    if (text := trees.string_of(node)) is None or text.lower() in _SPECIAL_DATES:
        return False
    try:
        datetime.datetime.strptime(text, "%Y-%m-%d")
    except ValueError:
        return bool(_LIKE_A_DATE.fullmatch(text) or not re.search(r"\d", text))
    return False


def take_dates_for_text(tree: Node, timeless: Collection[str]) -> None:
    """Makes text of dates that meet a string which is no date. `timeless` names the columns without dates."""
    for node in _innermost_first(tree, "COMPARISON", "BETWEEN", "OPERATOR", "CASE", "FUNCTION"):
        operands = (compared := trees.compared(node)) or _alternatives(node)
        others = [each for each in operands if each["class"] != "CONSTANT"]
        others = [each for each in others if each.get("column_names", [""])[-1].lower() not in timeless]
        if others and any(map(_is_only_text, operands)):
            for text in (each for each in compared if trees.string_of(each) is not None):
                _wrap(text, '"as text like"(#1, #2)', others[0])
            for other in others:
                _wrap(other, '"as text"(#1)')


def mix_text_with_dates(tree: Node) -> None:
    for node in _innermost_first(tree, "OPERATOR", "CASE", "FUNCTION"):
        for each in _alternatives(node):
            if each["class"] != "CONSTANT":
                _wrap(each, '"as text"(#1)')


def compare_text_with_dates(tree: Node) -> None:
    """Converts text that is ordered against a date. DuckDB does that for `=`, but not for `<`."""
    for node in _innermost_first(tree, "COMPARISON", "BETWEEN"):
        subject, *bounds = trees.compared(node)
        if node["class"] == "BETWEEN" or node["type"] in _GREATER_SIDE:
            for each, like in [*((bound, subject) for bound in bounds), (subject, bounds[0])]:
                if trees.string_of(each) is None and not trees.of_class(each, "PARAMETER"):
                    _wrap(each, '"as time like"(#1, #2)', like)


def truncate_casts_to_value_types(tree: Node) -> None:
    """Makes a cast to a type such as `si64` truncate, as `as.si64` does. SQL's own types round."""
    for node in _innermost_first(tree, "CAST"):
        if node.get("type_expr", {}).get("type_name", "").lower() in INTEGERS:
            _wrap(node["child"], '"truncated"(#1)')


def restore_word_boundaries(tree: Node) -> None:
    """Turns a backspace in a computed pattern back into `\\b`. `spelling` mends the literals."""
    for call in _innermost_first(tree, "FUNCTION"):
        for pattern in trees.arguments(call)[1:2] if "regex" in call["function_name"] else ():
            if trees.of_class(pattern, "PARAMETER", "COLUMN_REF"):
                trees.wrap(pattern, r"replace(#1, chr(8), '\b')")


def widen_integers(tree: Node) -> None:
    """Gives 64 bits to INTEGER and to arithmetic on small literals, where DuckDB has 32."""
    for node in _innermost_first(tree, "CAST", "FUNCTION"):
        if node.get("type_expr", {}).get("type_name", "").upper() in ("INT", "INTEGER"):
            node["type_expr"] = trees.expression("0::BIGINT")["type_expr"]
        elif node.get("function_name") in ("+", "-", "*"):
            operands = trees.arguments(node)
            if [each.get("literal", {}).get("kind") for each in operands] == ["INTEGER"] * 2:
                trees.wrap(operands[0], "#1 * 1::BIGINT")


def take_nan_for_missing(tree: Node) -> None:
    """Treats NaN as a missing value, as a matrix and pandas do. To DuckDB it is the greatest number."""
    for node in _innermost_first(tree, "COMPARISON", "OPERATOR", "FUNCTION", "WINDOW"):
        if side := _GREATER_SIDE.get(node["type"]):
            if _may_bring_nan(node[side]):
                _wrap(node, '#1 AND NOT "is nan"(#2)', node[side])
            continue
        operands = []
        if node["type"] in ("OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL"):
            operands = node["children"]
        elif node["type"] == "OPERATOR_COALESCE":
            operands = node["children"][:-1]
        elif node.get("function_name") in _RANKING_AGGREGATES:
            operands = trees.arguments(node)[:1]
        elif node.get("function_name") in _RANKING_BY_SECOND:
            operands = trees.arguments(node)[1:2]
        for operand in filter(_may_bring_nan, operands):
            _wrap(operand, 'CASE WHEN "is nan"(#1) THEN NULL ELSE #1 END')


def _may_bring_nan(operand: Node) -> bool:
    """Whether an operand reads a column, and so may be NaN, and can also safely be evaluated twice."""
    is_random = any(call["function_name"] == "random" for call in trees.of_class(operand, "FUNCTION"))
    return (
        not is_random
        and bool(trees.of_class(operand, "COLUMN_REF"))
        and not trees.of_class(operand, "SUBQUERY")
    )


def select_keys_for_star(tree: Node) -> None:
    """SELECT * FROM t GROUP BY k -> SELECT k FROM t GROUP BY k"""
    for node in list(trees.walk(tree)):
        if keys := node.get("group_expressions"):
            parts = (keys if item["class"] == "STAR" else [item] for item in node["select_list"])
            node["select_list"] = [each for part in parts for each in part]
