"""The recursive filters of `scipy.signal`."""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import axis_number, leave_to_numpy, read_at, write_at


def _doubles(given: Any, rank: int) -> Any:
    values = np.atleast_1d(given)
    if values.ndim != rank or values.dtype.kind == "c":
        unsupported("recursive filters are only compiled for one real signal")
    if values.size == 0:
        leave_to_numpy()
    return values.astype(np.float64, copy=False)


def _signal(x: Any, axis: Any) -> Any:
    if np.asarray(x).dtype != np.float64 or np.ndim(x) != 1:
        unsupported("recursive filters are only compiled for a vector of float64")
    axis_number(axis, 1)
    return _doubles(x, 1)


def _state(zi: Any, shape: Any) -> Any:
    if zi is None:
        return np.zeros(shape)
    if np.shape(zi) != shape:
        leave_to_numpy()
    return _doubles(zi, len(shape)).copy()


@written_in_numpy("scipy.signal.lfilter")
def lfilter(b: Any, a: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    """In transposed direct form II, with the same roundings as SciPy's."""
    b, a, x = _doubles(b, 1), _doubles(a, 1), _signal(x, axis)
    if a[0] == 0 or (len(a) == 1 and zi is not None):
        leave_to_numpy()
    if len(a) == 1:
        return np.convolve(b / a[0], x)[: len(x)]
    order = max(len(a), len(b)) - 1
    forward, back, state, y = np.zeros(order + 1), np.zeros(order + 1), _state(zi, (order,)), np.empty(len(x))
    forward[: len(b)], back[: len(a)] = b / a[0], a / a[0]
    for n in range(len(x)):
        y[n] = out = read_at(state, 0) + read_at(forward, 0) * x[n]
        for k in range(1, order):
            write_at(state, k - 1, read_at(state, k) + x[n] * read_at(forward, k) - out * read_at(back, k))
        write_at(state, order - 1, x[n] * read_at(forward, order) - out * read_at(back, order))
    return y if zi is None else (y, state)


@written_in_numpy("scipy.signal.sosfilt")
def sosfilt(sos: Any, x: Any, axis: Any = -1, zi: Any = None) -> Any:
    sos, x = _doubles(sos, 2), _signal(x, axis)
    if sos.shape[1] != 6 or not np.all(sos[:, 3] == 1):
        leave_to_numpy()
    state, y = _state(zi, (len(sos), 2)), np.empty(len(x))
    for n in range(len(x)):
        value = x[n]
        for k in range(len(sos)):
            out = sos[k, 0] * value + state[k, 0]
            state[k, 0] = sos[k, 1] * value - sos[k, 4] * out + state[k, 1]
            state[k, 1], value = sos[k, 2] * value - sos[k, 5] * out, out
        y[n] = value
    return y if zi is None else (y, state)
