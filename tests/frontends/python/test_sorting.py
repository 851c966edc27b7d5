"""Sorting, selecting and distinct values, which are machine code with no call back into Python."""

import numpy as np
import pytest
import scipy.stats
from agreement import Native, assert_agrees, assert_raises
from samples import SPECIAL, layouts, sample

import fusile
from fusile.lowlevel.machines import host_architecture
from fusile.runtime import numpy_sorts

IS_ARM = host_architecture() == "aarch64"


def numbers(shape, dtype):
    """Arrays that take different paths: any bits, ties, order, and neighbours in the last bits."""
    dtype, rng, size = np.dtype(dtype), np.random.default_rng(0), np.prod(shape)
    if dtype.kind == "b":
        return [rng.random(shape) < 0.5]
    anything = rng.integers(0, 256, size * dtype.itemsize, "u1").view(dtype)
    close = (np.ones(size, dtype).view(f"u{dtype.itemsize}") + rng.permutation(size).astype("u1")).view(dtype)
    close[::17] = anything[::17]
    distinct = (rng.permutation(size) - 5).astype(dtype)
    found = [
        anything,
        close,
        distinct,
        np.sort(distinct)[::-1].copy(),
        rng.integers(0, 4, size).astype(dtype),
    ]
    if dtype.kind == "f":
        found += [
            rng.choice([0.0, -0.0, 1, np.inf], size).astype(dtype),
            rng.choice(SPECIAL, size).astype(dtype),
        ]
    return [each.reshape(shape) for each in found]


def default_sort(a, axis=-1):
    """On Arm, NumPy picks its pivots at random, and so the order of 0.0 and -0.0."""
    return np.sort(a, axis) + 0.0 if IS_ARM and a.dtype.kind == "f" else np.sort(a, axis)


def assert_needs_no_python(compiled, *arguments):
    assert "library call numpy" not in compiled.explain(*arguments)


@pytest.mark.parametrize("dtype", ["?", "i2", "f8"])
def test_short_and_long_lanes_along_either_axis(dtype):
    def order(a):
        return (
            *(default_sort(a), default_sort(a, 0), np.sort(a, kind="stable"), np.sort(a, 0, stable=True)),
            *(a.argsort(), a.argsort(0), a.argsort(kind="mergesort"), a.argsort(0, stable=True)),
            *(np.median(a, 1), np.median(a, 0)),
        )

    for shape in (150, 9), (3, 2), (33, 128), (70, 300):
        with np.errstate(all="ignore"):
            arrays = numbers(shape, dtype)
        for a in arrays:
            order = assert_agrees(order, a)
    assert_needs_no_python(order, a)


@pytest.mark.parametrize(("dtype", "threads"), [("f8", 3), ("u4", 8)])
def test_one_long_lane_gives_the_same_on_any_threads(dtype, threads):
    def order(a):
        return (
            default_sort(a),
            np.sort(a[::-1], stable=True),
            a.argsort(),
            a.argsort(stable=True),
            np.median(a[1:]),
        )

    for a in numbers(270_003, dtype):
        order = assert_agrees(order, a, options={"threads": threads})


def test_one_tie_among_many_numbers_is_in_numpys_order():
    compiled = fusile.jit(lambda a: a.argsort(), strict=True)
    a = np.random.default_rng(0).random(5000)
    for other in range(4000, 4100):  # some are guessed to have no ties, and some are not
        tied = a.copy()
        tied[other] = tied[3000]
        assert np.array_equal(compiled(tied), tied.argsort())


def test_halves_with_many_ties_are_in_order():
    """NumPy's default sort of them is no oracle: with AVX-512, 2.4 gets it wrong."""
    a = np.random.default_rng(0).integers(-3, 4, (20, 10_000)).astype("f2")
    a[3, 5] = np.nan
    rows, columns = fusile.jit(lambda a: (np.sort(a), np.sort(a, 0)), strict=True)(a)
    assert np.array_equal(rows, np.sort(a, stable=True), equal_nan=True)
    assert np.array_equal(columns, np.sort(a, 0, stable=True), equal_nan=True)


def test_lanes_of_many_axes():
    def order(a):
        results = np.sort(a, 1), a.argsort(0), a.argsort(None, "stable"), np.median(a, 2), np.sort(a[:0])
        a[::2].sort(2)
        return results, a[..., :0].argsort()

    assert_agrees(order, layouts((5, 7, 11, 3), "f4")["permuted"])


