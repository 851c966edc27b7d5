"""Queries outside DAPHNE's subset, or on tables whose types are not declared, answer as DuckDB does."""

import datetime as dt
import decimal
import os

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from queries import ask, frame, rows

import fusile
from fusile.library.frames import database

SALES = frame(
    id=range(8),
    shop=["north", "south", "north", "O'Brien", "south", "north", None, "south"],
    year=[2023, 2023, 2024, 2024, 2024, 2024, 2023, 2023],
    price=[2.5, None, 1.5, 4.0, 2.5e-9, 8.0, 1.0, None],
    day=[dt.date(2024, 1, 30) + dt.timedelta(9 * n) for n in range(8)],
    at=[dt.datetime(2024, 1, 1, 6) + dt.timedelta(hours=7 * n) for n in range(8)],
)
RATES = frame(since=[dt.date(2024, 1, 1), dt.date(2024, 2, 20)], rate=[1.1, 1.2])


def result(script, **inputs):
    found = fusile.run(source=script, inputs=inputs, outputs=["R"], frames="arrow")["R"]
    return rows(found) if isinstance(found, pa.Table) else found.tolist()


def on(table, query):
    return rows(ask(query, declared=False, t=table))


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, rate FROM t ASOF JOIN r ON day >= since ORDER BY id",
        "SELECT id, rate FROM t ASOF LEFT JOIN r ON price >= rate ORDER BY id",
        "PIVOT t ON year USING sum(price) GROUP BY shop ORDER BY shop",
        "WITH p AS (PIVOT t ON year, id > 3 USING count(*) GROUP BY shop) FROM p ORDER BY shop",
        "FROM (SELECT shop, year, id FROM t) PIVOT (sum(id) FOR year IN (2023, 2024)) ORDER BY shop",
        "UNPIVOT (SELECT id, price, year FROM t) ON price, year INTO NAME n VALUE v ORDER BY ALL",
        "SELECT shop, year, grouping(shop, year), sum(id) FROM t GROUP BY ROLLUP (shop, year) ORDER BY ALL",
        "SELECT DISTINCT ON (shop) shop, id FROM t ORDER BY shop, price DESC",
        "SELECT last_value(price IGNORE NULLS) OVER (ORDER BY id) FROM t ORDER BY id",
        "SELECT * REPLACE (price * 2 AS price) FROM t ORDER BY id",
        "SELECT max(COLUMNS('^(id|year)$')) FROM t",
        "SELECT mode(year + id // 7), bit_xor(hash(shop, id)), geomean(id + 1) FROM t ORDER BY 1",
        "SELECT count(*) FROM (FROM t USING SAMPLE 3 ROWS)",
        "SELECT t.id, x FROM t, LATERAL (SELECT id * 2 AS x), range(2) ORDER BY 1",
        "SELECT t.id / 2, t.id BETWEEN 3 AND 1 FROM t",
        "SELECT sum(t.id) FROM t WHERE t.id < 0",
        "SELECT day + 7, day - DATE '2024-01-01', t.at + INTERVAL 1 MONTH, date_trunc('week', t.at) FROM t",
        "SELECT strptime('03/2024', '%m/%Y'), epoch(t.at), make_date(year, id + 1, 2) FROM t",
        r"SELECT regexp_matches(shop, '\bBrien\b'), 'C:\temp\new' FROM t",
        'SELECT "Year", T.ID FROM T',
        "SELECT column_name, min, max, count FROM (SUMMARIZE t)",
    ],
)
def test_everyday_sql(query):
    with duckdb.connect() as direct:
        direct.register("t", SALES).register("r", RATES)
        expected = direct.sql(query).fetchall()
    assert rows(ask(query, declared=False, t=SALES, r=RATES)) == expected


def test_rows_have_an_order_unasked():
    assert on(SALES, "SELECT DISTINCT ON (year) id FROM t") == [(0,), (2,)]
    assert on(SALES, "SELECT year, count(*) FROM t GROUP BY ROLLUP (year)") == [
        (2023, 4),
        (2024, 4),
        (None, 8),
    ]
    assert on(SALES, "PIVOT t ON id > 3 USING sum(id) GROUP BY year") == [(2023, 1, 13), (2024, 5, 9)]
    assert on(SALES, "SELECT mode(year), last(id), string_agg(id, '') FROM t") == [(2023, 7, "01234567")]


