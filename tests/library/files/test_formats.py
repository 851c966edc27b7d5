"""Round trips, damaged files and failed writes, in every format."""

import datetime
import decimal
import errno
import io
import json
import os
import random
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse

from fusile.errors import ScriptError
from fusile.library.daphne import strings
from fusile.library.files import describing, formats, reading, writing
from fusile.library.files.description import Options
from fusile.library.files.errors import FileError
from fusile.library.files.values import DTYPES
from fusile.library.frames import database, tables

FORMATS = ["csv", "parquet", "mtx", "dbdf", "npy"]
AWKWARD = [
    "",
    " a ",
    "a,b",
    'say "hi"',
    "two\nlines",
    "cr\r",
    "\ufeff",
    "nan",
    "007",
    "é漢👩",
    "a;b\tc",
    "x\0y",
]


def extremes(kind):
    dtype = DTYPES[kind]
    if dtype.kind == "f":
        info, noise = np.finfo(dtype), np.random.default_rng(0).integers(0, 256, 800, np.uint8).view(dtype)
        special = [np.nan, np.inf, -np.inf, -0.0, 0.1, info.max, info.smallest_subnormal, 1e22]
        return np.concatenate([np.array(special, dtype), noise[np.isfinite(noise)][:40]]).reshape(-1, 2)
    return np.array(
        [[0, 1], [1, 0]] if kind == "bool" else [[np.iinfo(dtype).min, np.iinfo(dtype).max]], dtype
    )


def read(path, **options):
    kind = describing.matrix(formats.source_of(path, Options(**options))).types[0]
    return reading.dense_matrix(path, type=options.get("value_type", kind), options=Options(**options))


def assert_same(found, expected):
    assert (found.dtype, found.shape, found.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())


@pytest.mark.parametrize("extension", FORMATS)
def test_numbers_survive(extension):
    for kind in DTYPES.keys() - {"str"}:
        for cells in (
            extremes(kind),
            extremes(kind).T,
            *(np.ones(s, DTYPES[kind]) for s in [(0, 2), (2, 0), (0, 0)]),
        ):
            writing.matrix(cells, f"m.{extension}", type=kind)
            assert_same(read(f"m.{extension}"), cells)
    writing.matrix(extremes("f64"), f"m.{extension}", type="f64")
    with open(f"m.{extension}.meta") as file:
        assert file.read() == '{"numCols":2,"numRows":24,"valueType":"f64"}'
    os.remove(f"m.{extension}.meta")
    assert_same(read(f"m.{extension}"), extremes("f64"))


@pytest.mark.parametrize("extension", FORMATS)
def test_sparse_matrices_survive(extension):
    for density in (0.2, 0):
        cells = scipy.sparse.random_array((7, 5), density=density, format="csr", rng=0)
        writing.matrix(cells, f"m.{extension}", type="f64")
        assert_same(read(f"m.{extension}"), cells.toarray())
        assert scipy.sparse.issparse(reading.matrix(f"m.{extension}", type="f64")) == (
            extension in ("mtx", "dbdf")
        )


@pytest.mark.parametrize("extension", ["csv", "parquet", "npy"])
def test_strings_survive(extension):
    for texts in (AWKWARD, ["", ""], ["\ufeffa", "b"], ["sep=;", "Total"]):
        for shape in ((-1, 1), (-1, 2), (1, -1)):
            writing.matrix(strings.encode(texts, shape), f"m.{extension}", type="str")
            assert_same(read(f"m.{extension}"), strings.encode(texts, shape))


@pytest.mark.parametrize("extension", FORMATS)
def test_frames_survive(extension):
    columns = {
        "a b": pa.array([1, -2] * 6, pa.int32()),
        'é,"': pa.array([0.1, -0.0] * 6),
        "c": [True, False] * 6,
    }
    if extension not in ("mtx", "dbdf"):
        columns |= {
            "漢": pa.array(AWKWARD, pa.large_string()),
            "big": pa.array([2**64 - 1] * 12, pa.uint64()),
        }
    if extension in ("csv", "parquet"):
        columns["holes"] = [None, 1] * 6
    for table in (pa.table(columns), pa.table(columns).slice(0, 0)):
        for header in {False, extension == "csv"}:
            writing.frame(table, f"f.{extension}", header=header)
            found = tables.table_of(reading.frame(f"f.{extension}"))
            assert found.schema == table.schema and repr(found.to_pydict()) == repr(table.to_pydict())


def test_csv_is_written_as_daphne_reads_it():
    writing.frame(pa.table({"s": ["a", 'b"', "c,"], "x": [0.1, -np.nan, 2.0]}), "f.csv")
    with open("f.csv") as file:
        assert file.read() == 'a,0.1\n"b""",-nan\n"c,",2\n'


