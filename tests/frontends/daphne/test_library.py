"""Random numbers, sorting, LAPACK and preprocessing, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import fusile
from fusile.library.daphne import random

CHANCE = np.random.default_rng(0)


@pytest.fixture(params=["python", "native"])
def run(request, monkeypatch):
    monkeypatch.setenv("FUSILE_SCRIPT_MODE", request.param)
    return lambda source, **inputs: fusile.run(source=source, inputs=inputs)


def test_rand_gives_the_numbers_of_the_cpp_library(run):
    """The values are those of `std::mt19937(42)` under libstdc++'s distributions, with zeros redrawn."""
    found = run("""
        a = rand(50000, 2, -1.0, 3.0, 1, 42); b = rand(50000, 2, -1.0f, 3.0f, 1, 42);
        c = rand(50000, 2, -2, 5, 1, 42); d = rand(50000, 2, as.ui8(0), as.ui8(200), 1.0, 42 + 2^32);
        e = rand(9, 9, 0.0, 1.0, 1, -1); f = rand(9, 9, 0.0, 1.0, 1, -1);
    """)
    expected = {
        "a": np.array([2.1861719371513839, -0.26626084842652609, -0.91277104672984355]),
        "b": np.array([0.49816048145294189, 2.1861720085144043, 2.498908519744873], np.float32),
        "c": np.array([4, 5, 3]),
        "d": np.array([75, 160, 151], np.uint8),
    }
    for name, values in expected.items():
        assert_array_equal(found[name].ravel()[[0, 1, -1]], values, strict=True)
    assert (found["e"] != found["f"]).all()


@pytest.mark.parametrize(
    ("sparsity", "count"), [(0, 0), (0.0101, 606), (0.5, 30000), (0.9, 54000), (1, 60000)]
)
def test_rand_has_an_exact_count_of_evenly_spread_cells(sparsity, count):
    dense, bounds = np.full((200, 300), 9), (np.int64(-1), np.int64(2))
    random.uniform(dense, *bounds, sparsity, 7)
    assert np.count_nonzero(dense) == count and set(dense.flat) <= {-1, 0, 1, 2}
    assert abs(np.count_nonzero(dense[:100]) - count / 2) <= 2 * count**0.5
    found = random.sparse_uniform(200, 300, *bounds, sparsity, 7, dtype=np.asarray(bounds[0]).dtype.name)
    starts, columns, values = found.indptr, found.indices, found.data
    assert_array_equal(scipy.sparse.csr_array((values, columns, starts), dense.shape).toarray(), dense)


def test_sparse_rand_needs_no_room_for_zeros():
    found = random.sparse_uniform(10**5, 10**9, 1.0, 1.0, 1e-11, 1, dtype="float64")
    starts, columns = found.indptr, found.indices
    assert starts[-1] == 1000 and 9 * 10**8 < columns.max() < 10**9


def test_sample(run):
    found = run("a = sample(50, 50, false, 1); b = sample(3, 99, true, 1); c = sample(0.5f, 9000, false, 1);")
    assert sorted(found["a"][:, 0]) == list(range(50)) != list(found["a"][:, 0])
    assert set(found["b"].flat) == {0, 1, 2}
    assert found["c"].dtype == np.float32 and len(set(found["c"].flat)) == 9000 and found["c"].max() < 0.5


@pytest.mark.parametrize("dtype", [np.float64, np.uint8, np.int64])
def test_order_is_stable(run, dtype):
    x = CHANCE.integers(0, 5, (1500, 3)).astype(dtype)
    found = run("a = order(X, 1, 0, false, true, false); b = order(t(t(X)), 2, false, true);", X=x)
    assert found["a"].tolist() == sorted(x.tolist(), key=lambda row: (-row[1], row[0]))
    assert found["b"].dtype == np.uint64
    assert found["b"][:, 0].tolist() == sorted(range(len(x)), key=lambda row: -int(x[row, 2]))


def test_order_of_nans_and_strings(run):
    x = np.tile([np.nan, 1, -0.0, 0, 2], 300)[:, None]
    found = run('a = order(X, 0, false, true); s = order(["b", "c", "a"], 0, false, false);', X=x)
    assert_array_equal(found["a"], np.argsort(-x, axis=0, kind="stable"))
    assert found["s"].tolist() == [["c"], ["b"], ["a"]]


def test_recode(run):
    found = run("""
        a, b = recode([7.5, 1.0, 7.5, 3.0], false); c, d = recode(["q", "z", "a", "q"], true);
        e, f = recode(fill(1, 0, 1), true); g, h = recode([7, 1, 7], true);
    """)
    assert [found[name][:, 0].tolist() for name in "abcdefgh"] == [
        *([0, 1, 0, 2], [7.5, 1, 3], [1, 2, 0, 1], ["a", "q", "z"]),
        *([], [], [1, 0, 1], [1, 7]),
    ]


def test_solve_and_eigen(run):
    a, y = CHANCE.normal(size=(2, 30, 30))
    found = run("x = solve(A, Y[, 0]); f = solve(as.f32(A), as.si32(Y)); w, V = eigen(t(A) @ A);", A=a, Y=y)
    assert_allclose(found["x"], scipy.linalg.solve(a, y[:, :1]))
    assert found["f"].dtype == np.float32
    assert_allclose(a @ found["f"], np.trunc(y), atol=1e-3)
    assert_allclose(found["w"][:, 0], scipy.linalg.eigvalsh(a.T @ a), atol=1e-11)
    assert_allclose(found["V"] * found["w"].T @ found["V"].T, a.T @ a, atol=1e-11)


