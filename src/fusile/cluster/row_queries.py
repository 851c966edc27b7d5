"""Tells whether a query treats each row by itself, so that it can run on each partition."""

import functools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from fusile.errors import ScriptError
from fusile.library.frames import database

_ROW_BY_ROW, _SCAN = {"PROJECTION", "FILTER", "UNNEST"}, "PYTHON_ARROW_SCAN"
# Found in the text, since DuckDB's plan for an empty table may omit the first four, and the others are
# unstable functions that are called without brackets.
_WHOLE_TABLE_WORDS = re.compile(r"(?i)\b(limit|offset|(table)?sample|rowid|current_\w+|localtime\w*)\b")


@functools.cache
def _unstable_functions() -> frozenset[str]:
    """DuckDB's functions that may give another value each time that a partition is computed."""
    with database.connect() as connection:
        found = connection.sql(
            "SELECT function_name FROM duckdb_functions() WHERE stability = 'VOLATILE' "
            "OR (stability <> 'CONSISTENT' AND parameters = []) OR function_name = 'age' "
            "OR regexp_matches(macro_definition, 'current_|now\\(|random\\(')"
        ).fetchall()
    return frozenset(name for (name,) in found) - {"error"}


def _operators(plan: Any) -> Iterator[str]:
    for node in plan:
        yield node["name"]
        yield from _operators(node["children"])


def is_row_by_row(empty: pa.Table, values: Sequence[Any], options: dict[str, Any]) -> bool:
    """`options` are those of `database.run`, and `empty` has the columns of its one source."""
    text, ((_, labels, names),) = options["text"], options["sources"]
    called = {name.lower() for name in re.findall(r'(\w+)"?\s*\(', text)}
    numbers_rows = len(names) > max(1, len(labels))
    if numbers_rows or _WHOLE_TABLE_WORDS.search(text) or called & _unstable_functions():
        return False
    explaining: dict[str, Any] = dict(
        options, text=f"EXPLAIN (FORMAT JSON) {text}", labels=("key", "plan"), types=None, wrapping=None
    )
    try:
        plan = database.run(empty, *values, **explaining)["plan"][0].as_py()
    except ScriptError:
        return False
    return [name for name in _operators(json.loads(plan)) if name not in _ROW_BY_ROW] == [_SCAN]
