"""Convolution and correlation of vectors."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import leave_to_numpy


def _slide(signal: Any, kernel: Any, mode: Any) -> Any:
    """The kernel's products with each window. The ends are not padded: zero times infinity is not zero."""
    if mode not in ("valid", "same", "full"):
        unsupported('the mode must be "valid", "same" or "full"')
    dtype = np.result_type(signal.dtype, kernel.dtype)
    signal, kernel = np.ascontiguousarray(signal, dtype), np.ascontiguousarray(kernel, dtype)
    length, width = signal.shape[0], kernel.shape[0]
    middle = sliding_window_view(signal, width) @ kernel
    if mode == "valid":
        return middle
    before = width - 1 if mode == "full" else width // 2
    after = width - 1 if mode == "full" else width - 1 - before
    result = np.empty(before + middle.shape[0] + after, dtype)
    result[before : before + middle.shape[0]] = middle
    for place in range(before):
        result[place] = signal[: width - before + place] @ kernel[before - place :]
    for place in range(after):
        result[before + middle.shape[0] + place] = (
            signal[length - width + 1 + place :] @ kernel[: width - 1 - place]
        )
    return result


def _require_vectors(a: Any, v: Any) -> None:
    if a.ndim != 1 or v.ndim != 1 or a.shape[0] < 1 or v.shape[0] < 1:
        leave_to_numpy()


@written_in_numpy("numpy.convolve")
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = np.atleast_1d(a), np.atleast_1d(v)
    _require_vectors(a, v)
    return _slide(a, v[::-1], mode) if a.shape[0] >= v.shape[0] else _slide(v, a[::-1], mode)


@written_in_numpy("numpy.correlate")
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = np.asarray(a), np.asarray(v)
    _require_vectors(a, v)
    v = np.conjugate(v) if v.dtype.kind == "c" else v
    return _slide(a, v, mode) if a.shape[0] >= v.shape[0] else _slide(v, a, mode)[::-1].copy()
