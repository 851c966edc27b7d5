"""`bincount` and histograms."""

import math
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
_MOST_BINS = 2**22  # with more, an estimate of a bin in float32 could be off by more than one
_MOST_CELLS = 2**31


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


def _tally(columns: Any, weights: Any, bins: Any, slots_of: Any, dtype: Any) -> Any:
    """Rows of partial totals, which threads can fill at once. `slots_of` gives `bins` for what is outside."""
    length = columns[0].shape[0]
    block = _BLOCK * (bins // _BINS_PER_BLOCK + 1)
    partial = np.zeros(((length + block - 1) // block, bins + 16), dtype)  # rows share no cache line
    for row in range(partial.shape[0]):
        start = within(np.int64(row) * block, length)
        for offset in range(0, min(block, length - start), _CHUNK):
            first = within(start + offset, length)
            slots = slots_of(*[chunk_of(column, first, _CHUNK) for column in columns])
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


def _count_of_bins(bins: Any) -> int:
    if isinstance(bins, str):
        unsupported("an estimator for `bins` is not compiled; give their number or their edges")
    if np.asarray(bins).dtype.kind not in "iu" or not 1 <= bins < _MOST_BINS:
        leave_to_numpy()
    return int(bins)


def _even_edges(low: Any, high: Any, count: Any, dtype: Any) -> Any:
    """The edges of equal bins, and then the first and the last as they were before rounding to `dtype`."""
    first, last = _widened(low, -0.5, low == high), _widened(high, 0.5, low == high)
    edges = np.linspace(first, last, count + 1, dtype=dtype)
    if np.any(edges[:-1] >= edges[1:]) or not np.isfinite(edges[-1] - edges[0]):
        leave_to_numpy()
    if not np.isfinite(_bins_per_unit(edges)):
        leave_to_numpy()
    if edges.dtype == np.float64 and np.any(_edge_at(edges, np.arange(count)) != edges[:-1]):
        leave_to_numpy()
    return edges, first, last


def _working_type(edges: Any) -> Any:
    return np.float32 if edges.itemsize < 4 else edges.dtype.type


def _bins_per_unit(edges: Any) -> Any:
    real = _working_type(edges)
    return real(len(edges) - 1) / (real(edges[-1]) - real(edges[0]))


def _edge_at(edges: Any, places: Any) -> Any:
    """`edges[places]` for equal bins, except the last edge. `linspace`'s formula is quicker than a gather."""
    if edges.dtype != np.float64:
        return picked(edges, (places.astype(np.int32).astype(np.int64),))
    return places * ((edges[-1] - edges[0]) / (len(edges) - 1)) + edges[0]


def _edges_for(a: Any, count: Any, limits: Any) -> Any:
    low, high = _outer_edges(a, limits)
    dtype = np.result_type(low, high, a.dtype)
    return _even_edges(low, high, count, dtype if dtype.kind == "f" else np.float64)


def _even_slots(x: Any, edges: Any) -> Any:
    """The bin of each value, among equal bins: an estimate within one, corrected against the edges."""
    real = _working_type(edges)
    estimate, last = (x - real(edges[0])) * _bins_per_unit(edges), real(len(edges) - 2)
    guess = np.floor(np.where(estimate > 0, np.where(estimate < last, estimate, last), 0))
    down = (x < _edge_at(edges, guess)) & (guess != 0)
    up = (x >= _edge_at(edges, guess + 1)) & (guess != last)
    return np.where(up, guess + 1, np.where(down, guess - 1, guess)).astype(np.int32)


def _equal_bins(a: Any, count: Any, limits: Any, weights: Any) -> Any:
    edges, first, last = _edges_for(a, count, limits)

    def slots_of(values: Any) -> Any:
        inside = (values >= first) & (values <= last)
        return np.where(inside, _even_slots(values.astype(edges.dtype), edges), count).astype(np.int32)

    if weights is None:
        return np.sum(_tally((a,), None, count, slots_of, np.int64), 0), edges
    wide = np.complex128 if weights.dtype.kind == "c" else np.float64
    return np.sum(_tally((a,), weights, count, slots_of, wide).astype(weights.dtype), 0, weights.dtype), edges


def _given_edges(bins: Any) -> Any:
    edges = np.asarray(bins)
    if edges.ndim != 1 or edges.dtype.kind in "bc" or len(edges) < 2 or not np.all(edges[:-1] <= edges[1:]):
        leave_to_numpy()
    return edges


def _slots_between(values: Any, edges: Any, are_even: bool) -> Any:
    """Whether each value is inside, and if so, in which bin."""
    x = values.astype(np.result_type(values.dtype, edges.dtype))
    inside = (x >= x.dtype.type(edges[0])) & (x <= x.dtype.type(edges[-1]))
    return inside, _even_slots(x, edges).astype(np.int64) if are_even else places_of(edges[1:-1], x, "right")


def _given_bins(a: Any, edges: Any, weights: Any) -> Any:
    count = len(edges) - 1

    def slots_of(values: Any) -> Any:
        inside, slots = _slots_between(values, edges, False)
        return np.where(inside, slots, count)

    if weights is None:
        return np.sum(_tally((a,), None, count, slots_of, np.int64), 0)
    if not np.all(np.isfinite(weights)):  # NumPy takes differences of running sums, which spreads them
        leave_to_numpy()
    kind = weights.dtype.kind
    wide = np.complex128 if kind == "c" else np.float64 if kind == "f" else np.int64
    return np.sum(_tally((a,), weights, count, slots_of, wide), 0).astype(weights.dtype)


def _samples(a: Any, weights: Any) -> Any:
    a = np.asarray(a)
    if weights is not None and np.shape(weights) != a.shape:
        leave_to_numpy()
    if a.dtype.kind in "bc" or (weights is not None and np.asarray(weights).dtype.kind == "b"):
        unsupported("a histogram is only compiled for integers and floats")
    return flat(a), None if weights is None else flat(weights)


def _are_edges(bins: Any) -> bool:
    return not isinstance(bins, str) and np.ndim(bins) > 0


@written_in_numpy("numpy.histogram")
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    a, weights = _samples(a, weights)
    if _are_edges(bins):
        edges = _given_edges(bins)
        counts = _given_bins(a, edges, weights)
    else:
        counts, edges = _equal_bins(a, _count_of_bins(bins), range, weights)
    if density:
        return counts / np.diff(edges).astype(np.float64) / np.sum(counts), edges
    return counts, edges


@written_in_numpy("numpy.histogram_bin_edges")
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    a, _ = _samples(a, weights)
    return _given_edges(bins) if _are_edges(bins) else _edges_for(a, _count_of_bins(bins), range)[0]


def _edges_along(column: Any, bins: Any, limits: Any) -> Any:
    if _are_edges(bins):
        return _given_edges(bins)
    if limits is None and len(column) == 0:  # the edges then have another dtype
        leave_to_numpy()
    low, high = _outer_edges(column, limits)
    return _even_edges(low, high, _count_of_bins(bins), None)[0]


def _in_cells(columns: Any, bins: Any, limits: Any, density: Any, weights: Any) -> Any:
    """A histogram in several dimensions, and its edges. `bins` has an item for each column."""
    axes, limits = tuple(range(len(columns))), (None,) * len(columns) if limits is None else limits
    if len(bins) != len(axes) or len(limits) != len(axes) or len(axes) == 0:
        leave_to_numpy()
    _, weights = _samples(columns[0], weights)
    edges = [_edges_along(columns[n], bins[n], limits[n]) for n in axes]
    shape = tuple([len(each) - 1 for each in edges])
    cells = math.prod(shape)
    if cells >= _MOST_CELLS or (weights is not None and weights.dtype.kind == "c"):
        leave_to_numpy()

    def slots_of(*chunks: Any) -> Any:
        inside, cell = True, 0
        for n in axes:
            is_between, slots = _slots_between(chunks[n], edges[n], not _are_edges(bins[n]))
            inside, cell = inside & is_between, cell * shape[n] + slots
        return np.where(inside, cell, cells)

    counts = np.sum(_tally(columns, weights, cells, slots_of, np.float64), 0).reshape(shape)
    if not density:  # NumPy's is a view, inside a border of cells for the outliers
        return np.pad(counts, 1)[(slice(1, -1),) * len(axes)], edges
    total = np.sum(counts)
    for n in axes:
        counts = counts / np.diff(edges[n])[(..., *[None] * (len(axes) - 1 - n))]
    return counts / total, edges


def _columns(sample: Any) -> Any:
    if isinstance(sample, np.ndarray) and sample.ndim in (1, 2):
        return (sample,) if sample.ndim == 1 else np.unstack(sample, axis=1)
    columns = [np.asarray(each) for each in sample]
    for column in columns:
        if column.ndim != 1:
            unsupported("a sample is only compiled as a matrix, or as a vector for each axis")
        if len(column) != len(columns[0]):
            leave_to_numpy()
    return tuple(
        [column[: len(columns[0])].astype(np.result_type(*columns), copy=False) for column in columns]
    )


def _has_length(bins: Any) -> bool:
    return isinstance(bins, list | tuple) or _are_edges(bins)


@written_in_numpy("numpy.histogramdd")
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    columns = _columns(sample)
    return _in_cells(columns, bins if _has_length(bins) else (bins,) * len(columns), range, density, weights)


@written_in_numpy("numpy.histogram2d")
def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if not _has_length(bins) or len(bins) > 2:
        bins = (np.asarray(bins),) * 2
    counts, edges = _in_cells(_columns((x, y)), bins, range, density, weights)
    return counts, *edges
