"""Constructors, diagonal matrices and changes in place, which most real programs use somewhere."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from agreement import Native, assert_agrees, assert_raises, assert_refused
from sparse_samples import matrix, numbers, runs_natively

import fusile

REFERENCE = {"target": "reference"}
SQUARE = 19, 19


def assert_compiled_whole(function, *args, options=REFERENCE):
    with runs_natively(assert_agrees(function, *args, summed=True, options=options)) as compiled:
        compiled(*args)


@pytest.mark.parametrize(("kind", "messy"), [(sp.csr_array, False), (sp.csc_matrix, True)])
def test_diagonal_matrices(kind, messy):
    def function(a, v, m):
        d, eye = sp.diags(v), sp.eye_array(len(v))
        with_dense = d @ m, m.T @ d, d.dot(v), d.toarray(), sp.diags_array(v, format="csc")
        return d @ a @ d, eye + a, d - a, 2 * eye - d @ d, sp.identity(len(v), format="coo"), with_dense

    assert_compiled_whole(function, matrix(kind, SQUARE, messy=messy), numbers(19), numbers((19, 9)))


def test_a_zero_on_a_diagonal_meets_dense_infinities_but_not_sparse_ones():
    def function(a, v, u):
        return sp.diags_array(v) @ a, sp.diags_array(v) @ u

    a = sp.csr_array([[np.inf, 1.0], [2.0, 3.0]])
    assert_agrees(function, a, np.array([0.0, -1.0]), np.array([np.inf, 0.0]), options=REFERENCE)


def test_other_diagonals_are_left_to_scipy():
    assert_refused("main diagonal", lambda v: sp.diags(v, 1).tocsr(), numbers(9))


def test_constructors():
    def function(values, rows, columns, offsets, dense):
        return (
            sp.csr_matrix((values, (rows, columns)), shape=(9, 11)),
            sp.coo_array((values, (rows, columns))),
            sp.csc_array((values, rows, offsets), shape=(9, 2), dtype=np.float32),
            sp.csc_array(dense),
            sp.coo_matrix(dense, dtype=np.int8),
        )

    rows, columns = np.random.default_rng(0).integers(0, 9, (2, 40)).copy()
    args = numbers(40), rows.copy(), columns.copy(), np.array([0, 15, 40]), numbers((9, 11)) / 2
    assert_compiled_whole(function, *args)


def test_a_constructor_checks_indices_before_narrowing_them():
    def function(values, rows, columns):
        return sp.coo_matrix((values, (rows, columns)), shape=(9, 9)) @ np.ones(9)

    assert_raises(ValueError, function, np.ones(2), np.array([1, 2**32]), np.array([0, 0]))


def test_long_unsorted_rows_are_sorted():
    def function(values, rows, columns):
        return sp.csr_array((values, (rows, columns)), shape=(9, 500))

    rng = np.random.default_rng(0)
    rows = np.minimum(rng.geometric(0.6, 900), 8)
    assert_compiled_whole(function, numbers(900), rows, rng.integers(0, 500, 900), options={})


def test_a_result_is_sorted_in_place_when_scipy_would_sort_it():
    def function(a, v):
        product, scaled, logs = a @ a, a @ sp.diags(v), sp.diags(v) @ a
        total = product.sum()
        for _ in range(3):
            if (product * 2).data[0] > v[0]:
                break
        values = logs.data
        return total, product, sla.norm(scaled, axis=1), scaled, abs(logs), values

    assert_compiled_whole(function, matrix(shape=SQUARE), numbers(19))


def test_a_helper_with_two_returns_sorts_its_argument():
    def total(m, v):
        found = abs(m).sum()
        if v[0] > 0:
            return found
        return -found

    def function(a, v):
        product = a @ a
        return total(product, v), product @ v

    assert_compiled_whole(function, matrix(shape=SQUARE), numbers(19))


def test_a_matrix_that_a_branch_has_given_another_name_is_changed_by_python():
    def function(a, v):
        first = a.copy()
        second = first if v[0] > 0 else a
        first.data = first.data + 1
        return second @ v

    assert_refused("just made", function, matrix(), np.ones(17))


def test_a_selection_that_a_loop_settles_is_seen_after_it():
    def function(x):
        chosen = x[x > 0]
        for each in x:
            if each > 3:
                break
        return chosen

    assert_agrees(function, numbers(20))


@pytest.mark.parametrize("kind", [sp.csr_array, sp.coo_matrix])
def test_dropping_entries(kind):
    def function(a):
        b = a.copy()
        values = b.data
        values[values < 1] = 0
        b.eliminate_zeros()
        return b, values * 1, sp.tril(a), sp.triu(a.T, 1, format="csr")

    assert_compiled_whole(function, matrix(kind, messy=True))


@pytest.mark.parametrize("kind", [sp.csr_matrix, sp.csc_array])
def test_more_reductions(kind):
    def function(a):
        norms = sla.norm(a), sla.norm(a, 1), sla.norm(a, 1, axis=0), sla.norm(a, np.inf, 1)
        typed = a.sum(dtype=np.int8), a.sum(0, np.int32), a.mean(1, dtype=np.float32)
        return a.argmax(1), a.argmin(axis=0), a.trace(), norms, typed

    assert_compiled_whole(function, matrix(kind, (23, 4)))


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_array])
def test_lines_and_chosen_columns(kind):
    def function(a, v, u, listed):
        row, column = a[3], a[:, 2]
        lines = row @ v, u @ column, row.toarray(), column.coords[0] * 1, row.nnz, column.shape
        return a[:, v > 0], a[:, listed], a[listed], lines

    assert_compiled_whole(function, matrix(kind, messy=True), numbers(17), numbers(23), np.array([5, -1, 2]))


def test_two_index_arrays_pick_elements_and_are_left_to_scipy():
    assert_refused("this index", lambda a, i: a[i, i], matrix(), np.array([1, 2]))


def test_numpy_matrices():
    def function(a, out):
        totals = a.sum(axis=1)
        totals[totals == 0] = 1
        totals += 0.5
        out[0] = a.sum(axis=0)
        out /= a.mean(axis=0) + 10
        dense = a.todense()
        parts = dense[1], dense[:, 2], dense[1, 2], dense.sum(1), dense.argmax(0), a.getrow(-1), a.getcol(1)
        return np.where(totals > 0, totals, 0), totals.astype(np.int32), totals.flatten(), parts

    assert_compiled_whole(function, matrix(sp.csr_matrix), np.ones((2, 17)))


def residual(mask, r, u, v):
    return mask.multiply(r - u @ v.T), mask.multiply(u @ v.T + r) @ v


def test_a_sparse_term_in_a_masked_expression():
    args = matrix(messy=True), matrix(seed=1, messy=True), numbers((23, 9)), numbers((17, 9))
    assert_compiled_whole(residual, *args, options={})
    huge, ones = sp.eye_array(200_000, format="csr"), np.ones((200_000, 9))
    assert (fusile.jit(residual, strict=True)(huge, huge * 2, ones, ones)[0].data == -7).all()


def test_shapes_are_checked_before_a_mask_samples_a_product():
    def function(a, u, v, count):
        return a.multiply(u[: count[0]].copy() @ v.T).sum()

    a = sp.csr_array(([1.0], ([2_999_999], [0])), shape=(3_000_000, 9))
    assert_raises(ValueError, function, a, np.ones((9, 4000)), np.ones((9, 4000)), np.array([5]))


def test_a_variable_that_holds_matrices_of_several_kinds_or_none():
    def function(a, v):
        either, last = (a + a.sign()).T if v[0] > 0 else (a + a.sign()).tocoo(), None
        for step in range(3):
            if v[step] > 0:
                last = a[step:]
        return either, abs(either), last, a.sum(0) if v[1] > 0 else None

    a = matrix(sp.csr_matrix)
    compiled = assert_agrees(function, a, np.ones(3))
    assert_agrees(compiled, a, -np.ones(3))


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_values_that_are_under_half_of_their_array_are_copied(target):
    def function(a, given, room):
        own = np.ones(room)
        first = sp.csr_array((own[: a.nnz], a.indices, a.indptr), shape=a.shape)
        second = sp.csr_array((given, a.indices, a.indptr), shape=a.shape)
        own[:] = given[:] = 3
        return first, second, own

    a, compiled = sp.csr_array(np.eye(20)), fusile.jit(function, strict=True, target=target)
    for room in 20, 41, 42, 100, 30:
        with runs_natively(compiled):
            got = compiled(a, given := np.ones(room)[:20], room)
        assert got[0].sum() == got[1].sum() == (60 if room < 42 else 20)
        assert got[1].sum() == function(a, np.ones(room)[:20], room)[1].sum()
        assert np.shares_memory(got[0].data, got[2]) == np.shares_memory(got[1].data, given) == (room < 42)


def test_a_coo_matrix_with_no_entries_gets_narrow_indices():
    def function(a):
        return a.tocsr(), a.tocsc(), a + sp.eye_array(3, format="csr")

    full, empty = (sp.coo_array((np.ones(n), (np.arange(n), np.arange(n))), shape=(3, 3)) for n in (2, 0))
    compiled = assert_agrees(function, full, options=REFERENCE)
    assert_agrees(compiled, empty, native=Native.ANY)
    assert [compiled(each)[0].indices.dtype for each in (full, empty)] == [np.int64, np.int32]
