"""Finding the true elements of a mask: count them, then fill the result without a branch on the data."""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.primitives import (
    as_words,
    count_true,
    flat,
    leave_to_numpy,
    picked,
    within,
)


def _scan(mask: Any, outer: Any, found: Any, count: Any, store: Any) -> Any:
    """Calls `store(slot, index)` in C order. A false element is stored too; the next true one replaces it."""
    if mask.ndim > 1:
        for row in range(mask.shape[0]):
            found = _scan(mask[row], (*outer, row), found, count, store)
        return found
    length, words = mask.shape[0], as_words(mask)
    if words is None:
        return _scan_range(mask, 0, length, outer, found, count, store)
    word = 0
    while word * 8 < length:
        while word < words.shape[0] and words[within(word, words.shape[0])] == 0:
            word += 1
        start = within(word, length) * 8
        while word < words.shape[0] and words[within(word, words.shape[0])] != 0:
            word += 1
        word += 1
        found = _scan_range(mask, start, min(within(word, length) * 8, length), outer, found, count, store)
    return found


def _scan_range(mask: Any, start: Any, stop: Any, outer: Any, found: Any, count: Any, store: Any) -> Any:
    for position in range(start, stop):
        if found == count:
            break
        place = within(position, mask.shape[0])
        store(within(found, count), (*outer, place))
        found += int(mask[place])
    return found


def _as_mask(a: Any) -> Any:
    a = np.asarray(a)
    return a if a.dtype.kind == "b" else a != 0


def _fill_positions(mask: Any, table: Any) -> None:
    def store(slot: Any, index: Any) -> None:
        for number, position in enumerate(index):
            table[slot, number] = position

    _scan(mask, (), 0, table.shape[0], store)


@written_in_numpy("numpy.nonzero", ".nonzero")
def nonzero(a: Any) -> Any:
    mask = _as_mask(a)
    if mask.ndim == 0:
        leave_to_numpy()
    table = np.empty((count_true(mask), mask.ndim), np.int64)
    _fill_positions(mask, table)
    return tuple(table[:, number] for number in range(mask.ndim))


@written_in_numpy("numpy.flatnonzero")
def flatnonzero(a: Any) -> Any:
    return nonzero(flat(_as_mask(a)))[0]


@written_in_numpy("numpy.argwhere")
def argwhere(a: Any) -> Any:
    mask = _as_mask(a)
    table = np.empty((count_true(mask), mask.ndim), np.int64, order="F")
    if mask.ndim:
        _fill_positions(mask, table)
    return table


@written_in_numpy("compress_leading")
def compress_leading(source: Any, mask: Any) -> Any:
    if mask.ndim < source.ndim:
        return picked(source, nonzero(mask))
    result = np.empty(count_true(mask), source.dtype)

    def store(slot: Any, index: Any) -> None:
        result[slot] = source[index]

    _scan(mask, (), 0, result.shape[0], store)
    return result
