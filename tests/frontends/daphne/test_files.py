"""The built-ins that read and write, and what a compiled script remembers of a file."""

import os
from pathlib import Path

import numpy as np
import pytest

import fusile
from fusile.frontends.daphne import script
from fusile.library.frames import extra


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(source, **inputs):
    return fusile.run(source=source, inputs=inputs)


@pytest.mark.parametrize("extension", ["csv", "parquet", "npy", "dbdf", "mtx"])
def test_a_script_reads_what_it_has_written(extension):
    Path(f"m.{extension}").write_text("stale")
    found = run(f"""
        write([7, -9](1, 2), "m.{extension}"); a = readMatrix("m.{extension}") / 2;
        writeMatrix([0.1f], "m.{extension}"); b = readMatrix("./m.{extension}");
        writeFrame({{"n": [1, 2], "x": [0.5, 1.5]}}, "f.{extension}");
        c = as.matrix(readFrame("f.{extension}")[, "n"]);
    """)
    assert [(found[name].dtype, found[name].tolist()) for name in "abc"] == [
        (np.int64, [[3, -4]]),
        (np.float32, [[np.float32(0.1)]]),
        (np.int64, [[1], [2]]),
    ]


def test_a_sparse_file_is_never_made_dense():
    found = run("""
        write(rand(1000000, 1000000, 1.0, 1.0, 1e-10, 1), "s1.mtx"); a = sum(readMatrix("s1.mtx"));
    """)
    assert found["a"] == 100
    assert run('a = sum(readMatrix("s" + i + ".mtx"));', i=1)["a"] == 100


def test_strings_and_headers():
    found = run("""
        write(["a,b", ""], "s.csv"); s = readMatrix("s.csv") + "!";
        write({"n": [1], "s": ["x"]}, "f.csv", header=true);
    """)
    assert found["s"].tolist() == [["a,b!"], ["!"]] and Path("f.csv").read_text() == "n,s\n1,x\n"


def test_names_that_are_computed():
    run('for (i in 1:3) { write(fill(i, i, 1), "m" + i + ".csv"); write({"k": [i]}, "f" + i + ".parquet"); }')
    found = run("""
        total = 0;
        for (i in 1:3) {
            F = readFrame("f" + i + ".parquet");
            total = total + sum(readMatrix("m" + i + ".csv")) + sum(as.matrix(F));
        }
        write([total], "total.npy");
    """)
    assert found["total"] == 20
    found = run(
        'a = readMatrix(name); b = readMatrix(name, valueType="ui8"); n = nrow(readFrame(name));',
        name="m2.csv",
    )
    assert (found["a"].tolist(), found["b"].dtype, found["n"]) == ([[2], [2]], np.uint8, 2)


def test_a_file_that_a_loop_rewrites():
    run('write([1.0], "m.csv"); write({"a": [1.0]}, "f.csv");')
    found = run("""
        n = 0;
        for (i in 1:3) {
            X = readMatrix("m.csv"); write(cbind(X, X), "m.csv");
            F = readFrame("f.csv"); write(as.frame(X), "f.csv");
            n = n + ncol(F);
        }
    """)
    assert found["n"] == 4 and Path("m.csv").read_text() == "1,1,1,1,1,1,1,1\n"


def test_a_script_is_compiled_again_only_if_the_columns_change(monkeypatch):
    builds, build = [], script.build_open
    monkeypatch.setattr(script, "build_open", lambda *given: builds.append(given) or build(*given))
    counts = []
    for text, expected in (
        ("a,b\n1,2\n", 3),
        ("a,b\n1,2\n3,4\n", 10),
        ("a,b\n1,2.5\n", 3.5),
        ("a,b,c\n1,2,3\n", 6),
    ):
        Path("changing.csv").write_text(text)
        found = run(
            'x = sum(readMatrix("changing.csv")); y = sum(as.matrix<f64>(readFrame("changing.csv")));'
        )
        assert found["x"] == found["y"] == expected
        counts.append(len(builds))
    assert counts == [1, 1, 2, 3]


def test_options():
    Path("t.csv").write_text("note\n1:1,234\n-:2,000\nend\n")
    options = 'delimiter=":", decimal=",", header=false, skip=1, footer=1, missing="-", encoding="latin-1"'
    found = run(f'm = readMatrix("t.csv", {options}); f = readFrame("t.csv", types="col_0:f32", {options});')
    np.testing.assert_array_equal(found["m"], [[1, 1.234], [np.nan, 2]])
    assert found["f"].to_pydict() == {"col_0": [1.0, None], "col_1": [1.234, 2]}


def test_a_file_that_is_never_read_need_not_exist():
    assert (
        run('n = 0; if (x > 0) n = as.si64(nrow(readFrame("a.csv")) + nrow(readMatrix("b")));', x=0)["n"] == 0
    )


@pytest.mark.parametrize(
    ("statement", "status", "message"),
    [
        ('readMatrix("none.csv")', 3, "none.csv: cannot read the file: (No such file|.*found|.*find)"),
        ('readFrame("bad.csv")', 3, "bad.csv, line 3, column 2"),
        ('readMatrix("bad.xls")', 3, "`.xls` is not a known extension"),
        ('write([1], "bad")', 3, "no extension"),
        ('write([1], "none/m.csv")', 3, "cannot write the file: No such file"),
        ('write(["a"], "m.dbdf")', 3, "only numbers"),
        ('readFrame("bad.csv", types="aa:str")', 3, "did you mean `a`"),
        ('readMatrix("m.npy", skip=1)', 3, "only to CSV"),
        ('readMatrix("bad.csv", valueType="int")', 2, "not a value type"),
        ('readMatrix("bad.csv", encoding="hex")', 2, "not a known encoding"),
        ('readMatrix("bad.csv", delimiter="ab")', 2, "one character"),
        ('write(1, "m.csv")', 2, "must be a matrix or a frame"),
    ],
)
def test_errors(statement, status, message):
    Path("bad.csv").write_text("a,b\n1,2\n3\n")
    with pytest.raises(fusile.ScriptError, match=message) as caught:
        run(f"\n{statement};")
    assert (caught.value.status, caught.value.position.line, os.listdir()) == (status, 2, ["bad.csv"])


def test_only_csv_and_parquet_need_the_extra(monkeypatch):
    monkeypatch.setattr(extra.importlib.util, "find_spec", lambda name: None)
    extra.require.cache_clear()
    assert run('write([1], "m.npy"); x = readMatrix("m.npy");')["x"] == 1
    with pytest.raises(fusile.ScriptError, match="pip install"):
        run('write([1], "m.csv");')
