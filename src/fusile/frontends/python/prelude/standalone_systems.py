"""Elimination for an exported library, which has no LAPACK. It works in double precision, as NumPy's does."""

from typing import Any

import numpy as np

from fusile.frontends.python.prelude.lapack_operands import double_type, each_matrix
from fusile.frontends.python.registry import written_in_numpy

_PANEL = 48  # columns that are eliminated before one matrix product updates the rest


def _subtract_row(work: Any, target: Any, source: Any, factor: Any, start: Any, stop: Any) -> None:
    for j in range(start, stop):
        work[target, j] -= factor * work[source, j]


def _eliminate(work: Any) -> Any:
    """Makes the square at the left upper triangular, by partial pivoting. Gives the sign of the exchanges."""
    (side, width), sign = work.shape, 1.0
    for first in range(0, side, _PANEL):
        stop = min(first + _PANEL, side)
        for k in range(first, stop):
            pivot = k
            for i in range(k + 1, side):
                if np.abs(work[i, k]) > np.abs(work[pivot, k]):
                    pivot = i
            if pivot != k:
                sign = -sign
                for j in range(first, width):
                    work[k, j], work[pivot, j] = work[pivot, j], work[k, j]
            if work[k, k] != 0:
                for i in range(k + 1, side):
                    work[i, k] /= work[k, k]
                    _subtract_row(work, i, k, work[i, k], k + 1, stop)
        for k in range(first, stop):
            for i in range(k + 1, stop):
                _subtract_row(work, i, k, work[i, k], stop, width)
        if stop < side:
            work[stop:, stop:] -= work[stop:, first:stop] @ work[first:stop, stop:]
    return sign


def _solve_one(result: Any, a: Any, b: Any) -> None:
    side, width = a.shape[0], a.shape[0] + b.shape[1]
    work = np.empty((side, width), double_type(a, b))
    work[:, :side], work[:, side:] = a, b
    _eliminate(work)
    for stop in range(side, 0, -_PANEL):
        first = max(stop - _PANEL, 0)
        for k in range(stop - 1, first - 1, -1):
            if work[k, k] == 0:
                raise np.linalg.LinAlgError("Singular matrix")
            for j in range(side, width):
                work[k, j] /= work[k, k]
            for i in range(first, k):
                _subtract_row(work, i, k, work[i, k], side, width)
        if first > 0:
            work[:first, side:] -= work[:first, first:stop] @ work[first:stop, side:]
    result[...] = work[:, side:]


@written_in_numpy("standalone solve")
def solve(result: Any, a: Any, b: Any) -> None:
    if b.ndim == 1:
        result, b = result[..., None], b[:, None]
    a = np.broadcast_to(a, (*result.shape[:-2], *a.shape[-2:]))
    each_matrix(_solve_one, result, a, np.broadcast_to(b, result.shape))


@written_in_numpy("standalone inv")
def inv(result: Any, a: Any) -> None:
    each_matrix(_solve_one, result, a, np.broadcast_to(np.eye(a.shape[-1]), a.shape))


def _sign_and_logarithm(a: Any) -> Any:
    work = np.empty(a.shape, double_type(a))
    work[...] = a
    sign, logarithm = work.dtype.type(_eliminate(work)), np.float64(0)
    for k in range(a.shape[0]):
        size = np.abs(work[k, k])
        if size == 0:
            return work.dtype.type(0), np.float64(-np.inf)
        sign *= work[k, k] / size if work.dtype.kind == "c" else -1 if work[k, k] < 0 else 1
        logarithm += np.log(size)
    return sign, logarithm


@written_in_numpy("standalone slogdet")
def slogdet(signs: Any, logarithms: Any, a: Any) -> None:
    def of_one(sign: Any, logarithm: Any, matrix: Any) -> None:
        sign[...], logarithm[...] = _sign_and_logarithm(matrix)

    each_matrix(of_one, signs, logarithms, a)


@written_in_numpy("standalone det")
def det(result: Any, a: Any) -> None:
    def of_one(target: Any, matrix: Any) -> None:
        sign, logarithm = _sign_and_logarithm(matrix)
        target[...] = sign * np.exp(logarithm)

    each_matrix(of_one, result, a)


def _factorise(result: Any, a: Any) -> None:
    """Cholesky's factor, from the lower triangle. `work` is its transpose, so updates run along rows."""
    side, work = a.shape[0], np.empty(a.shape, double_type(a))
    work[...] = np.tril(a).T
    for first in range(0, side, _PANEL):
        stop = min(first + _PANEL, side)
        for k in range(first, stop):
            if work[k, k].real <= 0:
                raise np.linalg.LinAlgError("Matrix is not positive definite")
            work[k, k] = root = np.sqrt(work[k, k].real)
            for j in range(k + 1, side):
                work[k, j] /= root
            for i in range(k + 1, stop):
                _subtract_row(work, i, k, np.conj(work[k, i]), i, side)
        if stop < side:
            work[stop:, stop:] -= np.conj(work[first:stop, stop:]).T @ work[first:stop, stop:]
    result[...] = np.triu(work).T


@written_in_numpy("standalone cholesky")
def cholesky(result: Any, a: Any, upper: Any) -> None:
    each_matrix(_factorise, *((result.mT, a.mT) if upper else (result, a)))
