"""Random tables and queries, which must give DuckDB's rows from CSV, Parquet, pandas and Arrow alike.

`python tests/random_queries.py FIRST COUNT` tries those seeds.
"""

import datetime as dt
import decimal
import math
import random
import sys
import tempfile
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import fusile

ROUTES = ("csv", "parquet", "pandas", "arrow")
_DAY = dt.date(2024, 2, 29)
_MOMENTS = [
    dt.datetime(2024, 2, 29) + dt.timedelta(hours=hours) for hours in (6.5, 0, 24, -1500.25, 9000, 1e-4)
]
# A column's first row has its first value, which shows the type in CSV too.
_COLUMNS = {
    "k": (pa.int64(), [0, 1, 2, 3]),
    "n": (pa.int64(), [7, -3, 0, 1, 12, 1000, -41]),
    "w": (pa.int32(), [10**9, 2 * 10**9, -5, 1]),
    "x": (pa.float64(), [0.5, -2.25, 0.0, 3.0, 1024.125, 19.75]),
    "s": (pa.string(), ["ab", "", "B", "it's", "é", "a,b", 'say "x"', "two\nlines", "NA", "7 kg"]),
    "b": (pa.bool_(), [True, False]),
    "d": (pa.date32(), [_DAY + dt.timedelta(days) for days in (0, 1, -60, 366, -20000)]),
    "ts": (pa.timestamp("us"), _MOMENTS),
    "tz": (pa.timestamp("us", "UTC"), [moment.replace(tzinfo=dt.UTC) for moment in _MOMENTS]),
}

