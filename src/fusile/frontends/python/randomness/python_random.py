"""The base of Python's `random` module. The rest of it is compiled from Python's own source."""

from typing import Any

import numpy as np

from fusile.frontends.python.randomness.draws import as_count, draw
from fusile.frontends.python.registry import in_python
from fusile.frontends.python.rules.primitives import leave_to_numpy

_MOST_BITS = 59


@in_python("Random", ".random")
def _random(source: Any, /) -> Any:
    high = draw(source, "twisted_word") >> 5
    return (high * 2**26 + (draw(source, "twisted_word") >> 6)) * 2.0**-53


def _bits(source: Any, count: Any) -> Any:
    low = np.int64(draw(source, "twisted_word"))
    if count <= 32:
        return low >> (32 - count)
    return low | np.int64(draw(source, "twisted_word")) >> (64 - count) << 32


@in_python("Random", ".getrandbits")
def _getrandbits(source: Any, count: Any, /) -> Any:
    if not isinstance(count, (int, np.integer)) or not 0 < count <= _MOST_BITS:
        leave_to_numpy()
    return as_count(_bits(source, int(count)))


@in_python("Random", "._randbelow_with_getrandbits")
def _below(source: Any, n: Any) -> Any:
    if not isinstance(n, int) or not 0 < n < 2**_MOST_BITS:
        leave_to_numpy()
    count = n.bit_length()
    while True:
        if (found := _bits(source, count)) < n:
            return as_count(found)


def _index(value: Any) -> Any:
    if not isinstance(value, (int, np.integer)) or not -(2**_MOST_BITS) < value < 2**_MOST_BITS:
        leave_to_numpy()
    return int(value)


@in_python("Random", ".randrange")
def _randrange(source: Any, start: Any, stop: Any = None, step: Any = None) -> Any:
    if stop is None:
        return _below(source, _index(start)) if step is None else leave_to_numpy()
    first, stride = _index(start), 1 if step is None else _index(step)
    if stride == 0:
        leave_to_numpy()
    return as_count(
        np.int64(first) + np.int64(stride) * _below(source, len(range(first, _index(stop), stride)))
    )
