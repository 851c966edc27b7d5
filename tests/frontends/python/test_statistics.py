"""Counts, searches, order statistics, the `nan*` reductions and SciPy's log-domain sums."""

import numpy as np
import pytest
import scipy.special
from agreement import assert_agrees, assert_raises, assert_refused
from samples import SPECIAL, layouts, sample


def with_gaps(a):
    """Scattered NaNs, and a row of nothing else."""
    a = a.copy("K")
    a[sample(a.shape, seed=9) > 0.8] = a[2] = np.nan
    return a


def test_bincount():
    def count(x, weights):
        return (
            np.bincount(x),
            np.bincount(x, weights, 20),
            np.bincount(x > 3),
            np.bincount(x[:0], minlength=2),
        )

    assert_agrees(count, sample(200, "u1"), sample(200, "f4"))


@pytest.mark.parametrize("dtype", ["i2", "f4", "f8"])
def test_histogram_decides_as_numpy_does_at_the_edges(dtype):
    def count(a, bins):
        return np.histogram(a, bins), np.histogram(a, bins, (-0.7, 2.1))

    edges = np.concatenate([np.linspace(-3, 4, 71), np.linspace(-0.7, 2.1, 71)]).astype(dtype)
    if edges.dtype.kind == "f":
        edges = np.clip([np.nextafter(edges, -9), edges, np.nextafter(edges, 9)], -3, 4).ravel()
    compiled = assert_agrees(count, edges, 70)
    assert_agrees(compiled, np.full(20, 2, dtype), 70)
    assert_agrees(compiled, np.zeros(0, dtype), 70)
    assert_agrees(compiled, sample(140_000, dtype), 70)


def test_histogram_with_weights_and_density():
    def count(a, weights, edges):
        return (
            np.histogram(a, 5, (-1, 1), weights=weights),
            np.histogram(a, edges, density=True),
            np.histogram(a, [-1, 0, 0, 2], weights=weights.astype(np.int32)),
        )

    a = sample((30, 40))
    a[0, :10] = SPECIAL
    assert_agrees(count, a, 3 * sample((30, 40), "f4", 1), np.array([-2.5, -1, 0.5, 1.5]), summed=True)


@pytest.mark.parametrize("dtype", ["i4", "f8"])
def test_searches(dtype):
    def search(table, keys):
        return (
            *(np.searchsorted(table, keys), table.searchsorted(keys.T, "right"), np.searchsorted(table, 0.5)),
            *(
                np.searchsorted(table[:0], keys),
                np.digitize(keys, table[:9]),
                np.digitize(keys, table[8::-1], True),
            ),
            np.digitize(1, [0, 1, 2]),
        )

    values = np.append(sample(27, "i4"), SPECIAL if dtype == "f8" else []).astype(dtype)
    assert_agrees(search, np.sort(values), np.append(SPECIAL, np.arange(-10, 10)).reshape(3, 10))


def test_searching_for_many_keys():
    table, keys = np.sort(sample(3000)), sample(40_000, seed=1)
    keys[::7001] = np.nan
    search = assert_agrees(lambda table, keys: np.searchsorted(table, keys), table, keys)
    assert_agrees(search, table, np.sort(keys))


def test_interp():
    def interpolate(x, xp, fp):
        return np.interp(x, xp, fp), np.interp(x[:, None], xp[:1], fp[:1], -1, 7.5), np.interp(0.25, xp, fp)

    xp = np.sort(np.append(sample(20), [0, 0, 1]))
    fp = np.append(sample(18, seed=1), [np.inf, np.inf, 1, np.nan, 2])
    assert_agrees(
        interpolate, np.concatenate([SPECIAL, xp, sample(50, seed=2), np.linspace(-3, 3, 99)]), xp, fp
    )


@pytest.mark.parametrize(("layout", "dtype"), [("c", "f8"), ("fortran", "f4"), ("permuted", "i1")])
def test_medians(layout, dtype):
    def medians(a):
        return (
            *(np.median(a[3:]), np.median(a, 0), np.median(a, -1, keepdims=True), np.median(a, (0, 2))),
            *(np.median(a[0, 0]), np.median(a[:, 0, 0]), np.nanmedian(a), np.nanmedian(a, 1)),
        )

    a = layouts((9, 10, 12), dtype)[layout]
    if a.dtype.kind == "f":
        a[1, :4, 3] = a[2, :, 5] = np.nan
    assert_agrees(medians, a)