# Each capital in braces is an expression of that kind: Integer, Float, String, Bool, Date, Timestamp, Length.
_LEAVES = {
    "I": ["@.k", "@.n", "@.k", "@.n", "2", "(-3)"],
    "F": ["@.x", "@.x", "@.x", "0.5e0"],
    "S": ["@.s", "@.s", "@.s", "'a'", "'it''s'"],
    "B": [
        "@.b",
        "(@.n > 0)",
        "(@.x <= 0.5)",
        "(@.s IS NULL)",
        "(@.w > 1)",
        "(@.tz >= '2024-02-29 06:30:00Z')",
    ],
    "D": ["@.d", "@.d", "DATE '2024-03-01'"],
    "T": ["@.ts", "@.ts", "TIMESTAMP '2024-02-29 06:30:00'"],
    "L": ["(@.ts - @.ts)", "(@.tz - @.tz)", "to_hours(@.n)"],
}
_FORMS = {
    "I": "({I} + {I}); ({I} - {I}); ({I} * @.k); ({I} // 2); ({I} % 5); abs({I}); length({S}); year({D}); "
    "hour({T}); hour(@.tz); ({D} - {D}); date_diff('day', {T}, {T}); CAST({F} AS BIGINT); {B}::BIGINT",
    "F": "({F} + {I}); ({F} * {F}); ({I} / 4); round({F}, 1); floor({F}); epoch({T}); epoch({L}); "
    "epoch(@.tz)",
    "S": "({S} || {S}); upper({S}); substr({S}, 2); trim({S}); replace({S}, 'a', ''); "
    "strftime({D}, '%Y-%m'); "
    r"CAST({I} AS VARCHAR); CAST({T} AS VARCHAR); regexp_replace({S}, '\b\w', '_')",
    "B": "({I} < {I}); ({F} >= {I}); ({F} = {F}); ({S} > {S}); ({D} <= {T}); ({T} = {T}); ({L} > {L}); "
    "({B} AND {B}); ({B} OR {B}); (NOT {B}); ({F} IS NULL); ({S} LIKE 'a%'); ({I} IN (0, 1, 12)); "
    "({I} BETWEEN {I} AND {I}); ({T} BETWEEN '2024-01-01' AND '2024-03-01'); ({D} > '2024-02-29'); "
    "({S} = ''); "
    "({F} IS DISTINCT FROM {F}); ({I} IN (SELECT z.n FROM u z)); EXISTS (FROM u z WHERE z.x > @.x)",
    "D": "({D} + 7); CAST({T} AS DATE); make_date(2020 + @.k, 2, 1); last_day({D})",
    "T": "({T} + {L}); ({D} + INTERVAL 1 MONTH); date_trunc('day', {T}); "
    "strptime(strftime({T}, '%Y %j'), '%Y %j')",
    "L": "({T} - {T}); ({L} + INTERVAL 90 MINUTE)",
}
_OF_ANY_KIND = "coalesce({?}, {?}); CASE WHEN {B} THEN {?} ELSE {?} END; greatest({?}, {?}); nullif({?}, {?})"
_AGGREGATES = (
    "count(*); count({*}); count(DISTINCT {*}); min({*}); max({*}); sum({I}); sum(@.w); sum({F}); avg({I}); "
    "median({F}); bool_or({B}); max(@.tz); sum({I}) FILTER ({B}); string_agg(@.s, '|' ORDER BY {order}); "
    "last({*} ORDER BY {order})"
)
_WINDOWS = (
    "row_number() OVER (PARTITION BY {*} ORDER BY {order}); rank() OVER (ORDER BY {*}); "
    "sum({I}) OVER (PARTITION BY @.k ORDER BY {*}); lag({*}) OVER (ORDER BY {order}); "
    "last_value({*} IGNORE NULLS) OVER (ORDER BY {order}); "
    "max({F}) OVER (ORDER BY {order} ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING)"
)
_JOINS = (
    "t JOIN u ON t.{key} = u.{key}; t LEFT JOIN u ON t.{key} = u.{key} AND {plain}; "
    "t FULL JOIN u USING ({key}); "
    "t RIGHT JOIN u ON t.{key} < u.{key}; t, u; t ASOF LEFT JOIN u ON t.k = u.k AND t.n >= u.id"
)
_QUERIES = (
    "SELECT {*} AS p, {*} AS q FROM {from} WHERE {B}; "
    "SELECT @.id AS p, @.{key} AS q FROM {from}; "
    "SELECT t.* REPLACE ({F} AS x) FROM {from} WHERE {B}; "
    "SELECT DISTINCT {*} AS p, {B} AS q FROM {from}; "
    "SELECT {*} AS p, {*} AS q FROM {from} ORDER BY q DESC, {order} LIMIT 5; "
    "SELECT {aggregate} AS p, {aggregate} AS q FROM {from} WHERE {B}; "
    "SELECT {*} AS p, {aggregate} AS q FROM {from} GROUP BY 1 HAVING count(*) > 1; "
    "SELECT t.k AS p, t.b AS q, {aggregate} AS r FROM {from} GROUP BY ROLLUP (t.k, t.b); "
    "SELECT DISTINCT ON (t.{key}) {*} AS p FROM {from} ORDER BY t.{key}, {order}; "
    "SELECT {window} AS p, {window} AS q FROM {from} WHERE {B}; "
    "SELECT {S} AS p FROM {from} {combine} SELECT s FROM u; "
    "WITH c AS (SELECT t.k AS g, {F} AS v FROM {from}) "
    "SELECT g, max(v) AS p FROM c WHERE v > 0 GROUP BY ALL; "
    "PIVOT (SELECT t.k AS g, t.b AS h, {I} AS v FROM {from}) ON h USING sum(v) GROUP BY g"
)


def random_table(rng):
    height = rng.choice([1, 2, 9, 25, 40])
    columns = {"id": pa.array(range(height))}
    for label, (kind, values) in _COLUMNS.items():
        missing = rng.choice([0, 0.2, 0.2, 0.9])
        rest = [None if rng.random() < missing else rng.choice(values) for _ in range(height - 1)]
        columns[label] = pa.array([values[0], *rest], kind)
    return pa.table(columns)


