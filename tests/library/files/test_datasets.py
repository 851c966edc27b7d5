"""Compressed files, patterns and folders."""

import gzip
import os
import tempfile
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fusile
from fusile.library.files import compression, reading, writing
from fusile.library.files.csv import reading as csv_reading
from fusile.library.files.description import Options
from fusile.library.files.errors import FileError
from fusile.library.frames import database, tables


def frame(path, **options):
    return tables.table_of(reading.frame(path, options=Options(**options))).to_pydict()


def save(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.mark.parametrize("name", ["m.csv.gz", "m.tsv.zst", "M.TXT.GZ", "m.mtx.gz"])
def test_compressed_files_survive(name):
    cells = np.arange(6.0).reshape(3, 2) / 7
    writing.matrix(cells, name, type="f64")
    assert Path(name).read_bytes()[:2] == (b"\x28\xb5" if name.endswith("zst") else b"\x1f\x8b")
    assert reading.dense_matrix(name, type="f64").tolist() == cells.tolist()


def test_a_compressed_file_is_scanned_from_a_copy_that_goes_with_it(monkeypatch, tmp_path):
    monkeypatch.setattr(csv_reading, "_LARGE", 0)
    database.connect().close()  # the first connection makes a temporary folder, which stays
    monkeypatch.setattr(tempfile, "tempdir", tempfile.mkdtemp(dir=tmp_path))
    Path("a.csv.gz").write_bytes(gzip.compress(b"k,v\na,1\n") + gzip.compress(b"b,2\n"))
    scan = reading.frame("a.csv.gz")
    assert scan.query(["v"]) and scan.table().to_pydict() == {"k": ["a", "b"], "v": [1, 2]}
    del scan
    assert not os.listdir(tempfile.tempdir)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        (
            "a.csv.gz",
            gzip.compress(b"1,2\n" * 99)[:-9],
            "a.csv.gz: the file is truncated, damaged or not gzip",
        ),
        ("a.csv.zst", b"1,2\n", "a.csv.zst: the file is truncated, damaged or not zstd"),
        ("a.csv.gz", gzip.compress(b"1,2\n3\n4,5\n"), "a.csv.gz, line 2, column 2"),
        ("a.npy.gz", b"", "only text files can be compressed"),
        ("a.csv", gzip.compress(b"1,2\n", mtime=0), "a.csv, line 1, .*compressed"),
        ("a.csv.gz", gzip.compress(b"1,2\n" * 2**20), "unpacks to over 1 MB"),
        ("a.csv.zst", pa.compress(b"1,2\n" * 2**23, "zstd", asbytes=True), "unpacks to over 1 MB"),
    ],
    ids=range(7),
)
def test_bad_compressed_files(name, data, message, monkeypatch):
    monkeypatch.setattr(compression, "_ALWAYS_ALLOWED", 1 << 20)
    Path(name).write_bytes(data)
    with pytest.raises(FileError, match=message):
        frame(name)


def test_a_pattern_matches_columns_by_label_and_widens_their_types():
    save(
        {"d/1.csv": "n,x,s\n1,2,NA\n", "d/2.csv": "x,n,s\n0.5,2,DE\n", "d/3.csv": "n,x,s\n", "d/_SUCCESS": ""}
    )
    for name in ("d/*.csv", "d/*", "d", "**/?.csv"):
        assert repr(frame(name)) == repr({"n": [1, 2], "x": [2.0, 0.5], "s": ["NA", "DE"]})


def test_a_file_that_exists_is_no_pattern():
    save({"a[1].csv": "n\n1\n", "a1.csv": "n\n2\n"})
    assert frame("a[1].csv") == {"n": [1]}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"e/1.csv": "1\n"}, r"d/\*: no file matches"),
        ({"d/1.csv": "a,b\n1,2\n", "d/2.csv": "a\n1\n"}, "d/2.csv: the file has no column `b`"),
        ({"d/1.csv": "a,b\n1,2\n", "d/2.csv": "a,b\n1,x\n"}, 'd/2.csv, column 2: `b` is str .*types="b:str"'),
        ({"d/1.csv": "a,b\n1,2\n", "d/2.csv": "a,b\n1,2\n3,4\n5\n"}, "d/2.csv, line 4"),
        ({"d/k=1/1.csv": "a\n1\n", "d/2.csv": "a\n1\n"}, "d/2.csv: the file is in no folder `k="),
        ({"d/t/_delta_log/0.json": "", "d/t/1.parquet": ""}, "_delta_log tells which files still count"),
    ],
)
def test_files_that_do_not_fit_together(files, message):
    save(files)
    with pytest.raises(FileError, match=message.replace("d/2", "d.2")):  # with either separator
        frame("d/*")


def test_partitioned_parquet():
    keys = {"year": [2023, 2024, 2024], "shop": ["a/b c", "O'Brien", None], "day": [date(2024, 1, 31)] * 3}
    pd.DataFrame({"v": [1, 2, 4], **keys}).to_parquet("sales", partition_cols=list(keys))
    dataset, expected = reading.frame("sales"), {"v": [1, 2, 4], **keys}
    queried = database.fetch(database.connect(dataset.paths), dataset.query(list(expected)))
    assert queried.rename_columns(list(expected)).to_pydict() == dataset.table().to_pydict() == expected
    assert frame("sales/year=2023/*/*/*.parquet", types=(("year", "str"),))["year"] == ["2023"]
    script = """registerView("s", readFrame("sales/"));
        R = sql("SELECT year, sum(v) AS v FROM s WHERE year > 2023 GROUP BY year");
        Y = sql("SELECT year FROM s");"""
    found = fusile.run(source=script)
    assert (
        found["R"].to_pydict() == {"year": [2024], "v": [6]}
        and found["Y"]["year"].to_pylist() == keys["year"]
    )


def test_a_script_sees_the_files_that_a_pattern_has_gained():
    script = 'M = readMatrix("m*.csv"); F = readFrame("m*.csv");'
    save({"m1.csv": "1,2\n"})
    assert fusile.run(source=script)["M"].tolist() == [[1, 2]]
    save({"m2.csv": "0.5,4\n"})
    found = fusile.run(source=script)
    assert found["M"].tolist() == [[1, 2], [0.5, 4]] and found["F"]["col_0"].to_pylist() == [1, 0.5]
    save({"m3.csv": "1\n"})
    with pytest.raises(fusile.ScriptError, match=r"m3.csv: the file has 1 columns, but m1.csv has 2"):
        fusile.run(source=script)


def test_a_script_reads_the_parts_that_it_has_written():
    script = """
        for (i in 1:3) { write([i], "m" + i + ".npy"); write({"k": [i]}, "f" + i + ".parquet"); }
        M = readMatrix("m*.npy") / 2; F = readFrame("f*.parquet"); write({"k": [9]}, "f1.parquet");
    """
    found = fusile.run(source=script)
    assert found["M"].tolist() == [[0], [1], [1]] and found["F"].to_pydict() == {"k": [1, 2, 3]}
