"""`solve` and `inv` of `scipy.linalg`, which choose a method by the structure of each matrix.

A method takes a column-major copy `a` and its 1-norm. It solves for `x` in place, or inverts `a` in place if
`x` is None. It gives the reciprocal of the condition number, or 0 if the matrix is singular.
"""

from typing import Any

import numpy as np

from fusile.frontends.python.prelude.lapack_operands import (
    STACKS,
    bandwidths,
    call_with_workspace,
    each_matrix,
    keep_operands,
    operand,
    real_type,
    square,
    working_copy,
    working_type,
)
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.lapack_calls import call_lapack
from fusile.frontends.python.rules.primitives import constant, leave_to_numpy
from fusile.frontends.python.rules.scipy_linalg import in_place_of_scipys

_LONG_FORMS = ("general", "positive definite", "symmetric", "hermitian")


def _estimate(name: Any, a: Any, *arguments: Any, has_spare: Any = True) -> Any:
    """The reciprocal of the condition number, by one of LAPACK's `*con` routines."""
    reciprocal, spare = np.zeros(1, real_type(a)), np.empty(2 * len(a))  # for integers or reals
    spares = (spare,) if has_spare or a.dtype.kind == "f" else ()
    call_lapack(name, *arguments, reciprocal, np.empty(4 * len(a), a.dtype), *spares)
    return np.float64(reciprocal[0])


def _mirror(a: Any, lower: Any, conjugates: Any) -> None:
    """Copy the lower triangle over the upper one or, unless `lower`, the other way round."""
    source = a if lower else a.T
    for j in range(len(a)):
        for i in range(j + 1, len(a)):
            source[j, i] = np.conjugate(source[i, j]) if conjugates else source[i, j]


def _is_hermitian(a: Any) -> Any:
    for j in range(len(a)):
        for i in range(j, len(a)):
            if a[i, j] != np.conjugate(a[j, i]):
                return False
    return True


def _general(a: Any, norm: Any, x: Any) -> Any:
    n, pivots = len(a), np.empty(len(a), np.int32)
    if call_lapack("getrf", n, n, a, n, pivots) != 0:
        return np.float64(0)
    reciprocal = _estimate("gecon", a, "1", n, a, n, norm)
    if x is None:
        call_with_workspace("getri", a.dtype, (n, a, n, pivots))
    else:
        call_lapack("getrs", "N", n, x.shape[1], a, n, pivots, x, n)
    return reciprocal


def _definite(a: Any, norm: Any, x: Any, lower: Any) -> Any:
    n, side = len(a), "L" if lower else "U"
    if call_lapack("potrf", side, n, a, n) != 0:
        return np.float64(0)
    reciprocal = _estimate("pocon", a, side, n, a, n, norm)
    if x is None:
        call_lapack("potri", side, n, a, n)
        _mirror(a, lower, True)
    else:
        call_lapack("potrs", side, n, x.shape[1], a, n, x, n)
    return reciprocal


def _indefinite(a: Any, norm: Any, x: Any, lower: Any, conjugates: Any) -> Any:
    n, side, pivots = len(a), "L" if lower else "U", np.empty(len(a), np.int32)
    kind = "he" if conjugates and a.dtype.kind == "c" else "sy"
    if call_with_workspace(kind + "trf", a.dtype, (side, n, a, n, pivots)) != 0:
        return np.float64(0)
    reciprocal = _estimate(kind + "con", a, side, n, a, n, pivots, norm, has_spare=False)
    if x is None:
        call_lapack(kind + "tri", side, n, a, n, pivots, np.empty(2 * n, a.dtype))
        _mirror(a, lower, conjugates)
    else:
        call_lapack(kind + "trs", side, n, x.shape[1], a, n, pivots, x, n)
    return reciprocal


def _triangular(a: Any, x: Any, lower: Any) -> Any:
    n, side = len(a), ord("L") if lower else ord("U")
    reciprocal = _estimate("trcon", a, "1", side, "N", n, a, n)
    if x is None:
        status = call_lapack("trtri", side, "N", n, a, n)
    else:
        status = call_lapack("trtrs", side, "N", "N", n, x.shape[1], a, n, x, n)
    return reciprocal if status == 0 else np.float64(0)


def _diagonal(a: Any, norm: Any, x: Any) -> Any:
    least = np.float64(np.inf)
    for i in range(len(a)):
        least = min(least, np.float64(np.abs(a[i, i])))
        a[i, i] = 1 / a[i, i]
        if x is not None:
            for j in range(x.shape[1]):
                x[i, j] *= a[i, i]
    return least / norm[0]


