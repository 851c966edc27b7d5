"""The solvers of `scipy.linalg` that are told the structure or given factors, and its least squares."""

from typing import Any

import numpy as np

from fusile.frontends.python.prelude.lapack_operands import (
    asked_size,
    if_complex,
    insist,
    keep_operands,
    operand,
    real_type,
    square,
    width,
    working_copy,
)
from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.lapack_calls import call_lapack
from fusile.frontends.python.rules.primitives import constant, is_c_contiguous, leave_to_numpy
from fusile.frontends.python.rules.scipy_linalg import in_place_of_scipys


def _right_sides(b: Any, a: Any, check_finite: Any, rows: Any) -> Any:
    sides = operand(b, (1, 2), check_finite)
    if len(sides) != rows:
        leave_to_numpy()
    return working_copy(sides, a)


def _transposition(trans: Any) -> Any:
    if constant(trans, "trans") not in (0, 1, 2):
        leave_to_numpy()
    return "NTC"[constant(trans, "trans")]


@in_place_of_scipys("solve_triangular")
def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: Any = False,
    unit_diagonal: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
) -> Any:
    keep_operands(overwrite_b)
    a, is_lower = square(a, (2,), check_finite), bool(constant(lower, "lower"))
    x, n = _right_sides(b, a, check_finite, len(a)), len(a)
    how = trans if isinstance(trans, str) and trans in ("N", "T", "C") else _transposition(trans)
    if is_c_contiguous(a) and how != "C":  # which saves a copy
        a, is_lower, how = a.T, not is_lower, "T" if how == "N" else "N"
    matrix, diagonal = np.asfortranarray(a, x.dtype), "U" if constant(unit_diagonal, "unit_diagonal") else "N"
    side = "L" if is_lower else "U"
    insist(call_lapack("trtrs", side, how, diagonal, n, width(x), matrix, n, x, n, keeps=(matrix,)))
    return x


@in_place_of_scipys("lu_solve")
def lu_solve(
    lu_and_piv: Any, b: Any, trans: Any = 0, overwrite_b: Any = False, check_finite: Any = True
) -> Any:
    keep_operands(overwrite_b)
    lu, piv = lu_and_piv
    if not isinstance(lu, np.ndarray) or np.asarray(piv).dtype.kind != "i":
        unsupported("`lu_solve` is only compiled for what `lu_factor` gives")
    a, rows = square(lu, (2,), False), operand(piv, (1,), False)
    x, n = _right_sides(b, a, check_finite, len(a)), len(a)
    if len(rows) != n or np.any((rows < 0) | (rows >= n)):
        leave_to_numpy()
    matrix, pivots = np.asfortranarray(a, x.dtype), (rows + 1).astype(np.int32)
    insist(call_lapack("getrs", _transposition(trans), n, width(x), matrix, n, pivots, x, n, keeps=(matrix,)))
    return x


@in_place_of_scipys("cho_solve")
def cho_solve(c_and_lower: Any, b: Any, overwrite_b: Any = False, check_finite: Any = True) -> Any:
    keep_operands(overwrite_b)
    c, lower = c_and_lower
    a = square(c, (2,), check_finite)
    x, n = _right_sides(b, a, check_finite, len(a)), len(a)
    matrix, side = np.asfortranarray(a, x.dtype), ord("L") if lower else ord("U")
    insist(call_lapack("potrs", side, n, width(x), matrix, n, x, n, keeps=(matrix,)))
    return x


@written_in_numpy("scipy.linalg.solve_banded")
def solve_banded(
    l_and_u: Any,
    ab: Any,
    b: Any,
    overwrite_ab: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
) -> Any:
    keep_operands(overwrite_ab, overwrite_b)
    (below, above), bands = l_and_u, operand(ab, (2,), check_finite)
    n = bands.shape[1]
    x = _right_sides(b, bands, check_finite, n)
    if below < 0 or above < 0 or below + above + 1 != len(bands) or n == 1:
        leave_to_numpy()
    if below == 1 and above == 1:
        diagonals = [each.astype(x.dtype) for each in (bands[-1, :-1], bands[below], bands[0, 1:])]
        insist(call_lapack("gtsv", n, width(x), *diagonals, x, n))
    else:
        factors, pivots = np.zeros((below + len(bands), n), x.dtype, order="F"), np.empty(n, np.int32)
        factors[below:] = bands
        insist(call_lapack("gbsv", n, below, above, width(x), factors, len(factors), pivots, x, n))
    return x


def _has_optional_residues(original: Any) -> bool:
    results = [original(np.full((2, 1), each), np.ones(2)) for each in (0.0, 1.0)]
    square_residues = original(np.eye(2), np.ones(2))[1]
    shapes = [np.shape(each) for each in (results[0][1], results[1][1], square_residues)]
    return shapes == [(0,), (), (0,)] and type(results[1][2]) is int


@in_place_of_scipys("lstsq", _has_optional_residues)
def lstsq(
    a: Any,
    b: Any,
    cond: Any = None,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
) -> Any:
    keep_operands(overwrite_a, overwrite_b)
    a, b = operand(a, (2,)), operand(b, (1, 2))
    (m, n), matrix = a.shape, working_copy(a, b)
    if len(b) != m:
        leave_to_numpy()
    real = real_type(matrix)
    x = np.zeros((max(m, n), *b.shape[1:]), matrix.dtype, order="F")
    x[:m] = b
    values, rank = np.empty(min(m, n), real), np.zeros(1, np.int32)
    cut = np.full(1, np.finfo(real).eps if cond is None else cond, real)
    problem = m, n, width(x), matrix, m, x, len(x), values, cut, rank
    sizes = np.zeros(1, matrix.dtype), np.zeros(1, real), np.zeros(1, np.int32)
    call_lapack("gelsd", *problem, sizes[0], -1, *if_complex(matrix, sizes[1]), sizes[2])
    work, reals, integers = [np.empty(asked_size(each), each.dtype) for each in sizes]
    insist(call_lapack("gelsd", *problem, work, len(work), *if_complex(matrix, reals), integers))
    residues = np.sum(np.abs(x[n:]) ** 2, axis=0) if m > n and rank[0] == n else np.empty(0, x.dtype)
    return x[:n], residues, int(rank[0]), values
