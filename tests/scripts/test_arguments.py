"""A new number for a `$` argument compiles a script again only if it decides a type."""

import logging

import numpy as np
import pytest
import scipy.sparse

import fusile


@pytest.fixture
def run(caplog, tmp_path, monkeypatch):
    """Gives the script's `r`, and whether it was compiled."""
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "fusile.compiler")

    def run(source, inputs=None, **args):
        caplog.clear()
        found = fusile.run(source=f"{source} # {tmp_path}", args=args, inputs=inputs, outputs=["r"])["r"]
        found = found.to_pydict() if hasattr(found, "to_pydict") else np.asarray(found).tolist()
        return found, "compiling <source>" in caplog.messages

    return run


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("r = sum(fill($n, $n, 2));", lambda n: 2 * n * n),
        ("r = 0; for (i in 1:$n) r = r + i;", lambda n: n * (n + 1) // 2),
        ('def f(k) { if (k < 0) stop("negative"); return k ^ 2; } r = f($n);', lambda n: n * n),
        ('r = "n is " + $n;', lambda n: f"n is {n}"),
        ('r = sql("SELECT ? + 1 AS a", $n);', lambda n: {"a": [n + 1]}),
        ('F = {"a": seq(1, 20)}; if ($n > 2) F = F[0:$n, ]; r = nrow(F);', lambda n: n if n > 2 else 20),
    ],
)
def test_most_numbers_decide_nothing(run, source, expected):
    assert [run(source, n=n) for n in (3, 1, 12)] == [(expected(n), n == 3) for n in (3, 1, 12)]


def test_every_type_of_number_arrives_whole(run):
    for number in (-(2**63), np.uint64(2**64 - 1), 2.5e-9, np.float32(0.1), -np.inf):
        assert run("r = $n;", n=number) == (number, True)


@pytest.mark.parametrize(
    ("source", "first", "second"),
    [
        ("r = sum([1, 2], $n);", [[1], [2]], [[3]]),
        ("axis = 0; if ($n == 1) axis = 1; r = sum([1, 2], axis);", [[1], [2]], [[3]]),
        ('r = 1.5; if ($n == 1) r = "one";', 1.5, "one"),
        ("r = 7; if ($n == 1) r = 7.5; if ($n == 2) r = sum([1], 5);", 7, 7.5),
        ('r = as.matrix({"a": [1], "b": ["x"]}[, $n]);', [[1]], [["x"]]),
        ('r = as.matrix({"a": [1], "b": ["x"]}[, [$n]]);', [[1]], [["x"]]),
        ('F = {"a": [1]}; if ($n == 1) F = {"a": ["x"]}; r = as.matrix(F);', [[1]], [["x"]]),
        (
            'registerView("f", {"a": [7]}); r = sql("SELECT f.a / 2 + " + $n + " AS b FROM f");',
            {"b": [3]},
            {"b": [4]},
        ),
        ("def f(k) -> si64 { if (k == 0) return $n; return f(k - 1); } r = f(2);", 0, 1),
    ],
)
def test_only_the_one_that_decides_compiles_again(run, source, first, second):
    source += " other = $m * 2;"
    assert run(source, n=0, m=1) == (first, True)
    assert run(source, n=1, m=1) == (second, True)
    assert run(source, n=0, m=2) == (first, False)


def test_the_name_of_a_file_decides_its_types(run, tmp_path):
    for n, cell in enumerate([1, 0.5]):
        np.save(tmp_path / f"{n}.npy", [[cell]])
    source = 'r = typeOf(as.scalar(readMatrix("" + $n + ".npy")));'
    assert [run(source, n=n) for n in (0, 1)] == [("int64_t", True), ("double", True)]


def test_a_sparse_matrix_stays_sparse(run):
    inputs = {"G": scipy.sparse.eye_array(1_000_000, format="csr")}
    source = "r = sum($b * ((G / $a) @ fill(1.0, ncol(G), 1)));"
    assert run(source, inputs, a=2.0, b=1.0) == (500_000, True)
    assert run(source, inputs, a=2.0, b=3.0) == (1_500_000, False)


def test_an_error_is_that_of_the_values_given(run):
    with pytest.raises(fusile.ScriptError, match=r"the axis must be .* not 5"):
        run("r = sum([1], $n);", n=5)
