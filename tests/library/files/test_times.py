"""Dates, timestamps and durations, from files and back."""

import os
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fusile.library.files import reading, writing
from fusile.library.files.csv import reading as csv_reading
from fusile.library.files.description import Options
from fusile.library.files.errors import FileError
from fusile.library.frames import database, tables
from fusile.library.frames.column_types import conformed

DAYS = [date(2024, 1, 31), date(2024, 2, 3)]
MOMENTS = [datetime(2024, 1, 31, 0, 5), datetime(2024, 2, 3, 18, 30)]
INSTANTS = [moment.replace(tzinfo=UTC) for moment in MOMENTS]
LENGTHS = [timedelta(hours=26, minutes=30), timedelta(minutes=-1, microseconds=500)]


def frame(path, **options):
    return tables.table_of(reading.frame(path, options=Options(**options)))


def column(*cells, **options):
    Path("t.csv").write_text("n,d\n" + "".join(f'{n},"{cell}"\n' for n, cell in enumerate(cells)))
    return frame("t.csv", **options)["d"].to_pylist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2024-01-31", "2024-02-03"], DAYS),
        (["2024/1/31", "2024.02.03"], DAYS),
        (["31/01/2024", "03/02/2024"], DAYS),
        (["1/31/2024", "2/3/2024"], DAYS),
        (["31.01.2024", "3. 2. 2024"], DAYS),
        (["31-Jan-2024", "3 February 2024"], DAYS),
        (["Jan 31, 2024", "Saturday, February 3rd, 2024"], DAYS),
        (["31JAN2024", "2024-Feb-03"], DAYS),
        (["NA", "", "05/05/2024"], [None, None, date(2024, 5, 5)]),
        (["0001-01-01", "9999-12-31"], [date.min, date.max]),
        (["2024-01-31T00:05", "2024-02-03 18:30:00.0000000"], MOMENTS),
        (["1/31/2024 12:05 AM", "2/3/2024 6:30:00 pm"], MOMENTS),
        (["31.01.2024 0:05", "03.02.2024, 18:30"], MOMENTS),
        (["2024-01-31", "2024-02-03 18:30"], [datetime(2024, 1, 31), MOMENTS[1]]),
        (["2024-01-31T00:05:00Z", "2024-02-03 20:00:00+01:30"], INSTANTS),
        (["2024-01-31 00:05:00 UTC", "2024-02-03 13:30:00 -0500"], INSTANTS),
        (["2024-01-31 00:05:00.123456789"], [pd.Timestamp("2024-01-31 00:05:00.123456789")]),
        (["1 days 02:30:00", "-1 days +23:59:00.000500"], LENGTHS),
        (["1 day, 2:30:00", "-1 day, 23:59:00.000500"], LENGTHS),
        (["26:30:00", "-00:00:59.9995"], LENGTHS),
        (["P1DT2H30M", "-PT59.9995S"], LENGTHS),
        (["3 days", "NaT"], [timedelta(3), None]),
    ],
)
def test_forms(cells, expected):
    assert column(*cells) == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["06:00:00", "18:30:00"],
        ["1.2.10", "1.3.11"],
        ["2024.1.5"],
        ["40-47-84"],
        ["May", "June"],
        ["P", "PT"],
        ["P1", "P2"],
    ],
)
def test_what_only_resembles_them_is_text(cells):
    assert column(*cells) == cells


@pytest.mark.parametrize(
    ("cells", "message", "options", "expected"),
    [
        (["01/01/2024", "03/02/2024"], "day or the month first.*dateOrder", {"date_order": "dmy"}, DAYS[1]),
        (["01/01/2024", "02/03/2024"], "day or the month first.*dateOrder", {"date_order": "mdy"}, DAYS[1]),
        (["1/31/2024", "1/31/69"], 'two digits; `dateOrder="mdy"`', {"date_order": "mdy"}, date(1969, 1, 31)),
        (["2024-01-31", "24-02-03"], "two digits", {"date_order": "ymd"}, DAYS[1]),
        (["2024-01-31", "0000-00-00"], "not a date; `missing=", {"missing": "0000-00-00"}, None),
        (
            ["2024-01-31", "2023-02-29"],
            'not a date; `types="d:str"`',
            {"types": (("d", "str"),)},
            "2023-02-29",
        ),
        (["13/01/2024", "01/13/2024"], "another order", {"types": (("d", "str"),)}, "01/13/2024"),
        (
            ["2024-01-31 00:05", "2024-02-03 18:30Z"],
            r"has a time zone.*d:timestamp\[UTC\]",
            {"types": (("d", "timestamp[UTC]"),)},
            INSTANTS[1],
        ),
    ],
)
def test_a_doubt_is_refused_with_its_remedy(cells, message, options, expected):
    with pytest.raises(FileError, match=f"t.csv, line 3, column 2: .*{message}"):
        column(*cells)
    assert column(*cells, **options)[1] == expected


def test_local_times_in_a_zone_that_is_given():
    berlin = {"types": (("d", "timestamp[Europe/Berlin]"),)}
    assert column("2024-01-31 01:05", "2024-02-03 19:30", **berlin) == INSTANTS
    with pytest.raises(FileError, match=r"line 2, column 2: .* twice or never in Europe/Berlin"):
        column("2024-10-27 02:30", **berlin)


