"""Where SQL here follows DAPHNE, what it refuses, and what it keeps out of DuckDB."""

import math
import signal
import sys
import threading

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from queries import ask, frame, rows, types

from fusile.errors import ScriptError
from fusile.library.frames import database
from fusile.library.frames.schema import FrameError

F = frame(a=[3, -7, 3, 1], x=[0.5, 2.0, -1.5, 2.0], s=["b", "a", "B", "x"])


def column(query, **views):
    return ask(query, **(views or {"f": F})).column(0).to_pylist()


def test_labels_are_as_typed():
    result = ask("select f.a, Sum( f.a * 2 ), -1.50, 'a b', f.a  AS order FROM f GROUP BY f.a;", f=F)
    assert result.column_names == ["f.a", "Sum(f.a*2)", "-1.50", "'a b'", "order"]
    assert ask("SELECT * FROM f g", f=F).column_names == ["g.a", "g.x", "g.s"]
    assert ask("SELECT f.a FROM f AS g", f=F).column_names == ["f.a"]
    assert ask("SELECT a, count(*) FROM f GROUP BY a", f=F).column_names == ["a", "count(*)"]
    assert ask("SELECT * FROM f GROUP BY f.s, f.a", f=F).column_names == ["f.s", "f.a"]
    assert ask("SELECT * EXCLUDE (x) FROM f", f=F).column_names == ["f.a", "f.s"]


def test_a_result_can_be_a_view():
    first = ask("SELECT f.a, g.a, f.s, count(*) FROM f, f g GROUP BY ALL", f=F)
    assert ask("SELECT * FROM r", r=first).column_names == ["r.f.a", "r.g.a", "r.s", "r.count(*)"]
    assert column('SELECT r.s FROM r WHERE r.f.a = 1 AND g.a = 3 AND r."count(*)" = 2', r=first) == ["x"]


def test_keywords_may_be_names():
    views = {"left": frame(order=[1, 2], end=[5, 6]), "values": frame(order=[2])}
    assert column("SELECT left.end FROM left JOIN values ON left.order = values.order", **views) == [6]
    assert column("SELECT anti.a FROM f anti JOIN f right ON anti.x = right.a") == []
    assert column("SELECT left.a FROM f left, f right WHERE left.a < right.a AND right.a = 1") == [-7]
    assert ask("SELECT f.a AS limit, f.x AS in FROM f", f=F).column_names == ["limit", "in"]


def test_two_minus_signs_start_a_comment_unless_daphne_subtracts():
    assert column("SELECT f.a FROM f WHERE f.a--7") == [3, 3, 1]
    assert column("SELECT f.a FROM f WHERE f.a > 1 --1st try") == [3, 3]
    assert column("SELECT a FROM f WHERE a > 1 --7") == [3, 3]


def test_a_forgotten_on_is_no_cross_join():
    with pytest.raises(ScriptError, match="syntax error"):
        ask("SELECT f.a FROM f JOIN f g", f=F)
    assert column("SELECT count(*) FROM f CROSS JOIN f g, f h") == [64]


@pytest.mark.parametrize(
    ("level", "core", "expected"),
    [
        ("sign({})", "x", [1, 1, -1, 1]),
        ("coalesce({}, 7.0)", "nullif(x, 2)", [0.5, 7, -1.5, 7]),
        ("({} > f.x)", "f.x", [0, 0, 1, 0]),
        ("(21 / {})", "f.a", [3, -7, 3, 1]),
    ],
)
def test_nested_calls_do_not_double_the_query(level, core, expected):
    for _ in range(20):
        core = level.format(core)
    assert column(f"SELECT {core} FROM f") == expected