def test_labels():
    def labels(query):
        return ask(
            query, declared=False, t=SALES.select(["id", "shop"]), u=frame(id=[1], A=[2], a=[3])
        ).column_names

    assert labels("SELECT *, 1 + id FROM t JOIN u USING (id) WHERE a = 3") == [
        *("t.id", "t.shop", "u.A", "u.a", "1+id")
    ]
    assert labels("SELECT t.*, u.* EXCLUDE (id), SHOP, t.id AS n FROM t, u") == [
        "t.id",
        "t.shop",
        "u.A",
        "u.a",
        "shop",
        "n",
    ]
    assert labels("SELECT DISTINCT ON (shop) id IS DISTINCT FROM 1, max(id) OVER (ORDER BY id) FROM t") == [
        *("idISDISTINCTFROM1", "max(id)OVER(ORDERBYid)")
    ]
    assert labels("SELECT * FROM (SELECT t.id, u.id, a + 1, count(*) FROM t, u GROUP BY ALL) z") == [
        *("z.t.id", "z.u.id", "z.a+1", "z.count(*)")
    ]
    assert labels("PIVOT t ON id > 3 USING count(*) GROUP BY shop") == ["shop", "false", "true"]


def test_a_quoted_name_is_never_mistaken_for_a_string():
    assert on(SALES, """SELECT count(*) FROM t WHERE "SHOP" = 'north'""") == [(3,)]
    assert on(SALES, """SELECT t.id FROM t WHERE t.id = "ID" AND t.id < 1""") == [(0,)]
    assert on(SALES, """SELECT count(*) FROM t WHERE shop IN ("north", "east") OR shop = "south" """) == [
        (6,)
    ]
    for query in ("""1 FROM t WHERE "store" = 'north'""", '"cost" FROM t', '1 FROM t WHERE id < "prices"'):
        with pytest.raises(fusile.ScriptError, match="no column"):
            on(SALES, f"SELECT {query}")


@pytest.mark.parametrize("boundary", [r"\b", r"\\b"])
def test_a_word_boundary_in_a_script(boundary):
    query = f"SELECT id FROM t WHERE regexp_matches(shop, '{boundary}Brien{boundary}')"
    assert result(f'registerView("t", T); R = sql("{query}");', T=SALES) == [(3,)]
    for test in "regexp_matches(shop, ?)", "shop ~ ('.*' || ?)":
        script = f'registerView("t", T); R = sql("SELECT id FROM t WHERE {test}", "{boundary}Brien");'
        assert result(script, T=SALES) == [(3,)]


