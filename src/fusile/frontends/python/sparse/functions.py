"""Functions of a sparse matrix that are written with its other operations, like the prelude."""

from typing import Any

import numpy as np

from fusile.frontends.python.registry import written_in_numpy
from fusile.frontends.python.rules.primitives import constant, leave_to_numpy, primitive
from fusile.frontends.python.tracer import Tracer
from fusile.frontends.shared.values import Unsupported, Value


@primitive
def _not_compiled(t: Tracer, what: str) -> Value:
    raise Unsupported(f"{what} is not compiled")


@written_in_numpy("scipy.sparse.linalg.norm")
def _of_dense(x: Any, ord: Any = None, axis: Any = None) -> Any:
    return leave_to_numpy()


@written_in_numpy("sparse scipy.sparse.linalg.norm")
def norm(x: Any, ord: Any = None, axis: Any = None) -> Any:
    ord = constant(ord, "ord")
    if axis is None and ord in (None, "fro", "f"):
        x.sum_duplicates()
        return np.linalg.norm(x.data)
    if axis is None and ord in (1, np.inf):
        return abs(x.tocsr()).sum(axis=0 if ord == 1 else 1).max()
    if axis is not None and ord in (None, 2):
        return np.sqrt(np.ravel(abs(x.tocsr()).power(2).sum(axis=axis)))
    if axis is not None and ord == 1:
        return np.ravel(abs(x.tocsr()).sum(axis=axis))
    if axis is not None and ord == np.inf:
        return abs(x.tocsr()).max(axis=axis).toarray().ravel()
    return _not_compiled("this norm of a sparse matrix")


@written_in_numpy("sparse.trace()")
def trace(matrix: Any) -> Any:
    return matrix.diagonal().sum()