@pytest.mark.parametrize(
    ("expression", "kind", "expected"),
    [
        ("f.a / 2", "si64", [1, -3, 1, 0]),
        ("f.a / 2.0", "f64", [1.5, -3.5, 1.5, 0.5]),
        ("f.a % -2", "si64", [1, -1, 1, 1]),
        ("1 / (f.x - 2)", "f64", [-2 / 3, math.inf, -2 / 7, math.inf]),
        ("f.a > 1", "si64", [1, 0, 1, 0]),
        ("f.a > f.x", "f64", [1, 0, 1, 0]),
        ("f.s < 'a'", "si64", [0, 0, 1, 0]),
        ("f.x AND 1", "ui64", [0, 1, 1, 1]),
        ("f.a > 1 OR f.a < 0", "si64", [1, 1, 1, 0]),
        ("f.a BETWEEN 3 AND 1", "si64", [1, 0, 1, 1]),
        ("1 BETWEEN f.a AND f.x", "ui64", [1, 1, 1, 1]),
        ("f.a = 3 < 1", "si64", [0, 1, 0, 1]),
        ("f.a > 2 BETWEEN 1 AND 1", "si64", [1, 0, 1, 0]),
        ("f.s + f.x", "str", ["b0.500000", "a2.000000", "B-1.500000", "x2.000000"]),
        ('f.s = "x"', "si64", [0, 0, 0, 1]),
        ("f.a * 4611686018427387904", "si64", (np.array([3, -7, 3, 1]) * 2**62).tolist()),
        ("f.a * 18446744073709551615", "ui64", [2**64 - 3, 7, 2**64 - 3, 2**64 - 1]),
        ("mod(f.a, 2)", "si64", [1, -1, 1, 1]),
        ("CAST(f.x * 1.5 AS si8)", "si8", [0, 3, -2, 3]),
        ("CAST(-1.9 AS INTEGER)", "si64", [-2] * 4),
        ("a / 2", "f64", [1.5, -3.5, 1.5, 0.5]),
        ("(a > 1) * 2 + (a > 0)", "si64", [3, 0, 3, 1]),
        ("avg(a > 1)", "f64", [0.5]),
        ("s + '!'", "str", ["b!", "a!", "B!", "x!"]),
        ("f.a > ALL (SELECT g.x FROM f g)", "bool", [1, 0, 1, 0]),
        ("year(DATE '2024-02-29') + extract(day FROM '2024-02-29')", "si64", [2053] * 4),
        ("TRY_CAST(substring(f.s || '7' FROM position('x' IN f.s) + 1) AS INT)", "si64", [None] * 3 + [7]),
        ("string_agg(f.s, '' ORDER BY f.a DESC)", "str", ["bBxa"]),
        ("NULL", "f64", [None] * 4),
    ],
)
def test_arithmetic(expression, kind, expected):
    result = ask(f"SELECT {expression} FROM f", f=F)
    assert (types(result), result.column(0).to_pylist()) == ([kind], expected)


def test_narrow_types_are_kept_and_wrap():
    n = frame(
        b=pa.array([100, 100], pa.int8()), u=pa.array([1, 2], pa.uint32()), h=pa.array([0.5, 1], pa.float32())
    )
    result = ask(
        "SELECT sum(n.b + n.b), min(n.b - n.u * n.u * n.b), sum(n.h * 2), avg(n.b), count(n.h) FROM n", n=n
    )
    assert types(result) == ["si8", "ui32", "f32", "f64", "si64"]
    assert rows(result) == [(-112, 0, 3, 100, 2)]


def test_nan_is_unordered():
    n = frame(x=[1.0, math.nan, 3.0])
    for symbol, test in {"=": np.equal, "<>": np.not_equal, "<": np.less, ">=": np.greater_equal}.items():
        cells = n["x"].to_pylist()
        assert (
            column(f"SELECT a.x {symbol} b.x FROM n a, n b", n=n) == test.outer(cells, cells).ravel().tolist()
        )
    assert column("SELECT n.x FROM n WHERE n.x > 2", n=n) == [3]
    assert column("SELECT count(a.x) FROM n a JOIN n b ON a.x = b.x", n=n) == [2]
    assert column("SELECT y FROM (SELECT x AS y FROM n) WHERE 2 * y > 4 OR 5 <= y", n=n) == [3]
    assert rows(ask("SELECT min(x), max(x), count(*) FILTER (x <> 1) FROM n", n=n)) == [(1, 3, 2)]
    assert rows(ask("SELECT min(n.x), max(n.x), count(n.x) FROM n", n=n)) == [(1, 3, 3)]
    assert rows(ask("SELECT x IS NULL, coalesce(x, 0) FROM n", n=n)) == [(0, 1), (1, 0), (0, 3)]


