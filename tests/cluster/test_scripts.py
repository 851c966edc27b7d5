"""`fusile run --distributed`, with Dask's threads in place of worker processes."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fusile.cluster import connection, files
from fusile.library.files import reading

EXAMPLES = Path(__file__).parents[2] / "examples"
X = np.random.default_rng(0).normal(size=(3000, 10))


def save(name, cells=X):
    if name.endswith(".npy"):
        np.save(name, cells)
    elif name.endswith(".csv"):
        np.savetxt(name, cells, delimiter=",", header=",".join("abcdefghij"), comments="")
    else:
        pq.write_table(pa.table({f"c{n}": each for n, each in enumerate(cells.T)}), name, row_group_size=700)


@pytest.mark.parametrize("name", ["regression", "kmeans", "nmf", "pagerank", "components"])
def test_the_examples_print_what_one_machine_prints(run, name):
    source = (EXAMPLES / f"{name}.daph").read_text()
    done = run(source, "--distributed", "--explain", "cluster", "--report", "page.html")
    assert done.out == run(source).out
    for text in (done.err, Path("page.html").read_text(encoding="utf-8")):
        assert "pipeline 1: " in text or name not in ("regression", "kmeans")


@pytest.mark.parametrize("has_room", [True, False])
@pytest.mark.parametrize("extension", ["npy", "csv", "parquet"])
def test_the_client_neither_reads_nor_writes_cells(run, monkeypatch, extension, has_room):
    save(f"X.{extension}")
    np.save("y.npy", X.sum(axis=1))
    source = f"""
        X = readMatrix("X.{extension}");
        y = readMatrix("y.npy");
        A = cbind(X, fill(1.0, nrow(X), 1));
        beta = solve(t(A) @ A, t(A) @ (y + 3));
        print(t(beta));
        print(X[2999, 0:1]);
        write(X + A @ beta, "X.{extension}");
        print(sum(X));
    """
    with monkeypatch.context() as patch:
        patch.setattr(reading, "matrix", None)
        patch.setattr(connection, "_KEPT_SHARE", 0.5 * has_room)
        done = run(source, "--distributed", "--explain", "cluster")
    assert (
        done.out
        == f"DenseMatrix(1x11, double)\n{'1 ' * 10}3\nDenseMatrix(1x1, double)\n{X[2999, 0]:g}\n{X.sum():g}\n"
    )
    assert "the workers write" in done.err and "gathered" not in done.err
    np.testing.assert_allclose(reading.matrix(f"X.{extension}", type="f64"), X + X.sum(axis=1)[:, None] + 3)
    assert sorted(os.listdir()) == [f"X.{extension}", f"X.{extension}.meta", "script.daph", "y.npy"]


def test_other_layouts_and_types(run):
    np.save("f.npy", np.asfortranarray(X.astype(">f4")))
    pq.write_table(pa.table({"a": np.arange(3000), "b": [None, 1.5, 2] * 1000}), "n.parquet")
    Path("i.csv").write_bytes(b"".join(b"%d;%d\r\n" % (n, -2 * n) for n in range(3000)).rstrip())
    source = """
        print(aggMax(readMatrix("f.npy"), 1));
        print(sum(isNan(readMatrix("n.parquet")), 1));
        print(sum(readMatrix("i.csv", valueType="si64"), 1));
    """
    done = run(source, "--distributed", "--explain", "cluster")
    assert done.out == run(source).out
    assert all(f"split: {name}" in done.err for name in ("f.npy", "n.parquet", "i.csv"))


def test_a_bad_cell_is_reported_as_on_one_machine(run):
    save("X.csv")
    lines = Path("X.csv").read_text().splitlines(keepends=True)
    Path("X.csv").write_text("".join([*lines[:2500], "oops" + lines[2500], *lines[2501:]]))
    source = 'print(sum(readMatrix("X.csv")));'
    error = run(source, "--distributed", status=3).err
    assert "line 2501, column 1" in error
    assert error == run(source, status=3).err


def test_a_failed_check_names_the_line(run):
    save("X.npy")
    source = 'X = readMatrix("X.npy");\nprint(sum(X[as.si64(aggMax(X) * 1000), ]));'
    assert run(source, "--distributed", status=3).err == run(source, status=3).err


def test_a_failed_write_leaves_the_old_file(run, monkeypatch):
    def fail(self, number, cells):
        raise OSError(28, "No space left on device")

    save("X.npy")
    save("out.npy", X[:1])
    monkeypatch.setattr(files.writing.Destination, "write_piece", fail)
    error = run('write(readMatrix("X.npy"), "out.npy");', "--distributed", status=3).err
    assert "script.daph:1:" in error and "No space left" in error
    assert np.load("out.npy").shape == (1, 10)
    assert sorted(os.listdir()) == ["X.npy", "out.npy", "script.daph"]


def test_a_scheduler_excludes_the_options_of_a_local_cluster(run):
    assert (
        "leave out --scheduler" in run("", "--scheduler", "tcp://127.0.0.1:0", "--workers", "2", status=1).err
    )
