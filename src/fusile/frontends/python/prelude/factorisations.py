"""The factorisations of `scipy.linalg`, and what it derives from them."""

from typing import Any

import numpy as np

from fusile.frontends.python.prelude.lapack_operands import (
    STACKS,
    call_with_workspace,
    each_matrix,
    if_complex,
    insist,
    keep_operands,
    operand,
    real_type,
    square,
    working_copy,
)
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.lapack_calls import call_lapack
from fusile.frontends.python.rules.primitives import constant, leave_to_numpy
from fusile.frontends.python.rules.scipy_linalg import in_place_of_scipys

_LONGEST_FULL_SIDE = 1 << 14  # of a square factor, whose size LAPACK's integers must hold


def _eliminated(a: Any) -> Any:
    """Both triangles in one matrix, the row that each row was exchanged with, and the status."""
    (m, n), factors = a.shape, working_copy(a)
    pivots = np.empty(min(m, n), np.int32)
    status = call_lapack("getrf", m, n, factors, m, pivots)
    return factors, pivots - 1, status


@in_place_of_scipys("lu_factor")
def lu_factor(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    keep_operands(overwrite_a)
    factors, pivots, status = _eliminated(operand(a, (2,), check_finite))
    insist(status)
    return factors, pivots


@in_place_of_scipys("lu")
def lu(
    a: Any, permute_l: Any = False, overwrite_a: Any = False, check_finite: Any = True, p_indices: Any = False
) -> Any:
    keep_operands(overwrite_a)
    a = operand(a, (2,), check_finite)
    if a.size == 1:  # SciPy's types differ
        leave_to_numpy()
    factors, pivots, _ = _eliminated(a)
    rows, places = np.arange(len(a)), np.empty(len(a), np.int32)
    for row in range(len(pivots)):
        rows[row], rows[pivots[row]] = rows[pivots[row]], rows[row]
    for row in range(len(a)):
        places[rows[row]] = row
    lower, upper = np.tril(factors[:, : len(pivots)], -1), np.triu(factors[: len(pivots)])
    for row in range(len(pivots)):
        lower[row, row] = 1
    if constant(permute_l, "permute_l"):
        return lower[places], upper
    if constant(p_indices, "p_indices"):
        return places, lower, upper
    return (places[:, None] == np.arange(len(a))).astype(real_type(factors)), lower, upper


@in_place_of_scipys("det")
def det(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    keep_operands(overwrite_a)
    a = square(a, STACKS)
    result = np.empty(a.shape[:-2], np.result_type(a.dtype, np.float64))
    if a.ndim > 2 and a.shape[-1] == 1:  # SciPy gives a view
        leave_to_numpy()

    def of_one(target: Any, matrix: Any) -> None:
        factors, pivots, status = _eliminated(matrix.T)
        product = result.dtype.type(1)
        for row in range(len(pivots)):
            product *= factors[row, row] if pivots[row] == row else -factors[row, row]
        target[...] = product if status == 0 else result.dtype.type(0)

    each_matrix(of_one, result, a)
    return result[()] if a.ndim == 2 else result


def _cholesky_in_place(a: Any, lower: Any, overwrite_a: Any, check_finite: Any) -> Any:
    keep_operands(overwrite_a)
    factor = working_copy(square(a, (2,), check_finite))
    insist(call_lapack("potrf", "L" if constant(lower, "lower") else "U", len(factor), factor, len(factor)))
    return factor


@in_place_of_scipys("cholesky")
def cholesky(a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    factor = _cholesky_in_place(a, lower, overwrite_a, check_finite)
    for j in range(len(factor)):
        for i in range(j) if constant(lower, "lower") else range(j + 1, len(factor)):
            factor[i, j] = 0
    return factor


@in_place_of_scipys("cho_factor", lambda original: original(np.eye(2) + 1)[0][1, 0] == 1)
def cho_factor(a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    return _cholesky_in_place(a, lower, overwrite_a, check_finite), lower


@in_place_of_scipys("qr")
def qr(
    a: Any,
    overwrite_a: Any = False,
    *,
    mode: Any = "full",
    pivoting: Any = False,
    check_finite: Any = True,
) -> Any:
    keep_operands(overwrite_a)
    if mode not in ("full", "economic", "r"):
        unsupported('`qr` is only compiled for the modes "full", "economic" and "r"')
    factors = working_copy(operand(a, (2,), check_finite))
    (m, n), dtype = factors.shape, factors.dtype
    scales, pivoting = np.empty(min(m, n), dtype), constant(pivoting, "pivoting")
    if pivoting:
        order, reals = np.zeros(n, np.int32), if_complex(factors, np.empty(2 * n, real_type(factors)))
        insist(call_with_workspace("geqp3", dtype, (m, n, factors, m, order, scales), reals))
    else:
        insist(call_with_workspace("geqrf", dtype, (m, n, factors, m, scales)))
    inner = len(scales) if mode == "economic" else m
    rest = (np.triu(factors[:inner]), order - 1) if pivoting else (np.triu(factors[:inner]),)
    if mode == "r":
        return rest
    if mode == "full" and m > _LONGEST_FULL_SIDE:
        leave_to_numpy()
    q = np.empty((m, inner), dtype, order="F")
    q[:, : len(scales)] = factors[:, : len(scales)]
    name = "ungqr" if dtype.kind == "c" else "orgqr"
    insist(call_with_workspace(name, dtype, (m, inner, len(scales), q, m, scales)))
    return (q, *rest)


@in_place_of_scipys("svd")
def svd(
    a: Any,
    full_matrices: Any = True,
    compute_uv: Any = True,
    overwrite_a: Any = False,
    check_finite: Any = True,
) -> Any:
    keep_operands(overwrite_a)
    matrix = working_copy(operand(a, (2,)))
    (m, n), dtype, real = matrix.shape, matrix.dtype, real_type(matrix)
    least, most = min(m, n), max(m, n)
    job = (
        ("A" if constant(full_matrices, "full_matrices") else "S")
        if constant(compute_uv, "compute_uv")
        else "N"
    )
    if job == "A" and most > _LONGEST_FULL_SIDE:
        leave_to_numpy()
    values = np.empty(least, real)
    u = np.empty((1, 1) if job == "N" else (m, m if job == "A" else least), dtype, order="F")
    vh = np.empty((1, 1) if job == "N" else (n if job == "A" else least, n), dtype, order="F")
    spares: Any = (np.empty(8 * least, np.int32),)
    if dtype.kind == "c":
        spares = (np.empty(least * (7 if job == "N" else 5 * least + 2 * most + 7), real), *spares)
    problem = job, m, n, matrix, m, values, u, len(u), vh, len(vh)
    insist(call_with_workspace("gesdd", dtype, problem, spares))
    return values if job == "N" else (u, values, vh)


@in_place_of_scipys("svdvals")
def svdvals(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Any:
    return svd(a, False, False, overwrite_a)


@in_place_of_scipys("pinv")
def pinv(
    a: Any, *, atol: Any = None, rtol: Any = None, return_rank: Any = False, check_finite: Any = True
) -> Any:
    u, values, vh = svd(a, False)
    floor = 0.0 if atol is None else atol
    share = max(len(u), vh.shape[1]) * np.finfo(values.dtype).eps if rtol is None else rtol
    if floor < 0 or share < 0:
        leave_to_numpy()
    is_kept = values > floor + values[0] * share
    inverse = np.conjugate(np.where(is_kept, u / values, 0) @ vh).T
    return (inverse, is_kept.sum()) if constant(return_rank, "return_rank") else inverse
