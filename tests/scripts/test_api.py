"""`fusile.run`."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from daphne import MODES, error_of, run_in

import fusile

BASE = np.arange(240.0).reshape(12, 20)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "X",
    [BASE, BASE.T, BASE[::-1, 1::2], np.broadcast_to(BASE[0], (12, 20)), BASE[:0]],
    ids=["C", "F", "strided", "broadcast", "empty"],
)
def test_inputs_are_neither_copied_nor_modified(X, mode):
    before = X.copy()
    found = run_in(mode, "same = X; Y = X * 2.0; if (nrow(X) > 0) X[0, 0] = [-1.0];", inputs={"X": X})[1]
    np.testing.assert_array_equal(X, before)
    np.testing.assert_array_equal(found["same"], X, strict=True)
    np.testing.assert_array_equal(found["Y"], 2 * X, strict=True)
    before[:1, :1] = -1
    np.testing.assert_array_equal(found["X"], before)
    assert found["Y"].flags.writeable
    assert not X.size or (np.shares_memory(found["same"], X) and not found["same"].flags.writeable)


def test_values_keep_their_types():
    scalars = {"i": 3, "x": 0.5, "b": True, "s": "é", "f": np.float32(2), "u": np.uint8(7), "big": 2**63}
    found = fusile.run(source="", inputs=scalars)
    assert (
        found == scalars and [type(each) for each in found.values()][:6] == [*map(type, scalars.values())][:6]
    )
    matrices = {
        "v": [1, 2],
        "h": np.ones((2, 2), np.int16),
        "w": np.array([["a", "b"]]),
        "e": np.ones((1, 2), ">f4"),
        "q": np.ones((1, 2), np.longlong),
    }
    found = fusile.run(source="q = q + 1; w = upper(w);", inputs=matrices)
    assert {name: (each.tolist(), each.dtype.name) for name, each in found.items()} == {
        "v": ([[1], [2]], "int64"),
        "h": ([[1, 1], [1, 1]], "int32"),
        "w": ([["A", "B"]], "object"),
        "e": ([[1, 1]], "float32"),
        "q": ([[2, 2]], "int64"),
    }


def test_sparse_inputs_arguments_and_files(tmp_path):
    S = scipy.sparse.random_array((30, 20), density=0.1, rng=0)
    (tmp_path / "s.daph").write_text("y = S @ v * $k; text = $t; flag = $f; tiny = $e;")
    args = {"k": -2, "t": 'a "b"\\ \n', "f": False, "e": 1e-5}
    found = fusile.run(tmp_path / "s.daph", inputs={"S": S, "v": np.ones(20)}, args=args, threads=1)
    np.testing.assert_allclose(found["y"][:, 0], S @ np.ones(20) * -2)
    assert (found["text"], found["flag"], found["tiny"]) == (args["t"], False, 1e-5)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (np.ones((2, 2, 2)), "3 dimensions"),
        (1j, "complex128"),
        (None, "object"),
        ([[1], [2, 3]], "inhomogeneous"),
        (np.ma.masked_equal([1, 2], 1), "masked"),
    ],
)
def test_bad_inputs(value, words):
    error = error_of("", inputs={"X": value})
    assert error.status == 1 and "`X`" in error.message and words in error.message


def test_errors_and_warnings(tmp_path):
    with pytest.raises(fusile.ScriptError, match="did you mean `total`"):
        fusile.run(source="total = 1;", outputs=["totl"])
    with pytest.raises(fusile.ScriptError, match=r"cannot read .*none\.daph: No such file"):
        fusile.run(tmp_path / "none.daph")
    with pytest.raises(TypeError, match="either"):
        fusile.run()
    with pytest.warns(SyntaxWarning, match="<source>:1:"):
        fusile.run(source="def f() { return 1; print(2); } x = f();")


def test_the_callers_error_state_and_threads_do_not_matter():
    def total(n):
        with np.errstate(all="raise"):
            return fusile.run(
                source="s = 0; for (i in 1:n) s = s + i; z = X / 0.0;", inputs={"n": n, "X": [1.0]}
            )["s"]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(10**6, 10**6 + 8))) == [
            n * (n + 1) // 2 for n in range(10**6, 10**6 + 8)
        ]


def test_importing_fusile_imports_nothing_for_scripts():
    code = (
        "import fusile, sys; assert not [each for each in sys.modules if 'scripts' in each or 'lark' in each]"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
