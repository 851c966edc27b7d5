"""Inference of sparsity and symmetry, and the choice of CSR for a matrix that was written as a dense one."""

import numpy as np
import pytest
from agreement import assert_agrees
from sparse_samples import matrix, numbers

import fusile


def diagonal(d, a):
    return np.diag(d) @ a


def on_the_right(d, a):
    return a @ (2 * np.eye(len(d)))


def one_hot(d, a):
    codes = np.zeros((len(d), len(a)))
    codes[np.arange(len(d)), np.abs(d).astype(int)] = 1
    return codes @ a


def through_control_flow(d, a):
    def symmetrised(m):
        return m + m.T

    m = symmetrised(np.diag(d))
    if d[0] > 0:
        m = np.tanh(m)
    for _ in range(len(d) // 100):
        m = m * 2
    v = a[0]
    for _ in range(3):
        v = m @ v
    return v


def filling_up(d, a):
    m = np.diag(d)
    for step in range(len(d)):
        m = m + np.diag(d)[::-1] * step
    return m @ a


def half_full(d, a):
    m = np.zeros(a.shape)
    m[:100] = a[:100]
    return m @ a


@pytest.mark.parametrize(
    ("function", "note"),
    [
        (diagonal, "a matrix is estimated 0.50% non-zero: CSR"),
        (on_the_right, "estimated 0.50% non-zero: CSR"),
        (one_hot, "estimated 0.50% non-zero: CSR"),
        (through_control_flow, "a symmetric matrix is estimated 1.00% non-zero: CSR"),
        (half_full, "estimated 50.00% non-zero: dense"),
    ],
)
def test_the_choice_is_explained_and_hides_no_nan(function, note):
    d, a = numbers(200), numbers((200, 200))
    compiled = assert_agrees(function, d, a, summed=True)
    assert note in compiled.explain(d, a)
    assert ("sparse multiply" in compiled.explain(d, a)) == ("CSR" in note)
    a[3, 5], a[0, 7], d[9] = np.inf, np.nan, 0
    assert_agrees(compiled, d, a, summed=True)


def test_an_estimate_that_keeps_growing_ends_dense():
    assert "CSR" not in fusile.jit(filling_up).explain(numbers(200), numbers((200, 200)))


def test_a_part_of_a_symmetric_matrix_is_not_symmetric():
    def function(d, a):
        m = np.diag(d) + np.diag(d[1:], 1)
        m = m + m.T
        m = m[1:, :-1] if d[0] > 0 else m[:-1, 1:]
        return m.T @ a[1:]

    d, a = numbers(200), numbers((200, 200))
    assert "a symmetric matrix" not in assert_agrees(function, d, a, summed=True).explain(d, a)


def test_a_matrix_made_dense_keeps_its_estimate():
    args = matrix(shape=(300, 200), messy=True), numbers((200, 64))
    assert "CSR" in assert_agrees(lambda a, m: a.toarray() @ m, *args, summed=True).explain(*args)


def test_a_matrix_that_data_says_how_far_to_fill_stays_dense():
    def function(x, lengths, v):
        m = np.zeros(x.shape)
        for i in range(len(lengths)):
            for j in range(lengths[i]):
                m[i, j] = x[i, j]
        for _ in range(30):
            v = m @ v
        return v

    args = np.ones((2000, 2000)), np.full(2000, 2000), np.ones(2000)
    assert "sparse.compute" not in fusile.jit(function, strict=True).ir(*args, stage="represent")
