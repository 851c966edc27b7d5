"""Whole-array searches of data already in memory, which need not look at all of it twice, or at all."""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.primitives import chunk_of, leave_to_numpy

_BLOCK = 1024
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


@written_in_numpy("decide_early")
def decide_early(a: Any, test: Any, decisive: Any) -> Any:
    """`any` or `all`, over longer and longer stretches."""
    flat = a.reshape(-1)
    for start, stop in _PROBES:
        if test(flat[None, start:stop], axis=1)[0] == decisive:
            return np.bool_(decisive)
    return np.bool_(not decisive)