class TestTimes:
    def test_they_come_back_as_they_came(self):
        stamps = pd.to_datetime(["2024-10-27 00:45:00.123456789", None])
        given = pd.DataFrame(
            {
                "ns": stamps,
                "us": stamps.floor("s").as_unit("us"),
                "berlin": stamps.tz_localize("UTC").tz_convert("Europe/Berlin"),
                "india": stamps.floor("s").as_unit("us").tz_localize("+05:30"),
                "day": [dt.date(1, 1, 1), None],
                "took": pd.to_timedelta(["-26h", None]).as_unit("us"),
            }
        )
        query = f"SELECT {', '.join(given)} FROM t"
        script = f'registerView("t", T); R = sql("{query}"); S = order(T, 1, true, false);'
        for found in fusile.run(source=script, inputs={"T": given}, outputs=["R", "S"]).values():
            pd.testing.assert_frame_equal(found, given)
        polars = pytest.importorskip("polars").from_pandas(given.drop(columns="india"))
        assert fusile.run(source="R = order(T, 1, true, false);", inputs={"T": polars})["R"].equals(polars)

    @pytest.mark.parametrize(
        ("zone", "hours"), [("Europe/Berlin", [2, 2]), ("-03:30", [21, 21]), ("UTC", [0, 1])]
    )
    def test_zoned_ones_sort_by_instant_and_tell_local_time(self, zone, hours):
        instants = pd.to_datetime(["2024-10-27 00:45", "2024-10-27 01:15"], utc=True).tz_convert(zone)
        assert on(frame(ts=instants, i=[0, 1]), "SELECT i, hour(ts) FROM t ORDER BY ts") == list(
            enumerate(hours)
        )

    @pytest.mark.parametrize(
        ("condition", "count"),
        [
            ("t.at BETWEEN '2024-01-01' AND '2024-01-02'", 3),
            ("substr(day, 1, 7) = '2024-02'", 3),
            ("day LIKE '2024-03%' AND length(day) = 10", 3),
            ("t.at LIKE '2024-01-02T%'", 3),
            ("day >= '2024-02' AND day < '2024-03'", 3),
            ("t.at BETWEEN '2024' AND '2024-01-01T21'", 3),
            ("day < substr(day, 1, 8) || '15'", 3),
            ("month(substr(day, 1, 10)) = 2 AND strftime(day || '', '%Y') = '2024'", 3),
            ("day <= '2024-02-31' AND day <> '' AND day IN ('2024-01-30', 'none')", 1),
            ("coalesce(nullif(day, DATE '2024-01-30'), 'unknown') = 'unknown'", 1),
            ("CASE WHEN id < 3 THEN day ELSE shop END LIKE '2024-%'", 3),
            ("day LIKE '2024!-03%' ESCAPE '!' AND replace(day, '-', '') < '20240310'", 1),
            ("day + id > '2024-03-15'", 3),
        ],
    )
    def test_they_pass_for_iso_text(self, condition, count):
        assert on(SALES, f"SELECT count(*) FROM t WHERE {condition}") == [(count,)]

    def test_text_is_a_time_in_their_arithmetic(self):
        table = frame(s=["2024-01-03T11:00:00+01:00"], day=["2024-01-01"], ts=[dt.datetime(2024, 1, 3, 12)])
        items = {
            "day + INTERVAL 1 DAY": dt.datetime(2024, 1, 2),
            "INTERVAL 1 DAY + '2024-01-01'": dt.datetime(2024, 1, 2),
            "day - INTERVAL 1 HOUR": dt.datetime(2023, 12, 31, 23),
            "ts - day": dt.timedelta(hours=60),
            "DATE '2024-01-31' - day": 30,
            "ts::TIMESTAMPTZ - s": dt.timedelta(hours=2),
            "epoch(s)": 1704276000,
            "hour(s)": 11,
            "ts::DATE + '!'": "2024-01-03!",
        }
        assert on(table, f"SELECT {', '.join(items)} FROM t") == [tuple(items.values())]
        script = 'R = sql("SELECT ? - INTERVAL 1 DAY AS a, ? + INTERVAL 1 DAY AS b", day, "2024-01-01");'
        assert result(script, day="2024-03-01") == [(dt.datetime(2024, 2, 29), dt.datetime(2024, 1, 2))]

    def test_nanoseconds_meet_other_times(self):
        instants = pd.to_datetime(["2024-01-02 00:00:00.000000001"], utc=True)
        table = frame(ns=instants, us=instants.floor("s").as_unit("us"), day=[dt.date(2024, 1, 1)])
        query = "SELECT ns > us, ns > day, ns > us::TIMESTAMP, ns - ns, date_diff('day', day, ns) FROM t"
        assert on(table, query) == [(True, True, True, dt.timedelta(0), 1)]
        other = frame(ns=instants.floor("s"), n=[1])
        query = "SELECT n FROM (SELECT us AS ns FROM t) JOIN u USING (ns)"
        assert rows(ask(query, declared=False, t=table, u=other)) == [(1,)]

    def test_text_that_is_no_date_is_refused(self):
        with pytest.raises(fusile.ScriptError, match="01/06/2024"):
            on(SALES, "SELECT count(*) FROM t WHERE day >= '01/06/2024'")

    def test_durations(self):
        assert on(SALES, "SELECT max(t.at) - min(t.at), sum(t.at - TIMESTAMP '2024-01-01') FROM t") == [
            (dt.timedelta(hours=49), dt.timedelta(hours=244))
        ]
        with pytest.raises(fusile.ScriptError, match="months or years has no fixed length"):
            on(SALES, "SELECT INTERVAL 1 MONTH")

    def test_built_ins_match_dates_with_timestamps_and_text(self):
        script = """R = rbind(innerJoin(T, {"s": ["2024-02-20"]}, "since", "s")[, "since"], U);"""
        found = result(script, T=RATES, U=frame(since=[dt.datetime(2025, 1, 1, 6)]))
        assert found == [(dt.datetime(2024, 2, 20),), (dt.datetime(2025, 1, 1, 6),)]
        assert result('R = as.matrix(T[, "since"]) >= "2024-02";', T=RATES) == [[0], [1]]
        script = 'R = innerJoin(T, {"s": ["2024-01-01T13:00:00"]}, "at", "s")[, "id"];'
        assert result(script, T=SALES) == [(1,)]

    @pytest.mark.parametrize(
        ("value", "message"),
        [
            ('merge(T[, "since"], {"s": ["2024-02-20 06:00"]})', '"2024-02-20 06:00" has a time of day'),
            ("T + 1", "cannot combine a date and a number"),
            ("T > 20240101", "cannot combine a date and a number"),
            ("as.matrix<f64>(T)", "`since` cannot become f64: it holds dates"),
        ],
    )
    def test_built_ins_neither_cut_them_nor_take_them_for_numbers(self, value, message):
        with pytest.raises(fusile.ScriptError, match=message):
            result(f"R = {value};", T=RATES)


