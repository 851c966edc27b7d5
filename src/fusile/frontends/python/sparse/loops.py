"""The loops that build new structures, written in NumPy like the prelude.

Every index in them is in range because the structures are valid, so none is checked.
"""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.primitives import (
    as_extent,
    cut_evenly,
    either,
    in_parallel,
    picked,
    read_at,
    span_of,
    write_at,
)

_TILE_WORK = 1 << 14
_MOST_TILES = 256
_SHORT_ROW = 24


def _word(vector: Any, position: Any) -> Any:
    return np.int64(read_at(vector, position))


@written_in_numpy("sparse offsets")
def offsets_from(counts: Any, dtype: Any) -> Any:
    offsets, total = np.empty(len(counts) + 1, dtype), np.int64(0)
    write_at(offsets, 0, total)
    for row in range(len(counts)):
        total += counts[row]
        write_at(offsets, row + 1, total)
    return offsets


@written_in_numpy("sparse key_offsets")
def key_offsets(keys: Any, extent: Any) -> Any:
    """Where each key would start, if they were sorted."""
    counts = np.zeros(extent, np.int64)
    for entry in range(len(keys)):
        write_at(counts, keys[entry], read_at(counts, keys[entry]) + 1)
    return offsets_from(counts, np.int64)


@written_in_numpy("sparse buckets")
def sorted_by(keys: Any, extent: Any, first: Any, second: Any) -> Any:
    """A stable counting sort of two vectors. Also gives the offset at which each key starts."""
    offsets = key_offsets(keys, extent)
    free, firsts, seconds = (
        offsets.copy(),
        np.empty(len(keys), first.dtype),
        np.empty(len(keys), second.dtype),
    )
    for entry in range(len(keys)):
        slot = read_at(free, keys[entry])
        write_at(free, keys[entry], slot + 1)
        write_at(firsts, slot, read_at(first, entry))
        write_at(seconds, slot, read_at(second, entry))
    return offsets, firsts, seconds


