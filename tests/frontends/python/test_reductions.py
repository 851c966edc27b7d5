"""Reductions and running totals, along any axis and in any layout."""

import numpy as np
import pytest
from agreement import assert_agrees, assert_raises
from samples import DTYPES, LAYOUTS, SPECIAL, layouts, sample

import fusile

OVER_SEVERAL_AXES = [
    np.sum,
    np.prod,
    np.min,
    np.max,
    np.any,
    np.all,
    np.count_nonzero,
    np.mean,
    np.var,
    np.std,
]
OVER_ONE_AXIS = [np.argmin, np.argmax, np.ptp]


@pytest.mark.parametrize("reduce", OVER_SEVERAL_AXES + OVER_ONE_AXIS, ids=lambda each: each.__name__)
def test_any_axis_and_keepdims(reduce):
    def reductions(a, axes):
        return [reduce(a, axis=axis, keepdims=keep) for axis in axes for keep in (False, True)]

    axes = (None, 0, 1, -1) if reduce in OVER_ONE_AXIS else (None, 0, 1, -1, (0, 2), ())
    assert_agrees(reductions, np.round(sample((9, 3, 21)) * 2) / 2, axes, summed=True)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    def reductions(a):
        exact = a.min(0), a.max(), a.argmax(1), a.argmin(), a.any(1), a.all(), np.count_nonzero(a)
        return exact, a.sum(), a[:, :3].prod(1), a.mean(0), a.var(1), a.cumsum(1), np.linalg.norm(a, axis=1)

    assert_agrees(reductions, sample((10, 19), dtype), summed=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(layout):
    def reductions(a):
        return a.sum(1), a.max(0), a.argmin(2), a.argmax(), a.mean(1, keepdims=True), a.std(0), a.cumsum(1)

    assert_agrees(reductions, layouts((9, 10, 11))[layout], summed=True)


def test_arrays_large_enough_for_threads():
    def reductions(a):
        return a.sum(), a.sum(0), a.max(1), a.argmax(), a.argmin(0), a.var(), a.std(1)

    assert_agrees(reductions, sample((1201, 307), "f4"), summed=True)


def test_nans_and_infinities():
    def reductions(a):
        return a.max(1), a.min(0), a.argmax(1), a.argmin(1), a.sum(1), a.any(0), np.fmax.reduce(a, 1)

    assert_agrees(reductions, np.random.default_rng(0).choice(SPECIAL[2:], (30, 9)))


def test_nothing_to_reduce():
    def reductions(a):
        by_identity = a.sum(), a.prod(0), a.any(), a.all(0), a.max(0, initial=-1), a.max(1)
        return by_identity, a.mean(0), a.var(), a.cumsum(0), a.cumsum(1), np.linalg.norm(a)

    assert_agrees(reductions, np.empty((0, 12)))


def test_scalars_and_lists():
    def reductions(a, x):
        of_zero_axes = a.sum(), a.mean(), a.var(), a.max(), a.argmin(), a.cumsum(), a.std(keepdims=True)
        return of_zero_axes, np.mean(x), np.mean([1, 2, x]), np.std((x, 2.0)), np.linalg.norm(x)

    assert_agrees(reductions, np.array(2.5, np.float32), 3, summed=True)


def test_options_of_moments():
    def moments(a, ddof, out):
        some = a > -1
        given = a.var(1, mean=a.mean(1, keepdims=True)), a.std(0, ddof=ddof), a.var(ddof=1000)
        masked = a.mean(1, where=some), a.var(0, where=some, keepdims=True), a[some].mean(), a[some].std()
        return given, masked, a.mean(dtype=np.float64), a.var(1, np.float64), a.mean(0, out=out)

    assert_agrees(moments, sample((12, 17), "f4"), 1, np.zeros(17, "f4"), summed=True)


def test_mean_and_variance_share_their_sum():
    compiled = fusile.jit(lambda a: (a.mean(1), (a - a.mean(1, keepdims=True)) / a.std(1, keepdims=True)))
    assert compiled.ir(sample((20, 30)), stage="algebra").count("array.reduce") == 2


def test_variance_does_not_cancel():
    assert_agrees(lambda a: np.var(a), 1e9 + sample(1024, "i8"), summed=True)


def test_average():
    def averages(a, w):
        plain = np.average(a), np.average(a, 1, returned=True), np.average(a, weights=a * a)
        return plain, np.average(a, 1, w, True), np.average(a, (2, 1), w[None] * a[0].T ** 2, keepdims=True)

    assert_agrees(averages, sample((9, 10, 11), "f4"), 1 + sample(10, "u1"), summed=True)


def test_norms():
    def norms(v, m, order):
        of_vector = [np.linalg.norm(v, each) for each in (None, 0, 1, 2, order, -1, 0.5, np.inf, -np.inf)]
        of_matrix = [np.linalg.norm(m, each) for each in (None, "fro", 1, -1, np.inf, -np.inf)]
        return of_vector, of_matrix, np.linalg.norm(m, 1, (1, 0), True), np.linalg.norm(m, keepdims=True)

    assert_agrees(norms, sample(30, "f4"), sample((9, 12), "c16"), 3, summed=True)


def test_running_totals_keep_numpys_order():
    def totals(a):
        return a.cumsum(), a.cumsum(0), np.cumsum(a, -1), np.cumprod(a, 1), np.cumsum(a, 2, np.float64)

    a = sample((9, 10, 37), "f4")
    for ours, numpys in zip(fusile.jit(totals, strict=True)(a), totals(a)):
        np.testing.assert_array_equal(ours, numpys, strict=True)


def test_running_totals_in_place_and_of_other_ufuncs():
    assert_agrees(lambda a: (np.maximum.accumulate(a), np.cumsum(a, 1, out=a)), sample((9, 10), "i8"))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda a: a.sum(2), np.exceptions.AxisError),
        (lambda a: a.mean(-3), np.exceptions.AxisError),
        (lambda a: a.cumsum(2), np.exceptions.AxisError),
        (lambda a: a.var((0, 0)), ValueError),
        (lambda a: a[:0].max(), ValueError),
        (lambda a: a[:0].argmin(0), ValueError),
        (lambda a: np.ptp(a[:0]), ValueError),
        (lambda a: np.linalg.norm(a[0], "fro"), ValueError),
        (lambda a: np.linalg.norm(a, 3), ValueError),
        (lambda a: np.linalg.norm(a, axis=[0]), TypeError),
        (lambda a: np.average(a, weights=a[0]), TypeError),
        (lambda a: np.average(a, 0, a[0]), ValueError),
        (lambda a: np.average(a, weights=a * 0), ZeroDivisionError),
    ],
)
def test_bad_input_raises(function, error):
    assert_raises(error, function, sample((9, 10)))


def test_sums_of_an_empty_temporary_are_in_c_order():
    assert_agrees(lambda x: (x[..., 3:3] + 1).sum(axis=2), sample((9, 10, 11)).T)