def test_the_bytes_of_dbdf():
    writing.matrix(np.array([[1.5, 2]]), "m.dbdf", type="f64")
    with open("m.dbdf", "rb") as file:
        assert file.read() == struct.pack("<BBQQBQQIIBB2d", 1, 1, 1, 2, 7, 0, 0, 1, 2, 1, 7, 1.5, 2)


def saved(name, content):
    with open(name, "wb") as file:
        file.write(content if isinstance(content, bytes) else content.encode())
    return name


def market(kind, body):
    return saved("m.mtx", f"%%MatrixMarket matrix {kind}\n% note\n{body}")


@pytest.mark.parametrize(
    ("kind", "body", "expected"),
    [
        ("coordinate pattern symmetric", "2 2 2\n1 1\n2 1", [[1, 1], [1, 0]]),
        ("coordinate integer skew-symmetric", "2 2 1\r\n\r\n 2  1 +3 \r\n", [[0, -3], [3, 0]]),
        ("coordinate real general", "1 2 1\n1 2 1e+2\n\n", [[0, 100]]),
        ("array real general", "2 2\n1\n2\n3\n4\n", [[1, 3], [2, 4]]),
        ("array integer symmetric", "2 2\n1\n2\n3\n", [[1, 2], [2, 3]]),
    ],
)
def test_matrix_market(kind, body, expected):
    assert read(market(kind, body)).tolist() == expected


@pytest.mark.parametrize(
    ("kind", "body", "message"),
    [
        ("coordinate complex general", "1 1 0\n", "line 1, column 1"),
        ("coordinate real general", "2 2\n", "line 3, column 1: expected 3 sizes"),
        ("coordinate real general", "2 2 9999999999999\n1 1 1\n", "line 3, column 1: .* too short"),
        ("array real general", "999999 999999\n1\n", "line 3, column 1: .* too short"),
        ("coordinate real general", "2 2 2\n1 1 1.00000000\n", "line 5, column 1: the file is truncated"),
        ("array real general", "2 1\n1.000000\n", "line 5, column 1: the file is truncated"),
        ("array real symmetric", "2 2\n1.000000\n", "line 5, column 1: the file is truncated"),
        ("coordinate real general", "2 2 1\n1 1 1\n2 2 2\n", "line 5, column 1: there are too many"),
        ("coordinate real general", "2 2 1\n1 1 1,5\n", 'line 4, column 3: "1,5" is not a number'),
        ("coordinate integer general", "2 2 1\n1 1 1.5\n", 'line 4, column 3: "1.5" is not an integer'),
        ("coordinate real general", "2 2 1\n1 1 1 1\n", "line 4, column 4: an entry has 3 fields"),
        ("coordinate real general", "2 2 2\n1 1 1\n1 3 1\n", "line 5, column 2: column index out of bounds"),
    ],
)
def test_bad_matrix_market(kind, body, message):
    with pytest.raises(FileError, match=f"m.mtx, {message}"):
        read(market(kind, body))


def test_npy_from_numpy():
    cells = np.arange(6).reshape(2, 3)
    for array in (
        np.asfortranarray(cells),
        cells.astype(">f8"),
        cells.astype(np.int16),
        cells[0],
        cells[0, 1],
    ):
        np.save("m.npy", array)
        assert read("m.npy").tolist() == (array if array.ndim == 2 else array.reshape(-1, 1)).tolist()
    for array, message in (
        (cells.astype(object), "pickled"),
        (cells[None], "not a matrix"),
        (cells * 1j, "complex"),
    ):
        np.save("m.npy", array)
        with pytest.raises(FileError, match=message):
            read("m.npy")


def test_headers_that_claim_too_much():
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (2**30, 2**20)}
    )
    dbdf = struct.pack("<BBQQBQQIIBB", 1, 1, 2**30, 2**20, 7, 0, 0, 2**30, 2**20, 1, 7)
    for name, content in (("m.npy", header.getvalue()), ("m.dbdf", dbdf)):
        with pytest.raises(FileError, match=f"calls for {2**53} bytes of data, but the file holds 8"):
            read(saved(name, content + bytes(8)))


