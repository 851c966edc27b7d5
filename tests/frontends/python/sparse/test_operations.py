"""Every operation on sparse matrices gives SciPy's class, format, stored arrays and values."""

import numpy as np
import pytest
import scipy.sparse as sp
from agreement import Native, assert_agrees, assert_raises, assert_refused
from sparse_samples import CLASSES, matrix, numbers, runs_natively

from fusile.lowlevel.machines import host_architecture


def products(a, b, v, u, m, n, d):
    return a @ v, a.T @ u, u @ a, a @ m, n.T @ a, a @ m[:, :1], a.dot(v), a @ m.T.copy().T, a.T @ n[:, ::2]


def scaling(a, b, v, u, m, n, d):
    return (
        a * 2,
        2.5 * a,
        a / 4,
        a.multiply(d),
        a.multiply(v),
        a.multiply(u[:, None]),
        a / (d * d + 1),
        a.conj(),
    )


def with_dense(a, b, v, u, m, n, d):
    return a + d, d + a, a - d, d - a, a + 0, a.toarray(), a.T.toarray(), a.todense(), a != d


def with_sparse(a, b, v, u, m, n, d):
    return a - b, a.multiply(b.tocsc())


def comparing(a, b, v, u, m, n, d):
    return a < b, a.maximum(b), a + a


def sparse_products(a, b, v, u, m, n, d):
    return a @ b.T, a.T.dot(a)


def sums(a, b, v, u, m, n, d):
    return a.sum(0), np.sum(a, axis=-1), a.mean(), a.mean(0), np.mean(a, 1), a.multiply(d).sum(), a.diagonal()


def formats(a, b, v, u, m, n, d):
    return a.T, a.copy(), a.tocsr(), a.tocsc(), a.tocoo(), a.astype(np.complex64), sp.csc_array(a)


def of_results(a, b, v, u, m, n, d):
    masked = a.multiply(d)
    return masked @ v, masked.T @ u, masked.multiply(d), masked.tocsc(), a.multiply(d).power(2)


def questions(a, b, v, u, m, n, d):
    kinds = sp.issparse(a), sp.issparse(d), isinstance(a, sp.csr_array), a is None
    return a.nnz, a.size, a.shape, a.ndim, a.dtype, a.format, kinds, a.data, a


def not_linear(a, b, v, u, m, n, d):
    return a.sum(), abs(a), a.power(2), np.log1p(abs(a)), a.sin(), a > 1, a.maximum(0), a.count_nonzero()


def extremes(a, b, v, u, m, n, d):
    return a.max(), a.min(), a.max(0), a.min(axis=1), a.max(1).toarray(), a.max(0).todense()


def slices(a, b, v, u, m, n, d):
    return a[2:9], a[9:2], a[:], a[:, 2:9], a[1:20, 3:9], a[3, 4], a[-1, -2]


def chosen_rows(a, b, v, u, m, n, d):
    return a[::2], a[::-3], a[np.array([3, 1, 3, -1])], a[u > 0], a[2:9] @ v, a.nonzero()


def arguments(kind, dtype=np.float64, **features):
    dense = (numbers(shape, dtype, 2) for shape in (17, 23, (17, 11), (23, 11), (23, 17)))
    return matrix(kind, dtype=dtype, **features), matrix(kind, dtype=dtype, seed=1, **features), *dense


LINEAR = [
    products,
    scaling,
    with_dense,
    with_sparse,
    comparing,
    sparse_products,
    sums,
    formats,
    of_results,
    questions,
]
REFERENCE = {"target": "reference"}


@pytest.mark.parametrize("function", [*LINEAR, not_linear, extremes, slices, chosen_rows])
def test_csr_as_machine_code(function):
    with runs_natively(assert_agrees(function, *arguments(sp.csr_array), summed=True)) as compiled:
        compiled(*arguments(sp.csr_array))