@pytest.mark.parametrize("shape", [(30, 12), (3, 20), (1, 1), (0, 3)])
def test_svd(run, shape):
    a = CHANCE.normal(size=shape)
    found = run("U, s, V = svd(A); B = U @ diagMatrix(s) @ t(V);", A=a)
    assert_allclose(found["s"][:, 0], scipy.linalg.svdvals(a))
    assert_allclose(found["B"], a, atol=1e-12)
    for vectors in (found["U"], found["V"]):
        assert_allclose(vectors.T @ vectors, np.eye(min(shape)), atol=1e-12)
    assert all(max(column, key=abs) > 0 for column in found["V"].T)


def test_ctable(run):
    i, j = CHANCE.integers(0, 6, (2, 200, 1))
    found = run(
        """a = ctable(I, J); b = ctable(I, J, 2, 3, 9); c = ctable(I, J, 4, -1); d = ctable(I, J, 0.5f);
        e = ctable(I, J, n, 2); f = ctable(I[0:0, ], J[0:0, ]);""",
        I=i + 0.5,
        J=j.astype(np.uint8),
        n=0,
    )
    counts = scipy.sparse.coo_array((np.ones(200), (i[:, 0], j[:, 0])), (6, 9)).toarray()
    expected = counts[:, :6], 2 * counts[:3].astype(int), counts[:4, :6], np.float32(counts[:, :6] / 2)
    for name, table in zip("abcdef", [*expected, np.zeros((0, 2)), np.zeros((0, 0))]):
        assert_array_equal(found[name], table, strict=True)


def test_one_hot(run):
    x = CHANCE.integers(0, 3, (40, 5)).astype(np.float32)
    x[:, 1] = x[:, 3] = CHANCE.normal(size=40)
    found = run(
        """a = oneHot(X, t([3, -1, 0, 0, 4])); b = oneHot(as.si8(X[, 0]), [3]); c = oneHot(X, fill(0, 1, 5));
        s = oneHot(["b", "x", "a", "y", "b", "y"](3, 2), t([2, -1]));""",
        X=x,
    )
    first, last = (x[:, [0]] == np.arange(3)), (x[:, [4]] == np.arange(4))
    assert_array_equal(found["a"], np.hstack([first, x[:, [1]], last]), strict=True)
    assert_array_equal(found["b"], first.astype(np.int8), strict=True)
    assert found["c"].shape == (40, 0)
    assert found["s"].tolist() == [[1, 0, 0], [0, 1, 1], [1, 0, 1]]


def test_bin_and_quantize(run):
    found = run(
        """a = bin([-inf, 10, 20, 20.5, 40, 99, nan], 3, 10, 40); b = bin([3u, 4u, 9u], 2, -1, 9);
        c = bin([4, 4], 1);
        d = bin([0, 1, 2, 3] + 2^60, 3); e = bin([1.0f, nan, 3.0f], 2); q = quantize(X, -1.0f, 3.0f);""",
        X=(x := np.linspace(-2, 4, 999, dtype=np.float32)[:, None]),
    )
    expected = [0, 0, 0, 1, 2, 2, np.nan], np.uint64([0, 0, 1]), [0, 0], [0, 0, 1, 2], [0, np.nan, 1]
    for name, bins in zip("abcde", expected):
        assert_array_equal(found[name][:, 0], bins, strict=True)
    assert_array_equal(found["q"], np.uint8(np.clip(63 + x * 64, 0, 255) + 0.5), strict=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("rand(0, 2, 0, 1, 1, 1)", "at least one row"),
        ("rand(2, 2, 2, 1, 1, 1)", "must not exceed"),
        ("rand(2, 2, 0.0, 0.0, 1, 1)", "both be zero"),
        ("rand(2, 2, 0.0, inf, 1, 1)", "finite"),
        ("rand(2, 2, 0, 1, 1.5, 1)", "between 0 and 1"),
        ("sample(3, 4, false, 1)", "4 of 3"),
        ("sample(0, 4, true, 1)", "positive"),
        ("order([1], 1, true, false)", "1x1 matrix by column 1"),
        ("order([1], 0, true)", "`order` takes"),
        ("solve(fill(1.0, 2, 2), [1, 2])", "singular"),
        ("solve([1, 2], [1, 2])", "not 2x1 and 2x1"),
        ("eigen([1, 2, 3, 4](2, 2))", "symmetric"),
        ("svd([1, nan])", "finite"),
        ("eigen([1, 2])", "square"),
        ("recode(t([1, 2]), true)", "one column"),
        ("ctable([1, -1], [1, 1])", "negative"),
        ("ctable([nan], [1], 2, 2)", "NaN"),
        ("ctable([1e300], [1])", "too large"),
        ("ctable([1], [1], 2^32, 2^32)", "too large"),
        ("ctable([1, 1], [1])", "2x1 and 1x1"),
        ("oneHot(t([0, 2]), t([2, 2]))", "column 1 holds a code"),
        ("oneHot([-1], [2])", "column 0 holds a code"),
        ("oneHot([0], [-2])", "not -2"),
        ("oneHot([0], [1, 1])", "2x1, for 1x1"),
        ("bin([1], 0, 0, 1)", "at least 1"),
        ("bin([1], 2, 3, 1)", "must not exceed"),
        ("bin([1.0, inf], 2)", "finite"),
        ("bin([1, 1], 2)", "equal"),
        ("bin([1], 2, 0)", "both"),
        ("quantize([1.0f], 0, 0)", "not empty"),
    ],
)
def test_errors(call, message):
    with pytest.raises(fusile.ScriptError, match=message):
        fusile.run(source=f"{call};")