def _tridiagonal(a: Any, norm: Any, x: Any) -> Any:
    n, pivots = len(a), np.empty(len(a), np.int32)
    factors = (*[np.diagonal(a, offset).copy() for offset in (-1, 0, 1)], np.empty(n, a.dtype), pivots)
    if call_lapack("gttrf", n, *factors) != 0:
        return np.float64(0)
    call_lapack("gttrs", "N", n, x.shape[1], *factors, x, n)
    return _estimate("gtcon", a, "1", n, *factors, norm, has_spare=False)


def _by_structure(given: Any, a: Any, norm: Any, x: Any, lower: Any) -> Any:
    below, above = bandwidths(a)
    if below == 0 and above == 0:
        return _diagonal(a, norm, x)
    if below == 0 or above == 0:
        return _triangular(a, x, above == 0)
    if x is not None and below == 1 and above == 1 and len(a) > 3:
        return _tridiagonal(a, norm, x)
    if not _is_hermitian(a):
        return _general(a, norm, x)
    reciprocal = _definite(a, norm, x, lower)
    if reciprocal != 0:
        return reciprocal
    a[...] = given
    return _indefinite(a, norm, x, lower, True)


def _solved(given: Any, x: Any, dtype: Any, assumed: Any, lower: Any) -> Any:
    """Solve for `x` in place. Gives the working copy of the matrix, which is the inverse if `x` is None."""
    assumed, lower = assumed[:3] if assumed in _LONG_FORMS else assumed, bool(constant(lower, "lower"))
    if assumed in ("upper triangular", "lower triangular"):
        given = np.triu(given) if assumed == "upper triangular" else np.tril(given)
    a = given.astype(dtype, order="F")
    if assumed in ("pos", "sym", "her"):
        _mirror(a, lower, assumed != "sym")
    norm = np.full(1, np.abs(a).sum(0).max())
    if not norm[0] < np.inf:
        leave_to_numpy()
    if assumed is None:
        reciprocal = _by_structure(given, a, norm, x, lower)
    elif assumed == "gen":
        reciprocal = _general(a, norm, x)
    elif assumed == "pos":
        reciprocal = _definite(a, norm, x, lower)
    elif assumed in ("sym", "her"):
        reciprocal = _indefinite(a, norm, x, lower, assumed == "her")
    elif assumed in ("upper triangular", "lower triangular"):
        reciprocal = _triangular(a, x, assumed == "lower triangular")
    else:
        unsupported("this `assume_a` is not compiled")
    # SciPy warns below one epsilon. The margin keeps the last bits from deciding that.
    if not reciprocal > 2 * np.finfo(dtype).eps:
        leave_to_numpy()
    return a


@in_place_of_scipys("solve")
def solve(
    a: Any,
    b: Any,
    lower: Any = False,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    assume_a: Any = None,
) -> Any:
    keep_operands(overwrite_a, overwrite_b)
    a, b = square(a, STACKS, check_finite), operand(b, (1, *STACKS), check_finite)
    dtype, sides = working_type(a, b), b[:, None] if b.ndim == 1 else b
    if sides.shape[-2] != a.shape[-1]:
        leave_to_numpy()
    batch = np.broadcast_shapes(a.shape[:-2], sides.shape[:-2])
    result = np.empty((*batch, *sides.shape[-2:]), dtype)

    def solve_one(target: Any, right: Any, matrix: Any) -> None:
        x = working_copy(right, target)
        _solved(matrix, x, dtype, assume_a, lower)
        target[...] = x

    each_matrix(
        solve_one, result, np.broadcast_to(sides, result.shape), np.broadcast_to(a, (*batch, *a.shape[-2:]))
    )
    return result[..., 0] if b.ndim == 1 else result


@in_place_of_scipys("inv")
def inv(
    a: Any, overwrite_a: Any = False, check_finite: Any = True, *, assume_a: Any = None, lower: Any = False
) -> Any:
    keep_operands(overwrite_a)
    a = square(a, STACKS, check_finite)
    result = np.empty(a.shape, working_type(a))

    def invert(target: Any, matrix: Any) -> None:
        target[...] = _solved(matrix, None, result.dtype, assume_a, lower)

    each_matrix(invert, result, a)
    return result
