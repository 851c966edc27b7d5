"""The macros that `adapting` calls, which choose what to do by the types of their operands.

DuckDB would rather convert an operand than take an untyped overload: an integer passes for a DOUBLE.
"""

from fusile.library.frames.scalar_text import identifier

# It has 2013-01-01 10:00:00+00 for 2013-01-01T10:00:00Z.
AS_DUCKDB_WRITES = "replace(replace({}::VARCHAR, 'T', ' '), 'Z', '+00')"
_MOMENTS = ("DATE", "TIMESTAMP", "TIMESTAMP_NS", "TIMESTAMPTZ", "TIMESTAMPTZ_NS")
_AS_WRITTEN = f"if(regexp_matches(a, '^\\d'), {AS_DUCKDB_WRITES.format('a')}, a)"

_OVERLOADS = {
    "is nan": ["(a DOUBLE) AS isnan(a)", "(a FLOAT) AS isnan(a)", "(a) AS false"],
    "as text": [*(f"(a {kind}) AS a::VARCHAR" for kind in _MOMENTS), "(a) AS a"],
    "as text like": [*(f"(a, b {kind}) AS {_AS_WRITTEN}" for kind in _MOMENTS), "(a, b) AS a"],
    "as time like": [*(f"(a VARCHAR, b {kind}) AS cast_to_type(a, b)" for kind in _MOMENTS), "(a, b) AS a"],
    "truncated": ["(a VARCHAR) AS a", "(a BOOLEAN) AS a", "(a) AS trunc(a)"],
}
DEFINITIONS = {
    name: f"CREATE TEMP MACRO {identifier(name)}{', '.join(overloads)};"
    for name, overloads in _OVERLOADS.items()
}