def test_parquet_from_elsewhere():
    columns = {
        "n": pa.array([1, None], pa.int16()),
        "kind": pa.array(["a", "b"]).dictionary_encode(),
        "day": [datetime.date(2024, 1, 31), None],
        "price": [decimal.Decimal("0.10"), decimal.Decimal("2.50")],
        "nested": [[1], [2]],
        "__index_level_0__": [5, 6],
    }
    pq.write_table(pa.table(columns), "t.parquet")
    scan, expected = (
        reading.frame("t.parquet"),
        {"n": [1, None], "kind": ["a", "b"], "day": columns["day"]},
    )
    queried = database.connect(["t.parquet"]).sql(scan.query(list(expected))).to_arrow_table()
    assert (
        queried.rename_columns(list(expected)).to_pydict()
        == scan.table(list(expected)).to_pydict()
        == expected
    )
    assert scan.schema.names == list(columns)[:-1] and scan.table(["price"])[0].to_pylist() == [0.1, 2.5]
    with pytest.raises(FileError, match="column 5: list"):
        scan.table(["nested"])
    pq.write_table(pa.table({"a": [1, None], "b": [3, 4]}), "m.parquet")
    np.testing.assert_array_equal(read("m.parquet"), [[1, 3], [np.nan, 4]])


@pytest.mark.parametrize("extension", FORMATS)
@pytest.mark.parametrize("change", [{"numRows": 3}, {"numCols": 1}, {"valueType": "si64"}])
def test_a_meta_that_disagrees(extension, change):
    writing.matrix(np.full((2, 2), 0.5), f"m.{extension}", type="f64")
    saved(f"m.{extension}.meta", json.dumps({"numRows": 2, "numCols": 2, "valueType": "f64"} | change))
    for reader in (read, lambda path: tables.table_of(reading.frame(path))):
        with pytest.raises(FileError, match=f"^m.{extension}"):
            reader(f"m.{extension}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"numRows": 1,\n "numCols" 1}', "line 2, column 12: this is not JSON"),
        ('{"numRows": 1,\n "numCols": -1}', "line 2, column 2: `numCols` must be a count"),
        ('{"numRows": 1, "numCols": 1}', "line 1, column 1: `valueType` is missing"),
        ('{"numRows": 1, "numCols": 1, "valueType": "double"}', 'line 1, column 43: `valueType` is "double"'),
        ('{"numRows": 1, "numCols": 1, "schema": []}', "line 1, column 30: `schema` lists 0 columns"),
    ],
)
def test_a_bad_meta(text, message):
    saved("m.csv.meta", text)
    with pytest.raises(FileError, match=f"m.csv.meta, {message}"):
        read(saved("m.csv", "1\n"))


@pytest.mark.parametrize(
    "name", [*(f"m.{extension}" for extension in FORMATS), "s.dbdf", "s.mtx", "m.csv.meta"]
)
def test_damage_gives_a_result_or_a_plain_error(name):
    path, chance = name.removesuffix(".meta"), random.Random(0)
    cells = np.array([[0, 1.5, 0], [2, 0, 3]])
    writing.matrix(scipy.sparse.csr_array(cells) if name[0] == "s" else cells, path, type="f64")
    with open(name, "rb") as file:
        sound = file.read()
    for length in chance.sample(range(len(sound) - 2), 10):
        saved(name, sound[:length])
        with pytest.raises(FileError):
            read(path)
    for _ in range(int(os.environ.get("FUSILE_FUZZ_TRIALS", 60))):
        damaged = bytearray(sound)
        for _ in range(chance.randint(1, 3)):
            damaged[chance.randrange(len(sound))] = chance.choice([chance.randrange(256), *b'\0\xff09-",\n'])
        saved(name, bytes(damaged))
        try:
            assert read(path).shape == cells.shape
        except ScriptError as error:
            assert error.message.startswith(path) and "\n" not in error.message


@pytest.mark.parametrize("step", [("fsync", 0), ("fsync", 1), ("replace", 0), ("replace", 1)])
def test_a_failed_write_leaves_both_files_whole(monkeypatch, step):
    (name, failing), calls = step, iter(range(9))
    writing.matrix(np.ones((2, 2)), "m.csv", type="f64")
    real = getattr(os, name)

    def flaky(*arguments):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments)

    monkeypatch.setattr(os, name, flaky)
    with pytest.raises(FileError, match=r"m.csv: cannot write the file: No space"):
        writing.matrix(np.zeros((3, 1)), "m.csv", type="f64")
    assert sorted(os.listdir()) == ["m.csv", "m.csv.meta"] and read("m.csv").tolist() == [[1, 1], [1, 1]]


def test_a_write_keeps_links_and_modes():
    writing.matrix(np.ones((1, 1)), "real.npy", type="f64")
    os.chmod("real.npy", 0o600)
    os.symlink("real.npy", "link.npy")
    writing.matrix(np.zeros((1, 1)), "link.npy", type="f64")
    assert os.path.islink("link.npy") and os.stat("real.npy").st_mode & 0o777 == 0o600
    assert np.load("real.npy") == 0


def test_a_frame_outlives_its_file():
    writing.frame(pa.table({"a": [1]}), "f.parquet")
    old = reading.frame("f.parquet")
    writing.frame(pa.table({"b": [2.5]}), "f.parquet")
    assert old.table().to_pydict() == {"a": [1]}
