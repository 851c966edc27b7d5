"""LAPACK, FFT and sorting inside compiled code."""

import traceback

import numpy as np
import pytest
import scipy.fft
from agreement import assert_agrees, assert_raises
from samples import SPECIAL, layouts, sample

import fusile


def positive_definite(shape, dtype=np.float64):
    a = sample(shape, dtype)
    return a @ a.conj().mT + (20 * shape[-1] * np.eye(shape[-1])).astype(dtype)


@pytest.mark.parametrize("dtype", ["i4", "f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("batch", [(), (2, 3)])
def test_linear_systems(dtype, batch):
    def solve(a, b):
        la = np.linalg
        return (
            *(la.solve(a, b), la.solve(a.mT, b[:, 0]), la.inv(a), la.cholesky(a), la.cholesky(a, upper=True)),
            *(la.det(a / 100), la.slogdet(a)),
        )

    a = positive_definite((*batch, 10, 10), dtype)
    a[..., 0, 1] += 1
    assert_agrees(solve, np.asfortranarray(a), sample((10, 3), dtype), summed=True)


def test_systems_of_every_size():
    def solve(a, b):
        return np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.cholesky(a)

    for side in (9, 0, 1, 150):
        solve = assert_agrees(solve, positive_definite((side, side)), sample((2, side, side)), summed=True)


def test_rows_are_exchanged_and_nans_pass_through():
    def solve(a, b):
        return np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.det(a)

    solve = assert_agrees(solve, np.eye(3)[[1, 0, 2]] * [2, 4, -8], np.arange(3.0), summed=True)
    assert_agrees(solve, np.full((3, 3), np.nan), np.arange(3.0))
    assert_agrees(lambda a: (np.linalg.det(a), np.linalg.slogdet(a)), np.ones((3, 3)))


@pytest.mark.parametrize(("layout", "dtype"), [("c", "f8"), ("fortran", "c8")])
def test_decompositions(layout, dtype):
    def decompose(a):
        la, square = np.linalg, a[:, :9]
        values, vectors = la.eigh(square)
        return (
            *(values, vectors, la.eigh(square, "U").eigenvalues, la.eigvalsh(square[0])),
            *(la.svd(a), la.svd(a[0].T, full_matrices=False), la.svd(a, compute_uv=False)),
            *(la.qr(a), la.qr(a[0], "complete"), la.qr(a.mT, mode="r")),
        )

    assert_agrees(decompose, layouts((2, 12, 9), dtype)[layout])


def test_the_reference_interpreter_makes_the_same_calls():
    def call(a):
        return (
            np.linalg.solve(a, a[0]),
            np.linalg.cholesky(a),
            np.linalg.eigh(a),
            np.fft.rfft(a, 7),
            np.sort(a),
        )

    assert_agrees(call, positive_definite((9, 9)), summed=True, options={"target": "reference"})


def test_solving_in_a_loop():
    def iterate(a, x, history):
        for step in range(len(history)):
            x = np.linalg.solve(a + step * np.eye(3), x) * 50
            history[step] = np.linalg.cholesky(a) @ np.linalg.inv(a) @ x

    assert_agrees(iterate, positive_definite((3, 3)), sample(3), np.zeros((10, 3)), summed=True)


@pytest.mark.parametrize(
    ("error", "function"),
    [
        (np.linalg.LinAlgError, lambda a: np.linalg.solve(a * 0, a)),
        (np.linalg.LinAlgError, lambda a: np.linalg.inv(a[1:])),
        (np.linalg.LinAlgError, lambda a: np.linalg.inv(a[0])),
        (np.linalg.LinAlgError, lambda a: np.linalg.cholesky(-a)),
        (np.linalg.LinAlgError, lambda a: np.linalg.svd(a * np.nan)),
        (ValueError, lambda a: np.linalg.solve(a, a[1:])),
        (TypeError, lambda a: np.linalg.det(a.astype(np.float16))),
        (ValueError, lambda a: np.partition(a, 10)),
        (ValueError, lambda a: np.sort(a, kind="bubble")),
        (ValueError, lambda a: np.diagonal(a).sort()),
        (ValueError, lambda a: np.fft.fft(a, 0)),
        (ValueError, lambda a: np.fft.fft(a, norm="none")),
        (TypeError, lambda a: np.fft.rfft(a * 1j)),
    ],
)
def test_bad_input_raises(error, function):
    assert_raises(error, function, positive_definite((10, 10)))


def test_a_failure_comes_after_the_earlier_writes():
    def invert(stack):
        for matrix in stack:
            matrix[:] = np.linalg.inv(matrix)

    assert_raises(np.linalg.LinAlgError, invert, np.array([2, 4, 0, 8.0])[:, None, None] * np.eye(3))


def test_a_traceback_holds_no_array_over_freed_memory():
    with pytest.raises(np.linalg.LinAlgError) as caught:
        fusile.jit(lambda a: np.linalg.svd(a * np.nan), strict=True)(sample((9, 9)))
    for frame, _ in traceback.walk_tb(caught.tb):
        assert not any(
            isinstance(each, np.ndarray) and each.base is not None for each in frame.f_locals.values()
        )


@pytest.mark.parametrize(("layout", "dtype"), [("c", "f8"), ("fortran", "i2"), ("reversed", "c8")])
def test_sorting(layout, dtype):
    def order(a, k):
        before = a + 1
        results = (
            *(
                np.sort(a),
                np.sort(a, 0),
                np.sort(a, None),
                np.sort(a[0]),
                np.argsort(a),
                a.argsort(None, "stable"),
            ),
            *(np.partition(a, k), np.partition(a, [1, k], 0), np.argpartition(a, -k)),
        )
        a[::2].sort(0)
        a[1].sort()
        a[3].partition(k)
        return before, results, a + 1

    assert_agrees(order, layouts((9, 20), dtype)[layout], 3)


def test_short_and_long_vectors_sort_nans_last():
    def order(a):
        for length in range(0, len(a), 7):
            a[-length:] = np.sort(a[:length]) if length else a

    assert_agrees(order, np.append(SPECIAL[:0:-1], sample(70)))


@pytest.mark.parametrize("dtype", ["i4", "f8"])
def test_unique(dtype):
    def distinct(a):
        return np.unique(a), np.unique(a, True, True, True), np.unique(a[:0], return_counts=True)

    a = sample((9, 10), "i4").astype(dtype)
    if dtype == "f8":
        a[::4, 3] = np.nan
    assert_agrees(distinct, a)


@pytest.mark.parametrize("fft", [np.fft, scipy.fft], ids=["numpy", "scipy"])
@pytest.mark.parametrize(("layout", "dtype"), [("c", "f4"), ("fortran", "i4")])
def test_transforms(fft, layout, dtype):
    def transform(a, n):
        z = a * (1 + 2j)
        return (
            *(fft.fft(a), fft.ifft(z, n, 0, "ortho"), fft.rfft(a, axis=1), fft.irfft(z), fft.irfft(z, n)),
            *(fft.hfft(z), fft.ihfft(a), fft.fft2(z), fft.ifft2(z, (n, 4)), fft.rfft2(a), fft.irfft2(z)),
            *(fft.fftn(a), fft.ifftn(z, axes=(2, 0)), fft.rfftn(a, (n, -1), (0, 1)), fft.irfftn(z)),
        )

    assert_agrees(transform, layouts((3, 9, 10), dtype)[layout], 13)


def test_cosine_transforms_and_frequencies():
    def transform(a, n):
        return (
            *(
                scipy.fft.dct(a, norm="ortho"),
                scipy.fft.idst(a, 3, n, 0),
                np.fft.fftshift(a),
                np.fft.ifftshift(a, 0),
            ),
            *(np.fft.fftfreq(n, 0.1), np.fft.fftfreq(n + 1), scipy.fft.rfftfreq(n, d=3)),
        )

    assert_agrees(transform, sample((9, 10)), 13)
