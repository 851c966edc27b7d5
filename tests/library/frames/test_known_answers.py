"""Ordinary tables and queries, from the file to the result."""

import decimal
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import queries

import fusile


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(script, inputs=None):
    result = fusile.run(source=script, inputs=inputs, outputs=["R"], frames="arrow")["R"]
    return queries.rows(result) if isinstance(result, pa.Table) else list(map(tuple, result.tolist()))


def query(text, **files):
    views = "".join(f'registerView("{view}", readFrame("{name}"));' for view, name in files.items())
    return f'{views} R = sql("{text}");'


def save(name, text):
    Path(name).write_text(text)
    return name


def readings():
    return pd.DataFrame(
        {"ts": pd.to_datetime(["2024-01-01 00:00", "2024-01-01 06:00", "2024-01-02 00:00"]), "v": [1, 2, 3]}
    )


def test_timestamps_join_across_formats():
    readings().to_parquet("a.parquet")
    readings().to_csv("b.csv", index=False)
    assert rows(query("SELECT count(*) AS n FROM a JOIN b USING (ts)", a="a.parquet", b="b.csv")) == [(3,)]


def test_timestamp_meets_a_date():
    readings().to_parquet("a.parquet")
    assert rows(
        query("SELECT sum(v) AS n FROM a WHERE ts BETWEEN '2024-01-01' AND '2024-01-02'", a="a.parquet")
    ) == [(6,)]


def test_timestamps_survive_a_round_trip():
    readings().to_parquet("a.parquet")
    rows('write(readFrame("a.parquet"), "b.parquet"); R = [1];')
    assert pa.types.is_timestamp(pq.read_schema("b.parquet").field("ts").type), "written back as text"
    assert rows(query("SELECT max(hour(ts)) AS h FROM b", b="b.parquet")) == [(6,)]


def test_zoned_timestamps_sort_by_instant():
    instants = pd.to_datetime(["2024-10-27 00:45", "2024-10-27 01:15"], utc=True).tz_convert("Europe/Berlin")
    pd.DataFrame({"ts": instants, "i": [0, 1]}).to_parquet("a.parquet")
    assert rows(query("SELECT i FROM a ORDER BY ts", a="a.parquet")) == [(0,), (1,)]


def test_date_plus_days():
    name = save("a.csv", "d,v\n2024-01-31,1\n")
    assert rows(query("SELECT strftime(CAST(d AS DATE) + 7, '%Y-%m-%d') AS due FROM a", a=name)) == [
        ("2024-02-07",)
    ]


def test_day_first_dates_are_not_compared_as_text():
    name = save("a.csv", "d,v\n22/03/2024,1\n15/07/2024,2\n")
    assert rows(query("SELECT sum(v) AS n FROM a WHERE d >= DATE '2024-06-01'", a=name)) == [(2,)]


def test_nan_in_parquet_fails_a_filter():
    pq.write_table(pa.table({"x": [1.0, float("nan"), 3.0, 2.0]}), "a.parquet")
    assert rows(query("SELECT count(*) AS n FROM a WHERE x < 10", a="a.parquet")) == [(3,)]


def test_decimals_equal_their_literals():
    prices = pa.array([decimal.Decimal(n) / 100 for n in range(3000)], pa.decimal128(10, 2))
    script = 'registerView("a", T); R = sql("SELECT count(*) AS n FROM a WHERE p = 19.99");'
    assert rows(script, {"T": pa.table({"p": prices})}) == [(1,)]


def test_a_leading_year_does_not_truncate_the_rest():
    save("a.csv", "year,rate\n1959,2.82\n1960,0.5\n")
    assert rows('R = as.matrix(readFrame("a.csv"));') == [(1959, 2.82), (1960, 0.5)]


def test_text_is_not_a_number():
    save("a.csv", 'id,w\n1,"1,200 kg"\n2,30 kg\n')
    with pytest.raises(fusile.ScriptError, match="1,200 kg"):
        rows('R = as.matrix<f64>(readFrame("a.csv"));')


def test_mostly_missing_numbers_are_numbers():
    name = save("a.csv", "id,speed\n1,NA\n2,NA\n3,90\n4,N/A\n5,432\n")
    assert rows(query("SELECT max(speed) AS m, count(speed) AS n FROM a", a=name)) == [(432, 2)]


def test_a_sum_of_narrow_integers_does_not_wrap():
    pd.DataFrame({"cents": np.full(3, 10**9, "int32")}).to_parquet("a.parquet")
    assert rows(query("SELECT sum(cents) AS c FROM a", a="a.parquet")) == [(3 * 10**9,)]


def test_null_text_survives_csv():
    rows('write(T, "a.csv"); R = [1];', {"T": pa.table({"i": [1, 2, 3], "s": ["x", None, ""]})})
    assert rows(query("SELECT sum(i) AS n FROM a WHERE s IS NULL", a="a.csv")) == [(2,)]


def test_a_quoted_name_in_another_case_is_not_a_string():
    name = save("a.csv", "Length,Species\n5.1,setosa\n7.0,versicolor\n")
    assert rows(query("SELECT count(*) AS n FROM a WHERE \\\"species\\\" = 'setosa'", a=name)) == [(1,)]


def test_an_empty_last_column_stays():
    save("a.csv", "1.5,2,\n3,4,\n")
    assert rows('R = [ncol(readMatrix("a.csv"))];') == [(3,)]


def test_spaces_separate_columns():
    name = save("a.csv", "'OBS' 'GPA'\n1 2.5\n2 3.5\n")
    assert rows(f'R = [ncol(readFrame("{name}"))];') == [(2,)]


def test_compressed_csv():
    Path("a.csv.gz").write_bytes(gzip.compress(b"k,v\na,1\nb,2\n"))
    assert rows(query("SELECT sum(v) AS n FROM a", a="a.csv.gz")) == [(3,)]


def test_partitioned_parquet():
    pd.DataFrame({"year": [2023, 2024, 2024], "v": [1, 2, 4]}).to_parquet(
        "a.parquet", partition_cols=["year"]
    )
    assert rows(query("SELECT sum(v) AS n FROM a WHERE year = 2024", a="a.parquet")) == [(6,)]
