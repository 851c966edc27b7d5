"""`packbits` and `unpackbits`. Where eight elements are one word, a multiplication moves all their bits."""

from typing import Any

import numpy as np

from fusile.frontends.python.prelude.compress import LOWEST_BITS, ones_in
from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import as_words, axis_number, flat, leave_to_numpy

# Multipliers with a bit at every ninth or seventh place. They gather one bit from each byte of a word into
# its top byte, in big or little bit order. The first also spreads a byte's bits over a word.
_NINE_APART = 0x8040201008040201
_SEVEN_APART = 0x0102040810204080


def _lines(a: Any, axis: Any, bitorder: Any) -> Any:
    """The array with the axis moved last, and the number of that axis."""
    if bitorder not in ("big", "little"):
        unsupported('`bitorder` must be "big" or "little"')
    if axis is None or a.ndim == 0:
        return flat(a), axis_number(0 if axis is None else axis, 1)
    return np.moveaxis(a, axis, -1), axis_number(axis, a.ndim)


def _result_for(a: Any, lines: Any, axis: int, length: Any) -> Any:
    shape = (*lines.shape[:axis], length, *lines.shape[axis:-1])
    return np.empty_like(a, np.uint8, "A", shape=shape)


def _shifts(bitorder: str) -> Any:
    return (np.arange(7, -1, -1) if bitorder == "big" else np.arange(8)).astype(np.uint8)


def _pack(line: Any, out: Any, bitorder: str) -> None:
    if line.ndim > 1:
        for row in range(len(line)):
            _pack(line[row], out[row], bitorder)
        return
    whole, words = len(line) // 8, as_words(line) if line.itemsize == 1 else None
    if words is None:
        bits = (line[: 8 * whole] != 0).astype(np.uint8).reshape(whole, 8)
        out[:whole] = np.bitwise_or.reduce(bits << _shifts(bitorder), 1)
    else:
        gather = np.uint64(_NINE_APART if bitorder == "big" else _SEVEN_APART)
        out[:whole] = ones_in(words).astype(np.uint64) * gather >> 56
    if whole < len(out):
        last = 0
        for place in range(8 * whole, len(line)):
            last |= int(line[place] != 0) << (7 - place % 8 if bitorder == "big" else place % 8)
        out[whole] = np.int64(last).astype(np.uint8)


@written_in_numpy("numpy.packbits")
def packbits(a: Any, /, axis: Any = None, bitorder: Any = "big") -> Any:
    a = np.asarray(a)
    if a.dtype.kind not in "biu":
        leave_to_numpy()
    lines, number = _lines(a, axis, bitorder)
    result = _result_for(a, lines, number, (lines.shape[-1] + 7) // 8)
    _pack(lines, np.moveaxis(result, number, -1), bitorder)
    return result


def _unpack(line: Any, out: Any, bitorder: str) -> None:
    if line.ndim > 1:
        for row in range(len(line)):
            _unpack(line[row], out[row], bitorder)
        return
    whole = min(len(line), len(out) // 8)
    words = as_words(out) if bitorder == "big" else None
    if words is None:
        out[: 8 * whole].reshape(whole, 8)[:] = line[:whole, None] >> _shifts(bitorder) & 1
    else:
        words[:whole] = line[:whole].astype(np.uint64) * np.uint64(_NINE_APART) >> 7 & LOWEST_BITS
    last = line[whole] if whole < len(line) else np.uint8(0)
    for place in range(len(out) - 8 * whole):
        out[8 * whole + place] = last >> (7 - place if bitorder == "big" else place) & 1 if place < 8 else 0


@written_in_numpy("numpy.unpackbits")
def unpackbits(a: Any, /, axis: Any = None, count: Any = None, bitorder: Any = "big") -> Any:
    a = np.asarray(a)
    if a.dtype != np.uint8 or (a.size == 0 and count is not None):
        leave_to_numpy()
    lines, number = _lines(a, axis, bitorder)
    length = 8 * lines.shape[-1]
    length = length if count is None else length + int(count) if count < 0 else int(count)
    if length < 0 or not (count is None or isinstance(count, (int, np.integer))):
        leave_to_numpy()
    result = _result_for(a, lines, number, length)
    _unpack(lines, np.moveaxis(result, number, -1), bitorder)
    return result