def test_digits_alone_are_a_date_only_on_request():
    assert column("20240131", "20240203") == [20240131, 20240203]
    assert column("20240131", "20240203", types=(("d", "date"),)) == DAYS


def test_periods_do_not_pass_for_numbers():
    pd.DataFrame({"p": pd.period_range("2024-01", periods=2, freq="M")}).to_parquet("t.parquet")
    with pytest.raises(FileError, match="`p` holds pandas' periods"):
        frame("t.parquet")


def test_nanoseconds_do_not_wrap():
    with pytest.raises(FileError, match=r'line 2, column 2: .*`types="d:timestamp"`'):
        column("0001-01-01T00:00:00.0000000", "2024-01-31T00:05:00.1234567")


def test_dates_tell_a_header_from_data():
    Path("t.csv").write_text("Name,Born\nAnn,2024-01-31\nBob,2024-02-03\n")
    assert frame("t.csv").to_pydict() == {"Name": ["Ann", "Bob"], "Born": DAYS}
    Path("t.csv").write_text("Place,2024-01-31,03.02.2024\nx,1,2\n")
    assert frame("t.csv").column_names == ["Place", "2024-01-31", "03.02.2024"]


TABLE = pa.table(
    {
        "day": [date.min, None, date.max],
        "naive": [datetime.min, datetime.max, None],
        "fine": pa.array([None, -1, 2**62 + 1], pa.timestamp("ns")),
        "zoned": pa.array([-3 * 10**15, None, 1729989900 * 10**6], pa.timestamp("us", "Europe/Berlin")),
        "zoned finely": pa.array([1, 2, None], pa.timestamp("ns", "+05:30")),
        "length": [timedelta(hours=6), None, timedelta(-400, 1, 1)],
    }
)


@pytest.mark.parametrize("name", ["t.csv", "t.tsv.gz", "t.parquet", "t.npy"])
def test_round_trips(name):
    table = TABLE.drop_columns("zoned") if name == "t.npy" else TABLE
    writing.frame(table, name)
    assert frame(name).equals(table)


def test_csv_needs_no_meta_for_them():
    writing.frame(TABLE, "t.csv", header=True)
    os.remove("t.csv.meta")
    found = frame("t.csv")
    assert found.schema.field("zoned").type.tz == "UTC" and found.cast(TABLE.schema).equals(TABLE)
    assert (
        pd.to_timedelta(pd.read_csv("t.csv")["length"].dropna()).tolist()
        == TABLE["length"].drop_null().to_pylist()
    )


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_duckdb_reads_them_as_arrow_does(name, monkeypatch):
    monkeypatch.setattr(csv_reading, "_LARGE", 0)
    writing.frame(TABLE, name)
    scan = reading.frame(name)
    assert all(scan.query([label]) for label in ("day", "naive", "zoned"))
    for label, kind in tables.schema_of(scan):
        if query := scan.query([label]):
            assert conformed(database.fetch(database.connect(scan.paths), query)[0], kind) == TABLE[label]


@pytest.mark.parametrize("odd", ["2024-01-31 06:00:00", "24-01-31", "infinity"])
def test_duckdb_does_not_guess(odd, monkeypatch):
    monkeypatch.setattr(csv_reading, "_LARGE", 0)
    Path("t.csv").write_text("n,d\n" + "1,2024-01-31\n" * 500 + f"2,{odd}\n")
    scan = reading.frame("t.csv", schema=[("n", "si64"), ("d", "date")])
    with pytest.raises(FileError, match="line 502, column 2"):
        scan.table(["d"])


@pytest.mark.parametrize("store_schema", [False, True])
def test_sparks_timestamps_outside_the_range_of_nanoseconds(store_schema):
    moments = [datetime(1600, 1, 1), datetime(9999, 12, 31, 23, 59, 59, 999999)]
    pq.write_table(
        pa.table({"t": moments}), "t.parquet", use_deprecated_int96_timestamps=True, store_schema=store_schema
    )
    scan = reading.frame("t.parquet")
    assert database.connect(scan.paths).sql(scan.query(["t"])).fetchall() == [(each,) for each in moments]
    assert scan.table()["t"].to_pylist() == moments


def test_parquet_intervals():
    duckdb.sql("COPY (SELECT INTERVAL '1 day 150 minutes' AS a, INTERVAL 1 MONTH AS b) TO 't.parquet'")
    scan = reading.frame("t.parquet")
    assert scan.table(["a"])["a"].to_pylist() == LENGTHS[:1]
    with pytest.raises(FileError, match="column 2: row 1 has an interval of months"):
        scan.table(["b"])


def test_a_duration_is_cut_only_on_request():
    pq.write_table(pa.table({"d": pa.array([1000, 1001], pa.duration("ns"))}), "t.parquet")
    with pytest.raises(FileError, match=r'"1001 ns" in row 2 .* `types="d:duration"`'):
        frame("t.parquet")
    assert frame("t.parquet", types=(("d", "duration"),))["d"].to_pylist() == [timedelta(microseconds=1)] * 2
