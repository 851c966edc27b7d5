import numpy as np
import pytest
from agreement import assert_agrees, assert_raises

RNG = np.random.default_rng(0)


def everything(a, b):
    return np.linalg.det(a), np.linalg.inv(a), np.linalg.solve(a, b), np.linalg.solve(a, b[:, None] * b[:2])


@pytest.mark.parametrize(
    ("shape", "dtype"), [((1, 1), "f8"), ((3, 3), "f4"), ((4, 4), "i8"), ((20, 2, 8, 8), "f8")]
)
def test_elimination_pivots(shape, dtype):
    a = (RNG.standard_normal(shape) * 3 + 20 * np.eye(shape[-1])[::-1]).astype(dtype)
    assert_agrees(everything, a, RNG.standard_normal(shape[-1]), summed=True)


def test_it_needs_no_library():
    compiled = assert_agrees(lambda a: np.linalg.det(a), np.eye(3) * 2, summed=True)
    assert compiled(np.diag([3.0, 7.0, 11.0])) == 231  # by way of logarithms it is not exact


@pytest.mark.parametrize("scale", [0, 1, 1e200, 1e-200, np.nan])
def test_hard_matrices_get_the_librarys_answer(scale):
    assert_agrees(lambda a: np.linalg.det(a), np.arange(1.0, 10).reshape(3, 3) * scale)


def test_a_singular_matrix_raises():
    assert_raises(np.linalg.LinAlgError, everything, np.ones((3, 3)), np.ones(3))


@pytest.mark.parametrize(("shape", "dtype"), [((3, 3), "f4"), ((20, 2, 8, 8), "f8")])
def test_cholesky_reads_one_triangle(shape, dtype):
    def factorise(a):
        return np.linalg.cholesky(a), np.linalg.cholesky(a, upper=True)

    a = (RNG.standard_normal(shape) + 20 * np.eye(shape[-1])).astype(dtype)
    assert_raises(np.linalg.LinAlgError, assert_agrees(factorise, a, summed=True), np.ones_like(a))