@pytest.mark.parametrize("dtype", ["u1", "f8"])
def test_partitions_are_arranged_as_numpys(dtype):
    def split(a, k):
        return np.partition(a, k), np.partition(a, -k, 0), np.argpartition(a, k), a.argpartition(-k, 0)

    for a in numbers((20, 700), dtype):
        split = assert_agrees(split, a, 7)
    if numpy_sorts.has(np.dtype(dtype), "partition", "argpartition"):
        assert_needs_no_python(split, a, 7)
    for k in 20, 701:
        assert_raises(ValueError, split.__wrapped__, a, k + 1)


@pytest.mark.parametrize("dtype", ["i2", "f8"])
def test_ranks_in_any_order(dtype):
    def pick(a, q):
        return np.quantile(a, q, 1, method="lower"), np.quantile(a[0], q)

    a = sample((3, 1001), dtype)
    for q in [0.9, 0.1], [0.5, 0.5, 0.501], [1.0, 0.0, 0.3], [0.2, 0.7, 0.4], np.linspace(1, 0, 9):
        pick = assert_agrees(pick, a, np.array(q))


def test_the_median_of_negative_zeros_is_positive():
    assert_agrees(lambda a: (np.median(a), np.median(a[1:]), np.nanmedian(a)), np.full(4, -0.0))


def test_a_loop_that_sorts_runs_in_parallel():
    def windows(x, out, width):
        for i in range(len(out)):
            window = x[i : i + width]
            out[i] = (
                np.median(window)
                + np.percentile(window, [10, 90])[1]
                + np.sort(window)[1]
                + window.argsort()[0]
            )

    arguments = sample(3000), np.zeros(2000), 50
    compiled = assert_agrees(windows, *arguments)
    assert "parallel native loop" in compiled.explain(*arguments)


def test_numpy_sorts_where_its_routines_cannot_be_bound(monkeypatch):
    def order(a):
        return np.sort(a), a.argsort(stable=True), np.partition(a, 2)

    monkeypatch.setattr(numpy_sorts, "has", lambda dtype, *routines: False)
    assert "library call numpy.ndarray.sort" in assert_agrees(order, sample(50)).explain(sample(50))


def test_the_reference_interpreter_agrees():
    def order(a):
        return np.sort(a, 0), a.argsort(stable=True), np.argpartition(a, 2), np.quantile(a, [0.2, 0.9], 1)

    a = sample((6, 9))
    a[2, 3] = np.nan
    assert_agrees(order, a, options={"target": "reference"})


def test_lexsort():
    def order(first, second, table):
        return (
            *(
                np.lexsort((first, second)),
                np.lexsort([second]),
                np.lexsort(table.astype("i1")[:, ::-1]),
                np.lexsort(table),
            ),
            np.lexsort((table, table[::-1] > 1), 0),
        )

    for count in 3, 500:
        ties = np.random.default_rng(0).integers(0, 4, (3, count))
        order = assert_agrees(order, np.resize(SPECIAL, count), ties[0].astype("u1"), ties)
    assert_raises(ValueError, order.__wrapped__, sample(4), sample(5), ties)


def test_distinct_values():
    def distinct(a):
        return np.unique(a, return_inverse=True), np.unique(a, equal_nan=False), np.unique_all(a)

    for a in numbers((20, 30), "f8"):
        distinct = assert_agrees(distinct, a)


def test_distinct_rows():
    def distinct(a):
        return np.unique(a, True, True, True, axis=1)

    rng = np.random.default_rng(0)
    for share in 0.5, 0.02:  # the first columns decide, or all do
        a = (rng.random((20, 7, 6)) < share)[rng.integers(0, 20, 50)].swapaxes(0, 1).astype("f8")
        distinct = assert_agrees(distinct, a)
    a[0, ::3, 0] = np.nan
    assert_agrees(distinct, a, native=Native.SOME)


@pytest.mark.parametrize("method", ["average", "min", "max", "dense", "ordinal"])
def test_rankdata(method):
    def ranks(a):
        return scipy.stats.rankdata(a, method, axis=0 if method == "average" else None)

    a = np.round(sample((200, 6)))
    ranks = assert_agrees(ranks, a)
    a[3, 3] = np.nan
    assert_agrees(ranks, a, native=Native.SOME)


def test_ranks_have_the_dtype_that_the_installed_scipy_gives():
    def ranks(a):
        return scipy.stats.rankdata(a), scipy.stats.rankdata(a > 0, "min")

    assert_agrees(ranks, sample(50, "f4"))
