"""The routines of `targets/cpu/sorting/` in NumPy, for host programs that Python runs.

Each works along one axis, and has arguments that are known to be valid.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def sort(target: NDArray[Any], source: NDArray[Any], *, axis: int, stable: bool) -> None:
    """In place: `source` and `target` are the same array."""
    target.sort(axis, stable=stable)


def argsort(target: NDArray[np.int64], source: NDArray[Any], *, axis: int, stable: bool) -> None:
    target[...] = source.argsort(axis, stable=stable)


def argsort_from(
    target: NDArray[np.int64], source: NDArray[Any], earlier: NDArray[np.int64], *, axis: int
) -> None:
    """The order that sorts a vector, with ties in the order that they have in `earlier`."""
    target[...] = earlier[source[earlier].argsort(stable=True)]


def partition(target: NDArray[Any], source: NDArray[Any], rank: int, *, axis: int) -> None:
    """In place: `source` and `target` are the same array."""
    target.partition(rank, axis)


def argpartition(target: NDArray[np.int64], source: NDArray[Any], rank: int, *, axis: int) -> None:
    target[...] = source.argpartition(rank, axis)


def select(
    target: NDArray[Any],
    source: NDArray[Any],
    ranks: NDArray[np.int64],
    places: NDArray[np.int64] | None = None,
    *,
    axis: int,
) -> None:
    """Each lane's elements of these ranks, or NaN if it has one. With `places`, only those there count."""
    ordered = np.sort(source if places is None else source[..., places], axis)
    greatest = ordered.take([-1], axis)
    target[...] = np.where(greatest != greatest, greatest, ordered.take(ranks, axis))
