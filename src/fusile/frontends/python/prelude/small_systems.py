"""`solve`, `inv` and `cholesky` as direct calls of LAPACK, on column-major copies in double precision."""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.decompositions import call_lapack

_UPPER, _LOWER = ord("U"), ord("L")


def _each_matrix(work: Any, *stacks: Any) -> None:
    if stacks[0].ndim == 2:
        work(*stacks)
    else:
        for place in range(stacks[0].shape[0]):
            _each_matrix(work, *[stack[place] for stack in stacks])


def _working_copy(matrix: Any, result: Any) -> Any:
    return matrix.astype(np.complex128 if result.dtype.kind == "c" else np.float64, order="F")


def _solve_one(result: Any, a: Any, b: Any) -> None:
    side, columns = b.shape
    factors, solution = _working_copy(a, result), _working_copy(b, result)
    pivots, status = np.empty(side, np.int32), np.empty(1, np.int32)
    call_lapack("gesv", side, columns, factors, side, pivots, solution, side, status)
    if status[0] > 0:
        raise np.linalg.LinAlgError("Singular matrix")
    result[...] = solution


@written_in_numpy("small solve")
def solve(result: Any, a: Any, b: Any) -> None:
    if b.ndim == 1:
        result, b = result[..., None], b[:, None]
    a = np.broadcast_to(a, (*result.shape[:-2], *a.shape[-2:]))
    _each_matrix(_solve_one, result, a, np.broadcast_to(b, result.shape))


@written_in_numpy("small inv")
def inv(result: Any, a: Any) -> None:
    _each_matrix(lambda inverse, matrix: _solve_one(inverse, matrix, np.eye(matrix.shape[0])), result, a)


@written_in_numpy("small cholesky")
def cholesky(result: Any, a: Any, upper: Any) -> None:
    def factorise(triangle: Any, matrix: Any) -> None:
        side, factor, status = matrix.shape[0], _working_copy(matrix, triangle), np.empty(1, np.int32)
        call_lapack("potrf", _UPPER if upper else _LOWER, side, factor, side, status)
        if status[0] != 0:
            raise np.linalg.LinAlgError("Matrix is not positive definite")
        triangle[...] = np.triu(factor) if upper else np.tril(factor)

    _each_matrix(factorise, result, a)
