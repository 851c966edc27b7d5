"""Sparse matrices with what kernels get wrong: empty rows, stored zeros, disorder and repeats."""

import contextlib
import copy

import numpy as np
import scipy.sparse as sp
from agreement import python_runs

CLASSES = [sp.csr_array, sp.csc_array, sp.coo_array, sp.csr_matrix, sp.csc_matrix, sp.coo_matrix]


def numbers(shape, dtype=np.float64, seed=0):
    """Small whole numbers, so that sums are exact in any order."""
    rng = np.random.default_rng(seed)
    values = rng.integers(0 if np.dtype(dtype).kind in "bu" else -4, 5, shape)
    return (values + 1j * rng.integers(-3, 4, shape) if np.dtype(dtype).kind == "c" else values).astype(dtype)


def matrix(
    kind=sp.csr_array, shape=(23, 17), dtype=np.float64, *, messy=False, index=np.int32, seed=0, most=6
):
    """If `messy`, its entries are unsorted and some are repeated."""
    rng, by_columns = np.random.default_rng(seed), kind.__name__.startswith("csc")
    height, width = shape[:: -1 if by_columns else 1]
    counts = rng.integers(0, min(most, width) + 1, height)
    rows = [rng.choice(width, count, replace=messy) if count else np.zeros(0, int) for count in counts]
    columns = np.concatenate([np.zeros(0, int), *(row if messy else np.sort(row) for row in rows)]).astype(
        index
    )
    data = numbers(len(columns), dtype, seed)
    if not kind.__name__.startswith("coo"):
        return kind((data, columns, np.concatenate([[0], np.cumsum(counts)]).astype(index)), shape=shape)
    order = rng.permutation(len(data)) if messy else np.arange(len(data))
    return kind(
        (data[order], (np.repeat(np.arange(height, dtype=index), counts)[order], columns[order])), shape=shape
    )


def copied(original, place):
    """The same entries in the same order, in the arrays that `place` copies them to."""
    duplicate = copy.copy(original)
    duplicate.data = place(original.data)
    if original.format == "coo":
        duplicate.coords = tuple(map(place, original.coords))
    else:
        duplicate.indices, duplicate.indptr = place(original.indices), place(original.indptr)
    return duplicate


@contextlib.contextmanager
def runs_natively(compiled):
    """Fails if a program hands a call back to Python."""
    with python_runs(compiled.__wrapped__) as runs:
        yield compiled
    assert not runs, "Python ran the function"
