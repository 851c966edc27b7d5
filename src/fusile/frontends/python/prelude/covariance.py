"""`cov` and `corrcoef`."""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.primitives import leave_to_numpy, numpy_is_from


def _variables(m: Any, y: Any, rowvar: Any, dtype: Any) -> Any:
    """One row for each variable."""
    m = np.asarray(m)
    if m.ndim > 2 or np.ndim(y if y is not None else 0) > 2:
        leave_to_numpy()
    rows = np.atleast_2d(m) if rowvar or m.ndim == 1 else np.atleast_2d(m).T
    if rows.shape[0] == 0 or (not numpy_is_from("2.2") and not rowvar and m.ndim == 2 and len(m) == 1):
        leave_to_numpy()
    if y is not None:
        y = np.atleast_2d(y)
        rows = np.concatenate((rows, y if rowvar or y.shape[0] == 1 else y.T))
    return rows.astype(np.result_type(rows.dtype, np.float64) if dtype is None else dtype)


def _weights(given: Any, rows: Any, are_whole: bool) -> Any:
    if given is None:
        return 1.0
    weights = np.asarray(given, np.float64)
    if weights.shape != rows.shape[1:] or np.any((weights < 0) | are_whole & (weights != np.rint(weights))):
        leave_to_numpy()
    return weights


@written_in_numpy("numpy.cov")
def cov(
    m: Any,
    y: Any = None,
    rowvar: Any = True,
    bias: Any = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    rows = _variables(m, y, rowvar, dtype)
    if ddof is None:
        ddof = 0 if bias else 1
    if ddof != int(ddof):
        leave_to_numpy()
    if fweights is None and aweights is None:
        weighted = rows = rows - np.mean(rows, 1, keepdims=True)
        freedom = rows.shape[1] - ddof
    else:
        counts, trust = _weights(fweights, rows, True), _weights(aweights, rows, False)
        weights, total = counts * trust, np.sum(counts * trust)
        if total == 0:
            leave_to_numpy()
        rows = (rows - np.average(rows, 1, weights, keepdims=True)).astype(rows.dtype)
        weighted, freedom = rows * weights, total - ddof * (np.sum(weights * trust) / total)
    products = rows @ weighted.conj().T
    products *= np.true_divide(1, np.maximum(freedom, 0))
    return np.squeeze(products)


@written_in_numpy("numpy.corrcoef")
def corrcoef(x: Any, y: Any = None, rowvar: Any = True, *, dtype: Any = None) -> Any:
    c = cov(x, y, rowvar, dtype=dtype)
    if c.ndim == 0:
        return c / c
    spread = np.sqrt(np.diagonal(c).real)
    c = c / spread[:, None] / spread
    for part in (c.real, c.imag) if c.dtype.kind == "c" else (c,):
        part[...] = np.clip(part, -1, 1)
    return c
