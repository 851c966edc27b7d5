"""Finding the true elements of a mask: count them, then fill the result without a branch on the data."""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.primitives import (
    as_extent,
    as_words,
    either,
    fill_by_mask,
    flat,
    leave_to_numpy,
    picked,
    within,
)

_LOW_BITS = 0x7F7F7F7F7F7F7F7F
LOWEST_BITS = 0x0101010101010101


def _scan(mask: Any, outer: Any, found: Any, count: Any, store: Any) -> Any:
    """Calls `store(slot, index)` in C order. A false element is stored too; the next true one replaces it."""
    if mask.ndim > 1:
        for row in range(mask.shape[0]):
            found = _scan(mask[row], (*outer, row), found, count, store)
        return found
    length, words = mask.shape[0], as_words(mask)

    def visit(position: Any, slot: Any) -> Any:
        place = within(position, length)
        store(within(slot, count), (*outer, place))
        return slot + int(mask[place])

    def visit_until_done(start: Any, stop: Any, slot: Any) -> Any:
        for position in range(start, stop):
            if slot == count:
                break
            slot = visit(position, slot)
        return slot

    if words is None:
        return visit_until_done(0, length, found)
    for word in range(words.shape[0]):
        if words[word] == 0:
            continue
        if found + 8 > count:
            found = visit_until_done(8 * word, 8 * word + 8, found)
        else:
            for offset in range(8):
                found = visit(8 * word + offset, found)
    return visit_until_done(8 * words.shape[0], length, found)


def ones_in(words: Any) -> Any:
    """A one in place of each byte that is not zero."""
    return (((words & _LOW_BITS) + _LOW_BITS) | words) >> 7 & LOWEST_BITS


def _count_in_words(words: Any) -> Any:
    return np.sum(np.bitwise_count(ones_in(words)), dtype=np.int64)


@written_in_numpy("sum_of_mask")
def sum_of_mask(mask: Any) -> Any:
    """The number of true elements. Unlike `_count_true` it loads none singly, so it suits a device."""
    words, elements = as_words(mask), flat(mask)
    if words is None:
        return np.sum(elements, 0)
    return _count_in_words(words) + np.sum(elements[8 * words.shape[0] :], 0)


def _count_true(mask: Any) -> Any:
    words = as_words(mask)
    if words is None:
        return as_extent(np.sum(mask))
    count, elements = _count_in_words(words), flat(mask)
    for offset in range(mask.size & 7):
        count += elements[within(np.int64(words.shape[0]) * 8 + offset, mask.size)]
    return as_extent(count)


def _as_mask(a: Any) -> Any:
    a = np.asarray(a)
    return a if a.dtype.kind == "b" else np.asarray(a != 0)


def _fill_positions(mask: Any, table: Any) -> None:
    def store(slot: Any, index: Any) -> None:
        for number, position in enumerate(index):
            table[slot, number] = position

    if mask.ndim > 1 or not fill_by_mask(table[:, 0], mask):
        _scan(mask, (), 0, table.shape[0], store)


@written_in_numpy("numpy.nonzero", ".nonzero")
def nonzero(a: Any) -> Any:
    mask = _as_mask(a)
    if mask.ndim == 0:
        leave_to_numpy()
    table = np.empty((_count_true(mask), mask.ndim), np.int64)
    _fill_positions(mask, table)
    return tuple(table[:, number] for number in range(mask.ndim))


@written_in_numpy("numpy.flatnonzero")
def flatnonzero(a: Any) -> Any:
    return nonzero(flat(_as_mask(a)))[0]


@written_in_numpy("numpy.argwhere")
def argwhere(a: Any) -> Any:
    mask = _as_mask(a)
    table = np.empty((_count_true(mask), mask.ndim), np.int64, order="F")
    if mask.ndim:
        _fill_positions(mask, table)
    return table


@written_in_numpy("compress_leading")
def compress_leading(source: Any, mask: Any) -> Any:
    if mask.ndim < source.ndim:
        return picked(source, nonzero(mask))
    result = np.empty(_count_true(mask), source.dtype)

    def store(slot: Any, index: Any) -> None:
        result[slot] = source[index]

    if not fill_by_mask(result, mask, source):
        _scan(mask, (), 0, result.shape[0], store)
    return result


@written_in_numpy("expand_into")
def expand_into(target: Any, mask: Any, values: Any) -> None:
    """`target[mask] = values`, for a mask over every axis and a vector. Neither overlaps the target."""
    count = _count_true(mask)
    if values.shape[0] != count and values.shape[0] != 1:
        leave_to_numpy()
    step = int(values.shape[0] == count)

    def store(slot: Any, index: Any) -> None:
        value = values[within(np.int64(slot) * step, values.shape[0])].astype(target.dtype)
        target[index] = either(mask[index], value, target[index])

    _scan(mask, (), 0, count, store)