@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_quantiles(dtype):
    def quantiles(a, q):
        return (
            *(
                np.percentile(a[3:], 30),
                np.percentile(a, [0, 12.5, 100], 1),
                np.quantile(a, q[0], 0, keepdims=True),
            ),
            *(np.quantile(a, 1, 1), np.quantile(a[0], q), np.nanpercentile(a, 75), np.nanquantile(a, q, 1)),
        )

    a = sample((9, 50), dtype)
    if a.dtype.kind == "f":
        a[1, 3] = a[2] = np.nan
    assert_agrees(quantiles, a, np.array([0.3, 0.5, 0.99]))


@pytest.mark.parametrize("method", ["lower", "higher", "nearest", "midpoint"])
def test_quantile_methods(method):
    def quantiles(a, method):
        return np.quantile(a, np.linspace(0, 1, 21), method=method), np.percentile(a, 33, method=method)

    assert_agrees(quantiles, np.arange(51)[::-1] ** 2, method)


@pytest.mark.parametrize("dtype", ["f4", "c16", "i2"])
def test_reductions_that_skip_nans(dtype):
    def reduce(a):
        return (
            *(
                np.nansum(a),
                np.nansum(a, 1, keepdims=True),
                np.nanprod(a, 0),
                np.nancumsum(a, 1),
                np.nancumprod(a, 0),
            ),
            *(
                np.nanmean(a),
                np.nanmean(a, 1),
                np.nanvar(a, 1, ddof=1),
                np.nanstd(a),
                np.nanstd(a, 0, keepdims=True),
            ),
            *(np.nanmax(a.real), np.nanmin(a.real, 1), np.nanargmax(a.real), np.nanargmin(a.real, 0)),
        )

    a = sample((9, 20), dtype)
    assert_agrees(reduce, a if dtype == "i2" else with_gaps(a), summed=True)


def test_log_softmax_subtracts_in_its_operands_dtype():
    assert_raises(TypeError, lambda a: scipy.special.log_softmax(a), np.array([True, False]))
    assert_agrees(lambda a: scipy.special.log_softmax(a), np.array([1, 2, 3], "i2"), summed=True)


@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_sums_in_the_log_domain(dtype):
    def normalise(a):
        special = scipy.special
        return (
            *(special.softmax(a, 1), special.softmax(a[4:]), special.log_softmax(a, -1)),
            *(special.logsumexp(a, 1), special.logsumexp(a[4:]), special.logsumexp(a, 0, keepdims=True)),
        )

    a = sample((9, 20), dtype) * 50
    if a.dtype.kind == "f":
        a[0], a[1, 1], a[2, 2], a[3, 3] = -np.inf, np.inf, np.nan, -np.inf
    assert_agrees(normalise, a, summed=True)


def test_logsumexp_keeps_tiny_terms():
    assert_agrees(lambda a: scipy.special.logsumexp(a), np.array([0.0, -50.0]))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.bincount(a.astype(np.int64) - 5),
        lambda a: np.bincount(a > 0, a[1:]),
        lambda a: np.histogram(a, 0),
        lambda a: np.histogram(a, 3, (1, 0)),
        lambda a: np.histogram(a / 0),
        lambda a: np.histogram(a, a),
        lambda a: np.digitize(a, a),
        lambda a: np.searchsorted(a, 1, "middle"),
        lambda a: np.interp(a, a, a[1:]),
        lambda a: np.percentile(a, 101),
        lambda a: np.nanargmax(a * np.nan),
    ],
)
def test_bad_arguments_raise(function):
    assert_raises(ValueError, function, sample(20))


def test_what_is_refused():
    assert_refused("estimator", lambda a: np.histogram(a, "auto"), sample(20))
    assert_refused("method", lambda a: np.quantile(a, 0.3, method="hazen"), sample(20))


def test_nan_functions_of_a_broadcast_array_have_numpys_memory_order():
    def along_rows(x):
        return np.nansum(x, 2), np.nanmean(x, 2), np.nanvar(x, 2), np.nancumsum(x, 2)

    assert_agrees(along_rows, np.broadcast_to(sample((10, 11)), (9, 10, 11)), summed=True)
