"""SQLite is the oracle for the rows of queries and for their order."""

import random
import sqlite3

import pytest
from queries import ask, frame, rows


def _views(seed, sizes=(23, 9)):
    pick = random.Random(seed).choice
    values = {
        "k": [0, 1, 2, 3, 4, None],
        "a": [*range(-6, 7), None],
        "x": [-2.5, -1.0, 0.0, 0.5, 1.5, 3.0, None],
        "s": ["", "a", "ab", "B", "it's", "é", "10%", None],
    }
    return {
        name: frame(
            id=range(size), **{label: [pick(pool) for _ in range(size)] for label, pool in values.items()}
        )
        for name, size in zip("tu", sizes)
    }


VIEWS = _views(3)


@pytest.fixture(scope="module")
def oracle():
    database = sqlite3.connect(":memory:")
    database.execute("PRAGMA case_sensitive_like = true")
    for name, table in VIEWS.items():
        database.execute(f"CREATE TABLE {name} (id INTEGER, k INTEGER, a INTEGER, x REAL, s TEXT)")
        database.executemany(f"INSERT INTO {name} VALUES (?, ?, ?, ?, ?)", rows(table))
    yield lambda query: database.execute(query).fetchall()
    database.close()


def _rounded(found):
    return [tuple(round(cell, 9) if isinstance(cell, float) else cell for cell in row) for row in found]


