"""A matrix whose arrays disagree raises ValueError. SciPy would crash on these, so it is no oracle here."""

import numpy as np
import pytest
import scipy.sparse as sp
from sparse_samples import matrix, numbers

import fusile


@fusile.jit(strict=True)
def uses_everything(a, v, u):
    return a @ v, a.T @ u, a.toarray()


def changed(a, name, change):
    setattr(a, name, change(getattr(a, name).copy()))
    return a


def put(position, value):
    def change(array):
        array[position] = value
        return array

    return change


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("indices", put(5, 17)),
        ("indices", put(-1, -1)),
        ("indices", put(0, 2**31 - 1)),
        ("indices", lambda indices: indices[:-1]),
        ("indptr", put(0, 1)),
        ("indptr", put(0, -1)),
        ("indptr", put(7, 10**6)),
        ("indptr", put(7, 0)),
        ("indptr", put(-1, 10**6)),
        ("indptr", lambda offsets: offsets[:-1]),
        ("indptr", lambda offsets: offsets[:0]),
        ("indptr", lambda offsets: offsets.astype(np.int64) << 32),
        ("data", lambda data: data[:-1]),
    ],
)
def test_compressed(name, change):
    with pytest.raises(ValueError, match="sparse matrix's"):
        uses_everything(changed(matrix(), name, change), numbers(17), numbers(23))
    assert uses_everything(matrix(), numbers(17), numbers(23))[2].any()


@pytest.mark.parametrize(
    ("name", "change"), [("row", put(3, 23)), ("col", put(3, -1)), ("data", lambda data: data[1:])]
)
def test_coordinates(name, change):
    with pytest.raises(ValueError, match="`row` and `col`"):
        uses_everything(changed(matrix(sp.coo_array), name, change), numbers(17), numbers(23))


def test_inside_a_handler_scipy_is_still_not_left_to_crash():
    @fusile.jit
    def function(a, v):
        try:
            y = np.tanh(a @ v)
        except ValueError as error:
            return str(error)
        return y

    assert "must lie in range(17)" in function(changed(matrix(), "indices", put(5, 2**30)), numbers(17))


@pytest.mark.parametrize("rows", [slice(10, 20), np.arange(10, 20)])
def test_of_a_large_matrix_the_chosen_rows_are_checked(rows):
    def fresh():
        return sp.random_array((1000, 1000), density=0.1, format="csr", rng=0)

    function = fusile.jit(lambda a, v, rows: a[rows] @ v, strict=True)
    np.testing.assert_allclose(function(fresh(), np.ones(1000), rows), fresh()[rows].sum(axis=1))
    for name, change in (
        ("indices", put(fresh().indptr[15], 1000)),
        ("indptr", put(15, -5)),
        ("indptr", put(20, 10**9)),
    ):
        with pytest.raises(ValueError, match="sparse matrix's"):
            function(changed(fresh(), name, change), np.ones(1000), rows)


def test_spare_room_after_the_entries_is_allowed():
    a = matrix()
    wanted = a @ numbers(17)
    a.indices, a.data = np.append(a.indices, np.int32(0)), np.append(a.data, 9.0)
    np.testing.assert_array_equal(uses_everything(a, numbers(17), numbers(23))[0], wanted)
