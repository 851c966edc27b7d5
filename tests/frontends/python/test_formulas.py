"""Elementwise functions that are not ufuncs."""

import numpy as np
import pytest
from agreement import assert_agrees, assert_raises
from samples import LAYOUTS, SPECIAL, layouts, sample


def test_clip():
    def clips(a, small, low):
        by_limits = np.clip(a, low, 1), a.clip(max=0.5), np.clip(a, min=a[::-1]), a.clip(), np.clip(low, 0, 1)
        beyond_the_dtype = small.clip(low, 300), np.clip(small, 2, 5), small.clip(0.5, None)
        return by_limits, beyond_the_dtype, a[a > 0].clip(0, 1).sum(), np.clip(a, 2, 1, out=a)

    assert_agrees(clips, SPECIAL.astype("f4"), sample(20, "u1"), -1)


@pytest.mark.parametrize("dtype", ["i2", "f2", "f4", "f8", "c16"])
def test_round(dtype):
    def rounded(a, digits):
        return a.round(), np.round(a, digits), np.around(a, -1), np.round(a[0], 1), np.round(a, 25)

    assert_agrees(rounded, sample(30, dtype) * 13, 2)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_memory_order(layout):
    def compute(a):
        return np.tril(a), np.triu(a[0], 2), a.round(), a.round(1), np.nan_to_num(a), np.isclose(a, 0.5, 1)

    assert_agrees(compute, layouts((9, 10, 11))[layout])


def test_triangles():
    def triangles(a, k):
        return np.tril(a, k), np.triu(a, k), np.tril(a[0]), np.triu(a > 0), np.tril([[1, 2], [3, 4]])

    assert_agrees(triangles, np.resize(SPECIAL, (9, 13)), -2)


def test_angle():
    assert_agrees(
        lambda z, x: (np.angle(z), np.angle(z, True), np.angle(x), np.angle(1j)), sample(12, "c8"), SPECIAL
    )


def test_closeness():
    def compare(a, n):
        near = a * (1 + 9e-6), a * (1 + 2e-5)
        pairs = np.isclose(a[:, None], a), np.isclose(a, near[0], equal_nan=True), np.isclose(near[1], a)
        whole = (
            np.allclose(a, near[0]),
            np.allclose(a, near[0], equal_nan=True),
            np.allclose(a[:7], 0, atol=3),
        )
        return pairs, whole, np.isclose(n, n + 1, rtol=0.2), np.isclose(1.0, 1), np.isclose(a[2], [1, 2])

    assert_agrees(compare, SPECIAL, sample(12, "i1"))


def test_array_equal():
    def compare(a, n):
        shapes = np.array_equal(a[:3], a[:4]), np.array_equal(a, a[None]), np.array_equal(a[: n[0]], a[:3])
        return shapes, np.array_equal(a, a), np.array_equal(a, a + 0, True), np.array_equal(n, [3.0])

    assert_agrees(compare, SPECIAL, np.array([3]))


def test_nan_to_num():
    def clean(a, z, n):
        copies = np.nan_to_num(a), np.nan_to_num(a, nan=7, posinf=8.5), np.nan_to_num(z), np.nan_to_num(n)
        return copies, np.nan_to_num(a[9]), np.nan_to_num(np.inf), np.nan_to_num(a, copy=False, neginf=0)

    z = np.array([complex(*pair) for pair in zip(SPECIAL, SPECIAL[::-1])])
    assert_agrees(clean, SPECIAL.astype("f4"), z, sample(3, "i4"))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda a: np.clip(a, 1), TypeError),
        (lambda a: np.clip(a, 0, 1, min=0), ValueError),
        (lambda a: np.clip(a, a[:3], 1), ValueError),
        (lambda a: a.astype("u1").clip(300, 400), OverflowError),
        (lambda a: np.round(a, 1.5), TypeError),
        (lambda a: np.round(a > 0, 1), TypeError),
        (lambda a: np.tril(a[0]), TypeError),
        (lambda a: np.allclose(a, a[:3]), ValueError),
    ],
)
def test_bad_input_raises(function, error):
    assert_raises(error, function, np.arange(10.0))


def test_rounding_complex_numbers_keeps_the_memory_order():
    assert_agrees(lambda z: (np.round(z), np.round(z[:-2], 1)), sample((4, 5), np.complex64).T)