# Our query, and what SQLite needs after it to give the order that we promise unasked.
ORDERED = [
    ("SELECT id, a + 1, x * 2, s FROM t WHERE a > 0 OR s IS NULL", "ORDER BY id"),
    ("SELECT id FROM t WHERE a IN (1, 2, 3, 4, 5, 6, -1, -2, -3, NULL)", "ORDER BY id"),
    ("SELECT id FROM t WHERE a NOT IN (1, 2) AND s NOT LIKE 'a%'", "ORDER BY id"),
    ("SELECT id FROM t WHERE s LIKE '%!%' ESCAPE '!' OR s = 'it''s'", "ORDER BY id"),
    ("SELECT id, CASE k WHEN 1 THEN 'one' WHEN 2 THEN s END, CASE WHEN x > 0 THEN a ELSE x END FROM t", ""),
    ("SELECT coalesce(a, k, -9), nullif(k, 2), abs(a), round(x), length(s), substr(s, 2, 1) FROM t", ""),
    ("SELECT s || '-' || k, round(x / 3), CAST(a AS DOUBLE) / 4, -a, a % 4, NOT a FROM t", ""),
    ("SELECT id FROM t ORDER BY k DESC NULLS LAST, s NULLS FIRST", ", id"),
    ("SELECT id, a * a AS square FROM t WHERE a IS NOT NULL ORDER BY square DESC", ", id"),
    ("SELECT id, s FROM t ORDER BY 2 NULLS LAST, 1 DESC LIMIT 5 OFFSET 3", ""),
    ("SELECT id FROM t WHERE k = 2 OR k = 3 LIMIT 4", ""),
    ("SELECT count(*), count(a), count(DISTINCT k), sum(x), avg(a), min(s), max(x) FROM t", ""),
    ("SELECT count(*), sum(a), max(s) FROM t WHERE id < 0", ""),
    ("SELECT k, count(*), sum(a) FILTER (WHERE x > 0) FROM t GROUP BY k", "ORDER BY k NULLS LAST"),
    ("SELECT k % 2 AS odd, sum(a) + 1 AS n FROM t GROUP BY odd HAVING n > -99", "ORDER BY 1 NULLS LAST"),
    ("SELECT k FROM t GROUP BY 1 HAVING count(*) > 2 ORDER BY sum(id) DESC", ", k"),
    ("SELECT k, group_concat(s, '|') FROM t GROUP BY k", "ORDER BY k NULLS LAST"),
    ("SELECT DISTINCT k, x > 0 FROM t", "ORDER BY 1 NULLS LAST, 2 NULLS LAST"),
    ("SELECT DISTINCT k FROM t ORDER BY k DESC NULLS LAST LIMIT 3", ""),
    ("SELECT t.id, u.id FROM t JOIN u ON t.k = u.k AND t.x < u.x", "ORDER BY 1, 2"),
    ("SELECT t.id, u.id FROM t, u WHERE t.a + u.a = 1", "ORDER BY 1, 2"),
    ("SELECT t.id, u.id, u.s FROM t LEFT JOIN u ON t.a = u.a AND u.x > 0", "ORDER BY 1, 2"),
    ("SELECT t.id, u.id FROM t RIGHT JOIN u ON t.a = u.a", "ORDER BY 1 NULLS LAST, 2"),
    ("SELECT t.id, u.id FROM t FULL OUTER JOIN u ON t.x = u.x AND t.k = u.k", "ORDER BY 1 NULLS LAST, 2"),
    ("SELECT a, t.id, u.id FROM t FULL JOIN u USING (a)", "ORDER BY 2 NULLS LAST, 3"),
    ("SELECT * FROM t JOIN u USING (k, s)", "ORDER BY t.id, u.id"),
    ("SELECT * FROM (SELECT id, k FROM t) p NATURAL JOIN (SELECT k, x, id AS j FROM u) q", "ORDER BY id, j"),
    ("SELECT t.id, v.id FROM t LEFT JOIN (u JOIN u v ON u.k = v.a) ON t.a = u.a", "ORDER BY 1, u.id, 2"),
    ("SELECT id FROM t WHERE a > (SELECT avg(a) FROM u)", "ORDER BY id"),
    ("SELECT id, a IN (SELECT a FROM u), x NOT IN (SELECT k FROM u WHERE k > 0) FROM t", "ORDER BY id"),
    ("SELECT id FROM t WHERE NOT EXISTS (SELECT * FROM u WHERE u.k = t.k AND u.a > t.a)", "ORDER BY id"),
    ("SELECT id, (SELECT count(*) FROM u WHERE u.k = t.k) FROM t", "ORDER BY id"),
    ("SELECT id, (SELECT u.s FROM u WHERE u.k = t.k LIMIT 1) FROM t", "ORDER BY id"),
    ("SELECT k, (SELECT max(x) FROM u WHERE u.k = t.k) FROM t GROUP BY k", "ORDER BY k NULLS LAST"),
    (
        "SELECT id FROM t WHERE EXISTS (SELECT 1 FROM u WHERE u.k = t.k AND "
        "EXISTS (SELECT 1 FROM t v WHERE v.a = u.a AND v.id < t.id))",
        "ORDER BY id",
    ),
    ("SELECT max(n) FROM (SELECT k, count(*) AS n FROM t GROUP BY k)", ""),
    ("SELECT sum(id) FROM (SELECT id FROM t ORDER BY x DESC NULLS LAST, id LIMIT 5) AS top", ""),
    (
        "WITH c(key, n) AS (SELECT k, sum(a) FROM t GROUP BY k), d AS (SELECT * FROM c WHERE n <> 0) "
        "SELECT c.key, d.key FROM c JOIN d ON c.n < d.n",
        "ORDER BY 1 NULLS LAST, 2 NULLS LAST",
    ),
    (
        "WITH RECURSIVE r(n, f) AS (SELECT 1, 1e0 UNION ALL SELECT n + 1, f * 1.5 FROM r WHERE n < 6) "
        "SELECT n, f FROM r",
        "",
    ),
    (
        "WITH RECURSIVE r(k) AS (SELECT 0 UNION SELECT u.k FROM r JOIN u ON u.id = r.k) SELECT k FROM r",
        "ORDER BY k NULLS LAST",
    ),
    ("SELECT id, a FROM t WHERE k = 1 UNION ALL SELECT id, x FROM u UNION ALL SELECT NULL, 7", ""),
    ("SELECT k FROM t UNION SELECT a FROM u", "ORDER BY 1 NULLS LAST"),
    ("SELECT a, k FROM t INTERSECT SELECT a, k FROM u", "ORDER BY 1 NULLS LAST, 2 NULLS LAST"),
    ("SELECT a FROM t EXCEPT SELECT a FROM u ORDER BY a DESC NULLS LAST LIMIT 3", ""),
    ("SELECT * FROM (VALUES (1, 'a'), (2.5, NULL), (3, 'c'))", ""),
    ("SELECT id, rank() OVER (ORDER BY k NULLS LAST) FROM t", "ORDER BY id"),
    ("SELECT id, row_number() OVER () FROM t WHERE a > 0", "ORDER BY id"),
    ("SELECT id, sum(a) OVER (PARTITION BY k ORDER BY x NULLS LAST), avg(x) OVER () FROM t", "ORDER BY id"),
    (
        "SELECT id, lag(a) OVER w, lead(s, 2, '?') OVER w, ntile(3) OVER w, first_value(x) OVER w, "
        "max(x) OVER (w ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING) FROM t "
        "WINDOW w AS (PARTITION BY k ORDER BY id)",
        "ORDER BY id",
    ),
    ("SELECT id, count(*) OVER (ORDER BY a NULLS LAST RANGE 2 PRECEDING) FROM t", "ORDER BY id"),
    ("SELECT k, sum(id) * 1.0 / sum(sum(id)) OVER () FROM t GROUP BY k", "ORDER BY k NULLS LAST"),
    ("SELECT id FROM t ORDER BY dense_rank() OVER (ORDER BY s NULLS LAST) DESC", ", id"),
]


