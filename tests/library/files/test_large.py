"""The routes that only large files take: several threads, tiles, and machine code that checks entries."""

import itertools
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse

from fusile.library.files import market_entries, matrix_market, reading, sharing, values
from fusile.library.files.errors import FileError
from fusile.runtime.threads import limited_to

chance = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def all_are_large(monkeypatch):
    monkeypatch.setattr(sharing, "_LEAST_SHARE", 16)
    monkeypatch.setattr(market_entries, "_BLOCK", 50)
    monkeypatch.setattr(matrix_market, "_LARGE", 0)
    with limited_to(3):
        yield


@pytest.mark.parametrize("shape", [(20_001, 3), (70, 100), (2, 1), (0, 4)])
def test_threads_share_the_rows(shape):
    cells = chance.normal(size=shape)
    np.save("m.npy", np.asfortranarray(cells))
    assert np.array_equal(reading.dense_matrix("m.npy", type="f64"), cells)
    columns = {str(n): pa.array(column, mask=column > 1) for n, column in enumerate(cells.T)}
    pq.write_table(pa.table(columns), "m.parquet", row_group_size=9001)
    found = reading.dense_matrix("m.parquet", type="f64")
    assert np.array_equal(found, np.where(cells > 1, np.nan, cells), equal_nan=True)


@pytest.mark.parametrize("field", ["real", "integer", "pattern", "array"])
@pytest.mark.parametrize("line_end", [b"\n", b" \r\n"])
def test_a_tidy_market_file_needs_no_closer_look(monkeypatch, field, line_end):
    cells = chance.integers(-3, 4, (20, 30)) * (
        1 if field == "integer" else 10.0 ** chance.integers(-30, 30, 30)
    )
    if field == "array":
        scipy.io.mmwrite("m.mtx", cells)
    else:
        scipy.io.mmwrite("m.mtx", scipy.sparse.coo_array(cells), field=field)
    Path("m.mtx").write_bytes(Path("m.mtx").read_bytes().replace(b"\n", line_end))
    monkeypatch.setattr(matrix_market, "_check_entries", None)
    expected = cells != 0 if field == "pattern" else cells
    assert np.array_equal(
        reading.dense_matrix("m.mtx", type="f64" if field != "integer" else "si64"), expected
    )


def test_entries_in_any_order_and_repeated():
    entries = scipy.sparse.coo_array((chance.integers(1, 9, 300), chance.integers(0, 20, (2, 300))), (25, 20))
    scipy.io.mmwrite("m.mtx", entries)
    found, expected = reading.matrix("m.mtx", type="si64"), entries.tocsr()
    for part in "indptr", "indices", "data":
        assert np.array_equal(getattr(found, part), getattr(expected, part))


@pytest.mark.parametrize("dtype", ["i1", "u8", "f4"])
def test_other_types_are_transposed_exactly(dtype):
    cells = chance.integers(0, 2**63, (50, 3)).astype(dtype)
    pq.write_table(pa.table(list(cells.T), list("abc")), "m.parquet", row_group_size=7)
    assert np.array_equal(reading.dense_matrix("m.parquet", type=values.type_of(cells.dtype)), cells)


def test_a_quote_far_down_among_numbers():
    Path("m.csv").write_text("1.5,2\n" * 300 + '"3",""\n')
    assert repr(reading.dense_matrix("m.csv", type="f64")[-1].tolist()) == "[3.0, nan]"


def outcome():
    try:
        return repr(reading.dense_matrix("m.mtx", type="f64").tolist())
    except FileError as error:
        return error.message


@pytest.mark.parametrize(
    ("kind", "start"),
    [
        ("coordinate real", "2 2 2\n1 1 7\n2 1"),
        ("coordinate integer", "2 2 2\n1 1 7\n2 1 "),
        ("coordinate pattern", "2 2 2\n1 1\n2"),
        ("array real", "2 1\n7\n"),
    ],
)
def test_the_quick_check_agrees_with_the_close_one(monkeypatch, kind, start):
    ends = ["".join(each) for size in range(4) for each in itertools.product(" 01-.e\n", repeat=size)]
    for end in [
        *ends,
        " 1,5",
        " 1.5.2",
        " 1e+2",
        " +1",
        " 1 2",
        " 1x",
        " nan",
        "-0.0",
        "-0e1",
        "-0.01",
        " 1\0",
    ]:
        Path("m.mtx").write_text(f"%%MatrixMarket matrix {kind} general\n{start}{end}\n")
        quick = outcome()
        with monkeypatch.context() as patch:
            patch.setattr(matrix_market, "_LARGE", 1 << 30)
            assert quick == outcome()