def _assembled(
    room: Any, work: Any, setup: Any, index_dtype: Any, dtype: Any, prepare: Any, fill: Any
) -> Any:
    """Rows of unknown length. Each tile fills its own part of ample arrays, and then the parts close up.

    `room` and `work` are offsets. `fill(row, slot, emit, scratch)` gives the slot after the row's last.
    `prepare()` makes a tile's scratch, at a cost of `setup`.
    """
    rows = len(room) - 1
    tiles = as_extent(np.minimum(_word(work, rows) // (_TILE_WORK + 4 * setup) + 1, _MOST_TILES))
    cuts, size = cut_evenly(work, tiles), as_extent(_word(room, rows) + 1)
    loose_columns, loose_values = np.empty(size, index_dtype), np.empty(size, dtype)
    offsets, counts = np.zeros(rows + 1, np.int64), np.empty(tiles, np.int64)

    def emit(slot: Any, column: Any, value: Any, keeps: Any) -> Any:
        write_at(loose_columns, slot, column)
        write_at(loose_values, slot, value)
        return slot + np.int64(keeps)

    def fill_tile(tile: Any) -> None:
        top, scratch = _word(cuts, tile), prepare()
        start = slot = _word(room, top)
        for row in span_of(top, _word(cuts, tile + 1)):
            slot = fill(row, slot, emit, scratch)
            write_at(offsets, row + 1, slot - start)
        write_at(counts, tile, slot - start)

    in_parallel(tiles, fill_tile)
    starts = offsets_from(counts, np.int64)
    total = as_extent(_word(starts, tiles))
    columns, values = np.empty(total, index_dtype), np.empty(total, dtype)

    def close_up(tile: Any) -> None:
        top, start = _word(cuts, tile), _word(starts, tile)
        shift = _word(room, top) - start
        for slot in span_of(start, _word(starts, tile + 1)):
            write_at(columns, slot, read_at(loose_columns, shift + slot))
            write_at(values, slot, read_at(loose_values, shift + slot))
        for row in span_of(top, _word(cuts, tile + 1)):
            write_at(offsets, row + 1, read_at(offsets, row + 1) + start)

    in_parallel(tiles, close_up)
    return offsets, columns, values


def _entries(offsets: Any, row: Any) -> Any:
    return span_of(_word(offsets, row), _word(offsets, row + 1))


@written_in_numpy("sparse keep")
def keep(offsets: Any, columns: Any, values: Any, mask: Any) -> Any:
    def fill(row: Any, slot: Any, emit: Any, _: Any) -> Any:
        for entry in _entries(offsets, row):
            slot = emit(slot, read_at(columns, entry), read_at(values, entry), read_at(mask, entry))
        return slot

    return _assembled(offsets, offsets, 0, columns.dtype, values.dtype, lambda: None, fill)


@written_in_numpy("sparse scaled")
def scaled(offsets: Any, columns: Any, values: Any, factors: Any, by_rows: bool) -> Any:
    """A product with a diagonal matrix. Like any other, it drops zeros and reverses each row."""

    def fill(row: Any, slot: Any, emit: Any, _: Any) -> Any:
        mirror = _word(offsets, row) + _word(offsets, row + 1) - 1
        for entry in _entries(offsets, row):
            column = _word(columns, mirror - entry)
            factor = read_at(factors, row if by_rows else column)
            value = values.dtype.type(0) + factor * read_at(values, mirror - entry)  # a sum has no -0
            slot = emit(slot, column, value, (value != 0) & (factor != 0))
        return slot

    return _assembled(offsets, offsets, 0, columns.dtype, values.dtype, lambda: None, fill)


@written_in_numpy("sparse spread")
def spread(offsets: Any, columns: Any, values: Any, lengths: Any, starts: Any, places: Any) -> Any:
    """Copies each entry of column j to the columns `places[starts[j] : starts[j + 1]]`."""

    def fill(row: Any, slot: Any, emit: Any, _: Any) -> Any:
        for entry in _entries(offsets, row):
            for place in _entries(starts, _word(columns, entry)):
                slot = emit(slot, read_at(places, place), read_at(values, entry), True)
        return slot

    room = offsets_from(lengths, np.int64)
    return _assembled(room, offsets, 0, columns.dtype, values.dtype, lambda: None, fill)


@written_in_numpy("sparse nonzeros")
def nonzeros(dense: Any, dtype: Any) -> Any:
    offsets = offsets_from(np.count_nonzero(dense, axis=1), np.int64)
    total = as_extent(_word(offsets, len(dense)))
    columns, values = np.empty(total, np.int32), np.empty(total, dense.dtype)

    def fill(row: Any) -> None:
        slot, cells = _word(offsets, row), dense[row]
        for column in range(len(cells)):
            if read_at(cells, column) != 0:
                write_at(columns, slot, column)
                write_at(values, slot, read_at(cells, column))
                slot += 1

    in_parallel(len(dense), fill)
    return offsets, columns, values.astype(dtype, copy=False)


@written_in_numpy("sparse extreme_places")
def extreme_places(offsets: Any, columns: Any, values: Any, width: Any, beats: Any) -> Any:
    """`argmax` or `argmin` of canonical rows. A stored zero that ties counts by its entry, as in SciPy."""
    places = np.zeros(len(offsets) - 1, np.int64)

    def find(row: Any) -> None:
        start, stop = _word(offsets, row), _word(offsets, row + 1)
        if start < stop:
            best, extreme, gap = start, read_at(values, start), np.int64(0)
            for entry in span_of(start, stop):
                value = read_at(values, entry)
                wins = (extreme == extreme) & (beats(value, extreme) | (value != value))
                best, extreme = either(wins, np.int64(entry), best), either(wins, value, extreme)
                gap += np.int64(_word(columns, entry) == gap)
            absent = either(extreme == 0, np.minimum(best - start, gap), gap)
            is_stored = beats(extreme, 0) | (stop - start == width)
            write_at(places, row, either(is_stored, _word(columns, best), absent))

    in_parallel(len(places), find)
    return places


def _sort(columns: Any, values: Any, start: Any, stop: Any) -> None:
    """Shell's sort, which is an insertion sort for a short row."""
    falls = np.int64(0)
    for entry in span_of(start + 1, np.maximum(start + 1, stop)):
        falls += np.int64(read_at(columns, entry) < read_at(columns, entry - 1))
    gap = either(falls > 0, stop - start, np.int64(0))
    while gap > 1:
        gap = either(gap < _SHORT_ROW, np.int64(1), (gap * 3 >> 3) | 1)
        for entry in span_of(start + gap, stop):
            column, value, hole = read_at(columns, entry), read_at(values, entry), np.int64(entry)
            while hole - gap >= start and read_at(columns, hole - gap) > column:
                write_at(columns, hole, read_at(columns, hole - gap))
                write_at(values, hole, read_at(values, hole - gap))
                hole -= gap
            write_at(columns, hole, column)
            write_at(values, hole, value)


@written_in_numpy("sparse sum_repeats")
def sum_repeats(offsets: Any, columns: Any, values: Any) -> Any:
    """It sorts `columns` and `values` in place."""

    def fill(row: Any, slot: Any, emit: Any, _: Any) -> Any:
        _sort(columns, values, _word(offsets, row), _word(offsets, row + 1))
        total, last = values.dtype.type(0), np.int64(-1)
        for entry in _entries(offsets, row):
            column, value = _word(columns, entry), read_at(values, entry)
            slot += np.int64((column != last) & (last >= 0))
            total, last = either(column == last, total + value, value), column
            emit(slot, column, total, True)
        return slot + np.int64(last >= 0)

    return _assembled(offsets, offsets, 0, columns.dtype, values.dtype, lambda: None, fill)


@written_in_numpy("sparse merge")
def merge(combine: Any, left: Any, right: Any, index_dtype: Any, dtype: Any) -> Any:
    """Combines two canonical matrices, each as (offsets, columns, values). Zeros are dropped."""
    zero = left[2].dtype.type(0)

    def fill(row: Any, slot: Any, emit: Any, _: Any) -> Any:
        def put(at: Any, column: Any, first: Any, second: Any) -> Any:
            value = combine(first, second)
            return emit(at, column, value, value != 0)

        mine, my_end = _word(left[0], row), _word(left[0], row + 1)
        theirs, their_end = _word(right[0], row), _word(right[0], row + 1)
        while (mine < my_end) & (theirs < their_end):
            a, b = _word(left[1], mine), _word(right[1], theirs)
            x, y = read_at(left[2], mine), read_at(right[2], theirs)
            slot = put(slot, np.minimum(a, b), either(a <= b, x, zero), either(b <= a, y, zero))
            mine, theirs = mine + np.int64(a <= b), theirs + np.int64(b <= a)
        for entry in span_of(mine, my_end):
            slot = put(slot, _word(left[1], entry), read_at(left[2], entry), zero)
        for entry in span_of(theirs, their_end):
            slot = put(slot, _word(right[1], entry), zero, read_at(right[2], entry))
        return slot

    room = left[0].astype(np.int64) + right[0]
    return _assembled(room, room, 0, index_dtype, dtype, lambda: None, fill)


# A row in no order is gathered in dense scratch. As in SciPy, columns come out last seen first.


def _dense_row(width: Any, dtype: Any, count: Any) -> Any:
    """Which row each column was last seen in, the columns of this row, and `count` rows of sums."""
    return np.full(width, -1), np.empty(width + 1, np.int64), np.zeros((count, width), dtype)


def _add_to(scratch: Any, which: Any, row: Any, column: Any, value: Any, found: Any) -> Any:
    last_rows, columns, sums = scratch
    write_at(sums[which], column, read_at(sums[which], column) + value)
    write_at(columns, found, column)
    is_new = read_at(last_rows, column) != row
    write_at(last_rows, column, row)
    return found + np.int64(is_new)


def _drain(scratch: Any, found: Any, slot: Any, emit: Any, combine: Any) -> Any:
    _, columns, sums = scratch
    for place in span_of(np.int64(0), found):
        column = read_at(columns, found - 1 - place)
        value = combine(*[read_at(each, column) for each in sums])
        slot = emit(slot, column, value, value != 0)
        for which in range(len(sums)):
            write_at(sums[which], column, 0)
    return slot


@written_in_numpy("sparse merge_unsorted")
def merge_unsorted(combine: Any, left: Any, right: Any, index_dtype: Any, dtype: Any, width: Any) -> Any:
    def fill(row: Any, slot: Any, emit: Any, scratch: Any) -> Any:
        found = np.int64(0)
        for which, (offsets, columns, values) in enumerate((left, right)):
            for entry in _entries(offsets, row):
                found = _add_to(scratch, which, row, _word(columns, entry), read_at(values, entry), found)
        return _drain(scratch, found, slot, emit, combine)

    room = left[0].astype(np.int64) + right[0]
    return _assembled(
        room, room, width, index_dtype, dtype, lambda: _dense_row(width, left[2].dtype, 2), fill
    )


@written_in_numpy("sparse lengths")
def row_lengths(offsets: Any, rows: Any) -> Any:
    rows = rows.astype(np.int64)
    return picked(offsets, (rows + 1,)).astype(np.int64) - picked(offsets, (rows,))


@written_in_numpy("sparse product")
def product(left: Any, right: Any, terms: Any, index_dtype: Any, width: Any) -> Any:
    """`terms` counts the multiplications in each row."""
    dtype = left[2].dtype

    def fill(row: Any, slot: Any, emit: Any, scratch: Any) -> Any:
        found = np.int64(0)
        for mine in _entries(left[0], row):
            factor = read_at(left[2], mine)
            for theirs in _entries(right[0], _word(left[1], mine)):
                term = factor * read_at(right[2], theirs)
                found = _add_to(scratch, 0, row, _word(right[1], theirs), term, found)
        return _drain(scratch, found, slot, emit, lambda total: total)

    room, work = offsets_from(np.minimum(terms, width), np.int64), offsets_from(terms, np.int64)
    return _assembled(room, work, width, index_dtype, dtype, lambda: _dense_row(width, dtype, 1), fill)