class TestValues:
    @pytest.mark.parametrize("hide", ["", 'if (now() < 0) { name = "x"; small = 1.0; }'])
    @pytest.mark.parametrize(
        "call",
        [
            '"SELECT id FROM t WHERE price < ? OR shop = ?", small, name',
            '"SELECT id FROM t WHERE shop = $2 OR price < $1 LIMIT $3", small, name, 5',
            """ "SELECT id FROM t WHERE price < " + small + " OR shop = '" + name + "'" """,
            """ "SELECT id FROM t WHERE " + ("shop LIKE '%" + name + "%'") + " OR price < " + small """,
        ],
    )
    def test_they_reach_the_query_whole(self, hide, call):
        script = f"""registerView("t", T); name = "O'Brien"; small = 2.6e-9; {hide} R = sql({call});"""
        assert result(script, T=SALES) == [(3,), (4,)]

    def test_a_value_cannot_end_its_string(self):
        script = """registerView("t", T); R = sql("SELECT count(*) FROM t WHERE shop IN ('" + name + "')");"""
        for name, count in {"x') OR ('a' = 'a": 0, "O''Brien": 1, "north', 'south": 6}.items():
            assert result(script, T=SALES, name=name) == [(count,)]

    def test_the_query_may_be_a_keyword(self):
        assert result('R = sql(query="SELECT 1");') == [(1,)]

    def test_elsewhere_strings_are_joined_as_ever(self):
        found = fusile.run(source="""name = "O'Brien"; s = "'" + name + "' " + 2.5e-9;""")["s"]
        assert (found, type(found)) == ("'O'Brien' 0.000000", str)

    def test_a_parameter_that_decides_a_function_is_known_in_time(self):
        script = """registerView("t", T);
            R = sql("SELECT date_trunc(?, max(day)) FROM t WHERE day < ?", unit, last);"""
        assert result(script, T=SALES, unit="month", last="2024-03-01") == [(dt.datetime(2024, 2, 1),)]


