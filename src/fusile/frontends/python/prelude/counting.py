"""`bincount` and `histogram`."""

from typing import Any

import numpy as np

from fusile.frontends.python.prelude.searching import places_of
from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import (
    chunk_of,
    either,
    flat,
    is_python_number,
    leave_to_numpy,
    picked,
    within,
)

_BLOCK = 65536  # elements that share one row of partial counts; NumPy sums weights in the same blocks
_BINS_PER_BLOCK = 4096  # more bins than this make the blocks longer, to bound the memory
_CHUNK = 1024  # elements whose bins are found at once, in vectors


@written_in_numpy("numpy.bincount")
def bincount(x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    x = np.asarray(x)
    if x.dtype.kind not in "biu":
        unsupported("`bincount` is only compiled for an array of integers")
    if x.ndim != 1 or minlength < 0:
        leave_to_numpy()
    wide = x.astype(np.int64)
    if np.min(wide, initial=0) < 0:
        leave_to_numpy()
    length = max(int(np.max(wide, initial=-1)) + 1, minlength)
    if weights is not None:
        weights = np.asarray(weights)
        if weights.shape != x.shape or weights.dtype.kind == "c" or x.shape[0] == 0:
            leave_to_numpy()
    counts = np.zeros(length, np.int64 if weights is None else np.float64)
    for number in range(x.shape[0]):
        slot = within(np.int64(x[number]), counts.shape[0])
        counts[slot] += 1 if weights is None else np.float64(weights[within(number, weights.shape[0])])
    return counts


def _tally(a: Any, weights: Any, bins: Any, slots_of: Any, dtype: Any) -> Any:
    """Rows of partial totals, which threads can fill at once. `slots_of` gives `bins` for what is outside."""
    length = a.shape[0]
    block = _BLOCK * (bins // _BINS_PER_BLOCK + 1)
    partial = np.zeros(((length + block - 1) // block, bins + 16), dtype)  # rows share no cache line
    for row in range(partial.shape[0]):
        start = within(np.int64(row) * block, length)
        for offset in range(0, min(block, length - start), _CHUNK):
            first = within(start + offset, length)
            slots = slots_of(chunk_of(a, first, _CHUNK))
            for number in range(slots.shape[0]):
                weight = 1 if weights is None else dtype(weights[within(first + number, weights.shape[0])])
                partial[row, within(slots[number], bins + 1)] += weight
    return partial[:, :bins]


def _outer_edges(a: Any, limits: Any) -> Any:
    if limits is not None:
        first, last = limits
    elif a.shape[0] == 0:
        first, last = a.dtype.type(0), a.dtype.type(1)
    else:
        first, last = np.min(a), np.max(a)
    if not (np.isfinite(first) and np.isfinite(last) and first <= last):
        leave_to_numpy()
    return first, last


def _widened(edge: Any, by: Any, needed: Any) -> Any:
    """An integer edge becomes a float even if it stays where it is, so that both cases have one type."""
    if is_python_number(edge):
        return float(edge) + by * bool(needed)
    return either(needed, edge + by, edge)


def _equal_bins(a: Any, count: Any, limits: Any, weights: Any) -> Any:
    if count < 1:
        leave_to_numpy()
    low, high = _outer_edges(a, limits)
    dtype = np.result_type(low, high, a.dtype)
    dtype = dtype if dtype.kind == "f" else np.dtype(np.float64)
    first, last = _widened(low, -0.5, low == high), _widened(high, 0.5, low == high)
    edges = np.linspace(first, last, count + 1, dtype=dtype)
    if np.any(edges[:-1] >= edges[1:]) or not np.isfinite(edges[-1] - edges[0]):
        leave_to_numpy()
    # An estimate that is within one bin is enough: the edges themselves settle the rest.
    real = np.float32 if dtype.itemsize < 4 else dtype.type
    origin, width = real(edges[0]), real(edges[-1]) - real(edges[0])

    def slots_of(values: Any) -> Any:
        inside, x = (values >= first) & (values <= last), values.astype(dtype)
        estimate = np.where(inside, (x - origin) / width * real(count), 0)
        guess = np.minimum(np.maximum(estimate.astype(np.int32), 0), np.int32(count - 1)).astype(np.int64)
        down = (x < picked(edges, (guess,))) & (guess != 0)
        up = (x >= picked(edges[1:], (guess,))) & (guess != count - 1)
        return np.where(inside, guess - down + up, count).astype(np.int32)

    if weights is None:
        return np.sum(_tally(a, None, count, slots_of, np.int64), 0), edges
    partial = _tally(a, weights, count, slots_of, np.complex128 if weights.dtype.kind == "c" else np.float64)
    return np.sum(partial.astype(weights.dtype), 0, weights.dtype), edges


def _given_bins(a: Any, edges: Any, weights: Any) -> Any:
    count = edges.shape[0] - 1
    if edges.ndim != 1 or count < 1 or not np.all(edges[:-1] <= edges[1:]):
        leave_to_numpy()
    common = np.result_type(a.dtype, edges.dtype)

    def slots_of(values: Any) -> Any:
        x = values.astype(common)
        inside = (x >= common.type(edges[0])) & (x <= common.type(edges[count]))
        return np.where(inside, places_of(edges[1:-1], x, "right"), count)

    if weights is None:
        return np.sum(_tally(a, None, count, slots_of, np.int64), 0)
    if not np.all(np.isfinite(weights)):  # NumPy takes differences of running sums, which spreads them
        leave_to_numpy()
    kind = weights.dtype.kind
    partial = _tally(
        a, weights, count, slots_of, np.complex128 if kind == "c" else np.float64 if kind == "f" else np.int64
    )
    return np.sum(partial, 0).astype(weights.dtype)


@written_in_numpy("numpy.histogram")
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    a = np.asarray(a)
    if isinstance(bins, str):
        unsupported(
            "`histogram` is not compiled with an estimator for `bins`; give their number or their edges"
        )
    if weights is not None:
        weights = np.asarray(weights)
        if weights.shape != a.shape:
            leave_to_numpy()
        weights = flat(weights)
    if a.dtype.kind in "bc" or (weights is not None and weights.dtype.kind == "b"):
        unsupported("`histogram` is only compiled for integers and floats")
    if np.ndim(bins):
        edges = np.asarray(bins)
        counts = _given_bins(flat(a), edges, weights)
    else:
        if np.asarray(bins).dtype.kind not in "iu" or bins >= 2**22:
            leave_to_numpy()
        counts, edges = _equal_bins(flat(a), int(bins), range, weights)
    if density:
        return counts / np.diff(edges).astype(np.float64) / np.sum(counts), edges
    return counts, edges