def test_daphnes_subset_has_daphnes_meaning():
    assert column("SELECT f.a FROM f WHERE 0.5") == [3, -7, 3, 1]
    assert column("SELECT f.s FROM f ORDER BY f.x DESC") == ["a", "x", "b", "B"]
    assert column("SELECT DISTINCT f.a FROM f ORDER BY f.a DESC") == [-7, 1, 3]
    assert column("SELECT DISTINCT a FROM f ORDER BY a DESC") == [3, 1, -7]
    assert column("SELECT DISTINCT f.a FROM f GROUP BY f.a, f.s") == [-7, 1, 3, 3]
    assert column("SELECT DISTINCT a FROM f GROUP BY a, s") == [-7, 1, 3]
    assert column("SELECT sum(f.a) FROM f WHERE f.a > 9") == [0]
    assert column('SELECT f.a FROM f WHERE f.s = "x"') == [1]
    assert column('SELECT "x" FROM f WHERE s = "b"') == [0.5]


def test_order_holds_across_threads_and_batches(monkeypatch):
    monkeypatch.setenv("FUSILE_NUM_THREADS", "4")
    ids = np.arange(600_000)
    big = pa.Table.from_batches(frame(id=ids, k=ids * 7919 % 11).to_batches(20_000))
    views = {"t": big, "u": frame(k=[3, 1, 3], j=[0, 1, 2])}
    k = ids * 7919 % 11

    def found(query):
        return ask(query, **views).column(0).to_numpy()

    assert np.array_equal(found("SELECT id FROM t WHERE k IN (1, 2, 3, 4, 5, 6, 7)"), ids[(k > 0) & (k < 8)])
    assert np.array_equal(found("SELECT id FROM t ORDER BY k"), np.argsort(k, kind="stable"))
    assert np.array_equal(found("SELECT id FROM t JOIN u USING (k)"), np.repeat(ids, (k == 1) + 2 * (k == 3)))
    assert found("SELECT sum(id) FROM (SELECT id FROM t LIMIT 5 OFFSET 250000)") == [1_250_010]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT f.a FROM ^ff", "no view `ff`; did you mean `f`"),
        ("SELECT f.a, ^f.X FROM f", "`f` has no column `X`; did you mean `x`"),
        ("SELECT ^g.a FROM f", "`g` is not a table"),
        ("SELECT ^a FROM f, f g", "Ambiguous"),
        ("SELECT f.a FROM f, ^f", "used twice"),
        ("SELECT f.a, ^f.x FROM f GROUP BY f.a", "`f.x` must be in GROUP BY"),
        ("SELECT a, ^x FROM f GROUP BY a", "must appear in the GROUP BY"),
        ("SELECT ^sum(max(f.a)) FROM f", "cannot be nested"),
        ("SELECT f.a FROM f WHERE ^sum(f.a) > 1", "WHERE cannot hold"),
        ("SELECT 'é', `a`, ^sqt(a) FROM f", "no function `sqt`; did you mean `sqrt`"),
        ("SELECT ^sum(f.s) FROM f", "needs a number"),
        ("SELECT ^abs(a, 1) FROM f", "No function matches"),
        ("SELECT f.a FROM f WHERE ^f.s > 1", "cannot compare str and si64"),
        ("SELECT a FROM f WHERE ^s > 1", "Cannot compare"),
        ("SELECT ^f.a / 0 FROM f", "division by zero"),
        ("SELECT a FROM f WHERE a = ^= 1", "syntax error"),
        ("SELECT a FROM f WHERE ^", "syntax error"),
        ("SELECT ^'a FROM f", "not closed"),
        ("SELECT a ^INTO g FROM f", "syntax error"),
        ("SELECT 1" + " + 1" * 2000 + "^", "depth limit"),
        ("SELECT 1" + " + 1" * 900 + "^", "too deeply"),
        ("SELECT ^" + "nullif(" * 20 + "a" + ", 1)" * 20 + " FROM f", "nested more than 10"),
        ("^SELECT [a] AS l FROM f", "cannot hold `l`"),
        ("SELECT a FROM f WHERE a < ^$limit", "write `\\?`"),
        ("^SELECT a FROM f WHERE a < ?", "1 parameters, but is given 0"),
        ("^DROP TABLE f", "must start with SELECT"),
        ("^COPY f TO 'f.csv'", "must start with SELECT"),
        ("SELECT a FROM f; ^SET threads = 1", "single query"),
        ("SELECT ^getenv('HOME')", "no function `getenv`"),
        ("SELECT * FROM ^duckdb_settings()", "registered views only"),
        ("PIVOT ^duckdb_settings() ON scope USING count(*)", "registered views only"),
        ("SELECT * FROM (SHOW TABLES) ^", "registered views only"),
        ("SELECT * FROM ^information_schema.tables", "no view"),
        ("SELECT (WITH sqlite_master AS (SELECT 1) SELECT 1) FROM ^sqlite_master", "no view"),
    ],
    ids=lambda text: text[:50],
)
def test_errors(query, message):
    """`^` marks the place of the error, unless it is at the end."""
    with pytest.raises(ScriptError, match=message) as caught:
        ask(query.replace("^", ""), f=F)
    if not query.endswith("^"):
        error = caught.value
        column = error.offset + 1 if isinstance(error, FrameError) else int(error.message.split(":")[2])
        assert column == query.index("^") + 1