@pytest.mark.parametrize("function", [products, with_sparse, sums, formats, of_results])
def test_unsorted_and_repeated_entries_as_machine_code(function):
    with runs_natively(
        assert_agrees(function, *arguments(sp.coo_array, messy=True), summed=True)
    ) as compiled:
        compiled(*arguments(sp.coo_array, messy=True))


@pytest.mark.parametrize("function", [*LINEAR, not_linear, extremes])
@pytest.mark.parametrize(
    ("kind", "dtype", "features"),
    [
        (sp.csc_array, np.float32, {"index": np.int64}),
        (sp.csr_matrix, np.int32, {"messy": True}),
        (sp.coo_matrix, np.float64, {}),
    ],
)
def test_other_classes(function, kind, dtype, features):
    sorts = features.get("messy") and function in (not_linear, extremes)  # SciPy does that, in place
    given, native = arguments(kind, dtype, **features), Native.SOME if sorts else Native.ALL
    assert_agrees(function, *given, summed=True, options=REFERENCE, native=native)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint64, np.float32, np.complex128])
def test_products_of_each_dtype(dtype):
    def function(a, b, v, u, m, n, d):
        return a @ v, u @ a, a @ m, n.T @ a, a.multiply(n @ m.T), a.sum(0), a.sum(1)

    assert_agrees(function, *arguments(sp.csr_array, dtype, index=np.int64), summed=True)


def test_a_vector_may_hold_only_one_complex_number(monkeypatch):
    monkeypatch.setenv("FUSILE_CPU", {"x86_64": "sse2", "aarch64": "neon"}[host_architecture()])
    a, _, v, _, m, *_ = arguments(sp.csr_array, np.complex128)
    assert_agrees(lambda a, v, m: (a @ v, a @ m), a, v, m, summed=True)


def test_dense_operands_of_every_width_use_one_program():
    def function(a, m, n):
        return a @ m, a.T @ n, a.multiply(n @ m.T)

    compiled, a = function, matrix()
    for width in (19, 9, 10, 16, 17, 20, 21, 40, 43, 70, 0):
        compiled = assert_agrees(compiled, a, numbers((17, width)), numbers((23, width), seed=1), summed=True)


@pytest.mark.parametrize("shape", [(0, 0), (0, 5), (5, 0), (1, 1), (1, 9)])
def test_degenerate_shapes(shape):
    def function(a, v, u, d):
        return a @ v, u @ a, a.multiply(d), a.sum(0), a.sum(), (a + a).toarray(), a @ a.T

    dense = numbers(shape[1]), numbers(shape[0]), numbers(shape)
    assert_agrees(function, matrix(shape=shape), *dense, summed=True, options=REFERENCE)


@pytest.mark.parametrize("kind", CLASSES)
def test_a_star_is_a_product_only_for_the_matrix_classes(kind):
    assert_agrees(lambda a, d: (a * d, d * a), matrix(kind, (9, 9)), numbers((9, 9)), options=REFERENCE)


def test_sums_of_a_matrix_class_are_numpy_matrices():
    def function(a):
        totals = abs(a).sum(axis=1)
        scaled = a.multiply(1 / (totals + 1))
        return (
            totals.T,
            totals.A1 * 2,
            np.asarray(np.sqrt(totals)).ravel(),
            scaled,
            totals.reshape(-1) * 2,
            a[3],
        )

    assert_agrees(function, matrix(sp.csr_matrix), summed=True)


def test_stored_zeros_meet_infinity_and_absent_ones_do_not():
    a = sp.csr_array(([0.0, 2.0, 3.0], [0, 1, 1], [0, 2, 3, 3]), shape=(3, 2))
    wild = np.array([[np.inf, 1.0], [np.nan, 1.0], [1.0, -np.inf]])
    assert_agrees(
        lambda a, d: (a @ d[0], a * d, a * np.inf, a.maximum(a * np.nan), a.nnz), a, wild, summed=True
    )


