"""Elimination for real matrices of up to 8 by 8, inline.

Each function gives whether it has succeeded. A matrix near to singular, or to overflow, is left to the
library, so that the last bits never decide whether there is an error.
"""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.primitives import within

_LEAST_PIVOT = 1e-9  # as a share of the largest element
_LEAST_REST = 1e-6  # what Cholesky's method may leave of an element of the diagonal
# Bounds on the largest element, so that no product of pivots leaves the range of floats.
_SMALLEST, _LARGEST = 1e-30, 1e30


def _all_succeed(work: Any, *stacks: Any) -> Any:
    if stacks[-1].ndim == 2:
        return work(*stacks)
    for place in range(stacks[-1].shape[0]):
        if not _all_succeed(work, *[stack[place, ...] for stack in stacks]):
            return False
    return True


def _filled(work: Any, first: int, matrix: Any) -> Any:
    """Copy the matrix into `work`, from column `first` on. Gives its largest magnitude, or NaN."""
    largest = np.float64(0)
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            work[i, first + j] = matrix[i, j]
            largest = np.maximum(largest, np.abs(work[i, first + j]))
    return largest


def _eliminated(work: Any, a: Any) -> Any:
    """Makes the square at the left of `work` triangular, from `a`. Gives the determinant, or 0."""
    (side, width), largest, determinant = work.shape, _filled(work, 0, a), np.float64(1)
    if not _SMALLEST < largest < _LARGEST:
        return np.float64(0)
    for k in range(side):
        for i in range(k + 1, side):
            swaps = np.abs(work[i, k]) > np.abs(work[k, k])
            determinant = -determinant if swaps else determinant
            for j in range(k, width):
                upper, lower = work[k, j], work[i, j]
                work[k, j], work[i, j] = lower if swaps else upper, upper if swaps else lower
        if not np.abs(work[k, k]) > _LEAST_PIVOT * largest:
            return np.float64(0)
        determinant *= work[k, k]
        for i in range(k + 1, side):
            factor = work[i, k] / work[k, k]
            for j in range(k + 1, width):
                work[i, j] -= factor * work[k, j]
    return determinant


@written_in_numpy("tiny det")
def det(result: Any, a: Any) -> Any:
    def of_one(target: Any, matrix: Any) -> Any:
        target[...] = determinant = _eliminated(np.empty(matrix.shape), matrix)
        return np.abs(determinant) > _SMALLEST**8

    return _all_succeed(of_one, result, a)


def _solved(result: Any, b: Any, a: Any) -> Any:
    side, columns = b.shape
    work = np.empty((side, side + columns))
    _filled(work, side, b)
    if _eliminated(work, a) == 0:
        return False
    for step in range(side):
        i = within(side - 1 - step, side)
        for j in range(side, side + columns):
            for k in range(i + 1, side):
                work[i, j] -= work[i, k] * work[k, j]
            work[i, j] /= work[i, i]
            result[i, j - side] = work[i, j]
    return True


@written_in_numpy("tiny solve")
def solve(result: Any, a: Any, b: Any) -> Any:
    if b.ndim == 1:
        result, b = result[..., None], b[:, None]
    a = np.broadcast_to(a, (*result.shape[:-2], *a.shape[-2:]))
    return _all_succeed(_solved, result, np.broadcast_to(b, result.shape), a)


def _factorised(result: Any, a: Any) -> Any:
    """Cholesky's factor, from the lower triangle alone."""
    side = a.shape[0]
    factor = np.empty((side, side))
    for j in range(side):
        rest = np.float64(a[j, j])
        for k in range(j):
            rest -= factor[j, k] * factor[j, k]
        if not (_SMALLEST < rest < _LARGEST and rest > _LEAST_REST * a[j, j]):
            return False
        result[j, j] = root = np.sqrt(rest)
        for i in range(j + 1, side):
            rest = np.float64(a[i, j])
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            result[i, j] = factor[i, j] = rest / root
            result[j, i] = 0
    return True


@written_in_numpy("tiny cholesky")
def cholesky(result: Any, a: Any, upper: Any) -> Any:
    return _all_succeed(_factorised, result.mT, a.mT) if upper else _all_succeed(_factorised, result, a)


@written_in_numpy("tiny inv")
def inv(result: Any, a: Any) -> Any:
    return _all_succeed(_solved, result, np.broadcast_to(np.eye(a.shape[-1]), a.shape), a)
