"""Least squares, general eigensystems and the smaller functions of `numpy.linalg`."""

import sys

import numpy as np
import pytest
from agreement import assert_agrees, assert_raises
from numpy import linalg as la
from samples import layouts, sample

import fusile
from fusile.library import linalg_loops


@pytest.mark.parametrize(("layout", "dtype"), [("c", "f8"), ("reversed", "c8")])
def test_least_squares(layout, dtype):
    def fit(a, b):
        return la.lstsq(a, b), la.lstsq(a, b[:, 0], rcond=1e-3), la.lstsq(a.T, b[:4])

    a, b = layouts((12, 4), dtype)[layout], sample((12, 2), "f4", 1)
    fit = assert_agrees(fit, a, b)
    a[:, 1] = a[:, 0]
    assert_agrees(fit, a, b)


@pytest.mark.parametrize(("shape", "dtype"), [((9, 9), "f8"), ((2, 3, 4, 4), "f4"), ((3, 3), "c16")])
def test_the_type_of_eigenvalues_depends_on_them(shape, dtype):
    def decompose(a):
        system = la.eig(a)
        return system, la.eigvals(a), np.abs(system.eigenvalues).max(), system.eigenvectors * 2

    a = sample(shape, dtype)
    assert_agrees(assert_agrees(decompose, a), np.triu(a))


def test_conditions_and_norms():
    def measure(a):
        return (
            *(
                la.cond(a),
                la.cond(a[0], -2),
                la.cond(a, 1),
                la.cond(a[0], "fro"),
                la.matrix_rank(a, rtol=0.3),
            ),
            *(la.norm(a[0], 2), la.norm(a, "nuc", (2, 0), True), la.matrix_norm(a, ord=-2)),
            *(la.vector_norm(a), la.vector_norm(a, axis=(0, 2), ord=1, keepdims=True)),
        )

    assert_agrees(measure, sample((3, 4, 4), "f4"), summed=True)
    assert_agrees(lambda a: la.cond(a), np.zeros((3, 3)))


def test_functions_that_rearrange():
    def rearrange(a, v):
        return (
            *(la.trace(a, offset=1), la.diagonal(a), la.outer(v, v), la.cross(a, v), la.matmul(a, v)),
            *(la.tensordot(a, a), la.vecdot(a, v), la.tensorinv(a), la.tensorsolve(a, a[0, 0])),
        )

    a = sample((3, 3, 3, 3), "c16") + 9 * np.eye(9).reshape(3, 3, 3, 3)
    assert_agrees(rearrange, a, sample(3, "i4"), summed=True)


def test_polyfit():
    def fit(x, y, degree):
        return (
            np.polyfit(x, y[:, 0], degree),
            np.polyfit(x, y, 1, full=True),
            np.polyfit(x, y, 2, w=x + 2, cov=True),
        )

    x = np.linspace(-1, 1, 30)
    assert_agrees(fit, x, sample((30, 2)) + x[:, None] + 1, 3, summed=True)
    with pytest.warns(np.exceptions.RankWarning):
        fusile.jit(lambda x: np.polyfit(x, x, 2), strict=True)(np.ones(9))


def test_roots():
    roots = fusile.jit(lambda p: np.roots(p), strict=True)
    for p in [1, -6, 11, -6], [1, 0, 0, 1], [0, 2, 3, 0], [0, 0, 0, 0], [0, 5, 0, 0], [0, 0, 0, 7]:
        assert_agrees(roots, np.array(p, "f4"))
    assert_agrees(lambda c: np.roots([1, c, 2j]), 3)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: la.eig(a / 0),
        lambda a: la.eigvals(a[1:]),
        lambda a: la.lstsq(a, a[1:]),
        lambda a: la.cond(a[:0]),
    ],
)
def test_errors(function):
    assert_raises(la.LinAlgError, function, sample((4, 4)))


def everything(a):
    return la.eig(a), la.lstsq(a, a[0]), la.svd(a), la.qr(a), la.slogdet(a), la.eigh(a), la.solve(a, a)


def test_no_python_runs():
    a, calls = sample((20, 20)), []
    compiled = assert_agrees(everything, a)
    sys.setprofile(lambda frame, event, _: calls.append(frame.f_code.co_filename))
    try:
        compiled(a)
    finally:
        sys.setprofile(None)
    assert not [each for each in calls if "catalog" in each or each.endswith("linalg/_linalg.py")]


def test_without_the_loops_numpys_functions_are_called(monkeypatch):
    monkeypatch.setattr(linalg_loops, "are_callable", lambda: False)
    compiled = assert_agrees(everything, sample((9, 9), "f4"))
    assert "library call numpy.linalg.lstsq" in str(compiled.explain(sample((9, 9), "f4")))