def test_scipy_sorts_an_argument_in_place_and_so_do_we():
    compiled = assert_agrees(lambda a: (abs(a), a.data), matrix(messy=True), native=Native.SOME)
    assert_agrees(compiled, matrix())


def test_a_result_that_scipy_has_sorted_in_passing():
    def function(a, d):
        masked = a * d
        return masked.sum(), masked

    assert_agrees(function, matrix(messy=True), numbers((23, 17)), summed=True)


def test_a_program_for_sorted_entries_is_not_used_for_others():
    compiled = assert_agrees(lambda a, b: a + b, matrix(), matrix(seed=1))
    shuffled = matrix(messy=True)
    shuffled.has_canonical_format = True  # stale, as after writing to `indices`
    assert_agrees(compiled, shuffled, matrix(seed=1))


def test_values_can_be_changed():
    def function(a):
        b = a.copy()
        b.data = np.exp(b.data)
        b.data *= 2
        a *= 3
        a /= 2
        a.data[::2] += 1
        return b, a.T, sp.csr_array((a.data + 1, a.indices, a.indptr), shape=a.shape)

    assert_agrees(function, matrix())


def test_a_loop_over_the_arrays():
    def function(a, v):
        doubled, result = a * 2, np.zeros(a.shape[0])
        for row in range(a.shape[0]):
            for entry in range(doubled.indptr[row], doubled.indptr[row + 1]):
                result[row] += doubled.data[entry] * v[doubled.indices[entry]]
        return result, doubled.indices, a.indptr

    assert_agrees(function, matrix(), numbers(17))


def test_matrices_pass_through_branches_and_loops():
    def function(a, b, v):
        chosen = a if v[0] > 0 else b * 2
        scaled, grown = a, a
        for step in range(3):
            scaled = scaled * 2
            grown = grown + b if v[step] > 0 else grown[:]
        return chosen @ v, scaled, grown, (grown.T * 1)

    compiled = assert_agrees(function, matrix(), matrix(seed=1), numbers(17), summed=True)
    assert_agrees(compiled, matrix(), matrix(seed=1), -numbers(17), summed=True)


def test_values_assigned_in_one_branch_are_left_to_python():
    def function(a, v):
        b = a.copy()
        if v[0] > 0:
            b.data = b.data + 1
        return b

    assert_refused("just made", function, matrix(), np.ones(3))


@pytest.mark.parametrize("copies", [False, True])
def test_writes_to_index_arrays_are_left_to_python(copies):
    def function(a, v):
        b = a * 2 if copies else a
        first = b @ v
        b.indices[:] = 0
        return first, b @ v

    assert_refused("index arrays", function, matrix(), numbers(17))


def test_other_formats_work_through_scipy():
    def function(a, v):
        return np.tanh(sp.diags_array(a @ v) @ (a @ v)) + 1

    assert_agrees(function, matrix().tolil(), numbers(17), strict=False)
    assert_agrees(function, matrix(), numbers(17), strict=False)


def test_functions_for_arrays_are_not_applied_to_a_matrix():
    assert_refused("csr_array", lambda a: np.ptp(a.data) + np.size(a), matrix())


def test_copies_of_a_column_are_stored_in_scipys_order():
    assert_agrees(lambda a, columns: a[:, columns], matrix(), numbers(200, np.int64))


def test_mismatched_shapes_raise():
    assert_raises(ValueError, lambda a, v: a @ v, matrix(), numbers(16))
    assert_raises(ValueError, lambda a, b: a + b, matrix(), matrix(shape=(23, 16)))
    assert_raises(IndexError, lambda a, rows: a[rows], matrix(), np.array([23]))


def test_scaling_by_a_diagonal_leaves_no_negative_zero():
    a = sp.csr_array(np.array([[-3, 0], [2j, -1]]))
    scaled = assert_agrees(lambda d, a: sp.diags_array(d) @ a, np.array([-4 + 0j, -1]), a)
    parts = scaled(np.array([-4 + 0j, -1]), a).data.view(float)
    assert not np.signbit(parts[parts == 0]).any()