def test_errors_while_running():
    for query, message in {
        "SELECT 1 / (f.a - 1) FROM f": "division by zero",
        "SELECT (SELECT a FROM f)": "More than one row",
        "SELECT CAST(s AS DOUBLE) FROM f": "Could not convert string",
        "SELECT f.a AS b, f.x AS b FROM f": "`b` would occur 2 times",
    }.items():
        with pytest.raises(ScriptError, match=message):
            ask(query, f=F)


def test_labels_and_values_stay_text():
    texts = ["'); DROP TABLE t0; --", 'a"b', "back\\slash", "nul\0", "$1 ? {0}", "new\nline", "A", "a"]
    odd = frame(**dict.fromkeys(texts, texts))
    assert rows(ask("SELECT * FROM o ORDER BY 1", o=odd)) == [(text,) * len(texts) for text in sorted(texts)]
    for text in texts:
        escaped = text.replace("\\", "\\\\").replace("'", "\\'").replace('"', '\\"')
        assert column(f"SELECT o.a FROM o WHERE o.a = '{escaped}'", o=odd) == [text]
        name, string = '"' + text.replace('"', '""') + '"', "'" + text.replace("'", "''") + "'"
        result = ask(f"SELECT o.a AS {name} FROM o WHERE o.{name} = {string} AND a = ?", text, o=odd)
        assert result.to_pydict() == {text: [text]}


def test_sql_sees_no_files(tmp_path):
    secret, allowed, written = (tmp_path / name for name in ("secret.csv", "it's.csv", "out.csv"))
    secret.write_text("a\n1\n")
    allowed.write_text("a\n2\n")
    for source in (
        f"'{secret}'",
        f'"{secret}"',
        f"read_csv('{secret}')",
        f"f, LATERAL read_text('{secret}')",
    ):
        with pytest.raises(ScriptError):
            ask(f"SELECT * FROM {source}", f=F)
    with database.connect([str(allowed)]) as connection:
        assert connection.execute("FROM read_csv(?)", [str(allowed)]).fetchall() == [(2,)]
        for statement in (f"FROM '{secret}'", f"COPY (SELECT 1) TO '{written}'", f"LOAD '{secret}'"):
            with pytest.raises(duckdb.PermissionException):
                connection.execute(statement)
        with pytest.raises(duckdb.InvalidInputException, match="locked"):
            connection.execute("SET enable_external_access = true")
        with pytest.raises(duckdb.CatalogException):
            connection.execute("FROM F")
    assert not written.exists()


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal to one thread")
def test_ctrl_c_ends_a_query():
    many, before = frame(a=np.arange(300_000)), signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        ask("SELECT sum(f.a * g.a % 7) FROM f, f g", f=many)
    signal.signal(signal.SIGINT, before)
    assert column("SELECT count(*) FROM f", f=many) == [300_000]


def test_a_query_that_multiplies_is_refused():
    with pytest.raises(ScriptError, match="too large"):
        column("SELECT " + "(" * 25 + "f.a" + " BETWEEN 1 AND 2)" * 25 + " FROM f")
