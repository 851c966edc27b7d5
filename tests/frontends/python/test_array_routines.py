"""Placing, assembling, segments, bits, series and histograms of several axes."""

import numpy as np
import pytest
from agreement import Native, assert_agrees, assert_raises, assert_refused
from numpy.lib.stride_tricks import as_strided
from numpy.polynomial import chebyshev, polynomial

X = np.random.default_rng(0).standard_normal((12, 10))
BYTES = np.random.default_rng(0).integers(0, 256, (12, 21), np.uint8)


def placed(x):
    np.put(x, [1, -2, 5, 1], [7, 8, 9])
    x.put(x.argmax(0) * 11, 3, "clip")
    np.put_along_axis(x, x.argmax(1)[:, None], 0, 1)
    np.putmask(x, x > 0, x * 2)
    np.putmask(x[0], x[1] > 0, [1, 2, 3])
    np.place(x, x < -1, [1, 2, 3])
    np.place(x, x == 2, 5)


CALLS = {
    "placed": placed,
    "choose": lambda x: (
        np.choose(x.argmax(0) % 3, [x[0], 2, x[:3]]),
        np.choose(x.argmax(1)[:, None], x, mode="clip"),
        np.choose(1, [x[0, 0], 3]),
    ),
    "compress": lambda x: (np.compress(x[0] > 0, x, 1), x[0].compress(x[1] > 0), np.compress([0, 1], x)),
    "brackets": lambda x: (np.r_[0, x[0], 1:4], np.r_[0:1:5j], np.c_[x, x[:, 0]], x[np.s_[1:, ::2]]),
    "resize": lambda x: (np.resize(x, (7, 31)), np.resize(x[0], 3), np.resize(x[:0], (2, 2))),
    "trim": lambda x: [np.trim_zeros(np.pad(x[0], 2) * k, end) for end in ("fb", "b") for k in (0, 1)],
    "pieces": lambda x: (np.unstack(x[:3]), np.dsplit(x[None], 2), np.rollaxis(x[None], 0, -1)),
    "block": lambda x: (
        np.block([[x @ x.T, x], [x.T, np.eye(10)]]),
        np.block([x[0], 1]),
        np.block([[x], [x]]),
    ),
    "running": lambda x: (
        np.ediff1d(x, x[1, :2], x[0, 0]),
        np.cumulative_sum(x, axis=1, include_initial=True),
        np.logaddexp.accumulate(x),
    ),
    "reduceat": lambda x: (
        np.add.reduceat(x.ravel(), [0, 3, 3, 50, 2, 119]),
        np.maximum.reduceat(x.reshape(-1, 2), [1, 4, 2]),
        np.subtract.reduceat(x, np.arange(0, 10, 3), 1),
    ),
    "in_order": lambda x: (
        np.logaddexp.reduce(x),
        np.subtract.reduce(x, 1, keepdims=True),
        np.hypot.reduce(x[0, :1]),
    ),
    "polynomials": lambda x: (np.polyint(x[0], 2, 3), np.polysub([1, 2], x[0]), np.polymul([0, 0, 1], x[0])),
    "series": lambda x: (
        polynomial.polyval(x, x[0, :4]),
        polynomial.polyval(x[0], x[:3]),
        polynomial.polyval2d(x[0], x[1], x[:3, :4]),
        polynomial.polyvander(x[0], 3),
        chebyshev.chebval(x, x[0, :5]),
    ),
    "vectors": lambda x: (
        np.vecdot(x, x[0] * 1j),
        np.vecdot(x, x, axis=0, keepdims=True),
    ),
    "matrices and vectors": lambda x: (np.matvec(x, x[:3]), np.vecmat(x[:, 0] * 1j, x)),
    "tests": lambda x: (
        np.fix(x),
        np.isreal(x),
        np.iscomplex(x),
        np.real_if_close(x + 0j),
        np.array_equiv(x, x[0]),
    ),
    "spacing": lambda x: (
        np.geomspace(-1, -abs(x[0, 0]) - 2, len(x)),
        np.bartlett(len(x)),
        np.kaiser(len(x), 8.6),
    ),
    "uneven": lambda x: (
        np.gradient(x, np.arange(12) ** 2, 0.5),
        np.gradient(x[0], np.arange(10.0) ** 3, edge_order=2),
    ),
    "orders": lambda x: (
        np.unravel_index(x.argmax(0), (2, 3, 2), "F"),
        np.ravel_multi_index((x.argmax(0), x.argmin(0)), (4, 5), ("clip", "wrap"), "F"),
    ),
    "delete": lambda x: (np.delete(x, [1, 3], 1), np.delete(x, slice(1, None, 2), 1), np.delete(x, [2], 0)),
    "insert": lambda x: (
        np.insert(x, 1, x[:2], 0),
        np.insert(x, [1], x[:, :2], 1),
        np.insert(x[0], [3, -1, 3], x[1, :3]),
    ),
    "tables": lambda x: (
        np.searchsorted(x[0], x, sorter=np.argsort(x[0], kind="stable")),
        np.searchsorted(x[0], x[1, 1], "right", np.argsort(x[0], kind="stable")),
        np.interp(x, np.arange(10) * 0.7 - 3, x[0], period=9),
    ),
    "weights": lambda x: (
        np.cov(x, fweights=np.arange(10), aweights=abs(x[0])),
        np.nanstd(x, 1, where=x != 1, correction=1),
    ),
    "histogram2d": lambda x: (
        np.histogram2d(x[0], x[1], (3, 4), [[-1, 1], [0, 2.5]], True, x[2] ** 2),
        np.histogram2d(x[0], x[1] > 0, np.linspace(-2, 2, 7)),
    ),
    "histogramdd": lambda x: (np.histogramdd(x[:, :3], (2, 3, 4)), np.histogram_bin_edges(x, 5)),
    "strided": lambda x: (
        as_strided(x, (len(x) - 2, 3, x.shape[1]), (x.strides[0], *x.strides)),
        as_strided(x, (100, 3), (x.itemsize,) * 2, writeable=False) * 2,
        as_strided(x[None], (1, 3, 4), x[None].strides),
        np.add(*np.broadcast_arrays(x, x[0])),
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_agrees(name):
    if name == "matrices and vectors" and not hasattr(np, "matvec"):
        pytest.skip("they came with NumPy 2.2")
    assert_agrees(CALLS[name], X, summed=True)


@pytest.mark.parametrize("name", ["placed", "brackets", "block", "reduceat", "delete", "strided"])
def test_integers_in_fortran_order(name):
    assert_agrees(CALLS[name], np.asfortranarray(X * 4, np.int32))


@pytest.mark.parametrize("order", ["big", "little"])
def test_bits(order):
    def both_ways(u):
        packed = (
            np.packbits(u & 6, bitorder=order),
            np.packbits(u > 99, 0, order),
            np.packbits(u & 1, 1, order),
        )
        return packed, np.unpackbits(u, 1, -3, order), np.unpackbits(u[:, 0], count=110, bitorder=order)

    assert_agrees(both_ways, BYTES)


def test_a_histogram_of_two_axes_is_not_contiguous():
    def write_to_a_copy(x):
        counts = np.histogram2d(x, x, 3)[0]
        counts.ravel()[0] = -1
        return counts

    assert assert_agrees(write_to_a_copy, np.arange(6.0))(np.arange(6.0))[0, 0] == 2


def test_values_on_the_edges_of_many_cells():
    x = np.arange(3001) / 10
    assert_agrees(lambda x, y: np.histogram2d(x, y, (300, 30)), x, x[::-1].astype("f4"))


@pytest.mark.parametrize(
    ("error", "function"),
    [
        (IndexError, lambda x: np.put(x, [1, x.size], 2)),
        (IndexError, lambda x: np.add.reduceat(x, [0, len(x)])),
        (TypeError, lambda x: np.putmask(x.argmax(0), x[0] > 0, x[0])),
        (ValueError, lambda x: np.place(x, x > 0, x[0, :0])),
        (ValueError, lambda x: np.choose(x.argmax(0), [x[0], x[1]])),
        (ValueError, lambda x: np.block([[x, x], [x]])),
        (ValueError, lambda x: np.vecdot(x, x[:, :1])),
        (ValueError, lambda x: np.histogram2d(x[0], x[:, 0])),
        (ValueError, lambda x: np.asarray_chkfinite(x / 0)),
    ],
)
def test_errors(error, function):
    assert_raises(error, function, X)


def test_values_that_overlap_their_target():
    assert_agrees(lambda x: np.place(x, x > 0, x[:3]), X[0], strict=False, native=Native.ANY)
    assert_agrees(lambda x: np.putmask(x, x > 0, x[::-1]), X[0])


def test_numpy_makes_a_view_that_reaches_beyond_its_array():
    def windows(x, count, step):
        return as_strided(x[20:60], (count, 3), (8 * step, 8)).sum(1)

    compiled = assert_agrees(windows, X.ravel(), 38, 1, summed=True)
    for count, step in (39, 1), (10, -1), (20, 2):
        assert_agrees(compiled, X.ravel(), count, step, summed=True, native=Native.ANY)


def test_python_writes_through_a_view_that_overlaps_itself():
    def smear(x):
        windows = as_strided(x, (len(x) - 2, 3), x.strides * 2)
        windows += 1

    assert_refused("overlapping view", smear, X.ravel())


def test_segments_of_every_length():
    starts = np.cumsum(np.arange(80))
    x = np.random.default_rng(0).integers(-99, 99, starts[-1] + 1, np.int8)
    assert_agrees(lambda x, at: (np.add.reduceat(x, at), np.minimum.reduceat(x, at)), x, starts)


def test_interpolation_of_scattered_and_of_rising_points():
    points = np.r_[np.resize(X, 600), np.nan, np.linspace(-3, 3, 1000), X[0]]
    assert_agrees(lambda x, knots: np.interp(x, knots, knots**2), points, np.sort(X[0]).repeat(2))


def test_the_first_true_and_the_first_false_of_long_rows():
    one_in_each = np.eye(203, 201, dtype=bool)
    assert_agrees(lambda a, b: (a.argmax(1), a.argmin(1), b.argmin(1)), one_in_each, ~one_in_each)


def test_long_copies_and_masked_stores():
    def move(x, y, mask):
        x[1:], y[:-3] = y[:-1], y[3:]
        x[mask] = 2
        return x.copy()

    x = np.arange(20_003.0)
    assert_agrees(move, x, -x, x % 1000 < 9)


def test_large_zeros_are_zeros_each_time():
    blank = assert_agrees(lambda n: np.zeros((n, 1024)), 9)
    for rows in 1024, 0, 1024, 9:
        blank(rows)[:] = 1
        assert_agrees(blank, rows)


@pytest.mark.parametrize(
    "use",
    [
        lambda s: s,
        lambda s: s == 80,
        lambda s: 1 if s else 2,
        lambda s: isinstance(s, int),
        lambda s: (s,) == (80,),
    ],
)
def test_numpy_gives_the_stride_of_an_axis_of_one_element(use):
    assert_agrees(lambda x: (x * 2, use(x.strides[0])), X[:1], strict=False, native=Native.ANY)


def test_floats_as_bits():
    def bits(x):
        doubled = x * 2
        doubled.view(np.uint64)[::2] ^= np.uint64(1 << 63)
        x.view(np.int64)[0] += 1
        return doubled + 1, (x + 1).view(np.int64) >> 52, x.T.view("u8"), x[0, 0].view(np.int64), x.view()

    assert_agrees(bits, X)


@pytest.mark.parametrize("x", [X[0], 0.3], ids=["vector", "number"])
def test_chebval_rounds_narrow_coefficients_as_numpy_does(x):
    c, evaluate = np.float32([0.0007, 0.03, 6.1, 83.3, 1.7]), lambda x, c: chebyshev.chebval(x, c)
    for count in 5, 4, 3, 2, 1:
        evaluate = assert_agrees(evaluate, x, c[:count])