@pytest.mark.parametrize(("query", "order"), ORDERED)
def test_rows_and_their_order(oracle, query, order):
    expected = oracle(f"{query} {order}")
    assert expected
    assert _rounded(rows(ask(query, **VIEWS))) == _rounded(expected)


class _Generator:
    def __init__(self, seed):
        self.pick = random.Random(seed).choice
        self.tables = ["t"]

    def column(self, names):
        return f"{self.pick(self.tables)}.{self.pick(names)}"

    def number(self, depth):
        if not depth:
            return self.pick([self.column("kax"), self.column("kax"), "2", "-3", "0.5"])
        a, b = self.number(depth - 1), self.number(depth - 1)
        case = f"CASE WHEN {self.test(depth - 1)} THEN {a} ELSE {b} END"
        return self.pick(
            [a, f"({a} + {b})", f"({a} - {b})", f"({a} * {b})", f"coalesce({a}, {b})", f"abs({a})", case]
        )

    def test(self, depth):
        a, b, text = self.number(depth and depth - 1), self.number(0), self.column("s")
        tests = [f"{a} {self.pick(['=', '<>', '<', '<=', '>', '>='])} {b}"] * 3
        tests += [
            f"{a} IS NULL",
            f"{a} BETWEEN -1 AND 2",
            f"{a} IN (0, 1, 1.5)",
            f"{text} >= 'a'",
            f"{text} LIKE '_'",
        ]
        if depth:
            p, q = self.test(depth - 1), self.test(depth - 1)
            tests += [f"({p} AND {q})", f"({p} OR {q})", f"NOT ({p})", f"{a} IN (SELECT z.a FROM u z)"]
            tests += [f"EXISTS (SELECT 1 FROM u z WHERE z.x > {b})"]
        return self.pick(tests)

    def query(self):
        source = "t"
        for alias in self.pick([[], ["u"], ["u", "v"]]):
            key = self.column("ka")
            self.tables.append(alias)
            kind = self.pick(["", "LEFT", "RIGHT", "FULL"])
            source += f" {kind} JOIN u {alias} ON {key} = {alias}.{self.pick('ka')} AND {self.test(0)}"
        source += f" WHERE {self.test(2)}"
        if self.pick([True, False]):
            aggregate = f"{self.pick(['sum', 'min', 'max', 'avg', 'count'])}({self.number(2)})"
            key = f"{self.number(1)} + {self.column('k')}"
            query = f"SELECT {key} AS g, {aggregate} AS n FROM {source} GROUP BY 1"
            return query, f"{query} ORDER BY 1 NULLS LAST"
        query = f"SELECT {self.number(2)} AS p, {self.test(1)} AS q FROM {source} ORDER BY 1 DESC NULLS LAST"
        ties = "".join(f", {table}.id NULLS LAST" for table in self.tables)
        return f"{query} LIMIT 20", f"{query}{ties} LIMIT 20"


def test_random_queries(oracle):
    for seed in range(60):
        ours, theirs = _Generator(seed).query()
        assert _rounded(rows(ask(ours, **VIEWS))) == _rounded(oracle(theirs)), ours
