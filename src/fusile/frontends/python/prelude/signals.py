"""Direct convolution and correlation, of NumPy and of `scipy.signal`."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fusile.frontends.python.prelude.images import extended, window_axes
from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import leave_to_numpy

# Up to either of these, SciPy does not choose an FFT for vectors.
_SHORT_KERNEL, _FEW_PRODUCTS = 256, 4_000_000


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


def _operands(in1: Any, in2: Any, mode: Any) -> Any:
    first, second = np.asarray(in1), np.asarray(in2)
    dtype = np.result_type(first, second)
    if dtype.kind == "b" or dtype == np.float16 or mode not in ("valid", "same", "full"):
        unsupported("this convolution is not compiled for booleans or float16, or in another mode")
    if first.ndim != second.ndim or first.ndim == 0 or first.size == 0 or second.size == 0:
        leave_to_numpy()
    return np.ascontiguousarray(first, dtype), np.ascontiguousarray(second, dtype)


def _correlated(image: Any, kernel: Any, mode: Any, leans_back: bool, border: str, fill: Any) -> Any:
    """In the mode "same", an even kernel has no centre. With `leans_back`, the longer margin comes first."""
    for width, extent in zip(kernel.shape, image.shape):
        if width > extent and (mode == "valid" or border != "constant"):
            leave_to_numpy()
    if mode == "full":
        image = extended(image, [(width - 1, width - 1) for width in kernel.shape], border, fill)
    elif mode == "same":
        reach = [(width // 2, (width - 1) // 2)[:: 1 if leans_back else -1] for width in kernel.shape]
        image = extended(image, reach, border, fill)
    terms = sliding_window_view(image, kernel.shape) * kernel
    return np.ascontiguousarray(np.sum(terms, window_axes(image), image.dtype))


def _in_two_axes(in1: Any, in2: Any, mode: Any, boundary: Any, fillvalue: Any, flips: bool) -> Any:
    image, kernel = _operands(in1, in2, mode)
    if boundary not in ("fill", "wrap", "symm") or not np.isscalar(fillvalue):
        unsupported('the boundary must be "fill" with one number, "wrap" or "symm"')
    if image.ndim != 2 or np.result_type(image, fillvalue) != image.dtype:
        leave_to_numpy()
    border = "constant" if boundary == "fill" else "reflect" if boundary == "symm" else "wrap"
    return _correlated(
        image, np.flip(kernel).copy() if flips else kernel.conj(), mode, flips, border, fillvalue
    )


@written_in_numpy("scipy.signal.convolve2d")
def convolve2d(in1: Any, in2: Any, mode: Any = "full", boundary: Any = "fill", fillvalue: Any = 0) -> Any:
    return _in_two_axes(in1, in2, mode, boundary, fillvalue, True)


@written_in_numpy("scipy.signal.correlate2d")
def correlate2d(in1: Any, in2: Any, mode: Any = "full", boundary: Any = "fill", fillvalue: Any = 0) -> Any:
    return _in_two_axes(in1, in2, mode, boundary, fillvalue, False)


@written_in_numpy("scipy.signal.convolve")
def convolve_directly(in1: Any, in2: Any, mode: Any = "full", method: Any = "auto") -> Any:
    signal, kernel = _operands(in1, in2, mode)
    if method != "direct" and (method != "auto" or signal.ndim > 1):
        unsupported('SciPy may take an FFT here, which is not compiled; pass `method="direct"`')
    if signal.ndim > 1:
        if not np.all(np.isfinite(kernel)):  # SciPy multiplies it by only some of the zeros around the signal
            leave_to_numpy()
        if mode == "full" and kernel.size > signal.size:
            leave_to_numpy()
        return _correlated(signal, np.flip(kernel).copy(), mode, True, "constant", 0)
    is_long = min(len(signal), len(kernel)) > _SHORT_KERNEL and len(signal) * len(kernel) > _FEW_PRODUCTS
    if (method == "auto" and is_long) or (mode == "same" and len(kernel) > len(signal)):
        leave_to_numpy()
    return convolve(signal, kernel, mode)


@written_in_numpy("scipy.signal.correlate")
def correlate_directly(in1: Any, in2: Any, mode: Any = "full", method: Any = "auto") -> Any:
    return convolve_directly(in1, np.flip(np.asarray(in2)).conj(), mode, method)
