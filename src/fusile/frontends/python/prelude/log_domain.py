"""SciPy's `softmax`, `log_softmax` and `logsumexp`."""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.arguments import unsupported
from fusile.frontends.python.rules.primitives import axis_numbers, leave_to_numpy


@written_in_numpy("scipy.special.softmax")
def softmax(x: Any, axis: Any = None) -> Any:
    x = np.asarray(x)
    weights = np.exp(x - np.max(x, axis, keepdims=True))
    return weights / np.sum(weights, axis, keepdims=True)


@written_in_numpy("scipy.special.log_softmax")
def log_softmax(x: Any, axis: Any = None) -> Any:
    x = np.asarray(x)
    top = np.max(x, axis, keepdims=True)
    shifted = x - np.where(np.isfinite(top), top, np.zeros((), x.dtype))
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


@written_in_numpy("scipy.special.logsumexp")
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: Any = False, return_sign: Any = False
) -> Any:
    a = np.atleast_1d(a)
    if b is not None or return_sign or a.dtype.kind == "c":
        unsupported(
            "`logsumexp` is only compiled for real numbers, without `b` or `return_sign`; add `log(b)`"
        )
    if a.size == 0:
        leave_to_numpy()
    a = a if a.dtype.kind == "f" else a.astype(np.float64)
    axes = axis_numbers(axis, a.ndim)
    top = np.max(a, axes, keepdims=True)
    # The greatest terms are counted apart, so that `log1p` sees all the digits of the others.
    ties = np.sum(a == top, axes, a.dtype, keepdims=True)
    others = np.sum(np.where(a == top, 0, np.exp(a - top)), axes, keepdims=True)
    result = np.log1p(others / ties) + np.log(ties) + top
    return result if keepdims else np.squeeze(result, axes)[()]