class _Query(dict):
    """Gives new text for each field of a form."""

    def __init__(self, rng, tables, key, depth=2):
        self.rng, self.tables, self.key, self.depth = rng, tables, key, depth

    def filled(self, forms, depth):
        form = self.rng.choice(forms.split("; ") if isinstance(forms, str) else forms)
        first, *rest = form.format_map(_Query(self.rng, self.tables, self.key, depth)).split("@")
        return first + "".join(self.rng.choice(self.tables) + part for part in rest)

    def __missing__(self, field):
        match field:
            case "key":
                return self.key
            case "order":
                return ", ".join(f"{table}.id" for table in self.tables)
            case "from":
                return self.filled(_JOINS if "u" in self.tables else "t", 0)
            case "plain":
                return self.filled(_LEAVES["B"], 0)
            case "combine":
                return self.filled("UNION; UNION ALL; INTERSECT; EXCEPT ALL", 0)
            case "aggregate" | "window":
                return self.filled(_AGGREGATES if field == "aggregate" else _WINDOWS, 1)
        kind = self.rng.choice("IIFFSSBDTL") if field == "*" else field
        if not self.depth or self.rng.random() < 0.25:
            return self.filled(_LEAVES[kind], 0)
        forms = _FORMS[kind] if self.rng.random() < 0.8 else _OF_ANY_KIND.replace("?", kind)
        return self.filled(forms, self.depth - 1)


def random_query(rng):
    return _Query(rng, rng.choice(["t", "tu"]), rng.choice(list(_COLUMNS))).filled(_QUERIES, 2)


def _cell(value):
    """Sums of floats may be regrouped."""
    if isinstance(value, dt.datetime) and value.tzinfo:
        return value.astimezone(dt.UTC)
    if isinstance(value, pa.MonthDayNano):
        return dt.timedelta(value.days, microseconds=value.nanoseconds // 1000)
    if isinstance(value, float) and math.isfinite(value):
        return float(f"{value + 0.0:.12g}")
    return int(value) if isinstance(value, decimal.Decimal) else value


def _rows(table):
    """As text, so that the types count too."""
    columns = (map(_cell, column.to_pylist()) for column in table.columns)
    return sorted(map(repr, zip(*columns)))


def check(seed, folder):
    rng = random.Random(seed)
    tables, query = {name: random_table(rng) for name in "tu"}, random_query(rng)
    script, inputs = "", {}
    with duckdb.connect() as direct:
        direct.execute("SET TimeZone = 'UTC'")
        for name, table in tables.items():
            direct.from_arrow(table).create(name)
            direct.table(name).write_csv(str(folder / f"{name}.csv"))
            pq.write_table(table, folder / f"{name}.parquet")
            nullable = {pa.int64(): pd.Int64Dtype(), pa.int32(): pd.Int32Dtype()}
            inputs |= {f"{name}_arrow": table, f"{name}_pandas": table.to_pandas(types_mapper=nullable.get)}
        expected = _rows(direct.sql(query).to_arrow_table())
    for route in ROUTES:
        for name in tables:
            source = f"{name}_{route}"
            source = source if source in inputs else f'readFrame("{(folder / name).as_posix()}.{route}")'
            script += f'registerView("{name}", {source});\n'
        script += f"{route} = sql($query);\n"
    results = fusile.run(source=script, args={"query": query}, inputs=inputs, outputs=ROUTES, frames="arrow")
    for route, result in results.items():
        assert _rows(result) == expected, f"seed {seed} from {route}: {query}"
    return len(expected)


def main(first, count):
    failures = filled = 0
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as folder:
            try:
                filled += bool(check(seed, Path(folder)))
            except (AssertionError, fusile.ScriptError, duckdb.Error) as error:
                failures += 1
                print(seed, type(error).__name__, error, flush=True)
    print(f"{count - failures} of {count} agree; {filled} of those have rows")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
