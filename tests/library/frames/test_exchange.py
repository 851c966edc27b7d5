"""Tables of pandas, Polars and Arrow go into scripts and come back."""

import datetime
import decimal
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fusile
from fusile.library.frames import exchange, extra, tables

COLUMNS = {"k": ["b", "a", None, "b"], "n": [2**62 + 1, None, 3, 4], "x": [0.5, None, 2.0, 1.0]}
SCRIPT = 'registerView("t", t); r = sql("SELECT k, max(n) AS n, sum(x) AS x FROM t GROUP BY k");'


@pytest.mark.parametrize(
    ("table", "kind"),
    [
        (pa.table(COLUMNS), pa.Table),
        (pa.record_batch(COLUMNS), pa.Table),
        (pl.DataFrame(COLUMNS), pl.DataFrame),
        (pl.LazyFrame(COLUMNS), pl.DataFrame),
        (pd.DataFrame(COLUMNS | {"n": pd.array(COLUMNS["n"], "Int64")}), pd.DataFrame),
    ],
)
def test_round_trip(table, kind):
    result = fusile.run(source=SCRIPT, inputs={"t": table}, outputs=["r"])["r"]
    assert type(result) is kind
    assert pa.table(result).to_pydict() == {
        "k": ["a", "b", None],
        "n": [None, 2**62 + 1, 3],
        "x": [None, 1.5, 2],
    }


def test_other_types_become_the_nearest():
    given = {
        "small": pa.array([-3], pa.int16()),
        "category": pa.array(["u"]).dictionary_encode(),
        "day": [datetime.date(2024, 2, 29)],
        "money": [decimal.Decimal("1.25")],
        "empty": [None],
    }
    table, schema = exchange.import_table(pa.table(given))
    assert [column.type for column in schema] == ["si32", "str", "date", "f64", "f64"]
    assert list(table.to_pylist()[0].values()) == [-3, "u", datetime.date(2024, 2, 29), 1.25, None]
    with pytest.raises(TypeError, match="column 'nested'"):
        exchange.import_table(pa.table({"nested": [[1]]}))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame({"n": [1, 2], "v": [1, "a"]}), "'v' holds values of several types"),
        (pd.DataFrame({"v": [2**70]}), "'v' holds .* integers beyond 64 bits"),
        (pd.DataFrame({"v": pd.period_range("2024-01", periods=1, freq="M")}), "'v' .*to_timestamp"),
        (pd.DataFrame({"v": pd.to_timedelta([1500], unit="ns")}), "'v' .*dt.round"),
        (pl.DataFrame({"n": [1], "v": pl.Series([1], dtype=pl.Int128)}), "'v' holds Int128"),
    ],
)
def test_a_column_that_cannot_be_used_is_named(table, message):
    with pytest.raises(fusile.ScriptError, match=message):
        fusile.run(source="", inputs={"T": table})


def test_a_named_index_is_a_column_and_numbers_are_shared():
    cells = np.arange(3.0)
    table, _ = exchange.import_table(
        pd.DataFrame({7: cells}, index=pd.Index([4, 5, 9], name="id"), copy=False)
    )
    assert table.to_pydict() == {"id": [4, 5, 9], "7": [0, 1, 2]}
    assert np.shares_memory(tables.numbers_of(table["7"].chunk(0)), cells)
    assert exchange.import_table(pl.Series("s", ["a"], pl.Categorical))[0].to_pydict() == {"s": ["a"]}


def test_sliced_and_chunked_columns_become_a_matrix():
    rng = np.random.default_rng(0)
    cells, holes = rng.integers(0, 2, (9000, 3)), rng.random((9000, 3)) < 0.1
    kinds = [bool, np.int8, np.float32]
    whole = pa.table(
        {str(n): pa.array(cells[:, n].astype(kind), mask=holes[:, n]) for n, kind in enumerate(kinds)}
    )
    pieces = pa.concat_tables([whole.slice(3, 10), whole.slice(13, 0), whole.slice(13)])
    assert np.array_equal(
        tables.to_matrix(pieces, type="f64"), np.where(holes, np.nan, cells)[3:], equal_nan=True
    )


def test_a_missing_extra_is_one_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    extra.require.cache_clear()
    with pytest.raises(fusile.ScriptError, match=r'need duckdb: run `pip install .*"duckdb.*`') as caught:
        fusile.run(source='print({"missing": [1]});')
    assert "\n" not in str(caught.value)
