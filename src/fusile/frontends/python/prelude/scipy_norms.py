"""`scipy.linalg.norm`, which takes some norms from BLAS and LAPACK and then gives a Python float."""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.primitives import constant, leave_to_numpy
from fusile.frontends.python.rules.scipy_linalg import is_in_one_order

_SMALLEST, _LARGEST = 1e-140, 1e140  # between these, no square that matters leaves the range of floats


def _length(vector: Any) -> Any:
    length = np.linalg.norm(np.asarray(vector, np.result_type(vector.dtype, np.float64)))
    if not _SMALLEST < length < _LARGEST and np.any(vector):
        leave_to_numpy()
    return float(length.astype(np.finfo(vector.dtype).dtype))


@written_in_numpy("scipy.linalg.norm")
def norm(a: Any, ord: Any = None, axis: Any = None, keepdims: Any = False, check_finite: Any = True) -> Any:
    a, ord = np.asarray(a), constant(ord, "ord")
    is_whole = axis is None and not constant(keepdims, "keepdims")
    has_routines = is_whole and a.dtype.kind in "fc" and a.dtype != np.float16
    if a.size == 0:
        leave_to_numpy()
    if has_routines and a.ndim == 1 and ord in (None, 2):
        return _length(a)
    if check_finite and not np.isfinite(a).all():
        leave_to_numpy()
    result = np.linalg.norm(a, ord, axis, keepdims)
    if has_routines and a.ndim == 2 and ord in (1, np.inf) and is_in_one_order(a):
        return float(result)
    return result