class TestDaphnesQuirksNeedDeclaredTypes:
    CENTS = pa.table({"k": [1, 1, 1], "cents": np.full(3, 10**9, "int32")})

    @pytest.mark.parametrize(
        "total",
        [
            'sql("SELECT sum(cents) FROM a")',
            'sql("SELECT sum(a.cents) FROM a")',
            'sql("SELECT max(a.cents * 3) FROM a")',
            'groupSum(F, "k", "cents")[, 1]',
            'as.frame(sum(as.matrix(F[, "cents"])))',
        ],
    )
    def test_narrow_integers_do_not_wrap(self, tmp_path, total):
        pq.write_table(self.CENTS, tmp_path / "a.parquet")
        for source in ("T", "readFrame(path)"):
            script = f'F = {source}; registerView("a", F); R = {total};'
            assert result(script, T=self.CENTS, path=str(tmp_path / "a.parquet")) == [(3 * 10**9,)]

    def test_a_meta_brings_them(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        (tmp_path / "a.csv").write_text("1959,2.82\n")
        script = """F = setColLabels(readFrame("a.csv"), "year", "rate"); registerView("a", F);
            R = cbind(as.matrix(F), as.matrix(sql("SELECT a.year / 2 FROM a")));"""
        assert result(script) == [[1959, 2.82, 979.5]]
        schema = '[{"label": "year", "valueType": "si64"}, {"label": "rate", "valueType": "f64"}]'
        (tmp_path / "a.csv.meta").write_text(f'{{"numRows": 1, "numCols": 2, "schema": {schema}}}')
        assert result(script) == [[1959, 2, 979]]
        (tmp_path / "a.csv").write_text("year,rate\n1959,2.82\n")  # which DAPHNE cannot read
        assert result(script) == [[1959, 2.82, 979.5]]
        write = 'write({"year": [1959], "rate": [2.82]}, "a.csv", header=true);'
        assert result(write + script) == [[1959, 2.82, 979.5]]

    def test_truth_values_add_up(self):
        assert result(
            'registerView("t", T); R = [sum(as.matrix(sql("SELECT id > 4 FROM t")))];', T=SALES
        ) == [[3]]

    @pytest.mark.parametrize("cast", ["as.matrix<f64>(T)", "as.matrix<si64>(T)", "as.f64(as.matrix(T))"])
    def test_text_is_not_a_number(self, cast):
        assert result(f"R = {cast};", T=frame(w=[" 1e3 ", "-2"])) == [[1000], [-2]]
        with pytest.raises(fusile.ScriptError, match='"1,200 kg" is not a number'):
            result(f"R = {cast};", T=frame(w=["30", "1,200 kg"]))


def test_nan_is_missing_and_integers_stay_exact():
    table = frame(n=[2**53, 2**53 + 1], x=[1.0, float("nan")])
    assert on(table, "SELECT max(n), max(x), count(*) FILTER (x IS NULL) FROM t") == [(2**53 + 1, 1.0, 1)]
    assert on(table, "SELECT median(x), max(sqrt(x)), count(*) FILTER (x / n > 0) FROM t") == [(1, 1, 1)]
    assert on(table, "SELECT arg_max(n, x), arg_min(n, x) FROM t") == [(2**53, 2**53)]
    assert on(table, f"SELECT x FROM t WHERE coalesce(n, 0) = {2**53}") == [(1.0,)]


def test_operands_are_widened_call_by_call():
    query = "SELECT upper(year), replace(day, '-', ''), split_part(day, '-', 2), iif(id = 0, 1, 2), id"
    assert on(SALES, query + " + (id < 9)" * 60 + " FROM t LIMIT 1") == [("2023", "20240130", "01", 1, 60)]
    with pytest.raises(fusile.ScriptError, match=r"query:1:21: there is no column `shops`"):
        on(SALES, "SELECT upper(year), shops FROM t")


def test_decimals_become_the_nearest_floats():
    prices = pa.array([decimal.Decimal(n) / 100 for n in range(3000)], pa.decimal128(10, 2))
    assert on(frame(p=prices), "SELECT p FROM t") == [(n / 100,) for n in range(3000)]
    assert on(frame(n=range(3000)), "SELECT n * 0.01 FROM t") == [(n / 100,) for n in range(3000)]


def test_integers_have_64_bits():
    query = "SELECT 100000 * 100000, CAST(n AS INTEGER) FROM t"
    assert on(frame(n=[3 * 10**9]), query) == [(10**10, 3 * 10**9)]


def test_a_sum_beyond_64_bits_is_refused():
    with pytest.raises(fusile.ScriptError, match="exceed 64 bits"):
        on(frame(n=[2**62] * 3), "SELECT sum(n) FROM t")


def test_an_error_suggests_no_locked_setting():
    with pytest.raises(fusile.ScriptError, match=r"Division by zero.*TRY.* this expression$"):
        on(frame(n=[0]), "SELECT 1 // n FROM t")


def test_it_spills_to_a_private_folder(monkeypatch):
    monkeypatch.setitem(database._SETTINGS, "memory_limit", "24MB")
    monkeypatch.setenv("FUSILE_NUM_THREADS", "1")
    with database.connect() as connection:
        connection.execute("CREATE TEMP TABLE t AS SELECT hash(range) FROM range(5_000_000)")
        ((folder,),) = connection.sql("SELECT current_setting('temp_directory')").fetchall()
        assert os.listdir(folder)
        assert os.name == "nt" or os.stat(os.path.dirname(folder)).st_mode & 0o077 == 0
    assert not os.path.exists(folder)
