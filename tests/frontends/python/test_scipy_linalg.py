import numpy as np
import pytest
import scipy.linalg as sl
from agreement import Native, assert_agrees, assert_raises, assert_refused
from samples import layouts, sample

import fusile
from fusile.library import lapack

SIDE = 10


def structures(dtype):
    """Well-conditioned matrices of each structure that `solve` tells apart."""
    full = sample((SIDE, SIDE), dtype) + 12 * np.eye(SIDE, dtype=dtype)
    definite = full + full.conj().T
    indefinite = definite - np.diag(np.arange(SIDE) % 2 * 48).astype(dtype)
    banded = np.triu(np.tril(full, 1), -1)
    return np.stack(
        [full, definite, indefinite, np.triu(full), np.tril(full), banded, np.diag(np.diag(full))]
    )


@pytest.mark.parametrize("dtype", ["f8", "c8"])
def test_solve_and_inv_follow_the_structure(dtype):
    stack = structures(dtype)
    compiled = assert_agrees(
        lambda a, b: (sl.solve(a, b), sl.inv(a)), stack, sample((SIDE, 2), dtype), summed=True
    )
    inverses = compiled(stack, sample((SIDE, 2), dtype))[1]
    assert np.array_equal(np.triu(inverses[1:3], 1), np.triu(inverses[1:3].conj().mT, 1))
    assert not np.tril(inverses[3], -1).any() and not np.triu(inverses[4], 1).any()


def test_an_assumed_structure_reads_one_triangle():
    def solve(a, b):
        return (
            sl.solve(a, b, assume_a="pos"),
            sl.solve(a, b, lower=True, assume_a="sym"),
            sl.solve(a, b, assume_a="lower triangular", check_finite=False),
            sl.inv(a, assume_a="her"),
        )

    assert_agrees(solve, structures("c16")[0], sample(SIDE, "i8"), summed=True)


@pytest.mark.parametrize(("layout", "dtype"), [("c", "f8"), ("fortran", "c16"), ("reversed", "f4")])
def test_solvers_that_are_given_factors(layout, dtype):
    def solve(a, b):
        definite, bands = a + 20 * np.eye(len(a), dtype=a.dtype), a[:4] + np.array([[0], [9], [0], [0]], "f4")
        return (
            sl.solve_triangular(definite, b, lower=True),
            sl.solve_triangular(a, b[:, 0], "T", unit_diagonal=True),
            sl.lu_solve(sl.lu_factor(a), b, trans=2),
            sl.cho_solve(sl.cho_factor(np.abs(definite), lower=True), b),
            sl.solve_banded((1, 1), bands[:3], b[:, 0]),
            sl.solve_banded((2, 1), bands, b),
        )

    assert_agrees(solve, layouts((SIDE, SIDE), dtype)[layout], sample((SIDE, 3), dtype), summed=True)


@pytest.mark.parametrize(("shape", "dtype"), [((12, 9), "f8"), ((9, 12), "c8")])
def test_factorisations(shape, dtype):
    def factorise(a):
        square = a[:9, :9]
        return (
            *(sl.lu(a), sl.lu(a, permute_l=True), sl.lu(a, p_indices=True), sl.lu_factor(a), sl.det(square)),
            *(sl.qr(a), sl.qr(a, mode="economic", pivoting=True), sl.qr(a, mode="r")),
            *(sl.svd(a), sl.svdvals(a), sl.pinv(a, return_rank=True), sl.lstsq(a, a[:, :2] + 1)),
            sl.cholesky(square.real**2 + 40 * np.eye(9)),
        )

    assert_agrees(factorise, sample(shape, dtype), summed=True)


def test_residues_depend_on_the_rank():
    fit, a = fusile.jit(lambda a, b: sl.lstsq(a, b, cond=1e-10), strict=True), sample((12, 3))
    for matrix in a, a[:, [0, 1, 1]].copy():
        assert_agrees(fit, matrix, sample(12, seed=1), summed=True)


@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_eigensystems(dtype):
    def decompose(a, b):
        return (
            *(sl.eigh(a), sl.eigh(a, lower=False, subset_by_index=[2, 4]), sl.eigvalsh(a), sl.eigh(a, b)),
            *(sl.eig(a, left=True), sl.eigvals(a)),
        )

    general, definite, _, triangular, *_ = structures(dtype)
    assert_agrees(assert_agrees(decompose, general, definite, summed=True), triangular, definite, summed=True)


@pytest.mark.parametrize("dtype", ["f8", "c8"])
def test_exponentials(dtype):
    stack, exponentiate = structures(dtype) / 12, fusile.jit(lambda a: sl.expm(a), strict=True)
    for scale in 0, 0.001, 0.1, 0.5:
        assert_agrees(exponentiate, stack * scale, summed=True)
    for hard in stack * 1.2, stack * -20, np.array([[[1, 1e4], [0, -1]], [[-49, 24], [-64, 31]]], dtype):
        got, want = exponentiate(hard), sl.expm(hard.astype("c16"))
        assert np.all(abs(got - want).max((1, 2)) < 3000 * np.finfo(dtype).eps * abs(want).max((1, 2)))
        assert np.array_equal(got == 0, want == 0)


def test_norms():
    def norms(a):
        return (
            sl.norm(a[0]),
            sl.norm(a),
            sl.norm(a, 1),
            sl.norm(a[::2], np.inf),
            sl.norm(a, 2),
            sl.norm(a, axis=0),
        )

    assert_agrees(norms, sample((9, 10), "f4"), summed=True)
    length = assert_agrees(lambda x: sl.norm(x), np.zeros(20))
    for scale in 1e-200, 1e200:
        assert_agrees(length, np.full(20, scale), native=Native.SOME)


@pytest.mark.parametrize(
    ("error", "function"),
    [
        (np.linalg.LinAlgError, lambda a: sl.solve(a * 0 + 1, a)),
        (np.linalg.LinAlgError, lambda a: sl.solve_triangular(a * 0, a)),
        (np.linalg.LinAlgError, lambda a: sl.cholesky(-abs(a))),
        (ValueError, lambda a: sl.solve_triangular(a, a / 0)),
        (ValueError, lambda a: sl.lu_factor(a * np.nan)),
        (ValueError, lambda a: sl.norm(a[0] / 0)),
        (ValueError, lambda a: sl.det(a[1:])),
    ],
)
def test_errors(error, function):
    assert_raises(error, function, sample((SIDE, SIDE)))


def test_warnings_are_scipys():
    with pytest.warns(sl.LinAlgWarning, match="ill-conditioned"):
        fusile.jit(lambda a: sl.solve(a, a[0], assume_a="gen"), strict=True)(sl.hilbert(14))
    with pytest.warns(sl.LinAlgWarning, match="exactly zero"):
        fusile.jit(lambda a: sl.lu_factor(a), strict=True)(np.ones((3, 3)))


def test_overwriting_is_left_to_scipy():
    a = np.asfortranarray(structures("f8")[0])
    assert_refused("overwrite", lambda a: sl.lu_factor(a, overwrite_a=True), a)


def test_a_missing_routine_is_a_callout(monkeypatch):
    def factorise(a, total):
        for step in range(200):
            pivots = sl.lu_factor(a + step)[1]
            total += np.sqrt(np.arange(1000.0) + pivots[0]).sum()

    monkeypatch.delitem(sl.cython_lapack.__pyx_capi__, "dgetrf")
    assert lapack.address_of("lapack.dgetrf") is None
    assert_refused("no `getrf`", factorise, sample((4, 4)), np.zeros(1))
