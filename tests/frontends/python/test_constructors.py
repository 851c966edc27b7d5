"""New arrays, conversions and copies."""

import numpy as np
import pytest
from agreement import assert_agrees, assert_raises, assert_refused
from samples import DTYPES, LAYOUTS, layouts, sample

import fusile


def test_filled_arrays():
    def build(n, x, row):
        blank = np.empty((n, 2), np.int8), np.ndarray((2, n), dtype=bool, order="F")
        blank[0].fill(x)
        blank[1][...] = True
        plain = np.zeros(n), np.ones((n, 3), int, "F"), np.zeros(()), np.ones([0, n], "c8")
        full = np.full(n, x), np.full(3, n), np.full(2, x, "i4"), np.full((n, 9), row), np.full(2, True)
        return blank, plain, full

    assert_agrees(build, 11, 2.5, sample(9, "f4"))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_memory_order_of_copies(layout):
    def copies(a):
        like = np.zeros_like(a), np.ones_like(a, "f4", "A"), np.full_like(a, 3, shape=(2, 3, 4))
        kept = np.asarray(a), np.ascontiguousarray(a), np.asfortranarray(a), a.astype(float, copy=False)
        return like, kept, a.copy(), np.copy(a), np.array(a, order="F"), a.astype("f4"), a.copy("A"), a.imag

    assert_agrees(copies, layouts((9, 10, 11))[layout])


def test_contiguity_that_depends_on_the_data():
    def first_columns(a, counts):
        for count in counts:
            np.ascontiguousarray(a[:, :count])[0, 0] += 1
            a[:, :count].ravel()[1] += 1

    assert_agrees(first_columns, sample((9, 10)), np.array([3, 10, 9, 10]))


def test_astype_between_all_kinds():
    arrays = [abs(sample(19, code) * 9) for code in ("?", "i2", "u8", "f4")]
    assert_agrees(lambda arrays, dtypes: [a.astype(d) for a in arrays for d in dtypes], arrays, DTYPES)


def test_from_numbers_and_nested_lists():
    def build(n, x, a):
        scalars = (
            np.array(n),
            np.asarray(x, "f4"),
            np.array(a[0], int),
            np.array(x, ndmin=2),
            a[0].astype("i1"),
        )
        lists = np.array([[1, n], [x, 4]]), np.array([True, n]), np.array([]), np.array([[], []], int)
        rows = np.array([a, a * 2], order="F"), np.array((a[0], a[1])), np.array([a[:2], [1, 2]])
        return scalars, lists, rows, np.array(range(n)), np.ascontiguousarray(x), np.array([x, 1], np.uint8)

    assert_agrees(build, 5, 2.5, sample(10, "f4"))


def assert_same_bits(function, cases):
    compiled = fusile.jit(function, strict=True)
    for case in cases:
        ours, numpys = compiled(*case), function(*case)
        assert (ours.dtype, ours.shape, ours.tobytes()) == (numpys.dtype, numpys.shape, numpys.tobytes()), (
            case
        )


@pytest.mark.parametrize("dtype", [None, np.float32, np.float16, np.int16, np.complex128])
def test_arange(dtype):
    cases = [(0, 50, 1), (7, -20, -3), (5, 2, 1), (0.1, 7.3, 0.3), (-0.0, -9, -1.7), (1e-9, 90, 1.1)]
    assert_same_bits(lambda *limits: np.arange(*limits, dtype=dtype), cases)


def test_arange_of_other_arguments():
    def build(n, a, x):
        by_name = np.arange(stop=n), np.arange(n, step=2), np.arange(n, dtype=float), np.arange(0, 1, 0.1)
        return by_name, np.arange(a[0]), np.arange(a[0], a[1]), np.arange(x, 3, x), np.arange(np.uint64(3))

    assert_agrees(build, 12, np.array([3, 9], np.int32), np.float32(0.3))


@pytest.mark.parametrize("endpoint", [True, False])
def test_linspace(endpoint):
    cases = [(0, 1, 50), (-0.3, 7.1, 23), (1.0, 1.0, 9), (2.0, 3.0, 1), (2.0, 3.0, 0), (0.0, 1e-323, 30)]
    cases += [(np.float32(0.1), 5, 17), (np.array([0.1, 2]), np.array([[3], [4]]), 11)]
    assert_same_bits(lambda *arguments: np.linspace(*arguments, endpoint), cases)


def test_options_of_linspace():
    def build(n):
        stepped = np.linspace(0, 1, n, retstep=True), np.linspace(0, 1, 1, retstep=True)
        stepped += (np.linspace(1j, 2.5, n),)
        return stepped, np.linspace(-5, 5, n, dtype=int), np.linspace([0, 1], 3, n, axis=1), np.linspace(0, 2)

    assert_agrees(build, 14)


def test_diagonal_patterns():
    def build(n, k):
        return np.eye(n), np.eye(n, 3, k, int, "F"), np.eye(2, n, -k), np.identity(n, "f4"), np.tri(n, 4, -k)

    assert_agrees(build, 10, 1)


def test_copyto():
    def copy(a, b, n):
        np.copyto(a[0], n)
        np.copyto(a[1], b, where=b > 0)
        np.copyto(a[2:], a[:-2])
        np.copyto(b, a[5] * 3, casting="unsafe")

    assert_agrees(copy, sample((9, 10), "f4"), sample(10, "i2"), 3)


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda a: np.zeros(a[0]), ValueError),
        (lambda a: np.zeros(2.5), TypeError),
        (lambda a: np.zeros((2, True)), TypeError),
        (lambda a: np.arange(start=3), TypeError),
        (lambda a: np.zeros((a[2], a[2], 4)), ValueError),
        (lambda a: np.empty(a[2] * 2**20), MemoryError),
        (lambda a: np.full(3, int(a[2]), np.int8), OverflowError),
        (lambda a: np.full(2, a), ValueError),
        (lambda a: np.array([a, a[1:]]), ValueError),
        (lambda a: np.array([1, [2]]), ValueError),
        (lambda a: np.array([300], np.uint8), OverflowError),
        (lambda a: np.asarray(a, float, copy=False), ValueError),
        (lambda a: a.astype(np.int8, casting="safe"), TypeError),
        (lambda a: np.arange(0, 5, int(a[1])), ZeroDivisionError),
        (lambda a: np.arange(a[1] * np.nan), ValueError),
        (lambda a: np.arange(a[0], 3, dtype=np.uint8), OverflowError),
        (lambda a: np.linspace(0, 1, a[0]), ValueError),
        (lambda a: np.copyto(a, 0.5), TypeError),
    ],
)
def test_bad_input_raises(function, error):
    assert_raises(error, function, np.array([-1, 0, 2**32]))


def test_other_dtypes_are_left_to_numpy():
    assert_refused("dtype", lambda n: np.zeros(n, "U3"), 2)
