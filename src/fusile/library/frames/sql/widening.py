"""Converts the operands of a call that DuckDB has refused.

    substr(day, 1, 7)  ->  substr(day::VARCHAR, 1, 7)

So dates and numbers pass for text, text for dates, truth values for numbers, and si64 for INTEGER.
"""

from collections.abc import Sequence

from fusile.library.frames.sql import trees
from fusile.library.frames.sql.macros import AS_DUCKDB_WRITES
from fusile.library.frames.sql.trees import Node

_TEXTS = ("VARCHAR", "STRING_LITERAL")
_OTHERWISE = {"BOOLEAN": "#1::BIGINT", "TIMESTAMP_NS": "#1::TIMESTAMP", "TIMESTAMPTZ_NS": "#1::TIMESTAMPTZ"}
_WIDE_INTEGERS = ("BIGINT", "UBIGINT", "UINTEGER", "HUGEINT")

_AS_INSTANT = (  # a plain cast would drop the offset
    r"CASE WHEN regexp_matches(#1, ':.*(Z|[-+]\d)') THEN #1::TIMESTAMPTZ AT TIME ZONE 'UTC' "
    "ELSE #1::TIMESTAMP END"
)

# Operands, by letter: text, a pattern for the first operand, an INTEGER, a moment on the clock, one to
# measure from, a bool; `-` is any.
_SIGNATURES = {
    "tp": "~~ !~~ ~~* !~~* like_escape not_like_escape ilike_escape not_ilike_escape contains starts_with "
    "ends_with instr strpos position string_split regexp_matches regexp_full_match",
    "tpt": "replace regexp_replace",
    "tpi": "regexp_extract",
    "t": "lower upper reverse length len trim ltrim rtrim left right repeat strptime substr substring",
    "tit": "lpad rpad",
    "m": "year quarter month week day dayofweek dayofyear hour minute second dayname monthname strftime",
    "-m": "date_part date_trunc",
    "e": "epoch epoch_ms epoch_us",
    "-ee": "date_diff",
    "-i": "round",
    "b": "count_if bool_and bool_or",
}
_WANTED = {name: letters for letters, names in _SIGNATURES.items() for name in names.split()}


def widen(call: Node, types: Sequence[str]) -> bool:
    """Converts a call's operands, and gives whether any has changed.

    `types` are theirs, in DuckDB's names.
    """
    name, operands = call["function_name"], trees.arguments(call)
    if len(operands) != len(types):
        return False
    if name in ("+", "-") and set(types) & set(_TEXTS):
        return _calculate_with_text(call, types)
    if name == "sum" and "INTERVAL" in types:
        trees.wrap(operands[0], "epoch_us(#1)")
        trees.wrap(call, "to_microseconds(#1::BIGINT)")
        return True
    letters = "ii" if name in ("+", "-") and "DATE" in types else _WANTED.get(name, "")
    conversions = [_conversion(*each, types[0]) for each in zip(letters.ljust(len(types), "-"), types)]
    for operand, conversion in zip(operands, conversions):
        if conversion:
            trees.wrap(operand, conversion)
    return any(conversions)


def _calculate_with_text(call: Node, types: Sequence[str]) -> bool:
    """Rewrites `+` or `-` of text.

    `+` concatenates; but with an interval, or in a difference, text is a time.
    """
    operands, other = trees.arguments(call), next((kind for kind in types if kind not in _TEXTS), "")
    if call["function_name"] == "+" and other != "INTERVAL":
        trees.replace(call, trees.expression("#1 || #2", *operands))
        return True
    if not other.startswith(("INTERVAL", "DATE", "TIMESTAMP")):
        return False
    is_zoned = "ZONE" in other or "TZ" in other
    conversion = "#1::DATE" if other == "DATE" else "#1::TIMESTAMPTZ" if is_zoned else _AS_INSTANT
    trees.wrap(operands[types[0] not in _TEXTS], conversion)
    return True


def compare_as_instants(comparison: Node) -> bool:
    """Casts the operands to instants in nanoseconds, as DuckDB does not unasked. Gives whether any was."""
    operands = [each for each in trees.compared(comparison) if not each.get("is_instant")]
    for operand in operands:
        trees.wrap(operand, "#1::TIMESTAMPTZ_NS")
        operand["is_instant"] = True
    return bool(operands)


def split_anything(tree: Node) -> None:
    """Casts the operand of every `split_part` to text. That is a macro, so its error points to no call."""
    for call in reversed(trees.of_class(tree, "FUNCTION")):
        if call["function_name"] == "split_part" and call["arguments"]:
            trees.wrap(trees.arguments(call)[0], "#1::VARCHAR")


def take_iif_for_if(tree: Node) -> None:
    for call in trees.of_class(tree, "FUNCTION"):
        if call["function_name"] == "iif":
            call |= {"function_name": "if", "qualified_name": {"path": ["if"]}}


def _conversion(letter: str, kind: str, first: str) -> str | None:
    match letter:
        case "p" if first.startswith("TIMESTAMP"):
            return AS_DUCKDB_WRITES.format("#1")
        case "t" | "p":
            return None if kind in _TEXTS else "#1::VARCHAR"
        case "m" if kind in _TEXTS:
            return "#1::TIMESTAMP"
        case "e" if kind in _TEXTS:
            return _AS_INSTANT
        case "i" if kind in _WIDE_INTEGERS:
            return "#1::INTEGER"
        case "b":
            return None if kind == "BOOLEAN" else "#1::BOOLEAN"
    return _OTHERWISE.get(kind)
