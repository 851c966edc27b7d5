"""Whole-array searches of data already in memory, which need not look at all of it twice, or at all."""

from typing import Any

import numpy as np

from fusile.frontends.python.prelude.compress import LOWEST_BITS, ones_in
from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.primitives import as_words, chunk_of, leave_to_numpy, read_at

_BLOCK = 1024
_WORDS = 8  # that are tested at once
_PROBES = ((0, 1 << 12), (1 << 12, 1 << 17), (1 << 17, None))


@written_in_numpy("locate_in_blocks")
def locate_in_blocks(a: Any, extreme: Any, locate: Any) -> Any:
    """One pass finds the first block that holds the extreme, and only that block is searched."""
    flat = a.reshape(-1)
    blocks = flat.shape[0] // _BLOCK
    if flat.shape[0] == 0:
        raise ValueError("attempt to get the position of an extreme of an empty sequence")
    extremes = np.empty(blocks + 1, flat.dtype)
    extremes[:blocks] = extreme(flat[: blocks * _BLOCK].reshape(blocks, _BLOCK), axis=1)
    extremes[blocks] = extreme(flat[min(blocks * _BLOCK, flat.shape[0] - 1) :])
    start = locate(extremes[None], axis=1)[0] * _BLOCK
    return start + locate(flat[None, start : start + _BLOCK], axis=1)[0]


@written_in_numpy("locate_first")
def locate_first(a: Any, wanted: Any) -> Any:
    """`argmax` or `argmin` of booleans, which stops at the first block that holds what is wanted."""
    flat = a.reshape(-1)
    if flat.shape[0] == 0:
        leave_to_numpy()
    for start in range(0, flat.shape[0], _BLOCK):
        found = chunk_of(flat, start, _BLOCK) == wanted
        if np.any(found):
            return start + np.argmax(found)
    return np.int64(0)


def _first_in(line: Any, wanted: bool) -> Any:
    words = as_words(line)

    def hits(place: Any) -> Any:
        return read_at(words, place) if wanted else ones_in(read_at(words, place)) ^ LOWEST_BITS

    for start in range(0, len(words), _WORDS):
        if 0 < start <= len(words) - _WORDS:
            some = np.int64(0)
            for offset in tuple(range(_WORDS)):
                some |= hits(start + offset)
            if some == 0:
                continue
        for place in range(start, min(start + _WORDS, len(words))):
            if hits(place) != 0:
                ones = ones_in(hits(place))
                return 8 * np.int64(place) + (np.bitwise_count(~ones & (ones - 1)) >> 3)
    for place in range(8 * len(words), len(line)):
        if read_at(line, place) == wanted:
            return np.int64(place)
    return np.int64(0)


@written_in_numpy("locate_in_rows")
def locate_in_rows(a: Any, wanted: bool) -> Any:
    """`locate_first` for each row of a C-contiguous matrix, eight elements at a time."""
    if a.shape[1] == 0:
        leave_to_numpy()
    places = np.empty(len(a), np.int64)
    for row in range(len(a)):
        places[row] = _first_in(a[row], wanted)
    return places


@written_in_numpy("decide_early")
def decide_early(a: Any, test: Any, decisive: Any) -> Any:
    """`any` or `all`, over longer and longer stretches."""
    flat = a.reshape(-1)
    for start, stop in _PROBES:
        if test(flat[None, start:stop], axis=1)[0] == decisive:
            return np.bool_(decisive)
    return np.bool_(not decisive)
